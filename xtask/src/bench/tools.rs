//! How each tool is told to do a job on one target, and how its output tells of lost events.
//!
//! All write to [`OUTPUT`]. Where a peer's default buffer would overflow it gets a larger one.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::trial::Trial;

pub const OUTPUT: &str = "output";
/// For each CPU: 64 MB.
const LARGE_BUFFER_PAGES: u32 = 16384;

#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// Words with spaces between them.
    Command(&'a str),
    Process(u32),
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

/// Most tools are told their target in the same way.
fn aimed(tool: &str, target: Target) -> Vec<String> {
    match target {
        Target::Command(command) => words(&format!("{tool} -o {OUTPUT} -- {command}")),
        Target::Process(pid) => words(&format!("{tool} -o {OUTPUT} -p {pid}")),
    }
}

pub fn tracer(flags: &str, target: Target) -> Vec<String> {
    aimed(&format!("./tracer {flags}"), target)
}

pub fn strace(target: Target) -> Vec<String> {
    aimed("strace", target)
}

pub fn perf_trace(flags: &str, target: Target) -> Vec<String> {
    aimed(&format!("perf trace {flags}"), target)
}

pub fn perf_large_buffer() -> String {
    format!("--mmap-pages {LARGE_BUFFER_PAGES}")
}

pub fn perf_record(target: Target) -> Vec<String> {
    perf_record_of("-e raw_syscalls:sys_enter,raw_syscalls:sys_exit", target)
}

pub fn perf_record_stacks(target: Target) -> Vec<String> {
    perf_record_of("-e raw_syscalls:sys_exit --call-graph dwarf", target)
}

fn perf_record_of(events: &str, target: Target) -> Vec<String> {
    aimed(
        &format!("perf record --no-buildid --no-bpf-event {events} {}", perf_large_buffer()),
        target,
    )
}

/// A line for each call, with its number, result and duration.
pub fn bpftrace_print(target: Target) -> Vec<String> {
    let buffer = format!("env BPFTRACE_PERF_RB_PAGES={LARGE_BUFFER_PAGES}");
    let action = r#"printf("call %d = %ld <%ld>\n", args->id, args->ret, $ns);"#;
    [words(&buffer), bpftrace(action, target)].concat()
}

/// A line and a stack for each call of 10 ms or more.
pub fn bpftrace_slow(target: Target) -> Vec<String> {
    let print = r#"printf("call %d = %ld <%ld>%s\n", args->id, args->ret, $ns, ustack);"#;
    bpftrace(&format!("if ($ns >= 10000000) {{ {print} }}"), target)
}

/// How those two scripts start the line of a call.
pub fn bpftrace_line(number: libc::c_long) -> String {
    format!("call {number} =")
}

fn bpftrace(at_exit: &str, target: Target) -> Vec<String> {
    let (pid, command) = match target {
        Target::Command(command) => ("cpid".into(), vec!["-c".into(), command.into()]),
        Target::Process(pid) => (pid.to_string(), vec![]),
    };
    let script = format!(
        "tracepoint:raw_syscalls:sys_enter /pid == {pid}/ {{ @start[tid] = nsecs; }}
         tracepoint:raw_syscalls:sys_exit /pid == {pid}/ {{
             $start = @start[tid];
             if ($start) {{ $ns = nsecs - $start; delete(@start[tid]); {at_exit} }}
         }}"
    );
    [words(&format!("bpftrace -B full -o {OUTPUT} -e")), vec![script], command].concat()
}

/// The number of lines of the output that contain `text`.
pub fn lines_with(trial: &Trial, text: &str) -> Result<u64> {
    Ok(trial.read(OUTPUT)?.lines().filter(|line| line.contains(text)).count() as u64)
}

/// The calls, stacks and other events that `tracer --json` says it lost.
pub fn tracer_losses(trial: &Trial) -> Result<u64> {
    let output = trial.read(OUTPUT)?;
    let end: Value = serde_json::from_str(output.lines().last().context("no output")?)?;
    ensure!(end["type"] == "end", "the output does not close with an `end` line");
    let count = |key| end[key].as_u64().with_context(|| format!("the `end` line has no `{key}`"));
    Ok(count("lost_calls")? + count("lost_stacks")? + count("lost_others")?)
}

/// The sum of bpftrace's `Lost N events` and perf's `LOST N events!`, in the output or `printed`.
pub fn peer_losses(trial: &Trial, printed: &str) -> Result<u64> {
    let count = |line: &str| {
        let (_, rest) = line.split_once("Lost ").or_else(|| line.split_once("LOST "))?;
        rest.split_once(" events")?.0.parse::<u64>().ok()
    };
    Ok(trial.read(OUTPUT)?.lines().chain(printed.lines()).filter_map(count).sum())
}

/// The number of samples in the output of `perf record`.
pub fn perf_samples(trial: &Trial) -> Result<u64> {
    let statistics = trial.run(&["perf", "report", "--stats", "-i", OUTPUT])?;
    let (_, rest) = statistics.split_once(" SAMPLE events:").context("perf has no samples")?;
    Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
}
