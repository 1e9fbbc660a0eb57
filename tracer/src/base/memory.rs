//! How much more memory this process can take before someone is killed or throttled for it.
//!
//! A tracer that is started inside a container shares its target's memory cgroup. A limit may be on
//! that cgroup or on any above it, in cgroup v1 or v2.

use super::cgroups::{Cgroup, lineage, text, value};

/// cgroup v1 says "no limit" with a number near 2⁶³.
const NO_LIMIT: u64 = 1 << 60;

/// The names that a version of cgroups has for the same things.
struct Interface {
    limits: &'static [&'static str],
    usage: &'static str,
    /// In `memory.stat`: the page cache, and the part of it that cannot be dropped at once.
    cache: [&'static str; 2],
    unwritten: [&'static str; 2],
}

const V1: Interface = Interface {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    cache: ["total_inactive_file", "total_active_file"],
    unwritten: ["total_dirty", "total_writeback"],
};
const V2: Interface = Interface {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    cache: ["inactive_file", "active_file"],
    unwritten: ["file_dirty", "file_writeback"],
};
/// In v1's `memory.stat`. It covers ancestors that a container cannot see.
const INHERITED_LIMIT: &str = "hierarchical_memory_limit";

/// The memory cgroups that limit this process.
#[derive(Clone, Default)]
pub struct Cgroups(Vec<Cgroup>);

impl Cgroups {
    pub fn of_this_process() -> Self {
        Self::find(&text("/proc/self/cgroup"), &text("/proc/self/mountinfo"))
    }

    fn find(memberships: &str, mounts: &str) -> Self {
        let mut groups = lineage("memory", memberships, mounts);
        groups.retain(|group| free_in(group).is_some());
        Self(groups)
    }

    /// The bytes that the fullest of them has free now. None if there is no limit.
    pub fn free(&self) -> Option<usize> {
        self.0.iter().filter_map(free_in).min().map(|bytes| bytes as usize)
    }
}

/// The bytes that the whole machine has available.
pub fn available() -> Option<usize> {
    value(&text("/proc/meminfo"), "MemAvailable:").map(|kibibytes| (kibibytes << 10) as usize)
}

fn interface(group: &Cgroup) -> &'static Interface {
    if group.is_v2 { &V2 } else { &V1 }
}

/// The lowest of a cgroup's own limits, with the name of the file that sets it.
pub fn limit_of(group: &Cgroup) -> Option<(u64, &'static str)> {
    let limits = interface(group).limits.iter();
    let lowest = limits.filter_map(|&name| Some((group.number(name)?, name))).min();
    lowest.filter(|(bytes, _)| *bytes < NO_LIMIT)
}

pub fn usage_of(group: &Cgroup) -> Option<u64> {
    group.number(interface(group).usage)
}

fn free_in(group: &Cgroup) -> Option<u64> {
    let (usage, interface) = (usage_of(group)?, interface(group));
    let statistics = group.read("memory.stat");
    let limits = [limit_of(group).map(|(bytes, _)| bytes), value(&statistics, INHERITED_LIMIT)];
    let limit = limits.into_iter().flatten().min()?;
    let sum = |keys: [&str; 2]| keys.iter().filter_map(|key| value(&statistics, key)).sum::<u64>();
    let droppable = sum(interface.cache).saturating_sub(sum(interface.unwritten));
    (limit < NO_LIMIT).then(|| limit.saturating_sub(usage.saturating_sub(droppable)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    fn hierarchy(files: &[(&str, &str)]) -> TempDir {
        let top = TempDir::new().unwrap();
        for (name, content) in files {
            let path = top.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        top
    }

    #[test]
    fn the_fullest_ancestor_counts_and_its_clean_cache_is_free() {
        let top = hierarchy(&[
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "990\n"),
            ("pod/memory.stat", "active_file 50\ninactive_file 100\nfile_dirty 30\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.high", "800\n"),
            ("pod/app/memory.current", "100\n"),
        ]);
        let mounts = format!("9 8 0:7 / {} rw shared:4 - cgroup2 none rw\n", top.path().display());
        assert_eq!(Cgroups::find("0::/pod/app\n", &mounts).free(), Some(130));
        assert_eq!(Cgroups::find("0::/other\n", &mounts).free(), None);
    }

    #[test]
    fn a_v1_container_has_the_limit_of_an_ancestor_that_it_cannot_see() {
        let top = hierarchy(&[
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory.usage_in_bytes", "300\n"),
            ("memory.stat", "hierarchical_memory_limit 1000\n"),
        ]);
        let top = top.path().display();
        let mounts = format!("9 8 0:7 /docker/1 {top} ro - cgroup cgroup rw,memory\n");
        let memberships = "5:cpu:/other\n4:memory:/docker/1\n0::/\n";
        assert_eq!(Cgroups::find(memberships, &mounts).free(), Some(700));
    }
}
