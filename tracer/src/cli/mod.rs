//! The command line goes in, and a [`Config`] whose parts agree with one another comes out.

mod args;
mod calls;
mod capture;
mod lacking;
mod lines;
mod manual;
mod qualifier_flags;
pub mod qualifiers;
#[cfg(test)]
mod reference;
mod replay;
mod terminal;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
pub use args::Args;
use args::StackDetail;
use calls::{Qualified, qualify};
use capture::probe_config;
use lines::{are_distinct, destination, text_style};
pub use manual::generate;
use qualifiers::Quiet;
pub use replay::Unrecorded;

use crate::base::ids::Tid;
use crate::base::user::User;
use crate::output::{self, Chatter, Destination, Format, LossRemedy};
use crate::source::live::{self, Announce, Launch, Outlet, Region};
use crate::source::replay::Recording;
use crate::source::sampling::Request;
use crate::syscall::Set;
use crate::{stack, trace};

pub struct Config {
    pub live: live::Config,
    pub trace: trace::Options,
    pub output: output::Config,
}

/// A command line that parses and makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(&'static str);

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
        let has_lines = views.has_lines();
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
                filter: trace::Filter {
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
                loss_remedy: LossRemedy::TraceAgain,
                decoding,
            },
        };
        if let Some((recording, inherited)) = replayed.zip(inherited) {
            replay::fit(args, recording, &inherited, &mut config)?;
        }
        Ok(config)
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
