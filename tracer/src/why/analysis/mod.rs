//! Takes the events, keeps the graph and the exchanges up to date, and ends with the report.

mod causes;
mod circumstances;
mod closing;
mod operations;
mod requests;
mod spans;
mod wakers;
mod windows;

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::Label;
use super::diagnosis::{Diagnostician, runtimes};
use super::example::Example;
use super::exchanges::{ConnectionId, Exchanges, RequestTotals};
use super::graph::{Command, Graph, Parked, Sample, ThreadKey, Wait};
use super::labels;
use super::report::{SlowRequest, Verdict};
use super::retries::Episodes;
use super::runs::Runs;
use super::short::ShortSpans;
use super::silences::Silences;
use super::work::Works;
use crate::base::ids::{Pid, Tid, Time, nanoseconds};
use crate::syscall::capture::Abi;
use crate::trace::{Comm, Event, Exit, Gap, Observation, Origin, TcpDelay, Thread, Total};

/// How far back the graph goes when no work needs more: a wait is reported only as it ends.
const HISTORY_NS: u64 = 30_000_000_000;
/// The sockets of this many ended processes are looked for at once, or fewer after this long.
const ENDED_BATCH: usize = 256;
const ENDED_DELAY_NS: u64 = 1_000_000_000;
const MAX_PEERS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub threshold: Duration,
    /// The trace has the sockets' turns and the short waits. Without, only long spans are known.
    pub follows_work: bool,
    pub follows_peers: bool,
    /// The selection leaves some slow calls out.
    pub is_narrowed: bool,
    /// Requests are to have the ids of their callers' spans.
    pub reads_trace_parents: bool,
    /// Slow work is to come with its whole [`Path`](super::Path).
    pub keeps_paths: bool,
}

/// The first span of each is explained on its line.
type SpanKind = (Label, Option<(Abi, u32)>, Comm);

pub struct Analysis {
    options: Options,
    threshold: u64,
    start: Time,
    now: Time,
    graph: Graph,
    exchanges: Exchanges,
    requests: RequestTotals,
    works: Works,
    retries: Episodes,
    silences: Silences,
    short: ShortSpans,
    /// By program, those that were brief. And by command line, all.
    short_runs: Runs,
    runs: Runs,
    lock_words: labels::LockWords,
    diagnostician: Diagnostician,
    overflows: causes::Overflows,
    /// The command's first thread, unless there are other targets too.
    command: Option<ThreadKey>,
    has_attached: bool,
    /// The first process whose arguments were seen, with its latest.
    target: Option<(Pid, String)>,
    /// A request has been served to a client that is no target.
    has_outside_clients: bool,
    /// The connections that the targets have made.
    own_connections: FxHashSet<ConnectionId>,
    /// The connections that turned out to carry no requests.
    subscriptions: FxHashSet<ConnectionId>,
    peers: Vec<Thread>,
    /// Processes whose sockets have yet to be closed.
    ended: FxHashMap<Pid, Time>,
    explained: FxHashSet<SpanKind>,
    cpu_ns: u64,
    /// The targets' reads of sockets that were turns, and their operations on files.
    messages: u64,
    has_lost: bool,
    lost_wakes: u64,
    is_closed: bool,
    /// The stalls that have been reported as stuck, and not yet as ended.
    stuck: FxHashMap<Tid, (ThreadKey, Wait)>,
    reaped: FxHashMap<Tid, operations::Reaped>,
    /// The latest in which workers of an io_uring have slept inside an operation.
    worker_gaps: VecDeque<Gap>,
    /// The events so far have been from before the start.
    is_early: bool,
    /// Of the time before this, the records have only the state that it left.
    unseen_before: Time,
}

impl Analysis {
    pub fn new(options: Options) -> Self {
        let threshold = nanoseconds(options.threshold).max(1);
        Self {
            options,
            threshold,
            start: Time(0),
            now: Time(0),
            graph: Graph::new(options.follows_work),
            exchanges: Exchanges::new(threshold, options.reads_trace_parents),
            requests: RequestTotals::default(),
            works: Works::new(threshold, options.keeps_paths),
            retries: Episodes::default(),
            silences: Silences::default(),
            short: ShortSpans::default(),
            short_runs: Runs::default(),
            runs: Runs::default(),
            lock_words: labels::LockWords::default(),
            diagnostician: Diagnostician::default(),
            overflows: causes::Overflows::default(),
            command: None,
            has_attached: false,
            target: None,
            has_outside_clients: false,
            own_connections: FxHashSet::default(),
            subscriptions: FxHashSet::default(),
            peers: Vec::new(),
            ended: FxHashMap::default(),
            explained: FxHashSet::default(),
            cpu_ns: 0,
            messages: 0,
            has_lost: false,
            lost_wakes: 0,
            is_closed: false,
            stuck: FxHashMap::default(),
            reaped: FxHashMap::default(),
            worker_gaps: VecDeque::new(),
            is_early: false,
            unseen_before: Time(0),
        }
    }

