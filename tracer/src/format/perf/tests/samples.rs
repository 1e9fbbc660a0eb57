use proptest::collection::vec;
use proptest::prelude::*;

use super::{Layout, parse};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::perf::encode::SYNTHETIC_ID;
use crate::format::perf::file::{Features, Reader, Writer};
use crate::format::perf::sample::RegsAbi;
use crate::format::perf::wire::ByteOrder::{self, Big, Little};
use crate::format::perf::{
    Attr, AttrFlags, Body, Branch, Error, ReadFormat, Record, Regs, Sample, SampleType as S,
    Streams, Weight,
};

const HW_INDEX: u64 = 1 << 17;
const COUNTERS: u64 = 1 << 19;

/// What varies between the samples of one event. Every value is `seed` plus a number of its own.
#[derive(Clone, Copy, Debug)]
struct Shape {
    seed: u32,
    count: u64,
    regs_abi: u64,
    stack_used: u64,
}

pub fn attrs() -> impl Strategy<Value = Attr> {
    any::<[u64; 5]>().prop_map(|[fields, read, branch, user, intr]| {
        let mut sample_type = S::from_bits_truncate(fields) | S::IDENTIFIER;
        if sample_type.contains(S::WEIGHT_STRUCT) {
            sample_type.remove(S::WEIGHT);
        }
        Attr {
            sample_type,
            flags: AttrFlags::SAMPLE_ID_ALL,
            read_format: ReadFormat::from_bits_truncate(read),
            branch_sample_type: branch & (HW_INDEX | COUNTERS),
            sample_regs_user: user,
            sample_regs_intr: intr,
            ..Attr::default()
        }
    })
}

fn shapes() -> impl Strategy<Value = Shape> {
    (0..u32::MAX / 2, 0..4u64, 0..3u64, 0..=8u64)
        .prop_map(|(seed, count, regs_abi, stack_used)| Shape { seed, count, regs_abi, stack_used })
}

fn orders() -> impl Strategy<Value = ByteOrder> {
    prop_oneof![Just(Little), Just(Big)]
}

impl Shape {
    fn value(self, field: u64) -> u64 {
        u64::from(self.seed) + field
    }

    fn values(self, first: u64, count: u64) -> Vec<u64> {
        (first..first + count).map(|field| self.value(field)).collect()
    }

    fn regs(self, mask: u64) -> Vec<u64> {
        self.values(100, if self.regs_abi == 0 { 0 } else { mask.count_ones().into() })
    }

    fn read(self, format: ReadFormat) -> Vec<u64> {
        let when = |field, value| format.contains(field).then_some(value);
        let times =
            [when(ReadFormat::TOTAL_TIME_ENABLED, 1), when(ReadFormat::TOTAL_TIME_RUNNING, 2)];
        let extras = [when(ReadFormat::ID, 3), when(ReadFormat::LOST, 4)];
        let mut words = Vec::new();
        if format.contains(ReadFormat::GROUP) {
            words.extend([Some(self.count)].into_iter().chain(times));
            for value in self.values(30, self.count) {
                words.extend([Some(value)].into_iter().chain(extras));
            }
        } else {
            words.extend([Some(self.value(30))].into_iter().chain(times).chain(extras));
        }
        words.into_iter().flatten().collect()
    }

