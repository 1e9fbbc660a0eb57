//! Puts the threads' spans into the graph, and makes work of those that are never idle.

use std::sync::Arc;

use tracer_ebpf::why::shortest_wait;

use super::Analysis;
use crate::base::ids::Time;
use crate::syscall::capture::Outcome;
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, Gap, ShortWait, Thread, Times, Timing, Why};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::checks::Check;
use crate::why::diagnosis::Diagnosis;
use crate::why::example::Example;
use crate::why::findings::{Shares, culprit_at};
use crate::why::graph::{EndedBy, ThreadKey, Timeline, Wait};
use crate::why::interval::Interval;
use crate::why::labels;
use crate::why::report::{Culprit, Verdict};
use crate::why::retries::Episode;
use crate::why::walk::Hop;

const MAX_NOVELTIES: usize = 4096;

impl Analysis {
    /// A stuck call counts only if it never ends: otherwise its end counts.
    pub(super) fn call(&mut self, call: &Call<'_>, counts: bool, is_peer: bool) -> Option<Verdict> {
        let why = call.why.as_ref()?;
        let label = labels::label(call, why, &mut self.lock_words);
        let mut example = Example::of_call(call, why);
        // It may have ended before its name was read.
        if let Some(process) = example.peer.as_mut().and_then(|peer| peer.process.as_mut())
            && process.comm.as_bytes().is_empty()
        {
            *process = self.graph.find(process.tid).map_or(*process, |line| line.thread);
        }
        if example.is_unserved && label.is_lock() {
            example.lock_holder = self.holder(call, label).or(example.lock_holder);
        }
        let label = self.with_client(label, call.entered, &mut example);
        if matches!(label, Label::Idle(Idle::Sleep | Idle::Timeout)) {
            let sent = self.graph.find(call.thread.tid).and_then(|line| line.last_sent.as_ref());
            let sent = sent.filter(|it| call.entered.since(it.span.end) < self.threshold / 5);
            example.failed = sent.filter(|it| it.failure.is_some()).cloned();
            let sent = sent.filter(|it| it.failure.is_none() && label == Label::Idle(Idle::Sleep));
            example.after = sent.map(|request| request.name.clone());
            example.after_at = sent.filter(|it| it.is_named).and_then(|it| it.route.server.clone());
        }
        example.asked_to_wait = example.socket.and_then(|it| self.exchanges.asked_to_wait(it));
        self.follow_retries(call, &example, label, is_peer);
        self.learn_runtime(&example, call.invocation.args[0]);
        // The kernel side does not know that another thread has taken the connection over.
        let serving = self.graph.find(call.thread.tid).and_then(|it| it.serving_at(call.entered));
        let is_in_request = labels::is_in_request(call, why, label)
            && (serving.is_some() || !self.options.follows_work);
        // A call that is still stuck has had its time on a CPU, or waiting for one, before its sleep.
        let woken = why.woken.or(example.unfinished.then_some(call.exited));
        let wait = Wait {
            ended_by: self.ended_by(&example, label, Interval::new(call.entered, call.exited)),
            call: example.call,
            resource: call.invocation.args[0],
            ..Wait::new(Interval::new(call.entered, call.exited), &why.times, woken, label)
        };
        let mut wait = self.diagnose_call(call, why, &example, wait);
        let is_stall = match wait.label {
            // With the sockets' turns, the requests themselves are the work. One from before the
            // attach was not seen.
            Label::Stall(Cause::Reply) if self.options.follows_work => {
                call.timing == Timing::BeforeAttach || wait.sleep_diagnosis().is_some()
            }
            Label::Idle(_) if is_in_request && !self.options.follows_work => {
                wait.label = Label::Stall(Cause::InRequest);
                true
            }
            label => label.is_stall(),
        };
        let has_asked_to_wait = example.asked_to_wait.is_some();
        wait.example = Some(Arc::new(example));
        let is_in_silence = counts && !is_peer && self.join_silence(call, &wait);
        let is_stall = is_stall && !is_in_silence;
        let idle = match wait.label {
            Label::Idle(reason) if !is_in_request => Some(reason),
            // A scheduler of tasks parks its threads whatever they have read.
            Label::Idle(reason @ Idle::Condition)
                if self.graph.process_with(call.thread.pid).is_some_and(|it| it.moves_tasks) =>
            {
                Some(reason)
            }
            Label::Stall(Cause::Reply) if has_asked_to_wait && !is_in_request && !is_stall => {
                Some(Idle::Input)
            }
            _ => None,
        };
        let lacks_wake =
            call.invocation.outcome != Outcome::Pending && why.lacks_wake(self.threshold);
        let judged = Judged { idle, is_stall, counts, is_peer, lacks_wake };
        Some(self.long_span(call.thread, wait, judged))
    }

