//! The views: records and events go in, bytes come out.

mod branches;
mod colour;
pub mod dump;
mod flames;
mod histogram;
mod json;
mod line_cache;
mod lines;
mod notices;
mod page;
mod percentile;
mod perfetto;
mod prefix;
mod record;
mod samples;
mod short_stack;
mod sink;
mod span;
mod summary;
mod tables;
mod text;
mod top;
mod view;
mod why_json;
mod why_text;

use std::fs::File;
use std::time::Duration;

use anyhow::{Error, Result};
pub use flames::Flames;
pub use histogram::HistogramBy;
use lines::Lines;
pub use notices::{Chatter, LossRemedy};
pub use page::Page;
pub use perfetto::Perfetto;
pub use prefix::{Clock, Precision, Style as PrefixStyle, ThreadPrefix};
pub use record::Recorder;
use sink::Sink;
pub use sink::{Destination, Opener, ReaderGone};
pub use summary::SortBy;
pub use text::Style as TextStyle;
pub use top::{Diversion, Options as TopOptions};
use top::{Screen, Top};
pub use view::FileView;
use view::View;

use crate::base::ids::Time;
use crate::base::sys::process::Inheritance;
use crate::format::perf::BranchKind;
use crate::format::perf::{Record, Streams};
use crate::syscall::decode;
use crate::syscall::selection::{Explain, Selection};
use crate::trace::{Audience, Event, Observer};
use crate::why::{Analysis, Cause, Report};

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
    /// `--event` was given.
    pub samples_events: bool,
    pub file_views: Vec<FileView>,
    pub top: Option<TopOptions>,
    /// For a view that says which calls it has.
    pub selection: Selection,
    pub chatter: Chatter,
    pub loss_remedy: LossRemedy,
    pub decoding: decode::Options,
}

#[derive(Clone, Debug)]
pub enum Format {
    Text(TextStyle),
    Json,
    Dump,
}

pub struct Output {
    lines: Lines,
    lines_have_failed: bool,
    views: Vec<Box<dyn View>>,
    analysis: Option<(Explain, Analysis)>,
    report: Option<Report>,
    failure: Option<Error>,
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
        let lines = Lines::new(&config, sink);
        let views = config.file_views.iter().zip(files);
        let mut views: Vec<_> = views.map(|(view, file)| (view.start)(file, &config)).collect();
        // Last, because it may wait for the user before it is finished.
        if let Some((options, screen)) = config.top.zip(screen) {
            views.push(Box::new(Top::new(options, config.decoding, screen)));
        }
        let analysis = config.explain.map(|(explain, slow)| (explain, Analysis::new(slow)));
        Self { lines, lines_have_failed: false, views, analysis, report: None, failure: None }
    }

    #[inline]
    fn with_lines(
        &mut self,
        write: impl FnOnce(&mut Lines, Option<&Report>) -> Result<()>,
    ) -> Result<()> {
        if !self.lines_have_failed
            && let Err(error) = write(&mut self.lines, self.report.as_ref())
        {
            self.lines_have_failed = true;
            return self.fail(error);
        }
        Ok(())
    }

    /// One output's failure ends the trace only if no other is left. Otherwise it is told at the end.
    #[cold]
    fn fail(&mut self, error: Error) -> Result<()> {
        if self.views.is_empty() && (self.lines_have_failed || !self.lines.is_wanted()) {
            return Err(self.failure.take().unwrap_or(error));
        }
        if !error.is::<ReaderGone>() {
            self.failure.get_or_insert(error);
        }
        Ok(())
    }

    fn conclude(&mut self, end: Time) {
        let Some((explain, analysis)) = self.analysis.take() else { return };
        let report = self.report.insert(analysis.report(end));
        if explain == Explain::Stuck {
            report.findings.retain(|finding| finding.cause == Cause::Deadlock);
            report.idle.clear();
        }
    }
}

impl Audience for Output {
    fn record(&mut self, record: &Record, streams: &Streams) -> Result<()> {
        self.with_lines(|lines, _| lines.record(record, streams))
    }

    fn is_dump(&self) -> bool {
        self.lines.is_dump()
    }

    fn is_on_screen(&self) -> bool {
        self.lines.is_on_screen()
    }

    fn close(self) -> Result<()> {
        let finished = self.views.into_iter().map(|view| view.finish(self.report.as_ref()));
        let finished = finished.fold(self.failure.map_or(Ok(()), Err), Result::and);
        finished.and(self.lines.close())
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
        if let Event::Closing(end) = *event {
            self.conclude(end);
        }
        for index in (0..self.views.len()).rev() {
            if let Err(error) = self.views[index].observe(event, verdict.as_ref()) {
                self.views.remove(index);
                self.fail(error)?;
            }
        }
        self.with_lines(|lines, report| lines.show(event, verdict.as_ref(), report))
    }
}
