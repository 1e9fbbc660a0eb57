//! Finds the cgroups that a process is in, and those above them, in cgroup v1 or v2.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Cgroup {
    directory: PathBuf,
    /// As `/proc/PID/cgroup` has it.
    pub name: PathBuf,
    pub is_v2: bool,
}

/// Those that may have a controller, each before its parent. `controller` is its name in v1, and the
/// other two are the texts of a process's `cgroup` and of the tracer's `mountinfo`.
pub fn lineage(controller: &str, memberships: &str, mounts: &str) -> Vec<Cgroup> {
    mounts
        .lines()
        .filter_map(|mount| lineage_in(mount, controller, memberships))
        .flatten()
        .collect()
}

fn lineage_in(mount: &str, controller: &str, memberships: &str) -> Option<Vec<Cgroup>> {
    let has_it = |list: &str| list.split(',').any(|name| name == controller);
    let (place, source) = mount.split_once(" - ")?;
    let mut paths = place.split(' ').skip(3).map(Path::new);
    let root = paths.next()?;
    let top = paths.next()?;
    let is_v2 = match Vec::from_iter(source.split(' '))[..] {
        ["cgroup2", ..] => true,
        ["cgroup", _, options] if has_it(options) => false,
        _ => return None,
    };
    let own = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_it = if is_v2 { controllers.is_empty() } else { has_it(controllers) };
        is_it.then_some(Path::new(path))
    })?;
    let groups = own.ancestors().map_while(|name| {
        let directory = top.join(name.strip_prefix(root).ok()?);
        Some(Cgroup { directory, name: name.to_owned(), is_v2 })
    });
    Some(groups.collect())
}

impl Cgroup {
    /// One of its files. One that it lacks is empty.
    pub fn read(&self, file: &str) -> String {
        text(self.directory.join(file))
    }

    pub fn number(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok()
    }
}

pub fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The number on the line that starts with this word.
pub fn value(table: &str, key: &str) -> Option<u64> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?;
    rest.split_whitespace().next()?.parse().ok()
}
