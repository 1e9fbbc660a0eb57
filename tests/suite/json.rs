//! The lines and keys of `--json`, which scripts rely on.

use serde_json::{Value, json};
use tempfile::TempDir;
use tracer_tests::tracer;

fn has_null(value: &Value) -> bool {
    value.as_object().is_some_and(|line| line.values().any(Value::is_null))
}

#[test]
fn calls_stand_between_a_start_and_an_end_that_counts_them() {
    let trace = tracer("--json").workload("close 700").run();
    let lines = trace.json();
    assert_eq!(lines[0]["type"], "start");
    assert!(!lines[0]["schema"].is_null() && !lines[0]["wall_clock"].is_null(), "{trace}");
    assert!(lines.iter().all(|line| line["type"].is_string() && !has_null(line)), "{trace}");
    let end = trace.end();
    assert_eq!(end["calls"], trace.of_type("call").len());
    assert!(end["lost_calls"] == 0 && end["lost_stacks"] == 0, "{end}");
}

#[test]
fn a_call_has_its_thread_its_times_and_its_result() {
    let trace = tracer("--json").workload("pid then sleep 50 then close 700").run();
    let pid: u32 = trace.stdout.trim().parse().unwrap();
    let (sleep, close) = (&trace.calls("nanosleep")[0], trace.calls("close").pop().unwrap());
    assert!(sleep["pid"] == pid && sleep["tid"] == pid && sleep["comm"] == "workload", "{sleep}");
    assert!(
        sleep["ret"] == 0 && sleep.get("errno").is_none() && sleep.get("stack").is_none(),
        "{sleep}"
    );
    assert!(close["ret"] == -1 && close["errno"] == "EBADF", "{close}");

    let number = |value: &Value| value.as_u64().unwrap();
    let (entered, took) = (number(&sleep["time_ns"]), number(&sleep["duration_ns"]));
    assert!(took >= 50_000_000 && entered + took <= number(&close["time_ns"]), "{sleep} {close}");
}

#[test]
fn a_call_that_never_returns_has_no_result_and_no_duration() {
    let exit = tracer("--json").workload("close 700").run().calls("exit_group").remove(0);
    assert!(exit.get("ret").is_none() && exit.get("duration_ns").is_none(), "{exit}");
}

#[test]
fn numbers_are_numbers_flags_are_lists_and_structures_are_objects() {
    let directory = TempDir::new().unwrap();
    let trace = tracer("--json").current_dir(&directory).workload("sampler").run();
    let arguments = |name| -> Vec<Value> {
        let call = trace.calls(name).pop().unwrap();
        call["args"].as_object().unwrap().values().cloned().collect()
    };
    assert_eq!(arguments("openat")[1..3], [json!("data"), json!(["O_RDWR", "O_CREAT", "O_TRUNC"])]);
    let vector = arguments("writev");
    assert!(vector[0] == 3 && vector[2] == 2, "{vector:?}");
    assert_eq!(vector[1][0], json!({"iov_base": "plain", "iov_len": 5}));
    let mmap = &trace.calls("mmap")[0];
    assert_eq!(mmap["result"], format!("{:#x}", mmap["ret"].as_u64().unwrap()));
}

#[test]
fn signals_and_exits_have_lines() {
    let trace = tracer("--json").workload("pid then handle 10 then raise 10 then exit 3").outcome();
    let pid: u32 = trace.stdout.lines().next().unwrap().parse().unwrap();
    let (signals, exits) = (trace.of_type("signal"), trace.of_type("exit"));
    assert!(signals.len() == 1 && exits.len() == 1, "{trace}");
    for (line, value) in [(&signals[0], json!("SIGUSR1")), (&exits[0], json!(3))] {
        assert!(line["pid"] == pid && line["time_ns"].is_u64(), "{line}");
        assert!(line.as_object().unwrap().values().any(|it| *it == value), "{line}");
    }
}
