//! The bytes of a file, or of standard input.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result};

use crate::format::perf::file;

pub struct Bytestream {
    /// What was taken from a pipe to see what it carries.
    head: Cursor<Vec<u8>>,
    file: File,
}

impl Bytestream {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = match path == "-" {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open(path)?,
        };
        let mut head = Vec::new();
        if !matches!(file.stream_position(), Ok(0)) {
            (&file).take(file::HEAD_SIZE).read_to_end(&mut head)?;
        }
        // A file has the formats of its tracepoints at its end, and they are needed first.
        if file::has_table_at_end(&head) {
            file = spool(&std::mem::take(&mut head), file).context(
                "cannot copy the pipe to a temporary file: give a path, or set TMPDIR to a place \
                 with room",
            )?;
        }
        Ok(Self { head: Cursor::new(head), file })
    }

    /// Of a regular file.
    pub fn status(&self) -> Option<Metadata> {
        self.file.metadata().ok().filter(Metadata::is_file)
    }
}

fn spool(head: &[u8], mut pipe: File) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    copy.write_all(head)?;
    io::copy(&mut pipe, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}

impl Read for Bytestream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.head).chain(&mut self.file).read(buffer)
    }
}

impl Seek for Bytestream {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
