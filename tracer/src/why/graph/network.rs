//! For each socket, the stretches in which the network and no thread held its requests up.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::base::ids::{Pid, Time};
use crate::format::payload::Overflow;
use crate::trace::{TcpDelay, TcpDelayKind};
use crate::why::cause::Cause;
use crate::why::diagnosis::dns::{self, Searches};
use crate::why::diagnosis::tcp::{self, Stall};
use crate::why::diagnosis::{Diagnosis, KnownCause};
use crate::why::exchanges::{ConnectionId, Direction, Request};
use crate::why::interval::Interval;
use crate::why::protocols::Protocol;

/// Data can come just after an ACK by chance. That it does so twice within this long shows a reason.
const CONFIRMATION_NS: u64 = 3_000_000_000;
/// The requests that could be one wait for a delayed ACK, and how many are kept of a socket.
const LIKE_AN_ACK_NS: Range<u64> = 30_000_000..400_000_000;
const MAX_ALIKE: usize = 32;
/// With more, the table starts again.
const MAX_OVERFLOWS: usize = 1 << 14;
/// For each process.
const MAX_BLOCKED: usize = 32;
const MAX_OPEN_QUERIES: usize = 256;

#[derive(Default)]
pub struct Network {
    /// By inode, in the order of their ends.
    stalls: FxHashMap<u32, VecDeque<Stall>>,
    /// Likewise, the last requests of about the length of a delayed ACK.
    alike: FxHashMap<u32, VecDeque<Interval>>,
    ends: FxHashMap<(ConnectionId, Direction), u32>,
    /// By the client's socket.
    overflows: FxHashMap<u32, (Interval, Overflow)>,
    blocked: FxHashMap<Pid, VecDeque<Blocked>>,
    /// The queries of DNS that have had no answer, the oldest first.
    open_queries: FxHashMap<Pid, VecDeque<Arc<Request>>>,
    /// With the longest that an answer has taken.
    last_answered: FxHashMap<Pid, (Arc<Request>, u64)>,
    pub searches: Searches,
}

/// What an event loop may be waiting for, with no call to show it.
enum Blocked {
    Socket(u32),
    Query(Arc<Request>),
}

pub struct ProcessStall {
    pub span: Interval,
    pub cause: Cause,
    pub diagnosis: Arc<Diagnosis>,
    pub remote: Option<SocketAddr>,
    pub request: Option<Arc<Request>>,
}

fn push_bounded(all: &mut VecDeque<Blocked>, new: Blocked) {
    if all.len() == MAX_BLOCKED {
        all.pop_front();
    }
    all.push_back(new);
}

impl Network {
    pub fn add(&mut self, delay: &TcpDelay, end: Option<(ConnectionId, Direction)>) {
        self.ends.extend(end.map(|end| (end, delay.socket)));
        let stalls = self.stalls.entry(delay.socket).or_default();
        let mut span = Interval::new(delay.since, delay.until);
        let goes_on = |last: &mut Stall| last.kind == delay.kind && last.span.end >= delay.since;
        let last = stalls.pop_back_if(goes_on);
        let before = last.map_or(0, |last| last.count);
        let count = delay.count.map_or(before + 1, |count| before.max(count.into()));
        span.start = last.map_or(span.start, |last| last.span.start.min(span.start));
        stalls.push_back(Stall { kind: delay.kind, span, count, remote: delay.remote });
        if matches!(delay.kind, TcpDelayKind::SynLost | TcpDelayKind::WindowClosed) {
            let blocked = self.blocked.entry(delay.pid).or_default();
            blocked.retain(|it| !matches!(it, Blocked::Socket(socket) if *socket == delay.socket));
            push_bounded(blocked, Blocked::Socket(delay.socket));
        }
    }

    pub fn add_request(&mut self, request: &Request) {
        if LIKE_AN_ACK_NS.contains(&request.duration()) {
            let alike = self.alike.entry(request.route.socket).or_default();
            if alike.len() == MAX_ALIKE {
                alike.pop_front();
            }
            alike.push_back(request.span);
        }
    }

    /// A pause as long as the ACK's delay ends just after it now and then. Nagle's algorithm does so always.
    fn is_usual(&self, socket: u32, stalls: &VecDeque<Stall>, stall: &Stall) -> bool {
        let length = stall.span.nanoseconds();
        let is_alike =
            |span: &&Interval| (length / 4 * 3..length / 2 * 3).contains(&span.nanoseconds());
        let has_sign = |span: &&Interval| {
            let next = stalls.get(stalls.partition_point(|it| it.span.end <= span.start));
            next.is_some_and(|it| it.kind == stall.kind && it.span.start < span.end)
        };
        let alike = || self.alike.get(&socket).into_iter().flatten().filter(is_alike);
        alike().filter(has_sign).count() * 3 >= alike().count() * 2
    }

