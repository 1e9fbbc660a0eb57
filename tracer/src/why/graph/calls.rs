//! Links the requests that an event loop sends to the served request that they were sent for.
//!
//! No thread waits for them, so only times tell. A served request, as it is answered, claims the row of
//! sent ones inside it that covers the most of it. The fast requests end first and take their own, which
//! leaves a slow one little else to choose from.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::base::ids::{Pid, Tid, Time};
use crate::trace::Thread;
use crate::why::exchanges::{ConnectionId, Direction, Passage, Request};
use crate::why::interval::Interval;

/// For each process.
const MAX_UNCLAIMED: usize = 1 << 15;
/// The slow requests that are remembered of one connection.
const MAX_SERVED: usize = 1 << 10;
/// A thread passes a request on, or answers it once it has the reply, within this long.
const ADJACENT_NS: u64 = 5_000_000;
/// Past this many replies, servers, speakers or readers, their table starts again.
const MAX_REMEMBERED: usize = 1 << 14;

#[derive(Default)]
pub struct Calls {
    /// In the order of their ends.
    unclaimed: FxHashMap<Pid, VecDeque<Arc<Request>>>,
    /// In time order.
    passages: FxHashMap<Pid, VecDeque<Passage>>,
    /// By the id of a slow request, in time order.
    claimed: FxHashMap<u64, Vec<Arc<Request>>>,
    /// The slow requests that were served, for the other end to find.
    served: FxHashMap<ConnectionId, VecDeque<Arc<Request>>>,
    /// Who answered, and when first and last, where the server was not traced yet when it read the request.
    replies: FxHashMap<ConnectionId, [(Thread, Time); 2]>,
    /// By socket, the process at its other end, and whether that was stopped.
    servers: FxHashMap<u32, (Thread, bool)>,
    /// By connection and end, who last broke a long silence there, and when.
    speakers: FxHashMap<(ConnectionId, Direction), (Tid, Time)>,
    /// Likewise, who last read on in a long message.
    readers: FxHashMap<(ConnectionId, Direction), Tid>,
}

impl Calls {
    pub fn add_sent(&mut self, request: &Arc<Request>) {
        let unclaimed = self.unclaimed.entry(request.opened_by.pid).or_default();
        unclaimed.pop_back_if(|last| last.id == request.id);
        if unclaimed.len() == MAX_UNCLAIMED {
            unclaimed.pop_front();
        }
        let place = unclaimed.partition_point(|other| other.span.end <= request.span.end);
        unclaimed.insert(place, request.clone());
    }

    pub fn add_passage(&mut self, passage: Passage) {
        let passages = self.passages.entry(passage.thread.pid).or_default();
        if passages.len() == MAX_UNCLAIMED {
            passages.pop_front();
        }
        passages.push_back(passage);
    }

    pub fn has_unclaimed(&self, pid: Pid) -> bool {
        self.unclaimed.contains_key(&pid) || self.passages.contains_key(&pid)
    }

    /// The process will answer no more requests.
    pub fn forget_unclaimed(&mut self, pid: Pid) {
        self.unclaimed.remove(&pid);
        self.passages.remove(&pid);
    }

    /// `alone` is the thread that served it without a pause, and so waited for no other's requests.
    pub fn claim(&mut self, request: &Request, is_slow: bool, alone: Option<Tid>) {
        self.claim_row(request, is_slow, alone);
        if is_slow
            && self.sent_for(request).iter().map(|sent| sent.duration()).sum::<u64>()
                < request.duration() / 2
            && let Some(unpaired) = self.unpaired_for(request)
        {
            self.claimed.insert(request.id, vec![unpaired.into()]);
        }
    }

    /// Where many requests share a connection: the first message to be sent just after this request was
    /// read, and the last to come from the same server just before it was answered.
    fn unpaired_for(&self, request: &Request) -> Option<Request> {
        let passages = self.passages.get(&request.opened_by.pid)?;
        let slack = (request.duration() / 20).min(ADJACENT_NS);
        let first = passages.partition_point(|it| it.time < request.opened);
        let mut soon =
            passages.range(first..).take_while(|it| it.time.since(request.opened) <= slack);
        let sent = soon.find(|it| it.is_sent)?;
        let mut late =
            passages.iter().rev().take_while(|it| request.span.end.since(it.time) <= slack);
        let received = late.find(|it| !it.is_sent && it.route.socket == sent.route.socket)?;
        Some(Request::between(sent, received))
    }

    fn claim_row(&mut self, request: &Request, is_slow: bool, alone: Option<Tid>) {
        let Some(unclaimed) = self.unclaimed.get_mut(&request.opened_by.pid) else { return };
        let earlier = self.claimed.get(&request.id).and_then(|calls| calls.last());
        let since = earlier.map_or(request.opened, |last| last.span.end);
        let first = unclaimed.partition_point(|sent| sent.span.end <= since);
        if first == unclaimed.len() {
            return;
        }
        let (inside, others): (Vec<_>, Vec<_>) = unclaimed.drain(first..).partition(|sent| {
            sent.span.start >= since
                && sent.span.end <= request.span.end
                && alone.is_none_or(|tid| tid == sent.opened_by.tid)
        });
        let is_adjacent = |last: &Arc<Request>| {
            // Of several that are about as long, it has waited for the one that it was answered after.
            let longest = inside.iter().map(|it| it.duration()).max().unwrap_or(0);
            request.span.end.since(last.span.end) < last.duration() / 10
                && last.duration() >= longest / 4 * 3
        };
        let chosen = widest_row(&inside, inside.last().is_some_and(is_adjacent));
        // Those that ran beside the row stay, since they may be another request's.
        let mut rest = others;
        let mut row = Vec::new();
        for (sent, is_chosen) in inside.into_iter().zip(chosen) {
            if is_chosen { row.push(sent) } else { rest.push(sent) }
        }
        rest.sort_by_key(|sent| sent.span.end);
        unclaimed.extend(rest);
        if is_slow && !row.is_empty() {
            self.claimed.entry(request.id).or_default().extend(row);
        }
    }

