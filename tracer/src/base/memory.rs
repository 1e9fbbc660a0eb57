//! How much more memory this process can take before someone is killed or throttled for it.
//!
//! A tracer that is started inside a container shares its target's memory cgroup. A limit may be on
//! that cgroup or on any above it, in cgroup v1 or v2.

use std::fs;
use std::path::{Path, PathBuf};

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
pub struct Cgroups(Vec<(PathBuf, &'static Interface)>);

impl Cgroups {
    pub fn of_this_process() -> Self {
        Self::find(&text("/proc/self/cgroup"), &text("/proc/self/mountinfo"))
    }

    fn find(memberships: &str, mounts: &str) -> Self {
        let mut limited = Vec::new();
        for mount in mounts.lines() {
            let Some((top, own, interface)) = place_in(mount, memberships) else { continue };
            let line = own.ancestors().take_while(|group| group.starts_with(top));
            let line = line.filter(|group| free_in(group, interface).is_some());
            limited.extend(line.map(|group| (group.to_owned(), interface)));
        }
        Self(limited)
    }

    /// The bytes that the fullest of them has free now. None if there is no limit.
    pub fn free(&self) -> Option<usize> {
        let free = self.0.iter().filter_map(|(group, interface)| free_in(group, interface));
        free.min().map(|bytes| bytes as usize)
    }
}

/// The bytes that the whole machine has available.
pub fn available() -> Option<usize> {
    value(&text("/proc/meminfo"), "MemAvailable:").map(|kibibytes| (kibibytes << 10) as usize)
}

/// For a line of `mountinfo` that can have the memory controller: where it is mounted, and this
/// process's cgroup there.
fn place_in<'a>(
    mount: &'a str,
    memberships: &str,
) -> Option<(&'a Path, PathBuf, &'static Interface)> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let (place, source) = mount.split_once(" - ")?;
    let mut paths = place.split(' ').skip(3).map(Path::new);
    let root = paths.next()?;
    let top = paths.next()?;
    let is_v2 = match Vec::from_iter(source.split(' '))[..] {
        ["cgroup2", ..] => true,
        ["cgroup", _, options] if has_memory(options) => false,
        _ => return None,
    };
    let own = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_it = if is_v2 { controllers.is_empty() } else { has_memory(controllers) };
        is_it.then_some(Path::new(path))
    })?;
    Some((top, top.join(own.strip_prefix(root).ok()?), if is_v2 { &V2 } else { &V1 }))
}

fn free_in(group: &Path, interface: &Interface) -> Option<u64> {
    let number = |name: &str| text(group.join(name)).trim().parse::<u64>().ok();
    let usage = number(interface.usage)?;
    let statistics = text(group.join("memory.stat"));
    let limits = interface.limits.iter().map(|name| number(name));
    let limit = limits.chain([value(&statistics, INHERITED_LIMIT)]).flatten().min()?;
    let sum = |keys: [&str; 2]| keys.iter().filter_map(|key| value(&statistics, key)).sum::<u64>();
    let droppable = sum(interface.cache).saturating_sub(sum(interface.unwritten));
    (limit < NO_LIMIT).then(|| limit.saturating_sub(usage.saturating_sub(droppable)))
}

fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The number on the line that starts with this word.
fn value(table: &str, key: &str) -> Option<u64> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?;
    rest.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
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
