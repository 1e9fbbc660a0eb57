//! `PERF_RECORD_SAMPLE`, and the part of it that trails other records.
//!
//! A field is `Some` exactly if the event's sample type has it. Nothing is copied or allocated.

use super::branch::Branches;
use super::wire::{Cursor, Words};
use super::{Attr, Error, ReadFormat, SampleType};
use crate::base::ids::{Pid, Tid, Time};

/// `struct sample_id`: which event made a record, where and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub pid: Option<Pid>,
    pub tid: Option<Tid>,
    pub time: Option<Time>,
    /// From `IDENTIFIER` or `ID`, which are the same number.
    pub id: Option<u64>,
    pub stream_id: Option<u64>,
    pub cpu: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    pub origin: Origin,
    pub ip: Option<u64>,
    pub addr: Option<u64>,
    pub period: Option<u64>,
    pub counts: Option<Counts<'a>>,
    /// Innermost first, with the `PERF_CONTEXT_*` markers.
    pub callchain: Option<Words<'a>>,
    /// With its padding, if the payload's length was not 4 modulo 8.
    pub raw: Option<&'a [u8]>,
    pub branches: Option<Branches<'a>>,
    pub regs_user: Option<Regs<'a>>,
    /// The bytes that the kernel could copy, from the stack pointer up.
    pub stack_user: Option<&'a [u8]>,
    /// The room that the copy had. One that fills it was probably cut.
    pub stack_user_size: u64,
    pub weight: Option<Weight>,
    pub data_src: Option<u64>,
    pub transaction: Option<u64>,
    pub regs_intr: Option<Regs<'a>>,
    pub phys_addr: Option<u64>,
    pub cgroup: Option<u64>,
    pub data_page_size: Option<u64>,
    pub code_page_size: Option<u64>,
    pub aux: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Whole(u64),
    Parts(u32, u16, u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegsAbi {
    /// There are no registers, as in a kernel thread.
    None = 0,
    Bits32 = 1,
    Bits64 = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Regs<'a> {
    pub abi: RegsAbi,
    /// Which registers `values` has, by the numbers of `asm/perf_regs.h`.
    pub mask: u64,
    /// 64 bits each in either ABI.
    pub values: Words<'a>,
}

/// `struct read_format`: the value of a counter, or of each in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<'a> {
    pub time_enabled: Option<u64>,
    pub time_running: Option<u64>,
    format: ReadFormat,
    /// Outside a group, the times stand between the value and the rest of its entry.
    lone_value: Option<u64>,
    entries: Words<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub value: u64,
    pub id: Option<u64>,
    pub lost: Option<u64>,
}

impl Origin {
    pub(super) fn parse_trailer(mut input: Cursor<'_>, fields: SampleType) -> Result<Self, Error> {
        let mut origin = Self::default();
        origin.parse_task_and_time(&mut input, fields)?;
        origin.parse_ids_and_cpu(&mut input, fields)?;
        origin.id = input.u64_if(fields.contains(SampleType::IDENTIFIER))?.or(origin.id);
        Ok(origin)
    }

    pub(super) fn parse_task_and_time(
        &mut self,
        input: &mut Cursor<'_>,
        fields: SampleType,
    ) -> Result<(), Error> {
        if fields.contains(SampleType::TID) {
            self.pid = Some(Pid(input.u32()?));
            self.tid = Some(Tid(input.u32()?));
        }
        self.time = input.u64_if(fields.contains(SampleType::TIME))?.map(Time);
        Ok(())
    }

    fn parse_ids_and_cpu(
        &mut self,
        input: &mut Cursor<'_>,
        fields: SampleType,
    ) -> Result<(), Error> {
        self.id = self.id.or(input.u64_if(fields.contains(SampleType::ID))?);
        self.stream_id = input.u64_if(fields.contains(SampleType::STREAM_ID))?;
        if fields.contains(SampleType::CPU) {
            self.cpu = Some(input.u32()?);
            input.u32()?;
        }
        Ok(())
    }
}

