//! strace's lines.
//!
//! A call that something else interrupts is written in two halves. Its line stays open after the
//! first, and is closed with `<unfinished ...>` only if another line has to come between.

mod interludes;

use std::collections::VecDeque;
use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_ebpf::plan::BYTE_BUDGET;

use super::leader::{self, Leader, Precision, Subject, write_seconds};
use super::sink::{Destination, Sink};
use super::{colour, why_text};
use crate::analysis::Verdict;
use crate::capture::Outcome;
use crate::decode::{self, text::Split};
use crate::human::Nanos;
use crate::ids::{Tid, Time};
use crate::stack::Stack;
use crate::syscall;
use crate::trace::{Call, Event, Signal, Timing, Why};

/// How long a signal waits for the call that it arrived in.
const SIGNAL_PATIENCE_NS: u64 = 20_000_000;

#[derive(Clone, Debug)]
pub struct Style {
    pub leader: leader::Style,
    /// Where the `=` goes, counted from 1 as `-a` does.
    pub column: usize,
    pub durations: Option<Precision>,
    /// Show `+++ exited with N +++`.
    pub exits: bool,
    /// Bit `n - 1` shows a death by signal `n`.
    pub signals: u64,
    /// Of spans that are alike only the first is explained, and its stack takes one line.
    pub is_brief: bool,
    /// In colour, the duration from which a call stands out as slow.
    pub colour_from: Option<std::time::Duration>,
    /// How many of its thread's earlier calls stand before a call.
    pub context: usize,
}

/// A call whose first half has been written.
#[derive(Clone, Copy)]
struct Begun {
    entered: Time,
    /// The length of its line, for as long as that is open.
    open_line: Option<usize>,
}

pub struct Text {
    style: Style,
    decoding: decode::Options,
    leader: Leader,
    threads: usize,
    begun: FxHashMap<Tid, Begun>,
    /// The thread whose line is open, where all threads share one output.
    open: Option<Tid>,
    /// strace sees a signal when the call is over, and so these are shown then.
    waiting_signals: Vec<Signal>,
    scratch: Vec<u8>,
    /// The lines of each thread's last calls that were not shown.
    folded: FxHashMap<Tid, VecDeque<Vec<u8>>>,
}

impl Text {
    pub fn new(style: Style, decoding: decode::Options) -> Self {
        let leader = Leader::new(style.leader.clone(), decoding.time_zone.clone());
        let (begun, waiting_signals, scratch, folded) = Default::default();
        Self {
            style,
            decoding,
            leader,
            threads: 0,
            begun,
            open: None,
            waiting_signals,
            scratch,
            folded,
        }
    }

