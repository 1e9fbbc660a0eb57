//! Takes out of live records all that belongs to a call which the selection did not choose.
//!
//! The kernel side cannot select by files, and it sends some things ahead of a call's verdict: a long entry,
//! the stack of an exec, context. No event comes of those, but a recording or a dump would keep them.
//!
//! Records leave in the order in which they came, about a round later, when the calls in them have been
//! judged. What belongs to a call that is still in progress then waits for it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use tracer_ebpf::item::{self, Call, PAYLOAD_PREFIX, kind};
use tracer_ebpf::stack::StackPart;

use super::exec;
use super::operations::{self, Parts, is_of_operation};
use super::paths::{self, Files, Touch};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, Item, Note};
use crate::format::perf::{Body, Record, Streams, encode};
use crate::syscall::capture::{Invocation, Memory, Phase};

/// A record waits this much longer, for the end of a call whose wake-up or stack it holds.
const PATIENCE: Duration = Duration::from_millis(20);
/// A verdict is kept for so many rounds after its call has left: a part may come from another CPU.
const ROUNDS_REMEMBERED: usize = 3;

/// A thread, and the time at which it entered the call.
type CallId = (Tid, Time);

struct Verdict {
    is_chosen: bool,
    /// The calls that were kept as context before it are its own.
    takes_context: bool,
    /// Of its latest item.
    time: Time,
    has_ended: bool,
}

/// What came ahead of a call that has no verdict yet.
enum Waiting {
    Part(Vec<u8>),
    Stack(Record),
}

pub struct RecordFilter<'a> {
    streams: &'a Streams,
    paths: Files,
    /// Each with its payload, which is empty unless it is a sample of ours.
    queue: VecDeque<(Record, Bytes)>,
    /// The items of calls that are newer than the last mark.
    unjudged: Vec<(Time, Bytes)>,
    /// The pieces that came ahead of a call's own item, for as long as they may decide its verdict.
    early_pieces: BTreeMap<CallId, Vec<u8>>,
    verdicts: BTreeMap<CallId, Verdict>,
    waiting: FxHashMap<Tid, (Time, Vec<Waiting>)>,
    /// They leave with their operation, or never.
    operation_parts: Parts,
    /// For a process whose exec has changed a thread's id, the id that the call was entered under.
    old_tids: FxHashMap<Pid, (Tid, Time)>,
    /// Up to when records were released in the last rounds, the oldest first.
    releases: VecDeque<Time>,
    /// Until it has been passed on.
    limit_warning: Option<String>,
    has_met_limit: bool,
}

impl<'a> RecordFilter<'a> {
    pub fn new(streams: &'a Streams, paths: Files) -> Self {
        Self {
            streams,
            paths,
            queue: VecDeque::new(),
            unjudged: Vec::new(),
            early_pieces: BTreeMap::new(),
            verdicts: BTreeMap::new(),
            waiting: FxHashMap::default(),
            operation_parts: Parts::default(),
            old_tids: FxHashMap::default(),
            releases: VecDeque::new(),
            limit_warning: None,
            has_met_limit: false,
        }
    }

    pub fn push(
        &mut self,
        record: Record,
        to: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let payload = match record.body(self.streams)? {
            Body::Sample(sample) if self.streams.attr(record.stream()).is_bpf_output() => {
                record.bytes().slice_ref(sample.raw.unwrap_or_default())
            }
            _ => Bytes::new(),
        };
        let mut mark = None;
        for (_, item) in payload::items(&payload) {
            match item.header.kind {
                kind::MARK => mark = Some(item.time()),
                kind::CALL if item.has(Call::CONTEXT) => {}
                kind::CALL | kind::CALL_PENDING => {
                    self.unjudged.push((item.time(), payload.slice_ref(item.as_bytes())));
                }
                kind::CALL_PART if is_of_operation(&item) => self.operation_parts.add(&item),
                kind::CALL_PART if let Some((call, _, pieces)) = item.call() => {
                    self.keep_early((item.tid(), Time(call.entered)), pieces);
                }
                kind::EXEC if let Some((exec, _)) = item.parse::<item::Exec>() => {
                    self.old_tids.insert(item.pid(), (Tid(exec.old_tid), item.time()));
                }
                _ => {}
            }
        }
        self.queue.push_back((record, payload));
        let Some(mark) = mark else { return Ok(()) };
        self.judge_until(mark);
        self.release_until(mark.before(PATIENCE), to)?;
        self.forget();
        Ok(())
    }

    pub fn finish(mut self, to: &mut impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.judge_until(Time::MAX);
        self.release_until(Time::MAX, to)
    }

