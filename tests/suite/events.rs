//! `--event`: samples of the targets alone, among the calls, and none lost in silence.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tracer_tests::environment::in_vm;
use tracer_tests::{Process, Status, Tape, Trace, has_frame, tracer};

/// It exists wherever the tracer runs, and a workload decides how often it fires.
const ON_EACH_CALL: &str = "raw_syscalls:sys_enter";

fn address(value: &str) -> usize {
    usize::from_str_radix(value.trim().trim_start_matches("0x"), 16).expect("an address")
}

/// The samples of an event that stand between the lines of two markers.
fn between(trace: &Trace, [first, last]: [i64; 2], event: &str) -> Vec<Value> {
    let is_marker = |line: &Value, fd| line["name"] == "close" && line["args"]["fd"] == fd;
    let lines = trace.json().into_iter().skip_while(|line| !is_marker(line, first));
    let lines = lines.take_while(|line| !is_marker(line, last));
    lines.filter(|line| line["type"] == "sample" && line["event"] == event).collect()
}

#[test]
fn calls_and_samples_with_and_without_stacks_stand_in_time_order() {
    let trace = tracer("--json --event cpu-clock/freq=199,stack=dwarf/ --event page-faults")
        .workload("close 700 then touch 50 then close 701 then burn 300 then close 702")
        .run();
    assert_eq!(trace.markers(), [700, 701, 702], "{trace}");

    let (start, page) = (address(&trace.stdout), rustix::param::page_size());
    let faults = between(&trace, [700, 701], "page-faults");
    let touched = faults.iter().map(|fault| address(fault["address"].as_str().unwrap()));
    let touched = Vec::from_iter(touched.filter(|at| (start..start + 50 * page).contains(at)));
    assert_eq!(touched, Vec::from_iter((0..50).map(|index| start + index * page)), "{trace}");
    assert!(faults.iter().all(|it| it.get("stack").is_none() && it["period"] == 1), "{trace}");

    let ticks = between(&trace, [701, 702], "cpu-clock");
    let whole =
        |it: &&Value| has_frame(&it["stack"], "samples::burn") && it["stack_complete"] == true;
    assert!(ticks.iter().filter(whole).count() >= 10, "{trace}");
    assert!(ticks.iter().all(|tick| tick["comm"] == "workload"), "{trace}");

    // A call's line stands at its exit.
    let time = |it: &Value| Some(it["time_ns"].as_u64()? + it["duration_ns"].as_u64().unwrap_or(0));
    assert!(trace.json().iter().filter_map(time).is_sorted(), "{trace}");
    let end = trace.end();
    assert_eq!(end["samples"], trace.of_type("sample").len());
    assert_eq!(end["lost_samples"], 0);
}

#[test]
fn in_text_a_sample_is_a_line_with_its_registers_and_frames_below() {
    let trace = tracer("-e trace=close --event page-faults/regs,stack=fp,name=fault/u")
        .workload("touch 1 then close 700")
        .run();
    let at = trace.stdout.trim();
    trace.assert_match(&format!(
        r"^\*\*\* fault period=1 address={at} at /.*workload\(.+\) \[0x\w+\] \*\*\*\n \| .* sp=0x\w+ .*\n > /.*workload\((?s:.*)^close\(700\)"
    ));
}

#[test]
fn the_kernels_frames_are_named_and_come_before_the_programs() {
    let trace = tracer("--json --event context-switches/stack=dwarf/")
        .workload("close 700 then sleep 50 then close 701")
        .run();
    let asleep = between(&trace, [700, 701], "context-switches");
    let asleep = asleep.iter().find(|sample| has_frame(&sample["stack"], "nanosleep"));
    let asleep = asleep.unwrap_or_else(|| panic!("no switch in nanosleep\n{trace}"));
    let innermost = &asleep["stack"][0];
    assert!(innermost["module"] == "[kernel]" && innermost["function"].is_string(), "{asleep}");
    assert!(has_frame(&asleep["stack"], "basic::sleep"), "{asleep}");
}

