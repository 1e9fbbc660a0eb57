//! Ties a thread's waits to what it then read from its sockets.

use std::net::SocketAddr;
use std::sync::Arc;

use super::timeline::{AT_ONCE_NS, Timeline};
use super::wait::{EndedBy, Wait};
use crate::base::ids::Time;
use crate::trace::Times;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::exchanges::{Request, Route};
use crate::why::interval::Interval;

/// How many waits back a reply is looked for, at most.
const REPLY_REACH: usize = 64;
/// The arrival of a reply is known to within a tick of the kernel's clock.
const UNHEEDED_NS: u64 = 12_000_000;
/// In a denser flow, some message comes as any wait ends.
const SILENCE_NS: u64 = 5_000_000;

impl Timeline {
    /// The thread has read the reply to a request, so its last waits were for that. One that was too
    /// short to be reported, which is under `floor`, is added.
    pub fn add_reply(&mut self, request: &Arc<Request>, floor: u64, may_add: bool) {
        let (mut asked, read) = (request.span.start, request.span.end);
        if request.resumed > request.opened && !self.multiplexes {
            self.note_pauses_in(request);
            asked = request.resumed;
        }
        if request.answered_by.is_none() && self.note_vain_waits(request, asked) {
            return;
        }
        let mut is_covered = false;
        for wait in self.waits.iter_mut().rev().take(REPLY_REACH) {
            if wait.span.end <= asked || (!wait.asleep.is_empty() && !wait.may_be_for_a_socket()) {
                break;
            }
            // A wait that began with the reply already there was for something else. So was one that went on.
            if wait.asleep.is_empty()
                || wait.asleep.start > request.arrived
                || wait.asleep.end.min(read).since(request.arrived) > UNHEEDED_NS
            {
                continue;
            }
            let is_last = wait.span.end >= Time(request.arrived.0.saturating_sub(floor));
            let is_better = |other: &Arc<Request>| other.duration() < request.duration();
            if (is_last || is_covered) && wait.reply.as_ref().is_none_or(is_better) {
                wait.reply = Some(request.clone());
            }
            is_covered |= is_last;
            if !is_covered {
                break;
            }
        }
        let last_end = self.waits.back().map_or(Time(0), |last| last.span.end);
        let start = asked.max(last_end).max(Time(read.0.saturating_sub(floor)));
        if !is_covered && may_add && start < read {
            let span = Interval::new(start, read);
            let times = Times { sleeping: span.nanoseconds(), ..Times::default() };
            let wait = Wait::new(span, &times, None, Label::Stall(Cause::Reply));
            let blocks_loop = self.is_blocked_by(request);
            self.waits.push_back(Wait { reply: Some(request.clone()), blocks_loop, ..wait });
        } else if !is_covered
            && let Some(last) = self.waits.back_mut()
            && last.span.end > asked
            && (last.asleep.is_empty() || (last.example.is_none() && last.span.end == read))
        {
            // It lost its CPU until the reply was there.
            last.reply.get_or_insert_with(|| request.clone());
        }
    }

    /// Whether an event loop has waited for this request alone.
    pub fn is_blocked_by(&self, request: &Request) -> bool {
        let is_for_it = |wait: &Wait| wait.reply.as_ref().is_some_and(|it| it.id == request.id);
        let waits = self.waits.iter().rev().take(REPLY_REACH);
        waits
            .take_while(|it| it.span.end > request.opened)
            .any(|it| it.blocks_loop && is_for_it(it))
    }

    /// A request without a reply ends as its socket is closed, which may be long after its sender gave up.
    /// Returns whether that had waited on the socket.
    fn note_vain_waits(&mut self, request: &Arc<Request>, asked: Time) -> bool {
        let is_on_it = |wait: &&mut Wait| {
            wait.label == Label::Stall(Cause::Reply)
                && wait.example.as_ref().is_some_and(|it| it.socket == Some(request.route.socket))
        };
        let waits = self.waits.iter_mut().rev().take(REPLY_REACH);
        let mut has_waited = false;
        for wait in waits.take_while(|it| it.span.end > asked).filter(is_on_it) {
            wait.reply.get_or_insert_with(|| request.clone());
            has_waited = true;
        }
        has_waited
    }

    /// No reply is due while a part of the request is yet to be sent, so a wait for one that ran out was
    /// the sender's own choice.
    fn note_pauses_in(&mut self, request: &Arc<Request>) {
        let waits = self.waits.iter_mut().rev().take(REPLY_REACH);
        for wait in waits.take_while(|it| it.span.start >= request.opened) {
            if wait.span.end <= request.resumed
                && wait.ended_by == EndedBy::Timer
                && let Some(example) = &mut wait.example
            {
                Arc::make_mut(example).amid = Some(request.clone());
                if wait.label == Label::Stall(Cause::Reply) {
                    wait.label = Label::Idle(Idle::Timeout);
                }
            }
        }
    }

    /// A client has read from a socket at this time. A wait that had just ended was for that.
    pub fn add_read(&mut self, time: Time, remote: SocketAddr, floor: u64) {
        let is_for_it =
            |it: &&mut Wait| it.may_be_for_a_socket() && time.since(it.span.end) < floor;
        if let Some(wait) = self.waits.back_mut().filter(is_for_it) {
            wait.remote = Some(remote);
        }
    }

    pub fn add_message(&mut self, time: Time, route: &Arc<Route>) {
        if self.messages.back().is_none_or(|(last, _)| time.since(*last) >= AT_ONCE_NS / 2) {
            self.messages.push_back((time, route.clone()));
        }
    }

    /// Where one came from that it read as its waiting ended, unless they came too often to mean anything.
    pub fn message_after(&self, waiting: Interval, end: Time) -> Option<&Arc<Route>> {
        let place = |time| self.messages.partition_point(|(read, _)| *read < time);
        let (read, route) = self.messages.get(place(Time(end.0.saturating_sub(AT_ONCE_NS / 2))))?;
        let meanwhile = (place(end) - place(waiting.start)) as u64;
        (read.since(end) < AT_ONCE_NS && meanwhile * SILENCE_NS < waiting.nanoseconds())
            .then_some(route)
    }
}
