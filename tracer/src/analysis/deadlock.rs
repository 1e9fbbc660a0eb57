//! Looks for cycles among the threads that are still waiting for a lock as the trace ends.

use std::collections::BTreeMap;

use super::cause::Judgement;
use super::groups::Groups;
use super::{Cause, Example, Finding};
use crate::ids::Tid;

#[derive(Default)]
pub struct Waits {
    waits: BTreeMap<Tid, (Cause, Example)>,
}

impl Waits {
    pub fn add(&mut self, judgement: Judgement, example: Example) {
        if let Judgement::Stall(cause) = judgement {
            self.waits.insert(example.thread.tid, (cause, example));
        }
    }

    /// Each wait that is in no cycle goes to its group.
    pub fn into_findings(mut self, groups: &mut Groups) -> Vec<Finding> {
        let mut findings = Vec::new();
        while let Some(&first) = self.waits.keys().next() {
            // Each thread waits for one other, so a walk ends in a cycle or at a thread that is not here.
            let (mut path, mut next) = (Vec::new(), Some(first));
            while let Some((tid, wait)) = next.and_then(|tid| self.waits.remove_entry(&tid)) {
                next = holder(&wait).filter(|&holder| holder != tid || wait.0 == Cause::Lock);
                path.push(wait);
            }
            let start = path
                .iter()
                .position(|(_, wait)| Some(wait.thread.tid) == next)
                .unwrap_or(path.len());
            let cycle: Vec<_> = path.drain(start..).map(|(_, wait)| wait).collect();
            for (cause, wait) in path {
                groups.add(cause, wait.why.times.duration(), 1, &wait);
            }
            findings.extend(finding(cycle));
        }
        findings
    }
}

/// A file lock's holder is a process, and stands here as its leader.
fn holder((_, wait): &(Cause, Example)) -> Option<Tid> {
    wait.lock_holder.map(|holder| holder.tid)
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
        cycle,
    })
}
