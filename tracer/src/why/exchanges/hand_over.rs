//! Tells from a connection's use when a pool has just given it to a request that was waiting.

use super::request::{LongUse, Request};
use crate::base::ids::Time;
use crate::why::protocols::ends_transaction;

/// A pool gives a connection to whoever waits for it within this long.
const HAND_OVER_NS: u64 = 1_000_000;

#[derive(Default)]
pub struct HandOvers {
    /// A long transaction has ended, and the connection has not rested since.
    is_released: bool,
    /// When it was last taken up after a rest.
    busy_since: Time,
}

impl HandOvers {
    /// What the request of this name, which is sent after `last`, may have waited for.
    pub fn take(
        &mut self,
        last: &Request,
        (time, name): (Time, Option<&str>),
        threshold: u64,
    ) -> Option<LongUse> {
        let pause = time.since(last.span.end);
        let is_like = pause < HAND_OVER_NS.min(last.duration() / 10) && name == Some(&last.name);
        let is_released = self.is_released && pause < HAND_OVER_NS;
        self.is_released =
            is_released || (pause >= threshold && name.is_some_and(ends_transaction));
        if pause >= threshold / 2 {
            self.busy_since = time;
        }
        let like = is_like.then_some(LongUse::LikeRequests(self.busy_since));
        is_released.then_some(LongUse::Transaction).or(like)
    }
}
