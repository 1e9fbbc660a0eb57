//! Values by time and key, in bounded memory: when the run outgrows the columns or the cells their
//! limit, neighbouring columns are merged. Nothing is dropped, so sums stay exact.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub trait Merge: Default {
    fn merge(&mut self, other: Self);
}

impl Merge for u64 {
    fn merge(&mut self, other: Self) {
        *self = self.saturating_add(other);
    }
}

/// Times are nanoseconds since the start of the trace. The caller bounds the number of keys.
pub struct Series<K, V> {
    /// A column is `1 << shift` wide, so the columns of any two series line up.
    shift: u32,
    max_columns: u64,
    max_cells: usize,
    latest: u64,
    cells: FxHashMap<(u64, K), V>,
}

impl<K: Copy + Ord + Hash, V: Merge> Series<K, V> {
    pub fn new(max_columns: u64, max_cells: usize) -> Self {
        Self { shift: 10, max_columns, max_cells, latest: 0, cells: FxHashMap::default() }
    }

    pub fn at(&mut self, time: u64, key: K) -> &mut V {
        self.reach(time);
        self.cells.entry((time >> self.shift, key)).or_default()
    }

    pub fn reach(&mut self, time: u64) {
        self.latest = self.latest.max(time);
        while self.shift < 63 {
            let last = self.latest >> self.shift;
            if last < self.max_columns && (self.cells.len() <= self.max_cells || last == 0) {
                return;
            }
            self.shift += 1;
            for ((column, key), value) in std::mem::take(&mut self.cells) {
                self.cells.entry((column / 2, key)).or_default().merge(value);
            }
        }
    }

    pub fn width(&self) -> u64 {
        1 << self.shift
    }

    /// With their columns, in order.
    pub fn cells(&self) -> Vec<(u64, K, &V)> {
        let mut cells = Vec::from_iter(self.cells.iter().map(|(&(at, key), cell)| (at, key, cell)));
        cells.sort_unstable_by_key(|&(column, key, _)| (column, key));
        cells
    }
}

impl<K: Copy + Ord + Hash> Series<K, u64> {
    /// Adds to each column the part of this stretch that lies in it.
    pub fn spread(&mut self, mut since: u64, until: u64, key: K) {
        self.reach(until);
        while since < until {
            let end = (since | (self.width() - 1)).saturating_add(1).min(until);
            self.cells.entry((since >> self.shift, key)).or_default().merge(end - since);
            since = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_shared_among_its_columns() {
        let mut series = Series::new(4, 100);
        series.spread(1000, 3000, ());
        assert_eq!(series.cells(), [(0, (), &24), (1, (), &1024), (2, (), &952)]);
        series.reach(4096);
        assert_eq!(series.cells(), [(0, (), &1048), (1, (), &952)]);
    }

    #[test]
    fn too_many_cells_widen_the_columns_and_lose_nothing() {
        let mut series = Series::<u64, u64>::new(1000, 50);
        (0..10_000).for_each(|n| *series.at(n * 100, n % 20) += 1);
        *series.at(u64::MAX, 0) += 1;
        assert!(series.cells().len() <= 51);
        assert_eq!(series.cells().iter().map(|cell| cell.2).sum::<u64>(), 10_001);
    }
}
