//! `-p`: the target is seen at once, and never notices.

use tracer_tests::arch::{EPOLL_WAIT, number};
use tracer_tests::text::{marker, whole_lines};
use tracer_tests::{Process, Status, tracer};

#[test]
fn the_trace_ends_with_the_target_and_our_status_is_our_own() {
    let mut target = Process::ready("on-cue close 700 then exit 9");
    let tracing = tracer("").attach(&target);
    target.release();
    let trace = tracing.finish();
    trace.assert_line(&marker(700));
    assert_eq!(trace.lines().last().unwrap(), "+++ exited with 9 +++");
    assert_eq!(trace.stderr, format!("tracer: Process {} attached\n", target.pid()));
}

#[test]
fn a_blocked_target_is_shown_in_its_call_and_is_not_interrupted() {
    let mut target = Process::ready("epoll-stdin");
    target.wait_until_blocked_in(number::EPOLL_WAIT);
    let tracing = tracer("").attach(&target);
    tracing.wait_for_line(&format!("{EPOLL_WAIT}(3"));
    let trace = tracing.interrupt();
    trace.assert_match(&format!(r"\A{EPOLL_WAIT}\(3,? *<detached \.\.\.>\n\z"));
    assert!(
        trace.stderr.ends_with(&format!("tracer: Process {} detached\n", target.pid())),
        "{trace}"
    );

    target.release();
    assert_eq!(target.wait_for_stdout("epoll_wait: "), "epoll_wait: 1");
}

#[test]
fn a_call_begun_before_the_attach_gets_its_outputs_and_result() {
    let mut target = Process::ready("ready then read 0");
    target.wait_until_blocked_in(libc::SYS_read);
    let tracing = tracer("").attach(&target);
    tracing.wait_for_line("read(0");
    target.release();
    assert_eq!(tracing.finish().lines()[0], r#"read(0, "\n", 8) = 1"#);
}

#[test]
fn a_call_begun_before_the_attach_obeys_the_selection() {
    let mut target = Process::ready("on-cue close 700");
    target.wait_until_blocked_in(libc::SYS_read);
    let tracing = tracer("-e trace=close").attach(&target);
    target.release();
    assert_eq!(tracing.finish().lines(), [marker(700), "+++ exited with 0 +++".into()]);
}

#[test]
fn several_targets_are_told_apart() {
    let mut targets = [700, 701, 702].map(|fd| Process::ready(&format!("on-cue close {fd}")));
    let list = format!("-p {},{}", targets[0].pid(), targets[1].pid());
    let tracing = tracer(&list).attach(&targets[2]);
    for target in &mut targets {
        tracing.wait_for_stderr(&format!("Process {} attached", target.pid()));
        target.release();
        target.wait();
    }
    let lines = whole_lines(&tracing.finish().text);
    for (fd, target) in (700..).zip(&targets) {
        let line = lines.iter().find(|line| line.text == marker(fd));
        assert_eq!(line.and_then(|line| line.tid), Some(target.pid()), "{lines:#?}");
    }
}

#[test]
fn threads_that_exist_already_are_attached_only_when_following() {
    for (flags, notice, markers) in [
        ("--json", "attached\n", &[701][..]),
        ("--json -f", "attached with 2 threads\n", &[700, 701]),
    ] {
        let mut target = Process::ready("on-cue-in-thread close 700 then close 701");
        let tracing = tracer(flags).attach(&target);
        target.release();
        let trace = tracing.finish();
        assert!(trace.stderr.contains(notice), "{trace}");
        assert_eq!(trace.markers(), markers, "{trace}");
    }
}

#[test]
fn after_the_time_is_up_the_target_runs_on() {
    let mut target = Process::ready("on-cue exit 9");
    let trace = tracer("--for 100ms").pid(&target).run();
    assert!(trace.stderr.contains("detached"), "{trace}");
    target.release();
    assert_eq!(target.wait(), Status::Exited(9));
}

#[test]
fn quiet_drops_the_notices_and_quieter_the_exits() {
    for (flags, shows_exit) in [("-q", true), ("-qq", false)] {
        let mut target = Process::ready("on-cue close 700");
        target.wait_until_blocked_in(libc::SYS_read);
        let tracing = tracer(flags).pid(&target).start();
        tracing.wait_for_line("read(0");
        target.release();
        let trace = tracing.finish();
        trace.assert_line(&marker(700));
        assert_eq!(trace.stderr, "");
        assert_eq!(trace.text.contains("+++ exited"), shows_exit, "{trace}");
    }
}
