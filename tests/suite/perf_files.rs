//! Replays of files that perf and other tools wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Map, Value, json};
use tracer_tests::environment::workload_path;
use tracer_tests::{Process, Status, Tape, tracer};

const ENTER: &str = "-e raw_syscalls:sys_enter";
const EXIT: &str = "-e raw_syscalls:sys_exit";
const PLAIN: &str = "getppid 100 then sleep 50 then close 700";

/// Runs `perf COMMAND` on a program. perf needs tracefs, which only it gets to see.
fn perf(command: &str, program: &str) -> Tape {
    let tape = Tape::new();
    let output = if command.contains("-o -") { ">" } else { "-o" };
    let script = format!(
        "mount -t tracefs nodev /sys/kernel/tracing; \
         perf {command} -q -m 16M --no-buildid-cache --no-bpf-event {output} \"$0\" -- {program}"
    );
    let mut shell = Command::new("unshare");
    Process::output(shell.args(["--mount", "sh", "-c", &script]).arg(&tape.path));
    tape
}

fn workload(words: &str) -> String {
    format!("'{}' {words}", workload_path().display())
}

#[test]
fn entries_and_exits_become_calls_in_files_pipes_and_compressed() {
    let both = format!("record {ENTER} {EXIT}");
    for command in ["trace record", &format!("{both} -o -"), &format!("{both} -z")] {
        let tape = perf(command, &workload(PLAIN));
        let json = tape.replay("--json").run();
        assert_eq!((json.calls("getppid").len(), json.markers()), (100, vec![700]), "{json}");
        assert!(json.calls("nanosleep")[0]["duration_ns"].as_u64() >= Some(50_000_000), "{json}");
        assert_eq!(json.calls("close")[0]["comm"], "workload");
        let text = tape.replay("").run();
        // perf starts at the exec, so it has no entry for that.
        text.assert_line("execve(...) = 0");
        text.assert_line("close(700) = -1 EBADF (Bad file descriptor)");
        text.assert_line("+++ exited with 0 +++");

        let from_pipe = ["sh", "-c", r#"cat "$FILE" | "$@""#, "sh"];
        let piped = tracer("--replay -").env("FILE", &tape.path).under(from_pipe).run();
        assert_eq!(piped.text, text.text);
    }
}

#[test]
fn a_call_has_the_stack_of_whichever_event_had_one() {
    let stacks = "/call-graph=dwarf/";
    for events in [format!("{ENTER}{stacks} {EXIT}"), format!("{ENTER} {EXIT}{stacks}")] {
        let tape = perf(&format!("record {events}"), &workload("close 700"));
        let trace = tape.replay("-k -e trace=close -Z").run();
        trace.assert_match(r"close\(700\).*\n( > .*\n)* > .*\(workload::basic::close\+");
    }
}

#[test]
fn each_member_of_a_sampled_group_has_the_samples_and_periods_that_perf_shows() {
    let busy = "sh -c 'i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done'";
    let tape = perf("record -e '{cpu-clock,task-clock,page-faults}:S'", busy);
    let script = tape.perf_script("-F period,event");
    let theirs: Vec<_> =
        script.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    let json = tape.replay("--json").run();
    let lines = json.text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let ours: Vec<_> = lines
        .filter(|line| line["type"] == "sample")
        .map(|line| format!("{} {}:", line["period"], line["event"].as_str().unwrap()))
        .collect();
    assert!(ours.iter().any(|sample| sample.contains("task-clock")), "{json}");
    assert_eq!(ours, theirs);
}

#[test]
fn a_fork_is_one_call_and_its_child_has_its_own() {
    let tape = perf("trace record", "sh -c '(cd /absent); wait; exit 0'");
    let trace = tape.replay("--json").run();
    let (forks, chdirs) = (trace.calls("clone"), trace.calls("chdir"));
    assert_eq!((forks.len(), &forks[0]["ret"]), (1, &chdirs[0]["pid"]), "{trace}");
    assert_eq!(chdirs[0]["comm"], "sh");
    assert_eq!(trace.calls("rt_sigreturn").len(), 1, "{trace}");
}

#[test]
fn one_event_alone_invents_nothing() {
    let entries = perf(&format!("record {ENTER}"), &workload("close 700"));
    entries.replay("-T").run().assert_line("close(700) = ?");
    let exits = perf(&format!("record {EXIT}"), &workload("close 700"));
    let expected = "close(...) = -1 EBADF (Bad file descriptor) <unavailable>";
    exits.replay("-T").run().assert_line(expected);
    for (flags, remedy) in [("-k", "--call-graph"), ("-t", "-k mono"), ("-y", "tracer --record")] {
        let refused = exits.replay(flags).outcome();
        assert!(
            refused.status == Status::Exited(2) && refused.stderr.contains(remedy),
            "{refused}"
        );
    }
}

#[test]
fn timestamps_that_are_turned_off_need_no_recorded_clock() {
    let tape = perf(&format!("record {ENTER}"), &workload("close 700"));
    assert_eq!(tape.replay("--timestamps=unix").outcome().status, Status::Exited(2));
    tape.replay("--timestamps=none").run().assert_line("close(700) = ?");
}

#[test]
fn a_file_of_samples_alone_is_not_said_to_be_a_selection_of_calls() {
    let trace = perf("record -e page-faults -c 1", &workload("close 700")).replay("").run();
    assert!(trace.text.contains("page-faults") && trace.stderr.is_empty(), "{trace}");
}

/// The figures of `expected.json`, taken from the lines of `--dump`.
fn figures(lines: &[Value]) -> Value {
    let mut counts = BTreeMap::<&str, BTreeMap<String, u64>>::new();
    let mut per_event = BTreeMap::<(u64, usize), u64>::new();
    let (mut branch_entries, mut branch_sum) = (0, 0u64);
    for line in lines {
        for (figure, key) in
            [("records", "record"), ("aux_flags", "aux_flags"), ("regs_abi", "regs_abi")]
        {
            if let Some(value) = line.get(key) {
                let value = value.to_string().replace('"', "");
                *counts.entry(figure).or_default().entry(value).or_default() += 1;
            }
        }
        if line["record"] == "SAMPLE" {
            // perf counts a sample once for each event of the group whose values it carries.
            for member in 0..line["values"].as_array().map_or(1, Vec::len) {
                *per_event.entry((line["event"].as_u64().unwrap(), member)).or_default() += 1;
            }
        }
        for branch in line["branches"].as_array().into_iter().flatten() {
            let address =
                |key| u64::from_str_radix(&branch[key].as_str().unwrap()[2..], 16).unwrap();
            branch_entries += 1;
            branch_sum = branch_sum.wrapping_add(address("from")).wrapping_add(address("to"));
        }
    }
    let mut per_event = Vec::from_iter(per_event.into_values());
    per_event.sort_unstable();
    let mut figures = json!(counts);
    figures["samples_per_event"] = json!(per_event);
    figures["branch_entries"] = json!(branch_entries);
    figures["branch_from_plus_to_mod_2_64"] = json!(format!("{branch_sum:#x}"));
    figures
}

/// `TRACER_PERF_CORPUS` names a folder of files, whose `expected.json` says what each one holds.
#[test]
#[ignore = "needs TRACER_PERF_CORPUS"]
fn the_corpus_holds_what_is_expected() {
    let folder = std::env::var_os("TRACER_PERF_CORPUS").expect("TRACER_PERF_CORPUS is not set");
    let folder = PathBuf::from(folder);
    let files: Map<String, Value> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert!(!files.is_empty());
    for (name, expected) in files {
        let replay = |flags| tracer(flags).arg("--replay").arg(folder.join(&name));
        let lines = replay("--dump").on_stderr().run().json();
        let times = lines.iter().filter(|line| line["record"] == "SAMPLE");
        let times = times.filter_map(|sample| sample["time"].as_u64());
        assert!(times.is_sorted(), "{name}");
        let found = figures(&lines);
        for (key, value) in expected.as_object().unwrap() {
            if !["holds", "repository", "path", "commit", "licence"].contains(&key.as_str()) {
                assert_eq!(&found[key], value, "{name}: {key}");
            }
        }
        let per_event = found["samples_per_event"].as_array().unwrap();
        let samples: u64 = per_event.iter().filter_map(Value::as_u64).sum();
        assert!(samples > 0 || expected.get("records").is_some(), "{name} has no samples");
        assert_eq!(replay("--json").run().end()["samples"], samples, "{name}");
    }
}

#[test]
fn asking_for_stacks_shows_those_of_samples_and_never_advises_what_was_recorded() {
    let busy = "sh -c 'i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done'";
    let tape = perf("record -e cpu-clock --call-graph dwarf", busy);
    for flags in ["-k", "-kk", "--stack-on failed"] {
        tape.replay(flags).run().assert_match(r"\*\*\*\n > ");
    }
    let refused = perf("record -e cpu-clock", busy).replay("-k").outcome();
    assert!(refused.stderr.contains("--call-graph dwarf"), "{refused}");
    let mixed = perf(&format!("record -e cpu-clock/call-graph=dwarf/ {ENTER}"), "true");
    let refused = mixed.replay("-k").outcome();
    assert!(refused.stderr.contains("only its samples have them"), "{refused}");
}
