//! What was observed of a long span: where its time went, where it was, and who else had a part.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use tracer_ebpf::why::{Party, Split, off_cpu};

use super::clues::Clues;
use super::event::{Comm, Thread};
use crate::base::ids::{Pid, Tid, Time};
use crate::stack::Stack;
use crate::syscall::capture::Abi;
use crate::syscall::{CallKind, Marks, call_kind, lookup};

/// In nanoseconds. The first five add up to the span's duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub running: u64,
    pub sleeping: u64,
    pub disk: u64,
    pub runqueue: u64,
    pub stopped: u64,
    /// The part of `runqueue` that began with the thread's cgroup out of quota.
    pub throttled: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Why {
    pub times: Times,
    /// Where in the kernel the thread slept.
    pub slept_in: Option<Arc<Stack>>,
    /// Where it was found running most often.
    pub hot: Option<Hot>,
    pub waker: Option<Waker>,
    /// When the sleep that it ended was over.
    pub woken: Option<Time>,
    /// The waker sent a signal.
    pub is_signalled: bool,
    pub ran_instead: Option<Thread>,
    /// The process at the other end of the pipe or local socket.
    pub peer: Option<Thread>,
    /// A file lock is held by a process, and is given as its leader.
    pub lock_holder: Option<Thread>,
    /// The thread had read a request at this time, and it had not been answered.
    pub request_at: Option<Time>,
    pub retry: Option<Retry>,
    /// The call's first argument is an address in the thread's innermost frames.
    pub waits_on_own_stack: bool,
    pub clues: Option<Arc<Clues>>,
}

#[derive(Clone, Debug)]
pub struct Hot {
    pub kernel: Option<Arc<Stack>>,
    pub user: Option<Arc<Stack>>,
}

#[derive(Clone, Debug)]
pub enum Waker {
    Task(WakingTask),
    Timer,
    Irq,
    Softirq,
}

#[derive(Clone, Debug)]
pub struct WakingTask {
    pub thread: Thread,
    pub stack: Option<Arc<Stack>>,
}

/// A loop in which a call fails for now and the thread sleeps.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub since: Time,
    pub number: u32,
    pub errno: u16,
    pub sleeps: u64,
    /// This call is one of the attempts, and not a sleep.
    pub is_attempt: bool,
}

impl Retry {
    pub(super) fn new(retry: tracer_ebpf::why::Retry, is_attempt: bool) -> Option<Self> {
        let tracer_ebpf::why::Retry { since, number, errno, sleeps } = retry;
        let (since, errno) = (Time(since), errno as u16);
        (since != Time(0)).then_some(Self { since, number, errno, sleeps, is_attempt })
    }
}

/// A long stretch between two calls of a thread.
#[derive(Clone, Debug)]
pub struct Gap {
    pub thread: Thread,
    pub since: Time,
    pub until: Time,
    /// The trace ended first.
    pub unfinished: bool,
    pub why: Why,
}

/// Spans that the kernel side has added up.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    pub key: tracer_ebpf::why::TotalKey,
    pub sums: tracer_ebpf::why::Total,
}

impl Times {
    /// What is not accounted for was spent running.
    pub fn new(duration: u64, off_cpu: [u64; off_cpu::COUNT], throttled: u64) -> Self {
        let mut running = duration;
        let mut take = |kind: u32| {
            let part = off_cpu[kind as usize].min(running);
            running -= part;
            part
        };
        let (sleeping, disk) = (take(off_cpu::SLEEPING), take(off_cpu::DISK));
        let (stopped, runqueue) = (take(off_cpu::STOPPED), take(off_cpu::RUNQUEUE));
        Self { running, sleeping, disk, runqueue, stopped, throttled: throttled.min(runqueue) }
    }

    /// A call that syncs also waits for I/O that other threads do, such as a journal's. And the kernel
    /// counts any wait on an io_uring as one for I/O, whatever its operations wait for.
    pub fn in_call(self, call: Option<(Abi, u32)>) -> Self {
        match call {
            Some((abi, number)) if call_kind(abi, number) == CallKind::Syncs => {
                self.asleep_for(true)
            }
            Some((abi, number))
                if lookup(abi, number).is_some_and(|it| it.marks.contains(Marks::URING)) =>
            {
                self.asleep_for(false)
            }
            _ => self,
        }
    }

    /// For a wait for an operation of an io_uring. One that syncs waits for a disk, and so does a slow
    /// read of a file.
    pub fn in_operation(self, (abi, number): (Abi, u32), is_on_file: bool) -> Self {
        self.asleep_for(match call_kind(abi, number) {
            CallKind::Receives(_) => is_on_file,
            kind => kind == CallKind::Syncs,
        })
    }

    /// With all of its sleep in disk wait, or none of it.
    pub fn asleep_for(self, is_for_disk: bool) -> Self {
        let asleep = self.sleeping.saturating_add(self.disk);
        let (disk, sleeping) = if is_for_disk { (asleep, 0) } else { (0, asleep) };
        Self { disk, sleeping, ..self }
    }

    pub fn duration(&self) -> u64 {
        [self.sleeping, self.disk, self.runqueue, self.stopped]
            .into_iter()
            .fold(self.running, u64::saturating_add)
    }
}

impl Why {
    pub(super) fn of_split(duration: u64, split: &Split) -> Self {
        let times = Times::new(duration, split.off_cpu, split.throttled);
        Self { times, ran_instead: party(&split.preemptor), ..Self::default() }
    }

    /// Where in the kernel most of the time went.
    pub fn kernel_stack(&self) -> Option<&Arc<Stack>> {
        let running_in = self.hot.as_ref().and_then(|hot| hot.kernel.as_ref());
        let is_mostly_running =
            self.times.running > self.times.sleeping.saturating_add(self.times.disk);
        if is_mostly_running { running_in } else { self.slept_in.as_ref() }
    }

    /// For a span that has ended. The wake-up from any sleep as long as the threshold is due to be reported,
    /// but a kernel may run no program for one.
    pub fn lacks_wake(&self, threshold: u64) -> bool {
        let has_waker =
            self.waker.is_some() || self.clues.as_ref().is_some_and(|it| it.woken_from.is_some());
        self.times.sleeping.saturating_add(self.times.disk) >= threshold
            && !(self.woken.is_some() && has_waker)
    }

    /// Where in the program it was found running most often.
    pub fn hot_user_stack(&self) -> Option<&Arc<Stack>> {
        self.hot.as_ref()?.user.as_ref()
    }

    pub fn waking_task(&self) -> Option<&WakingTask> {
        if let Some(Waker::Task(task)) = &self.waker { Some(task) } else { None }
    }
}

impl Hot {
    /// The same for samples that fell in the same functions, whatever the instruction.
    pub fn shape(&self) -> u64 {
        let mut hasher = rustc_hash::FxHasher::default();
        for stack in [&self.kernel, &self.user].into_iter().flatten() {
            for (depth, frame) in stack.frames.iter().enumerate() {
                let call_site = (depth != 0 && frame.function.is_none()).then_some(frame.address);
                (&frame.module, &frame.function, call_site).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

pub(super) fn party(party: &Party) -> Option<Thread> {
    let comm = Comm::new(&party.comm);
    (!comm.as_bytes().is_empty()).then_some(Thread {
        pid: Pid(party.pid),
        // The last thread of a process has lost its own id by the time that it wakes the parent.
        tid: Tid(if party.tid == 0 { party.pid } else { party.tid }),
        comm,
    })
}
