//! Reads strace's text format, whichever tracer wrote it.
//!
//! Only what depends on scheduling or on the width of a pid is taken out: where a call was split,
//! and the padding before `=`.

use std::collections::HashMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// From a prefix of `123 ` or `[pid 123] `.
    pub tid: Option<u32>,
    pub text: String,
}

/// The lines of a trace without times. A call that was split into `<unfinished ...>` and
/// `<... resumed>` is one line again, in the place of its first half.
pub fn whole_lines(trace: &str) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    let mut unfinished = HashMap::new();
    for line in trace.lines() {
        let (tid, text) = split_tid(line);
        let resumed = text.strip_prefix("<... ").and_then(|text| text.split_once(" resumed>"));
        if let Some((_, rest)) = resumed
            && let Some((index, length)) = unfinished.remove(&tid)
        {
            let first: &mut Line = &mut lines[index];
            first.text = unpadded(&format!("{}{rest}", &first.text[..length]));
            continue;
        }
        if let Some(start) = text.strip_suffix(" <unfinished ...>") {
            unfinished.insert(tid, (lines.len(), start.len()));
        } else if let Some((start, new)) = text.rsplit_once(" <pid changed to ") {
            let new = new.trim_end_matches(" ...>").parse().ok();
            unfinished.insert(new, (lines.len(), start.len()));
        } else {
            lines.push(Line { tid, text: unpadded(text) });
            continue;
        }
        lines.push(Line { tid, text: text.to_owned() });
    }
    lines
}

/// `line` with one space before the `=` of its result.
pub fn unpadded(line: &str) -> String {
    match line.rsplit_once("  = ") {
        Some((call, result)) if call.trim_end().ends_with(')') && !result.contains(") = ") => {
            format!("{} = {result}", call.trim_end())
        }
        _ => line.to_owned(),
    }
}

fn split_tid(line: &str) -> (Option<u32>, &str) {
    let parts = match line.strip_prefix("[pid ") {
        Some(rest) => rest.trim_start().split_once("] "),
        None => line.split_once(' ').map(|(tid, rest)| (tid, rest.trim_start())),
    };
    match parts.and_then(|(tid, rest)| Some((tid.parse().ok()?, rest))) {
        Some((tid, rest)) => (Some(tid), rest),
        None => (None, line),
    }
}

/// The line of a workload's `close FD`.
pub fn marker(fd: u32) -> String {
    format!("close({fd}) = -1 EBADF (Bad file descriptor)")
}

/// The rows of `-c`'s table in their order, `total` included: the name, the calls and the errors.
pub fn summary_rows(table: &str) -> Vec<(String, u64, u64)> {
    let row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [percent, _seconds, _per_call, calls, errors @ .., name] = &words[..] else {
            return None;
        };
        percent.parse::<f64>().ok()?;
        let errors = errors.first().map_or(Some(0), |errors| errors.parse().ok())?;
        Some(((*name).to_owned(), calls.parse().ok()?, errors))
    };
    table.lines().filter_map(row).collect()
}

pub(crate) fn line_with(text: &str, part: &str) -> Option<String> {
    text.lines().find(|line| line.contains(part)).map(str::to_owned)
}

/// The start and the end of `text`, short enough for the message of a failure.
pub fn excerpt(text: &str) -> String {
    const HEAD: usize = 15;
    const TAIL: usize = 45;
    const WIDTH: usize = 400;
    let count = text.lines().count();
    let mut excerpt = String::new();
    for (index, line) in text.lines().enumerate() {
        if index < HEAD || index + TAIL >= count {
            excerpt.extend(line.chars().take(WIDTH));
            excerpt.push('\n');
        } else if index == HEAD {
            excerpt += &format!("[{} lines]\n", count - HEAD - TAIL);
        }
    }
    excerpt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_call_is_joined_under_its_own_thread() {
        let lines = whole_lines(
            "7     read(0,  <unfinished ...>\n\
             [pid     8] close(3)      = 0\n\
             7     <... read resumed>\"a\", 1)   = 1\n",
        );
        let line = |tid, text: &str| Line { tid: Some(tid), text: text.to_owned() };
        assert_eq!(lines, [line(7, "read(0, \"a\", 1) = 1"), line(8, "close(3) = 0")]);
    }

    #[test]
    fn spaces_inside_a_string_are_not_padding() {
        let line = "write(1, \")   = \", 6) = 6";
        assert_eq!(unpadded(line), line);
    }
}
