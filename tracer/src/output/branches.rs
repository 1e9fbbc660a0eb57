//! `--branches KIND`: samples go in, and the branches of that kind come out, most often seen first.

use std::io::Write;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::json::write_line;
use crate::format::perf::BranchKind;
use crate::stack::Frame;
use crate::trace::Sample;

const TEXT_ROWS: usize = 40;
/// Past this many different branches, new ones are counted in the total and get no row.
const MAX_ROWS: usize = 200_000;

pub struct HotBranches {
    kind: BranchKind,
    has_symfs: bool,
    /// By frames, so that the same code in two processes has one row.
    rows: FxHashMap<[Frame; 2], Counts>,
    samples: u64,
    matching: Counts,
    other: u64,
    unknown: u64,
    unlisted: u64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    taken: u64,
    /// Those of which the CPU said whether it had predicted them.
    judged: u64,
    mispredicted: u64,
}

impl Counts {
    fn add(&mut self, mispredicted: Option<bool>) {
        self.taken += 1;
        self.judged += u64::from(mispredicted.is_some());
        self.mispredicted += u64::from(mispredicted == Some(true));
    }

    fn rate(self) -> Option<f64> {
        (self.judged != 0).then(|| self.mispredicted as f64 / self.judged as f64)
    }

    fn keys(self) -> CountKeys {
        let misprediction_rate = self.rate();
        let mispredicted = misprediction_rate.map(|_| self.mispredicted);
        CountKeys { count: self.taken, mispredicted, misprediction_rate }
    }
}

#[derive(Serialize)]
struct CountKeys {
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    mispredicted: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misprediction_rate: Option<f64>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "branch")]
struct BranchLine<'a> {
    from: &'a Frame,
    to: &'a Frame,
    #[serde(flatten)]
    counts: CountKeys,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "branches")]
struct TotalLine {
    kind: BranchKind,
    samples: u64,
    #[serde(flatten)]
    counts: CountKeys,
    other: u64,
    unknown: u64,
}

impl HotBranches {
    pub fn new(kind: BranchKind, has_symfs: bool) -> Self {
        let (rows, matching) = Default::default();
        Self { kind, has_symfs, rows, samples: 0, matching, other: 0, unknown: 0, unlisted: 0 }
    }

    pub fn count(&mut self, sample: &Sample<'_>) {
        let Some(branches) = &sample.branches else { return };
        self.samples += 1;
        self.unknown += branches.unknown;
        for branch in &branches.entries {
            match self.kind.has(branch.class, branches.kind) {
                None => self.unknown += 1,
                Some(false) => self.other += 1,
                Some(true) => {
                    self.matching.add(branch.mispredicted);
                    let ends = [branch.from.frame(), branch.to.frame()];
                    if self.rows.len() < MAX_ROWS || self.rows.contains_key(&ends) {
                        self.rows.entry(ends).or_default().add(branch.mispredicted);
                    } else {
                        self.unlisted += 1;
                    }
                }
            }
        }
    }

    /// What the table cannot show.
    pub fn warning(&self) -> Option<String> {
        if self.samples == 0 {
            return Some(
                "no sample has a branch stack: record with --event cycles/branch=any/, or with \
                 `perf record -b`"
                    .into(),
            );
        }
        (self.unlisted != 0).then(|| {
            format!("{} branches are in no row: the table holds {MAX_ROWS}", self.unlisted)
        })
    }

    pub fn write_text(&self, out: &mut Vec<u8>) -> std::io::Result<()> {
        let Self { kind, samples, matching, other, unknown, .. } = *self;
        let percent = |part: f64| format!("{:.2}%", 100.0 * part);
        let rate = |counts: Counts| counts.rate().map_or("-".to_owned(), percent);
        let rows = self.ranked();
        writeln!(out, "{:>9} {:>7} {:>12}  from -> to", "count", "share", "mispredicted")?;
        for &([from, to], counts) in rows.iter().take(TEXT_ROWS) {
            let share = percent(counts.taken as f64 / matching.taken as f64);
            writeln!(out, "{:9} {share:>7} {:>12}  {from} -> {to}", counts.taken, rate(counts))?;
        }
        if let rest @ 1.. = rows.len().saturating_sub(TEXT_ROWS) {
            writeln!(out, "{:>9} {rest} more rows, which --json gives", "...")?;
        }
        let (total, rate) = (matching.taken, rate(matching));
        writeln!(
            out,
            "{total:9} {:7} {rate:>12}  branches of kind {kind}, in {samples} samples",
            ""
        )?;
        if other != 0 {
            writeln!(out, "{other:9} {:20}  of other kinds", "")?;
        }
        if unknown != 0 {
            let why = "no type was recorded, and no branch instruction was found";
            let hint = if self.has_symfs { "" } else { " (see --symfs)" };
            writeln!(out, "{unknown:9} {:20}  of unknown kind: {why}{hint}", "")?;
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        for ([from, to], counts) in self.ranked() {
            write_line(&BranchLine { from, to, counts: counts.keys() }, out);
        }
        let Self { kind, samples, other, unknown, .. } = *self;
        write_line(&TotalLine { kind, samples, counts: self.matching.keys(), other, unknown }, out);
    }

    fn ranked(&self) -> Vec<(&[Frame; 2], Counts)> {
        let mut rows = Vec::from_iter(self.rows.iter().map(|(ends, counts)| (ends, *counts)));
        rows.sort_by_key(|&(ends, counts)| {
            let places = ends.each_ref().map(|end| (&end.module, end.address, &end.function));
            (std::cmp::Reverse(counts.taken), places)
        });
        rows
    }
}
