//! Who wrote the messages that a broker has passed on.
//!
//! A broker writes to a client that is listening just after it has read another's request. Only that
//! ties the two, so a message has an author only if a single thread had just spoken.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::timeline::AT_ONCE_NS;
use crate::base::ids::{Pid, Tid, Time};
use crate::trace::Thread;
use crate::why::exchanges::ConnectionId;
use crate::why::interval::Interval;

/// A broker may sync its log before it passes a message on.
const RELAY_NS: u64 = 20_000_000;
/// Of each thread of a broker.
const MAX_READS: usize = 8;
/// Past this many connections or threads, their table starts again.
const MAX_REMEMBERED: usize = 1 << 14;

#[derive(Default)]
pub struct Relays {
    /// The thread that last wrote at the client's end.
    writers: FxHashMap<ConnectionId, Thread>,
    /// By the threads that have passed a message on, their last reads and who had written those.
    reads: FxHashMap<Tid, VecDeque<(Time, Option<Thread>)>>,
    /// By the listener's connection, those who had just spoken as a message was written to it.
    messages: FxHashMap<ConnectionId, BTreeMap<Time, Vec<Thread>>>,
}

impl Relays {
    /// Until a broker is seen, no read or write need be noted.
    pub fn has_broker(&self) -> bool {
        !self.reads.is_empty()
    }

    pub fn note_write(&mut self, connection: ConnectionId, client: Thread) {
        if self.writers.len() == MAX_REMEMBERED {
            self.writers.clear();
        }
        self.writers.insert(connection, client);
    }

    pub fn note_read(&mut self, connection: ConnectionId, server: Tid, time: Time) {
        let Some(reads) = self.reads.get_mut(&server) else { return };
        reads.drain(..usize::from(reads.len() == MAX_READS));
        reads.push_back((time, self.writers.get(&connection).copied()));
    }

    pub fn add(&mut self, listener: ConnectionId, broker: Tid, time: Time) {
        if self.reads.len() == MAX_REMEMBERED {
            self.reads.clear();
        }
        let reads = self.reads.entry(broker).or_default();
        let Some(&(last, _)) = reads.back().filter(|it| time.since(it.0) < RELAY_NS) else {
            return;
        };
        let just_now = reads.iter().filter(|(read, _)| last.since(*read) < AT_ONCE_NS);
        // One that is not traced may be the author too.
        if let Some(speakers) = Option::<Vec<_>>::from_iter(just_now.map(|(_, writer)| *writer)) {
            self.messages.entry(listener).or_default().insert(time, speakers);
        }
    }

    /// Of the last message that came in the later half of a wait of this process.
    pub fn author(&self, listener: ConnectionId, waiter: Pid, wait: Interval) -> Option<Thread> {
        let last = self.messages.get(&listener)?.range(..=wait.end).next_back();
        let (_, speakers) = last.filter(|(time, _)| **time >= wait.middle())?;
        let mut others = speakers.iter().filter(|it| it.pid != waiter);
        others.next().filter(|first| others.all(|it| it.tid == first.tid)).copied()
    }

    pub fn len(&self) -> usize {
        self.messages.values().map(BTreeMap::len).sum()
    }

    pub fn forget_before(&mut self, time: Time) {
        self.messages.retain(|_, messages| {
            *messages = messages.split_off(&time);
            !messages.is_empty()
        });
    }
}
