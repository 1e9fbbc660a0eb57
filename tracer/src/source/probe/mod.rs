//! The kernel side, as user space drives it: a selection goes in, and perf rings fill.

mod bell;
mod btf;
mod clocks;
mod cpus;
mod grace;
mod interpreters;
mod killer;
mod lineup;
mod preflight;
mod programs;
mod software_events;
mod tables;
mod trim;
mod uring;

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aya::maps::{Array, CgroupArray, HashMap, MapData};
pub use bell::{Bell, BellSwitch};
pub use cpus::Flushed;
pub use interpreters::InterpreterTable;
use interpreters::Interpreters;
pub use killer::Killer;
use lineup::{FOR_CAUSES, Lineup};
use programs::{Loader, Programs};
use software_events::SoftwareEvents;
use tracer_ebpf::causes::DiskWriter;
use tracer_ebpf::interpreter::{Interpreter, Program};
use tracer_ebpf::state::{Description, Inspection, MAX_EXCLUDED, Shared, Thread};
use tracer_ebpf::uring::Operation;
use tracer_ebpf::why::{Total, TotalKey};
use zerocopy::{FromZeros, IntoBytes};

use crate::base::ids::{Pid, Tid, Time};
use crate::base::procfs;
pub use crate::base::sys::bpf::Tasks;
use crate::base::sys::bpf::{self, Plain};
use crate::base::threads::side_by_side;
use crate::format::perf::{Rings, Streams};
use crate::syscall::selection::Selection;
use crate::syscall::{CaptureOptions, Plans};

pub struct Config {
    pub selection: Selection,
    pub capture: CaptureOptions,
    /// Calls carry the address of their instruction.
    pub instructions: bool,
    /// The targets' mappings are followed, because addresses of code are to be named.
    pub mappings: bool,
    /// There is to be a [`Probe::sample_filter`].
    pub samples: bool,
    /// The samples that it lets through have stacks.
    pub samples_stacks: bool,
    /// The walk of interpreters is verified beside the other programs, and not once it is wanted.
    pub expects_interpreter: bool,
    pub counting: Counting,
    pub reach: Reach,
    /// A thread is traced only until it executes a program, the command's own aside.
    pub until_exec: bool,
    /// The command is not the tracer's child: see [`Probe::adopt`].
    pub adopts: bool,
    /// There is to be a [`Killer`].
    pub kills: bool,
    /// For each CPU.
    pub ring_bytes: usize,
}

impl Config {
    fn takes_stacks(&self) -> bool {
        self.selection.stacks.any() || self.samples_stacks
    }

    /// Of the spans that are explained, if any are.
    fn threshold(&self) -> Option<Duration> {
        self.selection.explain.and(self.selection.slow)
    }

