//! The payload of the tracer's perf samples: a [`PAYLOAD_PREFIX`], then items back to back.
//!
//! Every item starts with a [`Header`] and is a multiple of 8 bytes long. A reader skips kinds that
//! it does not know and bytes after the fields that it knows, so both can be added within a format
//! version. Ids are as the tracer's pid namespace sees them; times are `CLOCK_MONOTONIC`.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const FORMAT_VERSION: u8 = 1;

/// A sample's `RAW` field starts at 4 modulo 8, so these four bytes also align the items and leave
/// the kernel nothing to pad.
pub const PAYLOAD_PREFIX: [u8; 4] = [b'T', b'R', b'C', FORMAT_VERSION];

/// The values of [`Header::kind`].
pub mod kind {
    /// A [`Call`](super::Call) that has ended.
    pub const CALL: u8 = 1;
    /// A [`Call`](super::Call) that only carries pieces, for a later item with the same entry time.
    pub const CALL_PART: u8 = 2;
    /// A [`Call`](super::Call) that is still in progress, with its inputs.
    pub const CALL_PENDING: u8 = 3;
    /// A [`Stack`](super::Stack).
    pub const STACK: u8 = 4;
    /// A [`Start`](super::Start).
    pub const START: u8 = 5;
    /// An [`Exec`](super::Exec).
    pub const EXEC: u8 = 6;
    /// An [`Exit`](super::Exit).
    pub const EXIT: u8 = 7;
    /// A [`Signal`](super::Signal).
    pub const SIGNAL: u8 = 8;
    /// A [`Lost`](super::Lost).
    pub const LOST: u8 = 9;
    /// A bare header: no item older than its time is still to come.
    pub const MARK: u8 = 10;
    /// A [`Call`](super::Call) that stands for an [operation](crate::uring) which has ended. Other
    /// operations and calls of its thread may have begun and ended meanwhile.
    pub const OPERATION: u8 = 11;
    /// A [`Stack`](super::Stack) of a thread that is submitting operations.
    pub const SUBMITTER: u8 = 12;
    /// A [`StackPart`](crate::stack::StackPart).
    pub const STACK_PART: u8 = 24;
    /// A [`Gap`](crate::why::Gap).
    pub const GAP: u8 = 32;
    /// A [`Wake`](crate::why::Wake).
    pub const WAKE: u8 = 33;
    /// A [`Hot`](crate::why::Hot).
    pub const HOT: u8 = 34;
    /// A [`Blocked`](crate::why::Blocked).
    pub const BLOCKED: u8 = 35;
    /// A [`Totals`](crate::why::Totals).
    pub const TOTALS: u8 = 36;
    /// A [`Turn`](crate::exchange::Turn).
    pub const TURN: u8 = 40;
    /// A [`ShortWait`](crate::why::ShortWait).
    pub const SHORT_WAIT: u8 = 41;
    /// A [`Running`](crate::why::Running).
    pub const RUNNING: u8 = 42;
    /// A bare header, then a [piece](crate::piece) with the start of its process's arguments.
    pub const ARGUMENTS: u8 = 43;
    /// A [`Server`](crate::exchange::Server).
    pub const SERVER: u8 = 44;
    /// A [`DeepSleep`](crate::causes::DeepSleep).
    pub const DEEP_SLEEP: u8 = 45;
    /// A [`MajorFault`](crate::causes::MajorFault).
    pub const MAJOR_FAULT: u8 = 46;
    /// A [`TcpDelay`](crate::causes::TcpDelay).
    pub const TCP_DELAY: u8 = 47;
    /// An [`Interpreted`](crate::interpreter::Interpreted). No recording has one.
    pub const INTERPRETED: u8 = 64;
    /// Kinds from here on are made by user space alone, which defines them.
    pub const FIRST_USER: u8 = 128;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    pub kind: u8,
    pub reserved: u8,
    /// Of the whole item.
    pub size: u16,
    /// Each kind has its own.
    pub flags: u32,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
}

/// The values of [`Call::abi`].
pub mod abi {
    use crate::settings::{FAILURES, MAX_ERRNO};

    pub const X86_64: u8 = 0;
    pub const I386: u8 = 1;
    pub const AARCH64: u8 = 2;
    pub const ARM: u8 = 3;

    /// A return from a 32-bit signal handler restores the interrupted call's error without its sign.
    #[inline(always)]
    pub fn result(abi: u8, register: i64) -> i64 {
        let is_error =
            (register as u64).wrapping_sub(FAILURES.start as u32 as u64) < MAX_ERRNO as u64;
        if is_error && (abi == I386 || abi == ARM) { (register as i32).into() } else { register }
    }
}

/// Followed by `arg_count` arguments of 8 bytes, then by [pieces](crate::piece) to the item's end.
/// The header's time is that of the exit.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Call {
    pub header: Header,
    /// With the thread's id, this identifies the call.
    pub entered: u64,
    pub result: i64,
    pub number: u32,
    pub abi: u8,
    pub arg_count: u8,
    pub reserved: u16,
}

