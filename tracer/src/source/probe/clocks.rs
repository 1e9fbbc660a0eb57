//! The `cpu-clock` events on whose ticks a program looks for threads that are in a long span.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;

use crate::base::sys::perf_event;
use crate::format::perf::{Attr, AttrFlags};

const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_PERIOD: Duration = Duration::from_millis(10);

/// A thread in short spans is sampled about this often, and less often for each so many CPUs.
const SAMPLE_PERIOD: Duration = Duration::from_millis(12);
const CPUS_AT_FULL_RATE: usize = 8;

/// A tick falls in the second half of any span that reaches the threshold. The period is odd so that it
/// does not keep step with a program's own.
fn period(threshold: Duration) -> Duration {
    threshold.min(Duration::from_secs(1)).mul_f64(0.413).clamp(SHORTEST_PERIOD, LONGEST_PERIOD)
}

/// How many ticks lie between two samples of short spans, and how long that is.
pub fn sampling(threshold: Duration) -> (u32, Duration) {
    let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len());
    let wanted = SAMPLE_PERIOD * cpus.div_ceil(CPUS_AT_FULL_RATE) as u32;
    let ticks = wanted.as_nanos().div_ceil(period(threshold).as_nanos()) as u32;
    (ticks, period(threshold) * ticks)
}

/// The events tick until they are dropped. They have no ring: the program sends what it keeps.
pub struct Clocks {
    attr: Attr,
    by_cpu: BTreeMap<u32, OwnedFd>,
}

impl Clocks {
    pub fn new(threshold: Duration) -> Self {
        let period = period(threshold);
        let attr = Attr {
            kind: abi::PERF_TYPE_SOFTWARE,
            config: abi::PERF_COUNT_SW_CPU_CLOCK.into(),
            sample_period: period.as_nanos() as u64,
            flags: AttrFlags::DISABLED | AttrFlags::EXCLUDE_IDLE,
            ..Attr::default()
        };
        Self { attr, by_cpu: BTreeMap::new() }
    }

    /// Replaces the CPU's clock, if it had one. One that has just gone offline gets none.
    pub fn start(&mut self, cpu: u32, program: BorrowedFd<'_>) -> Result<()> {
        let started = perf_event::open(&self.attr.to_bytes(), None, cpu).and_then(|event| {
            perf_event::set_program(event.as_fd(), program)?;
            perf_event::enable(event.as_fd()).map(|()| event)
        });
        match started {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
            _ => _ = self.by_cpu.insert(cpu, started.context("cannot start a cpu-clock event")?),
        }
        Ok(())
    }
}
