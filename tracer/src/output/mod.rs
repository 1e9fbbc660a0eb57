//! The views: records and events go in, bytes come out.

mod branches;
pub mod dump;
mod json;
mod leader;
mod notices;
mod record;
mod samples;
mod sink;
mod summary;
mod text;

use std::io::Write;

use anyhow::Result;
use branches::HotBranches;
use json::{Json, Line};
pub use leader::{Clock, Precision, Style as LeaderStyle, ThreadPrefix};
pub use notices::Chatter;
use notices::{Notice, Notices};
pub use record::Recorder;
use sink::Sink;
pub use sink::{Destination, Opener, ReaderGone};
pub use summary::SortBy;
use summary::Summary;
pub use text::Style as TextStyle;
use text::Text;

use crate::decode;
use crate::event::BranchKind;
use crate::perf::{Record, Streams};
use crate::sys::process::Inheritance;
use crate::trace::{Event, Observer};

pub struct Config {
    pub destination: Destination,
    pub opener: Opener,
    pub format: Format,
    /// Each call, signal and exit has a line.
    pub has_lines: bool,
    pub summary: Option<SortBy>,
    pub branches: Option<BranchKind>,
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
    branches: Option<HotBranches>,
    notices: Notices,
}

impl Config {
    pub fn open_sink(&self, inheritance: Inheritance) -> Result<Sink> {
        Sink::open(self.destination.clone(), self.opener.clone(), inheritance)
    }
}

impl Output {
    pub fn new(config: Config, sink: Sink) -> Self {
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
            branches: config.branches.map(HotBranches::new),
            notices: Notices::new(config.chatter),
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
        !matches!(self.lines, Lines::None)
            && matches!(self.sink.destination(), StandardError | Command(_))
    }

    pub fn close(self) -> Result<()> {
        self.sink.close()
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
            // The trace goes on even if no one hears this.
            let _ = std::io::stderr().write_all(line.as_bytes());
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

    fn summarise(&mut self, event: &Event<'_>) -> Result<()> {
        match (&mut self.summary, event, &self.lines) {
            (Some(summary), Event::Call(call), _) => summary.count(call),
            (Some(summary), Event::Closing(_), Lines::Json(_)) => {
                summary.write_json(&mut self.sink.buffer)
            }
            (Some(summary), Event::Closing(_), _) => summary.write_text(&mut self.sink.buffer)?,
            _ => {}
        }
        Ok(())
    }
}

impl Observer for Output {
    fn observe(&mut self, event: &Event<'_>) -> Result<()> {
        if let Lines::Text(text) = &mut self.lines {
            text.show(event, &mut self.sink)?;
        }
        self.summarise(event)?;
        self.rank_branches(event)?;
        for notice in self.notices.about(event) {
            self.tell(&notice)?;
        }
        // After the warnings, because `end` is the last line.
        if let Lines::Json(json) = &mut self.lines {
            json.show(event, &mut self.sink)?;
        }
        if let Event::Tick(_) = event { self.sink.flush() } else { self.sink.flush_if_full() }
    }
}
