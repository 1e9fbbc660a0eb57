//! No child of the tracer's stays a zombie.

use std::path::Path;

use tracer_tests::{Status, Tracing, tracer};

/// Waits until the process whose id follows `label` on standard output has been reaped.
#[track_caller]
fn wait_until_reaped(tracing: &Tracing, label: &str) {
    let line = tracing.wait_for_stdout(label);
    let entry = format!("/proc/{}", line.split(' ').nth(1).unwrap());
    tracing.wait_for(&format!("the {label} to be reaped"), || {
        (!Path::new(&entry).exists()).then_some(())
    });
}

#[test]
fn a_command_is_reaped_while_its_child_is_traced_and_keeps_its_status() {
    let script = "(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; echo gone) & exit 7";
    let trace = tracer("-f").command(["sh", "-c", script]).outcome();
    assert_eq!(trace.status, Status::Exited(7), "{trace}");
    assert_eq!(trace.stdout, "gone\n");
}

#[test]
fn a_signal_after_the_command_was_reaped_ends_the_trace_with_the_commands_status() {
    let script = "exec 3<&0; echo command $$; read cue <&3 & exit 7";
    let tracing = tracer("-f").command(["sh", "-c", script]).start();
    wait_until_reaped(&tracing, "command");
    tracing.signal(libc::SIGTERM);
    let trace = tracing.outcome();
    assert_eq!(trace.status, Status::Exited(7), "{trace}");
    assert_eq!(trace.stderr, "");
}

#[test]
fn the_command_of_the_output_is_reaped_while_another_view_goes_on() {
    let run = tracer("--html /dev/null -o").arg("|echo reader $$").on_stderr();
    let mut tracing = run.workload("on-cue exit 0").start();
    wait_until_reaped(&tracing, "reader");
    tracing.release();
    tracing.finish();
}

#[test]
fn a_child_from_before_the_tracers_exec_is_reaped_during_the_trace_and_after_it() {
    for (flags, line) in [("--json", "execve"), ("--json --for 1ms", r#""type":"end""#)] {
        let script = r#"exec 3<&0; read cue <&3 & echo stray $!; exec "$@""#;
        let run = tracer(flags).under(["sh", "-c", script, "sh"]);
        let mut tracing = run.command(["sleep", "10000"]).start();
        tracing.wait_for_line(line);
        tracing.release();
        wait_until_reaped(&tracing, "stray");
    }
}
