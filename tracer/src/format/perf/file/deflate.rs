//! Records go in, and the payloads of compressed records come out: one zstd stream, as perf writes it.
//!
//! perf gives up at a payload from which no byte can be unpacked, or more than the file has announced.
//! So the stream is flushed in pieces that fit a record even if they do not shrink, and a payload is a
//! few whole pieces.

use std::io::{self, Write};

use bytes::BufMut;
use zstd::stream::write::Encoder;

use crate::format::perf::wire::Header;

const LEVEL: i32 = 3;
const PIECE_BYTES: usize = 60 << 10;
const MAX_PAYLOAD: usize = u16::MAX as usize - Header::SIZE;
/// What one payload unpacks to, at most.
const MAX_UNPACKED: usize = 1 << 20;

pub struct Deflater {
    /// Its output is the payload so far.
    encoder: Encoder<'static, Vec<u8>>,
    /// The bytes that went into that payload's pieces, and into the piece that is not flushed yet.
    in_payload: usize,
    in_piece: usize,
    /// The length of the payload's whole pieces.
    flushed: usize,
    /// For the caller to take.
    pub payloads: Vec<Vec<u8>>,
}

impl Deflater {
    pub fn new() -> io::Result<Self> {
        let encoder = Encoder::new(Vec::new(), LEVEL)?;
        Ok(Self { encoder, in_payload: 0, in_piece: 0, flushed: 0, payloads: Vec::new() })
    }

    /// The feature section by which perf knows how to unpack the file.
    pub fn feature() -> Vec<u8> {
        const VERSION: u32 = 0;
        const ZSTD: u32 = 1;
        const UNKNOWN_RATIO: u32 = 0;
        let mut section = Vec::new();
        for word in [VERSION, ZSTD, LEVEL as u32, UNKNOWN_RATIO, MAX_UNPACKED as u32] {
            section.put_u32_ne(word);
        }
        section
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(PIECE_BYTES - self.in_piece));
            self.encoder.write_all(part)?;
            self.in_piece += part.len();
            if self.in_piece == PIECE_BYTES {
                self.end_piece()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Puts all that was pushed into payloads.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.in_piece != 0 {
            self.end_piece()?;
        }
        if self.in_payload != 0 {
            self.end_payload();
        }
        Ok(())
    }

    fn end_piece(&mut self) -> io::Result<()> {
        self.encoder.flush()?;
        let is_too_long = self.encoder.get_ref().len() > MAX_PAYLOAD;
        if is_too_long || self.in_payload + self.in_piece >= MAX_UNPACKED {
            self.end_payload();
        }
        self.in_payload += std::mem::take(&mut self.in_piece);
        self.flushed = self.encoder.get_ref().len();
        Ok(())
    }

    fn end_payload(&mut self) {
        self.payloads.push(self.encoder.get_mut().drain(..self.flushed).collect());
        self.in_payload = 0;
        self.flushed = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use zstd::stream::raw::{Decoder, Operation};

    use super::*;

    #[test]
    fn each_payload_fits_a_record_and_unpacks_to_something_within_the_announced_size() {
        let hasher = std::hash::RandomState::new();
        let noise = (0..40_000_u64).flat_map(|index| hasher.hash_one(index).to_ne_bytes());
        let input = Vec::from_iter(noise.chain(vec![7; 3 * MAX_UNPACKED]));
        let mut deflater = Deflater::new().unwrap();
        input.chunks(50_000).for_each(|record| deflater.push(record).unwrap());
        deflater.flush().unwrap();
        let mut decoder = Decoder::new().unwrap();
        let mut output = Vec::new();
        for payload in deflater.payloads {
            let mut room = vec![0; MAX_UNPACKED];
            let status = decoder.run_on_buffers(&payload, &mut room).unwrap();
            assert!(payload.len() <= MAX_PAYLOAD && status.bytes_read == payload.len());
            assert_ne!(status.bytes_written, 0);
            output.extend_from_slice(&room[..status.bytes_written]);
        }
        assert!(output == input);
    }
}
