//! Gives the waits their known causes, and the findings what only the whole trace shows.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use tracer_ebpf::uring::IO_URING_ENTER;
use tracer_ebpf::why::role;

use super::Analysis;
use crate::base::ids::{Pid, Time};
use crate::format::payload::Overflow;
use crate::syscall::capture::Outcome;
use crate::syscall::{CallKind, call_kind, decode};
use crate::trace::{Call, Thread, Why};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::{Diagnoses, Diagnosis, KnownCause, dns, loops, runtimes, tcp};
use crate::why::example::{Example, Peer};
use crate::why::exchanges::{Direction, Request};
use crate::why::graph::{EndedBy, Graph, Wait};
use crate::why::interval::Interval;
use crate::why::protocols::Protocol;
use crate::why::report::{Finding, Subject};
use crate::why::runtimes::node;
use crate::why::short::Loops;
use crate::why::walk::Hop;

const MAX_LISTENERS: usize = 64;
/// A connection that no work is known to wait for is a finding once it has stalled for this long.
const LEAST_STALL_NS: u64 = 900_000_000;

/// The targets' listeners that have dropped connections, with when that was first and last seen.
#[derive(Default)]
pub struct Overflows(BTreeMap<SocketAddr, (Interval, Overflow)>);

impl Analysis {
    pub(super) fn overflow(&mut self, time: Time, overflow: &Overflow, is_peer: bool) {
        let Overflows(listeners) = &mut self.overflows;
        if let Some(client) = overflow.client {
            self.graph.network.add_overflow(client, time, overflow);
        } else if let Some((seen, all)) = listeners.get_mut(&overflow.address) {
            seen.end = time;
            all.dropped = all.dropped.saturating_add(overflow.dropped);
        } else if !is_peer && listeners.len() < MAX_LISTENERS {
            listeners.insert(overflow.address, (Interval::new(time, time), overflow.clone()));
        }
    }

    pub(super) fn diagnose_call(
        &self,
        call: &Call<'_>,
        why: &Why,
        example: &Example,
        mut wait: Wait,
    ) -> Wait {
        let mut diagnoses = self.diagnostician.of_span(call.thread.pid, why);
        diagnoses.asleep = diagnoses.asleep.or_else(|| self.on_socket(call, example, &wait));
        diagnoses.asleep = diagnoses.asleep.or_else(|| in_runtime(example, wait.label));
        if let Some(request) = self.reply_before_close(call, why, example) {
            // It is idle unless some work is waiting.
            let asleep = Some(tcp::of_awaited_close(request));
            let diagnoses = Diagnoses { asleep, ..diagnoses }.shared();
            return Wait { label: Label::Idle(Idle::Input), diagnoses, ..wait };
        }
        let completions = call.invocation.args[2] as u32;
        if call.invocation.number == IO_URING_ENTER
            && completions > 1
            && wait.ended_by == EndedBy::Timer
        {
            // It is idle unless some work is waiting.
            wait.diagnoses =
                Diagnoses { asleep: Some(loops::of_ring_batch(completions)), ..diagnoses }.shared();
            return wait;
        }
        let sleep = why.clues.as_ref().and_then(|clues| clues.deep_sleep.as_ref());
        // No call waits for work, a pipe or a file's lock in a sleep that nothing can end.
        if !matches!(wait.label, Label::Stall(Cause::Disk | Cause::Stopped))
            && sleep.is_some_and(|it| it.is_uninterruptible)
        {
            wait.label = Label::Stall(Cause::Blocked);
        }
        wait.diagnosed(diagnoses)
    }

    /// The request that a client had the reply to, if it then waited on that socket and got only its end.
    fn reply_before_close(
        &self,
        call: &Call<'_>,
        why: &Why,
        example: &Example,
    ) -> Option<&Request> {
        let request = self.exchanges.answered(example.socket?)?;
        let woken_from = why.clues.as_ref().and_then(|clues| clues.woken_from.as_deref());
        let has_ended = match call_kind(call.invocation.abi, call.invocation.number) {
            CallKind::Receives(_) => call.invocation.outcome == Outcome::Returned(0),
            CallKind::Polls | CallKind::Selects => woken_from.is_some_and(tcp::is_in_close),
            _ => false,
        };
        let is_loop =
            || self.graph.find(call.thread.tid).is_some_and(|it| it.multiplexes && it.serves);
        (has_ended
            && request.direction == Direction::Sent
            && request.span.end <= call.entered
            && !is_loop())
        .then_some(request)
    }

