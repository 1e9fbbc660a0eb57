//! The stalls that runtimes make themselves, and the user's code in a finding. No runtime is given a flag
//! that helps a tracer.

use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;
use tracer_tests::{Process, Tape, has_frame, tracer};

use super::following::under_load;
use super::urgent;
use crate::requests::{Server, cause, held_up, last_hop};

const GO_SOURCE: &str = include_str!("../../programs/stalls/stalls.go");
const JAVA_SOURCE: &str = include_str!("../../programs/stalls/Stalls.java");
const PYTHON_SOURCE: &str = include_str!("../../programs/stalls/stalls.py");
const NODE_SOURCE: &str = include_str!("../../programs/stalls/stalls.js");
/// Debian's is stripped.
const SYSTEM_PYTHON: &str = "/usr/bin/python3";

fn versions(system: &str, newer: &str) -> impl Iterator<Item = OsString> {
    [Some(system.into()), env::var_os(newer)].into_iter().flatten()
}

fn java(flags: &[&str]) -> Server {
    Server::start(Command::new("java").args(flags).arg("programs/stalls/Stalls.java"))
}

fn node() -> Server {
    let mut node = Command::new("node");
    Server::start(
        node.env("UV_THREADPOOL_SIZE", "2").args(["--expose-gc", "programs/stalls/stalls.js"]),
    )
}

fn python(program: impl AsRef<OsStr>) -> Server {
    Server::start(urgent(program).arg("programs/stalls/stalls.py"))
}

/// It is stripped.
fn go(compiler: impl AsRef<OsStr>, folder: &TempDir) -> Server {
    let (program, mut build) = (folder.path().join("stalls"), Command::new(compiler));
    build.env("CGO_ENABLED", "0").args(["build", "-ldflags=-s -w", "-o"]);
    Process::output(build.arg(&program).arg("programs/stalls/stalls.go"));
    Server::start(&mut Command::new(program))
}

fn after(path: &str, server: Server) -> Server {
    server.client().get(path);
    server
}

#[track_caller]
fn diagnosed(server: &Server, paths: &[&str], beside: &str, expected: &str) -> Value {
    let finding = cause(&under_load(server, paths, beside).0);
    assert_eq!(finding["cause"], expected, "{}", finding["text"]);
    finding
}

/// The text must name the function, with the line of the source that has `code` after its definition.
#[track_caller]
fn assert_names(finding: &Value, function: &str, (file, source): (&str, &str), code: &str) {
    let definition = format!(" {}(", function.rsplit('.').next().unwrap());
    let mut lines = (1..).zip(source.lines()).skip_while(|(_, line)| !line.contains(&definition));
    let (line, _) = lines.find(|(_, line)| line.contains(code)).expect("the code");
    let (text, place) =
        (finding["text"].as_str().unwrap(), format!("in {function} ({file}:{line})"));
    assert!(text.contains(&place), "no `{place}` in: {text}");
}

#[track_caller]
fn assert_is_one_pause(server: &Server, path: &str, expected: &str) {
    let (trace, _) = under_load(server, &[path], "/fast");
    let finding = cause(&trace);
    assert!(finding["kind"] == "pause" && finding["cause"] == expected, "{}", finding["text"]);
    let mut names = held_up(&finding);
    names.sort();
    assert_eq!(names, [&format!("GET {path}"), "GET /fast"], "{}", finding["text"]);
    assert_eq!(trace.of_type("finding").iter().filter(|it| it["cause"] == expected).count(), 1);
}

#[test]
fn a_collection_of_the_jvm_is_one_finding_with_all_that_it_held_up() {
    for collector in ["-XX:+UseG1GC", "-XX:+UseSerialGC"] {
        assert_is_one_pause(&after("/grow", java(&[collector])), "/collect", "garbage_collection");
    }
}

#[test]
fn a_safepoint_of_the_jvm_is_named_by_its_operation() {
    let finding = diagnosed(&after("/crowd", java(&[])), &["/dump"], "/fast", "stop_the_world");
    assert!(finding["text"].as_str().unwrap().contains("VM_ThreadDump"), "{}", finding["text"]);
}

#[test]
fn a_collection_of_v8_is_one_finding_with_all_that_it_held_up() {
    assert_is_one_pause(&after("/grow", node()), "/collect", "garbage_collection");
}

#[test]
fn a_collection_of_cpython_is_one_finding_with_all_that_it_held_up() {
    assert_is_one_pause(&after("/grow", python(SYSTEM_PYTHON)), "/collect", "garbage_collection");
}

#[test]
fn go_is_found_collecting_and_stopping_the_world() {
    let folder = TempDir::new().unwrap();
    diagnosed(&after("/grow", go("go", &folder)), &["/collect"], "/fast", "garbage_collection");
    assert_is_one_pause(&after("/crowd", go("go", &folder)), "/dump", "stop_the_world");
}

#[test]
fn ordinary_collections_are_no_finding() {
    let folder = TempDir::new().unwrap();
    for server in [java(&["-Xmn8m"]), node(), python(SYSTEM_PYTHON), go("go", &folder)] {
        let (trace, _) = under_load(&server, &["/litter"; 8], "/litter");
        let findings = trace.of_type("finding");
        assert_eq!(findings.iter().find(|it| it["kind"] == "pause").map(|it| &it["text"]), None);
    }
}

