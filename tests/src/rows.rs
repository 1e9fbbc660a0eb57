//! Runs a family of [`case`](crate::case)s under the tracer, and compares their lines.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::case::{MARKER, Statement};
use crate::environment::{is_oracle, workload_path};
use crate::text::{Line, unpadded, whole_lines};
use crate::{Process, strace, tracer};

/// Fails with every line of the family that is not as its case states.
#[track_caller]
pub fn check(family: &str) {
    let traced_by = if is_oracle() { strace } else { tracer };
    let mut faults = Vec::new();
    for flags in ask(&["row-flags", family]).lines() {
        let trace = traced_by("-f").flags(flags).workload("rows").command([family, flags]).run();
        let statements = Statement::parse_all(&trace.stdout);
        assert!(!statements.is_empty(), "the cases stated nothing\n{trace}");
        let found = compare(&statements, &whole_lines(&trace.text));
        if !found.is_empty() && !trace.stderr.is_empty() {
            faults.push(format!("standard error:\n{}", trace.stderr));
        }
        faults.extend(found);
    }
    assert!(faults.is_empty(), "{} faults in {family}\n\n{}", faults.len(), faults.join("\n\n"));
}

/// The names of the workload's families.
pub fn families() -> Vec<String> {
    ask(&["row-families"]).lines().map(str::to_owned).collect()
}

/// The syscalls for which some case states a line on this machine. The cases run untraced.
pub fn covered_syscalls() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for family in families() {
        for flags in ask(&["row-flags", &family]).lines() {
            for statement in Statement::parse_all(&ask(&["rows", &family, flags])) {
                let Statement::Lines { lines, .. } = statement else { continue };
                let called = lines.lines().filter_map(|line| Some(line.split_once('(')?.0));
                names.extend(called.filter(|name| !name.contains(' ')).map(str::to_owned));
            }
        }
    }
    names
}

fn ask(arguments: &[&str]) -> String {
    Process::output(Command::new(workload_path()).args(arguments))
}

fn compare(statements: &[Statement], trace: &[Line]) -> Vec<String> {
    let mut marked = lines_by_marker(trace);
    let mut faults = Vec::new();
    for statement in statements {
        match statement {
            Statement::Failure(failure) => faults.push(failure.clone()),
            Statement::Lines { marker, place, lines } => {
                let mut shown = marked.remove(marker).unwrap_or_default().into_iter();
                for expected in lines.lines().map(unpadded) {
                    // A signal may arrive at any time, so it counts only where one is expected.
                    let wanted =
                        |it: &&str| expected.starts_with("--- ") || !it.starts_with("--- ");
                    let actual = shown.find(wanted).unwrap_or("(no line)");
                    if actual != expected {
                        faults.push(format!("{place}\nexpected {expected}\n   shown {actual}"));
                    }
                }
            }
        }
    }
    for lines in marked.values() {
        faults.push(format!("no line was stated for {}", lines.first().unwrap_or(&"a call")));
    }
    faults
}

/// For each marker, the lines of its thread up to the thread's next marker.
fn lines_by_marker(trace: &[Line]) -> BTreeMap<u64, Vec<&str>> {
    let prefix = format!("syscall_{MARKER:#x}(0x");
    let mut marked = BTreeMap::<u64, Vec<&str>>::new();
    let mut latest = BTreeMap::new();
    let mut tid = None;
    for line in trace {
        // The lines of a dump have no prefix.
        tid = line.tid.or(tid);
        if let Some((digits, _)) = line.text.strip_prefix(&prefix).and_then(|it| it.split_once(','))
        {
            let marker = u64::from_str_radix(digits, 16).expect("a marker's number");
            latest.insert(tid, marker);
            marked.entry(marker).or_default();
        } else if let Some(marker) = latest.get(&tid) {
            marked.entry(*marker).or_default().push(&line.text);
        }
    }
    marked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(stated: &str, shown: &str) -> Vec<String> {
        let statement = Statement::Lines { marker: 1, place: "here".into(), lines: stated.into() };
        let trace = format!("7 syscall_{MARKER:#x}(0x1, 0) = -1\n8 sync() = 0\n{shown}");
        compare(&[statement], &whole_lines(&trace))
    }

    #[test]
    fn padding_signals_and_other_threads_do_not_count() {
        assert_eq!(faults("close(3) = 0", "7 --- SIGCHLD ---\n7 close(3)     = 0"), [""; 0]);
    }

    #[test]
    fn a_wrong_or_missing_line_is_a_fault() {
        assert_eq!(faults("close(3) = 0", "7 close(4) = 0\n7 close(3) = 0").len(), 1);
        assert_eq!(faults("close(3) = 0", "").len(), 1);
    }

    #[test]
    fn a_marked_call_without_a_statement_is_a_fault() {
        let shown = format!("7 close(3) = 0\n7 syscall_{MARKER:#x}(0x2, 0) = -1\n7 sync() = 0");
        assert_eq!(faults("close(3) = 0", &shown), ["no line was stated for sync() = 0"]);
    }
}
