//! The perf events that `--event` adds: a [`Spec`] goes in, and its records join the trace's.
//!
//! Only the targets are sampled, and no other perf session on the machine sees less because of it.

mod auxtrace;
mod open;
mod pmu;
mod refusal;
mod request;
mod spec;
#[cfg(any(test, fuzzing))]
pub mod testing;
#[cfg(test)]
mod tests;
mod tracepoint;

pub use open::{Events, Report};
pub use request::Request;
pub use spec::Spec;

use crate::base::human;

/// An event, or a term of one, that no machine like this one has.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misspelt(String);

/// `did you mean X?`, if one of `known` is close to `name`.
fn suggestion(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    human::nearest(name, known).map(|nearest| format!("did you mean {}?", nearest.as_ref()))
}
