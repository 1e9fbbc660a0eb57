//! `struct perf_event_attr`: what an event counts, and so how its records are laid out.
//!
//! See <https://man7.org/linux/man-pages/man2/perf_event_open.2.html>.

use bitflags::bitflags;
use bytes::BufMut;
use perf_event_open_sys::bindings as abi;

use super::Error;
use super::wire::{ByteOrder, Cursor};

bitflags! {
    /// `PERF_SAMPLE_*`: the fields of an event's samples.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SampleType: u64 {
        const IP = 1 << 0;
        const TID = 1 << 1;
        const TIME = 1 << 2;
        const ADDR = 1 << 3;
        const READ = 1 << 4;
        const CALLCHAIN = 1 << 5;
        const ID = 1 << 6;
        const CPU = 1 << 7;
        const PERIOD = 1 << 8;
        const STREAM_ID = 1 << 9;
        const RAW = 1 << 10;
        const BRANCH_STACK = 1 << 11;
        const REGS_USER = 1 << 12;
        const STACK_USER = 1 << 13;
        const WEIGHT = 1 << 14;
        const DATA_SRC = 1 << 15;
        const IDENTIFIER = 1 << 16;
        const TRANSACTION = 1 << 17;
        const REGS_INTR = 1 << 18;
        const PHYS_ADDR = 1 << 19;
        const AUX = 1 << 20;
        const CGROUP = 1 << 21;
        const DATA_PAGE_SIZE = 1 << 22;
        const CODE_PAGE_SIZE = 1 << 23;
        const WEIGHT_STRUCT = 1 << 24;
    }

    /// `PERF_FORMAT_*`: what comes with a counter's value.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ReadFormat: u64 {
        const TOTAL_TIME_ENABLED = 1 << 0;
        const TOTAL_TIME_RUNNING = 1 << 1;
        const ID = 1 << 2;
        const GROUP = 1 << 3;
        const LOST = 1 << 4;
    }

    /// The attribute's bit-fields, numbered in the order of their declaration.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct AttrFlags: u64 {
        const DISABLED = 1 << 0;
        const INHERIT = 1 << 1;
        const PINNED = 1 << 2;
        const EXCLUSIVE = 1 << 3;
        const EXCLUDE_USER = 1 << 4;
        const EXCLUDE_KERNEL = 1 << 5;
        const EXCLUDE_HV = 1 << 6;
        const EXCLUDE_IDLE = 1 << 7;
        const MMAP = 1 << 8;
        const COMM = 1 << 9;
        const FREQ = 1 << 10;
        const INHERIT_STAT = 1 << 11;
        const ENABLE_ON_EXEC = 1 << 12;
        const TASK = 1 << 13;
        const WATERMARK = 1 << 14;
        const PRECISE_IP_1 = 1 << 15;
        const PRECISE_IP_2 = 1 << 16;
        const MMAP_DATA = 1 << 17;
        const SAMPLE_ID_ALL = 1 << 18;
        const EXCLUDE_HOST = 1 << 19;
        const EXCLUDE_GUEST = 1 << 20;
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        const MMAP2 = 1 << 23;
        const COMM_EXEC = 1 << 24;
        const USE_CLOCKID = 1 << 25;
        const CONTEXT_SWITCH = 1 << 26;
        const WRITE_BACKWARD = 1 << 27;
        const NAMESPACES = 1 << 28;
        const KSYMBOL = 1 << 29;
        const BPF_EVENT = 1 << 30;
        const AUX_OUTPUT = 1 << 31;
        const CGROUP = 1 << 32;
        const TEXT_POKE = 1 << 33;
        const BUILD_ID = 1 << 34;
    }
}

impl SampleType {
    /// The fields that also trail the records other than samples.
    pub const TRAILER: Self = Self::TID
        .union(Self::TIME)
        .union(Self::ID)
        .union(Self::STREAM_ID)
        .union(Self::CPU)
        .union(Self::IDENTIFIER);

    /// How many of `fields` are present.
    pub(super) fn count(self, fields: Self) -> usize {
        (self & fields).bits().count_ones() as usize
    }
}

/// Fields that an older, shorter attribute lacks are 0, as they are to the kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    /// `PERF_TYPE_*`, or the number of a PMU.
    pub kind: u32,
    pub config: u64,
    /// A frequency, with [`AttrFlags::FREQ`].
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: AttrFlags,
    /// Bytes with [`AttrFlags::WATERMARK`], else samples.
    pub wakeup: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
}

impl Attr {
    /// The general registers. x86-64 refuses `ds`, `es`, `fs` and `gs`.
    pub const USER_REGS: u64 =
        if cfg!(target_arch = "aarch64") { (1 << 33) - 1 } else { 0xff_0fff };
    /// Each costs the target some 30 ns a sample, and no unwinder reads `flags`, `cs` or `ss`.
    const UNWOUND_REGS: u64 =
        if cfg!(target_arch = "aarch64") { Self::USER_REGS } else { 0xff_01ff };
    const FULL_SIZE: usize = abi::PERF_ATTR_SIZE_VER9 as usize;

    fn software(config: u32, fields: SampleType) -> Self {
        // `perf script` prints nothing at all unless a file's first software event has `IP`.
        let common = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME;
        Self {
            kind: abi::PERF_TYPE_SOFTWARE,
            config: config.into(),
            sample_period: 1,
            sample_type: common | fields,
            flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::USE_CLOCKID,
            clockid: libc::CLOCK_MONOTONIC,
            ..Self::default()
        }
    }

