//! The fields of every type of record in `linux/perf_event.h`, borrowed from the record's bytes.

use bitflags::bitflags;
use perf_event_open_sys::bindings as abi;

use super::sample::{Counts, Sample};
use super::wire::{Cursor, Header, Words};
use super::{Attr, Error};
use crate::base::ids::{Pid, Tid, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "a short-lived view, which must not allocate")]
pub enum Body<'a> {
    Sample(Sample<'a>),
    /// `MMAP` or `MMAP2`.
    Mmap(Mmap<'a>),
    Comm(Comm<'a>),
    Fork(TaskChange),
    Exit(TaskChange),
    /// The ring had no room for this many records, of any of its events.
    Lost {
        id: u64,
        records: u64,
    },
    LostSamples {
        samples: u64,
    },
    Throttle(Throttle),
    Unthrottle(Throttle),
    Read {
        pid: Pid,
        tid: Tid,
        counts: Counts<'a>,
    },
    /// `pmu_format` is the PMU's own byte of the flags.
    Aux {
        offset: u64,
        size: u64,
        flags: AuxFlags,
        pmu_format: u8,
    },
    ItraceStart {
        pid: Pid,
        tid: Tid,
    },
    /// `other` is the next task if `out`, else the previous one. Only `SWITCH_CPU_WIDE` has it.
    Switch {
        out: bool,
        preempted: bool,
        other: Option<(Pid, Tid)>,
    },
    /// `links` has a device and an inode for each namespace.
    Namespaces {
        pid: Pid,
        tid: Tid,
        links: Words<'a>,
    },
    Ksymbol {
        address: u64,
        len: u32,
        kind: u16,
        flags: u16,
        name: &'a [u8],
    },
    BpfEvent {
        kind: u16,
        flags: u16,
        id: u32,
        tag: &'a [u8],
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    TextPoke {
        address: u64,
        old: &'a [u8],
        new: &'a [u8],
    },
    AuxOutputHwId {
        hw_id: u64,
    },
    CallchainDeferred {
        cookie: u64,
        callchain: Words<'a>,
    },
    /// A type of a tool's own, or of a later kernel.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mmap<'a> {
    pub pid: Pid,
    pub tid: Tid,
    pub start: u64,
    pub len: u64,
    /// In the file, in bytes.
    pub offset: u64,
    pub file: FileId<'a>,
    /// `PROT_*`. `MMAP` tells only whether the mapping is executable.
    pub prot: u32,
    /// `MAP_*`; 0 in `MMAP`.
    pub flags: u32,
    pub path: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileId<'a> {
    /// At most 20 bytes.
    BuildId(&'a [u8]),
    Inode {
        major: u32,
        minor: u32,
        inode: u64,
        generation: u64,
    },
    /// The record is an `MMAP`.
    Unknown,
}

impl FileId<'_> {
    pub const MAX_BUILD_ID: usize = 20;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comm<'a> {
    pub pid: Pid,
    pub tid: Tid,
    pub name: &'a [u8],
    /// The name changed because the process has a new image.
    pub exec: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskChange {
    pub pid: Pid,
    pub parent_pid: Pid,
    pub tid: Tid,
    pub parent_tid: Tid,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    pub time: Time,
    pub id: u64,
    pub stream_id: u64,
}

bitflags! {
    /// `PERF_AUX_FLAG_*`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct AuxFlags: u64 {
        const TRUNCATED = 1 << 0;
        const OVERWRITE = 1 << 1;
        const PARTIAL = 1 << 2;
        const COLLISION = 1 << 3;
    }
}

impl<'a> Body<'a> {
    /// `input` is what lies between the header and the trailer.
    pub(super) fn parse(header: Header, mut input: Cursor<'a>, attr: &Attr) -> Result<Self, Error> {
        let misc = |bit: u32| u32::from(header.misc) & bit != 0;
        Ok(match header.kind {
            abi::PERF_RECORD_SAMPLE => Self::Sample(Sample::parse(input, attr)?),
            abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => {
                Self::Mmap(Mmap::parse(header, input)?)
            }
            abi::PERF_RECORD_COMM => Self::Comm(Comm {
                pid: Pid(input.u32()?),
                tid: Tid(input.u32()?),
                name: input.string(),
                exec: misc(abi::PERF_RECORD_MISC_COMM_EXEC),
            }),
            abi::PERF_RECORD_FORK => Self::Fork(TaskChange::parse(input)?),
            abi::PERF_RECORD_EXIT => Self::Exit(TaskChange::parse(input)?),
            abi::PERF_RECORD_LOST => Self::Lost { id: input.u64()?, records: input.u64()? },
            abi::PERF_RECORD_LOST_SAMPLES => Self::LostSamples { samples: input.u64()? },
            abi::PERF_RECORD_THROTTLE => Self::Throttle(Throttle::parse(input)?),
            abi::PERF_RECORD_UNTHROTTLE => Self::Unthrottle(Throttle::parse(input)?),
            abi::PERF_RECORD_READ => Self::Read {
                pid: Pid(input.u32()?),
                tid: Tid(input.u32()?),
                counts: Counts::parse(&mut input, attr.read_format)?,
            },
            abi::PERF_RECORD_AUX => {
                let (offset, size, word) = (input.u64()?, input.u64()?, input.u64()?);
                let format_mask = u64::from(abi::PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK);
                let flags = AuxFlags::from_bits_retain(word & !format_mask);
                Self::Aux { offset, size, flags, pmu_format: (word >> 8) as u8 }
            }
            abi::PERF_RECORD_ITRACE_START => {
                Self::ItraceStart { pid: Pid(input.u32()?), tid: Tid(input.u32()?) }
            }
            abi::PERF_RECORD_SWITCH | abi::PERF_RECORD_SWITCH_CPU_WIDE => Self::Switch {
                out: misc(abi::PERF_RECORD_MISC_SWITCH_OUT),
                preempted: misc(abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT),
                other: match header.kind {
                    abi::PERF_RECORD_SWITCH => None,
                    _ => Some((Pid(input.u32()?), Tid(input.u32()?))),
                },
            },
            abi::PERF_RECORD_NAMESPACES => {
                let (pid, tid, count) = (Pid(input.u32()?), Tid(input.u32()?), input.u64()?);
                Self::Namespaces { pid, tid, links: input.words(count.saturating_mul(2))? }
            }
            abi::PERF_RECORD_KSYMBOL => Self::Ksymbol {
                address: input.u64()?,
                len: input.u32()?,
                kind: input.u16()?,
                flags: input.u16()?,
                name: input.string(),
            },
            abi::PERF_RECORD_BPF_EVENT => Self::BpfEvent {
                kind: input.u16()?,
                flags: input.u16()?,
                id: input.u32()?,
                tag: input.bytes(8)?,
            },
            abi::PERF_RECORD_CGROUP => Self::Cgroup { id: input.u64()?, path: input.string() },
            abi::PERF_RECORD_TEXT_POKE => {
                let (address, old, new) = (input.u64()?, input.u16()?, input.u16()?);
                Self::TextPoke {
                    address,
                    old: input.bytes(old.into())?,
                    new: input.bytes(new.into())?,
                }
            }
            abi::PERF_RECORD_AUX_OUTPUT_HW_ID => Self::AuxOutputHwId { hw_id: input.u64()? },
            abi::PERF_RECORD_CALLCHAIN_DEFERRED => {
                let (cookie, count) = (input.u64()?, input.u64()?);
                Self::CallchainDeferred { cookie, callchain: input.words(count)? }
            }
            _ => Self::Unknown,
        })
    }
}

impl<'a> Mmap<'a> {
    fn parse(header: Header, mut input: Cursor<'a>) -> Result<Self, Error> {
        let misc = |bit: u32| u32::from(header.misc) & bit != 0;
        let (pid, tid) = (Pid(input.u32()?), Tid(input.u32()?));
        let (start, len, offset) = (input.u64()?, input.u64()?, input.u64()?);
        let (file, prot, flags) = if header.kind == abi::PERF_RECORD_MMAP {
            let executable = !misc(abi::PERF_RECORD_MISC_MMAP_DATA);
            (FileId::Unknown, if executable { libc::PROT_EXEC as u32 } else { 0 }, 0)
        } else if misc(abi::PERF_RECORD_MISC_MMAP_BUILD_ID) {
            let size = usize::from(input.bytes(4)?[0]).min(FileId::MAX_BUILD_ID);
            let build_id = &input.bytes(FileId::MAX_BUILD_ID as u64)?[..size];
            (FileId::BuildId(build_id), input.u32()?, input.u32()?)
        } else {
            let (major, minor) = (input.u32()?, input.u32()?);
            let file =
                FileId::Inode { major, minor, inode: input.u64()?, generation: input.u64()? };
            (file, input.u32()?, input.u32()?)
        };
        Ok(Self { pid, tid, start, len, offset, file, prot, flags, path: input.string() })
    }

    pub fn is_executable(&self) -> bool {
        self.prot & libc::PROT_EXEC as u32 != 0
    }
}

impl TaskChange {
    fn parse(mut input: Cursor<'_>) -> Result<Self, Error> {
        Ok(Self {
            pid: Pid(input.u32()?),
            parent_pid: Pid(input.u32()?),
            tid: Tid(input.u32()?),
            parent_tid: Tid(input.u32()?),
            time: Time(input.u64()?),
        })
    }
}

impl Throttle {
    fn parse(mut input: Cursor<'_>) -> Result<Self, Error> {
        Ok(Self { time: Time(input.u64()?), id: input.u64()?, stream_id: input.u64()? })
    }
}
