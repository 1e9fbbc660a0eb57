//! The records of sampled events go in: those of `--event`, and those in other tools' files.
//! [`Sample`]s come out, with their stacks named and their branches classified, and at the end a
//! warning for each event whose samples are not all that they seem.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use perf_event_open_sys::bindings as abi;

use super::counters::Counters;
use super::event::{Event, Thread, Totals};
use super::event_stats::EventStats;
use super::threads::Threads;
use super::{Observer, branches, spaces};
use crate::base::ids::{Pid, Time};
use crate::format::payload::Sampling;
use crate::format::perf::event_names::name_of;
use crate::format::perf::{
    self, AttrFlags, Body, BranchClass, BranchKind, Record, Regs, StreamId, Streams,
};
use crate::stack::{Frame, Name, Stack, Unwinder};

#[derive(Debug)]
pub struct Sample<'a> {
    pub event: &'a Name,
    /// `None` if the event does not record it.
    pub thread: Option<Thread>,
    pub time: Time,
    pub cpu: Option<u32>,
    /// How many occurrences it stands for; of a clock, nanoseconds.
    pub period: Option<u64>,
    /// Of the data, for a fault or a breakpoint.
    pub address: Option<u64>,
    pub instruction: Option<Site>,
    pub kernel_stack: Option<Arc<Stack>>,
    pub stack: Option<Arc<Stack>>,
    /// Those of user space, if they were asked for.
    pub registers: Option<Regs<'a>>,
    pub branches: Option<Branches>,
}

/// An address of code, and what is there.
#[derive(Clone, Debug)]
pub struct Site {
    pub address: u64,
    named: Arc<Stack>,
}

#[derive(Debug)]
pub struct Branches {
    /// Newest first.
    pub entries: Vec<Branch>,
    /// What all entries are known to be.
    pub kind: BranchKind,
    /// Entries that a filter in software left out, because their kind cannot be known.
    pub unknown: u64,
}

#[derive(Debug)]
pub struct Branch {
    pub from: Site,
    pub to: Site,
    pub class: Option<BranchClass>,
    /// `None` if the CPU does not say.
    pub mispredicted: Option<bool>,
    /// Since the branch before; 0 if the CPU does not say.
    pub cycles: u16,
}

/// Samples of one event that found no room.
#[derive(Clone, Copy, Debug)]
pub struct LostSamples<'a> {
    pub event: &'a Name,
    pub time: Time,
    pub samples: u64,
}

#[derive(Default)]
pub struct Samples {
    events: BTreeMap<StreamId, Sampled>,
    counters: Counters,
}

struct Sampled {
    name: Name,
    sampling: Sampling,
    stats: EventStats,
}

/// What a sample is read against.
pub struct Surroundings<'a> {
    pub streams: &'a Streams,
    pub threads: &'a Threads,
    pub unwinder: &'a mut Unwinder,
    pub totals: &'a mut Totals,
}

impl Samples {
    /// Whether [`Self::take`] has a use for a record that holds no items of ours.
    pub fn wants(body: &Body<'_>) -> bool {
        matches!(
            body,
            Body::Sample(_) | Body::Throttle(_) | Body::LostSamples { .. } | Body::Aux { .. }
        )
    }

    pub fn configure(&mut self, sampling: Sampling, streams: &Streams) {
        if let Some(stream) = streams.with_id(sampling.id) {
            self.event(stream, streams).sampling = sampling;
        }
    }

    pub fn take(
        &mut self,
        record: &Record,
        around: Surroundings<'_>,
        to: &mut impl Observer,
    ) -> Result<()> {
        let (streams, time) = (around.streams, record.time().unwrap_or_default());
        let body = record.body(streams)?;
        // A file's records may name their event in their body alone.
        let named = if let Body::Throttle(it) = body { streams.with_id(it.id) } else { None };
        let event = self.event(named.unwrap_or(record.stream()), streams);
        match body {
            Body::Sample(sample) => {
                let mut chain = sample.callchain.iter().flat_map(|chain| chain.iter());
                event.stats.deferred +=
                    u64::from(chain.any(|it| it == abi::PERF_CONTEXT_USER_DEFERRED));
                self.take_sample(record, sample, around, to)?;
            }
            Body::LostSamples { samples: samples @ 1.. } => {
                around.totals.lost_samples = around.totals.lost_samples.saturating_add(samples);
                to.observe(&Event::LostSamples(LostSamples { event: &event.name, time, samples }))?;
            }
            Body::Throttle(_) => event.stats.count_throttle(),
            Body::Aux { size, flags, .. } => event.stats.count_aux(size, flags),
            _ => {}
        }
        Ok(())
    }

    /// For a record that is not to be shown. What its counters have counted is not the next one's.
    pub fn pass_over(&mut self, record: &Record, streams: &Streams) -> Result<()> {
        if let Body::Sample(sample) = record.body(streams)? {
            self.counters.members(record.stream(), &sample, streams);
        }
        Ok(())
    }

    fn take_sample(
        &mut self,
        record: &Record,
        mut sample: perf::Sample<'_>,
        mut around: Surroundings<'_>,
        to: &mut impl Observer,
    ) -> Result<()> {
        let time = record.time().unwrap_or_default();
        around.unwinder.set_time(time);
        for member in self.counters.members(record.stream(), &sample, around.streams) {
            sample.period = member.period.or(sample.period);
            around.totals.samples += 1;
            let event = self.event(member.stream, around.streams);
            to.observe(&Event::Sample(&event.sample(record, &sample, time, &mut around)))?;
            // The branches were taken once, however many events were read.
            sample.branches = None;
        }
        around.unwinder.take_notices().iter().try_for_each(|it| to.observe(&Event::Warning(it)))
    }

