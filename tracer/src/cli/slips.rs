//! Command lines as people type them: the words go in, and what was plainly meant comes out.
//!
//! A value that stands apart from its flag is taken by the parser for the start of the command. It is
//! given back to the flag only where no command could be meant.

use std::ffi::{OsStr, OsString};

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use super::Args;
use crate::base::children::find_program;

pub fn parse(words: &[OsString]) -> Result<Args, clap::Error> {
    let Some(start) = command_start(words) else { return Args::try_parse_from(words) };
    let pids = words[start..].iter().take_while(|word| is_pids(word)).count();
    if pids != 0 && attaches(words) {
        let flagged =
            words[start..start + pids].iter().flat_map(|word| ["-p".into(), word.clone()]);
        return parse(
            &[&words[..start], &Vec::from_iter(flagged), &words[start + pids..]].concat(),
        );
    }
    match with_value_joined(words, start)? {
        Some(args) => Ok(args),
        None => Args::try_parse_from(words),
    }
}

/// None if there is no command, or `--` stands before it.
fn command_start(words: &[OsString]) -> Option<usize> {
    let matches = Args::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let start = words.len().checked_sub(matches.get_raw("command")?.len())?;
    (words[start - 1] != "--").then_some(start)
}

fn attaches(words: &[OsString]) -> bool {
    let matches = Args::command().ignore_errors(true).try_get_matches_from(words);
    matches.is_ok_and(|matches| matches.contains_id("attach"))
}

fn is_pids(word: &OsStr) -> bool {
    let bytes = word.as_encoded_bytes();
    !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_digit() || *byte == b',')
}

/// Reads `--hist file` as `--hist=file`, and likewise for each flag whose value may be left out.
fn with_value_joined(words: &[OsString], start: usize) -> Result<Option<Args>, clap::Error> {
    let (Some(flag), Some(value)) = (words[start - 1].to_str(), words[start].to_str()) else {
        return Ok(None);
    };
    if !flag.starts_with("--") || flag.contains('=') {
        return Ok(None);
    }
    let joined = format!("{flag}={value}");
    let is_program = find_program(value.as_ref()).is_ok();
    match Args::try_parse_from(["tracer", &joined]) {
        Ok(_) => {}
        // It is a misspelling of one of the flag's values.
        Err(error) if !is_program && error.get(ContextKind::SuggestedValue).is_some() => {
            return Err(error);
        }
        Err(_) => return Ok(None),
    }
    let mended = [&words[..start - 1], &[joined.clone().into()], &words[start + 1..]].concat();
    if !is_program {
        return parse(&mended).map(Some);
    }
    // The value is also a program, as `file` and `time` are. strace's flags mean that program.
    let Some(args) =
        parse(&mended).ok().filter(|args| flag.starts_with("--hi") && args.views.hist.is_some())
    else {
        return Ok(None);
    };
    match args.source.command.first() {
        None => Ok((args.source.has_target() || args.source.replay.is_some()).then_some(args)),
        Some(_) if command_start(&mended).is_none() => Ok(Some(args)),
        Some(program) if is_runnable(program) => {
            let text = format!(
                "{value} is a key of {flag}, and a program too: type `{joined}` for the key, or \
                 `{flag} -- {value}` to run the program\n"
            );
            Err(clap::Error::raw(ErrorKind::ArgumentConflict, text))
        }
        Some(_) => Ok(None),
    }
}

fn is_runnable(program: &OsStr) -> bool {
    let is_executable = |path| rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    find_program(program).is_ok_and(|path| path.is_file() && is_executable(path))
}
