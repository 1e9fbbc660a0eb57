//! The reasons that a span can be long for, and which of them its parts go to.

use crate::trace::Times;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Deadlock,
    Lock,
    FileLock,
    RetryLoop,
    Reply,
    Connect,
    SocketFull,
    PipeFull,
    PipeEmpty,
    /// A wait that would be idle, in the middle of a request.
    InRequest,
    /// A sleep that no rule knows better.
    Blocked,
    Disk,
    InKernel,
    Computing,
    /// Asleep between calls, as in a page fault.
    Fault,
    CpuWait,
    Throttled,
    Stopped,
    ManyCalls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Idle {
    Listener,
    NextRequest,
    Input,
    Events,
    Condition,
    Join,
    Child,
    Signal,
    Timeout,
    Sleep,
}

/// What a call's sleep was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Idle(Idle),
    Stall(Cause),
    /// It is a part of a retry loop, which is counted as a whole.
    Backoff,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub judgement: Judgement,
    pub nanoseconds: u64,
}

impl Cause {
    /// Where a thread waits for a CPU, or between retries, says nothing of the kernel.
    pub fn lies_in_kernel(self) -> bool {
        !matches!(self, Self::CpuWait | Self::Throttled | Self::Lock | Self::RetryLoop)
    }

    /// As `kind` in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deadlock => "deadlock",
            Self::Lock => "lock",
            Self::FileLock => "file_lock",
            Self::RetryLoop => "retry_loop",
            Self::Reply => "reply_wait",
            Self::Connect => "connect",
            Self::SocketFull => "socket_full",
            Self::PipeFull => "pipe_full",
            Self::PipeEmpty => "pipe_empty",
            Self::InRequest => "wait_in_request",
            Self::Blocked => "blocked",
            Self::Disk => "disk",
            Self::InKernel => "in_kernel",
            Self::Computing => "gap",
            Self::Fault => "blocked_between_calls",
            Self::CpuWait => "runqueue",
            Self::Throttled => "throttled",
            Self::Stopped => "stopped",
            Self::ManyCalls => "many_calls",
        }
    }
}

impl Idle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Listener => "waiting for a connection",
            Self::NextRequest => "waiting for the next request",
            Self::Input => "waiting for input",
            Self::Events => "waiting for events",
            Self::Condition => "waiting on a condition variable",
            Self::Join => "waiting for a thread to end",
            Self::Child => "waiting for a child",
            Self::Signal => "waiting for a signal",
            Self::Timeout => "a timed wait that ran out",
            Self::Sleep => "sleeping as asked",
        }
    }
}

/// The parts of a span that are long by themselves, or else its largest.
pub fn parts(times: &Times, threshold: u64, running: Cause, sleeping: Judgement) -> Vec<Part> {
    let stall = |cause, nanoseconds| Part { judgement: Judgement::Stall(cause), nanoseconds };
    let all = [
        stall(running, times.running),
        stall(Cause::Disk, times.disk),
        stall(Cause::CpuWait, times.runqueue - times.throttled),
        stall(Cause::Throttled, times.throttled),
        stall(Cause::Stopped, times.stopped),
        Part { judgement: sleeping, nanoseconds: times.sleeping },
    ];
    let largest = all.iter().map(|part| part.nanoseconds).max().unwrap_or(0);
    let mut parts = Vec::from(all);
    parts.retain(|part| part.nanoseconds >= threshold.min(largest).max(1));
    parts
}
