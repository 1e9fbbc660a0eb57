//! The live source: starts or attaches to the targets, and turns them into perf records.
//!
//! The calling thread drains the rings into a queue. A second merges the records and adds what only
//! this machine knows. A third takes them from the backlog, and neither of the others waits for it
//! while that has room.

mod backlog;
mod budget;
mod clock;
mod config;
mod drain;
mod enrich;
mod launch;
mod queue;
mod snapshot;
mod targets;

use std::path::PathBuf;
use std::thread;

use anyhow::{Context, Result, ensure};
pub use backlog::{Feed, Lag};
use budget::Budget;
use clock::now;
pub use config::{Config, Interruptible};
use drain::event_loop::Signals;
#[cfg(test)]
pub use drain::fabricated;
use drain::rounds::Rounds;
use drain::{catch_up, event_loop};
use enrich::interpreters::Interpreters;
use enrich::lookups::Lookups;
use enrich::merge::Merge;
use rustix::thread::CapabilitySet;
pub use targets::command::Launch;
pub use targets::daemon::{Daemon, Waiting};
pub use targets::descendants::Descendants;
use targets::descendants::Search;
pub use targets::output_readers::Outlet;
use targets::watchdog::Watchdog;
pub use targets::wide::Region;
use targets::wide::Wide;
use targets::{confinement, events, programs};

use crate::base::children::Child;
use crate::base::ids::{Tid, Time, nanoseconds};
use crate::base::sys::inheritance::Inheritance;
use crate::base::sys::process::die_of;
use crate::base::sys::{heap, priority};
use crate::base::threads::join;
use crate::base::{privilege, procfs};
use crate::format::payload::Note;
use crate::format::perf::{Attr, encode};
use crate::source::probe::{Probe, Tasks};
use crate::source::sampling::{Events, Request};
use crate::syscall::Run;

/// A tracer whose programs are attached, and that has no target yet.
pub struct Session {
    config: Config,
    rounds: Rounds,
    budget: Budget,
    merge: Merge,
    command: Option<std::process::Command>,
    waiting: Option<Waiting>,
    watchdog: Option<Watchdog>,
    attach: Vec<Tasks>,
}

impl Session {
    /// Finds all that can be wrong with the targets and the machine, and changes nothing.
    pub fn prepare(
        mut config: Config,
        inheritance: Inheritance,
        waiting: Option<Waiting>,
    ) -> Result<Self> {
        if config.takes_triggers {
            Signals::block_trigger()?;
        }
        let command =
            config.command.as_ref().map(|launch| launch.prepare(inheritance)).transpose()?;
        let follow = config.probe.selection.follow;
        let explains = config.probe.selection.explain.is_some();
        let attach =
            config.attach.iter().map(|&tid| tasks_of(tid, follow)).collect::<Result<Vec<_>>>()?;
        confinement::check(config.region.is_some(), &config.events, &attach, &config.attach)?;
        ensure!(config.region.is_none() || procfs::is_own(), procfs::NOT_OWN);
        let wide = config.region.as_ref().map(|it| Wide::open(it, config.outlet)).transpose()?;
        let attaches = wide.is_some() || !config.attach.is_empty();
        let budget = Budget::measure()?;
        if config.fits_rings {
            let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len());
            config.probe.ring_bytes = budget.ring(config.probe.ring_bytes, cpus);
        }
        config.probe.samples = !config.events.is_empty();
        config.probe.samples_stacks = config.events.iter().any(Request::copies_stacks);
        config.probe.expects_interpreter =
            config.command.as_ref().is_some_and(|it| !programs::named_interpreters(it).is_empty());
        // The kernel holds the address space's lock while it clears a ring.
        heap::reserve(budget.heap());
        let (mut probe, rings, mut streams) = Probe::start(&config.probe, attaches)?;
        let watchdog = probe.killer.take().map(Watchdog::start).transpose()?;
        streams.add(Attr::synthetic(), [encode::SYNTHETIC_ID]);
        let all_rings = config.probe.ring_bytes * rings.cpus().count();
        let (queue, messages) = queue::channel(budget.queue(all_rings));
        let (ring_bytes, filter) = (config.probe.ring_bytes, || probe.sample_filter());
        let events = Events::open(&config.events, &rings, ring_bytes, filter)?;
        let selection = &config.probe.selection;
        let threshold = selection.slow.filter(|_| selection.follows_work).map(nanoseconds);
        let writers = explains.then(|| probe.take_disk_writers()).transpose()?;
        let lookups = writers.map(|it| Lookups::new(threshold, probe.peer_enroller(), it));
        let interpreters = probe.interpreter_table.take().map(Interpreters::new);
        let bell = probe.bell.as_ref().map(|it| it.switch.clone());
        let plans = probe.plans().clone();
        let rounds = Rounds::new(probe, rings, events, queue, wide, &config);
        if config.command.as_ref().is_some_and(programs::names_a_reader) {
            rounds.arm_bell()?;
        }
        Ok(Self {
            config,
            rounds,
            budget,
            merge: Merge { messages, streams, follow, plans, lookups, interpreters, bell },
            command,
            waiting,
            watchdog,
            attach,
        })
    }

    pub fn command(&mut self) -> Option<&mut std::process::Command> {
        self.command.as_mut()
    }

    /// Traces until the targets are gone, the time is up, a signal comes or `consume` gives up.
    /// Returns how that went, and the command, which may be running on untraced.
    pub fn run(
        self,
        shows_progress: bool,
        consume: impl FnOnce(Feed) -> Result<()> + Send,
    ) -> Result<(Result<()>, Option<Child>)> {
        let Self { config, mut rounds, budget, mut merge, command, waiting, watchdog, attach } =
            self;
        heap::trim();
        let signals = Signals::block(config.takes_triggers, config.interruptible)?;
        let search = Search::begin(&attach, config.descendants);
        if let Some(interpreters) = &mut merge.interpreters
            && foresee(interpreters, &config, command.as_ref(), search.as_ref())?
        {
            rounds.walk_interpreters();
        }
        let (run, start) = (Run::starting_now(config.scope()), now());
        rounds.queue.note(start, &run.to_note());
        let attach = attach_to(attach, search, &config, &rounds, start)?;
        rounds.begin(start)?;
        let follow = config.probe.selection.follow;
        events::attach(&mut rounds.events, &rounds.reader.rings, &rounds.queue, &attach, follow)?;
        let (mut rounds, child) = launch::launch(rounds, command, waiting)?;
        rounds.events.announce(&mut merge.streams, start, events::forward(&rounds.queue, start));
        let (memory, boost) = (budget.backlog(), rounds.queue.boost.clone());
        let (writer, feed, remainder) =
            backlog::open(&merge.streams, config.lag, memory, budget.cgroups, boost.clone());
        let is_enough = feed.is_enough.clone();
        let result = thread::scope(|scope| {
            let named = |name: &str| thread::Builder::new().name(name.into());
            let consumer = named("tracer-show").spawn_scoped(scope, move || consume(feed))?;
            // Only now, so that neither the command nor the consumer inherits it.
            priority::raise();
            let merger = named("tracer-merge").spawn_scoped(scope, move || {
                // It opens the targets' files, and of capabilities needs only the kernel's names.
                privilege::keep_only(CapabilitySet::SYSLOG)?;
                boost.include(|| merge.run(writer))
            })?;
            // A ring can fill with stacks in a few milliseconds.
            priority::make_real_time();
            let traced = event_loop::until_over(
                &mut rounds,
                &signals,
                child.as_ref(),
                config.limit,
                &is_enough,
            );
            let (last_round, stopped) = match rounds.stop() {
                Ok(last_round) => (Some(last_round), Ok(())),
                Err(error) => (None, Err(error)),
            };
            let killed = watchdog.map_or(Ok(()), Watchdog::bite);
            let signal = catch_up::wait(signals, last_round, &remainder, shows_progress)?;
            let ended = stopped.and(killed).and(join(merger)).and(join(consumer));
            let fatal = traced.and_then(|fatal| ended.map(|()| fatal))?;
            if let Some(signal) = signal.or(fatal) {
                die_of(signal as i32);
            }
            Ok(())
        });
        Ok((result, child))
    }
}

