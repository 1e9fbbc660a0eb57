//! A stack on every call of real programs.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{
    scenario::{Figure, Goal, Outcome, Scenario, TRACER},
    tools::{self, Target},
    trial::Trial,
};

const STRACE: &str = "strace -k";
const GOALS: &[Goal] = &[Goal::AtMost(0.04, STRACE)];
const FIND_LINE: &str = "find /usr/include -name no-such-file";
const PYTHON_LINE: &str = "/usr/bin/python3 -c pass";

pub const FIND: Scenario = Scenario {
    name: "stacks-find",
    description: "The whole run of `-k` on `find /usr/include`.",
    figure: Figure::Measured("ms"),
    contenders: &[
        (TRACER, |trial| tracer(trial, FIND_LINE)),
        (STRACE, |trial| strace(trial, FIND_LINE)),
    ],
    goals: GOALS,
};

pub const PYTHON: Scenario = Scenario {
    name: "stacks-python",
    description: "The whole run of `-k` on `python3 -c pass`.",
    figure: Figure::Measured("ms"),
    contenders: &[
        (TRACER, |trial| tracer(trial, PYTHON_LINE)),
        (STRACE, |trial| strace(trial, PYTHON_LINE)),
    ],
    goals: GOALS,
};

/// Gives the milliseconds, and what the tool printed.
fn time(trial: &Trial, words: &[String]) -> Result<(f64, String)> {
    let start = Instant::now();
    let printed = trial.run(words)?;
    let took = start.elapsed().as_secs_f64() * 1e3;
    ensure!(tools::lines_with(trial, "__libc_start_main")? > 0, "no stack reaches its end");
    Ok((took, printed))
}

fn tracer(trial: &Trial, command: &str) -> Result<Outcome> {
    let (took, printed) = time(trial, &tools::tracer("-k", Target::Command(command)))?;
    let lost = printed.split_once("tracer: lost ").and_then(|(_, rest)| rest.split(' ').next());
    Ok(Outcome::unless_lost(took, lost.map_or(Ok(0), str::parse)?))
}

fn strace(trial: &Trial, command: &str) -> Result<Outcome> {
    let mut words = tools::strace(Target::Command(command));
    words.insert(1, "-k".into());
    Ok(Outcome::Figure(time(trial, &words)?.0))
}
