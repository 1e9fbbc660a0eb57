//! A pause that comes straight after a failure is most likely one between two attempts.

use std::sync::Arc;

use super::Walk;
use crate::base::ids::Time;
use crate::why::exchanges::Request;
use crate::why::graph::{Command, Timeline, Wait};
use crate::why::interval::Interval;

/// A script goes from one command to the next within this long.
const NEXT_COMMAND_NS: u64 = 20_000_000;

#[derive(Clone, Debug)]
pub enum Failure {
    Request(Arc<Request>),
    /// With its exit status.
    Command(Arc<Command>, u8),
}

impl Walk<'_> {
    /// For a stretch of the request that is being served.
    pub(super) fn failed(&self) -> Option<Failure> {
        self.last_reply.clone().filter(|it| it.failure.is_some()).map(Failure::Request)
    }

    /// For a wait that a timer has ended.
    pub(super) fn failure_before(&self, line: &Timeline, wait: &Wait) -> Option<Failure> {
        let of_request = wait.example.as_ref().and_then(|example| example.failed.clone());
        // A shell pauses in a child.
        let of_sibling = || {
            let parent = self.graph.get(line.creator?).filter(|it| it.process != line.process)?;
            let is_prompt = wait.span.start.since(line.since) < NEXT_COMMAND_NS;
            self.failed_child(parent, line.since).filter(|_| is_prompt)
        };
        let of_child = || self.failed_child(line, wait.span.start);
        of_request.map(Failure::Request).or_else(of_child).or_else(of_sibling)
    }

    /// The last to have ended just before, if that failed.
    fn failed_child(&self, parent: &Timeline, time: Time) -> Option<Failure> {
        let before = Interval::new(Time(time.0.saturating_sub(NEXT_COMMAND_NS)), time);
        let child = self.graph.get(parent.created_ending_in(before).last()?)?;
        let process = self.graph.process(child).filter(|_| child.process != parent.process)?;
        let status = Some(process.status).filter(|&status| status != 0)?;
        Some(Failure::Command(process.command_at(time)?.clone(), status))
    }
}
