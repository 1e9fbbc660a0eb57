//! Walks a request: through the queue, the threads that handled it, and the requests that they sent.

use std::sync::Arc;

use super::{Hop, Walk};
use crate::base::ids::Time;
use crate::trace::Thread;
use crate::why::cause::{Cause, Label};
use crate::why::diagnosis::{Diagnosis, KnownCause, dns, tcp};
use crate::why::exchanges::{Direction, Request};
use crate::why::graph::Timeline;
use crate::why::interval::Interval;
use crate::why::protocols::Protocol;
use crate::why::variety::Variety;

/// A row of sent requests is known to be the served one's if it leaves no more than this part of it
/// uncovered at either end. Otherwise they only happened meanwhile.
const ADJACENT_PART: u64 = 10;
const HANDSHAKE_THRESHOLDS: u64 = 10;
/// A loop that is held up has few spans meanwhile.
pub(super) const BUSY_REACH: usize = 32;

impl<'a> Walk<'a> {
    pub fn served(&mut self, request: &Request, within: Interval) {
        for (part, diagnosis) in self.divide(request, within) {
            if diagnosis.is_none() {
                self.in_threads(request, part);
            } else if let Some(reader) = self.graph.find(request.opened_by.tid) {
                let hop = self.bare_hop(reader, Label::Stall(Cause::Network), part);
                self.give(Hop { diagnosis, serving: None, is_queue: false, ..hop });
            }
        }
    }

    fn in_threads(&mut self, request: &Request, within: Interval) {
        let outer = (self.serving.replace(request.name.clone()), self.is_queue);
        let outer_socket = self.socket.replace(request.route.socket);
        let outer_opened = self.opened.replace(request.opened);
        self.is_queue = false;
        self.handling(request, Interval::new(request.opened, request.span.end).within(within));
        self.is_queue = true;
        if let Some(reader) = self.graph.find(request.opened_by.tid) {
            let outer = self.reader.replace(reader.key);
            self.thread(reader, Interval::new(request.span.start, request.opened).within(within));
            self.reader = outer;
        }
        (self.serving, self.is_queue) = outer;
        (self.socket, self.opened) = (outer_socket, outer_opened);
    }

    /// Walks a request that was sent, as a piece of work of its own.
    pub fn sent(&mut self, request: &Arc<Request>) {
        self.call(request, request.span, false);
    }

    fn handling(&mut self, request: &Request, within: Interval) {
        let graph = self.graph;
        let calls = graph.calls.sent_for(request);
        let slack = request.duration() / ADJACENT_PART;
        let is_adjacent =
            calls.first().is_some_and(|it| it.span.start.since(request.opened) < slack)
                || calls.last().is_some_and(|it| request.span.end.since(it.span.end) < slack);
        let is_adjacent = is_adjacent && calls[0].id != Request::UNPAIRED;
        let (mut cursor, mut actor) = (request.span.end, request.answered_by);
        let mut later: Option<&Arc<Request>> = None;
        for call in calls.iter().rev() {
            self.steps = self.steps.saturating_sub(1);
            let after = Interval::new(call.span.end, cursor);
            if later.is_some_and(|it| it.is_like(call)) && after.nanoseconds() < self.threshold {
                let with_pause = Interval::new(call.span.start, cursor).within(within);
                self.trip_of_sender(call, with_pause, !is_adjacent);
            } else {
                let reader = call.answered_by.unwrap_or(call.opened_by);
                let outer = self.last_reply.replace(call.clone());
                self.between(reader, actor, after.within(within));
                self.last_reply = outer;
                self.call(call, within, !is_adjacent);
            }
            cursor = call.span.start;
            actor = Some(call.opened_by);
            later = Some(call);
        }
        let before = Interval::new(request.opened, cursor).within(within);
        match calls.first().and_then(|call| self.in_pool(call, before)) {
            Some(hop) => self.give(hop),
            None => self.between(request.opened_by, actor, before),
        }
    }

    /// Back from the writer, until the reader had handed the work on.
    pub(super) fn along_threads(
        &mut self,
        reader: Thread,
        writer: Option<Thread>,
        within: Interval,
    ) {
        let Some(reader) = self.graph.find(reader.tid).filter(|_| !within.is_empty()) else {
            return;
        };
        let writer = writer.and_then(|writer| self.graph.find(writer.tid)).unwrap_or(reader);
        let mut handed_on = within.start;
        if reader.multiplexes || writer.key != reader.key {
            handed_on = busy_until(reader, within);
        }
        let reached = self.thread(writer, Interval::new(handed_on, within.end));
        // The writer may have been made, or given the work, by a thread that is not followed.
        let rest = if writer.key == reader.key { handed_on } else { reached.min(handed_on) };
        let is_reply = self.opened.is_some_and(|opened| within.start > opened);
        let outer = std::mem::replace(&mut self.has_read_reply, is_reply);
        self.thread(reader, Interval::new(within.start, rest));
        self.has_read_reply = outer;
    }

