//! Gathers what arrives about a thread's span while it lasts, and gives it as a [`Why`] at its end.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tracer_ebpf::why::{self as wire, KernelFrames, Split};

use super::event::Thread;
use super::wakers;
use super::why::{Activity, Hot, Task, Waker, Why, party};
use crate::capture::Abi;
use crate::ids::{Tid, Time};
use crate::stack::{Stack, Unwinder};
use crate::tally::Tally;

#[derive(Default)]
pub struct Evidence {
    threads: FxHashMap<Tid, History>,
}

#[derive(Default)]
struct History {
    span: Span,
    /// The thread's last long sleep, and the task that it was really waiting for.
    last_wait: Option<(Interval, Task)>,
    last_activity: Option<(Interval, Activity)>,
}

#[derive(Default)]
pub struct Span {
    since: Time,
    slept_in: Option<Rc<Stack>>,
    hot: Tally<u64, Hot>,
    waker: Option<Waker>,
    first_waker: Option<Task>,
    pub peer: Option<Thread>,
    pub lock_holder: Option<Thread>,
}

type Interval = (Time, Time);

fn overlap(a: Interval, b: Interval) -> u64 {
    a.1.min(b.1).since(a.0.max(b.0))
}

fn kernel_stack(unwinder: &mut Unwinder, frames: &KernelFrames) -> Option<Rc<Stack>> {
    let len = frames.iter().position(|&address| address == 0).unwrap_or(frames.len());
    (len != 0).then(|| unwinder.kernel_stack(&frames[..len]))
}

impl Evidence {
    /// What an earlier span left is dropped: it ended short of the threshold, or was lost.
    pub fn span(&mut self, tid: Tid, since: Time) -> &mut Span {
        let span = &mut self.threads.entry(tid).or_default().span;
        if span.since != since {
            *span = Span { since, ..Span::default() };
        }
        span
    }

    pub fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
    }

    pub fn hot(&mut self, item: &wire::Hot, user: Option<Rc<Stack>>, unwinder: &mut Unwinder) {
        let hot = Hot { kernel: kernel_stack(unwinder, &item.frames), user };
        self.span(Tid(item.header.tid), Time(item.since)).hot.add(hot.shape(), 1, hot);
    }

    pub fn blocked(&mut self, item: &wire::Blocked, unwinder: &mut Unwinder) {
        self.span(Tid(item.header.tid), Time(item.since)).slept_in =
            kernel_stack(unwinder, &item.frames);
    }

    pub fn wake(&mut self, item: &wire::Wake, stack: Option<Rc<Stack>>, unwinder: &mut Unwinder) {
        let (tid, asleep) =
            (Tid(item.header.tid), (Time(item.asleep_since), Time(item.header.time)));
        let history = self.threads.get(&Tid(item.waker.tid));
        let half = asleep.1.since(asleep.0) / 2;
        let waited = history.and_then(|history| history.last_wait.as_ref());
        let waited = waited.filter(|(interval, _)| overlap(*interval, asleep) > half);
        let active = history.and_then(|history| history.last_activity.as_ref());
        let active = active.filter(|(interval, _)| overlap(*interval, asleep) > half / 2);
        let meanwhile = active.map(|(_, activity)| activity.clone());
        let task = party(&item.waker).map(|thread| Task { thread, stack, meanwhile });
        let waker = wakers::classify(task, kernel_stack(unwinder, &item.waker_frames).as_deref());
        let waking_task = if let Some(Waker::Task(task)) = &waker { Some(task) } else { None };
        // A waker that has been computing since its own wait is the one to name.
        let first_waker = waking_task
            .filter(|task| !matches!(task.meanwhile, Some(Activity::Computing(_))))
            .and(waited.map(|(_, first)| first.clone()))
            .filter(|first| first.thread.tid != tid);
        let last_wait = first_waker.as_ref().or(waking_task).map(|task| (asleep, task.clone()));
        let span = self.span(tid, Time(item.since));
        (span.waker, span.first_waker) = (waker, first_waker);
        span.slept_in = kernel_stack(unwinder, &item.sleeper_frames);
        self.threads.entry(tid).or_default().last_wait = last_wait;
    }

    /// `call` is None for a gap.
    pub fn explain(
        &mut self,
        tid: Tid,
        interval: Interval,
        split: &Split,
        call: Option<(Abi, u32)>,
    ) -> Why {
        let span = self.span(tid, interval.0);
        let why = Why {
            slept_in: span.slept_in.clone(),
            hot: span.hot.heaviest().map(|(hot, _)| hot.clone()),
            waker: span.waker.clone(),
            first_waker: span.first_waker.clone(),
            peer: span.peer,
            lock_holder: span.lock_holder,
            ..Why::of_split(interval.1.since(interval.0), split)
        };
        let activity = match call {
            Some((abi, number)) => Activity::Calling(abi, number),
            None if why.hot.is_some() || why.times.running >= why.times.duration() / 2 => {
                Activity::Computing(why.hot.clone())
            }
            None => Activity::HeldUp,
        };
        // A short span that is sent as a sample must not displace the long one just before it.
        let last = &mut self.threads.entry(tid).or_default().last_activity;
        if last.as_ref().is_none_or(|(earlier, _)| {
            earlier.1.since(earlier.0) <= 4 * interval.1.since(earlier.1)
        }) {
            *last = Some((interval, activity));
        }
        why
    }
}
