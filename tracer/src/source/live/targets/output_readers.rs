//! Finds the processes that carry the tracer's output, by their descriptors in `/proc`.
//!
//! Each line would make them call, and each of their calls would make a line. So a wide trace leaves
//! out whoever reads the pipe, file, socket or terminal that we write to, and whoever reads theirs.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, major, minor, statx};

use crate::base::ids::Pid;
use crate::base::sys::sock_diag;
use crate::source::live::snapshot::numbered;

/// Device numbers: the multiplexer that makes a terminal's master, and the terminals themselves.
const PTMX: (u32, u32) = (5, 2);
const PTS_MAJOR: u32 = 136;

/// Where the tracer writes while it traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlet {
    /// It writes only at the end, or only what no one reads meanwhile.
    None,
    /// What it has opened itself.
    Own,
    /// Standard output and error too.
    Standard,
}

/// What joins writers to readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Channel {
    /// A pipe, a file, or the reading end of a socket.
    Inode { device: (u32, u32), inode: u64 },
    /// Each container has a devpts of its own, which counts from 0.
    Terminal { devpts: (u32, u32), index: u32 },
}

struct Descriptor {
    pid: Pid,
    number: u32,
    /// Of the link in `/proc`, whose mode says how the descriptor was opened.
    link: Metadata,
}

pub fn find(own: Pid, outlet: Outlet) -> BTreeSet<Pid> {
    let mut found = BTreeSet::new();
    if outlet == Outlet::None {
        return found;
    }
    let mut readers = FxHashMap::<Channel, Vec<Pid>>::default();
    for descriptor in numbered("/proc").flat_map(|pid| descriptors(Pid(pid))) {
        if let Some(channel) = descriptor.reads() {
            readers.entry(channel).or_default().push(descriptor.pid);
        }
    }
    let mut writers = vec![own];
    while let Some(writer) = writers.pop() {
        let is_used = |it: &Descriptor| writer != own || it.is_outlet(outlet);
        let channels = descriptors(writer).filter(is_used).filter_map(|it| it.writes(own));
        let next = channels.flat_map(|channel| readers.remove(&channel).unwrap_or_default());
        writers.extend(next.filter(|&reader| reader != own && found.insert(reader)));
    }
    found
}

fn descriptors(pid: Pid) -> impl Iterator<Item = Descriptor> {
    numbered(format!("/proc/{pid}/fd")).filter_map(move |number| {
        let link = fs::symlink_metadata(format!("/proc/{pid}/fd/{number}")).ok()?;
        Some(Descriptor { pid, number, link })
    })
}

impl Descriptor {
    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", self.pid, self.number)
    }

    /// The file's type, its identity and the device that it is. A file server is not asked, since it
    /// may be what hangs.
    fn file(&self) -> Option<(FileType, Channel, (u32, u32))> {
        let wanted = StatxFlags::TYPE | StatxFlags::INO;
        let file = statx(CWD, self.path(), AtFlags::STATX_DONT_SYNC, wanted).ok()?;
        Some((
            FileType::from_raw_mode(file.stx_mode.into()),
            Channel::Inode {
                device: (file.stx_dev_major, file.stx_dev_minor),
                inode: file.stx_ino,
            },
            (file.stx_rdev_major, file.stx_rdev_minor),
        ))
    }

    fn info(&self, key: &str, radix: u32) -> Option<u32> {
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.pid, self.number)).ok()?;
        u32::from_str_radix(info.lines().find_map(|line| line.strip_prefix(key))?.trim(), radix)
            .ok()
    }

    /// What the tracer has opened closes on exec, unlike what it has inherited.
    fn is_outlet(&self, outlet: Outlet) -> bool {
        (self.number <= 2 && outlet == Outlet::Standard)
            || self.info("flags:", 8).is_some_and(|flags| flags & libc::O_CLOEXEC as u32 != 0)
    }

    fn reads(&self) -> Option<Channel> {
        let is_read_only = self.link.mode() & 0o600 == 0o400;
        match self.file()? {
            (FileType::CharacterDevice, Channel::Inode { device, .. }, PTMX) => {
                let is_on_devpts = fs::read_link(self.path()).ok()?.ends_with("pts/ptmx");
                let usual = || fs::metadata(format!("/proc/{}/root/dev/pts", self.pid)).ok();
                let usual = || usual().map(|it| (major(it.dev()), minor(it.dev())));
                let devpts = if is_on_devpts { device } else { usual()? };
                Some(Channel::Terminal { devpts, index: self.info("tty-index:", 10)? })
            }
            (FileType::RegularFile, channel, _) if is_read_only => Some(channel),
            (FileType::Fifo, channel, _) if self.link.mode() & 0o400 != 0 => Some(channel),
            (FileType::Socket, channel, _) => Some(channel),
            _ => None,
        }
    }

    /// A server such as sshd or tmux has pipes and sockets to many that our lines never reach. So of
    /// another process only the standard streams and the terminals count.
    fn writes(&self, own: Pid) -> Option<Channel> {
        let is_standard = matches!(self.number, 1 | 2);
        let is_write_only = self.link.mode() & 0o600 == 0o200;
        match self.file().filter(|_| self.number != 0 && self.link.mode() & 0o200 != 0)? {
            (FileType::CharacterDevice, Channel::Inode { device, .. }, (PTS_MAJOR, index)) => {
                Some(Channel::Terminal { devpts: device, index })
            }
            (FileType::Socket, Channel::Inode { device, inode }, _) if is_standard => {
                Some(Channel::Inode { device, inode: sock_diag::unix_peer(inode)? })
            }
            (FileType::Fifo | FileType::RegularFile, channel, _)
                if is_standard || (self.pid == own && is_write_only) =>
            {
                Some(channel)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn output_is_followed_through_a_pipe_and_a_socket_and_not_upstream() {
        let cat = |input: Stdio, output: Stdio| {
            Command::new("cat").stdin(input).stdout(output).stderr(Stdio::null()).spawn().unwrap()
        };
        let (near, far) = UnixStream::pair().unwrap();
        let mut before = cat(Stdio::piped(), Stdio::piped());
        let mut writer = cat(before.stdout.take().unwrap().into(), Stdio::piped());
        let relay = cat(writer.stdout.take().unwrap().into(), OwnedFd::from(near).into());
        let last = cat(OwnedFd::from(far).into(), Stdio::null());

        let found = find(Pid(writer.id()), Outlet::Standard);
        let is_found = [&before, &writer, &relay, &last].map(|it| found.contains(&Pid(it.id())));
        assert_eq!(is_found, [false, false, true, true]);
        assert!(find(Pid(writer.id()), Outlet::Own).is_empty());
        for mut child in [before, writer, relay, last] {
            child.wait().unwrap();
        }
    }
}
