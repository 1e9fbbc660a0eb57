//! Moves records from the rings to the queue, and says up to when they are complete.
//!
//! A round reports the calls in progress, flushes the CPUs' batches, drains every ring and sends a
//! mark. After that, each call entered before the mark is known, whether it has ended or not.

use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;
use tracer_ebpf::state::Thread;

use super::cpus::{Cpus, Hotplug};
use super::pace::Pace;
use super::rings::RingReader;
use super::sweep::{Occasion, Sweep};
use super::{closing, totals};
use crate::base::ids::{Pid, Tid, Time};
use crate::base::procfs;
use crate::format::payload::Note;
use crate::format::perf::Rings;
use crate::source::live::clock::{self, now};
use crate::source::live::config::Config;
use crate::source::live::queue::Sender;
use crate::source::live::snapshot;
use crate::source::live::targets::events;
use crate::source::live::targets::wide::Wide;
use crate::source::probe::Probe;
use crate::source::sampling::Events;
use crate::syscall::selection::{Announce, Selection, Statuses};

/// The most that a program is expected to take from reading the clock to writing its item. One that
/// takes longer is shown late, never dropped.
const SETTLING: Duration = Duration::from_millis(1);
/// The totals of the processes that have ended are collected once in this many rounds.
const ROUNDS_PER_COLLECTION: u64 = 8;
/// Calls that are stuck only after a second or more are looked for once in this many.
const ROUNDS_PER_LATE_SWEEP: u64 = 4;
/// A call is a lead to another process once it has lasted for this many thresholds.
const LEAD_THRESHOLDS: u32 = 3;
/// Among more, leads are looked for only as often as stuck calls.
const FEW_THREADS: usize = 256;

/// After a new program has started, until it has mapped its libraries.
const SHORT_ROUNDS: u32 = 8;

pub struct Rounds {
    pub probe: Probe,
    pub reader: RingReader,
    pub hotplug: Hotplug,
    pub events: Events,
    pub queue: Sender,
    sweep: Sweep,
    leads: Sweep,
    wide: Option<Wide>,
    /// How many threads had come into a wide trace by the last round.
    joined: u64,
    pub selection: Selection,
    /// The processes among them whose mappings have been sent.
    newcomers: FxHashSet<Pid>,
    announce: Announce,
    with_mappings: bool,
    pace: Pace,
    count: u64,
    next_census: Time,
}

/// What is still in the rings once the tracing has stopped. Like any round, it waits for room in the queue.
pub struct LastRound {
    rounds: Rounds,
    skipped: Vec<(&'static str, u64)>,
    stopped: Time,
}

impl LastRound {
    pub fn has_room(&self) -> bool {
        self.rounds.reader.has_room_for_a_round(&self.rounds.queue)
    }

    pub fn run(self) -> Result<()> {
        self.rounds.send_the_rest(&self.skipped, self.stopped)
    }
}

impl Rounds {
    pub fn new(
        probe: Probe,
        rings: Rings,
        events: Events,
        queue: Sender,
        wide: Option<Wide>,
        config: &Config,
    ) -> Self {
        clock::set_offset(probe.clock_offset_ns);
        let selection = &config.probe.selection;
        let is_of_command = config.command.is_some();
        let short_rounds = if is_of_command && selection.stacks.any() { SHORT_ROUNDS } else { 0 };
        let pace = Pace { rings: rings.cpus().count(), short_rounds, threads: 0 };
        Self {
            probe,
            reader: RingReader::new(rings),
            hotplug: Hotplug::new(),
            events,
            queue,
            wide,
            joined: 0,
            newcomers: FxHashSet::default(),
            sweep: Sweep::new(selection.clone(), is_of_command),
            leads: Sweep::new(selection.clone(), is_of_command),
            selection: selection.clone(),
            announce: config.announce,
            with_mappings: config.probe.mappings,
            pace,
            count: 0,
            next_census: Time(0),
        }
    }

    /// Sends what the targets were before they were traced, and the calls that they are in.
    pub fn begin(&mut self, start: Time) -> Result<()> {
        if let Some(text) = self.wide.as_mut().map_or(Ok(None), |it| it.begin(&mut self.probe))? {
            self.queue.note(start, &Note::Warning(text));
        }
        if self.with_mappings {
            snapshot::vdso(&self.queue, start);
        }
        if self.selection.explain.is_some() && !procfs::is_own() {
            let text =
                format!("peers, holders and wakers have no names, since {}", procfs::NOT_OWN);
            self.queue.note(start, &Note::Warning(text));
        }
        self.census(start)?;
        self.queue.note(start, &Note::Census);
        if self.announce != Announce::Never {
            self.sweep(Occasion::Attach, now(), now())?;
        }
        Ok(())
    }

