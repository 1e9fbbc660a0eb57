//! Reads the limits that a process's cgroups put on its CPU time, its memory and its disks.

use rustc_hash::FxHashMap;

use crate::base::cgroups::{Cgroup, lineage, text, value};
use crate::base::ids::{Pid, Time};
use crate::base::{memory, procfs};
use crate::format::payload::{CpuLimit, Limits, MemoryLimit};

/// A process may change its cgroup, and a cgroup its limits.
const LIFETIME_NS: u64 = 250_000_000;
/// With more, a table starts again.
const MAX_KNOWN: usize = 1 << 12;
const V1_DISK_LIMITS: [&str; 4] = ["read_bps", "write_bps", "read_iops", "write_iops"];

#[derive(Default)]
pub struct CgroupLimits {
    mounts: Option<String>,
    /// Each with the time at which it was read.
    by_process: FxHashMap<Pid, (Time, Limits)>,
    by_memberships: FxHashMap<String, (Time, Limits)>,
}

/// Empty if they cannot be known. Cgroup v1 shows a thread that exits as one of the root cgroup.
fn memberships(pid: Pid) -> String {
    let text = String::from_utf8_lossy(&procfs::read(pid, "cgroup")).into_owned();
    let has_v1 = text.lines().any(|line| !line.starts_with("0::"));
    if has_v1 && procfs::is_exiting(pid) { String::new() } else { text }
}

fn name(group: &Cgroup) -> String {
    group.name.display().to_string()
}

impl CgroupLimits {
    fn lineage(&mut self, controller: &str, memberships: &str) -> Vec<Cgroup> {
        let mounts = self.mounts.get_or_insert_with(|| text("/proc/self/mountinfo"));
        lineage(controller, memberships, mounts)
    }

    pub fn is_due(&self, pid: Pid, now: Time) -> bool {
        self.by_process.get(&pid).is_none_or(|(read, _)| now.since(*read) >= LIFETIME_NS)
    }

    /// A process's limits, if they are not those that it was last known to have.
    pub fn changed(&mut self, pid: Pid, now: Time) -> Option<Limits> {
        let memberships = memberships(pid);
        if memberships.is_empty() {
            return None;
        }
        if self.by_process.len() == MAX_KNOWN || self.by_memberships.len() == MAX_KNOWN {
            self.by_process.clear();
            self.by_memberships.clear();
        }
        let limits = match self.by_memberships.get(&memberships) {
            Some((read, limits)) if now.since(*read) < LIFETIME_NS => limits.clone(),
            _ => {
                let cpu = cpu_limit(&self.lineage("cpu", &memberships));
                let memory = memory_limit(&self.lineage("memory", &memberships));
                let limits = Limits { cpu, memory };
                self.by_memberships.insert(memberships, (now, limits.clone()));
                limits
            }
        };
        let earlier = self.by_process.insert(pid, (now, limits.clone()));
        (earlier.unwrap_or_default().1 != limits).then_some(limits)
    }

    pub fn forget(&mut self, pid: Pid) {
        self.by_process.remove(&pid);
    }

    /// A cgroup of the process's that limits its use of a disk, such as `8:0`, and how.
    pub fn on_disk(&mut self, pid: Pid, disk: &str) -> Option<(String, String)> {
        self.lineage("blkio", &memberships(pid)).iter().find_map(|group| {
            let limits = disk_limits(group, disk);
            (!limits.is_empty()).then(|| (name(group), limits.join(" ")))
        })
    }
}

/// Of the cgroups that have been throttled, the one with the least.
fn cpu_limit(groups: &[Cgroup]) -> Option<CpuLimit> {
    let limits = groups.iter().filter_map(|group| {
        let (quota_us, period_us) = if group.is_v2 {
            let setting = group.read("cpu.max");
            let (quota, period) = setting.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        } else {
            (group.number("cpu.cfs_quota_us")?, group.number("cpu.cfs_period_us")?)
        };
        let is_untouched = value(&group.read("cpu.stat"), "nr_throttled") == Some(0);
        Some((is_untouched, CpuLimit { cgroup: name(group), quota_us, period_us }))
    });
    let share = |limit: &CpuLimit| limit.quota_us.saturating_mul(1000) / limit.period_us.max(1);
    limits.min_by_key(|(is_untouched, limit)| (*is_untouched, share(limit))).map(|(_, it)| it)
}

