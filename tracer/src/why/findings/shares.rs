//! Divides the time of one piece of work among its causes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::key::{Key, root};
use crate::base::ids::Time;
use crate::base::top_k::TopK;
use crate::trace::Hot;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::graph::Wait;
use crate::why::walk::{Hop, Sink};

/// Further causes of one piece of work count as unexplained.
const MAX_SHARES: usize = 4096;

#[derive(Default)]
pub struct Shares {
    pub by_cause: FxHashMap<Key, Share>,
    /// What is explained, and has been taken out of the above.
    pub known_ns: u64,
    /// The work is real, so that a wait on its path is not idle.
    pub is_work: bool,
    pub no_longer_idle: Vec<(Idle, u64)>,
}

#[derive(Default)]
pub struct Share {
    pub total_ns: u64,
    /// The waits, round trips, long spans or processes that it is made of.
    pub parts: u64,
    /// The part before its request was read.
    pub queued_ns: u64,
    pub longest_ns: u64,
    pub longest_at: Time,
    /// The part that is being added to, and its time so far.
    current: (u64, u64),
    chains: TopK<u64, Vec<Hop>>,
}

impl Shares {
    pub fn of_work() -> Self {
        Self { is_work: true, ..Self::default() }
    }

    pub fn explained(&self) -> u64 {
        let known = self.by_cause.iter().filter(|(key, _)| key.cause != Cause::SetAside);
        known.map(|(_, share)| share.total_ns).fold(self.known_ns, u64::saturating_add)
    }

    /// The chain to the cause that took the most.
    pub fn main_chain(&self) -> &[Hop] {
        let largest = self.by_cause.iter().max_by_key(|(key, share)| (share.total_ns, *key));
        largest.map_or(&[], |(_, share)| share.chain())
    }
}

impl Share {
    /// One that the kernel side has added up.
    pub fn of_total(hop: Hop, count: u64) -> Self {
        let mut share = Self { total_ns: hop.total_ns, parts: count, ..Self::default() };
        share.chains.add(0, 1, vec![hop]);
        share
    }

    pub fn chain(&self) -> &[Hop] {
        self.chains.heaviest().map_or(&[], |(chain, _)| chain)
    }
}

/// The same for chains that tell the same story.
pub fn story(chain: &[Hop]) -> u64 {
    let Some(last) = chain.last() else { return 0 };
    let other = last.example.as_ref().and_then(|example| match last.cause() {
        Cause::CpuWait => example.why.ran_instead,
        _ => example.lock_holder.or(example.why.waking_task().map(|task| task.thread)),
    });
    let is_running = matches!(last.cause(), Cause::Computing | Cause::InKernel);
    let code = last.hot().filter(|_| is_running && last.diagnosis.is_none()).map_or(0, Hot::shape);
    let other = other.map_or(0, |thread| thread.tid.0);
    let serving = last.serving.as_ref().map_or(0, |name| crc32fast::hash(name.as_bytes()));
    code ^ (u64::from(serving) << 32)
        ^ (u64::from(other) << 16)
        ^ ((last.cause() as u64) << 8)
        ^ last.kernel_cause().map_or(0, |cause| (cause as u64 + 1) << 1)
        ^ u64::from(last.is_peer)
}

/// How much is known of a chain's cause. The names of a cgroup or a device are looked up as the first
/// delays are seen, and a lock has none in a wait that began before the attach.
pub fn details(chain: &[Hop]) -> usize {
    chain.last().and_then(|hop| hop.diagnosis.as_ref()).map_or(0, |it| it.details.len())
}

/// A chain without evidence stands for a finding only if there is no other.
pub fn evidence(chain: &[Hop], nanoseconds: u64) -> u64 {
    let nanoseconds = nanoseconds.saturating_mul(1 + details(chain) as u64);
    match chain.last() {
        Some(last) if last.cause() == Cause::CpuWait => {
            let names_other = last.example.as_ref().is_some_and(|it| it.why.ran_instead.is_some());
            if names_other { nanoseconds } else { nanoseconds / 1000 }
        }
        // Peers are found one hop at a time, so the later chains are the ones that reach the end.
        Some(last) if last.is_peer => {
            let is_woken = last.example.as_ref().is_some_and(|it| it.why.waking_task().is_some());
            let goes_on = last.request.is_some()
                || (is_woken && last.label != Label::Idle(Idle::NextRequest));
            let is_named =
                last.serving.is_some() || last.example.iter().any(|it| it.after.is_some());
            nanoseconds.saturating_mul(if goes_on { 4 } else { 16 } << u8::from(is_named))
        }
        Some(last)
            if last.example.is_some()
                || last.hot.is_some()
                || last.request.is_some()
                || last.diagnosis.is_some() =>
        {
            nanoseconds
        }
        _ => nanoseconds / 16,
    }
}

impl Sink for Shares {
    fn take(&mut self, chain: &[Hop]) {
        let (key, hop) = (Key::of(chain), &chain[root(chain)]);
        let Some(last) = chain.last() else { return };
        if self.by_cause.len() == MAX_SHARES && !self.by_cause.contains_key(&key) {
            return;
        }
        let part = match (&hop.request, &hop.example) {
            _ if key.cause == Cause::ManyCommands => hop.thread.pid.0.into(),
            (Some(request), _) => request.id,
            (_, Some(example)) => Arc::as_ptr(example).addr() as u64,
            _ if matches!(key.cause, Cause::Computing | Cause::InKernel) => hop.thread.tid.0.into(),
            _ => hop.start.0,
        };
        let share = self.by_cause.entry(key).or_default();
        if share.current.0 != part || share.parts == 0 {
            share.parts += 1;
            share.current = (part, 0);
        }
        share.current.1 = share.current.1.saturating_add(last.total_ns);
        share.total_ns = share.total_ns.saturating_add(last.total_ns);
        if chain[0].is_queue {
            share.queued_ns = share.queued_ns.saturating_add(last.total_ns);
        }
        if share.current.1 > share.longest_ns {
            share.longest_ns = share.current.1;
            share.longest_at = hop.start;
        }
        let weight = evidence(chain, last.total_ns);
        share.chains.add_detailed(story(chain), weight, details(chain), chain.to_vec());
    }

    fn revoke_idle(&mut self, wait: &Wait) {
        if let Label::Idle(reason) = wait.label
            && self.is_work
            && let Some(nanoseconds) = wait.idle_ns.take()
        {
            self.no_longer_idle.push((reason, nanoseconds));
        }
    }
}