    fn write(self, attr: &Attr, id: u64, order: ByteOrder) -> Layout {
        let mut out = Layout::new(order);
        let Self { seed, count, .. } = self;
        let word = |field| Layout::new(order).words(&[self.value(field)]).clone();
        let part = || Layout::new(order);
        let regs = |mask| part().words(&[self.regs_abi]).words(&self.regs(mask)).clone();
        let branch =
            |bit, words: Vec<u64>| if attr.branch_sample_type & bit != 0 { words } else { vec![] };
        let mut stack = part();
        stack.words(&[8 * count]).bytes(&vec![b's'; 8 * count as usize]);
        if count != 0 {
            stack.words(&[self.stack_used * count]);
        }
        let mut branches = part();
        branches
            .words(&[count])
            .words(&branch(HW_INDEX, vec![9]))
            .words(&self.values(50, 3 * count));
        branches.words(&branch(COUNTERS, self.values(70, count)));
        for (field, part) in [
            (S::IDENTIFIER, part().words(&[id]).clone()),
            (S::IP, word(1)),
            (S::TID, part().pair(seed, seed + 1).clone()),
            (S::TIME, word(2)),
            (S::ADDR, word(3)),
            (S::ID, part().words(&[id]).clone()),
            (S::STREAM_ID, word(4)),
            (S::CPU, part().pair(seed + 2, 0).clone()),
            (S::PERIOD, word(5)),
            (S::READ, part().words(&self.read(attr.read_format)).clone()),
            (S::CALLCHAIN, part().words(&[count]).words(&self.values(40, count)).clone()),
            (
                S::RAW,
                part().number(4, 4 + 8 * count).bytes(&vec![b'r'; 4 + 8 * count as usize]).clone(),
            ),
            (S::BRANCH_STACK, branches),
            (S::REGS_USER, regs(attr.sample_regs_user)),
            (S::STACK_USER, stack),
            (S::WEIGHT, word(6)),
            (S::WEIGHT_STRUCT, part().words(&[3 << 48 | 2 << 32 | 1]).clone()),
            (S::DATA_SRC, word(7)),
            (S::TRANSACTION, word(8)),
            (S::REGS_INTR, regs(attr.sample_regs_intr)),
            (S::PHYS_ADDR, word(9)),
            (S::CGROUP, word(10)),
            (S::DATA_PAGE_SIZE, word(11)),
            (S::CODE_PAGE_SIZE, word(12)),
            (S::AUX, part().words(&[8]).bytes(b"auxtrace").clone()),
        ] {
            if attr.sample_type.contains(field) {
                out.bytes(&part.body);
            }
        }
        out
    }

    fn check(self, attr: &Attr, id: u64, sample: &Sample<'_>) {
        let has = |field| attr.sample_type.contains(field);
        let origin = sample.origin;
        for (field, found, expected) in [
            (S::IDENTIFIER, origin.id, id),
            (S::IP, sample.ip, self.value(1)),
            (S::TID, origin.pid.map(|pid| pid.0.into()), self.value(0)),
            (S::TID, origin.tid.map(|tid| tid.0.into()), self.value(1)),
            (S::TIME, origin.time.map(|time| time.0), self.value(2)),
            (S::ADDR, sample.addr, self.value(3)),
            (S::STREAM_ID, origin.stream_id, self.value(4)),
            (S::CPU, origin.cpu.map(u64::from), self.value(2)),
            (S::PERIOD, sample.period, self.value(5)),
            (S::DATA_SRC, sample.data_src, self.value(7)),
            (S::TRANSACTION, sample.transaction, self.value(8)),
            (S::PHYS_ADDR, sample.phys_addr, self.value(9)),
            (S::CGROUP, sample.cgroup, self.value(10)),
            (S::DATA_PAGE_SIZE, sample.data_page_size, self.value(11)),
            (S::CODE_PAGE_SIZE, sample.code_page_size, self.value(12)),
        ] {
            assert_eq!(found, has(field).then_some(expected), "{field:?}");
        }
        for (field, found, expected) in [
            (S::RAW, sample.raw, vec![b'r'; 4 + 8 * self.count as usize]),
            (S::STACK_USER, sample.stack_user, vec![b's'; (self.stack_used * self.count) as usize]),
            (S::AUX, sample.aux, b"auxtrace".to_vec()),
        ] {
            assert_eq!(found, has(field).then_some(&expected[..]), "{field:?}");
        }
        let whole = has(S::WEIGHT).then_some(Weight::Whole(self.value(6)));
        assert_eq!(
            sample.weight,
            whole.or(has(S::WEIGHT_STRUCT).then_some(Weight::Parts(1, 2, 3)))
        );
        let callchain = sample.callchain.map(|words| Vec::from_iter(words.iter()));
        assert_eq!(callchain, has(S::CALLCHAIN).then(|| self.values(40, self.count)));

        let regs = |regs: Regs<'_>| (regs.abi as u64, Vec::from_iter(regs.values.iter()));
        let expected = |field, mask| has(field).then(|| (self.regs_abi, self.regs(mask)));
        assert_eq!(sample.regs_user.map(regs), expected(S::REGS_USER, attr.sample_regs_user));
        assert_eq!(sample.regs_intr.map(regs), expected(S::REGS_INTR, attr.sample_regs_intr));

        assert_eq!(sample.branches.is_some(), has(S::BRANCH_STACK));
        if let Some(branches) = sample.branches {
            let when = |bit, value| (attr.branch_sample_type & bit != 0).then_some(value);
            assert_eq!(branches.hw_index, when(HW_INDEX, 9));
            let expected = (0..self.count).map(|index| {
                let from = self.value(50 + 3 * index);
                (from, from + 1, when(COUNTERS, self.value(70 + index)))
            });
            assert!(
                branches
                    .iter()
                    .map(|branch| (branch.from, branch.to, branch.counters))
                    .eq(expected)
            );
        }
        assert_eq!(sample.counts.is_some(), has(S::READ));
        if let Some(counts) = sample.counts {
            let when = |field, value| attr.read_format.contains(field).then_some(value);
            assert_eq!(counts.time_enabled, when(ReadFormat::TOTAL_TIME_ENABLED, 1));
            assert_eq!(counts.time_running, when(ReadFormat::TOTAL_TIME_RUNNING, 2));
            let values = self.values(30, when(ReadFormat::GROUP, self.count).unwrap_or(1));
            let (id, lost) = (when(ReadFormat::ID, 3), when(ReadFormat::LOST, 4));
            let found = counts.iter().map(|count| (count.value, count.id, count.lost));
            assert!(found.eq(values.into_iter().map(|value| (value, id, lost))));
        }
    }
}

