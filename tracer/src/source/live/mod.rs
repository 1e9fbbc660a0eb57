//! The live source: starts or attaches to the targets, and turns them into perf records.
//!
//! The calling thread drains the rings and never waits for the thread that consumes the records.

mod clock;
mod config;
mod drain;
mod enrich;
mod launch;
mod queue;
mod snapshot;
mod targets;

use anyhow::{Context, Result, ensure};
use clock::now;
pub use config::Config;
use drain::event_loop;
use drain::event_loop::Signals;
#[cfg(test)]
pub use drain::fabricated;
use drain::rounds::Rounds;
pub use enrich::merge::Feed;
use rustix::process::setpriority_process;
use rustix::thread::gettid;
pub use targets::command::Launch;
pub use targets::output_readers::Outlet;
pub use targets::wide::Region;
use targets::wide::Wide;
use targets::{confinement, events};

use crate::base::children::Child;
use crate::base::ids::Tid;
use crate::base::procfs;
use crate::base::sys::inheritance::Inheritance;
use crate::format::perf::{Attr, encode};
use crate::source::probe::{Probe, Tasks};
use crate::source::sampling::Events;
use crate::syscall::Run;

/// What the queue holds before the rings are left to overflow.
const QUEUE_BYTES: usize = 96 << 20;
/// A ring can fill with stacks in 15 ms, so the little work of draining should not wait for a CPU.
const DRAINING_NICENESS: i32 = -10;

/// A tracer whose programs are attached, and that has no target yet.
pub struct Session {
    config: Config,
    rounds: Rounds,
    feed: Feed,
    command: Option<std::process::Command>,
    attach: Vec<Tasks>,
}

impl Session {
    /// Finds all that can be wrong with the targets and the machine, and changes nothing.
    pub fn prepare(config: Config, inheritance: Inheritance) -> Result<Self> {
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
        let (probe, rings, mut streams) = Probe::start(&config.probe, attaches)?;
        streams.add(Attr::synthetic(), [encode::SYNTHETIC_ID]);
        // The records that wait for the next mark can pin a whole drain of every ring.
        let capacity = QUEUE_BYTES.max(2 * config.probe.ring_bytes * rings.cpus().count());
        let (queue, messages) = queue::channel(capacity);
        let (ring_bytes, filter) = (config.probe.ring_bytes, probe.sample_filter()?);
        let events = Events::open(&config.events, &rings, ring_bytes, filter)?;
        let rounds = Rounds::new(probe, rings, events, queue, wide, &config);
        Ok(Self {
            config,
            rounds,
            feed: Feed { messages, streams, follow, explains },
            command,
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
        consume: impl FnOnce(Feed) -> Result<()> + Send,
    ) -> Result<(Result<()>, Option<Child>)> {
        let Self { config, mut rounds, mut feed, command, attach } = self;
        let signals = Signals::block()?;
        let (run, start) = (Run::starting_now(config.scope()), now());
        rounds.queue.note(start, &run.to_note());
        for (index, &tasks) in attach.iter().enumerate() {
            let enrolled = rounds.probe.enrol(tasks).context("cannot attach")?;
            ensure!(
                enrolled != 0 || attach[..index].contains(&tasks),
                "process {} has already exited: it waits for its parent to reap it",
                config.attach[index]
            );
        }
        rounds.begin(start)?;
        let follow = config.probe.selection.follow;
        events::attach(&mut rounds.events, &rounds.reader.rings, &rounds.queue, &attach, follow)?;
        let (mut rounds, child) = launch::launch(rounds, command)?;
        rounds.events.announce(&mut feed.streams, start, events::forward(&rounds.queue, start));
        let result = std::thread::scope(|scope| {
            let consumer = std::thread::Builder::new().name("tracer-show".into());
            let consumer = consumer.spawn_scoped(scope, move || consume(feed))?;
            // Only now, so that neither the command nor the consumer inherits it. It takes a right
            // that the tracer can do without.
            let _ = setpriority_process(Some(gettid()), DRAINING_NICENESS);
            let traced =
                event_loop::until_over(&mut rounds, &signals, child.as_ref(), config.limit);
            let finished = rounds.finish();
            signals.unblock()?;
            let shown = consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            traced.and(finished).and(shown)
        });
        Ok((result, child))
    }
}

fn tasks_of(tid: Tid, follow: bool) -> Result<Tasks> {
    let pid = snapshot::process_of(tid)?;
    ensure!(pid.0 != std::process::id(), "process {tid} is the tracer itself: give another pid");
    Ok(if follow { Tasks::Process(pid) } else { Tasks::Thread(tid) })
}
