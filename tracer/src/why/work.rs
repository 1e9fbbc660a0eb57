//! Walks each piece of work once all that overlaps it has been reported, and keeps the results.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::{Cause, Idle, Label};
use super::exchanges::{Direction, Request};
use super::findings::{Causes, Class, Precedents, Shares, Work, tell};
use super::graph::{Graph, ThreadKey, Timeline, Wait};
use super::path::Path;
use super::protocols::Protocol;
use super::report::{IdleWaits, SlowRequest};
use super::walk::{Hop, Walk};
use crate::base::ids::Time;
use crate::syscall::{CallKind, call_kind};

/// By then the other end has reported its reply, and a waker its exit.
const SETTLING_NS: u64 = 50_000_000;
/// The other waits of a deadlock may be reported this much later.
const UNSERVED_DELAY_NS: u64 = 1_500_000_000;
/// In an overload every request is slow, and each would look at all the others' waits. So walks earn
/// their steps from the events, which keeps the cost in proportion to the trace.
const STEPS_PER_EVENT: u64 = 16;
const MAX_STEPS: u64 = 4_000_000;
const STEPS_PER_WALK: u64 = 100_000;
const STEPS_FOR_A_LINE: u64 = 256;
const MAX_NOVELTIES: usize = 4096;

pub struct Works {
    threshold: u64,
    keeps_paths: bool,
    steps: u64,
    added: u64,
    requests: VecDeque<(Time, Arc<Request>)>,
    unserved: VecDeque<(Time, ThreadKey, Wait)>,
    named: FxHashMap<Arc<str>, Walked>,
    precedents: Precedents,
    pub causes: Causes,
    /// The time of the slow work of each class, and how much of it is explained.
    pub totals: BTreeMap<Class, (u64, u64)>,
    pub idle: BTreeMap<Idle, IdleWaits>,
}

/// The slow requests of one name so far.
#[derive(Default)]
struct Walked {
    count: u64,
    longest_ended: u64,
}

impl Works {
    pub fn new(threshold: u64, keeps_paths: bool) -> Self {
        let (requests, unserved, named, causes, totals, idle) = Default::default();
        let (steps, precedents) = (MAX_STEPS, Precedents::default());
        Self {
            threshold,
            keeps_paths,
            steps,
            added: 0,
            requests,
            unserved,
            named,
            precedents,
            causes,
            totals,
            idle,
        }
    }

    pub fn earn_steps(&mut self) {
        self.steps = (self.steps + STEPS_PER_EVENT).min(MAX_STEPS);
    }

    pub fn add_request(&mut self, now: Time, request: Arc<Request>) {
        self.requests.push_back((now, request));
    }

    /// A wait for a lock that never got it.
    pub fn add_unserved(&mut self, now: Time, thread: ThreadKey, wait: Wait) {
        self.unserved.push_back((now, thread, wait));
    }

    /// When the oldest work began that is yet to be walked.
    pub fn oldest(&self) -> Option<Time> {
        let requests = self.requests.iter().map(|(_, request)| request.span.start);
        requests.chain(self.unserved.iter().map(|(_, _, wait)| wait.span.start)).min()
    }

    /// Gives the next request that is due, once it is walked. After the last, it walks the waits.
    pub fn walk_next(&mut self, graph: &Graph, now: Time) -> Option<SlowRequest> {
        if let Some((_, request)) = self.requests.pop_front_if(|it| now.since(it.0) >= SETTLING_NS)
        {
            return Some(self.request(graph, request));
        }
        while let Some((_, thread, wait)) =
            self.unserved.pop_front_if(|it| now.since(it.0) >= UNSERVED_DELAY_NS)
        {
            if let Some(line) = graph.get(thread) {
                self.span(graph, line, &wait, true);
            }
        }
        None
    }

    fn walk<'a>(
        &mut self,
        graph: &'a Graph,
        shares: &'a mut Shares,
        limit: u64,
        work: impl FnOnce(&mut Walk<'a>),
    ) {
        let steps = self.steps.min(limit).max(STEPS_FOR_A_LINE / 8);
        let mut walk = Walk::new(graph, self.threshold, steps, shares);
        work(&mut walk);
        self.steps = self.steps.saturating_sub(steps - walk.steps);
    }

    fn request(&mut self, graph: &Graph, request: Arc<Request>) -> SlowRequest {
        let mut shares = Shares::of_work();
        shares.path = self.keeps_paths.then(|| Path::new(request.span).into());
        let class = match request.direction {
            Direction::Served => Class::Served,
            Direction::Sent => Class::Sent,
        };
        self.walk(graph, &mut shares, STEPS_PER_WALK, |walk| match class {
            Class::Served => walk.served(&request, request.span),
            _ => walk.sent(&request),
        });
        if request.protocol == Protocol::Unknown {
            // Nothing says that it did not ask to wait.
            shares.by_cause.retain(|key, _| key.cause != Cause::SetAside);
        }
        let chain = tell(shares.main_chain());
        if request.is_cut {
            // It would also make each request seem to have taken less.
            let longest = self.named.get(&request.name).map_or(0, |it| it.longest_ended);
            shares.by_cause.retain(|key, share| match key.cause {
                Cause::SetAside => longest == 0,
                Cause::Blocked => share.total_ns / 2 > longest,
                _ => true,
            });
            shares.by_cause.retain(|_, share| {
                let is_covered = self.precedents.cover(share);
                shares.known_ns += if is_covered { share.total_ns } else { 0 };
                !is_covered
            });
        } else {
            shares.by_cause.values().for_each(|share| self.precedents.add(share));
        }
        self.add(class, &shares, (&request.name, request.duration()));
        let mut earlier = u64::MAX;
        if self.named.len() < MAX_NOVELTIES || self.named.contains_key(&request.name) {
            let walked = self.named.entry(request.name.clone()).or_default();
            earlier = walked.count;
            walked.count += 1;
            let ended = if request.is_cut { 0 } else { request.duration() };
            walked.longest_ended = walked.longest_ended.max(ended);
        }
        SlowRequest { request, chain, earlier, path: shares.path }
    }

