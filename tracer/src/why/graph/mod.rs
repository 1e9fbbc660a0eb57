//! The wait graph: for each thread what it waited for and who ended each wait, in bounded memory.
//!
//! It holds observations and their labels. What they mean for some piece of work is the walk's to say.

mod brief_waits;
mod calls;
mod goroutines;
mod inputs;
mod network;
mod operations;
mod process;
mod relays;
mod replies;
mod timeline;
mod wait;

use std::sync::Arc;

pub use calls::Calls;
use goroutines::Goroutines;
pub use goroutines::Parked;
pub use inputs::Input;
use network::Network;
pub use network::ProcessStall;
pub use operations::OperationTotal;
use operations::Operations;
pub use process::{Command, Process};
use relays::Relays;
use rustc_hash::FxHashMap;
pub use timeline::{Sample, Timeline};
pub use wait::{EndedBy, ThreadKey, Wait};

use super::exchanges::{ConnectionId, Direction, Witness};
use super::interval::Interval;
use super::variety::Variety;
use crate::base::ids::{Pid, Tid, Time};
use crate::trace::{Birth, TcpDelay, Thread};

/// Waits, samples and requests. A thread counts as a few of them.
const MAX_ENTRIES: usize = 400_000;
const THREAD_WEIGHT: usize = 4;

#[derive(Default)]
pub struct Graph {
    timelines: FxHashMap<ThreadKey, Timeline>,
    processes: FxHashMap<ThreadKey, Process>,
    /// The latest to have had each id.
    by_tid: FxHashMap<Tid, ThreadKey>,
    by_pid: FxHashMap<Pid, ThreadKey>,
    next_key: u64,
    pub calls: Calls,
    pub network: Network,
    pub goroutines: Goroutines,
    pub operations: Operations,
    pub relays: Relays,
    /// What has been added since the entries were last counted, and that count.
    added: usize,
    counted: usize,
    /// Before this time, short waits may be missing.
    thinned_until: Time,
    /// Without them, nothing is known of the time between two long spans.
    pub has_short_waits: bool,
}

impl Graph {
    pub fn new(has_short_waits: bool) -> Self {
        Self { has_short_waits, ..Self::default() }
    }

    pub fn begin(&mut self, birth: &Birth, is_peer: bool) {
        let Birth { thread, time, creator } = *birth;
        let creator = creator.and_then(|tid| self.find(tid)).map(|it| (it.key, it.process));
        self.by_tid.remove(&thread.tid);
        let is_new_process = self.live_process(thread.pid).is_none();
        let line = self.line(thread, time, is_peer);
        line.creator = creator.map(|(key, _)| key);
        let key = line.process;
        let Some((_, parent)) = creator.filter(|_| is_new_process) else { return };
        let Some(parent_process) = self.processes.get_mut(&parent) else { return };
        parent_process.children.push(key);
        let inherited = parent_process.command_at(time).cloned();
        if let Some(process) = self.processes.get_mut(&key) {
            process.born = Some(time);
            process.parent = Some(parent);
            inherited.into_iter().for_each(|command| process.execute(time, command));
        }
    }

    /// The timeline of a thread. One whose start was not seen is known from `since` on.
    pub fn line(&mut self, thread: Thread, since: Time, is_peer: bool) -> &mut Timeline {
        self.added += 1;
        let known = self.by_tid.get(&thread.tid).copied();
        let key = known.unwrap_or_else(|| {
            self.next_key += 1;
            ThreadKey(self.next_key)
        });
        let mut process = key;
        if known.is_none() {
            process = self.live_process(thread.pid).unwrap_or(key);
            self.by_tid.insert(thread.tid, key);
            self.by_pid.insert(thread.pid, process);
            let state =
                self.processes.entry(process).or_insert_with(|| Process::new(thread.pid, is_peer));
            state.threads += 1;
            state.has_had_threads |= thread.tid != thread.pid.leader();
        }
        let line =
            self.timelines.entry(key).or_insert_with(|| Timeline::new(key, thread, process, since));
        // An item that comes after its thread's exit has no name.
        if !thread.comm.as_bytes().is_empty() {
            line.thread = thread;
        }
        line
    }

    fn live_process(&self, pid: Pid) -> Option<ThreadKey> {
        let key = *self.by_pid.get(&pid)?;
        self.processes.get(&key)?.ended.is_none().then_some(key)
    }

