//! Where the walk goes from a thread that was asleep.

use super::{Hop, Reached, Walk};
use crate::base::ids::Time;
use crate::syscall::{CallKind, call_kind};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::exchanges::Request;
use crate::why::graph::{EndedBy, ProcessStall, ThreadKey, Timeline, Wait};
use crate::why::interval::Interval;
use crate::why::protocols::ends_transaction;

/// A thread that ends within this long of telling another that it is done was waited for as a whole.
pub(super) const EXIT_DELAY_NS: u64 = 10_000_000;
/// A timed wait that is made again within this long, on a word this near, is the same wait.
const RENEWAL_NS: u64 = 1_000_000;
const SAME_OBJECT_BYTES: u64 = 64;
/// A thread with more waits than this during another's did not compute all through it.
const YIELD_REACH: usize = 256;

impl<'a> Walk<'a> {
    /// Deals with `asleep`, and with as much before it, back to `limit`, as was the same waiting.
    pub(super) fn sleep(
        &mut self,
        line: &'a Timeline,
        (index, wait): (usize, &Wait),
        asleep: Interval,
        limit: Time,
    ) -> Reached {
        if self.had_released_gil(line, wait) {
            return Reached::HandedBack(asleep.end);
        }
        if self.is_monitor(line, wait) {
            return Reached::Until(asleep.start);
        }
        let gil = self.gil_of(line, wait);
        let is_merged = self.merges(line)
            && wait.is_for_events()
            && gil.is_none()
            && !self.is_in_brief_steps(line, (index, wait), limit);
        let is_relay = !is_merged && self.is_relay(line, wait, asleep);
        let start = match wait.ended_by {
            // Before it joined the queue, the same holder had been keeping the others waiting.
            _ if is_relay => limit,
            _ if is_merged => self.polling_since(line, index, limit),
            _ if let Some(request) = &wait.reply => self.awaiting_since(line, index, request),
            EndedBy::Timer => asleep.start,
            EndedBy::Other if !wait.has_untraced_waker() => asleep.start,
            _ => self.renewed_since(line, index, wait),
        };
        let whole = Interval::new(start.min(asleep.start).max(limit), asleep.end);
        if let Some(request) = &wait.reply {
            self.sink.revoke_idle(wait);
            let awaited = whole.within(Interval::new(request.span.start, asleep.end));
            let is_inferred = is_merged && awaited.start < asleep.start;
            self.round_trip(Hop { is_inferred, ..self.hop(line, wait, awaited) }, request, awaited);
            return Reached::Until(if is_merged && !self.took_its_turn(line, request) {
                whole.start
            } else {
                awaited.start.min(asleep.start)
            });
        }
        let is_only_wait = asleep.nanoseconds() >= whole.nanoseconds() / 2;
        let is_for_a_client = matches!(wait.label, Label::Idle(Idle::NextRequest | Idle::Listener));
        let socket = wait.example.as_ref().and_then(|example| example.socket);
        let is_explained = match wait.ended_by {
            _ if is_for_a_client && socket != self.socket => false,
            EndedBy::Timer => true,
            EndedBy::Thread(_) => !is_for_a_client || is_only_wait,
            _ => {
                (wait.example.is_some() && is_only_wait)
                    || (wait.has_untraced_waker() && !is_for_a_client)
            }
        };
        // Another request's message ended the last wait, which says nothing of this one. Nor does a
        // server's wait for the rest of the request.
        let is_unexplained = is_merged && !is_explained;
        let reporter = is_unexplained.then(|| self.reporter_of_pool(line, index, whole)).flatten();
        if is_unexplained && reporter.is_none() {
            if let Some(end) = self.end_of_job(line, index, whole) {
                return Reached::Until(end);
            }
            // What is answered as soon as another client has spoken to a quiet server is a long poll.
            let is_long_poll = is_for_a_client && socket.is_some_and(|it| Some(it) != self.socket);
            self.has_met_long_poll |= is_long_poll;
            // Only the end of a request's waiting in a server shows what that was for.
            let is_midway = self.chain.last().is_some_and(|hop| {
                hop.request
                    .as_ref()
                    .is_some_and(|it| it.arrived.since(hop.interval().end) >= self.threshold)
            });
            if self.steps != 0
                && whole.nanoseconds() >= self.threshold
                && !is_long_poll
                && !is_midway
            {
                let hop = self.bare_hop(line, Label::Stall(Cause::SetAside), whole);
                match line.message_after(whole, wait.span.end).filter(|it| it.remote.is_some()) {
                    Some(route) => self.until_message(hop, route),
                    None => self.give_unless_stalled(hop),
                }
            }
            return Reached::Until(whole.start);
        }
        // Only a thread that has something which the request needs can hold it up by being idle.
        let is_own_thread = self.chain.last().is_none_or(|hop| hop.request.is_some());
        let had_another = is_own_thread && self.socket.is_some_and(|it| Some(it) != socket);
        let is_not_needed = self.is_queue || (had_another && wait.example.is_some());
        if is_for_a_client && is_not_needed && reporter.is_none() {
            return Reached::Until(whole.start);
        }
        if is_for_a_client && reporter.is_none() && !self.is_idle_holder(wait) {
            return Reached::HandedBack(asleep.end);
        }
        let (next, is_waker) = match wait.ended_by {
            _ if reporter.is_some() => (reporter, true),
            EndedBy::Thread(waker) if self.path.contains(&waker) && waker != line.key => {
                self.handed_to = Some(waker);
                return Reached::HandedBack(asleep.end);
            }
            EndedBy::Thread(waker) => (Some(waker), true),
            EndedBy::Nothing(holder) => (holder, false),
            EndedBy::Timer | EndedBy::Other if gil.is_some() => (self.gil_holder(line, wait), true),
            EndedBy::Timer if let Some(runner) = self.yielded_to(line, wait) => {
                (Some(runner), true)
            }
            EndedBy::Timer if let Some(writer) = self.held_writer(wait) => (Some(writer), true),
            EndedBy::Timer | EndedBy::Other => (None, false),
        };
        self.sink.revoke_idle(wait);
        let mut hop =
            Hop { is_relay, ..self.hop(line, wait, if is_relay { asleep } else { whole }) };
        if reporter.is_some() {
            let label = Label::Idle(Idle::Events);
            hop = Hop { is_inferred: true, call: wait.call, ..self.bare_hop(line, label, whole) };
        } else if gil.is_some() {
            hop.label = Label::Stall(Cause::Lock);
            hop.diagnosis = gil;
        } else if wait.ended_by == EndedBy::Timer && next.is_some() {
            hop.label = Label::Idle(Idle::Condition);
        } else if wait.ended_by == EndedBy::Timer
            && matches!(wait.label, Label::Idle(Idle::Listener | Idle::Events))
            && hop.in_database().is_none()
        {
            hop.label = Label::Idle(Idle::Timeout);
        }
        let Some(next) = next.and_then(|next| self.graph.get(next)) else {
            if hop.cause() == Cause::Sleep {
                let failed = self.failed().filter(|_| is_merged && is_own_thread);
                hop.after_failure = failed.or_else(|| self.failure_before(line, wait));
            }
            if hop.label == Label::Idle(Idle::Timeout)
                || (wait.is_poll()
                    && matches!(wait.ended_by, EndedBy::Nothing(_))
                    && !hop.label.is_stall())
            {
                self.give_unless_stalled(hop);
            } else {
                self.give(hop);
            }
            return Reached::Until(whole.start);
        };
        if is_merged && hop.diagnosis.is_none() {
            hop.diagnosis = self.full_pool(next, whole);
        }
        let is_on_pipe = hop.example.as_ref().is_some_and(|it| it.is_pipe);
        hop.is_left_open = (is_on_pipe
            && matches!(hop.label, Label::Idle(Idle::Input | Idle::Events)))
            && next.ended.map_or(!is_waker, |ended| ended.since(whole.end) < EXIT_DELAY_NS)
            && self.graph.is_orphan(next, whole.middle());
        self.handed_to = None;
        let reached = match is_waker {
            true => self.follow_waker(hop.clone(), next, whole, limit),
            false => self.follow_holder(hop.clone(), next, whole),
        };
        // What came before is the business of a thread further up, which was running then.
        if self.handed_to.take_if(|to| *to == line.key).is_none() && self.handed_to.is_some() {
            return Reached::HandedBack(reached);
        }
        if self.steps != 0 {
            self.give(Hop { total_ns: reached.since(asleep.start), ..hop });
        }
        Reached::Until(reached.min(asleep.start))
    }

