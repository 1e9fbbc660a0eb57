//! Keeps a command off the screen, and loses none of its output: as under `nohup`, what it would
//! write to the terminal goes to a file. A pipe would kill a command that outlives the tracer.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::base::user::act_as;
use crate::output::Opener;

/// Drop it when the command has ended. It then says where the output is, if there was any.
pub struct Diversion(NamedTempFile);

impl Diversion {
    pub fn new(command: &mut Command, opener: &Opener) -> Result<Self> {
        let create = || tempfile::Builder::new().prefix("tracer-output-").append(true).tempfile();
        let file = act_as(opener.user.as_ref(), create)
            .context("--top cannot make a file for the command's output: set TMPDIR")?;
        if stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if stdout().is_terminal() {
            command.stdout(file.as_file().try_clone()?);
        }
        if stderr().is_terminal() {
            command.stderr(file.as_file().try_clone()?);
        }
        Ok(Self(file))
    }
}

impl Drop for Diversion {
    fn drop(&mut self) {
        if self.0.as_file().metadata().is_ok_and(|file| file.len() != 0) {
            self.0.disable_cleanup(true);
            // The file stays even if no one hears this.
            let _ = writeln!(
                stderr(),
                "tracer: the command's output is in {}",
                self.0.path().display()
            );
        }
    }
}
