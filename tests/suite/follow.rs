//! `-f`: threads and children, and the lines that keep them apart.

use tracer_tests::text::{marker, whole_lines};
use tracer_tests::{Process, tracer};

const FAMILY: &str = "close 700 then in-threads 1 close 701 then in-child in-child exec close 702";

#[test]
fn only_the_first_thread_is_traced_by_default() {
    assert_eq!(tracer("--json").workload(FAMILY).run().markers(), [700]);
}

#[test]
fn threads_and_descendants_are_followed() {
    for flags in ["--json -f", "--json --follow-forks", "--json --slow 1ns"] {
        let trace = tracer(flags).workload(FAMILY).run();
        assert_eq!(trace.markers(), [700, 701, 702], "{trace}");
        let mut calls = trace.calls("close");
        calls.retain(|call| call["args"]["fd"].as_i64() >= Some(700));
        let [first, thread, child] = &calls[..] else { unreachable!() };
        assert!(first["pid"] == first["tid"] && child["pid"] == child["tid"], "{calls:?}");
        assert!(thread["pid"] == first["pid"] && thread["tid"] != first["tid"], "{calls:?}");
        assert_ne!(child["pid"], first["pid"]);
        assert_eq!(trace.of_type("exit").len(), 4, "{trace}");
    }
}

#[test]
fn an_orphan_is_followed_to_its_end() {
    let script = r#"exec 3<&0; "$0" wait then close 700 <&3 &"#;
    let workload = tracer_tests::environment::workload_path();
    let mut tracing = tracer("-f").command(["sh", "-c", script]).command([workload]).start();
    tracing.wait_for_line("+++ exited with 0 +++");
    tracing.release();
    tracing.finish().assert_line(&marker(700));
}

#[test]
fn a_child_appears_after_the_call_that_made_it_and_has_no_such_call_of_its_own() {
    let trace = tracer("-f").workload("in-child close 700").run();
    let lines = whole_lines(&trace.text);
    let child = lines.iter().find(|line| line.text == marker(700)).unwrap().tid;
    let clones: Vec<_> =
        (0..lines.len()).filter(|&at| lines[at].text.starts_with("clone(")).collect();
    assert_eq!(clones.len(), 1, "{trace}");
    assert!(lines[clones[0]].text.ends_with(&format!(" = {}", child.unwrap())), "{trace}");
    assert!(lines[..=clones[0]].iter().all(|line| line.tid != child), "{trace}");
}

#[test]
fn in_a_file_every_line_starts_with_its_thread() {
    let trace = tracer("-f").workload("pid then in-child close 700").run();
    let pid = trace.stdout.trim();
    assert!(trace.text.starts_with(&format!("{pid:<5} execve(")), "{trace}");
    assert!(whole_lines(&trace.text).iter().all(|line| line.tid.is_some()), "{trace}");
    let line = format!("{:<39} = ?\n", format!("{pid:<5} exit_group(0)"));
    assert!(trace.text.contains(&line), "{trace}");
}

#[test]
fn on_standard_error_lines_name_their_thread_while_there_are_several() {
    let trace =
        tracer("-f").on_stderr().workload("close 701 then in-child close 700 then close 702").run();
    let child = trace.assert_match(r"^\[pid ([ \d]{4}\d+)\] close\(700\) +=").remove(0);
    assert!(
        trace.text.contains(&format!("tracer: Process {} attached\n", child.trim())),
        "{trace}"
    );
    trace.assert_match(r"^close\(701\)");
    trace.assert_match(r"^close\(702\)");
}

#[test]
fn a_call_that_another_thread_interrupts_is_unfinished_then_resumed() {
    let mut reader = Process::ready("on-cue say reading then read 0");
    let mut other = Process::ready("on-cue close 700");
    let tracing = tracer("").pid(&reader).attach(&other);
    tracing.wait_for_stderr(&format!("Process {} attached", reader.pid()));
    reader.release();
    reader.wait_for_stdout("reading");
    reader.wait_until_blocked_in(libc::SYS_read);
    other.release();
    other.wait();
    reader.release();

    let (reader, other) = (reader.pid(), other.pid());
    tracing.finish().assert_match(&format!(
        r#"(?s)^{reader} +read\(0,? *<unfinished \.\.\.>$.*^{other} +close\(700\).*^{reader} +<\.\.\. read resumed>(?:, )?"\\n", 8\) += 1$"#
    ));
}

#[test]
fn a_call_shows_with_its_inputs_while_it_blocks() {
    let tracing = tracer("").workload("sleep 3600000").start();
    let line = tracing.wait_for_line("nanosleep({tv_sec=3600, tv_nsec=0}");
    assert!(!line.contains(" = "), "{line}");
}

#[test]
fn an_execve_from_a_second_thread_returns_once_under_the_process_id() {
    let trace = tracer("-f --json").workload("pid then in-threads 1 exec close 700").run();
    let pid: u32 = trace.stdout.trim().parse().unwrap();
    let calls = trace.of_type("call");
    let execs: Vec<_> = (0..calls.len()).filter(|&at| calls[at]["name"] == "execve").collect();
    assert_eq!(execs.len(), 2, "{trace}");
    let (exec, later) = (&calls[execs[1]], &calls[execs[1] + 1..]);
    assert!(exec["ret"] == 0 && exec["pid"] == pid, "{exec}");
    assert!(later.iter().all(|call| call["tid"] == pid), "{trace}");
    assert_eq!(trace.markers(), [700]);
}

#[test]
fn an_execve_from_a_second_thread_supersedes_the_first() {
    let trace = tracer("-f").workload("pid then in-threads 1 exec close 700").run();
    let pid = trace.stdout.trim();
    let thread =
        trace.assert_match(&format!(r"^{pid} +\+\+\+ superseded by execve in pid (\d+) \+\+\+$"));
    trace.assert_match(&format!(r#"^{} +execve\(.*"close", "700"\]"#, thread[0]));
    trace.assert_match(&format!(r"^{pid} +<\.\.\. execve resumed>\) += 0$"));
    assert_eq!(trace.lines_starting("+++ exited").len(), 1, "{trace}");
}
