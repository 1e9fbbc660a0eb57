//! The other source: a perf.data file goes in, and its records come out.
//!
//! A recording of ours holds the live source's records in their order, and they take the same path.
//! In another tool's file, [`Translator`] first makes calls out of `raw_syscalls` events. Memory does
//! not grow with the file.

mod ahead;
mod input;
mod progress;
mod tracepoints;
mod translator;

use std::fs::Metadata;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use input::Bytestream;
use progress::Progress;
use rustc_hash::FxHashMap;
use tracepoints::Tracepoints;
use tracer_ebpf::item::{FORMAT_VERSION, PAYLOAD_PREFIX};
use translator::Translator;

use crate::base::ids::Time;
use crate::format::payload::{self, Note};
use crate::format::perf::file::{Problem, ReadError, Reader};
use crate::format::perf::{Body, Record, SampleType, Streams};
use crate::source::{Input, Source};
use crate::syscall::Run;

/// How much is read in search of the start of the trace.
const MAX_PROLOGUE_BYTES: usize = 64 << 20;
/// Marks are far closer than this, unless the file is damaged.
const MAX_UNMARKED_BYTES: usize = 256 << 20;

/// Who wrote a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Tracer,
    Other,
}

pub struct Recording {
    /// For messages.
    name: String,
    reader: Reader<Bytestream>,
    /// Of a regular file.
    status: Option<Metadata>,
    /// What was read in search of the start.
    prologue: Vec<Result<Record, ReadError>>,
    pub maker: Maker,
    pub run: Run,
    pub start: Time,
    /// Another tool's records are wanted as they are, and not as calls.
    pub is_verbatim: bool,
    pub shows_progress: bool,
}

impl Recording {
    /// Reads up to the start of the trace. `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { format!("{path:?}") };
        Self::start(path, name.clone()).with_context(|| format!("cannot replay {name}"))
    }

    fn start(path: &Path, name: String) -> Result<Self> {
        let input = Bytestream::open(path)?;
        let status = input.status();
        let mut reader = Reader::new(input)?;
        let maker = if reader.is_ours() { Maker::Tracer } else { Maker::Other };
        let (mut prologue, mut bytes, mut start, mut run) = (Vec::new(), 0, Time(0), None);
        while run.is_none()
            && start == Time(0)
            && bytes < MAX_PROLOGUE_BYTES
            && let Some(next) = reader.next()
        {
            match (&next, maker) {
                (Ok(record), Maker::Tracer) => {
                    if let Some((time, begun)) = beginning(record, reader.streams())? {
                        (start, run) = (time, Some(begun));
                    }
                }
                // perf gives the time 0 to what it says of the state at its start.
                (Ok(record), Maker::Other) => start = record.time().unwrap_or_default(),
                (Err(_), _) => {}
            }
            bytes += size_of::<Record>() + next.as_ref().map_or(0, |record| record.bytes().len());
            prologue.push(next);
        }
        let run = match (maker, run) {
            (Maker::Tracer, Some(run)) => run,
            (Maker::Tracer, None) => match prologue.pop() {
                Some(Err(error)) => bail!(error),
                _ => bail!("at offset {}: the start of the trace is missing", reader.offset()),
            },
            (Maker::Other, _) => {
                let tracepoints = Tracepoints::find(reader.streams(), reader.features());
                translator::describe(&tracepoints, reader.features().wall_clock, start)
            }
        };
        Ok(Self {
            name,
            reader,
            status,
            prologue,
            maker,
            run,
            start,
            is_verbatim: false,
            shows_progress: false,
        })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |status: &Metadata| (status.dev(), status.ino());
        path.metadata()
            .is_ok_and(|there| self.status.as_ref().map(identity) == Some(identity(&there)))
    }

    /// Whether the samples of some event have stacks. Those of the tracer's own calls do not count.
    pub fn has_sampled_stacks(&self) -> bool {
        let streams = self.reader.streams();
        let mut sampled =
            streams.iter().map(|it| streams.attr(it)).filter(|it| !it.is_bpf_output());
        sampled
            .any(|attr| attr.sample_type.intersects(SampleType::CALLCHAIN | SampleType::STACK_USER))
    }

    /// By path, for the mappings of another tool's file, which may have none of their own.
    pub fn build_ids(&self) -> FxHashMap<Vec<u8>, Vec<u8>> {
        if self.maker == Maker::Tracer {
            return FxHashMap::default();
        }
        let files = self.reader.features().build_ids.iter();
        files.map(|file| (file.path.clone(), file.id.clone())).collect()
    }
}