#[test]
fn a_wait_for_the_gil_leads_to_the_function_that_holds_it() {
    for program in versions(SYSTEM_PYTHON, "TRACER_NEWER_PYTHON") {
        let finding = diagnosed(&after("/background", python(program)), &["/fast"], "/fast", "gil");
        assert!(has_frame(&last_hop(&finding)["stack"], "tally"), "{}", finding["text"]);
        assert_names(&finding, "tally", ("stalls.py", PYTHON_SOURCE), "sum(");
    }
}

#[test]
fn a_monitor_and_a_lock_of_java_are_named_with_both_methods() {
    let (server, source) = (java(&[]), ("Stalls.java", JAVA_SOURCE));
    for (holder, waiter, expected, (method, code)) in [
        ("/restock", "/stock", "java_monitor", ("Stalls.countStock", "synchronized")),
        ("/reprice", "/quote", "java_lock", ("Stalls.quote", "lock()")),
    ] {
        let finding = diagnosed(&server, &[holder], waiter, expected);
        assert_names(&finding, method, source, code);
        assert_names(&finding, &format!("Stalls.{}", &holder[1..]), source, "parkNanos");
    }
}

#[test]
fn a_goroutine_is_found_waiting_for_a_mutex_or_a_channel_and_a_replay_agrees() {
    for compiler in versions("go", "TRACER_NEWER_GO") {
        let (folder, source) = (TempDir::new().unwrap(), ("stalls.go", GO_SOURCE));
        let server = go(compiler, &folder);
        let findings = under_load(&server, &["/audit"], "/balance").0.of_type("finding");
        let with_cause = |name| findings.iter().find(|it| it["cause"] == name).expect(name);
        assert_names(with_cause("go_mutex"), "main.balance", source, "Lock()");
        assert_eq!(held_up(with_cause("go_mutex")), ["GET /balance"]);
        assert_names(with_cause("go_sleep"), "main.audit", source, "Sleep(");

        let tape = Tape::new();
        let tracing = tape.record("--why --json").attach(&server.process);
        let mut client = server.client();
        (0..6).for_each(|_| client.get("/receipt"));
        let trace = tracing.interrupt();
        assert_eq!(cause(&trace)["cause"], "go_channel", "{}", cause(&trace)["text"]);
        assert_names(&cause(&trace), "main.awaitReceipt", source, "<-receipt");
        assert_eq!(tape.replay("--why --json").run().text, trace.text);
    }
}

#[test]
fn a_mutex_of_go_leads_to_the_thread_that_is_blocked_under_the_same_function() {
    let folder = TempDir::new().unwrap();
    let finding = diagnosed(&go("go", &folder), &["/publish"; 4], "/", "go_mutex");
    let holder = &finding["chain"][1];
    assert_eq!(holder["call"], "nanosleep", "{}", finding["text"]);
    assert!(has_frame(&holder["stack"], "main.publish"), "{holder}");
    assert!(finding["text"].to_string().contains("a mutex, or held it"), "{}", finding["text"]);
}

#[test]
fn libuvs_pool_is_blamed_only_when_it_is_full() {
    let server = node();
    let finding = diagnosed(&server, &["/derive"; 4], "/stat", "libuv_pool");
    assert!(held_up(&finding).contains(&"GET /stat"), "{}", finding["text"]);
    let end = last_hop(&finding);
    assert_ne!(end["serving"], "GET /stat", "a job of the pool's is not the last waker's: {end}");
    let findings = under_load(&server, &["/derive"], "/stat").0.of_type("finding");
    assert!(!findings.is_empty() && findings.iter().all(|it| it["cause"] != "libuv_pool"));
}

#[test]
fn a_function_of_javascript_is_named_with_the_library_function_that_it_called() {
    let finding = cause(&under_load(&node(), &["/hash"], "/fast").0);
    assert_names(&finding, "hashOnTheLoop", ("stalls.js", NODE_SOURCE), "pbkdf2Sync");
    assert!(has_frame(&finding["stack"], "pbkdf2Sync"), "{finding}");
}

#[test]
fn slow_imports_are_one_finding_with_the_time_of_each_module() {
    let folder = TempDir::new().unwrap();
    for (name, source) in [
        ("main.py", "import tables, client"),
        ("tables.py", "SQUARES = sum(n * n for n in range(3_000_000))"),
        ("client.py", "import time\ntime.sleep(0.5)"),
    ] {
        fs::write(folder.path().join(name), source).unwrap();
    }
    let run = tracer("--why --json").command([SYSTEM_PYTHON]);
    let trace = run.command([folder.path().join("main.py")]).run();
    let finding = cause(&trace);
    assert!(
        finding["kind"] == "import" && finding["cause"] == "slow_import",
        "{}",
        finding["text"]
    );
    let (text, budget) = (finding["text"].as_str().unwrap(), trace.of_type("budget"));
    for module in ["tables", "client"] {
        assert!(text.contains(&format!(" {module} (")), "{text}");
        assert!(
            budget.iter().any(|row| row["what"] == format!("importing {module}")),
            "{budget:?}"
        );
    }
}