    /// Whether the wait is one of a row for a reply whose request was not seen, and so counts with that.
    fn join_silence(&mut self, call: &Call<'_>, wait: &Wait) -> bool {
        let kind = call_kind(call.invocation.abi, call.invocation.number);
        let socket = wait.example.as_ref().and_then(|example| example.socket);
        let (Some(socket), Some(line)) = (socket, self.graph.find(call.thread.tid)) else {
            return false;
        };
        let has_run_out = call.invocation.outcome == Outcome::Returned(0);
        self.options.follows_work
            && wait.label == Label::Stall(Cause::Reply)
            && matches!(kind, CallKind::Polls | CallKind::Selects)
            && wait.sleep_diagnosis().is_none()
            && !self.exchanges.has_met(socket)
            && self.silences.add((line.key, socket), wait, has_run_out)
    }

    pub(super) fn gap(&mut self, gap: &Gap, is_peer: bool) -> Verdict {
        if labels::is_kernel_worker(gap.thread) && !gap.unfinished {
            return self.gap_of_worker(gap);
        }
        let (example, label) = (Example::of_gap(gap), labels::of_gap(gap.thread));
        self.graph.line(gap.thread, gap.since, is_peer);
        self.learn_runtime(&example, 0);
        let wait = Wait {
            ended_by: self.ended_by(&example, label, Interval::new(gap.since, gap.until)),
            example: Some(Arc::new(example)),
            ..Wait::new(Interval::new(gap.since, gap.until), &gap.why.times, gap.why.woken, label)
        }
        .diagnosed(self.diagnostician.of_span(gap.thread.pid, &gap.why));
        self.graph.note_computing(gap.thread.tid);
        let idle = if let Label::Idle(reason) = wait.label { Some(reason) } else { None };
        let lacks_wake = !gap.unfinished && gap.why.lacks_wake(self.threshold);
        let judged = Judged { idle, is_stall: idle.is_none(), counts: true, is_peer, lacks_wake };
        self.long_span(gap.thread, wait, judged)
    }

