//! The lines that `--why` adds to the JSON: the slow requests, and the report at the end.

mod keys;

pub use keys::WhyKeys;
use keys::{ExampleKeys, HopKeys, TaskKeys, WakerKeys, cause, text};
use std::num::NonZeroU64;

use serde::Serialize;

use super::json::{is_false, write_line};
use super::percentile::percentile;
use crate::base::ids::{Tid, Time};
use crate::syscall::decode::json::Text;
use crate::why::{Finding, Report, SlowRequest};

/// Of each name. In an overload every request is slow, and stacks are nine tenths of a line.
const REQUESTS_WITH_STACKS: u64 = 100;

#[derive(Serialize)]
#[serde(tag = "type", rename = "request")]
struct RequestLine<'a> {
    time_ns: u64,
    #[serde(flatten)]
    thread: TaskKeys,
    direction: &'static str,
    name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<Text<'a>>,
    duration_ns: u64,
    #[serde(skip_serializing_if = "is_false")]
    unanswered: bool,
    chain: Vec<HopKeys<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "verdict")]
struct VerdictLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Window>,
    text: Text<'a>,
    requests: u64,
    slow_requests: u64,
    explained_ns: u64,
    unexplained_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_wakes: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    followed: Vec<TaskKeys>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "finding")]
struct FindingLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Window>,
    kind: &'static str,
    text: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<Text<'a>>,
    total_ns: u64,
    count: u64,
    #[serde(flatten)]
    example: ExampleKeys<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    longest_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    tids: &'a [Tid],
    #[serde(skip_serializing_if = "Option::is_none")]
    culprit: Option<WakerKeys<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cycle: Vec<ExampleKeys<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    round_trips: Option<u64>,
    held_up: Vec<HeldUpKeys<'a>>,
    chain: Vec<HopKeys<'a>>,
    #[serde(skip_serializing_if = "is_false")]
    other_files: bool,
    #[serde(skip_serializing_if = "is_false")]
    other_peers: bool,
}

/// The part of the trace that a line of `--every` is about.
#[derive(Clone, Copy, Serialize)]
struct Window {
    time_ns: u64,
    duration_ns: u64,
}

#[derive(Serialize)]
struct HeldUpKeys<'a> {
    name: Text<'a>,
    count: u64,
    total_ns: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ungrouped")]
struct UngroupedLine {
    total_ns: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "requests")]
struct RequestsLine<'a> {
    direction: &'static str,
    name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<Text<'a>>,
    count: u64,
    slow: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unanswered: Option<u64>,
    total_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    p50_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p99_ns: Option<u64>,
    max_ns: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "budget")]
struct BudgetLine<'a> {
    what: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Text<'a>>,
    count: u64,
    total_ns: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "idle")]
struct IdleLine {
    reason: &'static str,
    total_ns: u64,
    count: u64,
}

pub fn write_request(slow: &SlowRequest, start: Time, out: &mut Vec<u8>) {
    let request = &slow.request;
    let peer = request.peer();
    let has_stacks = slow.earlier < REQUESTS_WITH_STACKS;
    let line = RequestLine {
        time_ns: request.span.start.since(start),
        thread: request.opened_by.into(),
        direction: request.direction.name(),
        name: text(&request.name),
        peer: peer.as_deref().map(text),
        duration_ns: request.duration(),
        unanswered: request.answered_by.is_none(),
        chain: slow.chain.iter().map(|hop| HopKeys::new(hop, has_stacks)).collect(),
    };
    write_line(&line, out);
}

