//! Makes one episode of the attempts of a retry loop.

use std::collections::BTreeMap;

use super::cause::Label;
use super::example::Example;
use super::interval::Interval;
use super::labels;
use crate::base::ids::Tid;
use crate::trace::{Call, Thread};

#[derive(Default)]
pub struct Episodes {
    open: BTreeMap<Tid, Episode>,
}

#[derive(Clone)]
pub struct Episode {
    pub span: Interval,
    /// An attempt that failed, with the state of the loop at its last.
    pub example: Example,
    /// Its attempts have found the lock in different hands.
    has_several_holders: bool,
}

impl Episode {
    pub fn only_holder(&self) -> Option<Thread> {
        self.example.lock_holder.filter(|_| !self.has_several_holders)
    }
}

impl Episodes {
    /// Returns the episode that the call shows to be over, and the one that it is a part of.
    pub fn follow(
        &mut self,
        call: &Call<'_>,
        example: &Example,
        label: Label,
    ) -> (Option<Episode>, Option<Episode>) {
        let (Some(retry), tid) = (example.why.retry, call.thread.tid) else { return (None, None) };
        let is_same = |episode: &Episode| episode.span.start == retry.since;
        if !retry.is_attempt {
            let open = self.open.get_mut(&tid).filter(|it| is_same(it) && label == Label::Backoff);
            if let Some(Episode { span, example: attempt, .. }) = open {
                span.end = call.exited;
                // An operation of an io_uring has no stack of its own.
                attempt.stack = attempt.stack.take().or_else(|| example.stack.clone());
            }
            return (None, None);
        }
        if !labels::is_contended(call.invocation.abi, &retry) {
            return (None, None);
        }
        let is_another = self.open.get(&tid).is_some_and(|episode| !is_same(episode));
        let ended = if is_another { self.end(tid) } else { None };
        let span = Interval::new(retry.since, call.exited);
        let episode = self.open.entry(tid).or_insert_with(|| Episode {
            span,
            example: example.clone(),
            has_several_holders: false,
        });
        episode.span = span;
        episode.example.why.retry = Some(retry);
        let holders = episode.example.lock_holder.zip(example.lock_holder);
        episode.has_several_holders |= holders.is_some_and(|(first, now)| first.pid != now.pid);
        episode.example.lock_holder = episode.example.lock_holder.or(example.lock_holder);
        episode.example.unfinished = call.invocation.outcome.errno().is_some();
        (ended, Some(episode.clone()))
    }

    pub fn end(&mut self, tid: Tid) -> Option<Episode> {
        self.open.remove(&tid)
    }

    pub fn end_all(&mut self) -> Vec<Episode> {
        std::mem::take(&mut self.open).into_values().collect()
    }
}
