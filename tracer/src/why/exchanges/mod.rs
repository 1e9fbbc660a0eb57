//! The turns of all sockets go in, and requests come out, in bounded memory.

mod change;
mod hand_over;
mod names;
mod request;
mod socket;
mod totals;
mod trace_parent;
mod unknown_role;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

pub use change::Change;
use names::Names;
use request::Ends;
pub use request::{ConnectionId, Direction, LongUse, Passage, Request, Route};
use rustc_hash::{FxBuildHasher, FxHashMap};
pub use socket::Ending;
use socket::{Context, Socket, Utterance};
pub use totals::{RequestTotal, RequestTotals};
use unknown_role::Undecided;
pub use unknown_role::Witness;

use crate::base::ids::{Pid, Time};
use crate::trace::{Role, TcpDelay, Turn};

/// With more, the quarter that was used longest ago is forgotten.
const MAX_SOCKETS: usize = 1 << 17;
const MAX_UNDECIDED: usize = 1 << 12;
/// A slow request whose reply has paused for this long is taken to be over.
const LINGER_NS: u64 = 1_000_000_000;

/// A socket's inode. One that serves datagrams has an exchange with each client.
type Key = (u32, u64);

#[derive(Default)]
pub struct Exchanges {
    threshold: u64,
    sockets: FxHashMap<Key, Box<Socket>>,
    undecided: FxHashMap<u32, Undecided>,
    /// The slow requests that have had a reply, by the time of that.
    lingering: VecDeque<(Time, Key)>,
    next_id: u64,
    names: Names,
    last_loss: Option<Time>,
    /// Of the turns up to this time, the records have only some.
    pub unseen_before: Time,
    /// Requests that had no reply yet when their socket was forgotten.
    pub forgotten: u64,
    pub changes: Vec<Change>,
}

impl Exchanges {
    pub fn new(threshold: u64, reads_trace_parents: bool) -> Self {
        Self { threshold, names: Names::new(reads_trace_parents), ..Self::default() }
    }

    pub fn note_loss(&mut self, time: Time) {
        self.last_loss = Some(time);
    }

    pub fn take(&mut self, turn: &Turn<'_>, witness: &impl Witness) {
        let client = turn.address.filter(|_| turn.role == Role::Server);
        let key = (turn.socket, client.map_or(0, |address| FxBuildHasher.hash_one(address)));
        let Some(socket) = self.sockets.get_mut(&key) else { return self.meet(key, turn, witness) };
        if turn.endpoints.is_some() || (turn.address.is_some() && client.is_none()) {
            socket.describe(turn);
        }
        if (self.last_loss.is_some() || turn.time <= self.unseen_before)
            && client.is_none()
            && turn.serial != socket.serial.wrapping_add(1)
        {
            socket.miss_turns(&mut self.changes);
        }
        socket.serial = turn.serial;
        if let Some(tcp) = turn.tcp.filter(|_| turn.role == Role::Client) {
            socket.rtt = Some((tcp.least_rtt_us, tcp.smoothed_rtt_us));
        }
        let Self { threshold, next_id, names, changes, .. } = self;
        socket.take(
            Utterance::of(turn),
            &mut Context { threshold: *threshold, next_id, names, changes },
        );
        if socket.answered().is_some_and(|request| request.duration() >= self.threshold) {
            self.lingering.push_back((turn.time, key));
        }
    }

    /// Returns the connection that it is of, and which end the socket is.
    pub fn delay(&mut self, delay: &TcpDelay) -> Option<(ConnectionId, Direction)> {
        let key = (delay.socket, 0);
        let socket = self.sockets.get_mut(&key)?;
        socket.delay(delay, self.threshold);
        if socket.answered().is_some_and(|request| request.span.end == delay.until) {
            self.lingering.push_back((delay.until, key));
        }
        Some((socket.route().connection?, socket.direction()))
    }

    /// The socket's last request, if that has had a reply.
    pub fn answered(&self, socket: u32) -> Option<&Request> {
        self.sockets.get(&(socket, 0))?.answered()
    }

    fn meet(&mut self, key: Key, turn: &Turn<'_>, witness: &impl Witness) {
        let direction = match turn.role {
            Role::Client => Direction::Sent,
            Role::Server => Direction::Served,
            Role::Unknown => return self.decide(key, turn, witness),
        };
        // The socket of a server of datagrams is described only once, for its first client.
        let mut ends = Ends::default();
        if turn.address.is_some() && turn.role == Role::Server {
            let common = &mut self.undecided.entry(turn.socket).or_default().ends;
            common.update(turn);
            ends = common.clone();
        }
        ends.update(turn);
        self.add(key, Socket::new(turn.socket, direction, ends), turn.serial);
        self.take(turn, witness);
    }

    fn decide(&mut self, key: Key, turn: &Turn<'_>, witness: &impl Witness) {
        if self.undecided.len() >= MAX_UNDECIDED {
            let cutoff = first_quarter(self.undecided.values().map(Undecided::last_used));
            self.undecided.retain(|_, socket| socket.last_used() > cutoff);
        }
        let Some(direction) = self.undecided.entry(turn.socket).or_default().take(turn, witness)
        else {
            return;
        };
        let Some(held) = self.undecided.remove(&turn.socket) else { return };
        let mut socket = Socket::new(turn.socket, direction, held.ends.clone());
        let Self { threshold, next_id, names, changes, .. } = self;
        for said in held.utterances() {
            socket.take(said, &mut Context { threshold: *threshold, next_id, names, changes });
        }
        self.add(key, socket, turn.serial.wrapping_add(1));
    }