fn sample<'a>(record: &'a Record, streams: &Streams) -> Sample<'a> {
    match record.body(streams) {
        Ok(Body::Sample(sample)) => sample,
        other => panic!("not a sample: {other:?}"),
    }
}

proptest! {
    #[test]
    fn any_mix_of_sample_types_is_read_back(
        attrs in vec(attrs(), 1..5),
        samples in vec((any::<u8>(), shapes()), 1..8),
        order in orders(),
    ) {
        let mut streams = Streams::with_order(order);
        let events = Vec::from_iter(attrs.iter().zip(100..).map(|(attr, id)| {
            (streams.add(attr.clone(), [id + 50, id]), attr, id)
        }));
        let event = |pick: u8| events[usize::from(pick) % events.len()];
        let chunk = samples.iter().flat_map(|&(pick, shape)| {
            let (_, attr, id) = event(pick);
            shape.write(attr, id, order).record(9, 0)
        });
        let records: Vec<_> = streams.records(chunk.collect()).map(Result::unwrap).collect();
        assert_eq!(records.len(), samples.len());
        for (record, &(pick, shape)) in records.iter().zip(&samples) {
            let (stream, attr, id) = event(pick);
            let sample = sample(record, &streams);
            assert_eq!(record.stream(), stream);
            assert_eq!((record.time(), record.pid()), (sample.origin.time, sample.origin.pid));
            shape.check(attr, id, &sample);
        }
    }

    #[test]
    fn any_mix_of_sample_types_passes_through_a_file(
        attrs in vec(attrs(), 1..5),
        shapes in vec(shapes(), 1..8),
    ) {
        let mut streams = Streams::default();
        for (attr, id) in attrs.iter().zip(100..).chain([(&Attr::synthetic(), SYNTHETIC_ID)]) {
            streams.add(attr.clone(), [id]);
        }
        let samples = || attrs.iter().zip(100..).cycle().zip(&shapes);
        let mut file = std::io::Cursor::new(Vec::new());
        let mut writer = Writer::new(&mut file, &streams).unwrap();
        for ((attr, id), shape) in samples() {
            let record = streams.records(shape.write(attr, id, Little).record(9, 0)).next();
            writer.write(&record.unwrap().unwrap().without_unused_stack(&streams).unwrap()).unwrap();
        }
        writer.finish(&Features::default()).unwrap();

        file.set_position(0);
        let mut reader = Reader::new(file).unwrap();
        for ((attr, id), shape) in samples() {
            let record = reader.next().unwrap().unwrap();
            let sample = sample(&record, reader.streams());
            shape.check(attr, id, &sample);
            let used = sample.stack_user.map_or(0, <[u8]>::len) as u64;
            assert_eq!(sample.stack_user_size, used.next_multiple_of(8));
        }
        assert!(reader.next().is_none());
    }

    #[test]
    fn plain_sample_is_read_as_any_other(mut attr in attrs(), shape in shapes(), order in orders()) {
        attr.sample_type &= S::TRAILER | S::IP | S::ADDR | S::PERIOD;
        attr.sample_type |= S::TID | S::RAW;
        let bytes = shape.write(&attr, 7, order).record(9, 0);
        let (streams, record) = parse(attr, order, bytes);
        let sample = sample(&record, &streams);
        assert_eq!(record.plain_sample(&streams), sample.origin.tid.zip(sample.raw));
    }

    #[test]
    fn sample_that_lacks_its_last_bytes_is_an_error(attr in attrs(), shape in shapes(), cut in 1..200usize) {
        let mut layout = shape.write(&attr, 1, Little);
        layout.body.truncate(layout.body.len().saturating_sub(cut));
        let mut streams = Streams::with_order(Little);
        streams.add(attr, [1]);
        let record = streams.records(layout.record(9, 0)).next().unwrap();
        assert_eq!(record.and_then(|record| record.body(&streams).map(drop)), Err(Error::Short));
    }
}

