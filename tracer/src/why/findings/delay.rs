//! All that one cause has cost one class of work.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use super::held::{Held, Work};
use super::key::root;
use super::loose_ends::is_continued_by;
use super::preemptors::Preemptors;
use super::profile::Profile;
use super::runtime_parts::RuntimeParts;
use super::shares::{
    Share, completeness, evidence, has_computing_peer, is_behind_lock, is_shared,
    plain_call_of_peer, story,
};
use crate::base::ids::{Pid, Tid, Time};
use crate::base::top_k::TopK;
use crate::why::cause::Cause;
use crate::why::graph::Command;
use crate::why::variety::Variety;
use crate::why::walk::Hop;

/// The threads, and the names of requests, that are told apart.
const MAX_THREADS: usize = 1024;
const MAX_NAMES: usize = 64;
/// Delays of this many thresholds count in full. Shorter ones count less, down to a third.
const STALL_THRESHOLDS: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Served,
    Sent,
    Command,
    /// A long span that waited for another thread.
    Waiter,
    /// A long span that was itself the cause.
    Own,
    /// Short spans, as the kernel side added them up.
    Short,
}

#[derive(Default)]
pub struct Delay {
    pub total_ns: u64,
    pub count: u64,
    /// The part in waits that were too brief to be counted.
    pub summed_ns: u64,
    pub longest_ns: u64,
    pub longest_at: Time,
    /// About how much of the trace it went on for, however many it held up at once.
    pub elapsed_ns: u64,
    elapsed_until: Time,
    /// Some instance was seen from its start to its end.
    pub has_whole: bool,
    pub threads: BTreeSet<Tid>,
    pub processes: Variety<Pid>,
    pub commands: Variety<Arc<Command>>,
    pub held_up: BTreeMap<Arc<str>, Held>,
    instances: TopK<u64, Instance>,
    /// For the instances whose chain ends in a cause: the time that did, and all of their time.
    endings: BTreeMap<Cause, (u64, u64)>,
    pub preemptors: Preemptors,
    /// The threads at the ends of the chains.
    actors: TopK<Tid, ()>,
    pub files: Variety<Vec<u8>>,
    pub addresses: Variety<SocketAddr>,
    pub peers: Variety<Pid>,
    pub awaited: Variety<Arc<str>>,
    pub has_unlike_requests: bool,
    pub has_other_calls: bool,
    /// The parts of the instances, and those that were requests in flight together.
    parts: u64,
    overlapping: u64,
    pub in_runtime: RuntimeParts,
    pub profile: Profile,
}

/// A chain, with the name of the request that it is of.
pub type Instance = (Option<Arc<str>>, Vec<Hop>);

