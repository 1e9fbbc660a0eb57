//! The slow operations inside each process's io_urings. No thread need wait for one, so only times tell
//! which work did.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::Wait;
use crate::base::ids::{Pid, Time};
use crate::base::top_k::TopK;
use crate::why::interval::Interval;

/// For each process.
const MAX_OPERATIONS: usize = 1 << 12;
/// Work goes on within this part of its time once its operation has ended.
const ADJACENT_PART: u64 = 10;

#[derive(Default)]
pub struct Operations {
    /// In the order of their ends.
    slow: FxHashMap<Pid, VecDeque<Wait>>,
    /// Of all those on files, by process and number.
    totals: BTreeMap<(Pid, u32), OperationTotal>,
    /// Their samples, by file.
    files: BTreeMap<(Pid, u32), TopK<Vec<u8>, OperationSample>>,
}

#[derive(Clone, Debug)]
pub struct OperationTotal {
    pub number: u32,
    pub count: u64,
    pub total_ns: u64,
    /// If most were on its file.
    pub sample: Option<OperationSample>,
}

#[derive(Clone, Debug)]
pub struct OperationSample {
    pub file: Vec<u8>,
    pub moved: Option<u64>,
}

impl Operations {
    pub fn count(&mut self, pid: Pid, number: u32, count: u64, nanoseconds: u64) {
        if self.totals.len() < MAX_OPERATIONS || self.totals.contains_key(&(pid, number)) {
            let none = OperationTotal { number, count: 0, total_ns: 0, sample: None };
            let total = self.totals.entry((pid, number)).or_insert(none);
            total.count = total.count.saturating_add(count);
            total.total_ns = total.total_ns.saturating_add(nanoseconds);
        }
    }

    pub fn sample(&mut self, pid: Pid, number: u32, file: Option<Vec<u8>>, moved: Option<u64>) {
        if let Some(file) = file
            && (self.files.len() < MAX_OPERATIONS || self.files.contains_key(&(pid, number)))
        {
            self.files.entry((pid, number)).or_default().add(
                file.clone(),
                1,
                OperationSample { file, moved },
            );
        }
    }

    /// Of this kind, or else of the one that a process has had in progress for the most time.
    pub fn total(&self, pid: Pid, number: Option<u32>) -> Option<OperationTotal> {
        let totals = self.totals.range((pid, 0)..=(pid, u32::MAX)).map(|(_, total)| total);
        let total = totals
            .filter(|total| number.is_none_or(|it| it == total.number))
            .max_by_key(|total| total.total_ns)?;
        let sample = self.files.get(&(pid, total.number)).and_then(TopK::heaviest);
        let sample = sample.filter(|(_, share)| *share > 0.5).map(|(sample, _)| sample.clone());
        Some(OperationTotal { sample, ..total.clone() })
    }

    pub fn add(&mut self, pid: Pid, operation: Wait) {
        let operations = self.slow.entry(pid).or_default();
        operations.drain(..usize::from(operations.len() == MAX_OPERATIONS));
        operations.push_back(operation);
    }

    /// The longest that began within a stretch of work, and ended just before that did.
    pub fn ending(&self, pid: Pid, within: Interval) -> Option<&Wait> {
        let operations = self.slow.get(&pid)?;
        let earlier =
            operations.range(..operations.partition_point(|it| it.span.end <= within.end));
        let is_near =
            |it: &&Wait| within.end.since(it.span.end) < within.nanoseconds() / ADJACENT_PART;
        let inside = earlier.rev().take_while(is_near).filter(|it| it.span.start >= within.start);
        inside.max_by_key(|it| it.span.nanoseconds())
    }

    pub fn len(&self) -> usize {
        self.slow.values().map(VecDeque::len).sum()
    }

    pub fn forget_before(&mut self, time: Time) {
        self.slow.retain(|_, operations| {
            operations.drain(..operations.partition_point(|it| it.span.end < time));
            !operations.is_empty()
        });
    }
}