    fn sees_operations(&self) -> bool {
        self.selection.explain.is_some() || self.selection.calls.has_operations()
    }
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

/// Starts to trace processes as peers, from any one thread.
pub struct PeerEnroller(OwnedFd);

impl PeerEnroller {
    /// Twice over, since a thread that is not traced yet may create another behind the iterator's back.
    pub fn enrol(&self, pid: Pid) -> std::io::Result<()> {
        (0..2).try_for_each(|_| {
            let mut iterator = bpf::iterate_tasks(self.0.as_fd(), Tasks::Process(pid))?;
            iterator.read_to_end(&mut Vec::new()).map(drop)
        })
    }
}

/// The threads of the machine that have lately written to a disk. Any one thread may read them.
pub struct DiskWriters(HashMap<MapData, Plain<u32>, Plain<DiskWriter>>);

impl DiskWriters {
    pub fn for_each(&self, mut visit: impl FnMut(&DiskWriter)) -> std::io::Result<()> {
        bpf::for_each_entry(&self.0, |_, writer| visit(writer))
    }
}

/// The address of a thread's `task_struct`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(u64);

type Threads = HashMap<MapData, Plain<u64>, Plain<Thread>>;

/// So many show that no thread is left: one can pass a child's place before the fork, and its parent's
/// after the exit.
const EMPTY_SEARCHES: u32 = 3;

pub struct Probe {
    programs: Programs,
    grace: Option<OwnedFd>,
    possible_cpus: u32,
    stack_streams: usize,
    plans: Arc<Plans>,
    threads: Threads,
    operations: HashMap<MapData, Plain<u64>, Plain<Operation>>,
    shared: Array<MapData, Plain<Shared>>,
    excluded: HashMap<MapData, u32, u8>,
    cgroup: CgroupArray<MapData>,
    description: Array<MapData, Description>,
    totals: HashMap<MapData, Plain<TotalKey>, Plain<Total>>,
    wanted_thread: RefCell<Array<MapData, u32>>,
    /// How far the monotonic clock of the tracer's time namespace is ahead of the kernel's.
    pub clock_offset_ns: i64,
    software_events: Vec<SoftwareEvents>,
    interpreters: Option<Interpreters>,
    /// For whoever finds the interpreters. None if no stack is taken.
    pub interpreter_table: Option<InterpreterTable>,
    /// Likewise None.
    pub bell: Option<Bell>,
    pub killer: Option<Killer>,
}

impl Probe {
    /// Attaches the programs. No thread is traced until [`Self::enrol`] or [`Self::expect_command`].
    pub fn start(config: &Config, attaches: bool) -> Result<(Self, Rings, Streams)> {
        preflight::check()?;
        Self::load(config, attaches).map_err(preflight::explain)
    }

    fn load(config: &Config, attaches: bool) -> Result<(Self, Rings, Streams)> {
        let cpus = aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        let (loader, sizes) = (Loader::new()?, tables::map_sizes(config, attaches));
        let lineup = Lineup::of(config, attaches);
        let prepare = || {
            side_by_side(
                || {
                    let mut programs =
                        Programs::open(loader, &lineup.all(), &tables::settings(config), sizes)?;
                    programs.load_with_early(&lineup.early, &lineup.needed())?;
                    Ok(programs)
                },
                || {
                    let rings = cpus::open_rings(config, &cpus)?;
                    let plans =
                        Plans::compile(&tables::ABIS, &config.selection.calls, &config.capture);
                    let tables = tables::tables(config, &plans)?;
                    Ok((rings, plans, tables))
                },
            )
        };
        let ((mut programs, ((rings, streams), plans, tables)), grace) =
            side_by_side(prepare, || Ok(grace::wait()))?;
        let Lineup { exit, lives, hooks, optional, uring, .. } = lineup;
        programs.set_tail_call("EXITS", exit)?;
        programs.take_map::<Array<_, _>>("TABLES")?.set(0, Plain(*tables), 0)?;
        let threads = programs.take_map("THREADS")?;
        let killer = config.kills.then(|| Killer::attach(&mut programs, lives, &threads));
        let killer = killer.transpose()?;
        let mut hooks = lives.into_iter().filter(|_| killer.is_none()).chain(hooks);
        hooks.try_for_each(|name| programs.attach(name))?;
        optional.into_iter().try_for_each(|name| programs.attach_if_present(name, name))?;
        uring::attach(&uring, &mut programs)?;
        let possible = aya::util::nr_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        programs.run("introduce", &[0], None)?;
        let interpreters = config.takes_stacks().then(|| Interpreters::open(&mut programs, config));
        let (interpreters, interpreter_table) = interpreters.transpose()?.unzip();
        let mut probe = Self {
            interpreters,
            interpreter_table,
            bell: config.takes_stacks().then(|| Bell::open(&mut programs)).transpose()?,
            threads,
            killer,
            operations: programs.take_map("OPERATIONS")?,
            shared: programs.take_map("SHARED")?,
            excluded: programs.take_map("EXCLUDED")?,
            cgroup: programs.take_map("CGROUP")?,
            description: programs.take_map("DESCRIPTION")?,
            totals: programs.take_map("TOTALS")?,
            wanted_thread: RefCell::new(programs.take_map("WANTED_THREAD")?),
            clock_offset_ns: 0,
            software_events: config.threshold().map_or_else(Vec::new, |it| {
                vec![clocks::events(it), SoftwareEvents::major_faults()]
            }),
            programs,
            grace,
            possible_cpus: possible as u32,
            stack_streams: tables::stack_sizes(config).len(),
            plans: plans.into(),
        };
        probe.clock_offset_ns = probe.shared()?.clock_offset_ns;
        rings.cpus().try_for_each(|cpu| probe.connect(&rings, cpu))?;
        Ok((probe, rings, streams))
    }

