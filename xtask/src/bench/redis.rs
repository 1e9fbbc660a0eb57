//! What a server loses of its throughput while a tool watches it for slow calls.

use std::{fs, os::unix::net::UnixStream, thread, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{
    load,
    scenario::{Figure, Goal, Outcome, Scenario, TRACER, UNTRACED},
    tools::{self, Target},
    trial::{Process, Trial},
};

const REQUESTS: u64 = 100_000;
const SOCKET: &str = "redis.sock";

pub const WHY: Scenario = Scenario {
    name: "redis",
    description: "Redis answers 100,000 `SET` of `redis-benchmark` on a unix socket, under \
                  `--why -p` and under plain thresholds of 10 ms. `perf trace` gets a quarter \
                  of the requests.",
    figure: Figure::Measured("requests a second"),
    contenders: &[
        (UNTRACED, untraced),
        // Without `--idle` the sleep would be folded away.
        (TRACER, |trial| tracer(trial, "--why --idle")),
        ("tracer --slow -k", |trial| tracer(trial, "--slow 10ms -k")),
        ("bpftrace", bpftrace),
        ("perf trace", |trial| perf_trace(trial, "--duration 10")),
    ],
    goals: &[Goal::AtLeast(0.9, UNTRACED)],
};

pub const PRINT: Scenario = Scenario {
    name: "redis-print",
    description: "Redis answers 100,000 `SET` of `redis-benchmark` on a unix socket, with every \
                  call written to a file. `perf trace` gets a quarter of the requests, and strace \
                  a tenth.",
    figure: Figure::Measured("requests a second"),
    contenders: &[
        (UNTRACED, untraced),
        (TRACER, |trial| tracer(trial, "")),
        ("bpftrace", |trial| {
            let sleep = tools::bpftrace_line(libc::SYS_clock_nanosleep);
            peer(trial, REQUESTS, tools::bpftrace_print, &sleep)
        }),
        ("perf trace", |trial| perf_trace(trial, "")),
        ("strace", |trial| peer(trial, REQUESTS / 10, tools::strace, "nanosleep")),
    ],
    goals: &[
        Goal::AtLeast(1.0, "bpftrace"),
        Goal::AtLeast(1.0, "perf trace"),
        Goal::AtLeast(1.0, "strace"),
    ],
};

fn untraced(trial: &Trial) -> Result<Outcome> {
    let _server = serve(trial)?;
    Ok(Outcome::Figure(rate(trial, REQUESTS)?))
}

fn tracer(trial: &Trial, flags: &str) -> Result<Outcome> {
    let tool = |target: Target| tools::tracer(&format!("--json {flags}"), target);
    let (rate, _) = watched(trial, REQUESTS, tool, "nanosleep")?;
    Ok(Outcome::unless_lost(rate, tools::tracer_losses(trial)?))
}

fn bpftrace(trial: &Trial) -> Result<Outcome> {
    peer(trial, REQUESTS, tools::bpftrace_slow, &tools::bpftrace_line(libc::SYS_clock_nanosleep))
}

fn perf_trace(trial: &Trial, flags: &str) -> Result<Outcome> {
    let flags = format!("{flags} {}", tools::perf_large_buffer());
    peer(trial, REQUESTS / 4, |target| tools::perf_trace(&flags, target), "nanosleep")
}

fn peer(
    trial: &Trial,
    requests: u64,
    tool: impl Fn(Target) -> Vec<String>,
    sleep: &str,
) -> Result<Outcome> {
    let (rate, printed) = watched(trial, requests, tool, sleep)?;
    Ok(Outcome::unless_lost(rate, tools::peer_losses(trial, &printed)?))
}

/// The rate under `tool`, and what the tool printed. The server sleeps once just before the
/// requests: a line with `sleep` in it proves that the tool was attached by then.
fn watched(
    trial: &Trial,
    requests: u64,
    tool: impl Fn(Target) -> Vec<String>,
    sleep: &str,
) -> Result<(f64, String)> {
    let server = serve(trial)?;
    let mut tool = trial.start(&tool(Target::Process(server.id())))?;
    let id = tool.id();
    tool.wait_until(|| has_settled(id))?;
    let seconds = load::SLEEP.as_secs_f64().to_string();
    trial.run(&["redis-cli", "-e", "-s", SOCKET, "debug", "sleep", &seconds])?;
    let rate = rate(trial, requests)?;
    let printed = tool.interrupt()?;
    ensure!(tools::lines_with(trial, sleep)? > 0, "the sleep is not shown: {}", printed.trim());
    Ok((rate, printed))
}

/// Whether a tool has its perf events, and its main thread has gone from setting up to waiting.
pub fn has_settled(id: u32) -> Result<bool> {
    const INTERVAL: Duration = Duration::from_millis(250);
    let busy = || -> Result<Duration> {
        let statistics = fs::read_to_string(format!("/proc/{id}/schedstat"))?;
        let running_and_runnable = statistics.split(' ').take(2).map(str::parse::<u64>);
        Ok(Duration::from_nanos(running_and_runnable.sum::<Result<_, _>>()?))
    };
    let is_strace = fs::read_to_string(format!("/proc/{id}/comm"))? == "strace\n";
    if !is_strace && !fs::read_to_string(format!("/proc/{id}/maps"))?.contains("[perf_event]") {
        return Ok(false);
    }
    let before = busy()?;
    thread::sleep(INTERVAL);
    Ok(busy()? - before < INTERVAL / 10)
}

fn serve(trial: &Trial) -> Result<Process> {
    let line = format!("redis-server --port 0 --unixsocket {SOCKET} --enable-debug-command local");
    let mut server = trial.start(&tools::words(&line))?;
    server.wait_until(|| Ok(UnixStream::connect(trial.path(SOCKET)).is_ok()))?;
    Ok(server)
}

fn rate(trial: &Trial, usual_requests: u64) -> Result<f64> {
    let requests = trial.size(usual_requests).to_string();
    let table =
        trial.run(&["redis-benchmark", "-s", SOCKET, "-t", "set", "-n", &requests, "--csv"])?;
    let row = table.lines().find_map(|line| line.strip_prefix(r#""SET",""#));
    let rate = row.and_then(|row| row.split('"').next()?.parse().ok());
    rate.with_context(|| format!("redis-benchmark gave no rate: {table}"))
}
