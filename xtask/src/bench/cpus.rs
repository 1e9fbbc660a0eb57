//! Which CPU a process runs on, and how much of one it has used.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The first and the last of those that this thread may use.
pub fn first_and_last() -> Result<(usize, usize)> {
    let allowed = sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let first = cpus.next().context("no CPU is allowed")?;
    Ok((first, cpus.next_back().unwrap_or(first)))
}

pub fn stay_on_the_last() -> Result<()> {
    let mut only = CpuSet::new();
    only.set(first_and_last()?.1);
    Ok(sched_setaffinity(None, &only)?)
}

/// Of all the threads of a process, and not of its children, which `wait4` would add. `/proc` has only
/// whole ticks.
#[expect(unsafe_code, reason = "rustix cannot read the clock of another process")]
pub fn time_of(id: u32) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(id.cast_signed(), &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::trial::Trial;

    #[test]
    fn the_cpu_time_is_read_once_more_after_the_end() {
        let trial = Trial::new("tracer".as_ref(), 100).unwrap();
        let process = trial.start(&["true"]).unwrap();
        let (id, mut last) = (process.id(), None);
        let status = || std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        process.finish_watching(|| last = Some((status(), time_of(id)))).unwrap();
        let (status, time) = last.unwrap();
        assert!(status.contains("zombie") && time > Some(Duration::ZERO), "{time:?}\n{status}");
    }
}
