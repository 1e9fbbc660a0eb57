//! Starts the command, traced from its exec on.

use std::process::Command;

use anyhow::{Context, Result};

use super::drain::rounds::Rounds;
use crate::base::children::Child;

/// The events that it must inherit are opened on the thread that starts it.
pub fn launch(mut rounds: Rounds, command: Option<Command>) -> Result<(Rounds, Option<Child>)> {
    let Some(command) = command else { return Ok((rounds, None)) };
    let program = command.get_program().to_owned();
    let (rounds, child) = Child::start(command, move || {
        if rounds.events.any_on_threads() {
            rounds.events.expect_command(&rounds.reader.rings)?;
        }
        rounds.probe.expect_command()?;
        Ok(rounds)
    })?;
    let child = child.with_context(|| {
        format!("cannot run {program:?}: it must be a program that its user may execute")
    })?;
    Ok((rounds, Some(child)))
}
