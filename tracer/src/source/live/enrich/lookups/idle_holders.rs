//! Notices a server's thread that has kept another waiting while it waited for its own client, as a
//! database does in a transaction that is left open. That client is worth a search.

use rustc_hash::FxHashMap;

use super::peers::End;
use super::requests::Slow;
use crate::base::ids::{Pid, Tid, Time};

/// Past this many threads, the table starts again.
const MAX_THREADS: usize = 1 << 12;

#[derive(Default)]
pub struct IdleHolders {
    /// Each thread's last long waits for a client, as far back as they follow closely on one another.
    idle: FxHashMap<Tid, (Slow, Time, Time)>,
    /// The long waits that a thread has ended in this round.
    ended: Vec<(Tid, Time, Time)>,
}

impl IdleHolders {
    pub fn note_idle(&mut self, (pid, tid): (Pid, Tid), socket: u32, end: End, span: (Time, Time)) {
        if self.idle.len() == MAX_THREADS {
            self.idle.clear();
        }
        let is_just_before = |(last, _, until): &&(Slow, Time, Time)| {
            last.socket == socket && span.0.since(*until) < span.1.since(span.0)
        };
        let since = self.idle.get(&tid).filter(is_just_before).map_or(span.0, |it| it.1);
        self.idle.insert(tid, (Slow { pid, socket, end }, since, span.1));
    }

    pub fn note_waker(&mut self, waker: Tid, (since, until): (Time, Time)) {
        self.ended.push((waker, since, until));
    }

    /// The sockets of the wakers that were idle for most of a wait that they ended.
    pub fn take_due(&mut self) -> Vec<Slow> {
        let due = self.ended.drain(..).filter_map(|(waker, since, until)| {
            let (_, idle_since, idle_until) = *self.idle.get(&waker)?;
            let overlap = idle_until.min(until).since(idle_since.max(since));
            (overlap > until.since(since) / 2).then(|| self.idle.remove(&waker)).flatten()
        });
        due.map(|(socket, ..)| socket).collect()
    }
}