    fn long_span(&mut self, thread: Thread, mut wait: Wait, judged: Judged) -> Verdict {
        let Judged { idle, is_stall, counts, is_peer, lacks_wake } = judged;
        self.lost_wakes += u64::from(lacks_wake);
        let awake = wait.runqueue.max(wait.runnable().saturating_sub(wait.runqueue));
        let idle_ns = idle.map_or(0, |_| wait.asleep.nanoseconds());
        // A gap is idle only in a thread of the kernel's. That is its whole life, polling included.
        let idle = idle.filter(|_| {
            wait.call.is_none() || awake < self.threshold.min(wait.asleep.nanoseconds())
        });
        if let Some(reason) = idle.filter(|_| counts && !is_peer) {
            wait.idle_ns.set(Some(wait.asleep.nanoseconds()));
            self.works.add_idle(reason, wait.asleep.nanoseconds());
        }
        let mut entry = wait.clone();
        let is_unfinished = wait.example.as_ref().is_some_and(|example| example.unfinished);
        if is_unfinished && entry.asleep.end == entry.span.end {
            // It lasts until its end is reported.
            entry.span.end = Time::MAX;
            entry.asleep.end = Time::MAX;
        }
        let line = self.graph.line(thread, wait.span.start, is_peer);
        line.multiplexes |=
            wait.call.is_some_and(|(abi, it)| call_kind(abi, it) == CallKind::Epolls);
        line.add(entry);
        if wait.span.start < self.unseen_before {
            line.since = line.since.min(wait.span.start);
        }
        let key = line.key;
        self.graph.note_runqueue(thread, if counts { wait.runqueue } else { 0 });
        let is_parked =
            |(abi, it)| matches!(call_kind(abi, it), CallKind::Futex | CallKind::Epolls);
        if wait.call.is_some_and(|call| !is_parked(call))
            && let Some((process, _)) = self.graph.process_mut(thread.tid)
        {
            process.note_blocked(key);
        }
        self.end_job_of_pool(key, &wait);
        self.inherit_request(key, &wait);
        let (Some(example), Some(line), false) =
            (wait.example.take(), self.graph.get(key), is_peer)
        else {
            return Verdict::default();
        };
        wait.example = Some(example.clone());
        if counts {
            // The first half of a threshold has samples of its own.
            let ran = example.why.times.running.saturating_sub(self.threshold / 2);
            self.cpu_ns = self.cpu_ns.saturating_add(ran);
        }
        if !counts && is_stall && example.is_unserved {
            self.stuck.insert(thread.tid, (key, wait.clone()));
        } else {
            self.stuck.remove(&thread.tid);
        }
        let mut shares = Shares::default();
        if counts && is_stall && example.is_unserved {
            self.works.add_unserved(wait.span.end, key, wait.clone());
        } else if counts && idle.is_none() {
            shares = self.works.span(&self.graph, line, &wait, is_stall);
        }
        if !(counts && is_stall) && matches!(wait.ended_by, EndedBy::Thread(_)) {
            shares = self.works.glance(&self.graph, line, &wait);
        }
        let kind = (wait.label, wait.call, thread.comm);
        let is_novel = counts
            && idle.is_none()
            && (self.explained.len() == MAX_NOVELTIES || self.explained.insert(kind));
        let (waker, first_waker) = wakers(&example.why, shares.main_chain());
        Verdict {
            idle,
            idle_ns,
            is_novel,
            lacks_wake,
            peer: example.peer.clone(),
            lock_holder: example.lock_holder,
            waker,
            first_waker,
            diagnosis: main_diagnosis(&wait).cloned(),
        }
    }

    /// Tells a wait for a client's next request from one for the rest of the last.
    fn with_client(&self, label: Label, time: Time, example: &mut Example) -> Label {
        let line = self.graph.find(example.thread.tid);
        let Some(line) = line.filter(|it| Some(it.last_socket) == example.socket) else {
            return label;
        };
        if label != Label::Idle(Idle::NextRequest) {
            label
        } else if line.serving_at(time).is_some() && self.exchanges.has_named_open(line.last_socket)
        {
            Label::Idle(Idle::Upload)
        } else {
            example.after = line.last_name.clone();
            label
        }
    }

    pub(super) fn short_wait(&mut self, short: &ShortWait, is_peer: bool) {
        let label = labels::of_short_wait(short);
        let is_epoll = match short.call.map(|(abi, it)| call_kind(abi, it)) {
            Some(CallKind::Reaps) => {
                self.graph.find(short.thread.tid).is_some_and(|it| it.multiplexes)
            }
            kind => kind == Some(CallKind::Epolls),
        };
        // What another process sends to an event loop is a message, and the turns tell of those.
        let is_shared = |line: &Timeline| !self.graph.has_one_client(line);
        let is_loop = is_epoll && self.graph.find(short.thread.tid).is_none_or(is_shared);
        let waker = short.waker.and_then(|tid| self.graph.find(tid)).filter(|waker| {
            !labels::is_kernel_worker(waker.thread)
                && (!is_loop || waker.thread.pid == short.thread.pid || waker.creator.is_some())
        });
        let ended_by = match waker {
            Some(waker) => EndedBy::Thread(waker.key),
            None if matches!(label, Label::Idle(Idle::Sleep | Idle::Timeout)) => EndedBy::Timer,
            None => EndedBy::Other,
        };
        let span = Interval::new(short.since, short.until);
        let place = (short.thread.pid, short.call, short.until);
        let diagnoses = self.diagnostician.of_short_span(place, &short.times, short.why.as_deref());
        let wait = Wait {
            ended_by,
            call: short.call,
            resource: short.first_argument,
            file: short.file.clone(),
            ..Wait::new(span, &short.times, None, label)
        }
        .diagnosed(diagnoses);
        let line = self.graph.line(short.thread, short.since, is_peer);
        line.multiplexes |= is_epoll;
        if short.is_summed {
            return line.add_brief_waits(wait);
        }
        line.add(wait.clone());
        let key = line.key;
        self.graph.note_runqueue(short.thread, wait.runqueue);
        self.inherit_request(key, &wait);
    }

