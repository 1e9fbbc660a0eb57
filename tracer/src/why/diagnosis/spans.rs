//! Diagnoses the parts of a span: its sleep, its time on a CPU and its wait for one.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::stacks::recognise;
use super::table::{KnownCause, State};
use super::{Diagnosis, runtimes};
use crate::base::human::{Bytes, Nanos, printable};
use crate::base::ids::{Pid, Time};
use crate::format::payload::{DiskLoad, Limits};
use crate::syscall::capture::Abi;
use crate::trace::{Clues, Hot, KernelLock, PageSource, Thread, Times, Why};

/// A cause must have this part of a span's time on a CPU, and from the second it has all.
const LEAST_SHARE: f64 = 0.25;
const NEARLY_ALL: f64 = 0.8;
/// A short sleep without a stack is taken to be like a sample that is no older than this.
const SAMPLE_REACH_NS: u64 = 1_000_000_000;
/// With more, a table starts again.
const MAX_REMEMBERED: usize = 1 << 14;

#[derive(Debug, Default)]
pub struct Diagnoses {
    pub asleep: Option<Arc<Diagnosis>>,
    pub waiting_for_cpu: Option<Arc<Diagnosis>>,
    pub running: Option<Running>,
}

/// The cause of a part of the time on a CPU.
#[derive(Debug)]
pub struct Running {
    pub diagnosis: Arc<Diagnosis>,
    pub share: f64,
    /// A tick that found the thread at it.
    pub hot: Option<Hot>,
}

/// A process, its call, and whether it waited for I/O.
type SleepKind = (Pid, Option<(Abi, u32)>, bool);

#[derive(Default)]
pub struct Diagnostician {
    limits: FxHashMap<Pid, Limits>,
    sampled_sleeps: FxHashMap<SleepKind, (Time, Arc<Diagnosis>)>,
}

impl Diagnoses {
    pub fn shared(self) -> Option<Arc<Self>> {
        let has_any =
            self.asleep.is_some() || self.waiting_for_cpu.is_some() || self.running.is_some();
        has_any.then(|| Arc::new(self))
    }
}

impl Diagnostician {
    pub fn set_limits(&mut self, pid: Pid, limits: &Limits) {
        if self.limits.len() == MAX_REMEMBERED {
            self.limits.clear();
        }
        self.limits.insert(pid, limits.clone());
    }

    pub fn forget(&mut self, pid: Pid) {
        self.limits.remove(&pid);
    }

    pub fn of_span(&self, pid: Pid, why: &Why) -> Diagnoses {
        let is_softirq = |thread: &Thread| thread.comm.as_bytes().starts_with(b"ksoftirqd/");
        let interrupts = why.ran_instead.filter(is_softirq).map(|thread| {
            Diagnosis::new(KnownCause::Interrupts, format!("{thread} had the CPU")).with([])
        });
        Diagnoses {
            asleep: self.of_sleep(pid, why),
            waiting_for_cpu: self.of_throttling(pid, &why.times).or(interrupts),
            running: why.clues.as_ref().and_then(|clues| self.of_running(pid, &why.times, clues)),
        }
    }

    /// `why` is given for those that were sampled. The others go by the last sample of their kind.
    pub fn of_short_span(
        &mut self,
        (pid, call, time): (Pid, Option<(Abi, u32)>, Time),
        times: &Times,
        why: Option<&Why>,
    ) -> Diagnoses {
        let kind = (pid, call, times.disk > times.sleeping);
        let asleep = match why {
            Some(why) => {
                if self.sampled_sleeps.len() == MAX_REMEMBERED {
                    self.sampled_sleeps.clear();
                }
                let diagnosis = self.of_sleep(pid, why);
                match &diagnosis {
                    Some(found) => self.sampled_sleeps.insert(kind, (time, found.clone())),
                    None => self.sampled_sleeps.remove(&kind),
                };
                diagnosis
            }
            None if self.sampled_sleeps.is_empty() || times.sleeping | times.disk == 0 => None,
            None => {
                let last = self.sampled_sleeps.get(&kind);
                last.filter(|it| time.since(it.0) < SAMPLE_REACH_NS).map(|it| it.1.clone())
            }
        };
        Diagnoses { asleep, waiting_for_cpu: self.of_throttling(pid, times), running: None }
    }