    /// A failure is only a warning.
    pub fn walk_interpreters(&mut self) {
        if let Err(error) = self.probe.walk_interpreters() {
            let text = format!("stacks lack the frames of Python, Ruby and PHP: {error:#}");
            self.queue.note(now(), &Note::Warning(text));
        }
    }

    /// Targets have executed programs. A new one may be an interpreter, which its mappings will tell.
    pub fn review_starts(&mut self) {
        if self.probe.has_new_program() {
            self.pace.short_rounds = SHORT_ROUNDS;
        }
    }

    pub fn has_targets(&self) -> bool {
        self.wide.as_ref().map_or_else(|| self.probe.has_threads(), Wide::exists)
    }

    fn cpus(&mut self) -> Cpus<'_> {
        let Self { hotplug, probe, reader, events, queue, selection, .. } = self;
        Cpus { hotplug, probe, reader, events, queue, selection }
    }

    fn drain(&mut self) {
        self.reader.drain_all(&self.queue);
    }

    pub fn is_due(&self) -> bool {
        self.reader.bytes >= self.pace.bytes()
    }

    /// The time from one round to the next, unless that is due earlier.
    pub fn interval(&self) -> Duration {
        self.pace.interval()
    }

    /// Returns whether anyone still wants the records.
    pub fn run(&mut self) -> Result<bool> {
        let began = now();
        let mark = began.before(SETTLING);
        self.review_wide(began)?;
        self.cpus().review();
        if self.announce == Announce::Always {
            self.sweep(Occasion::Entry, mark, began)?;
            self.pace.threads = self.sweep.threads;
        }
        // A sweep reads the whole table of threads, which is most of a quiet round.
        let period =
            |stuck: &Duration| if stuck.as_secs() == 0 { 1 } else { ROUNDS_PER_LATE_SWEEP };
        if let Some(stuck) = self.selection.stuck.filter(|it| self.count.is_multiple_of(period(it)))
        {
            self.sweep(Occasion::Stuck, began.before(stuck), began)?;
            self.pace.threads = self.sweep.threads;
        }
        // A service has later requests, and a command may wait but once.
        let is_eager = self.leads.is_of_command && self.leads.threads <= FEW_THREADS;
        if let Some(slow) = self.selection.slow.filter(|_| self.selection.follows_peers)
            && self.pace.short_rounds == 0
            && (is_eager || self.count.is_multiple_of(ROUNDS_PER_LATE_SWEEP))
        {
            let (means, cutoff) = (
                (&self.probe, &mut self.reader, &self.queue),
                began.before(slow.saturating_mul(LEAD_THRESHOLDS)),
            );
            self.leads.run(means, Occasion::Lead, cutoff, began)?;
        }
        if self.reader.needs_census && began > self.next_census {
            self.recount()?;
        }
        self.count += 1;
        self.pace.short_rounds = self.pace.short_rounds.saturating_sub(1);
        if self.selection.explain.is_some() && self.count.is_multiple_of(ROUNDS_PER_COLLECTION) {
            totals::take_ended(&mut self.probe, &self.queue, now())?;
        }
        self.drain();
        self.cpus().flush()?;
        let flushed = now();
        self.probe.wait_for_frames(flushed)?;
        self.drain();
        self.events.poll(self.reader.bytes, began, events::forward(&self.queue, began))?;
        self.pace.rings = self.reader.rings.cpus().count();
        Ok(self.mark(mark, flushed))
    }

    /// Between two rounds, has the stacks so far read. It interrupts no CPU.
    pub fn glance(&mut self) -> Result<()> {
        if self.reader.has_room_for_a_round(&self.queue) {
            let time = now();
            self.probe.wait_for_frames(time)?;
            self.drain();
            self.queue.glance(time);
        }
        Ok(())
    }

    pub fn arm_bell(&self) -> Result<()> {
        self.probe.bell.as_ref().map_or(Ok(()), |bell| bell.switch.arm())
    }

