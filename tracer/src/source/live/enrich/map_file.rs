//! Reads one process's `perf-PID.map`, and works out when its lines were written.
//!
//! The file has no times. So it is looked at often, and each look bounds the time of the bytes that
//! are new since the one before. Anyone can write to `/tmp`: a file counts only if the process could
//! have written it.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::base::ids::{Pid, Time, nanoseconds};
use crate::base::procfs;
use crate::base::user::User;
use crate::format::payload::MAX_TAIL;
use crate::source::live::clock;
use crate::stack::{self, Handle, Written};

const TMP: &str = "/tmp";
/// Of more unread text than this, only the end is read.
const MAX_UNREAD: u64 = 32 << 20;
/// With the line that dates it, a longer one would not fit a record.
const MAX_LINE: usize = MAX_TAIL - 128;
/// How the first names of Python and of V8 begin.
const APPENDERS_MARKS: [&str; 5] = [" py::", " Builtin:", " JS:", " Eval:", " Script:"];
const MAX_LOOKS: usize = 64;
/// So much of a file's end shows whether it has since been appended to, or written anew.
const COMPARED_BYTES: u64 = 64 << 10;
/// In `/proc/PID/stat`, counted from after the name.
const START_TIME_FIELD: usize = 19;
/// For the start of a process, which is known only roughly.
const SLACK: Duration = Duration::from_secs(1);
/// A file's times come from a clock that stands still for a tick, which is at most half of this.
const TICKS_NS: u64 = 20_000_000;

enum Directory {
    /// One of the tracer's.
    Own(Box<Path>),
    /// A container's `/tmp`, by device and inode, and the processes through which it is reached for
    /// as long as one of them lives.
    Apart { identity: (u64, u64), through: [Pid; 2] },
}

pub struct MapFile {
    process: Pid,
    directory: Directory,
    name: String,
    /// Besides root.
    owner: u32,
    /// A file last written before this is of an earlier process with the same id.
    not_before: SystemTime,
    /// Or of the program that the process ran before.
    pub executed: Time,
    /// The file as it was at the latest look.
    content: Option<Content>,
    looked: Time,
    /// The stretches that have not been read, in order.
    unread: VecDeque<Stretch>,
    offset: u64,
    is_mid_line: bool,
    /// Until when the lines that have been read were all that there were.
    read_until: Time,
}

#[derive(Clone, Copy)]
struct Content {
    inode: u64,
    size: u64,
    modified: SystemTime,
    checksum: u32,
}

