//! Looks at each sample on its way to the trace, and puts in front of it what only this machine
//! knows: a waker's mappings, a lock's holder, a socket's peer, a process's arguments and what
//! surrounds a delay. It also has the processes traced that some work turns out to wait for.
//!
//! This runs a round or so after the event. What has gone by then
//! stays unknown.

mod brokers;
mod budget;
mod disks;
mod following;
mod goroutines;
mod idle_holders;
mod limits;
mod locks;
mod namespaces;
mod other_ends;
mod overflows;
mod peers;
mod placements;
mod progress;
mod requests;
mod sessions;
mod sockets;
mod stalled;
mod surroundings;

use brokers::Brokers;
use budget::Budget;
use following::Following;
use goroutines::Goroutines;
use idle_holders::IdleHolders;
use peers::{Found, Peers};
use progress::Progress;
use requests::{SentRequests, Slow};
use rustc_hash::FxHashMap;
use surroundings::Surroundings;
use tracer_ebpf::causes::{DeepSleep, lock};
use tracer_ebpf::exchange::{Server, Turn};
use tracer_ebpf::item::{self, kind};
use tracer_ebpf::piece::{self, image};
use tracer_ebpf::why::{ARGUMENT_BYTES, Party, Wake, role};

use super::kernel_names::KernelNames;
use crate::base::ids::{Pid, Tid, Time};
use crate::base::procfs;
use crate::format::payload::{self, Item, Note};
use crate::format::perf::{Body, Comm, Mmap, TaskChange, encode};
use crate::source::live::snapshot;
use crate::source::probe::{DiskWriters, PeerEnroller};
use crate::syscall::capture::{Phase, push_piece};

/// The processes that are not traced and whose mappings are followed, because they woke a target.
/// One more displaces the one that did so longest ago, which may have ended unseen.
const MAX_WAKERS: usize = 1024;

/// The sleepers whose last waker is remembered, until their calls come.
const MAX_WOKEN: usize = 1 << 12;

/// A server is followed once a command has waited for it this long in all.
const COMMAND_THRESHOLDS: u64 = 10;

/// Where the kernel takes a FUSE daemon's reply.
const FUSE_REPLY: &[u8] = b"fuse_dev_do_write";

pub struct Lookups {
    /// From this long on, a request is slow. None unless the sockets' turns are sent.
    threshold: Option<u64>,
    /// The targets are a command, any of whose waits may be on its path.
    has_command: bool,
    /// A target has read a request. Without that or a command, a wait for a message holds nothing up.
    has_served: bool,
    following: Option<Following>,
    requests: SentRequests,
    goroutines: Goroutines,
    /// By sleeper, the start of its span and the thread that woke it.
    woken: FxHashMap<Tid, (u64, Pid, Tid)>,
    idle_holders: IdleHolders,
    brokers: Brokers,
    /// Each process that another has waited for, since they were last followed.
    awaited: Vec<(Pid, Pid)>,
    /// With the time of their last wake-up.
    wakers: FxHashMap<Pid, Time>,
    peers: Peers,
    progress: Progress,
    surroundings: Surroundings,
    /// The thread whose wake-up comes next, if it has waited for a lock of the kernel's.
    lock_waiter: Option<Tid>,
    budget: Budget,
    /// Records to put in front of the one that is being looked at, and the time that they get.
    answers: Vec<u8>,
    time: Time,
}

impl Lookups {
    pub fn new(
        threshold: Option<u64>,
        enroller: Option<PeerEnroller>,
        writers: DiskWriters,
    ) -> Self {
        Self {
            threshold,
            has_command: false,
            has_served: false,
            following: enroller.map(Following::new),
            requests: SentRequests::default(),
            goroutines: Goroutines::default(),
            woken: FxHashMap::default(),
            idle_holders: IdleHolders::default(),
            brokers: Brokers::default(),
            awaited: Vec::new(),
            wakers: FxHashMap::default(),
            peers: Peers::default(),
            progress: Progress::default(),
            surroundings: Surroundings::new(writers),
            lock_waiter: None,
            budget: Budget::default(),
            answers: Vec::new(),
            time: Time(0),
        }
    }

