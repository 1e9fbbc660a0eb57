//! Says how a disk was doing while a thread waited for it, and who else was writing to it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tracer_ebpf::causes::{DiskWriter, WRITER_PAUSE_NS};

use crate::base::cgroups::text;
use crate::base::ids::{Pid, Time};
use crate::format::payload::{DiskLoad, Process, Writer};
use crate::source::probe::DiskWriters;

/// The readings of the disks' counters that are kept. A wait that is older takes the first.
const HISTORY: usize = 16;
/// The next reading may be this soon, for a wait that has ended since the last.
const FRESH_NS: u64 = 50_000_000;
/// Less than this keeps no disk busy.
const NOTABLE_BYTES: u64 = 1 << 20;
const MINOR_BITS: u32 = 20;

pub struct Disks {
    table: DiskWriters,
    /// One for each poll.
    history: VecDeque<Reading>,
    latest: Reading,
    writers: Vec<DiskWriter>,
}

#[derive(Default)]
struct Reading {
    time: Time,
    disks: FxHashMap<u32, Counters>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Counters {
    name: String,
    requests: u64,
    milliseconds: u64,
}

/// A line of `/proc/diskstats`. The writes include the flushes that they asked for.
fn parse(line: &str) -> Option<(u32, Counters)> {
    let words = Vec::from_iter(line.split_whitespace());
    let number = |index: usize| words.get(index)?.parse::<u64>().ok();
    let disk = u32::try_from(number(0)? << MINOR_BITS | number(1)?).ok()?;
    let (requests, milliseconds) = (number(3)? + number(7)?, number(6)? + number(10)?);
    Some((disk, Counters { name: words[2].to_owned(), requests, milliseconds }))
}

fn read(time: Time) -> Reading {
    Reading { time, disks: text("/proc/diskstats").lines().filter_map(parse).collect() }
}

/// As cgroups spell it.
pub fn major_and_minor(disk: u32) -> String {
    format!("{}:{}", disk >> MINOR_BITS, disk % (1 << MINOR_BITS))
}

impl Disks {
    pub fn new(table: DiskWriters) -> Self {
        let history = VecDeque::from([read(Time(0))]);
        Self { table, history, latest: Reading::default(), writers: Vec::new() }
    }

    pub fn poll(&mut self, now: Time) {
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(read(now));
    }

    /// For a wait of the process `waiter`.
    pub fn load(&mut self, disk: u32, waiter: Pid, (since, now): (Time, Time)) -> Option<DiskLoad> {
        if now.since(self.latest.time) >= FRESH_NS {
            self.latest = read(now);
            self.writers.clear();
            self.table.for_each(|writer| self.writers.push(*writer)).ok()?;
        }
        // A reading is made some time after the event whose time it has.
        let is_before = |reading: &&Reading| since.since(reading.time) >= 2 * FRESH_NS;
        let before = self.history.iter().rfind(is_before).or(self.history.front())?;
        let (none, after) = (Counters::default(), self.latest.disks.get(&disk)?);
        let before = before.disks.get(&disk).unwrap_or(&none);
        let others = self.writers.iter().filter(|it| {
            it.disk == u64::from(disk)
                && it.party.pid != waiter.0
                && it.since <= now.0
                && it.until.saturating_add(WRITER_PAUSE_NS) >= since.0
        });
        Some(DiskLoad {
            since: since.0,
            name: after.name.clone(),
            requests: after.requests.saturating_sub(before.requests),
            total_ns: after.milliseconds.saturating_sub(before.milliseconds) * 1_000_000,
            writer: busiest(others),
            limit: None,
        })
    }
}

/// Threads and processes of one name count together, under the id of the one that wrote the most.
fn busiest<'a>(writers: impl Iterator<Item = &'a DiskWriter>) -> Option<Writer> {
    let bytes = |writer: &DiskWriter| writer.bytes.saturating_sub(writer.bytes_before);
    let mut by_name: FxHashMap<_, Vec<&DiskWriter>> = FxHashMap::default();
    writers.for_each(|writer| by_name.entry(writer.party.comm).or_default().push(writer));
    let programs = by_name.values().filter_map(|writers| {
        let party = writers.iter().max_by_key(|writer| bytes(writer))?.party;
        let since = writers.iter().map(|writer| writer.since).min()?;
        let comm = party.comm.iter().copied().take_while(|&byte| byte != 0).collect();
        Some(Writer {
            process: Process { pid: party.pid, comm },
            bytes: writers.iter().map(|writer| bytes(writer)).sum(),
            during_ns: writers.iter().map(|writer| writer.until.saturating_sub(since)).max()?,
        })
    });
    programs.filter(|it| it.bytes >= NOTABLE_BYTES).max_by_key(|it| it.bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_count_together() {
        let (disk, counters) = parse(" 259  3 nvme0n1 10 1 80 7 20 2 160 30 0 35 37").unwrap();
        assert_eq!(major_and_minor(disk), "259:3");
        assert_eq!(counters, Counters { name: "nvme0n1".into(), requests: 30, milliseconds: 37 });
    }
}
