//! Makes a finding of a cause: picks the chain that tells it, and the hop that gives it its kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Scale;
use super::delay::{Class, Delay};
use super::held::{Held, MAX_KEPT, Tally};
use super::key::{Key, cycle, root};
use super::loose_ends::{end_alike, is_continued_by};
use super::phrases::MANY_TRIPS;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::KnownCause;
use crate::why::example::Example;
use crate::why::protocols::Protocol;
use crate::why::report::{Activity, Culprit, Finding, HeldUp, Preempted, Subject};
use crate::why::walk::Hop;

/// A delay whose own cause was not found is put down to another's if it is at least this part of that.
const LIKE_PART: u64 = 4;

/// The hops that are worth telling. Of several threads in a row that waited for the same kind of
/// thing, the last is next to the cause. A parent's wait for its child says nothing.
pub fn tell(chain: &[Hop]) -> Vec<Hop> {
    let passes_on = |(hop, next): (&Hop, &Hop)| {
        let lock = |hop: &Hop| hop.example.as_ref().and_then(|example| example.lock());
        let is_same = hop.label == next.label
            && match hop.label {
                Label::Stall(Cause::PipeFull) => true,
                _ if hop.known_cause() == Some(KnownCause::Gil) => hop.is_in_queue_with(next),
                _ if hop.in_database().is_some() => {
                    (hop.in_database(), &hop.serving) == (next.in_database(), &next.serving)
                }
                label if label.is_lock() => lock(hop).is_some() && lock(hop) == lock(next),
                _ => hop.waits_through_kernel() && hop.known_cause() == next.known_cause(),
            };
        is_same || next.is_relay || (hop.is_delegating() && !hop.serves)
    };
    // The thread on which a goroutine had been was parked, and has no part in its wait.
    let is_parked = |place: usize| {
        let (hop, before) = (&chain[place], place.checked_sub(1).map(|it| &chain[it]));
        before.is_some_and(|it| it.is_inferred && it.waits_through_runtime())
            && hop.label == Label::Idle(Idle::Condition)
            && hop.diagnosis.is_none()
    };
    // Nor has a worker that was free for a request, which a pause kept from it.
    let is_free = |place: usize| {
        place == 0
            && chain[0].is_queue
            && chain[0].label == Label::Idle(Idle::Condition)
            && chain[0].diagnosis.is_none()
            && chain.len() > 2
            && chain[chain.len() - 1].cause() == Cause::Pause
    };
    let pairs = chain.iter().zip(chain.iter().skip(1)).enumerate();
    let hops =
        pairs.filter(|&(place, pair)| !passes_on(pair) && !is_parked(place) && !is_free(place));
    hops.map(|(_, (hop, _))| hop).chain(chain.last()).cloned().collect()
}

/// Whom the hop at this place waited for.
pub fn culprit_at(chain: &[Hop], place: usize) -> Option<Culprit> {
    let hop = chain.get(place)?;
    let example = hop.example.as_deref();
    let waker = example.and_then(|example| example.why.waking_task());
    if let Some(next) = chain.get(place + 1) {
        let stack =
            waker.filter(|it| it.thread.tid == next.thread.tid).and_then(|it| it.stack.clone());
        let meanwhile = match (next.cause(), next.call) {
            (Cause::CpuWait | Cause::Throttled | Cause::Stopped | Cause::Fault, _) => {
                Activity::HeldUp
            }
            (Cause::Computing, _) | (_, None) => Activity::Computing(next.hot().cloned()),
            (_, Some((abi, number))) => Activity::Calling(abi, number),
        };
        return Some(Culprit { thread: next.thread, stack, meanwhile: Some(meanwhile) });
    }
    let named = |thread| Culprit { thread, stack: None, meanwhile: None };
    let waker = waker.map(|it| Culprit { stack: it.stack.clone(), ..named(it.thread) });
    let example = example?;
    let other = example.lock_holder.or(example.peer.as_ref().and_then(|peer| peer.process));
    match hop.cause() {
        Cause::CpuWait => example.why.ran_instead.map(named),
        Cause::Computing | Cause::InKernel | Cause::Throttled | Cause::Stopped | Cause::Sleep => {
            None
        }
        Cause::Pause | Cause::Import => None,
        // A disk's completion comes by way of a kernel thread, which is not to blame.
        Cause::Disk => waker.filter(|task| task.stack.is_some()),
        Cause::RetryLoop => other.map(named),
        _ if example.is_passed_on => other.map(named),
        _ if hop.waits_through_kernel() => waker.or(other.map(named)),
        // Nor is the one that ends a grace period, or thaws a file system.
        Cause::Blocked | Cause::Fault | Cause::Network if hop.diagnosis.is_some() => None,
        _ => waker.or(other.map(named)),
    }
}

