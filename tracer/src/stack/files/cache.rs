//! What has been read from files. It is dropped, least recently used first, to stay within a budget,
//! and is read again if need be.

use rustc_hash::FxHashMap;

use crate::stack::code::CodeId;

/// What a file is charged at least, which bounds their number.
const MIN_WEIGHT: usize = 64 << 10;

pub struct Cache<T> {
    /// For all files but the largest, which would otherwise take turns with the rest.
    budget: usize,
    weigh: fn(&T) -> usize,
    entries: FxHashMap<CodeId, Entry<T>>,
    uses: u64,
}

struct Entry<T> {
    /// `None` if the file cannot be had.
    value: Option<T>,
    weight: usize,
    last_use: u64,
}

impl<T> Cache<T> {
    pub fn new(budget: usize, weigh: fn(&T) -> usize) -> Self {
        Self { budget, weigh, entries: FxHashMap::default(), uses: 0 }
    }

    pub fn get(&mut self, id: CodeId, load: impl FnOnce() -> Option<T>) -> Option<&mut T> {
        if !self.entries.contains_key(&id) {
            self.insert(id, load());
        }
        self.uses += 1;
        let entry = self.entries.get_mut(&id)?;
        entry.last_use = self.uses;
        entry.value.as_mut()
    }

    /// Loads only into the first half of the room. A failure is not remembered, or processes that
    /// come and go would use that up.
    pub fn preload(&mut self, id: CodeId, load: impl FnOnce() -> Option<T>) {
        if self.weight() < self.budget / 2
            && let Some(value) = load()
        {
            self.insert(id, Some(value));
        }
    }

    fn insert(&mut self, id: CodeId, value: Option<T>) {
        let weight = value.as_ref().map_or(0, self.weigh).max(MIN_WEIGHT);
        self.uses += 1;
        self.entries.insert(id, Entry { value, weight, last_use: self.uses });
        while self.weight() > self.budget
            && let Some((&oldest, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.last_use)
        {
            self.entries.remove(&oldest);
        }
    }

    fn weight(&self) -> usize {
        let weights = || self.entries.values().map(|entry| entry.weight);
        weights().sum::<usize>() - weights().max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_and_one_large_file_pushes_out_nothing() {
        let mut cache = Cache::new(2 * MIN_WEIGHT, |&weight: &usize| weight);
        let [small, stale, large, new] = std::array::from_fn(|_| CodeId::new());
        for (id, weight) in
            [(small, 1), (stale, 1), (large, 100 * MIN_WEIGHT), (small, 1), (new, 1)]
        {
            cache.get(id, || Some(weight));
        }
        let kept = [small, large, new, stale].map(|id| cache.get(id, || None).is_some());
        assert_eq!(kept, [true, true, true, false]);
    }
}
