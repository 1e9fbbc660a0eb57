//! The verdict on a whole trace, in a sentence or three: what was slow, and how much of it is explained.

use super::cause::Cause;
use super::exchanges::{Direction, RequestTotal};
use super::findings::Focus;
use super::report::{Conclusion, Finding};
use crate::base::human::{Nanos, shortened};

/// From this much of one CPU on, the targets were busy.
const BUSY_SHARE: f64 = 0.2;
/// An idle server's timers take less.
const WORKING_SHARE: f64 = 0.01;
/// Fewer may be its heartbeats.
const SOME_MESSAGES: u64 = 10;
/// So few requests, none of which took so long, are what any machine has.
const RARE_PART: u64 = 100;
const NOTICEABLE_THRESHOLDS: u64 = 3;
const NAME_CHARS: usize = 60;

pub struct Facts<'a> {
    pub focus: Focus,
    pub duration_ns: u64,
    pub threshold_ns: u64,
    pub command: Option<&'a str>,
    pub has_command_ended: bool,
    pub requests: &'a [RequestTotal],
    pub findings: &'a [Finding],
    /// The longest stall that held no request up.
    pub beside: Option<&'a Finding>,
    /// Of the slow work.
    pub slow_ns: u64,
    pub explained_ns: u64,
    /// None if the trace has no samples to tell.
    pub cpu_ns: Option<u64>,
    /// How many the targets are known to have read from sockets, with their operations on files.
    pub messages: u64,
    pub has_lost: bool,
    pub forgotten_requests: u64,
    /// Some slow calls are left out by the selection.
    pub is_narrowed: bool,
}

pub fn conclude(facts: &Facts<'_>) -> Conclusion {
    let direction =
        if facts.focus == Focus::Requests { Direction::Served } else { Direction::Sent };
    let rows = Vec::from_iter(facts.requests.iter().filter(|row| row.direction == direction));
    let requests = rows.iter().map(|row| row.count).sum();
    let slow_requests = rows.iter().map(|row| row.slow).sum();
    let explained_ns = facts.explained_ns.min(facts.slow_ns);
    let unexplained_ns = facts.slow_ns - explained_ns;
    let part = (explained_ns as f64 * 100.0 / facts.slow_ns.max(1) as f64).floor();
    let (duration, threshold) = (Nanos(facts.duration_ns), Nanos(facts.threshold_ns));
    let mut text = match facts.focus {
        Focus::Command(wall) => {
            let command = shortened(facts.command.unwrap_or("the command"), NAME_CHARS);
            let took = if facts.has_command_ended { "took" } else { "had run for" };
            match wall < facts.threshold_ns {
                true => format!("Nothing was slow: `{command}` {took} {}.", Nanos(wall)),
                false => {
                    format!("`{command}` {took} {}, and {part}% of that is explained.", Nanos(wall))
                }
            }
        }
        _ if slow_requests != 0 => {
            let slow = slow_ones(&rows, (slow_requests, requests), direction, duration);
            let is_rare = slow_requests <= requests / RARE_PART
                && rows.iter().all(|row| row.max_ns / NOTICEABLE_THRESHOLDS < facts.threshold_ns);
            match facts.findings.is_empty() && (part >= 50.0 || is_rare) {
                true if is_rare => format!("Nothing stood out{}. {slow}", busy(facts)),
                true => format!("{slow} No one cause held them up for long{}.", busy(facts)),
                false => format!("{slow} {part}% of their time is explained."),
            }
        }
        _ if let Some(first) = facts.findings.first() => {
            let who = if first.cause == Cause::AcceptQueue { "clients" } else { "threads" };
            match requests {
                0 => format!("No request was seen in {duration}, but {who} were held up."),
                _ => format!(
                    "None of {requests} requests took {threshold} in {duration}, but {who} were held up."
                ),
            }
        }
        _ if requests != 0 => {
            let longest = Nanos(rows.iter().map(|row| row.max_ns).max().unwrap_or(0));
            let were = if requests == 1 { "request was" } else { "requests were" };
            format!(
                "Nothing was slow in {duration}: {requests} {were} {}, none in more than {longest}{}.",
                direction.name(),
                busy(facts)
            )
        }
        _ if facts.slow_ns >= facts.threshold_ns.saturating_mul(3) => format!(
            "Nothing stood out in {duration}: no request was seen, and no one cause held a thread up for \
             long ({} in all){}.",
            Nanos(facts.slow_ns),
            busy(facts)
        ),
        _ if facts.is_narrowed => format!(
            "Nothing that was selected was slow in {duration}: no such call or gap stalled, idle waits aside."
        ),
        _ if facts.cpu_ns.is_none() => {
            format!("Nothing was slow in {duration}: no call or gap stalled, idle waits aside.")
        }
        _ if cpus(facts) < WORKING_SHARE && facts.messages >= SOME_MESSAGES => format!(
            "Nothing was slow in {duration}: there was no request and no stall, in at least {} messages and operations.",
            facts.messages
        ),
        _ if cpus(facts) < WORKING_SHARE => format!(
            "No work was seen in {duration}: no request, no stall and hardly any time on a CPU."
        ),
        _ if cpus(facts) < BUSY_SHARE => format!(
            "Nothing was slow in {duration}: there was no request and no stall; it ran for about \
             {:.0}% of the time.",
            cpus(facts) * 100.0
        ),
        _ => format!(
            "Nothing was slow in {duration}: there was no request and no stall{}.",
            busy(facts)
        ),
    };
    if let Some(beside) = facts.beside.filter(|_| facts.findings.is_empty()) {
        text += &format!(" Holding up no request, {}", beside.headline());
    }
    if facts.has_lost {
        text += " Events were lost, so this may not be all.";
    }
    if facts.forgotten_requests != 0 {
        text += &format!(
            " {} requests were not followed: too many were open.",
            facts.forgotten_requests
        );
    }
    Conclusion { text, requests, slow_requests, explained_ns, unexplained_ns }
}