    /// Stops tracing.
    pub fn stop(mut self) -> Result<LastRound> {
        self.cpus().review();
        self.report_unfinished()?;
        self.events.finish(now(), events::forward(&self.queue, now()))?;
        if self.selection.explain.is_some() {
            self.queue.note(now(), &Note::Detaching);
        }
        let (skipped, stopped) = (self.probe.detach()?, now());
        Ok(LastRound { rounds: self, skipped, stopped })
    }

    fn send_the_rest(mut self, skipped: &[(&str, u64)], stopped: Time) -> Result<()> {
        self.drain();
        while !self.cpus().flush()? {
            self.drain();
        }
        self.drain();
        if self.selection.statuses.contains(Statuses::UNFINISHED) && self.selection.errnos.is_none()
        {
            closing::send_unfinished_operations(
                &self.probe,
                &self.queue,
                &self.selection,
                stopped,
            )?;
        }
        totals::send_all(&self.probe, &self.queue, self.selection.explain.is_some(), now())?;
        for text in closing::warnings(&self.probe, skipped, self.sweep.bare)? {
            self.queue.note(now(), &Note::Warning(text));
        }
        // Only a thread that is still in the table lives on. The exit of another may have been lost.
        self.with_mappings = false;
        self.recount()?;
        let end = now();
        self.mark(end, end);
        Ok(())
    }

    /// Reports the calls and gaps that the end of the trace cuts short.
    fn report_unfinished(&mut self) -> Result<()> {
        if self.selection.stacks.any() && self.probe.has_threads() {
            self.probe.prepare_to_inspect()?;
        }
        let end = now();
        let threshold = self.selection.unfinished_threshold();
        if self.announce == Announce::Never {
            self.sweep(Occasion::End, end.before(threshold), end)?;
        } else {
            self.sweep(Occasion::Unfinished, end, end)?;
        }
        if let Some(slow) = self.selection.explain.and(self.selection.slow) {
            closing::send_unfinished_gaps(&self.probe, &self.queue, end.before(slow), end)?;
        }
        Ok(())
    }

    fn recount(&mut self) -> Result<()> {
        let since = now();
        let listed = self.census(since)?;
        self.queue.note(listed, &Note::Recount { since: since.0 });
        Ok(())
    }

    fn sweep(&mut self, occasion: Occasion, cutoff: Time, now: Time) -> Result<()> {
        self.sweep.run((&self.probe, &mut self.reader, &self.queue), occasion, cutoff, now)
    }

    /// Leaves out new readers of the output, and sends the mappings of processes that have come in.
    fn review_wide(&mut self, time: Time) -> Result<()> {
        let Some(wide) = &mut self.wide else { return Ok(()) };
        if let Some(text) = wide.update(&mut self.probe)? {
            self.queue.note(time, &Note::Warning(text));
        }
        let joined = self.probe.shared()?.joined;
        if std::mem::replace(&mut self.joined, joined) == joined || !self.with_mappings {
            return Ok(());
        }
        let known = std::mem::take(&mut self.newcomers);
        self.probe.for_each_thread(|_, thread| {
            let pid = Pid(thread.pid);
            if thread.flags & Thread::JOINED != 0
                && self.newcomers.insert(pid)
                && !known.contains(&pid)
            {
                self.queue.send(snapshot::mappings(pid, Tid(thread.tid), time));
            }
        })
    }

    fn mark(&mut self, mark: Time, flushed: Time) -> bool {
        self.reader.bytes = 0;
        self.queue.mark(mark, flushed)
    }

    /// Announces the threads, and their mappings, at `time`. Returns by when they had been listed.
    fn census(&mut self, time: Time) -> Result<Time> {
        let (mut threads, mut processes) = (Vec::new(), FxHashSet::default());
        self.reader.needs_census = false;
        self.probe.for_each_thread(|_, thread| {
            threads.push((Pid(thread.pid), Tid(thread.tid), thread.flags & Thread::PEER != 0));
        })?;
        let listed = now();
        for (step, &(pid, tid, is_peer)) in threads.iter().enumerate() {
            snapshot::thread(&self.queue, pid, tid, is_peer, time);
            if self.with_mappings && processes.insert(pid) {
                self.queue.send(snapshot::mappings(pid, tid, time));
            }
            self.reader.keep_up(step, &self.queue);
        }
        self.next_census = Time(now().0 + Pace::census_interval(threads.len()).as_nanos() as u64);
        Ok(listed)
    }
}
