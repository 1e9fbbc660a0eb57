//! `--cgroup` and `--all`. They see and change more than the test's own processes, so all but the
//! refusals run in a guest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tracer_tests::environment::{in_vm, tracer_path};
use tracer_tests::{Process, Status, tracer, wait_until};

fn cgroup(name: &str) -> PathBuf {
    assert!(in_vm(), "this test belongs in a guest");
    let path = Path::new("/sys/fs/cgroup").join(name);
    fs::create_dir_all(&path).unwrap();
    path
}

fn move_to(cgroup: &Path, process: &Process) {
    fs::write(cgroup.join("cgroup.procs"), process.pid().to_string()).unwrap();
}

/// Has a target go on until it has closed this marker, and waits for its next cue.
fn step(target: &mut Process, marker: u32) {
    target.release();
    target.wait_for_stdout(&format!("closed {marker}"));
}

fn stepper(markers: &[u32]) -> Process {
    let steps = markers.iter().map(|it| format!(" then wait then close {it} then say closed {it}"));
    let target = Process::ready(&format!("ready{} then wait", steps.collect::<String>()));
    target.wait_until_blocked_in(libc::SYS_read);
    target
}

#[test]
#[ignore = "it makes cgroups: `cargo xtask vm` runs it"]
fn a_cgroup_is_traced_with_its_subtree_as_threads_come_and_go() {
    let (inner, beside) = (cgroup("moves/inner"), cgroup("moves-beside"));
    let (mut resident, mut visitor) = (stepper(&[700]), stepper(&[701, 702, 703]));
    move_to(&inner, &resident);
    let tracing = tracer("--json --cgroup 0::/moves").start();
    tracing.wait_for_line(&format!(r#""pid":{}"#, resident.pid()));
    step(&mut resident, 700);
    step(&mut visitor, 701);
    move_to(&inner, &visitor);
    step(&mut visitor, 702);
    move_to(&beside, &visitor);
    step(&mut visitor, 703);

    // An empty cgroup is still watched, and its removal ends the trace.
    resident.release();
    resident.wait();
    drop(resident);
    wait_until("the cgroup to be empty", || fs::remove_dir(&inner).ok());
    fs::remove_dir(inner.parent().unwrap()).unwrap();
    let trace = tracing.finish();
    assert_eq!(trace.markers(), [700, 702], "{trace}");
    assert_eq!(trace.of_type("exit").len(), 1, "{trace}");
}

#[test]
#[ignore = "it makes a cgroup: `cargo xtask vm` runs it"]
fn a_process_that_is_moved_into_the_cgroup_gets_named_stacks() {
    let group = cgroup("stacks");
    let tracing = tracer("-k -e trace=close --cgroup").arg(&group).start();
    // By the time that it has a thread to show calls, it has found the cgroup empty.
    let threads = || fs::read_dir(format!("/proc/{}/task", tracing.pid())).unwrap().flatten();
    let is_show =
        |it: fs::DirEntry| fs::read(it.path().join("comm")).is_ok_and(|it| it == b"tracer-show\n");
    tracing.wait_for("the trace to begin", || threads().any(is_show).then_some(()));
    let noise = Process::ready("noise");
    move_to(&group, &noise);
    tracing.wait_for_line("workload::basic::noise");
    tracing.interrupt();
}

/// Runs `--all` on reads and writes, with its output passed on by `script`, in which `$T` is the tracer.
fn piped(script: &str) -> (Process, tempfile::TempDir) {
    assert!(in_vm(), "this test belongs in a guest");
    let directory = tempfile::TempDir::new().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(directory.path());
    command.env("T", format!("{} --all --json -e trace=read,write", tracer_path().display()));
    (Process::start(&mut command), directory)
}

/// Waits for a marker that is written after all others, and gives the names of those who called.
fn callers(shell: &Process) -> Vec<String> {
    for marker in ["first", "last"] {
        shell.wait_for(marker, || {
            fs::write("/dev/null", format!("{marker}-{}", shell.pid())).unwrap();
            shell.stdout().contains(&format!("{marker}-{}", shell.pid())).then_some(())
        });
    }
    let lines = shell.stdout();
    let lines = lines.lines().filter_map(|line| serde_json::from_str(line).ok());
    lines.filter_map(|line: serde_json::Value| Some(line["comm"].as_str()?.to_owned())).collect()
}

#[test]
#[ignore = "it traces the whole machine: `cargo xtask vm` runs it"]
fn all_leaves_out_the_pipeline_and_the_terminal_that_carry_its_output() {
    let (shell, _directory) = piped(
        "ln -s /usr/bin/cat relay-1; ln -s /usr/bin/cat relay-3; ln -s /usr/bin/script relay-2; \
         ./relay-2 -qc '$T 2>&1 | ./relay-1' /dev/null | ./relay-3",
    );
    let callers = callers(&shell);
    let notice = shell.wait_for_stdout("not tracing what carries this output");
    for relay in ["relay-1", "relay-2", "relay-3"] {
        assert!(notice.contains(relay), "{notice}");
        assert!(!callers.iter().any(|name| name == relay), "{relay} is shown");
    }
    shell.signal_group(libc::SIGKILL);
}

#[test]
#[ignore = "it traces the whole machine: `cargo xtask vm` runs it"]
fn all_leaves_out_the_command_of_the_output_and_the_reader_of_standard_output() {
    for output in ["'|exec ./relay'", "- | ./relay"] {
        let (shell, _directory) = piped(&format!("ln -s /usr/bin/cat relay; $T -o {output}"));
        assert!(!callers(&shell).iter().any(|name| name == "relay"), "{output}");
        shell.signal_group(libc::SIGKILL);
    }
}

#[test]
#[ignore = "it traces the whole machine: `cargo xtask vm` runs it"]
fn all_has_old_and_new_processes_and_neither_the_tracer_nor_a_later_reader() {
    assert!(in_vm(), "this test belongs in a guest");
    let directory = tempfile::TempDir::new().unwrap();
    let (file, _old) = (directory.path().join("trace"), Process::ready("noise"));
    let tracing =
        tracer("--all --json -e trace=close,write").on_stderr().arg("-o").arg(&file).start();
    let text = || fs::read_to_string(&file).unwrap_or_default();
    tracing.wait_for("the old process", || text().contains(r#""fd":666"#).then_some(()));
    Process::ready("ready then close 7123").wait();
    tracing.wait_for("the new process", || text().contains(r#""fd":7123"#).then_some(()));
    let reader = Process::start(Command::new("tail").args(["-n0", "-f"]).arg(&file));
    tracing.wait_for_stderr(&format!("tail ({})", reader.pid()));

    let own = format!(r#""pid":{},"#, tracing.pid());
    assert_eq!(tracing.interrupt().status, Status::Exited(0));
    assert!(!text().contains(&own), "the tracer shows itself");
}

#[test]
fn what_is_no_cgroup_is_refused_with_where_to_find_one() {
    let trace = tracer("--cgroup /etc").outcome();
    assert_eq!(trace.status, Status::Exited(1), "{trace}");
    assert!(trace.stderr.contains("not a cgroup v2") && trace.stderr.contains("/proc/PID/cgroup"));
}
