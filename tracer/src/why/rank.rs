//! Orders findings by their time, except that of several which tell one story the most telling leads.
//!
//! When A waits for B, B waits for C and C computes, that is B's wait for C: it names both the place
//! of the stall and its cause. A's wait only passes it on, and C's gap is in its evidence.

use std::cmp::Reverse;

use super::{Cause, Finding};
use crate::trace::Thread;

/// Only this many of the largest are compared with one another.
const COMPARED: usize = 64;
/// A finding explains another only if it has at least one part in this many of its time.
const COMPARABLE: u64 = 4;

pub fn rank(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| Reverse(finding.total_ns));
    let largest = &findings[..findings.len().min(COMPARED)];
    let weight = |finding: &Finding| {
        let leaders =
            largest.iter().filter(|other| leads(other, finding) && !leads(finding, other));
        leaders.map(|leader| leader.total_ns.saturating_sub(1)).fold(finding.total_ns, u64::min)
    };
    let mut weighed: Vec<_> =
        findings.iter().map(weight).collect::<Vec<_>>().into_iter().zip(findings).collect();
    weighed.sort_by_key(|(weight, _)| Reverse(*weight));
    weighed.into_iter().map(|(_, finding)| finding).collect()
}

fn leads(leader: &Finding, other: &Finding) -> bool {
    let is_comparable = leader.total_ns >= other.total_ns / COMPARABLE;
    let passes_on = blamed(other).any(|thread| is_about(leader, thread));
    let is_evidence = blamed(leader).any(|thread| is_about(other, thread));
    is_comparable
        && if waits_for_another(other) {
            waits_for_another(leader) && passes_on
        } else {
            is_evidence
        }
}

fn waits_for_another(finding: &Finding) -> bool {
    finding.cause != Cause::CpuWait && blamed(finding).next().is_some()
}

/// The culprit, and the process at the other end.
fn blamed(finding: &Finding) -> impl Iterator<Item = Thread> {
    let culprit = finding.culprit().map(|task| task.thread);
    culprit.into_iter().chain(finding.example.peer.as_ref().and_then(|peer| peer.process))
}

/// A leader may stand for its whole process.
fn is_about(finding: &Finding, thread: Thread) -> bool {
    finding.threads.contains(&thread.tid) || finding.example.thread.pid.leader() == thread.tid
}
