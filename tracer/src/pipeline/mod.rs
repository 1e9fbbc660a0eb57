//! Joins a source to the views, and turns the way it ended into an exit status.

mod analysis;
mod driver;
#[cfg(test)]
mod tests;

use std::io::{ErrorKind, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitCode, ExitStatus};

use analysis::Judge;
use anyhow::Result;
pub(crate) use driver::{Stages, drive};
use rustix::thread::CapabilitySet;

use crate::base::privilege;
use crate::base::sys::process::{Inheritance, die_of};
use crate::cli::{self, Args, Config, Unrecorded, Usage};
use crate::output::{self, Diversion, Format, Opened, ReaderGone, Recorder};
use crate::source::live::Session;
use crate::source::replay::Recording;
use crate::source::sampling::Misspelt;
use crate::trace;

/// Runs the tracer on this process's command line.
pub fn main() -> ExitCode {
    if let Err(error) = privilege::settle() {
        return fail(&error);
    }
    let args = Args::of_process();
    if args.source.debug {
        env_logger::Builder::new().parse_filters("debug,aya::=info,aya_obj=info").init();
    }
    run(&args).unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    // With no standard error left there is no one to tell, and the status still says it.
    let _ = writeln!(std::io::stderr(), "tracer: {error:#}");
    let is_usage = error.is::<Usage>() || error.is::<Misspelt>() || error.is::<Unrecorded>();
    ExitCode::from(if is_usage { 2 } else { 1 })
}

fn run(args: &Args) -> Result<ExitCode> {
    if let Some(document) = args.generate {
        return match cli::generate(document, &mut std::io::stdout()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::SUCCESS),
        };
    }
    let inheritance = Inheritance::save()?;
    if let Some(path) = &args.source.replay {
        return replay(args, path, inheritance);
    }
    let Config { live, trace, output } = Config::new(args, None)?;
    let mut session = privilege::exercise(|| Session::prepare(live, inheritance))?;
    let opened = output.open(inheritance)?;
    let create = |path| output.opener.open_recording(path).map(|file| Recorder::new(path, file));
    let recorder = args.views.record.as_deref().map(create).transpose()?;
    let on_screen = session.command().filter(|_| output.top.is_some());
    let diversion = on_screen.map(|command| Diversion::new(command, &output.opener)).transpose()?;
    let consume = |feed| {
        // This thread opens the targets' files, and of capabilities needs only the kernel's names.
        privilege::keep_only(CapabilitySet::SYSLOG)?;
        drive(feed, stages(trace, output, opened, recorder))
    };
    let (traced, mut command) = privilege::exercise(|| session.run(consume))?;
    // The command may run for a long time yet, so a failure is told before waiting for it.
    let failure = traced.err().filter(|error| !error.is::<ReaderGone>()).map(|error| fail(&error));
    let status = command.as_mut().map(Child::wait).transpose()?;
    drop(diversion);
    Ok(failure.unwrap_or_else(|| status.map_or(ExitCode::SUCCESS, end_like)))
}

fn replay(args: &Args, path: &Path, inheritance: Inheritance) -> Result<ExitCode> {
    privilege::keep_only(CapabilitySet::empty())?;
    let mut recording = Recording::open(path)?;
    let Config { trace, output, .. } = Config::new(args, Some(&recording))?;
    let opened = output.open(inheritance)?;
    recording.is_verbatim = matches!(output.format, Format::Dump);
    recording.shows_progress = std::io::stderr().is_terminal() && !output.is_on_screen();
    match drive(recording, stages(trace, output, opened, None)) {
        Err(error) if !error.is::<ReaderGone>() => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub(crate) fn stages(
    trace: trace::Options,
    output: output::Config,
    opened: Opened,
    recorder: Option<Recorder>,
) -> Stages {
    let analysis = output.explain.map(|(explain, threshold)| Judge::new(explain, threshold));
    Stages { recorder, trace, analysis, views: output.start(opened) }
}

fn end_like(command: ExitStatus) -> ExitCode {
    let Some(signal) = command.signal() else {
        return ExitCode::from(command.code().unwrap_or(1) as u8);
    };
    die_of(signal);
    ExitCode::from(128 + signal as u8)
}
