//! Reads, checks and sorts a file's records on a thread of its own, a few batches ahead of the views.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use super::input::Input;
use crate::perf::file::{ReadError, Reader};
use crate::perf::{Record, Streams};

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

/// `first` is what has been taken from `reader` already. The thread is never waited for, since it
/// may be blocked on a pipe when the replay is over.
pub fn read(
    first: Vec<Result<Record, ReadError>>,
    mut reader: Reader<Input>,
) -> std::io::Result<Receiver<Batch>> {
    let (sender, receiver) = sync_channel(BATCHES);
    std::thread::Builder::new().name("read".into()).spawn(move || {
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
    })?;
    Ok(receiver)
}
