//! The clock that the kernel side stamps its records with.

use rustix::time::{ClockId, clock_gettime};

use crate::base::ids::Time;

pub fn now() -> Time {
    let time = clock_gettime(ClockId::Monotonic);
    Time(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
