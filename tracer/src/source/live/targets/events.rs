//! Points the events of `--event` at the targets, and passes on what they report.

use std::process::{Child, Command};
use std::sync::mpsc;

use anyhow::Result;

use crate::base::ids::{Tid, Time};
use crate::format::payload::Note;
use crate::source::live::drain::queue::Sender;
use crate::source::live::drain::rounds::Rounds;
use crate::source::live::{now, snapshot, spawn};
use crate::source::probe::Tasks;
use crate::source::sampling::Report;

/// How often to start over because a target created a thread meanwhile.
const ATTEMPTS: usize = 5;

pub fn forward(queue: &Sender, time: Time) -> impl FnMut(Report) {
    move |report| {
        let note = match report {
            Report::Records(bytes) => return queue.send(bytes),
            Report::Sampling(sampling) => Note::Sampling(sampling),
            Report::Warning(text) => Note::Warning(text),
        };
        queue.send_payload(time, &note.to_payload(time));
    }
}

/// A thread that appears while the events are being opened may or may not have inherited them.
/// Opening them on it could double its samples, and not doing so could miss them: so all starts over.
pub fn attach(rounds: &mut Rounds, targets: &[Tasks], follow: bool) -> Result<()> {
    if !rounds.events.any_on_threads() {
        return Ok(());
    }
    for _ in 0..ATTEMPTS {
        rounds.events.detach();
        let threads = threads_of(targets);
        rounds.events.attach(&threads, follow, &rounds.reader.rings)?;
        if threads_of(targets).iter().all(|thread| threads.binary_search(thread).is_ok()) {
            return Ok(());
        }
    }
    forward(&rounds.queue, now())(Report::Warning(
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

/// Starts the command. Events that it must inherit are opened on a thread that does nothing else, so
/// that no other child of the tracer gets them. That thread never ends, which would send the command
/// the signal that it may have asked for at its parent's death.
pub fn launch(mut rounds: Rounds, command: Option<Command>) -> Result<(Rounds, Option<Child>)> {
    let Some(command) = command else { return Ok((rounds, None)) };
    if !rounds.events.any_on_threads() {
        return spawn(&rounds.probe, command).map(|child| (rounds, Some(child)));
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().name("parent".into()).spawn(move || {
        let opened = rounds.events.expect_command(&rounds.reader.rings);
        let child = opened.and_then(|()| spawn(&rounds.probe, command));
        // The receiver waits for this.
        let _ = sender.send(child.map(|child| (rounds, Some(child))));
        loop {
            std::thread::park();
        }
    })?;
    receiver.recv()?
}
