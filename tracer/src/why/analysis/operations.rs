//! Takes the slow operations inside an io_uring for waits.
//!
//! A thread that has waited on its ring for one has waited as in the like syscall. An event loop goes on
//! meanwhile, so the operation is also kept for the walk of a request that it may have held up.

use std::sync::Arc;

use super::Analysis;
use crate::syscall::capture::{Invocation, Memory, Outcome};
use crate::syscall::decode::{self, Awaited};
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, Gap, Times, Why};
use crate::why::cause::{Idle, Label};
use crate::why::example::Example;
use crate::why::graph::{EndedBy, Wait};
use crate::why::interval::Interval;
use crate::why::labels;
use crate::why::report::Verdict;

const MAX_WORKER_GAPS: usize = 256;

/// A thread's last slow operation.
pub struct Reaped {
    span: Interval,
    label: Label,
    is_on_pipe: bool,
    /// Without its memory.
    invocation: Invocation<'static>,
    pieces: Vec<u8>,
    /// Why the worker that carried it out slept.
    in_worker: Option<Why>,
}

/// A wait for an operation has the reasons of its worker's sleep, if those are known.
fn of_operation(own: Why, operation: &Invocation<'_>, in_worker: Option<&Why>) -> Why {
    let is_file = |it: Awaited<'_>| [libc::S_IFREG, libc::S_IFBLK].contains(&it.file.file_type());
    let is_on_file = decode::awaited(operation).is_some_and(is_file);
    let Some(Why { times, slept_in, waker, lock_holder, clues, .. }) = in_worker.cloned() else {
        return Why {
            times: own.times.in_operation((operation.abi, operation.number), is_on_file),
            ..own
        };
    };
    let times = times.in_call(Some((operation.abi, operation.number)));
    let times = own.times.asleep_for(times.disk > times.sleeping);
    Why { times, slept_in, waker, lock_holder, clues, ..own }
}

impl Analysis {
    /// It is told as a part of the operation that the worker was carrying out.
    pub(super) fn gap_of_worker(&mut self, gap: &Gap) -> Verdict {
        if gap.why.clues.as_ref().is_some_and(|clues| clues.deep_sleep.is_some()) {
            self.worker_gaps.drain(..usize::from(self.worker_gaps.len() == MAX_WORKER_GAPS));
            self.worker_gaps.push_back(gap.clone());
        }
        let idle_ns = gap.until.since(gap.since);
        Verdict { idle: Some(Idle::Events), idle_ns, ..Verdict::default() }
    }

    /// Why a worker slept for half of an operation on a file, and until near its end.
    fn sleep_of_worker(&self, operation: &Call<'_>) -> Option<Why> {
        let span = Interval::new(operation.entered, operation.exited);
        let is_stream =
            |it: Awaited<'_>| [libc::S_IFIFO, libc::S_IFSOCK].contains(&it.file.file_type());
        let gaps =
            || self.worker_gaps.iter().rev().filter(|it| it.thread.pid == operation.thread.pid);
        let last = gaps().next().filter(|it| span.end.since(it.until) < span.nanoseconds() / 4)?;
        let own = || gaps().filter(|it| it.thread.tid == last.thread.tid);
        let overlap = |gap: &Gap| Interval::new(gap.since, gap.until).within(span).nanoseconds();
        let is_its_own = own().map(overlap).sum::<u64>() > span.nanoseconds() / 2
            && !decode::awaited(&operation.invocation).is_some_and(is_stream);
        own().max_by_key(|gap| overlap(gap)).filter(|_| is_its_own).map(|gap| gap.why.clone())
    }

    pub(super) fn operation(&mut self, call: &Call<'_>) -> Verdict {
        let span = Interval::new(call.entered, call.exited);
        let times = Times { sleeping: span.nanoseconds(), ..Times::default() };
        let why = Why { times, peer: call.peer, ..Why::default() };
        let label = labels::label(call, &why, &mut self.lock_words);
        let in_worker = self.sleep_of_worker(call).filter(|_| label.is_stall());
        let why = of_operation(why, &call.invocation, in_worker.as_ref());
        let diagnoses = self.diagnostician.of_span(call.thread.pid, &why);
        let diagnosis = diagnoses.asleep.clone();
        let Invocation { abi, number, args, outcome, ref memory } = call.invocation;
        // A wait for a client is the same to a thread as one for any event.
        let is_for_a_client = matches!(label, Label::Idle(Idle::Listener | Idle::NextRequest));
        let has_ended = matches!(outcome, Outcome::Returned(_))
            && outcome.errno() != Some(libc::ECANCELED as u16);
        if has_ended && !is_for_a_client && self.graph.find(call.thread.tid).is_some() {
            let example = Example::of_call(call, &why);
            let is_on_pipe = example.is_pipe;
            // The turns of a socket tell of what it waits for.
            if example.socket.is_none() {
                let waker = why.waking_task().and_then(|it| self.graph.find(it.thread.tid));
                let across = || self.only_thread_across(&example);
                let wait = Wait {
                    ended_by: waker.map_or_else(across, |line| EndedBy::Thread(line.key)),
                    call: example.call,
                    example: Some(Arc::new(example)),
                    ..Wait::new(span, &why.times, None, label)
                };
                self.graph.operations.add(call.thread.pid, wait.diagnosed(diagnoses));
            }
            let invocation = Invocation { abi, number, args, outcome, memory: Memory::default() };
            let pieces = memory.as_bytes().to_vec();
            let reaped = Reaped { span, label, is_on_pipe, invocation, pieces, in_worker };
            self.reaped.insert(call.thread.tid, reaped);
        }
        let idle = match label {
            Label::Idle(reason) => Some(reason),
            _ => (!has_ended && outcome != Outcome::Pending).then_some(Idle::Events),
        };
        let idle_ns = idle.map_or(0, |_| span.nanoseconds());
        Verdict { idle, idle_ns, diagnosis, ..Verdict::default() }
    }

    pub(super) fn sample_operation(&mut self, call: &Call<'_>) {
        let Example { file, moved, .. } = Example::of_call(call, &Why::default());
        self.graph.operations.sample(call.thread.pid, call.invocation.number, file, moved);
    }

    /// Takes a wait on a ring as the operation that ended it, if that was in progress for most of it. A
    /// server's timers tick whatever it is waiting for.
    pub(super) fn call_or_reaped(&mut self, call: &Call<'_>, is_peer: bool) -> Option<Verdict> {
        let Invocation { abi, number, .. } = call.invocation;
        let waited = Interval::new(call.entered, call.exited);
        let graph = &self.graph;
        let serves = || graph.find(call.thread.tid).is_some_and(|line| line.serves);
        let reaped = (call_kind(abi, number) == CallKind::Reaps)
            .then(|| self.reaped.remove(&call.thread.tid))
            .flatten()
            .filter(|it| it.span.within(waited).nanoseconds() >= waited.nanoseconds() / 2)
            .filter(|it| it.label.is_stall() || it.is_on_pipe || !serves());
        let Some(Reaped { invocation, pieces, in_worker, .. }) = reaped else {
            return self.call(call, true, is_peer);
        };
        let invocation = Invocation { memory: Memory::new(&pieces), ..invocation };
        let why = call.why.clone().map(|why| of_operation(why, &invocation, in_worker.as_ref()));
        let stack = call.stack.clone();
        self.call(&Call { invocation, stack, why, context: Vec::new(), ..*call }, true, is_peer)
    }
}
