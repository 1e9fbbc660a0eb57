//! What `--why`, `--stuck`, `--context` and `--hist` observe, whatever else the machine is doing.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tracer_tests::environment::workload_path;
use tracer_tests::{Process, Trace, has_frame, tracer};

const TIMES: [&str; 5] = ["running_ns", "sleeping_ns", "disk_ns", "runqueue_ns", "stopped_ns"];
const MILLISECOND: u64 = 1_000_000;

#[track_caller]
pub fn assert_times_add_up(trace: &Trace) {
    let spans: Vec<_> = trace.json().into_iter().filter(|line| line.get("why").is_some()).collect();
    assert!(!spans.is_empty() || !trace.of_type("finding").is_empty(), "{trace}");
    for span in spans {
        let sum: u64 = TIMES.iter().map(|time| span["why"][time].as_u64().unwrap()).sum();
        assert_eq!(span["duration_ns"], sum, "{span}");
    }
}

fn longest(spans: Vec<Value>, time: &str) -> Value {
    spans.into_iter().max_by_key(|span| span["why"][time].as_u64()).expect("a span")
}

#[test]
fn a_timer_is_not_blamed_on_the_task_that_it_interrupts() {
    let mut spinner = Command::new("taskset");
    let spinner = Process::start(
        spinner.args(["-c", "0"]).arg(workload_path()).args(["ready", "then", "compute", "900000"]),
    );
    spinner.wait_for_stdout("ready");
    let sleeps = ["sleep 300"; 3].join(" then ");
    let trace = tracer("--why --json").under(["taskset", "-c", "0"]).workload(&sleeps).run();
    assert_times_add_up(&trace);
    let sleeps = trace.calls("nanosleep");
    assert_eq!(sleeps.len(), 3, "{trace}");
    for sleep in &sleeps {
        assert_eq!(sleep["why"]["waker"], json!({"kind": "timer"}), "{sleep}");
    }
    // A kernel may run no program for a wake-up, nor for the switch after it.
    let has_stack = |sleep: &Value| has_frame(&sleep["why"]["kernel_stack"], "nanosleep");
    assert!(sleeps.iter().all(|it| has_stack(it) != (it["why"]["wake_lost"] == true)), "{trace}");
    assert!(sleeps.iter().any(has_stack), "{trace}");
}

#[test]
fn a_hostile_thread_name_stays_text_in_the_findings() {
    let run = tracer("--why").workload("named").command(["a\x1b[2J\nb"]);
    let trace = run.command(["then", "compute", "300"]).run();
    trace.assert_match(r"^\d\. .*a\\x1b\[2J\\nb");
    assert!(!trace.text.contains('\x1b') && !trace.stderr.contains('\x1b'), "{trace}");
}

#[test]
fn a_waker_that_is_not_traced_is_named_with_its_stack() {
    let mut target = Process::ready("ready then wait then wait");
    let mut tracing = tracer("--why --json --stuck 200ms").attach(&target);
    tracing.wait_for_line("\"stuck\"");
    target.release();
    tracing.wait_for_line("\"waker\"");
    tracing.close_stdin();
    let read = longest(tracing.interrupt().calls("read"), "sleeping_ns");
    let waker = &read["why"]["waker"];
    assert_eq!((&waker["kind"], &waker["pid"]), (&json!("task"), &json!(std::process::id())));
    assert!(has_frame(&waker["stack"], "::release"), "{waker}");
    assert_eq!(read["why"]["peer"]["pid"], std::process::id());
}

#[test]
fn a_thread_that_is_stopped_has_a_gap_of_stopped_time() {
    let target = Process::ready("ready then compute 900000");
    let tracing = tracer("--why --json").attach(&target);
    target.stop();
    std::thread::sleep(std::time::Duration::from_millis(300));
    let trace = tracing.interrupt();
    assert_times_add_up(&trace);
    let gap = longest(trace.of_type("gap"), "stopped_ns");
    assert!(gap["why"]["stopped_ns"].as_u64().unwrap() >= 290 * MILLISECOND, "{gap}");
    assert_eq!(gap["unfinished"], true);
    assert!(trace.of_type("finding").iter().any(|finding| finding["kind"] == "stopped"), "{trace}");
}

#[test]
fn a_command_that_is_killed_as_it_computes_has_its_gap() {
    let tracing = tracer("--why --json").workload("pid then compute 900000").start();
    let pid = tracing.wait_for_stdout("");
    std::thread::sleep(std::time::Duration::from_millis(500));
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    let gap = longest(tracing.outcome().of_type("gap"), "running_ns");
    assert!(has_frame(&gap["why"]["hot_stack"], "crunch"), "{gap}");
}

