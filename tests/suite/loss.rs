//! Every selected call is shown or counted as lost, and no other call takes room in a ring.

use serde_json::Value;
use tracer_tests::environment::tracer_path;
use tracer_tests::text::marker;
use tracer_tests::{Process, Trace, Tracing, tracer};

/// Releases the target while the tracer is stopped, and lets the tracer go on after `done`.
fn while_stopped(tracing: &Tracing, target: &mut Process, done: impl FnOnce(&Process)) {
    tracing.stop();
    target.release();
    done(target);
    tracing.signal(libc::SIGCONT);
}

/// Traces a workload that runs to its end while nothing reads the rings.
pub fn unread(flags: &str, workload: &str) -> Trace {
    let mut target = Process::ready(&format!("on-cue {workload}"));
    let tracing = tracer(flags).attach(&target);
    while_stopped(&tracing, &mut target, |target| _ = target.wait());
    tracing.finish()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

/// How many calls were lost, after checking that the lines and the end agree and add up to `made`.
#[track_caller]
pub fn assert_accounted(trace: &Trace, made: u64) -> u64 {
    let (lines, end) = (trace.json(), trace.end());
    let calls = || lines.iter().filter(|line| line["type"] == "call");
    let losses = lines.iter().filter(|line| line["type"] == "lost");
    let (shown, lost) = (calls().count() as u64, losses.map(|it| number(&it["calls"])).sum());
    assert_eq!((number(&end["calls"]), number(&end["lost_calls"])), (shown, lost), "{trace}");
    assert_eq!(shown + lost, made, "{trace}");

    // A duration made from one call's entry and a later one's exit would overlap the next call.
    let mut spans: Vec<_> = calls()
        .map(|call| ["tid", "time_ns", "duration_ns"].map(|key| number(&call[key])))
        .collect();
    spans.sort_unstable();
    for &[[tid, entered, took], [next_tid, next, _]] in spans.array_windows() {
        assert!(tid != next_tid || entered + took <= next, "{tid} overlaps itself at {entered}");
    }
    lost
}

const MILLION: &str = "in-threads 16 getppid 62500";
const SMALLEST: &str = "-f --json --buffer 4K -e trace=getppid";

#[test]
fn a_loss_that_lasts_to_the_very_end_is_counted_exactly() {
    let trace = unread(SMALLEST, MILLION);
    assert!(assert_accounted(&trace, 1_000_000) > 990_000, "{trace}");
}

#[test]
fn losses_while_the_reader_runs_are_counted_exactly() {
    assert_accounted(&tracer(SMALLEST).workload(MILLION).run(), 1_000_000);
}

/// On a real-time kernel, the target preempts the other processes in the middle of their calls.
#[test]
fn calls_are_counted_exactly_while_other_processes_are_busy_in_bpf() {
    let _noise = [(); 2].map(|()| Process::ready("bpf-noise"));
    let bursts = ["getppid 200 then sleep 1"; 100].join(" then ");
    for flags in [SMALLEST, "--json -e trace=getppid"] {
        assert_accounted(&tracer(flags).workload(&bursts).run(), 20_000);
    }
}

#[test]
fn a_loss_is_marked_where_it_happened() {
    let mut target = Process::ready("on-cue getppid 20000 then say done then wait then close 700");
    let tracing = tracer("--buffer 64K -e trace=getppid,close").attach(&target);
    while_stopped(&tracing, &mut target, |target| _ = target.wait_for_stdout("done"));
    tracing.wait_for_line("+++ lost ");
    target.release();

    let trace = tracing.finish();
    let lines = trace.lines();
    let end =
        lines.iter().position(|line| *line == marker(700)).unwrap_or_else(|| panic!("{trace}"));
    let count = |line: &String| match line.strip_prefix("+++ lost ") {
        Some(rest) => rest.split(' ').next().unwrap().parse().unwrap(),
        None => u64::from(line.starts_with("getppid()")),
    };
    assert_eq!(lines[..end].iter().map(count).sum::<u64>(), 20_000, "{trace}");
    trace.assert_match(r"^\+\+\+ lost \d+ calls \+\+\+$");
    assert!(trace.stderr.contains("--buffer"), "no warning with the remedy\n{trace}");
}

#[test]
fn a_summary_does_not_hide_a_loss() {
    let trace = unread("-C --buffer 4K -e trace=getppid", "getppid 20000");
    let rows = tracer_tests::text::summary_rows(&trace.text);
    let lost = 20_000 - rows.first().map_or(0, |(_, calls, _)| *calls);
    assert!(lost > 0 && trace.stderr.contains(&lost.to_string()), "{trace}");
}

#[test]
fn a_summary_alone_needs_no_room_in_a_ring() {
    let trace = unread("-c --buffer 4K -e trace=getppid", "getppid 20000");
    assert_eq!(tracer_tests::text::summary_rows(&trace.text)[0].1, 20_000, "{trace}");
}

#[test]
fn stacks_leave_the_last_of_a_ring_to_calls_and_are_counted() {
    let calls = 2000;
    // On one CPU, so that it has one ring.
    let workload = format!("move-to 0 then getppid {calls}");
    let trace = unread("--json -k --buffer 1M -e trace=getppid", &workload);
    let shown = trace.calls("getppid");
    let bare = shown.iter().filter(|call| call.get("stack").is_none()).count() as u64;
    assert_eq!(assert_accounted(&trace, calls), 0, "{trace}");
    assert_eq!(number(&trace.end()["lost_stacks"]), bare, "{trace}");
    // A stack of the workload takes from 1 to 16 KB, by its build.
    assert!((50..1000).contains(&(calls - bare)), "{bare} bare\n{trace}");
}

#[test]
fn a_larger_ring_holds_what_a_small_one_loses() {
    let trace = unread("--json --buffer 8M -e trace=getppid", "getppid 20000");
    assert_eq!(assert_accounted(&trace, 20_000), 0);
}

#[test]
fn a_rejected_call_never_leaves_the_kernel() {
    for selection in ["-e trace=close", "-Z", "-e status=failed", "--slow 10s"] {
        let trace = unread(&format!("--json --buffer 64K {selection}"), "getppid 50000");
        // Had they been sent, nearly all would have been lost.
        let end = trace.end();
        assert!(number(&end["calls"]) + number(&end["lost_calls"]) < 10, "{selection}\n{trace}");
    }
}

#[test]
fn a_burst_of_a_million_calls_is_printed_whole() {
    // On a loaded machine, the burst must not get the CPU time that the tracer is denied.
    let run = tracer("-e trace=getppid").command(["nice", "-n", "19"]);
    let trace = run.workload("getppid 1000000").run();
    let shown = trace.text.lines().filter(|line| line.starts_with("getppid() ")).count();
    assert_eq!(shown, 1_000_000, "{trace}");
    assert_eq!(trace.stderr, "");
}

/// Each change holds up the thread that drains the rings, for as long as the changer lacks a CPU.
#[test]
fn a_flood_of_stacks_seldom_changes_the_tracers_address_space() {
    let changes = |calls: u32| -> u64 {
        let trace = tracer("-f -c --json -e trace=brk,mmap,mprotect,mremap,munmap")
            .command([tracer_path()])
            .command(["-f", "-k", "-o", "/dev/null"])
            .workload(&format!("in-threads 8 getppid {calls}"))
            .run();
        trace.of_type("summary").iter().map(|row| number(&row["calls"])).sum()
    };
    let (quiet, flooded) = (changes(1), changes(2000));
    assert!(quiet > 0 && flooded < quiet + 100, "{flooded} changes against {quiet}");
}
