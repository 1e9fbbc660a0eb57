//! What the programs keep in their maps, and user space reads.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::causes::DeepSleep;
use crate::stack::Roots;
use crate::why::{Blocked, Party, Retry, Split};

/// The threads that can be traced at a time.
pub const MAX_THREADS: u32 = 1 << 16;
/// The processes that a wide trace can leave out.
pub const MAX_EXCLUDED: u32 = 1 << 12;
/// The bytes of entry pieces that wait with their thread for the call's verdict. More are sent at
/// once, as a part of the call.
pub const STASH_BYTES: usize = 416;
/// A second batch serves a program that has preempted the writer of the first.
pub const BATCHES_PER_CPU: u32 = 2;

/// The entries of the tables of totals, of sockets and of calls kept as context.
pub const MAX_TOTALS: u32 = 1 << 16;
pub const MAX_SOCKETS: u32 = 1 << 15;
pub const MAX_KEPT_CALLS: u32 = 1 << 16;
/// The descriptors whose last closing is remembered.
pub const MAX_CLOSINGS: u32 = 1 << 13;
/// The times that are kept of the closings that have been forgotten.
pub const CLOSING_TIMES: u32 = 1 << 15;
/// The files that are remembered of the `poll`s and `select`s from before the attach.
pub const MAX_POLLED: u32 = 1 << 13;
/// The calls that can be kept as context for one thread.
pub const MAX_CONTEXT: u32 = 256;

/// The values of [`Thread::phase`].
pub mod phase {
    pub const BETWEEN_CALLS: u32 = 0;
    pub const IN_CALL: u32 = 1;
    /// The thread has still to return from the call that created it, which is its parent's.
    pub const NEWBORN: u32 = 2;
}

/// A traced thread, under the address of its `task_struct`. Unlike its id, that survives an exec.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub phase: u32,
    pub flags: u32,
    pub call: CallState,
    /// What the descriptors among the call's arguments stood for as it began.
    pub files: [OpenFile; 2],
    pub watch: Watch,
    /// How many calls have been kept as context since the last that was shown.
    pub context_calls: u64,
    /// The time of the stack that it last had taken as it submitted an operation.
    pub submitted: u64,
    /// The plan that the program of the exits is to run for the entry of its call, or 0.
    pub entry_plan: u64,
    pub stash: [u8; STASH_BYTES],
}

impl Thread {
    /// The thread is to exec the command. Until it has, its other calls are the tracer's own.
    pub const LAUNCHING: u32 = 1 << 0;
    /// Something that the call's entry plan wanted was not resident.
    pub const ENTRY_FAULTED: u32 = 1 << 1;
    /// The last exec loaded an interpreter in place of the file that it named.
    pub const INTERPRETED: u32 = 1 << 2;
    /// The program of the exits is to send its call, or the call's stack, at the entry.
    pub const HANDED_OVER: u32 = 1 << 3;
    /// The start of the request that it is writing was not resident at the entry.
    pub const HEAD_FAULTED: u32 = 1 << 4;
    /// It came into a wide trace with an image whose mappings were not seen being made.
    pub const JOINED: u32 = 1 << 8;
    /// It is traced only because some work of the targets waited for its process, or for an ancestor.
    pub const PEER: u32 = 1 << 9;
    pub const HAS_POLLED: u32 = 1 << 10;
}

/// The call that a thread is in, or made last.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct CallState {
    pub entered: u64,
    pub args: [u64; 6],
    /// The address after the call's instruction, or that of an operation's request.
    pub instruction: u64,
    pub number: u32,
    /// Those of an [`item::Call`](crate::item::Call).
    pub flags: u32,
    /// One of [`item::abi`](crate::item::abi).
    pub abi: u32,
    pub stash_len: u32,
}

/// A descriptor at some moment. Nothing holds the file, so its inode tells whether it is still there.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct OpenFile {
    /// The addresses of the kernel's structures, or 0 if the descriptor was not open.
    pub file: u64,
    pub inode: u64,
    pub descriptor: i32,
    /// 0 for a place that holds nothing.
    pub is_set: u32,
}

