//! Real stalls, each with something that misleads: the first finding of `--why` must name the cause.
//!
//! A target that has to wait for a CPU is slow for that reason too. So these run one at a time, after
//! the rest of the suite, and those of this file with their programs at a real-time priority.

mod brokers;
mod commands;
mod following;
mod memory;
mod network;
mod postgresql;
mod runtimes;
mod storage;
mod transfers;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tracer_tests::environment::workload_path;
use tracer_tests::{Process, Trace, has_frame, tracer, wait_until};

use crate::why::assert_times_add_up;

const URGENT: [&str; 3] = ["chrt", "--rr", "1"];
const MILLISECOND: u64 = 1_000_000;

fn urgent(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(URGENT[0]);
    command.args(&URGENT[1..]).arg(program);
    command
}

fn start_workload(mut launcher: Command, words: &str) -> Process {
    let process = Process::start(launcher.args(words.split(' ')));
    process.wait_for_stdout("ready");
    process
}

fn urgent_workload(words: &str) -> Process {
    start_workload(urgent(workload_path()), words)
}

fn port_of(server: &Process) -> String {
    server.wait_for_stdout("port ")["port ".len()..].trim().to_owned()
}

#[track_caller]
fn first_finding(trace: &Trace, kind: &str) -> Value {
    assert_times_add_up(trace);
    let findings = trace.of_type("finding");
    let texts: Vec<_> = findings.iter().map(|finding| &finding["text"]).collect();
    assert_eq!(findings.first().map(|first| &first["kind"]), Some(&json!(kind)), "{texts:#?}");
    findings[0].clone()
}

#[track_caller]
fn assert_only_idle(trace: &Trace, reason: &str) {
    assert_eq!(trace.of_type("finding"), [] as [Value; 0]);
    assert!(trace.of_type("idle").iter().any(|idle| idle["reason"] == reason), "{trace}");
}

#[test]
fn waiters_for_a_mutex_are_traced_to_the_thread_that_computes_with_it() {
    let target = urgent_workload("contended-mutex");
    let trace = tracer("--why --json --for 2s").pid(&target).run();
    let finding = first_finding(&trace, "lock");
    assert_eq!(
        (&finding["comm"], &finding["culprit"]["comm"]),
        (&json!("worker"), &json!("indexer"))
    );
    assert_eq!(finding["tids"].as_array().unwrap().len(), 3);
    assert!(has_frame(&finding["stack"], "look_up"), "{finding}");
    assert!(has_frame(&finding["culprit"]["stack"], "rebuild_index"), "{finding}");
    assert!(has_frame(&finding["culprit"]["hot_stack"], "crunch"), "{finding}");
    let woken_by_another_waiter = |call: &&Value| call["why"]["waker"]["comm"] == "worker";
    let calls = trace.calls("futex");
    let chained: Vec<_> = calls.iter().filter(woken_by_another_waiter).collect();
    assert!(
        chained.iter().any(|call| call["why"]["first_waker"]["comm"] == "indexer"),
        "{chained:?}"
    );
    assert!(trace.of_type("finding").iter().all(|finding| finding["comm"] != "pool"));
}

#[test]
fn a_full_pipe_is_traced_to_the_process_that_reads_it() {
    let script =
        format!("cat /dev/zero | tr '\\0' x | {} slow-consumer", workload_path().display());
    let trace = tracer("--why --json").under(URGENT).command(["sh", "-c", &script]).run();
    let finding = first_finding(&trace, "pipe_full");
    assert_eq!((&finding["comm"], &finding["call"]), (&json!("tr"), &json!("write")));
    assert_eq!(
        (&finding["peer"]["comm"], &finding["culprit"]["comm"]),
        (&json!("workload"), &json!("workload"))
    );
    assert!(finding["file"].as_str().unwrap().starts_with("pipe:["), "{finding}");
    assert!(has_frame(&finding["kernel_stack"], "pipe_write"), "{finding}");
}

