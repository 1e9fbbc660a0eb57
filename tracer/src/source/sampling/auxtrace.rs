//! Hardware traces: SPE, PT and CoreSight write to an AUX area, which is copied out undecoded.
//!
//! perf decodes it from records of its own: `TIME_CONV` and `AUXTRACE_INFO`, which describe the
//! hardware, and an `AUXTRACE` in front of each piece of the area.

use std::io;
use std::os::fd::BorrowedFd;

use bytes::Bytes;

use super::pmu::Pmu;
use crate::base::ids::Time;
use crate::base::sys::ring::{AuxRing, Ring};
use crate::base::sys::tsc;
use crate::format::perf::{Attr, AuxFlags, Body, Streams, encode};

/// For the records about the trace: where each piece ends, and which thread ran when.
pub const RING_BYTES: usize = 512 << 10;
const SPE_DEFAULT_PERIOD: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracer {
    IntelPt,
    CoreSight,
    ArmSpe,
}

impl Tracer {
    pub fn named(pmu: &str) -> Option<Self> {
        match pmu {
            "intel_pt" => Some(Self::IntelPt),
            "cs_etm" => Some(Self::CoreSight),
            _ => pmu.starts_with("arm_spe").then_some(Self::ArmSpe),
        }
    }

    pub fn of(pmu: &Pmu) -> Option<Self> {
        Self::named(&pmu.name)
    }

    /// What the decoder needs to put the CPUs' traces in order. Without `pt`, the driver of Intel PT
    /// refuses `branch=1` and ignores `branch=0`.
    pub fn default_terms(self) -> &'static [&'static str] {
        match self {
            Self::IntelPt => &["tsc", "pt", "branch"],
            Self::CoreSight => &["timestamp", "contextid"],
            Self::ArmSpe => &["ts_enable"],
        }
    }

    pub fn default_period(self, pmu: &Pmu) -> u64 {
        match self {
            Self::ArmSpe => pmu.number("caps/min_interval").unwrap_or(0).max(SPE_DEFAULT_PERIOD),
            Self::IntelPt | Self::CoreSight => 1,
        }
    }

    /// The records that go before the trace.
    pub fn describe(
        self,
        pmu: &Pmu,
        attr: &Attr,
        cpus: &[u32],
        clock: Option<TscClock>,
    ) -> Vec<u8> {
        // perf divides by the multiplier, known or not.
        let TscClock { shift, multiplier, zero } =
            clock.unwrap_or(TscClock { shift: 0, multiplier: 1, zero: 0 });
        let clock = [shift.into(), multiplier.into(), zero, clock.is_some().into()];
        [encode::time_conv(clock), self.info(pmu, attr, cpus, clock)].concat()
    }

    fn info(self, pmu: &Pmu, attr: &Attr, cpus: &[u32], clock: [u64; 4]) -> Bytes {
        const EACH_CPU_HAS_AN_AREA: u64 = 1;
        const NO_SNAPSHOTS: u64 = 0;
        const HAS_SWITCH_RECORDS: u64 = 2;
        let kind = u64::from(pmu.kind);
        match self {
            Self::ArmSpe => encode::auxtrace_info(4, &[kind, EACH_CPU_HAS_AN_AREA]),
            Self::IntelPt => {
                let settings = [
                    pmu.mask("tsc"),
                    pmu.mask("noretcomp"),
                    HAS_SWITCH_RECORDS,
                    NO_SNAPSHOTS,
                    EACH_CPU_HAS_AN_AREA,
                    pmu.mask("mtc"),
                    pmu.mask("mtc_period"),
                    ratio_part(pmu, 1),
                    ratio_part(pmu, 0),
                    pmu.mask("cyc"),
                    pmu.number("max_nonturbo_ratio").unwrap_or(0),
                    // The length of an address filter.
                    0,
                ];
                encode::auxtrace_info(1, &[&[kind], &clock[..], &settings].concat())
            }
            Self::CoreSight => {
                const VERSION: u64 = 1;
                let mut words = vec![VERSION, kind << 32 | cpus.len() as u64, NO_SNAPSHOTS];
                words.extend(cpus.iter().flat_map(|&cpu| trace_unit(pmu, attr, cpu)));
                encode::auxtrace_info(3, &words)
            }
        }
    }
}