    /// A sent request, and the time that its reply then waited to be read.
    fn call(&mut self, request: &Arc<Request>, within: Interval, is_inferred: bool) {
        let unread = Interval::new(request.arrived, request.span.end);
        let reader = request.answered_by.and_then(|reader| self.graph.find(reader.tid));
        let mut awaited = request.span;
        if let Some(reader) = reader.filter(|it| is_inferred && self.was_held_up(it, awaited)) {
            self.thread(reader, awaited.within(within));
            return;
        }
        if let Some(reader) = reader.filter(|_| unread.nanoseconds() >= self.threshold / 2) {
            let outer = std::mem::replace(&mut self.is_queue, true);
            self.thread(reader, unread.within(within));
            self.is_queue = outer;
            awaited.end = request.arrived;
        }
        let sender = self.graph.find(request.opened_by.tid);
        let own = sender.and_then(|it| Some((it, self.held_by_sender(it, request)?)));
        awaited.start = own.map_or(awaited.start, |(_, until)| until);
        self.trip_of_sender(request, awaited.within(within), is_inferred);
        if let Some((sender, until)) = own {
            let outer = self.is_queue;
            self.is_queue |= sender.multiplexes;
            self.thread(sender, Interval::new(request.span.start, until).within(within));
            self.is_queue = outer;
        }
    }

    /// Whether an event loop spent most of a time in long spans of its own, and not in waiting.
    pub(super) fn was_held_up(&self, line: &Timeline, during: Interval) -> bool {
        let waits = line.waits_after(during.start).take_while(|it| it.span.start < during.end);
        let own = waits.take(BUSY_REACH).filter(|it| it.example.is_some() && !it.is_for_events());
        self.graph.is_event_loop(line)
            && own.map(|it| it.span.within(during).nanoseconds()).sum::<u64>()
                > during.nanoseconds() / 2
    }

    /// Until when a request was not yet sent in full, for its sender's reasons: it paused, or it is an
    /// event loop that had other work once it had begun to connect.
    fn held_by_sender(&self, sender: &Timeline, request: &Request) -> Option<Time> {
        let connecting = Interval::new(request.span.start, request.opened);
        if sender.multiplexes {
            let is_long = connecting.nanoseconds() >= self.threshold;
            let waits = sender.waits_after(connecting.start);
            let polls =
                waits.take_while(|it| it.span.start < connecting.end).filter(|it| it.is_poll());
            let free = polls.map(|it| it.asleep.within(connecting).nanoseconds());
            (is_long && free.sum::<u64>() < connecting.nanoseconds() / 2).then_some(request.opened)
        } else {
            (request.resumed > request.opened).then_some(request.resumed)
        }
    }

    fn trip_of_sender(&mut self, request: &Arc<Request>, awaited: Interval, is_inferred: bool) {
        let Some(sender) = self.graph.find(request.opened_by.tid) else { return };
        let waited = sender.wait_before(request.arrived).map(|(_, wait)| wait);
        let waited = waited.filter(|it| it.reply.as_ref().is_some_and(|it| it.id == request.id));
        let hop = match waited {
            Some(wait) => self.hop(sender, wait, awaited),
            None => self.bare_hop(sender, Label::Stall(Cause::Reply), awaited),
        };
        self.round_trip(
            Hop { is_inferred, serving: self.serving.clone(), ..hop },
            request,
            awaited,
        );
    }

    /// Gives the network its part, and goes into the server for the rest.
    pub(super) fn round_trip(&mut self, hop: Hop, request: &Arc<Request>, awaited: Interval) {
        let hop = Hop { label: Label::Stall(Cause::Reply), request: Some(request.clone()), ..hop };
        for (part, diagnosis) in self.divide(request, awaited) {
            let hop = Hop { start: part.start, total_ns: part.nanoseconds(), ..hop.clone() };
            match diagnosis {
                Some(it) if it.cause.row().gathers_as == Some(Cause::Connect) => self.give(Hop {
                    label: Label::Stall(Cause::Connect),
                    diagnosis: Some(it),
                    ..hop
                }),
                Some(_) => self.give(Hop { diagnosis, ..hop }),
                None if let Some(blocked) = tcp::of_blocked_connection(request) => {
                    self.give(Hop { diagnosis: Some(blocked), ..hop })
                }
                None => {
                    let limit = self.threshold.saturating_mul(HANDSHAKE_THRESHOLDS);
                    let diagnosis = tcp::of_handshake(request, limit);
                    self.in_server(Hop { diagnosis, ..hop }, request, part);
                }
            }
        }
    }

