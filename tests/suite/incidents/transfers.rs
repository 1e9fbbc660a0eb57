//! Long messages, which the other end is slow to take or to give.

use std::process::Command;

use tracer_tests::{Process, has_frame, tracer};

use super::port_of;
use crate::requests::{cause, last_hop, totals};

const PROGRAM: &str = include_str!("../../programs/transfers.py");

fn server(scene: &str) -> Process {
    Process::start(Command::new("python3").args(["-c", PROGRAM, "serve", scene]))
}

#[test]
fn a_wait_to_send_is_followed_into_the_receiver() {
    let server = server("upload");
    let trace = tracer("--why --json")
        .command(["python3", "-c", PROGRAM, "upload", &port_of(&server)])
        .run();
    let finding = cause(&trace);
    let end = last_hop(&finding);
    assert!(finding["kind"] == "socket_full" && end["pid"] == server.pid(), "{}", finding["text"]);
    assert!(has_frame(&end["stack"], "digest"), "{end}");
}

#[test]
fn a_reply_lasts_until_its_last_sendfile() {
    let server = server("download");
    let port = port_of(&server);
    let tracing = tracer("--why --json").attach(&server);
    Process::output(Command::new("python3").args(["-c", PROGRAM, "download", &port]));
    let trace = tracing.finish();
    let row = totals(&trace, "served", "GET /file");
    assert!(row["total_ns"].as_u64().unwrap() >= 800_000_000, "{row}");
    assert_eq!(last_hop(&cause(&trace))["kind"], "sleep", "{trace}");
}

#[test]
fn requests_are_followed_through_a_proxy_that_splices_and_its_waits_for_them_are_idle() {
    let server = server("ask");
    let relay = ["-c", PROGRAM, "serve", "relay", &port_of(&server)];
    let proxy = Process::start(Command::new("python3").args(relay));
    let port = port_of(&proxy);
    let tracing = tracer("--why --json").attach(&proxy);
    Process::output(Command::new("python3").args(["-c", PROGRAM, "ask", &port]));
    let trace = tracing.finish();
    let row = totals(&trace, "served", &format!("request on 127.0.0.1:{port}"));
    assert_eq!((&row["count"], &row["slow"]), (&12.into(), &12.into()), "{row}");
    let end = last_hop(&cause(&trace)).clone();
    assert!(end["pid"] == server.pid() && has_frame(&end["stack"], "digest"), "{end}");
    let splices = trace.calls("splice");
    let idle = splices.iter().filter(|it| it["why"]["idle"] == "waiting for the next request");
    assert!(idle.count() >= 6, "{trace}");
}
