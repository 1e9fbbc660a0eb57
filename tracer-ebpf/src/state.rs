//! What the programs keep in their maps, and user space reads.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The threads that can be traced at a time.
pub const MAX_THREADS: u32 = 1 << 16;
/// The bytes of entry pieces that wait with their thread for the call's verdict. More are sent at
/// once, as a part of the call.
pub const STASH_BYTES: usize = 416;
/// A second batch serves a program that has preempted the writer of the first.
pub const BATCHES_PER_CPU: u32 = 2;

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
    pub stash: [u8; STASH_BYTES],
}

impl Thread {
    /// The thread is to exec the command. Until it has, its other calls are the tracer's own.
    pub const LAUNCHING: u32 = 1 << 0;
    /// Something that the call's entry plan wanted was not resident.
    pub const ENTRY_FAULTED: u32 = 1 << 1;
    /// The last exec loaded an interpreter in place of the file that it named.
    pub const INTERPRETED: u32 = 1 << 2;
}

/// The call that a thread is in, or made last.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct CallState {
    pub entered: u64,
    pub args: [u64; 6],
    /// The address after the call's instruction.
    pub instruction: u64,
    pub number: u32,
    /// Those of an [`item::Call`](crate::item::Call).
    pub flags: u32,
    /// One of [`item::abi`](crate::item::abi).
    pub abi: u32,
    pub stash_len: u32,
}

/// What all CPUs share.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Shared {
    /// The task whose next child is the command, or 0.
    pub launcher: u64,
    /// The tracer's pid namespace, and how deeply it is nested.
    pub namespace: u64,
    pub namespace_level: u64,
    /// The tracer's root directory, where paths end.
    pub root_mount: u64,
    pub root_dentry: u64,
    /// Counts the calls shown, for [`stack_every`](crate::settings::Settings::stack_every).
    pub shown: u64,
    /// Threads that an attach has enrolled.
    pub attached: u64,
    /// Threads that should be traced and are not, because the table had no room.
    pub threads_missed: u64,
}

/// Where the `describe` program leaves the body of a descriptor's piece.
pub type Description = [u8; 4608];

/// What the `flush` program returns.
pub mod flushed {
    pub const DONE: u32 = 0;
    /// It interrupted a writer, and must be run again.
    pub const BUSY: u32 = 1;
    /// The ring had no room to report a loss.
    pub const RING_FULL: u32 = 2;
}