fn write_finding(finding: &Finding, window: Option<Window>, start: Time, out: &mut Vec<u8>) {
    let sentence = finding.text();
    let diagnosis = finding.diagnosis();
    let held_up = finding.held_up.iter().map(|held| HeldUpKeys {
        name: text(&held.name),
        count: held.count,
        total_ns: held.total_ns,
    });
    let hops = finding.lead_in.iter().chain(&finding.chain);
    let line = FindingLine {
        window,
        kind: finding.cause.name(),
        text: text(&sentence),
        cause: diagnosis.map(cause),
        evidence: diagnosis.map(|it| text(&it.evidence)),
        advice: diagnosis.map(|it| text(it.advice())),
        total_ns: finding.total_ns,
        count: finding.count,
        example: ExampleKeys::new(&finding.example),
        longest_ns: finding.longest_ns(),
        time_ns: finding.longest.map(|(time, _)| time.since(start)),
        tids: &finding.threads,
        culprit: finding.culprit.as_ref().map(WakerKeys::of_culprit),
        cycle: finding.cycle.iter().map(ExampleKeys::new).collect(),
        round_trips: finding.round_trips(),
        held_up: held_up.collect(),
        chain: hops.map(|hop| HopKeys::new(hop, true)).collect(),
        other_files: finding.has_other_files,
        other_peers: finding.has_other_peers,
    };
    write_line(&line, out);
}

pub fn write_window(report: &Report, start: Time, out: &mut Vec<u8>) {
    let window =
        Window { time_ns: report.start.since(start), duration_ns: report.end.since(report.start) };
    write_verdict_and_findings(report, Some(window), start, out);
}

fn write_verdict_and_findings(
    report: &Report,
    window: Option<Window>,
    start: Time,
    out: &mut Vec<u8>,
) {
    if let Some(verdict) = &report.conclusion {
        let line = VerdictLine {
            window,
            text: text(&verdict.text),
            requests: verdict.requests,
            slow_requests: verdict.slow_requests,
            explained_ns: verdict.explained_ns,
            unexplained_ns: verdict.unexplained_ns,
            lost_wakes: NonZeroU64::new(report.lost_wakes),
            followed: report.peers.iter().copied().map(TaskKeys::from).collect(),
        };
        write_line(&line, out);
    }
    report.findings.iter().for_each(|finding| write_finding(finding, window, start, out));
}

pub fn write_report(report: &Report, start: Time, out: &mut Vec<u8>) {
    write_verdict_and_findings(report, None, start, out);
    if report.ungrouped_ns != 0 {
        write_line(&UngroupedLine { total_ns: report.ungrouped_ns }, out);
    }
    for row in &report.requests {
        let line = RequestsLine {
            direction: row.direction.name(),
            name: text(&row.name),
            peer: row.peer.as_deref().map(text),
            count: row.count,
            slow: row.slow,
            unanswered: (row.unanswered != 0).then_some(row.unanswered),
            total_ns: row.total_ns,
            p50_ns: percentile(&row.buckets, 500, row.max_ns),
            p99_ns: percentile(&row.buckets, 990, row.max_ns),
            max_ns: row.max_ns,
        };
        write_line(&line, out);
    }
    for row in &report.budget {
        let line = BudgetLine {
            what: text(&row.what),
            command: row.command.as_deref().map(text),
            count: row.count,
            total_ns: row.total_ns,
        };
        write_line(&line, out);
    }
    for waits in &report.idle {
        let reason = waits.reason.reason();
        write_line(&IdleLine { reason, total_ns: waits.total_ns, count: waits.count }, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(report: Report) -> String {
        let mut out = Vec::new();
        write_report(&report, Time(0), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn time_that_is_in_no_finding_has_a_line_if_there_is_any() {
        assert_eq!(
            [0, 2000].map(|ungrouped_ns| lines(Report { ungrouped_ns, ..Report::default() })),
            ["", "{\"type\":\"ungrouped\",\"total_ns\":2000}\n"]
        );
    }

    #[test]
    fn text_can_neither_drive_a_terminal_nor_end_a_script() {
        let mut report = Report::default();
        report.conclusion.get_or_insert_default().text = "</a>\u{9b}".into();
        let line = lines(report);
        assert!(line.starts_with(r#"{"type":"verdict","text":"\u003c/a>\u009b","#), "{line}");
    }
}
