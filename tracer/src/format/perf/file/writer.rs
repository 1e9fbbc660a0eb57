//! Records go in, and a perf.data file that perf 6.1 reads comes out.
//!
//! The events and their names come first, and the header claims no data until the end. So at any
//! moment, and after any error, the file reads as an unfinished recording of what has reached it.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use bytes::BufMut;
use perf_event_open_sys::bindings as abi;

use super::UPDATE_NAME;
use super::deflate::Deflater;
use super::features::{COMPRESSED, Features, padded, portable};
use super::header::{FileHeader, Section};
use crate::format::perf::wire::Header;
use crate::format::perf::{Body, Record, Sample, SampleType, Streams, kind};

const AUXTRACE_SIZE: u64 = 48;

static ZEROS: [u8; 1 << 16] = [0; _];

/// After an error, drop it.
pub struct Writer<W: Write> {
    out: BufWriter<W>,
    streams: Streams,
    header: FileHeader,
    round_is_empty: bool,
    /// Where the `AUXTRACE` records are, without the traces that follow them.
    traces: Vec<Section>,
    deflater: Option<Deflater>,
}

impl<W: Write + Seek> Writer<W> {
    /// `streams` has all the events, in this machine's byte order.
    pub fn new(out: W, streams: &Streams) -> io::Result<Self> {
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for stream in streams.iter() {
            let offset = FileHeader::SIZE + ids.len() as u64;
            streams.ids(stream).iter().for_each(|&id| ids.put_u64_ne(id));
            attrs.put_slice(&portable(streams.attr(stream)));
            Section { offset, size: 8 * streams.ids(stream).len() as u64 }.put(&mut attrs);
        }
        let table =
            Section { offset: FileHeader::SIZE + ids.len() as u64, size: attrs.len() as u64 };
        let header = FileHeader {
            attr_entry_size: u64::from(abi::PERF_ATTR_SIZE_VER7) + Section::SIZE,
            attrs: table,
            data: Section { offset: table.end(), size: 0 },
            features: 0,
        };
        let out = BufWriter::with_capacity(256 << 10, out);
        let mut writer = Self {
            out,
            streams: streams.clone(),
            header,
            round_is_empty: true,
            traces: Vec::new(),
            deflater: None,
        };
        writer.out.write_all(&[header.to_bytes(), ids, attrs].concat())?;
        for stream in streams.iter() {
            if let (Some(name), [id, ..]) = (streams.name(stream), streams.ids(stream)) {
                let body =
                    [&UPDATE_NAME.to_ne_bytes()[..], &id.to_ne_bytes(), &padded(name.as_bytes())];
                writer.put_own(kind::EVENT_UPDATE, &body.concat())?;
            }
        }
        writer.out.flush()?;
        Ok(writer)
    }

    /// From here on, the kernel's records go inside compressed ones, as with `perf record -z`.
    pub fn compress(&mut self) -> io::Result<()> {
        self.deflater = Some(Deflater::new()?);
        Ok(())
    }

    /// The part of a stack copy that the kernel did not fill holds whatever was in the ring before,
    /// which may be another process's. Zeros are written in its place.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let bytes = &record.bytes()[..];
        let mut stale = 0..0;
        if self.streams.attr(record.stream()).sample_type.contains(SampleType::STACK_USER)
            && let Body::Sample(Sample { stack_user: Some(stack), stack_user_size, .. }) =
                record.body(&self.streams).map_err(io::Error::other)?
        {
            let start = stack.as_ptr().addr() - bytes.as_ptr().addr();
            stale = start + stack.len()..start + stack_user_size as usize;
        }
        let parts = [&bytes[..stale.start], &ZEROS[..stale.len()], &bytes[stale.end..]];
        self.round_is_empty = false;
        if let Some(deflater) = self.deflater.as_mut().filter(|_| record.kind() < kind::FIRST) {
            parts.iter().try_for_each(|part| deflater.push(part))?;
            return self.put_compressed();
        }
        self.flush_compressed()?;
        if record.kind() == kind::AUXTRACE {
            self.traces.push(Section { offset: self.header.data.end(), size: AUXTRACE_SIZE });
        }
        parts.iter().try_for_each(|part| self.out.write_all(part))?;
        self.header.data.size += bytes.len() as u64;
        Ok(())
    }

    /// Hands all that was written to the kernel, and lets readers release what they hold. Call it
    /// after each pass over all the rings, or at any time if the records are written in order.
    pub fn end_round(&mut self) -> io::Result<()> {
        self.flush_compressed()?;
        if !std::mem::replace(&mut self.round_is_empty, true) {
            self.put_own(kind::FINISHED_ROUND, &[])?;
        }
        self.out.flush()
    }

    pub fn finish(mut self, features: &Features) -> io::Result<()> {
        self.flush_compressed()?;
        // The data is never empty, which would mean unfinished.
        self.put_own(kind::FINISHED_ROUND, &[])?;
        // Its end is set before anything follows it that could be taken for records.
        self.put_header()?;
        self.out.seek(SeekFrom::Start(self.header.data.end()))?;

        let mut sections = features.sections(&self.streams, &self.traces);
        if self.deflater.is_some() {
            sections.push((COMPRESSED, Deflater::feature()));
            sections.sort();
        }
        let mut table = Vec::new();
        let mut offset = self.header.data.end() + Section::SIZE * sections.len() as u64;
        for (feature, bytes) in &sections {
            self.header.features |= 1 << feature;
            Section { offset, size: bytes.len() as u64 }.put(&mut table);
            offset += bytes.len() as u64;
        }
        self.out.write_all(&table)?;
        sections.iter().try_for_each(|(_, bytes)| self.out.write_all(bytes))?;
        self.put_header()
    }

    fn flush_compressed(&mut self) -> io::Result<()> {
        self.deflater.as_mut().map_or(Ok(()), Deflater::flush)?;
        self.put_compressed()
    }

    fn put_compressed(&mut self) -> io::Result<()> {
        let Some(deflater) = &mut self.deflater else { return Ok(()) };
        let payloads = std::mem::take(&mut deflater.payloads);
        payloads.iter().try_for_each(|payload| self.put_own(kind::COMPRESSED, payload))
    }

    fn put_header(&mut self) -> io::Result<()> {
        self.out.rewind()?;
        self.out.write_all(&self.header.to_bytes())?;
        self.out.flush()
    }

    fn put_own(&mut self, kind: u32, body: &[u8]) -> io::Result<()> {
        let size = u16::try_from(Header::SIZE + body.len()).map_err(io::Error::other)?;
        self.header.data.size += u64::from(size);
        self.out.write_all(&[&kind.to_ne_bytes()[..], &[0; 2], &size.to_ne_bytes(), body].concat())
    }
}
