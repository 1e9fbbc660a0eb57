//! The payloads of compressed records go in, and the records inside them come out.
//!
//! All payloads are one zstd stream, which perf never ends, and a record may span several. It is
//! unpacked a block at a time, however well it was compressed; zstd refuses a window over 128 MB.

use bytes::{Buf, Bytes, BytesMut};
use zstd::stream::raw::{Decoder, Operation};

use super::Problem;
use crate::format::perf::wire::Header;
use crate::format::perf::{Error, Streams};

const BLOCK: usize = 64 << 10;

pub struct Inflater {
    decoder: Decoder<'static>,
    packed: Bytes,
    block: Vec<u8>,
    may_hold_more: bool,
    unpacked: BytesMut,
}

impl Inflater {
    pub fn new() -> Result<Self, Problem> {
        Ok(Self {
            decoder: Decoder::new()?,
            packed: Bytes::new(),
            block: vec![0; BLOCK],
            may_hold_more: false,
            unpacked: BytesMut::new(),
        })
    }

    /// Only once [`Self::next`] has given `None`.
    pub fn feed(&mut self, packed: Bytes) {
        self.packed = packed;
    }

    pub fn next(&mut self, streams: &Streams) -> Result<Option<(Header, Bytes)>, Problem> {
        loop {
            match streams.header(&self.unpacked) {
                Ok(header) => {
                    return Ok(Some((header, self.unpacked.split_to(header.size.into()).freeze())));
                }
                Err(Error::Cut { .. }) => {}
                Err(error) => return Err(error.into()),
            }
            // zstd takes repeated calls that can do nothing for an error.
            if self.packed.is_empty() && !self.may_hold_more {
                return Ok(None);
            }
            let status = self.decoder.run_on_buffers(&self.packed, &mut self.block);
            let status = status.map_err(Problem::Compression)?;
            self.packed.advance(status.bytes_read);
            self.unpacked.extend_from_slice(&self.block[..status.bytes_written]);
            self.may_hold_more = status.bytes_written == BLOCK;
        }
    }

    pub fn is_inside_a_record(&self) -> bool {
        !self.unpacked.is_empty()
    }
}
