//! Names the cause of a delay that ends in the kernel, where there is evidence for one.
//!
//! A diagnosis never decides whether a delay matters. It goes with a wait into the graph, and with a
//! hop into a finding.

pub mod dns;
pub mod loops;
#[cfg(test)]
mod page;
mod spans;
mod stacks;
mod table;
pub mod tcp;

use std::sync::Arc;

pub use spans::{Diagnoses, Diagnostician};
pub use table::KernelCause;

#[derive(Debug)]
pub struct Diagnosis {
    pub cause: KernelCause,
    /// What tells two findings of this cause apart, such as a server.
    pub subject: Option<String>,
    /// What was observed, as a phrase.
    pub evidence: String,
    /// Sentences that name the file, the device, the cgroup or the holder.
    pub details: Vec<String>,
}

impl Diagnosis {
    fn new(cause: KernelCause, evidence: impl Into<String>) -> Self {
        Self { cause, subject: None, evidence: evidence.into(), details: Vec::new() }
    }

    fn about(self, subject: Option<String>) -> Self {
        Self { subject, ..self }
    }

    fn with(mut self, details: impl IntoIterator<Item = String>) -> Arc<Self> {
        self.details.extend(details);
        Arc::new(self)
    }

    pub fn text(&self) -> String {
        let sentences = [self.cause.row().sentence].into_iter().filter(|it| !it.is_empty());
        Vec::from_iter(sentences.chain(self.details.iter().map(String::as_str))).join(" ")
    }

    pub fn advice(&self) -> &'static str {
        self.cause.row().advice
    }
}

fn times(count: u64) -> String {
    match count {
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{count} times"),
    }
}
