//! Replays of our own recordings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;
use tracer_tests::environment::{tracer_path, workload_path};
use tracer_tests::{Process, Status, Tape, Trace, tracer};

use crate::loss::unread;

/// Processes that overlap, calls that block and fail, and signals.
const BUSY: [&str; 3] = ["sh", "-c", "sleep 0.15 & ls /absent / | wc -l; wait"];
const PLAIN: &str = "getppid 30 then sleep 300 then say hello then close 700";

#[track_caller]
fn assert_same(live: &Trace, replayed: &Trace) {
    let differing = live.text.lines().zip(replayed.text.lines()).find(|(a, b)| a != b);
    assert!(!live.text.is_empty() && live.text == replayed.text, "{differing:#?}\n{replayed}");
}

#[test]
fn the_same_flags_give_the_same_bytes() {
    for flags in [
        "",
        "-tt -T -r -i -n -yy -v -s 200 -C",
        "-kk -e trace=%process",
        "--json --stack-on failed --stack-on every=7",
        "--slow 50ms -k",
        "-Z -e signal=none -s 4",
        "-c",
        "--why",
        "--why --idle -k --slow 1ms --stuck 50ms --json",
        "--stuck 50ms",
        "--slow 50ms --context 3",
        "--hist",
        "--hist=stack --json",
        "-P /absent",
        "--for 100ms",
        "--dump --stack-on failed",
        "--buffer 4K -k",
        "--json --event cpu-clock/stack=dwarf/ --event page-faults",
    ] {
        let tape = Tape::new();
        let live = tape.record(flags).env("TZ", "Asia/Kathmandu").command(BUSY).run();
        assert_same(&live, &tape.replay(flags).env("TZ", "UTC").run());
    }
}

#[test]
fn an_attach_replays_with_its_notices_and_its_blocked_call() {
    for flags in ["-k", "--json"] {
        let (tape, target) = (Tape::new(), Process::ready("on-cue close 700"));
        target.wait_until_blocked_in(libc::SYS_read);
        let live = tape.record(flags).attach(&target).interrupt();
        assert!(live.text.contains("read"), "{live}");
        for replay in [tape.replay(flags), tape.replay(flags).pid(&target)] {
            let replayed = replay.run();
            assert_same(&live, &replayed);
            assert_eq!(live.stderr, replayed.stderr);
        }
    }
}

#[test]
fn a_narrower_selection_picks_from_the_recording() {
    let tape = Tape::new();
    let all = tape.record("--json -k").workload(PLAIN).run().of_type("call");
    let assert_picks = |flags: &str, wanted: &dyn Fn(&Value) -> bool| {
        let picked = tape.replay("--json -k").flags(flags).run();
        let expected = Vec::from_iter(all.iter().filter(|call| wanted(call)).cloned());
        assert!((1..all.len()).contains(&expected.len()), "{flags}");
        assert_eq!(picked.of_type("call"), expected, "{flags}");
        assert_eq!(picked.end()["calls"], expected.len());
    };
    let number = |call: &Value, key: &str| call[key].as_u64().unwrap_or(0);
    assert_picks("-e trace=close", &|call| call["name"] == "close");
    assert_picks("-Z", &|call| call["errno"].is_string());
    assert_picks("-z", &|call| call["ret"].is_number() && call["errno"].is_null());
    assert_picks("--slow 250ms", &|call| number(call, "duration_ns") >= 250_000_000);
    let sleep = all.iter().find(|call| call["name"] == "nanosleep").unwrap();
    let limit = number(sleep, "time_ns") + 1000;
    assert_picks(&format!("--for {limit}ns"), &|call| {
        number(call, "time_ns") < number(sleep, "time_ns")
    });

    let with_stacks = |flags: &str| {
        let calls = tape.replay("--json").flags(flags).run().of_type("call");
        assert_eq!(calls.len(), all.len());
        Vec::from_iter(calls.into_iter().filter(|call| call["stack"].is_array()))
    };
    assert!(with_stacks("").is_empty());
    assert_eq!(with_stacks("--stack-on trace=nanosleep"), std::slice::from_ref(sleep));
    assert_eq!(with_stacks("--stack-on every=10").len(), all.len() / 10);
    let failed = Vec::from_iter(all.iter().filter(|call| call["errno"].is_string()).cloned());
    assert_eq!(with_stacks("--stack-on failed"), failed);
}

