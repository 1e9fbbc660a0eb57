//! Sends the kernel side's totals: a process's soon after it has ended, which frees their room, and
//! the others at the end of the trace.

use anyhow::Result;
use rustc_hash::FxHashSet;
use tracer_ebpf::item::kind;
use tracer_ebpf::why::{Total, TotalKey, Totals};

use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, LAST_TOTAL};
use crate::source::live::queue::Sender;
use crate::source::probe::Probe;

pub fn send_all(probe: &Probe, queue: &Sender, are_short: bool, now: Time) -> Result<()> {
    let flags = if are_short { Totals::SHORT } else { 0 };
    probe.for_each_total(|&key, &total| send(queue, flags, (key, total), now))
}

/// Takes the totals of the short spans of the processes that are no longer traced out of the table.
pub fn take_ended(probe: &mut Probe, queue: &Sender, now: Time) -> Result<()> {
    let mut ended = FxHashSet::default();
    probe.for_each_total(|key, _| _ = ended.insert(key.pid))?;
    probe.for_each_thread(|_, thread| _ = ended.remove(&thread.pid))?;
    if ended.is_empty() {
        return Ok(());
    }
    // They are read again, since only now is it known that they have stopped changing.
    let mut rows = Vec::new();
    probe.for_each_total(|&key, &total| {
        rows.extend(ended.contains(&key.pid).then_some((key, total)))
    })?;
    rows.sort_unstable_by_key(|(key, _)| key.pid);
    for process in rows.chunk_by(|(a, _), (b, _)| a.pid == b.pid) {
        for (index, &row) in process.iter().enumerate() {
            probe.remove_total(row.0)?;
            let last = if index + 1 == process.len() { LAST_TOTAL } else { 0 };
            send(queue, Totals::SHORT | last, row, now);
        }
    }
    Ok(())
}

fn send(queue: &Sender, flags: u32, (key, total): (TotalKey, Total), now: Time) {
    let mut header = payload::header(kind::TOTALS, Pid(0), Tid(0), now);
    header.flags = flags;
    queue.send_payload(now, &payload::single(&Totals { header, key, total }, &[]));
}
