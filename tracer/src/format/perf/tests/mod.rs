//! Records built from the layouts in `linux/perf_event.h`, by code that shares nothing with the parser.

mod routing;
pub mod samples;
mod side_band;

use bytes::Bytes;

use super::wire::ByteOrder;
use super::{Attr, Record, Streams};

/// The body of a record, field by field.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub order: ByteOrder,
    pub body: Vec<u8>,
}

impl Layout {
    pub fn new(order: ByteOrder) -> Self {
        Self { order, body: Vec::new() }
    }

    pub fn number(&mut self, size: usize, value: u64) -> &mut Self {
        match self.order {
            ByteOrder::Little => self.bytes(&value.to_le_bytes()[..size]),
            ByteOrder::Big => self.bytes(&value.to_be_bytes()[8 - size..]),
        }
    }

    pub fn words(&mut self, values: &[u64]) -> &mut Self {
        values.iter().fold(self, |layout, &value| layout.number(8, value))
    }

    pub fn pair(&mut self, first: u32, second: u32) -> &mut Self {
        self.number(4, first.into()).number(4, second.into())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.body.extend(bytes);
        self
    }

    pub fn record(&self, kind: u32, misc: u16) -> Bytes {
        let mut whole = Self::new(self.order);
        whole.number(4, kind.into()).number(2, misc.into()).number(2, 8 + self.body.len() as u64);
        whole.bytes(&self.body);
        whole.body.into()
    }
}

/// Parses one record of a lone event.
fn parse(attr: Attr, order: ByteOrder, bytes: Bytes) -> (Streams, Record) {
    let mut streams = Streams::with_order(order);
    streams.add(attr, []);
    let record = streams.records(bytes).next().unwrap().unwrap();
    (streams, record)
}

thread_local! {
    static WORK: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Adds to this thread's count of rings looked at, and of items compared or moved by a sort.
/// Returns the count.
pub fn count_work(steps: usize) -> usize {
    WORK.set(WORK.get() + steps);
    WORK.get()
}
