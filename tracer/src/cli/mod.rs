//! The command line goes in, and a [`Config`] whose parts agree with one another comes out.

mod args;
mod lacking;
mod manual;
mod qualifier_flags;
pub mod qualifiers;
#[cfg(test)]
mod reference;
mod replay;
mod terminal;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
pub use args::Args;
use args::{ConstantStyle, HexStrings, StackDetail};
pub use manual::generate;
use qualifiers::{Qualifier, Quiet, StackCondition};
pub use replay::Unrecorded;

use crate::decode::{self, Constants, Descriptors, Hex};
use crate::event::Request;
use crate::ids::Tid;
use crate::live::{self, Announce, Launch, Outlet, Region};
use crate::output::{
    self, Chatter, Clock, Destination, Format, HistogramBy, Precision, ThreadPrefix,
};
use crate::probe::{Counting, Reach};
use crate::replay::Recording;
use crate::selection::{Explain, Selection, StackConditions, Statuses};
use crate::syscall::{CaptureOptions, DescriptorCapture, Set};
use crate::user::User;
use crate::{probe, stack, trace};

/// Enough for some 100 ms of a thread that does nothing but calls, and for hundreds of stacks.
const RING_BYTES: usize = 8 << 20;
const STACK_RING_BYTES: usize = 16 << 20;
/// On a machine with many CPUs, the default shrinks so that all rings stay within this.
const ALL_RINGS_BYTES: usize = 256 << 20;
const MIN_DEFAULT_RING_BYTES: usize = 1 << 20;

const WHY_THRESHOLD: Duration = Duration::from_millis(10);
const WHY_STUCK: Duration = Duration::from_secs(1);
/// Explaining a span costs some ten microseconds, which must stay small beside the span.
const LEAST_THRESHOLD: Duration = Duration::from_micros(100);

pub struct Config {
    pub live: live::Config,
    pub trace: trace::Options,
    pub output: output::Config,
}

/// A command line that parses and makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(&'static str);

/// What the qualifiers and their flags come to. A later one replaces an earlier one.
struct Qualified {
    selection: Selection,
    decoding: decode::Options,
    quiet: Quiet,
}

