//! What needs hardware, against a fabricated sysfs, kernel and AUX area.

use std::fs::File;
use std::io::{self, Cursor};
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use perf_event_open_sys::bindings::{self as abi, perf_event_mmap_page as Page};
use proptest::prelude::*;
use rustix::param::page_size;

use super::auxtrace::{Area, RING_BYTES};
use super::open::first_accepted;
use super::testing::{Pmu, machine, resolve};
use super::*;
use crate::format::perf::file::{Features, Reader, Writer};
use crate::format::perf::tests::Layout;
use crate::format::perf::{Attr, AttrFlags, BranchKind, SampleType, Streams};

fn attr(text: &str) -> Attr {
    resolve(text, &machine().1).unwrap().attr
}

#[test]
fn each_kind_of_event_has_its_numbers() {
    for (text, kind, config, config1) in [
        ("cs", 1, 3, 0),
        ("branch-misses:u", 0, 5, 0),
        ("dTLB-store-misses", 3, 0x1_01_03, 0),
        ("r1a8", 4, 0x1a8, 0),
        ("mem:0x1000:w", 5, 0, 0x1000),
        ("cpu/event=0x3c2,umask=1,inv/", 4, 0x3_0080_01c2, 0),
        ("cpu/config=7,config1=8/", 4, 7, 8),
        ("cpu/mem-loads,ldlat=30/", 4, 0x1cd, 30),
        ("mem-loads:pp", 4, 0x1cd, 3),
        ("arm_spe/load_filter/", 8, 1 << 33 | 1, 0),
        ("intel_pt/branch=1,tsc=0/", 9, 1 << 13 | 1, 0),
        ("intel_pt/branch=0/", 9, 1 << 10 | 1, 0),
        ("by-core/umask=2/", 4, 0x201, 0),
        ("cpu/umask=2,by-core/", 4, 0x201, 0),
    ] {
        let attr = attr(text);
        assert_eq!((attr.kind, attr.config, attr.config1), (kind, config, config1), "{text}");
    }
}

#[test]
fn a_pmu_covers_the_cpus_that_it_lists() {
    let (_devices, pmus) = machine();
    let cpu = pmus.iter().find(|pmu| pmu.name == "cpu").unwrap();
    assert_eq!(Vec::from_iter((0..6).filter(|&number| cpu.covers(number))), [0, 1, 4]);
}

#[test]
fn terms_give_each_event_a_sample_type_of_its_own() {
    use SampleType as S;
    for (text, fields, rate, is_frequency) in [
        ("cycles", S::PERIOD, 999, true),
        ("page-faults", S::PERIOD | S::ADDR, 1, false),
        ("cs/period=5,regs/", S::REGS_USER, 5, false),
        ("cycles/period=9,stack=fp,branch=ret/", S::CALLCHAIN | S::BRANCH_STACK, 9, false),
        ("cs/period=2,stack=dwarf/", S::CALLCHAIN | S::REGS_USER | S::STACK_USER, 2, false),
        ("arm_spe_0//", S::empty(), 4096, false),
    ] {
        let attr = attr(text);
        assert_eq!(attr.sample_type, Attr::sampled().sample_type | fields, "{text}");
        assert_eq!(
            (attr.sample_period, attr.flags.contains(AttrFlags::FREQ)),
            (rate, is_frequency)
        );
    }
    let flags = attr("cycles/freq=9/upp").flags;
    assert!(flags.contains(AttrFlags::EXCLUDE_KERNEL | AttrFlags::PRECISE_IP_2));
    assert!(!flags.intersects(AttrFlags::EXCLUDE_USER | AttrFlags::PRECISE_IP_1));
}

#[test]
fn nonsense_is_refused_with_the_remedy() {
    let (_devices, pmus) = machine();
    for (text, remedy) in [
        ("cycles,cs", "to each --event"),
        ("cycles/freq=9", "cycles/freq=9/"),
        ("cycles/freq=0/", "above 0"),
        ("cycles/freq=1,period=1/", "either freq or period"),
        ("cycles/umask=1/", "it takes freq"),
        ("cycles/stack=dwarf,stack-size=64K/", "at most 60K"),
        ("cycles:z", "u, k"),
        ("cpu/umask=256/", "8 bits"),
        ("cpu/umaks=1/", "did you mean umask?"),
        ("mem-load", "did you mean mem-loads?"),
        ("mem-loads.per-pkg", "no event or PMU"),
        ("by-core", "give umask="),
        ("cpu/by-core/", "give umask="),
        ("arm_spe/freq=99/", "give period="),
        ("intel_pt/stack=fp/", "has no samples"),
    ] {
        let error = resolve(text, &pmus).unwrap_err();
        assert!(error.contains(remedy), "{text}: {error}");
    }
}