/// One side of the ratio of the TSC to the crystal clock, which sysfs gives as `NUMERATOR:DENOMINATOR`.
fn ratio_part(pmu: &Pmu, from_the_end: usize) -> u64 {
    let ratio = pmu.read("tsc_art_ratio").unwrap_or_default();
    ratio.rsplit(':').nth(from_the_end).and_then(|part| part.parse().ok()).unwrap_or(0)
}

/// The registers of one CPU's ETMv4 or ETE.
fn trace_unit(pmu: &Pmu, attr: &Attr, cpu: u32) -> Vec<u64> {
    const ETM4: u64 = 0x4040_4040_4040_4040;
    const ETE: u64 = 0x5050_5050_5050_5050;
    const ETE_ARCHITECTURE: u64 = 0x5a13;
    /// A bit of `config`, and the bit of `TRCCONFIGR` that the driver sets for it.
    const CONFIG_BITS: [(u32, u32); 6] = [(8, 3), (12, 4), (14, 6), (15, 7), (15, 15), (29, 12)];
    /// The bits of `config` for this one depend on the kernel.
    const TIMESTAMPS: u32 = 11;
    let register = |file: &str| pmu.number(&format!("cpu{cpu}/{file}")).unwrap_or(0);
    let config =
        CONFIG_BITS.iter().fold(0, |all, (from, to)| all | (attr.config >> from & 1) << to);
    let config = config | u64::from(attr.config & pmu.mask("timestamp") != 0) << TIMESTAMPS;
    let mut registers = vec![config, 0x10 + 2 * u64::from(cpu)];
    registers.extend([0, 1, 2, 8].map(|number| register(&format!("trcidr/trcidr{number}"))));
    registers.push(register("mgmt/trcauthstatus"));
    let architecture = register("mgmt/trcdevarch");
    let is_ete = architecture & 0xffff == ETE_ARCHITECTURE;
    registers.extend(is_ete.then_some(architecture));
    let head = [if is_ete { ETE } else { ETM4 }, cpu.into(), registers.len() as u64];
    head.into_iter().chain(registers).collect()
}

/// A time of the trace is `zero + (tsc * multiplier >> shift)`.
#[derive(Clone, Copy, Debug)]
pub struct TscClock {
    shift: u16,
    multiplier: u32,
    zero: u64,
}

/// One CPU's share of a hardware trace.
#[derive(Debug)]
pub struct Area {
    pub cpu: u32,
    ring: Ring,
    aux: AuxRing,
}

impl Area {
    /// `size` is a power of two of pages.
    pub fn map(owner: BorrowedFd<'_>, cpu: u32, size: usize) -> io::Result<Self> {
        let ring = Ring::map(owner, RING_BYTES)?;
        Ok(Self { cpu, aux: ring.map_aux(owner, size)?, ring })
    }

    /// The kernel gives the TSC's rate, and its offset only to events on perf's own clock.
    pub fn clock(&self, now: Time) -> Option<TscClock> {
        let (multiplier, shift) = self.ring.tsc_rate()?;
        let elapsed = (u128::from(tsc::read()) * u128::from(multiplier)) >> shift.min(64);
        Some(TscClock { shift, multiplier, zero: now.0.wrapping_sub(elapsed as u64) })
    }

    /// Gives the new part of the trace as an `AUXTRACE` record, then the records about it. Returns
    /// whether the kernel has stopped the event because the area was full.
    pub fn drain(
        &mut self,
        index: usize,
        streams: &Streams,
        mut send: impl FnMut(Vec<u8>),
    ) -> bool {
        // In this order, so that no record speaks of bytes that have not been given.
        let records = self.ring.drain().bytes;
        let (offset, trace) = self.aux.drain(&self.ring);
        if !trace.is_empty() {
            send(encode::auxtrace(index as u32, self.cpu, offset, tsc::read(), &trace));
        }
        let is_stopped = streams.records(Bytes::copy_from_slice(&records)).flatten().any(|record| {
            matches!(record.body(streams), Ok(Body::Aux { flags, .. }) if flags.contains(AuxFlags::TRUNCATED))
        });
        send(records);
        is_stopped
    }
}
