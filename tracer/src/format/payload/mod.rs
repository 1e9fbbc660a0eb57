//! Reads and writes the payload of the tracer's own samples, whose layout is in
//! [`tracer_ebpf::item`].

mod note;
mod packed;
mod surroundings;

use bytes::Bytes;
pub use note::{INTERRUPTED, Note, Other, Placement, Reading, Sampling};
pub use packed::{Packer, unpack};
pub use surroundings::{CpuLimit, DiskLoad, Limits, MemoryLimit, Overflow, Process, Writer};
use tracer_ebpf::item::{self, Header, PAYLOAD_PREFIX};
use tracer_ebpf::{causes, why};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::base::ids::{Pid, Tid, Time};
use crate::format::perf::encode;

/// The kinds of item that only user space makes.
pub mod kind {
    use tracer_ebpf::item::kind::FIRST_USER;

    /// A [`Note`](super::Note) in JSON, padded with spaces.
    pub const NOTE: u8 = FIRST_USER;
    /// The image of the vDSO.
    pub const VDSO: u8 = FIRST_USER + 1;
    /// Further whole lines of the process's `perf-PID.map`.
    pub const JIT_NAMES: u8 = FIRST_USER + 8;
    /// A [`Goroutine`](tracer_ebpf::exchange::Goroutine).
    pub const GOROUTINE: u8 = FIRST_USER + 20;
    /// A place in the source of a program that a runtime runs, in JSON. It holds from then on.
    pub const LOCATION: u8 = FIRST_USER + 9;
    /// A [`StackAnnotations`](super::StackAnnotations).
    pub const ANNOTATIONS: u8 = FIRST_USER + 10;
    /// Other items, from a [`Packer`](super::Packer).
    pub const PACKED: u8 = FIRST_USER + 21;
}

/// It has the ids and the time of a stack's item. That stack's runtime frames follow it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct StackAnnotations {
    pub header: Header,
    /// When the call or gap began that the stack is of.
    pub since: u64,
    pub stack_pointer: u64,
}

/// The flags of a call that only user space sets, from the top bit down.
pub mod call_flag {
    /// The call was in progress when the trace ended.
    pub const AT_END: u32 = 1 << 31;
    /// The pending call is sent only so that whom it waits for can be traced. No recording has it.
    pub const LEAD: u32 = 1 << 29;
}

/// A flag of a total that only user space sets: its process has ended, and has no further totals.
pub const LAST_TOTAL: u32 = 1 << 31;

/// The most that an item made in user space can carry after its fixed fields.
pub const MAX_TAIL: usize = 60 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub header: Header,
    /// The whole item.
    bytes: &'a [u8],
}

