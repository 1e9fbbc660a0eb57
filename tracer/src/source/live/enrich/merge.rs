//! Merges the rings' records by time, keeps those of the targets, and adds the names and answers
//! that they need from this machine.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use anyhow::Result;

use super::build_ids::BuildIds;
use super::interpreters::Interpreters;
use super::jit_names::JitNames;
use super::kernel_names::KernelNames;
use super::lookups::{self, Lookups};
use super::mapped_inputs::MappedInputs;
use super::moved_text::MovedText;
use super::runtimes::Runtimes;
use super::traced::Traced;
use crate::base::ids::Time;
use crate::base::privilege;
use crate::format::payload::{self, Note};
use crate::format::perf::{Body, Record, Sample, Sorter, Streams};
use crate::source::live::backlog::Writer;
use crate::source::live::queue::Message;
use crate::source::live::targets::confinement;
use crate::source::probe::BellSwitch;
use crate::syscall::Plans;

/// The JIT names of processes whose end was not seen are forgotten once in this many rounds.
const ROUNDS_PER_CLEANING: u64 = 256;

/// The stage between the queue and the backlog. It runs soon after the events, however late the views
/// are, and lets nothing of other processes through.
pub struct Merge {
    pub messages: Receiver<Message>,
    pub streams: Streams,
    pub follow: bool,
    pub plans: Arc<Plans>,
    /// For `--why` and `--stuck`.
    pub lookups: Option<Lookups>,
    /// If stacks are taken.
    pub interpreters: Option<Interpreters>,
    pub bell: Option<BellSwitch>,
}

impl Merge {
    /// Until the trace is over, or no one wants the records.
    pub fn run(mut self, mut backlog: Writer) -> Result<()> {
        let lookups = self.lookups.take();
        let runtimes = Runtimes::new(self.interpreters.take(), self.bell.take());
        let streams = &self.streams;
        let is_confined = privilege::is_lent();
        let mut sorter = Sorter::default();
        let mut annotator = Annotator::new(&self, lookups, runtimes);
        let mut latest = Time(0);
        for message in &self.messages {
            let mut keep = |record: Record| {
                if is_confined && confinement::forbids(&record.body(streams)?) {
                    return Ok(());
                }
                backlog.push(&without_sender(record, streams)?, streams)
            };
            match message {
                Message::Chunk(chunk) => {
                    for record in streams.records(chunk) {
                        let record = record?;
                        if let Some(interpreters) = annotator.runtimes.interpreters()
                            && let Body::Sample(sample) = record.body(streams)?
                            && interpreters.take(&sample)
                        {
                            continue;
                        }
                        sorter.push(record.time().unwrap_or(Time(0)), record);
                    }
                }
                Message::Glance { time, unfinished } => {
                    for (time, record) in sorter.release(time) {
                        annotator.pass(record, time, &mut keep)?;
                    }
                    drop(unfinished);
                }
                Message::Round { time, unfinished } => {
                    latest = time;
                    annotator.next_round();
                    for (time, record) in sorter.release(time) {
                        annotator.pass(record, time, &mut keep)?;
                    }
                    annotator.end_round(time, &mut keep)?;
                    if !backlog.flush(streams)? {
                        return Ok(());
                    }
                    drop(unfinished);
                }
            }
        }
        if let Some(text) = annotator.lookups.and_then(|it| it.warning()) {
            let sample = payload::sample(latest, &Note::Warning(text).to_payload(latest));
            streams.records(sample).try_for_each(|record| backlog.push(&record?, streams))?;
        }
        Ok(())
    }
}

/// A batch is sent by whichever task is running, and so are signals and losses.
fn without_sender(record: Record, streams: &Streams) -> Result<Record> {
    Ok(match record.body(streams)? {
        Body::Sample(Sample { regs_user: None, raw: Some(raw), .. })
            if streams.attr(record.stream()).is_bpf_output()
                && let Some((_, item)) = payload::items(raw).next() =>
        {
            record.attributed_to(item.pid(), item.tid(), streams)?
        }
        _ => record,
    })
}

/// Puts what only this machine knows in front of the records that need it.
struct Annotator<'a> {
    streams: &'a Streams,
    traced: Traced,
    jit_names: JitNames,
    runtimes: Runtimes,
    kernel_names: KernelNames,
    lookups: Option<Lookups>,
    build_ids: BuildIds,
    moved_text: MovedText,
    mapped_inputs: MappedInputs,
    rounds: u64,
}

impl<'a> Annotator<'a> {
    fn new(merge: &'a Merge, lookups: Option<Lookups>, runtimes: Runtimes) -> Self {
        Self {
            streams: &merge.streams,
            traced: Traced::new(merge.follow),
            jit_names: JitNames::new(),
            runtimes,
            kernel_names: KernelNames::new(lookups.is_some()),
            lookups,
            build_ids: BuildIds::default(),
            moved_text: MovedText::default(),
            mapped_inputs: MappedInputs::new(merge.plans.clone()),
            rounds: 0,
        }
    }

    fn next_round(&mut self) {
        self.rounds += 1;
        if self.rounds.is_multiple_of(ROUNDS_PER_CLEANING) {
            let is_waker = |pid| self.lookups.as_ref().is_some_and(|it| it.is_waker(pid));
            let is_followed = |pid| self.traced.has(pid) || is_waker(pid);
            self.jit_names.retain(is_followed);
            self.runtimes.retain(is_followed);
        }
        self.jit_names.next_round();
        self.mapped_inputs.next_round();
    }

    fn end_round(
        &mut self,
        time: Time,
        consume: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.runtimes.end_round(time);
        let Some(lookups) = &mut self.lookups else { return Ok(()) };
        let answers = lookups.after_round(time, |pid| self.traced.has(pid));
        self.streams.records(answers.into()).try_for_each(|answer| consume(answer?))
    }

    fn pass(
        &mut self,
        record: Record,
        time: Time,
        consume: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let Self { streams, traced, jit_names, runtimes, kernel_names, lookups, build_ids, .. } =
            self;
        let body = record.body(streams)?;
        // These name whichever task was running.
        if matches!(body, Body::Throttle(_) | Body::Unthrottle(_) | Body::Lost { .. }) {
            return consume(record.without_task(streams)?);
        }
        if !traced.admits(&body) && !lookups.as_ref().is_some_and(|it| it.follows(&body)) {
            return Ok(());
        }
        let is_traced = |pid| traced.has(pid);
        let answers = lookups.as_mut().map(|it| it.before(&body, time, is_traced, kernel_names));
        for answer in streams.records(answers.unwrap_or_default().into()) {
            let answer = answer?;
            let body = answer.body(streams)?;
            let names = [jit_names.before(&body, time), runtimes.before(&body)].concat();
            streams.records(names.into()).try_for_each(|names| consume(names?))?;
            consume(build_ids.add_to(answer, streams, runtimes)?)?;
        }
        if lookups.is_some() && lookups::is_lead(&body) {
            return Ok(());
        }
        let mut names = jit_names.before(&body, time);
        names.extend(runtimes.before(&body));
        names.extend(kernel_names.before(&body, time));
        names.extend(self.mapped_inputs.before(&body, time));
        streams.records(names.into()).try_for_each(|names| consume(names?))?;
        let originals = self.moved_text.after(&body, time);
        consume(build_ids.add_to(record, streams, runtimes)?)?;
        (streams.records(originals.into()))
            .try_for_each(|original| consume(build_ids.add_to(original?, streams, runtimes)?))
    }
}
