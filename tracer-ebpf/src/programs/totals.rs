//! Adds calls up in the kernel, where user space needs no more than their totals.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::item::Call;
use tracer_ebpf::settings::Settings;
use tracer_ebpf::state::{CallState, Thread, Watch};
use tracer_ebpf::why::{Total, TotalKey, bucket_of, off_cpu};

use crate::kernel::{atomic_add, cpu};
use crate::maps::{setting, shared, switched_on};

/// A short span is sent as a sample each time that its kind has taken this many thresholds more, so
/// the samples fall where the time goes.
pub const THRESHOLDS_PER_SAMPLE: u64 = 4;

/// The loader sets the number of entries.
#[map]
static TOTALS: HashMap<TotalKey, Total> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

static NOTHING: Total = Total {
    calls: 0,
    errors: 0,
    total_ns: 0,
    min_ns: u64::MAX,
    max_ns: 0,
    off_cpu: [0; off_cpu::COUNT],
    sampled_at_ns: 0,
};

/// None if the table has no room.
#[inline(always)]
fn add(key: &TotalKey, duration: u64) -> Option<&'static mut Total> {
    let total = TOTALS.get_ptr_mut(key).or_else(|| {
        let nothing = &NOTHING;
        TOTALS.insert(key, nothing, BPF_NOEXIST.into()).ok()?;
        TOTALS.get_ptr_mut(key)
    })?;
    // SAFETY: a removed entry is freed only after this program has returned, and only one program on
    // one CPU changes it.
    let total = unsafe { &mut *total };
    total.calls += 1;
    total.total_ns += duration;
    Some(total)
}

/// Counts a call that was selected. Returns false if it must be sent after all.
#[inline(never)]
pub fn count(call: &CallState, has_failed: bool, duration: u64) -> bool {
    let is_timed = call.flags & (Call::NO_ENTRY | Call::BEFORE_ATTACH) == 0;
    let bucket = match is_timed {
        true if switched_on(Settings::HISTOGRAM) => bucket_of(duration),
        true => 0,
        false => TotalKey::UNTIMED,
    };
    let key = TotalKey { pid: 0, number: call.number, cpu: cpu(), abi: call.abi as u16, bucket };
    let Some(total) = add(&key, if is_timed { duration } else { 0 }) else { return false };
    total.errors += u64::from(has_failed);
    (total.min_ns, total.max_ns) = (total.min_ns.min(duration), total.max_ns.max(duration));
    true
}

/// Adds up a span that is under the threshold. Returns whether to send it as a sample.
#[inline(always)]
pub fn add_short(
    thread: &Thread,
    (number, abi): (u32, u32),
    duration: u64,
    has_failed: bool,
) -> bool {
    let (watch, pid) = (&thread.watch, thread.pid);
    let bucket = u16::from(watch.split.off_cpu[off_cpu::SLEEPING as usize] != 0);
    let Some(total) = add(&TotalKey { pid, number, cpu: cpu(), abi: abi as u16, bucket }, duration)
    else {
        shared().map(|shared| atomic_add(&raw mut shared.totals_missed, 1));
        return false;
    };
    total.errors += u64::from(has_failed);
    if watch.flags != 0 {
        total.off_cpu.iter_mut().zip(watch.split.off_cpu).for_each(|(sum, part)| *sum += part);
    }
    is_due_for_sample(total) || watch.flags & Watch::SAMPLED != 0
}

#[inline(always)]
fn is_due_for_sample(total: &mut Total) -> bool {
    // The first samples come early, so that a total which matters has several whatever the CPUs.
    let usual = THRESHOLDS_PER_SAMPLE * setting!(slow_ns);
    let period = if total.sampled_at_ns < usual { setting!(slow_ns) } else { usual };
    let is_due = total.total_ns - total.sampled_at_ns >= period;
    if is_due {
        total.sampled_at_ns = total.total_ns;
    }
    is_due
}

/// Adds up an operation of an io_uring on a file, whatever its duration. Returns whether to send it as a sample.
#[inline(always)]
pub fn add_operation(Thread { pid, call, .. }: &Thread, duration: u64) -> bool {
    let (pid, number, abi) = (*pid, call.number, call.abi as u16);
    add(&TotalKey { pid, number, cpu: cpu(), abi, bucket: 0 }, duration)
        .is_some_and(is_due_for_sample)
}
