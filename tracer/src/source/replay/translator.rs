//! Another tool's records go in by time, and the items that our kernel side would have sent come out.
//!
//! Entries and exits are paired by thread, and never across a loss. What the file does not say, such
//! as the arguments of a call whose entry it lacks, is marked as unknown.

use anyhow::Result;
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::item::{self, Header, PAYLOAD_PREFIX, kind};
use tracer_ebpf::multiplexed::wire_number;
use zerocopy::{Immutable, IntoBytes};

use super::tracepoints::{Hit, Tracepoint, Tracepoints};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, Note, call_flag};
use crate::format::perf::file::WallClock;
use crate::format::perf::{Body, Record, Streams};
use crate::source::Input;
use crate::syscall::capture::Abi;
use crate::syscall::decode;
use crate::syscall::selection::{Announce, Selection, StackConditions, Statuses};
use crate::syscall::{self, CaptureOptions, Run, Scope, Set};

/// The trace is released after this many bytes of records, which then still are in the cache.
const ROUND_BYTES: usize = 256 << 10;

pub struct Translator<'a> {
    tracepoints: Tracepoints,
    streams: &'a Streams,
    threads: FxHashMap<Tid, Thread>,
    /// The processes that run a 32-bit image.
    compat: FxHashSet<Pid>,
    /// The threads that have entered a call in this round.
    busy: Vec<Tid>,
    batch: Batch,
    /// What a batch travels with. No item in one looks at it.
    blank_record: Record,
    round_bytes: usize,
    now: Time,
    /// How many times records have been lost.
    losses: u64,
    malformed: u64,
    /// What has been made and not yet taken.
    made: Vec<Input<'static>>,
}

#[derive(Default)]
struct Thread {
    pid: Pid,
    comm: [u8; 16],
    /// Its first exit is that of the call that created it, which is its parent's.
    is_newborn: bool,
    is_busy: bool,
    call: Option<Entry>,
    status: Option<u32>,
}

#[derive(Clone, Copy)]
struct Entry {
    time: Time,
    abi: Abi,
    number: u32,
    args: [u64; 6],
    flags: u32,
    losses: u64,
}

struct Batch(Vec<u8>);

/// What the file holds, in the terms of our own recordings.
pub fn describe(tracepoints: &Tracepoints, clock: Option<WallClock>, start: Time) -> Run {
    let has_calls = tracepoints.abi.is_some() && tracepoints.iter().next().is_some();
    let calls = if has_calls { Set::all() } else { Set::none() };
    let has_stacks = tracepoints.iter().any(|tracepoint| tracepoint.has_stacks);
    let selection = Selection {
        stacks: StackConditions { calls: has_stacks.then(Set::all), ..Default::default() },
        calls,
        statuses: Statuses::all(),
        signals: 0,
        follow: true,
        ..Selection::default()
    };
    let scope = Scope {
        selection,
        // No memory at all was copied, which the decoder shows as addresses.
        capture: CaptureOptions::from(&decode::Options::default()),
        instructions: false,
        announce: Announce::Always,
        has_events: true,
        attached: Vec::new(),
        is_wide: false,
        limit: None,
    };
    let at_start = |at: WallClock| at.unix_ns.wrapping_add(start.0).wrapping_sub(at.time.0) as i64;
    Run {
        wall_clock_ns: clock.map(at_start),
        zone: None,
        scope,
        paths: None,
        excerpt: None,
        lacks_operations: true,
        skipped_ns: 0,
    }
}

impl<'a> Translator<'a> {
    pub fn new(tracepoints: Tracepoints, streams: &'a Streams, run: &Run, start: Time) -> Self {
        Self {
            tracepoints,
            streams,
            threads: FxHashMap::default(),
            compat: FxHashSet::default(),
            busy: Vec::new(),
            batch: Batch(run.to_note().to_payload(start)),
            blank_record: Record::blank(),
            round_bytes: 0,
            now: start,
            losses: 0,
            malformed: 0,
            made: Vec::new(),
        }
    }

