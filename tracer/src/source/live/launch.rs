//! Starts the command, traced from its exec on.

use std::process::{Child, Command};
use std::sync::mpsc;

use anyhow::{Context, Result};

use super::drain::rounds::Rounds;
use crate::source::probe::Probe;

/// Events that it must inherit are opened on a thread that does nothing else, so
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

fn spawn(probe: &Probe, mut command: Command) -> Result<Child> {
    probe.expect_command()?;
    command.spawn().with_context(|| {
        format!(
            "cannot run {:?}: it must be a program that its user may execute",
            command.get_program()
        )
    })
}
