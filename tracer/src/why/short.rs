//! Finds the time that goes to many spans, each under the threshold.
//!
//! The totals are the kernel side's, and exact. What they cannot say (which file, which stack, whether
//! a sleep was idle) comes from the spans that it sends as samples, in proportion to their time.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_ebpf::why::TotalKey;

use super::cause::{Cause, Label};
use super::diagnosis::{Diagnosis, KnownCause, loops};
use super::findings::{Causes, Class, Key, Share};
use super::graph::Sample;
use super::walk::Hop;
use crate::base::ids::Pid;
use crate::base::top_k::TopK;
use crate::syscall::{self, capture::Abi};
use crate::trace::{Times, Total};

/// A total is a finding from this many thresholds on, and from this part of the trace's duration.
const THRESHOLDS: u64 = 5;
const CALLS_PART: u64 = 20;
/// Every busy thread waits for a CPU now and then, so that takes more.
const RUNQUEUE_PART: u64 = 4;
const MAX_KINDS: usize = 4096;

#[derive(Default)]
pub struct ShortSpans {
    /// By process, and by call or else for its gaps.
    kinds: BTreeMap<(Pid, Option<(Abi, u32)>), Kind>,
    waits_for_cpu: BTreeMap<Pid, TopK<Option<u32>, Hop>>,
    /// A sample has found no room.
    has_refused: bool,
}

#[derive(Default)]
struct Kind {
    count: u64,
    times: Times,
    /// The samples that slept, and those of them that were stalls.
    slept: u64,
    stalled: u64,
    /// By file.
    examples: TopK<Option<Vec<u8>>, Hop>,
    errors: u64,
    samples: u64,
    errno: Option<u16>,
    transfers: loops::Transfers,
    /// The samples that slept, by their cause.
    sleeps: TopK<Option<KnownCause>, Hop>,
    /// What the ticks found it running for.
    ticks: TopK<Option<KnownCause>, Option<Arc<Diagnosis>>>,
}

/// By process and call.
pub type Loops = BTreeMap<(Pid, Option<(Abi, u32)>), Arc<Diagnosis>>;

impl Kind {
    /// Sleeps count if most of those that were sampled were stalls.
    fn blamed(&self) -> Times {
        let sleeping = if 2 * self.stalled > self.slept { self.times.sleeping } else { 0 };
        Times { sleeping, runqueue: 0, ..self.times }
    }

    fn as_loop(&self, call: Option<(Abi, u32)>) -> Option<Arc<Diagnosis>> {
        let (abi, number) = call
            .filter(|_| self.times.running > self.times.sleeping.saturating_add(self.times.disk))?;
        let only = self.examples.heaviest().filter(|(_, share)| *share == 1.0);
        loops::diagnose(&loops::Calls {
            name: syscall::name(abi, number).to_string(),
            count: self.count,
            errors: self.errors,
            samples: self.samples,
            errno: self.errno,
            transfers: &self.transfers,
            file: only.and_then(|(hop, _)| hop.example.as_ref()?.file.as_deref()),
        })
    }
}

fn matters(total: u64, threshold: u64, share_of_trace: u64) -> bool {
    total >= threshold.saturating_mul(THRESHOLDS).max(share_of_trace)
}

fn add(causes: &mut Causes, hop: Hop, count: u64) {
    let key = Key::of(std::slice::from_ref(&hop));
    causes.add(Class::Short, &key, &Share::of_total(hop, count.max(2)), None);
}

impl ShortSpans {
    pub fn sample_call(&mut self, hop: Hop) {
        let (Some(example), Some(kind)) =
            (hop.example.clone(), self.kind(hop.thread.pid, hop.call))
        else {
            return;
        };
        let has_slept = example.why.times.sleeping != 0;
        if has_slept || example.why.times.disk != 0 {
            // Without its wake-up a sample cannot have a cause, and one with details tells it best.
            let details = hop.diagnosis.as_ref().map_or(0, |it| it.details.len() as u64);
            let weight = if example.why.slept_in.is_some() { 8 + details } else { 0 };
            kind.sleeps.add(hop.known_cause(), weight, hop.clone());
        }
        kind.samples += 1;
        if let Some((bytes, file)) = example.moved.zip(example.file.as_ref()) {
            kind.transfers.add(bytes, file);
        }
        kind.errno = example.errno.or(kind.errno);
        kind.slept += u64::from(has_slept);
        kind.stalled += u64::from(has_slept && hop.label.is_stall());
        if hop.label.is_stall() || !has_slept {
            // One that names its waker is the better example.
            kind.examples.add(
                example.file.clone(),
                2 + u64::from(example.why.waker.is_some()) + u64::from(hop.diagnosis.is_some()),
                hop,
            );
        }
    }

    pub fn sample_tick(&mut self, pid: Pid, sample: &Sample) {
        if let Some(kind) = self.kinds.get_mut(&(pid, sample.call)) {
            let diagnosis = sample.diagnosis.clone().filter(|it| !it.cause.row().is_of_runtime);
            kind.ticks.add(diagnosis.as_ref().map(|it| it.cause), 1, diagnosis);
        }
    }

    pub fn loops(&self) -> Loops {
        self.kinds.iter().filter_map(|(&key, kind)| Some((key, kind.as_loop(key.1)?))).collect()
    }

    pub fn sample_wait_for_cpu(&mut self, hop: Hop) {
        let Some(example) = hop.example.clone() else { return };
        let (pid, waited) = (hop.thread.pid, example.why.times.runqueue);
        let has_room =
            self.waits_for_cpu.len() < MAX_KINDS || self.waits_for_cpu.contains_key(&pid);
        self.has_refused |= !has_room;
        if waited != 0 && has_room {
            let preemptor = example.why.ran_instead.map(|preemptor| preemptor.tid.0);
            self.waits_for_cpu.entry(pid).or_default().add(preemptor, waited, hop);
        }
    }

