//! How often a round is due.
//!
//! A round looks at every ring, and its sweep at every thread. So rounds are fewer where those are
//! many, and what they add to an event, or to an idle second, stays the same.

use std::time::Duration;

/// A blocked call is on the screen at most this long after it began, plus the time to print it.
const INTERVAL: Duration = Duration::from_millis(40);
/// Some fifty times what a sweep takes to pass a thread.
const INTERVAL_PER_THREAD: Duration = Duration::from_micros(20);
/// A round is due early after this many bytes, which bounds what the sorters hold.
const BYTES: usize = 4 << 20;
const BYTES_PER_RING: usize = 64 << 10;
const BYTES_PER_THREAD: usize = 1 << 10;
/// Under lasting overload, `/proc` is read again only once in this many intervals.
const INTERVALS_PER_CENSUS: u32 = 25;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub rings: usize,
    /// How many the last sweep passed.
    pub threads: usize,
}

impl Pace {
    pub fn interval(self) -> Duration {
        INTERVAL.max(INTERVAL_PER_THREAD * self.threads as u32)
    }

    pub fn bytes(self) -> usize {
        BYTES.max(BYTES_PER_RING * self.rings).max(BYTES_PER_THREAD * self.threads)
    }

    /// The least time from a census of so many threads to the next.
    pub fn census_interval(threads: usize) -> Duration {
        Self { rings: 0, threads }.interval() * INTERVALS_PER_CENSUS
    }
}
