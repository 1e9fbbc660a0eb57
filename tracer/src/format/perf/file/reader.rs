//! A perf.data file or pipe goes in; the kernel's records come out by time, each with a sound body.
//!
//! A recording of ours is sorted as far as it could be live, and keeps its order.
//!
//! After the last sound record comes at most one error. Memory does not grow with the file. The
//! records that perf adds are used or skipped, and so are types that we do not know.

use std::io::{Read, Seek};

use bytes::Bytes;
use perf_event_open_sys::bindings as abi;

use super::features::{self, BuildId, DIR_FORMAT, Features};
use super::header::{FileHeader, Mode, Section};
use super::inflate::Inflater;
use super::input::Input;
use super::merge::Merge;
use super::{MAX_METADATA, Problem, ReadError, UPDATE_NAME};
use crate::format::perf::wire::{Cursor, Header};
use crate::format::perf::{Attr, Error, Record, Streams, encode, kind};

pub struct Reader<R> {
    input: Input<R>,
    mode: Mode,
    streams: Streams,
    features: Features,
    metadata_size: u64,
    inflater: Option<Inflater>,
    merge: Merge,
    /// Of the last record that was taken from the input.
    record_offset: u64,
    ended: bool,
    /// Given after the last record.
    error: Option<ReadError>,
}

impl<R: Read + Seek> Reader<R> {
    /// Reads all that describes the records. In perf's format for pipes, `source` is never asked to
    /// seek.
    pub fn new(source: R) -> Result<Self, ReadError> {
        let mut input = Input::new(source);
        let start = input.peek(FileHeader::SIZE as usize).map_err(Problem::from);
        let (mode, order) = start.and_then(Mode::parse).map_err(|problem| problem.at(0))?;
        let mut reader = Self {
            input,
            mode,
            streams: Streams::with_order(order),
            features: Features::default(),
            metadata_size: 0,
            inflater: None,
            merge: Merge::default(),
            record_offset: 0,
            ended: false,
            error: None,
        };
        let data_offset = match mode {
            Mode::Pipe => Mode::PIPE_HEADER_SIZE,
            Mode::File(header) => {
                if header.features & 1 << DIR_FORMAT != 0 {
                    return Err(Problem::Directory.at(0));
                }
                reader.read_attrs(header).map_err(|problem| problem.at(header.attrs.offset))?;
                if header.data.size != 0 {
                    reader.error = reader.read_features(header).err();
                }
                header.data.offset
            }
        };
        reader.input.skip(data_offset).map_err(|problem| problem.at(reader.offset()))?;
        while !reader.ended && reader.merge.is_empty() {
            reader.advance();
        }
        Ok(reader)
    }

    /// In a pipe, more events may be added as it is read.
    pub fn streams(&self) -> &Streams {
        &self.streams
    }

    pub fn features(&self) -> &Features {
        &self.features
    }

    /// Whether the tracer wrote the file.
    pub fn is_ours(&self) -> bool {
        self.streams.with_id(encode::SYNTHETIC_ID).is_some()
    }

    /// How far the file has been read.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// How many records came too late to be given in order.
    pub fn out_of_order(&self) -> u64 {
        self.merge.late()
    }

    fn read_attrs(&mut self, header: FileHeader) -> Result<(), Problem> {
        let (order, entry_size) = (self.streams.order(), header.attr_entry_size);
        if entry_size < u64::from(abi::PERF_ATTR_SIZE_VER0) + Section::SIZE
            || !header.attrs.size.is_multiple_of(entry_size)
        {
            return Err(Problem::Damaged("the table of events"));
        }
        for entry in self.section(header.attrs)?.chunks(entry_size as usize) {
            let (attr, ids) = entry.split_at(entry.len() - Section::SIZE as usize);
            let ids = self.section(Section::parse(&mut Cursor::new(ids, order))?)?;
            self.add_event(attr, &ids)?;
        }
        Ok(())
    }

    fn add_event(&mut self, attr: &[u8], ids: &[u8]) -> Result<(), Error> {
        let order = self.streams.order();
        let ids = Cursor::new(ids, order).words(ids.len() as u64 / 8)?;
        self.streams.add(Attr::parse(attr, order)?, ids.iter());
        Ok(())
    }

    fn read_features(&mut self, header: FileHeader) -> Result<(), ReadError> {
        let present = (0..64).filter(|feature| header.features & 1 << feature != 0);
        let offset = header.data.end();
        let size = Section::SIZE * u64::from(header.features.count_ones());
        let table = self.section(Section { offset, size }).map_err(|problem| problem.at(offset))?;
        let mut table = Cursor::new(&table, self.streams.order());
        let mut end = offset + size;
        for feature in present {
            let section = Section::parse(&mut table).map_err(|_| Problem::Cut.at(offset))?;
            end = end.max(section.end());
            if Features::is_known(feature) && section.size != 0 {
                let read = self.section(section).and_then(|bytes| self.feature(feature, &bytes));
                read.map_err(|problem| problem.at(section.offset))?;
            }
        }
        // A cut among the features that we do not use still means that the file is not whole.
        let last_byte = self.input.section(Section { offset: end - 1, size: 1 });
        last_byte.map(drop).map_err(|problem| problem.at(offset))
    }

    fn feature(&mut self, feature: u64, bytes: &[u8]) -> Result<(), Problem> {
        let read = self.features.read(feature, bytes, &mut self.streams);
        read.map_err(|_| Problem::Damaged("a feature section"))
    }

    fn section(&mut self, section: Section) -> Result<Vec<u8>, Problem> {
        self.count_metadata(section.size)?;
        self.input.section(section)
    }

