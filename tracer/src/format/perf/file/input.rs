//! The bytes of a file or a pipe, by offset. A buffer grows only by bytes that are really there.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes, BytesMut};

use super::Problem;
use super::header::Section;

const BLOCK: usize = 64 << 10;

pub struct Input<R> {
    source: BufReader<R>,
    ahead: BytesMut,
    /// Of the first byte of `ahead`.
    offset: u64,
}

impl<R: Read + Seek> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::with_capacity(BLOCK, source), ahead: BytesMut::new(), offset: 0 }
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

    /// Reads a section without moving. Nothing else seeks.
    pub fn section(&mut self, Section { offset, size }: Section) -> Result<Vec<u8>, Problem> {
        if size == 0 {
            return Ok(Vec::new());
        }
        let mut bytes = Vec::new();
        if offset < self.source.seek(SeekFrom::End(0))? {
            self.source.seek(SeekFrom::Start(offset))?;
            self.source.get_mut().take(size).read_to_end(&mut bytes)?;
        }
        self.source.seek(SeekFrom::Start(self.offset + self.ahead.len() as u64))?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(Problem::Cut) }
    }
}
