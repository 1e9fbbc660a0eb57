//! Records go into a block of bytes, and come out as they were, with zeros in the room that a stack
//! copy did not fill.
//!
//! A thread's outer frames rarely change between two calls. So a copy is cut into slices, and only
//! those are kept that differ from the same addresses in the thread's last copy. A block needs no
//! other, and two that are joined make one.

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use rustc_hash::FxHashMap;
use tracer_ebpf::item::{self, Call, kind};
use tracer_ebpf::why::Totals;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::format::payload;
use crate::format::perf::{Body, Record, Sample, Streams};
use crate::stack::Registers;

const SLICE: usize = 128;
/// Starts a record with a stack. Any other starts with its length.
const WITH_STACK: u64 = u64::MAX;

/// What would be lost with some records, as the kernel side would count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    pub others: u64,
}

#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub counts: Counts,
}

/// Followed by the record's bytes before the copy and after its room, a byte for each slice that says
/// whether it is kept, and the slices that are.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct StackRecord {
    stack_pointer: u64,
    tid: u32,
    before: u32,
    used: u32,
    room: u32,
    after: u64,
}

/// Each thread's last copy, and the address where it starts.
#[derive(Default)]
struct LastCopies(FxHashMap<u32, (u64, Bytes)>);

#[derive(Default)]
pub struct Packer {
    block: Block,
    last: LastCopies,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.others += other.others;
    }
}

impl Counts {
    pub fn events(self) -> u64 {
        self.calls + self.others
    }

    fn add_items(&mut self, raw: &[u8]) {
        for (_, item) in payload::items(raw) {
            match item.header.kind {
                kind::CALL | kind::OPERATION if !item.has(Call::UNSELECTED | Call::CONTEXT) => {
                    self.calls += 1
                }
                kind::LOST if let Some((item::Lost { calls, others, .. }, _)) = item.parse() => {
                    *self += Self { calls, others };
                }
                kind::TOTALS
                    if !item.has(Totals::SHORT)
                        && let Some((Totals { total, .. }, _)) = item.parse() =>
                {
                    self.calls += total.calls;
                }
                kind::MARK
                | kind::STACK
                | kind::SUBMITTER
                | kind::STACK_PART
                | kind::CALL_PART
                | kind::CALL_PENDING => {}
                _ => self.others += 1,
            }
        }
    }
}

impl LastCopies {
    /// Gives the bytes that the thread's last copy has at an offset from the new stack pointer.
    fn slices<'a>(
        &'a self,
        new: &StackRecord,
    ) -> impl Fn(usize, usize) -> Option<&'a [u8]> + use<'a> {
        let (shift, copy) = match self.0.get(&new.tid) {
            Some((start, copy)) => (new.stack_pointer.wrapping_sub(*start) as usize, &copy[..]),
            None => (0, &[][..]),
        };
        move |offset, len| copy.get(shift.wrapping_add(offset)..)?.get(..len)
    }
}

impl Packer {
    pub fn len(&self) -> usize {
        self.block.bytes.len()
    }

    pub fn push(&mut self, record: &Record, streams: &Streams) -> Result<()> {
        if let Body::Sample(sample) = record.body(streams)? {
            match sample.raw.filter(|_| streams.attr(record.stream()).is_bpf_output()) {
                Some(raw) => self.block.counts.add_items(raw),
                None => self.block.counts.others += 1,
            }
            if let Some(stack) = sample.stack_user {
                self.push_with_stack(record.bytes(), &sample, stack);
                return Ok(());
            }
        }
        self.block.bytes.extend_from_slice(&(record.bytes().len() as u64).to_ne_bytes());
        self.block.bytes.extend_from_slice(record.bytes());
        Ok(())
    }

    fn push_with_stack(&mut self, record: &Bytes, sample: &Sample<'_>, stack: &[u8]) {
        let registers =
            sample.regs_user.and_then(|it| Registers::from_perf(it.mask, it.values.iter()));
        let before = &record[..stack.as_ptr().addr() - record.as_ptr().addr()];
        let after = &record[before.len() + sample.stack_user_size as usize..];
        let header = StackRecord {
            stack_pointer: registers.map_or(0, |it| it.sp),
            tid: sample.origin.tid.map_or(0, |tid| tid.0),
            before: before.len() as u32,
            used: stack.len() as u32,
            room: sample.stack_user_size as u32,
            after: after.len() as u64,
        };
        let out = &mut self.block.bytes;
        for part in [&WITH_STACK.to_ne_bytes(), header.as_bytes(), before, after] {
            out.extend_from_slice(part);
        }
        let flags = out.len();
        out.resize(flags + stack.len().div_ceil(SLICE), 0);
        let earlier = self.last.slices(&header);
        for (index, slice) in stack.chunks(SLICE).enumerate() {
            if earlier(index * SLICE, slice.len()) != Some(slice) {
                out[flags + index] = 1;
                out.extend_from_slice(slice);
            }
        }
        drop(earlier);
        // The next record keeps its alignment.
        out.resize(out.len().next_multiple_of(8), 0);
        self.last.0.insert(header.tid, (header.stack_pointer, record.slice_ref(stack)));
    }

