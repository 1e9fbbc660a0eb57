//! A thread that sleeps, looks whether its child has ended, and sleeps again is waiting for that child.
//!
//! No wake-up shows that. The timing does: the sleeps fill the child's life, and stop when it ends.

use super::sleeps::EXIT_DELAY_NS;
use super::{Hop, Reached, Walk};
use crate::base::ids::Time;
use crate::why::cause::{Idle, Label};
use crate::why::graph::{EndedBy, Timeline, Wait};
use crate::why::interval::Interval;

const LEAST_PAUSES: usize = 3;
/// How many waits are looked at before the last pause, and after it.
const REACH_BEFORE: usize = 64;
const REACH_AFTER: usize = 8;
/// A loop's next pause is no more than this many times longer or shorter.
const GROWTH: u64 = 3;

impl<'a> Walk<'a> {
    /// Deals with the child's life and the rest of the last pause, if this wait is that pause.
    pub(super) fn polled_child(
        &mut self,
        line: &'a Timeline,
        (index, wait): (usize, &Wait),
        asleep: Interval,
        limit: Time,
    ) -> Option<Reached> {
        let pause = self.pause(line, wait).filter(|_| asleep.end == wait.asleep.end)?;
        let ends = Interval::new(pause.start, Time(pause.end.0.saturating_add(EXIT_DELAY_NS)));
        let ended = line.created_ending_in(ends).take(REACH_BEFORE);
        let child = ended.filter_map(|key| self.graph.get(key)).min_by_key(|it| it.since)?;
        if child.since >= pause.start
            || self.path.contains(&child.key)
            || self.goes_on_pausing(line, index, pause)
            || !self.has_paused_since(line, index, child.since)
        {
            return None;
        }
        let end = child.ended?.min(asleep.end).max(limit);
        self.sink.revoke_idle(wait);
        if end < asleep.end {
            self.sleep(line, (index, wait), Interval::new(end, asleep.end), end);
        }
        let life = Interval::new(child.since.max(limit), end);
        let hop = self.hop(line, wait, life);
        let hop = Hop { label: Label::Idle(Idle::Child), is_inferred: true, ..hop };
        let reached = self.go_over(hop.clone(), child, life);
        self.handed_to.take_if(|to| *to == line.key);
        self.polled_from = Some(child.since);
        if self.steps != 0 {
            self.give(Hop { total_ns: reached.since(asleep.start), ..hop });
        }
        Some(Reached::Until(reached.min(asleep.start)))
    }

    /// A sleep, or as in a shell the life of a child that was made only to sleep.
    fn pause(&self, line: &Timeline, wait: &Wait) -> Option<Interval> {
        let is_sleep = |wait: &Wait| wait.label == Label::Idle(Idle::Sleep);
        match wait.ended_by {
            EndedBy::Timer if is_sleep(wait) => Some(wait.span),
            EndedBy::Thread(waker) => {
                let child = self.graph.get(waker).filter(|it| it.creator == Some(line.key))?;
                let life = Interval::new(child.since, wait.span.end);
                let mut waits = child.waits.iter().rev().take(REACH_AFTER);
                let fills_it = |it: &Wait| it.asleep.nanoseconds() > life.nanoseconds() / 2;
                waits.any(|it| is_sleep(it) && fills_it(it)).then_some(life)
            }
            _ => None,
        }
    }

    /// Whether the loop did not stop with the child, nor start the next one. One that looks before it
    /// sleeps has one more pause.
    fn goes_on_pausing(&self, line: &Timeline, index: usize, mut last: Interval) -> bool {
        let later = line.waits.range(index + 1..).take(REACH_AFTER);
        let follows = |next: &Interval| {
            let before = std::mem::replace(&mut last, *next);
            let (one, other) = (before.nanoseconds(), next.nanoseconds());
            next.start.since(before.end) < self.threshold
                && one.max(other) / GROWTH <= one.min(other)
                && self.polled_from.is_none_or(|born| born < before.end || born > next.end)
        };
        later.filter_map(|it| self.pause(line, it)).take_while(follows).nth(1).is_some()
    }

    fn has_paused_since(&mut self, line: &Timeline, index: usize, birth: Time) -> bool {
        let waits = line.waits.range(..=index).rev().take(REACH_BEFORE);
        let (mut from, mut pauses, mut paused) = (Time::MAX, 0, 0u64);
        for wait in waits.take_while(|it| it.span.start >= birth) {
            self.steps = self.steps.saturating_sub(1);
            // A shell's wait for one `sleep` is made again if another child ends.
            if let Some(pause) = self.pause(line, wait).filter(|it| it.start < from) {
                (pauses, paused) = (pauses + 1, paused.saturating_add(pause.nanoseconds()));
                from = pause.start;
            }
            from = from.min(wait.span.start);
        }
        pauses >= LEAST_PAUSES && paused > line.waits[index].span.end.since(from) / 2
    }
}
