//! Carries records from the thread that drains the rings to the one that shows them.
//!
//! Its bound is in bytes, and a chunk counts until the last record in it is dropped. The sender never
//! waits: while the queue is full it leaves the rings alone, and the kernel side counts exactly what
//! they then refuse.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use bytes::Bytes;

use crate::ids::{Pid, Tid, Time};
use crate::perf::encode;

pub enum Message {
    /// Whole perf records.
    Chunk(Bytes),
    /// Every record up to this time has been sent.
    Round(Time),
}

pub struct Sender {
    channel: mpsc::Sender<Message>,
    held: Arc<AtomicUsize>,
    capacity: usize,
}

struct Counted {
    bytes: Vec<u8>,
    held: Arc<AtomicUsize>,
}

pub fn channel(capacity: usize) -> (Sender, mpsc::Receiver<Message>) {
    let (channel, receiver) = mpsc::channel();
    (Sender { channel, held: Arc::default(), capacity }, receiver)
}

impl Sender {
    pub fn is_full(&self) -> bool {
        self.held.load(Ordering::Relaxed) >= self.capacity
    }

    pub fn send(&self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.held.fetch_add(bytes.capacity() + size_of::<Message>(), Ordering::Relaxed);
            let chunk = Bytes::from_owner(Counted { bytes, held: self.held.clone() });
            // A receiver that has gone is noticed at the end of the round.
            let _ = self.channel.send(Message::Chunk(chunk));
        }
    }

    /// Sends a payload that was made in user space, as a sample of the synthetic event.
    pub fn send_payload(&self, time: Time, payload: &[u8]) {
        self.send(encode::raw_sample(encode::SYNTHETIC_ID, Pid(0), Tid(0), time, payload).into());
    }

    /// Returns whether anyone is still receiving.
    pub fn end_round(&self, time: Time) -> bool {
        self.channel.send(Message::Round(time)).is_ok()
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes.capacity() + size_of::<Message>(), Ordering::Relaxed);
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
}
