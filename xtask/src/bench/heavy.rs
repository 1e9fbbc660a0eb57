//! Ordinary jobs that make calls far faster than they can be shown. The goal of each is no loss.

use std::{
    fs::{self, File},
    io::{self, Read},
    time::Instant,
};

use anyhow::Result;

use super::{
    memory::Peak,
    scenario::{Figure, Goal, Outcome, Scenario, TRACER, UNTRACED},
    trial::Trial,
};

const SECONDS: Figure = Figure::Measured("s");
const SOURCES: u64 = 40;
const MAKE: &str = "make -s -j8";
const BLOCKS: u64 = 1 << 18;
const THROUGH_DD: &str = "dd if=input of=/dev/null bs=4k status=none";
const THROUGH_PIPE: &str =
    "sh -c 'dd if=input bs=4k status=none | dd of=/dev/null bs=4k status=none'";
const WHOLE_BUFFERS: &str = "-f -s 4096 -o /dev/null";
const PLAIN: &str = "--no-compression";

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "heavy-build",
        description: "The whole run of `make -j8` on 40 C files.",
        figure: SECONDS,
        contenders: &[
            (UNTRACED, |trial| time(sources(trial)?, MAKE)),
            ("-f -k", |trial| traced(sources(trial)?, "-f -k -o output", MAKE)),
            ("--stack-on failed", |trial| {
                traced(sources(trial)?, "-f --stack-on failed -o output", MAKE)
            }),
            ("-k --record", |trial| traced(sources(trial)?, "-k --record output", MAKE)),
            ("--flamegraph", |trial| traced(sources(trial)?, "-f --flamegraph output.svg", MAKE)),
        ],
        goals: &[],
    },
    Scenario {
        name: "heavy-buffers",
        description: "The whole run of `-s 4096` on a gigabyte of random bytes.",
        figure: SECONDS,
        contenders: &[
            ("dd", |trial| traced(random_input(trial)?, WHOLE_BUFFERS, THROUGH_DD)),
            ("a pipe", |trial| traced(random_input(trial)?, WHOLE_BUFFERS, THROUGH_PIPE)),
        ],
        goals: &[],
    },
    Scenario {
        name: "heavy-pause",
        description: "The whole run of 3,000,000 calls into a reader that pauses for 5 s.",
        figure: SECONDS,
        contenders: &[(TRACER, |trial| {
            let load = format!("./xtask load {}", trial.size(3_000_000));
            traced(trial, "-o '|sleep 5; cat >/dev/null'", &load)
        })],
        goals: &[],
    },
    Scenario {
        name: "heavy-stacks",
        description: "The whole run of `-k` on 1,000,000 calls of threads that do nothing else.",
        figure: SECONDS,
        contenders: &[
            ("1 thread", |trial| busy_threads(trial, 1)),
            ("2 threads", |trial| busy_threads(trial, 2)),
            ("8 threads", |trial| busy_threads(trial, 8)),
        ],
        goals: &[],
    },
    Scenario {
        name: "heavy-memory",
        description: "Peak memory, rings and maps included, of `-s 4096` on that gigabyte.",
        figure: Figure::Measured("MB"),
        contenders: &[(TRACER, |trial| {
            let line = format!("./tracer {WHOLE_BUFFERS} -- {THROUGH_DD}");
            let (megabytes, lost) = run(random_input(trial)?, &line)?;
            Ok(Outcome::unless_lost(megabytes, lost))
        })],
        goals: &[Goal::Under(250.0)],
    },
    Scenario {
        name: "heavy-recording",
        description: "The size of `-k --record` of that build.",
        figure: Figure::Measured("MB"),
        contenders: &[
            (TRACER, |trial| recording(trial, "")),
            (PLAIN, |trial| recording(trial, PLAIN)),
        ],
        goals: &[Goal::AtMost(0.1, PLAIN)],
    },
];

fn sources(trial: &Trial) -> Result<&Trial> {
    let headers =
        ["stdio", "stdlib", "string", "signal"].map(|name| format!("#include <{name}.h>\n"));
    let mut makefile = String::from("all:");
    for index in 0..trial.size(SOURCES) {
        let source = format!("{}int answer_{index} = {index};\n", headers.concat());
        fs::write(trial.path(&format!("{index}.c")), source)?;
        makefile += &format!(" {index}.o");
    }
    fs::write(trial.path("Makefile"), makefile)?;
    Ok(trial)
}

fn random_input(trial: &Trial) -> Result<&Trial> {
    let mut input = File::create(trial.path("input"))?;
    io::copy(&mut File::open("/dev/urandom")?.take(trial.size(BLOCKS) * 4096), &mut input)?;
    // Its writing back must not compete with the spool's.
    input.sync_all()?;
    Ok(trial)
}

fn busy_threads(trial: &Trial, threads: u64) -> Result<Outcome> {
    let load = format!("./xtask load {} --threads {threads}", trial.size(1_000_000) / threads);
    traced(trial, "-f -k -o /dev/null", &load)
}

fn recording(trial: &Trial, flags: &str) -> Result<Outcome> {
    let (_, lost) = run(sources(trial)?, &format!("./tracer -k {flags} --record output {MAKE}"))?;
    Ok(Outcome::unless_lost(fs::metadata(trial.path("output"))?.len() as f64 / 1e6, lost))
}

fn traced(trial: &Trial, flags: &str, command: &str) -> Result<Outcome> {
    time(trial, &format!("./tracer {flags} -- {command}"))
}

fn time(trial: &Trial, line: &str) -> Result<Outcome> {
    let start = Instant::now();
    let (_, lost) = run(trial, line)?;
    Ok(Outcome::unless_lost(start.elapsed().as_secs_f64(), lost))
}

/// Gives the peak of memory in MB, and all that the tracer said it lost.
fn run(trial: &Trial, line: &str) -> Result<(f64, u64)> {
    let process = trial.start(&["sh", "-c", &format!("exec {line}")])?;
    let id = process.id();
    let mut peak = Peak::default();
    let printed = process.finish_watching(|| _ = peak.look(id))?;
    let warning = printed.lines().find_map(|line| line.strip_prefix("tracer: lost "));
    let counts = warning.unwrap_or_default().split(' ').filter_map(|word| word.parse::<u64>().ok());
    Ok((peak.megabytes(), counts.sum()))
}
