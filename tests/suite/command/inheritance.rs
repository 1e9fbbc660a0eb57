//! A command starts as it would have in the tracer's place.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;
use tracer_tests::{Process, Status, tracer, wait_until};

/// Runs `setup`, and then its arguments.
fn python(setup: &str) -> Vec<String> {
    let script =
        format!("import ctypes, os, signal, sys\n{setup}\nos.execvp(sys.argv[1], sys.argv[1:])");
    vec!["python3".into(), "-c".into(), script]
}

fn shell(setup: &str) -> Vec<String> {
    ["sh", "-c", &format!("{setup}\nexec \"$@\""), "sh"].map(String::from).into()
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

/// Returns what the command prints.
#[track_caller]
fn assert_as_untraced(wrapper: &[String], command: &[&str]) -> String {
    let untraced = Process::output(Command::new(&wrapper[0]).args(&wrapper[1..]).args(command));
    assert_eq!(tracer("").under(wrapper).command(command).run().stdout, untraced, "{wrapper:?}");
    untraced
}

#[test]
fn signals_are_ignored_and_blocked_as_they_were() {
    let show = ["grep", "-E", "^Sig(Blk|Ign):", "/proc/self/status"];
    let wrappers = [
        words("env --default-signal"),
        words("env --ignore-signal=PIPE"),
        words("env --ignore-signal=CHLD,XFSZ,INT,RTMAX"),
        words("env --block-signal=TERM,CHLD,USR1,RTMIN"),
    ];
    let mut states = wrappers.map(|wrapper| assert_as_untraced(&wrapper, &show)).to_vec();
    states.dedup();
    assert_eq!(states.len(), 4, "{states:?}");
}

#[test]
fn the_status_is_the_commands_also_if_sigchld_is_ignored() {
    let trace = tracer("").under(["env", "--ignore-signal=CHLD"]).workload("exit 7").outcome();
    assert_eq!(trace.status, Status::Exited(7), "{trace}");
    assert_eq!(trace.stderr, "");
}

#[test]
fn limits_and_settings_are_as_they_were() {
    let script = "cd /proc/self; cat limits personality oom_score_adj timerslack_ns; nice; ionice
                  grep -E '^(Umask|Cpus_allowed|NoNewPrivs|Cap...):' status";
    let changed = "prlimit --nofile=900: --memlock=4096: --fsize=1000000: nice -n 3 ionice -c 3 \
                   setarch --addr-no-randomize choom -n 321 --";
    let plain = assert_as_untraced(&words("env"), &["sh", "-c", script]);
    let wrapper = [shell("umask 027"), words(changed)].concat();
    assert_ne!(assert_as_untraced(&wrapper, &["sh", "-c", script]), plain);
}

#[test]
fn descriptors_are_closed_and_open_as_they_were() {
    let script = "for n in 0 1 2 3 4 5 6 7 8 9; do [ -e /proc/$$/fd/$n ] && open=$open$n; done
                  echo $open >&7";
    for (setup, open) in [("", "0127"), ("<&-", "127"), (">&- 2>&- 5</", "057")] {
        let wrapper = shell(&format!("exec 7>&1 {setup}"));
        assert_eq!(assert_as_untraced(&wrapper, &["sh", "-c", script]).trim(), open);
    }
    assert_as_untraced(&words("env"), &["ls", "/proc/self/fd"]);
}

#[test]
fn a_pipe_that_the_command_closes_is_closed() {
    for (descriptor, redirection) in [(1, ""), (5, "5>&1 >/dev/null")] {
        let pipeline = format!("\"$@\" {redirection} | {{ cat; echo closed; }}");
        let mut tracing = tracer("")
            .under(["sh", "-c", &pipeline, "sh"])
            .command(["sh", "-c", &format!("exec {descriptor}>&-; read cue")])
            .start();
        tracing.wait_for_stdout("closed");
        tracing.release();
        tracing.finish();
    }
}

#[test]
fn timers_and_the_settings_that_a_fork_would_clear_are_the_commands() {
    let wrapper = python(
        "signal.alarm(5000); signal.setitimer(signal.ITIMER_PROF, 7000, 9)
ctypes.CDLL(None).prctl(1, 10); ctypes.CDLL(None).prctl(36, 1)",
    );
    let show = "import ctypes, signal
death, reaper = ctypes.c_int(), ctypes.c_int()
ctypes.CDLL(None).prctl(2, ctypes.byref(death)); ctypes.CDLL(None).prctl(37, ctypes.byref(reaper))
print(signal.alarm(0) > 4000, signal.getitimer(signal.ITIMER_PROF)[1], death.value, reaper.value)";
    assert_eq!(assert_as_untraced(&wrapper, &["python3", "-c", show]), "True 9.0 10 1\n");
}

#[test]
fn the_environment_keeps_its_order() {
    let wrapper = words("env -i Z=1 PATH=/usr/bin:/bin M=2 A=3");
    assert_as_untraced(&wrapper, &["env"]);
    let trace = tracer("-E M=changed -E Z -E B=new").under(wrapper).command(["env"]).run();
    assert_eq!(trace.stdout, "PATH=/usr/bin:/bin\nM=changed\nA=3\nB=new\n");
    let by_bash = ["bash", "-c", "\"$@\"; :", "bash"].map(String::from);
    assert!(assert_as_untraced(&by_bash, &["printenv", "_"]).ends_with("/printenv\n"));
}

#[test]
fn a_script_without_an_interpreter_line_is_run_by_the_shell() {
    let directory = TempDir::new().unwrap();
    let script = directory.path().join("script");
    // Another process writes it, lest a child of ours hold it open.
    Process::output(Command::new("sh").args(["-c", r#"echo 'echo ran $1' >"$0""#]).arg(&script));
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    assert_eq!(assert_as_untraced(&words("env"), &[script.to_str().unwrap(), "it"]), "ran it\n");
}

#[test]
fn the_tracer_is_first_for_the_oom_killer_and_its_children_are_as_they_were() {
    for wrapper in ["env", "setpriv --inh-caps=-sys_resource --bounding-set=-sys_resource"] {
        let script = "echo command $(cat /proc/self/oom_score_adj); read cue";
        let mut tracing = tracer("-o")
            .arg("|echo reader $(cat /proc/self/oom_score_adj); cat >/dev/null")
            .on_stderr()
            .under(words(&format!("choom -n 200 -- {wrapper}")))
            .command(["sh", "-c", script])
            .start();
        assert_eq!(tracing.wait_for_stdout("command"), "command 200");
        assert_eq!(tracing.wait_for_stdout("reader"), "reader 200");
        let own = format!("/proc/{}/oom_score_adj", tracing.pid());
        wait_until("the tracer's score", || {
            (fs::read_to_string(&own).ok()? == "1000\n").then_some(())
        });
        tracing.release();
        tracing.finish();
    }
}
