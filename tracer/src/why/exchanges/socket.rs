//! Pairs the messages of one socket into requests and replies.
//!
//! A pairing is made only where the order of the messages shows it. What is in doubt is measured from
//! the last message before the reply, which can only make it seem faster than it was.

use std::sync::Arc;

use super::change::Change;
use super::hand_over::HandOvers;
use super::names::{Named, Names};
use super::request::{Direction, Ends, Passage, Query, Request, Route, Transit};
use crate::base::ids::{Pid, Time};
use crate::trace::{TcpDelay, TcpDelayKind, Thread, Turn};
use crate::why::interval::Interval;
use crate::why::protocols::{Connection, Kind, Message, Protocol, failure, is_not_found};

/// A reader may take a header first. Up to this many bytes, the next read is the same message.
const SHORT_HEAD: usize = tracer_ebpf::exchange::SHORT_HEAD as usize;
/// No more than this is the size of HTTP/2's acknowledgements and window updates, also under TLS.
const CONTROL_BYTES: u32 = 64;
/// A TLS server sends its session tickets within this many replies, ahead of the first real one.
const HANDSHAKE_REPLIES: u32 = 3;
/// After this many messages that nobody asked for, or that nobody answered, a socket of no known
/// protocol is a subscription.
const UNPAIRED_LIMIT: u32 = 2;
/// A reply that trickles in parts under this size, after this many pauses, is a stream of events.
const EVENT_BYTES: u64 = 4096;
const STREAM_PAUSES: u32 = 2;
/// A pipeline has drained once requests and replies have taken turns this often.
const PIPELINE_TURNS: u32 = 16;

#[derive(Clone, Copy)]
pub enum Ending {
    Closed(Time),
    /// By the end of the trace.
    Cut(Time),
}

pub struct Socket {
    pub pid: Pid,
    pub last_used: Time,
    pub serial: u32,
    direction: Direction,
    ends: Ends,
    route: Arc<Route>,
    connection: Connection,
    state: State,
    trickle: Option<Trickle>,
    replies: u32,
    /// Of the latest part of a reply.
    last_len: u64,
    /// Goes up for a message that has no partner, and down for a prompt reply.
    unpaired: u32,
    /// After a request has overtaken the reply to another: how many more may be out of step.
    in_doubt: u32,
    /// Its requests can be named, so bytes without a name are the rest of one, such as an unread body.
    has_names: bool,
    /// The least and the smoothed round trip, in microseconds.
    pub rtt: Option<(u32, u32)>,
    /// The next message is the rest of the open request, which TCP had held up.
    awaits_rest: bool,
    /// A command of Redis's that has asked to wait. The server reads no other until it has answered that.
    blocker: Option<Arc<str>>,
    hand_overs: HandOvers,
    /// Since when it has only been read.
    reading_since: Option<Time>,
}

enum State {
    Idle,
    /// The client has asked to wait, so the time to the next message is nobody's fault.
    Listening(Option<Arc<str>>),
    Open(Box<Open>),
    Answered {
        request: Arc<Request>,
        may_go_on: bool,
    },
}

/// An HTTP reply that has gone on with a small message after a long pause.
struct Trickle {
    /// As it was before the first pause.
    request: Arc<Request>,
    pauses: u32,
}

struct Open {
    request: Request,
    /// While it is too short to be all that a name needs.
    head: Option<Vec<u8>>,
    is_named: bool,
    len: u32,
    /// Of all the writes or reads that were reported.
    total_len: u32,
}

/// One read or write.
#[derive(Clone, Copy)]
pub struct Utterance<'a> {
    pub thread: Thread,
    pub time: Time,
    /// When the bytes arrived, or the connection was begun.
    pub since: Time,
    pub is_sent: bool,
    pub is_spliced: bool,
    pub message: Message<'a>,
}

