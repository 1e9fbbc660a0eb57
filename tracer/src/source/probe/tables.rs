//! Puts a selection and its capture plans into the form that the eBPF programs read.

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_getres};
use tracer_ebpf::causes::MAX_WRITERS;
use tracer_ebpf::interpreter::NESTING;
use tracer_ebpf::settings::{Overlap, Rule, STACK_SIZES, Settings, Tables, closes, polling};
use tracer_ebpf::stack::MAX_STACK_BYTES;
use tracer_ebpf::state::{
    CLOSING_TIMES, MAX_CLOSINGS, MAX_KEPT_CALLS, MAX_POLLED, MAX_SOCKETS, MAX_TOTALS,
};
use tracer_ebpf::uring::{MAX_OPERATIONS, number_of};
use zerocopy::FromZeros;

use super::{Config, Counting, Reach, clocks};
use crate::base::ids::nanoseconds;
use crate::base::privilege;
use crate::syscall::capture::Abi;
use crate::syscall::pointers::{input_registers, overlappable};
use crate::syscall::{self, CallKind, Data, DescriptorCapture, Errnos, Marks, Plans, Syscall};

/// In the order of [`Tables::rules`].
pub const ABIS: [Abi; 2] = [Abi::NATIVE, Abi::COMPAT];

/// More calls to a sample save next to nothing, and the batch would leave the first-level cache.
const MAX_BATCH_BYTES: usize = 8 << 10;

/// How much of a request is copied to name it. A query has its `WHERE` after the list of its columns.
const HEAD_BYTES: usize = 1 << 10;
const MAX_HEAD_BYTES: usize = 16 << 10;

/// A record has at most 64 KB, and the kernel shortens the copy of a stack to make room for the rest.
const SURE_STACK_BYTES: u32 = 55 << 10;

fn bits<T: Default + std::ops::BitOr<Output = T>>(bits: impl IntoIterator<Item = (bool, T)>) -> T {
    bits.into_iter().filter(|(is_set, _)| *is_set).fold(T::default(), |all, (_, bit)| all | bit)
}

/// The sizes that have a stream: those that leave the ring room for something else.
pub fn stack_sizes(config: &Config) -> &'static [u32] {
    let fitting =
        STACK_SIZES.iter().filter(|&&size| size as usize <= config.ring_bytes / 2).count();
    &STACK_SIZES[..if config.selection.stacks.any() { fitting.max(1) } else { 0 }]
}

pub fn settings(config: &Config) -> Settings {
    let (selection, stacks) = (&config.selection, &config.selection.stacks);
    let (ticks_per_sample, sample_period) = clocks::sampling(selection.slow.unwrap_or_default());
    let tick = clock_getres(ClockId::MonotonicCoarse);
    Settings {
        tick_ns: tick.tv_nsec as u64,
        sample_ns: nanoseconds(sample_period),
        ticks_per_sample,
        head_bytes: config.capture.string_limit.clamp(HEAD_BYTES, MAX_HEAD_BYTES) as u32,
        slow_ns: selection.slow.map_or(0, nanoseconds),
        stack_slow_ns: stacks.slow.map_or(0, |slow| nanoseconds(slow).max(1)),
        stack_every: stacks.every.map_or(0, u64::from),
        signals: selection.signals,
        statuses: selection.statuses.bits(),
        switches: bits([
            (selection.follow, Settings::FOLLOW),
            (config.reach != Reach::Named, Settings::WIDE),
            (config.reach == Reach::Cgroup, Settings::CGROUP),
            (privilege::is_lent(), Settings::CONFINED),
            (privilege::is_lent() && privilege::ptrace_scope() != 0, Settings::ONLY_TARGETS),
            (config.samples_stacks, Settings::SAMPLED_STACKS),
            (stacks.failed, Settings::STACK_ON_FAILURE),
            (selection.errnos.is_some(), Settings::ERRNOS),
            (config.instructions, Settings::INSTRUCTIONS),
            (config.capture.descriptors != DescriptorCapture::None, Settings::DESCRIPTORS),
            (config.capture.objects, Settings::OBJECTS),
            (config.capture.identities, Settings::IDENTITIES),
            (config.until_exec, Settings::UNTIL_EXEC),
            (selection.explain.is_some(), Settings::WHY),
            (selection.follows_work, Settings::WORK),
            (config.counting != Counting::No, Settings::COUNT),
            (config.counting == Counting::Histograms, Settings::HISTOGRAM),
        ]),
        user: rustix::process::getuid().as_raw(),
        group: rustix::process::getgid().as_raw(),
        context_calls: selection.context.into(),
        batch_bytes: MAX_BATCH_BYTES.min(config.ring_bytes / 4) as u32,
        stack_streams: stack_sizes(config).len() as u32,
        stack_sample_bytes: stack_sizes(config).last().map_or(0, |&it| it.min(SURE_STACK_BYTES)),
        stack_part_bytes: MAX_STACK_BYTES.min(config.ring_bytes as u64 / 8) as u32,
    }
}

