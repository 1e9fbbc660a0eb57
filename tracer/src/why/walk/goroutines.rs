//! Walks a request whose goroutine was found waiting. No thread then works for it, and whom it waited for
//! can only be inferred.

use rustc_hash::FxHashMap;

use super::{Hop, Sink, Walk};
use crate::stack::Stack;
use crate::trace::Thread;
use crate::why::cause::{Cause, Label};
use crate::why::diagnosis::KnownCause;
use crate::why::example::Example;
use crate::why::graph::{Parked, ThreadKey, Timeline};
use crate::why::interval::Interval;
use crate::why::runtimes::{code_of, go};

/// The time that the process spent on each piece of real work.
#[derive(Default)]
struct Meanwhile(FxHashMap<(Cause, u64), u64>);

impl Sink for Meanwhile {
    fn take(&mut self, chain: &[Hop]) {
        let Some(last) = chain.last() else { return };
        let cause = chain.iter().find(|it| it.request.is_some()).unwrap_or(last).cause();
        // An idle thread of the scheduler's waits in a futex.
        let is_idle = matches!(cause, Cause::Sleep | Cause::Blocked | Cause::SetAside);
        if !is_idle && cause != Cause::CpuWait {
            let code = last.hot().filter(|_| cause == Cause::Computing).map_or(0, code_of);
            let total_ns = self.0.entry((cause, code)).or_default();
            *total_ns = total_ns.saturating_add(last.total_ns);
        }
    }
}

impl<'a> Walk<'a> {
    /// From a message that one thread read to one that the same or another thread wrote.
    pub(super) fn between(&mut self, reader: Thread, writer: Option<Thread>, within: Interval) {
        let Some(socket) = self.socket else { return };
        let end = self.operations(reader, within);
        let writer = if end == within.end { writer } else { Some(reader) };
        let within = Interval::new(within.start, end);
        for (part, parked) in self.graph.goroutines.divide(socket, within).into_iter().rev() {
            match parked {
                Some(parked) => self.parked(parked, (reader, writer), part),
                None => self.along_threads(reader, writer, part),
            }
        }
    }

    /// The one thread that spent most of a wait for a mutex in a call, under the function that wants it.
    fn holder_of(
        &self,
        waiter: &Timeline,
        stack: &Stack,
        part: Interval,
    ) -> Option<(&'a Timeline, Interval)> {
        let locker = go::locker(&stack.frames)?;
        let in_call = |key: &ThreadKey| {
            let line = self.graph.get(*key)?;
            let (_, wait) = line.wait_before(part.middle())?;
            let frames = &wait.example.as_ref()?.stack.as_ref()?.frames;
            let held = wait.span.within(part);
            (held.nanoseconds() > part.nanoseconds() / 2
                && (wait.span.end <= part.end || wait.example.as_ref()?.unfinished)
                && frames.iter().any(|frame| frame.function.as_deref() == Some(locker)))
            .then_some((line, held))
        };
        let mut holders = self.graph.process(waiter)?.stalled.iter().filter_map(in_call);
        holders.next().filter(|_| holders.next().is_none())
    }

    fn parked(
        &mut self,
        parked: &Parked,
        (reader, writer): (Thread, Option<Thread>),
        part: Interval,
    ) {
        let Some(line) = self.graph.find(reader.tid) else { return };
        let is_lock = parked.diagnosis.cause == KnownCause::GoMutex;
        let example =
            Example { thread: reader, stack: Some(parked.stack.clone()), ..Example::default() };
        let label = Label::Stall(if is_lock { Cause::Lock } else { Cause::SetAside });
        let hop = Hop {
            example: Some(example.into()),
            diagnosis: Some(parked.diagnosis.clone()),
            serving: self.serving.clone(),
            ..self.bare_hop(line, label, part)
        };
        if is_lock && let Some((holder, held)) = self.holder_of(line, &parked.stack, part) {
            self.chain.push(Hop { is_inferred: true, ..hop.clone() });
            let (outer, before) = (self.serving.take(), self.given);
            self.thread(holder, held);
            self.serving = outer;
            self.chain.pop();
            return self
                .give(Hop { total_ns: hop.total_ns.saturating_sub(self.given - before), ..hop });
        }
        let mut meanwhile = Meanwhile::default();
        let mut trial = Walk::new(self.graph, self.threshold, self.steps, &mut meanwhile);
        (trial.serving, trial.socket) = (self.serving.clone(), self.socket);
        trial.path.clone_from(&self.path);
        trial.along_threads(reader, writer, part);
        let is_long_poll = trial.has_met_long_poll && !is_lock;
        self.steps = trial.steps;
        let has_one_task = meanwhile.0.values().any(|&it| it > part.nanoseconds() / 2);
        if has_one_task
            && hop.waits_through_runtime()
            && hop.known_cause() != Some(KnownCause::GoSleep)
        {
            self.chain.push(Hop { is_inferred: true, ..hop });
            self.along_threads(reader, writer, part);
            self.chain.pop();
        } else if hop.may_await_new_connection() {
            self.give_unless_stalled(hop);
        } else if !is_long_poll {
            self.give(hop);
        }
    }
}
