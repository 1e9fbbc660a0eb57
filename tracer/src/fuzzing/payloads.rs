//! The input is the items of one of our samples, and goes through the tracker to the views, as it
//! would live. Its last byte also chooses the views.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use anyhow::Result;
use clap::Parser;
use tracer_ebpf::item::{Call, Header, PAYLOAD_PREFIX, kind};
use tracer_ebpf::why::{self, off_cpu, role};
use zerocopy::{FromBytes, IntoBytes};

use super::perf_data::FORMAT_1;
use super::views::{self, FLAGS};
use crate::base::ids::{Pid, Tid, Time};
use crate::cli::{Args, Config};
use crate::format::payload::{self, Note, Other};
use crate::format::perf::file::Reader;
use crate::format::perf::{Attr, Body, Record, Streams, encode};
use crate::pipeline::drive;
use crate::source::{Input, Source};
use crate::syscall::Run;
use crate::trace::script::{Script, Step, header, number, split};

pub fn run(input: &[u8]) {
    show(input).1.unwrap();
}

pub(super) fn show(input: &[u8]) -> (String, Result<()>) {
    static BEGIN: LazyLock<Vec<u8>> = LazyLock::new(|| begin().to_payload(Time(0)));
    let items = [&PAYLOAD_PREFIX, &input[..input.len().min(payload::MAX_TAIL)]].concat();
    let source = Payloads { streams: streams(), payloads: [&BEGIN, &items] };
    views::show(input.last().copied().unwrap_or(0), None, |_, stages| drive(source, stages))
}

struct Payloads<'a> {
    streams: Streams,
    payloads: [&'a [u8]; 2],
}

impl Source for Payloads<'_> {
    fn streams(&self) -> &Streams {
        &self.streams
    }

    fn play(self, mut take: impl FnMut(Input<'_>) -> Result<ControlFlow<()>>) -> Result<()> {
        for payload in self.payloads {
            let bytes = encode::raw_sample(encode::SYNTHETIC_ID, Pid(0), Tid(0), Time(0), payload);
            let _ = take(Input::Record(self.streams.records(bytes).next().unwrap()?))?;
        }
        take(Input::Mark(Time::MAX)).map(drop)
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut recording = Reader::new(std::io::Cursor::new(FORMAT_1)).unwrap();
    let records = Vec::from_iter(recording.by_ref().flatten());
    let recorded = items(&records, recording.streams());
    let scripted = Vec::from_iter(streams().records(incident().into()).flatten());
    let scripted = items(&scripted, &streams());
    let whole = [recorded.concat(), scripted.concat()];
    let chosen = |items: &Vec<u8>, choice| [&items[..], &[choice]].concat();
    let whole = (0..FLAGS.len() as u8).flat_map(|it| whole.each_ref().map(|all| chosen(all, it)));
    whole.chain(recorded).chain(scripted).collect()
}

/// All but the start of the trace, which each run has, and the vDSO, which is long.
pub(super) fn items(records: &[Record], streams: &Streams) -> Vec<Vec<u8>> {
    let raws = records.iter().filter_map(|record| match record.body(streams) {
        Ok(Body::Sample(sample)) => sample.raw,
        _ => None,
    });
    let items = raws.flat_map(payload::items).map(|(_, item)| item).filter(|item| {
        item.header.kind != payload::kind::VDSO
            && !matches!(Note::parse(item), Some(Note::Begin(_)))
    });
    items.map(|item| item.as_bytes().to_vec()).collect()
}

pub(super) fn streams() -> Streams {
    let mut streams = Streams::default();
    streams.add(Attr::synthetic(), [encode::SYNTHETIC_ID]);
    streams
}

/// Of a run that holds all that any view asks for.
fn begin() -> Note {
    let args = Args::parse_from("tracer -p 1 --why -k -yy -v -i --context 2".split(' '));
    let scope = Config::new(&args, None).unwrap().live.scope();
    Run {
        wall_clock_ns: Some(1 << 60),
        zone: None,
        scope,
        paths: None,
        excerpt: None,
        lacks_operations: false,
        skipped_ns: 0,
    }
    .to_note()
}

/// The records of a run under `--why`, with each kind of evidence.
pub(super) fn incident() -> Vec<u8> {
    const MUTEX: [u64; 3] = [0x5000, 128, 2];
    let other = Other { since: 1_000_000_000, pid: 200, comm: b"peer".into() };
    let step = |tid, name, args: &[u64]| Step::new(tid, (1000, 1200), name, args, 1);
    let mut script = Script::with_threads(&[100, 101, 102, 103]);
    script
        .note(0, 0, &begin())
        .note(0, 0, &Note::Census)
        .stack(100, 1000, "ask")
        .note(100, 1100, &Note::Peer(other.clone()))
        .call(Step::new(100, (900, 901), "getpid", &[], 100).flags(Call::CONTEXT))
        .call(step(100, "read", &[3, 0x1000, 9]).on_socket(role::CLIENT, 999, 0))
        .wake(101, (1000, 1199), Some(102), "futex_wake")
        .call(step(101, "futex", &MUTEX).memory(0x5000, [2u32, 0, 102].as_bytes()))
        .gap(102, (1000, 1200), split(off_cpu::SLEEPING, 20))
        .note(103, 1100, &Note::LockHolder(other))
        .call(step(103, "flock", &[3, 2]).on_file("lock").pending().flags(Call::STUCK))
        .call(Step::new(102, (1200, 1300), "write", &[3], 9).on_pipe(5, 0))
        .call(
            Step::new(102, (1300, 1301), "fsync", &[3], 0).flags(Call::UNSELECTED | Call::SAMPLED),
        )
        .item(&totals(0, 1 << 30), &[])
        .item(&totals(why::Totals::SHORT, 1 << 30), &[])
        .note(0, 1300, &Note::Warning("a warning".into()))
        .mark(1400);
    script.records
}

/// Of `fsync` in process 100, with each sum at `value`.
pub(super) fn totals(flags: u32, value: u64) -> why::Totals {
    let header = Header { flags, ..header(kind::TOTALS, 100, 1350) };
    let key = why::TotalKey { pid: 100, number: number("fsync"), ..Default::default() };
    let total = why::Total::read_from_prefix([value; 16].as_bytes()).unwrap().0;
    why::Totals { header, key, total }
}
