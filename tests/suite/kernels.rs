//! The tracer goes by what a kernel and its limits allow, and names the one that stands in its way.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use tracer_tests::environment::{in_vm, workload_path};
use tracer_tests::text::marker;
use tracer_tests::{Process, Status, has_frame, tracer};

#[test]
fn an_old_release_number_stops_nothing() {
    let trace = tracer("").under(["setarch", "--uname-2.6"]).workload("close 700").run();
    trace.assert_line(&marker(700));
}

#[test]
fn a_thread_that_is_not_the_leader_is_attached_to_alone() {
    let mut target = Process::ready("on-cue-in-thread close 700 then close 701");
    let threads = fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap();
    let mut tids = threads.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let tid = tids.find(|tid| *tid != target.pid().to_string()).unwrap();
    let tracing = tracer(&format!("--json -p {tid}")).start();
    tracing.wait_for_stderr(&format!("Process {tid} attached"));
    target.release();
    assert_eq!(tracing.finish().markers(), [700]);
}

#[test]
fn under_any_limit_of_open_files_it_works_or_names_the_limit() {
    let unable_to_raise = ["setpriv", "--inh-caps=-sys_resource", "--bounding-set=-sys_resource"];
    let mut limit = 4;
    let trace = loop {
        let run = tracer("--json -k -e trace=close").under(unable_to_raise);
        let run = run.under(["prlimit", &format!("--nofile={limit}")]);
        let trace = run.workload("close 700").outcome();
        if trace.status == Status::Exited(0) {
            break trace;
        }
        assert!(trace.stderr.contains("ulimit -n") && !trace.stderr.contains("report"), "{trace}");
        let needed = trace.stderr.split_whitespace().find_map(|word| word.parse::<u64>().ok());
        limit = (limit * 2).min(needed.unwrap()).max(limit + 1);
    };
    assert!(limit > 4, "{trace}");
    assert!(has_frame(&trace.calls("close").last().unwrap()["stack"], "main"), "{trace}");
}

/// Lockdown lasts until the next boot, so `cargo xtask vm` runs this last.
#[test]
#[ignore = "changes the machine: cargo xtask vm"]
fn a_kernel_that_is_locked_down_is_named() {
    assert!(in_vm(), "this test changes the machine");
    let script = "mount -t securityfs none /sys/kernel/security; \
                  echo confidentiality >/sys/kernel/security/lockdown";
    Process::output(Command::new("unshare").args(["--mount", "sh", "-c", script]));
    for flags in ["", "--why"] {
        let trace = tracer(flags).workload("close 700").outcome();
        assert_eq!(trace.status, Status::Exited(1), "{trace}");
        assert!(trace.stderr.contains("lockdown=") && !trace.stderr.contains("report"), "{trace}");
    }
}

/// The guest may have been up for only seconds, and no clock can be set back past its start.
const TIME_NAMESPACES: [[&str; 5]; 2] = [
    ["unshare", "--time", "--fork", "--monotonic=-1", "--boottime=7000"],
    ["unshare", "--time", "--fork", "--monotonic=5000", "--boottime=-1"],
];

fn seconds_since_1970() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[test]
fn times_are_true_whoever_is_in_a_time_namespace() {
    for namespace in TIME_NAMESPACES {
        let flags = "-f -ttt -e trace=close";
        for run in [tracer(flags).under(namespace), tracer(flags).command(namespace)] {
            let before = seconds_since_1970();
            let trace = run.workload("close 700").run();
            let time: f64 = trace.assert_match(r"(\d+\.\d+) close\(700\)")[0].parse().unwrap();
            assert!((before..seconds_since_1970()).contains(&time), "{before}\n{trace}");
        }
    }
}

#[test]
fn a_stuck_call_has_its_true_age_in_a_time_namespace() {
    for namespace in TIME_NAMESPACES {
        let before = seconds_since_1970();
        let run = tracer("--json --stuck 200ms -e trace=read").under(namespace);
        let mut tracing = run.command([workload_path()]).command(["wait"]).start();
        tracing.wait_for_line(r#""type":"stuck""#);
        let most = seconds_since_1970() - before;
        tracing.release();
        let trace = tracing.finish();
        let age = trace.of_type("stuck")[0]["duration_ns"].as_f64().unwrap() / 1e9;
        assert!((0.2..most).contains(&age), "{trace}");
    }
}