    /// For a tick in a short span.
    pub fn of_tick(&self, pid: Pid, hot: &Hot) -> Option<Arc<Diagnosis>> {
        // Every fork copies some page tables.
        let found = at_tick(hot).filter(|it| it.cause != KnownCause::Fork)?;
        let limit = self.memory_limit(pid, found.cause);
        Some(found.with(limit))
    }

    fn of_throttling(&self, pid: Pid, times: &Times) -> Option<Arc<Diagnosis>> {
        if times.throttled <= times.runqueue / 2 {
            return None;
        }
        let limit = self.limits.get(&pid).and_then(|limits| limits.cpu.as_ref()).map(|limit| {
            let [quota, period] =
                [limit.quota_us, limit.period_us].map(|it| Nanos(it.saturating_mul(1000)));
            let cpus = limit.quota_us as f64 / limit.period_us.max(1) as f64;
            let cgroup = printable(limit.cgroup.as_bytes());
            format!("The cgroup {cgroup} may run for {quota} in every {period}, or {cpus:.2} CPUs.")
        });
        Some(Diagnosis::new(KnownCause::CpuQuota, "its run queue was throttled").with(limit))
    }

    fn of_running(&self, pid: Pid, times: &Times, clues: &Clues) -> Option<Running> {
        let rounded = |share: f64| if share >= NEARLY_ALL { 1.0 } else { share };
        let stolen = clues.stolen_ns as f64 / times.running.max(1) as f64;
        if stolen >= LEAST_SHARE {
            let evidence = format!("the CPU's steal time rose by {}", Nanos(clues.stolen_ns));
            let diagnosis = Diagnosis::new(KnownCause::Stolen, evidence).with([]);
            return Some(Running { diagnosis, share: rounded(stolen), hot: None });
        }
        let (ticks, mut found) = (&clues.ticks.kept, BTreeMap::new());
        for [kernel, user] in ticks {
            let hot = Hot { kernel: kernel.clone(), user: user.clone() };
            if let Some(diagnosis) = at_tick(&hot) {
                let kind = (diagnosis.cause, diagnosis.module.clone());
                found.entry(kind).or_insert((0, diagnosis, hot)).0 += 1;
            }
        }
        let ((cause, _), (count, diagnosis, hot)) = found.into_iter().max_by_key(|(_, it)| it.0)?;
        let share = f64::from(count) / ticks.len() as f64;
        // One tick among a few may be chance.
        (share >= LEAST_SHARE && (count > 1 || share == 1.0)).then(|| {
            let evidence = format!("at {count} of {} ticks, {}", ticks.len(), diagnosis.evidence);
            let diagnosis = Diagnosis { evidence, ..diagnosis }.with(self.memory_limit(pid, cause));
            Running { diagnosis, share: rounded(share), hot: Some(hot) }
        })
    }

    fn of_sleep(&self, pid: Pid, why: &Why) -> Option<Arc<Diagnosis>> {
        use KnownCause::*;
        let clues = why.clues.as_deref().filter(|_| why.times.sleeping | why.times.disk != 0)?;
        let lock = clues.deep_sleep.as_ref().and_then(|sleep| sleep.lock.as_ref());
        let (cause, evidence) = lock
            .map(of_lock)
            .or_else(|| {
                recognise(why.slept_in.as_deref(), State::Asleep, clues.woken_from.as_deref())
            })
            .or_else(|| of_io(why, clues))?;
        let mut details = Vec::new();
        match (cause, lock, clues.faults.as_ref().map(|faults| &faults.source)) {
            (_, Some(KernelLock::File(name)), _) if !name.is_empty() => {
                details.push(format!("The locked file is {}.", printable(name)));
            }
            (_, Some(KernelLock::Directory(name)), _) => {
                details.push(format!("The locked directory is {}.", printable(name)));
            }
            (MajorFaults, _, Some(PageSource::File(name))) => {
                details.push(format!("The file is {}.", printable(name)));
            }
            // A wait for a page that is being read ahead does not count as a major fault.
            (MajorFaults, ..) => {
                let name = clues.deep_sleep.as_ref().and_then(|sleep| sleep.last_read.as_deref());
                details.extend(
                    name.map(|it| format!("The file that it last read is {}.", printable(it))),
                );
            }
            _ => {}
        }
        let waker = why.waking_task().map(|task| task.thread);
        details.extend(match cause {
            AddressSpaceLock | InodeLock => {
                why.lock_holder.or(waker).map(|it| format!("{it} held it."))
            }
            Fuse => waker.map(|thread| format!("The daemon is {thread}.")),
            _ => None,
        });
        details.extend(clues.disk.iter().filter(|_| cause.row().is_io).flat_map(disk_details));
        details.extend(self.memory_limit(pid, cause));
        Some(Diagnosis::new(cause, evidence).with(details))
    }

