//! Values by address range. Ranges never overlap: a new one replaces what it covers.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub struct Ranges<T> {
    /// The end and the value, by start.
    entries: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new() }
    }
}

impl<T: Clone> Ranges<T> {
    pub fn insert(&mut self, start: u64, len: u64, value: T) {
        if len > 0 && start < u64::MAX {
            self.remove(start, len);
            self.entries.insert(start, (start.saturating_add(len), value));
        }
    }

    pub fn remove(&mut self, start: u64, len: u64) {
        let end = start.saturating_add(len);
        self.split_at(start);
        self.split_at(end);
        self.entries.extract_if(start..end, |_, _| true).for_each(drop);
    }

    /// The parts of ranges that lie in this one, each as start, length and value.
    pub fn within(&self, start: u64, len: u64) -> impl Iterator<Item = (u64, u64, &T)> {
        let end = start.saturating_add(len);
        self.entries.range(..end).rev().map_while(move |(&other, (other_end, value))| {
            let from = other.max(start);
            let to = end.min(*other_end);
            (from < to).then(|| (from, to - from, value))
        })
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        self.around(address).map(|(_, value)| value)
    }

    pub fn around(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.entries.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }

    /// The end of the last range.
    pub fn end(&self) -> Option<u64> {
        self.entries.last_key_value().map(|(_, (end, _))| *end)
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, (end, value))) = self.entries.range_mut(..address).next_back()
            && address < *end
        {
            let tail = (std::mem::replace(end, address), value.clone());
            self.entries.insert(address, tail);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_address_has_the_value_of_the_last_range_over_it(
            inserts in prop::collection::vec((0..40u64, 0..20u64), 0..12)
        ) {
            let mut ranges = Ranges::default();
            for (index, &(start, len)) in inserts.iter().enumerate() {
                ranges.insert(start, len, index);
            }
            for address in 0..64 {
                let last =
                    inserts.iter().rposition(|&(start, len)| (start..start + len).contains(&address));
                prop_assert_eq!(ranges.get(address).copied(), last);
            }
        }
    }
}
