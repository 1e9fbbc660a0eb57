//! Copies of a record that say less, or more, than the kernel did. Records are in this machine's
//! byte order.

use perf_event_open_sys::bindings as abi;

use super::wire::Header;
use super::{Body, Error, FileId, Record, Sample, SampleType, Streams};
use crate::base::ids::{Pid, Tid};

impl Record {
    /// A sample, as if this task had been running, at no known address.
    pub fn attributed_to(&self, pid: Pid, tid: Tid, streams: &Streams) -> Result<Self, Error> {
        let (attr, mut bytes) = (streams.attr(self.stream()), self.bytes().to_vec());
        let after = |fields| Header::SIZE + 8 * attr.sample_type.count(fields);
        let at = after(SampleType::IDENTIFIER | SampleType::IP);
        bytes[after(SampleType::IDENTIFIER)..at].fill(0);
        if attr.sample_type.contains(SampleType::TID) {
            bytes[at..at + 8].copy_from_slice([pid.0, tid.0].map(u32::to_ne_bytes).as_flattened());
        }
        self.edited(bytes, self.misc(), streams)
    }

    /// Without the room that the stack copy did not fill, which holds what was in the ring before.
    pub fn without_unused_stack(self, streams: &Streams) -> Result<Self, Error> {
        let Body::Sample(Sample { stack_user: Some(stack), stack_user_size: room @ 1.., .. }) =
            self.body(streams)?
        else {
            return Ok(self);
        };
        let (old, size) = (&self.bytes()[..], stack.len().next_multiple_of(8));
        let start = stack.as_ptr().addr() - old.as_ptr().addr();
        let mut bytes = [&old[..start - 8], &(size as u64).to_ne_bytes(), stack].concat();
        bytes.resize(start + size, 0);
        // The count of the bytes in use follows the copy, unless that has no room at all.
        bytes.extend(&old[start + room as usize + if size == 0 { 8 } else { 0 }..]);
        self.edited(bytes, self.misc(), streams)
    }

    /// A sample with another `RAW` field, whose length must be 4 modulo 8.
    pub fn with_raw(&self, raw: &[u8], streams: &Streams) -> Result<Self, Error> {
        let Body::Sample(Sample { raw: Some(old), .. }) = self.body(streams)? else {
            return Err(Error::Short);
        };
        let bytes = &self.bytes()[..];
        let start = old.as_ptr().addr() - bytes.as_ptr().addr();
        let size = (raw.len() as u32).to_ne_bytes();
        let edited = [&bytes[..start - size.len()], &size, raw, &bytes[start + old.len()..]];
        self.edited(edited.concat(), self.misc(), streams)
    }

    /// An `MMAP2` with this build id in place of its device and inode.
    pub fn with_build_id(&self, id: &[u8], streams: &Streams) -> Result<Self, Error> {
        const AT: usize = Header::SIZE + 4 * 8;
        let (mut bytes, id) = (self.bytes().to_vec(), &id[..id.len().min(FileId::MAX_BUILD_ID)]);
        let field = bytes.get_mut(AT..AT + 4 + FileId::MAX_BUILD_ID).ok_or(Error::Short)?;
        field.fill(0);
        field[0] = id.len() as u8;
        field[4..][..id.len()].copy_from_slice(id);
        self.edited(bytes, self.misc() | abi::PERF_RECORD_MISC_MMAP_BUILD_ID as u16, streams)
    }

    /// An `MMAP2` that has a device and an inode, whatever its header said.
    pub fn without_build_id(self, streams: &Streams) -> Result<Self, Error> {
        let misc = self.misc() & !(abi::PERF_RECORD_MISC_MMAP_BUILD_ID as u16);
        if self.kind() != abi::PERF_RECORD_MMAP2 || misc == self.misc() {
            return Ok(self);
        }
        self.edited(self.bytes().to_vec(), misc, streams)
    }

    fn edited(&self, mut bytes: Vec<u8>, misc: u16, streams: &Streams) -> Result<Self, Error> {
        let header = Header { kind: self.kind(), misc, size: bytes.len() as u16 };
        let words = [header.misc, header.size].map(u16::to_ne_bytes);
        bytes[4..Header::SIZE].copy_from_slice(words.as_flattened());
        Self::new(bytes.into(), header, self.stream(), streams)
    }
}
