//! What the analysis gives the views.

use std::sync::Arc;

use super::budget::BudgetRow;
use super::cause::{Cause, Idle};
use super::checks::Check;
use super::diagnosis::Diagnosis;
use super::example::{Example, Peer};
use super::exchanges::{Request, RequestTotal};
use super::graph::{Input, OperationTotal};
use super::path::Path;
use super::walk::Hop;
use crate::base::ids::{Tid, Time};
use crate::format::payload::Placement;
use crate::stack::Stack;
use crate::syscall::capture::Abi;
use crate::trace::{Hot, Thread};

/// What to make of one span.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub idle: Option<Idle>,
    /// Its idle sleep, also if the rest of the span is too long for it to be idle.
    pub idle_ns: u64,
    /// No span alike has been seen before.
    pub is_novel: bool,
    /// The end of its sleep was not seen.
    pub lacks_wake: bool,
    pub peer: Option<Peer>,
    pub lock_holder: Option<Thread>,
    /// The task that ended its sleep, and if that had been waiting too, the one at the end of the chain.
    pub waker: Option<Culprit>,
    pub first_waker: Option<Culprit>,
    /// Of the largest part of its time.
    pub diagnosis: Option<Arc<Diagnosis>>,
}

impl Verdict {
    /// The task that the thread was really waiting for.
    pub fn busy_waker(&self) -> Option<&Culprit> {
        self.first_waker.as_ref().or(self.waker.as_ref())
    }
}

/// Of waits for a CPU, the part in which tasks of the culprit's name are known to have run instead.
#[derive(Clone, Copy, Debug)]
pub struct Preempted {
    pub share: f64,
    /// Others had much of that.
    pub has_namesakes: bool,
}

/// A task that was waited for.
#[derive(Clone, Debug)]
pub struct Culprit {
    pub thread: Thread,
    /// Where it ended the wait.
    pub stack: Option<Arc<Stack>>,
    /// What it was doing for most of the wait, if it is traced.
    pub meanwhile: Option<Activity>,
}

#[derive(Clone, Debug)]
pub enum Activity {
    Computing(Option<Hot>),
    /// It was mostly without a CPU, or stopped.
    HeldUp,
    Calling(Abi, u32),
}

/// A slow or unanswered request, with the chain to what took most of its time.
#[derive(Clone, Debug)]
pub struct SlowRequest {
    pub request: Arc<Request>,
    pub chain: Vec<Hop>,
    /// How many of its name came before it.
    pub earlier: u64,
    /// If that is asked for.
    pub path: Option<Box<Path>>,
}

#[derive(Default)]
pub struct Report {
    pub start: Time,
    pub end: Time,
    pub threshold_ns: u64,
    /// None under `--stuck`, which looks only for deadlocks.
    pub conclusion: Option<Conclusion>,
    /// The most important first.
    pub findings: Vec<Finding>,
    pub requests: Vec<RequestTotal>,
    /// For a command. The rows add up to its wall time.
    pub budget: Vec<BudgetRow>,
    /// For a command that was slow, if that is asked for: its name, and its critical path.
    pub path: Option<(Arc<str>, Box<Path>)>,
    /// The command line of the first process that was asked for.
    pub target: Option<String>,
    /// The processes that were followed, though nobody had asked for them.
    pub peers: Vec<Thread>,
    /// The time of slow spans that are in no finding, because there were too many kinds.
    pub ungrouped_ns: u64,
    /// The long sleeps whose end was not seen, those of peers included.
    pub lost_wakes: u64,
    pub idle: Vec<IdleWaits>,
}

/// The verdict on the whole trace.
#[derive(Clone, Debug, Default)]
pub struct Conclusion {
    pub text: String,
    pub requests: u64,
    pub slow_requests: u64,
    /// Of the slow work.
    pub explained_ns: u64,
    pub unexplained_ns: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct IdleWaits {
    pub reason: Idle,
    pub count: u64,
    pub total_ns: u64,
}

/// One cause, with all the work that it held up.
#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    pub subject: Subject,
    /// Summed over the threads or requests, so it may exceed the trace's duration.
    pub total_ns: u64,
    pub count: u64,
    /// When the longest instance began, and its length. None for what was added up in the kernel.
    pub longest: Option<(Time, u64)>,
    pub threads: Vec<Tid>,
    pub has_other_processes: bool,
    /// For a command, the hops that come before [`Self::chain`], each of which only waited for the next.
    pub lead_in: Vec<Hop>,
    /// From the work to the cause, in the instance that stands for the most time. It is never empty.
    pub chain: Vec<Hop>,
    /// Each instance began before the trace, or outlasted it.
    pub is_partial: bool,
    /// The part of the time that this chain stands for.
    pub share: f64,
    pub preempted: Preempted,
    /// The hop that gives the finding its kind, its span, and whom that waited for.
    pub edge: usize,
    pub example: Example,
    pub culprit: Option<Culprit>,
    pub held_up: Vec<HeldUp>,
    /// Some of the time went to another file than the example's, or to another peer.
    pub has_other_files: bool,
    pub has_other_peers: bool,
    /// Some of the time was in waits for other requests than the first hop's.
    pub has_other_requests: bool,
    pub has_other_calls: bool,
    /// About how many pieces of work it held up at a time.
    pub at_once: u64,
    /// Its requests have computed for longer than the targets ran, so a scheduler of tasks had them take turns.
    pub is_time_shared: bool,
    /// How often the command line of its first hop was run, on the path or beside it, if its runs had all of the time.
    pub runs: Option<u64>,
    /// The requests did not all have the same number of round trips.
    pub has_uneven_trips: bool,
    /// The part of its time in waits that were too brief to be counted.
    pub summed_ns: u64,
    /// For a deadlock, each wait of the cycle: its lock is held by the next one's thread.
    pub cycle: Vec<Example>,
    /// What the whole trace showed and no one hop did: a loop of calls, a full accept queue, or a
    /// runtime's part.
    pub further: Option<Arc<Diagnosis>>,
    pub circumstance: Option<Circumstance>,
    pub hot_spot: Option<HotSpot>,
    /// Much of its computing was in page faults.
    pub is_faulting: bool,
}