#[test]
fn idle_waits_are_folded_into_a_line_unless_they_are_asked_for() {
    let run = |flags| {
        let mut target = Process::ready("on-cue sleep 1000");
        let tracing = tracer("--why --slow 900ms").flags(flags).attach(&target);
        target.release();
        tracing.finish()
    };
    let folded = run("");
    folded.assert_match(r"sleeping as asked \(1x\)");
    assert!(folded.lines_starting("nanosleep").is_empty(), "{folded}");
    run("--idle").assert_match(r"nanosleep\(.*\n +idle, sleeping as asked; .*woken by a timer");
}

#[test]
fn a_call_from_before_the_attach_is_stuck_with_its_stack_and_is_not_disturbed() {
    let mut target = Process::ready("ready then wait then say done");
    target.wait_until_blocked_in(libc::SYS_read);
    let switches = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", target.pid())).unwrap();
        status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    let before = switches();
    let tracing = tracer("--stuck 100ms --json").attach(&target);
    tracing.wait_for_line("\"stuck\"");
    let [stuck] = &tracing.interrupt().of_type("stuck")[..] else { panic!("not one stuck call") };
    assert_eq!((&stuck["name"], &stuck["before_attach"]), (&json!("read"), &json!(true)));
    assert!(stuck["duration_ns"].as_u64().unwrap() >= 100 * MILLISECOND);
    assert!(has_frame(&stuck["stack"], "cue::wait") && stuck["stack_complete"] == true, "{stuck}");
    assert!(has_frame(&stuck["why"]["kernel_stack"], "pipe_read"), "{stuck}");
    assert_eq!(switches(), before, "the target was woken");
    target.release();
    target.wait_for_stdout("done");
}

#[test]
fn context_is_the_calls_just_before_the_slow_one_and_no_others_leave_the_kernel() {
    let workload = "getppid 2000 then close 700 701 702 703 then sleep 2000 then close 704";
    let run = |flags| tracer("--slow 1900ms --context 3").flags(flags).workload(workload).run();
    let trace = run("--json");
    let calls = trace.of_type("call");
    let seen: Vec<_> = calls
        .iter()
        .map(|call| (call["name"].as_str().unwrap(), call["context"] == true))
        .collect();
    assert_eq!(seen, [("close", true), ("close", true), ("close", true), ("nanosleep", false)]);
    assert_eq!(trace.markers(), [701, 702, 703]);
    assert_eq!(trace.end()["calls"], 1);
    let digits = raw_digits(&run("--dump"));
    assert!((1..40_000).contains(&digits), "{digits}");
}

/// The hexadecimal digits of all that the kernel side sent: 2000 calls would take 192,000.
fn raw_digits(dump: &Trace) -> usize {
    let from_kernel = dump.json().into_iter().filter(|record| record.get("cpu").is_some());
    from_kernel.filter_map(|record| Some(record["raw"].as_str()?.len())).sum()
}

#[test]
fn counts_and_histograms_are_made_in_the_kernel_and_survive_the_smallest_ring() {
    let trace =
        tracer("-c --hist --json --buffer 4K").workload("getppid 100000 then sleep 100").run();
    let row = |kind, key, name: &str| {
        trace.of_type(kind).into_iter().find(|row| row[key] == name).unwrap()
    };
    assert_eq!(row("summary", "name", "getppid")["calls"], 100_000);
    let (fast, slow) = (row("hist", "key", "getppid"), row("hist", "key", "nanosleep"));
    let buckets =
        fast["buckets"].as_array().unwrap().iter().map(|bucket| bucket["count"].as_u64().unwrap());
    assert_eq!((&fast["count"], buckets.sum::<u64>()), (&json!(100_000), 100_000));
    let ranks = ["p50_ns", "p90_ns", "p99_ns", "p999_ns", "max_ns"]
        .map(|rank| fast[rank].as_u64().unwrap());
    assert!(ranks.is_sorted() && ranks[0] > 0, "{fast}");
    assert!(
        slow["p50_ns"].as_u64().unwrap() >= 100 * MILLISECOND && slow["p50_ns"] == slow["total_ns"],
        "{slow}"
    );
    assert_eq!(trace.end()["lost_calls"], 0);
}