    pub fn sent_for(&self, request: &Request) -> &[Arc<Request>] {
        self.claimed.get(&request.id).map_or(&[], Vec::as_slice)
    }

    pub fn add_served(&mut self, request: &Arc<Request>) {
        let Some(connection) = request.route.connection else { return };
        let served = self.served.entry(connection).or_default();
        served.pop_back_if(|last| last.id == request.id);
        if served.len() == MAX_SERVED {
            served.pop_front();
        }
        served.push_back(request.clone());
    }

    /// The same request at the server's end.
    pub fn far_end(&self, sent: &Request) -> Option<&Arc<Request>> {
        let served = self.served.get(&sent.route.connection?)?;
        let is_inside = |it: &&Arc<Request>| (sent.opened..sent.span.end).contains(&it.opened);
        served.iter().rev().take_while(|it| it.span.end > sent.opened).find(is_inside)
    }

    pub fn add_reply(&mut self, connection: ConnectionId, thread: Thread, time: Time) {
        if self.replies.len() == MAX_REMEMBERED {
            self.replies.clear();
        }
        self.replies.entry(connection).or_insert([(thread, time); 2])[1] = (thread, time);
    }

    /// Who wrote the reply to a request whose far end was not seen to begin, and when.
    pub fn reply_to(&self, sent: &Request) -> Option<(Thread, Time)> {
        let writes = *self.replies.get(&sent.route.connection?)?;
        writes.into_iter().rfind(|(_, time)| (sent.opened..=sent.span.end).contains(time))
    }

    pub fn add_server(&mut self, socket: u32, process: Thread, is_stopped: bool) {
        if self.servers.len() == MAX_REMEMBERED {
            self.servers.clear();
        }
        self.servers.insert(socket, (process, is_stopped));
    }

    pub fn server_of(&self, socket: u32) -> Option<Thread> {
        self.servers.get(&socket).map(|(process, _)| *process)
    }

    pub fn has_stopped_server(&self, socket: u32) -> bool {
        self.servers.get(&socket).is_some_and(|(_, is_stopped)| *is_stopped)
    }

    pub fn add_speaker(&mut self, end: (ConnectionId, Direction), thread: Tid, time: Time) {
        if self.speakers.len() == MAX_REMEMBERED {
            self.speakers.clear();
        }
        self.speakers.insert(end, (thread, time));
    }

    /// Whose write at the other end of a connection has ended a long wait at this one.
    pub fn speaker_to(&self, end: (ConnectionId, Direction), wait: Interval) -> Option<Tid> {
        let (thread, time) = self.speakers.get(&(end.0, end.1.opposite()))?;
        (wait.middle()..=wait.end).contains(time).then_some(*thread)
    }

    pub fn add_reader(&mut self, end: (ConnectionId, Direction), thread: Tid) {
        if self.readers.len() == MAX_REMEMBERED {
            self.readers.clear();
        }
        self.readers.insert(end, thread);
    }

    /// Who takes what is written at this end.
    pub fn reader_of(&self, end: (ConnectionId, Direction)) -> Option<Tid> {
        self.readers.get(&(end.0, end.1.opposite())).copied()
    }

    pub fn len(&self) -> usize {
        let lists = self.unclaimed.values().chain(self.served.values());
        lists.map(VecDeque::len).chain(self.claimed.values().map(Vec::len)).sum::<usize>()
            + self.passages.values().map(VecDeque::len).sum::<usize>()
    }

    pub fn forget_before(&mut self, time: Time) {
        let is_recent = |request: &Arc<Request>| request.span.end >= time;
        let trim = |requests: &mut VecDeque<Arc<Request>>| {
            requests.retain(is_recent);
            !requests.is_empty()
        };
        self.unclaimed.retain(|_, requests| trim(requests));
        self.served.retain(|_, requests| trim(requests));
        self.passages.retain(|_, passages| {
            passages.drain(..passages.partition_point(|passage| passage.time < time));
            !passages.is_empty()
        });
        self.claimed.retain(|_, row| row.last().is_some_and(is_recent));
    }
}

/// Of requests in the order of their ends, which to take so that none overlap and they cover the most.
fn widest_row(requests: &[Arc<Request>], ends_with_last: bool) -> Vec<bool> {
    let before = |index: usize| {
        requests[..index].partition_point(|other| other.span.end <= requests[index].span.start)
    };
    let mut best = vec![0u64; requests.len() + 1];
    for (index, request) in requests.iter().enumerate() {
        best[index + 1] = best[index].max(best[before(index)].saturating_add(request.duration()));
    }
    let (mut chosen, mut count) = (vec![false; requests.len()], requests.len());
    while let Some(index) = count.checked_sub(1) {
        chosen[index] = best[count] != best[index] || (ends_with_last && count == requests.len());
        count = if chosen[index] { before(index) } else { index };
    }
    chosen
}
