//! Keeps searches of `/proc`, which take longer the busier the machine is, from holding up the trace.

use std::time::{Duration, Instant};

/// Searching takes at most a part in this many of the time, beyond an allowance.
const DUTY: u32 = 10;
const ALLOWANCE: Duration = Duration::from_millis(500);

pub struct Budget {
    /// When all that has been spent will have been earned.
    even_at: Instant,
    pub skipped: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { even_at: Instant::now(), skipped: 0 }
    }
}

impl Budget {
    /// None if there is no time for the search.
    pub fn spend<T>(&mut self, search: impl FnOnce() -> T) -> Option<T> {
        let began = Instant::now();
        if self.even_at > began + ALLOWANCE * DUTY {
            self.skipped += 1;
            return None;
        }
        let found = search();
        self.even_at = self.even_at.max(began) + began.elapsed() * DUTY;
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_that_is_over_the_budget_is_skipped_and_counted() {
        let mut budget = Budget::default();
        assert_eq!((budget.spend(|| 1), budget.skipped), (Some(1), 0));
        budget.even_at += Duration::from_secs(3600);
        assert_eq!((budget.spend(|| 1), budget.skipped), (None, 1));
    }
}