    /// A scheduler of tasks may have a thread that sleeps between its rounds, and wakes a worker for what
    /// the others have left unread. Its sleep is not why they did.
    fn is_monitor(&self, line: &Timeline, wait: &Wait) -> bool {
        let is_parked_worker = |hop: &Hop| {
            hop.label == Label::Idle(Idle::Condition) && hop.thread.pid == line.thread.pid
        };
        self.is_queue
            && !line.serves
            && wait.label == Label::Idle(Idle::Sleep)
            && self.chain.last().is_some_and(is_parked_worker)
            && self.graph.process(line).is_some_and(|process| process.moves_tasks)
    }

    /// A wait for events that brought none is for a stall on the network, if the process had one for
    /// most of it: the timer that ends it is then that stall's timeout.
    pub(super) fn give_unless_stalled(&mut self, hop: Hop) {
        let (network, during) = (&self.graph.network, hop.interval());
        let overlap = |stall: &ProcessStall| stall.span.within(during).nanoseconds();
        let stalls = network.of_process(hop.thread.pid, during);
        let stall =
            stalls.into_iter().max_by_key(overlap).filter(|it| overlap(it) > hop.total_ns / 2);
        match stall.or_else(|| network.open_query(hop.thread.pid, during)) {
            Some(stall) => self.give(hop.stalled(stall)),
            None => self.give(hop),
        }
    }

