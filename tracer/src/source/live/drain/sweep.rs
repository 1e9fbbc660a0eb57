//! Reports the calls that are still in progress, with their inputs.
//!
//! The kernel side sends a call when it ends, and can copy only from the running thread. A blocked
//! thread's memory is read from here instead, which neither stops nor wakes it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tracer_ebpf::item::{Call, kind};
use tracer_ebpf::piece;
use tracer_ebpf::state::{Thread, phase};
use zerocopy::IntoBytes;

use super::ranks::Ranks;
use super::rings::RingReader;
use super::{interpreted, stuck};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, call_flag};
use crate::source::live::queue::Sender;
use crate::source::live::snapshot;
use crate::source::probe::{Probe, TaskKey};
use crate::syscall::capture::{Abi, AddressSpace, Memory, Outcome, Phase, push_piece, run_plan};
use crate::syscall::selection::Selection;
use crate::syscall::{self, CallKind, call_kind};

/// Why calls in progress are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// For the first half of their lines.
    Entry,
    /// Likewise: the trace is beginning.
    Attach,
    /// Likewise, and again if they have been reported before: the trace is ending.
    Unfinished,
    /// They have lasted long, and get their stacks.
    Stuck,
    /// Likewise, and again if they have been reported before: the trace is ending.
    End,
    /// They may be waiting for a process that is to be traced while they do.
    Lead,
}

/// What one sweep may send. Further calls wait for the next, or if there is none go without their
/// memory and their user stacks.
const BUDGET: usize = 64 << 20;
const MAX_LEADS: usize = 32;

pub struct Sweep {
    selection: Selection,
    pub is_of_command: bool,
    /// The entry time of each call that has been reported and was still in progress last time.
    reported: FxHashMap<TaskKey, u64>,
    /// How many threads there were last time.
    pub threads: usize,
    /// How many calls have gone without their memory.
    pub bare: u64,
}

impl Sweep {
    pub fn new(selection: Selection, is_of_command: bool) -> Self {
        Self { selection, is_of_command, reported: FxHashMap::default(), threads: 0, bare: 0 }
    }

    /// Reports, at `now`, the calls that were entered by `cutoff`.
    pub fn run(
        &mut self,
        (probe, reader, queue): (&Probe, &mut RingReader, &Sender),
        occasion: Occasion,
        cutoff: Time,
        now: Time,
    ) -> Result<()> {
        let mut sent = 0;
        for (step, (task, entered)) in self.find(probe, occasion, cutoff)?.into_iter().enumerate() {
            let is_bare = sent >= BUDGET;
            if (is_bare && matches!(occasion, Occasion::Entry | Occasion::Stuck))
                || (occasion == Occasion::Lead && step == MAX_LEADS)
            {
                break;
            }
            if let Some(thread) = probe.thread(task).filter(|it| it.call.entered == entered)
                && let Some(payloads) = capture(
                    probe,
                    &self.selection,
                    (task, &unpacked(&thread)),
                    is_bare,
                    occasion,
                    now,
                )
            {
                payloads.iter().for_each(|payload| queue.send_payload(now, payload));
                sent += payloads.iter().map(Vec::len).sum::<usize>();
                self.bare += u64::from(is_bare);
                self.reported.insert(task, entered);
            }
            reader.keep_up(step, queue);
        }
        Ok(())
    }