    /// The next child of the calling thread is traced, from its exec on.
    pub fn expect_command(&self) -> Result<()> {
        self.programs.run("introduce", &[1], None).map(drop)
    }

    /// The process of this pidfd is traced as the command, from its next exec on.
    pub fn adopt(&self, process: BorrowedFd<'_>) -> Result<()> {
        let is_found = self.programs.run("adopt", &[process.as_raw_fd() as u64], None)? != 0;
        is_found.then_some(()).context("the process that was to run the command has gone")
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
        let (tasks, only) = match tasks {
            Tasks::Thread(tid) => match procfs::process_of(tid) {
                Some(pid) => (Tasks::Process(pid), Some(tid)),
                None => return Ok(0),
            },
            _ => (tasks, None),
        };
        let before = self.shared()?.attached;
        let mut attached = before;
        // A thread that is not traced yet may create another behind the iterator's back.
        loop {
            self.iterate("enrol", tasks, only)?.read_to_end(&mut Vec::new())?;
            if std::mem::replace(&mut attached, self.shared()?.attached) == attached {
                return Ok(attached - before);
            }
        }
    }

    /// Starts an iterator's program on some tasks, or on `only` one of them.
    ///
    /// The kernel's own filter for one thread finds only leaders before Linux 6.1.115 and 6.12
    /// (commit 9495a5b731fc), so the program compares the id too.
    fn iterate(&self, program: &str, tasks: Tasks, only: Option<Tid>) -> Result<File> {
        self.wanted_thread.borrow_mut().set(0, only.map_or(0, |tid| tid.0), 0)?;
        bpf::iterate_tasks(self.programs.fd(program)?, tasks).map_err(|error| {
            preflight::explain(preflight::refusal("a task iterator", error.into()))
        })
    }

    /// Stops tracing. Returns the programs that the kernel ever skipped, and how often.
    pub fn detach(&mut self) -> Result<Vec<(&'static str, u64)>> {
        self.software_events.clear();
        drop(self.grace.take());
        let mut skipped = self.programs.detach()?;
        // What they miss is only left without its cause.
        skipped.retain(|(program, _)| !FOR_CAUSES.contains(program));
        Ok(skipped)
    }

    pub fn for_each_thread(&self, mut visit: impl FnMut(TaskKey, &Thread)) -> Result<()> {
        if self.shared()?.threads == 0 {
            return Ok(());
        }
        Ok(bpf::for_each_entry(&self.threads, |key, thread| visit(TaskKey(*key), thread))?)
    }

    /// Those of io_uring that are in progress.
    pub fn for_each_operation(&self, mut visit: impl FnMut(&Operation)) -> Result<()> {
        // Even an empty table takes a millisecond.
        if self.shared()?.has_operations == 0 {
            return Ok(());
        }
        Ok(bpf::for_each_entry(&self.operations, |_, operation| visit(operation))?)
    }

    pub fn thread(&self, task: TaskKey) -> Option<Thread> {
        self.threads.get(&Plain(task.0), 0).ok().map(|thread| thread.0)
    }

    /// Peers do not count.
    pub fn has_threads(&self) -> bool {
        if self.shared().is_ok_and(|shared| shared.threads == 0) {
            return false;
        }
        let is_target = |task: Plain<u64>| {
            self.threads.get(&task, 0).map_or(true, |thread| thread.0.flags & Thread::PEER == 0)
        };
        (0..EMPTY_SEARCHES).any(|_| self.threads.keys().any(|task| task.map_or(true, is_target)))
    }

