//! The live loop: sleeps until a ring fills, a round is due or a signal comes, until the trace ends.

use std::future::poll_fn;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::now;
use super::rounds::Rounds;
use crate::ids::Time;
use crate::probe::Probe;
use crate::sys::process::is_ignored;
use crate::sys::readiness::watch;

/// A blocked call is on the screen at most this long after it began, plus the time to print it.
const ROUND_INTERVAL: Duration = Duration::from_millis(40);
/// After Ctrl-C, how long the command has to die in the trace.
const GRACE: Duration = Duration::from_millis(500);
/// A signal that reaches the tracer and the command this close together was sent to both.
const SAME_SIGNAL: Duration = Duration::from_millis(200);

/// The signals that the loop takes. They are blocked, not handled, so that the command inherits
/// their dispositions as they were.
pub struct Signals(SignalFd);

impl Signals {
    fn set() -> SigSet {
        use Signal::*;
        // A blocked signal is queued even if it is ignored, as nohup has that one.
        let hangup = (!is_ignored(SIGHUP as i32)).then_some(SIGHUP);
        [SIGINT, SIGTERM, SIGQUIT, SIGCHLD].into_iter().chain(hangup).collect()
    }

    /// Must come before any other thread is started.
    pub fn block() -> Result<Self> {
        Self::set().thread_block()?;
        Ok(Self(SignalFd::with_flags(
            &Self::set(),
            SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC,
        )?))
    }

    /// From here on a signal ends the tracer at once, also if its output is blocked.
    pub fn unblock(self) -> Result<()> {
        while self.0.read_signal()?.is_some() {}
        Ok(Self::set().thread_unblock()?)
    }

    /// Returns whether one of the pending signals asks to stop. The command gets each that it has
    /// not had already: a terminal, `timeout` and `kill %1` signal the whole group.
    fn take(&self, probe: &Probe, command: Option<&Child>) -> Result<bool> {
        let mut stop = false;
        while let Some(info) = self.0.read_signal()? {
            let signal = Signal::try_from(info.ssi_signo as i32)?;
            if signal == Signal::SIGCHLD {
                continue;
            }
            let Some(command) = command else { return Ok(true) };
            // A program that signals its own group does not mean the tracer.
            let mut is_from_target = false;
            probe.for_each_thread(|_, thread| is_from_target |= thread.pid == info.ssi_pid)?;
            if is_from_target {
                continue;
            }
            stop = true;
            std::thread::sleep(SAME_SIGNAL / 10);
            let last_sent = Time(probe.shared()?.signalled[signal as usize]);
            if info.ssi_code != libc::SI_KERNEL && last_sent < now().before(SAME_SIGNAL) {
                // It has not been waited for, so the pid is still its own.
                kill(nix::unistd::Pid::from_raw(command.id() as i32), signal)?;
            }
        }
        Ok(stop)
    }
}

pub fn until_over(
    rounds: &mut Rounds,
    signals: &Signals,
    command: Option<&Child>,
    limit: Option<Duration>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let rings = (0..rounds.probe.cpu_count()).map(|cpu| watch(rounds.rings.ring_fd(cpu)));
        let rings = rings.collect::<Result<Vec<_>, _>>()?;
        let signal = [watch(signals.0.as_fd())?];
        let mut deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut ticks = interval(ROUND_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let wants_round = tokio::select! {
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
                () = any_readable(&signal) => {
                    if signals.take(&rounds.probe, command)? {
                        let grace = Instant::now() + command.map_or(Duration::ZERO, |_| GRACE);
                        deadline = Some(deadline.map_or(grace, |deadline| deadline.min(grace)));
                    }
                    if !rounds.has_targets() {
                        break;
                    }
                    false
                }
                _ = ticks.tick() => true,
                () = any_readable(&rings), if !rounds.queue.is_full() => {
                    rounds.drain();
                    rounds.is_due()
                }
            };
            if wants_round && !(rounds.has_targets() && (rounds.queue.is_full() || rounds.run()?)) {
                break;
            }
        }
        Ok(())
    })
}

async fn any_readable(descriptors: &[AsyncFd<OwnedFd>]) {
    poll_fn(|context| {
        let mut poll = Poll::Pending;
        for descriptor in descriptors {
            if let Poll::Ready(Ok(mut guard)) = descriptor.poll_read_ready(context) {
                guard.clear_ready();
                poll = Poll::Ready(());
            }
        }
        poll
    })
    .await;
}
