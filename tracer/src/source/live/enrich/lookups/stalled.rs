//! Finds the targets' connections that are stalled: still connecting, or facing a zero window.
//!
//! An event loop makes no call on such a socket, and the stall may be older than the trace. So the
//! sockets of a namespace are listed, but only when there is a reason to.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Instant;

use rustc_hash::FxHashMap;
use tracer_ebpf::causes::TcpDelay;
use tracer_ebpf::item::{Header, kind};

use super::namespaces::{inside, namespace_of, tcp_counter};
use super::peers::holders_among;
use crate::base::ids::{Pid, Time};
use crate::base::sys::sock_diag::{Stall, Stalled, stalled_tcp_sockets, tcp_listeners};
use crate::format::payload;
use crate::source::live::snapshot::numbered;

/// A list takes longer the more sockets there are, and may take one part in this many of the time.
const DUTY: u32 = 50;
/// The holders that are looked for after one list.
const MAX_SEARCHES: usize = 16;

#[derive(Default)]
pub struct StalledSockets {
    namespaces: FxHashMap<u64, Namespace>,
    resting_until: Option<Instant>,
}

#[derive(Default)]
struct Namespace {
    window_probes: Option<u64>,
    is_due: bool,
    /// By inode, those of the last list, each with its process if that is traced.
    known: FxHashMap<u32, Option<Pid>>,
    listed: Time,
}

impl StalledSockets {
    /// The process was there before the trace, or has lost a SYN.
    pub fn suspect(&mut self, pid: Pid) {
        namespace_of(pid)
            .into_iter()
            .for_each(|id| self.namespaces.entry(id).or_default().is_due = true);
    }

    pub fn poll(
        &mut self,
        watched: &FxHashMap<u64, Pid>,
        now: Time,
        is_traced: impl Fn(Pid) -> bool,
    ) -> Vec<TcpDelay> {
        let began = Instant::now();
        if self.resting_until.is_some_and(|until| began < until) {
            return Vec::new();
        }
        self.namespaces.retain(|id, _| watched.contains_key(id));
        let mut delays = Vec::new();
        for (&id, &inhabitant) in watched {
            let namespace = self.namespaces.entry(id).or_default();
            let probes = tcp_counter(inhabitant, "TCPWinProbe");
            let before = std::mem::replace(&mut namespace.window_probes, probes);
            if namespace.is_due || (before.is_some() && before < probes) {
                delays.extend(namespace.list(inhabitant, now, &is_traced));
            }
        }
        self.resting_until = Some(began + began.elapsed() * DUTY);
        delays
    }
}

impl Namespace {
    fn list(
        &mut self,
        inhabitant: Pid,
        now: Time,
        is_traced: impl Fn(Pid) -> bool,
    ) -> Vec<TcpDelay> {
        let list = || {
            let mut stalled = stalled_tcp_sockets();
            // A server's client that does not read is that client's affair.
            let listeners = if stalled.is_empty() { Vec::new() } else { tcp_listeners() };
            stalled.retain(|it| listeners.iter().all(|l| l.address.port() != it.local.port()));
            stalled
        };
        let (earlier, mut searches) = (std::mem::take(&mut self.known), 0..MAX_SEARCHES);
        let (mut delays, is_first) = (Vec::new(), self.listed == Time(0));
        self.is_due = false;
        for socket in inside(inhabitant, list).unwrap_or_default() {
            // Most connections are made at once. The kernel side sees those that began in the trace.
            let is_young = matches!(socket.stall, Stall::Connecting { retransmissions: 0 });
            if is_young && !is_first && !earlier.contains_key(&socket.inode) {
                continue;
            }
            let holder = match earlier.get(&socket.inode) {
                Some(&holder) => holder,
                None if searches.next().is_some() => traced_holder(socket.inode, &is_traced),
                None => continue,
            };
            self.known.insert(socket.inode, holder);
            let seen_since = if earlier.contains_key(&socket.inode) { self.listed } else { now };
            self.is_due |= holder.is_some();
            delays.extend(
                holder.filter(|_| !is_young).map(|pid| delay(&socket, pid, (seen_since, now))),
            );
        }
        self.listed = now;
        delays
    }
}

fn traced_holder(inode: u32, is_traced: impl Fn(Pid) -> bool) -> Option<Pid> {
    let traced = numbered("/proc").map(Pid).filter(|&pid| is_traced(pid)).collect();
    holders_among(traced, Pid(0), &[PathBuf::from(format!("socket:[{inode}]"))], 0o600).next()
}

fn delay(socket: &Stalled, pid: Pid, (seen_since, now): (Time, Time)) -> TcpDelay {
    /// Half of the kernel's first timeout, since the list is made some time after `now`.
    const LEAST_CONNECT_MS: u32 = 500;
    let (flags, count, milliseconds) = match socket.stall {
        Stall::Connecting { retransmissions } => {
            (TcpDelay::SYN_LOST, retransmissions.into(), LEAST_CONNECT_MS)
        }
        Stall::WindowClosed { milliseconds } => (TcpDelay::WINDOW_CLOSED, 0, milliseconds),
    };
    let address = match socket.remote.ip() {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    TcpDelay {
        header: Header { flags, ..payload::header(kind::TCP_DELAY, pid, pid.leader(), now) },
        since: seen_since.0.min(now.0.saturating_sub(u64::from(milliseconds) * 1_000_000)),
        until: now.0,
        socket: socket.inode,
        count,
        port: socket.remote.port(),
        address: address.octets(),
    }
}
