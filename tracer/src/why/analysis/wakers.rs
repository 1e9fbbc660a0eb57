//! Says who or what ended a wait, or has what it is still waiting for.

use super::Analysis;
use crate::trace::{Call, Thread, Waker};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::example::Example;
use crate::why::exchanges::Direction;
use crate::why::graph::{EndedBy, ThreadKey};
use crate::why::interval::Interval;
use crate::why::labels;

impl Analysis {
    pub(super) fn ended_by(&self, example: &Example, label: Label, span: Interval) -> EndedBy {
        let key = |thread: Thread| self.graph.find(thread.tid).map(|line| line.key);
        match &example.why.waker {
            _ if example.is_passed_on => self.only_thread_across(example),
            // What a broker does while it has nothing to pass on is beside the point.
            Some(Waker::Task(_) | Waker::Softirq) if example.asked_to_wait.is_some() => self
                .author_of_message(example, span)
                .and_then(key)
                .map_or(EndedBy::Other, EndedBy::Thread),
            Some(Waker::Task(task)) => key(task.thread).map_or(EndedBy::Other, EndedBy::Thread),
            _ if example.is_unserved && label == Label::Idle(Idle::Child) => {
                let parent = self.graph.process_with(example.thread.pid);
                EndedBy::Nothing(parent.and_then(|parent| parent.children.last().copied()))
            }
            _ if example.is_unserved && (label.is_lock() || example.lock_holder.is_some()) => {
                EndedBy::Nothing(example.lock_holder.and_then(key))
            }
            _ if example.is_unserved => {
                let other = example.peer.as_ref().and_then(|peer| peer.process);
                EndedBy::Nothing(other.filter(|_| example.is_pipe).and_then(key))
            }
            Some(Waker::Timer) => EndedBy::Timer,
            // The kernel delivers what TCP carries in nobody's name.
            Some(Waker::Softirq) if let Some(speaker) = self.speaker_to(example, label, span) => {
                EndedBy::Thread(speaker)
            }
            Some(Waker::Softirq) if label == Label::Stall(Cause::SocketFull) => {
                let end = example.connection.filter(|(_, end)| *end == Direction::Sent);
                let reader = end.and_then(|end| self.graph.find(self.graph.calls.reader_of(end)?));
                reader.map_or(EndedBy::Other, |line| EndedBy::Thread(line.key))
            }
            Some(Waker::Softirq)
                if example.socket.is_some()
                    && matches!(label, Label::Idle(Idle::Input | Idle::Events))
                    && self.graph.find(example.thread.tid).is_some_and(|line| !line.serves) =>
            {
                self.only_thread_across(example)
            }
            _ if matches!(label, Label::Idle(Idle::Sleep | Idle::Timeout)) => EndedBy::Timer,
            _ => EndedBy::Other,
        }
    }

    /// Who has the lock that a call did not get. Only a call that is still stuck can be looked into.
    pub(super) fn holder(&self, call: &Call<'_>, label: Label) -> Option<Thread> {
        let owner = labels::mutex_owner(call).filter(|_| label == Label::Stall(Cause::Lock));
        let owner = owner.and_then(|owner| self.graph.find_by_inner_tid(call.thread.pid, owner));
        owner.map(|line| line.thread).or_else(|| {
            let stuck = self.graph.find(call.thread.tid)?.unserved_wait()?;
            stuck.example.as_ref().filter(|_| stuck.span.start == call.entered)?.lock_holder
        })
    }

    /// Without a waker, which thread is at the other end is known only if there is just one.
    pub(super) fn only_thread_across(&self, example: &Example) -> EndedBy {
        self.only_thread_of(example.peer.as_ref().and_then(|peer| peer.process))
    }

    pub(super) fn only_thread_of(&self, process: Option<Thread>) -> EndedBy {
        let is_alone =
            |it: &Thread| self.graph.process_with(it.pid).is_some_and(|it| !it.has_had_threads);
        let line = process.filter(is_alone).and_then(|it| self.graph.find(it.tid));
        line.map_or(EndedBy::Other, |line| EndedBy::Thread(line.key))
    }

    /// Who gave a broker the message that a thread had asked to wait for.
    fn author_of_message(&self, example: &Example, span: Interval) -> Option<Thread> {
        let listener = self.exchanges.route_of(example.socket?)?.connection?;
        self.graph.relays.author(listener, example.thread.pid, span)
    }

    /// Who wrote what a thread has waited for, where no request leads there: more of a stream, or its
    /// client's next request.
    fn speaker_to(&self, example: &Example, label: Label, span: Interval) -> Option<ThreadKey> {
        let line = self.graph.find(example.thread.tid)?;
        let is_its_own = match label {
            Label::Idle(Idle::NextRequest) => !line.multiplexes || self.graph.has_one_client(line),
            Label::Idle(Idle::Input | Idle::Events) => !line.serves,
            Label::Stall(Cause::Reply) => !line.multiplexes,
            _ => false,
        };
        let end = example.connection.filter(|_| is_its_own)?;
        Some(self.graph.find(self.graph.calls.speaker_to(end, span)?)?.key)
    }
}