impl<'a> Utterance<'a> {
    pub fn of(turn: &Turn<'a>) -> Self {
        let message =
            Message { head: turn.head, len: turn.len.into(), is_datagram: turn.is_datagram };
        let Turn { thread, time, since, is_sent, is_spliced, .. } = *turn;
        Self { thread, time, since, is_sent, is_spliced, message }
    }
}

pub struct Context<'a> {
    pub threshold: u64,
    pub next_id: &'a mut u64,
    pub names: &'a mut Names,
    pub changes: &'a mut Vec<Change>,
}

impl Socket {
    pub fn new(socket: u32, direction: Direction, ends: Ends) -> Self {
        Self {
            pid: Pid(0),
            last_used: Time(0),
            serial: 0,
            direction,
            route: ends.route(socket, direction).into(),
            ends,
            connection: Connection::default(),
            state: State::Idle,
            trickle: None,
            replies: 0,
            last_len: 0,
            unpaired: 0,
            in_doubt: 0,
            has_names: false,
            rtt: None,
            awaits_rest: false,
            blocker: None,
            hand_overs: HandOvers::default(),
            reading_since: None,
        }
    }

    pub fn describe(&mut self, turn: &Turn<'_>) {
        self.ends.update(turn);
        self.route = self.ends.route(turn.socket, self.direction).into();
    }

    pub fn take(&mut self, said: Utterance<'_>, context: &mut Context<'_>) {
        self.pid = said.thread.pid;
        let before = std::mem::replace(&mut self.last_used, said.time);
        let has_paused = before != Time(0) && said.time.since(before) >= context.threshold;
        let is_rest = std::mem::take(&mut self.awaits_rest);
        if said.is_sent
            && (has_paused || before == Time(0))
            && let Some(connection) = self.route.connection
        {
            let end = (connection, self.direction);
            context.changes.push(Change::BrokeSilence(end, said.thread, said.time));
        }
        self.reading_since = (!said.is_sent).then(|| self.reading_since.unwrap_or(said.time));
        if self.reading_since.is_some_and(|since| said.time.since(since) >= context.threshold) {
            let end = self.route.connection.map(|connection| (connection, self.direction));
            context.changes.extend(end.map(|end| Change::ReadOn(end, said.thread)));
        }
        if said.is_sent != (self.direction == Direction::Sent) {
            self.blocker = None;
            if matches!(self.state, State::Idle | State::Listening(_)) {
                let Utterance { thread, time, .. } = said;
                context.changes.extend(match self.direction {
                    Direction::Sent => Some(Change::Heard(thread, time, self.route.clone())),
                    Direction::Served
                        if said.message.len <= tracer_ebpf::exchange::NIL_BYTES.into() =>
                    {
                        None
                    }
                    Direction::Served => {
                        self.route.connection.map(|it| Change::Relayed(it, thread, time))
                    }
                });
            }
            self.answer(said, before, has_paused, context);
        } else {
            let is_plain = |open: &Open| open.request.protocol == Protocol::Unknown;
            if has_paused && !is_rest && matches!(&self.state, State::Open(open) if is_plain(open))
            {
                self.note_unpaired(context);
            }
            self.ask(said, is_rest, context);
            if has_paused
                && said.is_sent
                && !said.message.is_datagram
                && !said.message.head.is_empty()
                && let State::Open(open) = &mut self.state
            {
                open.request.resumed = said.time;
            }
        }
        self.note_shared(said, context);
    }

