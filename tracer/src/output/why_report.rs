//! The closing screen of `--why`: the verdict, the findings, and the requests or the command's budget.

use std::fmt::Write;

use super::percentile::percentile;
use super::short_stack::outer_stack;
use super::why_text::{KERNEL_ROOM, USER_ROOM, WIDTH, evidence, labelled, wrap};
use crate::base::human::{Nanos, abridged, shortened};
use crate::base::ids::Time;
use crate::why::{BudgetRow, Cause, Direction, Finding, Report, RequestTotal, percent};

/// What is spelt out. `--json` has all.
const FINDINGS: usize = 5;
const REQUEST_ROWS: usize = 6;
const BUDGET_ROWS: usize = 12;
const PEERS: usize = 6;
/// The columns of figures beside a request's name, and beside a command.
const REQUEST_FIGURES: usize = 33;
const BUDGET_FIGURES: usize = 24;

/// `clock` gives a time of day, if the lines have one.
pub fn text(report: &Report, shows_idle: bool, clock: &dyn Fn(Time) -> Option<String>) -> String {
    let mut out = String::new();
    if let Some(conclusion) = &report.conclusion {
        paragraph(&conclusion.text, "", &mut out);
    }
    for (index, finding) in report.findings.iter().take(FINDINGS).enumerate() {
        write_finding(index + 1, finding, clock, &mut out);
    }
    let rest = report.findings.get(FINDINGS..).unwrap_or_default();
    let rest_ns = rest.iter().map(|finding| finding.total_ns).fold(0, u64::saturating_add);
    if rest_ns != 0 {
        let text = format!("Smaller findings take {} in all: --json lists them.", Nanos(rest_ns));
        paragraph(&text, "", &mut out);
    }
    if report.ungrouped_ns != 0 {
        let ungrouped = Nanos(report.ungrouped_ns);
        paragraph(
            &format!("{ungrouped} more is in no finding: there were too many kinds."),
            "",
            &mut out,
        );
    }
    let was_slow =
        report.conclusion.iter().any(|it| (it.explained_ns, it.unexplained_ns) != (0, 0));
    if report.lost_wakes != 0 && was_slow {
        let text = match report.lost_wakes {
            1 => {
                "The wake-up from 1 wait was not seen, so its waker or its kernel stack is missing."
                    .into()
            }
            count => format!(
                "The wake-ups from {count} waits were not seen, so their wakers or kernel stacks are missing."
            ),
        };
        paragraph(&text, "", &mut out);
    }
    write_budget(&report.budget, &mut out);
    for direction in [Direction::Served, Direction::Sent] {
        let rows = report.requests.iter().filter(|row| row.direction == direction);
        write_requests(direction, &Vec::from_iter(rows), &mut out);
    }
    if !report.peers.is_empty() {
        let mut names = Vec::from_iter(report.peers.iter().take(PEERS).map(ToString::to_string));
        if report.peers.len() > PEERS {
            names.push(format!("{} more", report.peers.len() - PEERS));
        }
        paragraph(
            &format!("{}. --no-peers leaves them alone.", names.join(", ")),
            "Also traced: ",
            &mut out,
        );
    }
    if !report.idle.is_empty() {
        let reasons = report.idle.iter().map(|waits| {
            format!("{} {} ({}x)", Nanos(waits.total_ns), waits.reason.reason(), waits.count)
        });
        let hint = if shows_idle { "" } else { " --idle shows these." };
        paragraph(&format!("{}.{hint}", Vec::from_iter(reasons).join(", ")), "Idle: ", &mut out);
    }
    out
}

/// The verdict and the first findings of one window of `--every`, in a trace that began at `origin`.
pub fn window(report: &Report, origin: Time, clock: &dyn Fn(Time) -> Option<String>) -> String {
    let elapsed = |time: Time| format!("{:.2}s", time.since(origin) as f64 / 1e9);
    let [start, end] =
        [report.start, report.end].map(|it| clock(it).unwrap_or_else(|| elapsed(it)));
    let mut out = String::new();
    if let Some(conclusion) = &report.conclusion {
        paragraph(&format!("From {start} to {end}: {}", conclusion.text), "", &mut out);
    }
    for (index, finding) in report.findings.iter().take(FINDINGS).enumerate() {
        write_finding(index + 1, finding, clock, &mut out);
    }
    out
}

fn paragraph(text: &str, heading: &str, out: &mut String) {
    out.push('\n');
    wrap(text, heading, out);
}