    /// An event for `bpf_perf_event_output`. With `stack_bytes` (a multiple of 8, at most 65,528),
    /// each sample also has the user registers and that much of the user stack.
    pub fn bpf_output(stack_bytes: Option<u32>) -> Self {
        let mut attr =
            Self::software(abi::PERF_COUNT_SW_BPF_OUTPUT, SampleType::CPU | SampleType::RAW);
        if let Some(bytes) = stack_bytes {
            // `perf script` unwinds only samples that have a call chain, so there is an empty one.
            attr.sample_type |= SampleType::CALLCHAIN;
            attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_KERNEL | AttrFlags::EXCLUDE_CALLCHAIN_USER;
            attr.sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
            attr.sample_regs_user = Self::UNWOUND_REGS;
            attr.sample_stack_user = bytes;
        }
        attr
    }

    /// An event without samples that reports names, forks, exits and, if asked, executable mappings.
    pub fn side_band(mappings: bool) -> Self {
        let mut attr = Self::software(abi::PERF_COUNT_SW_DUMMY, SampleType::CPU);
        attr.flags |= AttrFlags::COMM | AttrFlags::COMM_EXEC | AttrFlags::TASK;
        attr.flags.set(AttrFlags::MMAP | AttrFlags::MMAP2, mappings);
        attr
    }

    /// What every event of `--event` starts from: the clock and the fields that fit it into our rings.
    pub fn sampled() -> Self {
        Self::software(abi::PERF_COUNT_SW_CPU_CLOCK, SampleType::CPU)
    }

    /// Whether its samples are written by a program, and so may hold our payload.
    pub fn is_bpf_output(&self) -> bool {
        (self.kind, self.config) == (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_BPF_OUTPUT.into())
    }

    /// The event of the records that [`encode`](super::encode) makes. It is never opened.
    pub fn synthetic() -> Self {
        Self::software(abi::PERF_COUNT_SW_BPF_OUTPUT, SampleType::RAW)
    }

    /// The fields that trail this event's records other than samples.
    pub(super) fn trailer(&self) -> SampleType {
        if self.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            self.sample_type & SampleType::TRAILER
        } else {
            SampleType::empty()
        }
    }

    /// Reads an attribute of any version; `bytes` is as long as that version.
    pub fn parse(bytes: &[u8], order: ByteOrder) -> Result<Self, Error> {
        if bytes.len() < abi::PERF_ATTR_SIZE_VER0 as usize {
            return Err(Error::Short);
        }
        let mut full = bytes[..bytes.len().min(Self::FULL_SIZE)].to_vec();
        full.resize(Self::FULL_SIZE, 0);
        let mut input = Cursor::new(&full, order);
        let (kind, _size) = (input.u32()?, input.u32()?);
        Ok(Self {
            kind,
            config: input.u64()?,
            sample_period: input.u64()?,
            sample_type: SampleType::from_bits_retain(input.u64()?),
            read_format: ReadFormat::from_bits_retain(input.u64()?),
            flags: parse_flags(input.u64()?, order),
            wakeup: input.u32()?,
            bp_type: input.u32()?,
            config1: input.u64()?,
            config2: input.u64()?,
            branch_sample_type: input.u64()?,
            sample_regs_user: input.u64()?,
            sample_stack_user: input.u32()?,
            clockid: input.u32()?.cast_signed(),
            sample_regs_intr: input.u64()?,
            aux_watermark: input.u32()?,
            sample_max_stack: (input.u16()?, input.u16()?).0,
            aux_sample_size: input.u32()?,
            aux_action: input.u32()?,
            sig_data: input.u64()?,
            config3: input.u64()?,
            config4: input.u64()?,
        })
    }

    /// In 128 bytes, the most that perf 6.1 reads, unless a later field is set.
    pub fn to_bytes(&self) -> Vec<u8> {
        let size = match (self.config3, self.config4) {
            (0, 0) => abi::PERF_ATTR_SIZE_VER7,
            (_, 0) => abi::PERF_ATTR_SIZE_VER8,
            _ => abi::PERF_ATTR_SIZE_VER9,
        };
        let mut out = Vec::with_capacity(Self::FULL_SIZE);
        out.put_u32_le(self.kind);
        out.put_u32_le(size);
        out.put_u64_le(self.config);
        out.put_u64_le(self.sample_period);
        out.put_u64_le(self.sample_type.bits());
        out.put_u64_le(self.read_format.bits());
        out.put_u64_le(self.flags.bits());
        out.put_u32_le(self.wakeup);
        out.put_u32_le(self.bp_type);
        out.put_u64_le(self.config1);
        out.put_u64_le(self.config2);
        out.put_u64_le(self.branch_sample_type);
        out.put_u64_le(self.sample_regs_user);
        out.put_u32_le(self.sample_stack_user);
        out.put_i32_le(self.clockid);
        out.put_u64_le(self.sample_regs_intr);
        out.put_u32_le(self.aux_watermark);
        out.put_u16_le(self.sample_max_stack);
        out.put_u16_le(0);
        out.put_u32_le(self.aux_sample_size);
        out.put_u32_le(self.aux_action);
        out.put_u64_le(self.sig_data);
        out.put_u64_le(self.config3);
        out.put_u64_le(self.config4);
        out.truncate(size as usize);
        out
    }
}

fn parse_flags(word: u64, order: ByteOrder) -> AttrFlags {
    // `precise_ip` is the one field of more than a bit.
    const PRECISE_IP: u32 = 15;
    let singles = if order == ByteOrder::Big { word.reverse_bits() } else { word };
    let precise_ip = order.bit_field(word, PRECISE_IP, 2);
    AttrFlags::from_bits_retain(singles & !(3 << PRECISE_IP) | precise_ip << PRECISE_IP)
}
