//! What one thread did, in time order. Between its waits it ran.

use std::collections::VecDeque;
use std::sync::Arc;

use tracer_ebpf::uring::opcode_of;

use super::brief_waits::BriefWaits;
use super::wait::{EndedBy, ThreadKey, Wait};
use crate::base::ids::Time;
use crate::format::payload::Placement;
use crate::syscall::capture::Abi;
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Hot, Thread};
use crate::why::cause::{Idle, Label};
use crate::why::checks::Check;
use crate::why::diagnosis::Diagnosis;
use crate::why::exchanges::{Request, Route};
use crate::why::interval::Interval;
use crate::why::variety::Variety;

/// A loop that has had this many waits of other kinds since it read a request is still at that.
const POLL_REACH: usize = 64;
/// A thread goes from a wait to its read, or on to the next wait, within this long.
pub(super) const AT_ONCE_NS: u64 = 1_000_000;
const COUNT_STEP_NS: u64 = 20_000_000;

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
    /// The threads and processes that it has created and that have ended, in the order of that.
    ended_created: VecDeque<(Time, ThreadKey)>,
    /// Its id in its own pid namespace.
    pub inner_tid: u32,
    /// It works for many requests at once, as an event loop or a scheduler of tasks does.
    pub multiplexes: bool,
    has_epolled: bool,
    /// It has read a request, or written a reply.
    pub serves: bool,
    /// When it read its first.
    pub first_served: Option<Time>,
    /// The sockets on which it has read them, or replied.
    pub clients: Variety<u32>,
    /// Steps of time, each with the number of requests that it had read by the end of that.
    requests_read: VecDeque<(Time, u64)>,
    pub waits: VecDeque<Wait>,
    pub brief_waits: BriefWaits,
    pub samples: VecDeque<Sample>,
    /// Each change of the request that it works for.
    serving: VecDeque<(Time, Option<Arc<str>>)>,
    /// The messages that it has read which answered no request.
    pub(super) messages: VecDeque<(Time, Arc<Route>)>,
    /// Of the request that it read last.
    pub last_request: u64,
    pub last_socket: u32,
    /// The request whose reply it read last.
    pub last_sent: Option<Arc<Request>>,
    pub last_name: Option<Arc<str>>,
    /// What it has last looked at between two sleeps, and what since the last.
    pub check: Option<Check>,
    new_check: Option<(Time, Check)>,
    /// The last that it made between two waits for a child.
    check_before_child: Option<Check>,
    pub placement: Option<Placement>,
    thinned: Thinned,
}

