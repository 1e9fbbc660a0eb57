//! Finds out whether a thread that has waited for a CPU is pinned to some, or has a low priority.

use rustc_hash::FxHashSet;
use tracer_ebpf::item::kind;
use tracer_ebpf::why::{Gap, ShortWait, off_cpu};

use super::budget::Budget;
use crate::base::cgroups::text;
use crate::base::ids::{Pid, Tid};
use crate::base::procfs;
use crate::format::payload::{Item, Placement};
use crate::syscall::capture::Memory;

const LEAST_WAIT_NS: u64 = 1_000_000;
/// Further threads are not looked at.
const MAX_THREADS: usize = 1 << 10;

#[derive(Default)]
pub struct Placements {
    seen: FxHashSet<Tid>,
}

impl Placements {
    /// Each thread is looked at once.
    pub fn look(&mut self, item: &Item<'_>, budget: &mut Budget) -> Option<Placement> {
        let parts = match item.header.kind {
            kind::SHORT_WAIT => item.parse::<ShortWait>()?.0.off_cpu,
            kind::GAP => item.parse::<Gap>()?.0.split.off_cpu,
            kind::CALL => Memory::new(item.call()?.2).circumstances()?.split.off_cpu,
            // A long span is reported as it ends, and its thread may end with it.
            kind::HOT => [LEAST_WAIT_NS; _],
            _ => return None,
        };
        let is_due = parts[off_cpu::RUNQUEUE as usize] >= LEAST_WAIT_NS
            && self.seen.len() < MAX_THREADS
            && procfs::is_own()
            && self.seen.insert(item.tid());
        is_due.then(|| budget.spend(|| placement(item.pid(), item.tid())))??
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
    (cpus.is_some() || nice > 0).then_some(Placement { cpus, nice })
}
