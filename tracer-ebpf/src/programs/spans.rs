//! Cuts a thread's time into spans at each entry and exit, and reports the long gaps between calls.

use tracer_ebpf::at_most;
use tracer_ebpf::item::kind;
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece;
use tracer_ebpf::state::{Thread, Watch};
use tracer_ebpf::why::{Circumstances, Gap, TotalKey, off_cpu};

use crate::conversations::unanswered_request;
use crate::descriptor::describe_file;
use crate::kernel::{Kernel, Task, present};
use crate::maps::setting;
use crate::output::{Context, Single, header};
use crate::pieces::Pieces;
use crate::{short_waits, totals, words};

#[inline(always)]
fn switches(task: Task) -> u64 {
    task.get::<u64>(Field::TaskVoluntarySwitches) + task.get::<u64>(Field::TaskForcedSwitches)
}

#[inline(always)]
fn delayed(task: Task) -> u64 {
    if present(Field::TaskRunDelay) { task.get(Field::TaskRunDelay) } else { 0 }
}

#[inline(always)]
pub fn open_accounts(watch: &mut Watch, task: Task) {
    (watch.ran, watch.delayed, watch.switches) =
        (task.get(Field::TaskRunTime), delayed(task), switches(task));
}

/// Makes the split of the running thread's span final. A kernel may skip the programs on some of the
/// scheduler's events, and a sleep would then pass for work. The scheduler's own counts tell, and its
/// accounts, which are right to within a tick, then take the place of ours.
#[inline(always)]
pub fn settle(watch: &mut Watch, task: Task, time: u64) {
    if watch.switches == switches(task) && watch.off_since == 0 && watch.flags & Watch::UNSURE == 0
    {
        return;
    }
    let (duration, parts) = (time.saturating_sub(watch.since), &mut watch.split.off_cpu);
    if present(Field::TaskRunDelay) {
        parts[off_cpu::RUNQUEUE as usize] = delayed(task).wrapping_sub(watch.delayed).min(duration);
    }
    let ran = task.get::<u64>(Field::TaskRunTime).wrapping_sub(watch.ran);
    let unexplained = duration.saturating_sub(ran + parts[0] + parts[1] + parts[2] + parts[3]);
    let is_known = watch.flags & Watch::SWITCHED != 0 && watch.off_kind != off_cpu::RUNQUEUE;
    parts[at_most(
        if is_known { watch.off_kind } else { off_cpu::SLEEPING } as usize,
        off_cpu::COUNT - 1,
    )] += unexplained;
    (watch.off_since, watch.flags) = (0, watch.flags | Watch::SWITCHED);
}

#[inline(always)]
pub fn begin(watch: &mut Watch, task: Task, time: u64) {
    watch.since = time;
    open_accounts(watch, task);
    if watch.flags != 0 {
        words::clear(&mut watch.split);
        words::clear(&mut watch.longest_wait);
        words::clear(&mut watch.longest_sleep);
        (watch.flags, watch.ready, watch.waker, watch.lock) = (0, 0, 0, 0);
    }
}

/// Begins the first span of a thread that has no CPU.
#[inline(always)]
pub fn begin_off_cpu(watch: &mut Watch, kind: u32, time: u64) {
    (watch.since, watch.off_since, watch.off_kind, watch.flags) =
        (time, time, kind, Watch::SWITCHED);
}

/// Ends the gap that a thread is in, and begins a span.
#[inline(always)]
pub fn end_gap(context: Context, thread: &mut Thread, task: Task, time: u64) {
    settle(&mut thread.watch, task, time);
    let duration = time.saturating_sub(thread.watch.since);
    // A short gap in which the thread kept its CPU is the program at work, and is not added up.
    if (duration >= setting!(slow_ns) || thread.watch.flags != 0)
        && thread.flags & Thread::LAUNCHING == 0
    {
        report_gap(context, thread, time, duration);
        if duration < setting!(slow_ns) {
            short_waits::report(context, thread, None, time);
        }
    }
    begin(&mut thread.watch, task, time);
}

#[inline(always)]
pub fn begin_woken(watch: &mut Watch, task: Task, time: u64) {
    begin(watch, task, time);
    begin_off_cpu(watch, off_cpu::SLEEPING, time);
}

#[inline(always)]
pub fn end_gap_at_wake(context: Context, thread: &mut Thread, task: Task, time: u64) {
    let watch = &mut thread.watch;
    watch.split.off_cpu[watch.off_kind as usize % off_cpu::COUNT] +=
        time.saturating_sub(watch.off_since);
    send_gap(context, thread, 0, time);
    begin_woken(&mut thread.watch, task, time);
}

#[inline(never)]
fn report_gap(context: Context, thread: &Thread, time: u64, duration: u64) {
    let is_long = duration >= setting!(slow_ns);
    if is_long || totals::add_short(thread, (TotalKey::GAPS, 0), duration, false) {
        send_gap(context, thread, if is_long { 0 } else { Gap::SAMPLED }, time);
    }
}

#[inline(always)]
fn send_gap(context: Context, thread: &Thread, flags: u32, time: u64) {
    let header = header::<Gap>(kind::GAP, flags, thread, time);
    let Watch { since, split, .. } = thread.watch;
    Single::new(Gap { header, since, split }).send(context, time);
}

/// Appends the pieces that explain the current thread's call.
#[inline(always)]
pub fn append_circumstances(pieces: Pieces, thread: &Thread, stack_pointer: u64) {
    let flags = Circumstances::flags_of(thread.call.args[0], stack_pointer);
    let (request_at, watch) = (unanswered_request(thread), &thread.watch);
    let ready = watch.ready as i32 - 1;
    let body = Circumstances { split: watch.split, request_at, retry: watch.retry, ready, flags };
    pieces.0.phase.set(piece::phase::EXIT.into());
    pieces.append(piece::kind::CIRCUMSTANCES, 0, body);
    if ready >= 0 {
        pieces.0.task.set(Kernel::current_task().0);
        describe_file(pieces.0.index.get(), ready);
    }
}
