//! Looks at each sample on its way to the trace, and puts in front of it what only this machine
//! knows: a waker's mappings, a lock's holder and a socket's peer.
//!
//! This runs a round or so after the event, on the thread that shows the trace. What has gone by then
//! stays unknown.

mod budget;
mod locks;
mod peers;

use budget::Budget;
use peers::Peers;
use rustc_hash::FxHashMap;
use tracer_ebpf::item::{self, kind};
use tracer_ebpf::why::Wake;

use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, Item, Note, Other};
use crate::format::perf::{Body, Comm, Mmap, TaskChange, encode};
use crate::source::live::snapshot;
use crate::syscall::capture::{Abi, Invocation, Memory, Outcome};
use crate::syscall::decode;
use crate::syscall::{CallKind, call_kind};

/// The processes that are not traced and whose mappings are followed, because they woke a target.
/// One more displaces the one that did so longest ago, which may have ended unseen.
const MAX_WAKERS: usize = 1024;

#[derive(Default)]
pub struct Lookups {
    /// With the time of their last wake-up.
    wakers: FxHashMap<Pid, Time>,
    peers: Peers,
    budget: Budget,
    /// Records to put in front of the one that is being looked at, and the time that they get.
    answers: Vec<u8>,
    time: Time,
}

impl Lookups {
    /// Whether this is a side-band record of a waker.
    pub fn follows(&self, body: &Body<'_>) -> bool {
        match body {
            Body::Mmap(Mmap { pid, .. })
            | Body::Comm(Comm { pid, .. })
            | Body::Exit(TaskChange { pid, .. }) => self.is_waker(*pid),
            _ => false,
        }
    }

    pub fn is_waker(&self, pid: Pid) -> bool {
        self.wakers.contains_key(&pid)
    }

    /// For the end of the trace.
    pub fn warning(&self) -> Option<String> {
        let skipped = self.budget.skipped;
        (skipped != 0).then(|| {
            format!(
                "{skipped} waits have no peer or lock holder: looking for those may take only a \
                 tenth of the time"
            )
        })
    }

    /// The records to put in front of this one.
    pub fn before(
        &mut self,
        body: &Body<'_>,
        time: Time,
        is_traced: impl Fn(Pid) -> bool,
    ) -> Vec<u8> {
        self.time = time;
        match body {
            Body::Sample(sample) => {
                for (_, item) in payload::items(sample.raw.unwrap_or_default()) {
                    self.item(&item, sample.stack_user.is_some(), &is_traced);
                }
            }
            Body::Exit(task)
                if task.tid == task.pid.leader() && self.wakers.remove(&task.pid).is_some() =>
            {
                self.note(task.pid, task.tid, time, &Note::WakerGone);
            }
            _ => {}
        }
        std::mem::take(&mut self.answers)
    }

    fn item(&mut self, item: &Item<'_>, has_stack: bool, is_traced: impl Fn(Pid) -> bool) {
        match item.header.kind {
            kind::WAKE if let Some((wake, _)) = item.parse::<Wake>() => {
                let pid = Pid(wake.waker.pid);
                if has_stack && !is_traced(pid) && self.wakers.insert(pid, self.time).is_none() {
                    self.forget_oldest_waker();
                    self.answers.extend(snapshot::mappings(
                        pid,
                        Tid(wake.waker.tid),
                        just_before(item),
                    ));
                }
            }
            kind::CALL | kind::CALL_PENDING
                if !item.has(item::Call::CONTEXT) && crate::base::procfs::is_own() =>
            {
                self.find_other_end(item);
            }
            _ => {}
        }
    }

    fn forget_oldest_waker(&mut self) {
        if self.wakers.len() > MAX_WAKERS
            && let Some((&pid, _)) = self.wakers.iter().min_by_key(|(_, time)| **time)
        {
            self.wakers.remove(&pid);
            self.note(pid, pid.leader(), self.time, &Note::WakerGone);
        }
    }

    fn note(&mut self, pid: Pid, tid: Tid, time: Time, note: &Note) {
        let payload = note.about(pid, tid, time);
        self.answers.extend(encode::raw_sample(
            encode::SYNTHETIC_ID,
            Pid(0),
            Tid(0),
            self.time,
            &payload,
        ));
    }

    fn find_other_end(&mut self, item: &Item<'_>) -> Option<()> {
        let (raw, args, pieces) = item.call()?;
        let is_pending = item.header.kind == kind::CALL_PENDING;
        let outcome = if is_pending { Outcome::Pending } else { Outcome::Returned(raw.result) };
        let (abi, number) = (Abi::from_wire(raw.abi)?, raw.number);
        let call = Invocation { abi, number, args, outcome, memory: Memory::new(pieces) };
        let awaited = decode::awaited(&call)?;
        let other = |pid: Pid| Other {
            since: raw.entered,
            pid: pid.0,
            comm: snapshot::comm(pid, pid.leader()),
        };
        let note = if call_kind(abi, number) == CallKind::Locks {
            // A lock that the call got has changed hands.
            if !is_pending && raw.result >= 0 {
                return None;
            }
            let kind = locks::Kind::wanted_by(&call)?;
            let search = || locks::holder(item.pid(), kind, &awaited.file);
            Note::LockHolder(other(self.budget.spend(search).flatten()?))
        } else {
            Note::Peer(other(self.peers.find(item.pid(), &awaited, &mut self.budget)?))
        };
        self.note(item.pid(), item.tid(), just_before(item), &note);
        Some(())
    }
}

fn just_before(item: &Item<'_>) -> Time {
    Time(item.time().0.saturating_sub(1))
}
