//! Java frames of JVMs that were started without flags, against what the program says of itself.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tracer_tests::{Process, Run, Tape, Trace, tracer};

use super::{frames, functions};

const SOURCE: &str = include_str!("../../programs/Frames.java");
const ROUNDS: usize = 10;
const REPORTS: &str = "--json -f -k -s 4000 -e trace=write -P /dev/null --buffer 64M";

/// A build of `programs/Frames.java`, and a JVM to run it.
struct Program {
    java: PathBuf,
    directory: TempDir,
}

/// A stack that the program has written, and the call by which it did.
struct Report {
    expected: Vec<String>,
    call: Value,
}

impl Program {
    fn new(version: u32) -> Self {
        let variable = format!("TRACER_JAVA_{version}");
        let java = env::var_os(&variable).unwrap_or_else(|| panic!("{variable} is not set"));
        let program = Self { java: java.into(), directory: TempDir::new().unwrap() };
        std::fs::write(program.directory.path().join("Frames.java"), SOURCE).unwrap();
        let mut javac = Command::new(program.java.with_file_name("javac"));
        let quick = "-J-XX:TieredStopAtLevel=1";
        Process::output(javac.args([quick, "Frames.java"]).current_dir(&program.directory));
        program
    }

    /// The JVM goes on from each pause only once the trace has come so far.
    fn launch(&self, run: Run, scene: &str) -> Trace {
        let run = run.current_dir(&self.directory).command([&self.java]);
        let mut tracing = run.command(["Frames", scene]).start();
        for round in 0..if scene == "churn" { ROUNDS } else { 0 } {
            tracing.wait_for_line(&format!(r#""buf":"round {round}.""#));
            tracing.release();
        }
        tracing.wait_for_line(r#""buf":"end""#);
        tracing.close_stdin();
        tracing.finish()
    }

    fn start(&self, wrapper: &[&str], flags: &str, scene: &str) -> Process {
        let mut command = Command::new("env");
        command
            .args(wrapper)
            .arg(&self.java)
            .args(flags.split_whitespace())
            .args(["Frames", scene]);
        let target = Process::start(command.current_dir(&self.directory));
        target.wait_for_stdout("ready");
        target
    }
}

/// As the program describes them, from `Class.method` out.
fn java_frames(line: &Value, first: &str) -> Vec<String> {
    let java = frames(line).iter().filter(|frame| frame["kind"] == "java");
    let described = java.map(|frame| {
        let text = |key: &str| frame[key].as_str().unwrap_or_default();
        format!("{}:{}:{}", text("function"), text("file"), frame["line"].as_u64().unwrap_or(0))
    });
    described.skip_while(|frame| !frame.starts_with(first)).collect()
}

fn reaches_its_start(line: &Value) -> bool {
    line["stack_complete"] == true && functions(line).iter().any(|it| it.contains("call_helper"))
}

fn reports(trace: &Trace) -> Vec<Report> {
    let reports = trace.calls("write").into_iter().filter_map(|call| {
        let text = call["args"]["buf"].as_str()?.strip_prefix("stack ")?;
        Some(Report { expected: text.split(' ').map(String::from).collect(), call })
    });
    reports.collect()
}

impl Report {
    /// Without the frames in which the stream writes.
    fn found(&self) -> Vec<String> {
        let mut found = java_frames(&self.call, "");
        found.retain(|frame| !frame.starts_with("java.io.FileOutputStream.write"));
        found
    }

    fn is_whole(&self) -> bool {
        reaches_its_start(&self.call) && self.found() == self.expected
    }

    #[track_caller]
    fn assert_no_wrong_name(&self, found: &[String]) {
        let mut rest = self.expected.iter();
        let is_among = found.iter().all(|frame| rest.any(|it| it == frame));
        assert!(is_among, "found {found:#?}, expected {:#?}", self.expected);
    }
}

fn stacks_under_churn_are_the_programs_own(version: u32) {
    let reports = reports(&Program::new(version).launch(tracer(REPORTS), "churn"));
    assert_eq!(reports.len(), 10_000);
    reports.iter().for_each(|report| report.assert_no_wrong_name(&report.found()));
    let cut = Vec::from_iter(reports.iter().filter(|report| !report.is_whole()));
    println!("{} of {} stacks are not whole", cut.len(), reports.len());
    assert!(cut.len() <= 100, "{:#?} {}", cut[0].expected, cut[0].call);

    let is_inlined = |frame: &Value| frame["function"] == "Frames.left" && frame["inlined"] == true;
    assert!(reports.iter().any(|report| frames(&report.call).iter().any(is_inlined)));
    let found = functions(&reports[0].call);
    let native = found.iter().position(|it| it.starts_with("Java_java_io_")).unwrap();
    assert_eq!(found[native + 1], "java.io.FileOutputStream.writeBytes");
}

#[test]
fn stacks_of_java_17_under_churn_are_the_programs_own() {
    stacks_under_churn_are_the_programs_own(17);
}

#[test]
fn stacks_of_java_21_under_churn_are_the_programs_own() {
    stacks_under_churn_are_the_programs_own(21);
}

#[test]
fn stacks_of_java_25_under_churn_are_the_programs_own() {
    stacks_under_churn_are_the_programs_own(25);
}

/// The tracer is stopped until the scene is over.
fn read_late(version: u32, flags: &str, scene: &str, pauses: usize) -> Vec<Report> {
    let program = Program::new(version);
    let mut target = program.start(&[], flags, scene);
    let tracing = tracer(REPORTS).attach(&target);
    tracing.stop();
    (0..=pauses).for_each(|_| target.release());
    target.wait_for_stdout("churned");
    tracing.signal(libc::SIGCONT);
    tracing.wait_for_line(r#""buf":"end""#);
    let reports = reports(&tracing.interrupt());
    reports.iter().for_each(|report| report.assert_no_wrong_name(&report.found()));
    reports
}

#[test]
fn code_and_classes_that_are_replaced_before_they_are_read_give_no_wrong_name() {
    for version in [17, 25] {
        let reports = read_late(version, "", "late", ROUNDS);
        assert!(!reports.iter().all(Report::is_whole));
        assert!(
            reports.last().unwrap().found().iter().any(|it| it.starts_with("java.lang.Thread"))
        );
    }
}

#[test]
fn a_jvm_without_counters_gives_no_wrong_name_either() {
    let reports = read_late(21, "-XX:-UsePerfData", "late", ROUNDS);
    assert!(reports.len() == 1600 && !reports[0].is_whole());
}

#[test]
fn code_that_the_sweeper_replaces_before_it_is_read_gives_no_wrong_name() {
    // Each plugin is compiled at its third call, and a sweep follows as soon as it is given up.
    let flags = "-Xbatch -XX:TieredStopAtLevel=1 -XX:Tier3InvocationThreshold=3 \
                 -XX:Tier0InvokeNotifyFreqLog=0 -XX:SweeperThreshold=0.0001 \
                 -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,*Plugin*.run";
    let reports = read_late(17, flags, "sweep", 0);
    assert_eq!(reports.len(), 500);
    assert!(reports[0].is_whole() && !reports[4].is_whole());
}

#[test]
fn a_stack_that_is_deeper_than_a_sample_has_every_frame() {
    let run = tracer(&REPORTS.replace("4000", "32000"));
    let reports = reports(&Program::new(21).launch(run, "deep"));
    assert!(reports[0].expected.len() > 500 && reports[0].is_whole(), "{}", reports[0].call);
}

#[test]
fn a_blocked_thread_in_a_container_has_its_frames_after_an_attach() {
    let program = Program::new(21);
    // The JVM is at a path that only its own namespace has.
    let script = r#"mount -t tmpfs tmpfs /mnt; mkdir /mnt/jdk
                    mount --bind "$(dirname "$(realpath "$0")")/.." /mnt/jdk
                    exec /mnt/jdk/bin/java "$@""#;
    let target = program.start(&["unshare", "--mount", "sh", "-ec", script], "", "block");
    let tracing = tracer("--json -f -k --stuck 10ms -e trace=read").attach(&target);
    tracing.wait_for_line("Frames.main");
    let lines = tracing.interrupt().json();
    let is_blocked = |line: &&Value| line["stack"].to_string().contains("Frames.main");
    let line = lines.iter().find(is_blocked).unwrap();
    let expected = target.wait_for_stdout("stack ");
    assert_eq!(format!("stack {}", java_frames(line, "Frames.block").join(" ")), expected);
    assert!(reaches_its_start(line) && functions(line).contains(&"JavaMain"), "{line}");
}

#[test]
fn a_replay_has_the_frames_of_a_jvm_that_is_gone() {
    let tape = Tape::new();
    let live = reports(&Program::new(17).launch(tape.record(REPORTS), "once"));
    let replayed = reports(&tape.replay("--json -k -s 4000").run());
    assert!(replayed.len() == 1 && replayed[0].is_whole(), "{}", live[0].call);
    assert_eq!(frames(&replayed[0].call), frames(&live[0].call));
}

#[test]
fn a_virtual_thread_has_the_frames_that_are_on_its_carrier() {
    for version in [21, 25] {
        let reports = reports(&Program::new(version).launch(tracer(REPORTS), "virtual"));
        assert_eq!(reports.len(), 500);
        for report in &reports {
            let found = report.found();
            let is_carriers =
                |frame: &String| frame.starts_with("jdk.internal.vm.Continuation.run:");
            let own = &found[..found.iter().position(is_carriers).expect("a carrier")];
            let own = own.strip_suffix(&[ENTRY.to_owned()]).unwrap_or(own);
            assert!(!own.is_empty() && report.expected.starts_with(own), "{}", report.call);
            assert_eq!(reaches_its_start(&report.call), own == report.expected, "{}", report.call);
            assert!(found.last().unwrap().contains("ForkJoinWorkerThread.run"), "{found:#?}");
        }
        assert!(reports.iter().any(|report| reaches_its_start(&report.call)));
        assert!(reports.iter().any(|report| !reaches_its_start(&report.call)));
    }
}

/// The native method between a virtual thread and its carrier, which the JVM does not report.
const ENTRY: &str = "jdk.internal.vm.Continuation.enterSpecial:Continuation.java:0";

#[test]
fn ticks_in_compiled_code_have_whole_stacks() {
    for version in [17, 21, 25] {
        let program = Program::new(version);
        let target = program.start(&[], "", "compute");
        let run = tracer("--json -f -e trace=none --event cpu-clock/freq=2000,stack=dwarf/u");
        let tracing = run.attach(&target);
        let is_busy = |line: &Value| line["comm"] == "java";
        let count = || tracing.text().matches(r#""comm":"java""#).count();
        tracing.wait_for("ticks", || (count() > 1000).then_some(()));
        let ticks =
            Vec::from_iter(tracing.interrupt().of_type("sample").into_iter().filter(is_busy));
        let mut cut = Vec::new();
        for tick in &ticks {
            let java = frames(tick).iter().filter(|frame| frame["kind"] == "java");
            let mut names = Vec::from_iter(java.filter_map(|frame| frame["function"].as_str()));
            names.dedup();
            let is_leaf = |name: &&str| name.contains("ambda") || name.starts_with("java.lang.");
            let callers = Vec::from_iter(names.into_iter().skip_while(is_leaf));
            let path = ["Frames.branch", "Frames.compute", "Frames.main"];
            // As while deoptimisation rebuilds a frame.
            let is_nameless = |frame: &Value| frame["kind"] == "jit" && frame["function"].is_null();
            if reaches_its_start(tick) && !frames(tick).iter().any(is_nameless) {
                assert!(callers == path || callers == path[1..], "{tick}");
            } else {
                assert!(callers.iter().all(|name| path.contains(name)), "{tick}");
                cut.push(tick);
            }
        }
        println!("Java {version}: {} of {} stacks are not whole", cut.len(), ticks.len());
        assert!(cut.len() <= ticks.len() / 100, "{}", cut[0]);
    }
}