/// What is known of the span that a thread is in, and of what led to it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Watch {
    pub since: u64,
    /// Up to the last time that the thread got a CPU.
    pub split: Split,
    /// The scheduler's own accounts at the start of the span: the time that the thread had run, and
    /// had waited for a CPU. Then the switches that it should have had by now.
    pub ran: u64,
    pub delayed: u64,
    pub switches: u64,
    /// When it lost its CPU, or 0 while it has one.
    pub off_since: u64,
    /// When it was woken, or 0 if it has not been since it lost its CPU.
    pub woken: u64,
    /// One of [`off_cpu`](crate::why::off_cpu).
    pub off_kind: u32,
    pub flags: u32,
    /// In this span: the longest wait for a CPU, and the longest sleep whose end was reported.
    pub longest_wait: u64,
    pub longest_sleep: u64,
    /// The time in short sleeps since one of them was last reported.
    pub unsampled_sleep: u64,
    /// The sum of the waits that were too brief to be reported, and when the first of them began, or 0.
    pub brief_waits: u64,
    pub brief_since: u64,
    /// One more than the descriptor that ended this span's wait on an epoll set, or 0.
    pub ready: u32,
    /// The inode of the accepted socket that the thread last read from, or 0.
    pub request: u32,
    /// The thread that ended this span's last sleep of some length, or 0.
    pub waker: u32,
    /// The first disk that the thread sent a request to, in the span that began at `disk_span`.
    pub disk: u32,
    pub disk_span: u64,
    /// In the span that began at `reaped_span`: the operation of its io_uring on a file that was in
    /// progress for longest, and for how long.
    pub reaped: u32,
    pub reaped_ns: u32,
    pub reaped_span: u64,
    /// Its inode, or 0. Nothing holds that.
    pub reaped_inode: u64,
    /// The inode of the file that it last asked a disk for, or 0. Nothing holds that.
    pub last_read: u64,
    /// The address of the kernel's read-write lock that it is waiting for, or 0, and who had that.
    pub lock: u64,
    pub lock_holder: Party,
    /// When a short deep sleep was last reported.
    pub deep_sleep_sampled: u64,
    /// The `struct sock` of a write in progress that Nagle's algorithm may hold, or 0.
    pub may_be_held: u64,
    pub retry: Retry,
    /// When the last sleep of the retry loop ended, and when an attempt was last sent.
    pub retry_woke: u64,
    pub retry_sent: u64,
    pub retry_step: u64,
    /// When its last sleep of any kind of loop ended, and when checks were last sent.
    pub woke: u64,
    pub checks_sent: u64,
    /// How many of its next calls are to be sent as checks.
    pub checks_due: u64,
}

impl Watch {
    /// The thread has left its CPU in this span, so there is something to reset.
    pub const SWITCHED: u32 = 1 << 0;
    /// A short sleep's end was reported, so the span is sent as a sample.
    pub const SAMPLED: u32 = 1 << 1;
    /// A wake-up or a return to a CPU was not seen.
    pub const UNSURE: u32 = 1 << 3;
    /// The thread's cgroup was out of quota as it began to wait for a CPU.
    pub const THROTTLED: u32 = 1 << 2;
}

/// What all CPUs share.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Shared {
    /// The task whose next child is the command, or 0.
    pub launcher: u64,
    /// The command's process, and when each signal below 16 was last sent to it.
    pub command: u64,
    pub signalled: [u64; 16],
    /// The tracer's pid namespace, and how deeply it is nested.
    pub namespace: u64,
    pub namespace_level: u64,
    /// The tracer's network namespace.
    pub network: u64,
    /// How far the monotonic clock of the tracer's time namespace is ahead of the kernel's.
    pub clock_offset_ns: i64,
    /// The tracer's root directory, where paths end.
    pub root_mount: u64,
    pub root_dentry: u64,
    /// Counts the calls shown, for [`stack_every`](crate::settings::Settings::stack_every).
    pub shown: u64,
    /// Never less than the threads in the table, which takes a millisecond to search even if it is empty.
    pub threads: u64,
    /// Threads that an attach has enrolled.
    pub attached: u64,
    /// In a wide trace: whether threads are let in yet, how many have come in by themselves, and the
    /// calls of those for which the table had no room.
    pub admits: u64,
    pub joined: u64,
    pub calls_missed: u64,
    /// Threads that should be traced and are not, because the table had no room.
    pub threads_missed: u64,
    /// Short spans that are in no total, and calls not kept as context, for the same reason.
    pub totals_missed: u64,
    pub context_missed: u64,
    /// Stacks of running threads that a full ring refused.
    pub hot_missed: u64,
    /// Not 0 once an operation of an io_uring has been seen.
    pub has_operations: u64,
}

/// What the `inspect` program writes.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Inspection {
    pub blocked: Blocked,
    pub link_register: u64,
    pub origin: crate::interpreter::Origin,
    pub roots: Roots,
    /// Its header is all zeros if the thread is in no such sleep.
    pub sleep: DeepSleep,
}

/// Where the `describe` program leaves its pieces.
pub type Description = [u8; 4736];

/// What the `flush` program returns.
pub mod flushed {
    pub const DONE: u32 = 0;
    /// It interrupted a writer, and must be run again.
    pub const BUSY: u32 = 1;
    /// The ring had no room to report a loss.
    pub const RING_FULL: u32 = 2;
}
