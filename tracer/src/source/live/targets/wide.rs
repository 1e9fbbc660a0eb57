//! `--cgroup` and `--all`: finds the threads that are there at the start, and keeps the tracer and
//! the readers of its output out. The kernel side deals with threads that come and go.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, AtFlags, accessat, fstatfs};

use super::output_readers::{self, Outlet};
use crate::base::human::printable;
use crate::base::ids::{Pid, Tid};
use crate::base::procfs;
use crate::source::live::snapshot;
use crate::source::probe::{Probe, Tasks};

const CGROUP_ROOTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
const THREADS_FILE: &str = "cgroup.threads";
/// A reader may come at any time. The search for it takes at most a part in `DUTY` of one CPU.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);
const DUTY: u32 = 50;

/// Targets that are given by where they are, and not by who they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Region {
    Cgroup(PathBuf),
    Machine,
}

pub struct Wide {
    cgroup: Option<(PathBuf, File)>,
    outlet: Outlet,
    excluded: BTreeSet<Pid>,
    searches: Option<Receiver<BTreeSet<Pid>>>,
}

impl Wide {
    pub fn open(region: &Region, outlet: Outlet) -> Result<Self> {
        let cgroup = match region {
            Region::Cgroup(path) => Some(open_cgroup(path)?),
            Region::Machine => None,
        };
        Ok(Self { cgroup, outlet, excluded: BTreeSet::new(), searches: None })
    }

    /// Starts to trace. The outputs must be open by now. Returns what the user is to be told.
    pub fn begin(&mut self, probe: &mut Probe) -> Result<Option<String>> {
        let (outlet, (sender, searches)) = (self.outlet, mpsc::sync_channel(0));
        let warning = self.exclude(probe, output_readers::find(own(), outlet))?;
        probe.admit(self.cgroup.as_ref().map(|(_, directory)| directory))?;
        match &self.cgroup {
            Some((path, _)) => enrol_threads(probe, threads_under(path).collect())?,
            None => drop(probe.enrol(Tasks::All)?),
        }
        if outlet != Outlet::None {
            self.searches = Some(searches);
            std::thread::Builder::new().name("tracer-search".into()).spawn(move || {
                let mut took = Duration::ZERO;
                loop {
                    std::thread::sleep(SEARCH_INTERVAL.max(took * DUTY));
                    let began = Instant::now();
                    let found = output_readers::find(own(), outlet);
                    took = began.elapsed();
                    let Ok(()) = sender.send(found) else { return };
                }
            })?;
        }
        Ok(warning)
    }

    /// Takes the result of the latest search, if there is one.
    pub fn update(&mut self, probe: &mut Probe) -> Result<Option<String>> {
        let found = self.searches.as_ref().and_then(|searches| searches.try_recv().ok());
        found.map_or(Ok(None), |found| self.exclude(probe, found))
    }

    /// An empty cgroup may be filled again, so only its removal ends the trace.
    pub fn exists(&self) -> bool {
        self.cgroup.as_ref().is_none_or(|(_, directory)| {
            accessat(directory, THREADS_FILE, Access::EXISTS, AtFlags::empty()).is_ok()
        })
    }

    fn exclude(&mut self, probe: &mut Probe, mut found: BTreeSet<Pid>) -> Result<Option<String>> {
        if let Some((path, _)) = self.cgroup.as_ref().filter(|_| !found.is_empty()) {
            let inside: BTreeSet<_> = threads_under(path).collect();
            found.retain(|pid| inside.contains(&pid.leader()));
        }
        let name =
            |pid: &Pid| format!("{} ({pid})", printable(&snapshot::comm(*pid, pid.leader())));
        let names: Vec<_> = found.difference(&self.excluded).map(name).collect();
        found.insert(own());
        for pid in found.symmetric_difference(&self.excluded) {
            probe.exclude(*pid, found.contains(pid))?;
        }
        self.excluded = found;
        Ok((!names.is_empty())
            .then(|| format!("not tracing what carries this output: {}", names.join(", "))))
    }
}

/// Each attach visits all threads of a process, so one that is inside as a whole is taken at once.
fn enrol_threads(probe: &Probe, mut threads: BTreeSet<Tid>) -> Result<()> {
    while let Some(tid) = threads.pop_first() {
        let Some(pid) = procfs::process_of(tid) else { continue };
        let all = Vec::from_iter(snapshot::numbered(format!("/proc/{pid}/task")).map(Tid));
        let inside = Vec::from_iter(all.iter().filter(|&it| *it == tid || threads.remove(it)));
        if inside.len() == all.len() {
            probe.enrol(Tasks::Process(pid))?;
            continue;
        }
        for &tid in inside {
            probe.enrol(Tasks::Thread(tid))?;
        }
    }
    Ok(())
}

fn own() -> Pid {
    Pid(std::process::id())
}

/// The path may also be as `/proc/PID/cgroup` and `systemctl status` give it.
fn open_cgroup(given: &Path) -> Result<(PathBuf, File)> {
    let relative =
        given.to_str().and_then(|text| text.strip_prefix("0::")).map_or(given, Path::new);
    let relative = relative.strip_prefix("/").unwrap_or(relative);
    let places = CGROUP_ROOTS.iter().map(|root| Path::new(root).join(relative));
    let path =
        [given.to_owned()].into_iter().chain(places).find(|it| it.join(THREADS_FILE).exists());
    let path = path.with_context(|| {
        format!(
            "{given:?} is not a cgroup v2: give a directory under /sys/fs/cgroup, or the path \
             after 0:: in /proc/PID/cgroup"
        )
    })?;
    let directory = File::open(&path).with_context(|| format!("cannot open {path:?}"))?;
    ensure!(
        fstatfs(&directory)?.f_type == libc::CGROUP2_SUPER_MAGIC,
        "{path:?} is not on a cgroup v2 file system"
    );
    Ok((path, directory))
}

/// Those that the tracer's pid namespace can see.
fn threads_under(cgroup: &Path) -> impl Iterator<Item = Tid> {
    let mut directories = vec![cgroup.to_owned()];
    let lists = std::iter::from_fn(move || {
        let directory = directories.pop()?;
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        directories.extend(children.map(|entry| entry.path()));
        Some(fs::read_to_string(directory.join(THREADS_FILE)).unwrap_or_default())
    });
    let ids = lists.flat_map(|list| Vec::from_iter(list.lines().filter_map(|id| id.parse().ok())));
    ids.filter(|&id| id != 0).map(Tid)
}
