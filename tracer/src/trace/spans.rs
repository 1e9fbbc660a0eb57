//! Takes the items that explain long spans, and gives the gaps and the kernel side's totals.

use std::sync::Arc;

use anyhow::Result;
use tracer_ebpf::exchange;
use tracer_ebpf::item::kind;
use tracer_ebpf::uring::opcode_of;
use tracer_ebpf::why as wire;

use super::clues::PageSource;
use super::event::{Call, Comm, Event, Thread};
use super::evidence::{Evidence, kernel_stack};
use super::observation::{Observation, Running, call_of};
use super::tracker::Tracker;
use super::{Gap, Hot, Observer, Retry, Total, Waker, Why};
use crate::base::ids::{Pid, Time};
use crate::format::payload::{Item, LAST_TOTAL, Note, Other};
use crate::stack::{Machine, Registers, Snapshot, Stack};
use crate::syscall::call_kind;
use crate::syscall::capture::{Invocation, Outcome};

pub fn explain(evidence: &mut Evidence, call: &Call<'_>, is_attempt: bool) -> Option<Why> {
    let wire::Circumstances { split, request_at, retry, flags, .. } =
        call.invocation.memory.circumstances()?;
    let why = evidence.explain(call.thread.tid, call.entered, call.exited, &split);
    // A kernel may run no program for a wake-up. The result still tells of one by the timer.
    let has_slept = why.times.sleeping > why.times.running.saturating_add(why.times.disk);
    let Invocation { abi, number, outcome, .. } = call.invocation;
    let has_run_out =
        matches!(outcome, Outcome::Returned(it) if call_kind(abi, number).has_run_out(it));
    let timer = (has_slept && has_run_out).then_some(Waker::Timer);
    Some(Why {
        waker: why.waker.or(timer),
        times: why.times.in_call(Some((call.invocation.abi, call.invocation.number))),
        request_at: (request_at != 0).then_some(Time(request_at)),
        retry: Retry::new(retry, is_attempt),
        waits_on_own_stack: flags & wire::Circumstances::ON_STACK != 0,
        ..why
    })
}

impl Tracker {
    /// `stack` is the user stack of the sample of a wake-up or a tick.
    pub(super) fn take_evidence(&mut self, item: &Item<'_>, stack: Option<Arc<Stack>>) {
        match item.header.kind {
            kind::WAKE if let Some((wake, _)) = item.parse() => {
                self.totals.lost_stacks += u64::from(item.has(wire::Wake::STACK_LOST));
                self.evidence.wake(&wake, stack, &mut self.unwinder);
            }
            kind::HOT if let Some((hot, rest)) = item.parse() => {
                let stolen_ns = rest.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
                self.evidence.tick(&wire::Tick { hot, stolen_ns }, stack, &mut self.unwinder)
            }
            kind::DEEP_SLEEP if let Some((sleep, _)) = item.parse() => {
                self.evidence.deep_sleep(&sleep)
            }
            kind::MAJOR_FAULT if let Some((fault, pieces)) = item.parse() => {
                self.evidence.major_fault(&fault, PageSource::of_fault(item, pieces))
            }
            _ => {}
        }
    }

    /// `stack` is the user stack of the item's sample.
    pub(super) fn take_observation(
        &mut self,
        item: &Item<'_>,
        stack: Option<Arc<Stack>>,
        to: &mut impl Observer,
    ) -> Result<()> {
        let thread = self.threads.find(item.tid());
        let thread =
            thread.unwrap_or(Thread { pid: item.pid(), tid: item.tid(), comm: Comm::default() });
        if item.header.kind == kind::TURN
            && item.has(exchange::Turn::HAS_CONTEXT)
            && let Some((turn, _)) = item.parse::<exchange::Turn>()
        {
            self.give_context(item, Some(turn.socket), to)?;
        }
        let observation = match item.header.kind {
            kind::TURN => Observation::of_turn(item, thread),
            kind::SHORT_WAIT => Observation::of_short_wait(item, thread, &mut self.evidence),
            kind::TCP_DELAY => Observation::of_tcp_delay(item),
            kind::SERVER => Observation::of_server(item),
            kind::ARGUMENTS => Observation::of_arguments(item),
            _ => item.parse::<wire::Running>().map(|(running, _)| {
                let kernel = kernel_stack(&mut self.unwinder, &running.hot.frames);
                Observation::Running(Running {
                    thread,
                    time: item.time(),
                    period_ns: running.period_ns,
                    call: call_of(running.abi, running.number),
                    hot: Hot { kernel, user: stack },
                })
            }),
        };
        observation.map_or(Ok(()), |observation| to.observe(&Event::Observed(&observation)))
    }

