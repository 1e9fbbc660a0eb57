//! The tracer with less than root's rights, and with more than its user's.

mod files;
mod processes;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{RwLock, RwLockReadGuard};

use tempfile::TempDir;
use tracer_tests::environment::{in_vm, tracer_path, workload_path};
use tracer_tests::{Process, Run, Status, Trace, Tracing, has_frame, tracer};

const USER: u32 = 54321;
const STRANGER: u32 = 54322;
const AS_USER: [&str; 4] = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"];
const AS_STRANGER: [&str; 4] = ["setpriv", "--reuid=54322", "--regid=54322", "--clear-groups"];
/// With some that a confined tracer must not use.
const GENEROUS: &str = "bpf perfmon ipc_lock syslog sys_ptrace dac_read_search dac_override";

/// Capabilities, and the one that Debian's kernels add to any.
fn with_paranoia(capabilities: &str, each: impl Fn(&str) -> String) -> String {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let extra = (level.trim().parse::<i32>().unwrap() > 2).then_some("sys_admin");
    Vec::from_iter(capabilities.split(' ').chain(extra).map(each)).join(",")
}

/// Held for writing while the kernel's settings are changed.
static SETTINGS: RwLock<()> = RwLock::new(());

/// A directory that only [`USER`] can enter, with a copy of the tracer.
struct Home(
    TempDir,
    #[expect(dead_code, reason = "only held")] Option<RwLockReadGuard<'static, ()>>,
);

impl Home {
    fn new() -> Self {
        Self::holding(SETTINGS.read().ok())
    }

    fn holding(settings: Option<RwLockReadGuard<'static, ()>>) -> Self {
        let home = Self(TempDir::new().unwrap(), settings);
        fs::set_permissions(&home.0, Permissions::from_mode(0o700)).unwrap();
        chown(&home.0, Some(USER), Some(USER)).unwrap();
        home.copy(tracer_path(), "tracer", 0o755);
        home
    }

    fn with_capabilities(capabilities: &str) -> Self {
        let home = Self::new();
        home.set_capabilities("tracer", &with_paranoia(capabilities, |name| format!("cap_{name}")));
        home
    }