    /// The calls to report, with their entry times.
    fn find(
        &mut self,
        probe: &Probe,
        occasion: Occasion,
        cutoff: Time,
    ) -> Result<Vec<(TaskKey, u64)>> {
        let room = FxHashMap::with_capacity_and_hasher(self.reported.len(), FxBuildHasher);
        let (earlier, mut due) = (std::mem::replace(&mut self.reported, room), Vec::new());
        self.threads = 0;
        probe.for_each_thread(|task, thread| {
            self.threads += 1;
            let thread = &*unpacked(thread);
            let call = &thread.call;
            let Some(abi) = Abi::from_wire(call.abi as u8) else { return };
            let is_own = thread.flags & Thread::LAUNCHING != 0;
            let is_of_unknown_age = matches!(occasion, Occasion::End | Occasion::Lead)
                && call.flags & Call::BEFORE_ATTACH != 0;
            if thread.phase != phase::IN_CALL
                || (call.entered > cutoff.0 && !is_of_unknown_age)
                || !self.selection.calls.contains(abi, call.number)
                || (occasion == Occasion::Lead && !is_lead(thread, abi, self.is_of_command))
                || (is_own && !syscall::lookup(abi, call.number).is_some_and(|row| row.is_exec()))
            {
                return;
            }
            if earlier.get(&task) == Some(&call.entered)
                && matches!(occasion, Occasion::Entry | Occasion::Stuck | Occasion::Lead)
            {
                self.reported.insert(task, call.entered);
            } else {
                due.push((task, call.entered));
            }
        })?;
        Ok(due)
    }
}

/// A server's threads are in such calls all the time, and its requests tell which of them matter. Nothing
/// tells that of a command, or of what a peer was in as it came to be traced.
fn is_lead(thread: &Thread, abi: Abi, is_of_command: bool) -> bool {
    let is_midway =
        thread.flags & Thread::PEER != 0 && thread.call.flags & Call::BEFORE_ATTACH != 0;
    match call_kind(abi, thread.call.number) {
        CallKind::Locks => true,
        CallKind::AwaitsChild => is_midway,
        CallKind::Receives(_) | CallKind::Sends(_) | CallKind::Polls | CallKind::Selects => {
            is_midway || is_of_command
        }
        _ => false,
    }
}

/// The kernel side cannot unpack a call that began before the attach until it ends.
fn unpacked(thread: &Thread) -> Cow<'_, Thread> {
    let (mut thread, tid) = (Cow::Borrowed(thread), Tid(thread.tid));
    if thread.phase == phase::IN_CALL && thread.call.is_multiplexed() {
        thread.to_mut().call.unpack(|address, words, count| {
            snapshot::memory(tid, address.into(), words[..count].as_mut_bytes()) == Ok(4 * count)
        });
    }
    thread
}