/// What comes of a request on a PMU that refuses these bits of `branch_sample_type`.
fn negotiated(kind: &str, refused: u64) -> io::Result<(u64, Option<BranchKind>)> {
    let request = resolve(&format!("cycles/branch={kind}/"), &[]).unwrap();
    let accepted = first_accepted(&request, |attr| match attr.branch_sample_type & refused {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP)),
    });
    accepted.map(|(attr, software)| (attr.branch_sample_type, software))
}

#[test]
fn refused_branch_filter_falls_back_to_any_and_software() {
    let [any, cond, types] = [1 << 3, 1 << 10, 1 << 16];
    for (kind, bit) in [("any", 3), ("call", 4), ("ret", 5), ("ind_call", 6), ("cond", 10)] {
        assert_eq!(negotiated(kind, 0).unwrap(), (1 << bit | types, None));
    }
    assert_eq!(negotiated("cond", types).unwrap(), (cond, None));
    assert_eq!(negotiated("cond", cond).unwrap(), (any | types, Some(BranchKind::Cond)));
    assert_eq!(negotiated("cond", cond | types).unwrap(), (any, Some(BranchKind::Cond)));

    let error = negotiated("cond", u64::MAX).unwrap_err();
    let request = resolve("cycles/branch=cond/", &[]).unwrap();
    assert!(refusal::explain(&request, &error).to_string().contains("records no branch stacks"));
}

fn info(text: &str, cpus: &[u32], pmus: &[Pmu]) -> Vec<u8> {
    let Request { tracer, pmu, attr, .. } = resolve(text, pmus).unwrap();
    tracer.unwrap().describe(&pmu.unwrap(), &attr, cpus, None)
}

#[test]
fn each_hardware_trace_is_described_to_its_decoder() {
    let (_devices, pmus) = machine();
    let expect = |text, kind, words: &[u64]| {
        let expected = Layout::default().pair(kind, 0).words(words).record(70, 2);
        let clock = Layout::default().words(&[0, 1, 0, 0, u64::MAX, 0]).record(79, 2);
        assert_eq!(info(text, &[3], &pmus), [clock, expected].concat(), "{text}");
    };
    expect("arm_spe//", 4, &[8, 1]);
    expect("intel_pt//", 1, &[9, 0, 1, 0, 0, 1 << 10, 1 << 11, 2, 0, 1, 0, 0, 176, 2, 0, 0, 0]);
    let unit = [0x4040_4040_4040_4040, 3, 7, 1 << 11, 0x16, 0x2800_0ea1, 0, 0, 0, 0];
    expect("cs_etm//", 3, &[&[1, 10 << 32 | 1, 0], &unit[..]].concat());
}

const AREA_BYTES: usize = 64 << 10;
const ID: u64 = 77;

/// Plays the kernel and the hardware, through the file that an [`Area`] has mapped.
struct Hardware {
    file: File,
    head: u64,
    aux_head: u64,
}

impl Hardware {
    fn start_at(aux_head: u64) -> (Self, Area) {
        let file = tempfile::tempfile().unwrap();
        file.set_len((page_size() + RING_BYTES + AREA_BYTES) as u64).unwrap();
        let area = Area::map(file.as_fd(), 3, AREA_BYTES).unwrap();
        let hardware = Self { file, head: 0, aux_head };
        hardware.set(offset_of!(Page, aux_head), aux_head);
        hardware.set(offset_of!(Page, aux_tail), aux_head);
        (hardware, area)
    }

    fn set(&self, field: usize, value: u64) {
        self.file.write_all_at(&value.to_ne_bytes(), field as u64).unwrap();
    }

