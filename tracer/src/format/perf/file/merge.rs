//! Records in a file's order go in, and come out by time.
//!
//! A writer copies one CPU's ring after another, and ends each such round with a marker. Whatever is
//! older than the newest record of one round has been written by the end of the next, so two rounds
//! are held. A round that grows too long is ended early, and what that puts out of order is counted.

use std::collections::VecDeque;

use crate::base::ids::Time;
use crate::format::perf::{Record, Sorter};

/// In bytes of memory.
const MAX_ROUND: usize = 128 << 20;

#[derive(Default)]
pub struct Merge {
    sorter: Sorter<Record>,
    ready: VecDeque<Record>,
    previous: Time,
    newest: Time,
    newest_a_round_ago: Time,
    newest_released: Time,
    round_size: usize,
    late: u64,
}

impl Merge {
    /// A record without a time stays behind the one before it.
    pub fn push(&mut self, record: Record) {
        let time = record.time().filter(|&time| time != Time::MAX);
        // perf gives the time 0 to what it says of the state at its start.
        self.late +=
            u64::from(time.is_some_and(|time| time != Time(0) && time < self.newest_released));
        self.previous = time.unwrap_or(self.previous);
        self.newest = self.newest.max(self.previous);
        self.round_size += size_of::<Record>();
        self.sorter.push(self.previous, record);
    }

    /// Takes a record that is in its place already.
    pub fn pass(&mut self, record: Record) {
        self.ready.push_back(record);
    }

    /// Counts bytes that were read, of any record: those held keep their neighbours in memory too.
    pub fn note_read(&mut self, bytes: usize) {
        self.round_size = self.round_size.saturating_add(bytes);
        if self.round_size > MAX_ROUND {
            self.end_round();
        }
    }

    pub fn end_round(&mut self) {
        self.release(self.newest_a_round_ago);
        (self.newest_a_round_ago, self.round_size) = (self.newest, 0);
    }

    pub fn end(&mut self) {
        self.release(Time::MAX);
    }

    pub fn pop(&mut self) -> Option<Record> {
        self.ready.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.sorter.is_empty() && self.ready.is_empty()
    }

    pub fn late(&self) -> u64 {
        self.late
    }

    fn release(&mut self, up_to: Time) {
        for (time, record) in self.sorter.release(up_to) {
            self.newest_released = self.newest_released.max(time);
            self.ready.push_back(record);
        }
    }
}
