//! Finds the heaviest of many things, in bounded memory.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The keys that are kept. With more, the lightest gives way.
const CAPACITY: usize = 64;

#[derive(Clone, Debug)]
pub struct TopK<K, V> {
    entries: FxHashMap<K, Entry<V>>,
    total: u64,
    added: u64,
}

#[derive(Clone, Debug)]
struct Entry<V> {
    weight: u64,
    /// Breaks ties, so that the same input always gives the same answer.
    serial: u64,
    /// The example with the most detail, and of those the one that came with the most weight.
    example: ((usize, u64), V),
}

impl<K, V> Default for TopK<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), total: 0, added: 0 }
    }
}

impl<K: Eq + Hash + Clone, V> TopK<K, V> {
    pub fn add(&mut self, key: K, weight: u64, example: V) {
        self.add_detailed(key, weight, 0, || example);
    }

    /// The example is made only if it is kept.
    pub fn add_detailed(
        &mut self,
        key: K,
        weight: u64,
        detail: usize,
        example: impl FnOnce() -> V,
    ) {
        let merit = (detail, weight);
        self.total = self.total.saturating_add(weight);
        self.added += 1;
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.weight = entry.weight.saturating_add(weight);
            if merit > entry.example.0 {
                entry.example = (merit, example());
            }
            return;
        }
        if self.entries.len() == CAPACITY
            && let Some((lightest, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.rank())
        {
            self.entries.remove(&lightest.clone());
        }
        self.entries.insert(key, Entry { weight, serial: self.added, example: (merit, example()) });
    }

    /// Each key with its weight and its example, the heaviest first.
    pub fn ranked(&self) -> Vec<(&K, u64, &V)> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.rank()));
        entries.into_iter().map(|(key, entry)| (key, entry.weight, &entry.example.1)).collect()
    }

    /// Zero for a key that is not kept.
    pub fn weight(&self, key: &K) -> u64 {
        self.entries.get(key).map_or(0, |entry| entry.weight)
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// An example of the heaviest key, and that key's share of all the weight.
    pub fn heaviest(&self) -> Option<(&V, f64)> {
        let entry = self.entries.values().max_by_key(|entry| entry.rank())?;
        Some((&entry.example.1, entry.weight as f64 / self.total.max(1) as f64))
    }
}

impl<V> Entry<V> {
    fn rank(&self) -> (u64, std::cmp::Reverse<u64>) {
        (self.weight, std::cmp::Reverse(self.serial))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heaviest_key_survives_a_flood_of_others() {
        let mut top = TopK::default();
        top.add(0, 100, "light");
        top.add(0, 900, "heavy");
        (1..=1000).for_each(|key| top.add(key, 1, "noise"));
        assert_eq!(top.heaviest(), Some((&"heavy", 0.5)));
        assert_eq!(top.entries.len(), CAPACITY);
    }

    #[test]
    fn detail_chooses_a_keys_example_and_not_the_key() {
        let mut top = TopK::default();
        top.add_detailed(0, 600, 1, || "long");
        top.add_detailed(0, 200, 2, || "named");
        top.add_detailed(1, 200, 3, || "other");
        assert_eq!(top.heaviest(), Some((&"named", 0.8)));
    }
}
