//! However the tracer ends, it says what it must and leaves nothing behind.

mod unfinished;

use tracer_tests::text::{marker, summary_rows};
use tracer_tests::usage::BpfObjects;
use tracer_tests::{Process, Status, tracer, wait_until};

/// Far more lines than a pipe holds.
const FLOOD: &str = "getppid 20000";
const QUIET_ENDS: [&str; 2] = ["status 0\n", "status 141\n"];

#[test]
fn a_closed_pipe_ends_the_tracer_quietly() {
    // In the second, the tracer's own standard error stays open, so that a complaint would show.
    for run in [r#""$@" 2>&1"#, r#"tracer=$1; shift; "$tracer" -o /dev/stdout "$@""#] {
        let script = format!(r#"{{ {run}; echo "status $?" >&2; }} | head -1"#);
        let trace = tracer("").on_stderr().under(["sh", "-c", &script, "sh"]).workload(FLOOD).run();
        assert!(trace.stdout.starts_with("execve("), "{trace}");
        assert!(QUIET_ENDS.contains(&trace.stderr.as_str()), "{trace}");
    }
}

#[test]
fn a_full_disk_is_reported_once() {
    for workload in ["close 700", FLOOD] {
        let trace = tracer("-o /dev/full").on_stderr().workload(workload).outcome();
        assert_eq!(trace.status, Status::Exited(1), "{trace}");
        trace.assert_match(r"\Atracer: .*No space left on device.*\n\z");
    }
}

#[test]
fn an_interrupt_flushes_the_calls_and_summarises() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut target = Process::ready("on-cue close 700 701 then say closed then wait");
        let tracing = tracer("-C -e trace=close").attach(&target);
        target.release();
        target.wait_for_stdout("closed");
        tracing.signal(signal);
        let trace = tracing.outcome();
        trace.assert_line(&marker(701));
        assert_eq!(summary_rows(&trace.text)[0], ("close".into(), 2, 2), "{trace}");
        target.release();
        assert_eq!(target.wait(), Status::Exited(0));
    }
}

#[test]
fn ctrl_c_ends_the_command_and_the_trace_shows_it() {
    let tracing = tracer("-C").workload("close 700 then ready then wait").start();
    tracing.wait_for_stdout("ready");
    tracing.signal_group(libc::SIGINT);
    let trace = tracing.outcome();
    assert_eq!(trace.status, Status::Killed(libc::SIGINT), "{trace}");
    trace.assert_line(&marker(700));
    trace.assert_line("+++ killed by SIGINT +++");
    assert!(summary_rows(&trace.text).iter().any(|(name, ..)| name == "total"), "{trace}");
}

#[test]
fn tracers_that_detach_or_are_killed_leave_no_program_or_map_and_the_target_running() {
    let mut target = Process::ready("on-cue exit 9");
    let mut objects = BpfObjects::default();
    for (flags, signal) in [
        ("-k", libc::SIGKILL),
        ("-f", libc::SIGINT),
        ("--why", libc::SIGKILL),
        ("--why --context 2 --event cpu-clock", libc::SIGTERM),
    ] {
        let tracing = tracer(flags).attach(&target);
        objects.add_those_of(&tracing);
        assert!(objects.loaded().iter().all(|&count| count >= 2), "{objects:?}");
        tracing.signal(signal);
        assert_eq!(tracing.wait() == Status::Killed(libc::SIGKILL), signal == libc::SIGKILL);
    }
    wait_until("the programs and maps to go", || (objects.loaded() == [0, 0]).then_some(()));
    target.release();
    assert_eq!(target.wait(), Status::Exited(9));
}

#[test]
fn the_command_outlives_a_killed_tracer() {
    let mut tracing = tracer("").workload("on-cue say survived").start();
    tracing.wait_for_stdout("ready");
    tracing.signal(libc::SIGKILL);
    tracing.wait();
    tracing.release();
    wait_until("the command to go on", || tracing.stdout().contains("survived").then_some(()));
}

#[test]
fn a_signal_that_the_command_sends_to_its_own_group_reaches_it_once_and_ends_nothing() {
    let script = "trap 'echo got' TERM; kill -TERM 0; sleep 1; echo end";
    let trace = tracer("-e trace=write").command(["sh", "-c", script]).run();
    assert_eq!(trace.stdout, "got\nend\n");
    trace.assert_line(r#"write(1, "end\n", 4) = 4"#);
}

#[test]
fn a_signal_from_a_peer_that_was_followed_ends_the_trace() {
    let supervisor = "import signal, subprocess, sys, time\n\
        tracer = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)\n\
        tracer.stdout.readline(); time.sleep(1); tracer.send_signal(signal.SIGINT); tracer.wait()";
    let run = tracer("--why --json").under(["/usr/bin/python3", "-c", supervisor]);
    let trace = run.command(["sh", "-c", "echo ready; read line"]).run();
    assert_eq!(trace.of_type("verdict")[0]["followed"][0]["comm"], "python3", "{trace}");
}

#[test]
fn under_nohup_a_hangup_does_not_end_the_trace() {
    let mut tracing =
        tracer("").under(["nohup"]).workload("on-cue sleep 1000 then close 700").start();
    tracing.wait_for_stdout("ready");
    tracing.signal(libc::SIGHUP);
    tracing.release();
    tracing.finish().assert_line("close(700) = -1 EBADF (Bad file descriptor)");
}
