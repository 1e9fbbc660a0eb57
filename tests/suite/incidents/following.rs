//! Slow requests and commands among fast ones, at the default threshold and an ordinary priority.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tracer_tests::usage::peak_mebibytes;
use tracer_tests::{Process, Trace, has_frame, tracer, wait_until};

use crate::requests::{Server, cause, held_up, last_hop, totals};

const PAUSE: Duration = Duration::from_millis(5);

/// Traces `server` while a client for each of `paths` asks four times, and another keeps asking for
/// `beside`. Gives the longest time that any of the first saw.
pub fn under_load(server: &Server, paths: &[&str], beside: &str) -> (Trace, Duration) {
    let tracing = tracer("--why --json").attach(&server.process);
    let is_over = AtomicBool::new(false);
    let longest = thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = server.client();
            while !is_over.load(Ordering::Relaxed) {
                client.get(beside);
                thread::sleep(PAUSE);
            }
        });
        let ask = |(place, path): (u32, &str)| {
            let mut client = server.client();
            thread::sleep(7 * place * PAUSE);
            let timed = |_| {
                thread::sleep(10 * PAUSE);
                let start = Instant::now();
                client.get(path);
                start.elapsed()
            };
            (0..4).map(timed).max()
        };
        let paths = (0..).zip(paths.iter().copied());
        let clients = Vec::from_iter(paths.map(|path| scope.spawn(move || ask(path))));
        let times = Vec::from_iter(clients.into_iter().map(|client| client.join()));
        is_over.store(true, Ordering::Relaxed);
        times.into_iter().flat_map(Result::unwrap).max().unwrap_or_default()
    });
    (tracing.interrupt(), longest)
}

fn event_loop(upstream: &Server) -> Server {
    let program = include_str!("../../programs/event_loop.py");
    Server::start(Command::new("python3").args(["-c", program, &upstream.address]))
}

fn go_proxy(upstream: &Server, folder: &TempDir) -> Server {
    let program = folder.path().join("proxy");
    Process::output(
        Command::new("go").args(["build", "-o"]).arg(&program).arg("programs/proxy.go"),
    );
    Server::start(Command::new(program).arg(&upstream.address))
}

