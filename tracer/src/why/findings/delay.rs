//! All that one cause has cost one class of work.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use super::key::root;
use super::shares::{Share, details, evidence, story};
use crate::base::ids::{Pid, Tid, Time};
use crate::base::top_k::TopK;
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
    pub longest_ns: u64,
    pub longest_at: Time,
    /// About how much of the trace it went on for, however many it held up at once.
    pub elapsed_ns: u64,
    elapsed_until: Time,
    /// Some instance was seen from its start to its end.
    pub has_whole: bool,
    pub threads: BTreeSet<Tid>,
    pub held_up: BTreeMap<Arc<str>, Held>,
    /// Each with the name of the request that it is of.
    pub instances: TopK<u64, (Option<Arc<str>>, Vec<Hop>)>,
    pub files: Variety<Vec<u8>>,
    pub addresses: Variety<SocketAddr>,
    pub peers: Variety<Pid>,
}

#[derive(Clone, Default)]
pub struct Held {
    pub count: u64,
    pub total_ns: u64,
    pub queued_ns: u64,
    /// The round trips of each of the first few, in order, if the cause is that.
    parts: Vec<u64>,
    /// All the time of those requests.
    pub whole_ns: u64,
}

impl Held {
    pub fn median_parts(&self) -> u64 {
        self.parts.get(self.parts.len() / 2).copied().unwrap_or(0)
    }
}

impl Delay {
    /// `work` is the name and the duration of the request or command.
    pub fn add(&mut self, class: Class, share: &Share, work: Option<(&Arc<str>, u64)>) {
        let chain = share.chain();
        let Some(first) = chain.first() else { return };
        let is_one = !matches!(class, Class::Command | Class::Short);
        let (count, longest) =
            if is_one { (1, share.total_ns) } else { (share.parts, share.longest_ns) };
        self.total_ns = self.total_ns.saturating_add(share.total_ns);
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

        let cause = &chain[root(chain)];
        let is_cut = cause.example.as_ref().is_some_and(|it| it.before_attach || it.unfinished)
            || cause.request.as_ref().is_some_and(|request| request.is_cut);
        self.has_whole |= !is_cut;
        let subject = if class == Class::Command { cause } else { first };
        if self.threads.len() < MAX_THREADS {
            self.threads.insert(subject.thread.tid);
        }
        if let Some(example) = &cause.example {
            self.files.add(example.file.as_ref());
            let peer = example.peer.clone().unwrap_or_default();
            self.addresses.add(peer.address.as_ref());
            self.peers.add(peer.process.map(|process| process.pid).as_ref());
        }
        if let Some((name, whole_ns)) = work
            && (self.held_up.len() < MAX_NAMES || self.held_up.contains_key(name))
        {
            let held = self.held_up.entry(name.clone()).or_default();
            held.count += 1;
            if held.parts.len() < MAX_NAMES {
                held.parts.insert(held.parts.partition_point(|it| *it < share.parts), share.parts);
            }
            held.total_ns = held.total_ns.saturating_add(share.total_ns);
            held.queued_ns = held.queued_ns.saturating_add(share.queued_ns);
            held.whole_ns = held.whole_ns.saturating_add(whole_ns);
        }
        // A request that was the cause itself tells it better than one that was queued behind that.
        let name = work.map(|(name, _)| name.clone());
        let weight = evidence(chain, share.total_ns) >> if first.is_queue { 10 } else { 0 };
        let key =
            story(chain) ^ name.as_ref().map_or(0, |it| crc32fast::hash(it.as_bytes()).into());
        let detail = if first.is_queue { 0 } else { details(chain) };
        self.instances.add_detailed(key, weight, detail, (name, chain.to_vec()));
    }

    /// Takes over the time of another, and keeps its own chains.
    pub fn absorb(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.count = self.count.saturating_add(other.count);
        self.elapsed_ns = self.elapsed_ns.max(other.elapsed_ns);
        if other.longest_ns > self.longest_ns {
            (self.longest_ns, self.longest_at) = (other.longest_ns, other.longest_at);
        }
        self.has_whole |= other.has_whole;
        self.threads.extend(other.threads);
        for (name, theirs) in other.held_up {
            let held = self.held_up.entry(name).or_default();
            held.count += theirs.count;
            held.total_ns = held.total_ns.saturating_add(theirs.total_ns);
            held.queued_ns = held.queued_ns.saturating_add(theirs.queued_ns);
            held.whole_ns = held.whole_ns.saturating_add(theirs.whole_ns);
        }
    }

    /// Takes over the time of another that held up the same work.
    pub fn lengthen(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        for (name, theirs) in other.held_up {
            let held = self.held_up.get_mut(&name);
            held.into_iter()
                .for_each(|it| it.total_ns = it.total_ns.saturating_add(theirs.total_ns));
        }
    }

    /// The one that stands for the most time.
    pub fn chain(&self) -> &[Hop] {
        self.instances.heaviest().map_or(&[], |((_, chain), _)| chain)
    }

    /// The time that a fix would give back, with long stalls ahead of time that is spread thinly.
    pub fn weight(&self, threshold: u64) -> u64 {
        let each = self.total_ns as f64 / self.count.max(1) as f64;
        let factor = (each / (STALL_THRESHOLDS * threshold as f64)).sqrt().clamp(1.0 / 3.0, 1.0);
        (self.total_ns as f64 * factor) as u64
    }
}
