//! Commands that wait but once, for a process that is not theirs. Each wait is over before it is stuck.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tracer_tests::{Process, tracer};

use crate::requests::{Server, cause, last_hop};

const PYTHON: &str = "/usr/bin/python3";
const LISTEN: &str = "import socket, subprocess, time\n\
    listener = socket.create_server(('127.0.0.1', 0))\n\
    print('address', listener.getsockname()[1], flush=True)\n";
const CONNECT: &str = "import select, socket, sys, time\n\
    server = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n";

fn server(script: &str) -> Server {
    Server::start(Command::new(PYTHON).args(["-c", &format!("{LISTEN}{script}")]))
}

fn cause_of_client(server: &Server, script: &str) -> Value {
    let script = format!("{CONNECT}{script}");
    cause(&tracer("--why --json").command([PYTHON, "-c", &script, &server.address]).run())
}

#[track_caller]
fn assert_says(finding: &Value, words: &str) {
    assert!(finding["text"].as_str().unwrap().contains(words), "{}", finding["text"]);
}

#[test]
fn a_stream_is_followed_through_its_sender_to_children_that_were_there_before() {
    let server = server(
        "connection, _ = listener.accept()\n\
         connection.send(subprocess.check_output('sleep 0.9; echo done', shell=True))",
    );
    let finding = cause_of_client(&server, "server.recv(9)");
    assert_eq!(last_hop(&finding)["command"], "sleep 0.9", "{}", finding["text"]);
}

#[test]
fn a_select_whose_time_runs_out_names_what_it_waited_on() {
    let server = server("time.sleep(60)");
    let finding = cause_of_client(&server, "select.select([server], [], [], 0.5)");
    assert_says(&finding, &format!("127.0.0.1:{}", server.address));
}

#[test]
fn a_server_that_is_stopped_is_said_to_be() {
    let server =
        server("import threading; threading.Timer(60, print).start(); print('ready', flush=True)");
    server.process.wait_for_stdout("ready");
    server.process.signal(libc::SIGSTOP);
    let script =
        "server.send(b'GET /price HTTP/1.1\\r\\n\\r\\n'); select.select([server], [], [], 0.6)";
    let finding = cause_of_client(&server, script);
    assert_eq!(finding["cause"], "stopped_server", "{}", finding["text"]);
    assert_eq!(finding["culprit"]["pid"], server.process.pid());
}

#[test]
fn a_pause_after_a_refusal_gives_its_status() {
    let server = server(
        "connection, _ = listener.accept()\n\
         while connection.recv(99): connection.send(b'HTTP/1.1 429 Too Many Requests\\r\\n\\r\\n')",
    );
    let script =
        "server.send(b'GET /price HTTP/1.1\\r\\n\\r\\n'); server.recv(99); time.sleep(0.6)";
    let finding = cause_of_client(&server, script);
    assert_says(
        &finding,
        &format!("GET /price at 127.0.0.1:{} had failed with 429", server.address),
    );
}

#[test]
fn a_lock_that_is_polled_for_is_followed_into_its_holder() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("lock").display().to_string();
    let open = "import fcntl, os, sys, time\nfile = open(sys.argv[1], 'w')\n";
    let hold = format!(
        "{open}fcntl.lockf(file, fcntl.LOCK_EX); print('ready', flush=True)\n\
         while not os.path.exists(sys.argv[1] + '.wanted'): time.sleep(0.01)\n\
         time.sleep(0.8)"
    );
    let poll = format!(
        "{open}open(sys.argv[1] + '.wanted', 'w')\n\
         while True:\n try: fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB); break\n \
         except OSError: time.sleep(0.02)"
    );
    let holder = Process::start(Command::new(PYTHON).args(["-c", &hold, &file]));
    holder.wait_for_stdout("ready");
    let finding = cause(&tracer("--why --json").command([PYTHON, "-c", &poll, &file]).run());
    let last = last_hop(&finding);
    assert_eq!(finding["kind"], "retry_loop");
    assert_eq!((&last["pid"], &last["kind"]), (&json!(holder.pid()), &json!("sleep")), "{finding}");
}

