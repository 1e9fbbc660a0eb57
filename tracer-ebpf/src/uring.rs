//! The operations inside an [io_uring](https://man7.org/linux/man-pages/man7/io_uring.7.html).
//!
//! Each is known as a call of the machine's own convention, whose number stands for its opcode and whose
//! registers hold the fields of its submission. So plans, filters and totals treat it as any other.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::state::Thread;

/// The syscall's number on every architecture.
pub const IO_URING_ENTER: u32 = 426;
/// The number of opcode 0. No kernel has a call near it.
const FIRST_NUMBER: u32 = 0x1ac0_0000;
/// The last stands for all higher ones.
pub const OPCODES: usize = 128;
/// The operations in progress whose submissions are remembered.
pub const MAX_OPERATIONS: u32 = 1 << 16;

#[inline(always)]
pub fn number_of(opcode: u8) -> u32 {
    FIRST_NUMBER + u32::from(opcode).min(OPCODES as u32 - 1)
}

/// None for the number of a syscall.
#[inline(always)]
pub fn opcode_of(number: u32) -> Option<u8> {
    let opcode = number.wrapping_sub(FIRST_NUMBER);
    (opcode < OPCODES as u32).then_some(opcode as u8)
}

/// The opcodes that the programs treat in a way of their own.
pub mod opcode {
    pub const POLL_ADD: u8 = 6;
    pub const RECVMSG: u8 = 10;
    pub const TIMEOUT: u8 = 11;
    pub const ACCEPT: u8 = 13;
    pub const LINK_TIMEOUT: u8 = 15;
    pub const OPENAT: u8 = 18;
    pub const CLOSE: u8 = 19;
    pub const STATX: u8 = 21;
    pub const SEND: u8 = 26;
    pub const RECV: u8 = 27;
    pub const OPENAT2: u8 = 28;
    pub const EPOLL_CTL: u8 = 29;
    pub const RENAMEAT: u8 = 35;
    pub const LINKAT: u8 = 39;
    pub const SOCKET: u8 = 45;
    pub const URING_CMD: u8 = 46;
    pub const READ_MULTISHOT: u8 = 49;
    pub const FIXED_FD_INSTALL: u8 = 54;
    pub const RECV_ZC: u8 = 58;
}

/// Whether the kernel's request has the file of `fd` until it ends.
#[inline(always)]
pub fn holds_its_file(number: u32) -> bool {
    use opcode::*;
    !matches!(
        opcode_of(number),
        Some(OPENAT | CLOSE | STATX | OPENAT2 | EPOLL_CTL | RENAMEAT..=LINKAT)
    )
}

#[inline(always)]
pub fn is_on_path(number: u32) -> bool {
    use opcode::*;
    matches!(opcode_of(number), Some(OPENAT | STATX | OPENAT2 | RENAMEAT..=LINKAT))
}

/// Whether the result of a call with these registers is a descriptor, and not a registered file's index.
#[inline(always)]
pub fn returns_descriptor(number: u32, registers: &[u64; 6]) -> bool {
    use opcode::*;
    match opcode_of(number) {
        Some(ACCEPT | OPENAT | OPENAT2 | SOCKET) => registers[3] >> 32 == 0,
        other => other == Some(FIXED_FD_INSTALL),
    }
}

/// `struct io_uring_sqe`, as far as it is shown.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Submission {
    pub opcode: u8,
    pub flags: u8,
    pub ioprio: u16,
    pub fd: u32,
    pub off: u64,
    pub addr: u64,
    pub len: u32,
    pub op_flags: u32,
    pub user_data: u64,
    /// Or the group of the buffers that the kernel may choose from.
    pub buf_index: u16,
    pub personality: u16,
    /// One more than the index of a registered file, or a further argument.
    pub file_index: u32,
}

impl Submission {
    /// `fd` is the index of a registered file.
    pub const FIXED_FILE: u8 = 1 << 0;
    pub const BUFFER_SELECT: u8 = 1 << 5;
    /// It has a completion only if it fails.
    pub const CQE_SKIP_SUCCESS: u8 = 1 << 6;

    /// The low halves are in the order of the arguments of `sendto`. Recordings hold this layout.
    #[inline(always)]
    pub fn registers(&self) -> [u64; 6] {
        [
            u64::from(self.fd) | u64::from(self.flags) << 32 | u64::from(self.ioprio) << 48,
            if self.flags & Self::BUFFER_SELECT != 0 { 0 } else { self.addr },
            u64::from(self.len) | u64::from(self.buf_index) << 32,
            u64::from(self.op_flags) | u64::from(self.file_index) << 32,
            self.off,
            self.user_data,
        ]
    }

    /// Whether it may have several completions.
    #[inline(always)]
    pub fn is_multishot(&self) -> bool {
        const POLL_ADD_MULTI: u32 = 1 << 0;
        const TIMEOUT_MULTISHOT: u32 = 1 << 6;
        const ACCEPT_MULTISHOT: u16 = 1 << 0;
        const RECV_MULTISHOT: u16 = 1 << 1;
        const SEND_BUNDLE: u16 = 1 << 4;
        const URING_CMD_MULTISHOT: u32 = 1 << 1;
        match self.opcode {
            opcode::POLL_ADD => self.len & POLL_ADD_MULTI != 0,
            opcode::TIMEOUT => self.op_flags & TIMEOUT_MULTISHOT != 0,
            opcode::ACCEPT => self.ioprio & ACCEPT_MULTISHOT != 0,
            opcode::RECV | opcode::RECVMSG => self.ioprio & RECV_MULTISHOT != 0,
            opcode::SEND => self.ioprio & SEND_BUNDLE != 0,
            opcode::URING_CMD => self.op_flags & URING_CMD_MULTISHOT != 0,
            other => other == opcode::READ_MULTISHOT || other == opcode::RECV_ZC,
        }
    }
}

/// An operation in progress, under the address of the kernel's request.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Operation {
    /// It has the ids of its submitter, and a call of its own.
    pub thread: Thread,
    /// The address of its `io_ring_ctx`.
    pub ring: u64,
    /// When it was submitted, or else when the operation ended that it was linked behind, or its own last
    /// completion came.
    pub began: u64,
    /// The time of its submission or of its latest completion, and the result of that.
    pub seen: u64,
    pub result: i64,
    /// The time of its submitter's stack, or 0.
    pub stack: u64,
    /// The requests of the multishots before and after it that have the same ring and `user_data`, or 0.
    pub older_twin: u64,
    pub newer_twin: u64,
    /// Its submitter's process, by the kernel's own id.
    pub process: u32,
    pub flags: u32,
}

impl Operation {
    pub const MULTISHOT: u32 = 1 << 0;
    /// It was linked behind another.
    pub const LINKED: u32 = 1 << 1;
    /// Its file is among the pieces of its submission.
    pub const DESCRIBED: u32 = 1 << 2;
    /// Its pointers lead to nothing that its plans would understand.
    pub const OPAQUE: u32 = 1 << 3;
    /// It gets its stack however it ends.
    pub const DESERVES_STACK: u32 = 1 << 4;
    pub const SELECTS_BUFFER: u32 = 1 << 5;
    /// Its latest completion has earned it the stack.
    pub const EARNS_STACK: u32 = 1 << 6;
    pub const HAS_RESULT: u32 = 1 << 7;
    /// No further completion is to come, unless it has asked for none and fails.
    pub const IS_OVER: u32 = 1 << 8;
    /// One of its older twins has had another opcode or another submitter.
    pub const UNLIKE_TWINS: u32 = 1 << 9;
}
