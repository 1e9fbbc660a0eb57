//! A scene of `programs/causes`: processes that bring a cause about, in namespaces of their own.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::environment::in_vm;
use crate::{Process, Trace, tracer};

pub struct Scene {
    process: Process,
    _directory: TempDir,
}

impl Scene {
    /// `words` are a program's name and the scene's.
    #[track_caller]
    pub fn start(words: &str) -> Self {
        let (program, scene) = words.split_once(' ').expect("two words");
        let program = Path::new("programs/causes").join(program).with_extension("py");
        let directory = TempDir::new().unwrap();
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "python3", "-B"]).arg(program.canonicalize().unwrap());
        let process = Process::start(command.arg(scene).current_dir(&directory));
        process.wait_for_stdout("ready");
        Self { process, _directory: directory }
    }

    #[track_caller]
    pub fn pid(&self, role: &str) -> String {
        let line = self.process.wait_for_stdout(&format!("role {role} "));
        line.rsplit(' ').next().unwrap_or_default().to_owned()
    }

    /// Runs `--why --json` on one role.
    #[track_caller]
    pub fn trace(&self, role: &str, flags: &str) -> Trace {
        let seconds = if in_vm() { 8 } else { 3 };
        let trace =
            tracer(&format!("--why --json --for {seconds}s {flags} -p {}", self.pid(role))).run();
        assert_eq!(self.process.stderr(), "", "{}", self.process.report());
        trace
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.process.close_stdin();
        if !std::thread::panicking() {
            self.process.wait();
        }
    }
}

/// The findings, but for plain waits for a CPU, which any machine may add.
fn findings(trace: &Trace) -> Vec<Value> {
    let is_noise = |it: &Value| it["kind"] == "runqueue" && it["cause"].is_null();
    trace.of_type("finding").into_iter().filter(|it| !is_noise(it)).collect()
}

fn told(findings: &[Value]) -> Vec<String> {
    findings.iter().map(|it| format!("{} {} {}", it["cause"], it["text"], it["evidence"])).collect()
}

/// The first finding, which must have this cause and these words. Under emulation, where everything
/// computes for long, it is the first that has the cause.
#[track_caller]
pub fn diagnosed(trace: &Trace, cause: &str, words: &[&str]) -> Value {
    among_first(if in_vm() { usize::MAX } else { 1 }, trace, cause, words)
}

/// For a cause that comes with a larger one, such as the work that it interrupts.
#[track_caller]
pub fn also_diagnosed(trace: &Trace, cause: &str, words: &[&str]) -> Value {
    among_first(usize::MAX, trace, cause, words)
}

#[track_caller]
fn among_first(count: usize, trace: &Trace, cause: &str, words: &[&str]) -> Value {
    let findings = findings(trace);
    let mut candidates = findings.iter().take(count);
    let Some(finding) = candidates.find(|finding| finding["cause"] == cause) else {
        let all = told(&trace.of_type("finding"));
        panic!("the cause is not {cause}: {all:#?}\n{:?}", trace.of_type("verdict"))
    };
    let text = finding["text"].as_str().unwrap_or_default();
    assert!(words.iter().all(|word| text.contains(word)), "not all of {words:?} in: {text}");
    assert!(finding["advice"].is_string() && finding["evidence"].is_string(), "{finding}");
    eprintln!("{:#?}", told(&findings));
    finding.clone()
}

/// Something was slow, and no finding has a cause in the kernel but these.
#[track_caller]
pub fn assert_no_cause_but(trace: &Trace, allowed: &[&str]) {
    let findings = findings(trace);
    // These two are the machine's doing, and may be real at any time.
    let is_allowed =
        |cause: &str| allowed.contains(&cause) || ["stolen_time", "interrupts"].contains(&cause);
    let mut causes = findings.iter().filter_map(|finding| finding["cause"].as_str());
    assert!(!findings.is_empty() && causes.all(is_allowed), "{:#?}", told(&findings));
}
