//! The live loop: sleeps until a ring fills, a round is due or a signal comes, until the trace ends.

use std::future::pending;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustc_hash::FxHashMap;
use tokio::io::unix::AsyncFd;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};
use tracer_ebpf::state::Thread;

use super::pace::Glances;
use super::rounds::Rounds;
use crate::base::children::{Child, reap_strays};
use crate::base::ids::Time;
use crate::base::sys::process::{is_ignored, set_ignored};
use crate::base::sys::readiness::watch;
use crate::format::payload::Note;
use crate::source::live::clock::now;
use crate::source::live::config::Interruptible;
use crate::source::probe::Bell;

/// Asks the flight recorder for a file.
const TRIGGER: Signal = Signal::SIGUSR1;
/// After Ctrl-C, how long the command has to die in the trace.
const GRACE: Duration = Duration::from_millis(500);
/// A signal that reaches the tracer and the command this close together was sent to both.
const SAME_SIGNAL: Duration = Duration::from_millis(200);
/// How often a full queue is looked at, while the rings fill. tokio has no shorter timer.
const LOOK_FOR_ROOM: Duration = Duration::from_millis(1);

/// The signals that the loop takes. They are blocked, not handled, so that the command inherits
/// their dispositions as they were.
pub struct Signals {
    fd: SignalFd,
    /// Without the trigger.
    blocked: SigSet,
    interruptible: Interruptible,
}

impl Signals {
    /// Must come before any thread is started that does not block them itself.
    pub fn block(takes_triggers: bool, interruptible: Interruptible) -> Result<Self> {
        use Signal::*;
        // A blocked signal is queued even if it is ignored, as nohup has that one.
        let hangup = (!is_ignored(SIGHUP as i32)).then_some(SIGHUP);
        let fatal = [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup);
        let mut blocked = SigSet::from(SIGCHLD);
        match interruptible {
            Interruptible::Anywhere | Interruptible::Waiting => blocked.extend(fatal),
            Interruptible::Never | Interruptible::NeverTstp => {
                let stop = (interruptible == Interruptible::NeverTstp).then_some(SIGTSTP);
                fatal.chain(stop).for_each(|signal| set_ignored(signal as i32, true));
            }
        }
        let mut set = blocked;
        set.extend(takes_triggers.then_some(TRIGGER));
        set.thread_block()?;
        reap_strays();
        let fd = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { fd, blocked, interruptible })
    }

    /// A trigger that comes before the trace then waits for it. It stays blocked to the end.
    pub fn block_trigger() -> Result<()> {
        Ok(SigSet::from(TRIGGER).thread_block()?)
    }

    /// The next of the pending signals that asks to stop.
    pub fn next_stop(&self) -> Result<Option<Signal>> {
        while let Some(info) = self.fd.read_signal()? {
            match Signal::try_from(info.ssi_signo as i32)? {
                Signal::SIGCHLD => reap_strays(),
                TRIGGER => {}
                signal => return Ok(Some(signal)),
            }
        }
        Ok(None)
    }

    /// From here on a signal ends the tracer at once, also if its output is blocked.
    pub fn unblock(self) -> Result<()> {
        while self.fd.read_signal()?.is_some() {}
        Ok(self.blocked.thread_unblock()?)
    }

    /// Returns a pending signal that asks to stop, if there is one. The command gets each that it has
    /// not had already: a terminal, `timeout` and `kill %1` signal the whole group.
    fn take(&self, rounds: &Rounds, command: Option<&Child>) -> Result<Option<Signal>> {
        let probe = &rounds.probe;
        let mut stop = None;
        while let Some(info) = self.fd.read_signal()? {
            let signal = Signal::try_from(info.ssi_signo as i32)?;
            if signal == Signal::SIGCHLD {
                reap_strays();
                continue;
            }
            if signal == TRIGGER {
                rounds.queue.note(now(), &Note::Trigger);
                continue;
            }
            let Some(command) = command else { return Ok(Some(signal)) };
            // A program that signals its own group does not mean the tracer. A peer does: it may be
            // what started the tracer.
            let mut is_from_target = false;
            probe.for_each_thread(|_, thread| {
                is_from_target |= thread.pid == info.ssi_pid && thread.flags & Thread::PEER == 0;
            })?;
            if is_from_target {
                continue;
            }
            stop = Some(signal);
            std::thread::sleep(SAME_SIGNAL / 10);
            let last_sent = Time(probe.shared()?.signalled[signal as usize]);
            if info.ssi_code != libc::SI_KERNEL && last_sent < now().before(SAME_SIGNAL) {
                command.signal(signal)?;
            }
        }
        Ok(stop)
    }
}

