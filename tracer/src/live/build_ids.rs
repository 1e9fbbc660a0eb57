//! Mappings that name their file by its inode go in, and come out with its build id, which still
//! tells the file once it has been replaced, and on another machine.
//!
//! The kernel is not asked for build ids. Until a fix of 2026 it then marked the records of all other
//! perf sessions as having one too, which spoils their files.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::now;
use crate::ids::Time;
use crate::perf::{Body, FileId, Mmap, Record, Streams};
use crate::stack::{Layout, open_regular};

const MAX_KNOWN: usize = 4096;
/// For a file that has been written since it was mapped: no file has this id.
const UNKNOWABLE: [u8; FileId::MAX_BUILD_ID] = [0; _];

#[derive(Default)]
pub struct BuildIds {
    /// By device, inode and time of change.
    known: FxHashMap<(u64, u64, i128), Option<Vec<u8>>>,
}

impl BuildIds {
    pub fn add_to(&mut self, record: Record, streams: &Streams) -> Result<Record> {
        if record.kind() == perf_event_open_sys::bindings::PERF_RECORD_MMAP2
            && let Body::Mmap(mmap) = record.body(streams)?
            && let Some(id) = self.find(&mmap, record.time().unwrap_or_default())
        {
            return Ok(record.with_build_id(&id, streams)?);
        }
        Ok(record)
    }

    fn find(&mut self, mmap: &Mmap<'_>, mapped: Time) -> Option<Vec<u8>> {
        let FileId::Inode { inode: inode @ 1.., .. } = mmap.file else { return None };
        let [named, held] = mmap.places();
        let status = |path: &std::path::Path| path.metadata().ok().filter(|it| it.ino() == inode);
        let (path, status) = match status(&named) {
            Some(status) if !has_changed_since(&status, mapped) => (named, status),
            // Inode numbers are used again, as by a build that makes, runs and removes a program.
            changed => match status(&held) {
                Some(status) => (held, status),
                None => return changed.map(|_| UNKNOWABLE.into()),
            },
        };
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        let read = || {
            let file = open_regular(&path).ok()?;
            let is_same = file.metadata().is_ok_and(|opened| version(&opened) == version(&status));
            Layout::read(file).filter(|_| is_same)?.build_id
        };
        self.known.entry(version(&status)).or_insert_with(read).clone()
    }
}

fn version(status: &Metadata) -> (u64, u64, i128) {
    let changed = i128::from(status.ctime()) * 1_000_000_000 + i128::from(status.ctime_nsec());
    (status.dev(), status.ino(), changed)
}

/// A change that is dated in the future is by another machine's clock, and says nothing.
fn has_changed_since(status: &Metadata, time: Time) -> bool {
    let age = jiff::Timestamp::now().as_nanosecond() - version(status).2;
    (0..i128::from(now().since(time))).contains(&age)
}
