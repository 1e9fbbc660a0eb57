//! The `cpu-clock` events on whose ticks a program looks for threads that are in a long span.

use std::time::Duration;

use perf_event_open_sys::bindings::PERF_COUNT_SW_CPU_CLOCK;

use super::software_events::SoftwareEvents;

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

pub fn events(threshold: Duration) -> SoftwareEvents {
    SoftwareEvents::new("profile", PERF_COUNT_SW_CPU_CLOCK, period(threshold).as_nanos() as u64)
}