fn cpus(facts: &Facts<'_>) -> f64 {
    facts.cpu_ns.unwrap_or(0) as f64 / facts.duration_ns.max(1) as f64
}

fn busy(facts: &Facts<'_>) -> String {
    let cpus = cpus(facts);
    if cpus < BUSY_SHARE {
        String::new()
    } else {
        format!("; it was busy, on about {cpus:.1} CPUs")
    }
}

fn slow_ones(
    rows: &[&RequestTotal],
    (slow, all): (u64, u64),
    direction: Direction,
    duration: Nanos,
) -> String {
    let sent = if direction == Direction::Sent { " that it sent" } else { "" };
    let were = if slow == 1 { "was" } else { "were" };
    let mut text = format!("{slow} of {all} requests{sent} {were} slow, in {duration}");
    if let Some(most) = rows.iter().max_by_key(|row| row.slow_ns) {
        let name = shortened(&most.name, NAME_CHARS);
        // One that is cut short can only be known to take longer than the others.
        let of_ended = (most.slow_ns - most.cut_ns) / (most.slow - most.cut).max(1);
        let each = Nanos(of_ended.max(most.slow_ns / most.slow.max(1)));
        text += &match most.slow {
            1 if slow == 1 => format!(": {name}, which took {each}"),
            1 => format!(": the slowest was {name}, which took {each}"),
            count if count == slow => format!(": all were {name} ({each} on average)"),
            count => format!(": {count} of them were {name} ({each} on average)"),
        };
    }
    let cut: u64 = rows.iter().map(|row| row.cut).sum();
    match (rows.iter().map(|row| row.unanswered).sum::<u64>() - cut, cut) {
        (0, 0) => text + ".",
        (0, _) => format!("{text}, and {cut} had no reply yet at the end."),
        (dropped, _) => format!("{text}, and {} had no reply.", dropped + cut),
    }
}
