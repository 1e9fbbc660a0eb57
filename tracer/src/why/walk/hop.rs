//! One link of the chain from a piece of work to what was really busy.

use std::net::SocketAddr;
use std::sync::Arc;

use super::Failure;
use crate::base::ids::Time;
use crate::stack::Stack;
use crate::syscall::{self, capture::Abi};
use crate::trace::{Hot, Thread, Times};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::{Diagnosis, KnownCause};
use crate::why::example::{Example, Peer};
use crate::why::exchanges::Request;
use crate::why::graph::{Command, ProcessStall};
use crate::why::interval::Interval;
use crate::why::runtimes::{databases, pools};

/// What a thread did for a stretch of the work's time. In all but the last hop, it waited for the next.
#[derive(Clone, Debug)]
pub struct Hop {
    pub thread: Thread,
    pub command: Option<Arc<Command>>,
    /// Its process was not asked for.
    pub is_peer: bool,
    /// Its process began and ended within a few thresholds.
    pub is_brief: bool,
    /// The thread reads requests, or writes replies.
    pub serves: bool,
    pub label: Label,
    pub call: Option<(Abi, u32)>,
    /// The long span that this is a part of.
    pub example: Option<Arc<Example>>,
    /// What it was on, if this is a short wait for an operation.
    pub file: Option<Arc<[u8]>>,
    /// Whose data it was for, if this is a short wait for a stream.
    pub remote: Option<SocketAddr>,
    /// Where it was found running, if this is no long span.
    pub hot: Option<Hot>,
    pub diagnosis: Option<Arc<Diagnosis>>,
    /// The request whose reply it waited for.
    pub request: Option<Arc<Request>>,
    /// The name of the request that it was working for.
    pub serving: Option<Arc<str>>,
    /// The work's request had not been read yet.
    pub is_queue: bool,
    /// That was because the process that read it had yet to begin serving.
    pub startup: Option<Startup>,
    /// An event loop did this on its return from a wait, and nothing shows for which request, if any.
    pub is_unowned: bool,
    /// It was ahead of the hop before in the same queue, and passed on what it got at once.
    pub is_relay: bool,
    /// It read a pipe to its end, which the next hop's process had kept open after its parent's end.
    pub is_left_open: bool,
    /// Only the times show that the work waited for this.
    pub is_inferred: bool,
    /// It stands for many waits that were each too brief to be reported.
    pub is_summed: bool,
    /// Where a tick found the user's code running between those.
    pub between: Option<Arc<Stack>>,
    /// What had failed just before this pause.
    pub after_failure: Option<Failure>,
    /// How many like round trips the work waited for here, where that is inside a peer.
    pub trips: u64,
    /// Other threads or processes did the same in turn, and the time is theirs too.
    pub has_others: bool,
    pub start: Time,
    pub total_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Startup {
    /// The hop is of its parent.
    Pending,
    Begun,
}

impl Hop {
    /// One of which nothing else is known.
    pub fn new(thread: Thread, label: Label) -> Self {
        Self {
            thread,
            command: None,
            is_peer: false,
            is_brief: false,
            serves: false,
            label,
            call: None,
            example: None,
            file: None,
            remote: None,
            hot: None,
            diagnosis: None,
            request: None,
            serving: None,
            is_queue: false,
            startup: None,
            is_unowned: false,
            is_relay: false,
            is_left_open: false,
            is_inferred: false,
            is_summed: false,
            between: None,
            after_failure: None,
            trips: 0,
            has_others: false,
            start: Time(0),
            total_ns: 0,
        }
    }

    /// The same thread, as its process waits on the network.
    pub fn stalled(self, stall: ProcessStall) -> Self {
        let peer = stall.remote.map(|address| Peer { address: Some(address), process: None });
        let mut example = Example { peer, file: None, ..self.to_example() };
        example.why.waker = None;
        Self {
            label: Label::Stall(stall.cause),
            example: Some(example.into()),
            diagnosis: Some(stall.diagnosis),
            request: stall.request,
            is_inferred: true,
            ..self
        }
    }

    /// What it is to blame for, if the chain ends here.
    pub fn cause(&self) -> Cause {
        match self.label {
            Label::Stall(cause) => cause,
            Label::Backoff => Cause::RetryLoop,
            Label::Idle(Idle::Sleep | Idle::Timeout) => Cause::Sleep,
            Label::Idle(Idle::Input) if self.example.as_ref().is_some_and(|it| it.is_pipe) => {
                Cause::PipeEmpty
            }
            // Its request was sent before the trace.
            Label::Idle(Idle::Input) if self.address().is_some() => Cause::Reply,
            // A client waits for more of a stream.
            Label::Idle(Idle::Events) if !self.serves && self.address().is_some() => Cause::Reply,
            Label::Idle(_) => Cause::Blocked,
        }
    }

    fn address(&self) -> Option<SocketAddr> {
        self.example.as_ref().map_or(self.remote, |example| example.peer.as_ref()?.address)
    }

