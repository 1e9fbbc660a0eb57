//! Adds up calls by a key, for the last seconds and for the whole trace, in bounded memory.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_ebpf::why::bucket_of;

use super::model::Period;
use crate::output::percentile::percentile;
use crate::stack::Stack;

/// The recent calls are those of this many whole seconds, and of the one that has begun.
pub const RECENT_SECONDS: u64 = 5;
pub const MAX_ROWS: usize = 1000;
const MAX_STACKS: usize = 16;

/// What is counted of a call.
pub struct Counted<'a> {
    pub second: u64,
    pub duration: Option<u64>,
    pub errno: Option<u16>,
    pub is_wait: bool,
    pub stack: Option<&'a Arc<Stack>>,
    /// Putting a call into words is costly, and few need it.
    pub span: &'a dyn Fn() -> Rc<Period>,
}

#[derive(Clone, Default)]
pub struct Stats {
    pub calls: u64,
    pub errors: BTreeMap<u16, u64>,
    pub total_ns: u64,
    /// The part of that in idle waits.
    idle_ns: u64,
    /// The same buckets as those of `--hist`.
    pub buckets: BTreeMap<u16, u64>,
    pub slowest: Option<Rc<Period>>,
    /// With their calls and time. The lightest gives way, so those are lower bounds.
    pub stacks: Vec<(Arc<Stack>, u64, u64)>,
}

impl Stats {
    fn count(&mut self, call: &Counted<'_>) {
        self.calls += 1;
        if let Some(errno) = call.errno {
            *self.errors.entry(errno).or_default() += 1;
        }
        if let Some(duration) = call.duration {
            self.total_ns = self.total_ns.saturating_add(duration);
            self.idle_ns = self.idle_ns.saturating_add(if call.is_wait { duration } else { 0 });
            *self.buckets.entry(bucket_of(duration)).or_default() += 1;
            if self.max_ns() < Some(duration) {
                self.slowest = Some((call.span)());
            }
        }
        if let Some(stack) = call.stack {
            self.add_stack(stack, 1, call.duration.unwrap_or(0));
        }
    }

    fn add_stack(&mut self, stack: &Arc<Stack>, calls: u64, total_ns: u64) {
        if let Some(known) = self.stacks.iter_mut().find(|known| known.0.id == stack.id) {
            (known.1, known.2) = (known.1 + calls, known.2.saturating_add(total_ns));
        } else if self.stacks.len() < MAX_STACKS {
            self.stacks.push((stack.clone(), calls, total_ns));
        } else if let Some(lightest) = self.stacks.iter_mut().min_by_key(|known| known.2) {
            *lightest = (stack.clone(), calls, total_ns);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.idle_ns = self.idle_ns.saturating_add(other.idle_ns);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        for (ours, theirs) in
            [(&mut self.errors, &other.errors), (&mut self.buckets, &other.buckets)]
        {
            theirs.iter().for_each(|(&key, count)| *ours.entry(key).or_default() += count);
        }
        if self.max_ns() < other.max_ns() {
            self.slowest.clone_from(&other.slowest);
        }
        other.stacks.iter().for_each(|(stack, calls, ns)| self.add_stack(stack, *calls, *ns));
    }

    /// Nine tenths of the time went in idle waits.
    pub fn is_idle(&self) -> bool {
        self.idle_ns != 0 && self.total_ns - self.idle_ns <= self.total_ns / 10
    }

    pub fn failures(&self) -> u64 {
        self.errors.values().sum()
    }

    pub fn max_ns(&self) -> Option<u64> {
        self.slowest.as_ref().map(|span| span.duration)
    }

    pub fn percentile(&self, percent: u64) -> Option<u64> {
        percentile(&self.buckets, 10 * percent, self.max_ns()?)
    }
}

#[derive(Clone, Default)]
struct Row {
    name: String,
    earlier: Stats,
    /// By second, the oldest first.
    recent: VecDeque<(u64, Stats)>,
}

impl Row {
    fn count(&mut self, call: &Counted<'_>) {
        if self.recent.back().is_none_or(|&(second, _)| second < call.second) {
            while let Some((_, old)) =
                self.recent.pop_front_if(|(second, _)| *second + RECENT_SECONDS < call.second)
            {
                self.earlier.merge(&old);
            }
            self.recent.push_back((call.second, Stats::default()));
        }
        self.recent.back_mut().into_iter().for_each(|(_, stats)| stats.count(call));
    }

    /// From that second on, or else all.
    fn since(&self, first: Option<u64>) -> Stats {
        let mut sum = if first.is_none() { self.earlier.clone() } else { Stats::default() };
        let recent = self.recent.iter().filter(|(second, _)| Some(*second) >= first);
        recent.for_each(|(_, stats)| sum.merge(stats));
        sum
    }
}

/// Every call is in exactly one row. Keys that find no room share the last.
#[derive(Clone)]
pub struct Table<K> {
    rows: FxHashMap<K, Row>,
    others: Row,
    last_sweep: u64,
}

impl<K: Eq + Hash> Table<K> {
    pub fn new() -> Self {
        Self { rows: FxHashMap::default(), others: Row::default(), last_sweep: 0 }
    }

    pub fn count(&mut self, key: K, name: impl FnOnce(&K) -> String, call: &Counted<'_>) {
        if let Some(row) = self.rows.get_mut(&key) {
            return row.count(call);
        }
        if self.rows.len() == MAX_ROWS && self.last_sweep < call.second {
            self.last_sweep = call.second;
            let is_over = |(second, _): &(u64, _)| second + RECENT_SECONDS < call.second;
            for (_, row) in self.rows.extract_if(|_, row| row.recent.iter().all(is_over)) {
                self.others.earlier.merge(&row.since(None));
            }
        }
        if self.rows.len() == MAX_ROWS {
            return self.others.count(call);
        }
        let row = Row { name: name(&key), ..Row::default() };
        self.rows.entry(key).or_insert(row).count(call);
    }

    /// The rows that have calls from that second on, or else at all.
    pub fn since(&self, first: Option<u64>) -> Vec<(String, Stats)> {
        let rows = self.rows.values().map(|row| (row.name.clone(), row.since(first)));
        let others = ("(all others)".to_owned(), self.others.since(first));
        rows.chain([others]).filter(|(_, stats)| stats.calls != 0).collect()
    }
}