    fn keep_early(&mut self, call: CallId, pieces: &[u8]) {
        if !self.paths.is_empty() {
            self.early_pieces.entry(call).or_default().extend(pieces);
        }
    }

    fn id_of(&self, item: &Item<'_>) -> Option<CallId> {
        let (call, _) = item.parse::<Call>()?;
        let old = self.old_tids.get(&item.pid()).filter(|_| item.has(Call::NEW_TID));
        Some((old.map_or(item.tid(), |&(tid, _)| tid), Time(call.entered)))
    }

    fn judge_until(&mut self, mark: Time) {
        let mut due = Vec::from_iter(self.unjudged.extract_if(.., |(time, _)| *time <= mark));
        due.sort_by_key(|(time, _)| *time);
        for item in due.iter().filter_map(|(_, bytes)| Item::first(bytes)) {
            self.judge(&item);
        }
    }

    fn judge(&mut self, item: &Item<'_>) {
        let (Some(id), Some(call)) = (self.id_of(item), Invocation::of_item(item)) else { return };
        let has_ended = item.header.kind == kind::CALL;
        let touch = self.touch(id, item, &call);
        if touch == Touch::Unknown && !std::mem::replace(&mut self.has_met_limit, true) {
            self.limit_warning = Some(paths::limit_warning(&call, &self.paths));
        }
        let earlier = self.verdicts.get(&id);
        let verdict = Verdict {
            is_chosen: touch == Touch::Yes || earlier.is_some_and(|it| it.is_chosen),
            takes_context: has_ended && !item.has(Call::UNSELECTED),
            time: item.time(),
            has_ended,
        };
        if has_ended {
            self.early_pieces.remove(&id);
        } else if item.has(Call::BEFORE_ATTACH) && earlier.is_none() {
            self.keep_early(id, &call.memory.pieces_of(Phase::Entry));
        }
        self.verdicts.insert(id, verdict);
    }

    fn touch(&self, id: CallId, item: &Item<'_>, call: &Invocation<'_>) -> Touch {
        if self.paths.is_empty() {
            return Touch::Yes;
        }
        let early = self.early_pieces.get(&id).map_or(&[][..], Vec::as_slice);
        let mut pieces = [early, call.memory.as_bytes()].concat();
        exec::restore_inputs(call.abi, call.number, call.args, &mut pieces);
        let whole = Invocation { memory: Memory::new(&pieces), ..*call };
        paths::touches(&whole, item.has(Call::CUT), &self.paths)
    }

    fn release_until(
        &mut self,
        end: Time,
        to: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.releases.push_back(end);
        while let Some((record, payload)) =
            self.queue.pop_front_if(|(it, _)| it.time() <= Some(end))
        {
            let time = record.time().unwrap_or_default();
            let mut kept = PAYLOAD_PREFIX.to_vec();
            let mut is_whole = true;
            for (_, item) in payload::items(&payload) {
                if self.keeps(&item, &record, to)? {
                    kept.extend(item.as_bytes());
                } else {
                    is_whole = false;
                }
            }
            if is_whole {
                to(record)?;
                continue;
            }
            if kept.len() > PAYLOAD_PREFIX.len() {
                to(record.with_raw(&kept, self.streams)?)?;
            }
            if let Some(text) = self.limit_warning.take() {
                self.send(time, &Note::Warning(text).to_payload(time), to)?;
            }
        }
        Ok(())
    }