impl Call {
    /// Only the exit was seen, as when seccomp denies a call. `entered` is the time of the exit.
    pub const NO_ENTRY: u32 = 1 << 0;
    /// The call began before tracing did. `entered` is the time of the attach.
    pub const BEFORE_ATTACH: u32 = 1 << 1;
    /// The call does not return to the program: it is an exit, or the thread was killed in it.
    pub const NO_RETURN: u32 = 1 << 2;
    /// A [`Stack`] was sent for the call.
    pub const STACK_SENT: u32 = 1 << 3;
    /// The call deserved a stack, and the ring had no room for it.
    pub const STACK_LOST: u32 = 1 << 4;
    /// The plan was stopped at the limit of bytes or steps for a call.
    pub const CUT: u32 = 1 << 5;
    /// The call is an exec that gave the thread its leader's id; it was entered under another.
    pub const NEW_TID: u32 = 1 << 6;
    /// The call is not selected. It is sent as evidence, for one of the three reasons below or as a check.
    pub const UNSELECTED: u32 = 1 << 7;
    /// It is one of those that its thread made before the selected call that comes next.
    pub const CONTEXT: u32 = 1 << 8;
    /// It is a sample of the short calls that are added up in the kernel.
    pub const SAMPLED: u32 = 1 << 9;
    /// It is an attempt in a loop of retries.
    pub const RETRY: u32 = 1 << 10;
    /// The pending call is an exec, with which its thread stops being traced.
    pub const DETACHES: u32 = 1 << 20;
    /// The pending call has lasted long enough to be reported for its own sake.
    pub const STUCK: u32 = 1 << 11;
    /// Its entry has copied all that its exit would.
    pub const COPIED: u32 = 1 << 12;
    /// It has had a stack taken for the operations that it submits.
    pub const SUBMITTED: u32 = 1 << 13;
    /// Some of its inputs were not resident, and it has pieces that say where they are in their files.
    pub const MAPPED_INPUTS: u32 = 1 << 14;
    /// It is one of the first that its thread has made after a sleep in a loop.
    pub const CHECK: u32 = 1 << 15;
    /// Its arguments are not known.
    pub const NO_ARGS: u32 = 1 << 30;
}

/// The only item in a sample of a stack stream: it says whose the sample's registers and stack are.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Stack {
    pub header: Header,
    /// [`Call::entered`] of the call.
    pub entered: u64,
}

/// A thread is traced from now on.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Start {
    pub header: Header,
    /// The process that created the thread, or 0 if the thread was attached to.
    pub parent_pid: u32,
    pub parent_tid: u32,
    pub comm: [u8; 16],
}

impl Start {
    /// The thread is the command that the tracer runs.
    pub const COMMAND: u32 = 1 << 0;
    /// The thread was traced before; its first announcement may have been lost.
    pub const AGAIN: u32 = 1 << 1;
    /// Nobody asked for the thread: some work of the targets waited for its process.
    pub const PEER: u32 = 1 << 2;
}

/// What may follow a [`Start`].
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct InnerIds {
    /// The thread's id in its own pid namespace.
    pub tid: u32,
    pub reserved: u32,
}

/// A thread has replaced its process's image, and has the process's id from now on.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Exec {
    pub header: Header,
    pub old_tid: u32,
    pub reserved: u32,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Exit {
    pub header: Header,
    /// As `wait` reports it.
    pub status: u32,
    /// For a leader that ends because another of its threads calls `execve`, that thread. Else 0.
    pub superseded_by: u32,
}

impl Exit {
    /// It lives on, in a program that the tracer's user may not trace.
    pub const FORBIDDEN: u32 = 1 << 5;
    /// It lives on in another program, into which it was not to be followed.
    pub const DETACHED: u32 = 1 << 6;
    /// No thread of the process is left.
    pub const LAST_THREAD: u32 = 1 << 0;
    /// The thread has only stopped being a target, and has no status.
    pub const LIVES_ON: u32 = 1 << 4;
}

/// The [piece](crate::piece) with its sender's identity may follow.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Signal {
    pub header: Header,
    /// The start of a 64-bit `siginfo_t`, which is all that the kernel keeps of one.
    pub info: [u8; 48],
}

impl Signal {
    /// The kernel settled the signal as it was sent, since it is ignored or fatal. The thread may
    /// have been in the middle of a call.
    pub const ON_SENDING: u32 = 1 << 0;
    /// The signal has no handler, and takes its default action.
    pub const DEFAULT_ACTION: u32 = 1 << 1;
}

/// Items that a full ring refused. The header's time is that of the first of them.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Lost {
    pub header: Header,
    pub calls: u64,
    /// Signals, exits and the like.
    pub others: u64,
}
