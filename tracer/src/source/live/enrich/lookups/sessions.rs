//! Finds the sessions of PostgreSQL that may have a lock for which another is waiting, by their titles.
//!
//! The kernel shows the holder only as it lets go, which is too late to see what it was doing.

use crate::base::ids::Pid;
use crate::base::procfs;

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
