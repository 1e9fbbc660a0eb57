//! A child of a test: its output is kept in files, and it does not outlive the test.
//!
//! Each child leads a process group of its own, and is reaped only on drop. Its id therefore stays
//! its own, and killing the group can hit nothing but what the test started.

#![expect(unsafe_code, reason = "resets signals between fork and exec")]

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tempfile::TempDir;

use crate::environment::{patience, workload_path};
use crate::text::excerpt;
use crate::{cue, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Killed(i32),
}

pub struct Process {
    child: Child,
    description: String,
    outputs: TempDir,
}

impl Process {
    /// Starts `command` with a pipe for standard input.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        crate::alone::share_machine();
        let outputs = TempDir::new().expect("a temporary directory");
        let output = |name| {
            let file = File::options().create(true).append(true).open(outputs.path().join(name));
            file.expect("a temporary file")
        };
        command.stdin(Stdio::piped()).stdout(output("stdout")).stderr(output("stderr"));
        let description = format!("{command:?}");
        let reset_signals = || {
            // SAFETY: no handler is installed.
            _ = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT]
                .map(|signal| unsafe { libc::signal(signal, libc::SIG_DFL) });
            Ok(())
        };
        // A suite that is started in the background, or under nohup, has them ignored.
        // SAFETY: `signal` may be called after a fork.
        unsafe { command.pre_exec(reset_signals) };
        match command.process_group(0).spawn() {
            Ok(child) => Self { child, description, outputs },
            Err(error) => panic!("cannot start {description}: {error}"),
        }
    }

    /// Starts a workload, given as words, and waits for its [`cue::ready`].
    #[track_caller]
    pub fn ready(workload: &str) -> Self {
        let process = Self::start(Command::new(workload_path()).args(workload.split_whitespace()));
        process.wait_for_stdout(cue::READY);
        process
    }

    /// Runs `command` to a successful end, and returns its standard output.
    #[track_caller]
    pub fn output(command: &mut Command) -> String {
        let mut process = Self::start(command);
        process.close_stdin();
        assert_eq!(process.wait(), Status::Exited(0), "{}", process.report());
        process.stdout()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Ends one [`cue::wait`].
    #[track_caller]
    pub fn release(&mut self) {
        let stdin = self.child.stdin.as_mut().expect("standard input is open");
        if let Err(error) = stdin.write_all(b"\n") {
            panic!("cannot give the cue: {error}\n{}", self.report());
        }
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub fn signal(&self, signal: i32) {
        rustix::process::kill_process(self.id(), named(signal)).expect("signalling a child");
    }

    /// Signals the process and its descendants, as a terminal does on Ctrl-C.
    pub fn signal_group(&self, signal: i32) {
        rustix::process::kill_process_group(self.id(), named(signal)).expect("signalling a group");
    }

    /// Sends `SIGSTOP`, and waits until every thread has stopped.
    pub fn stop(&self) {
        self.signal(libc::SIGSTOP);
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        self.wait_for("it to stop", || {
            rustix::process::waitid(WaitId::Pid(self.id()), options).ok().flatten()
        });
    }

    /// How the process ended, if it has.
    pub fn status(&self) -> Option<Status> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = rustix::process::waitid(WaitId::Pid(self.id()), options).expect("waitid")?;
        let exited = status.exit_status().map(Status::Exited);
        exited.or(status.terminating_signal().map(Status::Killed))
    }

    #[track_caller]
    pub fn wait(&self) -> Status {
        self.wait_for("it to end", || self.status())
    }

    pub fn stdout(&self) -> String {
        read_text(&self.output_path("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_text(&self.output_path("stderr"))
    }

    /// Waits for a line of standard output that contains `part`, and returns it.
    #[track_caller]
    pub fn wait_for_stdout(&self, part: &str) -> String {
        self.wait_for(part, || text::line_with(&self.stdout(), part))
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, part: &str) -> String {
        self.wait_for(part, || text::line_with(&self.stderr(), part))
    }

    /// Waits until a thread of the process sleeps in the syscall of that number.
    #[track_caller]
    pub fn wait_until_blocked_in(&self, number: i64) {
        let prefix = format!("{number} ");
        self.wait_for(&format!("it to block in syscall {number}"), || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).ok()?;
            threads.flatten().find(|it| read_text(&it.path().join("syscall")).starts_with(&prefix))
        });
    }

    /// Polls `condition` for as long as the process lives, and fails with the output so far.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, condition: impl FnMut() -> Option<T>) -> T {
        match self.poll(condition) {
            Ok(value) => value,
            Err(reason) => panic!("{reason} while waiting for {what}\n{}", self.report()),
        }
    }

    pub(crate) fn poll<T>(&self, mut condition: impl FnMut() -> Option<T>) -> Result<T, String> {
        let outcome = poll(|| {
            // Read first, so that the condition sees all that an ended process has left.
            let ended = self.status();
            condition().map(Ok).or(ended.map(|status| Err(format!("it ended with {status:?}"))))
        });
        outcome.unwrap_or_else(|| Err(format!("{:?} passed", patience())))
    }

    /// The command and its output so far, for the message of a failure.
    pub fn report(&self) -> String {
        let (stdout, stderr) = (excerpt(&self.stdout()), excerpt(&self.stderr()));
        format!("{}\n── stdout\n{stdout}── stderr\n{stderr}", self.description)
    }

    pub(crate) fn output_path(&self, stream: &str) -> PathBuf {
        self.outputs.path().join(stream)
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The process itself may have left the group; either may be gone already.
        let _ = rustix::process::kill_process_group(self.id(), Signal::KILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Polls `condition` until it gives a value.
#[track_caller]
pub fn wait_until<T>(what: &str, condition: impl FnMut() -> Option<T>) -> T {
    match poll(condition) {
        Some(value) => value,
        None => panic!("{:?} passed while waiting for {what}", patience()),
    }
}

fn poll<T>(mut condition: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        let value = condition();
        if value.is_some() || waited > patience() {
            return value;
        }
        thread::sleep((waited / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
}

/// A file that does not exist yet is empty.
pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn named(signal: i32) -> Signal {
    Signal::from_named_raw(signal).expect("a standard signal")
}
