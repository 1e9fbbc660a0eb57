//! The pages: what is behind a row, a call or a finding, and the help. Drawing wraps their lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui::style::Stylize;
use ratatui::text::Line;
use tracer_ebpf::why::bucket_start;

use super::heat::{BANDS, band};
use super::listing::{Listing, title};
use super::model::Period;
use super::stats::Stats;
use crate::base::human::Nanos;
use crate::output::Advice;
use crate::output::why_text;
use crate::stack::{Frame, Stack};
use crate::syscall::decode;
use crate::why::{Activity, Finding, Hop, RequestTotal, doing, folded, in_user_code};

const STACKS: usize = 5;
const BAR: u64 = 40;

const KEYS: [(&str, &str); 15] = [
    ("↑ ↓  k j", "move; also PgUp, PgDn, Home or g, End or G"),
    ("Tab", "go to the next list"),
    ("Enter", "open the stacks and the explanation behind a line"),
    ("s t f  ← →", "group by syscall, thread or file"),
    ("r", "with --why, list the requests by name and peer"),
    ("< >  F6", "sort by another column"),
    ("I", "invert the order"),
    ("/  F4", "filter all the lists; Esc clears the filter"),
    ("w", "switch between the last seconds and the whole trace"),
    ("i", "list idle waits among the slow calls"),
    ("Space  Z", "pause the screen; the trace goes on"),
    ("Ctrl-L", "repaint"),
    ("h ?  F1", "this page"),
    ("q  Esc", "leave a page"),
    ("q  F10", "quit; a command is interrupted"),
];

type Lines = Vec<Line<'static>>;

fn heading(text: String, lines: &mut Lines) {
    lines.extend([Line::default(), Line::from(text).cyan().bold()]);
}

pub fn help(warnings: &[String]) -> Lines {
    let mut lines = Lines::from_iter(warnings.iter().map(|text| Line::from(text.clone()).yellow()));
    heading("Keys".into(), &mut lines);
    lines.extend(KEYS.map(|(keys, what)| Line::from(format!("  {keys:12} {what}"))));
    heading("Marks".into(), &mut lines);
    lines.extend(
        [
            "  >2s          at least that long: it began before the trace",
            "  2s?          its end may be among the lost calls",
            "  !            in the heat map: calls were lost then",
        ]
        .map(Line::from),
    );
    lines
}

pub fn row(name: &str, stats: &Stats, listing: &Listing, advice: &Advice) -> Lines {
    let (total, window) = (Nanos(stats.total_ns), Nanos(listing.window_ns));
    let mut lines = vec![
        Line::from(name.to_owned()).bold(),
        Line::from(format!("{} calls took {total} in {window} of tracing", stats.calls)),
    ];
    for (&errno, count) in &stats.errors {
        let name = decode::errno_name(errno).map_or(format!("error {errno}"), String::from);
        lines.push(Line::from(format!("{count} failed with {name}")).red());
    }
    histogram(&stats.buckets, &mut lines);
    if let Some(slowest) = &stats.slowest {
        heading("The slowest call".into(), &mut lines);
        lines.extend(span(slowest, listing, advice));
    }
    let mut stacks: Vec<_> = stats.stacks.iter().collect();
    stacks.sort_by_key(|(_, _, total_ns)| Reverse(*total_ns));
    for (frames, calls, total_ns) in stacks.into_iter().take(STACKS) {
        stack(
            &format!("At least {calls} calls, of {}, from", Nanos(*total_ns)),
            frames,
            &mut lines,
        );
    }
    lines
}

pub fn requests(row: &RequestTotal, listing: &Listing, advice: &Advice) -> Lines {
    let (title, total, window) = (title(row), Nanos(row.total_ns), Nanos(listing.requests_ns));
    let mut lines = vec![
        Line::from(title.clone()).bold(),
        Line::from(format!(
            "{} requests took {total} in {window} of tracing: {} were slow, and {} had no reply",
            row.count, row.slow, row.unanswered
        )),
    ];
    histogram(&row.buckets, &mut lines);
    if let Some(latest) = listing.slow.iter().find(|span| span.text == title) {
        heading("The latest slow one".into(), &mut lines);
        lines.extend(span(latest, listing, advice));
    }
    lines
}

