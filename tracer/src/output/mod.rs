//! The views: records and events go in, bytes come out.

mod branches;
mod colour;
pub mod dump;
mod flames;
mod histogram;
mod json;
mod leader;
mod notices;
mod page;
mod perfetto;
mod record;
mod samples;
mod sink;
mod span;
mod summary;
mod text;
mod top;
mod trail;
mod view;
mod why_json;
mod why_text;

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use branches::HotBranches;
pub use flames::Flames;
pub use histogram::HistogramBy;
use histogram::Histograms;
use json::{Json, Line};
pub use leader::{Clock, Precision, Style as LeaderStyle, ThreadPrefix};
pub use notices::Chatter;
use notices::{Notice, Notices};
pub use page::Page;
pub use perfetto::Perfetto;
pub use record::Recorder;
use sink::Sink;
pub use sink::{Destination, Opener, ReaderGone};
pub use summary::SortBy;
use summary::Summary;
pub use text::Style as TextStyle;
use text::Text;
pub use top::{Diversion, Options as TopOptions};
use top::{Screen, Top};
pub use view::FileView;
use view::View;

use crate::analysis::{Analysis, Cause, Report};
use crate::decode;
use crate::event::BranchKind;
use crate::human::Nanos;
use crate::perf::{Record, Streams};
use crate::selection::{Explain, Selection};
use crate::sys::process::Inheritance;
use crate::trace::{Event, Observer};

pub struct Config {
    pub destination: Destination,
    pub opener: Opener,
    pub format: Format,
    /// Each call, signal and exit has a line.
    pub has_lines: bool,
    pub summary: Option<SortBy>,
    pub histogram: Option<HistogramBy>,
    /// With the threshold.
    pub explain: Option<(Explain, Duration)>,
    /// Idle waits have lines of text too.
    pub shows_idle: bool,
    /// Calls are selected by more than their duration.
    pub is_narrowed: bool,
    pub branches: Option<BranchKind>,
    pub file_views: Vec<FileView>,
    pub top: Option<TopOptions>,
    /// For a view that says which calls it has.
    pub selection: Selection,
    pub chatter: Chatter,
    pub decoding: decode::Options,
}

#[derive(Clone, Debug)]
pub enum Format {
    Text(TextStyle),
    Json,
    Dump,
}

enum Lines {
    Text(Box<Text>),
    /// Text with summaries only.
    None,
    Json(Box<Json>),
    Dump,
}

pub struct Output {
    sink: Sink,
    lines: Lines,
    summary: Option<Summary>,
    histograms: Option<Histograms>,
    analysis: Option<(Explain, Analysis)>,
    shows_idle: bool,
    is_narrowed: bool,
    branches: Option<HotBranches>,
    notices: Notices,
    views: Vec<Box<dyn View>>,
    report: Option<Report>,
    /// While `--top` has the screen, what is to be said on standard error afterwards.
    held: Option<Vec<u8>>,
}

/// All that the views write to.
pub struct Opened {
    sink: Sink,
    /// One for each of [`Config::file_views`].
    files: Vec<File>,
    screen: Option<Screen>,
}

impl Config {
    pub fn open(&self, inheritance: Inheritance) -> Result<Opened> {
        let screen = self.top.as_ref().map(|_| Screen::open()).transpose()?;
        let files = self.file_views.iter().map(|view| self.opener.open(&view.path, false));
        let files = files.collect::<Result<_>>()?;
        let sink = Sink::open(self.destination.clone(), self.opener.clone(), inheritance)?;
        Ok(Opened { sink, files, screen })
    }
}

impl Output {
    pub fn new(config: Config, Opened { sink, files, screen }: Opened) -> Self {
        let views = config.file_views.iter().zip(files);
        let mut views: Vec<_> = views.map(|(view, file)| (view.start)(file, &config)).collect();
        let held = screen.is_some().then(Vec::new);
        // Last, because it may wait for the user before it is finished.
        if let Some((options, screen)) = config.top.zip(screen) {
            views.push(Box::new(Top::new(options, config.decoding.clone(), screen)));
        }
        let lines = match config.format {
            Format::Text(style) if config.has_lines => {
                Lines::Text(Text::new(style, config.decoding).into())
            }
            Format::Text(_) => Lines::None,
            Format::Json => Lines::Json(Json::new(config.decoding, config.has_lines).into()),
            Format::Dump => Lines::Dump,
        };
        Self {
            sink,
            lines,
            summary: config.summary.map(Summary::new),
            histograms: config.histogram.map(Histograms::new),
            analysis: config
                .explain
                .map(|(explain, threshold)| (explain, Analysis::new(threshold))),
            shows_idle: config.shows_idle,
            is_narrowed: config.is_narrowed,
            branches: config.branches.map(HotBranches::new),
            notices: Notices::new(config.chatter),
            views,
            report: None,
            held,
        }
    }

    pub fn record(&mut self, record: &Record, streams: &Streams) -> Result<()> {
        if let Lines::Dump = self.lines {
            dump::write(record, streams, &mut self.sink.buffer);
            self.sink.flush_if_full()?;
        }
        Ok(())
    }

    pub fn is_dump(&self) -> bool {
        matches!(self.lines, Lines::Dump)
    }

    /// Whether lines may be running over the terminal.
    pub fn is_on_screen(&self) -> bool {
        use Destination::*;
        let has_lines = !matches!(self.lines, Lines::None);
        self.held.is_some()
            || (has_lines && matches!(self.sink.destination(), StandardError | Command(_)))
    }

