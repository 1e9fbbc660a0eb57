//! The items and pieces that tell a delay's cause in the kernel, where a stack does not.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::item::Header;
use crate::why::Party;

/// A sleep that only a fatal signal could end, or not even that. It comes just before the
/// [`Wake`](crate::why::Wake) or the [`Blocked`](crate::why::Blocked) of the same time.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DeepSleep {
    pub header: Header,
    /// The start of the sleeper's span.
    pub since: u64,
    /// The disk that the thread used, with the major number above 20 bits of minor, or 0.
    pub disk: u32,
    /// One of [`lock`].
    pub lock: u32,
    /// Who had that lock for writing as the wait began. Its name is empty if readers had it.
    pub holder: Party,
    /// The last name in the path of the locked file or directory. With no lock, and between calls,
    /// that of the file which the thread last asked a disk for.
    pub name: [u8; 64],
}

impl DeepSleep {
    /// No signal at all could end it.
    pub const UNINTERRUPTIBLE: u32 = 1 << 0;
}

/// The values of [`DeepSleep::lock`].
pub mod lock {
    pub const NONE: u32 = 0;
    pub const ADDRESS_SPACE: u32 = 1;
    pub const FILE: u32 = 2;
    pub const DIRECTORY: u32 = 3;
}

/// A page fault that had to read its page has ended. If that is a file's, the file follows as the
/// [piece](crate::piece) of descriptor 0.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct MajorFault {
    pub header: Header,
    pub since: u64,
}

impl MajorFault {
    /// The page is of no file, so it came from swap.
    pub const ANONYMOUS: u32 = 1 << 0;
}

/// A stretch in which TCP kept a socket's data from going on. The header's flags are its kind.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct TcpDelay {
    pub header: Header,
    pub since: u64,
    pub until: u64,
    /// The inode.
    pub socket: u32,
    /// The retransmissions so far, if user space has found them going on. Else 0.
    pub count: u16,
    /// The other end, but for Nagle's two kinds. An IPv4 address is mapped into IPv6.
    pub port: u16,
    pub address: [u8; 16],
}

impl TcpDelay {
    /// Nagle's algorithm held a write of this end's.
    pub const HELD: u32 = 1;
    /// Data stopped coming, and went on as soon as this end's delayed ACK had left.
    pub const AWAITED_ACK: u32 = 2;
    /// These three end in a retransmission: of a SYN, of a connection's first data, or of later data.
    pub const SYN_LOST: u32 = 3;
    pub const FIRST_DATA_LOST: u32 = 4;
    pub const DATA_LOST: u32 = 5;
    /// Only user space finds this: data is waiting, and the other end's window is zero.
    pub const WINDOW_CLOSED: u32 = 6;
    /// The socket was closed while its SYN had no answer.
    pub const ABANDONED: u32 = 7;
}

/// The body of a [`TCP_STATE`](crate::piece::kind::TCP_STATE) piece.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct TcpState {
    /// In the connection's life: how long it has had data to send, and how much of that the other
    /// end's window had no room.
    pub sending_ns: u64,
    pub window_limited_ns: u64,
    /// The shortest recent round trip and the smoothed one, or 0.
    pub least_rtt_us: u32,
    pub smoothed_rtt_us: u32,
    /// The bytes that the other end has room for, and those of a full segment.
    pub window: u32,
    pub segment: u32,
}

/// The threads whose writes to disks are remembered.
pub const MAX_WRITERS: u32 = 256;
/// A writer that has paused for this long starts its count again.
pub const WRITER_PAUSE_NS: u64 = 5_000_000_000;

/// A thread of the machine that writes to a disk, under the kernel's own id of it.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DiskWriter {
    pub party: Party,
    pub disk: u64,
    /// Its first and its latest write, each with the kernel's count of the bytes that it had written.
    pub since: u64,
    pub bytes_before: u64,
    pub until: u64,
    pub bytes: u64,
}