/// Whether the evidence shows that what a finding tells of its own request held up those of this name too.
pub fn has_held_up(finding: &Finding, delay: &Delay, name: &Arc<str>, scale: &Scale<'_>) -> bool {
    let Subject::Request { name: subject, count, total_ns, .. } = &finding.subject else {
        return true;
    };
    let Some(held) = delay.held_up.get(name).filter(|_| name != subject) else { return true };
    let tally = held.sum();
    let is_as_long = tally.spread.most >= scale.threshold.max(total_ns / count.max(&1) / 2);
    let is_marked = tally.spread.most >= scale.noticeable()
        || is_as_long
        || (scale.is_usual(name, &tally) && tally.total_ns / tally.count >= scale.threshold / 2);
    // A few round trips of its own are no part of another request's many.
    let has_own_trips = finding.cause == Cause::ManyRequests
        && held.median_parts() < MANY_TRIPS
        && tally.queued_ns < tally.total_ns / 2;
    let chain = delay.chain();
    let is_same_cause = match delay.instance(Some(name)) {
        _ if root(chain) + 1 == chain.len() => true,
        Some(((_, own), _)) if end_alike(own, chain) => true,
        Some(((_, own), _)) if !own[0].is_queue && !is_continued_by(own, chain) => false,
        _ => tally.spread.most >= total_ns / count.max(&1) / LIKE_PART || tally.queued_ns != 0,
    };
    is_marked && is_same_cause && !has_own_trips
}

/// What an event loop does for no known request is best told of the one that it nearly always holds up.
fn likely_owner<'a>(delay: &'a Delay, scale: &Scale<'_>) -> Option<&'a Arc<str>> {
    delay.chain().first().filter(|hop| hop.is_unowned)?;
    let own_time = |(name, held): (&'a Arc<str>, &Held)| {
        let Tally { count, total_ns, queued_ns, .. } = held.sum();
        (count * 2 > (scale.count_of)(name)).then_some((total_ns.saturating_sub(queued_ns), name))
    };
    delay.held_up.iter().filter_map(own_time).max().filter(|it| it.0 != 0).map(|(_, name)| name)
}

