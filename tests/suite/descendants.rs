//! `-p` and the processes that its target had created before the attach.

use std::process::Command;

use tracer_tests::environment::{tracer_path, workload_path};
use tracer_tests::text::marker;
use tracer_tests::{Process, Tape, tracer};

/// A process, its child and its grandchild. On the cue they close 702, 701 and 700, youngest first.
fn family() -> (Process, Vec<String>) {
    let script = r#"echo $$; sh -c 'echo $$; "$0" pid then on-cue close 700; exec "$0" close 701' "$0"
           exec "$0" close 702"#;
    let target = Process::start(Command::new("sh").args(["-c", script]).arg(workload_path()));
    target.wait_for_stdout("ready");
    let pids = target.stdout().lines().take(3).map(str::to_owned).collect();
    (target, pids)
}

#[test]
fn each_view_that_follows_takes_the_descendants_that_exist() {
    let folder = tempfile::TempDir::new().unwrap();
    let views = [
        "--slow 1ms",
        "--slow 1ms -f",
        "--why",
        "--stuck 1s",
        "--hist",
        "--record x",
        "--html x",
        "--folded x",
        "--flamegraph x",
        "--perfetto x",
    ];
    for view in views {
        let (mut target, pids) = family();
        let tracing = tracer(view).current_dir(&folder).attach(&target);
        for pid in &pids {
            tracing.wait_for_stderr(&format!("Process {pid} attached"));
        }
        target.release();
        let trace = tracing.finish();
        assert!(!trace.stderr.contains("not tracing"), "{trace}");
    }
}

#[test]
fn a_replay_takes_the_same_descendants() {
    let (mut target, pids) = family();
    let tape = Tape::new();
    let tracing = tape.record("--json").attach(&target);
    target.release();
    assert_eq!(tracing.finish().markers(), [700, 701, 702]);
    assert_eq!(tape.replay(&format!("--json -p {}", pids[0])).run().markers(), [700, 701, 702]);
}

#[test]
fn plain_following_leaves_them_out_and_names_them() {
    let (mut target, pids) = family();
    let tracing = tracer("-f -e trace=close").attach(&target);
    target.release();
    let trace = tracing.finish();
    assert_eq!(trace.lines_starting("close(70"), [marker(702)]);
    let names = format!("exist already: sh ({}), workload ({})", pids[1], pids[2]);
    assert!(trace.stderr.contains(&names), "{trace}");
}

#[test]
fn no_descendant_escapes_by_being_forked_during_the_attach() {
    // Each link of the chain makes the next and waits for it, so one that is missed hides the end.
    let script = r#"link() { if [ -e stop ]; then "$0" close 700; else sleep 0.002; (link; :); fi; }
                    echo ready; link"#;
    for _ in 0..3 {
        let folder = tempfile::TempDir::new().unwrap();
        let mut chain = Command::new("bash");
        chain.args(["-c", script]).arg(workload_path()).current_dir(&folder);
        let target = Process::start(&mut chain);
        target.wait_for_stdout("ready");
        let tracing =
            tracer("--json -e trace=close --record x").current_dir(&folder).attach(&target);
        std::fs::write(folder.path().join("stop"), "").unwrap();
        assert_eq!(tracing.finish().markers(), [700]);
    }
}

#[test]
fn the_tracer_and_what_carries_its_output_are_not_among_them() {
    let script = r#"echo $$; "$0" --slow 1us --for 300ms -p $$ -o '|cat' 2>&1 | cat | tr x x; :"#;
    let said = Process::output(Command::new("sh").args(["-c", script]).arg(tracer_path()));
    let shell = said.lines().next().unwrap();
    let attached = Vec::from_iter(said.lines().filter(|line| line.contains(" attached")));
    assert_eq!(attached, [format!("tracer: Process {shell} attached")], "{said}");
    assert!(said.contains("not tracing what carries this output: "), "{said}");
}
