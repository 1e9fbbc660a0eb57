//! One run of one contender: an empty directory to work in, and processes that end with it.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, ChildStderr, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process, pidfd_open, waitid},
};
use tempfile::TempDir;

/// No step of a trial takes this long unless it hangs.
const PATIENCE: Duration = Duration::from_secs(300);

/// The contenders' indices, round after round. Each round begins with the next one, so that none is always
/// the one to meet cold caches.
pub fn in_turn(name: &str, contenders: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| {
        eprintln!("xtask: {name}, round {}", round + 1);
        (0..contenders).map(move |turn| (turn + round) % contenders)
    })
}

pub struct Trial {
    directory: TempDir,
    percent: u64,
}

impl Trial {
    /// The directory has `./tracer` and `./xtask`: bpftrace cannot run a path with a space in it.
    pub fn new(tracer: &Path, percent: u64) -> Result<Self> {
        let directory = TempDir::with_prefix("tracer-bench-")?;
        symlink(tracer, directory.path().join("tracer"))?;
        symlink(env::current_exe()?, directory.path().join("xtask"))?;
        Ok(Self { directory, percent })
    }

    /// The `usual` amount of work, scaled by `--size`.
    pub fn size(&self, usual: u64) -> u64 {
        (usual * self.percent / 100).max(1)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        let bytes = fs::read(self.path(name)).with_context(|| format!("no file {name}"))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Runs a command to its end, and gives what it printed.
    pub fn run(&self, words: &[impl AsRef<str>]) -> Result<String> {
        self.start(words)?.finish()
    }

    pub fn start(&self, words: &[impl AsRef<str>]) -> Result<Process> {
        self.spawn(words, |log| Ok(log.try_clone()?.into()))
    }

    /// Starts a command whose standard error blocks until the caller reads it.
    pub fn start_blocked(&self, words: &[impl AsRef<str>]) -> Result<(Process, ChildStderr)> {
        let mut process = self.spawn(words, |_| Ok(Stdio::piped()))?;
        let stderr = process.child.stderr.take().context("no pipe")?;
        Ok((process, stderr))
    }

    fn spawn(
        &self,
        words: &[impl AsRef<str>],
        stderr: impl FnOnce(&File) -> Result<Stdio>,
    ) -> Result<Process> {
        let program = words[0].as_ref();
        let (file, log) = tempfile::NamedTempFile::new_in(&self.directory)?.keep()?;
        let child = Command::new(program)
            .args(words[1..].iter().map(AsRef::as_ref))
            .current_dir(&self.directory)
            .stdin(Stdio::null())
            .stderr(stderr(&file)?)
            .stdout(file)
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        Ok(Process { child, log })
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The file with what it has printed.
    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Checks `condition` until it holds. The process must not end first.
    pub fn wait_until(&mut self, condition: impl FnMut() -> Result<bool>) -> Result<()> {
        ensure!(self.watch(condition)?, "ended too soon: {}", self.printed()?.trim());
        Ok(())
    }

    /// As [`Self::finish`], calling `look` many times a second meanwhile, and a last time when the
    /// process has ended and still has its id.
    pub fn finish_watching(mut self, mut look: impl FnMut()) -> Result<String> {
        self.watch(|| {
            look();
            Ok(false)
        })?;
        look();
        self.finish()
    }

    /// Whether `condition` came to hold before the process ended.
    fn watch(&mut self, mut condition: impl FnMut() -> Result<bool>) -> Result<bool> {
        let start = Instant::now();
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while waitid(WaitId::Pid(Pid::from_child(&self.child)), without_reaping)?.is_none() {
            if condition()? {
                return Ok(true);
            }
            ensure!(start.elapsed() < PATIENCE, "still waiting after {PATIENCE:?}");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(false)
    }

    /// Waits for success, and gives what was printed.
    pub fn finish(mut self) -> Result<String> {
        let status = self.wait()?;
        let printed = self.printed()?;
        ensure!(status.success(), "{status}: {}", printed.trim());
        Ok(printed)
    }

    /// As Ctrl-C would. Tools differ in the status that they then end with.
    pub fn interrupt(mut self) -> Result<String> {
        let ended = self.child.try_wait()?.is_some();
        ensure!(!ended, "ended too soon: {}", self.printed()?.trim());
        kill_process(Pid::from_child(&self.child), Signal::INT)?;
        self.wait()?;
        self.printed()
    }

    fn wait(&mut self) -> Result<ExitStatus> {
        if self.child.try_wait()?.is_none() {
            let pidfd = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
            let ready =
                poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&PATIENCE.try_into()?))?;
            ensure!(ready > 0, "still running after {PATIENCE:?}");
        }
        Ok(self.child.wait()?)
    }

    fn printed(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither does anything to a child that has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