    /// Cuts an interval into the parts in which the network held a request up, and those between.
    fn divide(
        &self,
        request: &Request,
        within: Interval,
    ) -> Vec<(Interval, Option<Arc<Diagnosis>>)> {
        let (mut parts, mut rest) = (Vec::new(), within);
        let delays = self.graph.network.of_request(request);
        for (span, diagnosis) in delays.into_iter().chain(self.dropped_query(request)) {
            let held = span.within(rest);
            if !held.is_empty() {
                parts.push((Interval::new(rest.start, held.start), None));
                parts.push((held, Some(diagnosis)));
                rest.start = held.end;
            }
        }
        parts.push((rest, None));
        parts.retain(|(part, _)| !part.is_empty());
        parts
    }

    /// A server of DNS that went back to waiting on its socket until the query came again had dropped it.
    fn dropped_query(&self, request: &Request) -> Option<(Interval, Arc<Diagnosis>)> {
        request.query.resent.filter(|_| request.direction == Direction::Served)?;
        let (span, diagnosis) = dns::of_loss(request)?;
        let reader = self.graph.find(request.opened_by.tid).filter(|line| !line.multiplexes)?;
        let socket = reader.wait_before(span.middle())?.1.example.as_ref()?.socket;
        (socket == Some(request.route.socket)).then_some((span, diagnosis))
    }

    /// Goes into the server, if that is traced and took long.
    fn in_server(&mut self, hop: Hop, request: &Request, awaited: Interval) {
        let outside = match request.protocol {
            Protocol::Dns if request.duration() >= self.threshold => dns::of_slow_answer(request),
            _ => self.graph.network.closed_window(request).or_else(|| tcp::of_round_trip(request)),
        };
        let before = self.given;
        if outside.as_ref().is_none_or(|it| it.cause != KnownCause::RoundTrip) {
            self.chain.push(hop.clone());
            match self.graph.calls.far_end(request) {
                Some(far_end) => self.served(far_end, awaited),
                None if request.duration() < self.threshold / 2 => {
                    self.served_quickly(request, awaited)
                }
                None => self.served_from_midway(request, awaited),
            }
            self.chain.pop();
        }
        // The rest is the way there and back, and what the server does not explain.
        let explained = self.given - before;
        let is_most = explained == 0 && awaited.nanoseconds() >= request.duration() / 2;
        let stopped = || {
            let (calls, socket) = (&self.graph.calls, request.route.socket);
            let server = calls.server_of(socket).filter(|_| calls.has_stopped_server(socket));
            let is_slow = request.duration() >= self.threshold;
            server.filter(|_| is_slow && request.answered_by.is_none()).map(tcp::of_stopped_server)
        };
        let diagnosis = outside.or_else(stopped).filter(|_| is_most).or(hop.diagnosis.clone());
        self.give(Hop { total_ns: hop.total_ns.saturating_sub(explained), diagnosis, ..hop });
    }

    /// A server keeps no quick request. If its first thread has one connection or is an event loop, whatever held
    /// that up meanwhile held up the request.
    fn served_quickly(&mut self, request: &Request, awaited: Interval) {
        let graph = self.graph;
        let server = graph.calls.server_of(request.route.socket).and_then(|it| graph.find(it.tid));
        let has_it =
            |line: &&Timeline| matches!(line.clients, Variety::One(_)) || graph.is_event_loop(line);
        if let Some(line) = server.filter(has_it).filter(|_| !self.is_in_quick_request) {
            self.is_in_quick_request = true;
            self.thread(line, awaited);
            self.is_in_quick_request = false;
        }
    }

    /// A server is traced from its first slow request on, and has read that by then. It is walked back
    /// from the reply. With no reply, only a server of one thread is known to be busy with it.
    fn served_from_midway(&mut self, request: &Request, awaited: Interval) {
        let graph = self.graph;
        let alone = || {
            let line = graph.find(graph.calls.server_of(request.route.socket)?.tid)?;
            let is_alone = graph.process(line).is_some_and(|process| !process.has_had_threads);
            let is_unseen = line.since > request.opened && request.answered_by.is_none();
            (is_alone && is_unseen).then_some((line, awaited.end))
        };
        let replied = graph.calls.reply_to(request);
        let replied = replied.and_then(|(thread, time)| Some((graph.find(thread.tid)?, time)));
        let Some((line, until)) = replied.or_else(alone) else { return };
        let outer =
            (self.serving.replace(request.name.clone()), std::mem::take(&mut self.is_queue));
        self.thread(line, Interval::new(awaited.start, until).within(awaited));
        (self.serving, self.is_queue) = outer;
    }
}

/// Until when a thread that has read a message went on with it: until it waited for events, or turned to
/// another. If neither has been reported, it may be waiting still.
fn busy_until(line: &Timeline, within: Interval) -> Time {
    let mut until = within.start;
    let turned = line.next_change_after(within.start).map_or(within.end, |it| it.min(within.end));
    for wait in line.waits_after(within.start) {
        if wait.is_for_events() || wait.span.start >= turned {
            return wait.span.start.min(turned).max(within.start);
        }
        until = wait.span.end.min(turned);
    }
    if turned < within.end { turned } else { until }
}