    /// Notes what a span's stack shows of its process's runtime, for the spans that have none.
    pub(super) fn learn_runtime(&mut self, example: &Example, address: u64) {
        let waker = example.why.waking_task().map(|task| (task.thread, &task.stack));
        for (thread, stack) in [(example.thread, &example.stack)].into_iter().chain(waker) {
            if stack.as_ref().is_some_and(|it| node::is_of_pool(&thread.comm, &it.frames))
                && let Some((process, key)) = self.graph.process_mut(thread.tid)
            {
                process.add_to_libuv_pool(key);
            }
        }
        let stack = example.stack.as_ref().filter(|_| is_futex(example));
        let diagnosis = stack.and_then(|stack| runtimes::of_sleep(stack));
        if let Some(gil) = diagnosis.filter(|it| it.cause == KnownCause::Gil)
            && let Some((process, _)) = self.graph.process_mut(example.thread.tid)
        {
            process.gil = Some((address, gil));
        }
    }

    fn on_socket(&self, call: &Call<'_>, example: &Example, wait: &Wait) -> Option<Arc<Diagnosis>> {
        let (socket, Label::Stall(cause)) = (example.socket?, wait.label) else { return None };
        let awaited = decode::awaited(&call.invocation)?;
        let is_client = awaited.role() != role::ACCEPTED;
        let server = example.peer.as_ref().filter(|_| is_client).and_then(Peer::place);
        let longest_stall = || {
            let end = if is_client { Direction::Sent } else { Direction::Served };
            let stalls = self.graph.network.of_socket((socket, end), wait.span, server.as_deref());
            let lengths =
                stalls.into_iter().map(|(it, found)| (it.within(wait.span).nanoseconds(), found));
            lengths.max_by_key(|(length, _)| *length)
        };
        match cause {
            Cause::Connect => longest_stall().map(|(_, diagnosis)| diagnosis),
            Cause::SocketFull => longest_stall()
                .filter(|(length, _)| *length >= wait.span.nanoseconds() / 3)
                .map(|(_, diagnosis)| diagnosis)
                .or_else(|| tcp::of_window(&awaited.tcp?)),
            Cause::Reply if example.before_attach && example.is_unserved => {
                let server = example.peer.as_ref()?.address.filter(|it| it.port() == dns::PORT)?;
                let is_udp = awaited.file.socket()?.protocol == libc::IPPROTO_UDP as u16;
                is_udp.then(|| dns::of_old_query(server, wait.span.nanoseconds()))
            }
            Cause::Reply if call.invocation.outcome == Outcome::Returned(0) => {
                let query = self.exchanges.answered(socket);
                query
                    .filter(|it| it.protocol == Protocol::Dns && it.transit.is_none())
                    .map(dns::of_partial_loss)
            }
            _ => None,
        }
    }
}

fn is_futex(example: &Example) -> bool {
    example.call.is_some_and(|(abi, number)| call_kind(abi, number) == CallKind::Futex)
}

/// A runtime's locks are all futexes. A wait for a peer says more than the runtime's work that made it.
fn in_runtime(example: &Example, label: Label) -> Option<Arc<Diagnosis>> {
    let diagnosis = runtimes::of_sleep(example.stack.as_ref()?)?;
    let fits = match label {
        _ if !diagnosis.cause.is_work_of_runtime() => is_futex(example),
        Label::Stall(cause) => !cause.waits_for_another(),
        _ => true,
    };
    fits.then_some(diagnosis)
}

pub fn loop_of<'a>(hop: &Hop, loops: &'a Loops) -> Option<&'a Arc<Diagnosis>> {
    let is_plain = hop.cause() == Cause::InKernel && hop.diagnosis.is_none();
    // One long call is no loop, whatever the process's short ones were.
    let is_short = hop.example.as_ref().is_none_or(|it| it.why.hot.is_none());
    loops.get(&(hop.thread.pid, hop.call)).filter(|_| is_plain && is_short)
}

