//! The events of a run, and the routing of each record to its own.
//!
//! A record cannot be parsed before its event is known, so the id must be in the same place for all
//! events. `PERF_SAMPLE_IDENTIFIER` ensures that, and `PERF_SAMPLE_ID` may happen to. Where it is not,
//! the answer is an error, never a guess.

use bytes::Bytes;
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use super::wire::{ByteOrder, Cursor, Header};
use super::{Attr, Error, Record, SampleType, kind};

/// The index of an event, in the order of [`Streams::add`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u32);

impl StreamId {
    const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
struct Stream {
    attr: Attr,
    ids: Vec<u64>,
    name: Option<String>,
}

/// How to find the event of one class of records.
#[derive(Clone, Copy, Debug, Default)]
enum Route {
    #[default]
    NoEvents,
    First,
    /// The id is this many words after a sample's header, or before another record's last word.
    ById(usize),
    /// This event cannot be told from the first.
    Ambiguous(StreamId),
}

#[derive(Clone, Debug, Default)]
pub struct Streams {
    streams: Vec<Stream>,
    by_id: FxHashMap<u64, StreamId>,
    samples: Route,
    side_band: Route,
    order: ByteOrder,
}

impl Streams {
    /// For records from another machine. The default is this machine's order.
    pub fn with_order(order: ByteOrder) -> Self {
        Self { order, ..Self::default() }
    }

    pub fn add(&mut self, attr: Attr, ids: impl IntoIterator<Item = u64>) -> StreamId {
        let stream = StreamId(self.streams.len() as u32);
        (self.samples, self.side_band) = match self.streams.first() {
            None => (Route::First, Route::First),
            Some(Stream { attr: first, .. }) => {
                let samples = self.samples.with(stream, [first, &attr].map(id_in_sample));
                let places = [first, &attr].map(id_in_trailer);
                let anonymous_alike = places == [None, None] && first.trailer() == attr.trailer();
                let side_band = self.side_band.with(stream, places);
                (samples, if anonymous_alike { self.side_band } else { side_band })
            }
        };
        let ids = Vec::from_iter(ids);
        self.by_id.extend(ids.iter().map(|&id| (id, stream)));
        self.streams.push(Stream { attr, ids, name: None });
        stream
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = StreamId> + use<> {
        (0..self.streams.len() as u32).map(StreamId)
    }

    pub fn attr(&self, stream: StreamId) -> &Attr {
        &self.streams[stream.index()].attr
    }

    pub fn ids(&self, stream: StreamId) -> &[u64] {
        &self.streams[stream.index()].ids
    }

    pub fn with_id(&self, id: u64) -> Option<StreamId> {
        self.by_id.get(&id).copied()
    }

    pub fn name(&self, stream: StreamId) -> Option<&str> {
        self.streams[stream.index()].name.as_deref()
    }

    pub fn set_name(&mut self, stream: StreamId, name: String) {
        self.streams[stream.index()].name = Some(name);
    }

    pub fn order(&self) -> ByteOrder {
        self.order
    }

    /// Splits `chunk` into records. One that cannot be routed is an error, and the next follows;
    /// after a wrong size nothing does.
    pub fn records(&self, mut chunk: Bytes) -> impl Iterator<Item = Result<Record, Error>> {
        std::iter::from_fn(move || {
            if chunk.is_empty() {
                return None;
            }
            Some(match self.extent(&chunk) {
                Ok((header, len)) => self.record(header, chunk.split_to(len)),
                Err(error) => {
                    chunk.clear();
                    Err(error)
                }
            })
        })
    }

    /// The first record's header, and its length together with any hardware trace that follows it.
    fn extent(&self, bytes: &[u8]) -> Result<(Header, usize), Error> {
        let header = self.header(bytes)?;
        let (record, rest) = bytes.split_at(header.size.into());
        let size = Cursor::new(&record[Header::SIZE..], self.order)
            .u64_if(header.kind == kind::AUXTRACE)?;
        Ok((header, record.len() + Cursor::new(rest, self.order).bytes(size.unwrap_or(0))?.len()))
    }

    /// The header of the record that starts `bytes`, if all of that record is there.
    pub(super) fn header(&self, bytes: &[u8]) -> Result<Header, Error> {
        match Header::parse(&mut Cursor::new(bytes, self.order)) {
            Ok(Header { size, .. }) if usize::from(size) < Header::SIZE => {
                Err(Error::BadSize { size: size.into() })
            }
            Ok(header) if usize::from(header.size) <= bytes.len() => Ok(header),
            _ => Err(Error::Cut { present: bytes.len() }),
        }
    }

    pub(super) fn record(&self, header: Header, bytes: Bytes) -> Result<Record, Error> {
        let stream = self.route(header.kind, &bytes[Header::SIZE..])?;
        Record::new(bytes, header, stream, self)
    }

    /// Records other than samples that name no event are given to the first, whose trailer they have.
    fn route(&self, kind: u32, body: &[u8]) -> Result<StreamId, Error> {
        let is_sample = kind == abi::PERF_RECORD_SAMPLE;
        let word = match if is_sample { self.samples } else { self.side_band } {
            Route::NoEvents => return Err(Error::NoEvents),
            Route::First => return Ok(StreamId::FIRST),
            _ if kind >= kind::FIRST => return Ok(StreamId::FIRST),
            Route::ById(word) => word,
            Route::Ambiguous(other) => {
                let [first, second] = [StreamId::FIRST, other].map(|stream| self.describe(stream));
                return Err(Error::Ambiguous { first, second });
            }
        };
        let offset = if is_sample { Some(8 * word) } else { body.len().checked_sub(8 * word + 8) };
        let place = offset.and_then(|offset| body.get(offset..)).unwrap_or_default();
        let id = Cursor::new(place, self.order).u64()?;
        match self.with_id(id) {
            Some(stream) => Ok(stream),
            // perf describes the state at its start in records whose trailer is all zeros.
            None if id == 0 && !is_sample => Ok(StreamId::FIRST),
            None => Err(Error::UnknownId(id)),
        }
    }

    fn describe(&self, stream: StreamId) -> String {
        let Attr { kind, config, .. } = self.attr(stream);
        match self.name(stream) {
            Some(name) => format!("event {} ({})", stream.0, name.escape_debug()),
            None => format!("event {} (type {kind}, config {config:#x})", stream.0),
        }
    }
}

impl Route {
    /// The route once `added` has joined, given where the first event and it have their ids.
    fn with(self, added: StreamId, places: [Option<usize>; 2]) -> Self {
        match (self, places) {
            (Self::Ambiguous(_), _) => self,
            (_, [Some(first), Some(new)]) if first == new => Self::ById(first),
            _ => Self::Ambiguous(added),
        }
    }
}

fn id_in_sample(attr: &Attr) -> Option<usize> {
    id_place(
        attr.sample_type,
        SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::ADDR,
    )
}

fn id_in_trailer(attr: &Attr) -> Option<usize> {
    id_place(attr.trailer(), SampleType::STREAM_ID | SampleType::CPU)
}

/// `outside_id` are the fields that may stand between `ID` and the record's edge.
fn id_place(fields: SampleType, outside_id: SampleType) -> Option<usize> {
    if fields.contains(SampleType::IDENTIFIER) {
        Some(0)
    } else {
        fields.contains(SampleType::ID).then(|| fields.count(outside_id))
    }
}
