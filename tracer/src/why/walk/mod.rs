//! The one walk: back from the end of a piece of work, to whatever it was waiting for at each moment.
//!
//! Where a thread ran, the time is its own. Where it waited, the walk goes over to whoever ended the
//! wait, for that interval. Each stretch of the work's time is given at most once, with the chain of hops
//! that leads to it. What is not given is unexplained. A chain that meets itself is a deadlock.

mod brief_steps;
mod failures;
mod goroutines;
mod hop;
mod operations;
mod pauses;
mod polled_children;
mod pools;
mod relays;
mod requests;
mod running;
mod sleeps;
mod turn_taking;

use std::sync::Arc;

pub use failures::Failure;
pub use hop::{Hop, Startup};

use super::cause::{Cause, Idle, Label};
use super::diagnosis::KnownCause;
use super::exchanges::Request;
use super::graph::{Graph, ThreadKey, Timeline, Wait};
use super::interval::Interval;
use crate::base::ids::Time;

const MAX_DEPTH: usize = 48;
/// A pause between two round trips is work of its own if it is this many times as long as one, and not short.
const PAUSE_TRIPS: u64 = 4;

/// Takes each stretch of the work's time. Its length is the last hop's.
pub trait Sink {
    fn take(&mut self, chain: &[Hop]);

    /// The wait had counted as idle.
    fn revoke_idle(&mut self, _: &Wait) {}
}

pub struct Walk<'a> {
    graph: &'a Graph,
    sink: &'a mut dyn Sink,
    threshold: u64,
    /// How many more waits may be looked at.
    pub steps: u64,
    chain: Vec<Hop>,
    /// The threads that are waiting for the one that is being walked, and that one.
    path: Vec<ThreadKey>,
    /// The request that is being walked. An event loop's other waits are then none of its business.
    serving: Option<Arc<str>>,
    /// The socket that it came on, when it was read, and by whom.
    socket: Option<u32>,
    opened: Option<Time>,
    reader: Option<ThreadKey>,
    is_queue: bool,
    /// The thread is going on with a reply that it has just read for that request.
    has_read_reply: bool,
    /// The request whose reply came just before the stretch that is being walked.
    last_reply: Option<Arc<Request>>,
    /// A server is being walked for a request so quick that only its stalls say anything.
    is_in_quick_request: bool,
    /// The thread on the path that the last one to be walked was handed back to.
    handed_to: Option<ThreadKey>,
    /// The birth of the last child that a thread was found to have polled for.
    polled_from: Option<Time>,
    /// The last stretch in which an event loop was found to work in brief steps.
    brief_steps: Option<(ThreadKey, Interval)>,
    /// A wait was left out, as it seemed to be meant.
    has_met_long_poll: bool,
    /// The time that has been given to the sink.
    pub given: u64,
}

