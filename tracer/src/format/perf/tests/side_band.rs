use bytes::Bytes;

use super::{Layout, parse};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::perf::body::{AuxFlags, Throttle};
use crate::format::perf::wire::ByteOrder::{self, Big, Little};
use crate::format::perf::{
    Attr, AttrFlags, Body, Comm, Error, FileId, Mmap, SampleType, TaskChange, encode,
};

const PID: Pid = Pid(1);
const TID: Tid = Tid(2);
const MAPPING: Mmap<'static> = Mmap {
    pid: PID,
    tid: TID,
    start: 0x1000,
    len: 0x2000,
    offset: 0x3000,
    file: FileId::Unknown,
    prot: 4,
    flags: 0,
    path: b"/bin/sh",
};

#[test]
fn every_type_is_read_in_either_byte_order() {
    for order in [Little, Big] {
        let check = |kind, misc, layout: &mut Layout, expected: Body<'_>| {
            let bytes = layout.pair(8, 9).words(&[77]).pair(3, 0).words(&[5]).record(kind, misc);
            let (streams, record) = parse(Attr::side_band(true), order, bytes);
            assert_eq!((record.body(&streams), record.time()), (Ok(expected), Some(Time(77))));
            record.pid()
        };
        let new = || Layout::new(order);
        let mapping = || new().pair(1, 2).words(&[0x1000, 0x2000, 0x3000]).clone();
        check(1, 0, mapping().bytes(b"/bin/sh\0"), Body::Mmap(MAPPING));
        check(1, 1 << 13, mapping().bytes(b"/bin/sh\0"), Body::Mmap(Mmap { prot: 0, ..MAPPING }));
        let file = FileId::Inode { major: 8, minor: 1, inode: 42, generation: 7 };
        let expected = Body::Mmap(Mmap { file, prot: 5, flags: 2, ..MAPPING });
        check(10, 0, mapping().pair(8, 1).words(&[42, 7]).pair(5, 2).bytes(b"/bin/sh\0"), expected);
        let mut with_id = mapping();
        with_id.bytes(&[3, 0, 0, 0]).bytes(&[0xab; 20]).pair(4, 0).bytes(b"/bin/sh\0");
        check(
            10,
            1 << 14,
            &mut with_id,
            Body::Mmap(Mmap { file: FileId::BuildId(&[0xab; 3]), ..MAPPING }),
        );

        let comm = Comm { pid: PID, tid: TID, name: b"sh", exec: true };
        check(3, 1 << 13, new().pair(1, 2).bytes(b"sh\0stale"), Body::Comm(comm));
        let task = TaskChange {
            pid: PID,
            parent_pid: Pid(8),
            tid: TID,
            parent_tid: Tid(9),
            time: Time(6),
        };
        let subject = check(7, 0, new().pair(1, 8).pair(2, 9).words(&[6]), Body::Fork(task));
        assert_eq!(subject, Some(PID), "a fork is about the child");
        check(4, 0, new().pair(1, 8).pair(2, 9).words(&[6]), Body::Exit(task));

        check(2, 0, new().words(&[5, 6]), Body::Lost { id: 5, records: 6 });
        check(13, 0, new().words(&[6]), Body::LostSamples { samples: 6 });
        let throttle = Throttle { time: Time(1), id: 2, stream_id: 3 };
        check(5, 0, new().words(&[1, 2, 3]), Body::Throttle(throttle));
        check(6, 0, new().words(&[1, 2, 3]), Body::Unthrottle(throttle));
        let flags = AuxFlags::OVERWRITE | AuxFlags::PARTIAL | AuxFlags::COLLISION;
        check(
            11,
            0,
            new().words(&[1, 2, 0x10e]),
            Body::Aux { offset: 1, size: 2, flags, pmu_format: 1 },
        );
        check(12, 0, new().pair(1, 2), Body::ItraceStart { pid: PID, tid: TID });
        check(14, 3 << 13, &mut new(), Body::Switch { out: true, preempted: true, other: None });
        let other = Some((PID, TID));
        check(15, 0, new().pair(1, 2), Body::Switch { out: false, preempted: false, other });
        let symbol = Body::Ksymbol { address: 1, len: 2, kind: 3, flags: 4, name: b"bpf_f" };
        check(
            17,
            0,
            new().words(&[1]).number(4, 2).number(2, 3).number(2, 4).bytes(b"bpf_f\0\0\0"),
            symbol,
        );
        let program = Body::BpfEvent { kind: 1, flags: 2, id: 3, tag: b"12345678" };
        check(18, 0, new().number(2, 1).number(2, 2).number(4, 3).bytes(b"12345678"), program);
        check(
            19,
            0,
            new().words(&[4]).bytes(b"/system\0"),
            Body::Cgroup { id: 4, path: b"/system" },
        );
        let poke = Body::TextPoke { address: 1, old: b"a", new: b"bc" };
        check(20, 0, new().words(&[1]).number(2, 1).number(2, 2).bytes(b"abc\0"), poke);
        check(21, 0, new().words(&[4]), Body::AuxOutputHwId { hw_id: 4 });
        check(40, 0, new().words(&[4]), Body::Unknown);
    }
}

