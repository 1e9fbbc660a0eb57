//! Finds the sessions of PostgreSQL that may have a lock for which another is waiting, by their titles.
//!
//! The kernel shows the holder only as it lets go, which is too late to see what it was doing.

use std::net::SocketAddr;

use super::peers::End;
use super::requests::Slow;
use super::sockets::server_end;
use crate::base::ids::Pid;
use crate::base::procfs;
use crate::base::sys::sock_diag;

const MAX_RIVALS: usize = 8;

fn title(pid: Pid) -> String {
    let title = String::from_utf8_lossy(&procfs::read(pid, "cmdline")).into_owned();
    title.trim_end_matches(['\0', ' ']).to_owned()
}

/// The other sessions that are in a transaction, if this process is one that waits for a lock.
pub fn rivals_of(pid: Pid) -> Vec<Pid> {
    let own = title(pid);
    let is_waiting = own.starts_with("postgres: ") && own.ends_with(" waiting");
    let Some(postmaster) = procfs::parent_of(pid).filter(|_| is_waiting) else { return Vec::new() };
    let is_rival = |other: &Pid| {
        let title = title(*other);
        // Only a session's has the address of a client.
        (title.contains(" [local] ") || title.contains(") "))
            && !title.ends_with(" idle")
            && !title.ends_with(" waiting")
    };
    let sessions = procfs::children(postmaster, postmaster.leader());
    sessions.into_iter().filter(is_rival).take(MAX_RIVALS).collect()
}

/// The connection of a session that is idle in its transaction. `waiter` is that of another to the same server.
pub fn open_transaction(pid: Pid, waiter: End) -> Option<Slow> {
    let title = title(pid);
    let client = title.strip_suffix(" idle in transaction")?.rsplit(' ').next()?;
    let (socket, end) = if client == "[local]" {
        let links = std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        let mut sockets = links.filter_map(|link| {
            let file = std::fs::read_link(link.path()).ok()?;
            file.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        });
        sockets.find_map(|own| Some((own, End::Socket { inode: sock_diag::unix_peer(own)? })))?
    } else {
        let End::Connection { server, .. } = waiter else { return None };
        let (ip, port) = client.strip_suffix(')')?.split_once('(')?;
        let client = SocketAddr::new(ip.parse().ok()?, port.parse().ok()?);
        let across = End::Connection { is_tcp: true, client: server, server: client };
        (server_end(pid, true, client, server).connected?, across)
    };
    Some(Slow { pid, socket: socket as u32, end })
}