    /// Returns the inputs that are ready by now, which for most records is none.
    #[inline]
    pub fn translate(&mut self, record: Record) -> Result<impl Iterator<Item = Input<'static>>> {
        self.now =
            self.now.max(record.time().filter(|&time| time != Time::MAX).unwrap_or_default());
        self.round_bytes += record.bytes().len();
        let is_of =
            |it: &Option<Tracepoint>| it.as_ref().is_some_and(|it| it.stream == record.stream());
        let is_entry = is_of(&self.tracepoints.enter);
        if let Some(native) = self.tracepoints.abi
            && (is_entry || is_of(&self.tracepoints.exit))
            && let Some(hit) = Hit::of(&record, self.streams)
        {
            let abi = match (self.compat.contains(&hit.pid), native) {
                (false, _) => native,
                (true, Abi::Aarch64) => Abi::Arm,
                (true, _) => Abi::I386,
            };
            let taken = if is_entry { self.enter(hit, abi) } else { self.exit(hit, abi) };
            self.malformed += u64::from(taken.is_none());
            if let Some(Some(stack)) = taken {
                // It must be with the tracker before its call, which may have the same time.
                self.made.push(Input::Items(record, payload::single(&stack, &[]).into()));
            }
        } else {
            let body = record.body(self.streams)?;
            self.side_band(&body, record.time());
            self.send();
            // At its end, perf repeats its losses in records without a time.
            let is_total = matches!(body, Body::LostSamples { .. }) && self.losses != 0;
            if !(is_total && record.time() == Some(Time(0))) {
                self.made.push(Input::Record(record));
            }
        }
        if self.round_bytes >= ROUND_BYTES {
            self.end_round();
        }
        Ok(self.made.drain(..))
    }

    /// The last inputs. Such a file never says what became of the threads that are left.
    pub fn finish(mut self) -> Vec<Input<'static>> {
        let mut in_calls = Vec::from_iter(self.threads.iter().filter(|(_, t)| t.call.is_some()));
        in_calls.sort_by_key(|(tid, _)| **tid);
        for (&tid, thread) in in_calls {
            self.batch.pending(thread, tid, call_flag::AT_END, self.now);
        }
        self.send();
        self.made.extend([Input::Mark(self.now), Input::BreakOff]);
        if self.tracepoints.abi.is_none() && self.tracepoints.iter().next().is_some() {
            let text = "the file is not from x86 or arm64: its calls stay samples";
            self.made.push(Input::Warning(text.into()));
        }
        if self.malformed != 0 {
            let text =
                format!("{} samples of calls do not fit their format: left out", self.malformed);
            self.made.push(Input::Warning(text));
        }
        self.made
    }

    /// None if the sample is malformed; else the item that claims its stack, if it has one.
    fn enter(
        &mut self,
        Hit { pid, tid, time, raw }: Hit<'_>,
        abi: Abi,
    ) -> Option<Option<item::Stack>> {
        let tracepoint = self.tracepoints.enter.as_ref()?;
        let number = wire_number(abi.to_wire().into(), tracepoint.number(raw)? as u32);
        let args = tracepoint.args(raw)?;
        let (has_stack, has_exits) = (tracepoint.has_stacks, self.tracepoints.exit.is_some());
        let thread = known(&mut self.threads, &mut self.batch, pid, tid, time);
        self.batch.abandon(thread, tid);
        thread.is_newborn = false;
        let flags = if has_stack { item::Call::STACK_SENT } else { 0 };
        thread.call = Some(Entry { time, abi, number, args, flags, losses: self.losses });
        if syscall::lookup(abi, number).is_some_and(|row| row.never_returns()) {
            thread.status = Some((args[0] as u32 & 0xff) << 8);
            self.batch.abandon(thread, tid);
        } else if !has_exits {
            self.batch.abandon(thread, tid);
        } else if !std::mem::replace(&mut thread.is_busy, true) {
            self.busy.push(tid);
        }
        Some(has_stack.then(|| stack_item(pid, tid, time, time)))
    }

    fn exit(
        &mut self,
        Hit { pid, tid, time, raw }: Hit<'_>,
        abi: Abi,
    ) -> Option<Option<item::Stack>> {
        let tracepoint = self.tracepoints.exit.as_ref()?;
        let number = wire_number(abi.to_wire().into(), tracepoint.number(raw)? as u32) as i32;
        let result = tracepoint.result(raw)?;
        let thread = known(&mut self.threads, &mut self.batch, pid, tid, time);
        let is_exec = |abi, number| syscall::lookup(abi, number).is_some_and(|row| row.is_exec());
        // `rt_sigreturn` exits with no number, and an exec with that of its new image's `execve`.
        let is_its_exit = |entry: &Entry| {
            entry.losses == self.losses
                && (number < 0 || entry.number == number as u32 || is_exec(entry.abi, entry.number))
        };
        let is_newborn = std::mem::take(&mut thread.is_newborn);
        let mut entry = match thread.call.take_if(|entry| is_its_exit(entry)) {
            Some(entry) => entry,
            None if number < 0 || (is_newborn && result == 0) => return Some(None),
            None => {
                self.batch.abandon(thread, tid);
                let flags = item::Call::NO_ENTRY | item::Call::NO_ARGS;
                Entry { time, abi, number: number as u32, args: [0; 6], flags, losses: 0 }
            }
        };
        let has_stack = tracepoint.has_stacks
            && entry.flags & item::Call::STACK_SENT == 0
            && !(result == 0 && is_exec(entry.abi, entry.number));
        entry.flags |= if has_stack { item::Call::STACK_SENT } else { 0 };
        let result = item::abi::result(entry.abi.to_wire(), result);
        self.batch.call(payload::header(kind::CALL, pid, tid, time), &entry, result);
        Some(has_stack.then(|| stack_item(pid, tid, entry.time, time)))
    }

    fn side_band(&mut self, body: &Body<'_>, time: Option<Time>) {
        let (threads, batch, now) = (&mut self.threads, &mut self.batch, self.now);
        match *body {
            // perf makes up a fork for each thread that it finds running.
            Body::Fork(task) if time != Some(Time(0)) => {
                let comm = threads.get(&task.parent_tid).map(|it| it.comm).unwrap_or_default();
                let thread = Thread { pid: task.pid, comm, is_newborn: true, ..Thread::default() };
                batch.start(&thread, task.tid, (task.parent_pid, task.parent_tid), now);
                threads.insert(task.tid, thread);
                self.set_compat(task.pid, self.compat.contains(&task.parent_pid));
            }
            Body::Comm(comm) => {
                // The leader ended before this exec, so its id has passed to the thread that made
                // it. No record ends that thread's old id.
                if comm.exec && !threads.contains_key(&comm.tid) {
                    let old = threads.extract_if(|_, thread| thread.pid == comm.pid);
                    old.for_each(|(tid, thread)| batch.end(thread, tid, now));
                }
                let thread = threads.entry(comm.tid).or_default();
                thread.pid = comm.pid;
                thread.comm = padded(comm.name);
                batch.start(thread, comm.tid, Default::default(), now);
            }
            // The events do not say which table a number is of, but the vDSO's place does.
            Body::Mmap(mmap) if mmap.path == b"[vdso]" => {
                self.set_compat(mmap.pid, mmap.start >> 32 == 0);
            }
            Body::Exit(task) if let Some(thread) = threads.remove(&task.tid) => {
                batch.end(thread, task.tid, now);
            }
            Body::Lost { records: others, .. } => {
                self.losses += 1;
                let header = payload::header(kind::LOST, Pid(0), Tid(0), now);
                batch.push(&item::Lost { header, calls: 0, others }, &[]);
            }
            _ => {}
        }
    }

    fn set_compat(&mut self, pid: Pid, is_compat: bool) {
        match is_compat {
            true => self.compat.insert(pid),
            false => self.compat.remove(&pid),
        };
    }

    /// Reports the calls in progress, as the live source does, and marks the time.
    fn end_round(&mut self) {
        for tid in self.busy.drain(..) {
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.is_busy = false;
                self.batch.pending(thread, tid, 0, self.now);
            }
        }
        self.round_bytes = 0;
        self.send();
        self.made.push(Input::Mark(self.now));
    }

    fn send(&mut self) {
        if self.batch.0.len() > PAYLOAD_PREFIX.len() {
            let items = Bytes::copy_from_slice(&self.batch.0);
            self.made.push(Input::Items(self.blank_record.clone(), items));
            self.batch.0.truncate(PAYLOAD_PREFIX.len());
        }
    }
}