#[test]
fn a_niced_process_is_found_waiting_for_the_cpu_that_a_spinner_has() {
    let on_first_cpu = |mut command: Command| {
        command.args(["-c", "0"]).arg(workload_path());
        command
    };
    let mut niced = Command::new("nice");
    niced.args(["-n", "19", "taskset"]);
    let target = start_workload(on_first_cpu(niced), "ticker");
    let spinner = start_workload(on_first_cpu(urgent("taskset")), "ready then compute 20000");
    let finding = first_finding(&tracer("--why --json --for 2s").pid(&target).run(), "runqueue");
    assert_eq!(finding["culprit"]["pid"], spinner.pid(), "{finding}");
    assert!(finding["total_ns"].as_u64().unwrap() > 500 * MILLISECOND, "{finding}");
    let placement = "It may run only on CPU 0, and has a nice value of 19.";
    assert!(finding["text"].as_str().unwrap().ends_with(placement), "{finding}");
}

#[test]
fn a_wait_for_a_cpu_is_put_down_to_who_had_it_longest_and_not_to_who_had_it_last() {
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", "0"]).arg(workload_path());
    let target = start_workload(pinned, "ticker");
    let tracing = tracer("--why --json --slow 100ms").attach(&target);
    let script = r#""$0" pid then compute 400; "$0" compute 3"#;
    let mut hogs = urgent("taskset");
    let longest = Process::output(hogs.args(["-c", "0", "sh", "-c", script]).arg(workload_path()));
    let finding = first_finding(&tracing.interrupt(), "runqueue");
    assert_eq!(finding["culprit"]["pid"].to_string(), longest.trim(), "{finding}");
}

#[test]
fn a_deadlock_and_a_file_lock_from_before_the_attach_are_named_with_their_holders() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("lock").display().to_string();
    let holder = urgent_workload(&format!("hold-lock {file}"));
    let target = urgent_workload(&format!("deadlock {file}"));
    target.wait_for_stdout("holding 0");
    target.wait_for_stdout("holding 1");
    target.wait_until_blocked_in(libc::SYS_flock);
    let trace = tracer("--why --json --for 1.5s").pid(&target).run();

    let deadlock = first_finding(&trace, "deadlock");
    let [first, second] = &deadlock["cycle"].as_array().unwrap()[..] else { panic!("{deadlock}") };
    assert_eq!(
        (&first["lock_holder"]["tid"], &second["lock_holder"]["tid"]),
        (&second["tid"], &first["tid"])
    );
    assert_ne!(first["futex"], second["futex"]);
    let stuck = trace.of_type("stuck");
    let stuck_in =
        |function: &str| stuck.iter().filter(|call| has_frame(&call["stack"], function)).count();
    assert_eq!(
        (stuck.len(), stuck_in("transfer"), stuck_in("workload::main")),
        (3, 2, 1),
        "{stuck:#?}"
    );
    let lock = &trace.of_type("finding")[1];
    assert_eq!((&lock["kind"], &lock["file"]), (&json!("file_lock"), &json!(file)));
    assert_eq!(lock["culprit"]["pid"], holder.pid());
}

#[test]
fn a_slow_upstream_is_found_among_longer_idle_waits() {
    let upstream = Process::start(urgent(workload_path()).arg("slow-upstream"));
    let server = include_str!("../../programs/server.py");
    let server = Process::start(urgent("python3").args(["-c", server, &port_of(&upstream)]));
    let address = format!("127.0.0.1:{}", port_of(&server));
    let tracing = tracer("--why --json").attach(&server);
    let mut client = BufReader::new(TcpStream::connect(address).unwrap());
    for path in ["home", "report", "home", "report", "home"] {
        client.get_mut().write_all(format!("GET /{path}\n").as_bytes()).unwrap();
        client.read_line(&mut String::new()).unwrap();
        std::thread::sleep(Duration::from_millis(450));
    }
    let trace = tracing.interrupt();

    let finding = first_finding(&trace, "reply_wait");
    assert_eq!(finding["peer"]["address"], format!("127.0.0.1:{}", port_of(&upstream)));
    assert_eq!(finding["culprit"]["pid"], upstream.pid());
    assert_eq!((&finding["request"], &finding["count"]), (&json!("GET /report\n"), &json!(2)));
    assert!(
        trace.of_type("idle").iter().any(|idle| idle["reason"] == "waiting for the next request")
    );
}

struct Redis {
    process: Process,
    socket: PathBuf,
    _directories: [TempDir; 2],
}