fn nginx(upstream: &Server, folder: &TempDir) -> Server {
    let (home, address) = (folder.path().display(), format!("{}/socket", folder.path().display()));
    let settings = format!(
        "daemon off; user root; pid {home}/pid; error_log stderr; worker_processes 2; events {{}}
         http {{ access_log off; server {{ listen unix:{address};
                 location /via/ {{ proxy_pass http://{}/; }} location / {{ return 200 ''; }} }} }}",
        upstream.address
    );
    let path = folder.path().join("nginx.conf");
    fs::write(&path, settings).unwrap();
    let process =
        Process::start(Command::new("/usr/sbin/nginx").args(["-e", "stderr", "-c"]).arg(path));
    wait_until("nginx to start", || folder.path().join("pid").exists().then_some(()));
    Server { process, address }
}

/// Each server has many slow requests at once, and no thread that waits for any of them.
#[test]
fn servers_that_never_block_are_followed_into_their_slow_upstream() {
    let (upstream, folder) = (Server::workload("http-server"), TempDir::new().unwrap());
    for server in [event_loop(&upstream), go_proxy(&upstream, &folder), nginx(&upstream, &folder)] {
        let (trace, longest) = under_load(&server, &["/via/sleep/250"; 5], "/via/fast");
        let finding = cause(&trace);
        assert_eq!(held_up(&finding)[0], "GET /via/sleep/?", "{finding}");
        assert_eq!(finding["chain"][0]["request"], "GET /sleep/?", "{finding}");
        let end = last_hop(&finding);
        assert_eq!(
            (&end["pid"], &end["kind"]),
            (&json!(upstream.process.pid()), &json!("sleep")),
            "{:?}",
            trace.of_type("verdict")
        );
        let row = totals(&trace, "served", "GET /via/sleep/?");
        let (p50, max) = (row["p50_ns"].as_u64().unwrap(), row["max_ns"].as_u64().unwrap());
        assert!(row["count"] == 20 && p50 >= 250_000_000, "{row}");
        assert!(Duration::from_nanos(max) <= longest + 2 * PAUSE, "{row} against {longest:?}");
    }
}

#[test]
fn healthy_servers_have_no_finding_however_long_their_threads_are_parked() {
    let (upstream, folder) = (Server::workload("http-server"), TempDir::new().unwrap());
    let threaded = Server::workload(&format!("http-server {}", upstream.address));
    let others = [event_loop(&upstream), go_proxy(&upstream, &folder), nginx(&upstream, &folder)];
    for server in others.into_iter().chain([threaded]) {
        let (trace, _) = under_load(&server, &["/via/fast"; 8], "/fast");
        let is_false = |finding: &&Value| finding["kind"] != "runqueue";
        assert_eq!(trace.of_type("finding").iter().find(is_false), None);
        assert_eq!(totals(&trace, "served", "GET /via/fast")["count"], 32);
    }
}

#[test]
fn a_sleep_on_an_event_loop_is_one_finding_with_all_that_it_held_up() {
    let server = event_loop(&Server::workload("http-server"));
    let finding = cause(&under_load(&server, &["/block"], "/fast").0);
    let end = last_hop(&finding);
    assert_eq!((&end["kind"], &end["serving"]), (&json!("sleep"), &json!("GET /block")));
    assert_eq!(held_up(&finding), ["GET /block", "GET /fast"]);
}

#[test]
fn a_lock_that_is_held_across_a_slow_call_leads_to_that_call() {
    let upstream = Server::workload("http-server");
    let server = Server::workload(&format!("http-server {}", upstream.address));
    let (trace, _) = under_load(&server, &["/locked/via/sleep/250"], "/locked/fast");
    let finding = cause(&trace);
    assert_eq!(last_hop(&finding)["pid"], upstream.process.pid(), "{finding}");
    assert!(held_up(&finding).contains(&"GET /locked/fast"), "{finding}");
}

#[test]
fn different_requests_are_different_findings() {
    let server = Server::workload("http-server");
    let (trace, _) = under_load(&server, &["/sleep/300", "/compute/150"], "/fast");
    let mut findings = trace.of_type("finding");
    findings.retain(|finding| finding["kind"] != "runqueue");
    let names = Vec::from_iter(findings.iter().map(held_up));
    assert_eq!(names, [["GET /sleep/?"], ["GET /compute/?"]]);
    assert!(has_frame(&last_hop(&findings[1])["stack"], "crunch"), "{}", findings[1]);
}

#[test]
fn a_query_for_each_row_is_one_finding_with_their_number() {
    let upstream = Server::workload("http-server");
    let server = Server::workload(&format!("http-server {}", upstream.address));
    let finding = cause(&under_load(&server, &["/rows/300"], "/fast").0);
    assert_eq!((&finding["kind"], &finding["round_trips"]), (&json!("many_requests"), &json!(300)));
    assert_eq!(finding["chain"][0]["request"], "GET /row/?");
}

#[test]
fn a_thousand_short_commands_are_one_row() {
    let script = "for run in $(seq 1000); do /bin/true; done";
    let trace = tracer("--why --json").command(["sh", "-c", script]).run();
    let budget = trace.of_type("budget");
    let rows = Vec::from_iter(budget.iter().filter(|row| row["what"] == "short runs"));
    let runs = rows.iter().find(|row| row["command"] == "true").map(|row| &row["count"]);
    assert_eq!(runs, Some(&json!(1000)), "{budget:#?}");
    assert_eq!(cause(&trace)["kind"], "many_commands");
}

#[test]
fn mutexes_are_known_in_musl_with_a_timeout_and_without_symbols() {
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("mutex");
    for (compiler, arguments) in [("musl-gcc", &[][..]), ("gcc", &["timed"])] {
        let flags = ["-O2", "-pthread", "-static", "-s", "programs/mutex.c", "-o"];
        Process::output(Command::new(compiler).args(flags).arg(&program));
        let target = Process::start(Command::new(&program).args(arguments));
        target.wait_for_stdout("ready");
        let finding = cause(&tracer("--why --json --for 1.5s").pid(&target).run());
        assert_eq!(
            (&finding["kind"], &finding["culprit"]["comm"]),
            (&json!("lock"), &json!("indexer"))
        );
    }
}

#[test]
fn a_deadlock_is_found_in_another_pid_namespace() {
    let folder = TempDir::new().unwrap();
    let mut unshare = Command::new("unshare");
    unshare.args(["-pf", "--kill-child"]).arg(tracer_tests::environment::workload_path());
    let target = Process::start(
        unshare.arg("deadlock").arg(folder.path().join("lock")).args(["then", "wait"]),
    );
    target.wait_for_stdout("holding 0");
    target.wait_for_stdout("holding 1");
    let finding = cause(&tracer("--why --json --for 1.5s").pid(&target).run());
    assert_eq!(finding["kind"], "deadlock", "{finding}");
}

#[test]
fn memory_is_bounded_with_a_hundred_thousand_connections_and_what_is_dropped_is_counted() {
    let tracing = tracer("--why --json").workload("many-connections 100000").start();
    tracing.wait_for("all connections", || (tracing.stdout().lines().count() == 20).then_some(()));
    tracing.signal(libc::SIGINT);
    let peak = peak_mebibytes(&tracing);
    assert!((1..400).contains(&peak), "{peak} MiB");

    let text = tracing.text();
    let lines = text.lines().rev().take_while(|line| !line.contains(r#""type":"request","#));
    let lines = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let counted: u64 = lines.iter().filter_map(|line| line["unanswered"].as_u64()).sum();
    let verdict = lines.iter().find(|line| line["type"] == "verdict").unwrap()["text"].to_string();
    let (before, _) = verdict.split_once(" requests were not followed").expect(&verdict);
    let dropped: u64 = before.rsplit(' ').next().unwrap().parse().unwrap();
    assert_eq!(counted + dropped, 200_000, "{verdict}");
}

#[test]
fn processes_that_have_ended_take_none_of_the_places_for_peers() {
    let script =
        "for i in $(seq 100); do head -c 200000 /dev/zero | (sleep 0.02; exec wc -c); done";
    let trace = tracer("--why --json").command(["sh", "-c", script]).run();
    assert!(trace.of_type("call").iter().any(|it| it["name"] == "write"), "no write has waited");
    assert!(!trace.stderr.contains("not followed"), "{}", trace.stderr);
}

#[test]
fn a_wait_for_more_of_a_stream_is_followed_to_its_sender() {
    let script = "import os, select, socket, time\n\
        listener = socket.create_server(('127.0.0.1', 0))\n\
        if os.fork() == 0:\n \
            connection, _ = listener.accept()\n \
            for _ in range(8): time.sleep(0.2); connection.send(b'more')\n \
            os._exit(0)\n\
        stream = socket.create_connection(listener.getsockname())\n\
        while select.select([stream], [], []) and stream.recv(99): pass";
    let trace = tracer("--why --json").command(["/usr/bin/python3", "-c", script]).run();
    let finding = cause(&trace);
    assert_eq!(last_hop(&finding)["kind"], "sleep", "{finding}");
}
