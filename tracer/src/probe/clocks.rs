//! The `cpu-clock` events on whose ticks a program looks for threads that are in a long span.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;

use crate::perf::{Attr, AttrFlags};
use crate::sys::perf_event;

const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_PERIOD: Duration = Duration::from_millis(10);

/// The events tick until they are dropped. They have no ring: the program sends what it keeps.
pub fn start(cpus: &[u32], threshold: Duration, program: BorrowedFd<'_>) -> Result<Vec<OwnedFd>> {
    // A tick falls in the second half of any span that reaches the threshold. The period is odd so
    // that it does not keep step with a program's own.
    let period = threshold.mul_f64(0.413).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
    let attr = Attr {
        kind: abi::PERF_TYPE_SOFTWARE,
        config: abi::PERF_COUNT_SW_CPU_CLOCK.into(),
        sample_period: period.as_nanos() as u64,
        flags: AttrFlags::DISABLED | AttrFlags::EXCLUDE_IDLE,
        ..Attr::default()
    };
    let start = |&cpu: &u32| {
        let event = perf_event::open(&attr.to_bytes(), None, cpu)?;
        perf_event::set_program(event.as_fd(), program)?;
        perf_event::enable(event.as_fd()).map(|()| event)
    };
    cpus.iter().map(start).collect::<Result<_, _>>().context("cannot start a cpu-clock event")
}
