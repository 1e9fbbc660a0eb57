//! Turns the `perf-PID.map` files in which runtimes name their generated code into records.
//!
//! A process is watched once it maps such code. Its file is read on, at most once a round, when a
//! stack of the process is about to pass, so the names come before the stacks that need them.
//! Anyone can write to `/tmp`: a file counts only if the process could have written it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};
use tracer_ebpf::item::{Exit, kind};

use crate::ids::{Pid, Time};
use crate::payload::{self, MAX_TAIL};
use crate::perf::{Body, encode};
use crate::stack;
use crate::user::User;

/// Of more unread text than this, only the end is read.
const MAX_UNREAD: u64 = 32 << 20;
/// In `/proc/PID/stat`, counted from after the name.
const START_TIME_FIELD: usize = 19;
/// For clocks that tick coarsely.
const SLACK: Duration = Duration::from_secs(1);

pub struct JitNames {
    files: FxHashMap<Pid, MapFile>,
    round: u64,
    began: SystemTime,
}

struct MapFile {
    path: PathBuf,
    /// Besides root.
    owner: u32,
    /// A file last written before this is of an earlier process with the same id.
    not_before: SystemTime,
    offset: u64,
    /// What precedes `offset`, unless the file has been written anew, as the JVM does.
    last_line: Vec<u8>,
    read_in_round: u64,
}

impl JitNames {
    pub fn new() -> Self {
        Self { files: FxHashMap::default(), round: 1, began: SystemTime::now() }
    }

    pub fn next_round(&mut self) {
        self.round += 1;
    }

    pub fn retain(&mut self, is_followed: impl Fn(Pid) -> bool) {
        self.files.retain(|&pid, _| is_followed(pid));
    }

    /// The records to put in front of this one.
    pub fn before(&mut self, body: &Body<'_>) -> Vec<u8> {
        match body {
            Body::Mmap(mmap) if mmap.is_executable() && stack::is_generated(mmap.path) => {
                self.watch(mmap.pid);
            }
            Body::Comm(comm) if comm.exec => drop(self.files.remove(&comm.pid)),
            Body::Fork(task) if task.pid != task.parent_pid => {
                self.files.remove(&task.pid);
                if self.files.contains_key(&task.parent_pid) {
                    self.watch(task.pid);
                }
            }
            Body::Sample(sample) if !self.files.is_empty() => {
                let item = payload::items(sample.raw.unwrap_or_default()).next().map(|it| it.1);
                let origin = item.map(|item| (item.owner_of_stack(), item.time()));
                let Some((pid, time)) = origin.or(sample.origin.pid.zip(sample.origin.time)) else {
                    return Vec::new();
                };
                if item.is_some_and(|it| it.header.kind == kind::EXIT && it.has(Exit::LAST_THREAD))
                {
                    self.files.remove(&pid);
                } else if sample.regs_user.is_some()
                    || item.is_none_or(|it| it.header.kind == kind::BLOCKED)
                {
                    return self.records(pid, Time(time.0.saturating_sub(1)));
                }
            }
            _ => {}
        }
        Vec::new()
    }

    fn watch(&mut self, pid: Pid) {
        self.files.entry(pid).or_insert_with(|| {
            MapFile::of_process(pid).unwrap_or_else(|| {
                // It has come and gone. Most likely it was the command, or started by it.
                let user = User::behind_sudo().ok().flatten();
                let owner = user.map_or(nix::unistd::getuid(), |user| user.credentials.uid);
                MapFile::new(format!("/tmp/perf-{pid}.map"), owner.as_raw(), self.began)
            })
        });
    }

    fn records(&mut self, pid: Pid, time: Time) -> Vec<u8> {
        let mut records = Vec::new();
        if let Some(file) = self.files.get_mut(&pid)
            && std::mem::replace(&mut file.read_in_round, self.round) != self.round
        {
            let header = payload::header(payload::kind::JIT_NAMES, pid, pid.leader(), time);
            for text in file.read_on().unwrap_or_default() {
                let payload = payload::single(&header, &text);
                let id = encode::SYNTHETIC_ID;
                records.extend(encode::raw_sample(id, pid, pid.leader(), time, &payload));
            }
        }
        records
    }
}

impl MapFile {
    fn new(path: impl Into<PathBuf>, owner: u32, started: SystemTime) -> Self {
        let (path, not_before) = (path.into(), started - SLACK);
        Self { path, owner, not_before, offset: 0, last_line: Vec::new(), read_in_round: 0 }
    }