    pub fn add_open_query(&mut self, request: Arc<Request>) {
        let open = self.open_queries.entry(request.opened_by.pid).or_default();
        open.drain(..usize::from(open.len() == MAX_OPEN_QUERIES));
        open.push_back(request);
    }

    /// A query that was sent as a wait began, and had no answer by its end or since. A resolver may keep
    /// its socket open for long after its caller has given up.
    pub fn open_query(&self, pid: Pid, wait: Interval) -> Option<ProcessStall> {
        let distance = |it: &&Arc<Request>| it.span.start.0.abs_diff(wait.start.0);
        let nearest = self.open_queries.get(&pid)?.iter().min_by_key(distance);
        let request = nearest.filter(|it| distance(it) < wait.nanoseconds() / 10)?;
        let span = Interval::new(request.span.start, wait.end);
        let (diagnosis, remote) = (dns::of_open_query(request, span), request.route.remote);
        Some(ProcessStall {
            span,
            cause: Cause::Reply,
            diagnosis,
            remote,
            request: Some(request.clone()),
        })
    }

    pub fn add_query(&mut self, request: &Arc<Request>) {
        if let Some(open) =
            self.open_queries.get_mut(&request.opened_by.pid).filter(|_| !request.is_cut)
        {
            open.retain(|it| it.id != request.id);
        }
        if request.answered_by.is_some() {
            let longest = self.last_answered.get(&request.opened_by.pid).map_or(0, |it| it.1);
            let answered = (request.clone(), longest.max(request.duration()));
            self.last_answered.insert(request.opened_by.pid, answered);
        }
        self.searches.note_answer(request);
        if dns::of_loss(request).is_some() {
            let blocked = self.blocked.entry(request.opened_by.pid).or_default();
            push_bounded(blocked, Blocked::Query(request.clone()));
        }
    }

    /// A query that had no answer by the end of the trace was lost, if a far later one has, and none was slow.
    fn overtaken(&self, query: &Request) -> Option<(Interval, Arc<Diagnosis>)> {
        let (later, longest) =
            self.last_answered.get(&query.opened_by.pid).filter(|_| query.is_cut)?;
        (later.route.server == query.route.server
            && later.opened.since(query.opened) > longest.saturating_mul(10))
        .then(|| (query.span, dns::of_open_query(query, query.span)))
    }

    /// The stalls that kept a process from connecting, sending or resolving a name.
    pub fn of_process(&self, pid: Pid, within: Interval) -> Vec<ProcessStall> {
        let mut found = Vec::new();
        for blocked in self.blocked.get(&pid).into_iter().flatten() {
            match blocked {
                Blocked::Query(request) => {
                    found.extend(dns::of_loss(request).map(|(span, diagnosis)| {
                        let (remote, request) = (request.route.remote, Some(request.clone()));
                        ProcessStall { span, cause: Cause::Reply, diagnosis, remote, request }
                    }))
                }
                &Blocked::Socket(socket) => {
                    let remote = self.stalls.get(&socket).and_then(|it| it.back()?.remote);
                    let server = remote.map(|address| address.to_string());
                    let stalls =
                        self.of_socket((socket, Direction::Sent), within, server.as_deref());
                    found.extend(stalls.into_iter().filter_map(|(span, diagnosis)| {
                        let cause = match diagnosis.cause {
                            KnownCause::ZeroWindow => Cause::SocketFull,
                            KnownCause::SynLost | KnownCause::AcceptQueue => Cause::Connect,
                            _ => return None,
                        };
                        Some(ProcessStall { span, cause, diagnosis, remote, request: None })
                    }));
                }
            }
        }
        found
    }

    pub fn stalled_processes(&self) -> Vec<Pid> {
        let mut pids = Vec::from_iter(self.blocked.keys().copied());
        pids.sort();
        pids
    }

    /// If the other end had no room for most of a request's time.
    pub fn closed_window(&self, request: &Request) -> Option<Arc<Diagnosis>> {
        let stalls = self.of_socket((request.route.socket, request.direction), request.span, None);
        let is_most =
            |span: &Interval| span.within(request.span).nanoseconds() >= request.duration() / 2;
        let closed = stalls
            .into_iter()
            .find(|(span, it)| it.cause == KnownCause::ZeroWindow && is_most(span));
        closed.map(|(_, diagnosis)| diagnosis)
    }