#[test]
fn signals_and_processes_can_be_picked() {
    let tape = Tape::new();
    let live = tape.record("--json").command(["sh", "-c", "sh -c '/bin/true; :'; :"]).run();
    assert_eq!(live.of_type("signal").len(), 2, "{live}");
    assert!(tape.replay("--json -e signal=INT").run().of_type("signal").is_empty());
    let pids =
        |trace: &Trace| Vec::from_iter(trace.of_type("exit").iter().map(|e| e["pid"].clone()));
    let [grandchild, child, _] = &pids(&live)[..] else { panic!("{live}") };
    let picked = tape.replay(&format!("--json -p {child}")).run();
    assert_eq!(pids(&picked), [grandchild.clone(), child.clone()]);
}

#[test]
fn another_view_gives_what_it_would_have_live() {
    let tape = Tape::new();
    tape.record("-c").workload(PLAIN).run().assert_match(r" 30 +getppid$");
    tape.replay("").run().assert_line(r#"write(1, "hello\n", 6) = 6"#);
    let json = tape.replay("--json").run();
    assert_eq!((json.calls("getppid").len(), json.of_type("stuck").len()), (30, 0), "{json}");
}

#[test]
fn a_recording_of_why_has_the_totals_and_the_kernels_names_and_can_be_narrowed() {
    let tape = Tape::new();
    let workload = "compute 30 then sleep 30 then getppid 1000 then sleep 400";
    let live = tape.record("--why --stuck 100ms --context 3 --json").workload(workload).run();
    assert!(!live.of_type("gap").is_empty() && !live.of_type("stuck").is_empty(), "{live}");
    let asleep_in = live.calls("nanosleep")[1]["why"]["kernel_stack"].to_string();
    assert!(asleep_in.contains("nanosleep") && !live.of_type("finding").is_empty(), "{live}");
    assert_same(&live, &tape.replay("--why --context 3 --json").run());

    let context = |trace: &Trace| {
        let calls = trace.of_type("call");
        let before = calls.iter().rev().skip_while(|call| call["name"] != "nanosleep").skip(1);
        before.take_while(|call| call["context"] == true).count()
    };
    assert_eq!((context(&live), context(&tape.replay("--context 2 --json").run())), (3, 2));
    let plain = tape.replay("--json").run();
    let kinds = ["start", "call", "exit", "end"];
    assert!(plain.json().iter().all(|line| kinds.iter().any(|it| line["type"] == *it)), "{plain}");
    assert_eq!((plain.calls("nanosleep").len(), context(&plain)), (2, 0), "{plain}");

    let slower = tape.replay("--why --slow 390ms --json").run();
    let spans = [slower.of_type("call"), slower.of_type("gap")].concat();
    assert!(spans.iter().all(|span| span["duration_ns"].as_u64() >= Some(390_000_000)), "{slower}");
    assert!(slower.calls("nanosleep")[0]["why"]["sleeping_ns"].is_u64(), "{slower}");
    assert!(slower.stderr.contains("leave out short calls"), "{slower}");
}

#[test]
fn jit_names_outlive_their_file() {
    let (tape, script) = (Tape::new(), "function hot() { process.cwd(); process.umask(0) } hot()");
    let node = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack", "-e", script];
    let live = tape.record("-k -e trace=umask").current_dir(&tape.folder).command(node).run();
    let pid = &live.assert_match(r"^(\d+) +umask")[0];
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    assert!(live.text.contains("hot"), "{live}");
    assert_same(&live, &tape.replay("-k").run());
}

#[test]
fn what_was_not_recorded_is_refused_with_its_flag() {
    let tape = Tape::new();
    let flags = "-e trace=close,nanosleep -e signal=INT -z --slow 1us --stack-on slow=1s";
    tape.record(flags).workload(PLAIN).run();
    for (asked, remedy) in [
        ("-e trace=read", "-e trace="),
        ("-e signal=TERM", "-e signal="),
        ("-Z", "-Z"),
        ("--slow 1ns", "--slow 1ns"),
        ("-k", "-k, or replay with --stack-on slow=1s"),
        ("--stack-on slow=1ms", "--stack-on slow=1ms"),
        ("-y", "-y"),
        ("-P /etc", "-y"),
        ("-s 33", "-s 33"),
        ("-v", "-v"),
        ("-i", "-i"),
        ("--why", "--why"),
        ("--stuck 1s", "--stuck 1s"),
        ("--context 2", "--context 2"),
        ("-e write=1", "-e write="),
        ("--event page-faults", "--event"),
    ] {
        let refused = tape.replay(asked).outcome();
        assert_eq!((refused.status, &*refused.text), (Status::Exited(2), ""), "{refused}");
        let (_, advice) = refused.stderr.split_once("record with ").unwrap_or_default();
        assert!(advice.contains(remedy), "{refused}");
    }
    let plain = tape.replay("--stack-on slow=2s").run();
    assert!(plain.stderr.contains("only the calls selected by -e trace= and -z and --slow 1us"));
    plain.assert_match(r"nanosleep\(");
}

#[test]
fn the_files_of_calls_are_refused_where_only_some_were_recorded() {
    for (recorded, asked, remedy) in [
        ("--why", &["-y", "-P /etc", "--hist=file", "--why -y"][..], "record with -y"),
        ("--stuck 1s", &["-y"], "record with -y"),
        ("-y -e raw=close", &["-P /etc", "--hist=file"], "record with no -e raw="),
    ] {
        let tape = Tape::new();
        tape.record(recorded).workload("close 700").run();
        for flags in asked {
            let refused = tape.replay(flags).outcome();
            assert_eq!((refused.status, &*refused.text), (Status::Exited(2), ""), "{refused}");
            assert!(refused.stderr.contains(remedy), "{refused}");
        }
        tape.replay(recorded).run();
    }
}

#[test]
fn the_remedy_for_a_recorded_loss_is_to_record_again() {
    let tape = Tape::new();
    let live = unread(&format!("--buffer 4K --record {}", tape.path.display()), "getppid 20000");
    assert!(live.stderr.contains("--buffer") && !live.stderr.contains("again"), "{live}");
    let replayed = tape.replay("").run();
    let (_, remedy) = replayed.stderr.split_once("record again").unwrap_or_default();
    assert!(remedy.contains("--buffer") && !remedy.contains("(-o)"), "{}", replayed.stderr);
}

#[test]
fn a_replay_needs_no_privilege_and_reads_a_pipe() {
    let tape = Tape::new();
    let live = tape.record("-k").command(BUSY).run();
    let [binary, output] = ["tracer", "output"].map(|name| tape.folder.path().join(name));
    Process::output(Command::new("install").arg(tracer_path()).arg(&binary));
    fs::set_permissions(&tape.path, PermissionsExt::from_mode(0o644)).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"cat "$0" | "$1" -k --replay - -o "$2""#])
        .args([&tape.path, &binary, &output]);
    Process::output(shell.uid(65534));
    assert!(fs::read_to_string(output).unwrap() == live.text);
}

#[test]
fn symfs_gives_the_files_and_a_wrong_one_gives_no_names() {
    let tape = Tape::new();
    let [program, symfs] = ["program", "symfs"].map(|name| tape.folder.path().join(name));
    Process::output(Command::new("install").arg(workload_path()).arg(&program));
    let mut target = Process::start(Command::new(&program).args(["on-cue", "close", "700"]));
    target.wait_until_blocked_in(libc::SYS_read);
    let tracing = tape.record("-k -e trace=close").attach(&target);
    target.release();
    let live = tracing.finish();
    assert!(live.text.contains("workload::basic::close"), "{live}");

    let copy = symfs.join(program.strip_prefix("/").unwrap());
    fs::create_dir_all(copy.parent().unwrap()).unwrap();
    fs::copy(&program, &copy).unwrap();
    fs::remove_file(program).unwrap();
    let replay = |flags| tape.replay(flags).arg("--symfs").arg(&symfs).run();
    assert_same(&live, &replay("-k"));
    fs::copy(tracer_path(), &copy).unwrap();
    replay("-k").assert_match(r"/program\(\) \[0x[0-9a-f]+\]\n > \.\.\. stack cut");
}

#[test]
fn a_cut_or_damaged_file_gives_what_is_sound_and_then_one_message() {
    let tape = Tape::new();
    let live = tape.record("").workload("close 700 then getppid 2000").run();
    let whole = fs::read(&tape.path).unwrap();
    let middle = whole.len() / 2;
    let zeroed = [&whole[..middle], &vec![0; whole.len() - middle]].concat();
    for bad in [&whole[..middle], &zeroed] {
        fs::write(&tape.path, bad).unwrap();
        let replayed = tape.replay("").outcome();
        assert_eq!(replayed.status, Status::Exited(1), "{replayed}");
        assert!(replayed.text.contains("close(700)") && live.text.len() > replayed.text.len());
        assert!(replayed.stderr.lines().count() == 1 && replayed.stderr.contains("at offset "));
    }
    for (bad, cause) in [(&b""[..], "not a perf.data"), (&whole[..200], "cut short")] {
        fs::write(&tape.path, bad).unwrap();
        let refused = tape.replay("").outcome();
        assert!(refused.status == Status::Exited(1) && refused.stderr.contains(cause), "{refused}");
    }
}

#[test]
fn the_output_cannot_overwrite_the_recording() {
    let tape = Tape::new();
    tape.record("").command(["true"]).run();
    let refused = tape.replay("").arg("-o").arg(&tape.path).outcome();
    assert!(refused.stderr.contains("would overwrite"), "{refused}");
    tape.replay("").run().assert_line("+++ exited with 0 +++");
}

/// `sh -c 'echo hello; cd /absent; /bin/true; exit 3'` on x86-64, with `-y`, an `-e trace=` and a stack
/// on `chdir`, and with zeros for the vDSO. It stands for users' files, and is never to be made again.
const FORMAT_1: &[u8] = include_bytes!("../data/format-1.data");

#[test]
fn a_recording_of_format_1_replays_for_good() {
    let tape = Tape::new();
    fs::write(&tape.path, FORMAT_1).unwrap();
    let replayed = tape.replay("-tt -T -y").run();
    for line in [
        r#"3199  21:57:07.772804 write(1</dev/null>, "hello\n", 6) = 6 <0.000009>"#,
        r#"3202  21:57:07.778929 execve("/bin/true", ["/bin/true"], 0x564b178ea4c0 /* 2 vars */)"#,
        "3199  21:57:07.783183 <... vfork resumed>) = 3202 <0.010273>",
        "3199  21:57:07.799255 --- SIGCHLD {si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=3202,",
        "3199  21:57:07.799334 +++ exited with 3 +++",
    ] {
        assert!(replayed.text.contains(line), "no {line}\n{replayed}");
    }
    let failed = tape.replay("--json --stack-on trace=chdir").run().calls("chdir");
    assert!(failed[0]["stack"][0]["module"].as_str().is_some_and(|path| path.contains("libc")));
}

/// A static C program on arm64, with an `-e trace=`, a stack on `chdir` and zeros for the vDSO. Its
/// calls are those whose numbers, flags, structures or arguments differ from x86-64's.
const ARM64: &[u8] = include_bytes!("../data/arm64.data");

#[test]
fn a_recording_from_arm64_replays_anywhere() {
    let tape = Tape::new();
    fs::write(&tape.path, ARM64).unwrap();
    let replayed = tape.replay("").run();
    for part in [
        r#"openat(AT_FDCWD, "/", O_RDONLY|O_NOFOLLOW|O_DIRECTORY) = 3"#,
        r#"newfstatat(AT_FDCWD, "/dev/null", {st_mode=S_IFCHR|0666, st_rdev=makedev(0x1, 0x3), ...}, 0) = 0"#,
        "epoll_ctl(6, EPOLL_CTL_ADD, 5, {events=EPOLLOUT, data=0x200000001}) = 0",
        "epoll_pwait(6, [{events=EPOLLOUT, data=0x200000001}], 2, 0, NULL, 8) = 1",
        "sa_mask=[USR1], sa_flags=SA_RESTART}, {sa_handler=SIG_DFL, sa_mask=[], sa_flags=0}, 8) = 0",
        "rt_sigreturn({mask=[HUP]})",
        "clone(child_stack=NULL, flags=CLONE_CHILD_CLEARTID|CLONE_CHILD_SETTID|SIGCHLD",
        "[{WIFEXITED(s) && WEXITSTATUS(s) == 3}], 0, NULL)",
    ] {
        assert!(replayed.text.contains(part), "no {part}\n{replayed}");
    }
    replayed.assert_match(r", child_tidptr=0x[0-9a-f]+\)");
    let picked = tape.replay("--json -k -e trace=chdir@64").run().of_type("call");
    let [chdir] = &picked[..] else { panic!("{picked:?}") };
    assert!(chdir["errno"] == "ENOENT" && chdir["stack"][0]["module"] == "/tmp/calls", "{chdir}");
}

#[test]
fn a_later_format_is_refused() {
    let tape = Tape::new();
    let mut later = FORMAT_1.to_vec();
    let at = later.windows(4).position(|window| window == b"TRC\x01").unwrap();
    later[at + 3] = 2;
    fs::write(&tape.path, later).unwrap();
    assert!(tape.replay("").outcome().stderr.contains("has format 2"));
}

#[test]
fn overwritten_bytes_never_cause_a_crash() {
    let tape = Tape::new();
    for round in 0..40 {
        let mut damaged = FORMAT_1.to_vec();
        for step in 1..=6 {
            damaged[(round * 7919 + step * step * 104_729) % FORMAT_1.len()] ^= 0xff;
        }
        fs::write(&tape.path, damaged).unwrap();
        let replayed = tracer("-C -tt -y --replay").arg(&tape.path).outcome();
        assert!(matches!(replayed.status, Status::Exited(0..=2)), "round {round}: {replayed}");
    }
}