#[test]
fn fields_after_absent_registers_still_parse() {
    let attr = Attr::bpf_output(Some(64));
    let attr = Attr { sample_type: attr.sample_type | S::DATA_SRC, ..attr };
    let mut layout = Layout::new(Little);
    layout.words(&[1, 0xffff]).pair(0, 0).words(&[5, 0, 0]).pair(4, 0).words(&[0, 0, 0xda7a]);
    let (streams, record) = parse(attr, Little, layout.record(9, 0));
    let sample = sample(&record, &streams);
    let regs = sample.regs_user.unwrap();
    assert_eq!((regs.abi, regs.get(0)), (RegsAbi::None, None));
    assert_eq!((sample.stack_user, sample.data_src), (Some(&[][..]), Some(0xda7a)));
    assert_eq!(
        (sample.origin.tid, record.pid(), record.time()),
        (Some(Tid(0)), Some(Pid(0)), Some(Time(5)))
    );
}

#[test]
fn registers_of_a_32_bit_task_are_found_by_number() {
    let attr =
        Attr { sample_type: S::REGS_USER, sample_regs_user: 0b1_1000_0010, ..Attr::default() };
    let (streams, record) = parse(attr, Big, Layout::new(Big).words(&[1, 11, 77, 88]).record(9, 0));
    let regs = sample(&record, &streams).regs_user.unwrap();
    assert_eq!(regs.abi, RegsAbi::Bits32);
    assert_eq!(
        [0, 1, 7, 8, 64].map(|number| regs.get(number)),
        [None, Some(11), Some(77), Some(88), None]
    );
}

#[test]
fn branch_flags_are_read_in_either_byte_order() {
    let expected = Branch {
        from: 1,
        to: 2,
        mispredicted: true,
        abort: true,
        cycles: 0x1234,
        kind: 1,
        speculation: 2,
        new_kind: 3,
        privilege: 1,
        ..Branch::default()
    };
    let little = 1 | 1 << 3 | 0x1234 << 4 | 1 << 20 | 2 << 24 | 3 << 26 | 1 << 30;
    let big = 1 << 63 | 1 << 60 | 0x1234 << 44 | 1 << 40 | 2 << 38 | 3 << 34 | 1 << 31;
    for (order, flags) in [(Little, little), (Big, big)] {
        let attr = Attr { sample_type: S::BRANCH_STACK, ..Attr::default() };
        let (streams, record) =
            parse(attr, order, Layout::new(order).words(&[1, 1, 2, flags]).record(9, 0));
        assert!(sample(&record, &streams).branches.unwrap().iter().eq([expected]));
    }
}

#[test]
fn layouts_that_cannot_be_trusted_are_refused() {
    for (sample_type, words, error) in [
        (S::STACK_USER, &[8, 0, 9][..], Error::BadStack { size: 8, used: 9 }),
        (S::REGS_USER, &[6], Error::UnknownLayout { what: "register ABI", bits: 6 }),
        (
            S::from_bits_retain(1 << 40),
            &[],
            Error::UnknownLayout { what: "sample fields", bits: 1 << 40 },
        ),
        (S::CALLCHAIN, &[1 << 61], Error::Short),
    ] {
        let bytes = Layout::new(Little).words(words).record(9, 0);
        let (streams, record) = parse(Attr { sample_type, ..Attr::default() }, Little, bytes);
        assert_eq!(record.body(&streams), Err(error));
    }
}
