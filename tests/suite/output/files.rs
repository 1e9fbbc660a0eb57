//! The files that the tracer writes: who can read them, and what they may replace.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use tempfile::TempDir;
use tracer_tests::{Process, Run, Status, tracer};

const FILE_FLAGS: [&str; 7] =
    ["-o", "-A -o", "--record", "--html", "--flamegraph", "--folded", "--perfetto"];
const ALL_OUTPUTS: &str =
    "--record x.data --html x.html --flamegraph x.svg --folded x.folded --perfetto x.pftrace";

fn in_directory(directory: &TempDir, flags: &str) -> Run {
    tracer(flags).on_stderr().current_dir(directory)
}

/// Each file's inode, time of change and bytes.
fn state(directory: &TempDir) -> BTreeMap<OsString, (u64, i64, Vec<u8>)> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let state = |entry: fs::DirEntry| {
        let status = entry.metadata().unwrap();
        let bytes = fs::read(entry.path()).unwrap_or_default();
        (entry.file_name(), (status.ino(), status.ctime_nsec(), bytes))
    };
    entries.map(state).collect()
}

/// Another process makes the files, lest a child of ours hold a program open.
fn make(directory: &TempDir, script: &str) {
    Process::output(Command::new("sh").args(["-ec", script]).current_dir(directory));
}

#[test]
fn new_files_are_private_and_old_ones_keep_their_mode() {
    let directory = TempDir::new().unwrap();
    let mode = |name: &OsString| fs::metadata(directory.path().join(name)).unwrap().mode() & 0o777;
    let open = ["sh", "-c", "umask 0; exec \"$@\"", "sh"];
    for flags in [ALL_OUTPUTS, "-o log", "-A -o more", "-ff -o thread", "--replay x.data -o again"]
    {
        let run = in_directory(&directory, flags).under(open);
        if flags.starts_with("--replay") {
            run.run()
        } else {
            run.workload("close 700").run()
        };
    }
    assert_eq!(Vec::from_iter(state(&directory).keys().map(mode)), [0o600; 9]);
    fs::set_permissions(directory.path().join("log"), Permissions::from_mode(0o640)).unwrap();
    in_directory(&directory, "-o log").workload("close 701").run();
    assert_eq!(mode(&"log".into()), 0o640);
}

#[test]
fn a_run_that_cannot_start_changes_no_output_and_creates_none() {
    let used = TempDir::new().unwrap();
    in_directory(&used, ALL_OUTPUTS).flags("-o log").workload("close 700").run();
    let unused = TempDir::new().unwrap();
    symlink("target", unused.path().join("x.html")).unwrap();
    let mut zombie = Process::ready("on-cue exit 0");
    zombie.release();
    zombie.wait();
    let attach = format!("-p {}", zombie.pid());
    for directory in [used, unused] {
        let before = state(&directory);
        for (output, target) in [
            ("log", "no-such-command"),
            ("log", "/etc/passwd"),
            ("log", "-ff /etc/passwd"),
            ("log", &attach),
            ("|cat >log", "/etc/passwd"),
            ("/no/such/file", "true"),
        ] {
            let run = in_directory(&directory, ALL_OUTPUTS).arg("-o").arg(output).flags(target);
            // The pipe stays open for as long as the command of -o lives.
            let trace =
                run.under(["bash", "-o", "pipefail", "-c", "\"$@\" | cat", "bash"]).outcome();
            assert_eq!(trace.status, Status::Exited(1), "{trace}");
            assert!(state(&directory) == before, "{:?}\n{trace}", state(&directory).keys());
        }
    }
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_command_runs() {
    for flag in FILE_FLAGS.into_iter().chain(["-ff -o"]) {
        let trace = tracer(flag).arg("/no/such/file").on_stderr().workload("say it ran").outcome();
        assert_eq!(trace.status, Status::Exited(1), "{trace}");
        assert!(trace.stdout.is_empty() && trace.stderr.contains("/no/such/file"), "{trace}");
    }
}

#[test]
fn no_output_overwrites_a_program() {
    let directory = TempDir::new().unwrap();
    make(
        &directory,
        "cp /bin/true elf; echo '#!/bin/sh' >script; echo : >bare; chmod +x script bare",
    );
    let before = state(&directory);
    for flag in FILE_FLAGS {
        for rest in ["./elf true", "./script true", "bare ./bare"] {
            let trace = in_directory(&directory, flag).flags(rest).outcome();
            assert_eq!(trace.status, Status::Exited(1), "{trace}");
            trace.assert_match("the file to write comes");
            assert!(state(&directory) == before, "{trace}");
        }
    }
}

#[test]
fn a_recording_replaces_only_a_recording_or_an_empty_file() {
    let directory = TempDir::new().unwrap();
    make(&directory, "echo precious >notes; : >x.data");
    let trace = in_directory(&directory, "--record notes").workload("say it ran").outcome();
    assert_eq!(trace.status, Status::Exited(1), "{trace}");
    assert_eq!(trace.stdout, "");
    assert_eq!(fs::read(directory.path().join("notes")).unwrap(), b"precious\n");
    for marker in [700, 701] {
        in_directory(&directory, "--record x.data").workload(&format!("close {marker}")).run();
        assert_eq!(in_directory(&directory, "--replay x.data --json").run().markers(), [marker]);
    }
    assert_eq!(Vec::from_iter(state(&directory).into_keys()), ["notes", "x.data"]);
}

#[test]
fn a_limit_on_the_size_of_files_is_named() {
    for flag in ["-o", "-ff -o", "--record", "--html", "--perfetto"] {
        let directory = TempDir::new().unwrap();
        let run = in_directory(&directory, flag).arg("out").under(["prlimit", "--fsize=4096"]);
        let trace = run.workload("getppid 2000 then say done").outcome();
        assert_eq!(trace.status, Status::Exited(1), "{trace}");
        assert_eq!(trace.stdout, "done\n");
        trace.assert_match(r"^tracer: .*File too large.*`ulimit -f`, which allows 4096 bytes$");
    }
}

#[test]
fn the_lines_can_share_standard_output_with_the_command() {
    for name in ["-", "/dev/stdout"] {
        let run = tracer("-e trace=close -o").arg(name).on_stderr();
        let trace = run
            .under(["sh", "-c", "echo before; exec \"$@\"", "sh"])
            .workload("say hello then close 700")
            .run();
        for part in ["before\n", "hello\n", "close(700)"] {
            assert!(trace.stdout.contains(part), "{trace}");
        }
        assert_eq!(trace.stderr, "");
    }
}