    fn of_process(pid: Pid) -> Option<Self> {
        let read = |name| fs::read(format!("/proc/{pid}/{name}")).ok();
        let (status, stat) = (read("status")?, read("stat")?);
        let (status, stat) = (String::from_utf8_lossy(&status), String::from_utf8_lossy(&stat));
        let last_of = |key: &str| -> Option<u32> {
            let values = status.lines().find_map(|line| line.strip_prefix(key))?;
            values.split_whitespace().next_back()?.parse().ok()
        };
        let after_name = stat.rsplit_once(')')?.1;
        let ticks: u64 = after_name.split_whitespace().nth(START_TIME_FIELD)?.parse().ok()?;
        let born = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(born);

        // The process's own `/tmp` is only within reach for as long as it lives.
        let own_tmp = format!("/proc/{pid}/root/tmp");
        let identity = |path| fs::metadata(path).ok().map(|status| (status.dev(), status.ino()));
        let is_apart = identity(own_tmp.as_str()).is_some_and(|own| Some(own) != identity("/tmp"));
        let directory = if is_apart { &own_tmp } else { "/tmp" };
        let own_pid = last_of("NSpid:").unwrap_or(pid.0);
        let path = format!("{directory}/perf-{own_pid}.map");
        Some(Self::new(path, last_of("Uid:")?, SystemTime::now() - age))
    }

    /// The whole lines that are new, in pieces that each fit a record.
    fn read_on(&mut self) -> Option<Vec<Vec<u8>>> {
        let (mut file, size) = self.open()?;
        let mut found = vec![0; self.last_line.len()];
        let read = file.read_exact_at(&mut found, self.offset - self.last_line.len() as u64);
        if read.is_err() || found != self.last_line {
            (self.offset, self.last_line) = (0, Vec::new());
        }
        let mut at = self.offset.max(size.saturating_sub(MAX_UNREAD));
        let mut starts_mid_line = at != self.offset;
        file.seek(SeekFrom::Start(at)).ok()?;
        let mut reader = BufReader::new(file.take(size.saturating_sub(at)));
        let (mut pieces, mut line) = (Vec::<Vec<u8>>::new(), Vec::new());
        while let Ok(len @ 1..) = reader.by_ref().take(MAX_TAIL as u64).read_until(b'\n', &mut line)
        {
            let is_whole = line.ends_with(b"\n");
            if !is_whole && len < MAX_TAIL {
                break;
            }
            // Nothing but names leaves the file, whatever it turns out to be.
            if !std::mem::replace(&mut starts_mid_line, !is_whole)
                && is_whole
                && stack::is_jit_name(&line)
            {
                match pieces.last_mut() {
                    Some(piece) if piece.len() + len <= MAX_TAIL => piece.extend(&line),
                    _ => pieces.push(line.clone()),
                }
            }
            at += len as u64;
            self.offset = at;
            std::mem::swap(&mut self.last_line, &mut line);
            line.clear();
        }
        Some(pieces)
    }

    fn open(&self) -> Option<(File, u64)> {
        let named = self.path.symlink_metadata().ok()?;
        let file = stack::open_regular(&self.path).ok()?;
        let status = file.metadata().ok()?;
        let is_link = (named.dev(), named.ino()) != (status.dev(), status.ino());
        let is_own = [0, self.owner].contains(&status.uid());
        (!is_link && is_own && status.modified().ok()? >= self.not_before)
            .then_some((file, status.size()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tempfile::NamedTempFile;

    use super::*;

    fn watching(path: impl Into<PathBuf>) -> MapFile {
        MapFile::new(path, rustix::process::geteuid().as_raw(), SystemTime::now() - 600 * SLACK)
    }

    #[test]
    fn each_whole_name_is_read_once_until_the_file_is_written_anew() {
        let mut file = NamedTempFile::new().unwrap();
        let mut map = watching(file.path());
        let mut read_on = || String::from_utf8(map.read_on().unwrap().concat()).unwrap();
        write!(file, "1 1 a\nnot a name\n1 1 {} 9 9 x\n2 1 b", "y".repeat(MAX_TAIL - 5)).unwrap();
        assert_eq!(read_on(), "1 1 a\n");
        writeln!(file, "c").unwrap();
        assert_eq!(read_on(), "2 1 bc\n");
        assert_eq!(read_on(), "");
        let anew = "3 1 d\n".repeat(MAX_TAIL);
        fs::write(&file, &anew).unwrap();
        assert!(read_on() == anew);
    }

    #[test]
    fn a_link_or_the_file_of_an_earlier_process_is_not_read() {
        let directory = tempfile::tempdir().unwrap();
        let (file, link) = (directory.path().join("file"), directory.path().join("link"));
        fs::write(&file, "1 1 a\n").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        assert!(watching(&file).read_on().is_some() && watching(link).read_on().is_none());
        File::open(&file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(watching(file).read_on().is_none());
    }
}