    /// A long span of a thread of libuv's pool is one job, and the next may be anybody's.
    fn end_job_of_pool(&mut self, worker: ThreadKey, wait: &Wait) {
        let line = self.graph.get(worker).filter(|line| self.graph.is_of_libuv_pool(line));
        if let Some(line) = line.map(|it| it.thread.tid).and_then(|it| self.graph.find_mut(it)) {
            line.serve(wait.span.end, None, 0);
        }
    }

    /// A worker that is woken by a thread with a request goes on to work for that request.
    fn inherit_request(&mut self, worker: ThreadKey, wait: &Wait) {
        let EndedBy::Thread(waker) = wait.ended_by else { return };
        let (Some(waker), Some(line)) = (self.graph.get(waker), self.graph.get(worker)) else {
            return;
        };
        // A worker that reports back has done that job. Its next one may be anybody's.
        if line.serves && !waker.serves {
            let tid = waker.thread.tid;
            let done = self
                .graph
                .find_mut(tid)
                .filter(|it| it.next_change_after(wait.asleep.end).is_none());
            return done.into_iter().for_each(|waker| waker.serve(wait.asleep.end, None, 0));
        }
        let is_handed_work = matches!(wait.label, Label::Idle(Idle::Condition | Idle::Input));
        // The same kind of wait is for the interpreter's lock, if the worker has only just been running.
        if line.serves || !is_handed_work || wait.example.is_none() || !waker.serves {
            return;
        }
        let name = waker.at_work_on(wait.asleep.end).cloned();
        let (tid, floor) = (line.thread.tid, self.floor());
        if let Some(line) = self.graph.find_mut(tid) {
            line.serve(wait.asleep.end, name, floor);
        }
    }

    pub(super) fn short_call(&mut self, call: &Call<'_>, is_peer: bool) {
        let Some(why) = &call.why else { return };
        let (label, example) =
            (labels::label(call, why, &mut self.lock_words), Example::of_call(call, why));
        self.follow_retries(call, &example, label, is_peer);
        self.learn_runtime(&example, call.invocation.args[0]);
        let Times { sleeping, disk, runqueue, .. } = why.times;
        let slept = sleeping.saturating_add(disk);
        if slept != 0
            && slept.saturating_add(runqueue) < shortest_wait(self.threshold)
            && let Some(line) = self.graph.find_mut(call.thread.tid)
        {
            line.brief_waits.add_example(call.exited, &example);
        }
        if let Some(check) = call.is_check.then(|| Check::of(call)).flatten()
            && let Some(line) = self.graph.find_mut(call.thread.tid)
        {
            line.add_check(call.exited, check);
        }
        if call.is_sampled && !is_peer {
            self.sample_short_span(example, why, label);
        }
    }

    pub(super) fn sample_short_span(&mut self, example: Example, why: &Why, label: Label) {
        let diagnoses = self.diagnostician.of_span(example.thread.pid, why);
        let hop = self.hop_of(example);
        self.short.sample_wait_for_cpu(Hop { diagnosis: diagnoses.waiting_for_cpu, ..hop.clone() });
        let label = diagnoses
            .asleep
            .as_ref()
            .map_or(label, |it| label.diagnosed(it.cause.row().is_io, hop.call.is_some()));
        // Of a gap that slept, only its cause tells more than the totals do.
        if hop.call.is_some() || diagnoses.asleep.is_some() {
            self.short.sample_call(Hop { label, diagnosis: diagnoses.asleep, ..hop });
        }
    }

