//! Counts and times the requests, by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_ebpf::why::bucket_of;

use super::request::{ConnectionId, Direction, Request};

/// Further names share one row in each direction.
const MAX_NAMES: usize = 2000;
const OTHERS: &str = "(other names)";

/// The requests of one name, to one server.
#[derive(Clone, Debug)]
pub struct RequestTotal {
    pub direction: Direction,
    pub name: Arc<str>,
    /// For those that were sent.
    pub peer: Option<String>,
    /// If they have no name of their own, and were all on one.
    pub only_connection: Option<ConnectionId>,
    pub count: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    pub slow: u64,
    pub slow_ns: u64,
    pub unanswered: u64,
    /// Those of them that were still open as the trace ended, and their time.
    pub cut: u64,
    pub cut_ns: u64,
    /// Counts by [`bucket_of`].
    pub buckets: BTreeMap<u16, u64>,
}

#[derive(Clone, Default)]
pub struct RequestTotals {
    /// Places in `rows`.
    by_name: FxHashMap<Arc<str>, Vec<usize>>,
    rows: Vec<RequestTotal>,
    /// By place and bucket, until the end.
    buckets: FxHashMap<(usize, u16), u64>,
}

impl RequestTotals {
    pub fn add(&mut self, request: &Request, is_slow: bool) {
        let (direction, duration) = (request.direction, request.duration());
        let peer = request.route.server.as_ref().filter(|_| direction == Direction::Sent);
        let is_its = |row: &RequestTotal| row.direction == direction && row.peer.as_ref() == peer;
        let known = self.by_name.get(&request.name).into_iter().flatten();
        let place = match known.copied().find(|&place| is_its(&self.rows[place])) {
            Some(place) => place,
            None if self.rows.len() < MAX_NAMES => self.begin(direction, &request.name, peer),
            None => self.others(direction),
        };
        let row = &mut self.rows[place];
        let connection = request.route.connection.filter(|_| !request.is_named);
        row.only_connection =
            connection.filter(|_| row.count == 0 || row.only_connection == connection);
        row.count += 1;
        row.total_ns = row.total_ns.saturating_add(duration);
        row.max_ns = row.max_ns.max(duration);
        row.unanswered += u64::from(request.answered_by.is_none());
        *self.buckets.entry((place, bucket_of(duration))).or_default() += 1;
        if is_slow {
            row.slow += 1;
            row.slow_ns = row.slow_ns.saturating_add(duration);
        }
        if is_slow && request.is_cut {
            row.cut += 1;
            row.cut_ns = row.cut_ns.saturating_add(duration);
        }
    }

    fn others(&mut self, direction: Direction) -> usize {
        let mut known = self.by_name.get(OTHERS).into_iter().flatten().copied();
        let found = known.find(|&place| self.rows[place].direction == direction);
        found.unwrap_or_else(|| self.begin(direction, &OTHERS.into(), None))
    }

    fn begin(&mut self, direction: Direction, name: &Arc<str>, peer: Option<&String>) -> usize {
        self.by_name.entry(name.clone()).or_default().push(self.rows.len());
        self.rows.push(RequestTotal {
            direction,
            name: name.clone(),
            peer: peer.cloned(),
            only_connection: None,
            count: 0,
            total_ns: 0,
            max_ns: 0,
            slow: 0,
            slow_ns: 0,
            unanswered: 0,
            cut: 0,
            cut_ns: 0,
            buckets: BTreeMap::new(),
        });
        self.rows.len() - 1
    }

    /// Those that were served, then those that were sent; in each, the most time first.
    pub fn into_rows(self) -> Vec<RequestTotal> {
        let mut rows = self.rows;
        for ((place, bucket), count) in self.buckets {
            rows[place].buckets.insert(bucket, count);
        }
        rows.sort_by_cached_key(|row| {
            (row.direction, Reverse(row.total_ns), row.name.clone(), row.peer.clone())
        });
        rows
    }
}
