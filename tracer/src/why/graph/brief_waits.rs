//! The waits of one thread that were each too brief to be reported, of which only sums are known.
//!
//! A sum has a window, and its waits lay somewhere between the reported ones of that. So any stretch
//! between those is taken to have had its share. Without that, a thread that reads a fast disk would
//! seem never to leave its CPU.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Wait;
use crate::base::ids::Time;
use crate::trace::Why;
use crate::why::example::Example;
use crate::why::interval::Interval;

/// So many of the examples on either side of a time are looked at.
const EXAMPLE_REACH: usize = 4;

/// Both are in time order.
#[derive(Default)]
pub struct BriefWaits {
    sums: VecDeque<Sum>,
    /// Those that came with a stack.
    examples: VecDeque<(Time, Arc<Example>)>,
}

struct Sum {
    /// Its span is the window, and its call that of the last wait.
    all: Wait,
    /// The parts of the time between the reported waits.
    asleep: f64,
    runqueue: f64,
}

/// What falls to a stretch.
pub struct Share<'a> {
    pub like: &'a Wait,
    /// The nearest of the same call.
    pub example: Option<&'a Arc<Example>>,
    pub asleep_ns: u64,
    pub runqueue_ns: u64,
}

impl BriefWaits {
    /// `reported` are the waits that reach into the window.
    pub fn add<'a>(&mut self, all: Wait, reported: impl Iterator<Item = &'a Wait>) {
        let (mut between, mut asleep) = (all.span.nanoseconds(), all.asleep.nanoseconds());
        for wait in reported {
            let inside = wait.span.within(all.span).nanoseconds();
            between = between.saturating_sub(inside);
            // One that was added for a reply stands for brief ones.
            if wait.call.is_none() && wait.example.is_none() && wait.reply.is_some() {
                asleep = asleep.saturating_sub(inside);
            }
        }
        let whole = between.max(asleep.saturating_add(all.runqueue)).max(1) as f64;
        let (asleep, runqueue) = (asleep as f64 / whole, all.runqueue as f64 / whole);
        if self.sums.back().is_none_or(|last| last.all.span.end <= all.span.start) {
            self.sums.push_back(Sum { all, asleep, runqueue });
        }
    }

    /// Together they are no longer than the stretch.
    pub fn shares_of(&self, stretch: Interval) -> impl Iterator<Item = Share<'_>> {
        let sums =
            self.sums.range(self.sums.partition_point(|it| it.all.span.end <= stretch.start)..);
        sums.take_while(move |it| it.all.span.start < stretch.end).map(move |sum| {
            let part =
                |share: f64| (sum.all.span.within(stretch).nanoseconds() as f64 * share) as u64;
            let example = self.example_of(&sum.all);
            Share {
                like: &sum.all,
                example,
                asleep_ns: part(sum.asleep),
                runqueue_ns: part(sum.runqueue),
            }
        })
    }

    /// Keeps where it slept, and nothing of who ended that, which may be another each time.
    pub fn add_example(&mut self, time: Time, sampled: &Example) {
        let Example { thread, call, file, stack, why, .. } = sampled.clone();
        let why = Why { slept_in: why.slept_in, ..Why::default() };
        let example = Example { thread, call, file, stack, why, ..Example::default() };
        self.examples.push_back((time, Arc::new(example)));
    }

    fn example_of(&self, all: &Wait) -> Option<&Arc<Example>> {
        let place = self.examples.partition_point(|it| it.0 < all.span.end);
        let near =
            self.examples.range(place.saturating_sub(EXAMPLE_REACH)..).take(2 * EXAMPLE_REACH);
        let like = near.filter(|(_, example)| example.call == all.call);
        like.min_by_key(|(time, _)| time.0.abs_diff(all.span.end.0)).map(|(_, example)| example)
    }

    /// Returns the time off the CPU of those that it drops.
    pub fn forget_before(&mut self, time: Time) -> u64 {
        self.examples.drain(..self.examples.partition_point(|it| it.0 < time));
        let old = self.sums.drain(..self.sums.partition_point(|it| it.all.span.end < time));
        let off_cpu = old.map(|it| it.all.asleep.nanoseconds().saturating_add(it.all.runqueue));
        off_cpu.fold(0, u64::saturating_add)
    }

    pub fn len(&self) -> usize {
        self.sums.len() + self.examples.len()
    }
}
