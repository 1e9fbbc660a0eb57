//! Divides the time of one piece of work among its causes.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::key::{Key, root};
use super::peer_trips::PeerTrips;
use super::preemptors::{Preemptors, preemptor};
use super::profile::Profile;
use super::runtime_parts::RuntimeParts;
use crate::base::ids::{Pid, Tid, Time};
use crate::base::top_k::TopK;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::exchanges::Request;
use crate::why::graph::{Command, Wait};
use crate::why::interval::Interval;
use crate::why::path::Path;
use crate::why::runtimes::{code_of, user_code};
use crate::why::variety::Variety;
use crate::why::walk::{Hop, Sink};

/// Further causes of one piece of work count as unexplained.
const MAX_SHARES: usize = 4096;
/// A process that has no more of a cause at a time is not one of "others".
const CRUMB_NS: u64 = 1_000_000;
const QUICK_NS: u64 = 2_000_000;

#[derive(Default)]
pub struct Shares {
    pub by_cause: FxHashMap<Key, Share>,
    /// What is explained, and has been taken out of the above.
    pub known_ns: u64,
    /// The work is real, so that a wait on its path is not idle.
    pub is_work: bool,
    pub no_longer_idle: Vec<(Idle, u64)>,
    /// If there is one, it gets every chain too.
    pub path: Option<Box<Path>>,
}

#[derive(Default)]
pub struct Share {
    pub total_ns: u64,
    /// The waits, round trips, long spans or processes that it is made of.
    pub parts: u64,
    /// The part before its request was read.
    pub queued_ns: u64,
    /// The part in waits that were too brief to be counted.
    pub summed_ns: u64,
    /// The part in which it met the cause itself, behind no lock and in no queue.
    pub direct_ns: u64,
    /// The part in the targets' long waits that lead nowhere.
    bare_ns: u64,
    /// The parts that were those of other requests, which it waited behind.
    foreign_parts: u64,
    /// The requests among the parts. The walk may come back to one.
    requests: FxHashSet<u64>,
    /// How many of those were in flight together with the one that the walk had met before, and that one's span.
    pub overlapping: u64,
    last_request: Option<Interval>,
    pub preemptors: Preemptors,
    pub longest_ns: u64,
    pub longest_at: Time,
    pub in_runtime: RuntimeParts,
    pub profile: Profile,
    /// The names of the requests that its chains begin with a wait for.
    pub awaited: Variety<Arc<str>>,
    /// The same, at the hop of the cause.
    pub awaited_at_root: Variety<Arc<str>>,
    /// The part that is being added to, and its time so far.
    current: (u64, u64),
    chains: TopK<u64, Vec<Hop>>,
    /// The first thread that met the cause, and the last other one.
    pub threads: [Option<Tid>; 2],
    pub processes: Variety<Pid>,
    pub commands: Variety<Arc<Command>>,
    /// The time of the chains that end in each cause.
    endings: FxHashMap<Cause, u64>,
    /// The time of each story, by the thread at its end.
    actors: FxHashMap<(u64, Tid), u64>,
    peer_trips: PeerTrips,
}

impl Shares {
    pub fn of_work() -> Self {
        Self { is_work: true, ..Self::default() }
    }