impl Config {
    /// In a replay, [`Self::live`] only says what the recording must hold.
    pub fn new(args: &Args, replayed: Option<&Recording>) -> Result<Self> {
        let Args { source, views, .. } = args;
        let attach: Vec<_> =
            source.attach.iter().flat_map(|pids| &pids.0).map(|&pid| Tid(pid)).collect();
        let region =
            source.cgroup.clone().map(Region::Cgroup).or(source.all.then_some(Region::Machine));
        ensure!(
            !source.command.is_empty()
                || !attach.is_empty()
                || region.is_some()
                || replayed.is_some(),
            Usage(
                "give a command to run, -p PID, --cgroup PATH, --all or --replay FILE: `tracer --help` has examples"
            )
        );
        let Qualified { mut selection, mut decoding, quiet } = qualify(args);
        let inherited =
            replayed.map(|file| replay::inherit(args, &file.run, &mut selection, &mut decoding));
        let events = Request::resolve_all(if replayed.is_some() { &[] } else { &source.event })?;
        let has_attached =
            replayed.map_or(!attach.is_empty(), |file| !file.run.scope.attached.is_empty());
        ensure!(
            views.record.is_some() || !events.iter().any(Request::has_aux_area),
            Usage("a hardware trace is kept for perf to decode, and not shown: add --record FILE")
        );
        ensure!(
            region.is_none() || !events.iter().any(Request::is_on_threads),
            Usage(
                "tracepoints, breakpoints and hardware traces are opened on each thread, which \
                 --cgroup and --all cannot do: use -p"
            )
        );
        let destination = destination(args)?;
        ensure!(
            are_distinct(views, &destination),
            Usage("two outputs would overwrite each other: give each a file of its own")
        );
        let has_lines = has_lines(args);
        ensure!(
            selection.context == 0 || !selection.is_decided_at_entry(),
            Usage(
                "--context shows the calls before a slow or failed one: give --slow, --why or -Z too"
            )
        );
        let top = terminal::top(args, replayed, has_lines, &mut selection)?;
        let format = match (views.dump, views.json) {
            (true, _) => Format::Dump,
            (_, true) => Format::Json,
            _ => Format::Text(text_style(args, &selection, quiet, &destination, attach.len())),
        };
        let announce = match format {
            _ if !has_lines || !selection.is_decided_at_entry() => Announce::Never,
            Format::Text(_) => Announce::Always,
            Format::Json | Format::Dump => Announce::AtEnds,
        };
        let is_to_standard_error = destination == Destination::StandardError;
        let chatter = match format {
            _ if region.is_some() || replayed.is_some_and(|file| file.run.scope.is_wide) => {
                Chatter::None
            }
            _ if quiet.contains(Quiet::ATTACH) || (!has_attached && !is_to_standard_error) => {
                Chatter::None
            }
            Format::Json | Format::Dump if is_to_standard_error => Chatter::None,
            _ if announce == Announce::Always => Chatter::Threads,
            _ => Chatter::Processes,
        };
        let is_narrowed = selection.calls != Set::all()
            || !selection.statuses.is_all()
            || !selection.paths.is_empty();
        let explain = selection.explain.zip(selection.slow);
        let invoker = User::behind_sudo()?;
        let source_lines =
            args.selection.stacks > 1 || args.selection.stack_trace == Some(StackDetail::Source);
        // A recording holds what the lines need, also if this run shows none.
        let is_kept = views.record.is_some();
        let shows_calls = has_lines || is_kept || views.has_own_view();
        let swept = match announce {
            _ if !selection.is_decided_at_entry() => announce,
            _ if is_kept || views.top => Announce::Always,
            Announce::Never if views.has_own_view() => Announce::AtEnds,
            _ => announce,
        };
        let outlet = match &destination {
            _ if views.top => Outlet::Standard,
            _ if !has_lines && views.perfetto.is_some() => Outlet::Own,
            _ if !has_lines => Outlet::None,
            Destination::StandardError => Outlet::Standard,
            _ => Outlet::Own,
        };
        let mut config = Self {
            trace: trace::Options {
                sieve: trace::Sieve {
                    announce: Some(if views.has_own_view() { swept } else { announce }),
                    ..Default::default()
                },
                build_ids: Default::default(),
                end: None,
                caveat: None,
                entries: announce == Announce::Always,
                paths: selection.paths.clone(),
                stacks: stack::Options {
                    source_lines,
                    symfs: source.symfs.clone(),
                    is_live: replayed.is_none(),
                },
                explains: explain.is_some(),
            },
            live: live::Config {
                command: launch(source, invoker.as_ref())?,
                attach,
                region,
                outlet,
                events,
                limit: source.limit,
                announce: swept,
                probe: probe_config(args, selection.clone(), &decoding, shows_calls),
            },
            output: output::Config {
                destination,
                opener: output::Opener { user: invoker, append: views.output_append_mode },
                format,
                has_lines,
                summary: (views.summary_only || views.summary).then_some(views.summary_sort_by),
                histogram: views.hist,
                explain,
                is_narrowed,
                shows_idle: args.selection.idle || !args.selection.why,
                branches: views.branches,
                samples_events: !source.event.is_empty(),
                file_views: views.files(),
                top,
                selection,
                chatter,
                decoding,
            },
        };
        if let Some((recording, inherited)) = replayed.zip(inherited) {
            replay::fit(args, recording, &inherited, &mut config)?;
        }
        Ok(config)
    }
}

fn are_distinct(views: &args::Views, destination: &Destination) -> bool {
    let mut paths = Vec::from_iter(views.files().into_iter().map(|view| view.path));
    paths.extend(views.record.clone());
    if let Destination::File(path) = destination {
        paths.push(path.clone());
    }
    // Any number can share /dev/null or a terminal.
    paths.retain(|path| path.is_file() || !path.exists());
    let mut seen = HashSet::new();
    paths.iter().all(|path| seen.insert(spellings(path).last()))
}

fn reach(source: &args::Source) -> Reach {
    match source {
        args::Source { cgroup: Some(_), .. } => Reach::Cgroup,
        args::Source { all: true, .. } => Reach::Machine,
        _ => Reach::Named,
    }
}

fn has_lines(args: &Args) -> bool {
    let views = &args.views;
    let is_summed_up = views.summary_only || views.hist.is_some() || views.branches.is_some();
    let has_own_file = views.record.is_some() || views.has_own_view();
    let is_asked_for = views.output.is_some() || views.json || views.dump;
    (views.summary || !is_summed_up) && (!has_own_file || is_asked_for)
}

