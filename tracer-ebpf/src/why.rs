//! The items and pieces that say where a thread's time went.
//!
//! A thread's life is a row of spans: each is a call, or the gap between two. A span is identified by
//! its thread and its start, which for a call is its entry time.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::item::Header;

/// How much of a process's arguments is kept.
pub const ARGUMENT_BYTES: u32 = 256;

/// A kernel stack, innermost first. A shorter one ends in a 0.
pub type KernelFrames = [u64; 32];

/// Some task. Its ids are 0 if it has none in the tracer's pid namespace.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Party {
    pub pid: u32,
    pub tid: u32,
    pub comm: [u8; 16],
}

impl Party {
    /// Stands for any task that the tracer's user may not trace.
    pub const HIDDEN: Self = Self { pid: 0, tid: 0, comm: *b"(hidden)\0\0\0\0\0\0\0\0" };
}

/// Indexes of [`Split::off_cpu`].
pub mod off_cpu {
    pub const SLEEPING: u32 = 0;
    /// Waiting for I/O. Release 0.1 counted any sleep here that nothing can interrupt.
    pub const DISK: u32 = 1;
    pub const STOPPED: u32 = 2;
    pub const RUNQUEUE: u32 = 3;
    pub const COUNT: usize = 4;
}

/// The nanoseconds of a span that were not spent running.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Split {
    pub off_cpu: [u64; off_cpu::COUNT],
    /// The part of the wait for a CPU that began with the thread's cgroup out of quota.
    pub throttled: u64,
    /// Who had the CPU during the longest wait for it. Its name is empty if no one did for long.
    pub preemptor: Party,
}

/// The body of a [`CIRCUMSTANCES`](crate::piece::kind::CIRCUMSTANCES) piece.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Circumstances {
    pub split: Split,
    /// When the thread read a request that has not been answered yet, or 0.
    pub request_at: u64,
    pub retry: Retry,
    /// The descriptor that ended a wait on an epoll set, or -1.
    pub ready: i32,
    pub flags: u32,
}

impl Circumstances {
    /// The call's first argument is an address in the thread's innermost frames.
    pub const ON_STACK: u32 = 1 << 0;

    #[inline(always)]
    pub fn flags_of(first_argument: u64, stack_pointer: u64) -> u32 {
        if first_argument.wrapping_sub(stack_pointer) < 1024 { Self::ON_STACK } else { 0 }
    }
}

/// A call that failed for now, and is made again after each sleep.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Retry {
    /// When it first failed, or 0.
    pub since: u64,
    pub number: u32,
    pub errno: u32,
    pub sleeps: u64,
}

/// The values of [`Conversation::role`].
pub mod role {
    pub const OTHER: u32 = 0;
    /// This end connected the socket.
    pub const CLIENT: u32 = 1;
    pub const ACCEPTED: u32 = 2;
}

/// Who spoke last on a socket, before the call that carries this.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Conversation {
    /// 0 if it is not known ever to have happened.
    pub sent_at: u64,
    pub received_at: u64,
    pub role: u32,
    /// For a client, the length of the first message that it sent after it last received one.
    pub request_len: u32,
    pub request: [u8; 64],
}

/// A long stretch between two calls. The header's time is its end.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Gap {
    pub header: Header,
    pub since: u64,
    pub split: Split,
}

impl Gap {
    /// It is short, and is a sample of the many that a [`Totals`] item adds up.
    pub const SAMPLED: u32 = 1 << 0;
    /// The trace ended first.
    pub const UNFINISHED: u32 = 1 << 1;
}

/// The header's thread is being woken. In a stack stream, the stack is the waker's.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Wake {
    pub header: Header,
    /// The start of the sleeper's span.
    pub since: u64,
    pub asleep_since: u64,
    /// All zeros in an interrupt, which has nothing to do with the task that it interrupts.
    pub waker: Party,
    pub sleeper_frames: KernelFrames,
    pub waker_frames: KernelFrames,
}

impl Wake {
    pub const IN_INTERRUPT: u32 = 1 << 0;
    /// The waker's stack did not fit in the ring.
    pub const STACK_LOST: u32 = 1 << 1;
}

/// A clock tick found the thread running in a span that is already long. It is in a stack stream.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Hot {
    pub header: Header,
    pub since: u64,
    pub frames: KernelFrames,
}

/// A [`Hot`] item in full. Release 0.1 wrote only the first field.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Tick {
    pub hot: Hot,
    /// What a hypervisor has taken from the CPU since its last tick.
    pub stolen_ns: u64,
}

/// A tick found the thread running in a span that is not long yet. It is in a stack stream.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Running {
    pub hot: Hot,
    /// The time on a CPU that one such sample stands for.
    pub period_ns: u64,
    /// The call's, or [`TotalKey::GAPS`].
    pub number: u32,
    pub abi: u32,
}