/// The part of a timeline that has lost its short waits to the limit on memory.
#[derive(Clone, Copy, Default)]
struct Thinned {
    until: Time,
    /// The time between the waits that are left, and the part of it in which the thread did not run.
    between_ns: u64,
    off_cpu_ns: u64,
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
            ended_created: VecDeque::new(),
            inner_tid: thread.tid.0,
            multiplexes: false,
            has_epolled: false,
            serves: false,
            first_served: None,
            requests_read: VecDeque::new(),
            clients: Variety::None,
            waits: VecDeque::new(),
            brief_waits: BriefWaits::default(),
            samples: VecDeque::new(),
            serving: VecDeque::new(),
            messages: VecDeque::new(),
            last_request: 0,
            last_socket: 0,
            last_sent: None,
            last_name: None,
            check: None,
            new_check: None,
            check_before_child: None,
            placement: None,
            thinned: Thinned::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.waits.len()
            + self.brief_waits.len()
            + self.samples.len()
            + self.serving.len()
            + self.requests_read.len()
            + self.messages.len()
    }

    /// Takes the place of what it covers: the same call while it was stuck, or the sleeps of a loop.
    pub fn add(&mut self, mut wait: Wait) {
        let kind = wait
            .call
            .filter(|(_, it)| opcode_of(*it).is_none())
            .map(|(abi, it)| call_kind(abi, it));
        self.has_epolled |= kind == Some(CallKind::Epolls);
        wait.blocks_loop = self.has_epolled
            && (wait.example.is_none() || wait.label.is_stall())
            && matches!(kind, Some(CallKind::Receives(_) | CallKind::Polls | CallKind::Connects));
        if wait.label == Label::Idle(Idle::Sleep)
            && let Some((made, check)) = self.new_check.take()
            && wait.span.start.since(made) < wait.span.nanoseconds()
        {
            self.check = Some(check);
        } else if wait.label == Label::Idle(Idle::Child)
            && wait.example.is_some()
            && let Some((_, check)) = self.new_check.take()
            // A shell looks at much else, such as the places where a command may be.
            && self.check_before_child.replace(check.clone()).as_ref() == Some(&check)
            && check.rank != 0
        {
            self.check = Some(check);
        }
        while let Some(covered) = self.waits.pop_back_if(|it| it.span.start >= wait.span.start) {
            // An io_uring reads a reply inside the wait for it, so before that is reported.
            let reply = covered.reply.filter(|it| {
                wait.may_be_for_a_socket() && wait.asleep.end.since(it.arrived) <= AT_ONCE_NS
            });
            wait.reply = wait.reply.into_iter().chain(reply).max_by_key(|it| it.duration());
        }
        // Reads that follow one another closely have no turns.
        let is_like =
            |it: &&Wait| (it.call, it.resource, it.label) == (wait.call, wait.resource, wait.label);
        let like = self.waits.back().filter(is_like).filter(|_| wait.example.is_none());
        let like =
            like.filter(|it| it.reply.is_none() && wait.span.start.since(it.span.end) < AT_ONCE_NS);
        wait.remote = like.and_then(|it| it.remote);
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

    pub fn add_brief_waits(&mut self, sum: Wait) {
        let first = self.waits.partition_point(|wait| wait.span.end <= sum.span.start);
        self.brief_waits.add(sum, self.waits.range(first..));
    }

    pub fn note_end_of_created(&mut self, time: Time, created: ThreadKey) {
        self.ended_created.push_back((time, created));
    }

    pub fn created_ending_in(&self, span: Interval) -> impl Iterator<Item = ThreadKey> {
        let first = self.ended_created.partition_point(|(time, _)| *time < span.start);
        self.ended_created.range(first..).take_while(move |it| it.0 <= span.end).map(|it| it.1)
    }

    /// The last wait that began before this time, with its place.
    pub fn wait_before(&self, time: Time) -> Option<(usize, &Wait)> {
        let index = self.waits.partition_point(|wait| wait.span.start < time).checked_sub(1)?;
        Some((index, &self.waits[index]))
    }

    pub fn waits_after(&self, time: Time) -> impl Iterator<Item = &Wait> {
        self.waits.range(self.waits.partition_point(|wait| wait.span.end <= time)..)
    }

    /// Of those between two sleeps, the first that says most is kept.
    pub fn add_check(&mut self, time: Time, check: Check) {
        if self.new_check.as_ref().is_none_or(|(_, known)| check.rank > known.rank) {
            self.new_check = Some((time, check));
        }
    }

    pub fn count_request(&mut self, time: Time) {
        self.first_served.get_or_insert(time);
        match self.requests_read.back_mut() {
            Some((since, count)) if time.since(*since) < COUNT_STEP_NS => *count += 1,
            last => {
                let count = last.map_or(0, |(_, count)| *count) + 1;
                self.requests_read.push_back((time, count));
            }
        }
    }

    /// With those of the steps that it begins and ends in.
    pub fn requests_read_in(&self, span: Interval) -> u64 {
        let before = |time: Time| {
            let steps = self.requests_read.partition_point(|(since, _)| *since <= time);
            steps.checked_sub(1).map_or(0, |last| self.requests_read[last].1)
        };
        before(span.end) - before(Time(span.start.0.saturating_sub(COUNT_STEP_NS)))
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

    /// The thread answers a request. If it has not slept since it read a later one, it had turned from that
    /// one back to this. A scheduler of tasks does so at once. When an event loop did is not known.
    pub fn take_over(&mut self, request: &Request, has_tasks: bool) {
        let Some((since, Some(name))) = self.serving.back() else { return };
        // One that was read between two of another name has no entry of its own.
        let since = (*since).max(request.opened);
        if *name != request.name && !self.waits_after(since).any(Wait::is_for_events) {
            self.serving.pop_back_if(|last| last.0 == since);
            self.serving.push_back((since, has_tasks.then(|| request.name.clone())));
        }
    }

    pub fn serving_at(&self, time: Time) -> Option<&Arc<str>> {
        let index = self.serving.partition_point(|(since, _)| *since <= time).checked_sub(1)?;
        self.serving[index].1.as_ref()
    }

    /// The same, unless an event loop has waited since it read that request, and may now be at any.
    pub fn at_work_on(&self, time: Time) -> Option<&Arc<str>> {
        let index = self.serving.partition_point(|(since, _)| *since <= time).checked_sub(1)?;
        let (since, name) = &self.serving[index];
        let mut waits =
            self.waits_after(*since).take(POLL_REACH).take_while(|it| it.span.end <= time);
        name.as_ref().filter(|_| {
            !self.multiplexes || !waits.any(|it| it.may_be_for_a_socket() && !it.blocks_loop)
        })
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
        self.brief_waits.forget_before(time);
        self.messages.drain(..self.messages.partition_point(|it| it.0 < time));
        self.ended_created.drain(..self.ended_created.partition_point(|it| it.0 < time));
        let old = self.requests_read.partition_point(|(since, _)| *since < time);
        self.requests_read.drain(..old.saturating_sub(1));
        let old = self.serving.partition_point(|(since, _)| *since < time);
        self.serving.drain(..old.saturating_sub(1));
    }

    /// Drops the short waits before `time` that lead to no other thread, and keeps only their sum.
    pub fn thin_out_before(&mut self, time: Time) {
        let thinned = &mut self.thinned;
        let added =
            Interval::new(thinned.until.max(self.since), self.ended.unwrap_or(time).min(time));
        let mut kept_ns = 0;
        self.waits.retain(|wait| {
            let is_kept = wait.span.end >= time
                || wait.example.is_some()
                || matches!(wait.ended_by, EndedBy::Thread(_));
            match is_kept {
                true => kept_ns += wait.span.within(added).nanoseconds(),
                false => thinned.off_cpu_ns += wait.asleep.nanoseconds() + wait.runqueue,
            }
            is_kept
        });
        thinned.off_cpu_ns =
            thinned.off_cpu_ns.saturating_add(self.brief_waits.forget_before(time));
        thinned.between_ns += added.nanoseconds().saturating_sub(kept_ns);
        thinned.until = thinned.until.max(time);
        self.samples.drain(..self.samples.partition_point(|sample| sample.time < time));
    }

    /// A stretch between two waits, less its share of those that were dropped.
    pub fn running_part(&self, stretch: Interval) -> Interval {
        let Thinned { until, between_ns, off_cpu_ns } = self.thinned;
        let old = Interval::new(stretch.start, until.min(stretch.end)).nanoseconds();
        let share = (off_cpu_ns as f64 / between_ns.max(1) as f64).min(1.0);
        Interval::new(Time(stretch.start.0 + (old as f64 * share) as u64), stretch.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Times;

    #[test]
    fn sleeps_that_are_dropped_do_not_pass_for_running() {
        let between = |start, end| Interval::new(Time(start), Time(end));
        let mut line = Timeline::new(ThreadKey(1), Thread::default(), ThreadKey(1), Time(0));
        for start in (0..2000).step_by(100) {
            let times = Times { sleeping: 75, ..Times::default() };
            line.add(Wait::new(between(start, start + 75), &times, None, Label::Idle(Idle::Sleep)));
        }
        assert_eq!(line.running_part(between(75, 100)), between(75, 100));
        line.thin_out_before(Time(500));
        line.thin_out_before(Time(1000));
        assert_eq!(line.waits.len(), 10);
        assert_eq!(line.running_part(between(0, 1000)).nanoseconds(), 250);
        assert_eq!(line.running_part(between(1075, 1100)), between(1075, 1100));
    }
}