    pub fn add(&mut self, Total { key, sums }: &Total) {
        let call =
            Abi::from_wire(key.abi as u8).zip((key.number != TotalKey::GAPS).then_some(key.number));
        // There are only as many as the kernel's table holds, and those that `settle` keeps.
        let kind = self.kinds.entry((Pid(key.pid), call)).or_default();
        let times = Times::new(sums.total_ns, sums.off_cpu, 0).in_call(call);
        kind.errors = kind.errors.saturating_add(sums.errors);
        kind.count = kind.count.saturating_add(sums.calls);
        kind.times.running = kind.times.running.saturating_add(times.running);
        kind.times.sleeping = kind.times.sleeping.saturating_add(times.sleeping);
        kind.times.disk = kind.times.disk.saturating_add(times.disk);
        kind.times.runqueue = kind.times.runqueue.saturating_add(times.runqueue);
    }

    /// Forgets a process that has ended, unless it may be a finding in a trace of `elapsed` or more.
    pub fn settle(&mut self, pid: Pid, threshold: u64, elapsed: u64) {
        let kinds = || self.kinds.range((pid, None)..).take_while(|((of, _), _)| *of == pid);
        let waited = kinds().fold(0u64, |sum, (_, it)| sum.saturating_add(it.times.runqueue));
        let has_waited = matters(waited, threshold, elapsed / RUNQUEUE_PART);
        if has_waited && self.waits_for_cpu.contains_key(&pid) {
            return;
        }
        self.waits_for_cpu.remove(&pid);
        let has_room = self.kinds.len() < MAX_KINDS / 2;
        let is_kept = |call, kind: &Kind| {
            kind.examples.heaviest().is_some()
                && (matters(kind.blamed().duration(), threshold, elapsed / CALLS_PART)
                    || (has_room && kind.as_loop(call).is_some()))
        };
        let light = kinds().filter(|((_, call), kind)| !is_kept(*call, kind));
        let light = Vec::from_iter(light.map(|(key, _)| *key));
        light.iter().for_each(|key| _ = self.kinds.remove(key));
    }

    fn kind(&mut self, pid: Pid, call: Option<(Abi, u32)>) -> Option<&mut Kind> {
        let has_room = self.kinds.len() < MAX_KINDS || self.kinds.contains_key(&(pid, call));
        self.has_refused |= !has_room;
        has_room.then(|| self.kinds.entry((pid, call)).or_default())
    }

    pub fn add_to(self, causes: &mut Causes, threshold: u64, duration: u64) {
        let matters = |total: u64, part: u64| matters(total, threshold, duration / part);
        let mut runqueues: BTreeMap<Pid, (u64, u64)> = BTreeMap::new();
        for ((pid, call), kind) in self.kinds {
            let (waited, count) = runqueues.entry(pid).or_default();
            (*waited, *count) =
                (waited.saturating_add(kind.times.runqueue), count.saturating_add(kind.count));
            let mut times = kind.blamed();
            if let Some((hop, 0.5..)) = kind.sleeps.heaviest()
                && hop.known_cause().is_some_and(|cause| cause.row().gathers_as.is_some())
            {
                let asleep = Times { running: 0, ..times };
                times = Times { running: times.running, ..Times::default() };
                let mut example = hop.to_example();
                example.why.times = asleep;
                let (example, total_ns) = (Some(Arc::new(example)), asleep.duration());
                if matters(total_ns, CALLS_PART) {
                    add(causes, Hop { example, total_ns, ..hop.clone() }, kind.count);
                }
            }
            if !matters(times.duration(), CALLS_PART) {
                continue;
            }
            if let Some((hop, share)) = kind.examples.heaviest() {
                let mut example = hop.to_example();
                example.why.times = times;
                example.one_of_files = example.file.take_if(|_| share <= 0.5);
                example.peer = example.peer.filter(|_| share > 0.5);
                let label = match times.running.max(times.disk).max(times.sleeping) {
                    most if most == times.disk => Label::Stall(Cause::Disk),
                    most if most == times.sleeping => hop.label,
                    _ => Label::Stall(Cause::InKernel),
                };
                let diagnosis = match (label, kind.ticks.heaviest()) {
                    (Label::Stall(Cause::InKernel), Some((found, 0.5..))) => found.clone(),
                    (Label::Stall(Cause::InKernel), _) => None,
                    _ => kind
                        .sleeps
                        .heaviest()
                        .filter(|(it, _)| it.label == label)
                        .and_then(|(it, _)| it.diagnosis.clone()),
                };
                let example = Some(Arc::new(example));
                add(
                    causes,
                    Hop { label, example, diagnosis, total_ns: times.duration(), ..hop.clone() },
                    kind.count,
                );
            } else if self.has_refused && call.is_some() {
                causes.add_ungrouped(times.duration());
            }
        }
        for (pid, (waited, count)) in
            runqueues.into_iter().filter(|(_, (waited, _))| matters(*waited, RUNQUEUE_PART))
        {
            if let Some((hop, _)) = self.waits_for_cpu.get(&pid).and_then(TopK::heaviest) {
                let times = hop.to_example().why.times;
                let cause = if times.throttled > times.runqueue / 2 {
                    Cause::Throttled
                } else {
                    Cause::CpuWait
                };
                add(
                    causes,
                    Hop { label: Label::Stall(cause), total_ns: waited, ..hop.clone() },
                    count,
                );
            } else if self.has_refused {
                causes.add_ungrouped(waited);
            }
        }
    }
}
