//! Puts what the sockets say into the graph, and makes work of the slow requests.

use std::sync::Arc;

use super::Analysis;
use crate::base::ids::Time;
use crate::trace::{Role, Thread, Turn};
use crate::why::exchanges::{Change, Direction, Ending, Request};
use crate::why::graph::{Graph, Timeline};
use crate::why::protocols::{self, Protocol};

/// A command that has made this many is taken to be its own client.
const MAX_OWN_CONNECTIONS: usize = 1 << 16;

/// Whether a thread is known to wait for the reply, or to be held up in giving it.
pub fn is_awaited(request: &Request, graph: &Graph) -> bool {
    let line = graph.find(request.opened_by.tid).filter(|line| !line.multiplexes);
    let wait = line.and_then(|line| line.unserved_wait());
    let is_reply = wait.is_some_and(|wait| wait.label.is_stall() && wait.is_poll());
    is_reply == (request.direction == Direction::Sent)
        && wait.is_some_and(|wait| is_reply || !wait.may_be_for_a_socket())
}

impl Analysis {
    pub(super) fn turn(&mut self, turn: &Turn<'_>, is_peer: bool) {
        let line = self.graph.line(turn.thread, turn.time, is_peer);
        line.multiplexes |= turn.has_polled;
        line.clients.add(Some(&turn.socket).filter(|_| turn.role == Role::Server));
        let is_stream =
            turn.role == Role::Client && !turn.is_sent && !line.serves && !line.multiplexes;
        self.messages += u64::from(!turn.is_sent && !is_peer);
        self.exchanges.take(turn, &self.graph);
        let floor = self.floor();
        if is_stream
            && let Some(remote) = self.exchanges.route_of(turn.socket).and_then(|it| it.remote)
            && let Some(line) = self.graph.find_mut(turn.thread.tid)
        {
            line.add_read(turn.time, remote, floor);
        }
        if self.graph.relays.has_broker()
            && turn.is_sent == (turn.role == Role::Client)
            && let Some(connection) =
                self.exchanges.route_of(turn.socket).and_then(|it| it.connection)
        {
            match turn.is_sent {
                true => self.graph.relays.note_write(connection, turn.thread),
                false => self.graph.relays.note_read(connection, turn.thread.tid, turn.time),
            }
        }
        self.take_changes();
    }

    /// Closes the sockets of the processes that have ended, and at the end of the trace all others.
    pub(super) fn close_sockets(&mut self, end: Option<Time>) {
        let (ended, graph) = (std::mem::take(&mut self.ended), &self.graph);
        let ending = |pid| ended.get(&pid).copied().map(Ending::Closed).or(end.map(Ending::Cut));
        self.exchanges.close_those_of(ending, |request| is_awaited(request, graph));
        self.take_changes();
        ended.into_keys().for_each(|pid| self.graph.calls.forget_unclaimed(pid));
    }

    pub(super) fn take_changes(&mut self) {
        let mut changes = std::mem::take(&mut self.exchanges.changes);
        for change in changes.drain(..) {
            match change {
                Change::Began { thread, time, id, socket, name } => {
                    self.began(thread, time, (id, socket), name)
                }
                Change::Connected(pid, connection) => {
                    let is_own =
                        self.command.is_some() && self.is_about_command() && !self.is_peer(pid);
                    if is_own && self.own_connections.len() < MAX_OWN_CONNECTIONS {
                        self.own_connections.insert(connection);
                    }
                }
                Change::Answered(request) if request.direction == Direction::Served => {
                    self.answered(&request);
                }
                Change::Answered(request) => self.got_reply(&request),
                Change::Spoke(passage) => {
                    if self.graph.find(passage.thread.tid).is_some_and(|line| line.multiplexes) {
                        self.graph.calls.add_passage(passage);
                    }
                }
                Change::Heard(thread, time, route) => {
                    let line = self.graph.find_mut(thread.tid).filter(|line| line.serves);
                    line.into_iter().for_each(|line| line.add_message(time, &route));
                }
                Change::Relayed(listener, broker, time) if self.is_peer(broker.pid) => {
                    self.graph.relays.add(listener, broker.tid, time);
                }
                Change::Relayed(..) => {}
                Change::Queried(request) => self.graph.network.add_open_query(request),
                Change::ReadOn(end, thread) => self.graph.calls.add_reader(end, thread.tid),
                Change::BrokeSilence(end, thread, time) => {
                    self.graph.calls.add_speaker(end, thread.tid, time);
                }
                Change::Subscribed(connection)
                    if self.subscriptions.len() < MAX_OWN_CONNECTIONS =>
                {
                    self.subscriptions.insert(connection);
                }
                Change::Subscribed(_) => {}
                Change::Replied(connection, thread, time) => {
                    self.graph.calls.add_reply(connection, thread, time);
                }
                Change::Ended(request) => self.ended(request),
            }
        }
        self.exchanges.changes = changes;
    }

