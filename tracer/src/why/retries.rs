//! Makes one episode of the attempts of a retry loop.

use std::collections::BTreeMap;

use super::cause::Judgement;
use super::groups::Groups;
use super::{Cause, Example, rules};
use crate::base::ids::{Tid, Time};
use crate::trace::Call;

#[derive(Default)]
pub struct Episodes {
    open: BTreeMap<Tid, Episode>,
}

struct Episode {
    since: Time,
    until: Time,
    /// An attempt that failed, with the state of the loop at its last.
    example: Example,
}

impl Episodes {
    pub fn follow(
        &mut self,
        call: &Call<'_>,
        example: &Example,
        threshold: u64,
        groups: &mut Groups,
    ) {
        let Some(retry) = example.why.retry else { return };
        let open =
            self.open.get_mut(&call.thread.tid).filter(|episode| episode.since == retry.since);
        if !retry.is_attempt {
            let is_backoff = rules::judge(call, &example.why) == Judgement::Backoff;
            open.into_iter().filter(|_| is_backoff).for_each(|episode| episode.until = call.exited);
            return;
        }
        if !rules::is_contended(call.invocation.abi, &retry) {
            return;
        }
        let tid = call.thread.tid;
        if self.open.get(&tid).is_some_and(|episode| episode.since != retry.since) {
            self.end(tid, threshold, groups);
        }
        let new = || Episode { since: retry.since, until: retry.since, example: example.clone() };
        let episode = self.open.entry(tid).or_insert_with(new);
        episode.until = call.exited;
        episode.example.why.retry = Some(retry);
        episode.example.lock_holder = episode.example.lock_holder.or(example.lock_holder);
        episode.example.unfinished = call.invocation.outcome.errno().is_some();
    }

    pub fn end(&mut self, tid: Tid, threshold: u64, groups: &mut Groups) {
        if let Some(Episode { since, until, example }) = self.open.remove(&tid)
            && until.since(since) >= threshold
        {
            groups.add(Cause::RetryLoop, until.since(since), 1, &example);
        }
    }

    pub fn end_all(&mut self, threshold: u64, groups: &mut Groups) {
        while let Some(&tid) = self.open.keys().next() {
            self.end(tid, threshold, groups);
        }
    }
}
