//! `--record`: live records go in, and a perf.data file comes out, in the same order.
//!
//! A record is first made fit to keep: it says nothing of a process that is not traced, and names
//! files by build id. The other views get it in that form too, so they see what a replay will.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracer_ebpf::item::kind;

use super::Opener;
use crate::payload::{self, Item, Note};
use crate::perf::file::{BuildId, Features, WallClock, Writer, create_private};
use crate::perf::{Body, FileId, Mmap, Record, Sample, SampleType, Streams, encode};
use crate::stack;
use crate::user::act_as;

/// The table of build ids serves `perf archive` and `perf buildid-list`. Each mapping has its own
/// id as well, so a replay misses nothing when the table is full.
const MAX_TABLE_BYTES: usize = 16 << 20;

pub struct Recorder {
    path: PathBuf,
    /// Until the first record, when the events are known.
    file: Option<File>,
    /// From then on, until an error.
    writer: Option<Writer<File>>,
    /// Paths and ids.
    build_ids: BTreeSet<(Vec<u8>, Vec<u8>)>,
    table_bytes: usize,
    wall_clock: Option<WallClock>,
}

impl Recorder {
    pub fn create(path: &Path, opener: &Opener) -> Result<Self> {
        let file = act_as(opener.user.as_ref(), || create_private(path)).with_context(|| {
            format!("cannot record to {path:?}: name a file where {} can write", opener.who())
        })?;
        let (path, build_ids) = (path.to_owned(), BTreeSet::new());
        Ok(Self {
            path,
            file: Some(file),
            writer: None,
            build_ids,
            table_bytes: 0,
            wall_clock: None,
        })
    }

    /// Returns the record as it was written.
    pub fn write(&mut self, record: Record, streams: &Streams) -> Result<Record> {
        if let Some(file) = self.file.take() {
            self.writer =
                Some(Writer::new(file, &named(streams)).with_context(|| self.cut_short())?);
        }
        let mut ends_round = false;
        let record = match record.body(streams)? {
            // A batch is sent by whichever task is running, and so are signals and losses.
            Body::Sample(Sample { regs_user: None, raw: Some(raw), .. })
                if streams.attr(record.stream()).is_bpf_output() =>
            {
                let Some((_, item)) = payload::items(raw).next() else { return Ok(record) };
                ends_round = item.header.kind == kind::MARK || self.take_clock(&item);
                record.attributed_to(item.pid(), item.tid(), streams)?
            }
            Body::Sample(_) => record.without_unused_stack(streams)?,
            Body::Mmap(mmap) if let Some(id) = build_id(&mmap) => {
                self.list(mmap.path, &id);
                record.with_build_id(&id, streams)?
            }
            _ => record,
        };
        if let Some(mut writer) = self.writer.take() {
            let written = writer.write(&record);
            let written =
                written.and_then(|()| if ends_round { writer.end_round() } else { Ok(()) });
            written.with_context(|| self.cut_short())?;
            self.writer = Some(writer);
        }
        Ok(record)
    }

    pub fn finish(mut self) -> Result<()> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let build_ids = std::mem::take(&mut self.build_ids).into_iter();
        let features = Features {
            arch: Some(std::env::consts::ARCH.into()),
            build_ids: build_ids.map(|(path, id)| BuildId { path, id, kernel: false }).collect(),
            wall_clock: self.wall_clock,
            ..Features::default()
        };
        writer.finish(&features).with_context(|| self.cut_short())
    }

    /// Returns whether the item begins the trace.
    fn take_clock(&mut self, item: &Item<'_>) -> bool {
        if self.wall_clock.is_none()
            && item.header.kind == payload::kind::NOTE
            && let Some(Note::Begin(run)) = Note::parse(item)
        {
            let clock = |unix_ns| WallClock { unix_ns: unix_ns as u64, time: item.time() };
            self.wall_clock = run.wall_clock_ns.map(clock);
            return true;
        }
        false
    }

    fn list(&mut self, path: &[u8], id: &[u8]) {
        if self.table_bytes < MAX_TABLE_BYTES && self.build_ids.insert((path.into(), id.into())) {
            self.table_bytes += path.len() + 64;
        }
    }

    fn cut_short(&self) -> String {
        format!(
            "cannot write {:?}, which can be replayed up to here: give --record a place with room",
            self.path
        )
    }
}

/// With a name for each of the tracer's own events, which perf shows.
fn named(streams: &Streams) -> Streams {
    let mut named = streams.clone();
    for stream in streams.iter().filter(|&stream| streams.name(stream).is_none()) {
        let attr = streams.attr(stream);
        let name = match attr.sample_stack_user >> 10 {
            _ if streams.ids(stream) == [encode::SYNTHETIC_ID] => "tracer-notes".into(),
            0 if attr.sample_type.contains(SampleType::RAW) => "tracer-calls".into(),
            0 => "tracer-tasks".into(),
            size => format!("tracer-stacks-{size}k"),
        };
        named.set_name(stream, name);
    }
    named
}

/// An inode means nothing on another machine, or once the file has been replaced.
fn build_id(mmap: &Mmap<'_>) -> Option<Vec<u8>> {
    let inode = match mmap.file {
        FileId::BuildId(id) => return Some(id.to_vec()),
        FileId::Inode { inode: inode @ 1.., .. } if mmap.is_executable() => inode,
        _ => return None,
    };
    let end = mmap.start.wrapping_add(mmap.len);
    let held = PathBuf::from(format!("/proc/{}/map_files/{:x}-{end:x}", mmap.pid, mmap.start));
    [Path::new(OsStr::from_bytes(mmap.path)), &held].into_iter().find_map(|path| {
        let file = stack::open_regular(path).ok()?;
        let id = (file.metadata().ok()?.ino() == inode).then(|| stack::build_id(file))??;
        (id.len() <= FileId::MAX_BUILD_ID).then_some(id)
    })
}