/// The tables that only some selections use, and that otherwise have one entry.
pub fn map_sizes(config: &Config, attaches: bool) -> impl Iterator<Item = (&'static str, u32)> {
    let explains = config.selection.explain.is_some();
    let describes = config.capture.descriptors != DescriptorCapture::None;
    let sizes = [
        (explains || config.counting != Counting::No, ("TOTALS", MAX_TOTALS)),
        (config.takes_stacks(), ("WALKS", NESTING)),
        (explains, ("SOCKETS", MAX_SOCKETS)),
        (explains, ("WRITERS", MAX_WRITERS)),
        (describes, ("CLOSINGS", MAX_CLOSINGS)),
        (describes, ("CLOSED_IN_USE", CLOSING_TIMES)),
        (describes && (attaches || config.selection.follows_peers), ("POLLED", MAX_POLLED)),
        (config.sees_operations(), ("OPERATIONS", MAX_OPERATIONS)),
        (config.sees_operations(), ("MULTISHOTS", MAX_OPERATIONS)),
        (config.selection.context != 0, ("KEPT_CALLS", MAX_KEPT_CALLS)),
    ];
    sizes.into_iter().filter_map(|(is_used, size)| is_used.then_some(size))
}

fn kind_flags(call_kind: CallKind) -> u16 {
    match call_kind {
        CallKind::Receives(data) => Rule::RECEIVES | data_flags(data),
        CallKind::Sends(data) => Rule::SENDS | Rule::RETRIED | data_flags(data),
        CallKind::Connects => Rule::CONNECTS | Rule::RETRIED,
        CallKind::Closes => Rule::CLOSES,
        CallKind::Splices => Rule::SPLICES,
        CallKind::Epolls => Rule::EPOLLS,
        CallKind::Sleeps => Rule::SLEEPS,
        CallKind::Polls => Rule::POLLS,
        CallKind::Selects => Rule::SELECTS,
        CallKind::Locks | CallKind::Creates | CallKind::Semaphore | CallKind::Other => {
            Rule::RETRIED
        }
        _ => 0,
    }
}

fn data_flags(data: Data) -> u16 {
    match data {
        Data::Buffer => 0,
        Data::Iovecs => Rule::IOVECS,
        Data::Message => Rule::MESSAGE,
        Data::Messages => Rule::MESSAGES,
        Data::File => Rule::FILE,
    }
}

fn closed_by(row: &Syscall) -> u8 {
    if row.kind == CallKind::Closes {
        closes::FIRST_ARGUMENT
    } else if row.marks.contains(Marks::REPLACES) {
        closes::SECOND_ARGUMENT
    } else if row.marks.contains(Marks::CLOSES_RANGE) {
        closes::RANGE
    } else {
        closes::NONE
    }
}

fn descriptor_positions(row: &Syscall, abi: Abi) -> [u8; 2] {
    let mut registers = row.descriptor_registers(abi);
    std::array::from_fn(|_| registers.next().map_or(0, |index| index as u8 + 1))
}

pub fn tables(config: &Config, plans: &Plans) -> Result<Box<Tables>> {
    let mut tables = Box::new(Tables::new_zeroed());
    let steps =
        tables.steps.get_mut(..plans.steps().len()).context("the capture plans are too long")?;
    steps.copy_from_slice(plans.steps());
    let stacks = config.selection.stacks.calls.as_ref();
    let rule_of = |abi, number| {
        let row = syscall::lookup(abi, number);
        Rule {
            overlap: 0,
            entry_plan: plans.entry(abi, number),
            exit_plan: plans.exit(abi, number),
            input_plan: plans.input_entry(abi, number),
            inputs: row.map_or(0, |row| input_registers(row.args, abi)),
            polling: match row {
                Some(row) if row.kind == CallKind::AwaitsChild => polling::AWAITS_CHILD,
                Some(row) if row.may_check() => polling::CHECK,
                _ => polling::NONE,
            },
            flags: bits([
                (config.selection.calls.contains(abi, number), Rule::SELECTED),
                (stacks.is_some_and(|calls| calls.contains(abi, number)), Rule::STACK),
                (row.is_some_and(|row| row.is_exec()), Rule::EXEC),
                (row.is_some_and(|row| row.never_returns()), Rule::NEVER_RETURNS),
            ]) | kind_flags(syscall::call_kind(abi, number)),
            arg_count: syscall::arg_count(abi, number),
            closes: row.map_or(closes::NONE, closed_by),
            descriptors: row.map_or([0; 2], |row| descriptor_positions(row, abi)),
        }
    };
    for (rule, opcode) in tables.operations.iter_mut().zip(0..) {
        *rule = rule_of(Abi::NATIVE, number_of(opcode));
    }
    let mut overlaps = Vec::new();
    for (rules, abi) in tables.rules.iter_mut().zip(ABIS) {
        for (rule, number) in rules.iter_mut().zip(0..) {
            let entry_plan = plans.overlapping_entry(abi, number);
            let overlap =
                overlappable(abi, number).filter(|_| entry_plan != 0).map_or(0, |&pointers| {
                    overlaps.push(Overlap { pointers, entry_plan });
                    overlaps.len() as u16
                });
            *rule = Rule { overlap, ..rule_of(abi, number) };
        }
    }
    let room = tables.overlaps.get_mut(..overlaps.len()).context("too many calls can overlap")?;
    room.copy_from_slice(&overlaps);
    for errno in config.selection.errnos.iter().flat_map(Errnos::iter) {
        tables.errnos[usize::from(errno)] = 1;
    }
    Ok(tables)
}
