//! Fabricated samples of a fabricated program, from their bytes to their lines.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use bytes::Bytes;
use perf_event_open_sys::bindings as abi;
use serde_json::json;

use super::*;
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{Note, Sampling};
use crate::format::perf::BranchKind;
use crate::format::perf::tests::Layout;
use crate::format::perf::{Attr, FileId, Mmap, SampleType, Streams, encode};
use crate::output::branches::HotBranches;
use crate::trace::{Event, Observer, Options, Trace};

const ID: u64 = 9;
const BASE: u64 = 0x40_0000;
/// The program's code, after its header: `jne`, `call rax`, `ret`.
const CODE: &[u8] = b"\x75\x02\xff\xd0\xc3";
const JNE: u64 = BASE + 64;
const CALL: u64 = JNE + 2;
const RET: u64 = JNE + 4;
const UNMAPPED: u64 = 0x7000_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const MISPREDICTED: u64 = 1;
const PREDICTED: u64 = 2;
const TYPED_COND: u64 = 1 << 20;

struct Views {
    text: Vec<u8>,
    json: Vec<u8>,
    hot: HotBranches,
    warnings: Vec<String>,
}

impl Observer for Views {
    fn observe(&mut self, event: &Event<'_>) -> Result<()> {
        if let Event::Sample(sample) = event {
            write_text(sample, &mut self.text)?;
            write_json(sample, Time(0), &mut self.json);
            self.hot.count(sample);
        } else if let Event::Warning(text) = event {
            self.warnings.push(text.to_string());
        }
        Ok(())
    }
}

/// Shows one sample, in which `fields` follow the CPU.
fn show(attr: Attr, filter: Option<BranchKind>, fields: &[u64]) -> Views {
    let mut elf = Layout::default();
    elf.bytes(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x3e\0\x01\0\0\0").bytes(&[0; 40]);
    let program = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&program, &elf.bytes(CODE).body).unwrap();

    let mut streams = Streams::default();
    streams.add(attr, [ID]);
    streams.add(Attr::synthetic(), [encode::SYNTHETIC_ID]);
    let mapping = Mmap {
        pid: Pid(5),
        tid: Tid(5),
        start: BASE,
        len: 4096,
        offset: 0,
        file: FileId::Unknown,
        prot: libc::PROT_EXEC as u32,
        flags: 0,
        path: program.path().as_os_str().as_bytes(),
    };
    let note = Note::Sampling(Sampling { id: ID, branches: filter, registers: true });
    let mut sample = Layout::default();
    sample.words(&[ID, JNE]).pair(5, 6).words(&[3, 1]).words(fields);
    let records: [Bytes; 3] = [
        encode::raw_sample(
            encode::SYNTHETIC_ID,
            Pid(0),
            Tid(0),
            Time(1),
            &note.to_payload(Time(1)),
        ),
        encode::mmap2(encode::SYNTHETIC_ID, Time(2), &mapping),
        sample.record(abi::PERF_RECORD_SAMPLE, abi::PERF_RECORD_MISC_USER as u16),
    ];
    let hot = HotBranches::new(BranchKind::Cond, false);
    let mut views = Views { warnings: Vec::new(), text: Vec::new(), json: Vec::new(), hot };
    let mut trace = Trace::new(&streams, Options::default());
    for record in streams.records(records.concat().into()) {
        trace.push(record.unwrap(), &mut views).unwrap();
    }
    trace.finish(&mut views).unwrap();
    views
}

fn with(fields: SampleType) -> Attr {
    Attr { sample_type: Attr::sampled().sample_type | fields, ..Attr::sampled() }
}

fn show_branches(sampled: BranchKind, filter: Option<BranchKind>) -> Views {
    let entries = [
        [JNE, RET, MISPREDICTED],
        [CALL, JNE, PREDICTED],
        [JNE, RET, PREDICTED],
        [RET, CALL, PREDICTED],
        [JNE, RET, PREDICTED],
        [JNE, RET, PREDICTED],
        [UNMAPPED, JNE, TYPED_COND],
        [UNMAPPED, RET, PREDICTED],
        [JNE, KERNEL, PREDICTED],
        [0, 0, 0],
    ];
    let attr = Attr { branch_sample_type: sampled.filter(), ..with(SampleType::BRANCH_STACK) };
    show(attr, filter, &[&[entries.len() as u64], entries.as_flattened()].concat())
}

fn lines(json: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(json).into_iter().map(Result::unwrap).collect()
}

