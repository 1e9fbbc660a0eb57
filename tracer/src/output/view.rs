//! The views that write a file or a screen of their own, beside the lines or in place of them.

use std::fs::File;
use std::path::PathBuf;

use anyhow::Result;

use super::Config;
use crate::trace::Event;
use crate::why::{Report, Verdict};

pub trait View {
    /// Gets every event, from `Begin` to `End`. Under `--why` and `--stuck`, a call, a stuck call
    /// or a gap comes with its verdict.
    fn observe(&mut self, event: &Event<'_>, verdict: Option<&Verdict>) -> Result<()>;

    /// Comes after `End`, with the findings if there was an analysis.
    fn finish(self: Box<Self>, report: Option<&Report>) -> Result<()>;
}

/// A view that is asked for. Its file is opened before the trace starts, and the view is started
/// on the thread that has the events.
pub struct FileView {
    pub path: PathBuf,
    pub start: fn(File, &Config) -> Box<dyn View>,
}
