//! Cuts a thread's time into spans at each entry and exit, and reports the long gaps between calls.

use tracer_ebpf::item::kind;
use tracer_ebpf::piece;
use tracer_ebpf::state::{Thread, Watch};
use tracer_ebpf::why::{Circumstances, Gap, Split, TotalKey};

use crate::conversations::unanswered_request;
use crate::copy::Pieces;
use crate::descriptor::describe_file;
use crate::kernel::Kernel;
use crate::maps::setting;
use crate::output::{Context, Single, header};
use crate::totals;

#[inline(always)]
pub fn begin(watch: &mut Watch, time: u64) {
    watch.since = time;
    if watch.flags != 0 {
        watch.split = Split::default();
        (watch.flags, watch.ready, watch.longest_wait, watch.longest_sleep) = (0, 0, 0, 0);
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
pub fn end_gap(context: Context, thread: &mut Thread, time: u64) {
    let duration = time.saturating_sub(thread.watch.since);
    // A short gap in which the thread kept its CPU is the program at work, and is not added up.
    if (duration >= setting!(slow_ns) || thread.watch.flags != 0)
        && thread.flags & Thread::LAUNCHING == 0
    {
        report_gap(context, thread, time, duration);
    }
    begin(&mut thread.watch, time);
}

#[inline(never)]
fn report_gap(context: Context, thread: &Thread, time: u64, duration: u64) {
    let is_long = duration >= setting!(slow_ns);
    if is_long || totals::add_short(thread, (TotalKey::GAPS, 0), duration) {
        let header = header::<Gap>(kind::GAP, if is_long { 0 } else { Gap::SAMPLED }, thread, time);
        let Watch { since, split, .. } = thread.watch;
        Single::new(Gap { header, since, split }).send(context, time);
    }
}

/// Appends the pieces that explain the current thread's call.
#[inline(always)]
pub fn append_circumstances(pieces: Pieces, thread: &Thread) {
    let (request_at, watch) = (unanswered_request(thread), &thread.watch);
    let ready = watch.ready as i32 - 1;
    let body =
        Circumstances { split: watch.split, request_at, retry: watch.retry, ready, reserved: 0 };
    pieces.0.phase.set(piece::phase::EXIT.into());
    pieces.append(piece::kind::CIRCUMSTANCES, 0, body);
    if ready >= 0 {
        pieces.0.task.set(Kernel::current_task().0);
        describe_file(pieces.0.index.get(), ready);
    }
}
