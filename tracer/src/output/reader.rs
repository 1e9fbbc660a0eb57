//! The command of `-o '|COMMAND'`, which reads the lines.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use regex_lite::Regex;

use crate::base::children::Child;
use crate::base::sys::inheritance::Inheritance;
use crate::base::sys::process::shield;
use crate::base::user::User;
use crate::syscall::decode::text::signal_name;

/// The shell is there before the trace, which must know it to leave it out. It runs the command only
/// after a first line, so that `gzip >FILE` empties nothing unless the trace starts.
const GATE: &str = r#"read -r tracer_has_started || exit 0; exec /bin/sh -c "$0""#;

/// Whether the script ends by sending its output to a file, as `gzip >FILE` does and a pager does not.
pub fn ends_in_a_file(script: &OsStr) -> bool {
    let redirection = r#"[^2&>]>>? *("[^"]*"|'[^']*'|[^\s"'&|;>]+)( +2>\S+)?\s*$"#;
    let redirection = Regex::new(redirection).expect("a valid pattern");
    redirection.captures(&script.to_string_lossy()).is_some_and(|found| {
        let path = found[1].trim_matches(['"', '\'']);
        path == "/dev/null" || !path.starts_with("/dev/")
    })
}

pub struct Reader(Child);

impl Reader {
    /// Returns its input too. It ends when that is closed, and not at Ctrl-C: there is more to come then.
    pub fn start(
        script: &OsStr,
        user: Option<&User>,
        inheritance: Inheritance,
    ) -> Result<(Self, File)> {
        let (output, input) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", GATE]).arg(script).stdin(output);
        inheritance.pass_on(&mut shell, user.map(|user| user.credentials.clone()));
        shield(&mut shell);
        let ((), child) = Child::start(shell, || Ok(()))?;
        let child = child.context("cannot run the command of -o, which needs /bin/sh")?;
        Ok((Self(child), OwnedFd::from(input).into()))
    }

    /// Lets the command run. If it has gone, the next write finds that out.
    pub fn admit(mut input: &File) {
        let _ = input.write_all(b"\n");
    }

    /// A command that has lost a reader of its own has not failed.
    pub fn wait(self) -> Result<()> {
        let status = self.0.wait();
        let how = match (status.code(), status.signal()) {
            (Some(0), _) | (_, Some(libc::SIGPIPE)) => return Ok(()),
            (Some(code), _) if code == 128 + libc::SIGPIPE => return Ok(()),
            (Some(code), _) => format!("exited with {code}"),
            (None, signal) => format!("was killed by {}", signal_name(signal.unwrap_or(0) as u32)),
        };
        bail!("the command of -o {how}, so it may not have kept the whole trace")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_last_redirection_of_the_output_keeps_it_off_the_terminal() {
        for script in ["gzip>x.gz", "sleep 5; cat > /dev/null", "a | b >>'x y' 2>&1", "a 1>$X "] {
            assert!(ends_in_a_file(script.as_ref()), "{script}");
        }
        for script in ["less", "a 2>x", "a 2>>x", "a >&2", "a >/dev/tty", "a >x; b", "grep '=> 7'"]
        {
            assert!(!ends_in_a_file(script.as_ref()), "{script}");
        }
    }
}
