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
const MEGABYTES: Figure = Figure::Measured("MB");
const SOURCES: u64 = 40;
const MAKE: &str = "make -s -j8";
const EVERY_STACK: &str = "-f -k -o output";
const FAILED_STACKS: &str = "-f --stack-on failed -o output";
const RECORD: &str = "-k --record output";
const FLAME_GRAPH: &str = "-f --flamegraph output.svg";
const BLOCKS: u64 = 1 << 18;
const THROUGH_DD: &str = "dd if=input of=/dev/null bs=4k status=none";
const THROUGH_PIPE: &str =
    "sh -c 'dd if=input bs=4k status=none | dd of=/dev/null bs=4k status=none'";
const PLAIN: &str = "--no-compression";

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "heavy-build",
        description: "The whole run of `make -j8` on 40 C files.",
        figure: SECONDS,
        contenders: &[
            (UNTRACED, |trial| run(sources(trial)?, MAKE).map(Run::time)),
            ("-f -k", |trial| build(trial, EVERY_STACK).map(Run::time)),
            ("--stack-on failed", |trial| build(trial, FAILED_STACKS).map(Run::time)),
            ("-k --record", |trial| build(trial, RECORD).map(Run::time)),
            ("--flamegraph", |trial| build(trial, FLAME_GRAPH).map(Run::time)),
        ],
        goals: &[],
    },
    Scenario {
        name: "heavy-buffers",
        description: "The whole run of `-s 4096` on a gigabyte of random bytes.",
        figure: SECONDS,
        contenders: &[
            ("dd", |trial| whole_buffers(trial, THROUGH_DD).map(Run::time)),
            ("a pipe", |trial| whole_buffers(trial, THROUGH_PIPE).map(Run::time)),
        ],
        goals: &[],
    },
    Scenario {
        name: "heavy-pause",
        description: "The whole run of 3,000,000 calls into a reader that pauses for 5 s.",
        figure: SECONDS,
        contenders: &[(TRACER, |trial| paused_reader(trial).map(Run::time))],
        goals: &[],
    },
    Scenario {
        name: "heavy-stacks",
        description: "The whole run of `-k` on 1,000,000 calls of threads that do nothing else.",
        figure: SECONDS,
        contenders: &[
            ("1 thread", |trial| busy_threads(trial, 1).map(Run::time)),
            ("2 threads", |trial| busy_threads(trial, 2).map(Run::time)),
            ("8 threads", |trial| busy_threads(trial, 8).map(Run::time)),
        ],
        goals: &[],
    },
    Scenario {
        name: "heavy-memory",
        description: "Peak memory, rings and maps included, in those jobs.",
        figure: MEGABYTES,
        contenders: &[
            ("build, -f -k", |trial| build(trial, EVERY_STACK).map(Run::memory)),
            ("build, --stack-on failed", |trial| build(trial, FAILED_STACKS).map(Run::memory)),
            ("build, -k --record", |trial| build(trial, RECORD).map(Run::memory)),
            ("build, --flamegraph", |trial| build(trial, FLAME_GRAPH).map(Run::memory)),
            ("buffers, dd", |trial| whole_buffers(trial, THROUGH_DD).map(Run::memory)),
            ("buffers, a pipe", |trial| whole_buffers(trial, THROUGH_PIPE).map(Run::memory)),
            ("pause", |trial| paused_reader(trial).map(Run::memory)),
            ("stacks, 8 threads", |trial| busy_threads(trial, 8).map(Run::memory)),
        ],
        goals: &[Goal::AllUnder(250.0)],
    },
    Scenario {
        name: "heavy-recording",
        description: "The size of `-k --record` of that build.",
        figure: MEGABYTES,
        contenders: &[
            (TRACER, |trial| recording(trial, "")),
            (PLAIN, |trial| recording(trial, PLAIN)),
        ],
        goals: &[Goal::AtMost(0.1, PLAIN)],
    },
];

struct Run {
    seconds: f64,
    peak_megabytes: f64,
    /// All that the tracer said it lost.
    lost: u64,
}

impl Run {
    fn time(self) -> Outcome {
        Outcome::unless_lost(self.seconds, self.lost)
    }

    fn memory(self) -> Outcome {
        Outcome::unless_lost(self.peak_megabytes, self.lost)
    }
}

fn build(trial: &Trial, flags: &str) -> Result<Run> {
    traced(sources(trial)?, flags, MAKE)
}

fn whole_buffers(trial: &Trial, command: &str) -> Result<Run> {
    traced(random_input(trial)?, "-f -s 4096 -o /dev/null", command)
}

fn paused_reader(trial: &Trial) -> Result<Run> {
    let load = format!("./xtask load {}", trial.size(3_000_000));
    traced(trial, "-o '|sleep 5; cat >/dev/null'", &load)
}

fn busy_threads(trial: &Trial, threads: u64) -> Result<Run> {
    let load = format!("./xtask load {} --threads {threads}", trial.size(1_000_000) / threads);
    traced(trial, "-f -k -o /dev/null", &load)
}

fn recording(trial: &Trial, flags: &str) -> Result<Outcome> {
    let Run { lost, .. } = build(trial, &format!("{RECORD} {flags}"))?;
    Ok(Outcome::unless_lost(fs::metadata(trial.path("output"))?.len() as f64 / 1e6, lost))
}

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

fn traced(trial: &Trial, flags: &str, command: &str) -> Result<Run> {
    run(trial, &format!("./tracer {flags} -- {command}"))
}

fn run(trial: &Trial, line: &str) -> Result<Run> {
    let start = Instant::now();
    let process = trial.start(&["sh", "-c", &format!("exec {line}")])?;
    let id = process.id();
    let mut peak = Peak::default();
    let printed = process.finish_watching(|| _ = peak.look(id))?;
    let seconds = start.elapsed().as_secs_f64();
    let warning = printed.lines().find_map(|line| line.strip_prefix("tracer: lost "));
    let counts = warning.unwrap_or_default().split(' ').filter_map(|word| word.parse::<u64>().ok());
    Ok(Run { seconds, peak_megabytes: peak.megabytes(), lost: counts.sum() })
}
