use std::io::{self, Cursor, Read};

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Pipe, read_all, times};
use crate::format::perf::StreamId;
use crate::format::perf::file::{BuildId, Reader};
use crate::format::perf::tests::Layout;
use crate::format::perf::wire::ByteOrder::{self, Big, Little};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");

/// The first version of the attribute, with `IDENTIFIER` and `TIME`.
fn attr(order: ByteOrder) -> Layout {
    Layout::new(order).pair(1, 64).words(&[0, 1, 1 << 16 | 1 << 2, 0, 0, 0, 0]).clone()
}

fn sample(order: ByteOrder, time: u64) -> Bytes {
    Layout::new(order).words(&[7, time]).record(9, 0)
}

fn samples(times: &[u64]) -> Bytes {
    times.iter().flat_map(|&time| sample(Little, time)).collect()
}

fn round() -> Bytes {
    Layout::new(Little).record(68, 0)
}

/// The first of `records` is at offset 96.
fn pipe(order: ByteOrder, records: &[Bytes]) -> Vec<u8> {
    let mut out = Layout::new(order);
    out.words(&[MAGIC, 16]).bytes(&attr(order).words(&[7]).record(64, 0)).bytes(&records.concat());
    out.body
}

/// Has the samples at 2 and 1, from offset 192, then build ids, a host's name and an event's.
fn file(order: ByteOrder, long_size: usize) -> Vec<u8> {
    let new = || Layout::new(order);
    let build_id = new()
        .number(4, 0)
        .bytes(&[0xab; 20])
        .bytes(&[16, 0, 0, 0])
        .bytes(b"/sh\0")
        .record(0, 0x8002);
    let mut names = new();
    names.pair(1, 64).bytes(&attr(order).body).pair(1, 8).bytes(b"cycles\0\0").words(&[7]);
    let mut out = new();
    out.words(&[MAGIC, 104, 80, 112, 80, 192, 48, 0, 0]);
    out.number(long_size, 1 << 2 | 1 << 3 | 1 << 12).bytes(&vec![0; 32 - long_size]);
    out.words(&[7]).bytes(&attr(order).body).words(&[104, 8]);
    out.bytes(&sample(order, 2)).bytes(&sample(order, 1));
    out.words(&[288, 40, 424, 8, 328, 96]).bytes(&build_id).bytes(&names.body);
    out.number(4, 4).bytes(b"box\0");
    out.body
}

/// One zstd stream in records of `step` bytes.
fn compressed(kind: u32, records: &[u8], step: usize) -> Vec<Bytes> {
    let packed = zstd::encode_all(records, 1).unwrap();
    let record = |part: &[u8]| match kind {
        81 => Layout::new(Little).bytes(part).record(81, 0),
        _ => {
            Layout::new(Little).words(&[part.len() as u64]).bytes(part).bytes(b"pad").record(83, 0)
        }
    };
    packed.chunks(step).map(record).collect()
}

#[test]
fn files_and_pipes_are_read_in_either_byte_order() {
    for (order, long_size) in [(Little, 8), (Big, 8), (Big, 4)] {
        let file = file(order, long_size);
        assert_eq!(times(&file), (vec![1, 2], None));
        assert_eq!(times(&pipe(order, &[sample(order, 2), sample(order, 1)])), (vec![1, 2], None));
        let reader = Reader::new(Cursor::new(file)).unwrap();
        let build_id = BuildId { path: b"/sh".into(), id: vec![0xab; 16], kernel: false };
        assert_eq!(reader.features().build_ids, [build_id]);
        assert_eq!(reader.streams().name(StreamId(0)), Some("cycles"));
    }
}

#[test]
fn neighbouring_rounds_are_merged_and_later_stragglers_are_counted() {
    let rounds = [samples(&[2, 5]), round(), samples(&[8, 3]), round(), samples(&[6, 4]), round()];
    let pipe = pipe(Little, &rounds);
    assert_eq!(times(&pipe), (vec![2, 3, 5, 4, 6, 8], None));
    let mut reader = Reader::new(Pipe(&pipe[..])).unwrap();
    read_all(&mut reader);
    assert_eq!(reader.out_of_order(), 1);
}

