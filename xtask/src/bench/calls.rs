//! What tracing adds to each call of a busy process.

use anyhow::{Result, ensure};

use super::{
    floor::{self, FLOOR},
    load,
    scenario::{Figure, Goal, Outcome, Scenario, TRACER, UNTRACED},
    tools::{self, Target},
    trial::Trial,
};

const CALLS: u64 = 300_000;
pub const UNIT: Figure = Figure::Added("ns a call");

pub const PRINT: Scenario = Scenario {
    name: "print",
    description: "Every call of a loop of 300,000 `getppid` goes to a file. bpftrace gets a \
                  fifth of the calls, `perf trace` a twentieth and strace a hundredth.",
    figure: UNIT,
    contenders: &[
        (UNTRACED, untraced),
        (TRACER, |trial| printed(trial, CALLS, |target| tools::tracer("", target), "getppid()")),
        ("perf record", perf_record),
        ("bpftrace", |trial| {
            let line = tools::bpftrace_line(libc::SYS_getppid);
            printed(trial, CALLS / 5, tools::bpftrace_print, &line)
        }),
        ("perf trace", |trial| {
            let tool = |target: Target| tools::perf_trace(&tools::perf_large_buffer(), target);
            printed(trial, CALLS / 20, tool, "getppid(")
        }),
        ("strace", |trial| printed(trial, CALLS / 100, tools::strace, "getppid()")),
    ],
    goals: &[Goal::AtMost(0.3, "perf record")],
};

pub const SLOW: Scenario = Scenario {
    name: "slow",
    description: "`--slow 10ms -k`, and the same job in bpftrace, on a loop of 300,000 `getppid` \
                  and one sleep.",
    figure: UNIT,
    contenders: &[
        (UNTRACED, untraced),
        (TRACER, tracer_slow),
        ("bpftrace", bpftrace_slow),
        (FLOOR, beside_empty_programs),
    ],
    goals: &[Goal::AtMost(0.35, "bpftrace")],
};

pub const STACKS: Scenario = Scenario {
    name: "stacks-loop",
    description: "`-k` on every call of a loop of 100,000 `getppid`. `perf record` copies 8 KB of the \
                  stack at each exit, and gets a tenth of the calls.",
    figure: UNIT,
    contenders: &[
        (UNTRACED, untraced),
        (TRACER, |trial| {
            let tool = |target: Target| tools::tracer("-k -e trace=getppid", target);
            printed(trial, CALLS / 3, tool, "(_start+")
        }),
        ("perf record", |trial| {
            let calls = trial.size(CALLS / 30);
            let (ns, _) = run(trial, calls, tools::perf_record_stacks)?;
            Ok(Outcome::unless_lost(ns, calls.saturating_sub(tools::perf_samples(trial)?)))
        }),
    ],
    goals: &[],
};

/// Runs the loop under `tool`, and gives the nanoseconds that a call took and what was printed.
fn run(trial: &Trial, calls: u64, tool: impl Fn(Target) -> Vec<String>) -> Result<(f64, String)> {
    // bpftrace aborts if a process ends while its stack is being named.
    let command = format!("./xtask load {calls} --pinned --linger-ms 200");
    let printed = trial.run(&tool(Target::Command(&command)))?;
    Ok((trial.read(load::RESULT)?.parse()?, printed))
}

pub fn untraced(trial: &Trial) -> Result<Outcome> {
    trial.run(&["./xtask", "load", "--pinned", &trial.size(CALLS).to_string()])?;
    Ok(Outcome::Figure(trial.read(load::RESULT)?.parse()?))
}

pub fn beside_empty_programs(trial: &Trial) -> Result<Outcome> {
    let _links = floor::attach(floor::ON_CALLS)?;
    untraced(trial)
}

fn printed(
    trial: &Trial,
    usual_calls: u64,
    tool: impl Fn(Target) -> Vec<String>,
    line: &str,
) -> Result<Outcome> {
    let calls = trial.size(usual_calls);
    let (ns, _) = run(trial, calls, tool)?;
    let lines = tools::lines_with(trial, line)?;
    ensure!(lines <= calls, "{lines} lines for {calls} calls");
    Ok(Outcome::unless_lost(ns, calls - lines))
}

fn perf_record(trial: &Trial) -> Result<Outcome> {
    let calls = trial.size(CALLS);
    let (ns, _) = run(trial, calls, tools::perf_record)?;
    Ok(Outcome::unless_lost(ns, (2 * calls).saturating_sub(tools::perf_samples(trial)?)))
}

fn tracer_slow(trial: &Trial) -> Result<Outcome> {
    let tool = |target: Target| tools::tracer("--slow 10ms -k --json", target);
    let (ns, _) = run(trial, trial.size(CALLS), tool)?;
    let output = trial.read(tools::OUTPUT)?;
    let is_the_sleep = |line: &str| line.contains("nanosleep\"") && line.contains("\"stack\"");
    ensure!(output.lines().any(is_the_sleep), "the sleep is not shown with a stack");
    Ok(Outcome::unless_lost(ns, tools::tracer_losses(trial)?))
}

fn bpftrace_slow(trial: &Trial) -> Result<Outcome> {
    let (ns, printed) = run(trial, trial.size(CALLS), tools::bpftrace_slow)?;
    let sleeps = tools::lines_with(trial, &tools::bpftrace_line(libc::SYS_clock_nanosleep))?;
    ensure!(sleeps > 0, "the sleep is not shown");
    Ok(Outcome::unless_lost(ns, tools::peer_losses(trial, &printed)?))
}