    /// A wait on a pipe ran out because the process at its other end was held up, or computing.
    fn held_writer(&self, wait: &Wait) -> Option<ThreadKey> {
        let other = wait.example.as_ref().filter(|it| it.is_pipe)?.peer.as_ref()?.process?;
        let line = self.graph.find(other.tid).filter(|line| !self.path.contains(&line.key))?;
        let (_, theirs) = line.wait_before(wait.asleep.middle())?;
        let is_held = theirs.label.is_stall() || theirs.reply.is_some();
        let is_alone = !self.graph.process(line)?.has_had_threads;
        let overlap = theirs.span.within(wait.asleep).nanoseconds();
        (is_held && is_alone && overlap > wait.asleep.nanoseconds() / 2).then_some(line.key)
    }

    /// Whether a server's thread keeps the work waiting by waiting for its client. Far from the work's own
    /// thread, it may only have woken one that had other things to wait for.
    fn is_idle_holder(&self, wait: &Wait) -> bool {
        let mut in_server = self.chain.iter().rev().take_while(|hop| hop.request.is_none());
        let Some(waiter) = in_server.next() else { return true };
        let after = wait.example.as_ref().and_then(|example| example.after.as_deref());
        waiter.is_for_lock()
            || waiter.waits_through_runtime()
            || waiter.in_database().is_some()
            || (in_server.filter(|hop| hop.serves && !hop.is_for_lock()).count()
                <= self.chain.iter().filter(|hop| hop.is_relay).count()
                && !after.is_some_and(ends_transaction))
    }

    fn is_relay(&self, line: &Timeline, wait: &Wait, asleep: Interval) -> bool {
        let Some(waiter) = self.chain.last() else { return false };
        let woken = Time(waiter.start.0.saturating_add(waiter.total_ns));
        matches!(wait.ended_by, EndedBy::Thread(_))
            && woken.since(asleep.end) < self.threshold
            && waiter.is_in_queue_with(&self.hop(line, wait, asleep))
    }

