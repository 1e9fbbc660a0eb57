//! Puts an operation of an io_uring together from its item and what came as it was submitted.
//!
//! A thread has many in progress, and most of what comes ahead is for one that is never shown. So that is
//! kept for as long as there is room, the latest first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use tracer_ebpf::item::{Call as Wire, kind};
use tracer_ebpf::piece;
use tracer_ebpf::uring::opcode_of;

use super::Observer;
use super::calls::bare_call;
use super::event::{Event, Thread};
use super::paths::{self, Touch};
use super::tracker::Tracker;
use super::why::{Retry, Why};
use crate::base::ids::{Tid, Time};
use crate::format::payload::{Item, call_flag};
use crate::stack::Stack;
use crate::syscall::capture::{Memory, Outcome};

const MAX_PART_BYTES: usize = 16 << 20;
const MAX_SUBMITTERS: usize = 1 << 18;

/// They have these numbers in every ABI.
const SETUP_AND_ENTER: [u32; 2] = [425, 426];
const UNRECORDED: &str = "the program used io_uring, and the recording lacks the reads, writes and other \
                          operations inside its rings: record it again with this release";

/// The items that carry pieces for operations, by the time of the submission.
#[derive(Default)]
pub struct Parts {
    items: BTreeMap<(Time, Tid), Vec<Vec<u8>>>,
    bytes: usize,
}

/// The stacks of the calls that have submitted operations, in time order.
#[derive(Default)]
pub struct Submitters(VecDeque<(Time, Tid, Arc<Stack>)>);

/// Whether it is an operation's own item, or a part that comes ahead of one.
pub fn is_of_operation(item: &Item<'_>) -> bool {
    matches!(item.header.kind, kind::OPERATION | kind::CALL_PART)
        && item.parse::<Wire>().is_some_and(|(call, _)| opcode_of(call.number).is_some())
}

/// Its duration counts from here.
pub fn began(item: &Item<'_>) -> Option<Time> {
    let (call, _, pieces) = item.call()?;
    Some(Time(Memory::new(pieces).key(piece::kind::BEGAN).unwrap_or(call.entered)))
}

impl Parts {
    fn id(item: &Item<'_>) -> (Time, Tid) {
        (Time(item.parse::<Wire>().map_or(0, |(call, _)| call.entered)), item.tid())
    }

    pub fn add(&mut self, part: &Item<'_>) {
        self.items.entry(Self::id(part)).or_default().push(part.as_bytes().to_vec());
        self.bytes += part.as_bytes().len();
        while self.bytes > MAX_PART_BYTES
            && let Some((_, oldest)) = self.items.pop_first()
        {
            self.bytes -= oldest.iter().map(Vec::len).sum::<usize>();
        }
    }

    pub fn take(&mut self, operation: &Item<'_>) -> Vec<Vec<u8>> {
        let parts = self.items.remove(&Self::id(operation)).unwrap_or_default();
        self.bytes -= parts.iter().map(Vec::len).sum::<usize>();
        parts
    }
}

/// The pieces of the parts, and then the operation's own.
pub fn join(parts: &[Vec<u8>], own: &Memory<'_>) -> Vec<u8> {
    let early = parts.iter().filter_map(|part| Some(Item::first(part)?.call()?.2));
    Vec::from_iter(early.chain([own.as_bytes()])).concat()
}

impl Submitters {
    pub fn add(&mut self, item: &Item<'_>, stack: Option<Arc<Stack>>) {
        self.0.drain(..usize::from(self.0.len() == MAX_SUBMITTERS));
        let place = self.0.partition_point(|(time, ..)| *time <= item.time());
        stack.into_iter().for_each(|stack| self.0.insert(place, (item.time(), item.tid(), stack)));
    }

    fn find(&self, time: Time, tid: Tid) -> Option<Arc<Stack>> {
        let from = self.0.range(self.0.partition_point(|(other, ..)| *other < time)..);
        let found = from.take_while(|it| it.0 == time).find(|it| it.1 == tid)?;
        Some(found.2.clone())
    }
}

impl Tracker {
    /// Takes the number of a call, and warns at the first on a ring if the recording has no operations.
    #[inline]
    pub(super) fn miss_operations(&mut self, number: u32, to: &mut impl Observer) -> Result<()> {
        if SETUP_AND_ENTER.contains(&number) && std::mem::take(&mut self.lacks_operations) {
            to.observe(&Event::Warning(UNRECORDED))?;
        }
        Ok(())
    }

    /// An operation may outlast its thread, which it must not bring back.
    pub(super) fn operation(&mut self, item: &Item<'_>, to: &mut impl Observer) -> Result<()> {
        let (pid, tid) = (item.pid(), item.tid());
        let thread = self.threads.find(tid).unwrap_or(Thread { pid, tid, ..Thread::default() });
        let parts = self.operation_parts.take(item);
        let joined;
        let Some(mut call) = bare_call(item, thread) else { return Ok(()) };
        if !parts.is_empty() {
            joined = join(&parts, &call.invocation.memory);
            call.invocation.memory = Memory::new(&joined);
        }
        call.peer = self.operation_peer.take_if(|it| it.0 == call.entered).map(|it| it.1);
        call.entered = began(item).unwrap_or(call.entered);
        let is_over = !item.has(call_flag::AT_END);
        if !is_over {
            call.invocation.outcome = Outcome::Pending;
        }
        if paths::touches(&call.invocation, call.cut, &self.paths) != Touch::Yes {
            return Ok(());
        }
        if item.has(Wire::RETRY) {
            let retry =
                call.invocation.memory.circumstances().and_then(|it| Retry::new(it.retry, true));
            call.why = Some(Why { retry, ..Why::default() });
            to.observe(&Event::ShortCall(&call))?;
            call.why = None;
        }
        if call.is_sampled {
            to.observe(&Event::OperationSample(&call))?;
        }
        if item.has(Wire::UNSELECTED) {
            return Ok(());
        }
        let submitted = call.invocation.memory.key(piece::kind::SUBMITTER);
        if let Some(time) = submitted.filter(|_| self.filter.keeps_stack(item)) {
            call.stack = self.submitters.find(Time(time), tid);
            call.stack_lost = call.stack.is_none();
        }
        if is_over {
            self.count(&call);
        }
        to.observe(&Event::Operation(&call))
    }
}
