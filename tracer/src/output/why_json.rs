//! What `--why` adds to the JSON: the `why` of a span, the slow requests, and the report at the end.

use serde_json::{Map, Value, json};

use super::json::Line;
use super::percentile::percentile;
use crate::base::ids::Time;
use crate::stack::Stack;
use crate::syscall;
use crate::syscall::decode::json::Text;
use crate::trace::{Hot, Thread, Waker, Why};
use crate::why::{
    Activity, Culprit, Diagnosis, Example, Finding, Hop, Peer, Report, SlowRequest, Verdict,
};

/// Of each name. In an overload every request is slow, and stacks are nine tenths of a line.
const REQUESTS_WITH_STACKS: u64 = 100;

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

fn task(task: &Culprit) -> Value {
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

fn waker(waker: &Waker, verdict: Option<&Verdict>) -> Value {
    match waker {
        Waker::Task(waking) => task(&Culprit {
            thread: waking.thread,
            stack: waking.stack.clone(),
            meanwhile: verdict.and_then(|verdict| verdict.waker.as_ref()?.meanwhile.clone()),
        }),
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
        ("waker", why.waker.as_ref().map(|it| waker(it, verdict))),
        ("first_waker", verdict.and_then(|verdict| verdict.first_waker.as_ref()).map(task)),
        ("ran_instead", why.ran_instead.map(|preemptor| thread(preemptor).into())),
        ("peer", verdict.and_then(|verdict| verdict.peer.as_ref()).map(peer)),
        (
            "lock_holder",
            verdict.and_then(|verdict| verdict.lock_holder).map(|holder| thread(holder).into()),
        ),
        ("cause", verdict.and_then(|verdict| verdict.diagnosis.as_deref()).and_then(cause)),
        ("idle", verdict.and_then(|verdict| verdict.idle).map(|idle| idle.reason().into())),
    ]))
}

fn example(example: &Example) -> Map<String, Value> {
    let mut all = thread(example.thread);
    all.extend(object([
        ("call", example.call.map(|(abi, number)| syscall::name(abi, number).to_string().into())),
        ("file", example.file.as_deref().map(|file| json!(Text(file)))),
        ("peer", example.peer.as_ref().map(peer)),
        ("request", example.request.as_ref().map(|request| json!(Text(request)))),
        ("futex", example.futex.map(|address| format!("{address:#x}").into())),
        ("lock_holder", example.lock_holder.map(|holder| thread(holder).into())),
        ("stack", frames(example.stack.as_deref())),
        ("kernel_stack", frames(example.why.kernel_stack().map(|stack| &**stack))),
    ]));
    all
}

fn chain(hops: &[Hop], has_stacks: bool) -> Value {
    let hop = |hop: &Hop| {
        let span = Example { request: None, ..hop.to_example() };
        let mut all = match has_stacks {
            true => example(&span),
            false => example(&Example { stack: None, why: Why::default(), ..span }),
        };
        all.extend(object([
            ("kind", Some(hop.cause().name().into())),
            ("cause", hop.diagnosis.as_deref().and_then(cause)),
            ("command", hop.command.as_ref().map(|command| json!(Text(command.text.as_bytes())))),
            ("request", hop.request.as_ref().map(|request| json!(Text(request.name.as_bytes())))),
            ("serving", hop.serving.as_ref().map(|name| json!(Text(name.as_bytes())))),
            ("after", hop.example.as_ref().and_then(|it| it.after.as_deref()).and_then(text)),
            ("queued", hop.is_queue.then_some(true.into())),
            ("inferred", hop.is_inferred.then_some(true.into())),
            ("total_ns", Some(hop.total_ns.into())),
        ]));
        Value::from(all)
    };
    hops.iter().map(hop).collect()
}

fn write(kind: &'static str, keys: &Map<String, Value>, out: &mut Vec<u8>) {
    let mut line = Line::new(kind, out);
    for (key, value) in keys {
        line.value(key, value);
    }
    line.end();
}

fn text(text: &str) -> Option<Value> {
    Some(json!(Text(text.as_bytes())))
}

fn cause(diagnosis: &Diagnosis) -> Option<Value> {
    text(diagnosis.cause.row().name)
}

