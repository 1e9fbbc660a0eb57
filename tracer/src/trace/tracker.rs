//! Takes the timeline's moments in order, keeps the state that they imply, and gives the events.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use std::num::NonZeroU64;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::item::{self, kind};

use super::event::{Comm, Event, Exit, Lost, Origin, Signal, Thread, Totals};
use super::evidence::Evidence;
use super::operations::{Parts, Submitters, is_of_operation};
use super::samples::{Samples, Surroundings};
use super::threads::Threads;
use super::timeline::Moment;
use super::unfinished::Unfinished;
use super::{Birth, Files, Filter, Observation, Observer, Options, spaces};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, Item, Note};
use crate::format::perf::{Body, FileId, Record, Streams};
use crate::stack::{Debuginfod, JIT_HINT, Stack, Unwinder};
use crate::syscall::Run;
use zerocopy::FromBytes;

/// Keeps a peer's events from all but the analysis.
struct AsPeer<'a>(&'a mut dyn Observer);

impl Observer for AsPeer<'_> {
    fn observe(&mut self, event: &Event<'_>) -> Result<()> {
        match event {
            Event::Warning(_) | Event::Peer(_) => self.0.observe(event),
            _ => self.0.observe(&Event::Peer(event)),
        }
    }
}

/// The items that are right only while all the programs are attached.
const ABOUT_SPANS: [u8; 5] = [kind::CALL, kind::GAP, kind::TURN, kind::SHORT_WAIT, kind::RUNNING];

const UNNAMED_STACKS: u32 = 8;

pub struct Tracker {
    pub(super) peers: FxHashSet<Pid>,
    /// The moment that is being taken is of one of those.
    pub(super) is_peer: bool,
    /// When the programs began to be detached.
    detaching: Option<Time>,
    pub(super) paths: Files,
    pub(super) threads: Threads,
    pub(super) unwinder: Unwinder,
    pub(super) evidence: Evidence,
    pub(super) explains: bool,
    /// The trace is shown from its start, so the kernel side's totals are true of it.
    pub(super) is_whole: bool,
    pub(super) totals: Totals,
    pub(super) call_limit: Option<NonZeroU64>,
    /// When the call ended that has reached that limit.
    pub(super) last_call: Option<Time>,
    pub(super) filter: Filter,
    pub(super) unfinished: Option<Unfinished>,
    pub(super) has_noted_path_limit: bool,
    build_ids: FxHashMap<Vec<u8>, Vec<u8>>,
    samples: Samples,
    pub(super) operation_parts: Parts,
    pub(super) submitters: Submitters,
    /// When the operation was submitted that ends next, and the process at the other end of its pipe.
    pub(super) operation_peer: Option<(Time, Thread)>,
    /// The recording cannot have any, and the user has yet to be told.
    pub(super) lacks_operations: bool,
    /// The hint has been given, or names show that the user has no need of it.
    knows_of_jit_names: bool,
    /// Those with generated code that has no names, since the last that had some.
    unnamed_stacks: u32,
}

impl Tracker {
    pub fn new(options: Options) -> Self {
        let mut unwinder = Unwinder::new(options.stacks);
        unwinder.use_debuginfod(Debuginfod::from_environment());
        Self {
            peers: FxHashSet::default(),
            is_peer: false,
            detaching: None,
            paths: options.paths,
            call_limit: options.call_limit,
            last_call: None,
            filter: options.filter,
            unfinished: options.omits_unfinished.map(Unfinished::new),
            has_noted_path_limit: false,
            build_ids: options.build_ids,
            threads: Threads::default(),
            unwinder,
            evidence: Evidence::default(),
            explains: options.explains,
            is_whole: options.start.is_none(),
            totals: Totals::default(),
            samples: Samples::default(),
            operation_parts: Parts::default(),
            submitters: Submitters::default(),
            operation_peer: None,
            lacks_operations: false,
            knows_of_jit_names: false,
            unnamed_stacks: 0,
        }
    }

    pub fn take(
        &mut self,
        moment: Moment<'_>,
        streams: &Streams,
        to: &mut impl Observer,
    ) -> Result<()> {
        if self.last_call.is_some() {
            return Ok(());
        }
        let pid = match &moment {
            Moment::Item(item, _) if item.header.kind == kind::START => {
                if item.has(item::Start::PEER) {
                    self.peers.insert(item.pid());
                } else if !item.has(item::Start::AGAIN) {
                    self.peers.remove(&item.pid());
                }
                item.pid()
            }
            Moment::Entry(item) | Moment::Item(item, _) => item.pid(),
            Moment::SideBand(record) => record.pid().unwrap_or_default(),
        };
        self.is_peer = !self.peers.is_empty() && self.peers.contains(&pid);
        match self.is_peer {
            true => self.dispatch(moment, streams, &mut AsPeer(to)),
            false => self.dispatch(moment, streams, to),
        }
    }

