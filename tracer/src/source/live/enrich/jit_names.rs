//! Turns the `perf-PID.map` files in which runtimes name their generated code into records.
//!
//! A process is watched once it maps such code. Its file is read on, at most once a round, when a
//! stack of the process is about to pass, so the names come before the stacks that need them.
//! In a container it is also read at once, because it goes with the container.
//! Anyone can write to `/tmp`: a file counts only if the process could have written it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};
use tracer_ebpf::item::{Exit, kind};

use crate::base::ids::{Pid, Time};
use crate::base::procfs;
use crate::base::user::User;
use crate::format::payload::{self, MAX_TAIL};
use crate::format::perf::{Body, encode};
use crate::stack::{self, Handle};

const TMP: &str = "/tmp";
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

enum Directory {
    /// One of the tracer's.
    Own(Box<Path>),
    /// A container's `/tmp`, by device and inode, and the processes through which it is reached for
    /// as long as one of them lives.
    Apart { identity: (u64, u64), through: [Pid; 2] },
}

struct MapFile {
    directory: Directory,
    name: String,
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
    pub fn before(&mut self, body: &Body<'_>, time: Time) -> Vec<u8> {
        match body {
            Body::Mmap(mmap) if mmap.is_executable() && stack::is_generated(mmap.path) => {
                let is_new = !self.files.contains_key(&mmap.pid);
                if matches!(self.watch(mmap.pid).directory, Directory::Apart { .. }) && is_new {
                    return self.records(mmap.pid, time);
                }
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

    fn watch(&mut self, pid: Pid) -> &MapFile {
        self.files.entry(pid).or_insert_with(|| {
            MapFile::of_process(pid).unwrap_or_else(|| {
                // It has come and gone. Most likely it was the command, or started by it.
                let user = User::behind_sudo();
                let owner = user.map_or(nix::unistd::getuid(), |user| user.credentials.uid);
                MapFile::new(Directory::tmp(), pid, owner.as_raw(), self.began)
            })
        })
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

impl Directory {
    fn tmp() -> Self {
        Self::Own(Path::new(TMP).into())
    }

    fn of_process(pid: Pid, parent: Pid) -> Self {
        let theirs = Handle::seen_by(pid, Path::new(TMP)).ok().map(|it| identity(&it));
        match theirs {
            Some(identity) if theirs != Self::tmp().find().as_ref().map(self::identity) => {
                Self::Apart { identity, through: [pid, parent] }
            }
            _ => Self::tmp(),
        }
    }

    fn find(&self) -> Option<Handle> {
        match self {
            Self::Own(path) => Handle::at(path).ok(),
            Self::Apart { identity: wanted, through } => (through.iter())
                .filter_map(|&pid| Handle::seen_by(pid, Path::new(TMP)).ok())
                .find(|found| identity(found) == *wanted),
        }
    }
}

fn identity(file: &Handle) -> (u64, u64) {
    (file.status.dev(), file.status.ino())
}

impl MapFile {
    /// `pid` is the one that the process knows itself by.
    fn new(directory: Directory, pid: Pid, owner: u32, started: SystemTime) -> Self {
        let (name, not_before) = (format!("perf-{pid}.map"), started - SLACK);
        let (offset, last_line, read_in_round) = Default::default();
        Self { directory, name, owner, not_before, offset, last_line, read_in_round }
    }

    fn of_process(pid: Pid) -> Option<Self> {
        let (status, stat) = (procfs::read(pid, "status"), procfs::read(pid, "stat"));
        let last_of = |key| procfs::numbers(&status, key).last();
        let stat = String::from_utf8_lossy(&stat);
        let after_name = stat.rsplit_once(')')?.1;
        let ticks: u64 = after_name.split_whitespace().nth(START_TIME_FIELD)?.parse().ok()?;
        let born = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(born);
        let directory = Directory::of_process(pid, Pid(last_of("PPid:")?));
        let own_pid = last_of("NSpid:").map_or(pid, Pid);
        Some(Self::new(directory, own_pid, last_of("Uid:")?, SystemTime::now() - age))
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
        let mut starts_mid_line =
            at != self.offset || self.last_line.last().is_some_and(|&byte| byte != b'\n');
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
        let found = self.directory.find()?.entry(&self.name).ok()?;
        let status = &found.status;
        if ![0, self.owner].contains(&status.uid()) || status.modified().ok()? < self.not_before {
            return None;
        }
        Some((found.open().ok()?, status.size()))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    fn watching(directory: &Path, pid: u32) -> MapFile {
        let (directory, owner) = (Directory::Own(directory.into()), rustix::process::geteuid());
        MapFile::new(directory, Pid(pid), owner.as_raw(), SystemTime::now() - 600 * SLACK)
    }

    #[test]
    fn each_whole_name_is_read_once_until_the_file_is_written_anew() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("perf-1.map");
        let (mut file, mut map) = (File::create(&path).unwrap(), watching(directory.path(), 1));
        let mut read_on = || String::from_utf8(map.read_on().unwrap().concat()).unwrap();
        write!(file, "1 1 a\nnot a name\n1 1 {} 9 9 x\n2 1 b", "y".repeat(MAX_TAIL - 5)).unwrap();
        assert_eq!(read_on(), "1 1 a\n");
        writeln!(file, "c").unwrap();
        assert_eq!(read_on(), "2 1 bc\n");
        assert_eq!(read_on(), "");
        write!(file, "{}", "y".repeat(MAX_TAIL)).unwrap();
        assert_eq!(read_on(), "");
        writeln!(file, "9 9 the rest of a long line").unwrap();
        assert_eq!(read_on(), "");
        let anew = "3 1 d\n".repeat(MAX_TAIL);
        fs::write(&path, &anew).unwrap();
        assert!(read_on() == anew);
    }

    #[test]
    fn a_link_or_the_file_of_an_earlier_process_is_not_read() {
        let directory = tempfile::tempdir().unwrap();
        let (file, link) =
            (directory.path().join("perf-1.map"), directory.path().join("perf-2.map"));
        fs::write(&file, "1 1 a\n").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let is_read = |pid| watching(directory.path(), pid).read_on().is_some();
        assert!(is_read(1) && !is_read(2));
        File::open(&file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(!is_read(1));
    }
}