    fn get(&self, field: usize) -> u64 {
        let mut word = [0; 8];
        self.file.read_exact_at(&mut word, field as u64).unwrap();
        u64::from_ne_bytes(word)
    }

    fn trace(&mut self, bytes: &[u8], flags: u64) {
        let (start, size) =
            (self.get(offset_of!(Page, aux_offset)), self.get(offset_of!(Page, aux_size)));
        for (&byte, at) in bytes.iter().zip(self.aux_head..) {
            self.file.write_all_at(&[byte], start + at % size).unwrap();
        }
        let mut layout = Layout::default();
        layout.words(&[self.aux_head, bytes.len() as u64, flags]);
        let record =
            layout.pair(5, 5).words(&[1000 + self.head, 3, ID]).record(abi::PERF_RECORD_AUX, 0);
        self.file.write_all_at(&record, page_size() as u64 + self.head).unwrap();
        self.head += record.len() as u64;
        self.aux_head += bytes.len() as u64;
        self.set(offset_of!(Page, aux_head), self.aux_head);
        self.set(offset_of!(Page, data_head), self.head);
    }
}

fn streams_of(text: &str) -> Streams {
    let mut streams = Streams::default();
    streams.add(attr(text), [ID]);
    streams
}

#[test]
fn trace_across_the_areas_end_comes_out_whole_and_once_before_its_record() {
    let start = 3 * AREA_BYTES as u64 - 4;
    let ((mut hardware, mut area), streams) = (Hardware::start_at(start), streams_of("arm_spe//"));
    hardware.trace(b"over the end.", 0);
    let mut sent = Vec::new();
    assert!(!area.drain(1, &streams, |bytes| sent.push(bytes)));
    let [piece, records] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!(piece[8..24], Layout::default().words(&[16, start]).body);
    assert_eq!(piece[32..48], Layout::default().pair(1, u32::MAX).pair(3, 0).body);
    assert_eq!(&piece[48..], b"over the end.\0\0\0");
    assert_eq!(records.len() as u64, hardware.head);
    assert_eq!(hardware.get(offset_of!(Page, aux_tail)), start + 13);
    area.drain(1, &streams, |bytes| assert_eq!(bytes, b""));
}

#[test]
fn only_truncation_asks_for_the_event_to_be_started_again() {
    let ((mut hardware, mut area), streams) = (Hardware::start_at(0), streams_of("cs_etm//"));
    for (flags, is_stopped) in [(0b1110, false), (0b0001, true), (0x0100, false)] {
        hardware.trace(b"packets.", flags);
        assert_eq!(area.drain(0, &streams, drop), is_stopped, "{flags:#x}");
    }
}

#[test]
fn hardware_trace_reaches_the_recording_and_the_records_around_it_still_read() {
    /// An instruction's address, "retired", and a time stamp.
    const SPE_RECORD: &[u8] = b"\xb0\x78\x56\x34\x12\0\0\0\x80\x42\x02\x71\x01\0\0\0\0\0\0\0";
    let ((mut hardware, mut area), streams) = (Hardware::start_at(0), streams_of("arm_spe//"));
    let mut chunks = vec![info("arm_spe//", &[3], &machine().1)];
    for _ in 0..2 {
        hardware.trace(SPE_RECORD, 0);
        area.drain(0, &streams, |bytes| chunks.push(bytes));
    }
    let mut file = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut file, &streams).unwrap();
    for record in streams.records(chunks.concat().into()) {
        writer.write(&record.unwrap()).unwrap();
    }
    writer.finish(&Features::default()).unwrap();
    assert_eq!(memchr::memmem::find_iter(file.get_ref(), SPE_RECORD).count(), 2);
    file.set_position(0);
    let kinds = Reader::new(file).unwrap().map(|record| record.unwrap().kind());
    assert_eq!(Vec::from_iter(kinds), [abi::PERF_RECORD_AUX; 2]);
}

proptest! {
    #[test]
    fn any_spec_is_parsed_or_refused_with_a_reason(text in "(mem:|cs|r|0x|cpu|[:/,=18uw]|len|freq){0,9}") {
        match text.parse::<Spec>() {
            Ok(spec) => assert!(!spec.name.is_empty()),
            Err(reason) => assert!(!reason.is_empty()),
        }
    }
}
