//! Command lines as people type them work, or say what to type.

use std::os::unix::fs::symlink;

use tempfile::TempDir;
use tracer_tests::environment::workload_path;
use tracer_tests::{Process, Run, Status, tracer};

#[test]
fn pids_may_be_separate_words_with_flags_after_them() {
    let mut targets = [700, 701, 702].map(|fd| Process::ready(&format!("on-cue close {fd}")));
    let [one, two, three] = targets.each_ref().map(Process::pid);
    let tracing = tracer(&format!("-p {one} {two} {three} --json --for .5H")).start();
    tracing.wait_for_stderr(&format!("Process {three} attached"));
    targets.iter_mut().for_each(Process::release);
    let mut markers = tracing.finish().markers();
    markers.sort();
    assert_eq!(markers, [700, 701, 702]);
}

#[test]
fn a_pid_without_its_flag_and_a_unit_that_stands_apart_are_answered_with_what_to_type() {
    for (flags, spelling) in [
        ("4194305", "-p 4194305"),
        ("--slow 10 ms true", "10ms"),
        ("--hist threads true", "'thread'"),
        ("-o | true", "-o '|gzip"),
        ("--for 1,500s true", "1500s or 1.500s"),
    ] {
        let trace = tracer(flags).outcome();
        assert!(trace.status != Status::Exited(0) && trace.stderr.contains(spelling), "{trace}");
    }
}

/// Has `file` in its `PATH`, as a name of the workload.
fn with_a_program_named_file(directory: &TempDir, flags: &str) -> Run {
    let _ = symlink(workload_path(), directory.path().join("file"));
    let path = format!("{}:{}", directory.path().display(), std::env::var("PATH").unwrap());
    tracer(flags).env("PATH", path).current_dir(directory)
}

#[test]
fn the_key_of_hist_may_stand_apart() {
    let directory = TempDir::new().unwrap();
    let run = |flags| with_a_program_named_file(&directory, flags);
    run("-y --record x.data").workload("say hello").run();
    for (flags, key) in [
        ("--json --hist thread true", "thread"),
        ("--json --hist file -- true", "file"),
        ("--hist file --replay x.data --json", "file"),
        ("--json --replay x.data --hist file", "file"),
        ("--json --hist file say hello", "syscall"),
        ("--json --hist true", "syscall"),
    ] {
        let trace = run(flags).run();
        assert_eq!(trace.of_type("hist")[0]["by"], key, "{trace}");
    }
    let trace = run("--hist file echo ran").outcome();
    assert_eq!((trace.status, &*trace.stdout), (Status::Exited(2), ""), "{trace}");
    assert!(
        trace.stderr.contains("`--hist=file`") && trace.stderr.contains("`--hist -- file`"),
        "{trace}"
    );
}

#[test]
fn so_may_the_values_of_straces_long_flags() {
    let trace = tracer("--syscall-times ns -e trace=exit_group,execve true").run();
    trace.assert_match(r"^execve\(.* <\d+\.\d{9}>$");
}
