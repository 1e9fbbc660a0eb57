//! Merges the rings' records by time, and drops the side-band of processes that are not traced.
//!
//! Side-band events cover whole CPUs, because events for each task would need threads × CPUs
//! descriptors. This is the only place that sees what they say about other processes.

use std::sync::mpsc::Receiver;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::item::{Exit, PAYLOAD_PREFIX, kind};

use super::build_ids::BuildIds;
use super::confinement;
use super::inquiry::Inquiry;
use super::jit_names::JitNames;
use super::kernel_names::KernelNames;
use super::queue::Message;
use crate::ids::{Pid, Tid, Time};
use crate::payload::{self, Note};
use crate::perf::{Body, Record, Sample, Sorter, Streams, encode};
use crate::privilege;

/// The JIT names of processes whose end was not seen are forgotten once in this many rounds.
const ROUNDS_PER_CLEANING: u64 = 256;

/// The records of a live trace.
pub struct Feed {
    pub(super) messages: Receiver<Message>,
    pub(super) streams: Streams,
    pub(super) follow: bool,
    pub(super) explains: bool,
}

impl Feed {
    pub fn streams(&self) -> &Streams {
        &self.streams
    }

    /// Passes on the records in time order until the trace is over.
    pub fn for_each(&self, mut consume: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let is_confined = privilege::is_lent();
        let mut consume = |record| match is_confined {
            true => confinement::censor(record, &self.streams)?.map_or(Ok(()), &mut consume),
            false => consume(record),
        };
        let mut sorter = Sorter::default();
        let mut traced =
            Traced { pids: FxHashMap::default(), tids: FxHashSet::default(), follow: self.follow };
        let mut jit_names = JitNames::new();
        let mut kernel_names = KernelNames::new(self.explains);
        let mut inquiry = self.explains.then(Inquiry::default);
        let mut build_ids = BuildIds::default();
        let (mut rounds, mut latest) = (0u64, Time(0));
        for message in &self.messages {
            match message {
                Message::Chunk(chunk) => {
                    for record in self.streams.records(chunk) {
                        let record = record?;
                        sorter.push(record.time().unwrap_or(Time(0)), record);
                    }
                }
                Message::Round { time, unfinished } => {
                    (rounds, latest) = (rounds + 1, time);
                    if rounds.is_multiple_of(ROUNDS_PER_CLEANING) {
                        let is_waker = |pid| inquiry.as_ref().is_some_and(|it| it.is_waker(pid));
                        jit_names.retain(|pid| traced.pids.contains_key(&pid) || is_waker(pid));
                    }
                    jit_names.next_round();
                    for (time, record) in sorter.release(time) {
                        match record.body(&self.streams)? {
                            // These name whichever task was running.
                            Body::Throttle(_) | Body::Unthrottle(_) | Body::Lost { .. } => {
                                consume(record.without_task(&self.streams)?)?;
                            }
                            body if traced.admits(&body)
                                || inquiry.as_ref().is_some_and(|it| it.follows(&body)) =>
                            {
                                let is_traced = |pid| traced.pids.contains_key(&pid);
                                let answers =
                                    inquiry.as_mut().map(|it| it.before(&body, time, is_traced));
                                for answer in
                                    self.streams.records(answers.unwrap_or_default().into())
                                {
                                    let answer = answer?;
                                    let names =
                                        jit_names.before(&answer.body(&self.streams)?, time);
                                    for names in self.streams.records(names.into()) {
                                        consume(names?)?;
                                    }
                                    consume(answer)?;
                                }
                                let mut names = jit_names.before(&body, time);
                                names.extend(kernel_names.before(&body, time));
                                for names in self.streams.records(names.into()) {
                                    consume(names?)?;
                                }
                                consume(build_ids.add_to(record, &self.streams)?)?;
                            }
                            _ => {}
                        }
                    }
                    drop(unfinished);
                }
            }
        }
        if let Some(text) = inquiry.and_then(|it| it.warning()) {
            let payload = Note::Warning(text).to_payload(latest);
            let sample = encode::raw_sample(encode::SYNTHETIC_ID, Pid(0), Tid(0), latest, &payload);
            self.streams.records(sample).try_for_each(|record| consume(record?))?;
        }
        Ok(())
    }
}

struct Traced {
    /// With the time when each was last announced.
    pids: FxHashMap<Pid, Time>,
    /// Without `follow`, the only threads of those processes that are traced.
    tids: FxHashSet<Tid>,
    follow: bool,
}

impl Traced {
    fn admits(&mut self, body: &Body<'_>) -> bool {
        match body {
            // An event that is opened on threads is inherited by some that are not followed.
            Body::Sample(Sample { raw: None, origin, .. }) => {
                origin.pid.is_some_and(|pid| self.pids.contains_key(&pid))
                    && (self.follow || origin.tid.is_some_and(|tid| self.tids.contains(&tid)))
            }
            Body::Sample(Sample { raw: Some(raw), .. }) if *raw == PAYLOAD_PREFIX => false,
            Body::Sample(sample) => {
                // A start, an exec or an exit is the only item of its sample.
                match payload::items(sample.raw.unwrap_or_default()).next() {
                    Some((_, item)) if matches!(item.header.kind, kind::START | kind::EXEC) => {
                        let announced = self.pids.entry(item.pid()).or_default();
                        *announced = item.time().max(*announced);
                        self.tids.extend((!self.follow).then_some(item.tid()));
                    }
                    Some((_, item))
                        if item.header.kind == kind::EXIT
                            && (item.has(Exit::LAST_THREAD)
                                || (item.has(Exit::LIVES_ON)
                                    && item.tid() == item.pid().leader())) =>
                    {
                        self.pids.remove(&item.pid());
                    }
                    // Their exits were lost, and their ids may pass to processes that are not traced.
                    Some((_, item))
                        if item.header.kind == payload::kind::NOTE
                            && let Some(Note::Recount { since }) = Note::parse(&item) =>
                    {
                        self.pids.retain(|_, announced| announced.0 >= since);
                    }
                    _ => {}
                }
                true
            }
            Body::Fork(task) => {
                // The id is in use again. This comes before the start of a child that is traced.
                if task.tid == task.pid.leader() {
                    self.pids.remove(&task.pid);
                }
                self.follow && self.pids.contains_key(&task.parent_pid)
            }
            Body::Exit(task) => self.pids.contains_key(&task.pid),
            Body::Mmap(mmap) => self.pids.contains_key(&mmap.pid),
            Body::Comm(comm) => self.pids.contains_key(&comm.pid),
            _ => true,
        }
    }
}
