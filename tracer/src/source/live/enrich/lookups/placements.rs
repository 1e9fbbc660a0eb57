//! Finds out whether a thread that has waited for a CPU is pinned to some, or has a low priority.

use rustc_hash::FxHashMap;
use tracer_ebpf::item::kind;
use tracer_ebpf::why::{Gap, ShortWait, off_cpu};

use super::budget::Budget;
use crate::base::cgroups::text;
use crate::base::ids::{Pid, Tid, Time};
use crate::base::procfs;
use crate::format::payload::{Item, Placement};
use crate::syscall::capture::Memory;

const LEAST_WAIT_NS: u64 = 1_000_000;
/// A thread is looked at again after this long.
const PERIOD_NS: u64 = 1_000_000_000;
/// Further threads are not looked at in that time.
const MAX_THREADS: usize = 1 << 10;

#[derive(Default)]
pub struct Placements {
    /// When each was looked at, and what was found.
    seen: FxHashMap<Tid, (Time, Placement)>,
    cleaned: Time,
}

impl Placements {
    /// Gives one that is not what the thread was last known to have.
    pub fn look(&mut self, item: &Item<'_>, budget: &mut Budget) -> Option<Placement> {
        let parts = match item.header.kind {
            kind::SHORT_WAIT => item.parse::<ShortWait>()?.0.off_cpu,
            kind::GAP => item.parse::<Gap>()?.0.split.off_cpu,
            kind::CALL => Memory::new(item.call()?.2).circumstances()?.split.off_cpu,
            // A long span is reported as it ends, and its thread may end with it.
            kind::HOT => [LEAST_WAIT_NS; _],
            _ => return None,
        };
        if parts[off_cpu::RUNQUEUE as usize] < LEAST_WAIT_NS || !procfs::is_own() {
            return None;
        }
        let (tid, now) = (item.tid(), item.time());
        let is_fresh = |looked: Time| now.since(looked) < PERIOD_NS;
        if !is_fresh(self.cleaned) {
            self.cleaned = now;
            self.seen.retain(|&tid, (looked, found)| {
                is_fresh(*looked) || (found.is_restricted() && procfs::process_of(tid).is_some())
            });
        }
        let known = self.seen.get(&tid);
        if known.map_or(self.seen.len() == MAX_THREADS, |(looked, _)| is_fresh(*looked)) {
            return None;
        }
        let before = known.map(|(_, found)| found.clone()).unwrap_or_default();
        let found = budget.spend(|| placement(item.pid(), tid)).flatten().unwrap_or(before.clone());
        self.seen.insert(tid, (now, found.clone()));
        (found != before).then_some(found)
    }
}

fn placement(pid: Pid, tid: Tid) -> Option<Placement> {
    let status =
        String::from_utf8_lossy(&procfs::read(pid, &format!("task/{tid}/status"))).into_owned();
    let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?.trim();
    let is_all = |name| text(format!("/sys/devices/system/cpu/{name}")).trim() == cpus;
    let cpus = (!is_all("online") && !is_all("possible")).then(|| cpus.to_owned());
    let nice =
        rustix::process::getpriority_process(rustix::process::Pid::from_raw(tid.0 as i32)).ok()?;
    Some(Placement { cpus, nice: nice.max(0) })
}

#[cfg(test)]
mod tests {
    use zerocopy::{FromZeros, IntoBytes};

    use super::*;
    use crate::format::payload::header;

    #[test]
    fn a_change_is_found_at_the_next_look_and_given_once() {
        let (mut placements, mut budget) = (Placements::default(), Budget::default());
        let own = rustix::thread::gettid();
        let (pid, tid) = (Pid(std::process::id()), Tid(own.as_raw_pid() as u32));
        let mut nice_at = |tenths: u64| {
            let mut header = header(kind::SHORT_WAIT, pid, tid, Time(tenths * PERIOD_NS / 10));
            header.size = size_of::<ShortWait>() as _;
            let wait = ShortWait { header, off_cpu: [LEAST_WAIT_NS; _], ..ShortWait::new_zeroed() };
            placements.look(&Item::first(wait.as_bytes()).unwrap(), &mut budget).map(|it| it.nice)
        };
        nice_at(10);
        rustix::process::setpriority_process(Some(own), 19).unwrap();
        assert_eq!([15, 20, 30].map(nice_at), [None, Some(19), None]);
    }
}
