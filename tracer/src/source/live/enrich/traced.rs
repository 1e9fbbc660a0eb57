//! Tells the records of the traced processes from those of all others.
//!
//! Side-band events cover whole CPUs, because events for each task would need threads × CPUs
//! descriptors. What they say about other processes goes no further than this.

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::item::{Exit, PAYLOAD_PREFIX, kind};

use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, Note};
use crate::format::perf::{Body, Sample};

pub struct Traced {
    /// With the time when each was last announced.
    pids: FxHashMap<Pid, Time>,
    /// Without `follow`, the only threads of those processes that are traced.
    tids: FxHashSet<Tid>,
    follow: bool,
}

impl Traced {
    pub fn new(follow: bool) -> Self {
        Self { pids: FxHashMap::default(), tids: FxHashSet::default(), follow }
    }

    pub fn has(&self, pid: Pid) -> bool {
        self.pids.contains_key(&pid)
    }

    /// Records must come in time order.
    pub fn admits(&mut self, body: &Body<'_>) -> bool {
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
