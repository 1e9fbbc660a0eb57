//! Finds the listeners whose accept queues overflow, in the targets' network namespaces.
//!
//! The kernel has no tracepoint for that. It counts overflows for each namespace, which is cheap to
//! watch, and only when that count has risen are the listeners asked which of them it was.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::namespaces::{
    MAX_NAMESPACES, has_address, inhabitants, inside, namespace_of, tcp_counter,
};
use super::peers::holders;
use super::sockets::serves;
use crate::base::ids::{Pid, Time};
use crate::base::sys::sock_diag::{Listener, tcp_listeners};
use crate::format::payload::{Overflow, Process};
use crate::source::live::{clock, snapshot};

/// The processes whose namespaces are looked up between two polls.
const MAX_CANDIDATES: usize = 32;
const MAX_HOSTS: usize = 1 << 12;
/// A storm of retransmissions shares one look.
const FRESH_NS: u64 = 50_000_000;

#[derive(Default)]
pub struct Overflows {
    namespaces: FxHashMap<u64, Namespace>,
    candidates: FxHashSet<Pid>,
    /// The namespaces of this machine that have an address.
    hosts: FxHashMap<IpAddr, Vec<u64>>,
}

#[derive(Default)]
struct Namespace {
    inhabitant: Pid,
    overflows: u64,
    /// When a client last had it looked at.
    asked: Time,
    /// By inode, those that have ever dropped a packet. None before the first look at them.
    listeners: Option<FxHashMap<u64, Watched>>,
}

struct Watched {
    listener: Listener,
    /// When it was last found to have overflowed, and by how many packets then. That is by the clock, which
    /// is ahead of the records.
    last: Option<(Time, u64)>,
    unreported: u64,
    holders: Option<Vec<Pid>>,
}

fn overflows_in(inhabitant: Pid) -> Option<u64> {
    tcp_counter(inhabitant, "ListenOverflows")
}

impl Overflows {
    /// What a namespace has counted so far is from before the trace.
    pub fn note_old(&mut self, pid: Pid) {
        if let Some(id) = namespace_of(pid).filter(|id| !self.namespaces.contains_key(id)) {
            self.watch(id, pid, overflows_in(pid).unwrap_or(0));
        }
    }

    /// The process uses a socket, and may have moved to a new namespace.
    pub fn note_active(&mut self, pid: Pid) {
        if self.candidates.len() < MAX_CANDIDATES {
            self.candidates.insert(pid);
        }
    }

    /// Each namespace that is watched, with a process in it.
    pub fn namespaces(&self) -> impl Iterator<Item = (u64, Pid)> {
        self.namespaces.iter().map(|(&id, namespace)| (id, namespace.inhabitant))
    }

    fn watch(&mut self, id: u64, inhabitant: Pid, overflows: u64) {
        if self.namespaces.len() < MAX_NAMESPACES || self.namespaces.contains_key(&id) {
            let new = || Namespace { overflows, ..Namespace::default() };
            self.namespaces.entry(id).or_insert_with(new).inhabitant = inhabitant;
        }
    }

    /// The overflows of traced listeners since the last poll.
    pub fn poll(&mut self, now: Time, is_traced: impl Fn(Pid) -> bool) -> Vec<Overflow> {
        for pid in std::mem::take(&mut self.candidates) {
            namespace_of(pid).into_iter().for_each(|id| self.watch(id, pid, 0));
        }
        let mut found = Vec::new();
        self.namespaces.retain(|&id, namespace| {
            if namespace_of(namespace.inhabitant) != Some(id) {
                let heir = inhabitants().find(|&pid| namespace_of(pid) == Some(id));
                let Some(heir) = heir else { return false };
                namespace.inhabitant = heir;
            }
            namespace.look(now, false);
            for watched in namespace.watched().filter(|it| it.unreported != 0) {
                let dropped = std::mem::take(&mut watched.unreported);
                let holder = watched.holders().iter().copied().rfind(|&pid| is_traced(pid));
                found.extend(holder.map(|pid| watched.overflow(dropped, Some(pid), None)));
            }
            true
        });
        found
    }

