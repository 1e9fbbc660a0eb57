//! Reads, checks and sorts a file's records on a thread of its own, a few batches ahead of the views.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::input::Bytestream;
use crate::format::perf::file::{ReadError, Reader};
use crate::format::perf::{Record, Streams};

const BATCH_BYTES: usize = 256 << 10;
const BATCHES: usize = 16;

pub struct Batch {
    pub records: Vec<Record>,
    /// Only in the last batch.
    pub error: Option<ReadError>,
    /// The events so far: a pipe may add to them.
    pub streams: Arc<Streams>,
    pub offset: u64,
    pub out_of_order: u64,
}

/// `first` is what has been taken from `reader` already.
pub fn read(
    first: Vec<Result<Record, ReadError>>,
    mut reader: Reader<Bytestream>,
) -> std::io::Result<impl Iterator<Item = Batch>> {
    sent_by(move |sender| {
        let (mut first, mut streams) = (first.into_iter(), Arc::new(reader.streams().clone()));
        let mut usual = 0;
        loop {
            let (mut records, mut error, mut bytes) = (Vec::with_capacity(usual), None, 0);
            while bytes < BATCH_BYTES
                && let Some(next) = first.next().or_else(|| reader.next())
            {
                match next {
                    Ok(record) => {
                        bytes += record.bytes().len();
                        records.push(record);
                    }
                    Err(last) => error = Some(last),
                }
            }
            if streams.iter().len() != reader.streams().iter().len() {
                streams = Arc::new(reader.streams().clone());
            }
            usual = records.capacity();
            let (offset, out_of_order) = (reader.offset(), reader.out_of_order());
            let batch = Batch { records, error, streams: streams.clone(), offset, out_of_order };
            if sender.send(batch).is_err() || bytes < BATCH_BYTES {
                break;
            }
        }
    })
}

/// What `send` sends from a thread of its own. If it panics, so does the iterator, in place of ending.
/// Only then, or at the end, is the thread waited for: it may be blocked on a pipe when the replay is
/// over.
fn sent_by<T: Send + 'static>(
    send: impl FnOnce(SyncSender<T>) + Send + 'static,
) -> std::io::Result<impl Iterator<Item = T>> {
    let (sender, receiver) = sync_channel(BATCHES);
    let thread = std::thread::Builder::new().name("read".into()).spawn(|| send(sender))?;
    let end = std::iter::once_with(|| thread.join().err().map(|panic| resume_unwind(panic)));
    Ok(receiver.into_iter().chain(end.flatten()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "in the reader")]
    fn a_panic_of_the_thread_is_not_taken_for_the_end() {
        let items = sent_by(|sender| {
            sender.send(1).unwrap();
            panic!("in the reader");
        });
        items.unwrap().for_each(|item| assert_eq!(item, 1));
    }
}
