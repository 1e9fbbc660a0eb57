//! Walks a request that went on as its process read a message, such as a job's result from a broker.

use super::{Hop, Walk};
use crate::why::cause::{Cause, Label};
use crate::why::example::{Example, Peer};
use crate::why::exchanges::Route;

impl Walk<'_> {
    /// `waiting` is the time until the message came. If the broker had that from a traced thread, the
    /// time is that thread's.
    pub(super) fn until_message(&mut self, waiting: Hop, route: &Route) {
        let example = Example {
            thread: waiting.thread,
            peer: Some(Peer { address: route.remote, process: None }),
            asked_to_wait: self.last_reply.as_ref().map(|request| request.name.clone()),
            ..Example::default()
        };
        let (label, whole) = (Label::Stall(Cause::Reply), waiting.interval());
        let hop = Hop { label, example: Some(example.into()), is_inferred: true, ..waiting };
        let author =
            route.connection.and_then(|it| self.graph.relays.author(it, hop.thread.pid, whole));
        let author =
            author.and_then(|it| self.graph.find(it.tid)).filter(|it| !self.path.contains(&it.key));
        let reached = author.map_or(whole.end, |author| self.go_over(hop.clone(), author, whole));
        self.give(Hop { total_ns: reached.since(whole.start), ..hop });
    }
}
