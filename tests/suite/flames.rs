//! `--folded`, which an outside tool must read as we meant it. `pages::` has `--flamegraph`.

use std::fs;
use std::process::Command;

use tempfile::NamedTempFile;
use tracer_tests::{Process, Run, Status, tracer};

/// Brendan Gregg's, as Debian ships it.
const FLAMEGRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

/// The file, and each line's frames and weight.
fn fold(run: Run) -> (NamedTempFile, Vec<(Vec<String>, u64)>) {
    let file = NamedTempFile::new().unwrap();
    run.arg("--folded").arg(file.path()).run();
    let parse = |line: &str| {
        let (frames, weight) = line.rsplit_once(' ').unwrap();
        (frames.split(';').map(String::from).collect(), weight.parse().unwrap())
    };
    let lines = fs::read_to_string(&file).unwrap().lines().map(parse).collect();
    (file, lines)
}

fn drawn(folded: &NamedTempFile) -> String {
    Process::output(Command::new("perl").args([FLAMEGRAPH, "--minwidth=0"]).arg(folded.path()))
}

#[test]
fn a_stack_weighs_what_its_calls_took_live_and_replayed() {
    let recording = NamedTempFile::new().unwrap();
    let run = tracer("-e trace=nanosleep --record").arg(recording.path());
    let (file, lines) = fold(run.workload("sleep 20 then sleep 30"));
    let replay = |flags| tracer(flags).arg("--replay").arg(recording.path());
    let calls = replay("--json").run().calls("nanosleep");
    let total: u64 = calls.iter().map(|call| call["duration_ns"].as_u64().unwrap()).sum();
    let [(frames, weight)] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!((&*frames[0], &**frames.last().unwrap(), *weight), ("workload", "nanosleep", total));
    assert!(frames.contains(&"main".into()), "{frames:?}");
    assert_eq!(fold(replay("")).1, lines);
    let svg = drawn(&file).replace(',', "");
    assert!(svg.contains(&format!("<title>nanosleep ({total} samples 100.00%)")), "{svg}");
}

#[test]
fn kernel_frames_are_above_the_call() {
    let is_asleep = |(frames, _): &(Vec<String>, u64)| {
        let mut above = frames.iter().skip_while(|frame| *frame != "nanosleep");
        above.any(|frame| frame.ends_with("nanosleep_[k]"))
    };
    let (_, lines) = fold(tracer("--why --idle").workload("sleep 300"));
    assert!(lines.iter().any(is_asleep), "{lines:?}");
}

#[test]
fn samples_weigh_one_each() {
    let run = tracer("--event page-faults/period=1/").workload("touch 500");
    let total: u64 = fold(run).1.iter().map(|(_, weight)| weight).sum();
    assert!((500..5000).contains(&total), "{total}");
}

#[test]
fn a_hostile_name_is_one_frame() {
    let run = tracer("-e trace=getppid").workload("named").command(["#a;b\n\x1b[2J<i> 7"]);
    let (file, lines) = fold(run.command(["then", "getppid", "1"]));
    let name = r"\x23a\x3bb\n\x1b[2J<i>\x207";
    assert_eq!(Vec::from_iter(lines.iter().map(|(frames, _)| &frames[0])), [name]);
    // It makes parentheses of angle brackets.
    assert!(drawn(&file).contains(&format!("<title>{} (", name.replace("<i>", "(i)"))));
}

#[test]
fn an_empty_run_has_no_lines() {
    assert_eq!(fold(tracer("-e trace=reboot").workload("getppid 1")).1, []);
}

#[test]
fn a_recording_without_stacks_is_refused() {
    let (recording, folded) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    tracer("--record").arg(recording.path()).workload("getppid 1").run();
    let replay = tracer("--replay").arg(recording.path()).arg("--folded").arg(folded.path());
    let refusal = replay.outcome().stderr;
    assert!(refusal.contains("lacks stacks: record with -k"), "{refusal}");
}

#[test]
fn a_call_that_outlasts_the_trace_weighs_its_time_so_far() {
    let target = Process::ready("ready then sleep 900000");
    target.wait_until_blocked_in(libc::SYS_nanosleep);
    let (_, lines) = fold(tracer("--for 300ms").pid(&target));
    let [(frames, weight)] = &lines[..] else { panic!("{lines:?}") };
    assert!(frames[0] == "workload" && frames.last().unwrap() == "nanosleep", "{frames:?}");
    assert!(frames.iter().any(|frame| frame == "workload::basic::sleep"), "{frames:?}");
    assert!(*weight >= 250_000_000, "{weight}");
}

#[test]
fn a_report_is_whole_though_another_output_fails() {
    for (flags, status) in [("-o |true", 0), ("-o /dev/full", 1), ("--perfetto /dev/full", 1)] {
        let file = NamedTempFile::new().unwrap();
        let run = tracer(flags).on_stderr().arg("--folded").arg(file.path());
        let trace = run.workload("getppid 2000 then sleep 200 then getppid 2000").outcome();
        assert_eq!(trace.status, Status::Exited(status), "{trace}");
        assert!(fs::read_to_string(&file).unwrap().contains("nanosleep"), "{trace}");
    }
}

#[test]
fn two_outputs_cannot_have_one_file() {
    let directory = tempfile::TempDir::new().unwrap();
    for flags in ["--folded x --html ./x", "--record x -o x"] {
        let trace = tracer(flags).on_stderr().current_dir(&directory).workload("exit 0").outcome();
        assert!(
            trace.status == Status::Exited(2) && trace.stderr.contains("each other"),
            "{trace}"
        );
    }
}

#[test]
fn time_never_stands_in_for_samples_that_did_not_come() {
    let (_, lines) = fold(tracer("--event page-faults/period=100000000/").workload("sleep 1"));
    assert_eq!(lines, []);
}