    fn count_metadata(&mut self, size: u64) -> Result<(), Problem> {
        self.metadata_size = self.metadata_size.saturating_add(size);
        if self.metadata_size > MAX_METADATA { Err(Problem::TooLarge) } else { Ok(()) }
    }

    /// Reads one record, or finds that there are no more.
    fn advance(&mut self) {
        let error = match self.read_record() {
            Ok(true) => return,
            Ok(false) => self.error.take(),
            Err(problem) => Some(problem.at(self.record_offset)),
        };
        (self.error, self.ended) = (error, true);
        self.merge.end();
    }

    fn read_record(&mut self) -> Result<bool, Problem> {
        if let Some(inflater) = &mut self.inflater
            && let Some((header, bytes)) = inflater.next(&self.streams)?
        {
            self.accept(header, bytes)?;
            return Ok(true);
        }
        let unfinished = matches!(self.mode, Mode::File(header) if header.data.size == 0);
        let (header, bytes) = match self.take_record() {
            Ok(Some(record)) => record,
            Ok(None) | Err(Problem::Cut) if unfinished => return Err(Problem::Unfinished),
            Ok(None) if self.inflater.as_ref().is_some_and(Inflater::is_inside_a_record) => {
                return Err(Problem::Cut);
            }
            other => return other.map(|_| false),
        };
        // These have payloads outside themselves or other records inside, and are never compressed.
        let mut body = Cursor::new(&bytes[Header::SIZE..], self.streams.order());
        match header.kind {
            kind::AUXTRACE => {
                let size = self.within_data(body.u64()?)?;
                self.input.skip(size)?;
                self.merge.note_read(size as usize);
            }
            kind::TRACING_DATA => {
                let size = self.within_data(body.u32()?.into())?;
                self.count_metadata(size)?;
                self.features.tracing_data = Some(self.input.take(size as usize)?.into());
            }
            kind::COMPRESSED => self.inflate(bytes.slice_ref(body.rest))?,
            kind::COMPRESSED2 => {
                let size = body.u64()?;
                self.inflate(bytes.slice_ref(body.bytes(size)?))?;
            }
            _ => self.accept(header, bytes)?,
        }
        Ok(true)
    }

    fn take_record(&mut self) -> Result<Option<(Header, Bytes)>, Problem> {
        self.record_offset = self.offset();
        let at_end = match self.data_end() {
            Some(end) => self.offset() == end,
            None => self.input.peek(1)?.is_empty(),
        };
        if at_end {
            return Ok(None);
        }
        let mut start = Cursor::new(self.input.peek(Header::SIZE)?, self.streams.order());
        let header = Header::parse(&mut start).map_err(|_| Problem::Cut)?;
        let size = self.within_data(header.size.into())? as usize;
        if size < Header::SIZE {
            return Err(Error::BadSize { size }.into());
        }
        Ok(Some((header, self.input.take(size)?)))
    }

    fn data_end(&self) -> Option<u64> {
        match self.mode {
            Mode::File(header) if header.data.size != 0 => Some(header.data.end()),
            _ => None,
        }
    }

    fn within_data(&self, size: u64) -> Result<u64, Problem> {
        match self.data_end() {
            Some(end) if size > end - self.offset() => {
                Err(Problem::Damaged("the size of a record"))
            }
            _ => Ok(size),
        }
    }

    fn inflate(&mut self, packed: Bytes) -> Result<(), Problem> {
        let inflater = self.inflater.take().map_or_else(Inflater::new, Ok)?;
        self.inflater.insert(inflater).feed(packed);
        Ok(())
    }

    fn accept(&mut self, header: Header, bytes: Bytes) -> Result<(), Problem> {
        self.merge.note_read(bytes.len());
        if (abi::PERF_RECORD_MMAP..abi::PERF_RECORD_MAX).contains(&header.kind) {
            let record = self.streams.record(header, bytes)?;
            // Here a damaged body can still be given its offset.
            if record.plain_sample(&self.streams).is_none() {
                record.body(&self.streams)?;
            }
            if self.is_ours() {
                self.merge.pass(record)
            } else {
                self.merge.push(record)
            }
            return Ok(());
        }
        if let kind::ATTR | kind::BUILD_ID | kind::FEATURE = header.kind {
            self.count_metadata(header.size.into())?;
        }
        let mut body = Cursor::new(&bytes[Header::SIZE..], self.streams.order());
        match header.kind {
            kind::FINISHED_ROUND => self.merge.end_round(),
            kind::ATTR => {
                let mut start = body;
                let (_kind, size) = (start.u32()?, start.u32()?);
                let attr = body.bytes(size.max(abi::PERF_ATTR_SIZE_VER0).into())?;
                self.add_event(attr, body.rest)?;
            }
            kind::BUILD_ID => self.features.build_ids.push(BuildId::parse(header.misc, body)?),
            kind::FEATURE => {
                let feature = body.u64()?;
                // perf marks the end of the features with an empty one.
                if !body.rest.is_empty() {
                    self.feature(feature, body.rest)?;
                }
            }
            kind::EVENT_UPDATE => {
                if let (UPDATE_NAME, Some(stream)) =
                    (body.u64()?, self.streams.with_id(body.u64()?))
                {
                    self.count_metadata(header.size.into())?;
                    self.streams.set_name(stream, features::text(body));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl<R: Read + Seek> Iterator for Reader<R> {
    type Item = Result<Record, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.merge.pop() {
                return Some(Ok(record));
            }
            if self.ended {
                return self.error.take().map(Err);
            }
            self.advance();
        }
    }
}