/// None if the call ended meanwhile: what was read may then be another call's.
fn capture(
    probe: &Probe,
    selection: &Selection,
    (task, thread): (TaskKey, &Thread),
    is_bare: bool,
    occasion: Occasion,
    now: Time,
) -> Option<Vec<Vec<u8>>> {
    let (state, plans) = (&thread.call, probe.plans());
    let abi = Abi::from_wire(state.abi as u8)?;
    // No view will have more of it than its name and its age, so a recording gets no more either.
    let is_only_counted = selection.omits_unfinished();
    let is_bare = is_bare || (is_only_counted && !selection.is_by_files());
    let ranks = if is_bare { Ranks::default() } else { Ranks::of(thread, abi, plans) };
    let (tid, conversations) = (Tid(thread.tid), RefCell::default());
    let space = Blocked { probe, task, tid, is_bare, ranks, conversations };
    let call = (state.args, Outcome::Pending);
    let mut copies = Vec::new();
    let mut run = |start, phase| run_plan((plans.steps(), start), phase, call, &space, &mut copies);
    if state.flags & Call::BEFORE_ATTACH != 0 {
        run(plans.entry_for(abi, state.number, &state.args), Phase::Entry);
    }
    // An exec may already have put another image at these addresses.
    if !syscall::lookup(abi, state.number).is_some_and(|row| row.is_exec()) {
        run(plans.exit(abi, state.number), Phase::Exit);
    }
    let mut tail = state.args.as_bytes().to_vec();
    if !is_only_counted || !is_bare {
        tail.extend(thread.stash.get(..state.stash_len as usize)?);
    }
    push_piece(&mut tail, piece::kind::INSTRUCTION, Phase::Entry, state.instruction, &[]);
    tail.extend(space.conversations.take());
    let mut payloads = Vec::new();
    let is_stuck = matches!(occasion, Occasion::Stuck | Occasion::End);
    if is_stuck && selection.explain.is_some() {
        let inspection = probe.inspect(space.tid);
        let blocked = inspection.map(|it| it.blocked);
        stuck::add_pieces((thread, blocked.as_ref()), abi, &space, now, &mut tail);
        payloads.extend(inspection.and_then(|it| stuck::deep_sleep(it, now)));
        payloads
            .extend(inspection.iter().flat_map(|it| interpreted::frames(probe, it, &space, now)));
        payloads.extend(inspection.into_iter().flat_map(|it| stuck::stacks(it, &space, now)));
    } else if (is_stuck || occasion == Occasion::Unfinished)
        && deserves_stack(selection, abi, thread, now)
    {
        // A call that is not stuck takes its place in time at its entry, and its stack must come first.
        let time = if is_stuck { now } else { Time(state.entered - 1) };
        let inspection = probe.inspect(space.tid);
        payloads
            .extend(inspection.iter().flat_map(|it| interpreted::frames(probe, it, &space, time)));
        payloads.extend(inspection.into_iter().flat_map(|it| stuck::stacks(it, &space, time)));
    }
    probe.thread(task).filter(|later| {
        later.phase == phase::IN_CALL && unpacked(later).call.as_bytes() == state.as_bytes()
    })?;
    // These come last, because they alone can be more than a record holds.
    tail.extend(copies);
    let cut = if tail.len() > payload::MAX_TAIL { Call::CUT } else { 0 };
    tail.truncate(payload::MAX_TAIL);
    let mut header = payload::header(kind::CALL_PENDING, Pid(thread.pid), Tid(thread.tid), now);
    header.flags = state.flags
        | cut
        | match occasion {
            Occasion::Entry | Occasion::Attach => 0,
            Occasion::Unfinished => call_flag::AT_END,
            Occasion::Stuck => Call::STUCK,
            Occasion::Lead => call_flag::LEAD,
            Occasion::End => Call::STUCK | call_flag::AT_END,
        };
    let (entered, number, abi) = (state.entered, state.number, state.abi as u8);
    let call = Call { header, entered, number, abi, arg_count: 6, ..Call::default() };
    payloads.push(payload::single(&call, &tail));
    Some(payloads)
}

fn deserves_stack(selection: &Selection, abi: Abi, thread: &Thread, now: Time) -> bool {
    let so_far = Duration::from_nanos(now.since(Time(thread.call.entered)));
    let stacks = &selection.stacks;
    let is_named = stacks.calls.as_ref().is_some_and(|it| it.contains(abi, thread.call.number));
    !selection.omits_unfinished() && (is_named || stacks.slow.is_some_and(|slow| so_far >= slow))
}

/// The address space of a thread that is in a call.
struct Blocked<'a> {
    probe: &'a Probe,
    task: TaskKey,
    tid: Tid,
    /// No memory is to be read.
    is_bare: bool,
    ranks: Ranks,
    /// The pieces that came with the descriptions.
    conversations: RefCell<Vec<u8>>,
}

impl AddressSpace for Blocked<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        if self.is_bare { 0 } else { snapshot::memory(self.tid, address, buffer).unwrap_or(0) }
    }

    fn describe(&self, descriptor: i32) -> Option<Vec<u8>> {
        let pieces = self.probe.describe(self.task, descriptor, self.ranks.get(descriptor))?;
        let memory = Memory::new(&pieces);
        let (key, mut pieces) = (i64::from(descriptor) as u64, self.conversations.borrow_mut());
        let mut keep = |kind, body: &[u8]| push_piece(&mut pieces, kind, Phase::Exit, key, body);
        if let Some(conversation) = memory.conversation(descriptor) {
            keep(piece::kind::CONVERSATION, conversation.as_bytes());
        }
        if let Some(state) = memory.tcp_state(descriptor) {
            keep(piece::kind::TCP_STATE, state.as_bytes());
        }
        let in_phase = |phase| memory.description(phase, descriptor);
        in_phase(Phase::Exit).or_else(|| in_phase(Phase::Entry)).map(<[u8]>::to_vec)
    }
}
