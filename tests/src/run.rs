//! One run of the tracer or of strace: its command line, then the running process.

use std::ffi::{OsStr, OsString};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::environment::{require_root, strace_path, tracer_path, workload_path};
use crate::process::read_text;
use crate::text::{self, excerpt};
use crate::{Process, Trace};

/// Prepares a run of the tracer. `flags` is split at white space.
pub fn tracer(flags: &str) -> Run {
    Run::new(tracer_path(), flags)
}

/// Prepares a run of the oracle.
pub fn strace(flags: &str) -> Run {
    Run::new(strace_path(), flags)
}

/// The trace goes to a temporary file by `-o`, apart from the notices and the command's output.
#[must_use]
pub struct Run {
    wrapper: Vec<OsString>,
    program: PathBuf,
    flags: Vec<OsString>,
    command: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    directory: Option<PathBuf>,
    to_file: bool,
}

impl Run {
    /// Prepares a run of any program that takes strace's flags.
    pub fn new(program: impl Into<PathBuf>, flags: &str) -> Self {
        Self {
            wrapper: Vec::new(),
            program: program.into(),
            flags: owned(flags.split_whitespace()),
            command: Vec::new(),
            variables: Vec::new(),
            directory: None,
            to_file: true,
        }
    }

    /// Adds flags, split at white space.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags.extend(owned(flags.split_whitespace()));
        self
    }

    /// Adds one argument to the flags, unsplit.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.flags.push(argument.as_ref().into());
        self
    }

    /// Sets a variable for the tracer, and so for its command.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.directory = Some(directory.as_ref().into());
        self
    }

    /// Adds no `-o`: the trace is what appears on standard error.
    pub fn on_stderr(mut self) -> Self {
        self.to_file = false;
        self
    }

    /// Starts the tracer through a program that takes a command as its last arguments.
    pub fn under(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.wrapper.extend(owned(wrapper));
        self
    }

    /// Traces a workload, given as words.
    pub fn workload(self, workload: &str) -> Self {
        self.command([workload_path()]).command(workload.split_whitespace())
    }

    /// Adds words to the command that is traced.
    pub fn command(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.extend(owned(words));
        self
    }

    /// Adds `-p`.
    pub fn pid(self, target: &Process) -> Self {
        self.arg("-p").arg(target.pid().to_string())
    }

    /// Starts with `-p`, and waits for the notice that the target is attached.
    #[track_caller]
    pub fn attach(self, target: &Process) -> Tracing {
        let tracing = self.pid(target).start();
        tracing.wait_for_stderr(&format!("Process {} attached", target.pid()));
        tracing
    }

    /// Runs to the end, which must be an exit with status 0.
    #[track_caller]
    pub fn run(self) -> Trace {
        self.outcome().succeeded()
    }

    /// Runs to the end, whatever the status. Standard input is empty.
    #[track_caller]
    pub fn outcome(self) -> Trace {
        let mut tracing = self.start();
        tracing.close_stdin();
        tracing.outcome()
    }

    #[track_caller]
    pub fn start(self) -> Tracing {
        require_root();
        let scratch = TempDir::new().expect("a temporary directory");
        let file = self.to_file.then(|| scratch.path().join("trace"));

        let mut words = self.wrapper;
        words.push(self.program.into());
        words.extend(file.iter().flat_map(|file| ["-o".into(), file.into()]));
        words.extend(self.flags);
        if !self.command.is_empty() {
            words.push("--".into());
            words.extend(self.command);
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        // The suite may itself run under sudo, which would make the tracer drop root for its
        // command; and Cargo's library path adds dozens of failed calls to every start.
        for name in ["SUDO_USER", "SUDO_UID", "SUDO_GID", "SUDO_COMMAND", "LD_LIBRARY_PATH"] {
            command.env_remove(name);
        }
        // No test may reach for a server that it did not start.
        command.env_remove("DEBUGINFOD_URLS");
        command.env("LC_ALL", "C").envs(self.variables);
        if let Some(directory) = self.directory {
            command.current_dir(directory);
        }

        let process = Process::start(&mut command);
        let trace = file.unwrap_or_else(|| process.output_path("stderr"));
        Tracing { process, trace, _scratch: scratch }
    }
}

/// A tracer that is running. It is also a [`Process`], whose standard streams its command shares.
pub struct Tracing {
    process: Process,
    trace: PathBuf,
    _scratch: TempDir,
}

impl Tracing {
    /// The trace so far.
    pub fn text(&self) -> String {
        read_text(&self.trace)
    }

    /// Waits for a line of the trace that contains `part`, and returns it. It may be unfinished.
    #[track_caller]
    pub fn wait_for_line(&self, part: &str) -> String {
        self.wait_or_report(part, || text::line_with(&self.text(), part))
    }

    /// Waits for the end, which must be an exit with status 0.
    #[track_caller]
    pub fn finish(self) -> Trace {
        self.outcome().succeeded()
    }

    /// Sends the tracer `SIGINT`, and waits for its end.
    #[track_caller]
    pub fn interrupt(self) -> Trace {
        self.signal(libc::SIGINT);
        self.outcome()
    }

    /// Waits for the end, whatever the status.
    #[track_caller]
    pub fn outcome(self) -> Trace {
        let status = self.wait_or_report("the tracer to end", || self.status());
        Trace::new(status, self.text(), &self.process)
    }

    #[track_caller]
    fn wait_or_report<T>(&self, what: &str, condition: impl FnMut() -> Option<T>) -> T {
        match self.process.poll(condition) {
            Ok(value) => value,
            Err(reason) => {
                let (report, trace) = (self.report(), excerpt(&self.text()));
                panic!("{reason} while waiting for {what}\n{report}── trace\n{trace}")
            }
        }
    }
}

impl Deref for Tracing {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Tracing {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn owned(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<OsString> {
    words.into_iter().map(|word| word.as_ref().into()).collect()
}
