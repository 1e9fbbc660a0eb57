//! The start of a perf.data file, which says where its other parts are.

use bytes::BufMut;

use super::Problem;
use crate::format::perf::Error;
use crate::format::perf::wire::{ByteOrder, Cursor};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");

/// How much of its start tells the kind of a perf.data stream.
pub const HEAD_SIZE: u64 = FileHeader::SIZE;

/// Whether a stream that starts so is a file, and not in perf's format for pipes.
pub fn has_table_at_end(head: &[u8]) -> bool {
    matches!(Mode::parse(head), Ok((Mode::File(_), _)))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub const SIZE: u64 = 16;

    pub fn parse(input: &mut Cursor<'_>) -> Result<Self, Error> {
        Ok(Self { offset: input.u64()?, size: input.u64()? })
    }

    pub fn put(self, out: &mut Vec<u8>) {
        out.put_u64_ne(self.offset);
        out.put_u64_ne(self.size);
    }

    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Pipe,
    File(FileHeader),
}

#[derive(Clone, Copy, Debug)]
pub struct FileHeader {
    /// Of an attribute and the section of its ids.
    pub attr_entry_size: u64,
    pub attrs: Section,
    /// Its size is 0 until the recording is finished.
    pub data: Section,
    /// A bit for each feature that has a section in the table after the data. The features that we
    /// know are among the first 64, whose sections come first.
    pub features: u64,
}

impl Mode {
    pub const PIPE_HEADER_SIZE: u64 = 16;

    pub fn parse(bytes: &[u8]) -> Result<(Self, ByteOrder), Problem> {
        let order = [ByteOrder::Little, ByteOrder::Big]
            .into_iter()
            .find(|&order| Cursor::new(bytes, order).u64() == Ok(MAGIC))
            .ok_or(Problem::NotPerfData)?;
        let mut input = Cursor::new(&bytes[8..], order);
        let mode = match input.u64().map_err(|_| Problem::Cut)? {
            Self::PIPE_HEADER_SIZE => Self::Pipe,
            size @ FileHeader::SIZE_WITHOUT_FEATURES.. => {
                Self::File(FileHeader::parse(input, size).map_err(|_| Problem::Cut)?)
            }
            _ => return Err(Problem::Damaged("the header")),
        };
        Ok((mode, order))
    }
}

impl FileHeader {
    pub const SIZE: u64 = 104;
    const SIZE_WITHOUT_FEATURES: u64 = 72;

    fn parse(mut input: Cursor<'_>, size: u64) -> Result<Self, Error> {
        const HOSTNAME: u64 = 1 << 3;
        let attr_entry_size = input.u64()?;
        let (attrs, data) = (Section::parse(&mut input)?, Section::parse(&mut input)?);
        let _event_types = Section::parse(&mut input)?;
        let mut features = input.u64_if(size >= Self::SIZE)?.unwrap_or(0);
        // The bits are in `long`s of an unstated size, but perf always records the host's name.
        if input.order == ByteOrder::Big && features & (HOSTNAME | HOSTNAME << 32) == HOSTNAME << 32
        {
            features = features.rotate_left(32);
        }
        Ok(Self { attr_entry_size, attrs, data, features })
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u64_ne(MAGIC);
        out.put_u64_ne(Self::SIZE);
        out.put_u64_ne(self.attr_entry_size);
        for section in [self.attrs, self.data, Section::default()] {
            section.put(&mut out);
        }
        out.put_u64_ne(self.features);
        out.resize(Self::SIZE as usize, 0);
        out
    }
}