fn number(number: u64) -> Option<Value> {
    Some(number.into())
}

fn flag(is_set: bool) -> Option<Value> {
    is_set.then_some(true.into())
}

pub fn write_request(
    SlowRequest { request, chain: hops, earlier }: &SlowRequest,
    start: Time,
    out: &mut Vec<u8>,
) {
    let mut keys = object([("time_ns", number(request.span.start.since(start)))]);
    keys.extend(thread(request.opened_by));
    keys.extend(object([
        ("direction", text(request.direction.name())),
        ("name", text(&request.name)),
        ("peer", request.peer().as_deref().and_then(text)),
        ("duration_ns", number(request.duration())),
        ("unanswered", flag(request.answered_by.is_none())),
        ("chain", Some(chain(hops, *earlier < REQUESTS_WITH_STACKS))),
    ]));
    write("request", &keys, out);
}

fn write_finding(finding: &Finding, start: Time, out: &mut Vec<u8>) {
    let mut keys = object([
        ("kind", text(finding.cause.name())),
        ("text", text(&finding.text())),
        ("cause", finding.diagnosis().and_then(cause)),
        ("evidence", finding.diagnosis().and_then(|diagnosis| text(&diagnosis.evidence))),
        ("advice", finding.diagnosis().and_then(|diagnosis| text(diagnosis.advice()))),
        ("total_ns", number(finding.total_ns)),
        ("count", number(finding.count)),
    ]);
    keys.extend(example(&finding.example));
    let held_up = finding.held_up.iter().map(
        |held| json!({"name": Text(held.name.as_bytes()), "count": held.count, "total_ns": held.total_ns}),
    );
    keys.extend(object([
        ("longest_ns", finding.longest_ns().map(Value::from)),
        ("time_ns", finding.longest.map(|(time, _)| time.since(start).into())),
        ("tids", Some(json!(finding.threads))),
        ("culprit", finding.culprit.as_ref().map(task)),
        ("cycle", (!finding.cycle.is_empty()).then(|| finding.cycle.iter().map(example).collect())),
        ("round_trips", finding.round_trips().map(Value::from)),
        ("held_up", Some(held_up.collect())),
        ("chain", Some(chain(&[&finding.lead_in[..], &finding.chain].concat(), true))),
        ("other_files", flag(finding.has_other_files)),
        ("other_peers", flag(finding.has_other_peers)),
    ]));
    write("finding", &keys, out);
}

pub fn write_report(report: &Report, out: &mut Vec<u8>) {
    if let Some(verdict) = &report.conclusion {
        let followed = report.peers.iter().map(|peer| Value::from(thread(*peer)));
        let keys = object([
            ("text", text(&verdict.text)),
            ("requests", number(verdict.requests)),
            ("slow_requests", number(verdict.slow_requests)),
            ("explained_ns", number(verdict.explained_ns)),
            ("unexplained_ns", number(verdict.unexplained_ns)),
            ("followed", (!report.peers.is_empty()).then(|| followed.collect())),
        ]);
        write("verdict", &keys, out);
    }
    report.findings.iter().for_each(|finding| write_finding(finding, report.start, out));
    if report.ungrouped_ns != 0 {
        Line::new("ungrouped", out).number("total_ns", report.ungrouped_ns).end();
    }
    for row in &report.requests {
        let rank = |thousandths| percentile(&row.buckets, thousandths, row.max_ns).map(Value::from);
        let keys = object([
            ("direction", text(row.direction.name())),
            ("name", text(&row.name)),
            ("peer", row.peer.as_deref().and_then(text)),
            ("count", number(row.count)),
            ("slow", number(row.slow)),
            ("unanswered", number(row.unanswered).filter(|_| row.unanswered != 0)),
            ("total_ns", number(row.total_ns)),
            ("p50_ns", rank(500)),
            ("p99_ns", rank(990)),
            ("max_ns", number(row.max_ns)),
        ]);
        write("requests", &keys, out);
    }
    for row in &report.budget {
        let keys = object([
            ("what", text(&row.what)),
            ("command", row.command.as_deref().and_then(text)),
            ("count", number(row.count)),
            ("total_ns", number(row.total_ns)),
        ]);
        write("budget", &keys, out);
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
}