    /// Returns the verdict on a call, a stuck call or a gap.
    pub fn judge(&mut self, event: &Event<'_>) -> Option<Verdict> {
        self.works.earn_steps();
        match *event {
            Event::Earlier(event) => {
                self.is_early = true;
                self.route(event).and(None)
            }
            Event::Warning(_) => None,
            _ => {
                if std::mem::take(&mut self.is_early) {
                    self.leave_earlier();
                }
                self.route(event)
            }
        }
    }

    fn route(&mut self, event: &Event<'_>) -> Option<Verdict> {
        match *event {
            Event::Peer(event) if self.options.follows_peers => self.take(event, true).and(None),
            _ => self.take(event, false),
        }
    }

    /// Walks the next slow request that is due. There are some after a tick and after [`Event::Closing`],
    /// and then all must be taken.
    pub fn next_slow_request(&mut self) -> Option<SlowRequest> {
        self.works.walk_next(&self.graph, if self.is_closed { Time::MAX } else { self.now })
    }

    fn take(&mut self, event: &Event<'_>, is_peer: bool) -> Option<Verdict> {
        match *event {
            Event::Call(call) => return self.call_or_reaped(call, is_peer),
            Event::Operation(call) => return Some(self.operation(call)),
            Event::Stuck { call, is_last, .. } => return self.call(call, is_last, is_peer),
            Event::Gap(gap) => return Some(self.gap(gap, is_peer)),
            Event::Observed(observation) => self.observe(observation, is_peer),
            Event::ShortCall(call) => self.short_call(call, is_peer),
            Event::Renamed { thread, .. } => _ = self.graph.line(thread, self.now, is_peer),
            Event::Exit(Exit { thread, time, status, superseded_by: None, .. }) => {
                if let Some((process, _)) = self.graph.process_mut(thread.tid) {
                    process.status = status.code().unwrap_or(0) as u8;
                }
                self.end(thread, time);
            }
            Event::Vanished(thread) => self.end(thread, self.now),
            Event::Renumbered { old, thread } => self.end(Thread { tid: old, ..thread }, self.now),
            _ if is_peer => {}
            Event::ShortGap(gap) => {
                self.sample_short_span(Example::of_gap(gap), &gap.why, labels::of_gap(gap.thread))
            }
            Event::OperationSample(call) => self.sample_operation(call),
            Event::OperationTotal(Total { key, sums }) => {
                if !self.is_peer(Pid(key.pid)) {
                    self.messages = self.messages.saturating_add(sums.calls);
                }
                self.graph.operations.count(Pid(key.pid), key.number, sums.calls, sums.total_ns)
            }
            Event::ShortTotal(total) if !self.is_peer(Pid(total.key.pid)) => self.short.add(&total),
            Event::Settled(pid) => {
                self.short.settle(pid, self.threshold, self.now.since(self.start))
            }
            Event::Started(_, Origin::Attached) => self.has_attached = true,
            Event::Started(thread, Origin::Command) => {
                self.command = self.graph.find(thread.tid).map(|line| line.key);
            }
            Event::Begin(time, run) => {
                self.unseen_before = Time(run.excerpt.as_ref().map_or(0, |it| it.since));
                self.exchanges.unseen_before = self.unseen_before;
                self.start = time;
                self.now = time;
            }
            Event::Lost(lost) => {
                self.has_lost = true;
                self.stuck.clear();
                self.exchanges.note_loss(lost.time);
            }
            Event::Tick(time) => self.tick(time),
            Event::Closing(time) => self.close(time),
            _ => {}
        }
        None
    }

