//! How `--why` times, names and follows requests and commands, whatever else the machine is doing.
//!
//! The stalls are long enough to stand out on a busy machine, and under emulation.

use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tracer_tests::http::Client;
use tracer_tests::{Process, Tape, Trace, tracer};

const WHY: &str = "--why --json --slow 400ms";
const SECOND: u64 = 1_000_000_000;

pub struct Server {
    pub process: Process,
    pub address: String,
}

impl Server {
    pub fn start(command: &mut std::process::Command) -> Self {
        let process = Process::start(command);
        let address = process.wait_for_stdout("address ")["address ".len()..].trim().to_owned();
        Self { process, address }
    }

    pub fn workload(words: &str) -> Self {
        let program = tracer_tests::environment::workload_path();
        Self::start(std::process::Command::new(program).args(words.split(' ')))
    }

    pub fn client(&self) -> Client {
        Client::to(&self.address)
    }
}

/// The first finding that is no wait for a CPU, which a busy machine causes.
#[track_caller]
pub fn cause(trace: &Trace) -> Value {
    let found = trace.of_type("finding").into_iter().find(|it| it["kind"] != "runqueue");
    found.unwrap_or_else(|| panic!("no finding: {:?}", trace.of_type("verdict")))
}

#[track_caller]
pub fn totals(trace: &Trace, direction: &str, name: &str) -> Value {
    let rows = trace.of_type("requests");
    let found = rows.iter().find(|row| row["direction"] == direction && row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} was {direction}: {rows:#?}")).clone()
}

pub fn last_hop(finding: &Value) -> &Value {
    finding["chain"].as_array().and_then(|chain| chain.last()).expect("a chain")
}

pub fn held_up(finding: &Value) -> Vec<&str> {
    let requests = finding["held_up"].as_array().expect("what it held up");
    requests.iter().filter_map(|request| request["name"].as_str()).collect()
}

fn nanoseconds(line: &Value, key: &str) -> u64 {
    line[key].as_u64().unwrap_or_else(|| panic!("no {key} in {line}"))
}

#[test]
fn a_slow_request_is_followed_through_two_other_processes_and_a_replay_agrees() {
    let last = Server::workload("http-server");
    let middle = Server::workload(&format!("http-server {}", last.address));
    let front = Server::workload(&format!("http-server {}", middle.address));
    let tape = Tape::new();
    let tracing = tape.record(WHY).attach(&front.process);
    let mut client = front.client();
    for _ in 0..4 {
        client.get("/via/via/sleep/1500");
    }
    let trace = tracing.interrupt();

    let finding = cause(&trace);
    assert_eq!(finding["kind"], "reply_wait", "{finding}");
    assert_eq!(held_up(&finding), ["GET /via/via/sleep/?"]);
    let end = last_hop(&finding);
    assert_eq!((&end["pid"], &end["kind"]), (&json!(last.process.pid()), &json!("sleep")));
    assert_eq!(finding["chain"][0]["request"], "GET /via/sleep/?");
    let [verdict] = &trace.of_type("verdict")[..] else { panic!("not one verdict") };
    let followed = verdict["followed"].as_array().unwrap().iter().map(|it| &it["pid"]);
    assert!(followed.eq(&[middle.process.pid(), last.process.pid()]), "{verdict}");
    assert_eq!((&verdict["requests"], &verdict["slow_requests"]), (&json!(4), &json!(4)));
    let is_of_a_target = |line: &Value| line["pid"] == front.process.pid();
    assert!(trace.of_type("call").iter().all(is_of_a_target), "{trace}");
    assert_eq!(tape.replay("--why --json").run().text, trace.text);
}

#[test]
fn with_no_peers_the_other_process_is_named_and_not_traced() {
    let upstream = Server::workload("http-server");
    let front = Server::workload(&format!("http-server {}", upstream.address));
    let tracing = tracer(WHY).flags("--no-peers").attach(&front.process);
    let mut client = front.client();
    (0..2).for_each(|_| client.get("/via/sleep/1500"));
    let trace = tracing.interrupt();
    let finding = cause(&trace);
    assert_eq!(last_hop(&finding)["pid"], front.process.pid());
    assert_eq!(finding["culprit"]["pid"], upstream.process.pid());
    assert_eq!(trace.of_type("verdict")[0].get("followed"), None);
}

#[test]
fn the_peer_is_the_process_behind_the_connection_and_not_the_one_that_listens() {
    let folder = TempDir::new().unwrap();
    let server = Server::workload(&format!("unix-server {}/socket", folder.path().display()));
    let trace = tracer(WHY).workload(&format!("get {} /sleep/3000", server.address)).run();
    let backend = server.process.wait_for_stdout("backend ");
    let finding = cause(&trace);
    assert_eq!(format!("backend {}", finding["culprit"]["pid"]), backend.trim(), "{finding}");
    assert_eq!(totals(&trace, "sent", "GET /sleep/?")["peer"], server.address);
}

#[test]
fn requests_are_counted_exactly_and_their_names_hold_no_secret() {
    let server = Server::workload("http-server");
    let tracing = tracer(WHY).attach(&server.process);
    let mut client = server.client();
    (0..200).for_each(|order| client.get(&format!("/orders/{order}?token=hunter2")));
    client.get("/sleep/1500?token=hunter2");
    let trace = tracing.interrupt();
    assert_eq!(totals(&trace, "served", "GET /orders/?")["count"], 200);
    assert!(nanoseconds(&totals(&trace, "served", "GET /sleep/?"), "p50_ns") >= SECOND * 3 / 2);
    for kind in ["verdict", "finding", "request", "requests"] {
        assert!(!json!(trace.of_type(kind)).to_string().contains("hunter2"), "{trace}");
    }
}

#[test]
fn a_request_in_several_buffers_has_its_name_at_both_ends() {
    let trace = tracer(WHY).command(["python3", "-c", include_str!("../programs/iovecs.py")]).run();
    for direction in ["sent", "served"] {
        assert_eq!(totals(&trace, direction, "GET /in/parts")["count"], 1);
    }
}

#[test]
fn a_request_in_pages_that_were_never_touched_is_counted_and_named() {
    let program = include_str!("../programs/untouched_requests.py");
    let trace = tracer(WHY).command(["python3", "-c", program]).run();
    for name in ["GET /whole", "GET /gathered", "GET /half/way"] {
        assert_eq!(totals(&trace, "sent", name)["count"], 2);
    }
}

#[test]
fn time_in_the_accept_queue_is_the_request_s_and_goes_to_what_kept_the_server() {
    let server = Server::workload("serial-server");
    let tracing = tracer(WHY).attach(&server.process);
    let (mut slow, mut queued) = (server.client(), server.client());
    slow.ask("/sleep/2000");
    queued.ask("/fast");
    slow.wait();
    drop(slow);
    queued.wait();
    let trace = tracing.interrupt();
    assert!(nanoseconds(&totals(&trace, "served", "GET /fast"), "max_ns") > SECOND, "{trace}");
    let finding = cause(&trace);
    assert_eq!(held_up(&finding).len(), 2, "{finding}");
    assert_eq!(last_hop(&finding)["serving"], "GET /sleep/?");
}

#[test]
fn a_request_that_has_no_reply_at_the_end_counts() {
    let server = Server::workload("http-server");
    let tracing = tracer(WHY).flags("--stuck 1s").attach(&server.process);
    let mut client = server.client();
    client.ask("/sleep/900000");
    std::thread::sleep(Duration::from_secs(3));
    let trace = tracing.interrupt();
    let [request] = &trace.of_type("request")[..] else { panic!("not one request: {trace}") };
    assert_eq!((&request["name"], &request["unanswered"]), (&json!("GET /sleep/?"), &json!(true)));
    assert_eq!(last_hop(&cause(&trace))["kind"], "sleep");
}

#[test]
fn a_request_is_followed_to_the_worker_that_it_was_handed_to() {
    let server = Server::workload("http-server");
    let mut client = server.client();
    client.get("/worker/fast");
    let tracing = tracer(WHY).attach(&server.process);
    client.get("/worker/sleep/2000");
    let finding = cause(&tracing.interrupt());
    let end = last_hop(&finding);
    assert_eq!((&end["comm"], &end["kind"]), (&json!("worker"), &json!("sleep")), "{finding}");
}

#[test]
fn a_request_is_followed_into_its_child_process() {
    let server = Server::workload("http-server");
    let tracing = tracer(WHY).attach(&server.process);
    server.client().get("/child/2500");
    let finding = cause(&tracing.interrupt());
    assert_eq!(last_hop(&finding)["command"], "sleep 2.5", "{finding}");
    assert_eq!(held_up(&finding), ["GET /child/?"]);
}

#[test]
fn a_query_over_udp_is_a_request_with_the_name_that_it_asks_for() {
    let server = Server::workload("name-server 3000");
    let trace = tracer(WHY).workload(&format!("resolve {}", server.address)).run();
    let row = totals(&trace, "sent", "DNS A billing.example.test");
    assert_eq!((&row["peer"], &row["count"]), (&json!(server.address), &json!(1)));
    assert_eq!(cause(&trace)["chain"][0]["request"], row["name"]);
}

#[test]
fn a_script_s_budget_adds_up_and_does_not_blame_what_ran_beside_it() {
    let script = "sleep 60 & sleep 3; kill $!; sleep 1.5";
    let trace = tracer(WHY).command(["sh", "-c", script]).run();
    let budget = trace.of_type("budget");
    let verdict = &trace.of_type("verdict")[0];
    let wall = nanoseconds(verdict, "explained_ns") + nanoseconds(verdict, "unexplained_ns");
    assert_eq!(budget.iter().map(|row| nanoseconds(row, "total_ns")).sum::<u64>(), wall);
    assert!(nanoseconds(verdict, "unexplained_ns") < wall / 10, "{verdict}");
    let sleeps = budget.iter().filter(|row| row["what"] == "sleeping").map(|row| &row["command"]);
    assert!(sleeps.eq(["sleep 3", "sleep 1.5"]), "{budget:#?}");
    assert_eq!(last_hop(&cause(&trace))["command"], "sleep 3");
}

#[test]
fn sleeps_that_are_too_brief_to_be_reported_are_in_the_budget_and_are_not_running() {
    let script = "import time\nfor _ in range(5000): time.sleep(0.00002)";
    let trace = tracer(WHY).command(["/usr/bin/python3", "-IS", "-c", script]).run();
    let budget = trace.of_type("budget");
    let waits = ["sleeping", "waiting for a CPU"];
    let waits = budget.iter().filter(|row| waits.iter().any(|what| row["what"] == *what));
    // The emulator is so slow that most of the timers have run out before their threads sleep.
    let least = if tracer_tests::environment::in_vm() { 1 } else { 5000 * 20_000 };
    assert!(waits.map(|row| nanoseconds(row, "total_ns")).sum::<u64>() >= least, "{budget:#?}");
}

#[test]
fn a_child_is_followed_also_if_its_last_thread_is_not_its_first() {
    let script = r#""$0" leave-threads 2000; true"#;
    let run = tracer(WHY).command(["sh", "-c", script]);
    let finding = cause(&run.command([tracer_tests::environment::workload_path()]).run());
    assert_eq!(last_hop(&finding)["kind"], "sleep", "{finding}");
}

#[test]
fn context_is_shown_before_a_slow_request_too() {
    let server = Server::workload("http-server");
    let tracing = tracer("--why --json --slow 1s --context 2").attach(&server.process);
    let mut client = server.client();
    // No call is as long as the threshold.
    client.get("/twice/sleep/600");
    let trace = tracing.interrupt();
    assert_eq!(trace.of_type("request").len(), 1, "{trace}");
    let sleeps = trace.calls("clock_nanosleep");
    assert!(sleeps.len() == 2 && sleeps.iter().all(|call| call["context"] == true), "{trace}");
}