    fn dispatch(
        &mut self,
        moment: Moment<'_>,
        streams: &Streams,
        to: &mut impl Observer,
    ) -> Result<()> {
        let is_admitted = self.filter.admits(&moment);
        match moment {
            Moment::SideBand(record) if !is_admitted => self.samples.pass_over(record, streams),
            _ if !is_admitted => Ok(()),
            Moment::Entry(item) | Moment::Item(item, _)
                if self.detaching.is_some() && ABOUT_SPANS.contains(&item.header.kind) =>
            {
                Ok(())
            }
            Moment::Entry(item) => self.call(&item, true, to),
            Moment::Item(item, _) if item.header.kind == kind::CALL => self.call(&item, false, to),
            Moment::Item(item, record) => self.item(&item, record, streams, to),
            Moment::SideBand(record) => {
                match record.body(streams)? {
                    Body::Mmap(mut mmap) => {
                        if !matches!(mmap.file, FileId::BuildId(_))
                            && let Some(id) = self.build_ids.get(mmap.path)
                        {
                            mmap.file = FileId::BuildId(id);
                        }
                        spaces::map(&mut self.unwinder, &mmap);
                    }
                    Body::Comm(comm) => {
                        if comm.exec {
                            self.unwinder.exec(comm.pid);
                        }
                        let former = self.threads.rename(comm.tid, Comm::new(comm.name));
                        if let Some((thread, former)) = self.threads.find(comm.tid).zip(former) {
                            let time = record.time().unwrap_or_default();
                            to.observe(&Event::Renamed { thread, former, time })?;
                        }
                    }
                    _ => {
                        let Self { threads, unwinder, totals, .. } = self;
                        let around = Surroundings { streams, threads, unwinder, totals };
                        self.samples.take(record, around, to)?;
                    }
                }
                Ok(())
            }
        }
    }

    pub fn finish(self, time: Time, to: &mut impl Observer) -> Result<()> {
        for thread in self.threads.announced_before(Time::MAX) {
            if !self.peers.contains(&thread.pid) {
                to.observe(&Event::Detached(thread))?;
            }
        }
        if let Some(text) = self.unfinished.as_ref().and_then(Unfinished::warning) {
            to.observe(&Event::Warning(&text))?;
        }
        self.samples.finish(to)?;
        to.observe(&Event::Closing(self.detaching.unwrap_or(time)))?;
        to.observe(&Event::End(self.totals))
    }

