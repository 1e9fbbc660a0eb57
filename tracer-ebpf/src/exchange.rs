//! The turns that the two ends of a socket take, from which user space makes requests and replies.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::item::Header;
use crate::why::{Conversation, Party};

/// A reader may take a message's header first, so each read is reported until a turn has this much.
pub const SHORT_HEAD: u32 = 32;
/// No longer is the reply of Redis to a wait that has run out.
pub const NIL_BYTES: u32 = 5;

/// The header's thread has begun to write to a socket, or has read from it. Further messages in the
/// same direction are reported only after a pause.
///
/// [Pieces](crate::piece) follow: the start of a message that may be a request, the description of a
/// socket that is met for the first time, and the other end's address where that lacks it.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Turn {
    pub header: Header,
    /// When what was read had arrived, or when a write began: with its `connect`, or before a page fault. Else 0.
    pub since: u64,
    /// The socket's inode.
    pub socket: u32,
    pub descriptor: i32,
    pub len: u32,
    /// Counts the socket's turns, so that a loss shows.
    pub serial: u32,
}

impl Turn {
    /// One of [`role`](crate::why::role).
    pub const ROLE: u32 = 3;
    pub const SENT: u32 = 1 << 2;
    /// The socket is being closed, and there is no message.
    pub const CLOSED: u32 = 1 << 3;
    pub const DATAGRAM: u32 = 1 << 4;
    /// The thread has waited on an epoll set.
    pub const HAS_POLLED: u32 = 1 << 5;
    /// It answers a slow request, and the calls that its thread kept as context have been sent.
    pub const HAS_CONTEXT: u32 = 1 << 6;
    /// It may begin a request, whose bytes are moved inside the kernel and cannot be read.
    pub const SPLICED: u32 = 1 << 7;
}

/// The process at the other end of a socket on which a request took long. User space looks it up.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Server {
    pub header: Header,
    pub process: Party,
    pub socket: u32,
    pub reserved: u32,
}

impl Server {
    /// A signal or a debugger had stopped it.
    pub const STOPPED: u32 = 1 << 0;
}

/// Where the goroutine was that had read a slow request. User space looks at it. The bytes of its stack
/// follow, if it was waiting.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Goroutine {
    pub header: Header,
    /// When it was looked at, which is after the header's time.
    pub seen: u64,
    pub instruction: u64,
    pub stack_pointer: u64,
    pub socket: u32,
    pub reserved: u32,
}

impl Goroutine {
    pub const ARM64: u32 = 1 << 0;
    /// Where Go's `struct g` has its own address: in `sched.g`.
    pub const ITSELF_AT: u64 = 72;
}

/// What the kernel side keeps of a socket, under its inode.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SocketState {
    pub conversation: Conversation,
    /// The address of its `struct sock`.
    pub sock: u64,
    pub reported_at: u64,
    /// When the next turn really began: with a `connect`, or with bytes that came ahead of the rest.
    pub began: u64,
    /// Since when Nagle's algorithm has been holding a write, or 0.
    pub held_since: u64,
    pub retransmitted_at: u64,
    /// The process that used it last.
    pub pid: u32,
    pub serial: u32,
    /// The bytes of this turn so far, up to [`SHORT_HEAD`].
    pub spoken: u32,
    pub flags: u32,
}

impl SocketState {
    /// Of a family that carries no requests.
    pub const IGNORED: u32 = 1 << 0;
    pub const TCP: u32 = 1 << 1;
    pub const DATAGRAM: u32 = 1 << 2;
    /// Each datagram has its own address.
    pub const UNCONNECTED: u32 = 1 << 3;
    pub const UNIX: u32 = 1 << 4;
    /// It has been read by something that is no goroutine.
    pub const NOT_GO: u32 = 1 << 5;
}
