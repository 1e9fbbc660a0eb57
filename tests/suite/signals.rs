//! Signals, and the calls that they interrupt.

use std::thread;
use std::time::Duration;

use tracer_tests::{Process, Status, Tracing, tracer};

/// A traced target that has printed `go`, and has since blocked in the call of that number.
fn blocked(flags: &str, setup: &str, workload: &str, number: i64) -> (Process, Tracing) {
    let mut target = Process::ready(&format!("{setup} then on-cue say go then {workload}"));
    let tracing = tracer(flags).attach(&target);
    target.release();
    target.wait_for_stdout("go");
    target.wait_until_blocked_in(number);
    (target, tracing)
}

fn sent_by_the_test(signal: &str) -> String {
    let pid = std::process::id();
    format!(r"--- {signal} \{{si_signo={signal}, si_code=SI_USER, si_pid={pid}, si_uid=0\}} ---")
}

const INTERRUPTED_READ: &str =
    r"^read\(0, 0x[0-9a-f]+, 8\) += \? ERESTARTSYS \(To be restarted if SA_RESTART is set\)";
const HANDLER: &str = r#"write\(1, "handled\\n", 8\) += 8\nrt_sigreturn\(\{mask=\[\]\}\) +="#;

#[test]
fn an_interrupted_read_fails_when_its_handler_returns() {
    let (target, tracing) = blocked("", "handle 10", "read 0", libc::SYS_read);
    target.signal(libc::SIGUSR1);
    let signal = sent_by_the_test("SIGUSR1");
    tracing.finish().assert_match(&format!(
        r"{INTERRUPTED_READ}\n{signal}\n{HANDLER} -1 EINTR \(Interrupted system call\)$"
    ));
}

#[test]
fn an_interrupted_read_is_made_again_with_sa_restart() {
    let (mut target, tracing) = blocked("", "handle 10 restart", "read 0", libc::SYS_read);
    target.signal(libc::SIGUSR1);
    target.wait_for_stdout("handled");
    target.release();
    let signal = sent_by_the_test("SIGUSR1");
    tracing.finish().assert_match(&format!(
        r#"{INTERRUPTED_READ}\n{signal}\n{HANDLER} 0\nread\(0, "\\n", 8\) += 1$"#
    ));
}

#[test]
fn json_names_a_restart_and_the_return_from_a_handler() {
    let (target, tracing) = blocked("--json", "handle 10", "read 0", libc::SYS_read);
    target.signal(libc::SIGUSR1);
    let trace = tracing.finish();
    assert_eq!(trace.calls("read").pop().unwrap()["errno"], "ERESTARTSYS");
    assert_eq!(trace.calls("rt_sigreturn")[0]["errno"], "EINTR");
}

#[test]
fn the_return_from_a_handler_is_selected_by_its_name() {
    let trace = tracer("-e trace=rt_sigreturn").workload("handle 10 then raise 10").run();
    assert_eq!(trace.lines_starting("rt_sigreturn"), ["rt_sigreturn({mask=[]}) = 0"]);
}

#[test]
fn a_request_survives_the_remainder_that_overwrites_it() {
    let (target, tracing) = blocked("", "handle 10", "libc-sleep 5000", libc::SYS_clock_nanosleep);
    thread::sleep(Duration::from_secs(1));
    target.signal(libc::SIGUSR1);
    let left = tracing.finish().assert_match(
        r"^clock_nanosleep\(CLOCK_REALTIME, 0, \{tv_sec=5000, tv_nsec=0\}, \{tv_sec=(4\d+), tv_nsec=\d+\}\) = \? ERESTART_RESTARTBLOCK \(Interrupted by signal\)$",
    );
    assert_eq!(target.wait_for_stdout("left"), format!("left {}", left[0]));
}

#[test]
fn a_sleep_that_was_stopped_resumes_as_restart_syscall() {
    let (target, tracing) = blocked("", "getppid 0", "sleep 5000000", libc::SYS_nanosleep);
    target.stop();
    tracing.wait_for_line("--- stopped by SIGSTOP ---");
    target.signal(libc::SIGCONT);
    target.wait_until_blocked_in(libc::SYS_restart_syscall);
    target.signal(libc::SIGKILL);
    let (stop, resume) = (sent_by_the_test("SIGSTOP"), sent_by_the_test("SIGCONT"));
    tracing.finish().assert_match(&format!(
        r"^nanosleep\(.* = \? ERESTART_RESTARTBLOCK .*\n{stop}\n--- stopped by SIGSTOP ---\n{resume}\nrestart_syscall\(<\.\.\. resuming interrupted nanosleep \.\.\.>.*\) += \?\n\+\+\+ killed by SIGKILL \+\+\+\n\z"
    ));
}

#[test]
fn a_fatal_signal_is_shown_with_its_sender() {
    let (target, tracing) = blocked("", "getppid 0", "read 0", libc::SYS_read);
    target.signal(libc::SIGTERM);
    let signal = sent_by_the_test("SIGTERM");
    let ending = format!(r"{INTERRUPTED_READ}\n{signal}\n\+\+\+ killed by SIGTERM \+\+\+\n\z");
    tracing.finish().assert_match(&ending);
}

#[test]
fn a_call_that_is_killed_has_no_result() {
    let (target, tracing) = blocked("", "getppid 0", "read 0", libc::SYS_read);
    target.signal(libc::SIGKILL);
    let ending = r"^read\(0,? *<unfinished \.\.\.>\) += \?\n\+\+\+ killed by SIGKILL \+\+\+\n\z";
    tracing.finish().assert_match(ending);
}

#[test]
fn a_fault_is_shown_with_its_address() {
    let trace = tracer("").workload("fault").outcome();
    assert_eq!(trace.status, Status::Killed(libc::SIGSEGV), "{trace}");
    let ending = [
        "--- SIGSEGV {si_signo=SIGSEGV, si_code=SEGV_MAPERR, si_addr=0x8} ---".to_owned(),
        "+++ killed by SIGSEGV +++".to_owned(),
    ];
    assert!(trace.lines().ends_with(&ending), "{trace}");
}

#[test]
fn an_ignored_signal_is_shown_once() {
    let trace = tracer("").workload("in-child exit 3 then raise 13").run();
    trace.assert_match(
        r"^--- SIGCHLD \{si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=\d+, si_uid=0, si_status=3, si_utime=.*\} ---$",
    );
    trace.assert_match(
        r"^kill\(\d+, SIGPIPE\) += 0\n--- SIGPIPE \{si_signo=SIGPIPE, si_code=SI_USER, ",
    );
    assert_eq!(trace.lines_starting("--- ").len(), 2, "{trace}");
}