#[inline]
fn known<'t>(
    threads: &'t mut FxHashMap<Tid, Thread>,
    batch: &mut Batch,
    pid: Pid,
    tid: Tid,
    time: Time,
) -> &'t mut Thread {
    threads.entry(tid).or_insert_with(|| {
        let thread = Thread { pid, ..Thread::default() };
        batch.start(&thread, tid, Default::default(), time);
        thread
    })
}

fn padded(name: &[u8]) -> [u8; 16] {
    let mut comm = [0; 16];
    let len = name.len().min(comm.len());
    comm[..len].copy_from_slice(&name[..len]);
    comm
}

fn stack_item(pid: Pid, tid: Tid, entered: Time, time: Time) -> item::Stack {
    item::Stack { header: payload::header(kind::STACK, pid, tid, time), entered: entered.0 }
}

impl Batch {
    #[inline]
    fn push(&mut self, fixed: &(impl IntoBytes + Immutable), tail: &[u8]) {
        let start = self.0.len();
        self.0.extend(fixed.as_bytes());
        self.0.extend(tail);
        let (size, at) = (self.0.len() - start, start + std::mem::offset_of!(Header, size));
        self.0[at..at + 2].copy_from_slice(&(size as u16).to_le_bytes());
    }

    fn start(&mut self, thread: &Thread, tid: Tid, parent: (Pid, Tid), time: Time) {
        let header = payload::header(kind::START, thread.pid, tid, time);
        let (parent_pid, parent_tid) = (parent.0.0, parent.1.0);
        self.push(&item::Start { header, parent_pid, parent_tid, comm: thread.comm }, &[]);
    }

