//! Samples that carry the values of counters, as those of `perf record -e '{a,b}:S'` do.
//!
//! Only a group's leader samples. Each of its records stands for a sample of every member whose counter
//! has moved since the record before, with that difference as the period.

use rustc_hash::FxHashMap;

use crate::base::ids::Tid;
use crate::format::perf::{AttrFlags, Sample, StreamId, Streams};

#[derive(Default)]
pub struct Counters {
    /// The latest value of each. An inherited counter has one id, and a value for each thread.
    values: FxHashMap<(u64, Option<Tid>), u64>,
}

/// An event that a record is a sample of.
pub struct Member {
    pub stream: StreamId,
    /// `None` if the record has no counter for it.
    pub period: Option<u64>,
}

impl Counters {
    /// Takes every sample of the file, in time order, whether or not it is shown.
    pub fn members(
        &mut self,
        leader: StreamId,
        sample: &Sample<'_>,
        streams: &Streams,
    ) -> Vec<Member> {
        let is_inherited = streams.attr(leader).flags.contains(AttrFlags::INHERIT);
        let thread = sample.origin.tid.filter(|_| is_inherited);
        let mut members = Vec::new();
        let mut has_counter = false;
        for count in sample.counts.iter().flat_map(|counts| counts.iter()) {
            let Some(id) = count.id else { continue };
            let Some(stream) = streams.with_id(id) else { continue };
            has_counter = true;
            let before = self.values.insert((id, thread), count.value).unwrap_or(0);
            // A lower value is of a new thread with an old id.
            let period = count.value.checked_sub(before).unwrap_or(count.value);
            if period > 0 {
                members.push(Member { stream, period: Some(period) });
            }
        }
        if !has_counter {
            members.push(Member { stream: leader, period: None });
        }
        members
    }
}
