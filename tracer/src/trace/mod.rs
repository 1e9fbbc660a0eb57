//! Turns perf records into events: calls with their threads, memory and stacks, in time order.
//!
//! Nothing from here on reads `/proc` or a clock, so the same records always give the same events.

mod event;
mod exec;
mod paths;
mod samples;
mod spaces;
mod threads;
mod timeline;
mod tracker;
mod troubles;

use anyhow::Result;
pub use event::{Call, Comm, Event, Exit, Lost, Origin, Signal, Thread, Timing, Totals};
pub use samples::{Branch, LostSamples, Sample};
use timeline::Timeline;
use tracker::Tracker;

use crate::perf::{Record, Streams};
use crate::stack;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Give each call that something else interrupts an [`Event::Entered`] too.
    pub entries: bool,
    /// Only calls that touch one of these. Empty for all calls.
    pub paths: Vec<Vec<u8>>,
    pub stacks: stack::Options,
}

/// Whatever takes the events.
pub trait Observer {
    fn observe(&mut self, event: &Event<'_>) -> Result<()>;
}

pub struct Trace<'a> {
    streams: &'a Streams,
    timeline: Timeline,
    tracker: Tracker,
}

impl<'a> Trace<'a> {
    pub fn new(streams: &'a Streams, options: Options) -> Self {
        Self { streams, timeline: Timeline::new(options.entries), tracker: Tracker::new(options) }
    }

    pub fn push(&mut self, record: Record, observer: &mut impl Observer) -> Result<()> {
        match self.timeline.push(record, self.streams)? {
            Some(mark) => self.release(mark, observer),
            None => Ok(()),
        }
    }

    pub fn finish(mut self, observer: &mut impl Observer) -> Result<()> {
        self.release(self.timeline.latest(), observer)?;
        self.tracker.finish(self.timeline.latest(), observer)
    }

    fn release(&mut self, mark: crate::ids::Time, observer: &mut impl Observer) -> Result<()> {
        self.timeline.release(mark, |moment| self.tracker.take(moment, self.streams, observer))?;
        observer.observe(&Event::Tick(mark))
    }
}