#[test]
fn records_with_arrays_give_all_their_words() {
    for (kind, words, expected) in
        [(16, &[0, 1, 3, 4][..], &[3, 4][..]), (22, &[9, 2, 3, 4], &[3, 4]), (8, &[0, 3], &[3])]
    {
        let (streams, record) =
            parse(Attr::default(), Big, Layout::new(Big).words(words).record(kind, 0));
        let found: Vec<_> = match record.body(&streams).unwrap() {
            Body::Namespaces { links: words, .. }
            | Body::CallchainDeferred { cookie: 9, callchain: words } => words.iter().collect(),
            Body::Read { counts, .. } => counts.iter().map(|count| count.value).collect(),
            other => panic!("{other:?}"),
        };
        assert_eq!(found, expected);
    }
}

#[test]
fn encoded_records_are_read_back() {
    let check = |bytes: Bytes, expected: Body<'_>| {
        assert_eq!(bytes.len() % 8, 0);
        let (streams, record) = parse(Attr::synthetic(), ByteOrder::default(), bytes);
        assert_eq!(record.body(&streams), Ok(expected));
        assert_eq!((record.time(), record.trailer(&streams).unwrap().id), (Some(Time(3)), Some(7)));
    };
    let inode = FileId::Inode { major: 1, minor: 2, inode: 3, generation: 4 };
    for (file, path) in [(inode, &b"/eight/8"[..]), (FileId::BuildId(&[1; 16]), b"")] {
        let mapping = Mmap { file, path, ..MAPPING };
        check(encode::mmap2(7, Time(3), &mapping), Body::Mmap(mapping));
    }
    let comm = Comm { pid: PID, tid: TID, name: b"worker", exec: true };
    check(encode::comm(7, Time(3), &comm), Body::Comm(comm));
}

#[test]
fn encoded_payload_is_padded_with_zeros() {
    for (len, padding) in [(0, 4), (4, 0), (5, 7), (encode::MAX_PAYLOAD, 0)] {
        let bytes = encode::raw_sample(7, PID, TID, Time(3), &vec![1; len]);
        let (streams, record) = parse(Attr::synthetic(), ByteOrder::default(), bytes);
        let Ok(Body::Sample(sample)) = record.body(&streams) else { panic!("not a sample") };
        assert_eq!(sample.raw.unwrap(), [vec![1; len], vec![0; padding]].concat());
    }
}

#[test]
fn attribute_is_as_short_as_its_fields_allow() {
    let attr =
        Attr { sample_max_stack: 9, aux_sample_size: 8, sig_data: 7, ..Attr::bpf_output(Some(64)) };
    for (config3, config4, size) in [(0, 0, 128), (1, 0, 136), (0, 1, 144)] {
        let attr = Attr { config3, config4, ..attr.clone() };
        let bytes = attr.to_bytes();
        assert_eq!((bytes.len(), Attr::parse(&bytes, Little)), (size, Ok(attr)));
    }
}

#[test]
fn first_attribute_of_a_big_endian_machine_is_read() {
    let mut layout = Layout::new(Big);
    layout
        .pair(1, 64)
        .words(&[9, 4000, 0b110, 0, 1 << 63 | 2 << 47 | 1 << 45])
        .pair(0, 0)
        .words(&[5]);
    let expected = Attr {
        kind: 1,
        config: 9,
        sample_period: 4000,
        sample_type: SampleType::TID | SampleType::TIME,
        flags: AttrFlags::DISABLED | AttrFlags::PRECISE_IP_2 | AttrFlags::SAMPLE_ID_ALL,
        config1: 5,
        ..Attr::default()
    };
    assert_eq!(Attr::parse(&layout.body, Big), Ok(expected));
    assert_eq!(Attr::parse(&layout.body[..56], Big), Err(Error::Short));
}
