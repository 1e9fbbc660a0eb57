//! Counts calls by when they ended and how long they took, in a fixed number of columns.

use std::collections::BTreeMap;

/// Two for each power of ten, from 100ns. The first and the last are open.
pub const BANDS: usize = 16;
const MAX_COLUMNS: u64 = 1024;
const RECENT_STEP_NS: u64 = 250_000_000;

#[derive(Clone, Copy, Default)]
pub struct Column {
    pub counts: [u64; BANDS],
    pub has_loss: bool,
}

impl Column {
    fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(ours, theirs)| *ours += theirs);
        self.has_loss |= other.has_loss;
    }
}

pub fn band(duration: u64) -> usize {
    let power = duration.clamp(100, 9_999_999_999).ilog10();
    2 * (power as usize - 2) + usize::from(duration >= 10u64.pow(power) * 316 / 100)
}

/// Times count from the start of the trace.
#[derive(Clone)]
pub struct Heat {
    step: u64,
    /// Columns get wider to hold the whole trace. Otherwise the oldest go.
    is_whole: bool,
    columns: BTreeMap<u64, Column>,
}

impl Heat {
    pub fn recent() -> Self {
        Self { step: RECENT_STEP_NS, is_whole: false, columns: BTreeMap::new() }
    }

    pub fn whole() -> Self {
        Self { step: 1000, is_whole: true, columns: BTreeMap::new() }
    }

    pub fn at(&mut self, time: u64) -> &mut Column {
        while self.is_whole && time / self.step >= MAX_COLUMNS {
            self.step *= 2;
            for (index, column) in std::mem::take(&mut self.columns) {
                self.columns.entry(index / 2).or_default().merge(&column);
            }
        }
        if self.columns.len() > MAX_COLUMNS as usize {
            self.columns.pop_first();
        }
        self.columns.entry(time / self.step).or_default()
    }

    /// So many columns that end at `now`, and the time that they cover.
    pub fn fit(&self, now: u64, width: u16) -> (Vec<Column>, u64) {
        let (width, count) = (u64::from(width), u128::from(now / self.step) + 1);
        let edge = |x: u64| (u128::from(x) * count / u128::from(width)) as u64;
        let column = |x: u64| {
            let range = match (count as u64 + x).checked_sub(width) {
                _ if self.is_whole => edge(x)..edge(x + 1).max(edge(x) + 1),
                Some(index) => index..index + 1,
                None => 0..0,
            };
            let mut sum = Column::default();
            self.columns.range(range).for_each(|(_, column)| sum.merge(column));
            sum
        };
        ((0..width).map(column).collect(), if self.is_whole { now } else { width * self.step })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_are_half_powers_of_ten_and_open_at_both_ends() {
        let durations = [0, 315, 316, 1000, 999_999, 1_000_000, 4_000_000_000, u64::MAX];
        assert_eq!(durations.map(band), [0, 0, 1, 2, 7, 8, 15, 15]);
    }

    #[test]
    fn a_long_trace_keeps_every_call_in_a_bounded_number_of_columns() {
        let (mut whole, mut recent) = (Heat::whole(), Heat::recent());
        for second in 0..100_000 {
            whole.at(second * 1_000_000_000).counts[3] += 1;
            recent.at(second * 1_000_000_000).counts[3] += 1;
        }
        assert!(whole.columns.len() <= 1024 && recent.columns.len() <= 1025);
        let calls = |heat: &Heat| -> u64 {
            heat.fit(99_999_000_000_000, 80).0.iter().map(|column| column.counts[3]).sum()
        };
        assert_eq!((calls(&whole), calls(&recent)), (100_000, 20));
    }
}