/// The innermost function under which most of the computing lay, or the way into its library.
#[derive(Clone, Debug)]
pub struct HotSpot {
    /// One that has it, at this depth.
    pub stack: Arc<Stack>,
    pub depth: usize,
    pub percent: u64,
}

/// What else the trace showed of the thread or process at the end of a chain.
#[derive(Clone, Debug)]
pub enum Circumstance {
    /// What one that computed was working through.
    Input(Input),
    /// What one that slept again and again was looking at.
    Check(Check),
    CheckOfParent(Thread, Check),
    /// For a lock of a database's whose holder was not seen, those that may have it.
    OpenTransactions(Vec<Thread>),
    /// What one that had many brief waits was giving to its io_urings.
    Operations(OperationTotal),
    /// What kept one that waited for a CPU from getting it.
    Placement(Placement),
}

/// Whose delay a finding is told as.
#[derive(Clone, Debug)]
pub enum Subject {
    /// `count` were delayed, each by `trips` waits.
    Request {
        name: Arc<str>,
        count: u64,
        total_ns: u64,
        /// The part of the total in which they waited behind others.
        queued_ns: u64,
        /// All their time, and that of the others of this name that have a finding.
        whole_ns: u64,
        trips: u64,
        /// Of the delays, and of their parts outside the queue.
        spread: Spread,
        own_count: u64,
        /// The part in which they had the lock that the chain begins with a wait for.
        holding_ns: u64,
        own_spread: Spread,
    },
    Command {
        wall_ns: u64,
    },
    Threads,
}

#[derive(Clone, Debug)]
pub struct HeldUp {
    pub name: Arc<str>,
    pub count: u64,
    pub total_ns: u64,
    /// The part before they were read.
    pub queued_ns: u64,
    pub spread: Spread,
}

/// The shortest and the longest of some delays, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    pub least: u64,
    pub most: u64,
}

impl Spread {
    pub fn of(nanoseconds: u64) -> Self {
        Self { least: nanoseconds, most: nanoseconds }
    }

    pub fn with(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    /// Whether their mean can be said of each.
    pub fn is_near(self, mean: u64) -> bool {
        self.least >= mean / 2 && self.most <= mean.saturating_add(mean / 4)
    }
}

impl Finding {
    /// One that no walk has led to.
    pub(super) fn of_hop(hop: Hop) -> Self {
        Self {
            cause: hop.cause(),
            subject: Subject::Threads,
            total_ns: hop.total_ns,
            count: 1,
            longest: Some((hop.start, hop.total_ns)),
            threads: vec![hop.thread.tid],
            has_other_processes: false,
            lead_in: Vec::new(),
            is_partial: false,
            share: 1.0,
            preempted: Preempted { share: 1.0, has_namesakes: false },
            edge: 0,
            example: hop.to_example(),
            culprit: None,
            held_up: Vec::new(),
            has_other_files: false,
            has_other_peers: false,
            has_other_requests: false,
            has_other_calls: false,
            at_once: 1,
            is_time_shared: false,
            runs: None,
            has_uneven_trips: false,
            summed_ns: 0,
            cycle: Vec::new(),
            further: None,
            circumstance: None,
            hot_spot: None,
            is_faulting: false,
            chain: vec![hop],
        }
    }

    /// Its known cause: the deepest on its chain, unless that says little.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        let has_hops = !matches!(self.cause, Cause::Deadlock | Cause::ManyCommands);
        let of_hops = self.chain.iter().rev().filter(|_| has_hops);
        let all = of_hops.filter_map(|hop| hop.diagnosis.as_deref()).chain(self.further.as_deref());
        // What a runtime was doing as it lost its CPU is no reason for that.
        let lacks_cpu = matches!(self.cause, Cause::CpuWait | Cause::Throttled);
        let all = all.filter(|it| !(lacks_cpu && it.cause.row().is_of_runtime));
        all.min_by_key(|diagnosis| diagnosis.cause.row().is_general)
    }

    /// For many like requests in a row, how many there were for each piece of work.
    pub fn round_trips(&self) -> Option<u64> {
        match self.subject {
            _ if self.cause != Cause::ManyRequests => None,
            Subject::Request { trips, .. } => Some(trips),
            _ => Some(self.count),
        }
    }

    pub fn longest_ns(&self) -> Option<u64> {
        self.longest.map(|(_, nanoseconds)| nanoseconds)
    }
}