    fn set_capabilities(&self, name: &str, list: &str) {
        Process::output(Command::new("setcap").arg(format!("{list}=ep")).arg(self.path(name)));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The copy is [`STRANGER`]'s. Another process makes it, lest a child of ours hold it open.
    fn copy(&self, from: impl AsRef<Path>, name: &str, mode: u32) -> PathBuf {
        let path = self.path(name);
        Process::output(Command::new("cp").arg(from.as_ref()).arg(&path));
        chown(&path, Some(STRANGER), Some(STRANGER)).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path
    }

    /// Run by [`USER`]. A later `-o` replaces the one that is given here.
    fn tracer(&self, flags: &str) -> Run {
        let run = Run::new(self.path("tracer"), "-o trace").flags(flags).on_stderr();
        run.under(AS_USER).current_dir(&self.0)
    }

    fn start(&self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Process {
        let mut setpriv = Command::new(AS_USER[0]);
        Process::start(setpriv.args(&AS_USER[1..]).args(command).current_dir(&self.0))
    }

    fn text(&self) -> String {
        fs::read_to_string(self.path("trace")).unwrap_or_default()
    }

    fn wait_for_line(&self, tracing: &Tracing, part: &str) {
        tracing.wait_for(part, || self.text().contains(part).then_some(()));
    }

    /// With the text that [`Self::tracer`] had it write.
    fn read(&self, mut trace: Trace) -> Trace {
        trace.text = self.text();
        trace
    }
}

#[track_caller]
fn assert_refused(run: Run, part: &str) {
    let trace = run.outcome();
    assert!(trace.status == Status::Exited(1) && trace.stderr.contains(part), "{part}: {trace}");
    assert_eq!(trace.stdout, "");
}

#[track_caller]
fn assert_marker_is_named(trace: &Trace) {
    let marker = trace.calls("close").into_iter().find(|call| call["args"]["fd"] == 700);
    let is_named = |call: serde_json::Value| {
        call["stack_complete"] == true && has_frame(&call["stack"], "workload::basic::close")
    };
    assert!(marker.is_some_and(is_named), "{trace}");
}

#[test]
fn two_file_capabilities_are_enough_for_calls_and_stacks() {
    let home = Home::with_capabilities("bpf perfmon");
    home.copy(workload_path(), "workload", 0o755);
    let run = home.tracer("--json -k -e trace=close --buffer 256K");
    assert_marker_is_named(&home.read(run.command(["./workload", "close", "700"]).run()));
}

#[test]
fn with_file_capabilities_too_the_tracer_is_first_for_the_oom_killer() {
    let home = Home::with_capabilities("bpf perfmon");
    let script =
        "until grep -qx 1000 /proc/$PPID/oom_score_adj; do :; done; cat /proc/$$/oom_score_adj";
    let run = home.tracer("--buffer 256K").command(["sh", "-c", script]);
    assert_eq!(run.run().stdout, fs::read_to_string("/proc/self/oom_score_adj").unwrap());
}

#[test]
fn root_with_only_the_listed_capabilities_names_another_users_frames_and_the_kernels() {
    let home = Home::new();
    home.copy(workload_path(), "workload", 0o755);
    let mut target = home.start("./workload on-cue close 700".split(' '));
    target.wait_for_stdout("ready");
    fs::remove_file(home.path("workload")).unwrap();
    let listed = "bpf perfmon ipc_lock syslog sys_ptrace dac_read_search";
    let bounds = format!("--bounding-set=-all,{}", with_paranoia(listed, |it| format!("+{it}")));
    let tracing = tracer("--json --why --stuck 100ms").under(["setpriv", &bounds]).attach(&target);
    tracing.wait_for_line("\"stuck\"");
    target.release();
    let trace = tracing.finish();
    let stuck = &trace.of_type("stuck")[0];
    assert!(has_frame(&stuck["stack"], "on_cue"), "{trace}");
    assert!(has_frame(&stuck["why"]["kernel_stack"], "read"), "{trace}");
}

#[test]
fn a_user_who_holds_the_capabilities_is_not_confined() {
    let (home, mut target) = (Home::new(), Process::ready("on-cue close 700"));
    let held = with_paranoia(GENEROUS, |name| format!("+{name}"));
    let run = home.tracer("--json -k -e trace=close");
    let run = run.under([format!("--inh-caps={held}"), format!("--ambient-caps={held}")]);
    let tracing = run.attach(&target);
    target.release();
    assert_marker_is_named(&home.read(tracing.finish()));
}

#[test]
fn it_refuses_to_run_setuid_or_setgid() {
    let home = Home::new();
    for mode in [0o4755, 0o2755] {
        home.copy(tracer_path(), "tracer", mode);
        assert_refused(home.tracer("echo ran"), "setuid");
        assert!(!home.path("trace").exists());
    }
}

/// Changes a setting of a guest's kernel until it is dropped.
struct Sysctl(String, String);

impl Sysctl {
    fn set(name: &str, value: &str) -> Self {
        assert!(in_vm(), "this changes the machine: run it with `cargo xtask vm`");
        let path = format!("/proc/sys/kernel/{name}");
        let old = fs::read_to_string(&path).unwrap();
        fs::write(&path, value).unwrap();
        Self(path, old)
    }
}

impl Drop for Sysctl {
    fn drop(&mut self) {
        fs::write(&self.0, &self.1).unwrap();
    }
}

#[test]
#[ignore = "changes the kernel's settings"]
fn perf_event_paranoid_and_yama_have_their_say() {
    let (_alone, home) = (SETTINGS.write(), Home::holding(None));
    home.set_capabilities("tracer", "cap_bpf,cap_perfmon,cap_ipc_lock");
    let paranoid = Sysctl::set("perf_event_paranoid", "3");
    assert_refused(home.tracer("echo ran"), "CAP_SYS_ADMIN");
    drop(paranoid);

    home.set_capabilities(
        "tracer",
        "cap_bpf,cap_perfmon,cap_ipc_lock,cap_sys_admin,cap_sys_ptrace",
    );
    assert_refused(home.tracer("--all --for 1s"), "with sudo for --cgroup and --all");
    let target = home.start(["sh", "-c", "echo ready; read cue"]);
    target.wait_for_stdout("ready");
    let _descendants = Sysctl::set("yama/ptrace_scope", "1");
    assert_refused(home.tracer("").pid(&target), "you may not trace");
    assert_eq!(home.tracer("echo ran").run().stdout, "ran\n");
    let _root = Sysctl::set("yama/ptrace_scope", "2");
    assert_refused(home.tracer("echo ran"), "ptrace_scope");
}
