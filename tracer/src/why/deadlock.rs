//! Looks for cycles among the threads that are still waiting for a lock as the trace ends, or as
//! a signal ends them.

use std::collections::{BTreeMap, VecDeque};

use super::groups::Groups;
use super::{Cause, Example, Finding};
use crate::base::ids::{Pid, Tid, Time};
use crate::trace::Thread;

/// Only so many of the threads that ended in their waits, the latest, can be found in a cycle.
const MAX_ENDED: usize = 4096;

#[derive(Default)]
pub struct Waits {
    ended: VecDeque<Tid>,
    waits: BTreeMap<Tid, LockWait>,
    /// Who held the lock when each thread's call was found stuck, and when that call was entered.
    holders: BTreeMap<Tid, (Time, Thread)>,
}

struct LockWait {
    cause: Cause,
    entered: Time,
    example: Example,
}

impl LockWait {
    fn duration(&self) -> u64 {
        self.example.why.times.duration()
    }

    fn add_to(&self, groups: &mut Groups) {
        groups.add(self.cause, self.duration(), 1, &self.example);
    }
}

impl Waits {
    pub fn note_stuck(&mut self, entered: Time, example: &Example) {
        self.holders
            .extend(example.lock_holder.map(|holder| (example.thread.tid, (entered, holder))));
    }

    /// A wait that never got its lock: the trace ended, or a signal came, as when Ctrl-C ends a
    /// command that is deadlocked.
    pub fn add(&mut self, cause: Cause, entered: Time, mut example: Example) {
        let stuck = self.holders.remove(&example.thread.tid).filter(|(since, _)| *since == entered);
        example.lock_holder = example.lock_holder.or(stuck.map(|(_, holder)| holder));
        self.waits.insert(example.thread.tid, LockWait { cause, entered, example });
    }

    /// The thread has gone on to something else.
    pub fn retire(&mut self, tid: Tid, groups: &mut Groups) {
        if let Some(wait) = self.waits.remove(&tid) {
            wait.add_to(groups);
        }
    }

    pub fn note_exit(&mut self, tid: Tid, groups: &mut Groups) {
        self.holders.remove(&tid);
        self.ended.extend(self.waits.contains_key(&tid).then_some(tid));
        if self.ended.len() > MAX_ENDED
            && let Some(oldest) = self.ended.pop_front()
        {
            self.retire(oldest, groups);
        }
    }

    /// Each wait that is in no cycle goes to its group.
    pub fn into_findings(
        mut self,
        has_threads: impl Fn(Pid) -> bool,
        groups: &mut Groups,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        while let Some(&first) = self.waits.keys().next() {
            // Each thread waits for one other, so a walk ends in a cycle or at a thread that is not here.
            let (mut path, mut next) = (Vec::new(), Some(first));
            while let Some((tid, wait)) = next.and_then(|tid| self.waits.remove_entry(&tid)) {
                // A file lock's holder is a process, and another of its threads may yet release it.
                let is_sure = |holder: &Thread| {
                    wait.cause == Cause::Lock || (holder.tid != tid && !has_threads(holder.pid))
                };
                next = wait.example.lock_holder.filter(is_sure).map(|holder| holder.tid);
                path.push(wait);
            }
            let start = path.iter().position(|wait| Some(wait.example.thread.tid) == next);
            let start = start.filter(|&start| are_simultaneous(&path[start..]));
            let cycle = path.split_off(start.unwrap_or(path.len()));
            path.iter().for_each(|wait| wait.add_to(groups));
            findings.extend(finding(cycle.into_iter().map(|wait| wait.example).collect()));
        }
        findings
    }
}

/// Threads that took turns to give up on each other's locks never held one another up at once.
fn are_simultaneous(waits: &[LockWait]) -> bool {
    let last = waits.iter().map(|wait| wait.entered).max().unwrap_or_default();
    waits.iter().all(|wait| last.since(wait.entered) <= wait.duration())
}

fn finding(cycle: Vec<Example>) -> Option<Finding> {
    let durations = || cycle.iter().map(|wait| wait.why.times.duration());
    Some(Finding {
        cause: Cause::Deadlock,
        total_ns: durations().fold(0, u64::saturating_add),
        count: cycle.len() as u64,
        longest_ns: durations().max(),
        threads: cycle.iter().map(|wait| wait.thread.tid).collect(),
        example: cycle.first()?.clone(),
        share: 1.0,
        has_other_files: cycle.iter().any(|wait| wait.file != cycle[0].file),
        has_other_peers: false,
        cycle,
    })
}
