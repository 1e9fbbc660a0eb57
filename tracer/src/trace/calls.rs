//! Puts a call together from its item and what came ahead of it, and gives it as the event it is.

use anyhow::Result;
use tracer_ebpf::item::Call as Wire;

use super::event::{Call, Event, Thread, Timing};
use super::paths::Touch;
use super::tracker::Tracker;
use super::unfinished::Omission;
use super::{Observer, exec, paths, spans};
use crate::base::ids::Time;
use crate::format::payload::{Item, call_flag};
use crate::syscall;
use crate::syscall::capture::{Invocation, Memory, Outcome, Phase};
use crate::syscall::decode::is_restart;
use crate::syscall::selection::Announce;

const ERESTART_RESTARTBLOCK: i64 = -516;

/// The call as its own item has it.
#[inline]
pub(super) fn bare_call<'a>(item: &Item<'a>, thread: Thread) -> Option<Call<'a>> {
    let (raw, _) = item.parse::<Wire>()?;
    let invocation = Invocation::of_item(item)?;
    let Invocation { abi, number, outcome, .. } = invocation;
    let is_exit = || syscall::lookup(abi, number).is_some_and(|row| row.never_returns());
    let timing = if item.has(Wire::NO_ENTRY) || (outcome == Outcome::Never && is_exit()) {
        Timing::Unknown
    } else if item.has(Wire::BEFORE_ATTACH) {
        Timing::BeforeAttach
    } else {
        Timing::Exact
    };
    Some(Call {
        thread,
        entered: Time(raw.entered),
        exited: item.time(),
        timing,
        has_args: !item.has(Wire::NO_ARGS),
        cut: item.has(Wire::CUT),
        is_sampled: item.has(Wire::SAMPLED),
        is_check: item.has(Wire::CHECK),
        ..Call::of(invocation)
    })
}

impl Tracker {
    /// `is_entry` holds for any call that has not ended at this point of the timeline.
    pub(super) fn call(
        &mut self,
        item: &Item<'_>,
        is_entry: bool,
        to: &mut impl Observer,
    ) -> Result<()> {
        let state = self.threads.get(item.pid(), item.tid());
        if item.has(Wire::CONTEXT) {
            // Those of a call that was lost must not pile up.
            state
                .context
                .drain(..usize::from(state.context.len() == self.filter.context() as usize));
            state.context.push(item.as_bytes().to_vec());
            return Ok(());
        }
        let (joined, context);
        let Some(mut call) = bare_call(item, state.thread) else { return Ok(()) };
        let Invocation { abi, number, args, outcome, .. } = call.invocation;
        let is_selected = !item.has(Wire::UNSELECTED);
        let is_at_end = item.has(call_flag::AT_END);
        // Where entries are not shown, that is the only way for such a call to be seen.
        let is_stuck =
            item.has(Wire::STUCK) || (is_at_end && self.filter.announce == Some(Announce::Never));
        // A call that was reported while it was blocked has its entry twice.
        let is_first = state.last_entered < Some(call.entered);
        if is_entry && !is_first && !is_stuck && !is_at_end {
            return Ok(());
        }
        state.last_entered = Some(call.entered);
        let row = syscall::lookup(abi, number);
        if row.is_some_and(|row| row.name == "restart_syscall") {
            call.resumes = state.interrupted;
        } else if !is_entry {
            state.interrupted =
                (outcome == Outcome::Returned(ERESTART_RESTARTBLOCK)).then_some((abi, number));
        }
        if !state.context.is_empty() && !is_entry && is_selected {
            context = std::mem::take(&mut state.context);
            call.context.extend(
                context.iter().filter_map(|bytes| bare_call(&Item::first(bytes)?, call.thread)),
            );
        }

        let attachments = state.attachments(call.entered);
        let own_memory = call.invocation.memory.clone();
        // seccomp refuses a call before its entry is seen, and its memory is then as it was given.
        if item.has(Wire::NO_ENTRY) && outcome.errno().is_some_and(|errno| !is_restart(errno)) {
            attachments.add_pieces(&own_memory.as_entry());
        }
        if row.is_some_and(|row| row.is_exec()) || !attachments.pieces.is_empty() {
            let mut pieces = [&attachments.pieces, own_memory.as_bytes()].concat();
            exec::restore_inputs(abi, number, args, &mut pieces);
            joined = pieces;
            call.invocation.memory = Memory::new(&joined);
        }
        if !is_entry {
            attachments.pieces = Vec::new();
        } else if outcome == Outcome::Pending && is_first {
            if call.timing == Timing::BeforeAttach {
                attachments.add_pieces(&own_memory.pieces_of(Phase::Entry));
            }
            // Where the entry has not copied the inputs, this is the earliest sight of them.
            if row.is_some_and(|row| !row.has_late_argument(abi)) {
                attachments.add_pieces(&call.invocation.memory.as_entry());
            }
        }
        if !is_entry || is_stuck || is_at_end {
            let keeps_stack =
                (is_stuck && self.explains) || !is_selected || self.filter.keeps_stack(item);
            call.stack = attachments.stack.take_if(|_| keeps_stack);
            call.stack_lost = keeps_stack
                && call.stack.is_none()
                && item.has(Wire::STACK_SENT | Wire::STACK_LOST);
            call.why = self
                .explains
                .then(|| spans::explain(&mut self.evidence, &call, item.has(Wire::RETRY)))
                .flatten();
        }

        match paths::touches(&call.invocation, call.cut, &self.paths) {
            Touch::Yes => {}
            Touch::Unknown if !std::mem::replace(&mut self.has_noted_path_limit, true) => {
                return to.observe(&Event::Warning(&paths::limit_warning(
                    &call.invocation,
                    &self.paths,
                )));
            }
            Touch::No | Touch::Unknown => return Ok(()),
        }
        if let Some(unfinished) = self.unfinished.as_mut().filter(|_| is_at_end && !self.is_peer) {
            unfinished.add(&call);
            if unfinished.omission == Omission::ByStatus {
                return Ok(());
            }
        }
        if is_stuck {
            to.observe(&Event::Stuck { call: &call, is_first, is_last: is_at_end })
        } else if is_entry {
            if is_first {
                to.observe(&Event::Entered(&call))?;
            }
            if is_at_end { to.observe(&Event::Unfinished(&call)) } else { Ok(()) }
        } else if is_selected {
            self.count(&call);
            self.miss_operations(number, to)?;
            to.observe(&Event::Call(&call))
        } else {
            to.observe(&Event::ShortCall(&call))
        }
    }

    /// Gives the calls that the item's thread has sent as context, for a gap or for a socket's request.
    pub(super) fn give_context(
        &mut self,
        item: &Item<'_>,
        socket: Option<u32>,
        to: &mut impl Observer,
    ) -> Result<()> {
        let state = self.threads.get(item.pid(), item.tid());
        let (thread, items) = (state.thread, std::mem::take(&mut state.context));
        let calls = items.iter().filter_map(|bytes| bare_call(&Item::first(bytes)?, thread));
        let calls = Vec::from_iter(calls);
        if calls.is_empty() {
            Ok(())
        } else {
            to.observe(&Event::Context { calls: &calls, socket })
        }
    }

    #[inline]
    pub(super) fn count(&mut self, call: &Call<'_>) {
        if self.is_peer {
            return;
        }
        self.totals.calls += 1;
        if self.call_limit.is_some_and(|limit| self.totals.calls == limit.get()) {
            self.last_call = Some(call.exited);
        }
        self.totals.lost_stacks += u64::from(call.stack_lost);
    }
}