    fn observe(&mut self, observation: &Observation<'_>, is_peer: bool) {
        match observation {
            Observation::Birth(birth) => {
                self.graph.begin(birth, is_peer);
                let is_first = birth.thread.tid == birth.thread.pid.leader();
                if is_peer && is_first && birth.creator.is_none() && self.peers.len() < MAX_PEERS {
                    self.peers.push(birth.thread);
                }
            }
            Observation::InnerId { tid, inner_tid } => {
                self.graph.find_mut(*tid).into_iter().for_each(|line| line.inner_tid = *inner_tid);
            }
            Observation::Limits(pid, limits) => self.diagnostician.set_limits(*pid, limits),
            Observation::Overflow(time, overflow) => self.overflow(*time, overflow, is_peer),
            Observation::TcpDelay(delay) => {
                let delay = &TcpDelay { since: delay.since.max(self.start), ..*delay };
                let end = self.exchanges.delay(delay);
                self.graph.add_tcp_delay(delay, end);
            }
            _ if !self.options.follows_work => {}
            Observation::Arguments { pid, time, bytes } => {
                if let Some(command) = Command::new(bytes) {
                    if !is_peer && self.target.as_ref().is_none_or(|(first, _)| first == pid) {
                        self.target = Some((*pid, command.text.clone()));
                    }
                    self.graph.execute(*pid, *time, command);
                }
            }
            Observation::Reading(pid, reading) => {
                if let Some((process, _)) = self.graph.process_mut(pid.leader()) {
                    process.inputs.add(reading);
                }
            }
            &Observation::Placement(tid, placement) => {
                self.graph
                    .find_mut(tid)
                    .into_iter()
                    .for_each(|it| it.placement = Some(placement.clone()));
            }
            Observation::Turn(turn) => self.turn(turn, is_peer),
            Observation::Closed { socket, time } => {
                self.exchanges.close(*socket, *time);
                self.take_changes();
            }
            &Observation::Server { socket, process, is_stopped } => {
                self.graph.calls.add_server(socket, process, is_stopped)
            }
            Observation::Goroutine { socket, seen, stack } => {
                let parked = stack.clone().and_then(|stack| {
                    Some(Parked { diagnosis: runtimes::of_goroutine(&stack)?, stack })
                });
                self.graph.add_goroutine(*socket, *seen, parked);
            }
            Observation::ShortWait(wait) => self.short_wait(wait, is_peer),
            Observation::Running(running) => {
                let (pid, hot) = (running.thread.pid, running.hot.clone());
                let diagnosis = self.diagnostician.of_tick(pid, &hot);
                let sample = Sample { time: running.time, call: running.call, hot, diagnosis };
                self.short.sample_tick(pid, &sample);
                self.graph.line(running.thread, running.time, is_peer).samples.push_back(sample);
                self.graph.note_computing(running.thread.tid);
                self.cpu_ns =
                    self.cpu_ns.saturating_add(if is_peer { 0 } else { running.period_ns });
            }
        }
    }

    /// Whether a process is traced only because some work waited for it.
    pub fn is_peer(&self, pid: Pid) -> bool {
        !self.peers.is_empty()
            && self.graph.process_with(pid).is_some_and(|process| process.is_peer)
    }

    /// The shortest wait that the kernel side reports.
    fn floor(&self) -> u64 {
        tracer_ebpf::why::shortest_wait(self.threshold)
    }

    fn end(&mut self, thread: Thread, time: Time) {
        self.stuck.remove(&thread.tid);
        self.reaped.remove(&thread.tid);
        if let Some(episode) = self.retries.end(thread.tid) {
            self.retry_loop(&episode, true);
        }
        if self.graph.end(thread.tid, time) {
            self.ended.insert(thread.pid, time);
            self.diagnostician.forget(thread.pid);
            let process = self.graph.process_with(thread.pid);
            let own = process
                .filter(|it| !it.is_peer && it.first_exec.is_some() && self.command.is_some());
            if let Some(command) = own.and_then(|process| process.command_at(time)) {
                self.runs.add(&command.without_directory().into());
            }
            let brief = process.filter(|it| !it.is_peer && it.is_brief(self.threshold));
            if let Some(command) = brief.and_then(|process| process.command_at(time)) {
                self.short_runs.add(&command.program);
            }
        }
    }

    fn tick(&mut self, now: Time) {
        self.now = now;
        if self.ended.len() >= ENDED_BATCH
            || self.ended.values().any(|it| now.since(*it) > ENDED_DELAY_NS)
        {
            self.close_sockets(None);
        }
        self.exchanges.tick(now);
        self.take_changes();
        if self.graph.is_due_for_cleaning() {
            let recent = Time(now.0.saturating_sub(HISTORY_NS));
            let command = self.command.filter(|_| self.is_about_command()).map(|_| self.start);
            let needed = [command, self.exchanges.oldest_open(), self.works.oldest()];
            self.graph.clean(needed.into_iter().flatten().fold(recent, Time::min), now);
        }
    }

    fn is_about_command(&self) -> bool {
        self.options.follows_work && !self.has_attached && !self.has_outside_clients
    }
}
