//! Programs written for strace's output read ours alike.

use std::fs;
use std::process::Command;

use regex_lite::Regex;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tracer_tests::environment::python_tool;
use tracer_tests::{Process, strace, tracer};

const FLAGS: &str = "-f -ttt -T";

/// strace-parser is only a library: its executable does nothing.
const PARSE: &str = "import json, sys; from strace_parser import json_transformer as j, parser as p; \
                     print(json.dumps(j.to_json(p.get_parser().parse(open(sys.argv[1]).read()))))";

fn read_with(tool: &[&str], trace: &str) -> String {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, trace).unwrap();
    Process::output(Command::new(python_tool(tool[0])).args(&tool[1..]).arg(file.path()))
}

#[test]
fn strace_process_tree_draws_the_same_tree() {
    let script = "/bin/echo a | /bin/cat; sh -c '/bin/true; /bin/true x; :'; :";
    let ids_and_times = Regex::new(r"\d+ | \[.*s\]").unwrap();
    let [ours, theirs] = [tracer, strace].map(|run| {
        let trace = run(FLAGS).command(["sh", "-c", script]).run();
        let tree = read_with(&["strace-process-tree"], &trace.text);
        assert!(tree.lines().all(|line| line.ends_with("s]")), "no times\n{tree}");
        ids_and_times.replace_all(&tree, "").into_owned()
    });
    assert_eq!(ours, theirs);
    assert_eq!(ours.lines().count(), 6, "{ours}");
}

#[test]
fn strace_parser_finds_the_same_calls() {
    let directory = TempDir::new().unwrap();
    let duration = Regex::new(r" <\d+\.\d{6}>$").unwrap();
    let [ours, theirs] = [tracer, strace].map(|run| {
        let run = run(FLAGS).under(["setarch", "--addr-no-randomize"]).current_dir(&directory);
        let trace = run.workload("sampler").run();
        // Its grammar has no thread ids, in strace's output either.
        let lines = trace.text.lines().skip_while(|line| !line.contains("close(700)"));
        let text: String = lines
            .map(|line| format!("{}\n", line.split_once(' ').unwrap().1.trim_start()))
            .collect();

        let mut events: Vec<Value> =
            serde_json::from_str(&read_with(&["python", "-c", PARSE], &text)).unwrap();
        for event in &mut events {
            assert!(event["timestamp"].take().is_f64(), "{event}");
            event["result"] = duration.replace(event["result"].as_str().unwrap(), " <>").into();
        }
        events
    });
    assert!(ours.len() > 15 && ours.len() == theirs.len(), "{ours:?}");
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}
