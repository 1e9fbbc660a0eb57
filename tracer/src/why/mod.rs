//! Judges each long span, and ends with the findings: what was slow, and whose fault it was.
//!
//! Events go in and nothing else, so every rule can be tested without a kernel. The rules know calls,
//! descriptors and the functions that locks are made of, and no program.

mod cause;
mod deadlock;
mod example;
mod finding;
mod groups;
#[cfg_attr(not(test), expect(dead_code, reason = "nothing names requests yet"))]
mod protocols;
mod rank;
mod retries;
mod rules;
mod sentence;
mod short;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

pub use cause::{Cause, Idle};
use cause::{Judgement, Part};
pub use example::{Example, Peer};
pub use finding::{Finding, IdleWaits, Report};
use groups::Groups;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::ids::{Pid, Tid, Time, nanoseconds};
use crate::trace::{Call, Event, Exit, Gap, Thread};

/// Past this many, every process is taken to have threads.
const MAX_THREADED: usize = 1 << 16;

/// What to make of one span.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub idle: Option<Idle>,
    /// No span alike has been seen before.
    pub is_novel: bool,
    pub peer: Option<Peer>,
    pub lock_holder: Option<Thread>,
}

pub struct Analysis {
    threshold: u64,
    start: Time,
    /// The trace has lasted at least this long.
    elapsed: u64,
    groups: Groups,
    idle: BTreeMap<Idle, IdleWaits>,
    retries: retries::Episodes,
    short: short::ShortSpans,
    waits: deadlock::Waits,
    /// The processes that have had more than one thread.
    threaded: FxHashSet<Pid>,
    has_lost: bool,
    /// The ids of the threads of the trace, by which a lock word's owner is checked.
    threads: FxHashMap<Tid, Thread>,
}

impl Analysis {
    pub fn new(threshold: Duration) -> Self {
        Self {
            threshold: nanoseconds(threshold),
            start: Time(0),
            elapsed: 0,
            groups: Groups::default(),
            idle: BTreeMap::new(),
            retries: retries::Episodes::default(),
            short: short::ShortSpans::default(),
            waits: deadlock::Waits::default(),
            threads: Default::default(),
            threaded: Default::default(),
            has_lost: false,
        }
    }

    /// Returns the verdict on a call, a stuck call or a gap.
    pub fn judge(&mut self, event: &Event<'_>) -> Option<Verdict> {
        match *event {
            Event::Call(call) => return self.call(call, true),
            Event::Stuck { call, is_last, .. } => return self.call(call, is_last),
            Event::Gap(gap) => return Some(self.gap(gap)),
            Event::ShortCall(call) => {
                let why = call.why.as_ref()?;
                let example = Example::of_call(call, why, None);
                self.retries.follow(call, &example, self.threshold, &mut self.groups);
                self.short.sample_call(call, rules::judge(call, why), example);
            }
            Event::ShortGap(gap) => self.short.sample_wait_for_cpu(Example::of_gap(gap)),
            Event::ShortTotal(total) => self.short.add(&total),
            Event::Settled(pid) => self.short.settle(pid, self.threshold, self.elapsed),
            Event::Tick(time) => self.elapsed = time.since(self.start),
            Event::Renumbered { old, .. } => self.forget(old),
            Event::Begin(time, _) => self.start = time,
            Event::Started(thread, _) | Event::Renamed(thread) => {
                self.threads.insert(thread.tid, thread);
                if thread.tid != thread.pid.leader() && self.threaded.len() < MAX_THREADED {
                    self.threaded.insert(thread.pid);
                }
            }
            Event::Lost(_) => self.has_lost = true,
            Event::Exit(Exit { thread, .. }) | Event::Vanished(thread) => {
                self.forget(thread.tid);
            }
            _ => {}
        }
        None
    }

    fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
        self.retries.end(tid, self.threshold, &mut self.groups);
        self.waits.note_exit(tid, &mut self.groups);
    }

    pub fn report(mut self, end: Time) -> Report {
        let duration_ns = end.since(self.start);
        self.retries.end_all(self.threshold, &mut self.groups);
        let deadlocks = self.waits.into_findings(
            |pid| self.threaded.len() == MAX_THREADED || self.threaded.contains(&pid),
            &mut self.groups,
        );
        self.short.add_findings(self.threshold, duration_ns, &mut self.groups);
        let mut idle: Vec<_> = self.idle.into_values().collect();
        idle.sort_by_key(|waits| Reverse(waits.total_ns));
        let (others, ungrouped_ns) = self.groups.into_findings();
        let findings = deadlocks.into_iter().chain(rank::rank(others)).collect();
        Report {
            duration_ns,
            threshold_ns: self.threshold,
            findings,
            ungrouped_ns,
            idle,
            has_lost: self.has_lost,
        }
    }

    /// A stuck call counts only if it never ends: otherwise its end counts.
    fn call(&mut self, call: &Call<'_>, counts: bool) -> Option<Verdict> {
        let why = call.why.as_ref()?;
        let judgement = rules::judge(call, why);
        let owner = rules::mutex_owner(call).and_then(|tid| self.threads.get(&tid));
        let owner = owner.filter(|owner| {
            owner.pid == call.thread.pid && judgement == Judgement::Stall(Cause::Lock)
        });
        let example = Example::of_call(call, why, owner.copied());
        self.retries.follow(call, &example, self.threshold, &mut self.groups);
        let mut verdict = Verdict {
            peer: example.peer.clone(),
            lock_holder: example.lock_holder,
            ..Verdict::default()
        };
        let parts = cause::parts(&why.times, self.threshold, Cause::InKernel, judgement);
        let is_unserved = example.unfinished || example::is_interrupted(&call.invocation);
        self.waits.retire(call.thread.tid, &mut self.groups);
        match judgement {
            Judgement::Stall(cause @ (Cause::Lock | Cause::FileLock)) if is_unserved && counts => {
                self.waits.add(cause, call.entered, example);
            }
            _ => {
                if !counts {
                    self.waits.note_stuck(call.entered, &example);
                }
                self.count(&parts, example, counts, &mut verdict);
            }
        }
        Some(verdict)
    }

    fn gap(&mut self, gap: &Gap) -> Verdict {
        let asleep = Judgement::Stall(Cause::Fault);
        let parts = cause::parts(&gap.why.times, self.threshold, Cause::Computing, asleep);
        let mut verdict = Verdict::default();
        self.count(&parts, Example::of_gap(gap), true, &mut verdict);
        verdict
    }

    fn count(&mut self, parts: &[Part], example: Example, counts: bool, verdict: &mut Verdict) {
        for &Part { judgement, nanoseconds } in parts {
            match judgement {
                Judgement::Stall(cause) if counts => {
                    verdict.is_novel |= self.groups.add(cause, nanoseconds, 1, &example)
                }
                Judgement::Idle(reason) if parts.len() == 1 => {
                    verdict.idle = Some(reason);
                    if counts {
                        let waits = self.idle.entry(reason).or_insert(IdleWaits {
                            reason,
                            count: 0,
                            total_ns: 0,
                        });
                        (waits.count, waits.total_ns) =
                            (waits.count + 1, waits.total_ns.saturating_add(nanoseconds));
                    }
                }
                _ => {}
            }
        }
    }
}
