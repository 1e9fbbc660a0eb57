//! A stretch of time.

use crate::base::ids::Time;

/// It is empty if it does not end after its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub start: Time,
    pub end: Time,
}

impl Interval {
    pub fn new(start: Time, end: Time) -> Self {
        Self { start, end }
    }

    pub fn nanoseconds(self) -> u64 {
        self.end.since(self.start)
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn within(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    pub fn middle(self) -> Time {
        Time(self.start.0 + self.nanoseconds() / 2)
    }
}
