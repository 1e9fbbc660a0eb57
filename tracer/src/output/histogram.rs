//! `--hist`: percentiles and a histogram of the calls' durations, for each value of a key.
//!
//! Durations fall into the same buckets here as in the kernel, so it does not matter where they were
//! added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use tracer_ebpf::why::{TotalKey, bucket_of, bucket_start};

use super::json::{ThreadKeys, write_line};
use super::percentile::percentile;
use crate::base::human::{Nanos, printable};
use crate::stack::{Frame, Stack, StackId};
use crate::syscall;
use crate::syscall::capture::{Abi, Outcome};
use crate::syscall::decode::{self, json::Text};
use crate::trace::{Call, Thread, Total};

/// Further keys share one row.
const MAX_KEYS: usize = 10_000;
/// The keys whose histograms are drawn. The table has all.
const DRAWN: usize = 10;
const BAR_WIDTH: u64 = 50;
/// In thousandths.
const PERCENTILES: [u64; 4] = [500, 900, 990, 999];

#[derive(Serialize)]
#[serde(tag = "type", rename = "hist")]
struct HistogramLine<'a> {
    by: String,
    key: Text<'a>,
    #[serde(flatten)]
    thread: Option<ThreadKeys<'a>>,
    count: u64,
    total_ns: u64,
    p50_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    p999_ns: u64,
    max_ns: u64,
    buckets: Vec<Bucket>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<&'a [Frame]>,
}

#[derive(Serialize)]
struct Bucket {
    from_ns: u64,
    to_ns: u64,
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum HistogramBy {
    Syscall,
    File,
    Thread,
    Stack,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Syscall(Abi, u32),
    File(Vec<u8>),
    Thread(crate::base::ids::Tid),
    Stack(StackId, Abi, u32),
    /// A call without a file, or whose stack was lost.
    None,
    Others,
}

#[derive(Default)]
struct Row {
    count: u64,
    total_ns: u64,
    max_ns: u64,
    buckets: BTreeMap<u16, u64>,
    /// Only in a row of one thread.
    thread: Option<Thread>,
    stack: Option<Arc<Stack>>,
}

pub struct Histograms {
    by: HistogramBy,
    rows: FxHashMap<Key, Row>,
}

impl Row {
    fn add(&mut self, bucket: u16, count: u64, total_ns: u64, max_ns: u64) {
        self.count = self.count.saturating_add(count);
        self.total_ns = self.total_ns.saturating_add(total_ns);
        self.max_ns = self.max_ns.max(max_ns);
        let in_bucket = self.buckets.entry(bucket).or_default();
        *in_bucket = in_bucket.saturating_add(count);
    }

    fn percentile(&self, thousandths: u64) -> u64 {
        percentile(&self.buckets, thousandths, self.max_ns).unwrap_or(0)
    }

    /// The start of each power of two from the first that has calls to the last, and its count.
    fn powers(&self) -> Vec<(u64, u64)> {
        let mut counts = [0u64; 64];
        for (&bucket, &count) in &self.buckets {
            let power = &mut counts[bucket_start(bucket).max(1).ilog2() as usize];
            *power = power.saturating_add(count);
        }
        let used = counts
            .iter()
            .position(|&count| count != 0)
            .zip(counts.iter().rposition(|&count| count != 0));
        used.into_iter()
            .flat_map(|(first, last)| first..=last)
            .map(|power| (1 << power, counts[power]))
            .collect()
    }
}

impl Histograms {
    pub fn new(by: HistogramBy) -> Self {
        Self { by, rows: FxHashMap::default() }
    }

    pub fn count(&mut self, call: &Call<'_>) {
        let invocation = &call.invocation;
        let Some(duration) = call.duration().filter(|_| invocation.outcome != Outcome::Never)
        else {
            return;
        };
        let (abi, number) = (invocation.abi, invocation.number);
        let key = match self.by {
            HistogramBy::Syscall => Key::Syscall(abi, number),
            HistogramBy::File => decode::main_file(invocation).map_or(Key::None, Key::File),
            HistogramBy::Thread => Key::Thread(call.thread.tid),
            HistogramBy::Stack => {
                call.stack.as_ref().map_or(Key::None, |stack| Key::Stack(stack.id, abi, number))
            }
        };
        let has_room = self.rows.len() < MAX_KEYS || self.rows.contains_key(&key);
        let row = self.rows.entry(if has_room { key } else { Key::Others }).or_default();
        row.add(bucket_of(duration), 1, duration, duration);
        row.thread = (self.by == HistogramBy::Thread && has_room).then_some(call.thread);
        if self.by == HistogramBy::Stack && has_room {
            row.stack.clone_from(&call.stack);
        }
    }

