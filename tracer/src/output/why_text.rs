//! What `--why` adds to the text: a few words under a slow span or request.

use std::fmt::Write;

use super::short_stack::short_stack;
use crate::base::human::Nanos;
use crate::stack::Stack;
use crate::trace::{Waker, Why};
use crate::why::{Direction, Hop, SlowRequest, Verdict, doing, in_user_code};

pub const WIDTH: usize = 100;
/// The characters that a stack may take: two lines of the program's, one of the kernel's.
pub const USER_ROOM: usize = 150;
pub const KERNEL_ROOM: usize = 78;

pub fn wrap(text: &str, first: &str, out: &mut String) {
    let rest = " ".repeat(first.chars().count());
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    // Writing to a string cannot fail.
    let _ = writeln!(out, "{}", textwrap::fill(text, options));
}

pub fn evidence(label: &str, stack: Option<&Stack>, room: usize, out: &mut String) {
    if let Some(stack) = stack.filter(|stack| !stack.frames.is_empty()) {
        labelled(label, &short_stack(stack, room), out);
    }
}

pub fn labelled(label: &str, text: &str, out: &mut String) {
    wrap(text, &format!("   {label:>11} "), out);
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
    let cause = verdict.diagnosis.as_ref().map(|diagnosis| diagnosis.cause.row().title);
    let clauses = [
        verdict.idle.map(|idle| format!("idle, {}", idle.reason())),
        Some(parts.join(", ")),
        // The times have said so much of a plain wait for a disk or a quota.
        cause.filter(|title| !parts.iter().any(|part| part.ends_with(title))).map(Into::into),
        waker,
        verdict.lacks_wake.then(|| "its wake-up was not seen".into()),
        verdict.first_waker.as_ref().map(|task| format!("which had waited for {}", task.thread)),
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

pub fn request_line(SlowRequest { request, .. }: &SlowRequest) -> String {
    let took = Nanos(request.duration());
    let to = request.peer().filter(|_| request.direction == Direction::Sent && request.is_named);
    let to = to.map_or(String::new(), |peer| format!(" to {peer}"));
    match (request.answered_by, request.direction) {
        (None, direction) => {
            format!("{}{to}, {}: no reply after {took}", request.name, direction.name())
        }
        (_, Direction::Served) => format!("served {} in {took}", request.name),
        (_, Direction::Sent) => format!("sent {}{to}: {took}", request.name),
    }
}

/// The lines under a slow request.
pub fn chain(hops: &[Hop]) -> String {
    let mut out = String::new();
    for (place, hop) in hops.iter().enumerate() {
        let cause = hop
            .known_cause()
            .map(|cause| cause.row())
            .filter(|row| !row.is_general && !row.is_of_runtime);
        let cause = cause.map_or(String::new(), |row| format!(": {}", row.title));
        wrap(
            &format!(
                "{} {}{}{cause}",
                hop.thread,
                doing(hop, hops.get(place + 1)),
                in_user_code(hop)
            ),
            "   └ ",
            &mut out,
        );
    }
    let stack = hops.last().and_then(|last| last.to_example().stack);
    evidence("in:", stack.as_deref(), USER_ROOM, &mut out);
    out
}