    /// Returns whether the thread was the last of its process.
    pub fn end(&mut self, tid: Tid, time: Time) -> bool {
        let Some(line) = self.find_mut(tid).filter(|line| line.ended.is_none()) else {
            return false;
        };
        line.ended = Some(time);
        let (own, key) = (line.key, line.process);
        if let Some(creator) = line.creator.and_then(|it| self.timelines.get_mut(&it)) {
            creator.note_end_of_created(time, own);
        }
        let Some(process) = self.processes.get_mut(&key) else { return false };
        process.threads -= 1;
        if process.threads != 0 {
            return false;
        }
        process.ended = Some(time);
        if let Some(parent) = process.parent.and_then(|parent| self.processes.get_mut(&parent))
            && let Ok(index) = parent.children.binary_search(&key)
        {
            parent.children.remove(index);
        }
        true
    }

    pub fn execute(&mut self, pid: Pid, time: Time, command: Command) {
        if let Some(process) = self.by_pid.get(&pid).and_then(|key| self.processes.get_mut(key)) {
            process.first_exec.get_or_insert(time);
            process.execute(time, Arc::new(command));
        }
    }

    pub fn add_tcp_delay(&mut self, delay: &TcpDelay, end: Option<(ConnectionId, Direction)>) {
        self.added += 1;
        self.network.add(delay, end);
    }

    pub fn add_goroutine(&mut self, socket: u32, seen: Time, parked: Option<Parked>) {
        self.added += 1;
        self.goroutines.add(socket, seen, parked);
    }

    pub fn note_moved_task(&mut self, tid: Tid) {
        if let Some(process) = self.find(tid).filter(|line| line.multiplexes).map(|it| it.process) {
            self.processes.entry(process).and_modify(|process| process.moves_tasks = true);
        }
    }

    pub fn note_runqueue(&mut self, thread: Thread, nanoseconds: u64) {
        let key = self.by_pid.get(&thread.pid).filter(|_| thread.tid == thread.pid.leader());
        if let Some(process) = key.and_then(|key| self.processes.get_mut(key)) {
            process.runqueue = process.runqueue.saturating_add(nanoseconds);
        }
    }

    pub fn note_computing(&mut self, tid: Tid) {
        if let Some((process, key)) = self.process_mut(tid) {
            process.note_computing(key);
        }
    }

    pub fn get(&self, key: ThreadKey) -> Option<&Timeline> {
        self.timelines.get(&key)
    }

    pub fn find(&self, tid: Tid) -> Option<&Timeline> {
        self.get(*self.by_tid.get(&tid)?)
    }

    pub fn find_mut(&mut self, tid: Tid) -> Option<&mut Timeline> {
        self.timelines.get_mut(self.by_tid.get(&tid)?)
    }

    /// The live thread of a process that knows itself by this id.
    pub fn find_by_inner_tid(&self, pid: Pid, inner_tid: u32) -> Option<&Timeline> {
        let is_it = |line: &&Timeline| {
            line.thread.pid == pid && line.inner_tid == inner_tid && line.ended.is_none()
        };
        self.find(Tid(inner_tid)).filter(is_it).or_else(|| self.timelines.values().find(is_it))
    }

    /// The process of a thread, with that thread's key.
    pub fn process_mut(&mut self, tid: Tid) -> Option<(&mut Process, ThreadKey)> {
        let (key, process) = self.find(tid).map(|line| (line.key, line.process))?;
        Some((self.processes.get_mut(&process)?, key))
    }

    pub fn process(&self, line: &Timeline) -> Option<&Process> {
        self.processes.get(&line.process)
    }

    /// Whether the parent of its process was seen, and had ended by then.
    pub fn is_orphan(&self, line: &Timeline, time: Time) -> bool {
        let parent = self.process(line).and_then(|it| self.processes.get(&it.parent?));
        parent.and_then(|it| it.ended).is_some_and(|ended| ended < time)
    }

    /// Whether it is a process for one connection, as a database's backend is. All that it waits for in
    /// a request is then for that request, also if it waits as an event loop does.
    pub fn has_one_client(&self, line: &Timeline) -> bool {
        matches!(line.clients, Variety::One(_))
            && self.process(line).is_some_and(|process| !process.has_had_threads)
    }

    /// Whether it is a process of one thread that has been silent since it was first followed.
    pub fn has_had_no_turn(&self, line: &Timeline) -> bool {
        matches!(line.clients, Variety::None)
            && self.process(line).is_some_and(|it| it.is_peer && !it.has_had_threads)
    }

