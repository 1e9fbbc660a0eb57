//! A recording, and a dump, hold only what their selection chose.

use std::fs;

use tracer_tests::{Process, Run, Status, Tape, Trace, tracer};

const SECRET: &str = "swordfish";

/// A place for a recording, beside a file `public` and a file `private` that holds the secret.
fn tape_with_files() -> Tape {
    let tape = Tape::new();
    fs::write(tape.folder.path().join("public"), "hello").unwrap();
    fs::write(tape.folder.path().join("private"), SECRET).unwrap();
    tape
}

/// In a file that can be searched.
fn record(tape: &Tape, flags: &str) -> Run {
    tape.record(flags).flags("--no-compression")
}

fn holds(tape: &Tape, text: &str) -> bool {
    fs::read(&tape.path).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
}

fn script(tape: &Tape, run: Run, script: &str) -> Trace {
    run.current_dir(&tape.folder).command(["sh", "-c", script]).run()
}

#[test]
fn with_a_path_nothing_of_other_calls_is_kept_and_the_replay_agrees() {
    // The exec's arguments go ahead of it in a part, and `cat` waits in a call with the secret.
    let long = "x".repeat(30);
    let shell = format!(
        "/bin/true $(cat private){} 2>&1; cat private | (sleep 0.1; wc -c); cat public | wc -c",
        format!(" {long}").repeat(20)
    );
    for flags in ["", "-k", "--json -y", "-z -k"] {
        let tape = tape_with_files();
        let live = script(&tape, record(&tape, flags).flags("-P public"), &shell);
        assert!(live.text.contains("hello") && holds(&tape, "hello"), "{live}");
        assert!(!holds(&tape, SECRET) && !holds(&tape, &long), "{flags}");
        for again in ["", "-P public"] {
            let replay = tape.replay(flags).flags(again).current_dir(&tape.folder).run();
            assert_eq!(replay.text, live.text);
            let notice = "holds only the calls selected by";
            assert!(!again.is_empty() || replay.stderr.contains(notice), "{replay}");
        }
        let samples = tape.perf_script("-F event");
        let stacks = samples.lines().filter(|line| line.contains("tracer-stacks")).count();
        let calls = tape.replay("--json").run().of_type("call").len();
        assert_eq!(stacks, if flags.contains("-k") { calls } else { 0 }, "{live}");
    }
}

#[test]
fn a_replay_that_asks_for_another_path_is_refused() {
    let tape = tape_with_files();
    script(&tape, record(&tape, "-P public"), "cat public private");
    let trace = tape.replay("-P private").current_dir(&tape.folder).outcome();
    assert_eq!(trace.status, Status::Exited(2), "{trace}");
    assert!(trace.stderr.contains(r#"lacks the calls on "private""#), "{trace}");
}

#[test]
fn a_dump_has_only_the_chosen_path() {
    let tape = tape_with_files();
    let dump = |flags| script(&tape, tracer(flags), "cat public private | wc -c").text;
    let in_hex = |text: &str| String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
    let has = |dump: &str, text: &str| dump.contains(text) || dump.contains(&in_hex(text));
    assert!(has(&dump("-f --dump"), SECRET));
    let chosen = dump("-f --dump -P public");
    assert!(has(&chosen, "hello") && !has(&chosen, SECRET), "{chosen}");
}

#[test]
fn the_long_entry_of_a_call_that_was_rejected_is_not_kept_and_that_of_a_chosen_one_is() {
    let padding = format!(" {}", "x".repeat(30)).repeat(20);
    let shell =
        format!("/bin/true $(cat private){padding}; env /no/such/program chosen{padding}; :");
    let tape = tape_with_files();
    let live = script(&tape, record(&tape, "-Z -e trace=execve"), &shell);
    assert!(live.text.contains(r#"["/no/such/program", "chosen", "xxx"#), "{live}");
    assert!(!holds(&tape, SECRET));
    assert_eq!(tape.replay("").run().text, live.text);
}

#[test]
fn context_is_kept_only_before_a_chosen_call() {
    // Each shell reads a file, and then fails to open another.
    let shell =
        "sh -c 'read x <private; read x <other'; sh -c 'read x <public; read x <missing'; :";
    let tape = tape_with_files();
    let run = record(&tape, "-Z --context 30 -e trace=openat -P missing");
    let live = script(&tape, run, shell);
    assert!(live.text.contains("public") && !holds(&tape, "private\0"), "{live}");
    assert_eq!(tape.replay("--context 30").run().text, live.text);
}

#[test]
fn a_blocked_call_is_kept_only_if_it_is_chosen() {
    for flags in ["-P public", "-P public --stuck 100us", "-Z"] {
        let tape = tape_with_files();
        let mut writer = std::process::Command::new("sh");
        // It blocks on a full pipe, with the secret in its buffer.
        let script = r#"mkfifo fifo; exec 3<>fifo; echo ready; exec yes "$(cat private)" >&3"#;
        let target = Process::start(writer.args(["-c", script]).current_dir(&tape.folder));
        target.wait_for_stdout("ready");
        target.wait_for("yes to block", || {
            let status = fs::read_to_string(format!("/proc/{}/stat", target.pid())).ok()?;
            status.contains("(yes) S").then_some(())
        });
        record(&tape, flags).current_dir(&tape.folder).attach(&target).interrupt();
        assert!(!holds(&tape, SECRET), "{flags}");
    }
}