    /// Whether an event loop sent this request just as another to the same server had its reply, or as
    /// another of its threads or a timer woke it. So do requests that wait for a pool's connection, or for a batch.
    fn took_its_turn(&self, line: &Timeline, request: &Request) -> bool {
        let before = line.wait_before(request.span.start).map(|(_, wait)| wait);
        before.is_some_and(|wait| {
            let is_colleague =
                |key| self.graph.get(key).is_some_and(|it| it.process == line.process);
            request.span.start.since(wait.span.end) < RENEWAL_NS
                && match (&wait.reply, wait.ended_by) {
                    (Some(other), _) => other.route.server == request.route.server,
                    (_, EndedBy::Thread(waker)) => is_colleague(waker),
                    (_, EndedBy::Timer) => wait.example.is_some(),
                    _ => false,
                }
        })
    }

    /// When a child of the thread's woke it, or a worker that had this request, if that was just before
    /// the end. The loop then has waits of its own, for the exit or for others, which say nothing.
    fn end_of_job(&self, line: &Timeline, index: usize, whole: Interval) -> Option<Time> {
        let is_near = |it: &&Wait| whole.end.since(it.span.end) < whole.nanoseconds() / 4;
        let is_by_worker = |wait: &&Wait| {
            let EndedBy::Thread(waker) = wait.ended_by else { return false };
            self.graph.get(waker).is_some_and(|it| match it.process == line.process {
                true => !it.serves && it.serving_at(whole.middle()) == self.serving.as_ref(),
                false => it.creator.is_some(),
            })
        };
        let earlier = line.waits.range(..index).rev().take(YIELD_REACH);
        earlier.take_while(is_near).find(is_by_worker).map(|wait| wait.span.end)
    }

    fn follow_waker(
        &mut self,
        hop: Hop,
        waker: &'a Timeline,
        whole: Interval,
        limit: Time,
    ) -> Time {
        if self.path.contains(&waker.key) {
            return whole.end;
        }
        let ends_soon = |ended: Time| ended.since(whole.end) < EXIT_DELAY_NS;
        let process = self.graph.process(waker);
        let (mut next, mut start) = (waker, whole.start);
        // Whichever thread is the last of a process tells the parent. The first one led its work.
        if process.is_some_and(|it| it.pid != hop.thread.pid && it.ended.is_some_and(ends_soon))
            && let Some(leader) = self.graph.get(waker.process)
            && leader.ended.is_some_and(|ended| whole.end.since(ended) < EXIT_DELAY_NS)
        {
            next = leader;
        }
        // All of a child's life is on the path, and whatever its parent did meanwhile ran beside it.
        if next.creator.is_some() && next.ended.is_some_and(ends_soon) && !hop.is_for_lock() {
            start = start.min(next.since).max(limit);
        }
        self.go_over(hop, next, Interval::new(start, whole.end))
    }

    /// The wait never ended. Its holder is known only where it is itself reported to be stuck or busy.
    fn follow_holder(&mut self, hop: Hop, holder: &'a Timeline, whole: Interval) -> Time {
        if let Some(first) = self.path.iter().position(|&key| key == holder.key) {
            if self.is_cycle_of_locks(&self.path[first..], &hop) {
                self.give(Hop { label: Label::Stall(Cause::Deadlock), ..hop });
                return whole.start;
            }
            return whole.end;
        }
        if holder.waits.back().is_none_or(|last| whole.end.since(last.span.end) > self.threshold) {
            return whole.end;
        }
        self.go_over(hop, holder, whole)
    }

    /// Whether each of these threads, which are the last of the path, is stuck on the next one's lock.
    fn is_cycle_of_locks(&self, threads: &[ThreadKey], last: &Hop) -> bool {
        let Some(first) = (self.chain.len() + 1).checked_sub(threads.len()) else { return false };
        let mut waits = self.chain[first..].iter().chain([last]);
        // A file lock is held by a process, and another of its threads may yet release it.
        let has_threads = |key: &ThreadKey| {
            let process = self.graph.get(*key).and_then(|line| self.graph.process(line));
            process.is_none_or(|process| process.has_had_threads)
        };
        let are_single = threads.len() > 1 && !threads.iter().any(has_threads);
        waits.all(|hop| {
            hop.example.as_ref().is_some_and(|example| example.is_unserved)
                && (hop.cause() == Cause::Lock || (hop.cause() == Cause::FileLock && are_single))
        })
    }