fn qualify(args: &Args) -> Qualified {
    let chosen = &args.selection;
    let is_kept = args.views.record.is_some() || args.source.replay.is_some();
    let needs_lines = is_kept || args.views.has_own_view() || has_lines(args);
    let explain =
        if chosen.why { Some(Explain::Why) } else { chosen.stuck.map(|_| Explain::Stuck) };
    let slow = chosen.slow.or(if chosen.why { Some(WHY_THRESHOLD) } else { chosen.stuck });
    // With samples, a folded file has no calls.
    let draws_calls = args.views.flamegraph.is_some()
        || (args.views.folded.is_some() && args.source.event.is_empty());
    let needs_stacks = explain.is_some()
        || args.views.hist == Some(HistogramBy::Stack)
        || (draws_calls && args.source.replay.is_none());
    let mut selection = Selection {
        calls: Set::all(),
        statuses: match (chosen.successful_only, chosen.failed_only) {
            (true, _) => Statuses::SUCCESSFUL,
            (_, true) => Statuses::FAILED,
            _ => Statuses::all(),
        },
        slow: if explain.is_some() { slow.map(|slow| slow.max(LEAST_THRESHOLD)) } else { slow },
        explain,
        stuck: chosen.stuck.or(chosen.why.then_some(WHY_STUCK)),
        context: chosen.context.unwrap_or(0),
        paths: chosen.trace_path.iter().flat_map(spellings).collect(),
        signals: if needs_lines && explain.is_none() { u64::MAX } else { 0 },
        follow: is_kept
            || args.views.has_own_view()
            || args.source.follow_forks > 0
            || reach(&args.source) != Reach::Named
            || slow.is_some()
            || args.views.hist.is_some(),
        stacks: if needs_lines || needs_stacks {
            stack_conditions(chosen, needs_stacks)
        } else {
            StackConditions::default()
        },
    };
    let mut decoding = decoding(&args.decoding);
    // Only a command is known to start in our network namespace.
    if !args.source.command.is_empty() {
        decoding.interfaces = crate::sys::interfaces::list();
    }
    let mut quiet =
        [Quiet::empty(), Quiet::ATTACH, Quiet::all()][args.lines.quieter.min(2) as usize];
    for qualifier in chosen.qualifiers.0.iter().cloned() {
        match qualifier {
            Qualifier::Trace(calls) => selection.calls = calls,
            Qualifier::Signals(signals) => selection.signals = signals,
            Qualifier::Statuses(statuses) => selection.statuses = statuses,
            Qualifier::Raw(calls) => decoding.raw = calls,
            Qualifier::Verbose(calls) => decoding.structures = calls,
            Qualifier::Abbreviate(calls) => decoding.abbreviate = calls,
            Qualifier::Read(descriptors) => decoding.read_dump = descriptors,
            Qualifier::Write(descriptors) => decoding.write_dump = descriptors,
            Qualifier::Descriptors(detail) => decoding.descriptors = detail,
            Qualifier::Quiet(messages) => quiet = messages,
        }
    }
    Qualified { selection, decoding, quiet }
}

/// A path as it was given, which a call may repeat, and as a descriptor would be named.
fn spellings(path: &PathBuf) -> impl Iterator<Item = Vec<u8>> {
    let resolved = path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    [path.clone()]
        .into_iter()
        .chain(resolved)
        .map(|path| path.into_os_string().into_encoded_bytes())
}

fn stack_conditions(chosen: &args::Selection, are_needed: bool) -> StackConditions {
    let mut stacks = StackConditions::default();
    for condition in chosen.stack_on.iter().cloned() {
        match condition {
            StackCondition::Failed => stacks.failed = true,
            StackCondition::Slow(slow) => stacks.slow = Some(stacks.slow.unwrap_or(slow).min(slow)),
            StackCondition::Every(nth) => stacks.every = Some(stacks.every.unwrap_or(nth).min(nth)),
            StackCondition::Calls(calls) => {
                stacks.calls =
                    Some(stacks.calls.iter().fold(*calls, |all, earlier| all.union(earlier)));
            }
        }
    }
    // With a condition, -kk only says how much a frame shows.
    if !stacks.any() && (are_needed || chosen.has_stacks()) {
        stacks.calls = Some(Set::all());
    }
    stacks
}

fn decoding(args: &args::Decoding) -> decode::Options {
    decode::Options {
        string_limit: args.string_limit,
        verbose: args.no_abbrev,
        hex: match (args.strings_in_hex, args.hex) {
            (Some(HexStrings::None), _) | (None, 0) => Hex::Never,
            (Some(HexStrings::NonAscii), _) | (None, 1) => Hex::NonAscii,
            _ => Hex::Always,
        },
        constants: match args.const_print_style {
            ConstantStyle::Raw => Constants::Raw,
            ConstantStyle::Abbrev => Constants::Abbreviated,
            ConstantStyle::Verbose => Constants::Verbose,
        },
        descriptors: match args.names {
            0 => Descriptors::Numbers,
            1 => Descriptors::Paths,
            _ => Descriptors::Details,
        },
        time_zone: jiff::tz::TimeZone::system(),
        ..decode::Options::default()
    }
}

