//! The waits of one thread that were each too brief to be reported, of which only sums are known.
//!
//! A sum has a window, and its waits lay somewhere between the reported ones of that. So any stretch
//! between those is taken to have had its share. Without that, a thread that reads a fast disk would
//! seem never to leave its CPU.

use std::collections::VecDeque;

use super::Wait;
use crate::base::ids::Time;
use crate::why::interval::Interval;

/// In time order.
#[derive(Default)]
pub struct BriefWaits(VecDeque<Sum>);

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
        if self.0.back().is_none_or(|last| last.all.span.end <= all.span.start) {
            self.0.push_back(Sum { all, asleep, runqueue });
        }
    }

    /// Together they are no longer than the stretch.
    pub fn shares_of(&self, stretch: Interval) -> impl Iterator<Item = Share<'_>> {
        let sums = self.0.range(self.0.partition_point(|it| it.all.span.end <= stretch.start)..);
        sums.take_while(move |it| it.all.span.start < stretch.end).map(move |sum| {
            let part =
                |share: f64| (sum.all.span.within(stretch).nanoseconds() as f64 * share) as u64;
            Share { like: &sum.all, asleep_ns: part(sum.asleep), runqueue_ns: part(sum.runqueue) }
        })
    }

    /// Returns the time off the CPU of those that it drops.
    pub fn forget_before(&mut self, time: Time) -> u64 {
        let old = self.0.drain(..self.0.partition_point(|it| it.all.span.end < time));
        let off_cpu = old.map(|it| it.all.asleep.nanoseconds().saturating_add(it.all.runqueue));
        off_cpu.fold(0, u64::saturating_add)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
