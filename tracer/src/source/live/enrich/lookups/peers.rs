//! Finds the process at the other end of a pipe or a local socket, by its descriptors in `/proc`.

use std::collections::hash_map::Entry;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracer_ebpf::why::role;

use super::budget::Budget;
use crate::base::ids::Pid;
use crate::source::live::snapshot::numbered;
use crate::syscall::capture::Endpoints;
use crate::syscall::decode::{Awaited, Direction};

/// An answer is trusted for this long.
const LIFETIME: Duration = Duration::from_secs(5);
const TCP_LISTEN: &str = "0A";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    Pipe { inode: u64, is_reader: bool },
    Socket { inode: u64 },
    Listener(SocketAddr),
}

pub struct Peers {
    known: FxHashMap<(Pid, End), Option<Pid>>,
    known_since: Instant,
}

impl Default for Peers {
    fn default() -> Self {
        Self { known: FxHashMap::default(), known_since: Instant::now() }
    }
}

impl Peers {
    pub fn find(&mut self, own: Pid, awaited: &Awaited<'_>, budget: &mut Budget) -> Option<Pid> {
        let end = other_end(awaited)?;
        if self.known_since.elapsed() > LIFETIME {
            (self.known, self.known_since) = (FxHashMap::default(), Instant::now());
        }
        match self.known.entry((own, end)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(budget.spend(|| search(own, end))?),
        }
    }
}

fn other_end(awaited: &Awaited<'_>) -> Option<End> {
    let Some(socket) = awaited.file.socket() else {
        let is_pipe = awaited.file.is_unnamed_pipe() && awaited.direction != Direction::Neither;
        return is_pipe.then(|| End::Pipe {
            inode: awaited.file.inode(),
            is_reader: awaited.direction == Direction::Out,
        });
    };
    // A server's wait for its next request is not worth a search.
    if awaited.role() == role::ACCEPTED && awaited.direction == Direction::In {
        return None;
    }
    match socket.endpoints {
        Endpoints::Unix { peer_inode, .. } => peer_inode.map(|inode| End::Socket { inode }),
        Endpoints::Internet { local: Some(local), remote: Some(remote) }
            if awaited.role() == role::CLIENT && socket.protocol == libc::IPPROTO_TCP as u16 =>
        {
            let is_local = remote.ip().to_canonical().is_loopback() || remote.ip() == local.ip();
            is_local.then_some(End::Listener(remote))
        }
        _ => None,
    }
}

/// Of several processes, the youngest: a shell or a master keeps what it has handed to a child.
fn search(own: Pid, end: End) -> Option<Pid> {
    let (target, rights) = match end {
        End::Pipe { inode, is_reader } => {
            (format!("pipe:[{inode}]"), if is_reader { 0o400 } else { 0o200 })
        }
        End::Socket { inode } => (format!("socket:[{inode}]"), 0o600),
        End::Listener(address) => (format!("socket:[{}]", listener(own, address)?), 0o600),
    };
    let holds = |pid: &Pid| {
        let mut links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        links.any(|link| {
            fs::read_link(link.path()).is_ok_and(|file| file == Path::new(&target))
                && link.metadata().is_ok_and(|link| link.permissions().mode() & rights != 0)
        })
    };
    let mut pids = Vec::from_iter(numbered("/proc").map(Pid));
    pids.sort_by_key(|&pid| (pid == own, std::cmp::Reverse(pid)));
    pids.into_iter().find(holds)
}

/// The inode of the socket that listens at an address, in a process's network namespace.
fn listener(own: Pid, address: SocketAddr) -> Option<u64> {
    ["tcp", "tcp6"].into_iter().find_map(|table| {
        let lines =
            BufReader::new(fs::File::open(format!("/proc/{own}/net/{table}")).ok()?).lines();
        // Listeners come first, and the connections after them can be very many.
        let mut listeners = lines.skip(1).map_while(|line| parse_listener(&line.ok()?));
        listeners.find(|&(bound, _)| serves(bound, address)).map(|(_, inode)| inode)
    })
}

/// IPv6's wildcard can take both families, and IPv4's only its own.
fn serves(bound: SocketAddr, address: SocketAddr) -> bool {
    let (ours, wanted) = (bound.ip().to_canonical(), address.ip().to_canonical());
    let is_wildcard = ours.is_unspecified() && (ours.is_ipv6() || wanted.is_ipv4());
    bound.port() == address.port() && (ours == wanted || is_wildcard)
}

fn parse_listener(line: &str) -> Option<(SocketAddr, u64)> {
    let words: Vec<_> = line.split_whitespace().collect();
    let (ip, port) = words.get(1).filter(|_| words.get(3) == Some(&TCP_LISTEN))?.split_once(':')?;
    let word = |index: usize| {
        Some(u32::from_str_radix(ip.get(8 * index..8 * index + 8)?, 16).ok()?.to_ne_bytes())
    };
    let bytes = (0..4).map_while(word).collect::<Vec<_>>().concat();
    let ip = <[u8; 4]>::try_from(&*bytes)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((
        SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?),
        words.get(9)?.parse().ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_of_ipv4_serves_no_address_of_ipv6() {
        let serves = |bound: &str, to: &str| serves(bound.parse().unwrap(), to.parse().unwrap());
        assert!(!serves("0.0.0.0:80", "[::1]:80") && !serves("0.0.0.0:80", "127.0.0.1:81"));
        assert!(serves("0.0.0.0:80", "[::ffff:127.0.0.1]:80"));
        assert!(serves("[::]:80", "[::1]:80") && serves("[::]:80", "127.0.0.1:80"));
    }

    #[test]
    fn a_listener_on_loopback_is_found_by_its_address() {
        let own = Pid(std::process::id());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let inode = rustix::fs::fstat(&listener).unwrap().st_ino;
        assert_eq!(super::listener(own, listener.local_addr().unwrap()), Some(inode));
    }
}