    pub fn add_overflow(&mut self, client: u32, time: Time, overflow: &Overflow) {
        if self.overflows.len() == MAX_OVERFLOWS {
            self.overflows.clear();
        }
        let first = self.overflows.get(&client).map_or(time, |(seen, _)| seen.start);
        self.overflows.insert(client, (Interval::new(first, time), overflow.clone()));
    }

    /// Those of one socket that overlap an interval, the earliest first.
    pub fn of_socket(
        &self,
        (socket, end): (u32, Direction),
        within: Interval,
        server: Option<&str>,
    ) -> Vec<(Interval, Arc<Diagnosis>)> {
        let Some(stalls) = self.stalls.get(&socket) else { return Vec::new() };
        let is_believed = |&index: &usize| {
            let stall = &stalls[index];
            let confirms = |other: &Stall| {
                other.kind == stall.kind
                    && other.span.end.0.abs_diff(stall.span.end.0) < CONFIRMATION_NS
            };
            let neighbours = [index.wrapping_sub(1), index + 1];
            stall.kind != TcpDelayKind::AwaitedAck
                || (neighbours.into_iter().filter_map(|it| stalls.get(it)).any(confirms)
                    && self.is_usual(socket, stalls, stall))
        };
        let first = stalls.partition_point(|stall| stall.span.end <= within.start);
        let overlapping =
            (first..stalls.len()).take_while(|&it| stalls[it].span.start < within.end);
        let diagnosed = overlapping.filter(is_believed).map(|index| {
            let stall = &stalls[index];
            let overflow = self
                .overflows
                .get(&socket)
                .filter(|(seen, _)| seen.start <= stall.span.end && stall.span.start <= seen.end);
            let server = server.map(Into::into);
            (stall.span, tcp::of_stall(stall, end, overflow.map(|it| &it.1), server))
        });
        diagnosed.collect()
    }

    /// What either end of a request's connection showed, the earliest first. They may overlap.
    pub fn of_request(&self, request: &Request) -> Vec<(Interval, Arc<Diagnosis>)> {
        if request.protocol == Protocol::Dns && request.direction == Direction::Sent {
            let lost = dns::of_loss(request).or_else(|| self.overtaken(request));
            let searched = self.searches.diagnose(request).map(|it| (request.span, it));
            if lost.is_some() || searched.is_some() {
                return lost.into_iter().chain(searched).collect();
            }
        }
        if self.stalls.is_empty() {
            return Vec::new();
        }
        let (route, own) = (&request.route, request.direction);
        let other = if own == Direction::Sent { Direction::Served } else { Direction::Sent };
        let far = route.connection.and_then(|it| self.ends.get(&(it, other)));
        let ends = [(route.socket, own)].into_iter().chain(far.map(|&socket| (socket, other)));
        let mut all = Vec::from_iter(
            ends.flat_map(|it| self.of_socket(it, request.span, route.server.as_deref())),
        );
        // A server that does not read is better explained by what it does instead.
        all.retain(|(_, diagnosis)| diagnosis.cause != KnownCause::ZeroWindow);
        all.sort_by_key(|(span, _)| span.start);
        // It gave up before the next timeout, which is twice the last.
        if let Some((span, _)) = all.last_mut().filter(|_| request.answered_by.is_none())
            && request.span.end.since(span.end) <= span.nanoseconds().saturating_mul(2)
        {
            span.end = request.span.end;
        }
        all
    }

    pub fn len(&self) -> usize {
        self.stalls.values().map(VecDeque::len).chain(self.alike.values().map(VecDeque::len)).sum()
    }

    pub fn forget_before(&mut self, time: Time) {
        self.stalls.retain(|_, stalls| {
            stalls.drain(..stalls.partition_point(|stall| stall.span.end < time));
            !stalls.is_empty()
        });
        self.alike.retain(|_, alike| {
            alike.retain(|span| span.end >= time);
            !alike.is_empty()
        });
        self.blocked.retain(|_, blocked| {
            blocked.retain(|it| match it {
                Blocked::Socket(socket) => self.stalls.contains_key(socket),
                Blocked::Query(request) => request.span.end >= time,
            });
            !blocked.is_empty()
        });
        self.last_answered.retain(|_, (query, _)| query.span.end >= time);
        self.open_queries.retain(|_, open| {
            open.retain(|it| it.span.start >= time);
            !open.is_empty()
        });
        self.ends.retain(|_, socket| self.stalls.contains_key(socket));
        self.overflows.retain(|_, (noted, _)| noted.end >= time);
    }
}