    /// The overflow that explains why a client's socket has had no answer from `server` since then.
    pub fn of_server(
        &mut self,
        (client, socket): (Pid, u32),
        server: SocketAddr,
        (since, now): (Time, Time),
    ) -> Option<Overflow> {
        self.namespaces_with(server.ip(), client).into_iter().find_map(|id| {
            let namespace = self.namespaces.get_mut(&id)?;
            if now.since(namespace.asked) >= FRESH_NS {
                namespace.look(now, true);
            }
            let (watched, dropped) = namespace.watched().find_map(|watched| {
                let (time, dropped) = watched.last?;
                let is_it = time >= since && serves(watched.listener.address, server);
                is_it.then_some((watched, dropped))
            })?;
            let holder = watched.holders().iter().copied().rfind(|&pid| pid != client);
            Some(watched.overflow(dropped, holder, Some(socket)))
        })
    }

    /// A private address may be in use in several.
    fn namespaces_with(&mut self, address: IpAddr, client: Pid) -> Vec<u64> {
        let is_own = has_address(client, address);
        // A client may end as soon as it has got through. Its namespace is among those that are watched.
        if is_own && namespace_of(client).is_none() {
            return self.namespaces.keys().copied().collect();
        }
        if let Some(known) = self.hosts.get(&address).filter(|_| !is_own) {
            return known.clone();
        }
        let hosts = match is_own {
            true => vec![client],
            false => inhabitants().filter(|&pid| has_address(pid, address)).collect(),
        };
        let mut ids = Vec::new();
        for (id, pid) in hosts.into_iter().filter_map(|pid| Some((namespace_of(pid)?, pid))) {
            self.watch(id, pid, 0);
            ids.push(id);
        }
        if !is_own && self.hosts.len() < MAX_HOSTS {
            self.hosts.insert(address, ids.clone());
        }
        ids
    }
}

impl Namespace {
    fn watched(&mut self) -> impl Iterator<Item = &mut Watched> {
        self.listeners.iter_mut().flat_map(|listeners| listeners.values_mut())
    }

    /// For a client the listeners are asked anyway: the overflow may be from before the trace.
    fn look(&mut self, now: Time, is_for_client: bool) {
        let total = overflows_in(self.inhabitant).unwrap_or(0);
        let new = total.saturating_sub(std::mem::replace(&mut self.overflows, total));
        if is_for_client {
            self.asked = now;
        }
        if total == 0 || (new == 0 && !is_for_client) {
            return;
        }
        let mut dropping = inside(self.inhabitant, tcp_listeners).unwrap_or_default();
        dropping.retain(|listener| listener.drops != 0);
        // At the first look, any listener's drops may be old ones.
        let is_certain = self.listeners.is_some() || dropping.len() == 1;
        let mut earlier = self.listeners.take().unwrap_or_default();
        let updated = dropping.into_iter().map(|listener| {
            let unseen = Listener { drops: 0, ..listener };
            let fresh = Watched { listener: unseen, last: None, unreported: 0, holders: None };
            let mut watched = earlier.remove(&listener.inode).unwrap_or(fresh);
            let dropped = u64::from(listener.drops.wrapping_sub(watched.listener.drops)).min(new);
            watched.listener = listener;
            if (dropped != 0 && is_certain) || listener.queued > listener.backlog {
                watched.last = Some((clock::now(), dropped));
                watched.unreported += dropped;
            }
            (listener.inode, watched)
        });
        self.listeners = Some(updated.collect());
    }
}

impl Watched {
    /// The youngest first.
    fn holders(&mut self) -> &[Pid] {
        let link = [PathBuf::from(format!("socket:[{}]", self.listener.inode))];
        self.holders.get_or_insert_with(|| holders(Pid(0), &link, 0o600).collect())
    }

    fn overflow(&self, dropped: u64, holder: Option<Pid>, client: Option<u32>) -> Overflow {
        let Listener { address, backlog, .. } = self.listener;
        let process =
            holder.map(|pid| Process { pid: pid.0, comm: snapshot::comm(pid, pid.leader()) });
        Overflow { address, backlog, dropped, process, client }
    }
}
