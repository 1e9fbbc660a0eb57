//! Gives the time in which a thread ran, wanted to, or waited too briefly for that to be reported.

use std::cell::LazyCell;

use super::{Hop, Walk};
use crate::base::ids::Time;
use crate::why::cause::{Cause, Label};
use crate::why::graph::{Sample, Timeline, Wait};
use crate::why::interval::Interval;
use crate::why::runtimes::user_code;

/// So many of a stretch's samples are searched for the user's code.
const TICKS_FOR_CODE: usize = 8;
/// A stretch that no tick fell in is taken to be like a sample this near to it.
const SAMPLE_REACH_NS: u64 = 20_000_000;

impl Walk<'_> {
    /// A part of a span in which the thread ran or wanted to. Where in it each happened is not known.
    pub(super) fn runnable(&mut self, line: &Timeline, wait: &Wait, part: Interval) {
        if part.is_empty() {
            return;
        }
        let share = wait.runqueue as f64 / wait.runnable().max(1) as f64;
        let waited = ((part.nanoseconds() as f64 * share) as u64).min(part.nanoseconds());
        let ran = Interval::new(Time(part.start.0 + waited), part.end);
        let cause = if wait.is_throttled { Cause::Throttled } else { Cause::CpuWait };
        let diagnoses = wait.diagnoses.as_deref();
        let diagnosis = diagnoses.and_then(|it| it.waiting_for_cpu.clone());
        let hop = self.hop(line, wait, Interval::new(part.start, ran.start));
        self.give(Hop { label: Label::Stall(cause), diagnosis, ..hop });
        let label = Label::Stall(match (wait.call, &wait.example) {
            (Some(_), Some(_)) => Cause::InKernel,
            (None, Some(_)) => Cause::Computing,
            (_, None) => return self.running(line, ran),
        });
        let mut rest = ran;
        if let Some(known) = diagnoses.and_then(|it| it.running.as_ref()) {
            let length = ((ran.nanoseconds() as f64 * known.share) as u64).min(ran.nanoseconds());
            rest.start = Time(ran.start.0 + length);
            let hop = self.hop(line, wait, Interval::new(ran.start, rest.start));
            self.give(Hop {
                label,
                diagnosis: Some(known.diagnosis.clone()),
                hot: known.hot.clone(),
                ..hop
            });
        }
        self.give(Hop { label, diagnosis: None, ..self.hop(line, wait, rest) });
    }

    /// Time in short spans, none of which slept for long. The samples in it share equally what its brief
    /// waits leave.
    pub(super) fn running(&mut self, line: &Timeline, stretch: Interval) {
        let stretch = line.running_part(stretch);
        if stretch.is_empty() {
            return;
        }
        if !self.graph.has_short_waits || self.is_unreported(line, stretch) {
            if let Some(waiter) = self.chain.pop() {
                self.give(Hop { total_ns: stretch.nanoseconds(), ..waiter.clone() });
                self.chain.push(waiter);
            }
            return;
        }
        let place = |time| line.samples.partition_point(|sample| sample.time < time);
        let (first, end) = (place(stretch.start), place(stretch.end));
        let stretch = self.less_brief_waits(line, stretch);
        if first == end {
            let distance = |sample: &&Sample| sample.time.0.abs_diff(stretch.middle().0);
            let around = line.samples.range(first.saturating_sub(1)..).take(2);
            let nearest = around.min_by_key(distance).filter(|it| distance(it) < SAMPLE_REACH_NS);
            return self.ran(line, nearest, stretch);
        }
        // Each costs a step. With too few left, some that are evenly spaced stand for all.
        let taken = ((end - first) as u64).min((self.steps / 2).max(1));
        self.steps -= taken.min(self.steps / 2);
        let each = stretch.nanoseconds() / taken;
        let mut start = stretch.start;
        for number in 0..taken {
            let index = first + (number * (end - first) as u64 / taken) as usize;
            let until = if number + 1 == taken { stretch.end } else { Time(start.0 + each) };
            self.ran(line, Some(&line.samples[index]), Interval::new(start, until));
            start = until;
        }
    }

    /// Gives the stretch's share of the brief waits, as if they had come first, and returns the rest.
    fn less_brief_waits(&mut self, line: &Timeline, stretch: Interval) -> Interval {
        let mut rest = stretch;
        let first = line.samples.partition_point(|sample| sample.time < stretch.start);
        let samples = line.samples.range(first..).take_while(|it| it.time < stretch.end);
        let mut stacks = samples.take(TICKS_FOR_CODE).filter_map(|it| it.hot.user.as_ref());
        let between = LazyCell::new(|| stacks.find(|it| user_code(&it.frames).is_some()).cloned());
        for share in line.brief_waits.shares_of(stretch) {
            if self.steps == 0 {
                return Interval::new(stretch.end, stretch.end);
            }
            self.steps -= 1;
            let mut take = |length: u64| {
                let taken = Interval::new(
                    rest.start,
                    Time(rest.start.0.saturating_add(length)).min(rest.end),
                );
                rest.start = taken.end;
                taken
            };
            let (asleep, runnable) = (take(share.asleep_ns), take(share.runqueue_ns));
            let (hop, example) = (self.hop(line, share.like, asleep), share.example.cloned());
            self.give(Hop { example, is_summed: true, between: (*between).clone(), ..hop });
            let hop = self.hop(line, share.like, runnable);
            self.give(Hop { label: Label::Stall(Cause::CpuWait), diagnosis: None, ..hop });
        }
        rest
    }

    /// Whether a waker has ended by then, or is still in the span from which it woke the other. Ticks
    /// would have found it, had it run for so long in short ones.
    fn is_unreported(&self, line: &Timeline, stretch: Interval) -> bool {
        self.chain.last().is_some_and(|waiter| waiter.request.is_none())
            && stretch.nanoseconds() >= self.threshold
            && line.ended.is_none_or(|ended| ended < stretch.middle())
            && line.waits.back().is_none_or(|last| last.span.end <= stretch.start)
            && line.samples.back().is_none_or(|last| last.time < stretch.middle())
    }

    fn ran(&mut self, line: &Timeline, sample: Option<&Sample>, stretch: Interval) {
        let call = sample.and_then(|sample| sample.call);
        let cause = if call.is_some() { Cause::InKernel } else { Cause::Computing };
        let hop = self.bare_hop(line, Label::Stall(cause), stretch);
        let diagnosis = sample.and_then(|sample| sample.diagnosis.clone());
        self.give(Hop { call, diagnosis, hot: sample.map(|sample| sample.hot.clone()), ..hop });
    }
}
