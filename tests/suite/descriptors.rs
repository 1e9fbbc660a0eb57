//! `-y` and `-P` go by the file that a descriptor named at the call.

use std::fs;

use tempfile::TempDir;
use tracer_tests::{Process, Tape, tracer};

/// A directory with files `a`, `b` and `c` that hold their own names, and its path.
fn three_files() -> (TempDir, String) {
    let directory = TempDir::new().unwrap();
    for name in ["a", "b", "c"] {
        fs::write(directory.path().join(name), name).unwrap();
    }
    let path = directory.path().canonicalize().unwrap().display().to_string();
    (directory, path)
}

#[test]
fn the_path_is_the_one_that_held_at_each_call_even_when_the_process_has_gone() {
    let (_directory, at) = three_files();
    let mut target = Process::ready(&format!(
        "open {at}/a 50 then on-cue read 50 then open {at}/b 50 then read 50 \
         then exec read 50 and open {at}/c 50 and read 50"
    ));
    let tracing = tracer("-y -e trace=read").attach(&target);
    tracing.stop();
    target.release();
    target.wait();
    tracing.signal(libc::SIGCONT);

    let trace = tracing.finish();
    let reads = trace.lines_starting("read(50");
    let read = |name| format!(r#"read(50<{at}/{name}>, "{name}", 8) = 1"#);
    assert_eq!(reads.len(), 4, "{trace}");
    assert_eq!([&reads[0], &reads[1], &reads[3]], [&read("a"), &read("b"), &read("c")]);
    assert!(reads[2].starts_with("read(50, 0x") && reads[2].contains("EBADF"), "{trace}");
}

#[test]
fn a_path_selects_the_calls_on_it_by_name_and_by_descriptor() {
    let (_directory, at) = three_files();
    let workload = format!("open {at}/a 50 then read 50 then open {at}/b 50 then read 50");
    let trace = tracer(&format!("-P {at}/a -e trace=openat,read,close")).workload(&workload).run();
    let expected = [
        &format!(r#"openat(AT_FDCWD, "{at}/a", O_RDONLY) = 3"#),
        "close(3) = 0",
        r#"read(50, "a", 8) = 1"#,
        "+++ exited with 0 +++",
    ];
    assert_eq!(trace.lines(), expected);
}

#[test]
fn a_path_selects_by_a_descriptor_past_the_part_of_an_array_that_is_shown() {
    let ((_directory, at), tape) = (three_files(), Tape::new());
    let workload = format!(
        "open {at}/a 50 then open {at}/b 51 then lists-ending-in 51 then lists-ending-in 50"
    );
    tape.record("-y").workload(&workload).run();
    let flags = format!("-P {at}/a -e trace=ppoll,sendmsg,recvmsg");
    for trace in [tracer(&flags).workload(&workload).run(), tape.replay(&flags).run()] {
        for call in ["ppoll(", "sendmsg(", "recvmsg("] {
            let lines = Vec::from_iter(trace.text.lines().filter(|line| line.contains(call)));
            assert!(matches!(lines[..], [line] if line.contains(", ...]")), "{call}\n{trace}");
        }
    }
}

#[test]
fn a_call_that_a_limit_keeps_a_path_from_selecting_is_told_of() {
    let ((_directory, at), tape) = (three_files(), Tape::new());
    for call in ["ppoll", "pselect6"] {
        let flags = format!("-P {at}/a -e trace={call}");
        let workload = format!("open {at}/a 50 then long-list {call} 50");
        let recorded = tape.record(&flags).workload(&workload).run();
        for trace in [tracer(&flags).workload(&workload).run(), recorded, tape.replay("").run()] {
            let warning = format!("-P left out a call of {call} ");
            assert_eq!(trace.stderr.matches(&warning).count(), 1, "{trace}");
        }
    }
    let trace = tracer(&format!("-P {at}/a")).workload("lists-ending-in 0").run();
    assert_eq!(trace.stderr, "");
}

#[test]
fn a_path_selects_a_descriptor_opened_before_the_attach() {
    let (_directory, at) = three_files();
    let mut target = Process::ready(&format!(
        "open {at}/a 50 then open {at}/b 51 then open {at}/c 52 \
         then on-cue read 50 then read 51 then read 52"
    ));
    let tracing = tracer(&format!("-P {at}/a --trace-path={at}/c")).attach(&target);
    target.release();
    assert_eq!(
        tracing.finish().lines_starting("read"),
        [r#"read(50, "a", 8) = 1"#, r#"read(52, "c", 8) = 1"#]
    );
}

#[test]
fn a_call_that_was_blocked_before_the_attach_has_its_file_named() {
    let target = Process::ready("ready then wait");
    target.wait_until_blocked_in(libc::SYS_read);
    let tracing = tracer("-y").attach(&target);
    let line = tracing.wait_for_line("read(0");
    assert!(line.starts_with("read(0<pipe:["), "{line}");
}
