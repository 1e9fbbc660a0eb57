//! Finds the process at the other end of a pipe or a local socket, by its descriptors in `/proc`.

use std::collections::hash_map::Entry;
use std::fs::{self, DirEntry};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::why::role;

use super::budget::Budget;
use super::namespaces::{has_address, inhabitants};
use super::sockets::{ServerEnd, server_end};
use crate::base::ids::Pid;
use crate::base::procfs;
use crate::base::sys::sock_diag;
use crate::source::live::snapshot::numbered;
use crate::syscall::capture::{Descriptor, Endpoints};
use crate::syscall::decode::{Awaited, Direction};

/// An answer is trusted for this long.
const LIFETIME: Duration = Duration::from_secs(5);
/// A server that has been the same process for this many connections in a row needs no more searches.
const STREAK: u32 = 8;
const MAX_REMOTE_HOSTS: usize = 1 << 12;

/// The other end of what a thread waits on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    Pipe {
        inode: u64,
        is_reader: bool,
    },
    /// Each process may know it by another path.
    Fifo {
        device: (u32, u32),
        inode: u64,
        is_reader: bool,
    },
    Socket {
        inode: u64,
    },
    /// A unix socket that had not been accepted when its client first wrote.
    PeerOf {
        inode: u64,
    },
    Connection {
        is_tcp: bool,
        client: SocketAddr,
        server: SocketAddr,
    },
}

#[derive(Clone, Default)]
pub struct Found {
    /// The process that has that very end.
    pub holder: Option<Pid>,
    /// Failing that, those that have the listener: the next connection goes to one, or to its child.
    pub listeners: Vec<Pid>,
    /// The holder's ancestors from which it has inherited that end. Any of them may write next, or start
    /// another such process.
    pub ancestors: Vec<Pid>,
}

pub struct Peers {
    known: FxHashMap<(Pid, End), Found>,
    streaks: FxHashMap<SocketAddr, (Option<Pid>, u32)>,
    known_since: Instant,
    /// The addresses that no namespace of this machine has.
    remote_hosts: FxHashSet<IpAddr>,
}

impl Default for Peers {
    fn default() -> Self {
        let (known, streaks, remote_hosts) = Default::default();
        Self { known, streaks, known_since: Instant::now(), remote_hosts }
    }
}

impl End {
    /// Of a socket.
    pub fn across(file: &Descriptor<'_>) -> Option<Self> {
        let socket = file.socket()?;
        match socket.endpoints {
            Endpoints::Unix { peer_inode: Some(inode), .. } => Some(Self::Socket { inode }),
            Endpoints::Unix { .. } => Some(Self::PeerOf { inode: file.inode() }),
            Endpoints::Internet { local: Some(client), remote: Some(server) } => {
                Some(Self::Connection {
                    is_tcp: socket.protocol == libc::IPPROTO_TCP as u16,
                    client,
                    server,
                })
            }
            _ => None,
        }
    }

    pub fn awaited(awaited: &Awaited<'_>) -> Option<Self> {
        let file = &awaited.file;
        if file.file_type() == libc::S_IFIFO && awaited.direction != Direction::Neither {
            let (inode, is_reader) = (file.inode(), awaited.direction == Direction::Out);
            return Some(match file.is_unnamed_pipe() {
                true => Self::Pipe { inode, is_reader },
                false => Self::Fifo { device: file.file_system_device(), inode, is_reader },
            });
        }
        // A server's wait for its next request is not worth a search.
        let is_idle = awaited.role() == role::ACCEPTED && awaited.direction == Direction::In;
        Self::across(&awaited.file)
            .filter(|_| !is_idle && !awaited.file.socket().is_some_and(|it| it.listening))
    }
}

impl Peers {
    /// A connection to a server that is traced already is not worth a search: its own turns will tell.
    pub fn find(
        &mut self,
        own: Pid,
        end: End,
        is_traced: impl Fn(Pid) -> bool,
        budget: &mut Budget,
    ) -> Found {
        if self.known_since.elapsed() > LIFETIME {
            self.known.clear();
            self.streaks.clear();
            self.known_since = Instant::now();
        }
        if let End::Connection { server, .. } = end
            && let Some(&(usual, STREAK..)) = self.streaks.get(&server)
            && usual.is_some_and(is_traced)
        {
            return Found::default();
        }
        match self.known.entry((own, end)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => match budget.spend(|| search(own, end, &mut self.remote_hosts)) {
                Some(found) => {
                    if let End::Connection { server, .. } = end {
                        let (last, count) = self.streaks.entry(server).or_default();
                        *count = if *last == found.holder { *count + 1 } else { 1 };
                        *last = found.holder;
                    }
                    new.insert(found).clone()
                }
                None => Found::default(),
            },
        }
    }
}