    fn add(&mut self, key: Key, mut socket: Socket, next_serial: u32) {
        if self.sockets.len() >= MAX_SOCKETS {
            let cutoff = first_quarter(self.sockets.values().map(|socket| socket.last_used));
            for (_, mut old) in self.sockets.extract_if(|_, socket| socket.last_used <= cutoff) {
                self.forgotten += u64::from(old.open_since().is_some());
                old.settle(&mut self.changes);
            }
        }
        socket.serial = next_serial.wrapping_sub(1);
        self.sockets.insert(key, socket.into());
    }

    pub fn close(&mut self, socket: u32, time: Time) {
        self.undecided.remove(&socket);
        if let Some(socket) = self.sockets.remove(&(socket, 0)) {
            self.end(*socket, Ending::Closed(time), |_| false);
        }
    }

    /// Closes the sockets that these processes used last, each at the time of its end.
    pub fn close_those_of(
        &mut self,
        ended: impl Fn(Pid) -> Option<Ending>,
        is_awaited: impl Fn(&Request) -> bool,
    ) {
        let closed = self.sockets.extract_if(|_, socket| ended(socket.pid).is_some());
        let mut closed = Vec::from_iter(closed);
        // A served request looks for those that it sent. The newest has the fewest to choose from.
        closed.sort_by_key(|(key, socket)| {
            (socket.direction() == Direction::Served, std::cmp::Reverse(socket.last_used), *key)
        });
        for (_, socket) in closed {
            if let Some(ending) = ended(socket.pid) {
                self.end(*socket, ending, &is_awaited);
            }
        }
    }

    fn end(
        &mut self,
        mut socket: Socket,
        ending: Ending,
        is_awaited: impl FnOnce(&Request) -> bool,
    ) {
        let Self { threshold, next_id, names, changes, last_loss, .. } = self;
        if last_loss.is_some() && socket.open_since().is_some() {
            // Its reply may be among what was lost.
            return socket.settle(changes);
        }
        socket.close(
            ending,
            is_awaited,
            &mut Context { threshold: *threshold, next_id, names, changes },
        );
    }

    /// Ends the slow requests whose replies have been over for a while.
    pub fn tick(&mut self, now: Time) {
        while let Some((time, key)) = self.lingering.pop_front_if(|it| now.since(it.0) >= LINGER_NS)
        {
            if let Some(socket) = self.sockets.get_mut(&key)
                && socket.answered().is_some_and(|request| request.span.end == time)
                && !socket.is_trickling()
            {
                socket.settle(&mut self.changes);
            }
        }
    }

    /// The requests that have not ended, as they stand: those that have had a reply, and those that
    /// have waited for one for `least_ns`.
    pub fn unsettled(
        &self,
        now: Time,
        least_ns: u64,
        is_awaited: impl Fn(&Request) -> bool,
    ) -> Vec<Arc<Request>> {
        let is_stuck = |socket: &Socket| {
            let since = socket.open_since().filter(|&since| self.last_loss < Some(since));
            since.is_some_and(|since| now.since(since) >= least_ns.max(self.threshold))
        };
        let requests = self.sockets.values().filter_map(|socket| match socket.answered() {
            Some(request) => (!socket.is_trickling()).then(|| request.clone()),
            None if is_stuck(socket) => socket.unanswered(Ending::Cut(now), &is_awaited),
            None => None,
        });
        let mut requests = Vec::from_iter(requests.map(Arc::new));
        requests.sort_by_key(|request| request.id);
        requests
    }

    pub fn route_of(&self, socket: u32) -> Option<&Route> {
        self.sockets.get(&(socket, 0)).map(|it| it.route())
    }

    pub fn has_met(&self, socket: u32) -> bool {
        self.sockets.contains_key(&(socket, 0))
    }

    /// The request with which the client has asked to wait, if it is waiting still.
    pub fn asked_to_wait(&self, socket: u32) -> Option<Arc<str>> {
        self.sockets.get(&(socket, 0))?.asked_to_wait()
    }

    pub fn has_named_open(&self, socket: u32) -> bool {
        self.sockets.get(&(socket, 0)).is_some_and(|socket| socket.has_named_open())
    }

    /// When the oldest request began that may yet turn out slow.
    pub fn oldest_open(&self) -> Option<Time> {
        let slow = |socket: &Socket| {
            let answered = socket.answered().filter(|it| it.duration() >= self.threshold);
            answered.filter(|_| !socket.is_stream()).map(|request| request.span.start)
        };
        self.sockets
            .values()
            .filter_map(|socket| socket.open_since().or_else(|| slow(socket)))
            .min()
    }
}

fn first_quarter(times: impl Iterator<Item = Time>) -> Time {
    let mut times = Vec::from_iter(times);
    let rank = times.len() / 4;
    *times.select_nth_unstable(rank).1
}
