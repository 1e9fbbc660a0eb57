//! `-o '|COMMAND'` keeps the whole trace, or the tracer says that it may not have.

use std::process::Command;

use tempfile::TempDir;
use tracer_tests::{Process, Run, Status, tracer};

fn into(script: &str) -> Run {
    tracer("-o").arg(format!("|{script}")).on_stderr()
}

#[test]
fn a_command_that_fails_is_a_failure_of_the_tracer() {
    for (script, how) in [
        ("exit 3", "exited with 3"),
        ("cat >/dev/null; exit 4", "exited with 4"),
        ("no-such-command 2>/dev/null", "exited with 127"),
        ("kill -KILL $$", "was killed by SIGKILL"),
    ] {
        let trace = into(script).workload("close 700").outcome();
        assert_eq!(trace.status, Status::Exited(1), "{trace}");
        trace.assert_match(&format!(r"\Atracer: the command of -o {how}, .*\n\z"));
    }
}

#[test]
fn it_is_a_failure_in_a_replay_too() {
    let directory = TempDir::new().unwrap();
    tracer("--record x.data").current_dir(&directory).workload("close 700").run();
    let trace = into("exit 3").flags("--replay x.data").current_dir(&directory).outcome();
    assert_eq!(trace.status, Status::Exited(1), "{trace}");
    trace.assert_match("exited with 3");
}

#[test]
fn the_failure_is_told_also_while_there_is_nothing_to_write() {
    let target = Process::ready("on-cue exit 0");
    let trace = into("exit 3").flags("-q -e trace=none").pid(&target).outcome();
    assert_eq!(trace.status, Status::Exited(1), "{trace}");
}

#[test]
fn a_command_that_has_read_enough_has_not_failed() {
    for script in ["head -n 1", "cat | head -n 1", "head -n 1; kill -PIPE $$"] {
        let trace =
            into(script).under(["env", "--default-signal=PIPE"]).workload("getppid 20000").run();
        assert!(
            trace.stdout.starts_with("execve(") && trace.stdout.lines().count() == 1,
            "{trace}"
        );
        assert_eq!(trace.stderr, "");
    }
}

#[test]
fn a_signal_to_the_whole_job_leaves_the_command_to_take_the_rest() {
    for (signal, name) in [(libc::SIGINT, "INT"), (libc::SIGTERM, "TERM"), (libc::SIGHUP, "HUP")] {
        let directory = TempDir::new().unwrap();
        let run = into("echo reading; gzip >log.gz").current_dir(&directory);
        let tracing = run.workload("close 700 then ready then wait").start();
        tracing.wait_for_stdout("ready");
        tracing.wait_for_stdout("reading");
        tracing.signal_group(signal);
        let trace = tracing.outcome();
        assert_eq!(trace.status, Status::Killed(signal), "{trace}");
        let log =
            Process::output(Command::new("gzip").args(["-dc", "log.gz"]).current_dir(&directory));
        assert!(log.contains("close(700)") && log.ends_with(&format!("SIG{name} +++\n")), "{log}");
    }
}