    /// Passes on what has waited for the item, if that is a call which is kept.
    fn keeps(
        &mut self,
        item: &Item<'_>,
        record: &Record,
        to: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<bool> {
        let tid = item.tid();
        Ok(match item.header.kind {
            kind::CALL if item.has(Call::CONTEXT) => {
                let mut later = self.verdicts.range((tid, item.time())..=(tid, Time::MAX));
                later.find(|(_, it)| it.takes_context).is_some_and(|(_, it)| it.is_chosen)
            }
            kind::CALL | kind::CALL_PENDING => {
                let Some(id) = self.id_of(item).filter(|&id| self.is_chosen(id) == Some(true))
                else {
                    return Ok(false);
                };
                self.send_waiting(id, record.time().unwrap_or_default(), to)?;
                true
            }
            kind::OPERATION => self.keeps_operation(item, record.time().unwrap_or_default(), to)?,
            kind::CALL_PART if is_of_operation(item) => false,
            kind::CALL_PART if let Some(id) = self.id_of(item) => {
                self.keeps_or_holds(id, || Waiting::Part(item.as_bytes().to_vec()))
            }
            kind::STACK if let Some((stack, _)) = item.parse::<item::Stack>() => {
                self.keeps_or_holds((tid, Time(stack.entered)), || Waiting::Stack(record.clone()))
            }
            kind::STACK_PART if let Some((part, _)) = item.parse::<StackPart>() => {
                let call = (tid, Time(part.since));
                match item.has(StackPart::OF_CALL) {
                    true => self.keeps_or_holds(call, || Waiting::Stack(record.clone())),
                    false => item.has(StackPart::OF_SAMPLE) || self.is_chosen(call) != Some(false),
                }
            }
            // These may be of a gap, which has no verdict.
            kind::BLOCKED
            | kind::WAKE
            | kind::HOT
            | kind::DEEP_SLEEP
            | kind::MAJOR_FAULT
            | payload::kind::ANNOTATIONS
                if let Some(since) = item.start_of_span() =>
            {
                self.is_chosen((tid, since)) != Some(false)
            }
            kind::EXIT => {
                self.waiting.remove(&tid);
                let of_thread = (tid, Time(0))..=(tid, item.time());
                self.early_pieces.extract_if(of_thread.clone(), |_, _| true).for_each(drop);
                self.verdicts.range_mut(of_thread).for_each(|(_, it)| it.has_ended = true);
                true
            }
            _ => true,
        })
    }

    fn keeps_operation(
        &mut self,
        item: &Item<'_>,
        time: Time,
        to: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<bool> {
        let parts = self.operation_parts.take(item);
        let is_chosen = self.paths.is_empty()
            || Invocation::of_item(item).is_some_and(|call| {
                let pieces = operations::join(&parts, &call.memory);
                let whole = Invocation { memory: Memory::new(&pieces), ..call };
                paths::touches(&whole, item.has(Call::CUT), &self.paths) == Touch::Yes
            });
        for part in parts.iter().filter(|_| is_chosen) {
            self.send(time, &[&PAYLOAD_PREFIX, &part[..]].concat(), to)?;
        }
        Ok(is_chosen)
    }

    fn is_chosen(&self, id: CallId) -> Option<bool> {
        self.verdicts.get(&id).map(|verdict| verdict.is_chosen)
    }

    /// A call in progress that does not touch the paths may yet do so by what it returns.
    fn keeps_or_holds(&mut self, (tid, entered): CallId, held: impl FnOnce() -> Waiting) -> bool {
        let verdict = self.verdicts.get(&(tid, entered));
        if let Some(verdict) = verdict.filter(|it| it.is_chosen || it.has_ended) {
            return verdict.is_chosen;
        }
        let waiting = self.waiting.entry(tid).or_default();
        if waiting.0 < entered {
            *waiting = (entered, Vec::new());
        }
        if waiting.0 == entered {
            waiting.1.push(held());
        }
        false
    }

    fn send_waiting(
        &mut self,
        (tid, entered): CallId,
        time: Time,
        to: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let waiting = self.waiting.get_mut(&tid).filter(|(of, _)| *of == entered);
        for held in waiting.map(|(_, held)| std::mem::take(held)).unwrap_or_default() {
            match held {
                Waiting::Part(item) => {
                    self.send(time, &[&PAYLOAD_PREFIX, &item[..]].concat(), to)?
                }
                Waiting::Stack(record) => to(record)?,
            }
        }
        Ok(())
    }

    fn send(
        &self,
        time: Time,
        payload: &[u8],
        to: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let sample = encode::raw_sample(encode::SYNTHETIC_ID, Pid(0), Tid(0), time, payload);
        self.streams.records(sample).try_for_each(|record| to(record?))
    }

    /// Of what is old, only a thread's latest call is remembered: it may still be in progress.
    fn forget(&mut self) {
        if self.releases.len() <= ROUNDS_REMEMBERED {
            return;
        }
        let Some(horizon) = self.releases.pop_front() else { return };
        let superseded = superseded_before(&self.verdicts, horizon);
        superseded.iter().for_each(|id| _ = self.verdicts.remove(id));
        self.verdicts.retain(|_, verdict| verdict.time >= horizon || !verdict.has_ended);
        let superseded = superseded_before(&self.early_pieces, horizon);
        superseded.iter().for_each(|id| _ = self.early_pieces.remove(id));
        self.old_tids.retain(|_, (_, time)| *time >= horizon);
    }
}

/// The calls whose threads had entered another by `time`.
fn superseded_before<T>(calls: &BTreeMap<CallId, T>, time: Time) -> Vec<CallId> {
    let pairs = calls.keys().zip(calls.keys().skip(1));
    pairs.filter(|(call, next)| call.0 == next.0 && next.1 < time).map(|(call, _)| *call).collect()
}
