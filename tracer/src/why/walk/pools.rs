//! Finds the time in which a request of an event loop waited for a connection. No call shows that.

use std::sync::Arc;

use super::requests::BUSY_REACH;
use super::{Hop, Walk};
use crate::why::cause::{Cause, Label};
use crate::why::diagnosis::tcp;
use crate::why::exchanges::{LongUse, Request};
use crate::why::graph::Timeline;
use crate::why::interval::Interval;

impl Walk<'_> {
    /// `call` is the first that was sent for the request, and `before` the time until then.
    pub(super) fn in_pool(&self, call: &Request, before: Interval) -> Option<Hop> {
        let (long_use, line) = (call.next_after?, self.graph.find(call.opened_by.tid)?);
        if !self.graph.is_event_loop(line)
            || before.nanoseconds() < self.threshold
            || self.was_held_up(line, before)
        {
            return None;
        }
        let diagnosis = match (long_use, long_request(line, call, before)) {
            (LongUse::LikeRequests(since), None) if since <= before.middle() => {
                tcp::of_full_pool(call)
            }
            // They explain too little of the time, or the other request is the better cause.
            (LongUse::LikeRequests(_), _) => return None,
            (LongUse::Transaction, other) => tcp::of_held_pool(call, other.map(|it| &**it)),
        };
        let hop = self.bare_hop(line, Label::Stall(Cause::Blocked), before);
        Some(Hop {
            diagnosis: Some(diagnosis),
            serving: self.serving.clone(),
            is_inferred: true,
            ..hop
        })
    }
}

/// A request of another kind, whose reply was awaited for much of a time.
fn long_request<'a>(
    line: &'a Timeline,
    own: &Request,
    during: Interval,
) -> Option<&'a Arc<Request>> {
    let waits = line.waits.range(..line.waits.partition_point(|it| it.span.start < during.end));
    let waits = waits.rev().take(BUSY_REACH).take_while(|it| it.span.end > during.start);
    waits.filter_map(|wait| wait.reply.as_ref()).find(|it| {
        !it.is_like(own) && it.span.within(during).nanoseconds() > during.nanoseconds() / 2
    })
}
