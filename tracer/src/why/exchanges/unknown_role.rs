//! Tells which end of a socket pair is the server, since neither was accepted.

use super::request::{Direction, Ends};
use super::socket::Utterance;
use crate::base::ids::Time;
use crate::trace::{Thread, Turn};
use crate::why::interval::Interval;
use crate::why::protocols::{Connection, Kind, Message};

/// The turns of a socket, held until its role is known.
#[derive(Default)]
pub struct Undecided {
    pub ends: Ends,
    turns: Vec<Held>,
}

struct Held {
    thread: Thread,
    time: Time,
    since: Time,
    is_sent: bool,
    is_spliced: bool,
    head: Vec<u8>,
    len: u32,
    is_datagram: bool,
}

/// What is known of the threads, for the decision.
pub trait Witness {
    /// Whether the thread's process began in the trace, so that its first message is the socket's.
    fn is_young(&self, thread: Thread) -> bool;
    fn was_busy(&self, thread: Thread, during: Interval) -> bool;
}

impl Undecided {
    pub fn last_used(&self) -> Time {
        self.turns.last().map_or(Time(0), |turn| turn.time)
    }

    pub fn take(&mut self, turn: &Turn<'_>, witness: &impl Witness) -> Option<Direction> {
        self.ends.update(turn);
        // Of several messages in a row, the last is the one that is answered.
        self.turns.pop_if(|last| last.is_sent == turn.is_sent);
        let Turn { thread, time, since, is_sent, is_spliced, len, is_datagram, .. } = *turn;
        self.turns.push(Held {
            thread,
            time,
            since,
            is_sent,
            is_spliced,
            head: turn.head.into(),
            len,
            is_datagram,
        });
        let as_request = |is_sent| if is_sent { Direction::Sent } else { Direction::Served };
        let named = Connection::default().name(Utterance::of(turn).message);
        match &self.turns[..] {
            _ if named.kind == Kind::Reply => Some(as_request(!is_sent)),
            _ if named.name.is_some() => Some(as_request(is_sent)),
            [first, _] if witness.is_young(first.thread) => Some(as_request(first.is_sent)),
            // Met in mid-life, each end seems to answer the other. One that works between reading and
            // writing is the server; failing that, the quicker one is, which blames the least.
            [first, second, third] => {
                let (read, wrote) = if first.is_sent { (second, third) } else { (first, second) };
                let own = Interval::new(read.time, wrote.time);
                let others = third.time.since(first.time).saturating_sub(own.nanoseconds());
                let is_server = own.nanoseconds() < others || witness.was_busy(read.thread, own);
                Some(as_request(!is_server))
            }
            _ => None,
        }
    }

    pub fn utterances(&self) -> impl Iterator<Item = Utterance<'_>> {
        self.turns.iter().map(|turn| Utterance {
            is_spliced: turn.is_spliced,
            thread: turn.thread,
            time: turn.time,
            since: turn.since,
            is_sent: turn.is_sent,
            message: Message {
                head: &turn.head,
                len: turn.len.into(),
                is_datagram: turn.is_datagram,
            },
        })
    }
}
