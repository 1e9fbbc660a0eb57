//! The program that the benchmarks trace: a loop of `getppid`, the cheapest of calls, that times
//! itself. So a tool's start and its work after the loop are no part of the figure.

use std::{
    fs,
    hint::black_box,
    os::unix::process::parent_id,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::cpus;

/// Where the loop leaves the nanoseconds that one call took.
pub const RESULT: &str = "ns-per-call";
/// The one slow call, made after the loop.
pub const SLEEP: Duration = Duration::from_millis(30);

#[derive(clap::Args)]
pub struct Options {
    calls: u64,
    /// Repeat the loop for this many milliseconds
    #[arg(long, default_value_t = 0)]
    for_ms: u64,
    /// Stay for this many milliseconds after the sleep, making no call
    #[arg(long, default_value_t = 0)]
    linger_ms: u64,
    /// Make the calls in each of this many threads
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Stay on one CPU
    #[arg(long)]
    pinned: bool,
}

pub fn main(Options { calls, for_ms, linger_ms, threads, pinned }: Options) -> Result<()> {
    if pinned {
        cpus::stay_on_the_last()?;
    }
    let end = Instant::now() + Duration::from_millis(for_ms);
    let took = loop {
        let start = Instant::now();
        let call = || (0..calls).for_each(|_| _ = black_box(parent_id()));
        thread::scope(|scope| {
            for _ in 1..threads {
                scope.spawn(call);
            }
            call();
        });
        let took = start.elapsed();
        if Instant::now() >= end {
            break took;
        }
    };
    thread::sleep(SLEEP);
    let woken = Instant::now();
    while woken.elapsed() < Duration::from_millis(linger_ms) {}
    Ok(fs::write(RESULT, (took.as_nanos() as f64 / calls as f64).to_string())?)
}
