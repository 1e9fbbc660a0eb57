//! What `--why` adds to the text: a few words under a slow span, and the findings at the end.

use std::fmt::Write;

use crate::analysis::{Cause, Example, Finding, Report, Verdict};
use crate::human::{Nanos, printable};
use crate::stack::{Frame, Stack};
use crate::trace::{Activity, Hot, Waker, Why};

const WIDTH: usize = 100;
/// The findings that are spelt out. `--json` has them all.
const FINDINGS: usize = 5;
const USER_FRAMES: usize = 8;
const KERNEL_FRAMES: usize = 5;
/// Longer names, as templates have them, are cut.
const NAME_CHARS: usize = 60;

fn wrap(text: &str, first: &str, out: &mut String) {
    let rest = " ".repeat(first.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    // Writing to a string cannot fail.
    let _ = writeln!(out, "{}", textwrap::fill(text, options));
}

fn frame_name(frame: &Frame) -> String {
    let Some(function) = &frame.function else {
        let module =
            frame.module.as_deref().and_then(|path| path.rsplit(|&byte| byte == b'/').next());
        return format!("{}+{:#x}", printable(module.unwrap_or_default()), frame.address);
    };
    let name = function.to_string();
    match name.char_indices().nth(NAME_CHARS) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name,
    }
}

/// The innermost functions on one line. Of a run of frames without names, the first stands for all.
fn trail(stack: &Stack, limit: usize) -> String {
    let runs = stack.frames.chunk_by(|a, b| a.function == b.function && a.module == b.module);
    let mut names: Vec<_> = runs.take(limit + 1).map(|run| frame_name(&run[0])).collect();
    if names.len() > limit || !stack.complete {
        names.truncate(limit);
        names.push("...".to_owned());
    }
    names.join(" < ")
}

fn evidence(label: &str, stack: Option<&Stack>, limit: usize, out: &mut String) {
    if let Some(stack) = stack.filter(|stack| !stack.frames.is_empty()) {
        wrap(&trail(stack, limit), &format!("   {label:>12}  "), out);
    }
}

/// The lines under a slow call or a gap.
pub fn explanation(why: &Why, verdict: &Verdict, is_stuck: bool) -> String {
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
            .map(|rival| format!("{rival} ran instead")),
        peer.map(|peer| format!("the other end is {peer}")),
        verdict.lock_holder.map(|holder| format!("the lock {held} by {holder}")),
    ];
    let mut out = String::new();
    wrap(&clauses.into_iter().flatten().collect::<Vec<_>>().join("; "), "   ", &mut out);
    evidence("kernel:", why.kernel_stack().map(|stack| &**stack), KERNEL_FRAMES, &mut out);
    out
}

pub fn brief_stack(stack: &Stack) -> String {
    let mut out = String::new();
    evidence("in:", Some(stack), USER_FRAMES, &mut out);
    out
}

fn write_finding(rank: usize, finding: &Finding, out: &mut String) {
    let Example { stack, why, .. } = &finding.example;
    out.push('\n');
    wrap(&finding.text(), &format!("{rank}. "), out);
    if finding.cause == Cause::Deadlock {
        for wait in &finding.cycle {
            evidence(&format!("{} in:", wait.thread.tid), wait.stack.as_deref(), USER_FRAMES, out);
        }
        return;
    }
    // Where a thread waits for a CPU, or between retries, says nothing of the kernel.
    if ![Cause::CpuWait, Cause::Throttled, Cause::Lock, Cause::RetryLoop].contains(&finding.cause) {
        evidence("kernel:", why.kernel_stack().map(|stack| &**stack), KERNEL_FRAMES, out);
    }
    evidence("in:", stack.as_deref(), USER_FRAMES, out);
    if let Some(Waker::Task(culprit)) = finding.culprit() {
        if let Some(Activity::Computing(Some(Hot { user, .. }))) = &culprit.meanwhile {
            evidence("culprit ran:", user.as_deref(), USER_FRAMES, out);
        }
        evidence("it woke from:", culprit.stack.as_deref(), USER_FRAMES, out);
    }
}

pub fn report(report: &Report, shows_idle: bool) -> String {
    let (duration, threshold) = (Nanos(report.duration_ns), Nanos(report.threshold_ns));
    let mut out = String::from("\n");
    let heading = if report.findings.is_empty() {
        format!(
            "Nothing was slow in {duration}: no call or gap took {threshold} or more, idle waits aside."
        )
    } else {
        format!("Why it was slow, in {duration} of tracing:")
    };
    wrap(&heading, "", &mut out);
    for (index, finding) in report.findings.iter().take(FINDINGS).enumerate() {
        write_finding(index + 1, finding, &mut out);
    }
    let rest = report.findings.get(FINDINGS..).unwrap_or_default();
    let rest_ns =
        rest.iter().map(|finding| finding.total_ns).fold(report.ungrouped_ns, u64::saturating_add);
    if rest_ns != 0 {
        out.push('\n');
        wrap(
            &format!("Smaller findings take {} in all: --json lists them.", Nanos(rest_ns)),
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
