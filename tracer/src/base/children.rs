//! The tracer's children, each of which is reaped as soon as it ends: a zombie still has its pid, and
//! whoever watches that would wait for ever.
//!
//! To the kernel a child belongs to the thread that made it. Each thread here waits only for its own,
//! so no status is taken from another, nor from `std::process`.

use std::env;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, kill};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use rustix::thread::CapabilitySet;

use crate::base::{oom, privilege};

/// The children of the calling thread, whichever signal they end with.
const OWN: u32 = (libc::__WNOTHREAD | libc::__WALL) as u32;
const STRAYS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Child {
    pid: Pid,
    ending: Arc<Ending>,
}

#[derive(Default)]
struct Ending {
    /// It is locked while the child is reaped: so for as long as it is None, the pid is the child's.
    status: Mutex<Option<ExitStatus>>,
    has_come: Condvar,
}

impl Child {
    /// Runs `prepare` and then the command, on a thread that does nothing else but reap. What `prepare`
    /// attaches to that thread, no other child inherits. The thread never ends, which would send the
    /// command the signal that it may have asked for at its parent's death.
    ///
    /// The inner error is that of the command, which could not be executed.
    pub fn start<T: Send + 'static>(
        mut command: Command,
        prepare: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<(T, io::Result<Self>)> {
        let (sender, receiver) = mpsc::channel();
        let ending = Arc::<Ending>::default();
        let shared = ending.clone();
        std::thread::Builder::new().name("parent".into()).spawn(move || {
            // Signals are for the threads that expect them.
            let prepared =
                SigSet::all().thread_block().map_err(Into::into).and_then(|()| prepare());
            let started = prepared.map(|prepared| {
                let child = oom::as_found(|| command.spawn());
                (prepared, child.map(|child| Pid::from_child(&child)))
            });
            // It holds the command's ends of pipes.
            drop(command);
            let _ = privilege::keep_only(CapabilitySet::empty());
            let pid = started.as_ref().ok().and_then(|(_, pid)| pid.as_ref().ok().copied());
            // The receiver waits for this.
            let _ = sender.send(started);
            if let Some(pid) = pid {
                shared.reap(pid);
                loop {
                    std::thread::park();
                }
            }
        })?;
        let (prepared, pid) = receiver.recv()??;
        Ok((prepared, pid.map(|pid| Self { pid, ending })))
    }

    /// Does nothing once the child has been reaped.
    pub fn signal(&self, signal: Signal) -> nix::Result<()> {
        let status = self.ending.lock();
        match *status {
            None => kill(nix::unistd::Pid::from_raw(self.pid.as_raw_pid()), signal),
            Some(_) => Ok(()),
        }
    }

    /// Meanwhile it [reaps strays](reap_strays).
    pub fn wait(&self) -> ExitStatus {
        let mut status = self.ending.lock();
        loop {
            if let Some(status) = *status {
                return status;
            }
            reap_strays();
            let waited = self.ending.has_come.wait_timeout(status, STRAYS_INTERVAL);
            status = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Ending {
    fn lock(&self) -> MutexGuard<'_, Option<ExitStatus>> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Until the thread has no child left. `CLONE_PARENT` gives it others than `child`.
    fn reap(&self, child: Pid) {
        let peek =
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::from_bits_retain(OWN);
        while retry_on_intr(|| waitid(WaitId::All, peek)).is_ok() {
            let mut status = self.lock();
            if let Some((pid, ended)) = reap_one()
                && pid == child
            {
                status.get_or_insert(ended);
                self.has_come.notify_all();
            }
        }
    }
}

/// For the main thread, whose children the tracer did not start: those that it had before its exec,
/// and the orphans that it gets as a subreaper or as the first process of a container.
pub fn reap_strays() {
    while reap_one().is_some() {}
}

fn reap_one() -> Option<(Pid, ExitStatus)> {
    let (pid, status) = wait(WaitOptions::NOHANG | WaitOptions::from_bits_retain(OWN)).ok()??;
    Some((pid, ExitStatus::from_raw(status.as_raw())))
}

/// Searches `PATH` beforehand, so that the trace starts with one `execve` and not a row of misses.
pub fn find_program(program: &OsStr) -> Result<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        std::fs::metadata(program)
            .with_context(|| format!("cannot run {program:?}: check the path"))?;
        return Ok(program.into());
    }
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    env::split_paths(&search)
        .map(|directory| Path::new(".").join(directory).join(program))
        .find(is_executable)
        .with_context(|| match program.to_str().and_then(|word| word.parse::<u32>().ok()) {
            Some(pid) => format!("there is no command {program:?}: to attach, type -p {pid}"),
            None => format!(
                "there is no command {program:?} in PATH (sudo has its own): give its full path"
            ),
        })
}