    pub fn explained(&self) -> u64 {
        let known = self.by_cause.iter().filter(|(key, _)| !key.is_unexplained());
        known
            .map(|(_, share)| share.total_ns - share.bare_ns)
            .fold(self.known_ns, u64::saturating_add)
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

    /// Those of the request itself, or failing that of the others that it waited behind.
    pub fn own_parts(&self) -> u64 {
        if self.foreign_parts < self.parts { self.parts - self.foreign_parts } else { self.parts }
    }

    pub fn chain(&self) -> &[Hop] {
        let heaviest = self.chains.heaviest().map_or(&[][..], |(chain, _)| chain);
        // A peer's computing is spread over many places, and any one call of it may outweigh each.
        if let Some(call) = plain_call_of_peer(heaviest)
            && self.endings.get(&Cause::Computing) > self.endings.get(&call)
        {
            let mut chains = self.chains.ranked().into_iter().map(|(.., chain)| &chain[..]);
            return chains.find(|it| has_computing_peer(it)).unwrap_or(heaviest);
        }
        // So is the time behind a lock over its holders.
        let behind_ns = self.total_ns.saturating_sub(self.queued_ns).saturating_sub(self.direct_ns);
        if behind_ns > self.direct_ns && heaviest.first().is_some_and(|hop| !hop.is_queue) {
            let mut chains = self.chains.ranked().into_iter().map(|(.., chain)| &chain[..]);
            return chains.find(|it| is_behind_lock(it)).unwrap_or(heaviest);
        }
        heaviest
    }

    /// The round trips of peers in that chain, each with the number of like ones in its row.
    pub fn peer_trips(&self) -> impl Iterator<Item = (&Request, u64)> {
        self.peer_trips.of(self.chain())
    }

    /// The threads at the end of the chains that tell the same story as that one, with their times.
    pub fn actors(&self) -> impl Iterator<Item = (Tid, u64)> {
        let told = story(self.chain());
        let actors = self.actors.iter().filter(move |((story, _), _)| *story == told);
        actors.map(|((_, thread), nanoseconds)| (*thread, *nanoseconds))
    }

    /// Whether other threads than the one at the end of that chain had much of its story's time.
    pub fn has_other_actors(&self) -> bool {
        let named = self.chain().last().map(|hop| hop.thread.tid);
        let own = self.actors().find(|(thread, _)| Some(*thread) == named).map_or(0, |it| it.1);
        is_shared(own, self.actors().map(|it| it.1).fold(0, u64::saturating_add))
    }

    /// The part of the time whose chains end in this cause. All that befalls a request inside a peer is
    /// one share, however many causes it has.
    pub fn ending_in(&self, cause: Cause) -> u64 {
        self.endings.get(&cause).copied().unwrap_or(self.total_ns)
    }
}

/// The cause of a chain that ends in a peer's call, of which no more is known.
pub fn plain_call_of_peer(chain: &[Hop]) -> Option<Cause> {
    let last = chain.last().filter(|hop| hop.is_peer)?;
    (last.cause() == Cause::InKernel || last.is_bare()).then(|| last.cause())
}

pub fn is_behind_lock(chain: &[Hop]) -> bool {
    chain.first().is_some_and(|hop| hop.is_for_lock() && !hop.is_queue)
}

pub fn has_computing_peer(chain: &[Hop]) -> bool {
    chain.last().is_some_and(|hop| hop.is_peer && hop.cause() == Cause::Computing)
}

/// Whether it would mislead to say all of the time of a thread that had only `own_ns` of it.
pub fn is_shared(own_ns: u64, all_ns: u64) -> bool {
    own_ns < all_ns / 10 * 9
}

/// The same for chains that tell the same story.
pub fn story(chain: &[Hop]) -> u64 {
    let Some(last) = chain.last() else { return 0 };
    let other = last.example.as_ref().and_then(|example| match last.cause() {
        Cause::CpuWait => example.why.ran_instead,
        _ => example.lock_holder.or(example.why.waking_task().map(|task| task.thread)),
    });
    let is_running = matches!(last.cause(), Cause::Computing | Cause::InKernel);
    let code = last.hot().filter(|_| is_running && last.diagnosis.is_none()).map_or(0, code_of);
    let other = other.map_or(0, |thread| thread.tid.0);
    let serving = last.serving.as_ref().map_or(0, |name| crc32fast::hash(name.as_bytes()));
    let through = chain.iter().find(|hop| hop.waits_through_runtime()).and_then(Hop::known_cause);
    // A request that waits its turn to do something is told apart from one that does it.
    let is_behind = chain.iter().any(|hop| hop.is_for_lock() || hop.in_database().is_some());
    code ^ (u64::from(serving) << 32)
        ^ (u64::from(is_behind) << 63)
        ^ through.map_or(0, |cause| (cause as u64 + 1) << 56)
        ^ (u64::from(other) << 16)
        ^ ((last.cause() as u64) << 8)
        ^ last.known_cause().map_or(0, |cause| (cause as u64 + 1) << 1)
        ^ u64::from(last.is_peer)
}

/// How much is known of a chain's cause. The names of a cgroup or a device are looked up as the first
/// delays are seen, and a lock has none in a wait that began before the attach.
fn details(chain: &[Hop]) -> usize {
    chain.last().and_then(|hop| hop.diagnosis.as_ref()).map_or(0, |it| it.details.len())
}

/// Chooses among the chains of one story. A peer's first stacks are taken before its runtime is known,
/// and a connection may be closed before its other end is looked up.
pub fn completeness(chain: &[Hop]) -> usize {
    let example = chain.last().and_then(|hop| hop.example.as_ref());
    let has_user_code = example.and_then(|it| user_code(&it.stack.as_ref()?.frames)).is_some();
    let has_user_code = has_user_code || chain.last().is_some_and(|hop| hop.between.is_some());
    let has_peer = example.and_then(|it| it.peer.as_ref()?.process).is_some();
    let has_failure = chain.last().is_some_and(|hop| hop.after_failure.is_some());
    4 * details(chain)
        + usize::from(has_failure)
        + 2 * usize::from(has_user_code)
        + usize::from(has_peer)
}

/// A chain without evidence stands for a finding only if there is no other.
pub fn evidence(chain: &[Hop], nanoseconds: u64) -> u64 {
    let nanoseconds = nanoseconds.saturating_mul(1 + details(chain) as u64);
    match chain.last() {
        Some(last) if last.cause() == Cause::CpuWait => {
            if preemptor(last).is_some() {
                nanoseconds
            } else if last.is_peer {
                nanoseconds / 4
            } else {
                nanoseconds / 1000
            }
        }
        // What befalls a peer in a quick request does not stand for the round trip.
        Some(last)
            if last.is_peer
                && chain[root(chain)]
                    .request
                    .as_ref()
                    .is_some_and(|it| it.duration() < QUICK_NS) =>
        {
            nanoseconds.saturating_mul(2)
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
        if let Some(path) = &mut self.path {
            path.add(chain);
        }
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
        if hop.is_summed {
            share.summed_ns = share.summed_ns.saturating_add(last.total_ns);
        }
        if (share.current.0 != part && !hop.is_summed) || share.parts == 0 {
            if hop.request.is_none() || share.requests.insert(part) {
                share.parts += 1;
                let is_anothers = hop.serving.is_some() && hop.serving != chain[0].serving;
                if let Some(request) = &hop.request {
                    let other = share.last_request.replace(request.span);
                    share.overlapping +=
                        u64::from(other.is_some_and(|it| !it.within(request.span).is_empty()));
                }
                share.foreign_parts += u64::from(chain[0].is_queue || is_anothers);
            }
            share.current = (part, 0);
        }
        share.preemptors.add_hop(last);
        share.current.1 = share.current.1.saturating_add(last.total_ns);
        share.total_ns = share.total_ns.saturating_add(last.total_ns);
        if last.is_bare() && last.example.is_some() && !last.is_summed && !last.is_peer {
            share.bare_ns = share.bare_ns.saturating_add(last.total_ns);
        }
        if chain[0].is_queue {
            share.queued_ns = share.queued_ns.saturating_add(last.total_ns);
        } else if !chain[0].is_for_lock() {
            share.direct_ns = share.direct_ns.saturating_add(last.total_ns);
        }
        if share.current.1 > share.longest_ns {
            share.longest_ns = share.current.1;
            share.longest_at = hop.start;
        }
        if *share.threads[0].get_or_insert(hop.thread.tid) != hop.thread.tid {
            share.threads[1] = Some(hop.thread.tid);
        }
        if last.total_ns >= CRUMB_NS {
            share.processes.add(Some(&hop.thread.pid));
            share.commands.add(hop.command.as_ref());
        }
        *share.endings.entry(last.cause()).or_default() += last.total_ns;
        share.peer_trips.add(chain);
        let story = story(chain);
        *share.actors.entry((story, last.thread.tid)).or_default() += last.total_ns;
        share.in_runtime.add_chain(chain);
        share.profile.add_hop(last);
        share.awaited.add(chain[0].request.as_ref().map(|request| &request.name));
        share.awaited_at_root.add(hop.request.as_ref().map(|request| &request.name));
        let weight = evidence(chain, last.total_ns);
        share.chains.add_detailed(story, weight, completeness(chain), || chain.to_vec());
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
