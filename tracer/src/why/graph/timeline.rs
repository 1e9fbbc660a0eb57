//! What one thread did, in time order. Between its waits it ran.

use std::collections::VecDeque;
use std::sync::Arc;

use super::wait::{EndedBy, ThreadKey, Wait};
use crate::base::ids::Time;
use crate::syscall::capture::Abi;
use crate::trace::{Hot, Thread, Times};
use crate::why::cause::{Cause, Label};
use crate::why::diagnosis::Diagnosis;
use crate::why::exchanges::Request;
use crate::why::interval::Interval;
use crate::why::variety::Variety;

/// How many waits back a reply is looked for, at most.
const REPLY_REACH: usize = 64;

pub struct Timeline {
    pub key: ThreadKey,
    pub thread: Thread,
    /// The first thread of its process that was seen.
    pub process: ThreadKey,
    /// Nothing is known of it before this time.
    pub since: Time,
    /// If it was born at `since`.
    pub creator: Option<ThreadKey>,
    pub ended: Option<Time>,
    /// Its id in its own pid namespace.
    pub inner_tid: u32,
    /// It works for many requests at once, as an event loop or a scheduler of tasks does.
    pub multiplexes: bool,
    /// It has read a request, or written a reply.
    pub serves: bool,
    /// The sockets on which it has done so.
    pub clients: Variety<u32>,
    pub waits: VecDeque<Wait>,
    pub samples: VecDeque<Sample>,
    /// Each change of the request that it works for.
    serving: VecDeque<(Time, Option<Arc<str>>)>,
    /// Of the request that it read last.
    pub last_request: u64,
    pub last_socket: u32,
    /// The request whose reply it read last.
    pub last_sent: Option<Arc<Request>>,
    pub last_name: Option<Arc<str>>,
}

/// Where a clock's tick found the thread running, in a short span.
#[derive(Clone)]
pub struct Sample {
    pub time: Time,
    pub call: Option<(Abi, u32)>,
    pub hot: Hot,
    pub diagnosis: Option<Arc<Diagnosis>>,
}

impl Timeline {
    pub fn new(key: ThreadKey, thread: Thread, process: ThreadKey, since: Time) -> Self {
        Self {
            key,
            thread,
            process,
            since,
            creator: None,
            ended: None,
            inner_tid: thread.tid.0,
            multiplexes: false,
            serves: false,
            clients: Variety::None,
            waits: VecDeque::new(),
            samples: VecDeque::new(),
            serving: VecDeque::new(),
            last_request: 0,
            last_socket: 0,
            last_sent: None,
            last_name: None,
        }
    }

    pub fn len(&self) -> usize {
        self.waits.len() + self.samples.len() + self.serving.len()
    }

    /// Takes the place of what it covers: the same call while it was stuck, or the sleeps of a loop.
    pub fn add(&mut self, mut wait: Wait) {
        while self.waits.pop_back_if(|last| last.span.start >= wait.span.start).is_some() {}
        if let Some(last) = self.waits.back_mut() {
            if last.span.end == Time::MAX {
                // The record of its end was lost.
                last.span.end = wait.span.start;
                last.asleep.end = wait.span.start;
            }
            wait.span.start = wait.span.start.max(last.span.end).min(wait.span.end);
            wait.asleep = wait.asleep.within(wait.span);
        }
        self.waits.push_back(wait);
    }

    /// The last wait that began before this time, with its place.
    pub fn wait_before(&self, time: Time) -> Option<(usize, &Wait)> {
        let index = self.waits.partition_point(|wait| wait.span.start < time).checked_sub(1)?;
        Some((index, &self.waits[index]))
    }

    pub fn waits_after(&self, time: Time) -> impl Iterator<Item = &Wait> {
        self.waits.range(self.waits.partition_point(|wait| wait.span.end <= time)..)
    }

    /// The thread has read the reply to a request, so its last waits were for that. One that was too
    /// short to be reported, which is under `floor`, is added.
    pub fn add_reply(&mut self, request: &Arc<Request>, floor: u64, may_add: bool) {
        let (asked, read) = (request.span.start, request.span.end);
        let mut is_covered = false;
        for wait in self.waits.iter_mut().rev().take(REPLY_REACH) {
            if wait.span.end <= asked || (!wait.asleep.is_empty() && !wait.may_be_for_a_socket()) {
                break;
            }
            // A wait that began with the reply already there was for something else.
            if wait.asleep.is_empty() || wait.asleep.start > request.arrived {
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
            self.waits.push_back(Wait { reply: Some(request.clone()), ..wait });
        } else if !is_covered
            && let Some(last) = self.waits.back_mut()
            && last.span.end > asked
            && (last.asleep.is_empty() || (last.example.is_none() && last.span.end == read))
        {
            // It lost its CPU until the reply was there.
            last.reply.get_or_insert_with(|| request.clone());
        }
    }

    pub fn serve(&mut self, time: Time, name: Option<Arc<str>>, floor: u64) {
        // What it served for a moment cannot have held anything up.
        if self.serving.back().is_some_and(|(since, _)| time.since(*since) < floor) {
            self.serving.pop_back();
        }
        if self.serving.back().map_or(&None, |(_, last)| last) != &name {
            self.serving.push_back((time, name));
        }
    }

    /// The thread answers a request. If it has not slept since it read a later one, its scheduler had turned
    /// from that one back to this.
    pub fn take_over(&mut self, request: &Request) {
        let Some(&(since, Some(_))) = self.serving.back().filter(|it| it.0 > request.opened) else {
            return;
        };
        if !self.waits_after(since).any(Wait::is_poll) {
            self.serving.pop_back();
            self.serving.push_back((since, Some(request.name.clone())));
        }
    }

    pub fn serving_at(&self, time: Time) -> Option<&Arc<str>> {
        let index = self.serving.partition_point(|(since, _)| *since <= time).checked_sub(1)?;
        self.serving[index].1.as_ref()
    }

    /// When it next turned to something else.
    pub fn next_change_after(&self, time: Time) -> Option<Time> {
        let index = self.serving.partition_point(|(since, _)| *since <= time);
        self.serving.get(index).map(|(since, _)| *since)
    }

    /// The wait that it is in, or ended in without getting what it wanted.
    pub fn unserved_wait(&self) -> Option<&Wait> {
        self.waits.back().filter(|wait| matches!(wait.ended_by, EndedBy::Nothing(_)))
    }

    pub fn forget_before(&mut self, time: Time) {
        let old = self.waits.partition_point(|wait| wait.span.end < time);
        if let Some(last) = self.waits.drain(..old).next_back() {
            self.since = self.since.max(last.span.end);
            self.creator = None;
        }
        self.samples.drain(..self.samples.partition_point(|sample| sample.time < time));
        let old = self.serving.partition_point(|(since, _)| *since < time);
        self.serving.drain(..old.saturating_sub(1));
    }

    /// Drops the short waits before `time` that lead to no other thread, which then pass for running.
    /// The time stays with the right process.
    pub fn thin_out_before(&mut self, time: Time) {
        self.waits.retain(|wait| {
            wait.span.end >= time
                || wait.example.is_some()
                || matches!(wait.ended_by, EndedBy::Thread(_))
        });
        self.samples.drain(..self.samples.partition_point(|sample| sample.time < time));
    }
}
