//! Numbers and strings out of untrusted bytes, in either byte order and at any alignment.

use super::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteOrder {
    #[cfg_attr(target_endian = "little", default)]
    Little,
    #[cfg_attr(target_endian = "big", default)]
    Big,
}

impl ByteOrder {
    fn u64(self, bytes: [u8; 8]) -> u64 {
        match self {
            Self::Little => u64::from_le_bytes(bytes),
            Self::Big => u64::from_be_bytes(bytes),
        }
    }

    /// The C bit-field declared `offset` bits into `word`. Big-endian compilers fill from the top.
    pub fn bit_field(self, word: u64, offset: u32, width: u32) -> u64 {
        let shift = match self {
            Self::Little => offset,
            Self::Big => 64 - offset - width,
        };
        (word >> shift) & ((1 << width) - 1)
    }
}

/// An array of 64-bit numbers inside a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    pub(super) order: ByteOrder,
}

impl<'a> Words<'a> {
    pub fn count(self) -> usize {
        self.words.len()
    }

    pub fn get(self, index: usize) -> Option<u64> {
        self.words.get(index).map(|word| self.order.u64(*word))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + Clone + 'a {
        self.words.iter().map(move |word| self.order.u64(*word))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a [u8], order: ByteOrder) -> Self {
        Self { rest, order }
    }

    pub fn bytes(&mut self, count: u64) -> Result<&'a [u8], Error> {
        let taken = usize::try_from(count).ok().and_then(|count| self.rest.split_off(..count));
        taken.ok_or(Error::Short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((array, rest)) = self.rest.split_first_chunk() else { return Err(Error::Short) };
        self.rest = rest;
        Ok(*array)
    }

    pub fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(|bytes| match self.order {
            ByteOrder::Little => u16::from_le_bytes(bytes),
            ByteOrder::Big => u16::from_be_bytes(bytes),
        })
    }

    pub fn u32(&mut self) -> Result<u32, Error> {
        self.array().map(|bytes| match self.order {
            ByteOrder::Little => u32::from_le_bytes(bytes),
            ByteOrder::Big => u32::from_be_bytes(bytes),
        })
    }

    pub fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(|bytes| self.order.u64(bytes))
    }

    pub fn u64_if(&mut self, present: bool) -> Result<Option<u64>, Error> {
        present.then(|| self.u64()).transpose()
    }

    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Error> {
        let (words, _) = self.bytes(count.saturating_mul(8))?.as_chunks();
        Ok(Words { words, order: self.order })
    }

    /// The rest, up to its first NUL.
    pub fn string(self) -> &'a [u8] {
        &self.rest[..memchr::memchr(0, self.rest).unwrap_or(self.rest.len())]
    }
}

/// `struct perf_event_header`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: u32,
    pub misc: u16,
    /// Of the whole record.
    pub size: u16,
}

impl Header {
    pub const SIZE: usize = 8;

    pub fn parse(input: &mut Cursor<'_>) -> Result<Self, Error> {
        Ok(Self { kind: input.u32()?, misc: input.u16()?, size: input.u16()? })
    }
}
