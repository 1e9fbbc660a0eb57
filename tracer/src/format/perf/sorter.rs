//! Items from several sources go in; they come out by time, and in the order pushed at equal times.
//!
//! The caller releases up to a time once no source can still give anything older. An item that breaks
//! that promise is not dropped: it comes out at the next release.
//!
//! Merging costs each item the logarithm of the number of sources. So only a few are merged, and more
//! are sorted by the digits of their times, which costs the same for any number.

use std::collections::VecDeque;

use crate::base::ids::Time;

/// Up to this many runs, or items, comparing is cheaper.
const FEW_RUNS: usize = 4;
const FEW_ITEMS: usize = 512;
/// A key has three digits of an item's time, which span 8.6 s, and below them its index.
const DIGITS: usize = 3;
const DIGIT_BITS: u32 = 11;
const INDEX_BITS: u32 = u64::BITS - DIGITS as u32 * DIGIT_BITS;

#[derive(Debug)]
pub struct Sorter<T> {
    items: VecDeque<(Time, T)>,
    /// How many items were pushed after a later one since the last sort, and the earliest of them.
    descents: usize,
    disorder: Time,
    released: Time,
    /// Kept for their allocations.
    keys: [Vec<u64>; 2],
    unsorted: Vec<Option<(Time, T)>>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        let (items, keys, unsorted) = Default::default();
        Self { items, descents: 0, disorder: Time::MAX, released: Time(0), keys, unsorted }
    }
}

impl<T> Sorter<T> {
    #[inline]
    pub fn push(&mut self, time: Time, item: T) {
        if self.items.back().is_some_and(|(last, _)| time < *last) {
            (self.descents, self.disorder) = (self.descents + 1, self.disorder.min(time));
        }
        self.items.push_back((time, item));
    }

    /// Removes the items up to and including `up_to`, even if the iterator is not run to its end.
    pub fn release(&mut self, up_to: Time) -> impl Iterator<Item = (Time, T)> {
        self.released = self.released.max(up_to);
        if self.descents != 0 {
            let settled = self.items.iter().take_while(|(time, _)| *time <= self.disorder).count();
            let suits_digits = (FEW_ITEMS..1 << INDEX_BITS).contains(&(self.items.len() - settled));
            let end = match self.descents >= FEW_RUNS && suits_digits {
                true => settled + self.sort_by_digits(settled),
                false => self.items.len(),
            };
            if end != settled {
                // The standard stable sort finds the sorted runs and merges them.
                self.items.make_contiguous()[settled..end].sort_by(|(a, _), (b, _)| {
                    #[cfg(test)]
                    super::tests::count_work(1);
                    a.cmp(b)
                });
            }
            (self.descents, self.disorder) = (0, Time::MAX);
        }
        let due = self.items.partition_point(|(time, _)| *time <= self.released);
        self.items.drain(..due)
    }

    /// Sorts the items from `start` on. Those too old for a key to tell apart, such as the entries of
    /// long calls, come first and stay as they were pushed: returns how many they are.
    fn sort_by_digits(&mut self, start: usize) -> usize {
        let digit = |key: u64, place: usize| {
            (key >> (INDEX_BITS + place as u32 * DIGIT_BITS)) as usize % (1 << DIGIT_BITS)
        };
        let newest = self.items.range(start..).map(|(time, _)| time.0).max().unwrap_or(0);
        let base = Time(newest.saturating_sub(u64::MAX >> INDEX_BITS));
        let ([keys, spare], mut places) = (&mut self.keys, [[0u32; 1 << DIGIT_BITS]; DIGITS]);
        keys.clear();
        for (index, (time, item)) in (0..).zip(self.items.drain(start..)) {
            let key = time.since(base) << INDEX_BITS | index;
            (0..DIGITS).for_each(|place| places[place][digit(key, place)] += 1);
            keys.push(key);
            self.unsorted.push(Some((time, item)));
        }
        spare.resize(keys.len(), 0);
        for (place, next) in places.iter_mut().enumerate() {
            #[cfg(test)]
            super::tests::count_work(keys.len());
            next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
            for &key in &*keys {
                let next = &mut next[digit(key, place)];
                spare[*next as usize] = key;
                *next += 1;
            }
            std::mem::swap(keys, spare);
        }
        let take = |key: &u64| self.unsorted[(key % (1 << INDEX_BITS)) as usize].take();
        self.items.extend(keys.iter().filter_map(take));
        self.unsorted.clear();
        keys.partition_point(|key| key >> INDEX_BITS == 0)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn late_item_comes_out_at_the_next_release() {
        let mut sorter = Sorter::default();
        sorter.push(Time(10), "due");
        sorter.push(Time(11), "early");
        assert!(sorter.release(Time(10)).eq([(Time(10), "due")]));
        sorter.push(Time(5), "late");
        assert!(sorter.release(Time(0)).eq([(Time(5), "late")]));
        assert_eq!(sorter.items.len(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn many_items_come_out_as_from_a_stable_sort_however_far_apart(
            times in vec((0..64u32, 0..40u64), FEW_ITEMS..3 * FEW_ITEMS),
            newest in any::<u64>(),
        ) {
            let times = times.into_iter().map(|(shift, age)| newest.saturating_sub(age << shift));
            let (mut sorter, mut model) = (Sorter::default(), Vec::from_iter(times.map(Time).zip(0..)));
            model.iter().for_each(|&(time, serial)| sorter.push(time, serial));
            model.sort_unstable();
            assert_eq!(Vec::from_iter(sorter.release(Time::MAX)), model);
        }

        #[test]
        fn releases_are_those_of_a_stable_sort(rounds in vec((vec(0..30u64, 0..40), 0..6u64), 1..12)) {
            let (mut sorter, mut model) = (Sorter::default(), Vec::new());
            let (mut serial, mut mark) = (0.., 0u64);
            for (offsets, advance) in rounds {
                for (offset, serial) in offsets.into_iter().zip(&mut serial) {
                    let time = Time((mark + offset).saturating_sub(3));
                    sorter.push(time, serial);
                    model.push((time, serial));
                }
                mark += advance;
                model.sort_unstable();
                let due = Vec::from_iter(model.extract_if(.., |(time, _)| time.0 <= mark));
                assert_eq!(Vec::from_iter(sorter.release(Time(mark))), due);
            }
            assert_eq!(Vec::from_iter(sorter.release(Time::MAX)), model);
            assert!(sorter.is_empty());
        }
    }
}