    /// An item that is too short for its kind is skipped, as is a kind of a later version.
    fn item(
        &mut self,
        item: &Item<'_>,
        record: &Record,
        streams: &Streams,
        to: &mut impl Observer,
    ) -> Result<()> {
        let (pid, tid, time) = (item.pid(), item.tid(), item.time());
        self.unwinder.set_time(time);
        match item.header.kind {
            kind::CALL_PENDING => self.call(item, true, to)?,
            kind::OPERATION => self.operation(item, to)?,
            kind::CALL_PART if is_of_operation(item) => self.operation_parts.add(item),
            kind::SUBMITTER => {
                let stack = self.unwind(pid, record, streams, to)?;
                self.submitters.add(item, stack);
            }
            kind::CALL_PART if let Some((call, _, pieces)) = item.call() => {
                self.threads.get(pid, tid).attachments(Time(call.entered)).add_pieces(pieces);
            }
            kind::STACK if let Some((stack, _)) = item.parse::<item::Stack>() => {
                let unwound = self.unwind(pid, record, streams, to)?;
                self.threads.get(pid, tid).attachments(Time(stack.entered)).stack = unwound;
            }
            kind::STACK_PART if let Some((part, bytes)) = item.parse() => {
                self.unwinder.add_part(&part, bytes)
            }
            kind::WAKE | kind::HOT => {
                let stack = self.unwind(item.owner_of_stack(), record, streams, to)?;
                self.take_evidence(item, stack);
            }
            kind::DEEP_SLEEP | kind::MAJOR_FAULT => self.take_evidence(item, None),
            kind::TURN | kind::SHORT_WAIT | kind::ARGUMENTS | kind::SERVER | kind::TCP_DELAY => {
                self.take_observation(item, None, to)?
            }
            payload::kind::GOROUTINE => self.take_goroutine(item, to)?,
            kind::RUNNING => {
                let stack = self.unwind(pid, record, streams, to)?;
                self.take_observation(item, stack, to)?;
            }
            kind::BLOCKED | kind::GAP | kind::TOTALS => self.take_span(item, to)?,
            kind::START if let Some((start, rest)) = item.parse() => {
                self.start(item, &start, rest, to)?
            }
            kind::EXEC if let Some((exec, _)) = item.parse::<item::Exec>() => {
                let old = Tid(exec.old_tid);
                // Its new mappings go when it does, also if nothing else is seen of it.
                self.threads.get(pid, tid);
                if old != tid {
                    self.evidence.forget(old);
                    let thread = self.threads.renumber(pid, old);
                    to.observe(&Event::Renumbered { old, thread })?;
                }
            }
            kind::EXIT if item.has(item::Exit::FORBIDDEN) => {
                let thread = self.threads.get(pid, tid).thread;
                to.observe(&Event::Warning(&format!(
                    "{thread} is no longer traced: it has executed a program that is setuid, \
                     setgid, has capabilities or is unreadable to you. To follow it, use sudo"
                )))?;
                self.lose(thread, to)?;
            }
            kind::EXIT if item.has(item::Exit::LIVES_ON) => {
                let Some(thread) = self.threads.find(tid) else { return Ok(()) };
                if item.has(item::Exit::DETACHED) {
                    to.observe(&Event::Detached(thread))?;
                }
                self.lose(thread, to)?
            }
            kind::EXIT if let Some((exit, _)) = item.parse::<item::Exit>() => {
                let thread = self.threads.get(pid, tid).thread;
                let status = ExitStatus::from_raw(exit.status as i32);
                let superseded_by = (exit.superseded_by != 0).then_some(Tid(exit.superseded_by));
                // A leader's successor takes over its entry, and gets its new name there.
                if superseded_by.is_none() {
                    self.forget(pid, tid);
                }
                to.observe(&Event::Exit(Exit { thread, time, status, superseded_by }))?;
            }
            kind::SIGNAL if let Some((item::Signal { info, .. }, rest)) = item.parse() => {
                let thread = self.threads.get(pid, tid).thread;
                let on_sending = item.has(item::Signal::ON_SENDING);
                let sender = rest.first_chunk().copied().unwrap_or([0; _]);
                let mut signal = Signal { thread, time, info, sender, on_sending, stops: false };
                signal.stops = item.has(item::Signal::DEFAULT_ACTION)
                    && (libc::SIGSTOP..=libc::SIGTTOU).contains(&(signal.number() as i32));
                to.observe(&Event::Signal(&signal))?;
            }
            kind::LOST if let Some((item::Lost { calls, others, .. }, _)) = item.parse() => {
                self.totals.lost_calls = self.totals.lost_calls.saturating_add(calls);
                self.totals.lost_others = self.totals.lost_others.saturating_add(others);
                to.observe(&Event::Lost(Lost { time, calls, others }))?;
            }
            payload::kind::JIT_NAMES => {
                self.knows_of_jit_names = true;
                self.unwinder.add_jit_names(pid, item.tail());
            }
            payload::kind::LOCATION if let Ok(location) = serde_json::from_slice(item.tail()) => {
                self.unwinder.define(location)
            }
            payload::kind::ANNOTATIONS
                if let Some((fixed, list)) = item.parse::<payload::StackAnnotations>() =>
            {
                self.unwinder.annotate(fixed.stack_pointer, list)
            }
            payload::kind::VDSO => self.unwinder.set_vdso(item.tail()),
            payload::kind::NOTE if let Some(note) = Note::parse(item) => {
                self.note(item, &note, streams, to)?
            }
            _ => {}
        }
        Ok(())
    }

    /// The stack of a sample that has one.
    fn unwind(
        &mut self,
        pid: Pid,
        record: &Record,
        streams: &Streams,
        to: &mut impl Observer,
    ) -> Result<Option<Arc<Stack>>> {
        let Body::Sample(sample) = record.body(streams)? else { return Ok(None) };
        let stack = spaces::unwind(&mut self.unwinder, pid, &sample)
            .or_else(|| spaces::name_chain(&mut self.unwinder, pid, &sample));
        self.warn_about(stack.as_deref(), to)?;
        Ok(stack)
    }

    pub(super) fn warn_about(
        &mut self,
        stack: Option<&Stack>,
        to: &mut impl Observer,
    ) -> Result<()> {
        if let Some(stack) = stack.filter(|_| !self.knows_of_jit_names) {
            // Among the ticks of `--why`, a few fall in stubs that no runtime names.
            let least = if self.explains { UNNAMED_STACKS } else { 1 };
            self.unnamed_stacks = match stack.has_unnamed_jit_frames() {
                true => self.unnamed_stacks + 1,
                false => self.unnamed_stacks * u32::from(!stack.has_frames_of_read_runtime()),
            };
            if self.unnamed_stacks == least {
                self.knows_of_jit_names = true;
                to.observe(&Event::Warning(JIT_HINT))?;
            }
        }
        self.unwinder
            .take_notices()
            .into_iter()
            .try_for_each(|notice| to.observe(&Event::Warning(&notice)))
    }

