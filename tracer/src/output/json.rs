//! JSON Lines, as `docs/json.md` describes them.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use serde::Serialize;

use super::line_cache::LineCache;
use super::sink::Sink;
use super::why_json;
use crate::base::ids::Time;
use crate::syscall;
use crate::syscall::capture::Outcome;
use crate::syscall::decode;
use crate::trace::{Call, Event, Exit, Gap, Signal, Thread, Timing};
use crate::why::Verdict;

const SCHEMA: u64 = 1;

pub struct Json {
    decoding: decode::Options,
    /// Calls, signals and exits have lines, and not only the start, the end and what is lost.
    with_calls: bool,
    start: Time,
    /// The fields from `name` to `result`.
    invocations: LineCache<Vec<u8>>,
    /// The thread of the last call, and its fields.
    caller: (Option<Thread>, Vec<u8>),
}

/// A line that is being written. Its keys are ours, and need no escaping.
pub struct Line<'a>(&'a mut Vec<u8>);

impl<'a> Line<'a> {
    pub fn new(kind: &str, out: &'a mut Vec<u8>) -> Self {
        out.extend(b"{\"type\":\"");
        out.extend(kind.as_bytes());
        out.push(b'"');
        Self(out)
    }

    /// Fields that are to become a part of lines, in place of what `out` holds.
    fn over(out: &'a mut Vec<u8>) -> Self {
        out.clear();
        Self(out)
    }

    #[inline]
    fn key(&mut self, key: &str) -> &mut Vec<u8> {
        self.0.extend(b",\"");
        self.0.extend(key.as_bytes());
        self.0.extend(b"\":");
        self.0
    }

    #[inline]
    pub fn number(&mut self, key: &str, value: impl itoa::Integer) -> &mut Self {
        self.key(key).extend(itoa::Buffer::new().format(value).as_bytes());
        self
    }

    /// Text of our own.
    pub fn word(&mut self, key: &str, value: impl std::fmt::Display) -> &mut Self {
        // Writing to a vector cannot fail.
        let _ = write!(self.key(key), "\"{value}\"");
        self
    }

    pub fn bytes(&mut self, key: &str, value: &[u8]) -> &mut Self {
        decode::json::bytes(value, self.key(key));
        self
    }

    pub fn value(&mut self, key: &str, value: &impl Serialize) -> &mut Self {
        // Our types have no way to fail either.
        let _ = serde_json::to_writer(self.key(key), value);
        self
    }

    pub fn flag(&mut self, key: &str, is_set: bool) -> &mut Self {
        if is_set { self.value(key, &true) } else { self }
    }

    pub fn thread(&mut self, thread: &Thread) -> &mut Self {
        self.number("pid", thread.pid.0).number("tid", thread.tid.0);
        match thread.comm.as_bytes() {
            [] => self,
            comm => self.bytes("comm", comm),
        }
    }

    fn invocation(&mut self, call: &Call<'_>, decoding: &decode::Options) {
        let invocation = &call.invocation;
        self.word("name", syscall::name(invocation.abi, invocation.number));
        if let Some(abi) = invocation.abi.compat_name() {
            self.word("abi", abi);
        }
        if call.has_args {
            decode::json::args(invocation, decoding, self.key("args"));
        }
        if let Some(errno) = invocation.outcome.errno() {
            match decode::errno_name(errno) {
                Some(name) => self.number("ret", -1).word("errno", name),
                None => self.number("ret", -1).word("errno", errno),
            };
        } else if let Outcome::Returned(result) = invocation.outcome {
            self.number("ret", result);
        }
        let before = self.0.len();
        if !decode::json::result_details(invocation, decoding, self.key("result")) {
            self.0.truncate(before);
        }
    }

    pub fn end(&mut self) {
        self.0.extend(b"}\n");
    }
}

impl Json {
    pub fn new(decoding: decode::Options, with_calls: bool) -> Self {
        let (invocations, caller) = (LineCache::new(), (None, Vec::new()));
        Self { decoding, with_calls, start: Time(0), invocations, caller }
    }