#[test]
fn records_come_out_of_an_endless_pipe_without_rounds() {
    struct Endless(Cursor<Bytes>);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
            self.0.read(buffer)
        }
    }
    let unknown = Layout::new(Little).bytes(&[0; 65_000]).record(200, 0);
    let start = pipe(Little, &[samples(&[1])]);
    let mut reader = Reader::new(Pipe(start.chain(Endless(Cursor::new(unknown))))).unwrap();
    assert!(reader.next().unwrap().is_ok());
    assert!(reader.offset() < 257 << 20);
}

#[test]
fn unknown_types_and_trailing_payloads_are_passed_over() {
    let new = || Layout::new(Little);
    let records = [
        new().record(50, 0),
        new().words(&[1]).record(32_770, 0),
        new().words(&[24, 0, 0, 0, 0]).record(71, 0),
        samples(&[99]),
        new().pair(8, 0).record(66, 0),
        Bytes::from_static(b"formats\0"),
        samples(&[1]),
    ];
    let pipe = pipe(Little, &records);
    assert_eq!(times(&pipe), (vec![1], None));
    assert_eq!(
        Reader::new(Pipe(&pipe[..])).unwrap().features().tracing_data,
        Some(b"formats\0".into())
    );
}

#[test]
fn records_may_span_compressed_records() {
    let expected = Vec::from_iter(1..10_000);
    for (kind, step) in [(81, 7), (83, 60_000)] {
        let pipe = pipe(Little, &compressed(kind, &samples(&expected), step));
        assert_eq!(times(&pipe), (expected.clone(), None));
    }
}

#[test]
fn damage_gives_what_is_sound_and_then_its_offset() {
    let new = || Layout::new(Little);
    for (damage, expected) in [
        (Bytes::from_static(&[0; 8]), "at offset 144: a record claims 0 bytes"),
        (new().words(&[7]).record(9, 0), "at offset 144: a record is shorter than its fields"),
        (new().bytes(b"not zstd").record(81, 0), "at offset 144: the compressed data is damaged"),
        (new().words(&[u64::MAX]).record(71, 0), "at offset 144: the file is cut short"),
        (
            new().pair(u32::MAX, 0).record(66, 0),
            "at offset 144: the description of the records is over",
        ),
    ] {
        let (times, error) = times(&pipe(Little, &[samples(&[2, 1]), damage, samples(&[3])]));
        assert_eq!(times, [1, 2]);
        assert!(error.as_ref().unwrap().starts_with(expected), "{error:?}");
    }
    let (sound, error) = times(&pipe(Little, &compressed(81, &samples(&[1, 2])[..40], 100)));
    assert_eq!(sound, [1]);
    assert!(error.unwrap().ends_with("cut short"));
    assert!(times(b"#!/bin/sh\n").1.unwrap().contains("not a perf.data file"));
}

#[test]
fn file_cut_anywhere_gives_its_whole_records_and_an_error() {
    let file = file(Little, 8);
    for len in 0..file.len() {
        let (times, error) = times(&file[..len]);
        let expected: &[u64] = match len {
            ..216 => &[],
            216..240 => &[2],
            _ => &[1, 2],
        };
        assert_eq!((&times[..], error.is_some()), (expected, true), "{len} bytes");
    }
    assert_eq!(times(&file[..230]).1.unwrap(), "at offset 216: the file is cut short");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn overwritten_bytes_never_cause_a_panic(
        is_pipe: bool,
        edits in vec((any::<usize>(), 1..=8usize, prop_oneof![Just(0), Just(255), any::<u8>()]), 1..4),
    ) {
        let mut bytes = if is_pipe { pipe(Little, &compressed(83, &samples(&[1, 2]), 20)) } else { file(Little, 8) };
        for (place, count, value) in edits {
            let start = place % bytes.len() / count * count;
            bytes[start..].iter_mut().take(count).for_each(|byte| *byte = value);
        }
        if let Ok(mut reader) = Reader::new(Cursor::new(&bytes)) {
            read_all(&mut reader);
        }
    }
}