    /// The time that TCP holds a reply back is a part of its request's.
    pub fn delay(&mut self, delay: &TcpDelay, threshold: u64) {
        if delay.kind == TcpDelayKind::WindowClosed {
            return;
        }
        let is_incoming = delay.kind == TcpDelayKind::AwaitedAck;
        let is_of_reply = is_incoming == (self.direction == Direction::Sent);
        match &mut self.state {
            State::Answered { request, .. }
                if is_of_reply && delay.since.since(request.span.end) < threshold =>
            {
                let request = Arc::make_mut(request);
                request.span.end = request.span.end.max(delay.until);
            }
            State::Open(_) => self.awaits_rest = is_incoming && !is_of_reply,
            _ => {}
        }
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Tells of each message of a client whose requests may be in flight together.
    fn note_shared(&self, said: Utterance<'_>, context: &mut Context<'_>) {
        let protocol = self.connection.protocol();
        if self.direction == Direction::Sent && (self.is_pipelined() || protocol.is_opaque()) {
            context.changes.push(Change::Spoke(Passage {
                thread: said.thread,
                time: said.time,
                is_sent: said.is_sent,
                protocol,
                is_pipelined: self.is_pipelined(),
                behind: self.blocker.clone(),
                route: self.route.clone(),
            }));
        }
    }

    fn is_pipelined(&self) -> bool {
        self.in_doubt != 0
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// When the request that has no reply yet began.
    pub fn open_since(&self) -> Option<Time> {
        match &self.state {
            State::Open(open) => Some(open.request.span.start),
            _ => None,
        }
    }

    pub fn asked_to_wait(&self) -> Option<Arc<str>> {
        match &self.state {
            State::Listening(name) if self.direction == Direction::Sent => name.clone(),
            _ => None,
        }
    }

    pub fn has_named_open(&self) -> bool {
        matches!(&self.state, State::Open(open) if open.is_named)
    }

    /// The request whose reply may still go on.
    pub fn answered(&self) -> Option<&Request> {
        match &self.state {
            State::Answered { request, .. } => Some(request),
            _ => None,
        }
    }

    /// Whether the next part of the reply may yet show it to be a stream.
    pub fn is_trickling(&self) -> bool {
        self.trickle.is_some()
    }

    pub fn is_stream(&self) -> bool {
        self.trickle.as_ref().is_some_and(|trickle| trickle.pauses >= STREAM_PAUSES)
    }

    /// Messages have gone by unseen, so the next reply may be to another request.
    pub fn miss_turns(&mut self, changes: &mut Vec<Change>) {
        self.connection.note_missed_turns();
        self.settle(changes);
    }

    /// Ends the request that has had a reply, and forgets one that has not.
    pub fn settle(&mut self, changes: &mut Vec<Change>) {
        let is_stream = self.is_stream();
        let stream = self.trickle.take().filter(|_| is_stream);
        if let State::Answered { request, .. } = std::mem::replace(&mut self.state, State::Idle) {
            changes.push(Change::Ended(stream.map_or(request, |stream| stream.request)));
        }
    }

    /// The socket ends, or else the trace does. `is_awaited` tells whether a thread is known to wait for a reply.
    pub fn close(
        mut self,
        ending: Ending,
        is_awaited: impl FnOnce(&Request) -> bool,
        context: &mut Context<'_>,
    ) {
        let request = self.unanswered(ending, is_awaited);
        if let Some(request) = request.filter(|it| it.duration() >= context.threshold) {
            let request = Arc::new(request);
            context.changes.push(Change::Answered(request.clone()));
            context.changes.push(Change::Ended(request));
        }
        self.settle(context.changes);
    }

    /// The open request as it would end, if it is one that expects a reply.
    pub fn unanswered(
        &self,
        ending: Ending,
        is_awaited: impl FnOnce(&Request) -> bool,
    ) -> Option<Request> {
        let State::Open(open) = &self.state else { return None };
        let (mut request, is_named, len) = (open.request.clone(), open.is_named, open.len);
        let (Ending::Closed(time) | Ending::Cut(time)) = ending;
        request.span.end = time;
        request.arrived = time;
        request.is_cut = matches!(ending, Ending::Cut(_));
        // A goodbye, an acknowledgement and a line for a log get no reply either.
        let is_opaque = request.protocol == Protocol::Tls;
        let expects_reply = is_named
            || (request.protocol == Protocol::Http2 && self.replies != 0)
            || (self.replies != 0
                && self.unpaired == 0
                && !self.has_names
                && (len > CONTROL_BYTES || !is_opaque))
            || (!self.has_names && is_awaited(&request));
        expects_reply.then_some(request)
    }

    fn ask(&mut self, said: Utterance<'_>, is_rest: bool, context: &mut Context<'_>) {
        if let State::Open(open) = &mut self.state
            && let Some(mut head) = open.head.take()
            && !said.is_spliced
            && (is_rest || said.time.since(open.request.opened) < context.threshold)
            && !said.message.is_datagram
        {
            // Of a server that reads byte by byte, the later reads are not reported.
            let is_cut = said.message.len == 1 && head.len() + 1 == SHORT_HEAD;
            let len = head.len() as u64 + said.message.len + u64::from(is_cut);
            head.extend(said.message.head);
            let named = context
                .names
                .of(&mut self.connection, Message { head: &head, len, is_datagram: false });
            let since = open.request.span.start;
            return self.open(Utterance { since, ..said }, named, &head, context);
        }
        let begins_unread = said.is_spliced && !matches!(self.state, State::Open(_));
        if (said.message.head.is_empty() && !begins_unread) || is_rest {
            return;
        }
        let is_sequel = self.connection.expects_more();
        let named = context.names.of(&mut self.connection, said.message);
        if named.protocol == Protocol::Http2 && named.kind == Kind::OneWay {
            return;
        }
        if let State::Open(open) = &mut self.state
            && open.is_named
        {
            open.total_len = open.total_len.saturating_add(said.message.len as u32);
            let request = &mut open.request;
            let (count, last) = request.query.resent.unwrap_or((0, request.opened));
            if named.protocol == Protocol::Dns
                && named.name.as_ref() == Some(&request.name)
                && said.time.since(last) >= context.threshold
            {
                request.query.resent = Some((count.saturating_add(1), said.time));
            }
            // The rest of a body, or a query that is sent again, is a part of the same request.
            let is_another = named.name.is_some() && !said.message.is_datagram && !is_sequel;
            if !is_another || matches!(named.kind, Kind::Reply | Kind::OneWay) {
                return;
            }
            self.in_doubt = PIPELINE_TURNS;
        } else {
            self.in_doubt = self.in_doubt.saturating_sub(1);
        }
        // The client has had a whole reply, however slowly.
        self.trickle = None;
        let next_after = match &self.state {
            State::Answered { request, .. } if said.is_sent => {
                self.hand_overs.take(request, (said.time, named.name.as_deref()), context.threshold)
            }
            _ => None,
        };
        self.settle(context.changes);
        self.open(said, named, said.message.head, context);
        if let State::Open(open) = &mut self.state {
            open.request.next_after = next_after;
        }
    }

    fn open(&mut self, said: Utterance<'_>, named: Named, head: &[u8], context: &mut Context<'_>) {
        match named.kind {
            Kind::Request if self.unpaired < UNPAIRED_LIMIT || named.name.is_some() => {}
            Kind::Waits => {
                self.blocker = named.name.clone().filter(|_| named.protocol == Protocol::Redis);
                return self.state = State::Listening(named.name);
            }
            _ => return self.state = State::Idle,
        }
        let is_named = named.name.is_some();
        self.has_names |= is_named;
        let name: Arc<str> = match named.name {
            Some(name) if !self.is_pipelined() => name,
            _ => self.route.name(self.direction, named.protocol, self.is_pipelined()).into(),
        };
        let is_handshake = named.protocol.is_handshake(&name, head);
        *context.next_id += 1;
        let id = *context.next_id;
        if self.direction == Direction::Served {
            let Utterance { thread, time, .. } = said;
            context.changes.push(Change::Began {
                thread,
                time,
                id,
                socket: self.route.socket,
                name: name.clone(),
            });
        } else if let Some(connection) = self.route.connection.filter(|_| self.replies == 0) {
            context.changes.push(Change::Connected(said.thread.pid, connection));
        }
        let request = Request {
            id,
            direction: self.direction,
            name,
            is_named: is_named && !self.is_pipelined(),
            protocol: named.protocol,
            route: self.route.clone(),
            span: Interval::new(said.since, said.time),
            opened_by: said.thread,
            opened: said.time,
            resumed: said.time,
            is_handshake,
            next_after: None,
            behind: self.blocker.clone(),
            answered_by: None,
            is_cut: false,
            arrived: said.time,
            transit: None,
            query: Query::default(),
            failure: None,
            trace_parent: (context.names.trace_parent(named.protocol, head))
                .filter(|_| !self.is_pipelined()),
        };
        if (request.protocol, self.direction) == (Protocol::Dns, Direction::Sent) {
            context.changes.push(Change::Queried(request.clone().into()));
        }
        let head = (head.len() < SHORT_HEAD && !is_named).then(|| head.to_vec());
        let len = said.message.len as u32;
        self.state = State::Open(Open { request, head, is_named, len, total_len: len }.into());
    }

    fn note_unpaired(&mut self, context: &mut Context<'_>) {
        self.unpaired = (self.unpaired + 1).min(2 * UNPAIRED_LIMIT);
        if let Some(connection) = self.route.connection.filter(|_| self.unpaired == UNPAIRED_LIMIT)
        {
            context.changes.push(Change::Subscribed(connection));
        }
    }

    /// `before` is the time of the message before this one.
    fn answer(
        &mut self,
        said: Utterance<'_>,
        before: Time,
        has_paused: bool,
        context: &mut Context<'_>,
    ) {
        let is_small = said.message.len <= CONTROL_BYTES.into();
        let (mut request, may_go_on) = match std::mem::replace(&mut self.state, State::Idle) {
            State::Open(mut open) => {
                open.request.transit = self.rtt.map(|(least_rtt_us, smoothed_rtt_us)| Transit {
                    least_rtt_us,
                    smoothed_rtt_us,
                    turnaround_ns: said.since.since(before),
                    request_bytes: open.total_len,
                });
                open.request.query.is_not_found =
                    open.request.protocol == Protocol::Dns && is_not_found(said.message);
                open.request.failure = failure(said.message.head);
                self.replies = self.replies.saturating_add(1);
                self.unpaired = self.unpaired.saturating_sub((!has_paused).into());
                let may_go_on = match open.request.protocol {
                    Protocol::Tls => self.replies <= HANDSHAKE_REPLIES,
                    Protocol::Http2 => is_small,
                    _ => open.is_named && !self.is_pipelined(),
                };
                (open.request, may_go_on)
            }
            State::Answered { request, may_go_on }
                if said.time.since(request.span.end) < context.threshold
                    || (may_go_on
                        && (!request.is_named
                            || request.protocol.may_resume(self.last_len, said.message.head))) =>
            {
                let is_opaque = request.protocol.is_opaque();
                if said.message.len >= EVENT_BYTES {
                    // A download that is held up by its reader goes on with full buffers.
                    self.trickle = None;
                } else if request.protocol == Protocol::Http
                    && said.time.since(request.span.end) >= context.threshold
                {
                    let first = || Trickle { request: request.clone(), pauses: 0 };
                    self.trickle.get_or_insert_with(first).pauses += 1;
                }
                (Arc::unwrap_or_clone(request), may_go_on && !(is_opaque && has_paused))
            }
            listening @ State::Listening(_) => return self.state = listening,
            earlier => {
                if let Some(connection) = self.route.connection
                    && self.direction == Direction::Served
                    && self.replies == 0
                {
                    context.changes.push(Change::Replied(connection, said.thread, said.time));
                }
                self.state = earlier;
                self.settle(context.changes);
                if has_paused {
                    self.note_unpaired(context);
                }
                return;
            }
        };
        self.last_len = said.message.len;
        request.span.end = said.time;
        request.arrived = said.since.max(request.opened).min(said.time);
        request.answered_by = Some(said.thread);
        let request = Arc::new(request);
        context.changes.push(Change::Answered(request.clone()));
        self.state = State::Answered { request, may_go_on };
    }
}