    pub fn show(
        &mut self,
        event: &Event<'_>,
        verdict: Option<&Verdict>,
        sink: &mut Sink,
    ) -> Result<()> {
        match *event {
            Event::Call(call) => {
                self.context(call, sink)?;
                self.call(call, sink)?;
                self.explain(call.why.as_ref().zip(verdict), call.stack.as_deref(), false, sink);
                if !self.waiting_signals.is_empty() {
                    self.release_signals(sink, |signal| signal.thread.tid == call.thread.tid)?;
                }
            }
            Event::Entered(call) => self.entry(call, sink)?,
            Event::Stuck { call, is_first: true, .. } => {
                self.start_line(self.subject(call, call.entered), sink)?;
                let split = write_call(call, &self.decoding, &mut sink.buffer);
                sink.buffer.truncate(split);
                writeln!(
                    sink.buffer,
                    " <stuck for at least {} ...>",
                    Nanos(call.exited.since(call.entered))
                )?;
                self.paint(colour::SLOW, split + 1, &mut sink.buffer);
                self.explain(call.why.as_ref().zip(verdict), call.stack.as_deref(), true, sink);
            }
            Event::Gap(gap) => {
                self.start_line(
                    Subject {
                        tid: gap.thread.tid,
                        time: gap.since,
                        number: None,
                        instruction: None,
                    },
                    sink,
                )?;
                let start = sink.buffer.len();
                let so_far = if gap.unfinished { " so far" } else { "" };
                writeln!(
                    sink.buffer,
                    "--- gap of {} between calls{so_far} ---",
                    Nanos(gap.until.since(gap.since))
                )?;
                self.paint(colour::SLOW, start, &mut sink.buffer);
                let stack = gap.why.hot.as_ref().and_then(|hot| hot.user.as_deref());
                self.explain(Some(&gap.why).zip(verdict), stack, false, sink);
            }
            Event::Begin(time, run) => {
                self.leader.set_wall_clock(time, run.wall_clock_ns.unwrap_or(0))
            }
            Event::Started(..) => self.threads += 1,
            Event::Renumbered { old, thread } => {
                self.folded.remove(&old);
                if let Some(begun) = self.begun.remove(&old) {
                    self.begun.insert(thread.tid, Begun { open_line: None, ..begun });
                }
            }
            Event::Signal(signal)
                if signal.on_sending && self.begun.contains_key(&signal.thread.tid) =>
            {
                self.waiting_signals.push(*signal);
            }
            Event::Signal(signal) => self.signal(signal, sink)?,
            Event::Sample(sample) => {
                let tid = sample.thread.unwrap_or_default().tid;
                let instruction = sample.instruction.as_ref().map(|site| site.address);
                self.start_line(
                    Subject { tid, time: sample.time, number: None, instruction },
                    sink,
                )?;
                super::samples::write_text(sample, &mut sink.buffer)?;
            }
            Event::LostSamples(lost) => {
                sink.select(None)?;
                self.interrupt(sink);
                let start = sink.buffer.len();
                writeln!(sink.buffer, "+++ lost {} samples of {} +++", lost.samples, lost.event)?;
                self.paint(colour::LOSS, start, &mut sink.buffer);
            }
            Event::Exit(exit) => self.exit(&exit, sink)?,
            Event::Vanished(thread) => {
                self.folded.remove(&thread.tid);
                self.abandon(thread.tid, b" <unfinished ...>\n", sink)?;
                self.threads = self.threads.saturating_sub(1);
            }
            Event::Lost(lost) => self.lost(lost, sink)?,
            Event::Tick(now) => {
                self.release_signals(sink, |signal| now.since(signal.time) > SIGNAL_PATIENCE_NS)?;
            }
            Event::Detached(thread) => {
                self.release_signals(sink, |_| true)?;
                self.abandon(thread.tid, b" <detached ...>\n", sink)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes an idle wait that is not shown. It is context for its thread's next call, as are its own.
    pub fn fold(&mut self, call: &Call<'_>, sink: &mut Sink) -> Result<()> {
        for hidden in call
            .context
            .iter()
            .chain([call])
            .filter(|_| self.style.context != 0)
            .collect::<Vec<_>>()
        {
            sink.select(Some(call.thread.tid))?;
            let start = sink.buffer.len();
            self.call(hidden, sink)?;
            let lines = self.folded.entry(call.thread.tid).or_default();
            lines.push_back(sink.buffer.split_off(start));
            lines.drain(..lines.len().saturating_sub(self.style.context));
        }
        Ok(())
    }

    fn context(&mut self, call: &Call<'_>, sink: &mut Sink) -> Result<()> {
        if self.style.context != 0
            && let Some(lines) = self.folded.remove(&call.thread.tid)
        {
            let excess = (lines.len() + call.context.len()).saturating_sub(self.style.context);
            sink.select(Some(call.thread.tid))?;
            sink.buffer.extend(lines.into_iter().skip(excess).flatten());
        }
        call.context.iter().try_for_each(|earlier| self.call(earlier, sink))
    }

    /// Ends the open line, because something else is to be written.
    #[inline]
    pub fn interrupt(&mut self, sink: &mut Sink) {
        if let Some(tid) = self.open.take() {
            sink.buffer.extend(b" <unfinished ...>\n");
            self.begun.entry(tid).and_modify(|begun| begun.open_line = None);
        }
    }

    #[inline]
    fn paint(&self, style: anstyle::Style, start: usize, out: &mut Vec<u8>) {
        if self.style.colour_from.is_some() {
            colour::paint(style, start, out);
        }
    }

    /// Gives up on the second half of a thread's call.
    fn abandon(&mut self, tid: Tid, ending: &[u8], sink: &mut Sink) -> Result<()> {
        if let Some(Begun { open_line: Some(_), .. }) = self.begun.remove(&tid) {
            sink.select(Some(tid))?;
            sink.buffer.extend(ending);
            self.open = None;
        }
        Ok(())
    }

    /// Returns where the line starts in the sink's buffer.
    fn start_line(&mut self, subject: Subject, sink: &mut Sink) -> Result<usize> {
        sink.select(Some(subject.tid))?;
        self.interrupt(sink);
        if !self.begun.is_empty()
            && let Some(begun) = self.begun.get_mut(&subject.tid)
            && begun.open_line.take().is_some()
        {
            sink.buffer.extend(b" <unfinished ...>\n");
        }
        let start = sink.buffer.len();
        self.leader.write(subject, self.threads > 1, &mut sink.buffer);
        Ok(start)
    }

    fn subject(&self, call: &Call<'_>, time: Time) -> Subject {
        let memory = &call.invocation.memory;
        let instruction = self.leader.shows_instructions().then(|| memory.instruction()).flatten();
        Subject { tid: call.thread.tid, time, number: Some(call.invocation.number), instruction }
    }

    fn entry(&mut self, call: &Call<'_>, sink: &mut Sink) -> Result<()> {
        let start = self.start_line(self.subject(call, call.entered), sink)?;
        let split = write_call(call, &self.decoding, &mut sink.buffer);
        sink.buffer.truncate(split);
        let (tid, open_line) = (call.thread.tid, Some(split - start));
        self.begun.insert(tid, Begun { entered: call.entered, open_line });
        self.open = (!matches!(sink.destination(), Destination::FilePerThread(_))).then_some(tid);
        Ok(())
    }

    fn call(&mut self, call: &Call<'_>, sink: &mut Sink) -> Result<()> {
        let tid = call.thread.tid;
        let begun = if self.begun.is_empty() { None } else { self.begun.get(&tid).copied() };
        let width = match begun {
            Some(Begun { entered, open_line }) if entered == call.entered => {
                self.begun.remove(&tid);
                self.second_half(call, open_line, sink)?
            }
            _ => {
                // The end of the call that was begun is among those lost.
                if begun.is_some() {
                    self.abandon(tid, b" <unfinished ...>\n", sink)?;
                }
                let start = self.start_line(self.subject(call, call.entered), sink)?;
                write_call(call, &self.decoding, &mut sink.buffer);
                sink.buffer.len() - start
            }
        };
        let out = &mut sink.buffer;
        out.resize(out.len() + self.style.column.saturating_sub(width).max(1), b' ');
        out.extend(b"= ");
        let mut start = out.len();
        decode::text::result(&call.invocation, &self.decoding, out);
        if self.style.colour_from.is_some() && call.invocation.outcome.errno().is_some() {
            colour::paint(colour::ERROR, start, out);
            start = out.len() + 1;
        }
        if call.cut {
            write!(out, " /* cut at {} KiB */", BYTE_BUDGET >> 10)?;
        }
        if let Some(precision) = self.style.durations
            && call.invocation.outcome != Outcome::Never
        {
            out.extend(b" <");
            match call.duration() {
                Some(duration) => write_seconds(duration, 0, precision, out),
                None if call.why.is_some() => {
                    write!(out, "at least {}", Nanos(call.exited.since(call.entered)))?
                }
                None => out.extend(b"unavailable"),
            }
            out.push(b'>');
        }
        if let Some(slow) = self.style.colour_from
            && call.timing != Timing::Unknown
            && u128::from(call.exited.since(call.entered)) >= slow.as_nanos()
            && start < out.len()
        {
            colour::paint(colour::SLOW, start, out);
        }
        out.push(b'\n');
        decode::text::data_dump(&call.invocation, &self.decoding, out);
        if call.stack_lost {
            out.extend(b" > (stack lost: the ring was full)\n");
        }
        Ok(())
    }

    /// Writes what stands under a line.
    fn explain(
        &self,
        why: Option<(&Why, &Verdict)>,
        stack: Option<&Stack>,
        is_stuck: bool,
        sink: &mut Sink,
    ) {
        let is_repeat = why
            .is_some_and(|(_, verdict)| !verdict.is_novel && verdict.idle.is_none() && !is_stuck);
        if is_repeat && self.style.is_brief {
            return;
        }
        if let Some((why, verdict)) = why {
            sink.buffer.extend(why_text::explanation(why, verdict, is_stuck).as_bytes());
        }
        match stack {
            Some(stack) if self.style.is_brief => {
                sink.buffer.extend(why_text::brief_stack(stack).as_bytes())
            }
            Some(stack) => stack.write_text(&mut sink.buffer),
            None => {}
        }
    }

    /// Returns the length of the line so far.
    fn second_half(
        &mut self,
        call: &Call<'_>,
        open_line: Option<usize>,
        sink: &mut Sink,
    ) -> Result<usize> {
        let start = if open_line.is_some() {
            sink.select(Some(call.thread.tid))?;
            self.open = None;
            sink.buffer.len()
        } else {
            let start = self.start_line(self.subject(call, call.exited), sink)?;
            let name = syscall::name(call.invocation.abi, call.invocation.number);
            write!(sink.buffer, "<... {name} resumed>")?;
            start
        };
        self.scratch.clear();
        let split = write_call(call, &self.decoding, &mut self.scratch);
        sink.buffer.extend(&self.scratch[split..]);
        Ok(open_line.unwrap_or(0) + sink.buffer.len() - start)
    }
}

/// Writes `name(arguments)`, and returns where in `out` its first half ends.
pub(super) fn write_call(call: &Call<'_>, decoding: &decode::Options, out: &mut Vec<u8>) -> usize {
    if !call.has_args {
        // Writing to a vector cannot fail.
        let _ = write!(out, "{}(...)", syscall::name(call.invocation.abi, call.invocation.number));
        return out.len() - 1;
    }
    let Split(mut split) = decode::text::call(&call.invocation, decoding, out);
    let invocation = &call.invocation;
    if syscall::lookup(invocation.abi, invocation.number)
        .is_some_and(|row| row.name == "restart_syscall")
    {
        let resumed = call.resumes.map(|(abi, number)| syscall::name(abi, number).to_string());
        out.truncate(split);
        // Writing to a vector cannot fail.
        let _ = write!(
            out,
            "<... resuming interrupted {} ...>",
            resumed.as_deref().unwrap_or("system call")
        );
        split = out.len();
        out.push(b')');
    } else if invocation.outcome == Outcome::Never && &out[split..] != b")" {
        out.truncate(split);
        out.extend(b" <unfinished ...>)");
    }
    split
}
