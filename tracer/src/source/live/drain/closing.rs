//! What only the end of a trace can tell: the gaps that it cuts short, and what the tables missed.

use anyhow::Result;
use tracer_ebpf::item::kind;
use tracer_ebpf::state::{MAX_KEPT_CALLS, MAX_THREADS, MAX_TOTALS, Thread, phase};
use tracer_ebpf::why::Gap;

use super::stuck::split_until;
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload;
use crate::source::live::queue::Sender;
use crate::source::probe::Probe;

/// Sends the gaps that began by `cutoff`, and that the end of the trace cuts short.
pub fn send_unfinished_gaps(probe: &Probe, queue: &Sender, cutoff: Time, now: Time) -> Result<()> {
    probe.for_each_thread(|_, thread| {
        let since = thread.watch.since;
        if thread.phase != phase::IN_CALL
            && thread.flags & Thread::LAUNCHING == 0
            && since <= cutoff.0
        {
            let mut header = payload::header(kind::GAP, Pid(thread.pid), Tid(thread.tid), now);
            header.flags = Gap::UNFINISHED;
            let gap = Gap {
                header,
                since,
                split: split_until(
                    &thread.watch,
                    probe.inspect(Tid(thread.tid)).map(|it| it.blocked).as_ref(),
                    now,
                ),
            };
            queue.send_payload(now, &payload::single(&gap, &[]));
        }
    })
}

pub fn warnings(probe: &Probe, skipped: &[(&str, u64)], bare_calls: u64) -> Result<Vec<String>> {
    let shared = probe.shared()?;
    let full = |limit: u32| format!("the kernel's table holds {limit}, memory permitting");
    let missed = [
        (
            bare_calls,
            "calls in progress are shown without their memory and stacks: too many came at once"
                .to_owned(),
        ),
        (shared.threads_missed, format!("threads were not traced: {}", full(MAX_THREADS))),
        (shared.calls_missed, format!("calls of such threads are missing: {}", full(MAX_THREADS))),
        (shared.totals_missed, format!("short calls are in no total: {}", full(MAX_TOTALS))),
        (
            shared.context_missed,
            format!("calls were not kept as context: {}", full(MAX_KEPT_CALLS)),
        ),
        (
            shared.hot_missed,
            "stacks of running threads were lost: give a larger --buffer".to_owned(),
        ),
    ];
    let skipped = skipped.iter().map(|(program, count)| {
        format!(
            "the kernel skipped the program on {program} {count} times: that many events, of any \
             process, are missing and not counted as lost"
        )
    });
    let missed = missed
        .iter()
        .filter(|(count, _)| *count != 0)
        .map(|(count, what)| format!("{count} {what}"));
    Ok(skipped.chain(missed).collect())
}
