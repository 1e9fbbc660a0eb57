//! Empties the rings into the queue, and keeps track of what has come from them.

use crate::format::perf::Rings;
use crate::source::live::queue::Sender;

/// A long task of the draining thread empties the rings after this many of its steps.
const STEPS_PER_DRAIN: usize = 64;

pub struct RingReader {
    pub rings: Rings,
    /// Since the last mark.
    pub bytes: usize,
    /// A record about a thread or a mapping may have been lost.
    pub needs_census: bool,
}

impl RingReader {
    pub fn new(rings: Rings) -> Self {
        Self { rings, bytes: 0, needs_census: false }
    }

    pub fn drain(&mut self, cpu: u32, queue: &Sender) {
        for drained in self.rings.drain(cpu, || queue.buffer()) {
            self.needs_census |= drained.nearly_full;
            self.bytes += drained.bytes.len();
            queue.send(drained.bytes);
        }
    }

    pub fn drain_all(&mut self, queue: &Sender) {
        Vec::from_iter(self.rings.cpus()).into_iter().for_each(|cpu| self.drain(cpu, queue));
    }

    /// For a task that takes a step for each of many threads, and must not let the rings fill.
    pub fn keep_up(&mut self, step: usize, queue: &Sender) {
        if (step + 1).is_multiple_of(STEPS_PER_DRAIN) && !queue.is_full() {
            self.drain_all(queue);
        }
    }
}