pub fn complete(findings: &mut Vec<Finding>, graph: &Graph, loops: &Loops, overflows: Overflows) {
    for finding in findings.iter_mut() {
        let is_edge = finding.edge + 1 == finding.chain.len();
        let Some(last) = finding.chain.last_mut() else { continue };
        // A search's later names were not known yet as its first query was walked.
        if let Some(search) = last.diagnosis.as_ref().filter(|it| it.cause == KnownCause::DnsSearch)
        {
            let whole = search.subject.as_ref().and_then(|it| graph.network.searches.of_first(it));
            last.diagnosis = whole.or(last.diagnosis.take());
        }
        let Some(looping) = loop_of(last, loops) else { continue };
        finding.further = Some(looping.clone());
        if is_edge && finding.cause == Cause::InKernel {
            finding.cause = Cause::ManyCalls;
        }
    }
    // Each of a pool's many small jobs costs more in its hand-over than in its call.
    if let Some(first) = findings.first_mut().filter(|it| it.further.is_none() && it.summed_ns != 0)
    {
        let pid = first.chain[0].thread.pid;
        let mut own = loops.iter().filter(|((of, _), _)| *of == pid).map(|(_, it)| it);
        first.further = own.find(|it| it.cause == KnownCause::SmallTransfers).cloned();
    }
    for (seen, overflow) in overflows.0.into_values() {
        let Some(thread) = overflow.process.as_ref().map(Thread::from) else { continue };
        let diagnosis = tcp::of_overflow(&overflow);
        // A client that is traced too has told of it.
        let mut hops = findings.iter().flat_map(|finding| &finding.chain);
        if hops.any(|hop| {
            hop.known_cause() == Some(KnownCause::AcceptQueue) && hop.cause() == Cause::Connect
        }) {
            continue;
        }
        // What holds the server up is why it does not accept.
        match findings.first_mut().filter(|it| it.further.is_none() && is_of_server(it, thread.pid))
        {
            Some(first) => first.further = Some(diagnosis),
            None => {
                let hop = Hop::new(thread, Label::Stall(Cause::AcceptQueue));
                let (start, total_ns) = (seen.start, seen.nanoseconds());
                add_after_work(
                    findings,
                    Hop { diagnosis: Some(diagnosis), start, total_ns, ..hop },
                );
            }
        }
    }
}

/// An event loop that cannot connect or send has no request yet, and sleeps as an idle one does.
pub fn add_stalled(findings: &mut Vec<Finding>, graph: &Graph, trace: Interval) {
    for pid in graph.network.stalled_processes() {
        let line =
            graph.find(pid.leader()).filter(|it| graph.process(it).is_some_and(|it| !it.is_peer));
        let stalls =
            graph.network.of_process(pid, trace).into_iter().filter(|it| it.request.is_none());
        let Some((line, stall)) = line.zip(stalls.max_by_key(|it| it.span.nanoseconds())) else {
            continue;
        };
        let (start, total_ns) = (stall.span.start, stall.span.nanoseconds());
        let is_told =
            findings.iter().flat_map(|it| &it.chain).any(|hop| hop.cause() == stall.cause);
        if total_ns >= LEAST_STALL_NS && !is_told {
            let hop = Hop { start, total_ns, ..Hop::new(line.thread, Label::Stall(stall.cause)) };
            add_after_work(findings, hop.stalled(stall));
        }
    }
}

fn add_after_work(findings: &mut Vec<Finding>, hop: Hop) {
    let place =
        findings.iter().rposition(|it| it.cause == Cause::Deadlock || !it.held_up.is_empty());
    findings.insert(place.map_or(0, |last| last + 1), Finding::of_hop(hop));
}

fn is_of_server(finding: &Finding, pid: Pid) -> bool {
    matches!(finding.subject, Subject::Request { .. })
        || finding
            .chain
            .first()
            .is_some_and(|hop| hop.thread.pid == pid && finding.held_up.is_empty())
}
