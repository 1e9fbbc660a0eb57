//! An entry of a thread's timeline: a span in which it did more than run through short calls.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::base::ids::Time;
use crate::syscall::capture::Abi;
use crate::syscall::{CallKind, call_kind};
use crate::trace::Times;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::{Diagnoses, Diagnosis};
use crate::why::example::Example;
use crate::why::exchanges::Request;
use crate::why::interval::Interval;

/// A thread for the whole of its life. Its id may pass to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadKey(pub u64);

#[derive(Clone, Debug)]
pub struct Wait {
    pub span: Interval,
    /// The part in which the thread could not have run. Empty if it only ran, or wanted a CPU.
    pub asleep: Interval,
    /// Of the time that it was runnable, the part in which it had no CPU.
    pub runqueue: u64,
    pub is_throttled: bool,
    /// What it was asleep for.
    pub label: Label,
    pub ended_by: EndedBy,
    /// None for a gap between calls.
    pub call: Option<(Abi, u32)>,
    /// The call's first argument: a descriptor, or the address of what it waits on.
    pub resource: u64,
    /// Only a long span has one.
    pub example: Option<Arc<Example>>,
    /// What a short wait for an operation was on.
    pub file: Option<Arc<[u8]>>,
    /// Whose data a short wait was for.
    pub remote: Option<SocketAddr>,
    pub diagnoses: Option<Arc<Diagnoses>>,
    /// The request whose reply the thread read next.
    pub reply: Option<Arc<Request>>,
    /// Its thread has an epoll set, and this call waits for one socket alone.
    pub blocks_loop: bool,
    /// What it counts among the idle waits, until it is found on some work's path.
    pub idle_ns: Cell<Option<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndedBy {
    Thread(ThreadKey),
    Timer,
    /// An interrupt, a task that is not traced, or who knows.
    Other,
    /// It did not get what it waited for: it is still waiting, or has given up. This is who has that.
    Nothing(Option<ThreadKey>),
}

impl Wait {
    /// `woken` is when its longest sleep ended, if that is known. The order of its parts is not.
    pub fn new(span: Interval, times: &Times, woken: Option<Time>, sleeping: Label) -> Self {
        let slept = times.sleeping.saturating_add(times.disk).saturating_add(times.stopped);
        let woken = woken.unwrap_or(Time(span.end.0.saturating_sub(times.runqueue)));
        let woken = woken.max(Time(span.start.0.saturating_add(slept))).min(span.end);
        let label = match times.sleeping.max(times.disk).max(times.stopped) {
            most if most == times.sleeping => sleeping,
            most if most == times.disk => Label::Stall(Cause::Disk),
            _ => Label::Stall(Cause::Stopped),
        };
        Self {
            span,
            asleep: Interval::new(Time(woken.0.saturating_sub(slept)), woken),
            runqueue: times.runqueue,
            is_throttled: times.throttled > times.runqueue / 2,
            label,
            ended_by: EndedBy::Other,
            call: None,
            resource: 0,
            example: None,
            file: None,
            remote: None,
            diagnoses: None,
            reply: None,
            blocks_loop: false,
            idle_ns: Cell::new(None),
        }
    }

    pub fn diagnosed(mut self, diagnoses: Diagnoses) -> Self {
        if let Some(diagnosis) =
            diagnoses.asleep.as_ref().filter(|it| !it.cause.row().is_of_runtime)
        {
            self.label = self.label.diagnosed(diagnosis.cause.row().is_io, self.call.is_some());
        }
        Self { diagnoses: diagnoses.shared(), ..self }
    }

    pub fn sleep_diagnosis(&self) -> Option<&Arc<Diagnosis>> {
        self.diagnoses.as_ref()?.asleep.as_ref()
    }

    pub fn runnable(&self) -> u64 {
        self.span.nanoseconds().saturating_sub(self.asleep.nanoseconds())
    }

    pub fn has_untraced_waker(&self) -> bool {
        self.ended_by == EndedBy::Other
            && self.example.as_ref().is_some_and(|example| example.why.waking_task().is_some())
    }

    /// Whether the thread slept until there was something to do, as an event loop does.
    pub fn is_poll(&self) -> bool {
        !self.asleep.is_empty()
            && match self.label {
                Label::Idle(reason) => !matches!(reason, Idle::Sleep | Idle::Upload),
                Label::Stall(cause) => matches!(cause, Cause::Reply | Cause::Connect),
                Label::Backoff => false,
            }
    }

    /// Whether an event loop was ready for any of its work meanwhile.
    pub fn is_for_events(&self) -> bool {
        self.is_poll() && !self.blocks_loop
    }

    /// Whether a message on a socket could have ended it.
    pub fn may_be_for_a_socket(&self) -> bool {
        self.is_poll()
            && self.call.is_none_or(|(abi, it)| call_kind(abi, it) != CallKind::Futex)
            && !matches!(
                self.label,
                Label::Idle(Idle::Condition | Idle::Join | Idle::Child | Idle::Signal)
            )
    }
}