impl<'a> Sample<'a> {
    pub(super) fn parse(mut input: Cursor<'a>, attr: &Attr) -> Result<Self, Error> {
        let input = &mut input;
        let fields = attr.sample_type;
        let has = |field| fields.contains(field);
        // A new field may be anywhere in the record, so nothing after it could be trusted.
        known("sample fields", fields.bits() & !SampleType::all().bits())?;

        let mut sample = Self::default();
        sample.origin.id = input.u64_if(has(SampleType::IDENTIFIER))?;
        sample.ip = input.u64_if(has(SampleType::IP))?;
        sample.origin.parse_task_and_time(input, fields)?;
        sample.addr = input.u64_if(has(SampleType::ADDR))?;
        sample.origin.parse_ids_and_cpu(input, fields)?;
        sample.period = input.u64_if(has(SampleType::PERIOD))?;
        if has(SampleType::READ) {
            sample.counts = Some(Counts::parse(input, attr.read_format)?);
        }
        if has(SampleType::CALLCHAIN) {
            let count = input.u64()?;
            sample.callchain = Some(input.words(count)?);
        }
        if has(SampleType::RAW) {
            let size = input.u32()?;
            sample.raw = Some(input.bytes(size.into())?);
        }
        if has(SampleType::BRANCH_STACK) {
            sample.branches = Some(Branches::parse(input, attr.branch_sample_type)?);
        }
        if has(SampleType::REGS_USER) {
            sample.regs_user = Some(Regs::parse(input, attr.sample_regs_user)?);
        }
        if has(SampleType::STACK_USER) {
            let size = input.u64()?;
            let copy = input.bytes(size)?;
            let used = input.u64_if(size != 0)?.unwrap_or(0);
            if used > size {
                return Err(Error::BadStack { size, used });
            }
            sample.stack_user = Some(&copy[..used as usize]);
            sample.stack_user_size = size;
        }
        if has(SampleType::WEIGHT_STRUCT) {
            let word = input.u64()?;
            sample.weight =
                Some(Weight::Parts(word as u32, (word >> 32) as u16, (word >> 48) as u16));
        } else {
            sample.weight = input.u64_if(has(SampleType::WEIGHT))?.map(Weight::Whole);
        }
        sample.data_src = input.u64_if(has(SampleType::DATA_SRC))?;
        sample.transaction = input.u64_if(has(SampleType::TRANSACTION))?;
        if has(SampleType::REGS_INTR) {
            sample.regs_intr = Some(Regs::parse(input, attr.sample_regs_intr)?);
        }
        sample.phys_addr = input.u64_if(has(SampleType::PHYS_ADDR))?;
        sample.cgroup = input.u64_if(has(SampleType::CGROUP))?;
        sample.data_page_size = input.u64_if(has(SampleType::DATA_PAGE_SIZE))?;
        sample.code_page_size = input.u64_if(has(SampleType::CODE_PAGE_SIZE))?;
        // The kernel writes this last, though its header's comment has it before the page sizes.
        if has(SampleType::AUX) {
            let size = input.u64()?;
            sample.aux = Some(input.bytes(size)?);
        }
        Ok(sample)
    }
}

impl<'a> Regs<'a> {
    fn parse(input: &mut Cursor<'a>, mask: u64) -> Result<Self, Error> {
        let (abi, mask) = match input.u64()? {
            0 => (RegsAbi::None, 0),
            1 => (RegsAbi::Bits32, mask),
            2 => (RegsAbi::Bits64, mask),
            bits => return Err(Error::UnknownLayout { what: "register ABI", bits }),
        };
        Ok(Self { abi, mask, values: input.words(mask.count_ones().into())? })
    }

    /// The register that has this number in `asm/perf_regs.h`.
    pub fn get(&self, register: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(register).filter(|bit| self.mask & bit != 0)?;
        self.values.get((self.mask & (bit - 1)).count_ones() as usize)
    }
}

impl<'a> Counts<'a> {
    pub(super) fn parse(input: &mut Cursor<'a>, format: ReadFormat) -> Result<Self, Error> {
        known("read format", format.bits() & !ReadFormat::all().bits())?;
        let extras = u64::from((format & (ReadFormat::ID | ReadFormat::LOST)).bits().count_ones());
        let first = input.u64()?;
        let (lone_value, words) = if format.contains(ReadFormat::GROUP) {
            (None, first.saturating_mul(1 + extras))
        } else {
            (Some(first), extras)
        };
        Ok(Self {
            time_enabled: input.u64_if(format.contains(ReadFormat::TOTAL_TIME_ENABLED))?,
            time_running: input.u64_if(format.contains(ReadFormat::TOTAL_TIME_RUNNING))?,
            format,
            lone_value,
            entries: input.words(words)?,
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Count> + 'a {
        let mut words = self.lone_value.into_iter().chain(self.entries.iter());
        std::iter::from_fn(move || {
            let value = words.next()?;
            let mut next_if = |field| self.format.contains(field).then(|| words.next()).flatten();
            Some(Count { value, id: next_if(ReadFormat::ID), lost: next_if(ReadFormat::LOST) })
        })
    }
}

fn known(what: &'static str, unknown_bits: u64) -> Result<(), Error> {
    if unknown_bits == 0 { Ok(()) } else { Err(Error::UnknownLayout { what, bits: unknown_bits }) }
}