    /// Takes what has been pushed, with no room to spare.
    pub fn finish(&mut self) -> Block {
        let block = Block { bytes: self.block.bytes.clone(), counts: self.block.counts };
        self.block.bytes.clear();
        self.block.counts = Counts::default();
        self.last.0.clear();
        block
    }
}

/// Gives the bytes of each record in a block.
pub fn unpack(mut block: Bytes, mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
    let mut last = LastCopies::default();
    while !block.is_empty() {
        take(next_record(&mut block, &mut last).context("the spool has been damaged")?)?;
    }
    Ok(())
}

fn next_record(block: &mut Bytes, last: &mut LastCopies) -> Option<Bytes> {
    let len = block.try_get_u64_ne().ok()?;
    if len != WITH_STACK {
        return (len as usize <= block.len()).then(|| block.split_to(len as usize));
    }
    let (header, mut rest) = StackRecord::read_from_prefix(block).ok()?;
    let used = header.used as usize;
    let before = rest.split_off(..header.before as usize)?;
    let after = rest.split_off(..header.after as usize)?;
    let flags = rest.split_off(..used.div_ceil(SLICE))?;
    let mut record = Vec::with_capacity(before.len() + header.room as usize + after.len());
    record.extend_from_slice(before);
    let earlier = last.slices(&header);
    let mut offset = 0;
    for run in flags.chunk_by(|a, b| a == b) {
        let len = (run.len() * SLICE).min(used - offset);
        let is_kept = run[0] != 0;
        record.extend_from_slice(if is_kept {
            rest.split_off(..len)?
        } else {
            earlier(offset, len)?
        });
        offset += len;
    }
    drop(earlier);
    record.resize(before.len() + used.max(header.room as usize), 0);
    record.extend_from_slice(after);
    let record = Bytes::from(record);
    last.0.insert(
        header.tid,
        (header.stack_pointer, record.slice(before.len()..before.len() + used)),
    );
    let taken = (block.len() - rest.len()).next_multiple_of(8);
    block.advance(taken.min(block.len()));
    Some(record)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::base::ids::{Pid, Tid, Time};
    use crate::format::perf::{Attr, encode};

    const ID: u64 = 7;
    const ROOM: usize = 4096;

    fn streams() -> Streams {
        let mut streams = Streams::default();
        streams.add(Attr::bpf_output(Some(ROOM as u32)), [ID]);
        streams
    }

    /// Every register has the stack pointer's value, and `stale` fills the rest of the room.
    fn sample(tid: u32, stack_pointer: usize, stack: &[u8], stale: u8) -> Bytes {
        let registers = Attr::bpf_output(Some(ROOM as u32)).sample_regs_user.count_ones();
        let mut bytes = encode::raw_sample(ID, Pid(1), Tid(tid), Time(1), &[]).to_vec();
        // After the time come a CPU and an empty call chain.
        bytes.splice(40..40, [0; 16]);
        bytes.extend(2_u64.to_ne_bytes());
        bytes.extend(stack_pointer.to_ne_bytes().repeat(registers as usize));
        bytes.extend(ROOM.to_ne_bytes());
        bytes.extend(stack);
        bytes.extend(vec![stale; ROOM - stack.len()]);
        bytes.extend(stack.len().to_ne_bytes());
        let size = bytes.len() as u16;
        bytes[6..8].copy_from_slice(&size.to_ne_bytes());
        bytes.into()
    }

    fn push(packer: &mut Packer, bytes: Bytes) {
        let streams = streams();
        packer.push(&streams.records(bytes).next().unwrap().unwrap(), &streams).unwrap();
    }

    #[test]
    fn frames_that_have_not_changed_take_no_room_wherever_the_stack_pointer_is() {
        let memory = Vec::from_iter((0..2 * ROOM).map(|at| (at % 251) as u8));
        let mut packer = Packer::default();
        push(&mut packer, sample(1, 200, &memory[200..][..ROOM], 0));
        for stack_pointer in [200, 264, 176] {
            let before = packer.len();
            push(&mut packer, sample(1, stack_pointer, &memory[stack_pointer..][..ROOM], 0));
            assert!(packer.len() - before < ROOM / 7, "{} bytes", packer.len() - before);
        }
    }

    proptest! {
        #[test]
        fn records_come_out_whole_and_without_stale_bytes_also_from_joined_blocks(
            steps in vec((0..3u32, 0..ROOM, 1..=ROOM, 0..2 * ROOM, any::<bool>()), 1..30),
        ) {
            let mut memory = Vec::from_iter((0..2 * ROOM).map(|at| (at % 251) as u8));
            let (mut packer, mut joined, mut expected) = (Packer::default(), Vec::new(), Vec::new());
            for (tid, stack_pointer, used, changed, ends_block) in steps {
                memory[changed] ^= 0x55;
                let stack = &memory[stack_pointer..][..used];
                push(&mut packer, sample(tid, stack_pointer, stack, 0xee));
                expected.push(sample(tid, stack_pointer, stack, 0));
                if ends_block && tid == 0 {
                    joined.extend(packer.finish().bytes);
                }
            }
            joined.extend(packer.finish().bytes);
            let mut unpacked = Vec::new();
            unpack(joined.into(), |record| {
                unpacked.push(record);
                Ok(())
            })
            .unwrap();
            assert!(unpacked == expected);
        }
    }
}