#[test]
fn histograms_can_be_by_file_thread_or_stack() {
    let rows = |by: &str| {
        let dd = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=50", "status=none"];
        tracer(&format!("--hist={by} --json -e trace=write")).command(dd).run().of_type("hist")
    };
    let [file] = &rows("file")[..] else { panic!("not one file") };
    assert_eq!((&file["key"], &file["count"]), (&json!("/dev/null"), &json!(50)));
    let [thread] = &rows("thread")[..] else { panic!("not one thread") };
    assert_eq!((&thread["comm"], &thread["count"]), (&json!("dd"), &json!(50)));
    let [stack] = &rows("stack")[..] else { panic!("not one stack") };
    assert!(has_frame(&stack["stack"], "write") && stack["count"] == 50, "{stack}");
    tracer("--hist").workload("getppid 7").run().assert_match(r"^ +7 .* getppid$");
}

#[test]
fn a_selection_is_not_said_to_be_everything() {
    let trace = tracer("--why --slow 20s -e trace=openat").workload("close 700").run();
    trace.assert_match("^Nothing that was selected was slow");
}

#[test]
fn an_idle_wait_that_is_folded_is_context_and_does_not_hide_its_own() {
    let directory = tempfile::TempDir::new().unwrap();
    let file = directory.path().join("lock").display().to_string();
    let mut holder = Process::ready(&format!("hold-lock {file}"));
    let workload = format!("close 700 then sleep 1000 then hold-lock {file}");
    let mut tracing = tracer("--why --slow 900ms --context 3").workload(&workload).start();
    tracing.wait_for_line("flock(");
    holder.release();
    tracing.release();
    tracing
        .finish()
        .assert_match(r"close\(700\).*\n.* nanosleep\(.*\n.* openat\(.*\n.* flock\(.* = 0");
}

#[test]
fn a_lock_whose_taker_has_ended_is_held_by_the_process_that_has_its_descriptor() {
    let directory = tempfile::TempDir::new().unwrap();
    let script = "exec 9>lock; flock 9; echo ready; read cue";
    let shell = Process::start(Command::new("sh").args(["-c", script]).current_dir(&directory));
    shell.wait_for_stdout("ready");
    let run = tracer("--why --json --stuck 100ms -e trace=flock").current_dir(&directory);
    let tracing = run.workload("hold-lock lock").start();
    tracing.wait_for_line("\"stuck\"");
    let trace = tracing.interrupt();
    let holder = &trace.of_type("stuck")[0]["why"]["lock_holder"];
    // In a pid namespace, the kernel leaves such a lock out of its table.
    let is_listed = std::fs::read_link("/proc/self/ns/pid").unwrap() == *"pid:[4026531836]";
    assert_eq!(holder["pid"], json!(is_listed.then_some(shell.pid())), "{trace}");
}

#[test]
fn a_poller_is_held_up_by_a_lock_of_its_own_kind_and_not_by_a_record_lock() {
    let directory = tempfile::TempDir::new().unwrap();
    let file = directory.path().join("lock").display().to_string();
    let holder = Process::ready(&format!("hold-lock {file}"));
    let script = "import fcntl, sys; f = open(sys.argv[1], 'w'); fcntl.lockf(f, fcntl.LOCK_EX); \
                  print('ready', flush=True); input()";
    let bystander = Process::start(Command::new("/usr/bin/python3").args(["-c", script, &file]));
    bystander.wait_for_stdout("ready");
    let tracing =
        tracer("--why --json --slow 200ms").workload(&format!("poll-lock {file}")).start();
    tracing.wait_for_stdout("still trying");
    // The lock stays held, since a tracer that lags looks for its holder late.
    let trace = tracing.interrupt();
    let polling = trace.of_type("finding").into_iter().find(|it| it["kind"] == "retry_loop");
    assert_eq!(polling.expect("a retry loop")["culprit"]["pid"], holder.pid(), "{trace}");
}

#[test]
fn a_stuck_call_with_more_memory_than_a_record_holds_keeps_its_times() {
    let script = "import os; os.writev(os.pipe()[1], [b'x' * 30000] * 64)";
    let run = tracer("--why --json --stuck 100ms -s 32768 -e trace=writev");
    let tracing = run.command(["/usr/bin/python3", "-c", script]).start();
    tracing.wait_for_line("\"stuck\"");
    let stuck = tracing.interrupt().of_type("stuck").remove(0);
    assert!(stuck["why"]["sleeping_ns"].is_u64(), "{}", stuck["why"]);
}
