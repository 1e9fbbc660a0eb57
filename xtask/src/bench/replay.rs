//! How fast a file is replayed, and in how much memory.

use std::time::Instant;

use anyhow::Result;

use super::{
    memory,
    scenario::{Figure, Goal, Outcome, Scenario, TRACER},
    tools::{self, Target},
    trial::Trial,
};

const CALLS: u64 = 500_000;
const REPLAY: &str = "./tracer --replay input -o output";
const PERF_TRACE: &str = "perf trace -i input -o output";

pub const SPEED: Scenario = Scenario {
    name: "replay",
    description: "The lines of 500,000 `getppid`, from a file that `perf trace record` wrote. Rings \
                  of 64 MB give a file that must be held and sorted in far larger parts.",
    figure: Figure::Measured("thousand calls a second"),
    contenders: &[
        (TRACER, |trial| speed(trial, trace_record, REPLAY)),
        ("perf trace", |trial| speed(trial, trace_record, PERF_TRACE)),
        ("tracer, rings of 64 MB", |trial| speed(trial, tools::perf_record, REPLAY)),
        ("perf trace, rings of 64 MB", |trial| speed(trial, tools::perf_record, PERF_TRACE)),
        ("tracer, its own file", |trial| speed(trial, own_record, REPLAY)),
    ],
    goals: &[Goal::AtLeast(3.0, "perf trace")],
};

pub const MEMORY: Scenario = Scenario {
    name: "memory-replay",
    description: "Peak memory while a file of 2,000,000 calls that `perf record` wrote is replayed.",
    figure: Figure::Measured("MB"),
    contenders: &[
        (TRACER, |trial| peak(trial, 4 * CALLS, REPLAY)),
        ("tracer, half the calls", |trial| peak(trial, 2 * CALLS, REPLAY)),
        ("perf trace", |trial| peak(trial, 4 * CALLS, PERF_TRACE)),
    ],
    goals: &[Goal::AtMost(1.5, "tracer, half the calls")],
};

fn trace_record(target: Target) -> Vec<String> {
    tools::perf_trace("record --no-buildid --no-bpf-event", target)
}

fn own_record(target: Target) -> Vec<String> {
    let mut words = tools::tracer("", target);
    words[1] = "--record".into();
    words
}

/// Makes the file `input`, and gives the number of calls that were made.
fn record(trial: &Trial, usual: u64, tool: fn(Target) -> Vec<String>) -> Result<u64> {
    let calls = trial.size(usual);
    trial.run(&tool(Target::Command(&format!("./xtask load {calls}"))))?;
    std::fs::rename(trial.path(tools::OUTPUT), trial.path("input"))?;
    Ok(calls)
}

fn speed(trial: &Trial, recorder: fn(Target) -> Vec<String>, replay: &str) -> Result<Outcome> {
    let calls = record(trial, CALLS, recorder)?;
    let start = Instant::now();
    trial.run(&tools::words(replay))?;
    let rate = calls as f64 / start.elapsed().as_secs_f64() / 1e3;
    unless_lines_are_missing(trial, rate, calls)
}

fn peak(trial: &Trial, usual: u64, replay: &str) -> Result<Outcome> {
    let calls = record(trial, usual, tools::perf_record)?;
    unless_lines_are_missing(trial, memory::megabytes(trial, &tools::words(replay))?, calls)
}

fn unless_lines_are_missing(trial: &Trial, figure: f64, calls: u64) -> Result<Outcome> {
    Ok(Outcome::unless_lost(figure, calls.saturating_sub(tools::lines_with(trial, "getppid(")?)))
}