    fn end(&mut self, mut thread: Thread, tid: Tid, time: Time) {
        self.abandon(&mut thread, tid);
        match thread.status {
            Some(status) => {
                let header = payload::header(kind::EXIT, thread.pid, tid, time);
                self.push(&item::Exit { header, status, superseded_by: 0 }, &[]);
            }
            None => {
                let gone = Note::Gone { tid: tid.0 }.to_payload(time);
                self.0.extend(&gone[PAYLOAD_PREFIX.len()..]);
            }
        }
    }

    #[inline]
    fn call(&mut self, mut header: Header, entry: &Entry, result: i64) {
        let (entered, number, abi) = (entry.time.0, entry.number, entry.abi.to_wire());
        let arg_count = syscall::arg_count(entry.abi, number).min(6);
        header.flags |= entry.flags;
        let call = item::Call { header, entered, result, number, abi, arg_count, reserved: 0 };
        self.push(&call, entry.args[..arg_count.into()].as_bytes());
    }

    fn pending(&mut self, thread: &Thread, tid: Tid, flags: u32, now: Time) {
        if let Some(entry) = &thread.call {
            let header = payload::header(kind::CALL_PENDING, thread.pid, tid, now);
            self.call(Header { flags, ..header }, entry, 0);
        }
    }

    /// Ends the thread's call, if it is in one, without a result or a duration.
    #[inline]
    fn abandon(&mut self, thread: &mut Thread, tid: Tid) {
        if let Some(entry) = thread.call.take() {
            let header = payload::header(kind::CALL, thread.pid, tid, entry.time);
            let flags = item::Call::NO_RETURN | item::Call::NO_ENTRY;
            self.call(Header { flags, ..header }, &entry, 0);
        }
    }
}
