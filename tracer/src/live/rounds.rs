//! Moves records from the rings to the queue, and says up to when they are complete.
//!
//! A round reports the calls in progress, flushes every CPU's batch, drains every ring and sends a
//! mark. After that, each call entered before the mark is known, whether it has ended or not.

use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;
use tracer_ebpf::item::kind;
use tracer_ebpf::state::Thread;

use super::queue::Sender;
use super::sweep::{Occasion, Sweep};
use super::wide::Wide;
use super::{Announce, closing, now, sampling, snapshot};
use crate::event::Events;
use crate::ids::{Pid, Tid, Time};
use crate::payload::{self, Note};
use crate::perf::Rings;
use crate::probe::Probe;
use crate::selection::Selection;

/// The most that a program is expected to take from reading the clock to writing its item. One that
/// takes longer is shown late, never dropped.
const SETTLING: Duration = Duration::from_millis(1);
/// A round is due early after this many bytes, which bounds what the sorters hold.
const ROUND_BYTES: usize = 4 << 20;
/// Under lasting overload, `/proc` is read again only this often.
const CENSUS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Rounds {
    pub probe: Probe,
    pub rings: Rings,
    pub events: Events,
    pub queue: Sender,
    sweep: Sweep,
    wide: Option<Wide>,
    /// How many threads had come into a wide trace by the last round.
    joined: u64,
    selection: Selection,
    announce: Announce,
    with_mappings: bool,
    drained_bytes: usize,
    /// A ring was so full that a record about a thread or a mapping may have been lost.
    needs_census: bool,
    last_census: Time,
}

impl Rounds {
    pub fn new(
        probe: Probe,
        rings: Rings,
        events: Events,
        queue: Sender,
        wide: Option<Wide>,
        config: &super::Config,
    ) -> Self {
        let selection = &config.probe.selection;
        Self {
            probe,
            rings,
            events,
            queue,
            wide,
            joined: 0,
            sweep: Sweep::new(selection.calls.clone()),
            selection: selection.clone(),
            announce: config.announce,
            with_mappings: config.probe.mappings,
            drained_bytes: 0,
            needs_census: false,
            last_census: Time(0),
        }
    }

    pub fn note(&self, time: Time, note: &Note) {
        self.queue.send_payload(time, &note.to_payload(time));
    }

    /// Sends what the targets were before they were traced, and the calls that they are in.
    pub fn begin(&mut self, start: Time) -> Result<()> {
        if let Some(text) = self.wide.as_mut().map_or(Ok(None), |it| it.begin(&mut self.probe))? {
            self.note(start, &Note::Warning(text));
        }
        if self.with_mappings {
            snapshot::vdso(&self.queue, start);
        }
        self.census(start)?;
        if self.announce != Announce::Never {
            self.sweep.run(&self.probe, &self.queue, Occasion::Entry, now(), now())?;
        }
        Ok(())
    }

    pub fn has_targets(&self) -> bool {
        self.wide.as_ref().map_or_else(|| self.probe.has_threads(), Wide::exists)
    }

    pub fn drain(&mut self) {
        for cpu in 0..self.probe.cpu_count() {
            let drained = self.rings.drain(cpu);
            self.needs_census |= drained.nearly_full;
            self.drained_bytes += drained.bytes.len();
            self.queue.send(drained.bytes);
        }
    }

    pub fn is_due(&self) -> bool {
        self.drained_bytes >= ROUND_BYTES
    }

    /// Returns whether anyone still wants the records.
    pub fn run(&mut self) -> Result<bool> {
        let began = now();
        let mark = began.before(SETTLING);
        self.review_wide(began)?;
        if self.announce == Announce::Always {
            self.sweep.run(&self.probe, &self.queue, Occasion::Entry, mark, began)?;
        }
        if let Some(stuck) = self.selection.stuck {
            self.sweep.run(
                &self.probe,
                &self.queue,
                Occasion::Stuck,
                began.before(stuck),
                began,
            )?;
        }
        if self.needs_census && began.since(self.last_census) > CENSUS_INTERVAL.as_nanos() as u64 {
            self.census(began)?;
        }
        self.drain();
        self.probe.flush()?;
        let flushed = now();
        self.drain();
        self.events.poll(self.drained_bytes, began, sampling::forward(&self.queue, began))?;
        Ok(self.mark(mark, flushed))
    }

    /// Stops tracing, and sends all that is left.
    pub fn finish(mut self) -> Result<()> {
        if self.announce != Announce::Never {
            self.sweep.run(&self.probe, &self.queue, Occasion::Unfinished, now(), now())?;
        }
        if let Some((stuck, slow)) = self.selection.stuck.zip(self.selection.slow) {
            let (end, threshold) = (now(), stuck.min(slow));
            self.sweep.run(&self.probe, &self.queue, Occasion::End, end.before(threshold), end)?;
            closing::send_unfinished_gaps(&self.probe, &self.queue, end.before(slow), end)?;
        }
        self.events.finish(now(), sampling::forward(&self.queue, now()))?;
        let skipped = self.probe.detach()?;
        self.drain();
        while !self.probe.flush()? {
            self.drain();
        }
        self.drain();
        closing::send_totals(&self.probe, &self.queue, self.selection.explain.is_some(), now())?;
        for text in closing::warnings(&self.probe, &skipped)? {
            self.note(now(), &Note::Warning(text));
        }
        let end = now();
        self.mark(end, end);
        Ok(())
    }

    /// The items are complete up to `mark`, in samples that are complete up to `flushed`.
    fn mark(&mut self, mark: Time, flushed: Time) -> bool {
        let header = payload::header(kind::MARK, Pid(0), Tid(0), mark);
        self.queue.send_payload(flushed, &payload::single(&header, &[]));
        self.drained_bytes = 0;
        self.queue.end_round(flushed)
    }

    /// Leaves out new carriers of the output, and sends the mappings of processes that have come in.
    fn review_wide(&mut self, time: Time) -> Result<()> {
        let Some(wide) = &mut self.wide else { return Ok(()) };
        if let Some(text) = wide.update(&mut self.probe)? {
            self.note(time, &Note::Warning(text));
        }
        let joined = self.probe.shared()?.joined;
        if std::mem::replace(&mut self.joined, joined) == joined || !self.with_mappings {
            return Ok(());
        }
        let mut processes = FxHashSet::default();
        self.probe.for_each_thread(|_, thread| {
            if thread.flags & Thread::JOINED != 0 && processes.insert(thread.pid) {
                self.queue.send(snapshot::mappings(Pid(thread.pid), Tid(thread.tid), time));
            }
        })
    }

    fn census(&mut self, time: Time) -> Result<()> {
        let mut processes = FxHashSet::default();
        self.probe.for_each_thread(|_, thread| {
            let (pid, tid) = (Pid(thread.pid), Tid(thread.tid));
            snapshot::thread(&self.queue, pid, tid, time);
            if self.with_mappings && processes.insert(pid) {
                self.queue.send(snapshot::mappings(pid, tid, time));
            }
        })?;
        self.note(time, &Note::Census);
        (self.needs_census, self.last_census) = (false, time);
        Ok(())
    }
}
