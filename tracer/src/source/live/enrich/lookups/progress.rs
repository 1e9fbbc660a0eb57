//! Finds the file that a busy process of a command is working through, by its descriptors and mappings.
//!
//! Its reads are too quick to be sampled. If its input is a pipe, the file is that of the pipe's writer.

use std::fs;
use std::os::unix::ffi::OsStringExt;

use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Budget;
use super::peers::{End, Peers};
use crate::base::ids::{Pid, Time};
use crate::base::procfs;
use crate::format::payload::Reading;
use crate::format::perf::{FileId, Mmap};
use crate::source::live::snapshot::{all_mappings, numbered};

const POLL_NS: u64 = 150_000_000;
const MAX_PROCESSES: usize = 8;
const MAX_DESCRIPTORS: usize = 32;
/// Each thread adds two lines. The latest mappings have low addresses, so they come early.
const MAX_MAPS_BYTES: u64 = 32 << 10;
/// A file that is seen for the first time counts from this size on.
const LEAST_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Progress {
    /// Those that ticks have found running since the last look.
    busy: FxHashSet<Pid>,
    /// By busy process and path, the positions at the last look. Each process has an empty path too.
    positions: FxHashMap<(Pid, Vec<u8>), u64>,
    polled: Time,
    peers: Peers,
    /// Its own, so that it keeps no peer from being found.
    budget: Budget,
}

impl Progress {
    pub fn note_busy(&mut self, pid: Pid) {
        if self.busy.len() < MAX_PROCESSES {
            self.busy.insert(pid);
        }
    }

    /// For each, the file in which it has come furthest since the last look.
    pub fn poll(&mut self, now: Time) -> Vec<(Pid, Reading)> {
        if now.since(self.polled) < POLL_NS {
            return Vec::new();
        }
        self.polled = now;
        let (before, mut found) = (std::mem::take(&mut self.positions), Vec::new());
        let (peers, budget) = (&mut self.peers, &mut self.budget);
        for pid in self.busy.drain() {
            let writer =
                input_pipe(pid).and_then(|end| peers.find(pid, end, |_| false, budget).holder);
            let files =
                budget.spend(|| Vec::from_iter([pid].into_iter().chain(writer).flat_map(inputs)));
            let files = files.unwrap_or_default();
            let is_known = before.contains_key(&(pid, Vec::new()));
            let gain = |it: &Reading| match before.get(&(pid, it.path.clone())) {
                Some(&position) => it.position.checked_sub(position),
                None => Some(it.position).filter(|&it| is_known && it >= LEAST_BYTES),
            };
            let furthest = files.iter().filter(|it| gain(it) > Some(0)).max_by_key(|it| gain(it));
            found.extend(furthest.map(|reading| (pid, reading.clone())));
            self.positions.insert((pid, Vec::new()), 0);
            self.positions.extend(files.into_iter().map(|it| ((pid, it.path), it.position)));
        }
        found
    }
}

fn input_pipe(pid: Pid) -> Option<End> {
    let link = fs::read_link(format!("/proc/{pid}/fd/0")).ok()?;
    let inode = link.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()?;
    Some(End::Pipe { inode, is_reader: false })
}

fn inputs(pid: Pid) -> Vec<Reading> {
    let input = |descriptor: u32| {
        let path = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
        let info = String::from_utf8(procfs::read(pid, &format!("fdinfo/{descriptor}"))).ok()?;
        let field = |key| info.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let flags = i32::from_str_radix(field("flags:")?, 8).ok()?;
        let position = field("pos:")?.parse().ok()?;
        (path.is_absolute() && flags & (libc::O_ACCMODE | libc::O_DIRECTORY) == libc::O_RDONLY)
            .then(|| Reading { path: path.into_os_string().into_vec(), position })
    };
    let folder = format!("/proc/{pid}/fd");
    let descriptors = numbered(&folder).take(MAX_DESCRIPTORS);
    let maps = procfs::read_start(pid, "maps", MAX_MAPS_BYTES);
    descriptors.filter_map(input).chain(mapped_inputs(pid, &maps)).collect()
}

/// The files that are mapped whole to be read, each at its end.
fn mapped_inputs(pid: Pid, maps: &[u8]) -> Vec<Reading> {
    let whole_lines = &maps[..memchr::memrchr(b'\n', maps).unwrap_or(0)];
    let is_input = |it: &Mmap<'_>| {
        (it.prot, it.offset) == (libc::PROT_READ as u32, 0)
            && !matches!(it.file, FileId::Inode { inode: 0, .. })
            && memmem::find(it.path, b".so").is_none()
    };
    let inputs = all_mappings(pid, whole_lines).filter(is_input).take(MAX_DESCRIPTORS);
    inputs.map(|it| Reading { path: it.path.to_vec(), position: it.len }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_is_mapped_whole_to_be_read_is_an_input() {
        let maps = b"1000-3000 r--p 00000000 fe:01 7 /data\n\
                     3000-4000 r--p 00000000 00:00 0 \n\
                     4000-5000 ---p 00000000 fe:01 8 /reserved\n\
                     5000-6000 rw-s 00000000 fe:01 9 /output\n\
                     6000-7000 r--p 00000000 fe:01 3 /lib/libc.so.6\n\
                     7000-8000 r--p 00000000 fe:01 4 /cut-sh";
        let inputs = mapped_inputs(Pid(1), maps).into_iter().map(|it| (it.path, it.position));
        assert_eq!(Vec::from_iter(inputs), [(b"/data".to_vec(), 0x2000)]);
    }
}
