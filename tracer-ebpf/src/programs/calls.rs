//! Times and filters each call of a traced thread, and sends those that the selection wants.
//!
//! An entry and an exit are paired by thread, never by number: `execveat` exits as `execve`, and
//! `rt_sigreturn` with no number at all. Inputs are read at the entry, and the rest at the exit,
//! when the verdict is in.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::item::{Call, Stack, abi, kind};
use tracer_ebpf::multiplexed::wire_number;
use tracer_ebpf::piece;
use tracer_ebpf::plan::{BYTE_BUDGET, Machine};
use tracer_ebpf::settings::{Rule, Settings, status};
use tracer_ebpf::state::{Thread, phase};

use crate::arch::publish;
use crate::batch::Batch;
use crate::copy::{Writer, unpack};
use crate::descriptor::describe_arguments;
use crate::frame_requests::{AFTER_CALL, pass_on};
use crate::kernel::{Task, load, now};
use crate::mapped_inputs::append_mapped_inputs;
use crate::maps::{is_marked, rule_of, setting, switched_on, traced};
use crate::network::note_network;
use crate::output::{Context, Single, count_loss, header};
use crate::pieces::Pieces;
use crate::selection::{
    has_stack_by_outcome, is_nth_for_stack, is_shown, is_wanted_error, status_of,
};
use crate::signals::was_killed;
use crate::stacks::send_with_stack;
use crate::{context, inputs, membership, retries, reuse, short_waits, spans, totals, turns};

/// The program on the exits. It also copies inputs, and sends the few calls and stacks that cannot wait
/// for an exit, so that the code for that is verified only once.
#[map]
static EXITS: ProgramArray = ProgramArray::with_max_entries(1, 0);

/// A traced thread at one of the two tracepoints.
///
/// The verifier's time grows with a program's code, dead or not. So there are three builds: without
/// `STACKS`, with them, and the `FULL` one, which can also describe descriptors, explain, keep context
/// and trace widely. The first two have the same entry.
struct Stop<'a, const STACKS: bool, const FULL: bool> {
    context: Context,
    task: Task,
    thread: &'a mut Thread,
}

#[raw_tracepoint]
fn sys_enter(context: RawTracePointContext) -> u32 {
    Stop::<true, false>::at_entry(&context)
}

#[raw_tracepoint]
fn sys_exit(context: RawTracePointContext) -> u32 {
    Stop::<false, false>::at_exit(&context)
}

#[raw_tracepoint]
fn stack_sys_exit(context: RawTracePointContext) -> u32 {
    Stop::<true, false>::at_exit(&context)
}

#[raw_tracepoint]
fn full_sys_enter(context: RawTracePointContext) -> u32 {
    Stop::<true, true>::at_entry(&context)
}

#[raw_tracepoint]
fn full_sys_exit(context: RawTracePointContext) -> u32 {
    Stop::<true, true>::at_exit(&context)
}

