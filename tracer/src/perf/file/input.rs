//! The bytes of a file or a pipe, by offset. A buffer grows only by bytes that are really there.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes, BytesMut};

use super::header::Section;
use super::{MAX_METADATA, Problem};

const BLOCK: usize = 64 << 10;

type SeekTo<R> = fn(&mut BufReader<R>, SeekFrom) -> io::Result<u64>;

pub struct Input<R> {
    source: BufReader<R>,
    seek: Option<SeekTo<R>>,
    ahead: BytesMut,
    /// Of the first byte of `ahead`.
    offset: u64,
}

impl<R: Read + Seek> Input<R> {
    /// A `File` may turn out to be a pipe.
    pub fn seeking_if_possible(mut source: R) -> Self {
        let seekable = matches!(source.stream_position(), Ok(0));
        Self { seek: seekable.then_some(Seek::seek), ..Self::forward(source) }
    }
}

impl<R: Read> Input<R> {
    pub fn forward(source: R) -> Self {
        Self {
            source: BufReader::with_capacity(BLOCK, source),
            seek: None,
            ahead: BytesMut::new(),
            offset: 0,
        }
    }

    pub fn can_seek(&self) -> bool {
        self.seek.is_some()
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// At least `count` of the next bytes, or all that are left.
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.ahead.len() < count {
            match self.source.fill_buf() {
                Ok([]) => break,
                Ok(block) => {
                    let len = block.len();
                    self.ahead.extend_from_slice(block);
                    self.source.consume(len);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.ahead)
    }

    pub fn take(&mut self, count: usize) -> Result<Bytes, Problem> {
        if self.peek(count)?.len() < count {
            return Err(Problem::Cut);
        }
        self.offset += count as u64;
        Ok(self.ahead.split_to(count).freeze())
    }

    pub fn skip(&mut self, mut count: u64) -> Result<(), Problem> {
        while count > 0 {
            let step = count.min(self.peek(1)?.len() as u64);
            if step == 0 {
                return Err(Problem::Cut);
            }
            self.ahead.advance(step as usize);
            self.offset += step;
            count -= step;
        }
        Ok(())
    }

    /// Reads a section without moving. In a pipe it must lie ahead, and not far.
    pub fn section(&mut self, Section { offset, size }: Section) -> Result<Vec<u8>, Problem> {
        if size == 0 {
            return Ok(Vec::new());
        }
        if size > MAX_METADATA {
            return Err(Problem::TooLarge);
        }
        let mut bytes = Vec::new();
        if let Some(seek) = self.seek {
            if offset < seek(&mut self.source, SeekFrom::End(0))? {
                seek(&mut self.source, SeekFrom::Start(offset))?;
                self.source.get_mut().take(size).read_to_end(&mut bytes)?;
            }
            seek(&mut self.source, SeekFrom::Start(self.offset + self.ahead.len() as u64))?;
        } else {
            let start = offset.checked_sub(self.offset).filter(|&start| start <= MAX_METADATA);
            let start = start.ok_or(Problem::NeedsSeeking)? as usize;
            let end = start + size as usize;
            bytes.extend_from_slice(self.peek(end)?.get(start..end).unwrap_or_default());
        }
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(Problem::Cut) }
    }
}
