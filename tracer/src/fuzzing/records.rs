//! The input is a byte for the byte order and the number of events, the attribute of each event,
//! and then what a ring would hold. The events' ids count from 1.

use std::io::Cursor;

use bytes::Bytes;
use perf_event_open_sys::bindings as abi;
use zerocopy::IntoBytes;

use super::assert_is_json_lines;
use crate::base::ids::{Pid, Tid};
use crate::format::perf::file::{Features, Reader, Writer};
use crate::format::perf::{Attr, Body, ByteOrder, ReadFormat, Record, Sample, SampleType, Streams};
use crate::output::dump;

const ATTR_SIZE: usize = abi::PERF_ATTR_SIZE_VER7 as usize;

pub fn run(input: &[u8]) {
    sound_records(input);
}

/// Returns how many there are.
pub(super) fn sound_records(input: &[u8]) -> usize {
    let [choice, rest @ ..] = input else { return 0 };
    let order = if choice & 0x80 == 0 { ByteOrder::Little } else { ByteOrder::Big };
    let Some((attrs, ring)) = rest.split_at_checked(ATTR_SIZE * usize::from(choice % 4)) else {
        return 0;
    };
    let mut streams = Streams::with_order(order);
    for (bytes, id) in attrs.chunks(ATTR_SIZE).zip(1..) {
        let attr = Attr::parse(bytes, order).unwrap();
        assert_eq!(Attr::parse(&attr.to_bytes(), ByteOrder::Little).as_ref(), Ok(&attr));
        streams.add(attr, [id]);
    }
    let (mut sound, mut lines) = (Vec::new(), Vec::new());
    for record in streams.records(Bytes::copy_from_slice(ring)).flatten() {
        dump::write(&record, &streams, &mut lines);
        if check(&record, &streams) {
            sound.push(record);
        }
    }
    assert_is_json_lines(&lines);
    if order == ByteOrder::default() && !sound.is_empty() {
        check_file(&sound, &streams);
    }
    sound.len()
}

/// Whether it is a sound record of the kernel's. The short cuts agree with the parser, and an edit
/// changes only what it is meant to.
fn check(record: &Record, streams: &Streams) -> bool {
    let (body, plain) = (record.body(streams), record.plain_sample(streams));
    let is_native = streams.order() == ByteOrder::default();
    let Ok(Body::Sample(sample)) = body else {
        assert_eq!(plain, None);
        if is_native && body.is_ok() {
            assert_eq!(record.clone().without_task(streams).unwrap().body(streams), body);
        }
        return body.is_ok_and(|body| body != Body::Unknown);
    };
    assert_eq!((record.pid(), record.time()), (sample.origin.pid, sample.origin.time));
    assert!(plain.is_none() || plain == sample.origin.tid.zip(sample.raw));
    // The kernel's stack copies are whole words.
    if is_native && sample.stack_user_size % 8 == 0 {
        let trimmed = record.clone().without_unused_stack(streams).unwrap();
        let stack_user_size =
            sample.stack_user.unwrap_or_default().len().next_multiple_of(8) as u64;
        assert_eq!(trimmed.body(streams), Ok(Body::Sample(Sample { stack_user_size, ..sample })));
        let moved = record.attributed_to(Pid(7), Tid(8), streams).unwrap();
        assert_eq!(moved.pid(), sample.origin.pid.and(Some(Pid(7))));
    }
    true
}

/// What is written is read again.
fn check_file(records: &[Record], streams: &Streams) {
    let mut file = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut file, streams).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish(&Features::default()).unwrap();
    file.set_position(0);
    let read = Reader::new(file).unwrap().collect::<Result<Vec<_>, _>>().unwrap();
    assert_eq!(read.len(), records.len());
    let bodies = Vec::from_iter(read.iter().map(|record| record.body(streams)));
    assert!(records.iter().all(|record| bodies.contains(&record.body(streams))));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (streams, records) = every_kind();
    let mut start = vec![streams.iter().len() as u8];
    start.extend(streams.iter().flat_map(|stream| streams.attr(stream).to_bytes()));
    let seed = |record: Record| [&start[..], record.bytes()].concat();
    streams.records(records.into()).map(|record| seed(record.unwrap())).collect()
}

pub(super) fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    let misc_and_size = [abi::PERF_RECORD_MISC_USER as u16, 8 + body.len() as u16];
    [kind.as_bytes(), misc_and_size.as_bytes(), body].concat()
}

/// A record of each type, and samples with few fields and with all. Nearly every word is 1, which
/// passes for an id, a count, a register ABI and a time.
pub(super) fn every_kind() -> (Streams, Vec<u8>) {
    let mut streams = Streams::default();
    let (sample_type, read_format) = (SampleType::all(), ReadFormat::all());
    let branch_sample_type = abi::PERF_SAMPLE_BRANCH_HW_INDEX.into();
    let all = Attr { sample_type, read_format, branch_sample_type, ..Attr::sampled() };
    streams.add(Attr { sample_regs_user: Attr::USER_REGS, sample_regs_intr: 1, ..all }, [1]);
    streams.add(Attr { config: 0, ..Attr::synthetic() }, [2]);

    let ones = |count: u32| vec![1u64; count as usize];
    let (raw, stack) = (vec![4], vec![16, 1, 1, 8]);
    let registers = ones(1 + Attr::USER_REGS.count_ones());
    let sample = [ones(17), raw, ones(5), registers, stack, ones(11)].concat();
    let mut records = record(abi::PERF_RECORD_SAMPLE, [2u64, 1, 1, 1, 4].as_bytes());
    for kind in abi::PERF_RECORD_MMAP..abi::PERF_RECORD_MAX {
        let words = if kind == abi::PERF_RECORD_SAMPLE { &sample } else { &ones(16) };
        records.extend(record(kind, words.as_bytes()));
    }
    (streams, records)
}