#[test]
fn the_code_that_waits_for_a_slow_child_is_named() {
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("deploy.py");
    let text = "import subprocess\ndef warm_up(): subprocess.run(['sleep', '0.6'])\nwarm_up()";
    std::fs::write(&script, text).unwrap();
    let trace = tracer("--why --json").command([PYTHON, script.to_str().unwrap()]).run();
    assert_says(&cause(&trace), "waited for that, in warm_up (deploy.py:2).");
}

#[test]
fn a_write_through_a_ring_is_followed_to_the_holder_of_its_inodes_lock() {
    let folder = TempDir::new_in("/var/tmp").unwrap();
    let file = folder.path().join("volume").display().to_string();
    let write = "import os, sys\n\
        file, data = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT), bytes(256 << 20)\n\
        os.pwrite(file, data, 0); print('ready', flush=True)\n\
        while True: os.pwrite(file, data, 0)";
    let holder = Process::start(Command::new(PYTHON).args(["-c", write, &file]));
    holder.wait_for_stdout("ready");
    let job = format!(
        "fio --name=job --thread --filename={file} --size=4m --ioengine=io_uring --rw=randwrite \
         --invalidate=0 --thinktime=1ms --time_based --runtime=2"
    );
    let trace = tracer("--why --json --slow 5ms").command(job.split(' ')).run();
    let finding = cause(&trace);
    assert_eq!(finding["call"], "IORING_OP_WRITE", "{}", finding["text"]);
    assert_eq!(finding["culprit"]["pid"], holder.pid(), "{}", finding["text"]);
    assert_says(&finding, "an inode's lock");
}

#[test]
fn brief_operations_behind_an_epoll_set_are_named() {
    let trace = tracer("--why --json").workload("uring-stats 30000").run();
    let findings = trace.of_type("finding");
    let finding = findings.iter().find(|it| it["call"] == "IORING_OP_STATX");
    assert_says(finding.unwrap_or_else(|| panic!("{findings:#?}")), "had 30000 of IORING_OP_STATX");
    assert_says(finding.unwrap(), "each, mostly on /.");
}

#[test]
fn the_file_that_is_being_compressed_is_named() {
    let folder = TempDir::new().unwrap();
    let run = |script| Command::new("sh").args(["-c", script]).current_dir(&folder).status();
    assert!(run("mkdir app; head -c 60M /dev/urandom >app/core").unwrap().success());
    let run = tracer("--why --json").current_dir(folder.path());
    let finding = cause(&run.command(["sh", "-c", "tar c app | gzip >/dev/null"]).run());
    assert_says(&finding, "/app/core, of which");
}

#[test]
fn a_server_that_hands_each_connection_to_a_new_process_is_followed_into_those() {
    let server = server(
        "while True:\n\
         \tconnection, _ = listener.accept()\n\
         \tconnection.recv(99)\n\
         \tsubprocess.run(['python3', '-Sc', 'import time; time.sleep(0.1); print(1)'], stdout=connection)\n\
         \tconnection.close()",
    );
    let ask = "for _ in range(20):\n\
               \tserver.send(b'GET /label HTTP/1.1\\r\\n\\r\\n'); server.recv(99); server.close()\n\
               \tserver = socket.create_connection(('127.0.0.1', int(sys.argv[1])))";
    let script = format!("{CONNECT}{ask}");
    let trace = tracer("--why --json").command([PYTHON, "-c", &script, &server.address]).run();
    let followed = &trace.of_type("verdict")[0]["followed"];
    assert!(
        followed.as_array().unwrap().iter().any(|it| it["pid"] == server.process.pid()),
        "{followed}"
    );
    assert_eq!(last_hop(&cause(&trace))["kind"], "sleep", "{}", cause(&trace)["text"]);
}

