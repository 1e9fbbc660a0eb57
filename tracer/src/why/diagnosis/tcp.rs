//! Diagnoses what TCP did to a request, or to a wait on a socket.

use std::net::SocketAddr;
use std::sync::Arc;

use tracer_ebpf::causes::TcpState;

use super::table::KnownCause;
use super::{Diagnosis, times};
use crate::base::human::Nanos;
use crate::format::payload::Overflow;
use crate::stack::Stack;
use crate::trace::{TcpDelayKind, Thread};
use crate::why::exchanges::{Direction, Request};
use crate::why::interval::Interval;

/// The smoothed round trip takes in the other end's delayed ACKs, up to about this.
const DELAYED_ACK_NS: u64 = 50_000_000;
/// A larger request may itself take long to send.
const SMALL_REQUEST_BYTES: u32 = 16 << 10;

/// Delays of one kind, each of which began as the one before ended.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    pub kind: TcpDelayKind,
    pub span: Interval,
    pub count: u64,
    pub remote: Option<SocketAddr>,
}

/// `end` is the one whose socket showed it, and `overflow` that of the listener that it was for.
pub fn of_stall(
    stall: &Stall,
    end: Direction,
    overflow: Option<&Overflow>,
    server: Option<String>,
) -> Arc<Diagnosis> {
    let (own, other) =
        if end == Direction::Sent { ("client", "server") } else { ("server", "client") };
    let (took, times) = (Nanos(stall.span.nanoseconds()), times(stall.count));
    let writer = |who| Some(format!("The writer is the {who}."));
    let (cause, evidence, detail) = match (stall.kind, overflow) {
        (TcpDelayKind::Held, _) => (
            KnownCause::Nagle,
            format!("data stayed in the socket for {took}, behind a small segment with no ACK"),
            writer(own),
        ),
        (TcpDelayKind::AwaitedAck, _) => (
            KnownCause::Nagle,
            format!("the data paused for {took}, and went on as the {own}'s delayed ACK left"),
            writer(other),
        ),
        (TcpDelayKind::WindowClosed, _) => (
            KnownCause::ZeroWindow,
            format!("the window was zero for {took}, with data waiting"),
            None,
        ),
        (_, Some(overflow)) if stall.count == 0 => (
            KnownCause::AcceptQueue,
            format!("the SYN had no answer in {took}, as ListenOverflows rose"),
            Some(listener(overflow)),
        ),
        (TcpDelayKind::SynLost, None) if stall.count == 0 => {
            (KnownCause::SynLost, format!("the SYN had no answer in {took}"), None)
        }
        (_, Some(overflow)) => (
            KnownCause::AcceptQueue,
            format!("the client retransmitted {times} in {took}, as ListenOverflows rose"),
            Some(listener(overflow)),
        ),
        (TcpDelayKind::SynLost, None) => {
            (KnownCause::SynLost, format!("the SYN was sent again {times} in {took}"), None)
        }
        (TcpDelayKind::DataLost, None) => (
            KnownCause::Retransmission,
            format!("the {own} had no ACK for {took}, and retransmitted {times}"),
            None,
        ),
    };
    Diagnosis::new(cause, evidence).about(server).with(detail)
}

fn listener(overflow: &Overflow) -> String {
    let Overflow { address, backlog, process, .. } = overflow;
    let owner = process.as_ref().map_or(String::new(), |it| format!(" of {}", Thread::from(it)));
    format!("The listener{owner} on {address} has a backlog of {backlog}.")
}

/// Whether a kernel's stack is taking a FIN.
pub fn is_in_close(stack: &Stack) -> bool {
    stack.frames.iter().any(|frame| frame.function.as_deref() == Some(b"tcp_fin"))
}

pub fn of_awaited_close(request: &Request) -> Arc<Diagnosis> {
    let diagnosis = Diagnosis::new(KnownCause::AwaitedClose, "the wait brought no data");
    let detail =
        format!("The reply to {} had come in {}.", request.name, Nanos(request.duration()));
    diagnosis.about(request.route.server.clone()).with([detail])
}

/// For the server's own end.
pub fn of_overflow(overflow: &Overflow) -> Arc<Diagnosis> {
    let evidence = format!("it dropped {} packets, as ListenOverflows rose", overflow.dropped);
    Diagnosis::new(KnownCause::AcceptQueue, evidence).with([listener(overflow)])
}

