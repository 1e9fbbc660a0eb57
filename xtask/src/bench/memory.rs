//! A tool's peak memory: its resident pages, and the rings and maps that it holds in the kernel.

use std::{collections::HashMap, fs, io, thread};

use anyhow::{Result, ensure};

use super::{
    load,
    scenario::{Figure, Goal, Outcome, Scenario, TRACER},
    tools::{self, Target},
    trial::{Process, Trial},
};

const UNIT: Figure = Figure::Measured("MB");
const FLOOD_MS: u64 = 4000;
const NAP: Target = Target::Command("/bin/sleep 0.5");

pub const QUIET: Scenario = Scenario {
    name: "memory-quiet",
    description: "Peak memory, rings and maps included, while `sleep` is traced.",
    figure: UNIT,
    contenders: &[
        (TRACER, |trial| quiet(trial, &tools::tracer("", NAP))),
        ("perf trace", |trial| quiet(trial, &tools::perf_trace("", NAP))),
        ("bpftrace", |trial| quiet(trial, &tools::bpftrace_slow(NAP))),
        ("strace", |trial| quiet(trial, &tools::strace(NAP))),
    ],
    goals: &[Goal::Under(60.0)],
};

pub const FLOOD: Scenario = Scenario {
    name: "memory-flood",
    description: "Peak memory, rings and maps included, with `-k` on 4 s of `getppid` while \
                  nothing reads the output.",
    figure: UNIT,
    contenders: &[(TRACER, flood)],
    goals: &[Goal::Under(250.0)],
};

fn quiet(trial: &Trial, words: &[String]) -> Result<Outcome> {
    megabytes(trial, words).map(Outcome::Figure)
}

/// Runs a command to its end, and gives its peak.
pub fn megabytes(trial: &Trial, words: &[String]) -> Result<f64> {
    Peak::default().until_the_end(trial.start(words)?)
}

fn flood(trial: &Trial) -> Result<Outcome> {
    let line = format!("./tracer -k -- ./xtask load 1000 --for-ms {}", trial.size(FLOOD_MS));
    let (mut tracer, mut output) = trial.start_blocked(&tools::words(&line))?;
    let id = tracer.id();
    let mut peak = Peak::default();
    tracer.wait_until(|| {
        peak.look(id);
        Ok(trial.path(load::RESULT).exists())
    })?;
    // Printing the backlog takes memory too.
    thread::spawn(move || io::copy(&mut output, &mut io::sink()));
    peak.until_the_end(tracer).map(Outcome::Figure)
}

/// In bytes.
#[derive(Default)]
pub struct Peak {
    total: u64,
    resident: u64,
}

impl Peak {
    /// Does nothing once the process has ended.
    pub fn look(&mut self, id: u32) -> Option<()> {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let most = field(&status, "VmHWM:")? * 1024;
        // A new high counts though it has passed, and an old one is not added to later rings.
        let resident = if most > self.resident { most } else { field(&status, "VmRSS:")? * 1024 };
        self.resident = most;
        self.total = self.total.max(resident + bytes_in_kernel(id).ok()?);
        Some(())
    }

    pub fn megabytes(&self) -> f64 {
        self.total as f64 / 1e6
    }

    fn until_the_end(mut self, tool: Process) -> Result<f64> {
        let id = tool.id();
        tool.finish_watching(|| _ = self.look(id))?;
        ensure!(self.total > 0, "its memory could not be read");
        Ok(self.megabytes())
    }
}

pub fn bytes_in_kernel(id: u32) -> Result<u64> {
    // Some kernels count a ring's pages as resident, and some do not.
    let mappings = fs::read_to_string(format!("/proc/{id}/smaps"))?;
    let rings: u64 = (mappings.split("[perf_event]").skip(1))
        .filter_map(|ring| field(ring, "Size:")?.checked_sub(field(ring, "Rss:")?))
        .map(|kilobytes| kilobytes * 1024)
        .sum();

    let maps: HashMap<_, _> = fs::read_dir(format!("/proc/{id}/fdinfo"))?
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .filter_map(|info| Some((field(&info, "map_id:")?, field(&info, "memlock:")?)))
        .collect();
    Ok(rings + maps.values().sum::<u64>())
}

/// The number on the first line that starts with `name`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