/// How far back a thread's time has been dealt with.
enum Reached {
    Until(Time),
    /// And what came before is the business of a thread that is waiting for this one.
    HandedBack(Time),
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, threshold: u64, steps: u64, sink: &'a mut dyn Sink) -> Self {
        let (chain, path) = Default::default();
        Self {
            graph,
            sink,
            threshold,
            steps,
            chain,
            path,
            serving: None,
            socket: None,
            opened: None,
            reader: None,
            is_queue: false,
            has_read_reply: false,
            last_reply: None,
            is_in_quick_request: false,
            handed_to: None,
            polled_from: None,
            brief_steps: None,
            has_met_long_poll: false,
            given: 0,
        }
    }

    /// Walks one span by itself. Its sleep is left out unless `is_stall`.
    pub fn span(&mut self, line: &'a Timeline, wait: &Wait, is_stall: bool) {
        self.path.push(line.key);
        self.runnable(line, wait, Interval::new(wait.span.start, wait.asleep.start));
        if is_stall && !wait.asleep.is_empty() {
            self.sleep(line, (0, wait), wait.asleep, wait.asleep.start);
        }
        self.runnable(line, wait, Interval::new(wait.asleep.end, wait.span.end));
        self.path.pop();
    }

    /// Returns how far back it got: to the start, unless the thread's part began later.
    pub fn thread(&mut self, line: &'a Timeline, within: Interval) -> Time {
        if within.is_empty() || self.path.len() == MAX_DEPTH {
            return within.end;
        }
        self.path.push(line.key);
        let reached = self.own_time(line, within);
        let creator = line.creator.filter(|creator| !self.path.contains(creator));
        let reached = match (reached, creator.and_then(|creator| self.graph.get(creator))) {
            (Reached::Until(time), Some(creator)) if time == line.since => {
                self.thread(creator, Interval::new(within.start, time))
            }
            (Reached::Until(time) | Reached::HandedBack(time), _) => time,
        };
        self.path.pop();
        reached
    }

    fn own_time(&mut self, line: &'a Timeline, within: Interval) -> Reached {
        let (start, mut cursor) = (within.start.max(line.since), within.end);
        // The round trip that the walk has just passed, and when it began.
        let mut sequel: Option<(&Arc<Request>, Time)> = None;
        while cursor > start && self.steps != 0 {
            self.steps -= 1;
            let found = line.wait_before(cursor).filter(|(_, wait)| wait.span.end > start);
            let Some((index, wait)) = found else {
                self.running(line, Interval::new(start, cursor));
                return Reached::Until(start);
            };
            let whole = Interval::new(wait.span.start, cursor).within(Interval::new(start, cursor));
            // What a thread does between two round trips of a row is a part of their cost.
            if let Some((later, began)) = sequel
                && self.is_in_row(line, index, later, Interval::new(start, began))
            {
                let request = wait.reply.as_ref().unwrap_or(later);
                self.round_trip(self.hop(line, wait, whole), request, whole);
                sequel = Some((request, if wait.reply.is_some() { whole.start } else { began }));
                cursor = whole.start;
                continue;
            }
            self.running(line, Interval::new(wait.span.end, cursor));
            match self.wait(line, (index, wait), Interval::new(start, cursor)) {
                Reached::Until(time) => cursor = time,
                handed_back => return handed_back,
            }
            sequel = wait.reply.as_ref().filter(|_| !self.merges(line)).map(|it| (it, cursor));
        }
        Reached::Until(cursor)
    }

    /// Whether a like round trip came soon before `later`, with no other sleep between the two. It is looked
    /// for from this wait back, in the work's time before `later`.
    fn is_in_row(&self, line: &Timeline, index: usize, later: &Request, before: Interval) -> bool {
        let longest_pause = later.duration().saturating_mul(PAUSE_TRIPS).max(self.threshold / 4);
        let is_near = |wait: &&Wait| {
            wait.example.is_none()
                && wait.span.end > before.start
                && before.end.since(wait.span.end) < longest_pause
                && before.end.since(wait.span.start) < self.threshold
        };
        let mut near = line.waits.range(..=index).rev().take_while(is_near);
        let last = near.find(|wait| wait.reply.is_some() || !wait.asleep.is_empty());
        last.and_then(|wait| wait.reply.as_ref()).is_some_and(|it| it.is_like(later))
    }

    fn wait(&mut self, line: &'a Timeline, found: (usize, &Wait), within: Interval) -> Reached {
        let (_, wait) = found;
        self.runnable(line, wait, Interval::new(wait.asleep.end, wait.span.end).within(within));
        let asleep = wait.asleep.within(within);
        let mut cursor = within.end.min(wait.asleep.start);
        if !asleep.is_empty() {
            let polled = self.polled_child(line, found, asleep, within.start);
            match polled.unwrap_or_else(|| self.sleep(line, found, asleep, within.start)) {
                Reached::Until(time) => cursor = time,
                handed_back => return handed_back,
            }
        }
        self.runnable(line, wait, Interval::new(wait.span.start, cursor).within(within));
        Reached::Until(cursor.min(wait.span.start).max(within.start))
    }

    /// Whether the thread's waits for events may be for other requests than the one being walked.
    fn merges(&self, line: &Timeline) -> bool {
        line.multiplexes
            && self.serving.is_some()
            && !self.is_queue
            && !self.graph.has_one_client(line)
            && !self.graph.has_had_no_turn(line)
    }

    fn hop(&self, line: &Timeline, wait: &Wait, stretch: Interval) -> Hop {
        let hop = self.bare_hop(line, wait.label, stretch);
        let diagnosis = wait.sleep_diagnosis().cloned();
        let is_unowned = wait.example.is_some()
            && !wait.is_for_events()
            && (!self.has_read_reply || wait.blocks_loop)
            && self.merges(line)
            && self.graph.is_event_loop(line)
            && line.at_work_on(stretch.middle()).is_none();
        let serving = hop.serving.filter(|_| !is_unowned);
        Hop {
            call: wait.call,
            example: wait.example.clone(),
            file: wait.file.clone(),
            remote: wait.remote,
            diagnosis,
            is_unowned,
            serving,
            ..hop
        }
    }

    fn bare_hop(&self, line: &Timeline, label: Label, stretch: Interval) -> Hop {
        let process = self.graph.process(line);
        // A runtime moves a request from thread to thread, with no call to show it.
        let mut since_request = self.chain.iter().rev().take_while(|hop| hop.request.is_none());
        let is_first = self.chain.last().is_none_or(|hop| hop.request.is_some());
        let is_own = !self.is_queue
            && (is_first || line.multiplexes)
            && since_request.all(|hop| !hop.label.is_stall() && hop.thread.pid == line.thread.pid);
        let walked = self.serving.as_ref().filter(|_| is_own);
        let is_in_full_pool =
            self.chain.last().and_then(Hop::known_cause) == Some(KnownCause::LibuvPool);
        Hop {
            command: process.and_then(|process| process.command_at(stretch.middle())).cloned(),
            is_peer: process.is_some_and(|process| process.is_peer),
            is_brief: process.is_some_and(|process| process.is_brief(self.threshold)),
            serves: line.serves,
            serving: match label {
                Label::Stall(Cause::SetAside) => walked.cloned(),
                // It takes job after job, with no call to show whose each is.
                _ if is_in_full_pool => None,
                _ if self.graph.is_of_libuv_pool(line) => line
                    .serving_at(stretch.middle())
                    .filter(|&it| Some(it) == self.serving.as_ref())
                    .cloned(),
                // What a loop read last says nothing of a wait for events, or of what follows one.
                _ if self.graph.is_event_loop(line) => match label {
                    Label::Idle(Idle::Events | Idle::Timeout | Idle::NextRequest)
                        if walked.is_some() =>
                    {
                        walked.cloned()
                    }
                    _ => line.at_work_on(stretch.middle()).or(walked).cloned(),
                },
                _ => line.serving_at(stretch.middle()).or(walked).cloned(),
            },
            is_queue: self.is_queue,
            startup: self.startup(line, stretch),
            after_failure: self
                .failed()
                .filter(|_| is_first && label == Label::Stall(Cause::SetAside)),
            start: stretch.start,
            total_ns: stretch.nanoseconds(),
            ..Hop::new(line.thread, label)
        }
    }

    /// For a thread that keeps a request in its queue.
    fn startup(&self, line: &Timeline, stretch: Interval) -> Option<Startup> {
        let reader = self.graph.get(self.reader.filter(|_| self.is_queue)?)?;
        let born = self.graph.process(reader)?.born?;
        let is_first_hop = self.chain.last().is_none_or(|hop| hop.request.is_some());
        if !is_first_hop {
            None
        } else if line.process != reader.process {
            (stretch.end <= born).then_some(Startup::Pending)
        } else {
            reader.first_served.is_some_and(|it| stretch.end <= it).then_some(Startup::Begun)
        }
    }

    /// Whether a server waits for room for its reply, which a proxy before it is not taking.
    fn is_back_pressure(&self, hop: &Hop) -> bool {
        hop.label == Label::Stall(Cause::SocketFull)
            && self.chain.last().zip(hop.example.as_ref()).is_some_and(|(proxy, example)| {
                let reader = example.peer.as_ref().and_then(|peer| peer.process);
                proxy.request.is_some()
                    && proxy.serves
                    && (example.socket == self.socket
                        || reader.is_some_and(|it| it.pid == proxy.thread.pid))
            })
    }

    /// Ends the chain with this hop.
    fn give(&mut self, hop: Hop) {
        let is_stall =
            || matches!(hop.cause(), Cause::Disk | Cause::Lock | Cause::FileLock | Cause::Sleep);
        if hop.total_ns != 0 && (!self.is_in_quick_request || is_stall()) {
            self.given = self.given.saturating_add(hop.total_ns);
            if self.is_back_pressure(&hop) {
                return;
            }
            self.chain.push(hop);
            let ended = self.ended_at_runtime();
            self.sink.take(ended.as_ref().unwrap_or(&self.chain));
            self.chain.pop();
        }
    }
}