/// Gets ready for the interpreters that the targets are or will be, ahead of their first stacks.
/// Returns whether there may be any.
fn foresee(
    interpreters: &mut Interpreters,
    config: &Config,
    command: Option<&std::process::Command>,
    search: Option<&Search>,
) -> Result<bool> {
    let traced = search.filter(|_| config.descendants == Descendants::Traced);
    let descendants = traced.into_iter().flat_map(Search::found).map(|pid| pid.leader());
    let attached = config.attach.iter().copied().chain(descendants);
    let running = attached.map(|tid| PathBuf::from(format!("/proc/{tid}/exe")));
    let named = config.command.as_ref().map(programs::named_interpreters).unwrap_or_default();
    // One that is only named so is most often a script that starts the real one.
    let mut is_wanted = !named.is_empty();
    for path in running.chain(command.map(|it| it.get_program().into())).chain(named) {
        is_wanted |= interpreters.foresee(&path)?;
    }
    Ok(is_wanted)
}

/// Starts to trace the targets of `-p`. Returns them with the descendants that are traced too.
fn attach_to(
    mut targets: Vec<Tasks>,
    search: Option<Search>,
    config: &Config,
    rounds: &Rounds,
    start: Time,
) -> Result<Vec<Tasks>> {
    for (index, &tasks) in targets.iter().enumerate() {
        let enrolled = rounds.probe.enrol(tasks).context("cannot attach")?;
        ensure!(
            enrolled != 0 || targets[..index].contains(&tasks),
            "process {} has already exited: it waits for its parent to reap it",
            config.attach[index]
        );
    }
    if let Some(search) = search {
        let outcome = search.finish(config.descendants, &rounds.probe).context("cannot attach")?;
        targets.extend(outcome.traced);
        for text in outcome.warnings {
            rounds.queue.note(start, &Note::Warning(text));
        }
    }
    Ok(targets)
}

fn tasks_of(tid: Tid, follow: bool) -> Result<Tasks> {
    let pid = snapshot::process_of(tid)?;
    ensure!(pid.0 != std::process::id(), "process {tid} is the tracer itself: give another pid");
    Ok(if follow { Tasks::Process(pid) } else { Tasks::Thread(tid) })
}