    /// The records to put after those of a round that ends at `time`.
    pub fn after_round(&mut self, time: Time, is_traced: impl Fn(Pid) -> bool) -> Vec<u8> {
        self.time = time;
        let threshold = self.threshold.filter(|_| procfs::is_own()).unwrap_or(u64::MAX);
        for slow in self.requests.take_slow(time, threshold) {
            let found = self.name_other_end(slow, &is_traced);
            let is_followed = self.following.is_some();
            let rivals = found.holder.filter(|_| is_followed);
            let rivals = rivals.and_then(|it| self.budget.spend(|| sessions::rivals_of(it)));
            let servers = found.holder.into_iter().chain(found.listeners).chain(found.ancestors);
            let servers = servers.chain(rivals.iter().flatten().copied());
            self.awaited.extend(servers.map(|server| (slow.pid, server)));
            for rival in rivals.into_iter().flatten().filter(|&it| !is_traced(it)) {
                let open = self.budget.spend(|| sessions::open_transaction(rival, slow.end));
                open.flatten().into_iter().for_each(|it| self.follow_client(it, &is_traced));
            }
        }
        for payload in self.surroundings.after_round(time, &is_traced) {
            self.send(&payload);
        }
        for (pid, reading) in self.progress.poll(time) {
            self.note(pid, pid.leader(), time, &Note::Reading(reading));
        }
        for payload in self.goroutines.after_round(time, &is_traced) {
            self.send(&payload);
        }
        for socket in [self.idle_holders.take_due(), self.brokers.take_due()].concat() {
            self.follow_client(socket, &is_traced);
        }
        for (waiter, other) in self.awaited.drain(..).filter(|&(_, other)| !is_traced(other)) {
            if let Some(following) = &mut self.following {
                following.follow(waiter, other);
            }
        }
        std::mem::take(&mut self.answers)
    }

    fn follow_client(&mut self, socket: Slow, is_traced: impl Fn(Pid) -> bool) {
        let client = self.name_other_end(socket, is_traced).holder;
        self.awaited.extend(client.map(|client| (socket.pid, client)));
    }

    fn name_other_end(
        &mut self,
        Slow { pid, socket, end }: Slow,
        is_traced: impl Fn(Pid) -> bool,
    ) -> Found {
        let found = self.peers.find(pid, end, is_traced, &mut self.budget);
        // A server that is stopped accepts no connection.
        let is_listener_stopped = || found.listeners.iter().all(|&pid| procfs::is_stopped(pid));
        let listener = || found.listeners.first().copied().filter(|_| is_listener_stopped());
        if let Some(pid) = found.holder.or_else(listener) {
            let mut header = payload::header(kind::SERVER, Pid(0), Tid(0), self.time);
            header.flags =
                if found.holder.is_none() || procfs::is_stopped(pid) { Server::STOPPED } else { 0 };
            let mut process = Party { pid: pid.0, tid: pid.0, ..Party::default() };
            let name = snapshot::comm(pid, pid.leader());
            process.comm.iter_mut().zip(name).for_each(|(to, from)| *to = from);
            self.send(&payload::single(&Server { header, process, socket, reserved: 0 }, &[]));
        }
        found
    }

    /// Whether this is a side-band record of a waker.
    pub fn follows(&self, body: &Body<'_>) -> bool {
        match body {
            Body::Mmap(Mmap { pid, .. })
            | Body::Comm(Comm { pid, .. })
            | Body::Exit(TaskChange { pid, .. }) => self.is_waker(*pid),
            _ => false,
        }
    }

    pub fn is_waker(&self, pid: Pid) -> bool {
        self.wakers.contains_key(&pid)
    }

