//! How long a tool takes to start and stop.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{
    scenario::{Figure, Goal, Outcome, Scenario, TRACER},
    tools::{self, Target},
    trial::Trial,
};

const TRUE: Target = Target::Command("true");

pub const STARTUP: Scenario = Scenario {
    name: "startup",
    description: "The whole run of a tool that traces `true`.",
    figure: Figure::Measured("ms"),
    contenders: &[
        (TRACER, |trial| time(trial, &tools::tracer("", TRUE))),
        ("perf trace", |trial| time(trial, &tools::perf_trace("", TRUE))),
        ("strace", |trial| time(trial, &tools::strace(TRUE))),
    ],
    goals: &[Goal::AtMost(0.3, "perf trace"), Goal::AtMost(3.0, "strace")],
};

fn time(trial: &Trial, words: &[String]) -> Result<Outcome> {
    let start = Instant::now();
    trial.run(words)?;
    let took = start.elapsed();
    ensure!(tools::lines_with(trial, "exit_group(")? == 1, "the last call is not shown");
    Ok(Outcome::Figure(took.as_secs_f64() * 1e3))
}