    fn began(&mut self, thread: Thread, time: Time, ids: (u64, u32), name: Arc<str>) {
        let floor = self.floor();
        let Some(line) = self.graph.find_mut(thread.tid) else { return };
        if line.last_socket != ids.1 || !protocols::is_chore(&name) {
            line.last_name = Some(name.clone());
        }
        line.serve(time, Some(name), floor);
        (line.last_request, line.last_socket) = ids;
        line.count_request(time);
        line.serves = true;
    }

    fn answered(&mut self, request: &Arc<Request>) {
        let (floor, is_slow) = (self.floor(), request.duration() >= self.threshold / 2);
        if self.graph.calls.has_unclaimed(request.opened_by.pid) {
            let has_not_slept = |line: &Timeline| {
                let mut waits =
                    line.waits.iter().rev().take_while(|it| it.span.end > request.opened);
                waits.all(|wait| wait.asleep.is_empty())
            };
            let alone = request.answered_by.map(|writer| writer.tid).filter(|&tid| {
                !is_slow
                    && tid == request.opened_by.tid
                    && self.graph.find(tid).is_some_and(has_not_slept)
            });
            self.graph.calls.claim(request, is_slow, alone);
        }
        if is_slow {
            self.graph.calls.add_served(request);
        }
        let Some(writer) = request.answered_by else { return };
        let has_tasks =
            is_slow && self.graph.process_with(writer.pid).is_some_and(|it| it.moves_tasks);
        if let Some(line) = self.graph.find_mut(writer.tid) {
            line.serves = true;
            if has_tasks || (is_slow && line.multiplexes && writer.tid == request.opened_by.tid) {
                line.take_over(request, has_tasks);
            }
            // It has read another request before answering this one.
            line.multiplexes |=
                writer.tid == request.opened_by.tid && line.last_request != request.id;
            line.serve(request.span.end, None, floor);
        }
        if writer.tid == request.opened_by.tid {
            return;
        }
        self.graph.note_moved_task(writer.tid);
        if let Some(reader) = self.graph.find_mut(request.opened_by.tid)
            && reader.last_request == request.id
        {
            reader.serve(request.span.end, None, floor);
        }
    }

    fn got_reply(&mut self, request: &Arc<Request>) {
        let (floor, is_slow) = (self.floor(), request.duration() >= self.threshold);
        let is_about_command = self.command.is_some() && self.is_about_command();
        if request.protocol == Protocol::Dns {
            self.graph.network.add_query(request);
        }
        let reader = request.answered_by.unwrap_or(request.opened_by);
        let Some(line) = self.graph.find_mut(reader.tid) else { return };
        let multiplexes = line.multiplexes;
        line.last_sent = Some(request.clone());
        line.add_reply(request, floor, is_slow || is_about_command || !multiplexes);
        if multiplexes && request.answered_by.is_some() && !line.is_blocked_by(request) {
            line.serve(request.span.end, None, floor);
        }
        if multiplexes || reader.tid != request.opened_by.tid {
            self.graph.calls.add_sent(request);
        }
    }

    pub(super) fn ended(&mut self, request: Arc<Request>) {
        if self.is_peer(request.opened_by.pid) || request.span.end < self.start {
            return;
        }
        let is_slow = request.duration() >= self.threshold;
        self.requests.add(&request, is_slow);
        if request.direction == Direction::Served && !self.has_outside_clients {
            let is_own = |connection| self.own_connections.contains(&connection);
            // A socket pair has both its ends among the targets.
            self.has_outside_clients = self.command.is_none()
                || (request.route.server.is_some()
                    && self.own_connections.len() < MAX_OWN_CONNECTIONS
                    && !request.route.connection.is_some_and(is_own));
        }
        if is_slow {
            self.graph.network.add_request(&request);
            self.works.add_request(self.now.max(request.span.end), request);
        }
    }
}