    fn memory_limit(&self, pid: Pid, cause: KnownCause) -> Option<String> {
        let limit = self.limits.get(&pid)?.memory.as_ref()?;
        let [cgroup, setting] = [&limit.cgroup, &limit.setting].map(|it| printable(it.as_bytes()));
        let bytes = Bytes(limit.bytes);
        match cause {
            KnownCause::CgroupReclaim | KnownCause::CgroupThrottling => {
                Some(format!("The cgroup {cgroup} has a limit of {bytes} ({setting})."))
            }
            KnownCause::Swap | KnownCause::MajorFaults if limit.is_reached => {
                Some(format!("Its cgroup {cgroup} is at its memory limit of {bytes} ({setting})."))
            }
            _ => None,
        }
    }
}

fn at_tick(hot: &Hot) -> Option<Diagnosis> {
    let in_kernel = hot.kernel.as_deref().and_then(|it| recognise(Some(it), State::Running, None));
    let in_kernel = in_kernel.map(|(cause, evidence)| Diagnosis::new(cause, evidence));
    in_kernel.or_else(|| runtimes::of_work(hot.user.as_ref()?))
}

fn of_lock(lock: &KernelLock) -> (KnownCause, String) {
    let (cause, whose) = match lock {
        KernelLock::AddressSpace => (KnownCause::AddressSpaceLock, "its own mmap_lock"),
        _ => (KnownCause::InodeLock, "an inode's i_rwsem"),
    };
    (cause, format!("the kernel reported contention on {whose}"))
}

/// For a wait for I/O whose stack says no more, or is not known.
fn of_io(why: &Why, clues: &Clues) -> Option<(KnownCause, String)> {
    if why.times.disk <= why.times.sleeping {
        return None;
    }
    match &clues.faults {
        Some(faults) if why.slept_in.is_none() => {
            let is_swap = faults.source == PageSource::Swap;
            let cause = if is_swap { KnownCause::Swap } else { KnownCause::MajorFaults };
            Some((cause, format!("the wait for I/O had {} major faults", faults.count)))
        }
        _ => clues.disk.as_ref().map(|_| (KnownCause::Device, "it was waiting for I/O".into())),
    }
}

fn disk_details(load: &DiskLoad) -> impl Iterator<Item = String> {
    let name = printable(load.name.as_bytes());
    let time = match (load.requests, load.total_ns) {
        (0, _) => "which completed no request meanwhile".to_owned(),
        (_, 0) => "whose requests took under 1ms".to_owned(),
        (count, total) => format!(
            "whose reads and writes for all processes took {} on average",
            Nanos(total / count)
        ),
    };
    let limit = load.limit.as_ref().map(|(cgroup, limit)| {
        let [cgroup, limit] = [cgroup, limit].map(|it| printable(it.as_bytes()));
        format!("The cgroup {cgroup} limits its I/O there: {limit}.")
    });
    let writer = load.writer.as_ref().map(|writer| {
        let (who, bytes) = (Thread::from(&writer.process), Bytes(writer.bytes));
        format!("{who} was writing to it too: {bytes} in {}.", Nanos(writer.during_ns))
    });
    [format!("The device is {name}, {time}.")].into_iter().chain(limit).chain(writer)
}
