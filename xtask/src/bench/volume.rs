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

const REPEATING: &str = "if=/dev/zero bs=1";
const VARYING: &str = "if=/dev/urandom bs=8";

/// The flags for a form of output, and what marks its lines of the reads and of the writes.
type Form = (&'static str, [&'static str; 2]);
const TEXT: Form = ("", ["read(0, ", "write(1, "]);
const JSON: Form = ("--json", [r#"{"fd":0,"buf""#, r#"{"fd":1,"buf""#]);

pub const DD: Scenario = Scenario {
    name: "dd",
    description: "The whole run of `dd bs=1` from `/dev/zero`, with its 10,000,000 calls decoded to \
                  a file. The views recall the text of a call that repeats, so \"no repeats\" makes \
                  as many calls with `bs=8` from `/dev/urandom`. The goal is that none is lost \
                  with the default ring.",
    figure: Figure::Measured("s"),
    contenders: &[
        (UNTRACED, |trial| Ok(Outcome::Figure(time(trial, &tools::words(&dd(trial, REPEATING)))?))),
        ("tracer, text", |trial| decoded(trial, TEXT, REPEATING)),
        ("tracer, JSON", |trial| decoded(trial, JSON, REPEATING)),
        ("tracer, text, no repeats", |trial| decoded(trial, TEXT, VARYING)),
        ("tracer, JSON, no repeats", |trial| decoded(trial, JSON, VARYING)),
    ],
    goals: &[],
};

fn dd(trial: &Trial, input: &str) -> String {
    format!("dd {input} of=/dev/null count={} status=none", trial.size(CALLS / 2))
}

fn time(trial: &Trial, words: &[String]) -> Result<f64> {
    let start = Instant::now();
    trial.run(words)?;
    Ok(start.elapsed().as_secs_f64())
}

fn decoded(trial: &Trial, (flags, calls): Form, input: &str) -> Result<Outcome> {
    let seconds = time(trial, &tools::tracer(flags, Target::Command(&dd(trial, input))))?;
    let mut shown = 0;
    for line in BufReader::new(File::open(trial.path(tools::OUTPUT))?).lines() {
        let line = line?;
        shown += u64::from(calls.iter().any(|call| line.contains(call)));
    }
    Ok(Outcome::unless_lost(seconds, (2 * trial.size(CALLS / 2)).saturating_sub(shown)))
}