impl Delay {
    pub fn add(&mut self, class: Class, share: &Share, work: Option<Work<'_>>) {
        let chain = share.chain();
        let Some(first) = chain.first() else { return };
        let is_one = !matches!(class, Class::Command | Class::Short);
        let (count, longest) =
            if is_one { (1, share.total_ns) } else { (share.parts, share.longest_ns) };
        self.total_ns = self.total_ns.saturating_add(share.total_ns);
        self.summed_ns = self.summed_ns.saturating_add(share.summed_ns);
        self.count = self.count.saturating_add(count);
        if longest > self.longest_ns {
            self.longest_ns = longest;
            self.longest_at = share.longest_at;
        }
        let end = Time(share.longest_at.0.saturating_add(share.total_ns));
        // Work is walked about in the order of its ends. One from before that order counts by itself.
        let is_earlier = self.elapsed_until.since(end) > share.total_ns;
        let added = if is_earlier { 0 } else { end.since(self.elapsed_until).min(share.total_ns) };
        self.elapsed_ns = self.elapsed_ns.saturating_add(added);
        self.elapsed_until = self.elapsed_until.max(end);

        let ending = chain[chain.len() - 1].cause();
        let (agreeing, all) = self.endings.entry(ending).or_default();
        *agreeing = agreeing.saturating_add(share.ending_in(ending));
        *all = all.saturating_add(share.total_ns);

        let cause = &chain[root(chain)];
        let is_cut = cause.example.as_ref().is_some_and(|it| it.before_attach || it.unfinished)
            || cause.request.as_ref().is_some_and(|request| request.is_cut);
        self.has_whole |= !is_cut;
        self.in_runtime.add(&share.in_runtime);
        self.profile.add(&share.profile);
        let subject = if class == Class::Command { cause } else { first };
        if self.threads.len() < MAX_THREADS {
            self.threads.insert(subject.thread.tid);
            self.threads.extend(share.threads.iter().flatten().filter(|_| class == Class::Command));
        }
        self.parts += share.parts;
        self.overlapping += share.overlapping;
        self.awaited.join(if class == Class::Served {
            &share.awaited
        } else {
            &share.awaited_at_root
        });
        self.processes.join(&share.processes);
        self.commands.join(&share.commands);
        self.files.add(cause.file.as_deref().map(Vec::from).as_ref());
        if let Some(example) = &cause.example {
            self.files.add(example.file.as_ref());
            let peer = example.peer.clone().unwrap_or_default();
            self.addresses.add(peer.address.as_ref());
            self.peers.add(peer.process.map(|process| process.pid).as_ref());
        }
        if let Some(work @ Work { name, .. }) = work
            && (self.held_up.len() < MAX_NAMES || self.held_up.contains_key(name))
        {
            self.held_up.entry(name.clone()).or_default().add(share, work);
        }
        self.preemptors.add(&share.preemptors);
        // A request that was the cause itself tells it better than one that was queued behind that.
        let name = work.map(|work| work.name.clone());
        let weight = evidence(chain, share.total_ns) >> if first.is_queue { 10 } else { 0 };
        let key =
            story(chain) ^ name.as_ref().map_or(0, |it| crc32fast::hash(it.as_bytes()).into());
        let detail = if first.is_queue { 0 } else { completeness(chain) };
        self.instances.add_detailed(key, weight, detail, || {
            let mut chain = chain.to_vec();
            chain.last_mut().into_iter().for_each(|it| it.has_others = share.has_other_actors());
            (name, chain)
        });
        let mut actors = Vec::from_iter(share.actors());
        actors.sort_unstable();
        for (thread, nanoseconds) in actors {
            self.actors.add(thread, nanoseconds, ());
        }
    }

    /// Whether other threads than this hop's had much of the time of all the instances.
    pub fn has_other_actors(&self, last: &Hop) -> bool {
        is_shared(self.actors.weight(&last.thread.tid), self.actors.total())
    }

    pub fn has_concurrent_requests(&self) -> bool {
        self.overlapping > self.parts / 2
    }

    /// Takes over the time of another. Of its chains, only those that wait for a lock have more to tell.
    pub fn absorb(&mut self, other: Self) {
        for (key, weight, instance) in other.instances.ranked() {
            if is_behind_lock(&instance.1) {
                self.instances.add(*key, weight, instance.clone());
            }
        }
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.summed_ns = self.summed_ns.saturating_add(other.summed_ns);
        self.count = self.count.saturating_add(other.count);
        self.elapsed_ns = self.elapsed_ns.max(other.elapsed_ns);
        if other.longest_ns > self.longest_ns {
            (self.longest_ns, self.longest_at) = (other.longest_ns, other.longest_at);
        }
        self.has_whole |= other.has_whole;
        self.threads.extend(other.threads);
        self.processes.join(&other.processes);
        self.commands.join(&other.commands);
        self.in_runtime.add(&other.in_runtime);
        self.profile.add(&other.profile);
        for (name, theirs) in other.held_up {
            let common = self.held_up.entry(name).or_default().absorb(&theirs);
            self.count = self.count.saturating_sub(common);
        }
    }

    /// Takes over the waits of the same work for requests of another name.
    pub fn absorb_unlike(&mut self, other: Self) {
        let count = self.count.saturating_add(other.count);
        self.absorb(other);
        self.count = count;
        self.has_unlike_requests = true;
    }

