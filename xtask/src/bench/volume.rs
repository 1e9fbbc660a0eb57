//! Whether decoding keeps up with a program that does nothing but calls with buffers.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    time::Instant,
};

use anyhow::Result;

use super::{
    scenario::{Figure, Outcome, Scenario, UNTRACED},
    tools::{self, Target},
    trial::Trial,
};

const CALLS: u64 = 10_000_000;

pub const DD: Scenario = Scenario {
    name: "dd",
    description: "The whole run of `dd bs=1`, with its 10,000,000 calls decoded to a file. The goal \
                  is that none is lost with the default ring.",
    figure: Figure::Measured("s"),
    contenders: &[
        (UNTRACED, |trial| Ok(Outcome::Figure(time(trial, &tools::words(&dd(trial)))?))),
        ("tracer, text", |trial| decoded(trial, "", ["read(0, ", "write(1, "])),
        ("tracer, JSON", |trial| {
            decoded(trial, "--json", [r#"{"fd":0,"buf""#, r#"{"fd":1,"buf""#])
        }),
    ],
    goals: &[],
};

fn dd(trial: &Trial) -> String {
    format!("dd if=/dev/zero of=/dev/null bs=1 count={} status=none", trial.size(CALLS / 2))
}

fn time(trial: &Trial, words: &[String]) -> Result<f64> {
    let start = Instant::now();
    trial.run(words)?;
    Ok(start.elapsed().as_secs_f64())
}

fn decoded(trial: &Trial, flags: &str, calls: [&str; 2]) -> Result<Outcome> {
    let seconds = time(trial, &tools::tracer(flags, Target::Command(&dd(trial))))?;
    let mut shown = 0;
    for line in BufReader::new(File::open(trial.path(tools::OUTPUT))?).lines() {
        let line = line?;
        shown += u64::from(calls.iter().any(|call| line.contains(call)));
    }
    Ok(Outcome::unless_lost(seconds, (2 * trial.size(CALLS / 2)).saturating_sub(shown)))
}
