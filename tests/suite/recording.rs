//! What `--record` writes, and how it ends.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;
use tracer_tests::{Process, Run, Status, Tape, tracer};

fn holds(path: &Path, text: &str) -> bool {
    fs::read(path).unwrap().windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn alone_it_prints_nothing_and_keeps_what_the_lines_need() {
    let tape = Tape::new();
    let live = tape.record("").on_stderr().workload("say hello then close 700").run();
    assert_eq!(live.stderr, "");
    let replayed = tape.replay("").run();
    replayed.assert_line(r#"write(1, "hello\n", 6) = 6"#);
    replayed.assert_line("+++ exited with 0 +++");
}

#[test]
fn the_file_is_private_and_the_invoking_users_also_if_it_existed() {
    let tape = Tape::new();
    fs::write(&tape.path, "PERFILE2 of an earlier run").unwrap();
    fs::set_permissions(&tape.path, PermissionsExt::from_mode(0o666)).unwrap();
    let as_nobody = |run: Run| run.on_stderr().env("SUDO_UID", "65534").env("SUDO_GID", "65534");
    as_nobody(tape.record("")).command(["true"]).run();
    let status = tape.path.metadata().unwrap();
    assert_eq!((status.mode(), status.uid(), status.gid()), (0o100_600, 65534, 65534));

    fs::set_permissions(&tape.folder, PermissionsExt::from_mode(0o755)).unwrap();
    let refused = as_nobody(tape.record("")).command(["echo", "ran"]).outcome();
    assert_eq!((refused.status, &*refused.stdout), (Status::Exited(1), ""), "{refused}");
    assert!(refused.stderr.contains("where the user who ran sudo can write"), "{refused}");
}

#[test]
fn a_link_is_refused_and_left_alone() {
    let tape = Tape::new();
    let target = tape.folder.path().join("target");
    fs::write(&target, "kept").unwrap();
    symlink(&target, &tape.path).unwrap();
    let refused = tape.record("").command(["true"]).outcome();
    assert!(refused.stderr.contains("not a regular file"), "{refused}");
    assert_eq!(fs::read(&tape.path).unwrap(), b"kept");
}

#[test]
fn nothing_of_an_untraced_process_is_kept() {
    let (tape, mut target) = (Tape::new(), Process::ready("on-cue getppid 300 then sleep 200"));
    let tracing = tape.record("-k --no-compression").attach(&target);
    let bystander = tape.folder.path().join("bystander");
    symlink("/bin/sh", &bystander).unwrap();
    let signal = format!("kill -URG {}", target.pid());
    Process::output(Command::new(bystander).args(["-c", &signal]));
    target.release();
    tracing.finish().assert_match("--- SIGURG ");

    assert!(!holds(&tape.path, "bystander"));
    let records = tape.replay("--dump").run().json();
    for record in &records {
        assert!([0, target.pid().into()].contains(&record["pid"].as_u64().unwrap()), "{record}");
    }
    let copies = Vec::from_iter(records.iter().filter(|record| record["regs_abi"] == 2));
    assert!(copies.len() >= 300);
    for copy in copies {
        let size = |key: &str| copy[key].as_u64().unwrap_or_else(|| panic!("{copy}"));
        assert_eq!(size("stack_size"), size("stack_dyn_size").next_multiple_of(8));
    }
}

#[test]
fn stacks_on_every_call_take_a_tenth_of_their_size_and_perf_unwinds_them() {
    let [compressed, plain] = ["-k", "-k --no-compression"].map(|flags| {
        let tape = Tape::new();
        tape.record(flags).command(["ls", "-lR", "/usr/include/linux/netfilter"]).run();
        let whole = tape.perf_script("-F ip,sym").matches(" __libc_start_main").count();
        assert!(whole > 200, "{whole} stacks with {flags}");
        tape.path.metadata().unwrap().len()
    });
    assert!(10 * compressed <= plain, "{compressed} bytes against {plain}");
}

#[test]
fn a_killed_tracer_leaves_what_it_had_shown() {
    ["", "-k"].into_iter().for_each(kill_a_recording_tracer);
}

fn kill_a_recording_tracer(flags: &str) {
    let (tape, mut target) = (Tape::new(), Process::ready("on-cue close 700 then wait"));
    let tracing = tape.record(flags).attach(&target);
    target.release();
    tracing.wait_for_line("close(700)");
    tracing.wait_for("the call to be in the file", || {
        tape.replay("").outcome().text.contains("close(700)").then_some(())
    });
    tracing.signal(libc::SIGKILL);
    tracing.outcome();
    let replayed = tape.replay("").run();
    replayed.assert_line("close(700) = -1 EBADF (Bad file descriptor)");
    assert!(replayed.stderr.contains("never finished"), "{replayed}");
    assert!(!replayed.text.contains("detached"), "{replayed}");
}

#[test]
fn a_full_disk_is_told_and_leaves_a_file_that_replays() {
    let tape = Tape::new();
    let script = r#"mount -t tmpfs -o size=256k small "$DISK" && "$@"
                    status=$?; cp "$DISK/full" "$COPY"; exit $status"#;
    let disk = tape.folder.path().join("disk");
    fs::create_dir(&disk).unwrap();
    let live = (tracer("--record").arg(disk.join("full")).env("DISK", &disk))
        .env("COPY", &tape.path)
        .under(["unshare", "--mount", "sh", "-c", script, "sh"])
        .workload("close 700 then getppid 20000")
        .outcome();
    assert_eq!(live.status, Status::Exited(1), "{live}");
    assert!(live.stderr.contains("No space left on device"), "{live}");
    let replayed = tape.replay("").run();
    replayed.assert_line("close(700) = -1 EBADF (Bad file descriptor)");
    assert!(replayed.stderr.contains("never finished"), "{replayed}");
}

#[test]
fn perf_prints_every_sample() {
    let tape = Tape::new();
    let flags = "--stack-on failed --event cpu-clock/stack=dwarf/ --event sched:sched_switch";
    tape.record(flags).workload("getppid 20000 then sleep 10 then close 700").run();
    let records = tape.replay("--dump").run().json();
    let samples = records.iter().filter(|record| record["record"] == "SAMPLE").count();
    assert_eq!(tape.perf_script("-F event").lines().count(), samples);
    let leader = Regex::new(r"(?m)^ *\S+ +\d+ +(\[-?\d+\] +)?\d+\.\d{6}: ").unwrap();
    assert_eq!(leader.find_iter(&tape.perf_script("")).count(), samples);
}

#[test]
fn perf_names_the_frames_in_the_kernel() {
    let tape = Tape::new();
    tape.record("--event sched:sched_switch/stack=fp/").workload("sleep 10").run();
    let printed = tape.perf_script("-F ip,sym");
    assert!(printed.contains("nanosleep\n") && printed.contains(" schedule\n"), "{printed}");
}

#[test]
fn perf_names_the_frames_of_a_process_that_was_attached_to_and_of_its_child() {
    let (tape, script) = (Tape::new(), "echo ready; read cue; (cd /absent); cd /absent; true");
    let mut target = Process::start(Command::new("sh").args(["-c", script]));
    target.wait_for_stdout("ready");
    let tracing = tape.record("-k -e trace=chdir").attach(&target);
    target.release();
    tracing.finish();
    let printed = tape.perf_script("-F comm,event,ip,sym");
    assert_eq!(printed.matches("sh  tracer-stacks").count(), 2, "{printed}");
    assert_eq!(printed.matches(" __libc_start_main").count(), 2, "{printed}");
    let records = tape.replay("--dump").run().json();
    let libc = |record: &&serde_json::Value| {
        record["filename"].as_str().is_some_and(|path| path.contains("libc.so"))
    };
    assert!(records.iter().find(libc).unwrap()["build_id"].is_string());
}

#[test]
fn a_program_that_was_written_over_does_not_get_its_successors_build_id() {
    let tape = Tape::new();
    let script = "cp /bin/true p; echo ready; read cue; ./p; sleep 0.05; cat /bin/false >p";
    let mut target =
        Process::start(Command::new("sh").args(["-c", script]).current_dir(&tape.folder));
    target.wait_for_stdout("ready");
    let tracing = tape.record("-k -e trace=exit_group").attach(&target);
    tracing.stop();
    target.release();
    target.wait();
    tracing.signal(libc::SIGCONT);
    tracing.finish().assert_match(r"/p\(\) \[0x[0-9a-f]+\]\n > \.\.\. stack cut");
    let records = tape.replay("--dump").run().json();
    let program =
        records.iter().find(|it| it["filename"].as_str().is_some_and(|p| p.ends_with("/p")));
    assert_eq!(program.unwrap()["build_id"], "00".repeat(20));
}

#[test]
fn another_perf_session_gets_sound_mappings() {
    let tape = Tape::new();
    let perf = ["perf", "record", "-q", "--no-buildid", "--no-bpf-event", "-e", "dummy", "-o"];
    tracer("-k -e trace=none").command(perf).command([&tape.path]).command(["true"]).run();
    let records = tape.replay("--dump").run().json();
    let mappings = Vec::from_iter(records.iter().filter(|record| record["record"] == "MMAP2"));
    assert!(!mappings.is_empty());
    // It asked for no build ids, so one here would be an inode that is marked as one.
    assert!(mappings.iter().all(|mapping| mapping["ino"].is_u64()), "{mappings:?}");
}