    /// None if peers are not to be followed.
    pub fn peer_enroller(&self) -> Option<PeerEnroller> {
        Some(PeerEnroller(self.programs.fd("enrol_peer").ok()?.try_clone_to_owned().ok()?))
    }

    pub fn take_disk_writers(&mut self) -> Result<DiskWriters> {
        self.programs.take_map("WRITERS").map(DiskWriters)
    }

    pub fn for_each_total(&self, visit: impl FnMut(&TotalKey, &Total)) -> Result<()> {
        Ok(bpf::for_each_entry(&self.totals, visit)?)
    }

    pub fn remove_total(&mut self, key: TotalKey) -> Result<()> {
        Ok(self.totals.remove(&Plain(key))?)
    }

    /// Makes [`Self::inspect`] work in a trace that did not need it from its start. Its program takes
    /// the kernel's types, which are slow to read.
    pub fn prepare_to_inspect(&mut self) -> Result<()> {
        if self.programs.fd("inspect").is_ok() {
            return Ok(());
        }
        self.programs.load(&["inspect"]).map_err(preflight::explain)
    }

    /// Readable once [`Self::walk_interpreters`] is wanted.
    pub fn interpreters_wanted(&self) -> Option<BorrowedFd<'_>> {
        self.interpreters.as_ref().map(Interpreters::wanted)
    }

    /// Readable once a target has executed a program, if stacks are taken.
    pub fn starts(&self) -> Option<BorrowedFd<'_>> {
        self.interpreters.as_ref().map(Interpreters::starts)
    }

    /// Whether one of those since the last time has not run before.
    pub fn has_new_program(&mut self) -> bool {
        self.interpreters.as_mut().is_some_and(Interpreters::take_starts)
    }

    /// From now on, a stack comes with its interpreter's frames.
    pub fn walk_interpreters(&mut self) -> Result<()> {
        self.interpreters.as_mut().map_or(Ok(()), |it| it.load(&mut self.programs))
    }

    pub fn wait_for_frames(&self, time: Time) -> Result<()> {
        let wait = |it: &Interpreters| it.wait_for_frames(&self.programs, time, self.possible_cpus);
        self.interpreters.as_ref().map_or(Ok(()), wait)
    }

    pub fn interpreter_of(&self, program: Program) -> Option<Interpreter> {
        self.interpreters.as_ref()?.of(program)
    }

    /// Where a traced thread is. It is neither stopped nor woken.
    pub fn inspect(&self, tid: Tid) -> Option<Inspection> {
        let among = |tasks| {
            let mut iterator = self.iterate("inspect", tasks, Some(tid)).ok()?;
            let mut inspection = Inspection::new_zeroed();
            iterator.read_exact(inspection.as_mut_bytes()).ok().map(|()| inspection)
        };
        // The second way visits every thread of the process.
        among(Tasks::Thread(tid)).or_else(|| among(Tasks::Process(procfs::process_of(tid)?)))
    }

    /// The pieces for a descriptor of a thread, as its call began. `rank` is its place among those of
    /// a `poll` or `select` from before the attach.
    pub fn describe(&self, task: TaskKey, descriptor: i32, rank: u32) -> Option<Vec<u8>> {
        let given = [task.0, descriptor as u64, rank.into()];
        let len = self.programs.run("describe", &given, None).ok()?;
        let description = self.description.get(&0, 0).ok().filter(|_| len != 0)?;
        description.get(..len as usize).map(<[u8]>::to_vec)
    }

    pub fn shared(&self) -> Result<Shared> {
        Ok(self.shared.get(&0, 0)?.0)
    }

    pub fn plans(&self) -> &Arc<Plans> {
        &self.plans
    }

    /// The program that lets a perf event write only the samples of traced threads.
    pub fn sample_filter(&self) -> Result<BorrowedFd<'_>> {
        self.programs.fd("keep_targets")
    }
}
