//! All that goes to standard error or `-o`: the lines, the tables, the findings and the notices.

use std::io::Write;

use anyhow::Result;

use super::json::{Json, Line};
use super::notices::{Notice, Notices};
use super::sink::{Destination, Sink};
use super::tables::Tables;
use super::text::Text;
use super::{Config, Format, dump, why_json, why_text};
use crate::base::human::Nanos;
use crate::format::perf::{Record, Streams};
use crate::syscall::selection::Explain;
use crate::trace::Event;
use crate::why::{Report, Verdict};

enum Form {
    Text(Box<Text>),
    /// Text with summaries only.
    None,
    Json(Box<Json>),
    Dump,
}

pub struct Lines {
    sink: Sink,
    form: Form,
    tables: Tables,
    notices: Notices,
    explain: Option<Explain>,
    shows_idle: bool,
    is_narrowed: bool,
    /// While `--top` has the screen, what is to be said on standard error afterwards.
    held: Option<Vec<u8>>,
}

impl Lines {
    pub fn new(config: &Config, sink: Sink) -> Self {
        let decoding = config.decoding.clone();
        let form = match &config.format {
            Format::Text(style) if config.has_lines => {
                Form::Text(Text::new(style.clone(), decoding).into())
            }
            Format::Text(_) => Form::None,
            Format::Json => Form::Json(Json::new(decoding, config.has_lines).into()),
            Format::Dump => Form::Dump,
        };
        Self {
            sink,
            form,
            tables: Tables::new(config),
            notices: Notices::new(config.chatter, config.loss_remedy),
            explain: config.explain.map(|(explain, _)| explain),
            shows_idle: config.shows_idle,
            is_narrowed: config.is_narrowed,
            held: config.top.is_some().then(Vec::new),
        }
    }

    pub fn is_dump(&self) -> bool {
        matches!(self.form, Form::Dump)
    }

    /// Whether anything but notices is to be written.
    pub fn is_wanted(&self) -> bool {
        !matches!(self.form, Form::None) || self.tables.counts_calls() || self.explain.is_some()
    }

    /// Whether lines may be running over the terminal.
    pub fn is_on_screen(&self) -> bool {
        use Destination::*;
        let has_lines = !matches!(self.form, Form::None);
        self.held.is_some()
            || (has_lines && matches!(self.sink.destination(), StandardError | Command(_)))
    }

    pub fn record(&mut self, record: &Record, streams: &Streams) -> Result<()> {
        if self.is_dump() {
            dump::write(record, streams, &mut self.sink.buffer);
            self.sink.flush_if_full()?;
        }
        Ok(())
    }

    /// There is a report from [`Event::Closing`] on, if there was an analysis.
    #[inline]
    pub fn show(
        &mut self,
        event: &Event<'_>,
        verdict: Option<&Verdict>,
        report: Option<&Report>,
    ) -> Result<()> {
        let is_folded = !self.shows_idle && verdict.is_some_and(|verdict| verdict.idle.is_some());
        match (&mut self.form, event) {
            (Form::Text(text), _) if !is_folded => text.show(event, verdict, &mut self.sink)?,
            (Form::Text(text), Event::Call(call)) => text.fold(call, &mut self.sink)?,
            _ => {}
        }
        self.tables.observe(event);
        if let Event::Closing(_) = event {
            self.write_tables()?;
            report.map_or(Ok(()), |report| self.write_findings(report))?;
        }
        for notice in self.notices.about(event) {
            self.tell(&notice)?;
        }
        // After the warnings, because `end` is the last line.
        if let Form::Json(json) = &mut self.form {
            json.show(event, verdict, &mut self.sink)?;
        }
        if let Some(held) = &mut self.held
            && self.sink.is_to_standard_error()
        {
            held.append(&mut self.sink.buffer);
        }
        if let Event::Tick(_) = event { self.sink.flush() } else { self.sink.flush_if_full() }
    }

    pub fn close(self) -> Result<()> {
        say(&mut None, &self.held.unwrap_or_default());
        self.sink.close()
    }

    /// A notice goes to standard error, and must not break the lines if they go there too.
    fn tell(&mut self, notice: &Notice) -> Result<()> {
        let (Notice::Chatter(text) | Notice::Warning(text)) = notice;
        let is_shared = *self.sink.destination() == Destination::StandardError;
        match &mut self.form {
            Form::Text(lines) if is_shared => lines.interrupt(&mut self.sink),
            Form::Json(_) if matches!(notice, Notice::Warning(_)) => {
                self.sink.select(None)?;
                Line::new("warning", &mut self.sink.buffer).bytes("text", text.as_bytes()).end();
                if is_shared {
                    return Ok(());
                }
            }
            _ => {}
        }
        let line = format!("tracer: {text}\n");
        if is_shared {
            self.sink.buffer.extend(line.as_bytes());
        } else {
            say(&mut self.held, line.as_bytes());
        }
        Ok(())
    }

    fn write_tables(&mut self) -> Result<()> {
        match self.form {
            Form::Json(_) => self.tables.write_json(&mut self.sink.buffer),
            _ => self.tables.write_text(&mut self.sink.buffer)?,
        }
        self.tables.warning().map_or(Ok(()), |text| self.tell(&Notice::Warning(text)))
    }

    /// Findings always print: to standard error too, if the lines go elsewhere as text.
    fn write_findings(&mut self, report: &Report) -> Result<()> {
        if self.tables.counts_calls() {
            let threshold = Nanos(report.threshold_ns);
            let text = format!("the tables count only the calls that took {threshold} or more");
            self.tell(&Notice::Warning(text))?;
        }
        if self.explain == Some(Explain::Stuck) && report.findings.is_empty() {
            return Ok(());
        }
        self.sink.select(None)?;
        if let Form::Json(_) = self.form {
            why_json::write_report(report, &mut self.sink.buffer);
            return Ok(());
        }
        let text = why_text::report(report, self.shows_idle, self.is_narrowed);
        if !matches!(self.form, Form::Dump)
            || *self.sink.destination() == Destination::StandardError
        {
            self.sink.buffer.extend(text.as_bytes());
        }
        if matches!(self.sink.destination(), Destination::File(_) | Destination::Command(_)) {
            say(&mut self.held, text.trim_start().as_bytes());
        }
        Ok(())
    }
}

/// To standard error, now or later. The trace goes on even if no one hears it.
fn say(held: &mut Option<Vec<u8>>, text: &[u8]) {
    match held {
        Some(held) => held.extend(text),
        None => _ = std::io::stderr().write_all(text),
    }
}