#[test]
fn a_shells_loop_of_sleeps_says_what_it_looks_for_again_and_again() {
    let of = |script| cause(&tracer("--why --json").command(["bash", "-c", script]).run());
    let finding = of("for _ in {1..15}; do [ -f /nonexistent/ready ]; sleep 0.1; done");
    assert_says(&finding, "run 15 times, slept");
    assert_says(&finding, "found that /nonexistent/ready was not there yet.");
    let finding = of("for n in {1..15}; do [ -f /nonexistent/$n ]; sleep 0.1; done");
    assert!(!finding["text"].to_string().contains("Between"), "{}", finding["text"]);
}

#[test]
fn a_shell_that_reads_a_pipe_byte_by_byte_is_told_from_its_calls() {
    let script = "seq 300000 | while read -r line; do :; done";
    let finding = cause(&tracer("--why --json").command(["sh", "-c", script]).run());
    assert_eq!(finding["kind"], "many_calls", "{}", finding["text"]);
    assert_says(&finding, "calls of read, for up to 1 byte each");
}

#[test]
fn a_client_that_reads_on_after_its_reply_waits_for_the_close() {
    for timeout in ["None", "9"] {
        let server = server(
            "connection, _ = listener.accept()\n\
             connection.recv(99)\n\
             connection.send(b'HTTP/1.1 204 No Content\\r\\n\\r\\n')\n\
             time.sleep(0.9)\n\
             connection.close()",
        );
        let read = format!(
            "server.settimeout({timeout}); server.send(b'GET /item HTTP/1.1\\r\\n\\r\\n')\n\
             while server.recv(99): pass"
        );
        let finding = cause_of_client(&server, &read);
        assert_eq!(finding["cause"], "awaited_close", "{}", finding["text"]);
        assert_says(&finding, "The reply to GET /item had come in");
    }
}

#[test]
fn a_loop_of_sleeps_says_what_it_looks_for() {
    let script = "import os, time\n\
        for _ in range(20): os.path.exists('/nonexistent/ready'); time.sleep(0.03)";
    let finding = cause(&tracer("--why --json").command([PYTHON, "-c", script]).run());
    assert_says(&finding, "Between its sleeps it found that /nonexistent/ready was not there yet.");
}

#[test]
fn an_event_loop_that_gives_up_connecting_has_waited_for_that() {
    let server = server(
        "listener.listen(0); first = socket.create_connection(listener.getsockname())\n\
         print('ready', flush=True); time.sleep(60)",
    );
    server.process.wait_for_stdout("ready");
    let script = "import asyncio, sys\n\
        connecting = asyncio.open_connection('127.0.0.1', int(sys.argv[1]))\n\
        try: asyncio.run(asyncio.wait_for(connecting, 0.7))\n\
        except TimeoutError: pass";
    let trace = tracer("--why --json").command([PYTHON, "-c", script, &server.address]).run();
    let finding = cause(&trace);
    assert_eq!(finding["kind"], "connect", "{}", finding["text"]);
    assert_says(&finding, &format!("to connect to 127.0.0.1:{}", server.address));
}

#[test]
fn files_that_are_mapped_and_hashed_are_named_by_their_directory() {
    let folder = TempDir::new().unwrap();
    for name in 0..8 {
        std::fs::write(folder.path().join(name.to_string()), vec![name; 4 << 20]).unwrap();
    }
    let script = "import hashlib, mmap, os, time\n\
        for name in os.listdir():\n \
            data = mmap.mmap(os.open(name, os.O_RDONLY), 0, prot=mmap.PROT_READ); end = time.time() + 0.2\n \
            while time.time() < end: hashlib.sha1(data)\n \
            data.close()";
    let run = tracer("--why --json").current_dir(folder.path());
    let finding = cause(&run.command([PYTHON, "-c", script]).run());
    assert_says(&finding, "and other files of that directory");
}