impl Redis {
    fn start() -> Self {
        // Its files must be on a disk, which /tmp may not be, and a socket's path must be short.
        let directories = [TempDir::new_in("/var/tmp").unwrap(), TempDir::new().unwrap()];
        let socket = directories[1].path().join("socket");
        let mut command = urgent("redis-server");
        command.args([
            "--port",
            "0",
            "--save",
            "",
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
        ]);
        command.args(["--enable-debug-command", "yes", "--unixsocket"]).arg(&socket);
        let process = Process::start(command.arg("--dir").arg(directories[0].path()));
        wait_until("Redis to listen", || Path::exists(&socket).then_some(()));
        Self { process, socket, _directories: directories }
    }

    fn client(&self, program: &str, words: &str) -> String {
        Process::output(urgent(program).arg("-s").arg(&self.socket).args(words.split(' ')))
    }
}

#[test]
fn a_commands_quick_round_trips_are_followed_to_the_syncs_of_redis() {
    let redis = Redis::start();
    let run = tracer("--why --json").command(["redis-cli", "-s", redis.socket.to_str().unwrap()]);
    let findings = run.command(["-r", "8000", "incr", "n"]).run().of_type("finding");
    let is_in_sync = |finding: &Value| crate::requests::last_hop(finding)["call"] == "fdatasync";
    assert!(findings.iter().any(is_in_sync), "{findings:#?}");
}

#[test]
fn many_short_syncs_of_redis_are_added_up_and_its_fork_is_found_on_the_cpu() {
    let redis = Redis::start();
    // A fast machine copies a gigabyte's page tables in 9 ms, and a finding takes 15 here.
    redis.client("redis-cli", "debug populate 300000 key 10000");
    let tracing = tracer("--why --json --slow 5ms").attach(&redis.process);
    redis.client("redis-benchmark", "-t set -n 4000 -c 2");
    redis.client("redis-cli", "bgsave");
    let trace = tracing.interrupt();

    let findings = trace.of_type("finding");
    assert_eq!(findings[0]["call"], "fdatasync", "{}", findings[0]["text"]);
    assert!(findings[0]["file"].as_str().unwrap().ends_with(".aof"), "{}", findings[0]);
    let texts = Vec::from_iter(findings.iter().map(|finding| &finding["text"]));
    let of_kind = |kind: &str, call: &str| {
        let found =
            findings.iter().find(|finding| finding["kind"] == kind && finding["call"] == call);
        found.unwrap_or_else(|| panic!("no {kind} of {call}: {texts:#?}"))
    };
    // On a busy disk, some of the syncs are slow by themselves, and tell the same story.
    if findings[0]["kind"] != "disk" {
        assert!(of_kind("many_calls", "fdatasync")["count"].as_u64().unwrap() >= 1000);
    }
    assert!(has_frame(&of_kind("in_kernel", "clone")["kernel_stack"], "copy_"));
}

#[test]
fn an_idle_redis_has_no_stall() {
    let redis = Redis::start();
    redis.client("redis-cli", "ping");
    assert_only_idle(
        &tracer("--why --json --for 1.5s").pid(&redis.process).run(),
        "a timed wait that ran out",
    );
}

#[test]
fn an_idle_thread_pool_has_no_stall() {
    let target = urgent_workload("idle-pool");
    assert_only_idle(
        &tracer("--why --json --for 1.5s").pid(&target).run(),
        "waiting on a condition variable",
    );
}

#[test]
fn an_event_loop_that_computes_has_a_gap_with_its_hot_stack() {
    let finding =
        first_finding(&tracer("--why --json").under(URGENT).workload("event-loop").run(), "gap");
    assert!(
        has_frame(&finding["stack"], "crunch") && has_frame(&finding["stack"], "on_timer"),
        "{finding}"
    );
    assert!(
        finding["count"].as_u64().unwrap() >= 4
            && finding["total_ns"].as_u64().unwrap() > 400 * MILLISECOND
    );
}

#[test]
fn a_lock_that_is_taken_by_polling_is_one_episode() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("lock").display().to_string();
    let mut holder = urgent_workload(&format!("hold-lock {file}"));
    let tracing =
        tracer("--why --json").under(URGENT).workload(&format!("poll-lock {file}")).start();
    tracing.wait_for_stdout("still trying");
    holder.release();
    let finding = first_finding(&tracing.finish(), "retry_loop");
    assert_eq!(
        (&finding["count"], &finding["call"], &finding["file"]),
        (&json!(1), &json!("flock"), &json!(file))
    );
    assert!(finding["total_ns"].as_u64().unwrap() >= 500 * MILLISECOND, "{finding}");
    assert_eq!(finding["culprit"]["pid"], holder.pid());
}
