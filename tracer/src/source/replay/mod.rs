//! The other source: a perf.data file goes in, and the events of a trace come out.
//!
//! A recording of ours holds the live source's records in their order, and they take the same path.
//! In another tool's file, [`Translator`] first makes calls out of `raw_syscalls` events. Memory does
//! not grow with the file.

mod ahead;
mod input;
mod progress;
#[cfg(test)]
mod tests;
mod tracepoints;
mod translator;

use std::fs::Metadata;
use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use input::Input;
use progress::Progress;
use tracepoints::Tracepoints;
use tracer_ebpf::item::{FORMAT_VERSION, PAYLOAD_PREFIX};
use translator::Translator;

use crate::base::ids::Time;
use crate::format::payload::{self, Note};
use crate::format::perf::file::{Problem, ReadError, Reader};
use crate::format::perf::{Body, Record, Streams};
use crate::syscall::Run;
use crate::trace::{self, Audience, Event, Observer, Trace};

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
    reader: Reader<Input>,
    /// Of a regular file.
    status: Option<Metadata>,
    /// What was read in search of the start.
    prologue: Vec<Result<Record, ReadError>>,
    pub maker: Maker,
    pub run: Run,
    pub start: Time,
}

impl Recording {
    /// Reads up to the start of the trace. `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { format!("{path:?}") };
        Self::start(path, name.clone()).with_context(|| format!("cannot replay {name}"))
    }

    fn start(path: &Path, name: String) -> Result<Self> {
        let input = Input::open(path)?;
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
        Ok(Self { name, reader, status, prologue, maker, run, start })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |status: &Metadata| (status.dev(), status.ino());
        path.metadata()
            .is_ok_and(|there| self.status.as_ref().map(identity) == Some(identity(&there)))
    }

    /// Shows all that is sound. An error about the file comes after that.
    pub fn play(self, mut options: trace::Options, mut output: impl Audience) -> Result<()> {
        let streams = self.reader.streams().clone();
        let features = self.reader.features();
        if self.maker == Maker::Other {
            let files = features.build_ids.iter();
            options.build_ids = files.map(|file| (file.path.clone(), file.id.clone())).collect();
        }
        let mut trace = Trace::new(&streams, options);
        let mut translator = (self.maker == Maker::Other).then(|| {
            Translator::new(Tracepoints::find(&streams, features), &streams, &self.run, self.start)
        });
        let is_interpreted = self.maker == Maker::Tracer || !output.is_dump();
        let has_bar = std::io::stderr().is_terminal() && !output.is_on_screen();
        let progress = Progress::new(self.status.as_ref().map(Metadata::len), has_bar);
        let (mut unmarked, mut checkpoint) = (0, Time(0));
        let (mut failure, mut out_of_order) = (None, 0);
        'batches: for batch in ahead::read(self.prologue, self.reader)? {
            progress.advance(batch.offset);
            for record in batch.records {
                output.record(&record, &batch.streams)?;
                if !is_interpreted {
                    continue;
                }
                if record.stream().index() >= streams.iter().len() {
                    let problem = Problem::Damaged("the order of events and their records");
                    failure = Some(ReadError { offset: batch.offset, problem });
                    break 'batches;
                }
                unmarked += record.bytes().len();
                if unmarked > MAX_UNMARKED_BYTES {
                    trace.release(checkpoint, &mut output)?;
                    (unmarked, checkpoint) = (0, record.time().unwrap_or(checkpoint));
                }
                match &mut translator {
                    Some(translator) => translator.push(record, &mut trace, &mut output)?,
                    None => trace.push(record, &mut output)?,
                }
                if trace.is_over() {
                    break 'batches;
                }
            }
            (failure, out_of_order) = (batch.error, batch.out_of_order);
        }
        drop(progress);
        if is_interpreted {
            let is_whole = failure.is_none();
            let late =
                format!("{out_of_order} records are out of order in the file, and shown late");
            let unfinished = failure.take_if(|error| matches!(error.problem, Problem::Unfinished));
            let unfinished = unfinished.map(|error| format!("{} {error}", self.name));
            let warnings = (out_of_order != 0).then_some(late).into_iter().chain(unfinished);
            end(trace, translator, is_whole, warnings.collect(), &mut output)?;
        }
        output.close()?;
        failure.map_or(Ok(()), Err).context(format!("cannot replay the rest of {}", self.name))
    }
}

fn end(
    mut trace: Trace<'_>,
    translator: Option<Translator<'_>>,
    is_whole: bool,
    mut warnings: Vec<String>,
    output: &mut impl Observer,
) -> Result<()> {
    let knows_its_end = is_whole && translator.is_none();
    if let Some(translator) = translator {
        warnings.extend(translator.finish(&mut trace, output)?);
    }
    if !knows_its_end {
        trace.break_off(output)?;
    }
    warnings.iter().try_for_each(|text| output.observe(&Event::Warning(text)))?;
    trace.finish(output)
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
