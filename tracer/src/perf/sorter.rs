//! Items from several sources go in; they come out by time, and in the order pushed at equal times.
//!
//! The caller releases up to a time once no source can still give anything older. An item that breaks
//! that promise is not dropped: it comes out at the next release.

use std::collections::VecDeque;

use crate::ids::Time;

#[derive(Debug)]
pub struct Sorter<T> {
    items: VecDeque<(Time, T)>,
    /// The earliest time among the items that were pushed after a later one, since the last sort.
    disorder: Option<Time>,
    released: Time,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), disorder: None, released: Time(0) }
    }
}

impl<T> Sorter<T> {
    #[inline]
    pub fn push(&mut self, time: Time, item: T) {
        if self.items.back().is_some_and(|(last, _)| time < *last) {
            self.disorder = Some(self.disorder.map_or(time, |earliest| earliest.min(time)));
        }
        self.items.push_back((time, item));
    }

    /// Removes the items up to and including `up_to`, even if the iterator is not run to its end.
    pub fn release(&mut self, up_to: Time) -> impl Iterator<Item = (Time, T)> {
        self.released = self.released.max(up_to);
        if let Some(earliest) = self.disorder.take() {
            // The standard stable sort finds the sorted runs and merges them.
            let items = self.items.make_contiguous();
            let settled = items.iter().take_while(|(time, _)| *time <= earliest).count();
            items[settled..].sort_by_key(|(time, _)| *time);
        }
        let due = self.items.partition_point(|(time, _)| *time <= self.released);
        self.items.drain(..due)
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