/// A step that takes longer than `limit` does so for a reason of the server's.
pub fn of_handshake(request: &Request, limit: u64) -> Option<Arc<Diagnosis>> {
    (request.is_handshake && request.answered_by.is_some() && request.duration() < limit).then(
        || {
            let evidence = format!("{} is a step of the handshake", request.name);
            let diagnosis = Diagnosis::new(KnownCause::NewConnection, evidence);
            diagnosis.about(request.route.server.clone()).with([])
        },
    )
}

pub fn of_blocked_connection(request: &Request) -> Option<Arc<Diagnosis>> {
    let command = request.behind.as_ref()?;
    let diagnosis = Diagnosis::new(KnownCause::BlockedConnection, "that command had no answer yet");
    Some(
        diagnosis
            .about(request.route.server.clone())
            .with([format!("It was sent after {command}.")]),
    )
}

pub fn of_full_pool(request: &Request) -> Arc<Diagnosis> {
    let evidence = "its own request was sent just as another on the same connection had its reply";
    let server = request.route.server.clone();
    let detail = server.as_ref().map(|it| format!("They were busy with {} at {it}.", request.name));
    Diagnosis::new(KnownCause::ConnectionPool, evidence).about(server).with(detail)
}

/// `awaited` is a request that its process waited for meanwhile.
pub fn of_held_pool(request: &Request, awaited: Option<&Request>) -> Arc<Diagnosis> {
    let evidence =
        "its own request was sent just as a long transaction on that connection had ended";
    let at =
        |it: &Request| it.route.server.as_ref().map_or(String::new(), |it| format!(" at {it}"));
    let details = [
        Some(format!("They were kept in open transactions{}.", at(request))),
        awaited.map(|it| format!("The process waited for {}{} meanwhile.", it.name, at(it))),
    ];
    let diagnosis = Diagnosis::new(KnownCause::ConnectionPool, evidence);
    diagnosis.about(request.route.server.clone()).with(details.into_iter().flatten())
}

pub fn of_stopped_server(server: Thread) -> Arc<Diagnosis> {
    let evidence = format!("{server} was in the state of a stopped process");
    Diagnosis::new(KnownCause::StoppedServer, evidence).with([])
}

/// For a wait to send.
pub fn of_window(state: &TcpState) -> Option<Arc<Diagnosis>> {
    let percent = u128::from(state.window_limited_ns) * 100 / u128::from(state.sending_ns.max(1));
    let evidence = match percent {
        25.. => format!("the window was closed for {percent}% of the time that there was data"),
        _ if state.window == 0 && state.window_limited_ns != 0 => "the window is zero".into(),
        _ => return None,
    };
    Some(Diagnosis::new(KnownCause::ZeroWindow, evidence).with([]))
}

/// Whether a request that was sent and answered took its time on the network, or at the server.
pub fn of_round_trip(request: &Request) -> Option<Arc<Diagnosis>> {
    let is_remote = request.route.remote.is_some_and(|address| !address.ip().is_loopback());
    let transit = request.transit.filter(|_| is_remote && request.answered_by.is_some())?;
    let [least, smoothed] =
        [transit.least_rtt_us, transit.smoothed_rtt_us].map(|it| u64::from(it) * 1000);
    // Queues on the way show only in the second.
    let rtt = if smoothed > least + DELAYED_ACK_NS { smoothed } else { least };
    let has_connected = request.span.start < request.opened;
    let (network, whole) = (rtt * (1 + u64::from(has_connected)), request.duration());
    let cause = if network >= whole - whole / 3 {
        KnownCause::RoundTrip
    } else if rtt != 0
        && transit.request_bytes <= SMALL_REQUEST_BYTES
        && transit.turnaround_ns.saturating_sub(rtt) >= whole / 2
    {
        KnownCause::RemoteServer
    } else {
        return None;
    };
    let rtt = if cause == KnownCause::RemoteServer { least } else { rtt };
    let (least, smoothed) = (Nanos(least), Nanos(smoothed));
    let evidence =
        format!("TCP measured a round trip of at least {least}, and {smoothed} smoothed");
    let (rtt, reply) = (Nanos(rtt), Nanos(transit.turnaround_ns));
    let detail = format!("One round trip takes {rtt}, and the reply began after {reply}.");
    Some(Diagnosis::new(cause, evidence).with([detail]))
}
