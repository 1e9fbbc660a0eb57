//! What the live source knows and the kernel does not send. It travels as items too, so that
//! nothing after the source needs `/proc` or a clock.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::surroundings::{DiskLoad, Limits, Overflow};
use super::{Item, header, json, kind};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::perf::BranchKind;

/// The warning that comes before the count of what a signal kept from being decoded.
pub const INTERRUPTED: &str = "interrupted before all was decoded: the rest is lost";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// The trace starts at the item's time. It holds a `Run`, whose terms this layer does not know.
    Begin(Box<RawValue>),
    /// The threads that were traced from the start have all been announced.
    Census,
    /// After a loss, all threads have been announced again at `since`, but for those that had ended
    /// by the item's time.
    Recount {
        since: u64,
    },
    /// The programs are about to be detached. They go one by one, so a span that ends later is not
    /// what it seems.
    Detaching,
    /// A thread has ended, and its status is not known.
    Gone {
        tid: u32,
    },
    /// The user has asked the flight recorder for a file.
    Trigger,
    Warning(String),
    Sampling(Sampling),
    KernelSymbol {
        start: u64,
        len: u64,
        name: String,
        module: String,
    },
    /// The process at the other end of what the item's thread is waiting on.
    Peer(Other),
    /// Likewise for the operation of an io_uring that ends next.
    OperationPeer(Other),
    /// The process that holds the file lock which the item's thread wants.
    LockHolder(Other),
    /// The item's process, which is not traced and whose mappings were followed, has ended.
    WakerGone,
    /// Those of the item's process, from now on.
    Limits(Limits),
    Disk(DiskLoad),
    Overflow(Overflow),
    /// The item's process is busy, and it or the writer of its input has read on in a file.
    Reading(Reading),
    /// That of the item's thread, which has waited for a CPU, if it is restricted or has been.
    Placement(Placement),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// As a list, if it may not run on all.
    pub cpus: Option<String>,
    pub nice: i32,
}

impl Placement {
    pub fn is_restricted(&self) -> bool {
        self.cpus.is_some() || self.nice > 0
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub path: Vec<u8>,
    pub position: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Other {
    /// The entry time of the call that this is about.
    pub since: u64,
    pub pid: u32,
    pub comm: Vec<u8>,
}

/// What was asked of an `--event`, and its attribute does not tell.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sampling {
    /// One of the event's ids.
    pub id: u64,
    /// It samples all branches, and only this kind is wanted.
    pub branches: Option<BranchKind>,
    /// Its registers are to be shown, and are not only there for the unwinder.
    pub registers: bool,
}

impl Note {
    pub fn to_payload(&self, time: Time) -> Vec<u8> {
        self.about(Pid(0), Tid(0), time)
    }

    pub fn about(&self, pid: Pid, tid: Tid, time: Time) -> Vec<u8> {
        json(&header(kind::NOTE, pid, tid, time), self)
    }

    /// None for a note of a later version.
    pub fn parse(item: &Item<'_>) -> Option<Self> {
        serde_json::from_slice(item.tail()).ok()
    }
}