fn probe_config(
    args: &Args,
    selection: Selection,
    decoding: &decode::Options,
    has_lines: bool,
) -> probe::Config {
    let mut capture = CaptureOptions::from(decoding);
    let is_by_file = args.views.hist == Some(HistogramBy::File)
        || (args.views.top && args.source.replay.is_none());
    if !selection.paths.is_empty() || is_by_file {
        capture.descriptors = DescriptorCapture::AtCall;
    } else if selection.explain.is_some() && capture.descriptors == DescriptorCapture::None {
        capture.descriptors = DescriptorCapture::AtExit;
    } else if !has_lines && selection.explain.is_none() {
        capture = CaptureOptions::NOTHING;
    }
    // These look at a call's paths and descriptors, even if its line shows only numbers.
    if !selection.paths.is_empty() || is_by_file || selection.explain.is_some() {
        capture.raw = Set::none();
    }
    let needs_calls = has_lines || !selection.paths.is_empty() || selection.explain.is_some();
    let counting = match args.views.hist {
        _ if needs_calls => Counting::No,
        None => Counting::Totals,
        Some(HistogramBy::Syscall) => Counting::Histograms,
        Some(_) => Counting::No,
    };
    let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len());
    let share = (ALL_RINGS_BYTES / cpus.next_power_of_two()).max(MIN_DEFAULT_RING_BYTES);
    let mappings = selection.stacks.any() || !args.source.event.is_empty();
    let default_ring = share.min(if mappings { STACK_RING_BYTES } else { RING_BYTES });
    let ring_bytes = args.source.buffer.unwrap_or(default_ring);
    probe::Config {
        selection,
        capture,
        instructions: args.lines.instruction_pointer,
        counting,
        reach: reach(&args.source),
        mappings,
        ring_bytes,
    }
}

fn destination(args: &Args) -> Result<Destination> {
    let is_separate = args.source.follow_forks > 1 || args.views.output_separately;
    let Some(output) = &args.views.output else { return Ok(Destination::StandardError) };
    Ok(match (output.as_bytes(), is_separate) {
        ([b'|' | b'!', ..], true) => bail!(Usage("-ff writes files, not to a command: use -f")),
        ([b'|' | b'!', script @ ..], false) => {
            Destination::Command(OsStr::from_bytes(script).into())
        }
        (_, true) if args.views.summary_only || args.views.summary || args.views.dump => {
            bail!(Usage("-ff splits lines among files, and cannot split -c, -C or --dump: use -f"))
        }
        (_, true) => Destination::FilePerThread(output.into()),
        (_, false) => Destination::File(output.into()),
    })
}

fn text_style(
    args: &Args,
    selection: &Selection,
    quiet: Quiet,
    destination: &Destination,
    attached: usize,
) -> output::TextStyle {
    let lines = &args.lines;
    let is_several =
        selection.follow || attached + usize::from(!args.source.command.is_empty()) > 1;
    let by_count = [
        None,
        Some((Clock::TimeOfDay, Precision::S)),
        Some((Clock::TimeOfDay, Precision::Us)),
        Some((Clock::Unix, Precision::Us)),
    ];
    output::TextStyle {
        leader: output::LeaderStyle {
            thread: match destination {
                Destination::StandardError => ThreadPrefix::WhenSeveral,
                Destination::File(_) | Destination::Command(_) if is_several => {
                    ThreadPrefix::Always
                }
                _ => ThreadPrefix::Never,
            },
            absolute: lines
                .absolute_timestamps
                .map_or(by_count[lines.time.min(3) as usize], |given| given.0),
            relative: lines.relative_timestamps.or(lines.relative.then_some(Precision::Us)),
            numbers: lines.syscall_number,
            instructions: lines.instruction_pointer,
        },
        column: lines.columns.into(),
        // A list of slow calls is of no use without their durations.
        durations: lines
            .syscall_times
            .or((lines.durations || selection.slow.is_some()).then_some(Precision::Us)),
        exits: !quiet.contains(Quiet::EXIT) && selection.explain.is_none(),
        signals: if selection.explain.is_some() { u64::MAX } else { selection.signals },
        colour_from: terminal::colours_lines(args, destination).then(|| terminal::slow(selection)),
        context: selection.context as usize,
        is_brief: args.selection.why && !args.selection.has_stacks(),
    }
}

fn launch(source: &args::Source, invoker: Option<&User>) -> Result<Option<Launch>> {
    let Some((program, args)) = source.command.split_first() else { return Ok(None) };
    let variable = |text: &OsString| {
        let mut parts = text
            .as_bytes()
            .splitn(2, |&byte| byte == b'=')
            .map(|part| OsStr::from_bytes(part).into());
        (parts.next().unwrap_or_default(), parts.next())
    };
    Ok(Some(Launch {
        program: program.clone(),
        args: args.to_vec(),
        environment: source.env.iter().map(variable).collect(),
        user: source.user.as_deref().map(User::named).transpose()?.or_else(|| invoker.cloned()),
    }))
}
