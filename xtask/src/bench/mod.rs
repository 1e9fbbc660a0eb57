//! `cargo xtask bench`: tracer beside its peers.
//!
//! Every round runs each contender of a scenario once, so that a change in the machine's speed
//! reaches all alike. A trial counts only if its output shows that nothing was lost. Every tool
//! traces only a process that the benchmark started.

mod bystander;
mod calls;
mod cpus;
pub mod crowd;
mod estimate;
mod floor;
mod frames;
mod heavy;
pub mod load;
pub mod memory;
mod redis;
mod replay;
mod report;
mod scale;
mod scenario;
mod servers;
mod stacks;
mod startup;
pub mod tools;
pub mod trial;
mod volume;

use std::{
    env,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::{builder::PossibleValuesParser, value_parser};
use xshell::{Shell, cmd};

use crate::{build, needs, sudo};
use scenario::{OTHER_BUILD, Outcome, Scenario, TRACER};
use servers::services::SERVICES;
use trial::{Trial, in_turn};

const SCENARIOS: &[Scenario] = &[
    calls::PRINT,
    calls::SLOW,
    calls::STACKS,
    bystander::COST,
    volume::DD,
    stacks::FIND,
    stacks::PYTHON,
    frames::PYTHON_FRAMES,
    frames::DIFFERENT_FRAMES,
    frames::START,
    startup::STARTUP,
    replay::SPEED,
    replay::MEMORY,
    memory::QUIET,
    memory::FLOOD,
    redis::WHY,
    redis::PRINT,
];

fn scenarios() -> impl Iterator<Item = &'static Scenario> {
    SCENARIOS.iter().chain(heavy::SCENARIOS).chain(scale::SCENARIOS)
}

fn names() -> impl Iterator<Item = &'static str> {
    scenarios().map(|it| it.name).chain(SERVICES.iter().map(|it| it.name))
}

#[derive(clap::Args)]
pub struct Options {
    /// All of them, if none is named
    #[arg(value_parser = PossibleValuesParser::new(names()))]
    scenarios: Vec<String>,
    /// How often each contender runs. A confidence interval takes at least 6
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The amount of work, in percent of the usual
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..=100_000))]
    size: u64,
    /// Measure this binary in place of a release build
    #[arg(long, value_name = "FILE")]
    tracer: Option<PathBuf>,
    /// Have another build do tracer's job too, in the same rounds
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Set when xtask runs itself again, as root in mount and network namespaces of its own
    #[arg(long, hide = true, value_name = "TRACER")]
    inside: Option<PathBuf>,
}

pub fn main(sh: &Shell, options: Options) -> Result<()> {
    if let Some(tracer) = &options.inside {
        return measure(sh, &options, tracer);
    }
    needs::meet(sh, needs::BENCHMARKS)?;
    let tracer = match options.tracer {
        Some(path) => absolute(&path)?,
        None => build::tracer(sh, build::Profile::Release)?,
    };
    let again = sudo::login_env(sh)?
        .args(["unshare", "--mount", "--net"])
        .arg(env::current_exe()?)
        .args(["bench", "--inside"])
        .arg(tracer)
        .args(env::args_os().skip(2));
    Err(Command::from(again).exec()).context("cannot run the benchmarks as root")
}

fn measure(sh: &Shell, options: &Options, tracer: &Path) -> Result<()> {
    // For perf and bpftrace.
    if !sh.path_exists("/sys/kernel/tracing/events") {
        cmd!(sh, "mount -t tracefs tracefs /sys/kernel/tracing").quiet().run()?;
    }
    cmd!(sh, "ip link set lo up").quiet().run()?;
    println!("{}", report::machine(sh)?);
    println!("Rounds: {}. Work: {}% of the usual.", options.rounds, options.size);

    let other = options.against.as_deref().map(absolute).transpose()?;
    let (builds, rounds) = ((tracer, other.as_deref()), options.rounds as usize);
    let is_chosen =
        |name| options.scenarios.is_empty() || options.scenarios.iter().any(|it| it == name);
    let mut failures = 0;
    for scenario in scenarios().filter(|it| is_chosen(it.name)) {
        let trials = run_rounds(scenario, builds, rounds, options.size)?;
        let outcomes = trials.iter().flat_map(|(_, outcomes)| outcomes);
        failures += outcomes.filter(|it| matches!(it, Outcome::Failed)).count();
        print!("\n{}", report::scenario(scenario, &trials));
    }
    for service in SERVICES.iter().filter(|it| is_chosen(it.name)) {
        print!("\n{}", servers::measure(service, builds, rounds, options.size)?);
    }
    ensure!(failures == 0, "{failures} trials failed");
    Ok(())
}

/// Gives the name and the outcomes of each contender.
fn run_rounds(
    scenario: &Scenario,
    (tracer, other): (&Path, Option<&Path>),
    rounds: usize,
    percent: u64,
) -> Result<Vec<(&'static str, Vec<Outcome>)>> {
    let mut contenders =
        Vec::from_iter(scenario.contenders.iter().map(|&(name, run)| (name, run, tracer)));
    let job = scenario.contenders.iter().find(|(name, _)| *name == TRACER);
    contenders.extend(job.zip(other).map(|(&(_, run), other)| (OTHER_BUILD, run, other)));
    let mut trials = Vec::from_iter(contenders.iter().map(|&(name, ..)| (name, Vec::new())));
    for index in in_turn(scenario.name, contenders.len(), rounds) {
        let (name, run, build) = contenders[index];
        trials[index].1.push(run(&Trial::new(build, percent)?).unwrap_or_else(|error| {
            eprintln!("xtask: {name} failed: {error:#}");
            Outcome::Failed
        }));
    }
    Ok(trials)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("no {}", path.display()))
}
