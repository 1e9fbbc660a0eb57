//! The kernel side, as user space drives it: a selection goes in, and perf rings fill.

mod btf;
mod clocks;
mod preflight;
mod programs;
mod tables;

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use aya::maps::{Array, CgroupArray, HashMap, MapData};
use programs::Programs;
use tracer_ebpf::state::{Description, MAX_EXCLUDED, Shared, Thread, flushed};
use tracer_ebpf::why::{Inspection, Total, TotalKey};
use zerocopy::{FromZeros, IntoBytes};

use crate::ids::{Pid, Tid};
use crate::perf::{Attr, Rings, Streams};
use crate::selection::Selection;
pub use crate::sys::bpf::Tasks;
use crate::sys::bpf::{self, Plain};
use crate::syscall::{CaptureOptions, DescriptorCapture, Plans};

pub struct Config {
    pub selection: Selection,
    pub capture: CaptureOptions,
    /// Calls carry the address of their instruction.
    pub instructions: bool,
    /// The targets' mappings are followed, because addresses of code are to be named.
    pub mappings: bool,
    pub counting: Counting,
    pub reach: Reach,
    /// For each CPU.
    pub ring_bytes: usize,
}

/// How threads become targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// By an attach, or by descent.
    Named,
    /// By being under the cgroup given to [`Probe::admit`].
    Cgroup,
    Machine,
}

/// Whether the calls that are selected are only added up, which the kernel side can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    No,
    Totals,
    Histograms,
}

/// The address of a thread's `task_struct`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(u64);

pub struct Probe {
    programs: Programs,
    cpus: Vec<u32>,
    plans: Plans,
    threads: HashMap<MapData, Plain<u64>, Plain<Thread>>,
    shared: Array<MapData, Plain<Shared>>,
    excluded: HashMap<MapData, u32, u8>,
    cgroup: CgroupArray<MapData>,
    description: Array<MapData, Description>,
    totals: HashMap<MapData, Plain<TotalKey>, Plain<Total>>,
    clocks: Vec<OwnedFd>,
}

impl Probe {
    /// Attaches the programs. No thread is traced until [`Self::enrol`] or [`Self::expect_command`].
    pub fn start(config: &Config, attaches: bool) -> Result<(Self, Rings, Streams)> {
        preflight::check()?;
        let mut programs = Programs::open(&tables::settings(config), tables::map_sizes(config))?;
        let threshold = config.selection.explain.and(config.selection.slow);
        let has_signals = config.selection.signals != 0;
        let is_full =
            threshold.is_some() || config.selection.context != 0 || config.reach != Reach::Named;
        let [exit, enter] =
            if is_full { ["full_sys_exit", "full_sys_enter"] } else { ["sys_exit", "sys_enter"] };
        // The exit of a thread comes first, so that none is ever followed without it.
        let hooks = wanted([
            ("sched_process_exit", true),
            ("sched_process_exec", true),
            ("sched_process_fork", true),
            ("signal_generate", true),
            ("signal_deliver", has_signals),
            ("sched_switch", threshold.is_some()),
            ("sched_waking", threshold.is_some()),
            (exit, true),
            (enter, true),
        ]);
        let others = wanted([
            ("introduce", true),
            ("flush", true),
            ("describe", config.capture.descriptors != DescriptorCapture::None),
            ("keep_targets", true),
            ("enrol", attaches),
            ("inspect", threshold.is_some()),
            ("profile", threshold.is_some()),
        ]);
        let cpus = aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        let (rings, plans) =
            programs.load(&[&[exit, enter], &hooks[..], &others].concat(), || {
                let rings = Rings::open(&cpus, config.ring_bytes, &attrs(config))?;
                Ok((rings, Plans::compile(&tables::ABIS, &config.selection.calls, &config.capture)))
            })?;
        let streams = connect_rings(config, &cpus, &rings, &programs)?;
        programs.take_map::<Array<_, _>>("TABLES")?.set(
            0,
            Plain(*tables::tables(config, &plans)?),
            0,
        )?;
        hooks.into_iter().try_for_each(|name| programs.attach(name))?;
        let clocks =
            threshold.map(|threshold| clocks::start(&cpus, threshold, programs.fd("profile")?));
        let clocks = clocks.transpose()?.unwrap_or_default();
        programs.run("introduce", &[0], None)?;
        let probe = Self {
            threads: programs.take_map("THREADS")?,
            shared: programs.take_map("SHARED")?,
            excluded: programs.take_map("EXCLUDED")?,
            cgroup: programs.take_map("CGROUP")?,
            description: programs.take_map("DESCRIPTION")?,
            totals: programs.take_map("TOTALS")?,
            clocks,
            programs,
            cpus,
            plans,
        };
        Ok((probe, rings, streams))
    }

    /// The next child of the calling thread is traced, from its exec on.
    pub fn expect_command(&self) -> Result<()> {
        self.programs.run("introduce", &[1], None).map(drop)
    }

    /// From now on a wide trace takes in each thread that makes a call.
    pub fn admit(&mut self, cgroup: Option<&File>) -> Result<()> {
        cgroup.map(|directory| self.cgroup.set(0, directory.as_raw_fd(), 0)).transpose()?;
        self.programs.run("introduce", &[0, 1], None).map(drop)
    }

