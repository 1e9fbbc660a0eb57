//! No view passes over a call that still hangs as the trace ends.

use std::fs;

use tracer_tests::{Process, Run, Tape, Trace, has_frame, tracer};

/// Ends the trace while the target is in a `nanosleep` that began after the attach.
fn hanging(run: Run) -> Trace {
    let mut target = Process::ready("on-cue sleep 3600000");
    let tracing = run.flags("-e trace=nanosleep").attach(&target);
    target.release();
    target.wait_until_blocked_in(libc::SYS_nanosleep);
    tracing.interrupt()
}

#[test]
fn under_a_threshold_it_has_its_line_its_age_and_its_stack() {
    let trace = hanging(tracer("--slow 1us -k"));
    trace.assert_match(
        r"^(?:\d+ +)?nanosleep\(\{tv_sec=3600, tv_nsec=0\},? <stuck for at least \S+ \.\.\.>$",
    );
    trace.assert_match(r"^ > .*workload::basic::sleep");
    assert!(!hanging(tracer("--slow 1us")).text.contains(" > "));

    let trace = hanging(tracer("--slow 1us --json -k"));
    let [stuck] = &trace.of_type("stuck")[..] else { panic!("{trace}") };
    assert!(
        stuck["args"]["request"]["tv_sec"] == 3600 && has_frame(&stuck["stack"], "sleep"),
        "{trace}"
    );
}

#[test]
fn one_that_is_known_to_be_under_the_threshold_has_none() {
    let trace = hanging(tracer("--slow 1h"));
    assert!(trace.text.is_empty() && !trace.stderr.contains("nanosleep"), "{trace}");
}

#[test]
fn where_it_has_no_place_a_warning_names_it() {
    let cases = [
        ("-c", "in no table"),
        ("-C", "in no table"),
        ("--hist", "in no table"),
        ("--hist=file --slow 1us", "in no table"),
        ("-c --json", "in no table"),
        ("-c --stuck 100us", "in no table"),
        ("-Z", "with no result to select by"),
        ("-z --slow 1us", "with no result to select by"),
    ];
    for (flags, reason) in cases {
        let trace = hanging(tracer(flags));
        let warning =
            format!("still in progress at the end, and {reason}: nanosleep (for at least ");
        assert!(trace.stderr.contains(&warning), "{trace}");
        assert_eq!(trace.text.contains("nanosleep("), flags == "-C", "{trace}");
    }
    hanging(tracer("-e status=unfinished")).assert_match(r"nanosleep\(.*<stuck for");
}

#[test]
fn each_report_has_it() {
    for threshold in ["", "--slow 1us"] {
        let folder = tempfile::TempDir::new().unwrap();
        let views = "-k --html html --flamegraph svg --folded folded --perfetto perfetto";
        hanging(tracer(views).flags(threshold).current_dir(&folder));
        for name in ["html", "svg", "folded", "perfetto"] {
            let bytes = fs::read(folder.path().join(name)).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(
                text.contains("nanosleep") && text.contains("basic::sleep"),
                "{name} {threshold}"
            );
        }
    }
}

#[test]
fn a_replay_has_it_whatever_the_threshold_was() {
    let tape = Tape::new();
    let live = hanging(tape.record("--slow 1us -k"));
    assert!(live.text.contains("<stuck for"), "{live}");
    assert_eq!(tape.replay("-k").run().text, live.text);
    assert!(!tape.replay("").run().text.contains(" > "));

    hanging(tape.record(""));
    tape.replay("--slow 1us").run().assert_match(r"nanosleep\(.*<stuck for");
    assert_eq!(tape.replay("--slow 1h").run().text, "");
    assert!(tape.replay("-c").run().stderr.contains("in no table: nanosleep"));
}

#[test]
fn a_process_whose_exit_was_lost_is_not_said_to_be_detached() {
    let mut ending = Process::ready("on-cue getppid 100000");
    let living = Process::ready("ready then wait");
    let tracing = tracer("--buffer 4K -e trace=getppid,close").pid(&living).attach(&ending);
    tracing.stop();
    ending.release();
    ending.wait();
    tracing.signal(libc::SIGINT);
    tracing.signal(libc::SIGCONT);
    let trace = tracing.finish();
    let is_detached =
        |it: &Process| trace.stderr.contains(&format!("Process {} detached", it.pid()));
    assert!(is_detached(&living) && !is_detached(&ending), "{trace}");
}