    pub fn close(self) -> Result<()> {
        // Each view is finished, also if another one fails.
        let finished = self.views.into_iter().map(|view| view.finish(self.report.as_ref()));
        let finished = finished.fold(Ok(()), Result::and);
        say(&mut None, &self.held.unwrap_or_default());
        finished.and(self.sink.close())
    }

    /// A notice goes to standard error, and must not break the lines if they go there too.
    fn tell(&mut self, notice: &Notice) -> Result<()> {
        let (Notice::Chatter(text) | Notice::Warning(text)) = notice;
        let is_shared = *self.sink.destination() == Destination::StandardError;
        match &mut self.lines {
            Lines::Text(lines) if is_shared => lines.interrupt(&mut self.sink),
            Lines::Json(_) if matches!(notice, Notice::Warning(_)) => {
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

    fn rank_branches(&mut self, event: &Event<'_>) -> Result<()> {
        match (&mut self.branches, event) {
            (Some(branches), Event::Sample(sample)) => branches.count(sample),
            (Some(branches), Event::Closing(_)) => {
                match self.lines {
                    Lines::Json(_) => branches.write_json(&mut self.sink.buffer),
                    _ => branches.write_text(&mut self.sink.buffer)?,
                }
                if let Some(text) = branches.warning() {
                    self.tell(&Notice::Warning(text))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn draw_histograms(&mut self, event: &Event<'_>) -> Result<()> {
        match (&mut self.histograms, event, &self.lines) {
            (Some(histograms), Event::Call(call), _) => histograms.count(call),
            (Some(histograms), Event::Total(total), _) => histograms.add(total),
            (Some(histograms), Event::Closing(_), Lines::Json(_)) => {
                histograms.write_json(&mut self.sink.buffer)
            }
            (Some(histograms), Event::Closing(_), _) => {
                histograms.write_text(&mut self.sink.buffer)?
            }
            _ => {}
        }
        Ok(())
    }

    /// Findings always print: to standard error too, if the lines go elsewhere as text.
    fn conclude(&mut self, end: crate::ids::Time) -> Result<()> {
        let Some((explain, analysis)) = self.analysis.take() else { return Ok(()) };
        let report = analysis.report(end);
        if self.summary.is_some() || self.histograms.is_some() {
            let text = format!(
                "the tables count only the calls that took {} or more",
                Nanos(report.threshold_ns)
            );
            self.tell(&Notice::Warning(text))?;
        }
        let report = self.report.insert(report);
        if explain == Explain::Stuck {
            report.findings.retain(|finding| finding.cause == Cause::Deadlock);
            report.idle.clear();
            if report.findings.is_empty() {
                return Ok(());
            }
        }
        self.sink.select(None)?;
        if let Lines::Json(_) = self.lines {
            why_json::write_report(report, &mut self.sink.buffer);
            return Ok(());
        }
        let text = why_text::report(report, self.shows_idle, self.is_narrowed);
        if !matches!(self.lines, Lines::Dump)
            || *self.sink.destination() == Destination::StandardError
        {
            self.sink.buffer.extend(text.as_bytes());
        }
        if matches!(self.sink.destination(), Destination::File(_) | Destination::Command(_)) {
            say(&mut self.held, text.trim_start().as_bytes());
        }
        Ok(())
    }

    fn summarise(&mut self, event: &Event<'_>) -> Result<()> {
        match (&mut self.summary, event, &self.lines) {
            (Some(summary), Event::Call(call), _) => summary.count(call),
            (Some(summary), Event::Total(total), _) => summary.add(total),
            (Some(summary), Event::Closing(_), Lines::Json(_)) => {
                summary.write_json(&mut self.sink.buffer)
            }
            (Some(summary), Event::Closing(_), _) => summary.write_text(&mut self.sink.buffer)?,
            _ => {}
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

impl Observer for Output {
    fn observe(&mut self, event: &Event<'_>) -> Result<()> {
        let mut verdict = None;
        if let Some((explain, analysis)) = &mut self.analysis {
            verdict = analysis.judge(event);
            if *explain == Explain::Stuck && matches!(event, Event::Gap(_)) {
                return Ok(());
            }
        }
        self.views.iter_mut().try_for_each(|view| view.observe(event, verdict.as_ref()))?;
        let is_folded =
            !self.shows_idle && verdict.as_ref().is_some_and(|verdict| verdict.idle.is_some());
        match (&mut self.lines, event) {
            (Lines::Text(text), _) if !is_folded => {
                text.show(event, verdict.as_ref(), &mut self.sink)?
            }
            (Lines::Text(text), Event::Call(call)) => text.fold(call, &mut self.sink)?,
            _ => {}
        }
        self.summarise(event)?;
        self.draw_histograms(event)?;
        if let Event::Closing(end) = *event {
            self.conclude(end)?;
        }
        self.rank_branches(event)?;
        for notice in self.notices.about(event) {
            self.tell(&notice)?;
        }
        // After the warnings, because `end` is the last line.
        if let Lines::Json(json) = &mut self.lines {
            json.show(event, verdict.as_ref(), &mut self.sink)?;
        }
        if let Some(held) = &mut self.held
            && self.sink.is_to_standard_error()
        {
            held.append(&mut self.sink.buffer);
        }
        if let Event::Tick(_) = event { self.sink.flush() } else { self.sink.flush_if_full() }
    }
}
