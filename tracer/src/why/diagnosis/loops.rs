//! Diagnoses a process's many short calls of one name as a loop that gets nowhere.

use std::sync::Arc;

use super::Diagnosis;
use super::table::KnownCause;
use crate::base::human::printable;
use crate::syscall::decode::errno_name;

const LEAST_CALLS: u64 = 1000;
const LEAST_SAMPLES: u64 = 3;
const SMALL_BYTES: u64 = 256;
/// The calls that only look a file up have one of these in their names.
const LOOKUPS: [&str; 4] = ["stat", "access", "readlink", "open"];

pub struct Calls<'a> {
    pub name: String,
    pub count: u64,
    pub errors: u64,
    pub samples: u64,
    /// Of a sample that failed.
    pub errno: Option<u16>,
    pub transfers: &'a Transfers,
    /// If all the samples were on this one.
    pub file: Option<&'a [u8]>,
}

/// The samples that were reads or writes of files or pipes.
#[derive(Default)]
pub struct Transfers {
    count: u64,
    most_bytes: u64,
    /// Of the last.
    file: Vec<u8>,
}

impl Transfers {
    pub fn add(&mut self, bytes: u64, file: &[u8]) {
        *self = Self {
            count: self.count + 1,
            most_bytes: self.most_bytes.max(bytes),
            file: file.into(),
        };
    }
}

pub fn of_ring_batch(completions: u32) -> Arc<Diagnosis> {
    let detail = format!("It had asked for {completions} at once.");
    Diagnosis::new(KnownCause::RingBatch, "a timer ended the wait").with([detail])
}

pub fn diagnose(calls: &Calls<'_>) -> Option<Arc<Diagnosis>> {
    let Calls { name, count, errors, samples, .. } = calls;
    if *count < LEAST_CALLS {
        return None;
    }
    let file = calls.file.filter(|_| *samples >= LEAST_SAMPLES).map(printable);
    if *errors >= count - count / 10 {
        let errno = calls.errno.and_then(errno_name);
        let errno = errno.map_or(String::new(), |errno| format!(", with {errno}"));
        let on = file.map_or(String::new(), |file| format!(" on {file}"));
        let detail = format!("{errors} of its {count} calls of {name} failed{on}{errno}.");
        return Some(Diagnosis::new(KnownCause::FailingCalls, "the calls' totals").with([detail]));
    }
    if let &Transfers {
        count: sampled @ LEAST_SAMPLES..,
        most_bytes: bytes @ 1..=SMALL_BYTES,
        ref file,
    } = calls.transfers
        && sampled >= samples / 4
    {
        let (unit, file) = (if bytes == 1 { "byte" } else { "bytes" }, printable(file));
        let evidence =
            format!("none of the {sampled} on files and pipes that were sampled moved more");
        let detail = format!(
            "Its process made {count} calls of {name}, for up to {bytes} {unit} each on files such as {file}."
        );
        return Some(Diagnosis::new(KnownCause::SmallTransfers, evidence).with([detail]));
    }
    let file = file.filter(|_| LOOKUPS.iter().any(|part| name.contains(part)))?;
    let evidence = format!("all {samples} of the calls that were sampled were on that file");
    let detail = format!("It made {count} calls of {name}, on {file}.");
    Some(Diagnosis::new(KnownCause::RepeatedCalls, evidence).with([detail]))
}