struct Stretch {
    end: u64,
    written: Written,
    /// Its last line was written no earlier than this.
    last_after: Time,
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
        Self {
            process: pid,
            directory,
            name: format!("perf-{pid}.map"),
            owner,
            not_before: started - SLACK,
            executed: Time(0),
            content: None,
            looked: Time(0),
            unread: VecDeque::new(),
            offset: 0,
            is_mid_line: false,
            read_until: Time(0),
        }
    }

    /// `began` is the start of the trace.
    pub fn find(pid: Pid, began: SystemTime) -> Self {
        Self::of_process(pid).unwrap_or_else(|| {
            // It has come and gone. Most likely it was the command, or started by it.
            let user = User::behind_sudo();
            let owner = user.map_or(nix::unistd::getuid(), |user| user.credentials.uid);
            Self::new(Directory::tmp(), pid, owner.as_raw(), began)
        })
    }

    fn of_process(pid: Pid) -> Option<Self> {
        let status = procfs::read(pid, "status");
        let last_of = |key| procfs::numbers(&status, key).last();
        let ticks = procfs::stat_field(pid, START_TIME_FIELD)?;
        let born = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(born);
        let directory = Directory::of_process(pid, Pid(last_of("PPid:")?));
        let own_pid = last_of("NSpid:").map_or(pid, Pid);
        let file = Self::new(directory, own_pid, last_of("Uid:")?, SystemTime::now() - age);
        Some(Self { process: pid, ..file })
    }

    pub fn is_in_container(&self) -> bool {
        matches!(self.directory, Directory::Apart { .. })
    }

    pub fn has_been_read(&self) -> bool {
        self.read_until != Time(0)
    }

    /// Notes how far the file has got. No stack older than `horizon` is still to come.
    pub fn look(&mut self, horizon: Time) -> Option<File> {
        let now = clock::now();
        let (file, status) = self.open()?;
        let (earliest, latest) = bounds_of(status.modified().ok()?);
        let content = match self.content {
            Some(known) if known.is_still(&status) => known,
            _ => Content::of(&file, &status)?,
        };
        let mut written =
            Written { after: self.looked, by: latest.max(self.looked), is_anew: false };
        match self.content {
            Some(known) if known.is_still(&status) => {
                self.looked = now;
                if self.unread.is_empty() && self.has_been_read() {
                    self.read_until = now;
                }
                return Some(file);
            }
            Some(known) if !known.is_start_of(&file, &content) => {
                written = Written { after: self.read_until, is_anew: true, ..written };
                self.unread.clear();
                self.offset = 0;
                self.is_mid_line = false;
            }
            Some(_) => {}
            None if self.is_only_appended_to(&file) => {
                written.after = status.created().map_or(Time(0), |time| bounds_of(time).0);
            }
            // Its latest write may have replaced all that it held.
            None => written.after = earliest,
        }
        self.content = Some(content);
        self.looked = now;
        self.add(Stretch { end: content.size, written, last_after: earliest }, horizon);
        Some(file)
    }

    /// V8 and Python only append, and so does whoever keeps the file open.
    fn is_only_appended_to(&self, file: &File) -> bool {
        let mut start = [0; 4096];
        let len = file.read_at(&mut start, 0).unwrap_or(0);
        let has = |mark: &&str| memchr::memmem::find(&start[..len], mark.as_bytes()).is_some();
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", self.process)).into_iter();
        let mut links = descriptors.flatten().flatten().flat_map(|entry| entry.path().read_link());
        APPENDERS_MARKS.iter().any(has) || links.any(|target| target.ends_with(&self.name))
    }

    fn add(&mut self, stretch: Stretch, horizon: Time) {
        self.unread.push_back(stretch);
        while self.unread.get(1).is_some_and(|second| second.written.by <= horizon) {
            self.join(0);
        }
        if self.unread.len() > MAX_LOOKS {
            self.join(MAX_LOOKS - 1);
        }
    }

    /// Makes one stretch of two.
    fn join(&mut self, index: usize) {
        if let Some(first) = self.unread.remove(index) {
            let second = &mut self.unread[index].written;
            *second = Written { by: second.by, ..first.written };
        }
    }

    /// The whole lines that are new, in pieces that each fit a record and begin with their dates.
    pub fn read_on(&mut self, horizon: Time) -> Option<Vec<Vec<u8>>> {
        let file = self.look(horizon)?;
        if self.unread.back().is_some_and(|last| last.end.saturating_sub(self.offset) > MAX_UNREAD)
        {
            while self.unread.len() > 1 {
                self.join(0);
            }
            // The lines that are left out may have replaced any earlier one.
            self.unread[0].written.is_anew = true;
            self.offset = self.unread[0].end - MAX_UNREAD;
            self.is_mid_line = true;
        }
        let mut pieces = Vec::new();
        while let Some(stretch) = self.unread.pop_front() {
            self.read_stretch(&file, &stretch, &mut pieces);
        }
        self.read_until = self.looked;
        Some(pieces)
    }

    fn read_stretch(&mut self, mut file: &File, stretch: &Stretch, pieces: &mut Vec<Vec<u8>>) {
        let mut written = stretch.written;
        let mut piece = written.to_string().into_bytes();
        let mut is_worth_sending = written.is_anew;
        let len =
            file.seek(SeekFrom::Start(self.offset)).map_or(0, |at| stretch.end.saturating_sub(at));
        let mut reader = BufReader::new(file.take(len));
        let mut line = Vec::new();
        while let Ok(len @ 1..) = reader.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line)
        {
            let is_whole = line.ends_with(b"\n");
            if !is_whole && len < MAX_LINE {
                break;
            }
            self.offset += len as u64;
            let began_earlier = std::mem::replace(&mut self.is_mid_line, !is_whole);
            // Nothing but names leaves the file, whatever it turns out to be.
            if is_whole && !began_earlier && stack::is_jit_name(&line) {
                let is_last = self.offset == stretch.end && !written.is_anew;
                if is_last {
                    written.after = written.after.max(stretch.last_after);
                }
                if is_last || piece.len() + len > MAX_TAIL {
                    let full = std::mem::replace(&mut piece, written.to_string().into_bytes());
                    if is_worth_sending {
                        pieces.push(full);
                    }
                }
                piece.extend(&line);
                is_worth_sending = true;
            }
            line.clear();
        }
        if is_worth_sending {
            pieces.push(piece);
        }
    }

    fn open(&self) -> Option<(File, Metadata)> {
        let found = self.directory.find()?.entry(&self.name).ok()?;
        let modified = found.status.modified().ok()?;
        let is_current = modified >= self.not_before && bounds_of(modified).1 >= self.executed;
        if ![0, self.owner].contains(&found.status.uid()) || !is_current {
            return None;
        }
        Some((found.open().ok()?, found.status))
    }
}

