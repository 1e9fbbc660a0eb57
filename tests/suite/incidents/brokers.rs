//! Work that is handed to another process through Redis.

use std::process::Command;

use tracer_tests::{Process, tracer};

use super::Redis;
use crate::requests::{cause, last_hop};

#[test]
fn a_wait_for_a_jobs_result_is_followed_through_redis_to_the_worker() {
    let redis = Redis::start();
    let (program, socket) =
        (include_str!("../../programs/jobs.py"), redis.socket.to_str().unwrap());
    let worker = Process::start(Command::new("python3").args(["-c", program, socket, "work"]));
    worker.wait_for_stdout("ready");
    let finding =
        cause(&tracer("--why --json").command(["python3", "-c", program, socket, "ask"]).run());
    let text = finding["text"].as_str().unwrap();
    assert_eq!(last_hop(&finding)["pid"], worker.pid(), "{text}");
    assert!(text.contains("a message after BLPOP done") && text.contains("in render ("), "{text}");
}