fn write_finding(
    rank: usize,
    finding: &Finding,
    clock: &dyn Fn(Time) -> Option<String>,
    out: &mut String,
) {
    let mut headline = finding.headline();
    if let Some(time) = finding.longest.and_then(|(time, _)| clock(time)) {
        headline +=
            &format!(" {} began at {time}.", if finding.count > 1 { "The longest" } else { "It" });
    }
    paragraph(&headline, &format!("{rank}. "), out);
    if finding.cause == Cause::Deadlock {
        for wait in &finding.cycle {
            evidence(&format!("{} in:", wait.thread.tid), wait.stack.as_deref(), USER_ROOM, out);
        }
        return;
    }
    let last = finding.chain.len() - 1;
    for (place, hop) in finding.chain.iter().enumerate() {
        if let Some(text) = finding.hop_text(place) {
            wrap(&text, "   └ ", out);
        }
        // Between the two ends, only the wait that gives the finding its kind is worth a stack.
        if ![0, finding.edge, last].contains(&place) || finding.cause == Cause::ManyCommands {
            continue;
        }
        let example = hop.to_example();
        if place == last && hop.cause().lies_in_kernel() {
            evidence("kernel:", example.why.kernel_stack().map(|stack| &**stack), KERNEL_ROOM, out);
        }
        match finding.hot_spot.as_ref().filter(|_| place == last) {
            Some(spot) => labelled("in:", &outer_stack(&spot.stack, spot.depth, USER_ROOM), out),
            None => evidence("in:", example.stack.as_deref(), USER_ROOM, out),
        }
    }
    if let Some(culprit) = finding.culprit.as_ref().filter(|_| finding.cause != Cause::Reply) {
        evidence("woken from:", culprit.stack.as_deref(), USER_ROOM, out);
    }
    let further = finding.further.as_ref().map(|diagnosis| diagnosis.text());
    further.into_iter().chain(finding.asides()).for_each(|text| wrap(&text, "   ", out));
    if let Some(diagnosis) = finding.diagnosis() {
        labelled("evidence:", &diagnosis.evidence, out);
        labelled("advice:", diagnosis.advice(), out);
    }
}

// Writing to a string cannot fail.

fn write_requests(direction: Direction, rows: &[&RequestTotal], out: &mut String) {
    let shown = &rows[..rows.len().min(REQUEST_ROWS)];
    let room = WIDTH - REQUEST_FIGURES - 3;
    let heading = |peer: &Option<String>| {
        let peer = peer.as_ref().map_or(String::new(), |peer| format!(" to {peer}"));
        shortened(&format!("Requests {}{peer}", direction.name()), room)
    };
    let titles = shown.iter().flat_map(|row| [heading(&row.peer), shortened(&row.name, room)]);
    let width = titles.map(|title| title.chars().count()).max().unwrap_or(0);
    let is_first = |(place, row): &(usize, &&RequestTotal)| {
        shown[..*place].iter().all(|earlier| earlier.peer != row.peer)
    };
    for (_, RequestTotal { peer, .. }) in shown.iter().enumerate().filter(is_first) {
        let title = heading(peer);
        let _ =
            writeln!(out, "\n{title:width$} {:>8} {:>7} {:>7} {:>7}", "count", "p50", "p99", "max");
        for row in shown.iter().filter(|row| row.peer == *peer) {
            let rank =
                |thousandths| Nanos(percentile(&row.buckets, thousandths, row.max_ns).unwrap_or(0));
            let (p50, p99, max) = (rank(500), rank(990), Nanos(row.max_ns));
            let name = shortened(&row.name, room);
            let _ = writeln!(out, "{name:width$} {:>8} {p50:>7} {p99:>7} {max:>7}", row.count);
        }
    }
    if rows.len() > shown.len() {
        let _ =
            writeln!(out, "... and {} more names: --json lists them.", rows.len() - shown.len());
    }
}

fn write_budget(rows: &[BudgetRow], out: &mut String) {
    let sum = |rows: &[BudgetRow]| rows.iter().map(|row| row.total_ns).fold(0, u64::saturating_add);
    let wall = sum(rows);
    if wall == 0 {
        return;
    }
    let _ = writeln!(out, "\n{:>8} {:>5} {:>8}  Where the time went", "time", "share", "runs");
    let mut line = |total: u64, count: u64, what: &str| {
        let share = format!("{}%", percent(total, wall));
        let count = if count == 0 { String::new() } else { count.to_string() };
        let what = shortened(what, WIDTH - BUDGET_FIGURES - 4);
        let _ = writeln!(out, "{:>8} {share:>5} {count:>8}  {what}", Nanos(total));
    };
    let (shown, rest) = rows.split_at(rows.len().min(BUDGET_ROWS));
    for row in shown {
        let what = shortened(&row.what, 40);
        let room = WIDTH - BUDGET_FIGURES - 4 - what.chars().count() - ": ...".len();
        let what = row
            .command
            .as_ref()
            .map_or(what.clone(), |it| format!("{what}: {}", abridged(it, room)));
        line(row.total_ns, row.count, &what);
    }
    if !rest.is_empty() {
        line(sum(rest), 0, &format!("{} more rows: --json lists them", rest.len()));
    }
}
