//! Carries records from the thread that drains the rings to the one that merges them.
//!
//! Its bound is in bytes, and a chunk counts until the last record in it is dropped. The sender never
//! waits: while the queue is full it leaves the rings alone, and the kernel side counts exactly what
//! they then refuse.
//!
//! The buffers of a flood are used again. New memory takes longer to get than a ring takes to fill. So
//! the receiver is boosted as soon as it falls behind, before the sender needs many more.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use bytes::Bytes;
use tracer_ebpf::item::kind;

use crate::base::ids::{Pid, Tid, Time};
use crate::base::sys::priority::Boost;
use crate::base::sys::ring::with_resident_capacity;
use crate::format::payload::{self, Note};
use crate::format::perf::Rings;

/// What a chunk takes besides its bytes: its message, its owner and the allocator's headers.
const OVERHEAD: usize = 160;
/// The receiver is behind once one part in this many is taken, which is more than a round.
const BEHIND_PARTS: usize = 8;

pub enum Message {
    /// Whole perf records.
    Chunk(Bytes),
    /// Every record up to this time has been sent. The round is over once `unfinished` is dropped.
    Round { time: Time, unfinished: Arc<()> },
}

pub struct Sender {
    channel: mpsc::Sender<Message>,
    memory: Arc<Memory>,
    capacity: usize,
    unfinished: Arc<()>,
    /// For the receiver's thread, and those that it may wait for.
    pub boost: Boost,
}

#[derive(Default)]
struct Memory {
    held: AtomicUsize,
    spare: Mutex<Vec<Vec<u8>>>,
    /// A buffer has been asked for in this round.
    is_needed: AtomicBool,
}

impl Memory {
    fn spare(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Counted {
    bytes: Vec<u8>,
    memory: Arc<Memory>,
}

pub fn channel(capacity: usize) -> (Sender, mpsc::Receiver<Message>) {
    let (channel, receiver) = mpsc::channel();
    let (memory, unfinished, boost) = Default::default();
    (Sender { channel, memory, capacity, unfinished, boost }, receiver)
}

impl Sender {
    pub fn is_full(&self) -> bool {
        self.memory.held.load(Ordering::Relaxed) >= self.capacity
    }

    /// A queue that is full of records which wait for the next mark empties only by another round.
    pub fn takes_a_round(&self) -> bool {
        !self.is_full() || Arc::strong_count(&self.unfinished) == 1
    }

    /// An empty one, for a part of a ring.
    pub fn buffer(&self) -> Vec<u8> {
        self.memory.is_needed.store(true, Ordering::Relaxed);
        let spare = self.memory.spare().pop();
        spare.unwrap_or_else(|| with_resident_capacity(Rings::PART_BYTES))
    }

    pub fn send(&self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.memory.held.fetch_add(bytes.capacity() + OVERHEAD, Ordering::Relaxed);
            let chunk = Bytes::from_owner(Counted { bytes, memory: self.memory.clone() });
            // A receiver that has gone is noticed at the end of the round.
            let _ = self.channel.send(Message::Chunk(chunk));
            let held = self.memory.held.load(Ordering::Relaxed);
            self.boost.set(held > self.capacity / BEHIND_PARTS);
        }
    }

    /// Sends a payload that was made in user space, as a sample of the synthetic event.
    pub fn send_payload(&self, time: Time, payload: &[u8]) {
        self.send(payload::sample(time, payload).into());
    }

    pub fn note(&self, time: Time, note: &Note) {
        self.send_payload(time, &note.to_payload(time));
    }

    /// Ends a round: the items are complete up to `mark`, in samples that are complete up to
    /// `flushed`. Returns whether anyone is still receiving.
    pub fn mark(&self, mark: Time, flushed: Time) -> bool {
        if !self.memory.is_needed.swap(false, Ordering::Relaxed) {
            self.memory.spare().pop();
        }
        let header = payload::header(kind::MARK, Pid(0), Tid(0), mark);
        self.send_payload(flushed, &payload::single(&header, &[]));
        let round = Message::Round { time: flushed, unfinished: self.unfinished.clone() };
        self.channel.send(round).is_ok()
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.memory.held.fetch_sub(self.bytes.capacity() + OVERHEAD, Ordering::Relaxed);
        if self.bytes.capacity() == Rings::PART_BYTES {
            self.bytes.clear();
            self.memory.spare().push(std::mem::take(&mut self.bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_counts_until_its_last_record_is_dropped() {
        let (sender, receiver) = channel(1000);
        sender.send(vec![0; 1000]);
        let Ok(Message::Chunk(chunk)) = receiver.recv() else { panic!("no chunk") };
        let record = chunk.slice(..8);
        drop(chunk);
        assert!(sender.is_full());
        drop(record);
        assert!(!sender.is_full());
    }

    #[test]
    fn a_full_queue_takes_a_round_only_once_the_last_has_been_merged() {
        let (sender, receiver) = channel(1000);
        sender.send(vec![0; 1000]);
        sender.mark(Time(1), Time(2));
        let mut messages = Vec::from_iter(receiver.try_iter());
        assert!(!sender.takes_a_round());
        messages.retain(|message| matches!(message, Message::Chunk(_)));
        assert!(sender.is_full() && sender.takes_a_round());
    }
}
