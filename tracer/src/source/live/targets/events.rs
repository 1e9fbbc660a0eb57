//! Points the events of `--event` at the targets, and passes on what they report.

use anyhow::Result;

use crate::base::ids::{Tid, Time};
use crate::format::payload::Note;
use crate::format::perf::Rings;
use crate::source::live::clock::now;
use crate::source::live::queue::Sender;
use crate::source::live::snapshot;
use crate::source::probe::Tasks;
use crate::source::sampling::{Events, Report};

/// How often to start over because a target created a thread meanwhile.
const ATTEMPTS: usize = 5;

pub fn forward(queue: &Sender, time: Time) -> impl FnMut(Report) {
    move |report| {
        let note = match report {
            Report::Records(bytes) => return queue.send(bytes),
            Report::Sampling(sampling) => Note::Sampling(sampling),
            Report::Warning(text) => Note::Warning(text),
        };
        queue.note(time, &note);
    }
}

/// A thread that appears while the events are being opened may or may not have inherited them.
/// Opening them on it could double its samples, and not doing so could miss them: so all starts over.
pub fn attach(
    events: &mut Events,
    rings: &Rings,
    queue: &Sender,
    targets: &[Tasks],
    follow: bool,
) -> Result<()> {
    if !events.any_on_threads() {
        return Ok(());
    }
    for _ in 0..ATTEMPTS {
        events.detach();
        let threads = threads_of(targets);
        events.attach(&threads, follow, rings)?;
        if threads_of(targets).iter().all(|thread| threads.binary_search(thread).is_ok()) {
            return Ok(());
        }
    }
    forward(queue, now())(Report::Warning(
        "threads were created during the attach: they may give no samples of tracepoints, \
         breakpoints and hardware traces"
            .into(),
    ));
    Ok(())
}

/// In order, and each once.
pub fn threads_of(targets: &[Tasks]) -> Vec<Tid> {
    let mut threads = Vec::new();
    for target in targets {
        match *target {
            Tasks::Thread(tid) => threads.push(tid),
            Tasks::All => {}
            Tasks::Process(pid) => {
                threads.extend(snapshot::numbered(format!("/proc/{pid}/task")).map(Tid));
            }
        }
    }
    threads.sort();
    threads.dedup();
    threads
}
