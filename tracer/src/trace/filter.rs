//! Applies a selection that is narrower than the one that the records were made with.
//!
//! It decides as the kernel side would have. Where the two selections agree it does nothing, so a
//! replay with the flags of the recording shows exactly what the live run did.

use std::time::Duration;

use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use rustc_hash::FxHashSet;
use tracer_ebpf::item::{self, kind};
use tracer_ebpf::settings::FAILURES;
use tracer_ebpf::state::MAX_CONTEXT;
use tracer_ebpf::why;

use super::operations;
use super::timeline::Moment;
use crate::base::ids::{Pid, Time};
use crate::format::payload::{Item, call_flag};
use crate::syscall::capture::Abi;
use crate::syscall::selection::{Announce, Selection, StackConditions, Statuses};

/// The default lets everything through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub selection: Option<Selection>,
    /// With a selection: whether what `--why` sums up and samples of short spans is still true of it.
    pub keeps_short_spans: bool,
    pub stacks: Option<StackConditions>,
    pub announce: Option<Announce>,
    /// Only these, and the processes that they create.
    pub processes: Option<FxHashSet<Pid>>,
    /// The calls that have been shown.
    pub shown: u64,
}

impl Filter {
    /// Moments must come in time order.
    #[inline]
    pub fn admits(&mut self, moment: &Moment<'_>) -> bool {
        match (moment, &self.processes) {
            (Moment::Entry(item) | Moment::Item(item, _), _) => self.admits_item(item),
            (Moment::SideBand(record), Some(processes)) if record.kind() == PERF_RECORD_SAMPLE => {
                record.pid().is_some_and(|pid| processes.contains(&pid))
            }
            (Moment::SideBand(_), _) => true,
        }
    }

    #[inline]
    fn admits_item(&mut self, item: &Item<'_>) -> bool {
        if let Some(processes) = &mut self.processes
            && !is_among(processes, item)
        {
            return false;
        }
        let is_at_an_end = item.has(item::Call::BEFORE_ATTACH | item::Call::DETACHES);
        match (item.header.kind, &self.selection) {
            (kind::CALL_PENDING, selection) if item.has(call_flag::AT_END) => {
                selection.as_ref().zip(Ended::of(item)).is_none_or(|(selection, call)| {
                    selection.calls.contains(call.abi, call.number)
                        && (call.duration >= selection.unfinished_threshold()
                            || item.has(item::Call::BEFORE_ATTACH))
                })
            }
            (kind::CALL_PENDING, selection) if item.has(item::Call::STUCK) => {
                selection.as_ref().zip(Ended::of(item)).is_none_or(|(selection, call)| {
                    selection.calls.contains(call.abi, call.number)
                        && selection.stuck.is_some_and(|stuck| {
                            call.duration >= stuck || item.has(item::Call::BEFORE_ATTACH)
                        })
                })
            }
            (kind::CALL_PENDING, _) if self.announce == Some(Announce::Never) => false,
            (kind::CALL_PENDING, _) if self.announce == Some(Announce::AtEnds) && !is_at_an_end => {
                false
            }
            // The stack of a call that is not shown only takes time, and is dropped later.
            (kind::STACK | kind::SUBMITTER | kind::BLOCKED, _) => {
                self.stacks.as_ref().is_none_or(StackConditions::any)
            }
            (kind::CALL, Some(selection)) if item.has(item::Call::CONTEXT) => {
                selection.context != 0
            }
            (kind::CALL | kind::OPERATION, Some(_)) if item.has(item::Call::UNSELECTED) => {
                self.keeps_short_spans
            }
            (kind::GAP, Some(_)) if item.has(why::Gap::SAMPLED) => self.keeps_short_spans,
            (kind::TURN | kind::SHORT_WAIT | kind::RUNNING | kind::ARGUMENTS, Some(selection)) => {
                selection.follows_work
            }
            (kind::TOTALS, Some(_)) => self.keeps_short_spans,
            (
                kind::WAKE
                | kind::HOT
                | kind::GAP
                | kind::DEEP_SLEEP
                | kind::MAJOR_FAULT
                | kind::TCP_DELAY,
                Some(Selection { explain: None, .. }),
            ) => false,
            (kind::GAP, Some(selection)) => item.parse::<why::Gap>().is_some_and(|(gap, _)| {
                Some(Duration::from_nanos(gap.header.time.saturating_sub(gap.since)))
                    >= selection.slow
            }),
            (kind::CALL | kind::CALL_PENDING | kind::OPERATION, Some(selection)) => Ended::of(item)
                .is_some_and(|call| {
                    selection.calls.contains(call.abi, call.number)
                        && selection.statuses.contains(call.status)
                        && (selection.errnos.as_ref().zip(call.errno))
                            .is_none_or(|(wanted, errno)| wanted.contains(errno))
                        && selection.slow.is_none_or(|slow| call.duration >= slow)
                }),
            (kind::SIGNAL, Some(selection)) => {
                item.parse::<item::Signal>().is_some_and(|(s, _)| {
                    selection.signals >> (s.info[0].wrapping_sub(1) % 64) & 1 != 0
                })
            }
            _ => true,
        }
    }

    /// How many of a call's context may be kept.
    pub fn context(&self) -> u32 {
        self.selection
            .as_ref()
            .map_or(MAX_CONTEXT, |selection| selection.context.clamp(1, MAX_CONTEXT))
    }

    /// Ask once for each call that is shown.
    #[inline]
    pub fn keeps_stack(&mut self, item: &Item<'_>) -> bool {
        let Some(stacks) = &self.stacks else { return true };
        self.shown += 1;
        Ended::of(item).is_some_and(|call| {
            stacks.every.is_some_and(|nth| self.shown % nth == 0)
                || stacks.calls.as_ref().is_some_and(|set| set.contains(call.abi, call.number))
                || stacks.slow.is_some_and(|slow| call.duration >= slow)
                || (stacks.failed && call.status == Statuses::FAILED)
        })
    }
}

fn is_among(processes: &mut FxHashSet<Pid>, item: &Item<'_>) -> bool {
    if item.header.kind == kind::START
        && let Some((start, _)) = item.parse::<item::Start>()
        && processes.contains(&Pid(start.parent_pid))
    {
        processes.insert(item.pid());
    }
    // Losses and notes belong to no process.
    item.pid() == Pid(0) || processes.contains(&item.pid())
}

/// What a selection asks of a call.
struct Ended {
    abi: Abi,
    number: u32,
    /// Empty for a call in progress.
    status: Statuses,
    errno: Option<u16>,
    duration: Duration,
}

impl Ended {
    fn of(item: &Item<'_>) -> Option<Self> {
        let (call, _) = item.parse::<item::Call>()?;
        let status = match call.result {
            _ if item.header.kind == kind::CALL_PENDING => Statuses::empty(),
            _ if item.has(item::Call::NO_RETURN) => Statuses::UNFINISHED,
            result if FAILURES.contains(&result) => Statuses::FAILED,
            _ => Statuses::SUCCESSFUL,
        };
        let began =
            (item.header.kind == kind::OPERATION).then(|| operations::began(item)).flatten();
        let duration = Duration::from_nanos(item.time().since(began.unwrap_or(Time(call.entered))));
        let errno = (status == Statuses::FAILED).then(|| call.result.unsigned_abs() as u16);
        Some(Self { abi: Abi::from_wire(call.abi)?, number: call.number, status, errno, duration })
    }
}