pub fn finding(finding: &Finding) -> Lines {
    let mut lines = vec![Line::from(finding.headline()).bold()];
    let hops = (1..finding.chain.len()).filter_map(|place| finding.hop_text(place));
    lines.extend(hops.map(|text| Line::from(format!("└ {text}")).yellow()));
    lines.extend(finding.asides().into_iter().map(Line::from));
    if let Some(diagnosis) = finding.diagnosis() {
        lines.push(Line::from(format!("Evidence: {}. {}", diagnosis.evidence, diagnosis.advice())));
    }
    stacks_of(&finding.chain, &mut lines);
    lines
}

/// The cause's first.
fn stacks_of(chain: &[Hop], lines: &mut Lines) {
    for hop in chain.iter().rev() {
        if let Some(frames) = &hop.to_example().stack {
            stack(&format!("The stack of {}", hop.thread), frames, lines);
        }
    }
}

fn histogram(buckets: &BTreeMap<u16, u64>, lines: &mut Lines) {
    let mut counts = [0; BANDS / 2];
    buckets.iter().for_each(|(&bucket, count)| counts[band(bucket_start(bucket)) / 2] += count);
    let tallest = counts.into_iter().max().unwrap_or(0);
    lines.push(Line::default());
    for (power, count) in (2..).zip(counts).filter(|&(_, count)| count != 0) {
        let range = match (Nanos(10u64.pow(power)), Nanos(10u64.pow(power + 1))) {
            (_, to) if power == 2 => format!("under {to}"),
            (from, _) if power == 9 => format!("{from} or more"),
            (from, to) => format!("{from} to {to}"),
        };
        let bar = "■".repeat((count * BAR).div_ceil(tallest) as usize);
        lines.push(Line::from(format!("{range:>15} {count:10} {bar}")));
    }
}

pub fn span(span: &Period, listing: &Listing, advice: &Advice) -> Lines {
    let (length, began) = (Nanos(listing.length(span)), Nanos(span.began));
    let took = if span.is_unfinished { "has taken" } else { "took" };
    let least = if span.is_longer { " at least" } else { "" };
    let mut lines = vec![
        Line::from(span.text.clone()).bold(),
        Line::from(format!(
            "{took}{least} {length} in {}, from {began} into the trace",
            span.thread
        )),
    ];
    if let Some(chain) = &span.chain {
        lines.extend(span.has_failed.then(|| Line::from("It had no reply.").red()));
        for (place, hop) in chain.iter().enumerate() {
            let did = doing(hop, chain.get(place + 1));
            lines.push(Line::from(format!("└ {} {did}{}", hop.thread, in_user_code(hop))).yellow());
        }
        stacks_of(chain, &mut lines);
        return lines;
    }
    if let Some((why, verdict)) = &span.why {
        lines.push(Line::from(why_text::summary(why, verdict, span.is_unfinished)).yellow());
    }
    match &span.stack {
        Some(frames) => stack("Stack", frames, &mut lines),
        None if span.stack_lost => {
            lines.push(Line::from("Its stack was lost: the ring was full.").red())
        }
        None if span.is_unfinished => lines.push(Line::from(advice.for_stack_in_progress()).dim()),
        None => lines.push(Line::from(format!("It has no stack. {}", advice.for_stack())).dim()),
    }
    let Some((why, verdict)) = &span.why else {
        lines.extend(advice.for_explanation().map(|text| Line::from(text).dim()));
        return lines;
    };
    if let Some(waker) = verdict.busy_waker() {
        if let Some(Activity::Computing(Some(hot))) = &waker.meanwhile
            && let Some(frames) = &hot.user
        {
            stack(&format!("Meanwhile {} ran", waker.thread), frames, &mut lines);
        }
        if let Some(frames) = &waker.stack {
            stack(&format!("The wake-up by {} came from", waker.thread), frames, &mut lines);
        }
    }
    if let Some(frames) = why.kernel_stack() {
        stack("In the kernel", frames, &mut lines);
    }
    lines
}

fn stack(title: &str, stack: &Stack, lines: &mut Lines) {
    heading(title.into(), lines);
    lines.extend(folded(&stack.frames).into_iter().map(frame));
    lines.extend(stack.cut.map(|cut| Line::from(format!("  ... cut: {cut}")).dim()));
}

fn frame(frame: &Frame) -> Line<'static> {
    Line::from(vec![format!("  {}", frame.title()).into(), format!("  {}", frame.place()).dim()])
}