    pub fn add(&mut self, Total { key, sums }: &Total) {
        if let Some(abi) = Abi::from_wire(key.abi as u8).filter(|_| key.bucket != TotalKey::UNTIMED)
        {
            let row = self.rows.entry(Key::Syscall(abi, key.number)).or_default();
            row.add(key.bucket.min(bucket_of(u64::MAX)), sums.calls, sums.total_ns, sums.max_ns);
        }
    }

    fn sorted(&self) -> Vec<(Vec<u8>, &Row)> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|(key, row)| (Reverse(row.total_ns), *key));
        let name = |key: &Key, row: &Row| match *key {
            Key::Syscall(abi, number) | Key::Stack(_, abi, number) => {
                syscall::label(abi, number).into()
            }
            Key::File(ref name) => name.clone(),
            Key::Thread(_) => row.thread.unwrap_or_default().label(),
            Key::None if self.by == HistogramBy::File => b"(no file)".to_vec(),
            Key::None => b"(no stack)".to_vec(),
            Key::Others => format!("(all after the first {MAX_KEYS})").into(),
        };
        rows.into_iter().map(|(key, row)| (name(key, row), row)).collect()
    }

    fn by(&self) -> String {
        format!("{:?}", self.by).to_lowercase()
    }

    pub fn write_text(&self, out: &mut Vec<u8>) -> Result<()> {
        let rows = self.sorted();
        writeln!(
            out,
            "     count    total      p50      p90      p99    p99.9      max  {}",
            self.by()
        )?;
        for (name, row) in &rows {
            write!(out, "{:10} {:>8}", row.count, Nanos(row.total_ns))?;
            PERCENTILES
                .iter()
                .try_for_each(|&rank| write!(out, " {:>8}", Nanos(row.percentile(rank))))?;
            writeln!(out, " {:>8}  {}", Nanos(row.max_ns), printable(name))?;
            row.stack.iter().for_each(|stack| stack.write_text(out));
        }
        for (name, row) in rows.iter().take(DRAWN) {
            writeln!(out, "\n{}", printable(name))?;
            row.stack
                .iter()
                .for_each(|stack| out.extend(super::why_text::brief_stack(stack).as_bytes()));
            let powers = row.powers();
            let tallest = powers.iter().map(|&(_, count)| count).max().unwrap_or(1);
            for (start, count) in powers {
                let bar = "#".repeat(count.saturating_mul(BAR_WIDTH).div_ceil(tallest) as usize);
                let line = format!(
                    "{:>8} - {:<8} {count:10} {bar}",
                    Nanos(start),
                    Nanos(start.saturating_mul(2))
                );
                writeln!(out, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        for (name, row) in self.sorted() {
            let [p50_ns, p90_ns, p99_ns, p999_ns] = PERCENTILES.map(|rank| row.percentile(rank));
            let bucket = |(from_ns, count): (u64, u64)| Bucket {
                from_ns,
                to_ns: from_ns.saturating_mul(2),
                count,
            };
            let line = HistogramLine {
                by: self.by(),
                key: Text(&name),
                thread: row.thread.as_ref().map(ThreadKeys::new),
                count: row.count,
                total_ns: row.total_ns,
                p50_ns,
                p90_ns,
                p99_ns,
                p999_ns,
                max_ns: row.max_ns,
                buckets: row.powers().into_iter().map(bucket).collect(),
                stack: row.stack.as_ref().map(|stack| &stack.frames[..]),
            };
            write_line(&line, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_at_most_three_percent_high_and_never_past_the_maximum() {
        let mut row = Row::default();
        (1..=10_000).map(|n| n * 1000).for_each(|ns| row.add(bucket_of(ns), 1, ns, ns));
        for (rank, exact) in [(500, 5_000_000), (900, 9_000_000), (990, 9_900_000)] {
            assert!((exact..=exact * 33 / 32).contains(&row.percentile(rank)), "{rank}");
        }
        assert_eq!(row.percentile(999), 10_000_000);
        assert_eq!(row.powers().iter().map(|(_, count)| count).sum::<u64>(), 10_000);
    }
}