    pub fn finish(&self, to: &mut impl Observer) -> Result<()> {
        let mut warnings = self.events.values().flat_map(|it| it.stats.warnings(&it.name));
        warnings.try_for_each(|text| to.observe(&Event::Warning(&text)))
    }

    fn event(&mut self, stream: StreamId, streams: &Streams) -> &mut Sampled {
        self.events.entry(stream).or_insert_with(|| {
            let attr = streams.attr(stream);
            let name = streams.name(stream).map_or_else(|| name_of(attr), str::to_owned);
            let stats = EventStats::new(attr);
            Sampled { name: Name::new(name), sampling: Sampling::default(), stats }
        })
    }
}

impl Sampled {
    fn sample<'a>(
        &'a self,
        record: &Record,
        sample: &perf::Sample<'a>,
        time: Time,
        Surroundings { streams, threads, unwinder, .. }: &mut Surroundings<'_>,
    ) -> Sample<'a> {
        let (attr, origin) = (streams.attr(record.stream()), sample.origin);
        let pid = origin.pid.unwrap_or_default();
        let mode = u32::from(record.misc()) & abi::PERF_RECORD_MISC_CPUMODE_MASK;
        let is_in_kernel = mode == abi::PERF_RECORD_MISC_KERNEL;
        let [kernel, user] = split_chain(sample.callchain.iter().flat_map(|it| it.iter()), mode);
        let copied = sample.stack_user.and_then(|_| spaces::unwind(unwinder, pid, sample));
        let walked = || (!user.is_empty()).then(|| unwinder.user_stack(pid, &user));
        let stack = copied.or_else(walked);
        let is_fixed = !attr.flags.contains(AttrFlags::FREQ) && attr.sample_period != 0;
        Sample {
            event: &self.name,
            thread: origin.tid.map(|tid| {
                let known = threads.find(tid).filter(|thread| thread.pid == pid);
                known.unwrap_or(Thread { pid, tid, ..Thread::default() })
            }),
            time,
            cpu: origin.cpu,
            period: sample.period.or(is_fixed.then_some(attr.sample_period)),
            // perf asks for an address from events that have none, and gets 0.
            address: sample.addr.filter(|&address| address != 0 || self.sampling.id != 0),
            instruction: sample.ip.map(|ip| Site::new(unwinder, pid, ip, is_in_kernel)),
            kernel_stack: (!kernel.is_empty()).then(|| unwinder.kernel_stack(&kernel)),
            stack,
            registers: sample.regs_user.filter(|it| self.sampling.registers && it.mask != 0),
            branches: sample.branches.map(|entries| {
                let sampled = BranchKind::sampled_by(attr.branch_sample_type);
                Branches::new(entries.iter(), sampled, self.sampling.branches, unwinder, pid)
            }),
        }
    }
}

/// The kernel's addresses and user space's. Those of a hypervisor or a guest are left out.
fn split_chain(chain: impl Iterator<Item = u64>, cpu_mode: u32) -> [Vec<u64>; 2] {
    let mut parts = [Vec::new(), Vec::new()];
    let mut part = Some(usize::from(cpu_mode != abi::PERF_RECORD_MISC_KERNEL));
    for address in chain {
        match address {
            abi::PERF_CONTEXT_KERNEL => part = Some(0),
            abi::PERF_CONTEXT_USER => part = Some(1),
            abi::PERF_CONTEXT_MAX.. => part = None,
            _ if let Some(part) = part => parts[part].push(address),
            _ => {}
        }
    }
    parts
}

impl Branches {
    fn new(
        entries: impl Iterator<Item = perf::Branch>,
        sampled: BranchKind,
        wanted: Option<BranchKind>,
        unwinder: &mut Unwinder,
        pid: Pid,
    ) -> Self {
        let mut kept = Self { entries: Vec::new(), kind: wanted.unwrap_or(sampled), unknown: 0 };
        let is_kernel = |address: u64| address.cast_signed() < 0;
        // A stack that is not full yet may be padded with zeros.
        for entry in entries.filter(|entry| (entry.from, entry.to) != (0, 0)) {
            let class = BranchClass::of_type(entry.kind).or_else(|| {
                // An interrupt may stop at any instruction, a branch that has not run yet too.
                if is_kernel(entry.from) != is_kernel(entry.to) {
                    return Some(BranchClass::Other);
                }
                let (machine, code) = unwinder.code_at(pid, entry.from)?;
                branches::classify(machine, code)
            });
            match kept.kind.has(class, sampled) {
                None => kept.unknown += 1,
                Some(false) => {}
                Some(true) => kept.entries.push(Branch {
                    from: Site::new(unwinder, pid, entry.from, is_kernel(entry.from)),
                    to: Site::new(unwinder, pid, entry.to, is_kernel(entry.to)),
                    class,
                    mispredicted: (entry.mispredicted || entry.predicted)
                        .then_some(entry.mispredicted),
                    cycles: entry.cycles,
                }),
            }
        }
        kept
    }
}

impl Site {
    fn new(unwinder: &mut Unwinder, pid: Pid, address: u64, is_kernel: bool) -> Self {
        let named = match is_kernel {
            true => unwinder.kernel_stack(&[address]),
            false => unwinder.user_stack(pid, &[address]),
        };
        Self { address, named }
    }

    /// In the function that has the address, and not in one that is inlined there.
    pub fn frame(&self) -> Frame {
        let unknown = || Frame { address: self.address, ..Frame::default() };
        self.named.frames.last().cloned().unwrap_or_else(unknown)
    }
}

impl Sample<'_> {
    /// Innermost first: the kernel's, then those of user space.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.kernel_stack.iter().chain(&self.stack).flat_map(|stack| &stack.frames)
    }
}
