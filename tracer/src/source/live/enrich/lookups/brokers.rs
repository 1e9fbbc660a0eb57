//! Notices Redis passing a message on to a client that has long waited for one. The client that it has
//! just heard from is worth a search.

use rustc_hash::FxHashMap;
use tracer_ebpf::exchange::{NIL_BYTES, Turn};
use tracer_ebpf::piece;
use tracer_ebpf::why::role;

use super::peers::End;
use super::requests::Slow;
use crate::base::ids::{Tid, Time};
use crate::format::payload::Item;
use crate::syscall::capture::{Memory, Phase};

/// Past this many sockets or threads, their table starts again.
const MAX_KEPT: usize = 1 << 14;

#[derive(Default)]
pub struct Brokers {
    clients: FxHashMap<u32, Client>,
    /// The socket from which each thread last read a command.
    last_read: FxHashMap<Tid, (u32, Time)>,
    due: Vec<Slow>,
}

struct Client {
    /// Each is worth one search.
    end: Option<End>,
    last_turn: Time,
}

impl Brokers {
    /// For the turns of peers.
    pub fn take(&mut self, item: &Item<'_>, threshold: u64) -> Option<()> {
        let (turn, pieces) =
            item.parse::<Turn>().filter(|_| item.header.flags & Turn::ROLE == role::ACCEPTED)?;
        let (memory, time) = (Memory::new(pieces), item.time());
        if item.has(Turn::CLOSED) {
            return self.clients.remove(&turn.socket).map(drop);
        }
        if self.clients.len().max(self.last_read.len()) == MAX_KEPT {
            (self.clients, self.last_read) = Default::default();
        }
        if turn.serial == 1 {
            let end = End::across(&memory.descriptor(Phase::Exit, turn.descriptor)?);
            self.clients.insert(turn.socket, Client { end, last_turn: time });
        }
        let before = std::mem::replace(&mut self.clients.get_mut(&turn.socket)?.last_turn, time);
        if !item.has(Turn::SENT) {
            let is_command = matches!(memory.piece(piece::kind::MESSAGE)?, [b'*', b'1'..=b'9', ..]);
            self.last_read.extend(is_command.then_some((item.tid(), (turn.socket, time))));
        } else if time.since(before) >= threshold && turn.len > NIL_BYTES {
            let (socket, read) = *self.last_read.get(&item.tid())?;
            let is_just_before = time.since(read) < time.since(before) / 4;
            let author = self.clients.get_mut(&socket).filter(|_| is_just_before)?;
            self.due.push(Slow { pid: item.pid(), socket, end: author.end.take()? });
        }
        Some(())
    }

    pub fn take_due(&mut self) -> Vec<Slow> {
        std::mem::take(&mut self.due)
    }
}
