//! Decides when a delay is worth a look at the target's cgroups, its disk or its sockets.

use std::net::{IpAddr, SocketAddr};

use tracer_ebpf::causes::{DeepSleep, TcpDelay};
use tracer_ebpf::exchange::Turn;
use tracer_ebpf::item::{self, kind};
use tracer_ebpf::why::{Gap, Hot, ShortWait};

use super::budget::Budget;
use super::disks::{Disks, major_and_minor};
use super::limits::CgroupLimits;
use super::overflows::Overflows;
use super::placements::Placements;
use super::stalled::StalledSockets;
use crate::base::ids::{Pid, Time};
use crate::format::payload::{self, Item, Note};
use crate::source::probe::DiskWriters;
use crate::syscall::capture::Memory;

/// How often the counters are read whose rise is evidence.
const POLL_NS: u64 = 250_000_000;

pub struct Surroundings {
    limits: CgroupLimits,
    disks: Disks,
    overflows: Overflows,
    stalled: StalledSockets,
    placements: Placements,
    polled: Time,
    /// Its own, so that a flood of delays keeps no peer from being found.
    budget: Budget,
}

impl Surroundings {
    pub fn new(writers: DiskWriters) -> Self {
        let mut overflows = Overflows::default();
        overflows.note_old(Pid(std::process::id()));
        let (limits, stalled, placements, polled, budget) = Default::default();
        Self { limits, disks: Disks::new(writers), overflows, stalled, placements, polled, budget }
    }

    /// The payloads to put after a round that ends now.
    pub fn after_round(&mut self, now: Time, is_traced: impl Fn(Pid) -> bool) -> Vec<Vec<u8>> {
        if now.since(self.polled) < POLL_NS {
            return Vec::new();
        }
        self.polled = now;
        let found = self.budget.spend(|| {
            self.disks.poll(now);
            let overflows = self.overflows.poll(now, &is_traced);
            (overflows, self.stalled.poll(&self.overflows.namespaces().collect(), now, &is_traced))
        });
        let (overflows, delays) = found.unwrap_or_default();
        let mut payloads = Vec::from_iter(overflows.into_iter().filter_map(|overflow| {
            let pid = Pid(overflow.process.as_ref()?.pid);
            Some(Note::Overflow(overflow).about(pid, pid.leader(), now))
        }));
        for delay in delays {
            let pid = Pid(delay.header.pid);
            payloads.extend(self.overflow_for(&delay).map(|it| it.about(pid, pid.leader(), now)));
            payloads.push(payload::single(&delay, &[]));
        }
        payloads
    }

    fn overflow_for(&mut self, delay: &TcpDelay) -> Option<Note> {
        if ![TcpDelay::SYN_LOST, TcpDelay::ABANDONED, TcpDelay::FIRST_DATA_LOST]
            .contains(&delay.header.flags)
        {
            return None;
        }
        let server = SocketAddr::new(IpAddr::from(delay.address).to_canonical(), delay.port);
        let client = (Pid(delay.header.pid), delay.socket);
        let during = (Time(delay.since), Time(delay.header.time));
        self.budget.spend(|| self.overflows.of_server(client, server, during))?.map(Note::Overflow)
    }

    /// The notes to put in front of an item.
    pub fn before(&mut self, item: &Item<'_>) -> [Option<Note>; 3] {
        let (pid, now) = (item.pid(), item.time());
        let is_due = may_have_met_limit(item) && self.limits.is_due(pid, now);
        let limits = is_due.then(|| self.budget.spend(|| self.limits.changed(pid, now)).flatten());
        let placement = self.placements.look(item, &mut self.budget).map(Note::Placement);
        [limits.flatten().map(Note::Limits), placement, self.look_around(item)]
    }

    fn look_around(&mut self, item: &Item<'_>) -> Option<Note> {
        let (pid, now) = (item.pid(), item.time());
        match item.header.kind {
            kind::TURN if item.parse::<Turn>()?.0.serial == 1 => self.overflows.note_active(pid),
            kind::START
                if item.tid() == pid.leader() && item.parse::<item::Start>()?.0.parent_pid == 0 =>
            {
                self.overflows.note_old(pid);
                if !item.has(item::Start::COMMAND) {
                    self.stalled.suspect(pid);
                }
            }
            kind::EXIT if item.has(item::Exit::LAST_THREAD) => self.limits.forget(pid),
            kind::DEEP_SLEEP => {
                let (sleep, _) = item.parse::<DeepSleep>().filter(|(it, _)| it.disk != 0)?;
                return self.budget.spend(|| {
                    let mut load = self.disks.load(sleep.disk, pid, (Time(sleep.since), now))?;
                    load.limit = self.limits.on_disk(pid, &major_and_minor(sleep.disk));
                    Some(Note::Disk(load))
                })?;
            }
            kind::TCP_DELAY => {
                let (delay, _) = item.parse::<TcpDelay>()?;
                if matches!(delay.header.flags, TcpDelay::SYN_LOST | TcpDelay::ABANDONED) {
                    self.overflows.note_active(pid);
                    self.stalled.suspect(pid);
                }
                return self.overflow_for(&delay);
            }
            _ => {}
        }
        None
    }
}

/// A thread meets its cgroup's limits as it runs or sleeps in the kernel, or waits for a CPU.
fn may_have_met_limit(item: &Item<'_>) -> bool {
    match item.header.kind {
        // A long span is reported as it ends, and its process may end with it.
        kind::DEEP_SLEEP | kind::MAJOR_FAULT | kind::HOT => true,
        kind::RUNNING => item.parse::<Hot>().is_some_and(|(it, _)| it.frames[0] != 0),
        kind::SHORT_WAIT => item.has(ShortWait::THROTTLED),
        kind::GAP => item.parse::<Gap>().is_some_and(|(gap, _)| gap.split.throttled != 0),
        kind::CALL | kind::CALL_PENDING => {
            let circumstances = item.call().and_then(|it| Memory::new(it.2).circumstances());
            circumstances.is_some_and(|it| it.split.throttled != 0)
        }
        _ => false,
    }
}
