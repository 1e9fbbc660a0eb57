//! Walks a request whose goroutine was found waiting. No thread then works for it, and whom it waited for
//! can only be inferred.

use rustc_hash::FxHashMap;

use super::{Hop, Sink, Walk};
use crate::stack::Stack;
use crate::trace::Thread;
use crate::why::cause::{Cause, Label};
use crate::why::diagnosis::KnownCause;
use crate::why::example::Example;
use crate::why::graph::{Parked, Timeline, Wait};
use crate::why::interval::Interval;
use crate::why::runtimes::{code_of, go};

/// So many of a thread's waits are searched for a mutex's holder.
const HOLDER_REACH: usize = 256;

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

    /// The calls under the function that wants a mutex, if they filled most of a wait for it, one at a time.
    fn holders_of(
        &mut self,
        waiter: &Timeline,
        stack: &Stack,
        part: Interval,
    ) -> Option<Vec<(&'a Timeline, Interval)>> {
        let (graph, locker) = (self.graph, go::locker(&stack.frames)?);
        let is_under_it = |wait: &&Wait| {
            let stack = wait
                .example
                .as_ref()
                .filter(|it| it.unfinished || wait.span.end <= part.end)
                .and_then(|it| it.stack.as_ref());
            wait.call.is_some()
                && stack.is_some_and(|it| {
                    it.frames.iter().any(|frame| frame.function.as_deref() == Some(locker))
                })
        };
        let mut holders = Vec::new();
        for line in graph.process(waiter)?.blocked.iter().filter_map(|&key| graph.get(key)) {
            self.steps = self.steps.saturating_sub(1);
            let waits = line
                .waits_after(part.start)
                .take_while(|it| it.span.start < part.end)
                .take(HOLDER_REACH);
            holders.extend(waits.filter(is_under_it).map(|wait| (line, wait.span.within(part))));
        }
        holders.sort_by_key(|(_, held)| held.start);
        let are_exclusive = holders.windows(2).all(|pair| pair[0].1.end <= pair[1].1.start);
        let held_ns =
            holders.iter().map(|(_, held)| held.nanoseconds()).fold(0, u64::saturating_add);
        (are_exclusive && held_ns > part.nanoseconds() / 2).then_some(holders)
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
        if is_lock && let Some(holders) = self.holders_of(line, &parked.stack, part) {
            self.chain.push(Hop { is_inferred: true, ..hop.clone() });
            let (outer, before) = (self.serving.take(), self.given);
            holders.into_iter().rev().for_each(|(holder, held)| _ = self.thread(holder, held));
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
