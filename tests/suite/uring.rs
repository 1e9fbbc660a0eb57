//! The operations inside an io_uring: each has a line, and is selected and counted as a call is.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tracer_tests::text::summary_rows;
use tracer_tests::{Process, Run, Tape, Trace, has_frame, tracer, wait_until};

use crate::requests::{Server, cause, last_hop, totals};

/// With the folder called `D`.
fn on_files(run: Run, workload: &str, folder: &TempDir) -> Trace {
    let folder = folder.path().display().to_string();
    let mut trace = run.workload(&format!("{workload} {folder}")).run();
    trace.text = trace.text.replace(&folder, "D");
    trace
}

fn operations(trace: &Trace) -> Vec<String> {
    trace.lines_starting("IORING_OP_")
}

#[test]
fn each_operation_has_its_file_arguments_and_result_also_when_the_kernel_polls_for_it() {
    let long = vec![r#"{iov_base="xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", iov_len=30}"#; 20].join(", ");
    let mut expected = [
        r#"OPENAT(dirfd=AT_FDCWD<D>, pathname="D/f", flags=O_RDWR|O_CREAT, mode=0600, user_data=0) = 4<D/f>"#,
        r#"WRITE(fd=4<D/f>, buf="through the ring", len=16, offset=0, flags=0, sqe_flags=IOSQE_IO_LINK, user_data=0x1) = 16"#,
        r#"FSYNC(fd=4<D/f>, flags=0, offset=0, len=0, user_data=0x2) = 0"#,
        r#"READ(fd=4<D/f>, buf="the ring", len=100, offset=8, flags=0, sqe_flags=IOSQE_ASYNC, user_data=0) = 8"#,
        r#"READV(fd=4<D/f>, iov=[{iov_base="thr", iov_len=3}, {iov_base="ough the ring", iov_len=50}], iovcnt=2, offset=0, flags=0, user_data=0) = 16"#,
        &format!("WRITEV(fd=4<D/f>, iov=[{long}], iovcnt=20, offset=100, flags=0, user_data=0) = 600"),
        r#"OPENAT(dirfd=AT_FDCWD<D>, pathname="D/f", flags=O_RDONLY, file_index=4, sqe_flags=IOSQE_IO_LINK, user_data=0) = 0"#,
        r#"READ(fd=3<D/f>, buf="through", len=7, offset=0, flags=0, sqe_flags=IOSQE_FIXED_FILE, user_data=0) = 7"#,
        r#"OPENAT(dirfd=AT_FDCWD<D>, pathname="D/missing", flags=O_RDONLY, user_data=0) = -1 ENOENT (No such file or directory)"#,
        r#"FSYNC(fd=4<D/f>, flags=0, offset=0, len=0, user_data=0x3) = -1 EINVAL (Invalid argument)"#,
        r#"WRITE(fd=4<D/f>, buf="through the ring", len=16, offset=0, flags=0, sqe_flags=IOSQE_IO_LINK|IOSQE_CQE_SKIP_SUCCESS, user_data=0) = ?"#,
        r#"CLOSE(fd=4<D/f>, user_data=0) = 0"#,
    ]
    .map(|line| format!("IORING_OP_{line}"));
    expected.sort();
    for workload in ["uring-files", "uring-polled"] {
        let folder = TempDir::new().unwrap();
        let trace = on_files(tracer("-y").current_dir(folder.path()), workload, &folder);
        let mut lines = operations(&trace);
        lines.sort();
        assert_eq!(lines, expected, "{workload}");
        assert_eq!(trace.stderr, "");
    }
}

#[test]
fn operations_are_selected_by_name_result_and_path_and_a_replay_agrees() {
    let (folder, tape) = (TempDir::new().unwrap(), Tape::new());
    let path = format!("{}/f", folder.path().display());
    on_files(tape.record("-y"), "uring-files", &folder);
    let selections = [
        ("-e trace=IORING_OP_READ".to_owned(), 2),
        ("-e trace=%file".to_owned(), 3),
        ("-Z".to_owned(), 2),
        ("--errno EINVAL".to_owned(), 1),
        ("-e trace=read,write".to_owned(), 0),
        (format!("-P {path}"), 11),
    ];
    for (flags, count) in selections {
        let replayed = operations(&tape.replay(&flags).run());
        let again = Tape::new();
        let live =
            operations(&on_files(again.record(&flags).flags("-o -"), "uring-files", &folder));
        let recorded = operations(&again.replay("").run());
        assert_eq!([replayed.len(), recorded.len()], [count; 2], "{flags}: {live:#?}");
        let has_long_list =
            |lines: &[String]| lines.iter().any(|it| it.matches("\"xxx").count() == 20);
        assert_eq!(has_long_list(&recorded), count == 11, "{flags}: {recorded:#?}");
    }
}

#[test]
fn an_operation_has_the_stack_of_its_submitter_if_it_comes_to_deserve_one() {
    for (flags, with_stacks) in [("-k", 12), ("--stack-on failed", 2)] {
        let run = tracer("--json -e trace=/^IORING").flags(flags);
        let calls = on_files(run, "uring-files", &TempDir::new().unwrap()).of_type("call");
        let stacks = Vec::from_iter(calls.iter().map(|it| &it["stack"]).filter(|it| !it.is_null()));
        assert_eq!((calls.len(), stacks.len()), (12, with_stacks), "{calls:#?}");
        assert!(stacks.iter().all(|stack| has_frame(stack, "submit_and_reap")), "{stacks:#?}");
    }
}

#[test]
fn every_operation_of_a_batch_is_counted() {
    for flags in ["-c", "-C"] {
        let trace = tracer("-e trace=%io_uring").flags(flags).workload("uring-nops 100").run();
        let rows = summary_rows(&trace.text[trace.text.find("% time").unwrap()..]);
        assert!(rows.contains(&("IORING_OP_NOP".into(), 3200, 0)), "{rows:?}");
    }
}

#[test]
fn fio_and_the_tracer_count_the_same_reads_and_writes() {
    let folder = TempDir::new().unwrap();
    let job =
        "--name=job --ioengine=io_uring --size=2m --rw=randrw --iodepth=16 --output-format=json";
    for more in ["--thread", "--sqthread_poll=1 --registerfiles --fixedbufs"] {
        let fio = ["fio"].into_iter().chain(job.split(' ')).chain(more.split(' '));
        let trace = tracer("-f -c -e trace=/^IORING").current_dir(folder.path()).command(fio).run();
        let (report, rows) =
            (serde_json::from_str::<Value>(&trace.stdout), summary_rows(&trace.text));
        let job = &report.unwrap()["jobs"][0];
        for (direction, name) in [("read", "IORING_OP_READ"), ("write", "IORING_OP_WRITE")] {
            let counted: u64 = rows.iter().filter(|it| it.0.starts_with(name)).map(|it| it.1).sum();
            assert!(counted > 100 && job[direction]["total_ios"] == counted, "{rows:?}\n{job}");
        }
    }
}

mod on_disk {
    use super::*;

    /// fio's first process polls for the one that does the work.
    #[test]
    fn many_short_syncs_through_a_ring_are_a_wait_for_the_disk() {
        let folder = TempDir::new_in("/var/tmp").unwrap();
        let job = "fio --name=job --ioengine=io_uring --size=4m --rw=write --fsync=1 --time_based \
                   --runtime=2";
        let run = tracer("--why --json --slow 100ms").current_dir(folder.path());
        let trace = run.command(job.split(' ')).run();
        let findings = trace.of_type("finding");
        let is_it = |it: &Value| {
            it["kind"] == "disk" && it["call"] == "IORING_OP_FSYNC" && it["file"] == "job.0.0"
        };
        assert!(findings.iter().any(is_it), "{findings:#?}");
    }
}

#[test]
fn only_the_operation_that_was_slow_is_shown_with_its_time() {
    let trace = tracer("--slow 1s --json -e trace=/^IORING").workload("uring-pipe 2").run();
    let calls = trace.of_type("call");
    assert!(calls.len() == 1 && calls[0]["name"] == "IORING_OP_READ", "{calls:#?}");
    assert_eq!(calls[0]["args"]["buf"], "done");
    assert!(calls[0]["duration_ns"].as_u64() >= Some(1_000_000_000), "{calls:#?}");
}

#[test]
fn a_multishot_has_a_line_for_each_completion_also_from_before_the_attach() {
    let server = Server::workload("uring-server");
    let mut early = server.client();
    early.get("/first");
    let tracing = tracer("-yy -e trace=IORING_OP_ACCEPT,IORING_OP_RECV").attach(&server.process);
    let mut late = server.client();
    ["/second", "/third"].into_iter().for_each(|path| late.get(path));
    early.get("/fourth");
    let lines = operations(&tracing.interrupt());
    let count = |parts: &[&str]| {
        lines.iter().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    };
    assert_eq!(count(&["IORING_OP_ACCEPT(...) = 1"]), 1, "{lines:#?}");
    assert_eq!(count(&["IORING_OP_RECV(...) = "]), 1, "{lines:#?}");
    let socket = format!("IORING_OP_RECV(fd=1<TCP:[{}->", server.address);
    for end in [r#"buf="GET /second "#, r#"buf="GET /third "#, " <unfinished ...>"] {
        assert_eq!(count(&[&socket, end]), 1, "{end}: {lines:#?}");
    }
}

#[test]
fn a_completion_that_may_be_of_several_multishots_is_given_to_none_of_them() {
    let trace = tracer("-e trace=IORING_OP_POLL_ADD").workload("uring-twins").run();
    let ends = |line: &String| {
        let (call, result) = line.split_once(") = ")?;
        let descriptor = call.split(['(', ',']).nth(1)?;
        Some(format!("{descriptor} {}", result.split(" (").next()?))
    };
    let lines = Vec::from_iter(operations(&trace).iter().filter_map(ends).take(5));
    let expected = ["... 1", "fd=6 -1 ECANCELED", "... 1", "fd=8 -1 ECANCELED", "fd=4 1"];
    assert_eq!(lines, expected, "{}", trace.text);
    assert_eq!(trace.stderr, "");
}

#[test]
fn a_recording_from_before_operations_were_seen_says_that_it_lacks_them() {
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/data/io_uring-unseen.data");
    for flags in ["", "-c"] {
        let trace = tracer(flags).flags(&format!("--replay {old}")).run();
        assert_eq!(
            trace.stderr.matches("the recording lacks the reads").count(),
            1,
            "{}",
            trace.stderr
        );
    }
    let tape = Tape::new();
    tape.record("-e trace=io_uring_enter").workload("uring-nops 1").run();
    assert!(!tape.replay("").run().stderr.contains("lacks"));
}

#[test]
fn a_commands_wait_on_its_ring_is_followed_through_the_operation_that_ended_it() {
    let finding = cause(&tracer("--why --json --slow 400ms").workload("uring-pipe 3").run());
    let first = &finding["chain"][0];
    assert!(first["call"] == "IORING_OP_READ" && first["kind"] == "pipe_empty", "{finding}");
    assert!(first["file"].as_str().unwrap().starts_with("pipe:["), "{finding}");
    assert_eq!(last_hop(&finding)["comm"], "sleep", "{finding}");
}

#[test]
fn refused_connects_with_timeouts_between_them_are_a_retry_loop() {
    // The pauses are over the threshold, and under it.
    for workload in ["uring-retries 5 600", "uring-retries 100 30"] {
        let trace = tracer("--why --json --slow 400ms").workload(workload).run();
        let finding = cause(&trace);
        assert_eq!(finding["kind"], "retry_loop", "{finding}");
        let address = trace.stdout.trim().strip_prefix("address ").unwrap();
        let said = format!("retrying IORING_OP_CONNECT to {address}: it got ECONNREFUSED");
        assert!(finding["text"].as_str().unwrap().contains(&said), "{finding}");
        assert!(trace.calls("IORING_OP_CONNECT").is_empty(), "{trace}");
    }
}

#[test]
fn short_waits_on_a_ring_for_its_timeouts_are_sleeps() {
    let finding = cause(&tracer("--why --json --slow 400ms").workload("uring-pauses 100 30").run());
    assert!(finding["kind"] == "sleep" && finding["call"] == "IORING_OP_TIMEOUT", "{finding}");
}

#[test]
fn requests_through_a_ring_are_named_and_followed_to_their_operation_while_others_are_served() {
    let server = Server::workload("uring-server");
    let mut fast = server.client();
    fast.get("/early");
    let tracing = tracer("--why --json --slow 400ms").attach(&server.process);
    let (mut slow, mut count) = (server.client(), 0);
    let asking = std::thread::spawn(move || slow.get("/timer/3000"));
    while !asking.is_finished() {
        fast.get("/fast");
        count += 1;
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let trace = tracing.interrupt();
    assert_eq!(totals(&trace, "served", "GET /fast")["count"], count);
    let finding = cause(&trace);
    assert_eq!(finding["held_up"][0]["name"], "GET /timer/?", "{finding}");
    let end = last_hop(&finding);
    assert!(end["call"] == "IORING_OP_TIMEOUT" && end["kind"] == "sleep", "{finding}");
}

#[test]
fn a_request_that_waits_for_room_in_a_pipe_is_followed_to_its_reader_while_others_are_served() {
    let folder = TempDir::new().unwrap();
    let fifo = folder.path().join("log").display().to_string();
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let script = "import fcntl, os, sys, time\n\
                  log = os.open(sys.argv[1], os.O_RDONLY)\n\
                  fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)\n\
                  print('ready', flush=True)\n\
                  while os.read(log, 4096): time.sleep(1)";
    let reader = Process::start(Command::new("/usr/bin/python3").args(["-c", script, &fifo]));
    let server = Server::workload(&format!("uring-server {fifo}"));
    wait_until("the reader", || reader.stdout().contains("ready").then_some(()));
    let (mut fast, mut slow) = (server.client(), server.client());
    let tracing = tracer("--why --json --slow 400ms").attach(&server.process);
    let asking = std::thread::spawn(move || (0..7).for_each(|_| slow.get("/log")));
    while !asking.is_finished() {
        fast.get("/fast");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let finding = cause(&tracing.interrupt());
    let text = finding["text"].as_str().unwrap();
    assert!(text.contains(&format!("to write to {fifo}, a pipe that was full")), "{finding}");
    let last = last_hop(&finding);
    assert!(last["comm"] == "python3" && last["kind"] == "sleep", "{finding}");
}

#[test]
fn a_request_that_reads_from_a_child_is_followed_into_it() {
    let server = Server::workload("uring-server");
    let mut client = server.client();
    let tracing = tracer("--why --json --slow 400ms").attach(&server.process);
    (0..2).for_each(|_| client.get("/child/2000"));
    let finding = cause(&tracing.interrupt());
    assert_eq!(last_hop(&finding)["command"], "sleep 2", "{finding}");
}
