//! Walks a request that waited for operations inside an io_uring, while its thread served others.

use super::{Hop, Walk};
use crate::base::ids::Time;
use crate::trace::Thread;
use crate::why::graph::EndedBy;
use crate::why::interval::Interval;

impl Walk<'_> {
    /// Gives the row of operations that ends the stretch, and returns when that began.
    pub(super) fn operations(&mut self, reader: Thread, within: Interval) -> Time {
        let (graph, mut rest) = (self.graph, within);
        let Some(line) = graph.find(reader.tid) else { return rest.end };
        while let Some(operation) = graph.operations.ending(reader.pid, rest) {
            // A thread's own wait for it also tells who ended that.
            let is_awaited = line.wait_before(operation.span.end).is_some_and(|(_, wait)| {
                wait.call == operation.call
                    && wait.asleep.nanoseconds() >= operation.span.nanoseconds() / 2
            });
            // Any timer may have rung just then, and only its start ties it to the request.
            let is_whole = operation.span.nanoseconds() >= within.nanoseconds() / 10 * 9;
            if is_awaited || self.steps == 0 || !(is_whole || operation.label.is_stall()) {
                break;
            }
            self.steps -= 1;
            self.thread(line, Interval::new(operation.span.end, rest.end));
            let (hop, serving) = (self.hop(line, operation, operation.span), self.serving.clone());
            let hop = Hop { is_inferred: !is_whole, is_unowned: false, serving, ..hop };
            let mut reached = operation.span.end;
            if let EndedBy::Thread(other) = operation.ended_by
                && let Some(other) = graph.get(other).filter(|it| it.process != line.process)
                && !self.path.contains(&other.key)
            {
                self.path.push(line.key);
                reached = self.go_over(hop.clone(), other, operation.span);
                self.path.pop();
                self.handed_to = None;
            }
            self.give(Hop { total_ns: reached.since(operation.span.start), ..hop });
            rest.end = operation.span.start;
        }
        rest.end
    }
}