    /// Whether the thread works for many requests at once, and keeps each to itself.
    pub fn is_event_loop(&self, line: &Timeline) -> bool {
        line.multiplexes
            && matches!(line.clients, Variety::Several)
            && self.process(line).is_some_and(|process| !process.moves_tasks)
    }

    pub fn is_of_libuv_pool(&self, line: &Timeline) -> bool {
        self.process(line).is_some_and(|process| process.libuv_pool.contains(&line.key))
    }

    /// The sessions of PostgreSQL that have been idle in a transaction ever since they were first followed.
    pub fn open_transactions(&self) -> Vec<Thread> {
        let is_open = |line: &&Timeline| {
            let title = self.process(line).and_then(|process| process.first_command());
            self.has_had_no_turn(line)
                && line.ended.is_none()
                && title.is_some_and(|it| it.is_title && it.text.ends_with(" idle in transaction"))
        };
        let mut sessions =
            Vec::from_iter(self.timelines.values().filter(is_open).map(|it| it.thread));
        sessions.sort_by_key(|thread| thread.pid);
        sessions
    }

    pub fn process_with(&self, pid: Pid) -> Option<&Process> {
        self.processes.get(self.by_pid.get(&pid)?)
    }

    /// The threads' waits before this time are not known, so that time is not to pass for running.
    pub fn disown_before(&mut self, time: Time) {
        self.timelines.values_mut().for_each(|line| line.since = line.since.max(time));
    }

    pub fn is_due_for_cleaning(&self) -> bool {
        self.added > self.counted.clamp(MAX_ENTRIES / 64, MAX_ENTRIES / 4)
    }

    /// Forgets what no work since `needed` can have waited for. If that leaves too much, it goes on.
    pub fn clean(&mut self, mut needed: Time, now: Time) {
        self.forget_before(needed);
        // Each step takes an eighth of the time that is left, first thinning it and then dropping it.
        for step in 0..64 {
            if self.counted <= MAX_ENTRIES {
                break;
            }
            let thinned = self.thinned_until.max(needed);
            self.thinned_until = Time(thinned.0 + now.since(thinned) / 8);
            self.timelines.values_mut().for_each(|it| it.thin_out_before(self.thinned_until));
            if step >= 8 {
                needed = Time(needed.0 + now.since(needed) / 8);
            }
            self.forget_before(needed);
        }
    }

    fn forget_before(&mut self, time: Time) {
        self.timelines.retain(|_, line| line.ended.is_none_or(|ended| ended >= time));
        self.timelines.values_mut().for_each(|line| line.forget_before(time));
        self.by_tid.retain(|_, key| self.timelines.contains_key(key));
        self.processes.retain(|_, process| process.ended.is_none_or(|ended| ended >= time));
        self.processes.values_mut().for_each(|process| process.forget_before(time));
        self.by_pid.retain(|_, key| self.processes.contains_key(key));
        self.calls.forget_before(time);
        self.network.forget_before(time);
        self.goroutines.forget_before(time);
        self.operations.forget_before(time);
        self.relays.forget_before(time);
        let ended = |line: &Timeline| THREAD_WEIGHT * usize::from(line.ended.is_some());
        let entries: usize = self.timelines.values().map(|line| line.len() + ended(line)).sum();
        self.counted = entries
            + self.calls.len()
            + self.network.len()
            + self.goroutines.len()
            + self.operations.len()
            + self.relays.len();
        self.added = 0;
    }
}

impl Witness for Graph {
    fn is_young(&self, thread: Thread) -> bool {
        self.process_with(thread.pid).is_some_and(|process| process.born.is_some())
    }

    fn was_busy(&self, thread: Thread, during: Interval) -> bool {
        let Some(line) = self.find(thread.tid) else { return false };
        let waits = line.waits_after(during.start).take_while(|wait| wait.span.start < during.end);
        let idle = waits.filter(|wait| matches!(wait.label, super::cause::Label::Idle(_)));
        let idle: u64 = idle.map(|wait| wait.asleep.within(during).nanoseconds()).sum();
        idle < during.nanoseconds() / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Comm;

    #[test]
    fn an_item_without_a_name_leaves_its_thread_the_one_that_it_had() {
        let (mut graph, comm) = (Graph::new(true), Comm::new(b"make"));
        let thread = Thread { pid: Pid(7), tid: Tid(7), comm };
        graph.line(thread, Time(1), false);
        let line = graph.line(Thread { comm: Comm::default(), ..thread }, Time(2), false);
        assert_eq!(line.thread.comm.as_bytes(), b"make");
    }
}