fn search(own: Pid, end: End, remote_hosts: &mut FxHashSet<IpAddr>) -> Found {
    let socket = |inode: u64| PathBuf::from(format!("socket:[{inode}]"));
    let of_end = |is_reader| if is_reader { 0o400 } else { 0o200 };
    let (link, rights) = match end {
        End::Pipe { inode, is_reader } => (format!("pipe:[{inode}]").into(), of_end(is_reader)),
        End::Fifo { device, inode, is_reader } => {
            let pids = numbered("/proc").map(Pid).collect();
            let is_it = |pid, link: &DirEntry| is_fifo(pid, link, device, inode);
            let holder = holders_of(pids, own, of_end(is_reader), is_it).next();
            return Found { holder, ..Found::default() };
        }
        End::Socket { inode } => (socket(inode), 0o600),
        End::PeerOf { inode } => match sock_diag::unix_peer(inode) {
            Some(inode) => (socket(inode), 0o600),
            None => return Found::default(),
        },
        End::Connection { is_tcp, client, server } => {
            match far_end(own, (is_tcp, client, server), remote_hosts) {
                ServerEnd { connected: Some(inode), .. } => (socket(inode), 0o600),
                ServerEnd { listeners, .. } if listeners.is_empty() => return Found::default(),
                ServerEnd { listeners, .. } => {
                    let links = Vec::from_iter(listeners.into_iter().map(socket));
                    let listeners = Vec::from_iter(holders(own, &links, 0o600));
                    // A socket of UDP is its server's one end for all clients.
                    let holder =
                        listeners.first().copied().filter(|_| !is_tcp && listeners.len() == 1);
                    return Found { holder, listeners, ancestors: Vec::new() };
                }
            }
        }
    };
    let link = [link];
    let holder = holders(own, &link, rights).next();
    let parent = |child: &Pid| {
        let parent = procfs::parent_of(*child).filter(|&parent| parent != own)?;
        holders_among(vec![parent], own, &link, rights).next()
    };
    let ancestors = std::iter::successors(holder, parent).skip(1).collect();
    Found { holder, ancestors, ..Found::default() }
}

/// A server in a container has its sockets in a namespace of its own.
fn far_end(
    own: Pid,
    (is_tcp, client, server): (bool, SocketAddr, SocketAddr),
    remote_hosts: &mut FxHashSet<IpAddr>,
) -> ServerEnd {
    if server.ip().to_canonical().is_loopback() || server.ip() == client.ip() {
        return server_end(own, is_tcp, client, server);
    }
    if !is_tcp || remote_hosts.contains(&server.ip()) || remote_hosts.len() == MAX_REMOTE_HOSTS {
        return ServerEnd::default();
    }
    let mut hosts = inhabitants().filter(|&pid| has_address(pid, server.ip())).peekable();
    if hosts.peek().is_none() {
        remote_hosts.insert(server.ip());
    }
    // A listener on the same port of another namespace proves nothing.
    let connected = hosts.find_map(|pid| server_end(pid, is_tcp, client, server).connected);
    ServerEnd { connected, listeners: Vec::new() }
}

/// The youngest first: a shell or a master keeps what it has handed to a child.
pub fn holders(own: Pid, files: &[PathBuf], rights: u32) -> impl Iterator<Item = Pid> {
    holders_among(numbered("/proc").map(Pid).collect(), own, files, rights)
}

pub fn holders_among(
    pids: Vec<Pid>,
    own: Pid,
    files: &[PathBuf],
    rights: u32,
) -> impl Iterator<Item = Pid> {
    let is_it = |_, link: &DirEntry| fs::read_link(link.path()).is_ok_and(|it| files.contains(&it));
    holders_of(pids, own, rights, is_it)
}

/// A `stat` can hang on a network's file system, so it is left for a file that has the right inode.
fn is_fifo(pid: Pid, link: &DirEntry, (major, minor): (u32, u32), inode: u64) -> bool {
    let info =
        || fs::read_to_string(Path::new(&format!("/proc/{pid}/fdinfo")).join(link.file_name()));
    fs::read_link(link.path()).is_ok_and(|file| file.is_absolute())
        && info().is_ok_and(|info| info.contains(&format!("\nino:\t{inode}\n")))
        && fs::metadata(link.path()).is_ok_and(|file| {
            file.file_type().is_fifo() && file.dev() == libc::makedev(major, minor)
        })
}

fn holders_of(
    mut pids: Vec<Pid>,
    own: Pid,
    rights: u32,
    is_it: impl Fn(Pid, &DirEntry) -> bool,
) -> impl Iterator<Item = Pid> {
    let holds = move |pid: &Pid| {
        let mut links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        links.any(|link| {
            is_it(*pid, &link)
                && link.metadata().is_ok_and(|link| link.permissions().mode() & rights != 0)
        })
    };
    pids.sort_by_key(|&pid| (pid == own, std::cmp::Reverse(pid)));
    pids.into_iter().filter(holds)
}
