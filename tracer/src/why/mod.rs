//! Follows the work to what held it up: events go in, and findings come out.
//!
//! A wait matters if some work is waiting on it. The work is a request that the targets serve or send,
//! the command, or else a long span that is never idle. [`exchanges`] makes requests of the sockets'
//! turns, [`graph`] keeps who waited for whom, [`walk`] goes back from the end of each piece of work, and
//! [`findings`] gathers what the walks end at. [`labels`] only name the waits, and [`diagnosis`]
//! their causes in the kernel or, by the tables of [`runtimes`], in a runtime.
//!
//! Nothing here reads `/proc` or a clock, so all of it is tested from records, without a kernel.

mod analysis;
mod budget;
mod cause;
mod checks;
mod conclusion;
mod diagnosis;
mod example;
mod exchanges;
mod findings;
mod graph;
mod interval;
mod labels;
mod path;
mod protocols;
mod report;
mod retries;
mod runs;
mod runtimes;
mod short;
mod silences;
#[cfg(test)]
mod tests;
mod variety;
mod walk;
mod work;

pub use analysis::{Analysis, Options};
pub use budget::BudgetRow;
pub use cause::Cause;
pub use diagnosis::Diagnosis;
pub use example::{Example, Peer};
pub use exchanges::{Direction, Request, RequestTotal};
pub use findings::{doing, in_user_code, percent};
pub use interval::Interval;
pub use path::{Path, Slots, Step};
pub use protocols::Protocol;
pub use report::{Activity, Culprit, Finding, Report, SlowRequest, Subject, Verdict};
pub use runtimes::{folded, is_of_runtime, place, user_code};
pub use walk::Hop;