    /// For the end of the trace.
    pub fn warning(&self) -> Option<String> {
        let refused = self.following.as_ref().map_or(0, |following| following.refused);
        let parts = [
            (
                self.budget.skipped,
                "waits have no peer or lock holder: looking for those may take only a tenth of the time",
            ),
            (
                refused,
                "waits were not followed into their peers: there were too many, or too far away",
            ),
        ];
        let parts = parts.into_iter().filter(|(count, _)| *count != 0);
        let parts = Vec::from_iter(parts.map(|(count, what)| format!("{count} {what}")));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// The records to put in front of this one.
    pub fn before(
        &mut self,
        body: &Body<'_>,
        time: Time,
        is_traced: impl Fn(Pid) -> bool,
        names: &mut KernelNames,
    ) -> Vec<u8> {
        self.time = time;
        match body {
            Body::Sample(sample) => {
                for (_, item) in payload::items(sample.raw.unwrap_or_default()) {
                    self.item(&item, sample.stack_user.is_some(), &is_traced);
                    if is_lead_item(&item) {
                        continue;
                    }
                    self.follow_through_kernel(&item, names);
                    for note in self.surroundings.before(&item).into_iter().flatten() {
                        self.note(item.pid(), item.tid(), just_before(&item), &note);
                    }
                }
            }
            Body::Exit(task)
                if task.tid == task.pid.leader() && self.wakers.remove(&task.pid).is_some() =>
            {
                self.note(task.pid, task.tid, time, &Note::WakerGone);
            }
            _ => {}
        }
        std::mem::take(&mut self.answers)
    }

    fn item(&mut self, item: &Item<'_>, has_stack: bool, is_traced: impl Fn(Pid) -> bool) {
        match item.header.kind {
            kind::WAKE if let Some((wake, _)) = item.parse::<Wake>() => {
                let pid = Pid(wake.waker.pid);
                if has_stack {
                    if self.woken.len() == MAX_WOKEN {
                        self.woken.clear();
                    }
                    self.woken.insert(item.tid(), (wake.since, pid, Tid(wake.waker.tid)));
                }
                if has_stack && !is_traced(pid) && self.wakers.insert(pid, self.time).is_none() {
                    self.forget_oldest_waker();
                    self.answers.extend(snapshot::mappings(
                        pid,
                        Tid(wake.waker.tid),
                        just_before(item),
                    ));
                }
            }
            kind::TURN if let Some(threshold) = self.threshold => {
                self.following.iter_mut().for_each(|following| following.note_turn(item.pid()));
                if !self.following.as_ref().is_some_and(|it| it.is_peer(item.pid())) {
                    self.has_served |= item.header.flags & Turn::ROLE == role::ACCEPTED;
                } else if self.has_served || self.has_command {
                    self.brokers.take(item, threshold);
                }
                self.goroutines.take(item, threshold);
                // A busy service would have all its servers traced.
                let thresholds = if self.has_command { COMMAND_THRESHOLDS } else { u64::MAX };
                self.requests.take(item, threshold, threshold.saturating_mul(thresholds))
            }
            kind::START if let Some((start, _)) = item.parse::<item::Start>() => {
                self.has_command |= item.has(item::Start::COMMAND);
                let is_attached =
                    start.parent_pid == 0 && !item.has(item::Start::COMMAND | item::Start::AGAIN);
                if is_attached && item.tid() == item.pid().leader() && self.threshold.is_some() {
                    self.introduce(item);
                }
            }
            kind::HOT | kind::RUNNING
                if self.has_command && self.threshold.is_some() && procfs::is_own() =>
            {
                self.progress.note_busy(item.pid());
            }
            kind::EXIT if item.has(item::Exit::LAST_THREAD) => {
                self.following.iter_mut().for_each(|following| following.note_exit(item.pid()));
            }
            kind::CALL | kind::CALL_PENDING
                if !item.has(item::Call::CONTEXT) && procfs::is_own() =>
            {
                self.find_other_end(item, is_traced);
            }
            kind::OPERATION if procfs::is_own() => _ = self.find_end_of_operation(item, is_traced),
            _ => {}
        }
    }

    /// The holder of a lock of the kernel's is waited for, and so is a FUSE daemon.
    fn follow_through_kernel(&mut self, item: &Item<'_>, names: &mut KernelNames) {
        let Some(threshold) = self.threshold else { return };
        match item.header.kind {
            kind::DEEP_SLEEP if let Some((sleep, _)) = item.parse::<DeepSleep>() => {
                self.lock_waiter = (sleep.lock != lock::NONE).then_some(item.tid());
            }
            kind::WAKE if let Some((wake, _)) = item.parse::<Wake>() => {
                let has_lock = self.lock_waiter.take_if(|tid| *tid == item.tid()).is_some();
                let is_fuse = |&address: &u64| names.function(address) == Some(FUSE_REPLY);
                if wake.waker.pid != 0
                    && item.time().since(Time(wake.asleep_since)) >= threshold
                    && (has_lock
                        || wake.waker_frames.iter().take_while(|&&it| it != 0).any(is_fuse))
                {
                    self.awaited.push((item.pid(), Pid(wake.waker.pid)));
                }
            }
            _ => {}
        }
    }

    /// Sends what a process was before it was traced. A target's mappings have been sent already.
    fn introduce(&mut self, start: &Item<'_>) {
        let (pid, tid, time) = (start.pid(), start.tid(), Time(start.time().0 + 1));
        if start.has(item::Start::PEER) {
            self.wakers.remove(&pid);
            self.answers.extend(snapshot::mappings(pid, tid, time));
        }
        let mut arguments =
            if procfs::is_own() { procfs::read(pid, "cmdline") } else { Vec::new() };
        arguments.truncate(ARGUMENT_BYTES as usize);
        let mut pieces = Vec::new();
        push_piece(&mut pieces, piece::kind::IMAGE, Phase::Exit, image::ARGUMENTS, &arguments);
        self.send(&payload::single(&payload::header(kind::ARGUMENTS, pid, tid, time), &pieces));
    }

    fn forget_oldest_waker(&mut self) {
        if self.wakers.len() > MAX_WAKERS
            && let Some((&pid, _)) = self.wakers.iter().min_by_key(|(_, time)| **time)
        {
            self.wakers.remove(&pid);
            self.note(pid, pid.leader(), self.time, &Note::WakerGone);
        }
    }

    fn note(&mut self, pid: Pid, tid: Tid, time: Time, note: &Note) {
        self.send(&note.about(pid, tid, time));
    }

    fn send(&mut self, payload: &[u8]) {
        self.answers.extend(encode::raw_sample(
            encode::SYNTHETIC_ID,
            Pid(0),
            Tid(0),
            self.time,
            payload,
        ));
    }
}

/// Whether it is only for the lookups.
pub fn is_lead(body: &Body<'_>) -> bool {
    let Body::Sample(sample) = body else { return false };
    payload::items(sample.raw.unwrap_or_default()).next().is_some_and(|(_, it)| is_lead_item(&it))
}

fn is_lead_item(item: &Item<'_>) -> bool {
    item.header.kind == kind::CALL_PENDING && item.has(payload::call_flag::LEAD)
}

fn just_before(item: &Item<'_>) -> Time {
    Time(item.time().0.saturating_sub(1))
}