    fn note(
        &mut self,
        item: &Item<'_>,
        note: &Note,
        streams: &Streams,
        to: &mut impl Observer,
    ) -> Result<()> {
        let time = item.time();
        match note {
            Note::KernelSymbol { .. }
            | Note::Peer(_)
            | Note::OperationPeer(_)
            | Note::LockHolder(_)
            | Note::WakerGone
            | Note::Disk(_) => {
                self.take_answer(item, note);
                Ok(())
            }
            Note::Limits(limits) => {
                to.observe(&Event::Observed(&Observation::Limits(item.pid(), limits)))
            }
            Note::Reading(reading) => {
                to.observe(&Event::Observed(&Observation::Reading(item.pid(), reading)))
            }
            Note::Placement(placement) => {
                to.observe(&Event::Observed(&Observation::Placement(item.tid(), placement)))
            }
            Note::Overflow(overflow) => {
                to.observe(&Event::Observed(&Observation::Overflow(time, overflow)))
            }
            Note::Begin(_) => match Run::from_note(note) {
                Some(run) => {
                    self.lacks_operations = run.lacks_operations;
                    to.observe(&Event::Begin(time, &run))
                }
                None => Ok(()),
            },
            Note::Sampling(sampling) => {
                self.samples.configure(*sampling, streams);
                Ok(())
            }
            // No warning of ours has such characters, but a file may come from anywhere.
            Note::Warning(text) if text.contains(char::is_control) => {
                to.observe(&Event::Warning(&crate::base::human::printable(text.as_bytes())))
            }
            Note::Warning(text) => to.observe(&Event::Warning(text)),
            Note::Detaching => {
                self.detaching = Some(time);
                Ok(())
            }
            Note::Trigger => Ok(()),
            Note::Census => to.observe(&Event::Attached),
            Note::Recount { since } => self.lose_threads(Time(*since), to),
            Note::Gone { tid } => {
                self.threads.find(Tid(*tid)).map_or(Ok(()), |it| self.lose(it, to))
            }
        }
    }

    /// Gives up on the threads that have not been announced since `time`.
    pub fn lose_threads(&mut self, time: Time, to: &mut impl Observer) -> Result<()> {
        self.threads.announced_before(time).into_iter().try_for_each(|it| self.lose(it, to))?;
        self.evidence.retain(|tid| self.threads.find(tid).is_some());
        Ok(())
    }

    fn lose(&mut self, thread: Thread, to: &mut impl Observer) -> Result<()> {
        let is_peer = self.peers.contains(&thread.pid);
        self.forget(thread.pid, thread.tid);
        let event = Event::Vanished(thread);
        if is_peer { to.observe(&Event::Peer(&event)) } else { to.observe(&event) }
    }

    fn start(
        &mut self,
        item: &Item<'_>,
        start: &item::Start,
        rest: &[u8],
        to: &mut impl Observer,
    ) -> Result<()> {
        let (pid, tid, parent) = (item.pid(), item.tid(), Pid(start.parent_pid));
        let origin = match parent {
            _ if item.has(item::Start::COMMAND) => Origin::Command,
            Pid(0) => Origin::Attached,
            _ => Origin::Created,
        };
        if origin == Origin::Created && parent != pid {
            self.unwinder.fork(parent, pid);
        }
        // The id was another process's, whose exit was lost.
        if let Some(stale) = self.threads.find(tid).filter(|stale| stale.pid != pid) {
            self.lose(stale, to)?;
        }
        let is_new = self.threads.find(tid).is_none();
        let state = self.threads.get(pid, tid);
        state.announced = item.time();
        // One that has ended since it was listed has no name in `/proc`.
        if start.comm[0] != 0 || !item.has(item::Start::AGAIN) {
            state.thread.comm = Comm::new(&start.comm);
        }
        let thread = state.thread;
        if self.explains && is_new {
            let creator = (origin == Origin::Created).then_some(Tid(start.parent_tid));
            let birth = Birth { thread, time: item.time(), creator };
            to.observe(&Event::Observed(&Observation::Birth(birth)))?;
        }
        if let Ok((ids, _)) = item::InnerIds::read_from_prefix(rest)
            && self.explains
        {
            to.observe(&Event::Observed(&Observation::InnerId { tid, inner_tid: ids.tid }))?;
        }
        if is_new { to.observe(&Event::Started(thread, origin)) } else { Ok(()) }
    }

    fn forget(&mut self, pid: Pid, tid: Tid) {
        self.threads.remove(tid);
        self.evidence.forget(tid);
        if !self.threads.has_process(pid) {
            self.unwinder.exit(pid);
            self.peers.remove(&pid);
        }
    }
}