impl Source for Recording {
    fn streams(&self) -> &Streams {
        self.reader.streams()
    }

    fn play(self, mut take: impl FnMut(Input<'_>) -> Result<ControlFlow<()>>) -> Result<()> {
        let streams = self.reader.streams().clone();
        let is_foreign = self.maker == Maker::Other;
        let is_interpreted = !(is_foreign && self.is_verbatim);
        let mut translator = (is_foreign && is_interpreted).then(|| {
            let tracepoints = Tracepoints::find(&streams, self.reader.features());
            Translator::new(tracepoints, &streams, &self.run, self.start)
        });
        let progress = Progress::new(self.status.as_ref().map(Metadata::len), self.shows_progress);
        let mut checkpoints = Checkpoints::default();
        let mut failure = None;
        let mut out_of_order = 0;
        'batches: for batch in ahead::read(self.prologue, self.reader)? {
            progress.advance(batch.offset);
            for record in batch.records {
                if !is_interpreted || record.stream().index() >= streams.iter().len() {
                    let _ = take(Input::Uninterpreted(&record, &batch.streams))?;
                    if is_interpreted {
                        let problem = Problem::Damaged("the order of events and their records");
                        failure = Some(ReadError { offset: batch.offset, problem });
                        break 'batches;
                    }
                    continue;
                }
                if let Some(time) = checkpoints.before(&record) {
                    let _ = take(Input::Mark(time))?;
                }
                let flow = match &mut translator {
                    Some(translator) => give(translator.translate(record)?, &mut take)?,
                    None => take(Input::Record(record))?,
                };
                if flow.is_break() {
                    break 'batches;
                }
            }
            failure = batch.error;
            out_of_order = batch.out_of_order;
        }
        drop(progress);
        let mut ending = Vec::new();
        if is_interpreted {
            match translator {
                Some(translator) => ending.extend(translator.finish()),
                None if failure.is_some() => ending.push(Input::BreakOff),
                None => {}
            }
            ending.extend(
                warnings(&self.name, out_of_order, &mut failure).into_iter().map(Input::Warning),
            );
        }
        if let Some(error) = failure {
            let error = anyhow::Error::new(error);
            ending.push(Input::Damage(
                error.context(format!("cannot replay the rest of {}", self.name)),
            ));
        }
        give(ending, &mut take).map(drop)
    }
}

/// Gives all of `inputs`, and breaks if one of them did.
fn give<'a>(
    inputs: impl IntoIterator<Item = Input<'a>>,
    take: &mut impl FnMut(Input<'_>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let mut flow = ControlFlow::Continue(());
    for input in inputs {
        if take(input)?.is_break() {
            flow = ControlFlow::Break(());
        }
    }
    Ok(flow)
}

/// A file that was never finished is worth only a warning, which then takes the failure's place.
fn warnings(name: &str, out_of_order: u64, failure: &mut Option<ReadError>) -> Vec<String> {
    let mut warnings = Vec::new();
    if out_of_order != 0 {
        warnings
            .push(format!("{out_of_order} records are out of order in the file, and shown late"));
    }
    if let Some(error) = failure.take_if(|error| matches!(error.problem, Problem::Unfinished)) {
        warnings.push(format!("{name} {error}"));
    }
    warnings
}

/// Stands in for the marks that a damaged file lacks, so that what waits for one stays bounded.
#[derive(Default)]
struct Checkpoints {
    bytes: usize,
    last: Time,
}

impl Checkpoints {
    fn before(&mut self, record: &Record) -> Option<Time> {
        self.bytes += record.bytes().len();
        if self.bytes <= MAX_UNMARKED_BYTES {
            return None;
        }
        let mark = self.last;
        self.bytes = 0;
        self.last = record.time().unwrap_or(mark);
        Some(mark)
    }
}

/// The start of the trace, if this record of ours has it.
fn beginning(record: &Record, streams: &Streams) -> Result<Option<(Time, Run)>> {
    let Body::Sample(sample) = record.body(streams)? else { return Ok(None) };
    let raw = sample.raw.unwrap_or_default();
    if let Some([version, ..]) = raw.strip_prefix(&PAYLOAD_PREFIX[..3]) {
        ensure!(
            *version == FORMAT_VERSION,
            "the recording has format {version}, and this tracer reads format {FORMAT_VERSION}: \
             use a later one"
        );
    }
    let mut notes = payload::items(raw).filter(|(_, item)| item.header.kind == payload::kind::NOTE);
    Ok(notes.find_map(|(_, item)| Some((item.time(), Run::from_note(&Note::parse(&item)?)?))))
}
