//! Reports a span under the threshold in which a thread was off its CPU, and who woke it. The briefest
//! are added up, and the one that completes a sum is sent as a sample of it.

use tracer_ebpf::item::kind;
use tracer_ebpf::settings::{FAILURES, Rule, Settings};
use tracer_ebpf::state::Thread;
use tracer_ebpf::uring::IO_URING_ENTER;
use tracer_ebpf::why::{OperationWait, ShortWait, TotalKey, shortest_wait};

use crate::arch::ABI_64;
use crate::batch::Batch;
use crate::deep_sleeps::name_inode;
use crate::disks::has_just_asked;
use crate::kernel::Kernel;
use crate::maps::{rule_of, setting, switched_on};
use crate::output::{Context, count_loss, header};
use crate::words;

const SHORTEST_WAITS_PER_SUM: u64 = 10;

/// `result` is None for a gap.
#[inline(always)]
pub fn report(context: Context, thread: &mut Thread, result: Option<i64>, time: u64) {
    if thread.watch.flags != 0 && switched_on(Settings::WORK) {
        let number = if result.is_some() { thread.call.number } else { TotalKey::GAPS };
        send(context, thread, number, result.unwrap_or(0), time);
    }
}

#[inline(never)]
fn send(context: Context, thread: &mut Thread, number: u32, result: i64, time: u64) {
    let (watch, shortest) = (&mut thread.watch, shortest_wait(setting!(slow_ns)));
    let [sleeping, disk, stopped, runqueue] = watch.split.off_cpu;
    let waited = sleeping + disk + stopped + runqueue;
    if waited < shortest {
        watch.brief_waits += waited;
        if watch.brief_since == 0 {
            watch.brief_since = watch.since;
        }
        if watch.brief_waits < SHORTEST_WAITS_PER_SUM * shortest {
            return;
        }
    }
    let Some(batch) = Batch::acquire() else { return count_loss(0, 1, time) };
    let start = batch.len.get();
    // SAFETY: there is room for a piece of any length, and each field is written.
    let OperationWait { wait, name } = unsafe { &mut *batch.at::<OperationWait>(start) };
    let mut flags = if watch.split.throttled > runqueue / 2 { ShortWait::THROTTLED } else { 0 };
    if has_just_asked(watch) {
        flags |= ShortWait::AFTER_DISK_REQUEST;
    }
    (wait.since, wait.waker, wait.sum_ns) = (watch.since, watch.waker, 0);
    if waited < shortest {
        flags |= ShortWait::SUMMED;
        (wait.since, wait.waker) = (core::mem::take(&mut watch.brief_since), 0);
        wait.sum_ns = core::mem::take(&mut watch.brief_waits) as u32;
    }
    words::copy(&raw mut wait.off_cpu, &watch.split.off_cpu);
    wait.header = header::<ShortWait>(kind::SHORT_WAIT, flags, thread, time);
    wait.first_argument = thread.call.args[0];
    wait.result = result.clamp(FAILURES.start, 1) as i16;
    (wait.abi, wait.number) = (thread.call.abi as u16, number);
    let watch = &thread.watch;
    let polls = |rule: Rule| rule.flags & (Rule::EPOLLS | Rule::POLLS | Rule::SELECTS) != 0;
    let mut size = size_of::<ShortWait>();
    // Most of a brief wait is the time that waking takes.
    if watch.reaped_span == watch.since
        && (waited < shortest || u64::from(watch.reaped_ns) > (sleeping + disk) / 2)
        && (number == IO_URING_ENTER
            || (number != TotalKey::GAPS && rule_of(&thread.call).is_some_and(polls)))
    {
        (wait.abi, wait.number) = (ABI_64.into(), watch.reaped);
        *name = [0; _];
        if name_inode(Kernel(watch.reaped_inode), name) {
            wait.header = header::<OperationWait>(kind::SHORT_WAIT, flags, thread, time);
            size = size_of::<OperationWait>();
        }
    }
    batch.len.set(start + size as u32);
    batch.count(false, time);
    batch.release(context);
}
