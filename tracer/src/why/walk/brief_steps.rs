//! An event loop that hardly rests, and reads few requests, is at work on one that it has read before.
//!
//! That work comes in steps too brief for any to be reported: a job for the pool or for an io_uring, its
//! result, and the next.

use super::Walk;
use crate::base::ids::Time;
use crate::why::graph::{Timeline, Wait};
use crate::why::interval::Interval;

/// The loop rests for less than one part in this many.
const REST_PART: u64 = 3;
/// It reads no more than one request in this long, or else those may be all that it works on.
const REQUEST_NS: u64 = 5_000_000;

impl Walk<'_> {
    /// Whether the wait is only a pause between two such steps.
    pub(super) fn is_in_brief_steps(
        &mut self,
        line: &Timeline,
        (index, wait): (usize, &Wait),
        limit: Time,
    ) -> bool {
        if wait.example.is_some() || wait.reply.is_some() {
            return false;
        }
        if let Some((key, steps)) = self.brief_steps
            && key == line.key
            && (steps.start..=steps.end).contains(&wait.span.end)
        {
            return true;
        }
        let whole = Interval::new(self.polling_since(line, index, limit), wait.span.end);
        let waits = line.waits.range(..=index).rev().take_while(|it| it.span.end > whole.start);
        let rests =
            waits.filter(|it| it.is_for_events()).map(|it| it.asleep.within(whole).nanoseconds());
        let is_so = self.steps != 0
            && whole.nanoseconds() >= self.threshold
            && line.requests_read_in(whole) <= whole.nanoseconds() / REQUEST_NS
            && rests.sum::<u64>() < whole.nanoseconds() / REST_PART;
        if is_so {
            self.brief_steps = Some((line.key, whole));
        }
        is_so
    }
}
