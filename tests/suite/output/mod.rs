//! Where the trace goes.

mod command;
mod files;

use std::fs;

use tempfile::TempDir;
use tracer_tests::text::{marker, unpadded};
use tracer_tests::{Trace, tracer};

fn has_marker(text: &str, fd: u32) -> bool {
    text.lines().any(|line| unpadded(line) == marker(fd))
}

fn run_in(directory: &TempDir, flags: &[&str], workload: &str) -> Trace {
    let run = flags.iter().fold(tracer(""), |run, flag| run.arg(flag));
    run.on_stderr().current_dir(directory).workload(workload).run()
}

fn read(directory: &TempDir, name: &str) -> String {
    fs::read_to_string(directory.path().join(name))
        .unwrap_or_else(|error| panic!("{name}: {error}"))
}

#[test]
fn the_trace_goes_to_standard_error_and_leaves_standard_output_to_the_command() {
    let trace = tracer("").on_stderr().workload("say hello").run();
    trace.assert_line(r#"write(1, "hello\n", 6) = 6"#);
    assert_eq!(trace.stdout, "hello\n");
    let trace = tracer("--json").on_stderr().workload("close 700").run();
    assert_eq!((trace.markers(), trace.stdout), (vec![700], String::new()));
}

#[test]
fn a_file_is_replaced_unless_appended_to() {
    let directory = TempDir::new().unwrap();
    run_in(&directory, &["-o", "log"], "getppid 100 then close 700");
    assert_eq!(run_in(&directory, &["--output=log"], "close 701").stderr, "");
    run_in(&directory, &["-A", "-olog"], "close 702");
    run_in(&directory, &["--output-append-mode", "-o", "log"], "close 703");
    let log = read(&directory, "log");
    assert_eq!([700, 701, 702, 703].map(|fd| has_marker(&log, fd)), [false, true, true, true]);
}

#[test]
fn a_command_can_take_the_trace_and_is_waited_for_but_not_traced() {
    for sign in ['|', '!'] {
        let directory = TempDir::new().unwrap();
        let command = format!("{sign}cat > part; sleep 0.2; mv part log");
        run_in(&directory, &["-f", "-o", &command], "close 700");
        let log = read(&directory, "log");
        assert!(log.contains(" close(700) ") && log.matches("execve(").count() == 1, "{log}");
    }
}

#[test]
fn each_thread_can_have_a_file_of_its_own() {
    for flags in
        [&["-ff", "-o", "log"][..], &["--follow-forks", "--output-separately", "-o", "log"]]
    {
        let directory = TempDir::new().unwrap();
        let workload = "pid then close 700 then in-threads 1 close 701 then in-child close 702";
        let first = format!("log.{}", run_in(&directory, flags, workload).stdout.trim());
        let mut markers = Vec::new();
        for entry in fs::read_dir(&directory).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let log = read(&directory, &name);
            assert!(log.ends_with("+++ exited with 0 +++\n") && !log.contains("resumed>"), "{log}");
            let found: Vec<_> = (700..703).filter(|&fd| has_marker(&log, fd)).collect();
            markers.push((found, name == first));
        }
        markers.sort();
        assert_eq!(markers, [(vec![700], true), (vec![701], false), (vec![702], false)]);
    }
}