    /// Takes over the time of another that held up the same work.
    pub fn lengthen(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        for (name, theirs) in other.held_up {
            let held = self.held_up.get_mut(&name);
            held.into_iter().for_each(|it| it.lengthen(theirs.sum().total_ns));
        }
    }

    /// All that befalls a request inside a peer is gathered as one delay, as is all that it computes, and
    /// the chain tells of the long instances. The far shorter ones had causes of their own.
    pub fn drop_crumbs(&mut self) {
        let chain = self.chain();
        let is_in_peer = chain.last().is_some_and(|it| it.is_peer && it.cause() != Cause::CpuWait);
        let is_computing = matches!(chain, [hop] if hop.cause() == Cause::Computing);
        if is_computing
            || (is_in_peer && chain[..=root(chain)].iter().all(|hop| hop.request.is_some()))
        {
            for crumbs in self.held_up.values_mut().map(Held::take_crumbs) {
                self.total_ns = self.total_ns.saturating_sub(crumbs.total_ns);
                self.count = self.count.saturating_sub(crumbs.count);
            }
        }
    }

    pub fn chain(&self) -> &[Hop] {
        self.instance(None).map_or(&[], |((_, chain), _)| chain)
    }

    /// Of all, or of the requests of one name: the instance that stands for the most time, followed as far
    /// as any other shows the way, and the part of the time that agrees with it.
    pub fn instance(&self, of: Option<&Arc<str>>) -> Option<(&Instance, f64)> {
        let mut ranked = self.instances.ranked();
        ranked.retain(|(_, _, (name, _))| of.is_none() || name.as_ref() == of);
        let leads_to = |(name, chain): &Instance, (other, longer): &Instance| {
            name == other && is_continued_by(chain, longer)
        };
        let mut best = *ranked.first()?;
        // The first of a kind that is spread over many stories, if together they outweigh the best.
        let of_kind = |is_of_it: fn(&[Hop]) -> bool| {
            let all = || ranked.iter().filter(move |it| is_of_it(&it.2.1));
            all()
                .next()
                .copied()
                .filter(|_| all().map(|it| it.1).fold(0, u64::saturating_add) > best.1)
        };
        let computing =
            of_kind(has_computing_peer).filter(|_| plain_call_of_peer(&best.2.1).is_some());
        best = computing.or_else(|| of_kind(is_behind_lock)).unwrap_or(best);
        while let Some(further) = ranked.iter().find(|other| leads_to(best.2, other.2)) {
            best = *further;
        }
        let agreeing = ranked.iter().filter(|it| it.0 == best.0 || leads_to(it.2, best.2));
        let weight = agreeing.map(|it| it.1).fold(0, u64::saturating_add);
        let of_name = ranked.iter().map(|it| it.1).fold(0, u64::saturating_add);
        let among = weight as f64 / of.map_or(self.instances.total(), |_| of_name).max(1) as f64;
        let last = best.2.1.last().filter(|last| last.is_peer);
        let ending = last.and_then(|last| self.endings.get(&last.cause()));
        let within = ending.map_or(1.0, |&(agreeing, all)| agreeing as f64 / all.max(1) as f64);
        // Which code a peer was found at, or who had its CPU, differs from one instance to the next.
        let is_runnable =
            last.is_some_and(|it| matches!(it.cause(), Cause::Computing | Cause::CpuWait));
        Some((best.2, if is_runnable { within } else { among.min(within) }))
    }

    /// The time that a fix would give back, with long stalls ahead of time that is spread thinly. The
    /// briefest waits count as the running does that they lie in.
    pub fn weight(&self, threshold: u64) -> u64 {
        let each = self.total_ns as f64 / self.count.max(1) as f64;
        let factor = (each / (STALL_THRESHOLDS * threshold as f64)).sqrt().clamp(1.0 / 3.0, 1.0);
        let summed_ns = self.summed_ns.min(self.total_ns);
        summed_ns.saturating_add(((self.total_ns - summed_ns) as f64 * factor) as u64)
    }
}