#[test]
fn a_period_takes_one_occurrence_in_so_many() {
    let trace = tracer("--json")
        .arg(format!("--event={ON_EACH_CALL}/period=100/"))
        .workload("close 700 then getppid 5000 then close 701")
        .run();
    let samples = between(&trace, [700, 701], ON_EACH_CALL);
    // Each CPU keeps a count of its own.
    assert!((25..=75).contains(&samples.len()), "{} samples\n{trace}", samples.len());
    assert!(samples.iter().all(|sample| sample["period"] == 100), "{trace}");
}

#[test]
fn samples_of_other_processes_never_enter_the_rings() {
    // With so little room, the bystander's faults would show as samples or as a loss.
    let mut target = Process::ready("on-cue touch 1");
    let mut bystander = Process::ready("on-cue touch 20000");
    let tracing = tracer("--json -e trace=none --buffer 1M --event page-faults").attach(&target);
    tracing.stop();
    for process in [&mut bystander, &mut target] {
        process.release();
        process.wait();
    }
    tracing.signal(libc::SIGCONT);
    let trace = tracing.finish();
    let samples = trace.of_type("sample");
    assert!(!samples.is_empty() && samples.iter().all(|it| it["pid"] == target.pid()), "{trace}");
    assert_eq!(trace.end()["lost_samples"], 0, "{trace}");
}

#[test]
fn threads_and_children_are_sampled_only_with_follow() {
    for event in [ON_EACH_CALL, "page-faults"] {
        for (flags, expected) in [("", 1), ("-f", 4)] {
            let trace = tracer("--json -e trace=none --event")
                .arg(event)
                .flags(flags)
                .workload("in-threads 2 touch 1 then in-child touch 1")
                .run();
            let tids = trace.of_type("sample").into_iter().map(|sample| sample["tid"].as_u64());
            let threads = std::collections::BTreeSet::from_iter(tids);
            assert_eq!(threads.len(), expected, "{event} {flags}\n{trace}");
        }
    }
}

#[test]
fn a_tracepoint_hides_no_hit_from_another_session() {
    let sessions = [300, 500].map(|calls| {
        let target =
            Process::ready(&format!("on-cue close 700 then getppid {calls} then close 701"));
        let tracing = tracer("--json -e trace=close --event").arg(ON_EACH_CALL).attach(&target);
        (calls, target, tracing)
    });
    for (calls, mut target, tracing) in sessions {
        target.release();
        let trace = tracing.finish();
        // The second marker's own entry is among them.
        assert_eq!(between(&trace, [700, 701], ON_EACH_CALL).len(), calls + 1, "{trace}");
    }
}

#[test]
fn a_breakpoint_samples_each_write_of_each_thread() {
    let mut target = Process::ready("poked-address then on-cue poke 3 then in-threads 2 poke 2");
    let at = target.wait_for_stdout("0x");
    let event = format!("--event=mem:{at}/8:w");
    let tracing = tracer("--json -f -e trace=none").arg(event).attach(&target);
    target.release();
    let trace = tracing.finish();
    let samples = trace.of_type("sample");
    assert_eq!(samples.len(), 7, "{trace}");
    assert!(samples.iter().all(|sample| sample["address"] == at), "{trace}");
}

#[test]
fn every_sample_is_shown_or_counted_as_lost() {
    let mut target = Process::ready("poked-address then on-cue in-threads 2 poke 1000");
    let event = format!("--event=mem:{}:w/len=8,name=poke/", target.wait_for_stdout("0x"));
    let tracing = tracer("--json -f -e trace=none --buffer 4K").arg(event).attach(&target);
    tracing.stop();
    target.release();
    target.wait();
    tracing.signal(libc::SIGCONT);
    let trace = tracing.finish();
    let losses = trace.of_type("lost").into_iter().filter(|line| line["event"] == "poke");
    let lost: u64 = losses.filter_map(|line| line["samples"].as_u64()).sum();
    assert!(lost > 0 && trace.end()["lost_samples"] == lost, "{trace}");
    assert_eq!(trace.of_type("sample").len() as u64 + lost, 2000, "{trace}");
    assert!(trace.stderr.contains(&format!("{lost} samples")), "{trace}");
}

#[test]
fn throttling_is_reported_with_a_rate_to_try() {
    // It counts nanoseconds, so one hit is worth more samples than a tick allows.
    let trace = tracer("-e trace=none --event sched:sched_stat_runtime/period=2/")
        .workload("burn 20")
        .run();
    assert!(trace.stderr.contains("THROTTLE") && trace.stderr.contains("period=8"), "{trace}");
}

