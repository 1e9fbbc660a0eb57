//! Sums up the calls that are still in progress at the end, for the views that have no place for one.

use std::collections::BTreeMap;

use super::event::Call;
use crate::base::human::Nanos;
use crate::syscall;

/// Why some view leaves those calls out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// A table counts only the calls that have ended.
    InTables,
    /// Calls are selected by their result, so no view has them.
    ByStatus,
}

pub struct Unfinished {
    pub omission: Omission,
    /// For each syscall, their number and the longest time so far.
    calls: BTreeMap<String, (u64, u64)>,
}

impl Unfinished {
    pub fn new(omission: Omission) -> Self {
        Self { omission, calls: BTreeMap::new() }
    }

    pub fn add(&mut self, call: &Call<'_>) {
        let name = syscall::label(call.invocation.abi, call.invocation.number);
        let (count, longest) = self.calls.entry(name).or_default();
        *count += 1;
        *longest = call.exited.since(call.entered).max(*longest);
    }

    pub fn warning(&self) -> Option<String> {
        let mut calls = Vec::from_iter(&self.calls);
        calls.sort_by_key(|(_, (_, longest))| std::cmp::Reverse(*longest));
        let describe = |(name, &(count, longest)): (&String, &(u64, u64))| match count {
            1 => format!("{name} (for at least {})", Nanos(longest)),
            _ => format!("{name} ({count} calls, the longest for at least {})", Nanos(longest)),
        };
        let list = Vec::from_iter(calls.into_iter().map(describe)).join(", ");
        let consequence = match self.omission {
            Omission::InTables => "in no table",
            Omission::ByStatus => "with no result to select by",
        };
        (!list.is_empty())
            .then(|| format!("still in progress at the end, and {consequence}: {list}"))
    }
}
