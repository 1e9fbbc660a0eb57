//! Whether tracer's own time and memory grow faster than the work: each at two sizes, ten times apart.

use anyhow::{Context, Result};

use super::{
    cpus,
    memory::Peak,
    scenario::{Figure, Goal, Outcome, Scenario, TRACER},
    tools,
    trial::Trial,
};

const TENTH: &str = "tracer, a tenth of the work";

struct Work {
    flags: &'static str,
    /// Takes the size as its last word.
    command: &'static str,
    size: u64,
}

const CALLS: Work = Work { flags: "", command: "./xtask load", size: 10_000_000 };
const THREADS: Work = Work { flags: "-f", command: "./xtask crowd threads", size: 10_000 };
const THREADS_WHY: Work = Work { flags: "--why", ..THREADS };
const PROCESSES: Work =
    Work { flags: "-f --stack-on every=20", command: "./xtask crowd processes", size: 5000 };
const PROCESSES_WHY: Work = Work { flags: "--why", ..PROCESSES };
const CONNECTIONS: Work = Work { flags: "--why", command: "./xtask crowd connections", size: 9000 };
const REQUESTS: Work = Work { flags: "--why", command: "./xtask crowd requests", size: 500_000 };

/// The scenarios of time and of memory for one kind of work.
macro_rules! pair {
    ($name:literal, $work:ident, $what:literal) => {
        [
            pair!($name, "-time", $work, "Tracer's own CPU time", $what, "ms", 0),
            pair!($name, "-memory", $work, "Peak memory, rings and maps included,", $what, "MB", 1),
        ]
    };
    ($name:literal, $suffix:literal, $work:ident, $figure:literal, $what:literal, $unit:literal, $index:tt) => {
        Scenario {
            name: concat!("scale-", $name, $suffix),
            description: concat!($figure, " for ", $what, "."),
            figure: Figure::Measured($unit),
            contenders: &[
                (TRACER, |trial| Ok(measure(trial, &$work, 1)?.$index)),
                (TENTH, |trial| Ok(measure(trial, &$work, 10)?.$index)),
            ],
            goals: &[Goal::AtMost(10.0, TENTH)],
        }
    };
}

pub const SCENARIOS: &[Scenario] = [
    pair!("calls", CALLS, "10,000,000 calls, printed"),
    pair!("threads", THREADS, "10,000 threads that take turns, under `-f`"),
    pair!("threads-why", THREADS_WHY, "10,000 threads that take turns, under `--why`"),
    pair!("processes", PROCESSES, "5,000 processes at once, with a stack on every 20th call"),
    pair!("processes-why", PROCESSES_WHY, "5,000 processes at once, under `--why`"),
    pair!("connections", CONNECTIONS, "9,000 connections with ten requests each, under `--why`"),
    pair!("requests", REQUESTS, "500,000 requests on one connection, under `--why`"),
]
.as_flattened();

/// The CPU time and the memory, for a `part` of the work.
fn measure(trial: &Trial, work: &Work, part: u64) -> Result<(Outcome, Outcome)> {
    let (Work { flags, command, .. }, size) = (work, trial.size(work.size / part));
    let line = format!("./tracer {flags} -o /dev/null -- nice {command} {size}");
    let tracer = trial.start(&tools::words(&line))?;
    let (id, mut peak, mut milliseconds) = (tracer.id(), Peak::default(), None);
    let printed = tracer.finish_watching(|| {
        peak.look(id);
        milliseconds = cpus::time_of(id).map(|it| it.as_secs_f64() * 1e3);
    })?;
    let milliseconds = milliseconds.context("its CPU time could not be read")?;
    let losses = printed.lines().filter_map(|line| line.strip_prefix("tracer: lost "));
    let lost =
        losses.flat_map(|it| it.split(' ')).filter_map(|word| word.parse::<u64>().ok()).sum();
    Ok((Outcome::unless_lost(milliseconds, lost), Outcome::unless_lost(peak.megabytes(), lost)))
}
