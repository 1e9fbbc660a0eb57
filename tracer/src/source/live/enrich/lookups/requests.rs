//! Notices the sockets on which a request that was sent is taking long, while they are still open.

use rustc_hash::FxHashMap;
use tracer_ebpf::exchange::Turn;
use tracer_ebpf::why::role;

use super::peers::End;
use crate::base::ids::{Pid, Time};
use crate::format::payload::Item;
use crate::syscall::capture::{Memory, Phase};

/// Past this many, the table starts again, and the servers of the older sockets are not looked for.
const MAX_SOCKETS: usize = 1 << 14;
/// Early on, the slow reply may follow another message: the tickets of TLS, or half of a DNS answer.
const OPENING_TURNS: u32 = 12;

#[derive(Default)]
pub struct SentRequests {
    sockets: FxHashMap<u32, Client>,
    due: Vec<Slow>,
}

struct Client {
    pid: Pid,
    end: End,
    /// Of the latest turn. Batches of different CPUs are not in order.
    time: Time,
    is_open: bool,
    /// The time of its quick requests.
    awaited_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Slow {
    pub pid: Pid,
    pub socket: u32,
    pub end: End,
}

impl SentRequests {
    /// Quick requests count too, once they add up to `patience`.
    pub fn take(&mut self, item: &Item<'_>, threshold: u64, patience: u64) {
        let Some((turn, pieces)) = item.parse::<Turn>() else { return };
        if item.header.flags & Turn::ROLE != role::CLIENT {
            return;
        }
        let (pid, time, is_open) = (item.pid(), item.time(), item.has(Turn::SENT));
        if turn.serial == 1 {
            let file = Memory::new(pieces).descriptor(Phase::Exit, turn.descriptor);
            let Some(end) = file.and_then(|file| End::across(&file)) else { return };
            if self.sockets.len() == MAX_SOCKETS {
                self.sockets.clear();
            }
            self.sockets.insert(turn.socket, Client { pid, end, time, is_open, awaited_ns: 0 });
        }
        let Some(client) = self.sockets.get_mut(&turn.socket).filter(|it| it.time <= time) else {
            return;
        };
        let is_awaited = client.is_open || (!is_open && turn.serial <= OPENING_TURNS);
        client.awaited_ns += if client.is_open { time.since(client.time) } else { 0 };
        let is_slow =
            (is_awaited && time.since(client.time) >= threshold) || client.awaited_ns >= patience;
        if is_slow {
            self.due.push(Slow { pid, socket: turn.socket, end: client.end });
        }
        // Each socket is worth one search.
        if is_slow || item.has(Turn::CLOSED) {
            self.sockets.remove(&turn.socket);
        } else {
            *client = Client { pid, time, is_open, ..*client };
        }
    }

    /// Those whose replies came late, or have not come by `now`.
    pub fn take_slow(&mut self, now: Time, threshold: u64) -> Vec<Slow> {
        let late = self.sockets.extract_if(|_, it| it.is_open && now.since(it.time) >= threshold);
        self.due.extend(late.map(|(socket, Client { pid, end, .. })| Slow { pid, socket, end }));
        self.due.sort_by_key(|slow| slow.socket);
        std::mem::take(&mut self.due)
    }
}