#[test]
fn a_replay_has_the_samples_that_the_live_run_had_and_perf_prints_them_all() {
    let tape = Tape::new();
    let events = "--event cpu-clock/stack=dwarf/ --event page-faults/regs/ --event";
    let live = tape.record("--json").flags(events).arg(ON_EACH_CALL);
    let live = live.workload("touch 10 then burn 50").run();
    assert_eq!(tape.replay("--json").run().text, live.text);

    let printed = tape.perf_script("-F event");
    let samples = live.of_type("sample");
    for event in ["cpu-clock", "page-faults", ON_EACH_CALL] {
        let shown = samples.iter().filter(|sample| sample["event"] == event).count();
        assert!(
            shown > 0 && printed.matches(event).count() == shown,
            "{event}: {shown}\n{printed}"
        );
    }
}

#[test]
fn perf_unwinds_the_stacks_of_a_recording_of_a_command_and_of_an_attach() {
    let tape = Tape::new();
    let run = || tape.record("--event page-faults/stack=dwarf/u");
    let assert_unwound = || {
        let printed = tape.perf_script("-F ip,sym");
        assert!(printed.contains("__libc_start_main"), "{printed}");
    };
    run().command(["cat", "/dev/null"]).run();
    assert_unwound();

    let mut shell = Process::start(
        Command::new("sh").args(["-c", "echo ready; read cue; (echo a child that does not exec)"]),
    );
    shell.wait_for_stdout("ready");
    let tracing = run().attach(&shell);
    shell.release();
    tracing.finish();
    assert_unwound();
}

#[test]
fn an_event_that_cannot_be_had_is_explained_before_the_command_runs() {
    for (event, status, reason) in [
        ("cpu-clok", 2, "did you mean cpu-clock?"),
        ("cpu-clock/stack=lbr/", 2, "none, fp or dwarf"),
        ("raw_syscalls:sys_entr", 2, "did you mean sys_enter?"),
        ("software/config=2,bogus=1/", 2, "has no term or event bogus"),
        ("cpu-clock/branch=cond/", 1, "try cycles/branch=any/"),
        ("cpu-clock/freq=2000000000/", 1, "kernel.perf_event_max_sample_rate"),
        ("arm_spe_99//", 1, "no PMU arm_spe_99"),
        ("mem:0x1000/3000:w", 1, "len is 1, 2, 4 or 8"),
    ] {
        let trace = tracer("--event").arg(event).workload("say ran").outcome();
        assert_eq!((trace.status, &*trace.stdout), (Status::Exited(status), ""), "{trace}");
        assert!(trace.stderr.contains(reason), "{trace}");
    }
}

#[test]
#[ignore = "it traces the kernel's own threads: `cargo xtask vm` runs it"]
fn a_kernel_threads_sample_has_no_user_registers_and_the_rest_still_parses() {
    assert!(in_vm(), "this test belongs in a guest");
    // It wakes for every grace period, and any program that ends causes one.
    let is_rcu = |pid: &u32| {
        let comm = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        matches!(comm.trim(), "rcu_preempt" | "rcu_sched")
    };
    let pid = (2..100).find(is_rcu).expect("RCU's kernel thread");
    let until = |view: &str, part: &str| {
        let tracing = tracer("-e trace=none --event context-switches/regs,stack=dwarf/")
            .flags(&format!("{view} -p {pid}"))
            .start();
        tracing.wait_for(part, || {
            Process::output(&mut Command::new("true"));
            tracing.text().contains(part).then_some(())
        });
        tracing.interrupt()
    };

    let dump = until("--dump", "regs_abi");
    let records = Vec::from_iter(dump.json().into_iter().filter(|it| it.get("regs_abi").is_some()));
    assert!(records.iter().all(|it| it["regs_abi"] == 0 && it["pid"] == pid), "{dump}");

    let trace = until("--json", r#""sample""#);
    for sample in trace.of_type("sample") {
        let frames = sample["stack"].as_array().expect("the kernel's frames");
        assert!(frames.iter().all(|frame| frame["module"] == "[kernel]"), "{sample}");
        assert!(sample.get("registers").is_none(), "{sample}");
    }
}
