//! What `--why` adds to the JSON: the `why` of a span, and the findings at the end.

use serde_json::{Map, Value, json};

use super::json::Line;
use crate::stack::Stack;
use crate::syscall;
use crate::syscall::decode::json::Text;
use crate::trace::{Activity, Hot, Thread, Waker, WakingTask, Why};
use crate::why::{Example, Finding, Peer, Report, Verdict};

/// An object without the keys that have no value.
fn object(entries: impl IntoIterator<Item = (&'static str, Option<Value>)>) -> Map<String, Value> {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn frames(stack: Option<&Stack>) -> Option<Value> {
    stack.map(|stack| json!(stack.frames))
}

fn hot_frames(hot: &Hot) -> Value {
    json!(
        [&hot.kernel, &hot.user]
            .into_iter()
            .flatten()
            .flat_map(|stack| &stack.frames)
            .collect::<Vec<_>>()
    )
}

/// A task outside the tracer's pid namespace has only a name.
fn thread(thread: Thread) -> Map<String, Value> {
    let id = |id: u32| (id != 0).then(|| id.into());
    object([
        ("pid", id(thread.pid.0)),
        ("tid", id(thread.tid.0)),
        ("comm", Some(json!(Text(thread.comm.as_bytes())))),
    ])
}

fn task(task: &WakingTask) -> Value {
    let (doing, hot) = match &task.meanwhile {
        Some(Activity::Computing(hot)) => (Some("computing".to_owned()), hot.as_ref()),
        Some(Activity::HeldUp) => (Some("held_up".to_owned()), None),
        Some(Activity::Calling(abi, number)) => {
            (Some(syscall::name(*abi, *number).to_string()), None)
        }
        None => (None, None),
    };
    let mut all = object([("kind", Some("task".into()))]);
    all.extend(thread(task.thread));
    all.extend(object([
        ("stack", frames(task.stack.as_deref())),
        ("meanwhile", doing.map(Value::from)),
        ("hot_stack", hot.map(hot_frames)),
    ]));
    all.into()
}

fn waker(waker: &Waker) -> Value {
    match waker {
        Waker::Task(waking) => task(waking),
        Waker::Timer => json!({"kind": "timer"}),
        Waker::Irq => json!({"kind": "irq"}),
        Waker::Softirq => json!({"kind": "softirq"}),
    }
}

fn peer(peer: &Peer) -> Value {
    let mut all = peer.process.map(thread).unwrap_or_default();
    all.extend(object([("address", peer.address.map(|address| address.to_string().into()))]));
    all.into()
}

pub fn why(why: &Why, verdict: Option<&Verdict>) -> Value {
    let times = &why.times;
    Value::from(object([
        ("running_ns", Some(times.running.into())),
        ("sleeping_ns", Some(times.sleeping.into())),
        ("disk_ns", Some(times.disk.into())),
        ("runqueue_ns", Some(times.runqueue.into())),
        ("stopped_ns", Some(times.stopped.into())),
        ("throttled_ns", (times.throttled != 0).then(|| times.throttled.into())),
        ("kernel_stack", frames(why.kernel_stack().map(|stack| &**stack))),
        ("hot_stack", why.hot.as_ref().map(hot_frames)),
        ("waker", why.waker.as_ref().map(waker)),
        ("first_waker", why.first_waker.as_ref().map(task)),
        ("ran_instead", why.ran_instead.map(|preemptor| thread(preemptor).into())),
        ("peer", verdict.and_then(|verdict| verdict.peer.as_ref()).map(peer)),
        (
            "lock_holder",
            verdict.and_then(|verdict| verdict.lock_holder).map(|holder| thread(holder).into()),
        ),
        ("idle", verdict.and_then(|verdict| verdict.idle).map(|idle| idle.reason().into())),
    ]))
}

fn example(example: &Example) -> Map<String, Value> {
    let mut all = thread(example.thread);
    all.extend(object([
        ("call", example.call.map(|(abi, number)| syscall::name(abi, number).to_string().into())),
        ("file", example.file.as_deref().map(|file| json!(Text(file)))),
        ("peer", example.peer.as_ref().map(peer)),
        ("request", example.request.as_ref().map(|request| json!(Text(&request.bytes)))),
        ("futex", example.futex.map(|address| format!("{address:#x}").into())),
        ("lock_holder", example.lock_holder.map(|holder| thread(holder).into())),
        ("stack", frames(example.stack.as_deref())),
        ("kernel_stack", frames(example.why.kernel_stack().map(|stack| &**stack))),
    ]));
    all
}

fn write_finding(finding: &Finding, out: &mut Vec<u8>) {
    let mut line = Line::new("finding", out);
    line.word("kind", finding.cause.name()).bytes("text", finding.text().as_bytes());
    line.number("total_ns", finding.total_ns).number("count", finding.count);
    let mut rest = example(&finding.example);
    rest.extend(object([
        ("longest_ns", finding.longest_ns.map(Value::from)),
        ("tids", Some(json!(finding.threads))),
        ("culprit", finding.culprit().as_ref().map(task)),
        ("cycle", (!finding.cycle.is_empty()).then(|| finding.cycle.iter().map(example).collect())),
    ]));
    for (key, value) in &rest {
        line.value(key, value);
    }
    line.flag("other_files", finding.has_other_files)
        .flag("other_peers", finding.has_other_peers)
        .end();
}

pub fn write_report(report: &Report, out: &mut Vec<u8>) {
    report.findings.iter().for_each(|finding| write_finding(finding, out));
    if report.ungrouped_ns != 0 {
        Line::new("ungrouped", out).number("total_ns", report.ungrouped_ns).end();
    }
    for waits in &report.idle {
        let mut line = Line::new("idle", out);
        line.word("reason", waits.reason.reason())
            .number("total_ns", waits.total_ns)
            .number("count", waits.count)
            .end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::why::Cause;

    /// The report's only line, if it has one.
    fn line(report: Report) -> Option<Value> {
        let mut out = Vec::new();
        write_report(&report, &mut out);
        (!out.is_empty()).then(|| serde_json::from_slice(&out).unwrap())
    }

    #[test]
    fn time_that_is_in_no_finding_has_a_line_if_there_is_any() {
        assert_eq!(
            [0, 2000].map(|ungrouped_ns| line(Report { ungrouped_ns, ..Report::default() })),
            [None, Some(json!({"type": "ungrouped", "total_ns": 2000}))]
        );
    }

    #[test]
    fn a_finding_says_whether_its_example_has_the_only_file_and_the_only_peer() {
        let flags = |has_other_files, has_other_peers| {
            let finding = Finding {
                cause: Cause::Blocked,
                total_ns: 2,
                count: 2,
                longest_ns: None,
                threads: Vec::new(),
                example: Example::default(),
                share: 1.0,
                has_other_files,
                has_other_peers,
                cycle: Vec::new(),
            };
            let line = line(Report { findings: vec![finding], ..Report::default() }).unwrap();
            ["other_files", "other_peers"].map(|key| line.get(key).cloned())
        };
        assert_eq!(flags(true, false), [Some(json!(true)), None]);
        assert_eq!(flags(false, true), [None, Some(json!(true))]);
    }
}