fn ranking(views: &Views) -> Vec<Value> {
    let mut json = Vec::new();
    views.hot.write_json(&mut json);
    lines(&json)
}

#[test]
fn a_branch_is_classified_by_its_type_or_else_its_instruction() {
    let sample = &lines(&show_branches(BranchKind::Any, None).json)[0];
    let kinds = sample["branches"].as_array().unwrap().iter().map(|branch| &branch["kind"]);
    assert_eq!(
        Value::from_iter(kinds.cloned()),
        json!(["cond", "ind_call", "cond", "ret", "cond", "cond", "cond", null, "other"])
    );
    assert_eq!(
        sample["branches"][0],
        json!({"from": "0x400040", "to": "0x400044", "kind": "cond", "mispredicted": true})
    );
}

#[test]
fn filter_in_software_keeps_one_kind_and_counts_the_unknown() {
    let views = show_branches(BranchKind::Any, Some(BranchKind::Cond));
    let sample = &lines(&views.json)[0];
    assert_eq!(sample["branches"].as_array().unwrap().len(), 5);
    assert_eq!(sample["unknown_branches"], 1);
    assert_eq!(ranking(&views).last().unwrap()["unknown"], 1);
    let text = String::from_utf8(views.text).unwrap();
    assert!(text.contains("[0x44] cond mispredicted\n"), "{text}");
    assert!(text.ends_with(" ^ ... and 1 branches of unknown kind\n"), "{text}");
}

#[test]
fn hottest_branch_comes_first_with_its_misprediction_rate() {
    let views = show_branches(BranchKind::Any, None);
    let [hottest, unjudged, total] = &ranking(&views)[..] else { panic!("not two rows") };
    assert_eq!((&hottest["from"]["address"], &hottest["count"]), (&json!("0x40"), &json!(4)));
    assert_eq!(hottest["misprediction_rate"], 0.25);
    assert_eq!(unjudged.get("misprediction_rate"), None);
    assert_eq!([&total["count"], &total["other"], &total["unknown"]], [5, 3, 1]);
    let mut text = Vec::new();
    views.hot.write_text(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains("\n        4  80.00%       25.00%  /"), "{text}");
    assert!(text.contains("of unknown kind"), "{text}");
}

#[test]
fn what_the_hardware_filtered_is_not_in_doubt() {
    let total = ranking(&show_branches(BranchKind::Cond, None)).pop().unwrap();
    assert_eq!([&total["count"], &total["unknown"]], [9, 0]);
}

#[test]
fn a_call_chain_gives_the_kernels_frames_then_the_programs() {
    let guest = abi::PERF_CONTEXT_GUEST_KERNEL;
    let chain = [7, abi::PERF_CONTEXT_KERNEL, KERNEL, guest, 1, abi::PERF_CONTEXT_USER, JNE, RET];
    let sample = &lines(&show(with(SampleType::CALLCHAIN), None, &chain).json)[0];
    let addresses = sample["stack"].as_array().unwrap().iter().map(|frame| &frame["address"]);
    assert_eq!(Value::from_iter(addresses.cloned()), json!(["0xffffffff81000000", "0x40", "0x44"]));
    assert_eq!([&sample["pid"], &sample["tid"], &sample["cpu"], &sample["period"]], [5, 6, 1, 1]);
    assert_eq!(sample["event"], "cpu-clock");
}

#[test]
fn a_deferred_call_chain_has_no_false_frame_and_is_warned_of() {
    let chain = [4, abi::PERF_CONTEXT_KERNEL, KERNEL, abi::PERF_CONTEXT_USER_DEFERRED, JNE];
    let views = show(with(SampleType::CALLCHAIN), None, &chain);
    assert_eq!(lines(&views.json)[0]["stack"].as_array().unwrap().len(), 1);
    assert!(views.warnings[0].contains("1 samples lack their user frames"));
}

#[test]
fn registers_are_named_for_the_machine_that_had_them() {
    for (mask, fields, expected) in [
        (1 << 7 | 1 << 23, &[2, 10, 11][..], json!({"sp": "0xa", "r15": "0xb"})),
        (1 << 7 | 1 << 32, &[2, 10, 11], json!({"x7": "0xa", "pc": "0xb"})),
        (1 << 7, &[0], Value::Null),
    ] {
        let attr = Attr { sample_regs_user: mask, ..with(SampleType::REGS_USER) };
        assert_eq!(lines(&show(attr, None, fields).json)[0]["registers"], expected);
    }
}