impl<'a> Item<'a> {
    /// The item that `bytes` start with.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let (header, _) = Header::read_from_prefix(bytes).ok()?;
        let size = usize::from(header.size);
        Some(Self { header, bytes: bytes.get(..size).filter(|_| size >= size_of::<Header>())? })
    }

    pub fn pid(&self) -> Pid {
        Pid(self.header.pid)
    }

    /// The process whose stack the item's sample has.
    pub fn owner_of_stack(&self) -> Pid {
        let wake = (self.header.kind == item::kind::WAKE).then(|| self.parse::<why::Wake>());
        wake.flatten().map_or(self.pid(), |(wake, _)| Pid(wake.waker.pid))
    }

    /// When the call or gap began that an item about one is about.
    pub fn start_of_span(&self) -> Option<Time> {
        Some(Time(match self.header.kind {
            item::kind::STACK | item::kind::SUBMITTER => self.parse::<item::Stack>()?.0.entered,
            item::kind::BLOCKED => self.parse::<why::Blocked>()?.0.since,
            item::kind::WAKE => self.parse::<why::Wake>()?.0.since,
            item::kind::DEEP_SLEEP => self.parse::<causes::DeepSleep>()?.0.since,
            item::kind::MAJOR_FAULT => self.parse::<causes::MajorFault>()?.0.since,
            item::kind::HOT | item::kind::RUNNING => self.parse::<why::Hot>()?.0.since,
            kind::ANNOTATIONS => self.parse::<StackAnnotations>()?.0.since,
            _ => return None,
        }))
    }

    /// Whether its thread has left the call or gap that it was in.
    pub fn ends_span(&self) -> bool {
        match self.header.kind {
            item::kind::CALL => !self.has(item::Call::CONTEXT),
            kind => kind == item::kind::GAP || kind == item::kind::SHORT_WAIT,
        }
    }

    pub fn tid(&self) -> Tid {
        Tid(self.header.tid)
    }

    pub fn time(&self) -> Time {
        Time(self.header.time)
    }

    pub fn has(&self, flag: u32) -> bool {
        self.header.flags & flag != 0
    }

    /// The item as its kind's structure, and what follows that.
    pub fn parse<T: FromBytes>(&self) -> Option<(T, &'a [u8])> {
        T::read_from_prefix(self.bytes).ok()
    }

    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// A sample of the synthetic event that has only this item, with the header that it has now.
    pub fn to_sample(self) -> Bytes {
        let payload = single(&self.header, self.tail());
        encode::raw_sample(encode::SYNTHETIC_ID, self.pid(), self.tid(), self.time(), &payload)
    }

    /// What follows the header.
    pub fn tail(&self) -> &'a [u8] {
        &self.bytes[size_of::<Header>()..]
    }

    /// A call's fixed fields, its arguments and its pieces.
    pub fn call(&self) -> Option<(item::Call, [u64; 6], &'a [u8])> {
        let (call, rest) = self.parse::<item::Call>()?;
        let (given, pieces) = rest.split_at_checked(8 * usize::from(call.arg_count))?;
        let mut args = [0; 6];
        for (arg, bytes) in args.iter_mut().zip(given.as_chunks().0) {
            *arg = u64::from_le_bytes(*bytes);
        }
        Some((call, args, pieces))
    }
}

/// The items in a sample's `RAW` field, each with its offset there. None, if the sample is not ours.
pub fn items(raw: &[u8]) -> impl Iterator<Item = (usize, Item<'_>)> {
    let mut offset =
        if raw.starts_with(&PAYLOAD_PREFIX) { PAYLOAD_PREFIX.len() } else { raw.len() };
    std::iter::from_fn(move || {
        let (start, item) = (offset, Item::first(&raw[offset..])?);
        offset += item.bytes.len();
        Some((start, item))
    })
}

/// A payload of one item: `fixed`, which starts with a [`Header`], then at most [`MAX_TAIL`] bytes.
/// The header's size is filled in.
pub fn single(fixed: &(impl IntoBytes + Immutable), tail: &[u8]) -> Vec<u8> {
    let mut payload = [&PAYLOAD_PREFIX, fixed.as_bytes(), tail].concat();
    let size = (payload.len() - PAYLOAD_PREFIX.len()).next_multiple_of(8);
    payload.resize(PAYLOAD_PREFIX.len() + size, 0);
    let at = PAYLOAD_PREFIX.len() + std::mem::offset_of!(Header, size);
    payload[at..at + 2].copy_from_slice(&(size as u16).to_le_bytes());
    payload
}

/// A payload of one item, with a value in JSON. One that is too long for an item is left out.
pub fn json(header: &Header, value: &impl serde::Serialize) -> Vec<u8> {
    let mut json =
        serde_json::to_vec(value).ok().filter(|it| it.len() <= MAX_TAIL).unwrap_or_default();
    json.resize(json.len().next_multiple_of(8), b' ');
    single(header, &json)
}

/// A payload that was made in user space, as a sample of the synthetic event.
pub fn sample(time: Time, payload: &[u8]) -> Bytes {
    encode::raw_sample(encode::SYNTHETIC_ID, Pid(0), Tid(0), time, payload)
}

pub fn header(kind: u8, pid: Pid, tid: Tid, time: Time) -> Header {
    Header { kind, pid: pid.0, tid: tid.0, time: time.0, ..Header::default() }
}
