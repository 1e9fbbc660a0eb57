//! The lines that are not calls: `--- SIG… ---`, and `+++ … +++` for exits and losses.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use anyhow::Result;

use super::Text;
use crate::decode;
use crate::output::colour;
use crate::output::leader::Subject;
use crate::output::sink::Sink;
use crate::trace::{Exit, Lost, Signal};

impl Text {
    pub(super) fn release_signals(
        &mut self,
        sink: &mut Sink,
        is_due: impl Fn(&Signal) -> bool,
    ) -> Result<()> {
        let due: Vec<_> = self.waiting_signals.extract_if(.., |signal| is_due(signal)).collect();
        due.iter().try_for_each(|signal| self.signal(signal, sink))
    }

    pub(super) fn signal(&mut self, signal: &Signal, sink: &mut Sink) -> Result<()> {
        let subject =
            Subject { tid: signal.thread.tid, time: signal.time, number: None, instruction: None };
        let name = decode::text::signal_name(signal.number());
        self.start_line(subject, sink)?;
        let start = sink.buffer.len();
        write!(sink.buffer, "--- {name} ")?;
        decode::text::signal_info(&signal.info, &self.decoding, &mut sink.buffer);
        sink.buffer.extend(b" ---\n");
        self.paint(colour::LIFE, start, &mut sink.buffer);
        if signal.stops {
            self.start_line(subject, sink)?;
            let start = sink.buffer.len();
            writeln!(sink.buffer, "--- stopped by {name} ---")?;
            self.paint(colour::LIFE, start, &mut sink.buffer);
        }
        Ok(())
    }

    pub(super) fn exit(&mut self, exit: &Exit, sink: &mut Sink) -> Result<()> {
        let tid = exit.thread.tid;
        self.folded.remove(&tid);
        self.release_signals(sink, |signal| signal.thread.tid == tid)?;
        self.abandon(tid, b" <unfinished ...>\n", sink)?;
        let what = match (exit.superseded_by, exit.status.signal()) {
            (Some(successor), _) => Some(format!("superseded by execve in pid {successor}")),
            (None, Some(signal)) => {
                (self.style.signals >> ((signal - 1) % 64) & 1 != 0).then(|| {
                    let core = if exit.status.core_dumped() { " (core dumped)" } else { "" };
                    format!("killed by {}{core}", decode::text::signal_name(signal as u32))
                })
            }
            (None, None) => {
                self.style.exits.then(|| format!("exited with {}", exit.status.code().unwrap_or(0)))
            }
        };
        if let Some(what) = what {
            self.start_line(
                Subject { tid, time: exit.time, number: None, instruction: None },
                sink,
            )?;
            let start = sink.buffer.len();
            writeln!(sink.buffer, "+++ {what} +++")?;
            self.paint(colour::LIFE, start, &mut sink.buffer);
        }
        self.threads = self.threads.saturating_sub(1);
        Ok(())
    }

    pub(super) fn lost(&mut self, Lost { calls, others, .. }: Lost, sink: &mut Sink) -> Result<()> {
        sink.select(None)?;
        self.interrupt(sink);
        for (count, what) in [(calls, "calls"), (others, "other events")] {
            if count != 0 {
                let start = sink.buffer.len();
                writeln!(sink.buffer, "+++ lost {count} {what} +++")?;
                self.paint(colour::LOSS, start, &mut sink.buffer);
            }
        }
        Ok(())
    }
}
