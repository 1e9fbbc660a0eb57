//! Keeps bytes on a disk until they are read back.
//!
//! The files have no name, and only their owner could read them. Each is a segment of the spool, and
//! goes when the last of its extents is dropped, or with the tracer. The spool stays within its limit,
//! `ulimit -f` and half of the free space. It is never on a file system in memory, and under a memory
//! cgroup's limit little of it is in the page cache.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use linux_raw_sys::general::{RAMFS_MAGIC, TMPFS_MAGIC};
use rustix::fs::{Advice, Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use crate::base::memory::Cgroups;

/// After `TMPDIR`. The first is on a disk on more machines.
const DIRECTORIES: [&str; 2] = ["/var/tmp", "/tmp"];
/// The room of what has been read comes back in steps of one part in this many of the limit.
const SEGMENTS: u64 = 64;
const MIN_SEGMENT_BYTES: u64 = 1 << 20;
/// Pages that wait to be written may take one part in this many of what a cgroup has free.
const DIRTY_PARTS: u64 = 16;

pub struct Spool {
    limit: u64,
    cgroups: Cgroups,
    /// Oldest first.
    segments: VecDeque<Segment>,
}

struct Segment {
    file: Weak<File>,
    len: u64,
    /// Written since its pages were last sent to the disk.
    dirty: u64,
}

pub struct Extent {
    file: Arc<File>,
    offset: u64,
    len: usize,
}

impl Extent {
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len];
        self.file.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}

impl Spool {
    /// No file is made before the first write.
    pub fn new(limit: u64, cgroups: Cgroups) -> Self {
        Self { limit, cgroups, segments: VecDeque::new() }
    }

    /// An error says why there is no room, and what would make some. A later write may succeed.
    pub fn write(&mut self, bytes: &[u8]) -> Result<Extent> {
        self.segments.retain(|segment| segment.file.strong_count() != 0);
        let len = bytes.len() as u64;
        let size = self.segments.iter().map(|segment| segment.len).sum::<u64>() + len;
        ensure!(size <= self.limit, "the spool has reached its limit: give a larger --spool");
        ensure!(
            getrlimit(Resource::Fsize).current.is_none_or(|limit| size <= limit),
            "the spool has reached the limit of a file's size: raise `ulimit -f`"
        );
        let file = self.open_segment()?;
        let disk = rustix::fs::fstatvfs(&*file)?;
        ensure!(
            size + len <= disk.f_bavail.saturating_mul(disk.f_frsize),
            "the spool has half of its disk's free space: set TMPDIR to a place with more"
        );
        let segment = self.segments.back_mut().expect("a segment is open");
        let offset = segment.len;
        file.write_all_at(bytes, offset)
            .context("the spool cannot be written: set TMPDIR to a place with room")?;
        segment.len += len;
        segment.dirty += len;
        self.limit_dirty_pages()
            .context("the spool cannot be written: set TMPDIR to another disk")?;
        Ok(Extent { file, offset, len: bytes.len() })
    }

    /// The file of the last segment, which is a new one if need be.
    fn open_segment(&mut self) -> Result<Arc<File>> {
        let full = MIN_SEGMENT_BYTES.max(self.limit / SEGMENTS);
        let last = self.segments.back().filter(|segment| segment.len < full);
        if let Some(file) = last.and_then(|segment| segment.file.upgrade()) {
            return Ok(file);
        }
        let chosen = std::env::var_os("TMPDIR").map(PathBuf::from);
        let directories = chosen.into_iter().chain(DIRECTORIES.map(PathBuf::from));
        let file = directories.filter(|it| is_on_disk(it)).find_map(|it| create_in(&it).ok());
        let file = Arc::new(file.context(
            "there is no place for a spool: set TMPDIR to a writable directory on a disk",
        )?);
        self.segments.push_back(Segment { file: Arc::downgrade(&file), len: 0, dirty: 0 });
        Ok(file)
    }

    /// A cgroup is charged for the page cache, and cannot give up a page that is yet to be written.
    fn limit_dirty_pages(&mut self) -> io::Result<()> {
        let Some(free) = self.cgroups.free() else { return Ok(()) };
        let mut dirty: u64 = self.segments.iter().map(|segment| segment.dirty).sum();
        for segment in self.segments.iter_mut().filter(|segment| segment.dirty != 0) {
            if dirty <= free as u64 / DIRTY_PARTS {
                break;
            }
            if let Some(file) = segment.file.upgrade() {
                file.sync_data()?;
                rustix::fs::fadvise(&*file, 0, None, Advice::DontNeed)?;
            }
            dirty -= std::mem::take(&mut segment.dirty);
        }
        Ok(())
    }
}

fn is_on_disk(directory: &Path) -> bool {
    let kind = rustix::fs::statfs(directory).map(|status| status.f_type as u32);
    kind.is_ok_and(|kind| ![TMPFS_MAGIC, RAMFS_MAGIC].contains(&kind))
}

fn create_in(directory: &Path) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
    match rustix::fs::open(directory, flags, Mode::RUSR | Mode::WUSR) {
        Ok(file) => Ok(file.into()),
        // Some file systems can only make a file with a name, which is removed at once.
        Err(_) => Ok(tempfile::NamedTempFile::new_in(directory)?.into_file()),
    }
}