    pub(super) fn take_goroutine(&mut self, item: &Item<'_>, to: &mut impl Observer) -> Result<()> {
        let Some((goroutine, stack)) = item.parse::<exchange::Goroutine>() else { return Ok(()) };
        let exchange::Goroutine { seen, instruction: ip, stack_pointer: sp, socket, .. } =
            goroutine;
        let is_arm64 = item.has(exchange::Goroutine::ARM64);
        let machine = if is_arm64 { Machine::Arm64 } else { Machine::X86_64 };
        let registers = Registers { machine, ip, sp, fp: 0, lr: 0, general: None };
        let snapshot = Snapshot { registers, stack };
        let stack = (!stack.is_empty()).then(|| self.unwinder.unwind(item.pid(), &snapshot));
        to.observe(&Event::Observed(&Observation::Goroutine { socket, seen: Time(seen), stack }))
    }

    pub(super) fn take_span(&mut self, item: &Item<'_>, to: &mut impl Observer) -> Result<()> {
        let (pid, tid) = (item.pid(), item.tid());
        match item.header.kind {
            kind::BLOCKED
                if let Some((blocked, _)) = item.parse::<wire::Blocked>()
                    && let Some(snapshot) = Snapshot::of_blocked(item) =>
            {
                let stack = self.unwinder.unwind(pid, &snapshot);
                self.warn_about(Some(&stack), to)?;
                self.threads.get(pid, tid).attachments(Time(blocked.since)).stack = Some(stack);
                self.evidence.blocked(&blocked, &mut self.unwinder);
            }
            kind::GAP if let Some((wire::Gap { since, split, .. }, _)) = item.parse() => {
                let (since, until, thread) =
                    (Time(since), item.time(), self.threads.get(pid, tid).thread);
                if !item.has(wire::Gap::SAMPLED) {
                    self.give_context(item, None, to)?;
                }
                let why = self.evidence.explain(tid, since, until, &split);
                let gap =
                    Gap { thread, since, until, unfinished: item.has(wire::Gap::UNFINISHED), why };
                to.observe(&if item.has(wire::Gap::SAMPLED) {
                    Event::ShortGap(&gap)
                } else {
                    Event::Gap(&gap)
                })?;
            }
            kind::TOTALS if let Some((wire::Totals { key, total: sums, .. }, _)) = item.parse() => {
                if item.has(wire::Totals::SHORT) {
                    // They are of all files, and their samples only of those asked for.
                    if self.paths.is_empty() && self.is_whole {
                        to.observe(&match opcode_of(key.number) {
                            Some(_) => Event::OperationTotal(Total { key, sums }),
                            None => Event::ShortTotal(Total { key, sums }),
                        })?;
                    }
                    if item.has(LAST_TOTAL) {
                        to.observe(&Event::Settled(Pid(key.pid)))?;
                    }
                } else {
                    self.totals.calls = self.totals.calls.saturating_add(sums.calls);
                    self.miss_operations(key.number, to)?;
                    to.observe(&Event::Total(Total { key, sums }))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What the live source has looked up.
    pub(super) fn take_answer(&mut self, item: &Item<'_>, note: &Note) {
        let process = |other: &Other| {
            let pid = Pid(other.pid);
            Some(Thread { pid, tid: pid.leader(), comm: Comm::new(&other.comm) })
        };
        match note {
            Note::KernelSymbol { start, len, name, module } => {
                self.unwinder.add_kernel_symbol(*start, *len, name.as_bytes(), module.as_bytes());
            }
            Note::Peer(other) => {
                self.evidence.span(item.tid(), Time(other.since)).peer = process(other)
            }
            Note::OperationPeer(other) => {
                self.operation_peer = process(other).map(|peer| (Time(other.since), peer))
            }
            Note::LockHolder(other) => {
                self.evidence.span(item.tid(), Time(other.since)).lock_holder = process(other)
            }
            Note::Disk(load) => {
                self.evidence.span(item.tid(), Time(load.since)).clues.disk = Some(load.clone())
            }
            Note::WakerGone if !self.threads.has_process(item.pid()) => {
                self.unwinder.exit(item.pid())
            }
            _ => {}
        }
    }
}
