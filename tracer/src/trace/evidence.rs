//! Gathers what arrives about a thread's span while it lasts, and gives it as a [`Why`] at its end.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_ebpf::why::{self as wire, KernelFrames, Split};

use super::event::Thread;
use super::wakers;
use super::why::{Hot, Waker, WakingTask, Why, party};
use crate::base::ids::{Tid, Time};
use crate::base::top_k::TopK;
use crate::stack::{Stack, Unwinder};

#[derive(Default)]
pub struct Evidence {
    threads: FxHashMap<Tid, Observed>,
}

#[derive(Default)]
pub struct Observed {
    since: Time,
    slept_in: Option<Arc<Stack>>,
    hot: TopK<u64, Hot>,
    waker: Option<Waker>,
    woken: Option<Time>,
    is_signalled: bool,
    pub peer: Option<Thread>,
    pub lock_holder: Option<Thread>,
}

pub fn kernel_stack(unwinder: &mut Unwinder, frames: &KernelFrames) -> Option<Arc<Stack>> {
    let len = frames.iter().position(|&address| address == 0).unwrap_or(frames.len());
    (len != 0).then(|| unwinder.kernel_stack(&frames[..len]))
}

impl Evidence {
    /// What an earlier span left is dropped: it ended short of the threshold, or was lost.
    pub fn span(&mut self, tid: Tid, since: Time) -> &mut Observed {
        let span = self.threads.entry(tid).or_default();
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
        let task = party(&item.waker).map(|thread| WakingTask { thread, stack });
        let waker_stack = kernel_stack(unwinder, &item.waker_frames);
        let span = self.span(Tid(item.header.tid), Time(item.since));
        span.waker = wakers::classify(task, waker_stack.as_deref());
        span.is_signalled = wakers::is_signal(waker_stack.as_deref());
        span.woken = Some(Time(item.header.time));
        span.slept_in = kernel_stack(unwinder, &item.sleeper_frames);
    }

    pub fn explain(&mut self, tid: Tid, since: Time, until: Time, split: &Split) -> Why {
        let span = self.span(tid, since);
        Why {
            slept_in: span.slept_in.clone(),
            hot: span.hot.heaviest().map(|(hot, _)| hot.clone()),
            waker: span.waker.clone(),
            woken: span.woken,
            is_signalled: span.is_signalled,
            peer: span.peer,
            lock_holder: span.lock_holder,
            ..Why::of_split(until.since(since), split)
        }
    }
}