    /// Leaves a process out of a wide trace, or lets it in again.
    pub fn exclude(&mut self, Pid(pid): Pid, is_excluded: bool) -> Result<()> {
        if is_excluded { self.excluded.insert(pid, 0, 0) } else { self.excluded.remove(&pid) }
            .with_context(|| {
                format!("more than {MAX_EXCLUDED} processes carry the output: use -o FILE")
            })
    }

    /// Starts to trace running threads, and returns how many were not traced before.
    pub fn enrol(&self, tasks: Tasks) -> Result<u64> {
        let before = self.shared()?.attached;
        let mut attached = before;
        // A thread that is not traced yet may create another behind the iterator's back.
        loop {
            bpf::iterate_tasks(self.programs.fd("enrol")?, tasks)?.read_to_end(&mut Vec::new())?;
            if std::mem::replace(&mut attached, self.shared()?.attached) == attached {
                return Ok(attached - before);
            }
        }
    }

    /// Has each CPU send the calls that wait in its batches. Returns whether every loss so far has
    /// been reported; if not, the rings must be drained first.
    pub fn flush(&mut self) -> Result<bool> {
        self.programs.flush_log();
        let mut is_complete = true;
        for &cpu in &self.cpus {
            let result = loop {
                match self.programs.run("flush", &[], Some(cpu)) {
                    Ok(flushed::BUSY) => std::thread::yield_now(),
                    Err(error) if is_offline(&error) => break flushed::DONE,
                    result => break result.context("cannot flush a CPU's calls")?,
                }
            };
            is_complete &= result == flushed::DONE;
        }
        Ok(is_complete)
    }

    /// Stops tracing. Returns the programs that the kernel ever skipped, and how often.
    pub fn detach(&mut self) -> Result<Vec<(&'static str, u64)>> {
        self.clocks.clear();
        self.programs.detach()
    }

    pub fn for_each_thread(&self, mut visit: impl FnMut(TaskKey, &Thread)) -> Result<()> {
        Ok(bpf::for_each_entry(&self.threads, |key, thread| visit(TaskKey(*key), thread))?)
    }

    pub fn thread(&self, task: TaskKey) -> Option<Thread> {
        self.threads.get(&Plain(task.0), 0).ok().map(|thread| thread.0)
    }

    pub fn has_threads(&self) -> bool {
        // A search can pass a child's place before the fork, and its parent's after the exit.
        (0..3).any(|_| self.threads.keys().next().is_some())
    }

    pub fn for_each_total(&self, visit: impl FnMut(&TotalKey, &Total)) -> Result<()> {
        Ok(bpf::for_each_entry(&self.totals, visit)?)
    }

    /// Where a traced thread is. It is neither stopped nor woken.
    pub fn inspect(&self, tid: Tid) -> Option<Inspection> {
        let mut iterator =
            bpf::iterate_tasks(self.programs.fd("inspect").ok()?, Tasks::Thread(tid)).ok()?;
        let mut inspection = Inspection::new_zeroed();
        iterator.read_exact(inspection.as_mut_bytes()).ok().map(|()| inspection)
    }

    /// The pieces for a descriptor of a thread, as it is now.
    pub fn describe(&self, task: TaskKey, descriptor: i32) -> Option<Vec<u8>> {
        let len = self.programs.run("describe", &[task.0, descriptor as u64], None).ok()?;
        let description = self.description.get(&0, 0).ok().filter(|_| len != 0)?;
        description.get(..len as usize).map(<[u8]>::to_vec)
    }

    pub fn shared(&self) -> Result<Shared> {
        Ok(self.shared.get(&0, 0)?.0)
    }

    pub fn plans(&self) -> &Plans {
        &self.plans
    }

    /// The program that lets a perf event write only the samples of traced threads.
    pub fn sample_filter(&self) -> Result<BorrowedFd<'_>> {
        self.programs.fd("keep_targets")
    }

    pub fn cpus(&self) -> &[u32] {
        &self.cpus
    }

    pub fn cpu_count(&self) -> usize {
        self.cpus.len()
    }
}

/// Only the programs that the flags need are loaded.
fn wanted<const N: usize>(programs: [(&'static str, bool); N]) -> Vec<&'static str> {
    programs.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name)).collect()
}

fn is_offline(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.and_then(std::io::Error::raw_os_error) == Some(libc::ENXIO)
}

/// The lean stream, a stack stream for each size and the side-band: all share one ring a CPU.
fn attrs(config: &Config) -> Vec<Attr> {
    let stacks = tables::stack_sizes(config).iter().map(|&size| Attr::bpf_output(Some(size)));
    let outputs = std::iter::once(Attr::bpf_output(None)).chain(stacks);
    outputs.chain([Attr::side_band(config.mappings)]).collect()
}

fn connect_rings(
    config: &Config,
    cpus: &[u32],
    rings: &Rings,
    programs: &Programs,
) -> Result<Streams> {
    let stack_arrays =
        (0..tables::stack_sizes(config).len()).map(|index| format!("STACKS_{index}"));
    for (attr_index, array) in std::iter::once("LEAN".to_owned()).chain(stack_arrays).enumerate() {
        for (cpu_index, &cpu) in cpus.iter().enumerate() {
            programs.set_perf_event(&array, cpu, rings.fd(attr_index, cpu_index))?;
        }
    }
    let mut streams = Streams::default();
    for (attr_index, attr) in attrs(config).into_iter().enumerate() {
        streams.add(attr, rings.ids(attr_index));
    }
    Ok(streams)
}