    pub fn show(
        &mut self,
        event: &Event<'_>,
        verdict: Option<&Verdict>,
        sink: &mut Sink,
    ) -> Result<()> {
        let thread = match *event {
            Event::Call(Call { thread, .. })
            | Event::Entered(Call { thread, .. })
            | Event::Stuck { call: Call { thread, .. }, .. }
            | Event::Gap(Gap { thread, .. })
            | Event::Signal(Signal { thread, .. }) => Some(thread.tid),
            Event::Exit(exit) => Some(exit.thread.tid),
            Event::Sample(sample) => Some(sample.thread.unwrap_or_default().tid),
            _ => None,
        };
        if thread.is_some() && !self.with_calls {
            return Ok(());
        }
        sink.select(thread)?;
        let out = &mut sink.buffer;
        match *event {
            Event::Call(call) => {
                for earlier in &call.context {
                    self.call("call", earlier, None, out).flag("context", true).end();
                }
                self.call("call", call, verdict, out).end();
            }
            Event::Entered(call) | Event::Stuck { call, is_first: true, .. } => {
                self.call("stuck", call, verdict, out).end()
            }
            Event::Gap(gap) => {
                let mut line = self.line("gap", gap.since, out);
                line.thread(&gap.thread).number("duration_ns", gap.until.since(gap.since));
                line.flag("unfinished", gap.unfinished)
                    .value("why", &why_json::why(&gap.why, verdict))
                    .end();
            }
            Event::Signal(signal) => self.signal(signal, out),
            Event::Exit(exit) => self.exit(&exit, out),
            Event::Sample(sample) => {
                super::samples::write_json(sample, &mut self.line("sample", sample.time, out));
            }
            Event::LostSamples(lost) => {
                let mut line = self.line("lost", lost.time, out);
                line.number("calls", 0).number("others", 0);
                line.number("samples", lost.samples).value("event", lost.event).end();
            }
            Event::Begin(time, run) => {
                self.start = time;
                let mut line = Line::new("start", out);
                line.number("schema", SCHEMA);
                if let Some(nanoseconds) = run.wall_clock_ns {
                    line.word("wall_clock", jiff::Timestamp::from_nanosecond(nanoseconds.into())?);
                }
                line.end();
            }
            Event::Lost(lost) => {
                let mut line = self.line("lost", lost.time, out);
                line.number("calls", lost.calls).number("others", lost.others).end();
            }
            Event::End(totals) => Line::new("end", out)
                .number("calls", totals.calls)
                .number("lost_calls", totals.lost_calls)
                .number("lost_stacks", totals.lost_stacks)
                .number("lost_others", totals.lost_others)
                .number("samples", totals.samples)
                .number("lost_samples", totals.lost_samples)
                .end(),
            _ => {}
        }
        Ok(())
    }

    fn line<'a>(&self, kind: &str, time: Time, out: &'a mut Vec<u8>) -> Line<'a> {
        let mut line = Line::new(kind, out);
        line.number("time_ns", time.since(self.start));
        line
    }

    fn call<'a>(
        &mut self,
        kind: &str,
        call: &Call<'_>,
        verdict: Option<&Verdict>,
        out: &'a mut Vec<u8>,
    ) -> Line<'a> {
        let invocation = &call.invocation;
        let mut line = self.line(kind, call.entered, out);
        let (thread, fields) = &mut self.caller;
        if thread.replace(call.thread) != Some(call.thread) {
            Line::over(fields).thread(&call.thread);
        }
        line.0.extend(&*fields);
        let write = |fields: &mut _| Line::over(fields).invocation(call, &self.decoding);
        line.0.extend(self.invocations.recall(call, write));
        // Of a call begun before the attach, only an explanation says how long it took at least.
        if call.timing == Timing::Exact
            || invocation.outcome == Outcome::Pending
            || call.why.is_some()
        {
            line.number("duration_ns", call.exited.since(call.entered));
        }
        line.flag("before_attach", call.timing == Timing::BeforeAttach).flag("cut", call.cut);
        if let Some(address) = invocation.memory.instruction() {
            line.word("instruction", format_args!("{address:#x}"));
        }
        if let Some(stack) = &call.stack {
            line.value("stack", &stack.frames).value("stack_complete", &stack.cut.is_none());
        }
        line.flag("stack_lost", call.stack_lost);
        if let Some(why) = &call.why {
            line.value("why", &why_json::why(why, verdict));
        }
        line
    }

    fn signal(&self, signal: &Signal, out: &mut Vec<u8>) {
        let mut line = self.line("signal", signal.time, out);
        line.thread(&signal.thread).word("signal", decode::text::signal_name(signal.number()));
        decode::json::signal_info(&signal.info, &self.decoding, line.key("info"));
        line.flag("stopped", signal.stops).end();
    }

    fn exit(&self, exit: &Exit, out: &mut Vec<u8>) {
        let mut line = self.line("exit", exit.time, out);
        line.thread(&exit.thread);
        match (exit.superseded_by, exit.status.signal()) {
            (Some(successor), _) => line.number("superseded_by", successor.0),
            (None, Some(signal)) => line.word("signal", decode::text::signal_name(signal as u32)),
            (None, None) => line.number("status", exit.status.code().unwrap_or(0)),
        };
        line.flag("core_dumped", exit.status.core_dumped()).end();
    }
}