/// Returns the signal, if the tracer is to die of one.
pub fn until_over(
    rounds: &mut Rounds,
    signals: &Signals,
    command: Option<&Child>,
    limit: Option<Duration>,
    is_enough: &AtomicBool,
) -> Result<Option<Signal>> {
    let is_abrupt = signals.interruptible == Interruptible::Anywhere;
    let command = command.filter(|_| !is_abrupt);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (mut rings, signal) = (Watchers::default(), watch(signals.fd.as_fd())?);
        rounds.hotplug.reopened = rounds.reader.rings.cpus().collect();
        let mut deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut interpreters = rounds.probe.interpreters_wanted().map(watch).transpose()?;
        let starts = rounds.probe.starts().map(watch).transpose()?;
        let bell = rounds.probe.bell.as_ref().map(|it| watch(it.fd())).transpose()?;
        let (mut glances, mut next_glance) = (Glances::default(), None);
        let mut next_round = Instant::now();
        loop {
            for cpu in rounds.hotplug.reopened.drain(..) {
                rings.watch(cpu, watch(rounds.reader.rings.ring_fd(cpu))?);
            }
            let wants_round = tokio::select! {
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
                () = readable(&signal) => {
                    if let Some(signal) = signals.take(rounds, command)? {
                        if is_abrupt {
                            return Ok(Some(signal));
                        }
                        let grace = Instant::now() + command.map_or(Duration::ZERO, |_| GRACE);
                        deadline = Some(deadline.map_or(grace, |deadline| deadline.min(grace)));
                    }
                    if !rounds.has_targets() {
                        break;
                    }
                    false
                }
                () = when_readable(interpreters.as_ref()) => {
                    interpreters = None;
                    rounds.walk_interpreters();
                    false
                }
                () = when_readable(starts.as_ref()) => {
                    rounds.review_starts();
                    next_round = next_round.min(Instant::now() + rounds.interval());
                    false
                }
                () = when_readable(bell.as_ref()) => {
                    rounds.probe.bell.iter_mut().for_each(Bell::silence);
                    let wait = glances.wait(now());
                    next_glance = (!wait.is_zero()).then(|| Instant::now() + wait);
                    if wait.is_zero() {
                        rounds.arm_bell()?;
                    }
                    rounds.glance()?;
                    rounds.is_due()
                }
                () = sleep_until(next_glance.unwrap_or(next_round)), if next_glance.is_some() => {
                    next_glance = None;
                    rounds.arm_bell()?;
                    rounds.glance()?;
                    rounds.is_due()
                }
                () = sleep_until(next_round) => true,
                cpu = rings.next() => {
                    !rounds.reader.drain_what_fits(cpu, &rounds.queue) || rounds.is_due()
                }
            };
            if wants_round {
                if !rounds.has_targets() || is_enough.load(Ordering::Relaxed) {
                    break;
                }
                let wait = if rounds.reader.has_room_for_a_round(&rounds.queue) {
                    if !rounds.run()? {
                        break;
                    }
                    rounds.interval()
                } else {
                    rounds.reader.drain_all_that_fits(&rounds.queue);
                    LOOK_FOR_ROOM
                };
                next_round = Instant::now() + wait;
            }
        }
        Ok(None)
    })
}

/// A task for each ring, so that one that wakes the reader costs the same however many there are.
#[derive(Default)]
struct Watchers {
    tasks: JoinSet<(u32, AsyncFd<OwnedFd>)>,
    by_cpu: FxHashMap<u32, AbortHandle>,
}

impl Watchers {
    /// In place of the CPU's earlier event.
    fn watch(&mut self, cpu: u32, event: AsyncFd<OwnedFd>) {
        let task = self.tasks.spawn(async move {
            readable(&event).await;
            (cpu, event)
        });
        self.by_cpu.insert(cpu, task).inspect(AbortHandle::abort);
    }

    /// The next CPU whose ring wants draining.
    async fn next(&mut self) -> u32 {
        loop {
            match self.tasks.join_next_with_id().await {
                Some(Ok((task, (cpu, event)))) if self.by_cpu[&cpu].id() == task => {
                    self.watch(cpu, event);
                    return cpu;
                }
                Some(_) => {}
                None => pending().await,
            }
        }
    }
}

async fn when_readable(descriptor: Option<&AsyncFd<OwnedFd>>) {
    match descriptor {
        Some(descriptor) => readable(descriptor).await,
        None => pending().await,
    }
}

/// Never, once the descriptor has hung up, as newer kernels have the events of an offline CPU do.
async fn readable(descriptor: &AsyncFd<OwnedFd>) {
    match descriptor.readable().await {
        Ok(mut guard) if !guard.ready().is_read_closed() => guard.clear_ready(),
        _ => pending().await,
    }
}
