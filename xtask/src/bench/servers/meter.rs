//! Reads how much a server has served, without asking it or its client.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::bench::cpus;

/// What a window of time has seen.
#[derive(Clone, Copy)]
pub struct Reading {
    pub requests: u64,
    pub rate: f64,
    /// The microseconds of CPU time for each request.
    pub server: f64,
    pub tracer: f64,
}

pub fn read(window: Duration, server: u32, tracer: Option<u32>) -> Result<Reading> {
    let children = fs::read_to_string(format!("/proc/{server}/task/{server}/children"))?;
    let servers = Vec::from_iter(children.split_whitespace().flat_map(str::parse).chain([server]));
    let times = |ids: &[u32]| Vec::from_iter(ids.iter().map(|&id| cpus::time_of(id)));
    let look = || {
        Ok::<_, anyhow::Error>((
            served()?,
            Instant::now(),
            times(&servers),
            times(tracer.as_slice()),
        ))
    };
    let before = look()?;
    thread::sleep(window);
    let after = look()?;
    let requests = after.0 - before.0;
    ensure!(requests != 0, "no request was served");
    let each = |before: &[Option<Duration>], after: &[Option<Duration>]| {
        let used =
            before.iter().zip(after).filter_map(|(old, new)| new.as_ref()?.checked_sub((*old)?));
        used.sum::<Duration>().as_secs_f64() * 1e6 / requests as f64
    };
    Ok(Reading {
        requests,
        rate: requests as f64 / (after.1 - before.1).as_secs_f64(),
        server: each(&before.2, &after.2),
        tracer: each(&before.3, &after.3),
    })
}

/// A request and its reply are one segment each, and the network namespace has no others.
fn served() -> Result<u64> {
    let counters = fs::read_to_string("/proc/net/netstat")?;
    let mut lines = counters.lines().filter(|line| line.starts_with("TcpExt:"));
    let (names, values) = lines.next().zip(lines.next()).context("TCP has no counters")?;
    let mut named = names.split(' ').zip(values.split(' '));
    let segments = named.find(|(name, _)| *name == "TCPOrigDataSent").context("no segments")?.1;
    Ok(segments.parse::<u64>()? / 2)
}