    /// A hop that stands for a span by itself.
    fn hop_of(&self, example: Example) -> Hop {
        let line = self.graph.find(example.thread.tid);
        let process = line.and_then(|line| self.graph.process(line));
        Hop {
            command: process.and_then(|process| process.command_at(Time::MAX)).cloned(),
            serves: line.is_some_and(|line| line.serves),
            call: example.call,
            example: Some(Arc::new(example.clone())),
            ..Hop::new(example.thread, Label::Stall(Cause::CpuWait))
        }
    }

    fn follow_retries(&mut self, call: &Call<'_>, example: &Example, label: Label, is_peer: bool) {
        self.graph.line(call.thread, call.entered, is_peer);
        let (ended, open) = self.retries.follow(call, example, label);
        for (episode, has_ended) in [(ended, true), (open, false)] {
            episode.into_iter().for_each(|episode| self.retry_loop(&episode, has_ended));
        }
    }

    /// The loop so far takes the place of its sleeps.
    pub(super) fn retry_loop(&mut self, episode: &Episode, has_ended: bool) {
        let times = Times { sleeping: episode.span.nanoseconds(), ..Default::default() };
        let holder = episode.only_holder().filter(|it| it.pid != episode.example.thread.pid);
        let wait = Wait {
            ended_by: self.only_thread_of(holder),
            call: episode.example.call,
            example: Some(Arc::new(episode.example.clone())),
            ..Wait::new(episode.span, &times, None, Label::Stall(Cause::RetryLoop))
        };
        let thread = episode.example.thread;
        if !has_ended {
            let Some(line) = self.graph.find_mut(thread.tid) else { return };
            for sleep in line.waits.iter().rev().take_while(|it| it.span.start >= wait.span.start) {
                if let (Label::Idle(reason), Some(length)) = (sleep.label, sleep.idle_ns.take()) {
                    self.works.remove_idle(reason, length);
                }
            }
            line.add(wait);
        } else if let Some(line) = self.graph.find(thread.tid)
            && episode.span.nanoseconds() >= self.threshold
            && !self.is_peer(thread.pid)
        {
            self.works.span(&self.graph, line, &wait, true);
        }
    }
}

struct Judged {
    /// Why its line can be left out.
    idle: Option<Idle>,
    /// Its sleep is a piece of work by itself.
    is_stall: bool,
    counts: bool,
    is_peer: bool,
    lacks_wake: bool,
}

/// That of the largest part of a span's time.
fn main_diagnosis(wait: &Wait) -> Option<&Arc<Diagnosis>> {
    let diagnoses = wait.diagnoses.as_ref()?;
    let running = diagnoses.running.as_ref().filter(|running| running.share >= 0.5);
    let parts = [
        (wait.asleep.nanoseconds(), diagnoses.asleep.as_ref()),
        (wait.runqueue, diagnoses.waiting_for_cpu.as_ref()),
        (wait.runnable().saturating_sub(wait.runqueue), running.map(|it| &it.diagnosis)),
    ];
    parts.into_iter().max_by_key(|(length, _)| *length)?.1
}

/// The task that ended a span's sleep, and the one at the end of the chain if that is another.
fn wakers(why: &Why, chain: &[Hop]) -> (Option<Culprit>, Option<Culprit>) {
    let Some(task) = why.waking_task() else { return (None, None) };
    let plain = Culprit { thread: task.thread, stack: task.stack.clone(), meanwhile: None };
    if chain.get(1).is_none_or(|next| next.thread.tid != task.thread.tid) {
        return (Some(plain), None);
    }
    let beyond = chain.last().filter(|last| last.label != Label::Stall(Cause::CpuWait));
    let beyond = beyond.and_then(|_| culprit_at(chain, chain.len() - 1));
    let first = beyond.or_else(|| culprit_at(chain, chain.len() - 2).filter(|_| chain.len() > 2));
    (culprit_at(chain, 0), first)
}
