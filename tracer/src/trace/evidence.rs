//! Gathers what arrives about a thread's span while it lasts, and gives it as a [`Why`] at its end.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_ebpf::why::{self as wire, KernelFrames, Split};

use super::event::Thread;
use super::wakers;
use super::why::{Activity, Hot, Waker, WakingTask, Why, party};
use crate::base::ids::{Tid, Time};
use crate::base::top_k::TopK;
use crate::stack::{Stack, Unwinder};
use crate::syscall::capture::Invocation;
use crate::syscall::decode;
use crate::syscall::{CallKind, call_kind, futex_word};

#[derive(Default)]
pub struct Evidence {
    threads: FxHashMap<Tid, History>,
}

#[derive(Default)]
struct History {
    span: Observed,
    last_wait: Option<EndedWait>,
    last_activity: Option<(Interval, Activity)>,
}

#[derive(Default)]
pub struct Observed {
    since: Time,
    slept_in: Option<Arc<Stack>>,
    hot: TopK<u64, Hot>,
    waker: Option<Waker>,
    asleep: Interval,
    is_signalled: bool,
    /// The wait that the waker was in for most of this one.
    wakers_wait: Option<EndedWait>,
    pub peer: Option<Thread>,
    pub lock_holder: Option<Thread>,
}

/// A long sleep that another task ended.
#[derive(Clone)]
struct EndedWait {
    asleep: Interval,
    lock: Option<Lock>,
    first_waker: WakingTask,
    releaser: WakingTask,
}

/// What a call waits to get, as far as that tells one lock from another.
#[derive(Clone, Copy, PartialEq)]
enum Lock {
    Futex(u64),
    Semaphores(u32),
    /// The locks of `flock` and of `fcntl` are apart, so the call is a part of it.
    File {
        call: u32,
        device: (u32, u32),
        inode: u64,
    },
}

impl Lock {
    fn of(call: &Invocation<'_>) -> Option<Self> {
        match call_kind(call.abi, call.number) {
            CallKind::Semaphore => Some(Self::Semaphores(call.args[0] as u32)),
            CallKind::Locks => decode::awaited(call).map(|awaited| Self::File {
                call: call.number,
                device: awaited.file.file_system_device(),
                inode: awaited.file.inode(),
            }),
            _ => futex_word(call.abi, call.number, &call.args).map(Self::Futex),
        }
    }
}

type Interval = (Time, Time);

fn overlap(a: Interval, b: Interval) -> u64 {
    a.1.min(b.1).since(a.0.max(b.0))
}

fn kernel_stack(unwinder: &mut Unwinder, frames: &KernelFrames) -> Option<Arc<Stack>> {
    let len = frames.iter().position(|&address| address == 0).unwrap_or(frames.len());
    (len != 0).then(|| unwinder.kernel_stack(&frames[..len]))
}

impl Evidence {
    /// What an earlier span left is dropped: it ended short of the threshold, or was lost.
    pub fn span(&mut self, tid: Tid, since: Time) -> &mut Observed {
        let span = &mut self.threads.entry(tid).or_default().span;
        if span.since != since {
            *span = Observed { since, ..Observed::default() };
        }
        span
    }

    pub fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
    }

    pub fn retain(&mut self, is_traced: impl Fn(Tid) -> bool) {
        self.threads.retain(|&tid, _| is_traced(tid));
    }

    pub fn hot(&mut self, item: &wire::Hot, user: Option<Arc<Stack>>, unwinder: &mut Unwinder) {
        let hot = Hot { kernel: kernel_stack(unwinder, &item.frames), user };
        self.span(Tid(item.header.tid), Time(item.since)).hot.add(hot.shape(), 1, hot);
    }

    pub fn blocked(&mut self, item: &wire::Blocked, unwinder: &mut Unwinder) {
        self.span(Tid(item.header.tid), Time(item.since)).slept_in =
            kernel_stack(unwinder, &item.frames);
    }

    pub fn wake(&mut self, item: &wire::Wake, stack: Option<Arc<Stack>>, unwinder: &mut Unwinder) {
        let (tid, asleep) =
            (Tid(item.header.tid), (Time(item.asleep_since), Time(item.header.time)));
        let history = self.threads.get(&Tid(item.waker.tid));
        let half = asleep.1.since(asleep.0) / 2;
        let waited = history.and_then(|history| history.last_wait.clone());
        let waited = waited.filter(|wait| {
            overlap(wait.asleep, asleep) > half && wait.first_waker.thread.tid != tid
        });
        let active = history.and_then(|history| history.last_activity.as_ref());
        let active = active.filter(|(interval, _)| overlap(*interval, asleep) > half / 2);
        let meanwhile = active.map(|(_, activity)| activity.clone());
        // A waker that has been computing since its own wait is the one to name.
        let waited = waited.filter(|_| !matches!(meanwhile, Some(Activity::Computing(_))));
        let task = party(&item.waker).map(|thread| WakingTask { thread, stack, meanwhile });
        let waker_stack = kernel_stack(unwinder, &item.waker_frames);
        let span = self.span(tid, Time(item.since));
        span.waker = wakers::classify(task, waker_stack.as_deref());
        span.is_signalled = wakers::is_signal(waker_stack.as_deref());
        span.wakers_wait = waited.filter(|_| matches!(span.waker, Some(Waker::Task(_))));
        (span.asleep, span.slept_in) = (asleep, kernel_stack(unwinder, &item.sleeper_frames));
    }

    /// `call` is None for a gap.
    pub fn explain(
        &mut self,
        tid: Tid,
        interval: Interval,
        split: &Split,
        call: Option<&Invocation<'_>>,
    ) -> Why {
        let span = self.span(tid, interval.0);
        let lock = call.and_then(Lock::of);
        let (asleep, wakers_wait) = (span.asleep, span.wakers_wait.as_ref());
        let why = Why {
            slept_in: span.slept_in.clone(),
            hot: span.hot.heaviest().map(|(hot, _)| hot.clone()),
            waker: span.waker.clone(),
            first_waker: wakers_wait.map(|wait| wait.first_waker.clone()),
            releaser: wakers_wait
                .filter(|wait| lock.is_some() && wait.lock == lock)
                .map(|wait| wait.releaser.clone()),
            is_signalled: span.is_signalled,
            peer: span.peer,
            lock_holder: span.lock_holder,
            ..Why::of_split(interval.1.since(interval.0), split)
        };
        let activity = match call {
            Some(call) => Activity::Calling(call.abi, call.number),
            None if why.hot.is_some() || why.times.running >= why.times.duration() / 2 => {
                Activity::Computing(why.hot.clone())
            }
            None => Activity::HeldUp,
        };
        let history = self.threads.entry(tid).or_default();
        if let Some((first_waker, releaser)) =
            why.busy_waker().cloned().zip(why.lock_releaser().cloned())
        {
            history.last_wait =
                (!why.is_signalled).then_some(EndedWait { asleep, lock, first_waker, releaser });
        }
        // A short span that is sent as a sample must not displace the long one just before it.
        let last = &mut history.last_activity;
        if last.as_ref().is_none_or(|(earlier, _)| {
            earlier.1.since(earlier.0) <= interval.1.since(earlier.1).saturating_mul(4)
        }) {
            *last = Some((interval, activity));
        }
        why
    }
}
