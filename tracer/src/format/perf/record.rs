//! One record whose event is known. Only what ordering and filtering need is parsed up front.

use bytes::Bytes;
use perf_event_open_sys::bindings as abi;

use super::sample::Origin;
use super::wire::{Cursor, Header};
use super::{Attr, Body, Error, SampleType, StreamId, Streams, kind};
use crate::base::ids::{Pid, Tid, Time};

/// Shares the chunk that it came from, and keeps all of that chunk alive.
#[derive(Clone, Debug)]
pub struct Record {
    bytes: Bytes,
    header: Header,
    stream: StreamId,
    time: Option<Time>,
    pid: Option<Pid>,
}

impl Record {
    /// `bytes` is the whole record, and starts with `header`.
    pub(super) fn new(
        bytes: Bytes,
        header: Header,
        stream: StreamId,
        streams: &Streams,
    ) -> Result<Self, Error> {
        let mut record = Self { bytes, header, stream, time: None, pid: None };
        let attr = streams.attr(stream);
        let (mut body, mut trailer) = record.split(streams)?;
        let mut origin = Origin::default();
        if header.kind == abi::PERF_RECORD_SAMPLE {
            body.words(attr.sample_type.count(SampleType::IDENTIFIER | SampleType::IP) as u64)?;
            origin.parse_task_and_time(&mut body, attr.sample_type)?;
        } else {
            origin.parse_task_and_time(&mut trailer, record.trailer_fields(attr))?;
        }
        // The trailer names the task that was running, which for a fork is the parent.
        if let abi::PERF_RECORD_MMAP
        | abi::PERF_RECORD_MMAP2
        | abi::PERF_RECORD_COMM
        | abi::PERF_RECORD_FORK
        | abi::PERF_RECORD_EXIT
        | abi::PERF_RECORD_READ
        | abi::PERF_RECORD_ITRACE_START
        | abi::PERF_RECORD_NAMESPACES = header.kind
        {
            origin.pid = Some(Pid(body.u32()?));
        }
        (record.time, record.pid) = (origin.time, origin.pid);
        Ok(record)
    }

    /// A record of no type, to stand where one is needed and none is read.
    pub fn blank() -> Self {
        let header = Header { kind: 0, misc: 0, size: Header::SIZE as u16 };
        let bytes = Bytes::from_static(&[0; Header::SIZE]);
        Self { bytes, header, stream: StreamId(0), time: None, pid: None }
    }

    /// The whole record, header included.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The same record, with zeros for the task that its trailer names.
    pub fn without_task(self, streams: &Streams) -> Result<Self, Error> {
        let fields = self.trailer_fields(streams.attr(self.stream));
        if !fields.contains(SampleType::TID) {
            return Ok(self);
        }
        let mut bytes = self.bytes.to_vec();
        bytes[self.bytes.len() - 8 * fields.count(SampleType::TRAILER)..][..8].fill(0);
        Self::new(bytes.into(), self.header, self.stream, streams)
    }

    /// `PERF_RECORD_*`.
    pub fn kind(&self) -> u32 {
        self.header.kind
    }

    /// `PERF_RECORD_MISC_*`.
    pub fn misc(&self) -> u16 {
        self.header.misc
    }

    pub fn stream(&self) -> StreamId {
        self.stream
    }

    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// The process that the record is about: for a fork, the child.
    pub fn pid(&self) -> Option<Pid> {
        self.pid
    }

    /// `streams` must be the one that made the record.
    pub fn body(&self, streams: &Streams) -> Result<Body<'_>, Error> {
        Body::parse(self.header, self.split(streams)?.0, streams.attr(self.stream))
    }

    /// The thread and the `RAW` field of a sound sample, if its other fields all have a fixed size.
    /// Tracepoints' samples are so, and are too many for [`Self::body`].
    #[inline]
    pub fn plain_sample(&self, streams: &Streams) -> Option<(Tid, &[u8])> {
        const NEEDED: SampleType = SampleType::TID.union(SampleType::RAW);
        const WORDS: SampleType = SampleType::TRAILER
            .union(SampleType::IP)
            .union(SampleType::ADDR)
            .union(SampleType::PERIOD);
        let fields = streams.attr(self.stream).sample_type;
        if self.header.kind != abi::PERF_RECORD_SAMPLE
            || !(fields.contains(NEEDED) && WORDS.union(NEEDED).contains(fields))
        {
            return None;
        }
        let after = |words| {
            let rest = self.bytes.get(Header::SIZE + 8 * fields.count(words)..);
            Cursor::new(rest.unwrap_or_default(), streams.order())
        };
        let (mut task, mut raw) = (after(SampleType::IDENTIFIER | SampleType::IP), after(WORDS));
        let (_pid, tid, size) = (task.u32().ok()?, task.u32().ok()?, raw.u32().ok()?);
        Some((Tid(tid), raw.bytes(size.into()).ok()?))
    }

    /// The `sample_id` trailer. It is empty for a sample, which has these fields in its body.
    pub fn trailer(&self, streams: &Streams) -> Result<Origin, Error> {
        Origin::parse_trailer(
            self.split(streams)?.1,
            self.trailer_fields(streams.attr(self.stream)),
        )
    }

    fn trailer_fields(&self, attr: &Attr) -> SampleType {
        match self.header.kind {
            abi::PERF_RECORD_SAMPLE | kind::FIRST.. => SampleType::empty(),
            _ => attr.trailer(),
        }
    }

    fn split(&self, streams: &Streams) -> Result<(Cursor<'_>, Cursor<'_>), Error> {
        let rest = &self.bytes[Header::SIZE..];
        let trailer = 8 * self.trailer_fields(streams.attr(self.stream)).count(SampleType::TRAILER);
        let (body, trailer) = rest.split_at(rest.len().checked_sub(trailer).ok_or(Error::Short)?);
        Ok((Cursor::new(body, streams.order()), Cursor::new(trailer, streams.order())))
    }
}