impl Content {
    fn of(file: &File, status: &Metadata) -> Option<Self> {
        let size = status.size();
        let modified = status.modified().ok()?;
        Some(Self { inode: status.ino(), size, modified, checksum: checksum(file, size)? })
    }

    fn is_still(&self, status: &Metadata) -> bool {
        self.inode == status.ino()
            && self.size == status.size()
            && status.modified().is_ok_and(|modified| modified == self.modified)
    }

    fn is_start_of(&self, file: &File, later: &Self) -> bool {
        self.inode == later.inode && checksum(file, self.size) == Some(self.checksum)
    }
}

/// Of the last bytes before `end`.
fn checksum(file: &File, end: u64) -> Option<u32> {
    let mut bytes = vec![0; end.min(COMPARED_BYTES) as usize];
    file.read_exact_at(&mut bytes, end.saturating_sub(COMPARED_BYTES)).ok()?;
    Some(crc32fast::hash(&bytes))
}

/// The earliest and the latest time of the trace at which a file can have got this time stamp.
fn bounds_of(stamp: SystemTime) -> (Time, Time) {
    let before = clock::now();
    let age = stamp.elapsed().map(nanoseconds);
    let after = clock::now();
    let Ok(age) = age else { return (Time(0), after) };
    let latest = after.0.saturating_sub(age).saturating_add(TICKS_NS);
    (Time(before.0.saturating_sub(age)), after.min(Time(latest)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::stack::{Identity, Mapping, Unwinder};

    fn watching(directory: &Path, pid: u32) -> MapFile {
        let owner = rustix::process::geteuid().as_raw();
        MapFile::new(
            Directory::Own(directory.into()),
            Pid(pid),
            owner,
            SystemTime::now() - 600 * SLACK,
        )
    }

    /// The name at address 1 at each time.
    fn names_at<const N: usize>(pieces: &[Vec<u8>], times: [Time; N]) -> [String; N] {
        let mut unwinder = Unwinder::new(Default::default());
        let identity = Identity::Unknown;
        unwinder.map(Pid(1), Mapping { start: 0, len: 9, file_offset: 0, path: b"", identity });
        pieces.iter().for_each(|piece| unwinder.add_jit_names(Pid(1), piece));
        times.map(|time| {
            unwinder.set_time(time);
            unwinder.user_stack(Pid(1), &[1]).frames[0].title()
        })
    }

    #[test]
    fn each_whole_name_is_read_once_until_the_file_is_written_anew() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("perf-1.map");
        let (mut file, mut map) = (File::create(&path).unwrap(), watching(directory.path(), 1));
        let mut read_on = || {
            let pieces = map.read_on(Time(0)).unwrap();
            assert!(pieces.iter().all(|piece| piece.len() <= MAX_TAIL));
            let text = String::from_utf8(pieces.concat()).unwrap();
            text.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect::<String>()
        };
        write!(file, "1 1 a\nnot a name\n1 1 {} 9 9 x\n2 1 b", "y".repeat(MAX_LINE - 5)).unwrap();
        assert_eq!(read_on(), "1 1 a\n");
        writeln!(file, "c").unwrap();
        assert_eq!(read_on(), "2 1 bc\n");
        assert_eq!(read_on(), "");
        write!(file, "{}", "y".repeat(MAX_LINE)).unwrap();
        assert_eq!(read_on(), "");
        writeln!(file, "9 9 the rest of a long line").unwrap();
        assert_eq!(read_on(), "");
        let anew = "3 1 d\n".repeat(MAX_TAIL);
        fs::write(&path, &anew).unwrap();
        assert!(read_on() == anew);
    }

    #[test]
    fn looks_date_the_lines_that_are_read_much_later() {
        let directory = tempfile::tempdir().unwrap();
        let mut file = File::create(directory.path().join("perf-1.map")).unwrap();
        let mut map = watching(directory.path(), 1);
        writeln!(file, "1 1 a").unwrap();
        map.look(Time(0));
        let first = clock::now();
        map.look(Time(0));
        writeln!(file, "1 1 b\n2 1 other").unwrap();
        let unsure = map.looked;
        map.look(Time(0));
        let second = clock::now();
        map.look(Time(0));
        writeln!(file, "1 1 c").unwrap();
        let pieces = map.read_on(Time(0)).unwrap();
        assert_eq!(
            names_at(&pieces, [first, unsure, second, clock::now()]),
            ["a", "0x1", "b", "c"]
        );
    }

    #[test]
    fn a_file_that_is_written_anew_between_looks_does_not_name_earlier_code() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("perf-1.map");
        let mut map = watching(directory.path(), 1);
        fs::write(&path, "1 1 a\n2 1 other\n").unwrap();
        map.look(Time(0));
        let first = clock::now();
        fs::write(&path, "1 1 b\n2 1 other\n3 1 more\n").unwrap();
        let pieces = map.read_on(Time(0)).unwrap();
        assert_eq!(names_at(&pieces, [first, clock::now()]), ["0x1", "b"]);
    }

    #[test]
    fn names_from_after_a_stack_count_only_in_a_file_that_cannot_have_been_written_anew() {
        for (lines, is_kept_open, name) in [
            ("1 1 a\n2 1 b", true, "a"),
            ("1 1 py::a\n2 1 b", false, "py::a"),
            ("1 1 a\n2 1 b", false, "0x1"),
        ] {
            let directory = tempfile::tempdir().unwrap();
            let mut file = File::create(directory.path().join("perf-1.map")).unwrap();
            let time = clock::now();
            writeln!(file, "{lines}").unwrap();
            std::thread::sleep(Duration::from_nanos(TICKS_NS));
            file.set_modified(SystemTime::now()).unwrap();
            let output = if is_kept_open { file.into() } else { Stdio::null() };
            let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(output).spawn().unwrap();
            let mut map = MapFile { process: Pid(cat.id()), ..watching(directory.path(), 1) };
            let pieces = map.read_on(time).unwrap();
            cat.wait().unwrap();
            assert_eq!(names_at(&pieces, [time]), [name]);
        }
    }

    #[test]
    fn the_last_name_holds_in_a_file_that_is_older_than_the_stack() {
        let directory = tempfile::tempdir().unwrap();
        let mut file = File::create(directory.path().join("perf-1.map")).unwrap();
        writeln!(file, "1 1 a\n1 1 b").unwrap();
        file.set_modified(SystemTime::now() - SLACK).unwrap();
        let time = clock::now();
        let pieces = watching(directory.path(), 1).read_on(time).unwrap();
        assert_eq!(names_at(&pieces, [time]), ["b"]);
    }

    #[test]
    fn a_link_or_the_file_of_an_earlier_process_or_program_is_not_read() {
        let directory = tempfile::tempdir().unwrap();
        let (file, link) =
            (directory.path().join("perf-1.map"), directory.path().join("perf-2.map"));
        fs::write(&file, "1 1 a\n").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let is_read = |pid, executed| {
            MapFile { executed, ..watching(directory.path(), pid) }.read_on(Time(0)).is_some()
        };
        assert!(is_read(1, Time(0)) && !is_read(2, Time(0)));
        File::open(&file).unwrap().set_modified(SystemTime::now() - SLACK).unwrap();
        assert!(is_read(1, Time(0)) && !is_read(1, clock::now()));
        File::open(&file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(!is_read(1, Time(0)));
    }
}