    /// Whether the two seem to wait for one thing. A runtime that parks each waiter on a word of its own
    /// does not show which lock that is for, and a database's locks are known only by the same statement.
    pub fn is_in_queue_with(&self, other: &Self) -> bool {
        let lock = |hop: &Self| hop.example.as_ref().map(|example| example.lock());
        let has_many_words =
            |(abi, number)| syscall::name(abi, number).to_string() == "futex_waitv";
        if self.waits_through_runtime() {
            return self.known_cause() == other.known_cause();
        }
        (self.label, self.call) == (other.label, other.call)
            && !self.call.is_some_and(has_many_words)
            && lock(self).is_some()
            && lock(self) == lock(other)
            && match self.label {
                Label::Idle(Idle::Condition | Idle::Events) => {
                    self.serves
                        && other.serves
                        && self.serving.is_some()
                        && self.serving == other.serving
                }
                label => label.is_lock(),
            }
    }

    /// Whether it slept until it got a lock, or polled for one.
    pub fn is_for_lock(&self) -> bool {
        self.label.is_lock() || self.label == Label::Stall(Cause::RetryLoop)
    }

    /// What it waited for, if it is a session of a database's.
    pub fn in_database(&self) -> Option<&'static str> {
        let stack =
            self.example.as_ref().filter(|_| self.serves || self.is_peer)?.stack.as_ref()?;
        databases::awaited(&stack.frames)
    }

    /// Whether a chain that ends here shows only that it waited: not for what, nor for whom.
    pub fn is_bare(&self) -> bool {
        let has_other = |it: &Arc<Example>| it.why.waking_task().is_some() || it.peer.is_some();
        matches!(
            self.label,
            Label::Idle(Idle::Condition | Idle::Events | Idle::Signal | Idle::Child | Idle::Join)
        ) && self.cause() == Cause::Blocked
            && self.diagnosis.is_none()
            && self.startup.is_none()
            && self.awaited().is_none()
            && !self.example.as_ref().is_some_and(has_other)
    }

    pub fn is_for_database_lock(&self) -> bool {
        self.in_database().is_some_and(|it| it.contains("lock"))
    }

    /// What it waited for, if more is known of that than its kind.
    pub fn awaited(&self) -> Option<&'static str> {
        let stack = self.example.as_ref().and_then(|example| example.stack.as_ref());
        let is_in_pool =
            matches!(self.cause(), Cause::Blocked | Cause::Sleep | Cause::SetAside | Cause::Lock)
                && self.known_cause() != Some(KnownCause::Gil)
                && stack.is_some_and(|it| pools::is_waiting_for_connection(&it.frames));
        let is_in_pool = is_in_pool || self.known_cause() == Some(KnownCause::ConnectionPool);
        match self.may_await_new_connection() {
            true => Some("a connection from a pool, or for a new one"),
            false => {
                is_in_pool.then_some("a connection from a pool").or_else(|| self.in_database())
            }
        }
    }

    pub fn may_await_new_connection(&self) -> bool {
        let stack = self.example.as_ref().and_then(|example| example.stack.as_ref());
        self.cause() == Cause::SetAside
            && stack.is_some_and(|it| pools::may_await_new_connection(&it.frames))
    }

    pub fn known_cause(&self) -> Option<KnownCause> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.cause)
    }

    /// Whether the kernel made it wait for a lock's holder, or for a daemon.
    pub fn waits_through_kernel(&self) -> bool {
        use KnownCause::{AddressSpaceLock, Fuse, InodeLock};
        matches!(self.known_cause(), Some(AddressSpaceLock | InodeLock | Fuse))
    }

    /// Whether a runtime made it wait for its turn.
    pub fn waits_through_runtime(&self) -> bool {
        self.known_cause().is_some_and(|it| it.row().is_of_runtime && !it.is_work_of_runtime())
    }

    pub fn interval(&self) -> Interval {
        Interval::new(self.start, Time(self.start.0.saturating_add(self.total_ns)))
    }

    /// Whether it only waited for a child or a thread of its own to be done.
    pub fn is_delegating(&self) -> bool {
        matches!(self.label, Label::Idle(Idle::Child | Idle::Join))
    }

    pub fn program(&self) -> Arc<str> {
        match &self.command {
            Some(command) => command.program.clone(),
            None => crate::base::human::printable(self.thread.comm.as_bytes()).into(),
        }
    }

    pub fn hot(&self) -> Option<&Hot> {
        self.hot.as_ref().or_else(|| self.example.as_ref()?.why.hot.as_ref())
    }

    /// The span, or for a short one the little that is known of it.
    pub fn to_example(&self) -> Example {
        let mut example = match &self.example {
            Some(example) => Example::clone(example),
            None => {
                let file = self.file.as_deref().map(Vec::from);
                Example { thread: self.thread, call: self.call, file, ..Example::default() }
            }
        };
        if let Some(hot) = &self.hot {
            example.stack = hot.user.clone();
            example.why.hot = Some(hot.clone());
            example.why.times = Times { running: self.total_ns, ..Times::default() };
        }
        let remote = self.request.as_ref().map_or(self.address(), |request| request.route.remote);
        if let Some(address) = remote {
            example.peer.get_or_insert_default().address = Some(address);
        }
        example
    }
}
