//! What an analysis ends with.

use super::{Cause, Example, Idle};
use crate::base::ids::Tid;
use crate::trace::{Thread, WakingTask};

#[derive(Default)]
pub struct Report {
    pub duration_ns: u64,
    pub threshold_ns: u64,
    /// The most important first.
    pub findings: Vec<Finding>,
    /// The time of slow spans that are in no finding, because there were too many kinds.
    pub ungrouped_ns: u64,
    pub idle: Vec<IdleWaits>,
    /// Events were lost, and slow spans may be among them.
    pub has_lost: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct IdleWaits {
    pub reason: Idle,
    pub count: u64,
    pub total_ns: u64,
}

/// Spans that are alike.
#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    /// Summed over the threads, so it may exceed the trace's duration.
    pub total_ns: u64,
    pub count: u64,
    /// None for spans that were added up in the kernel.
    pub longest_ns: Option<u64>,
    pub threads: Vec<Tid>,
    /// The longest of the spans whose evidence stands for the most time, and its share of that.
    pub example: Example,
    pub share: f64,
    /// Some of the time went to another file than the example's, or to another peer.
    pub has_other_files: bool,
    pub has_other_peers: bool,
    /// For a deadlock, each wait of the cycle: its lock is held by the next one's thread.
    pub cycle: Vec<Example>,
}

impl Finding {
    pub fn culprit(&self) -> Option<WakingTask> {
        match self.cycle.get(1) {
            Some(holder) => Some(WakingTask {
                thread: holder.thread,
                stack: holder.stack.clone(),
                meanwhile: None,
            }),
            None => culprit(self.cause, &self.example),
        }
    }
}

/// The task that a span of this cause waited for.
pub fn culprit(cause: Cause, example: &Example) -> Option<WakingTask> {
    let why = &example.why;
    let named = |thread: Option<Thread>| {
        thread.map(|thread| WakingTask { thread, stack: None, meanwhile: None })
    };
    let peer = example.peer.as_ref().and_then(|peer| peer.process);
    match cause {
        Cause::CpuWait => named(why.ran_instead),
        Cause::Computing | Cause::InKernel | Cause::Throttled | Cause::Stopped => None,
        // A disk's completion comes by way of a kernel thread, which is not to blame.
        Cause::Disk | Cause::ManyCalls => {
            why.busy_waker().filter(|task| task.stack.is_some()).cloned()
        }
        Cause::Lock | Cause::FileLock => {
            why.lock_releaser().cloned().or(named(example.lock_holder))
        }
        Cause::RetryLoop => named(example.lock_holder.or(peer)),
        _ => why.busy_waker().cloned().or(named(example.lock_holder.or(peer))),
    }
}