#[test]
fn computing_is_put_down_to_the_function_that_its_ticks_share() {
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("report.py");
    let text = "import copy\nrows = [{'id': n, 'tags': [n]} for n in range(5000)]\n\
        def render():\n for _ in range(30): copy.deepcopy(rows)\nrender()";
    std::fs::write(&script, text).unwrap();
    let trace = tracer("--why --json").command([PYTHON, script.to_str().unwrap()]).run();
    let finding = trace.of_type("finding").into_iter().find(|it| it["kind"] == "gap").unwrap();
    assert_says(&finding, "% of that computing was under ");
    assert_says(&finding, "deepcopy");
}

#[test]
fn a_wait_for_a_pool_is_named() {
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("pool.py");
    let text = "import threading\nclass QueuePool:\n def _do_get(self): threading.Event().wait(0.5)\n\
        QueuePool()._do_get()";
    std::fs::write(&script, text).unwrap();
    let trace = tracer("--why --json").command([PYTHON, script.to_str().unwrap()]).run();
    assert_says(&cause(&trace), "for a connection from a pool");
}

#[test]
fn a_parent_that_waits_for_a_child_and_does_not_read_its_pipe_is_said_to() {
    let script = "import subprocess\nchild = subprocess.Popen(['yes'], stdout=subprocess.PIPE)\n\
        subprocess.Popen(['sh', '-c', f'sleep 0.7; kill {child.pid}']); child.wait()";
    let finding = cause(&tracer("--why --json").command([PYTHON, "-c", script]).run());
    assert_says(&finding, "has the other end, but was waiting for this process to finish.");
}

#[test]
fn many_quick_requests_are_followed_to_what_their_server_waits_for() {
    let server = server(
        "connection, _ = listener.accept()\n\
         while connection.recv(99): time.sleep(0.002); connection.send(b'HTTP/1.1 200 OK\\r\\n\\r\\n')",
    );
    let script =
        "for _ in range(600): server.send(b'GET /row HTTP/1.1\\r\\n\\r\\n'); server.recv(99)";
    let finding = cause_of_client(&server, script);
    assert_eq!(
        (&finding["kind"], &last_hop(&finding)["kind"]),
        (&json!("many_requests"), &json!("sleep"))
    );
}

#[test]
fn a_server_that_calls_itself_is_said_to() {
    let server = server(
        "connection, _ = listener.accept(); connection.recv(99); time.sleep(0.2)\n\
         own = socket.create_connection(listener.getsockname(), 0.8); own.send(b'GET /logo HTTP/1.1\\r\\n\\r\\n')\n\
         try: own.recv(99)\n\
         except TimeoutError: connection.send(b'HTTP/1.1 200 OK\\r\\n\\r\\n')",
    );
    let script = "server.send(b'GET /page HTTP/1.1\\r\\n\\r\\n'); server.recv(99)";
    assert_says(&cause_of_client(&server, script), "is its own server, which needs another worker");
}

mod on_disk {
    use super::*;

    #[test]
    fn the_time_that_many_short_calls_ran_is_no_finding_beside_theirs() {
        let folder = TempDir::new_in("/var/tmp").unwrap();
        let script = "import os, time\n\
                  log, end = os.open('log', os.O_WRONLY | os.O_CREAT), time.monotonic() + 2\n\
                  while time.monotonic() < end: os.pwrite(log, b'x', 0); os.fdatasync(log)";
        let run = tracer("--why --json --slow 100ms").current_dir(folder.path());
        let findings = run.command([PYTHON, "-c", script]).run().of_type("finding");
        let kinds = findings.iter().filter(|it| it["call"] == "fdatasync").map(|it| &it["kind"]);
        let kinds = Vec::from_iter(kinds);
        assert!(!kinds.is_empty() && kinds.iter().all(|it| *it != "in_kernel"), "{kinds:?}");
    }
}
