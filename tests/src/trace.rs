//! What a finished run left, with the questions that tests ask of it.
//!
//! A trace displays as the whole run, shortened: put `"{trace}"` in the message of an assertion.

use std::fmt;

use regex_lite::Regex;
use serde_json::Value;

use crate::text::{self, excerpt};
use crate::{Process, Status};

pub struct Trace {
    pub status: Status,
    /// The trace as it was written, be it text or JSON.
    pub text: String,
    pub stdout: String,
    pub stderr: String,
    report: String,
}

impl Trace {
    pub(crate) fn new(status: Status, text: String, process: &Process) -> Self {
        let (stdout, stderr, report) = (process.stdout(), process.stderr(), process.report());
        Self { status, text, stdout, stderr, report }
    }

    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert_eq!(self.status, Status::Exited(0), "{self}");
        self
    }

    /// The [whole lines](text::whole_lines), without their threads' ids.
    pub fn lines(&self) -> Vec<String> {
        text::whole_lines(&self.text).into_iter().map(|line| line.text).collect()
    }

    /// Those of the [`lines`](Self::lines) that start with `prefix`.
    pub fn lines_starting(&self, prefix: &str) -> Vec<String> {
        self.lines().into_iter().filter(|line| line.starts_with(prefix)).collect()
    }

    /// Asserts that one of the [`lines`](Self::lines) is exactly `expected`.
    #[track_caller]
    pub fn assert_line(&self, expected: &str) {
        assert!(self.lines().iter().any(|line| line == expected), "no line `{expected}`\n{self}");
    }

    /// The groups of the first match in the trace as it was written. `^` and `$` match at lines.
    #[track_caller]
    pub fn assert_match(&self, pattern: &str) -> Vec<String> {
        let regex = Regex::new(&format!("(?m){pattern}")).expect("a valid pattern");
        let Some(groups) = regex.captures(&self.text) else {
            panic!("nothing matches `{pattern}`\n{self}")
        };
        groups.iter().skip(1).map(|group| group.map_or("", |it| it.as_str()).to_owned()).collect()
    }

    /// Every line, as `--json` and `--dump` write them.
    #[track_caller]
    pub fn json(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}\n{self}"))
        };
        self.text.lines().map(parse).collect()
    }

    /// The JSON lines of one `type`.
    #[track_caller]
    pub fn of_type(&self, kind: &str) -> Vec<Value> {
        self.json().into_iter().filter(|line| line["type"] == kind).collect()
    }

    /// The JSON lines of the calls of one name.
    #[track_caller]
    pub fn calls(&self, name: &str) -> Vec<Value> {
        self.of_type("call").into_iter().filter(|call| call["name"] == name).collect()
    }

    /// The descriptors from 700 up that JSON lines show being closed: a workload's markers.
    #[track_caller]
    pub fn markers(&self) -> Vec<i64> {
        let closed = self.calls("close").into_iter().filter_map(|call| call["args"]["fd"].as_i64());
        closed.filter(|&fd| fd >= 700).collect()
    }

    /// The JSON line of type `end`, which must be the last.
    #[track_caller]
    pub fn end(&self) -> Value {
        let last = self.text.lines().last().and_then(|it| serde_json::from_str::<Value>(it).ok());
        match last {
            Some(line) if line["type"] == "end" => line,
            _ => panic!("the last line is not of type `end`\n{self}"),
        }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.status, self.report)?;
        if self.text != self.stderr {
            write!(f, "── trace\n{}", excerpt(&self.text))?;
        }
        Ok(())
    }
}

/// Whether a stack in JSON has a function with `part` in its name.
pub fn has_frame(stack: &Value, part: &str) -> bool {
    let mut frames = stack.as_array().into_iter().flatten();
    frames.any(|frame| frame["function"].as_str().is_some_and(|name| name.contains(part)))
}
