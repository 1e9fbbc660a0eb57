//! Which calls get a stack. What is in a stack is another module's topic.

use serde_json::Value;
use tracer_tests::tracer;

const WORKLOAD: &str = "getppid 100 then sleep 400 then close 700";

/// Asserts that exactly the calls that `deserves` picks have a stack, and that all are shown.
#[track_caller]
fn assert_stacks_on(flags: &str, deserves: impl Fn(&Value) -> bool) {
    let trace = tracer("--json").flags(flags).workload(WORKLOAD).run();
    assert_eq!(trace.calls("getppid").len(), 100, "{trace}");
    let calls = trace.of_type("call");
    assert!(calls.iter().any(&deserves), "{trace}");
    // The first `execve` is made by the tracer's own code.
    for call in &calls[1..] {
        let has_frames = call["stack"].as_array().is_some_and(|frames| !frames.is_empty());
        assert_eq!(has_frames, deserves(call), "{call}");
    }
}

fn is_slow(call: &Value) -> bool {
    call["duration_ns"].as_u64() >= Some(300_000_000)
}

fn failed(call: &Value) -> bool {
    call.get("errno").is_some()
}

#[test]
fn k_gives_every_call_a_stack() {
    assert_stacks_on("-k", |_| true);
}

#[test]
fn stacks_can_be_kept_to_failed_calls() {
    assert_stacks_on("--stack-on failed", failed);
}

#[test]
fn stacks_can_be_kept_to_slow_calls() {
    assert_stacks_on("--stack-on slow=300ms", is_slow);
}

#[test]
fn stacks_can_be_kept_to_named_calls() {
    let named = |call: &Value| call["name"] == "close" || call["name"] == "exit_group";
    assert_stacks_on("--stack-on trace=close,exit_group", named);
}

#[test]
fn any_one_condition_suffices() {
    assert_stacks_on("--stack-on failed --stack-on slow=300ms --stack-on trace=brk", |call| {
        failed(call) || is_slow(call) || call["name"] == "brk"
    });
}

#[test]
fn stacks_can_be_kept_to_every_nth_call() {
    let trace = tracer("--json -e trace=getppid --stack-on every=10").workload("getppid 200").run();
    let stacks = trace.calls("getppid").iter().filter(|call| call["stack"].is_array()).count();
    assert_eq!(stacks, 20, "{trace}");
}

#[test]
fn in_text_the_frames_follow_their_call() {
    let trace = tracer("--stack-on trace=nanosleep").workload("sleep 1 then close 700").run();
    trace.assert_match(r"^nanosleep\(.*\n( > /.*\[0x[0-9a-f]+\]\n){3,}close\(700\).*\n\w+\(");
}

#[test]
fn only_the_slow_calls_stack_leaves_the_kernel() {
    for flags in ["--stack-on slow=25ms", "--slow 25ms -k"] {
        let trace = tracer("--dump -e trace=readv").flags(flags).workload("slow-read").run();
        let stacks = trace.json().iter().filter(|record| record.get("regs_abi").is_some()).count();
        // One, unless a fast read was preempted.
        let slow: usize = trace.stdout.trim().parse().unwrap();
        assert!((1..=slow).contains(&stacks), "{stacks} stacks for {slow} slow calls\n{trace}");
    }
}
