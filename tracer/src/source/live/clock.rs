//! The clock of all records: the kernel's own `CLOCK_MONOTONIC`.
//!
//! eBPF programs and perf events ignore time namespaces, and `clock_gettime` does not. So user space
//! takes the offset of its namespace off each reading.

use std::sync::atomic::{AtomicI64, Ordering};

use rustix::time::{ClockId, clock_gettime};

use crate::base::ids::Time;

/// A process that has threads can never change its time namespace.
static OFFSET_NS: AtomicI64 = AtomicI64::new(0);

pub fn set_offset(nanoseconds: i64) {
    OFFSET_NS.store(nanoseconds, Ordering::Relaxed);
}

/// In a time namespace, this is right only after [`set_offset`].
pub fn now() -> Time {
    let time = clock_gettime(ClockId::Monotonic);
    let in_namespace = time.tv_sec * 1_000_000_000 + time.tv_nsec;
    Time((in_namespace - OFFSET_NS.load(Ordering::Relaxed)) as u64)
}
