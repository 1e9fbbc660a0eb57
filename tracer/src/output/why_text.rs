//! What `--why` adds to the text: a few words under a slow span, and the findings at the end.

use std::fmt::Write;

use super::short_stack::short_stack;
use crate::base::human::Nanos;
use crate::stack::Stack;
use crate::trace::{Activity, Hot, Waker, Why};
use crate::why::{Cause, Example, Finding, Report, Verdict};

const WIDTH: usize = 100;
/// The findings that are spelt out. `--json` has them all.
const FINDINGS: usize = 5;
/// The characters that a stack may take: two lines of the program's, one of the kernel's.
const USER_ROOM: usize = 150;
const KERNEL_ROOM: usize = 78;

fn wrap(text: &str, first: &str, out: &mut String) {
    let rest = " ".repeat(first.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    // Writing to a string cannot fail.
    let _ = writeln!(out, "{}", textwrap::fill(text, options));
}

fn evidence(label: &str, stack: Option<&Stack>, room: usize, out: &mut String) {
    if let Some(stack) = stack.filter(|stack| !stack.frames.is_empty()) {
        wrap(&short_stack(stack, room), &format!("   {label:>11} "), out);
    }
}

/// Where a span's time went, and who had a part in it.
pub fn summary(why: &Why, verdict: &Verdict, is_stuck: bool) -> String {
    let times = &why.times;
    let parts = [
        (times.running, "running"),
        (times.sleeping, "asleep"),
        (times.disk, "in disk wait"),
        (times.runqueue - times.throttled, "waiting for a CPU"),
        (times.throttled, "throttled"),
        (times.stopped, "stopped"),
    ];
    let parts = parts.iter().filter(|(part, _)| *part > times.duration() / 100);
    let parts: Vec<_> = parts.map(|(part, what)| format!("{} {what}", Nanos(*part))).collect();
    let waker = why.waker.as_ref().map(|waker| match waker {
        Waker::Task(task) => format!("woken by {}", task.thread),
        Waker::Timer => "woken by a timer".to_owned(),
        Waker::Irq => "woken by an interrupt".to_owned(),
        Waker::Softirq => "woken by a soft interrupt".to_owned(),
    });
    let waking_thread = why.waking_task().map(|task| task.thread);
    let peer = verdict
        .peer
        .as_ref()
        .and_then(|peer| peer.process)
        .filter(|peer| Some(*peer) != waking_thread);
    let held = if is_stuck { "is held" } else { "was held" };
    let clauses = [
        verdict.idle.map(|idle| format!("idle, {}", idle.reason())),
        Some(parts.join(", ")),
        waker,
        why.first_waker.as_ref().map(|task| format!("which had waited for {}", task.thread)),
        why.ran_instead
            .filter(|_| times.runqueue > times.duration() / 10)
            .map(|preemptor| format!("{preemptor} ran instead")),
        peer.map(|peer| format!("the other end is {peer}")),
        verdict.lock_holder.map(|holder| format!("the lock {held} by {holder}")),
    ];
    clauses.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// The lines under a slow call or a gap.
pub fn explanation(why: &Why, verdict: &Verdict, is_stuck: bool) -> String {
    let mut out = String::new();
    wrap(&summary(why, verdict, is_stuck), "   ", &mut out);
    evidence("kernel:", why.kernel_stack().map(|stack| &**stack), KERNEL_ROOM, &mut out);
    out
}

pub fn brief_stack(stack: &Stack) -> String {
    let mut out = String::new();
    evidence("in:", Some(stack), USER_ROOM, &mut out);
    out
}

fn write_finding(rank: usize, finding: &Finding, out: &mut String) {
    let Example { stack, why, .. } = &finding.example;
    out.push('\n');
    wrap(&finding.text(), &format!("{rank}. "), out);
    if finding.cause == Cause::Deadlock {
        for wait in &finding.cycle {
            evidence(&format!("{} in:", wait.thread.tid), wait.stack.as_deref(), USER_ROOM, out);
        }
        return;
    }
    if finding.cause.lies_in_kernel() {
        evidence("kernel:", why.kernel_stack().map(|stack| &**stack), KERNEL_ROOM, out);
    }
    evidence("in:", stack.as_deref(), USER_ROOM, out);
    if let Some(culprit) = finding.culprit() {
        if let Some(Activity::Computing(Some(Hot { user, .. }))) = &culprit.meanwhile {
            evidence("culprit:", user.as_deref(), USER_ROOM, out);
        }
        evidence("woken from:", culprit.stack.as_deref(), USER_ROOM, out);
    }
}

/// What a report without findings shows. `is_narrowed` says that the selection leaves some slow
/// calls out.
pub fn all_clear(report: &Report, is_narrowed: bool) -> String {
    let (duration, threshold) = (Nanos(report.duration_ns), Nanos(report.threshold_ns));
    let (nothing, call) = match (report.has_lost, is_narrowed) {
        (true, _) => ("Events were lost, and of the rest nothing", "call"),
        (_, true) => ("Nothing that was selected", "such call"),
        _ => ("Nothing", "call"),
    };
    format!(
        "{nothing} was slow in {duration}: no {call} or gap took {threshold} or more, idle waits aside."
    )
}

pub fn report(report: &Report, shows_idle: bool, is_narrowed: bool) -> String {
    let mut out = String::from("\n");
    let heading = if report.findings.is_empty() {
        all_clear(report, is_narrowed)
    } else {
        format!("Why it was slow, in {} of tracing:", Nanos(report.duration_ns))
    };
    wrap(&heading, "", &mut out);
    for (index, finding) in report.findings.iter().take(FINDINGS).enumerate() {
        write_finding(index + 1, finding, &mut out);
    }
    let rest = report.findings.get(FINDINGS..).unwrap_or_default();
    let rest_ns = rest.iter().map(|finding| finding.total_ns).fold(0, u64::saturating_add);
    if rest_ns != 0 {
        let text = format!("Smaller findings take {} in all: --json lists them.", Nanos(rest_ns));
        out.push('\n');
        wrap(&text, "", &mut out);
    }
    if report.ungrouped_ns != 0 {
        let ungrouped = Nanos(report.ungrouped_ns);
        out.push('\n');
        wrap(
            &format!("{ungrouped} more is in no finding: there were too many kinds."),
            "",
            &mut out,
        );
    }
    if !report.idle.is_empty() {
        let reasons = report.idle.iter().map(|waits| {
            format!("{} {} ({}x)", Nanos(waits.total_ns), waits.reason.reason(), waits.count)
        });
        let hint = if shows_idle { "" } else { " --idle shows these." };
        out.push('\n');
        wrap(&format!("{}.{hint}", reasons.collect::<Vec<_>>().join(", ")), "Idle: ", &mut out);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_is_in_no_finding_is_not_said_to_be_in_the_json() {
        let text = report(&Report { ungrouped_ns: 2000, ..Report::default() }, false, false);
        assert!(text.contains("2us more is in no finding") && !text.contains("--json"), "{text}");
    }
}
