//! Where the lines go: standard error, a file, a file for each thread, or a command.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::ids::Tid;
use crate::base::sys::process::Inheritance;
use crate::base::user::{User, act_as};
use crate::format::perf::file::create_private;

const BUFFER_BYTES: usize = 64 << 10;
/// The files of threads that are kept open at a time.
const MAX_OPEN_FILES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    StandardError,
    File(PathBuf),
    /// `PATH.TID`
    FilePerThread(PathBuf),
    /// A shell command, which reads the lines.
    Command(OsString),
}

/// The reader has gone, as `head` does. That ends the trace, and is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the reader of the output has gone")]
pub struct ReaderGone;

pub struct Sink {
    /// What has yet to be written.
    pub buffer: Vec<u8>,
    destination: Destination,
    opener: Opener,
    /// For all that is not in a thread's own file.
    common: File,
    own_files: FxHashMap<Tid, File>,
    created: FxHashSet<Tid>,
    current: Option<Tid>,
    reader: Option<Child>,
}

/// Opens files with the rights of the user who asked for them.
#[derive(Clone)]
pub struct Opener {
    pub user: Option<User>,
    pub append: bool,
}

impl Opener {
    pub fn who(&self) -> &'static str {
        if self.user.is_some() { "the user who ran sudo" } else { "you" }
    }

    pub fn open_recording(&self, path: &Path) -> Result<File> {
        act_as(self.user.as_ref(), || create_private(path)).with_context(|| {
            format!("cannot record to {path:?}: name a file where {} can write", self.who())
        })
    }

    pub(super) fn open(&self, path: &Path, append: bool) -> Result<File> {
        let mut options = File::options();
        options.create(true).write(true).append(append).truncate(!append);
        let who = self.who();
        act_as(self.user.as_ref(), || options.open(path))
            .with_context(|| format!("cannot write {path:?}: name a place where {who} can"))
    }
}

impl Sink {
    pub fn open(
        destination: Destination,
        opener: Opener,
        inheritance: Inheritance,
    ) -> Result<Self> {
        let mut reader = None;
        let common = match &destination {
            Destination::StandardError | Destination::FilePerThread(_) => {
                io::stderr().as_fd().try_clone_to_owned()?.into()
            }
            Destination::File(path) => opener.open(path, opener.append)?,
            Destination::Command(script) => {
                let mut shell = Command::new("/bin/sh");
                shell.arg("-c").arg(script).stdin(Stdio::piped());
                inheritance
                    .pass_on(&mut shell, opener.user.as_ref().map(|user| user.credentials.clone()));
                let shell = reader.insert(shell.spawn().context("cannot run the command of -o")?);
                OwnedFd::from(shell.stdin.take().context("the command of -o has no input")?).into()
            }
        };
        let (buffer, own_files, created) = Default::default();
        Ok(Self { buffer, destination, opener, common, own_files, created, current: None, reader })
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Whether that is where the buffer is bound.
    pub fn is_to_standard_error(&self) -> bool {
        let is_common =
            matches!(self.destination, Destination::FilePerThread(_)) && self.current.is_none();
        is_common || self.destination == Destination::StandardError
    }

    /// What follows is about this thread, or about none.
    #[inline]
    pub fn select(&mut self, thread: Option<Tid>) -> Result<()> {
        if matches!(self.destination, Destination::FilePerThread(_)) && self.current != thread {
            self.flush()?;
            self.current = thread;
        }
        Ok(())
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let mut file = &self.common;
        if let (Destination::FilePerThread(base), Some(tid)) = (&self.destination, self.current) {
            if !self.own_files.contains_key(&tid) {
                if self.own_files.len() == MAX_OPEN_FILES {
                    self.own_files.clear();
                }
                let mut path = base.clone().into_os_string();
                path.push(format!(".{tid}"));
                let append = !self.created.insert(tid) || self.opener.append;
                self.own_files.insert(tid, self.opener.open(path.as_ref(), append)?);
            }
            file = &self.own_files[&tid];
        }
        let written = write_all(file, &self.buffer);
        self.buffer.clear();
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderGone.into()),
            written => written
                .context("cannot write the trace, which is cut short: give -o a place with room"),
        }
    }

    /// Waits for the command that reads the lines, if there is one.
    pub fn close(mut self) -> Result<()> {
        let flushed = self.flush();
        drop(self.common);
        self.reader.as_mut().map(Child::wait).transpose()?;
        flushed
    }
}

/// Standard error is shared with the command, which may have made it non-blocking.
fn write_all(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};

    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                let _ = poll(&mut [PollFd::new(file, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
