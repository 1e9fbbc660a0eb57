//! The notes on what surrounds a target that is delayed: its cgroups, its disk, a listener's queue.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The tightest of each kind that a process's cgroups have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub cpu: Option<CpuLimit>,
    pub memory: Option<MemoryLimit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuLimit {
    pub cgroup: String,
    pub quota_us: u64,
    pub period_us: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryLimit {
    pub cgroup: String,
    /// The name of the file that sets it.
    pub setting: String,
    pub bytes: u64,
    /// Nine tenths of it were in use.
    pub is_reached: bool,
}

/// The disk that a thread has waited for, at about that time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiskLoad {
    /// The start of the thread's span.
    pub since: u64,
    pub name: String,
    /// The requests that it completed, and all their time, that in its queue included.
    pub requests: u64,
    pub total_ns: u64,
    /// The other program that wrote the most to it.
    pub writer: Option<Writer>,
    /// A cgroup of the thread's that limits its use of this disk, and the limit in the kernel's words.
    pub limit: Option<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Writer {
    pub process: Process,
    pub bytes: u64,
    pub during_ns: u64,
}

/// A listener has dropped connections, for lack of room in its accept queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overflow {
    pub address: SocketAddr,
    pub backlog: u32,
    /// The packets since the last such note.
    pub dropped: u64,
    pub process: Option<Process>,
    /// The inode of a traced socket that was connecting to it. None if the listener is itself traced.
    pub client: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub comm: Vec<u8>,
}
