//! Turns what `/proc` knows into records: the state of a target at attach, and again after a loss.
//!
//! A process can end at any moment, so what cannot be read is left out.

use std::borrow::Cow;
use std::fs;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use tracer_ebpf::item::{self, Start};

use super::queue::Sender;
use crate::base::ids::{Pid, Tid, Time};
use crate::base::procfs;
use crate::format::payload;
use crate::format::perf::{Comm, FileId, Mmap, encode};

/// The process that a thread belongs to.
pub fn process_of(tid: Tid) -> Result<Pid> {
    ensure!(procfs::is_own(), procfs::NOT_OWN);
    procfs::process_of(tid)
        .with_context(|| format!("there is no process {tid}: find its pid with `pgrep -a NAME`"))
}

/// The processes, threads or descriptors in a directory.
pub fn numbered(directory: impl AsRef<std::path::Path>) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn comm(pid: Pid, tid: Tid) -> Vec<u8> {
    let mut name = procfs::read(pid, &format!("task/{tid}/comm"));
    name.pop();
    name
}

/// Fills as much of `buffer` as can be read. It neither stops nor wakes the thread.
pub fn memory(tid: Tid, address: u64, buffer: &mut [u8]) -> nix::Result<usize> {
    let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
    let thread = nix::unistd::Pid::from_raw(tid.0 as i32);
    process_vm_readv(thread, &mut [IoSliceMut::new(buffer)], &[remote])
}

/// Announces a thread that is already traced.
pub fn thread(queue: &Sender, pid: Pid, tid: Tid, is_peer: bool, time: Time) {
    let name = comm(pid, tid);
    let mut header = payload::header(item::kind::START, pid, tid, time);
    header.flags = Start::AGAIN | if is_peer { Start::PEER } else { 0 };
    let mut start = Start { header, ..Start::default() };
    start.comm.iter_mut().zip(&name).for_each(|(to, from)| *to = *from);
    queue.send_payload(time, &payload::single(&start, &[]));
    // For perf, which reads no items.
    let comm = Comm { pid, tid, name: &name, exec: false };
    queue.send(encode::comm(encode::SYNTHETIC_ID, time, &comm).into());
}

/// The records of the executable mappings of a thread's process. Its leader may be a zombie, which has none.
pub fn mappings(pid: Pid, tid: Tid, time: Time) -> Vec<u8> {
    let maps = procfs::read(pid, &format!("task/{tid}/maps"));
    executable_mappings(pid, &maps)
        .flat_map(|mapping| {
            let path = &*real_path(tid, &mapping);
            encode::mmap2(encode::SYNTHETIC_ID, time, &Mmap { path, ..mapping })
        })
        .collect()
}

/// `maps` writes a newline as `\012` and leaves a backslash as it is, so only the mapping's link tells
/// which of the two a name has. Without the link, a newline is the likelier.
fn real_path<'a>(tid: Tid, &Mmap { start, len, path, .. }: &Mmap<'a>) -> Cow<'a, [u8]> {
    const ESCAPE: &[u8] = br"\012";
    if memmem::find(path, ESCAPE).is_none() {
        return path.into();
    }
    if let Ok(link) = fs::read_link(format!("/proc/{tid}/map_files/{start:x}-{:x}", start + len)) {
        return link.into_os_string().into_vec().into();
    }
    let (mut real, mut rest) = (Vec::new(), path);
    while let Some(at) = memmem::find(rest, ESCAPE) {
        real.extend(&rest[..at]);
        real.push(b'\n');
        rest = &rest[at + ESCAPE.len()..];
    }
    [&real, rest].concat().into()
}

/// Sends the vDSO, which is in no file and is the same in every 64-bit process.
pub fn vdso(queue: &Sender, time: Time) {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let Some(vdso) = executable_mappings(Pid(0), &maps).find(|m| m.path == b"[vdso]") else {
        return;
    };
    let mut image = vec![0; payload::MAX_TAIL.min(vdso.len as usize)];
    // With file capabilities, `/proc/self/mem` is root's.
    if memory(Tid(std::process::id()), vdso.start, &mut image) == Ok(image.len()) {
        let header = payload::header(payload::kind::VDSO, Pid(0), Tid(0), time);
        queue.send_payload(time, &payload::single(&header, &image));
    }
}

fn executable_mappings(pid: Pid, maps: &[u8]) -> impl Iterator<Item = Mmap<'_>> {
    all_mappings(pid, maps).filter(Mmap::is_executable)
}

/// Paths are bytes, which the libraries that parse this file do not allow.
pub fn all_mappings(pid: Pid, maps: &[u8]) -> impl Iterator<Item = Mmap<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, rights, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let (major, minor, inode) = (hex(major)? as u32, hex(minor)? as u32, inode.parse().ok()?);
        let right = |letter, bit| if rights.contains(letter) { bit } else { 0 };
        Some(Mmap {
            pid,
            tid: pid.leader(),
            start: hex(start)?,
            len: hex(end)? - hex(start)?,
            offset: hex(offset)?,
            file: FileId::Inode { major, minor, inode, generation: 0 },
            prot: (right('r', libc::PROT_READ)
                | right('w', libc::PROT_WRITE)
                | right('x', libc::PROT_EXEC)) as u32,
            flags: libc::MAP_PRIVATE as u32,
            path: if path.is_empty() { b"//anon" } else { path },
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executable_mappings_keep_their_paths_as_bytes() {
        let maps = b"1000-3000 r-xp 00002000 fe:01 77      /a b/\xff\n\
                     3000-4000 rw-p 00000000 00:00 0 \n\
                     5000-6000 rwxp 00000000 00:00 0 \n";
        let found: Vec<_> =
            executable_mappings(Pid(1), maps).map(|m| (m.start, m.len, m.offset, m.path)).collect();
        assert_eq!(
            found,
            [(0x1000, 0x2000, 0x2000, &b"/a b/\xff"[..]), (0x5000, 0x1000, 0, b"//anon")]
        );
    }

    #[test]
    fn the_path_of_a_mapping_that_has_gone_gets_its_newlines_back() {
        let maps = br"1000-3000 r-xp 00002000 fe:01 77      /a\012b\012\013";
        let mapping = executable_mappings(Pid(0), maps).next().unwrap();
        assert_eq!(*real_path(Tid(0), &mapping), *b"/a\nb\n\\013");
    }
}