/// That of the fullest.
fn memory_limit(groups: &[Cgroup]) -> Option<MemoryLimit> {
    let limited = groups.iter().filter_map(|group| {
        let (bytes, setting) = memory::limit_of(group)?;
        Some((bytes.saturating_sub(memory::usage_of(group)?), bytes, setting, group))
    });
    let (free, bytes, setting, group) = limited.min_by_key(|(free, ..)| *free)?;
    let is_reached = free <= bytes / 10;
    Some(MemoryLimit { cgroup: name(group), setting: setting.into(), bytes, is_reached })
}

fn disk_limits(group: &Cgroup, disk: &str) -> Vec<String> {
    if group.is_v2 {
        let table = group.read("io.max");
        let line = table.lines().find_map(|line| line.strip_prefix(disk)?.strip_prefix(' '));
        let limits = line.unwrap_or_default().split(' ');
        return limits
            .filter(|it| !it.is_empty() && !it.ends_with("=max"))
            .map(Into::into)
            .collect();
    }
    let limit = |kind: &str| value(&group.read(&format!("blkio.throttle.{kind}_device")), disk);
    V1_DISK_LIMITS.iter().filter_map(|kind| Some(format!("{kind}={}", limit(kind)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_keeps_its_limits_as_it_exits() {
        use rustix::process::{WaitId, WaitIdOptions, waitid};
        let mut child = std::process::Command::new("sleep").arg("1000").spawn().unwrap();
        let (pid, mut limits) = (Pid(child.id()), CgroupLimits::default());
        let cpu = Some(CpuLimit { cgroup: "/pod".into(), quota_us: 1, period_us: 2 });
        let known = Limits { cpu, memory: None };
        limits.by_process.insert(pid, (Time(0), known.clone()));
        limits.by_memberships.insert(memberships(pid), (Time(0), known));
        assert!(!procfs::is_exiting(pid) && !memberships(pid).is_empty());
        let has_v1 = memberships(pid).lines().count() > 1;
        child.kill().unwrap();
        let id = WaitId::Pid(rustix::process::Pid::from_child(&child));
        waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        assert!(procfs::is_exiting(pid));
        assert_eq!(memberships(pid).is_empty(), has_v1);
        assert!(limits.changed(pid, Time(1)).is_none());
        child.wait().unwrap();
    }

    #[test]
    fn the_limits_are_those_of_the_ancestors_that_bite() {
        let top = tempfile::TempDir::new().unwrap();
        std::fs::create_dir_all(top.path().join("pod/app")).unwrap();
        for (file, content) in [
            ("pod/cpu.max", "50000 100000\n"),
            ("pod/cpu.stat", "nr_throttled 9\n"),
            ("pod/app/cpu.max", "20000 100000\n"),
            ("pod/app/cpu.stat", "nr_throttled 0\n"),
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "990\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.high", "500\n"),
            ("pod/app/memory.current", "100\n"),
            ("pod/app/io.max", "8:16 rbps=1 wbps=2\n8:1 rbps=max wbps=4096\n"),
        ] {
            std::fs::write(top.path().join(file), content).unwrap();
        }
        let mounts = format!("9 8 0:7 / {} rw - cgroup2 none rw\n", top.path().display());
        let groups = lineage("cpu", "0::/pod/app\n", &mounts);
        assert_eq!(
            cpu_limit(&groups).map(|it| (it.cgroup, it.quota_us)),
            Some(("/pod".into(), 50_000))
        );
        let memory = memory_limit(&groups).unwrap();
        assert_eq!(
            (&*memory.cgroup, &*memory.setting, memory.is_reached),
            ("/pod", "memory.max", true)
        );
        assert_eq!(disk_limits(&groups[0], "8:1"), ["wbps=4096"]);
    }
}