    pub fn add(&mut self, class: Class, shares: &Shares, work: (&Arc<str>, u64)) {
        let (name, duration) = work;
        self.added += 1;
        let work = Work { name, duration, serial: self.added };
        // A crumb of a request's time does not make it one that the cause held up.
        let least = if class == Class::Command { 0 } else { (duration / 20).min(self.threshold) };
        let mut by_cause = Vec::from_iter(shares.by_cause.iter());
        by_cause.sort_by_key(|(key, _)| *key);
        for (key, share) in by_cause.into_iter().filter(|(_, share)| share.total_ns >= least) {
            self.causes.add(class, key, share, Some(work));
        }
        self.count(class, duration, shares);
    }

    fn count(&mut self, class: Class, duration: u64, shares: &Shares) {
        let (slow, explained) = self.totals.entry(class).or_default();
        *slow = slow.saturating_add(duration);
        *explained = explained.saturating_add(shares.explained().min(duration));
        for &(reason, nanoseconds) in &shares.no_longer_idle {
            self.remove_idle(reason, nanoseconds);
        }
    }

    /// A long span that no request is known to wait for. Its sleep counts only if `is_stall`.
    pub fn span(&mut self, graph: &Graph, line: &Timeline, wait: &Wait, is_stall: bool) -> Shares {
        let mut shares = Shares::of_work();
        self.walk(graph, &mut shares, STEPS_PER_WALK, |walk| walk.span(line, wait, is_stall));
        let largest = shares.by_cause.values().map(|share| share.total_ns).max().unwrap_or(0);
        let is_whole = is_stall || wait.runnable() > wait.asleep.nanoseconds();
        let least = if is_whole { self.threshold.min(largest) } else { self.threshold };
        let is_cut = wait.example.as_ref().is_some_and(|example| example.unfinished);
        if largest >= least {
            for (key, share) in shares.by_cause.iter().filter(|(_, it)| it.total_ns >= least) {
                if !is_cut {
                    self.precedents.add(share);
                } else if key.cause != Cause::Deadlock
                    && !self.causes.has(key)
                    && self.precedents.cover(share)
                {
                    continue;
                }
                if is_turn_to_listen(share.chain()) || is_backed_up(share.chain()) {
                    continue;
                }
                let class = if share.chain().len() > 1 { Class::Waiter } else { Class::Own };
                self.causes.add(class, key, share, None);
            }
            let duration = if is_stall { wait.span.nanoseconds() } else { wait.runnable() };
            self.count(Class::Own, duration, &shares);
        }
        shares
    }

    /// Walks a sleep that is no work, only to say on its line what its waker had been doing.
    pub fn glance(&mut self, graph: &Graph, line: &Timeline, wait: &Wait) -> Shares {
        let mut shares = Shares::default();
        self.walk(graph, &mut shares, STEPS_FOR_A_LINE, |walk| walk.span(line, wait, true));
        shares
    }

    pub fn add_idle(&mut self, reason: Idle, nanoseconds: u64) {
        let waits = self.idle.entry(reason).or_insert(IdleWaits { reason, count: 0, total_ns: 0 });
        waits.count += 1;
        waits.total_ns = waits.total_ns.saturating_add(nanoseconds);
    }

    pub fn remove_idle(&mut self, reason: Idle, nanoseconds: u64) {
        if let Some(waits) = self.idle.get_mut(&reason) {
            waits.count = waits.count.saturating_sub(1);
            waits.total_ns = waits.total_ns.saturating_sub(nanoseconds);
        }
    }
}

/// Idle workers queue for a lock that lets one of them at a time wait for work.
fn is_turn_to_listen(chain: &[Hop]) -> bool {
    let [first, .., last] = chain else { return false };
    let is_epoll = last.call.is_some_and(|(abi, it)| call_kind(abi, it) == CallKind::Epolls);
    first.label.is_lock()
        && first.program() == last.program()
        && (last.label == Label::Idle(Idle::Listener) || (is_epoll && !last.label.is_stall()))
}

/// A stage of a pipeline waits for the next, whose own long wait for a full pipe counts already.
fn is_backed_up(chain: &[Hop]) -> bool {
    let is_at_full_pipe =
        |hop: &Hop| hop.cause() == Cause::PipeFull && hop.example.is_some() && !hop.is_peer;
    chain.first_chunk().is_some_and(|stages: &[Hop; 2]| stages.iter().all(is_at_full_pipe))
}
