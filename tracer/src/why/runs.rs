//! How often each program or command line has run. A child that ends before its parent comes to wait for it
//! is on no path, and is still one of the many.

use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_NAMES: usize = 4096;

#[derive(Default)]
pub struct Runs(BTreeMap<Arc<str>, u64>);

impl Runs {
    pub fn add(&mut self, name: &Arc<str>) {
        if self.0.len() < MAX_NAMES || self.0.contains_key(name) {
            *self.0.entry(name.clone()).or_default() += 1;
        }
    }

    pub fn of(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }
}