    pub(super) fn go_over(&mut self, hop: Hop, next: &'a Timeline, within: Interval) -> Time {
        self.chain.push(Hop { start: within.start, total_ns: within.nanoseconds(), ..hop });
        let reached = self.thread(next, within);
        self.chain.pop();
        reached
    }

    /// An interpreter's lock is asked for by waiting until a timer runs out. The thread that had it has
    /// computed all that time, and stops as the other goes on.
    fn yielded_to(&mut self, line: &Timeline, wait: &Wait) -> Option<ThreadKey> {
        let (abi, number) = wait.call.filter(|_| wait.example.is_some())?;
        if call_kind(abi, number) != CallKind::Futex {
            return None;
        }
        let handover = wait.asleep.end.0..wait.span.end.0.saturating_add(RENEWAL_NS);
        let has_yielded = |other: &Timeline| {
            let waits = || {
                let waits = other.waits_after(wait.asleep.start).take(YIELD_REACH);
                waits.take_while(|it| it.span.start.0 < handover.end)
            };
            let slept: u64 = waits().map(|it| it.asleep.within(wait.asleep).nanoseconds()).sum();
            let stops = |it: &Wait| !it.asleep.is_empty() && handover.contains(&it.span.start.0);
            other.since <= wait.asleep.start
                && slept <= wait.asleep.nanoseconds() / 5
                && waits().any(stops)
        };
        let threads = &self.graph.process(line)?.computing;
        self.steps = self.steps.saturating_sub(threads.len() as u64);
        threads.iter().copied().find(|&key| self.graph.get(key).is_some_and(has_yielded))
    }

    /// When the first of a row of waits for one reply began. The server is walked for all of them at once,
    /// since only the end of a wait there shows whom that was for.
    fn awaiting_since(&mut self, line: &Timeline, index: usize, request: &Request) -> Time {
        let is_for_it = |wait: &&Wait| wait.reply.as_ref().is_some_and(|it| it.id == request.id);
        let mut since = line.waits.get(index).map_or(Time::MAX, |wait| wait.asleep.start);
        for earlier in line.waits.range(..index).rev() {
            let is_brief = earlier.span.nanoseconds() < self.threshold;
            if self.steps == 0 || earlier.span.end <= request.opened {
                break;
            } else if is_for_it(&earlier) && !earlier.asleep.is_empty() {
                since = earlier.asleep.start;
            } else if !is_brief {
                break;
            }
            self.steps -= 1;
        }
        since
    }

    /// Since when an event loop has done nothing long but wait.
    pub(super) fn polling_since(&mut self, line: &Timeline, index: usize, limit: Time) -> Time {
        for earlier in line.waits.range(..index).rev().take_while(|it| it.span.end > limit) {
            self.steps = self.steps.saturating_sub(1);
            let is_long = earlier.example.is_some();
            if self.steps == 0 || (is_long && !earlier.is_for_events()) {
                return earlier.span.end;
            }
        }
        limit
    }

    /// When the first of a row of timed waits began, each of which ran out and was made again.
    fn renewed_since(&mut self, line: &Timeline, index: usize, wait: &Wait) -> Time {
        let (mut since, mut resumed) = (wait.asleep.start, wait.span.start);
        for earlier in line.waits.range(..index).rev() {
            let is_next_to_it = resumed.since(earlier.span.end) < RENEWAL_NS;
            resumed = earlier.span.start;
            // It may have lost its CPU between two of them.
            if is_next_to_it
                && earlier.asleep.is_empty()
                && earlier.runqueue > earlier.runnable() / 2
            {
                continue;
            }
            let is_same = earlier.ended_by == EndedBy::Timer
                && earlier.label != Label::Idle(Idle::Sleep)
                && earlier.call == wait.call
                && earlier.resource.abs_diff(wait.resource) <= SAME_OBJECT_BYTES
                && is_next_to_it;
            if !is_same || self.steps == 0 {
                break;
            }
            self.steps -= 1;
            since = earlier.span.start;
        }
        since
    }
}
