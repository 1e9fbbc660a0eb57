//! The machine's network namespaces, each known by a process that lives in it.

use std::fs::{self, File};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashSet;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::base::ids::Pid;
use crate::base::procfs;
use crate::source::live::snapshot::numbered;

pub const MAX_NAMESPACES: usize = 64;

pub fn namespace_of(pid: Pid) -> Option<u64> {
    fs::metadata(format!("/proc/{pid}/ns/net")).ok().map(|file| file.ino())
}

/// A process of each.
pub fn inhabitants() -> impl Iterator<Item = Pid> {
    let mut seen = FxHashSet::default();
    let is_new = move |&pid: &Pid| namespace_of(pid).is_some_and(|it| seen.insert(it));
    numbered("/proc").map(Pid).filter(is_new).take(MAX_NAMESPACES)
}

/// Whether an address is the namespace's own.
pub fn has_address(inhabitant: Pid, address: IpAddr) -> bool {
    let table = |name| String::from_utf8_lossy(&procfs::read(inhabitant, name)).into_owned();
    match address.to_canonical() {
        address if address.is_loopback() => true,
        IpAddr::V4(address) => {
            let (routes, leaf) = (table("net/fib_trie"), format!("|-- {address}"));
            let mut pairs = routes.lines().zip(routes.lines().skip(1));
            pairs.any(|(line, next)| line.trim() == leaf && next.trim() == "/32 host LOCAL")
        }
        IpAddr::V6(address) => {
            let digits = format!("{:032x}", address.to_bits());
            table("net/if_inet6").lines().any(|line| line.starts_with(&digits))
        }
    }
}

/// One of TCP's counters in a process's namespace, by the name that `nstat` gives it after `TcpExt`.
pub fn tcp_counter(inhabitant: Pid, counter: &str) -> Option<u64> {
    let table = String::from_utf8(procfs::read(inhabitant, "net/netstat")).ok()?;
    let mut lines = table.lines().filter(|line| line.starts_with("TcpExt:"));
    let mut pairs = lines.next()?.split(' ').zip(lines.next()?.split(' '));
    pairs.find(|(name, _)| *name == counter)?.1.parse().ok()
}

/// Acts in a process's namespace. None if the tracer may not enter that.
pub fn inside<T: Send>(inhabitant: Pid, action: impl FnOnce() -> T + Send) -> Option<T> {
    if namespace_of(inhabitant)? == namespace_of(Pid(std::process::id()))? {
        return Some(action());
    }
    let namespace = File::open(format!("/proc/{inhabitant}/ns/net")).ok()?;
    let visit = || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).ok()?;
        Some(action())
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, visit).ok()?.join().ok()?
    })
}
