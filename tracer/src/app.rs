//! Joins a source to the views, and turns the way it ended into an exit status.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};

use anyhow::Result;
use clap::Parser;

use crate::cli::{Args, Config, Usage};
use crate::event::Misspelt;
use crate::live::{Feed, Session};
use crate::output::{Output, ReaderGone};
use crate::sys::process::{Inheritance, die_of};
use crate::trace::{self, Trace};

/// Runs the tracer on this process's command line.
pub fn main() -> ExitCode {
    let args = Args::parse();
    if args.source.debug {
        env_logger::Builder::new().parse_filters("debug,aya::=info,aya_obj=info").init();
    }
    run(&args).unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    // With no standard error left there is no one to tell, and the status still says it.
    let _ = writeln!(std::io::stderr(), "tracer: {error:#}");
    ExitCode::from(if error.is::<Usage>() || error.is::<Misspelt>() { 2 } else { 1 })
}

fn run(args: &Args) -> Result<ExitCode> {
    let inheritance = Inheritance::save()?;
    let Config { live, trace, output } = Config::new(args)?;
    let session = Session::prepare(live, inheritance)?;
    let sink = output.open_sink(inheritance)?;
    let (traced, mut command) =
        session.run(|feed| show(&feed, trace, Output::new(output, sink)))?;
    // The command may run for a long time yet, so a failure is told before waiting for it.
    let failure = traced.err().filter(|error| !error.is::<ReaderGone>()).map(|error| fail(&error));
    let status = command.as_mut().map(Child::wait).transpose()?;
    Ok(failure.unwrap_or_else(|| status.map_or(ExitCode::SUCCESS, end_like)))
}

fn show(feed: &Feed, options: trace::Options, mut output: Output) -> Result<()> {
    let mut trace = Trace::new(feed.streams(), options);
    feed.for_each(|record| {
        output.record(&record, feed.streams())?;
        trace.push(record, &mut output)
    })?;
    trace.finish(&mut output)?;
    output.close()
}

fn end_like(command: ExitStatus) -> ExitCode {
    let Some(signal) = command.signal() else {
        return ExitCode::from(command.code().unwrap_or(1) as u8);
    };
    die_of(signal);
    ExitCode::from(128 + signal as u8)
}
