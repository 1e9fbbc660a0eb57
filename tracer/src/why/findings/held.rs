//! What one cause has cost the requests of one name, and how evenly.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shares::Share;
use crate::why::report::Spread;

/// The requests whose round trips are counted.
const MAX_COUNTED: usize = 64;
pub const MAX_KEPT: usize = 256;
/// A delay this many times shorter than the usual one is a crumb, if all such are this part of the time.
const CRUMB_FACTOR: u64 = 5;
const CRUMBS_PART: u64 = 4;
/// A request with less than this part of its delay outside the queue has only queued.
const OWN_PART: u64 = 25;

#[derive(Clone, Default)]
pub struct Held {
    /// The first few, by their serial numbers, so that one that comes again with another delay counts once.
    first: BTreeMap<u64, Tally>,
    /// The others, by the logarithm of the delay.
    tallies: BTreeMap<u32, Tally>,
    /// As that of a [`Share`].
    pub direct_ns: u64,
    /// The round trips of each, if the cause is that.
    parts: Counts,
    /// Those that a peer made for each, by their name.
    peer_trips: BTreeMap<Arc<str>, Counts>,
}

/// The first few, in order.
#[derive(Clone, Default)]
struct Counts(Vec<u64>);

impl Counts {
    fn add(&mut self, count: u64) {
        if self.0.len() < MAX_COUNTED {
            self.0.insert(self.0.partition_point(|it| *it < count), count);
        }
    }

    fn median(&self) -> u64 {
        self.0.get(self.0.len() / 2).copied().unwrap_or(0)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    pub total_ns: u64,
    pub queued_ns: u64,
    /// All the time of those requests.
    pub whole_ns: u64,
    pub spread: Spread,
    /// Those that did not only queue, and their parts outside the queue.
    pub own_count: u64,
    pub own_spread: Spread,
}

/// A request, or the command.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub name: &'a Arc<str>,
    pub duration: u64,
    pub serial: u64,
}

impl Tally {
    fn of_one(total_ns: u64, queued_ns: u64, whole_ns: u64) -> Self {
        let own_ns = total_ns.saturating_sub(queued_ns);
        let (spread, own_spread) = (Spread::of(total_ns), Spread::of(own_ns));
        let own_count = u64::from(own_ns > total_ns / OWN_PART);
        Self { count: 1, total_ns, queued_ns, whole_ns, spread, own_count, own_spread }
    }

    fn plus(self, other: &Self) -> Self {
        if self.count == 0 {
            return *other;
        }
        Self {
            count: self.count + other.count,
            total_ns: self.total_ns.saturating_add(other.total_ns),
            queued_ns: self.queued_ns.saturating_add(other.queued_ns),
            whole_ns: self.whole_ns.saturating_add(other.whole_ns),
            spread: self.spread.with(other.spread),
            own_count: self.own_count + other.own_count,
            own_spread: match (self.own_count, other.own_count) {
                (0, _) => other.own_spread,
                (_, 0) => self.own_spread,
                _ => self.own_spread.with(other.own_spread),
            },
        }
    }
}

impl Held {
    pub fn add(&mut self, share: &Share, work: Work<'_>) {
        let one = Tally::of_one(share.total_ns, share.queued_ns, work.duration);
        if self.first.len() < MAX_KEPT {
            self.first.insert(work.serial, one);
        } else {
            self.add_to_tallies(&one);
        }
        self.direct_ns = self.direct_ns.saturating_add(share.direct_ns);
        self.parts.add(share.own_parts());
        for (trip, count) in share.peer_trips() {
            if self.peer_trips.len() < MAX_COUNTED || self.peer_trips.contains_key(&trip.name) {
                self.peer_trips.entry(trip.name.clone()).or_default().add(count);
            }
        }
    }

    fn add_to_tallies(&mut self, one: &Tally) {
        let tally = self.tallies.entry(one.total_ns.max(1).ilog2()).or_default();
        *tally = tally.plus(one);
    }

    /// Returns how many requests both had held up.
    pub fn absorb(&mut self, other: &Self) -> u64 {
        for (length, theirs) in &other.tallies {
            let tally = self.tallies.entry(*length).or_default();
            *tally = tally.plus(theirs);
        }
        self.direct_ns = self.direct_ns.saturating_add(other.direct_ns);
        let mut common = 0;
        for (serial, theirs) in &other.first {
            let own = self.first.entry(*serial).or_default();
            common += own.count;
            let both = own.plus(theirs);
            *own = Tally::of_one(both.total_ns, both.queued_ns, theirs.whole_ns);
        }
        common
    }

    /// The same requests have lost this much more.
    pub fn lengthen(&mut self, nanoseconds: u64) {
        let total_ns = self.sum().total_ns.max(1);
        let factor = 1.0 + nanoseconds as f64 / total_ns as f64;
        for tally in self.tallies.values_mut().chain(self.first.values_mut()) {
            let (all, own) = (&mut tally.spread, &mut tally.own_spread);
            let ends = [&mut all.least, &mut all.most, &mut own.least, &mut own.most];
            for time in ends.into_iter().chain([&mut tally.total_ns]) {
                *time = (*time as f64 * factor).round() as u64;
            }
        }
    }

    pub fn sum(&self) -> Tally {
        self.tallies.values().chain(self.first.values()).fold(Tally::default(), Tally::plus)
    }

    pub fn median_parts(&self) -> u64 {
        self.parts.median()
    }

    /// Of its own, or of a peer's.
    pub fn most_trips(&self) -> u64 {
        self.peer_trips.values().map(Counts::median).fold(self.median_parts(), u64::max)
    }

    pub fn has_uneven_parts(&self) -> bool {
        self.parts.0.first() != self.parts.0.last()
    }

    /// The fewest, but for those of the requests that the peer was followed in the midst of.
    pub fn least_peer_trips(&self, name: &str) -> u64 {
        let Some(counts) = self.peer_trips.get(name) else { return 0 };
        counts.0.iter().copied().find(|count| count * 4 >= counts.median() * 3).unwrap_or(0)
    }

    /// Takes out the delays that are far shorter than those which make up the time, and returns them.
    pub fn take_crumbs(&mut self) -> Tally {
        std::mem::take(&mut self.first).values().for_each(|one| self.add_to_tallies(one));
        let (total_ns, mut so_far) = (self.sum().total_ns, 0u64);
        let usual = self.tallies.values().find(|tally| {
            so_far = so_far.saturating_add(tally.total_ns);
            so_far > total_ns / 2
        });
        let usual_ns = usual.map_or(0, |tally| tally.total_ns / tally.count);
        let is_crumb = |tally: &Tally| tally.spread.most < usual_ns / CRUMB_FACTOR;
        let crumbs = self.tallies.values().filter(|it| is_crumb(it));
        let crumbs = crumbs.fold(Tally::default(), Tally::plus);
        if crumbs.total_ns > total_ns / CRUMBS_PART {
            return Tally::default();
        }
        self.tallies.retain(|_, tally| !is_crumb(tally));
        crumbs
    }
}