impl<const STACKS: bool, const FULL: bool> Stop<'_, STACKS, FULL> {
    #[inline(always)]
    fn of(context: &RawTracePointContext, task: Task) -> Option<Self> {
        let thread = traced(task)?;
        Some(Self { context: Context(context.as_ptr()), task, thread })
    }

    #[inline(always)]
    fn at_entry(context: &RawTracePointContext) -> u32 {
        let task = Task::current();
        if FULL && switched_on(Settings::WIDE) {
            membership::review(Context(context.as_ptr()), task);
        }
        if let Some(mut stop) = Self::of(context, task) {
            stop.begin_call(0);
            stop.enter();
            if stop.is_handed_over() || load(&stop.thread.entry_plan) != 0 {
                pass_on(stop.context, &EXITS);
                stop.thread.flags &= !Thread::HANDED_OVER;
                stop.thread.entry_plan = 0;
            }
        } else if Self::describes() && !switched_on(Settings::FOLLOW) && is_marked(task) {
            reuse::note_closing_by_sibling();
        }
        0
    }

    #[inline(always)]
    fn at_exit(context: &RawTracePointContext) -> u32 {
        let task = Task::current();
        let Some(mut stop) = Self::of(context, task) else { return 0 };
        if stop.thread.entry_plan != 0 {
            stop.copy_inputs();
            publish(&raw mut stop.thread.phase, phase::IN_CALL);
            if !stop.is_handed_over() {
                return 0;
            }
        }
        let has_no_entry = stop.thread.phase == phase::BETWEEN_CALLS
            && !stop.is_handed_over()
            && task.own_registers().number() >= 0;
        if has_no_entry {
            stop.begin_call(Call::NO_ENTRY);
        }
        if has_no_entry || stop.thread.phase == phase::IN_CALL || stop.is_handed_over() {
            stop.exit(abi::result(stop.thread.call.abi as u8, context.arg(1)));
        }
        if stop.is_handed_over() {
            stop.thread.flags &= !Thread::HANDED_OVER;
        } else {
            // Only now: user space takes a call that is neither in progress nor in a batch to be over.
            publish(&raw mut stop.thread.phase, phase::BETWEEN_CALLS);
        }
        if Self::takes_stacks() && stop.thread.call.flags & Call::STACK_SENT != 0 {
            pass_on(stop.context, &AFTER_CALL);
        }
        0
    }

    #[inline(always)]
    fn hand_over_if(&mut self, is_due: bool) {
        if is_due {
            self.thread.flags |= Thread::HANDED_OVER;
        }
    }

    /// It is read anew each time, or the verifier would check all between for both answers.
    #[inline(always)]
    fn is_handed_over(&self) -> bool {
        load(&self.thread.flags) & Thread::HANDED_OVER != 0
    }

    #[inline(always)]
    fn takes_stacks() -> bool {
        STACKS && setting!(stack_streams) != 0
    }

    #[inline(always)]
    fn explains() -> bool {
        FULL && switched_on(Settings::WHY)
    }

    #[inline(always)]
    fn describes() -> bool {
        FULL && switched_on(Settings::DESCRIPTORS)
    }

    #[inline(always)]
    fn keeps_context() -> bool {
        FULL && context::is_wanted()
    }

    #[inline(always)]
    fn begin_call(&mut self, flags: u32) {
        let (call, registers) = (&mut self.thread.call, self.task.own_registers());
        registers.read_call(self.task, call);
        call.number = wire_number(call.abi, registers.number() as u32);
        (call.flags, call.stash_len) = (flags, 0);
    }

    /// Whether the call may be shown.
    #[inline(always)]
    fn selects(&self, rule: Rule) -> bool {
        let launching = self.thread.flags & Thread::LAUNCHING != 0;
        let wanted = Rule::SELECTED | if launching { Rule::EXEC } else { 0 };
        rule.flags & wanted == wanted
    }

    /// The call's rule and the time, if there is anything to do for it.
    #[inline(always)]
    fn consider(&mut self) -> Option<(Rule, u64)> {
        // At the exit too, for a call that began before the attach.
        if self.thread.call.is_multiplexed() {
            unpack();
        }
        let rule = rule_of(&self.thread.call)?;
        (Self::explains() || self.selects(rule)).then(|| (rule, now()))
    }

    /// What is to be copied or sent now is left to the program on the exits.
    #[inline(always)]
    fn enter(&mut self) {
        if Self::describes()
            && let Some(rule) = rule_of(&self.thread.call)
        {
            reuse::note_closing(&self.thread.call, rule);
        }
        if let Some((rule, time)) = self.consider() {
            self.start_call(rule, time);
            if Self::explains() {
                turns::at_entry(self.context, self.thread, rule, time);
            }
            if self.selects(rule) {
                if rule.flags & Rule::NEVER_RETURNS != 0 {
                    self.thread.call.flags = Call::NO_RETURN;
                    let is_sent = is_shown(status::UNFINISHED, 0) && !switched_on(Settings::COUNT);
                    return self.hand_over_if(is_sent);
                }
                // An exec that succeeds has destroyed its stack by the exit. It gets one here, unless
                // that would be for a verdict that is not in yet.
                let wants_stack = Self::takes_stacks()
                    && is_shown(status::SUCCESSFUL, 0)
                    && rule.flags & (Rule::EXEC | Rule::STACK) == Rule::EXEC | Rule::STACK;
                self.hand_over_if(wants_stack);
                self.thread.entry_plan = inputs::entry_plan(rule, &self.thread.call.args).into();
                if self.thread.entry_plan != 0 {
                    return;
                }
            }
        }
        publish(&raw mut self.thread.phase, phase::IN_CALL);
    }

    /// Runs the plan that the entry has left.
    #[inline(always)]
    fn copy_inputs(&mut self) {
        let thread = &mut *self.thread;
        let plan = core::mem::take(&mut thread.entry_plan) as u16;
        let Some(rule) = rule_of(&thread.call) else { return };
        let Some(batch) = Batch::acquire() else { return };
        // A call that has only inputs need not be read again, unless one of them proves not to be resident.
        if rule.entry_plan == 0 && plan == rule.exit_plan {
            thread.call.flags |= Call::COPIED;
        }
        let writer = Writer::begin(batch, self.context, thread, rule);
        writer.set_stack_pointer(self.task.own_registers().stack_pointer());
        if !writer.run::<FULL>((plan, piece::phase::ENTRY), BYTE_BUDGET, thread, Machine::NO_RESULT)
        {
            thread.call.flags |= Call::CUT;
        }
        thread.flags &= !Thread::ENTRY_FAULTED;
        thread.flags |= batch.faulted.get() * Thread::ENTRY_FAULTED;
        thread.call.flags &= !(batch.faulted.get() * Call::COPIED);
        writer.end_entry(thread);
        batch.release(self.context);
    }

    #[inline(always)]
    fn start_call(&mut self, rule: Rule, time: u64) {
        self.thread.call.entered = time;
        if Self::describes() {
            reuse::note_arguments(self.thread, self.task, rule);
        }
        if Self::explains() {
            let is_long = time.saturating_sub(self.thread.watch.since) >= setting!(slow_ns);
            if Self::keeps_context()
                && is_long
                && switched_on(Settings::WORK)
                && let Some(batch) = Batch::acquire()
            {
                context::send(batch, self.context, self.thread);
                batch.release(self.context);
            }
            spans::end_gap(self.context, self.thread, self.task, time);
        }
    }

    #[inline(always)]
    fn exit(&mut self, mut result: i64) {
        let Some((rule, mut time)) = self.consider() else { return };
        let status = if self.is_handed_over() {
            (result, time) = (0, self.thread.call.entered);
            Some(status::UNFINISHED)
        } else {
            self.end_call(rule, result, time)
        };
        if let Some(status) = status {
            self.send(rule, status, result, time);
        }
        if Self::explains() && !self.is_handed_over() {
            if time.wrapping_sub(self.thread.call.entered) < setting!(slow_ns) {
                short_waits::report(self.context, self.thread, Some(result), time);
            }
            turns::at_exit(self.context, self.thread, rule, result, time);
            spans::begin(&mut self.thread.watch, self.task, time);
        }
    }

    /// Adds the call up or drops it, or else returns its status: it is to be sent, or kept as context.
    #[inline(always)]
    fn end_call(&mut self, rule: Rule, result: i64, time: u64) -> Option<u32> {
        if self.thread.call.flags & Call::NO_ENTRY != 0 {
            self.start_call(rule, time);
        }
        if Self::explains() {
            spans::settle(&mut self.thread.watch, self.task, time);
        }
        let Thread { watch, call, .. } = &mut *self.thread;
        let is_attempt = Self::explains() && retries::follow(watch, call, rule, result, time);
        let is_check = Self::explains() && retries::is_check(self.thread, rule, time);
        if !self.selects(rule) {
            return None;
        }
        let status = if was_killed(self.task) {
            self.thread.call.flags |= Call::NO_RETURN;
            status::UNFINISHED
        } else {
            status_of(result)
        };
        let duration = time.wrapping_sub(self.thread.call.entered);
        let mut purpose =
            (u32::from(is_attempt) * Call::RETRY) | (u32::from(is_check) * Call::CHECK);
        if is_shown(status, duration) && (status != status::FAILED || is_wanted_error(result)) {
            if switched_on(Settings::COUNT)
                && (status == status::UNFINISHED
                    || totals::count(&self.thread.call, status == status::FAILED, duration))
            {
                return None;
            }
        } else {
            let call = (self.thread.call.number, self.thread.call.abi);
            if Self::explains()
                && duration < setting!(slow_ns)
                && !turns::is_routine(self.thread, rule)
                && totals::add_short(self.thread, call, duration, status == status::FAILED)
            {
                purpose |= Call::SAMPLED;
            }
            if purpose == 0 && !Self::keeps_context() {
                return None;
            }
            purpose |= Call::UNSELECTED;
        }
        self.thread.call.flags |= purpose;
        Some(status)
    }

    #[inline(always)]
    fn send(&mut self, rule: Rule, status: u32, result: i64, time: u64) {
        let is_selected = self.thread.call.flags & Call::UNSELECTED == 0;
        let is_only_kept = Self::keeps_context()
            && !is_selected
            && self.thread.call.flags & (Call::SAMPLED | Call::RETRY | Call::CHECK) == 0;
        let replaced_image = rule.flags & Rule::EXEC != 0 && result == 0;
        let duration = time.wrapping_sub(self.thread.call.entered);
        if STACKS
            && !is_only_kept
            && (self.begins_exec(rule)
                || (deserves_stack(rule, status, duration) && !replaced_image))
        {
            self.take_stack(time);
        }
        if STACKS && self.begins_exec(rule) {
            return;
        }
        let Some(batch) = Batch::acquire() else {
            return count_loss(is_selected.into(), (!is_selected).into(), time);
        };
        if Self::keeps_context() && is_selected {
            context::send(batch, self.context, self.thread);
        }
        let writer = Writer::begin(batch, self.context, self.thread, rule);
        let (thread, mut flags) = (&*self.thread, self.thread.call.flags);
        writer.append_stash(thread);
        if Self::describes() && flags & (Call::BEFORE_ATTACH | Call::NO_ENTRY) != 0 {
            describe_arguments(batch, thread);
        }
        if switched_on(Settings::INSTRUCTIONS) {
            writer.append_instruction(thread.call.instruction);
        }
        if Self::explains() && !is_only_kept {
            spans::append_circumstances(
                Pieces(batch),
                thread,
                self.task.own_registers().stack_pointer(),
            );
        }
        if rule.exit_plan != 0 {
            note_network(batch.index.get());
        }
        if replaced_image {
            if thread.flags & Thread::ENTRY_FAULTED != 0 && !is_only_kept {
                writer.append_image(thread.flags & Thread::INTERPRETED == 0);
            }
        } else if rule.exit_plan != 0 && (flags & Call::COPIED == 0 || is_only_kept) {
            let budget = if is_only_kept { context::KEPT_BYTES as u32 } else { BYTE_BUDGET };
            if !writer.run::<FULL>((rule.exit_plan, piece::phase::EXIT), budget, thread, result)
                && !is_only_kept
            {
                flags |= Call::CUT;
            }
            if batch.faulted.get() != 0 && result < 0 && is_selected {
                flags |= append_mapped_inputs(batch.index.get(), rule.inputs.into()) as u32;
            }
        }
        writer.end_call(kind::CALL, flags, result, time);
        if Self::keeps_context() && !is_selected {
            context::keep(batch, self.thread);
        }
        if is_only_kept {
            batch.len.set(batch.item.get());
        } else {
            batch.count(is_selected, time);
        }
        batch.release(self.context);
    }

    #[inline(always)]
    fn begins_exec(&self, rule: Rule) -> bool {
        rule.flags & Rule::EXEC != 0 && self.is_handed_over()
    }

    #[inline(always)]
    fn take_stack(&mut self, time: u64) {
        let thread = &mut *self.thread;
        let taken = thread.call.flags & (Call::STACK_SENT | Call::STACK_LOST) != 0;
        if !Self::takes_stacks() || taken || thread.flags & Thread::LAUNCHING != 0 {
            return;
        }
        let header = header::<Stack>(kind::STACK, 0, thread, time);
        let payload = Single::new(Stack { header, entered: thread.call.entered });
        let sent =
            send_with_stack(self.context, self.task.own_registers().stack_pointer(), &payload);
        thread.call.flags |= if sent { Call::STACK_SENT } else { Call::STACK_LOST };
    }
}

#[inline(always)]
fn deserves_stack(rule: Rule, status: u32, duration: u64) -> bool {
    is_nth_for_stack() || rule.flags & Rule::STACK != 0 || has_stack_by_outcome(status, duration)
}