/// A span under the threshold, with at least [`shortest_wait`] off the CPU. The header's time is its end.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ShortWait {
    pub header: Header,
    pub since: u64,
    pub off_cpu: [u64; off_cpu::COUNT],
    pub first_argument: u64,
    /// The call's, or [`TotalKey::GAPS`]. For a wait on an io_uring or for events, that of the
    /// operation on a file that filled it, if one did.
    pub number: u32,
    /// The thread that woke it, or 0.
    pub waker: u32,
    /// An error, 0, or 1 for any other result.
    pub result: i16,
    pub abi: u16,
    /// The time off the CPU of all those that it is a sample of.
    pub sum_ns: u32,
}

/// A [`ShortWait`] for an operation on a file.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct OperationWait {
    pub wait: ShortWait,
    /// The last part of the file's path, which ends in a NUL.
    pub name: [u8; 64],
}

impl ShortWait {
    pub const THROTTLED: u32 = 1 << 0;
    /// It is a sample of the waits from `since` on, which were too brief for an item each.
    pub const SUMMED: u32 = 1 << 1;
    /// Its thread had just sent a request to a disk.
    pub const AFTER_DISK_REQUEST: u32 = 1 << 2;
}

/// Shorter waits than this are only [summed](ShortWait::SUMMED).
#[inline(always)]
pub fn shortest_wait(threshold_ns: u64) -> u64 {
    (threshold_ns / 100).clamp(20_000, 200_000)
}

/// Where a blocked thread is. As an item, the bytes of its stack follow.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Blocked {
    pub header: Header,
    pub since: u64,
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    pub stack_len: u64,
    /// Who has had the thread's CPU since it began to wait for it, if it is waiting.
    pub preemptor: Party,
    /// By the scheduler's account, how long the thread has run in this span.
    pub ran_ns: u64,
    /// One of [`off_cpu`], or [`off_cpu::COUNT`] if the thread is running.
    pub waiting_for: u64,
    pub frames: KernelFrames,
}

impl Blocked {
    /// The thread is on arm64, and its link register comes before the bytes of its stack.
    pub const ARM64: u32 = 1 << 0;
}

/// What the kernel side adds calls up by.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct TotalKey {
    /// 0 where all processes are counted together.
    pub pid: u32,
    /// The call's, or [`TotalKey::GAPS`].
    pub number: u32,
    /// Each CPU has its own totals, so that they need no atomic operations.
    pub cpu: u32,
    pub abi: u16,
    /// Of the call's duration, by [`bucket_of`], or [`TotalKey::UNTIMED`]. For the short spans of a
    /// process, whether they slept.
    pub bucket: u16,
}

impl TotalKey {
    pub const GAPS: u32 = u32::MAX - 1;
    pub const UNTIMED: u16 = u16::MAX;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Total {
    pub calls: u64,
    pub errors: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub off_cpu: [u64; off_cpu::COUNT],
    /// `total_ns` when a span was last sent as a sample.
    pub sampled_at_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Totals {
    pub header: Header,
    pub key: TotalKey,
    pub total: Total,
}

impl Totals {
    /// They are of the spans under the threshold, and not of the calls that were selected.
    pub const SHORT: u32 = 1 << 0;
}

/// Each power of two is split into `1 << BUCKET_BITS` buckets, which are at most 3% wide.
pub const BUCKET_BITS: u32 = 5;

#[inline(always)]
pub fn bucket_of(nanoseconds: u64) -> u16 {
    // The BPF instruction set cannot count leading zeros, and each branch multiplies the verifier's
    // work: so this searches for the shift by arithmetic.
    let mut shift = 0;
    for step in [32, 16, 8, 4, 2, 1] {
        let rest = nanoseconds >> BUCKET_BITS >> shift >> step;
        shift += (core::hint::black_box(rest.wrapping_neg()) >> 63) * step;
    }
    ((shift << BUCKET_BITS) + (nanoseconds >> shift)) as u16
}

/// The least duration in a bucket.
pub fn bucket_start(bucket: u16) -> u64 {
    let shift = (u32::from(bucket) >> BUCKET_BITS).saturating_sub(1);
    (u64::from(bucket) - (u64::from(shift) << BUCKET_BITS)).unbounded_shl(shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_lies_in_its_bucket_and_buckets_are_narrow() {
        let near_powers = (0..62).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (3 << bit) / 2 + 1]);
        for nanoseconds in (0..5000).chain(near_powers) {
            let bucket = bucket_of(nanoseconds);
            let (start, end) = (bucket_start(bucket), bucket_start(bucket + 1));
            assert!((start..end).contains(&nanoseconds), "{nanoseconds} is not in {start}..{end}");
            assert!(end - start <= (start / 32).max(1));
        }
    }
}