pub fn finding(
    key: &Key,
    class: Class,
    delays: &BTreeMap<Class, Delay>,
    scale: &Scale<'_>,
) -> Option<Finding> {
    let delay = delays.get(&class)?;
    // A pause is nobody's own, and is best told of those that lost the most by it.
    let most_held = delay.held_up.iter().max_by_key(|(_, held)| held.sum().total_ns);
    let most_held = most_held.filter(|_| key.cause == Cause::Pause).map(|(name, _)| name);
    let of_owner = most_held
        .or_else(|| likely_owner(delay, scale))
        .and_then(|name| delay.instance(Some(name)));
    let ((name, whole_chain), share) = of_owner.or_else(|| delay.instance(None))?;
    let is_deadlock = key.cause == Cause::Deadlock;
    let is_telling = |hop: &Hop| {
        (hop.label.is_stall() && hop.cause().waits_for_another()) || hop.waits_through_kernel()
    };
    // A command is told from the process that met the cause. All before only waited for that to be done.
    let own =
        whole_chain.iter().position(|hop| is_telling(hop) || hop.is_peer).unwrap_or(usize::MAX);
    let first =
        if class == Class::Command && !is_deadlock { own.min(root(whole_chain)) } else { 0 };
    let first = first - usize::from(first != 0 && whole_chain[first].is_peer);
    let (lead_in, chain) = whole_chain.split_at(first);
    let mut chain = if is_deadlock { chain.to_vec() } else { tell(chain) };
    let last = chain.len() - 1;
    let edge = match key.cause {
        Cause::CpuWait | Cause::Throttled | Cause::Deadlock | Cause::ManyCommands => last,
        Cause::Pause | Cause::Import => root(&chain),
        _ => {
            let own = chain.iter().take_while(|hop| !hop.is_peer).count().max(1);
            chain[..own].iter().position(is_telling).unwrap_or(own - 1)
        }
    };
    let held = name.as_ref().and_then(|name| delay.held_up.get(name)).cloned().unwrap_or_default();
    for hop in chain.iter_mut().filter(|hop| hop.is_peer) {
        hop.trips = hop.request.as_ref().map_or(0, |trip| held.least_peer_trips(&trip.name));
    }
    // The sentence about a request gives the time of one instance, and any other that of all.
    chain[last].has_others |= class != Class::Served && delay.has_other_actors(&chain[last]);
    let (has_uneven_trips, direct_ns) = (held.has_uneven_parts(), held.direct_ns);
    let (trips, held) = (held.median_parts(), held.sum());
    let cause = match chain[edge].cause() {
        _ if matches!(key.cause, Cause::Deadlock | Cause::ManyCommands) => key.cause,
        cause @ (Cause::CpuWait | Cause::Throttled) => cause,
        _ if class == Class::Short => Cause::ManyCalls,
        // The parts of a stream were not asked for one by one.
        Cause::Reply if chain[edge].request.is_none() => Cause::Reply,
        Cause::Reply if delay.has_concurrent_requests() => Cause::Reply,
        Cause::Reply if delay.has_unlike_requests && delay.count >= MANY_TRIPS => {
            Cause::ManyRequests
        }
        Cause::Reply if trips >= MANY_TRIPS && key.upstream().is_some() && edge == root(&chain) => {
            Cause::ManyRequests
        }
        Cause::Sleep | Cause::Blocked
            if class == Class::Served && chain[edge].diagnosis.is_none() =>
        {
            Cause::InRequest
        }
        cause => cause,
    };
    let subject = match (class, name, scale.focus) {
        (Class::Served, Some(name), _) => Subject::Request {
            name: name.clone(),
            // Beyond the first few, one that met the cause from two sides has been counted twice.
            count: held.count.min((scale.count_of)(name).max(MAX_KEPT as u64)),
            total_ns: held.total_ns,
            queued_ns: held.queued_ns,
            holding_ns: if chain[0].is_for_lock() { direct_ns } else { 0 },
            whole_ns: held.whole_ns.min((scale.slow_time_of)(name).max(held.total_ns)),
            // Only one that takes no time at all has no trip.
            trips: trips.max(1),
            spread: held.spread,
            own_count: held.own_count,
            own_spread: held.own_spread,
        },
        (Class::Command, _, super::Focus::Command(wall_ns)) => Subject::Command { wall_ns },
        _ => Subject::Threads,
    };
    let works = [Class::Served, Class::Sent, Class::Command].into_iter();
    let works = works.filter_map(|class| delays.get(&class)).take(1).flat_map(|it| &it.held_up);
    let mut held_up = Vec::from_iter(works.map(|(name, held)| {
        let Tally { count, total_ns, queued_ns, spread, .. } = held.sum();
        HeldUp { name: name.clone(), count, total_ns, queued_ns, spread }
    }));
    held_up.sort_by_key(|held| Reverse(held.total_ns));

    let mut example = chain[edge].to_example();
    let mut culprit = culprit_at(&chain, edge);
    if let Some(request) = &chain[edge].request {
        let server = chain.get(edge + 1).map(|next| next.thread.leader());
        let peer = example.peer.get_or_insert_default();
        peer.process = server.or(peer.process);
        example.request.take_if(|_| request.protocol == Protocol::Tls);
    }
    let waits = if is_deadlock { cycle(&chain) } else { &[] };
    let cycle: Vec<Example> = waits.iter().map(Hop::to_example).collect();
    if let Some(first) = cycle.first() {
        example = first.clone();
        let holder = &cycle[1 % cycle.len()];
        culprit =
            Some(Culprit { thread: holder.thread, stack: holder.stack.clone(), meanwhile: None });
    }
    let is_root = edge == last || chain[edge + 1].is_peer;
    Some(Finding {
        cause,
        subject,
        total_ns: delay.total_ns,
        count: delay.count,
        longest: (class != Class::Short).then_some((delay.longest_at, delay.longest_ns)),
        threads: delay.threads.iter().copied().collect(),
        has_other_processes: delay.processes.is_several(),
        is_partial: !delay.has_whole,
        share,
        preempted: (delay.preemptors.part_of(&chain[last], delay.total_ns))
            .unwrap_or(Preempted { share, has_namesakes: false }),
        has_other_files: (is_root && delay.files.is_several())
            || cycle.iter().any(|wait| wait.file != example.file),
        has_other_peers: is_root
            && chain[edge].request.is_none()
            && (delay.addresses.is_several()
                || (example.peer.as_ref().is_none_or(|peer| peer.address.is_none())
                    && delay.peers.is_several())),
        has_other_requests: delay.has_unlike_requests
            || ((class == Class::Served || is_root) && delay.awaited.is_several()),
        has_other_calls: delay.has_other_calls,
        at_once: delay.total_ns / delay.elapsed_ns.max(1),
        is_time_shared: false,
        runs: (chain[0].command.as_ref())
            .filter(|_| class == Class::Command && is_root && edge == 0)
            .filter(|_| delay.processes.is_several() && !delay.commands.is_several())
            .map(|command| scale.runs.of(command.without_directory()))
            .filter(|&runs| runs > 1),
        has_uneven_trips,
        summed_ns: delay.summed_ns,
        example,
        culprit,
        cycle,
        held_up,
        edge,
        further: delay.in_runtime.beyond(&chain, delay.total_ns),
        circumstance: None,
        hot_spot: delay.profile.hot_spot(&chain[last]),
        is_faulting: delay.profile.is_faulting(),
        lead_in: lead_in.to_vec(),
        chain,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::Tid;
    use crate::trace::Thread;

    #[test]
    fn a_queue_during_a_pause_is_told_from_the_thread_that_would_have_handed_the_request_on() {
        let told = |end| {
            let parked = Label::Idle(Idle::Condition);
            let hop = |(label, tid)| Hop {
                is_queue: true,
                ..Hop::new(Thread { tid: Tid(tid), ..Thread::default() }, label)
            };
            let chain = [(parked, 1), (parked, 2), (Label::Stall(end), 3)].map(hop);
            Vec::from_iter(tell(&chain).iter().map(|hop| hop.thread.tid.0))
        };
        assert_eq!((told(Cause::Pause), told(Cause::Disk)), (vec![2, 3], vec![1, 2, 3]));
    }
}
