//! A server that waits for its clients is idle. A client that waits for its server is not.

use tracer_ebpf::why::role;

use super::Blocking;
use crate::base::ids::Time;
use crate::syscall::CallKind;
use crate::syscall::capture::Outcome;
use crate::syscall::decode::Direction;
use crate::trace::Timing;
use crate::why::cause::{Cause, Idle, Label};

/// A wait that begins this soon after a request is for the rest of its reply.
const SAME_EXCHANGE_NS: u64 = 100_000_000;

pub fn label(wait: &Blocking<'_>) -> Option<Label> {
    let awaited = wait.awaited?;
    let (socket, conversation) = (awaited.file.socket()?, awaited.conversation?);
    let has_sent = conversation.sent_at != 0;
    let is_in_exchange = conversation.sent_at != 0
        && wait.call.timing != Timing::BeforeAttach
        && wait.call.entered.since(Time(conversation.sent_at)) < SAME_EXCHANGE_NS;
    // Who spoke last before the trace may be unknown. A thread that hears nothing from its one server in
    // all that time is worth a finding. One that does hear may be a subscriber.
    let is_unexplained = wait.call.timing == Timing::BeforeAttach
        && wait.call.invocation.outcome == Outcome::Pending
        && wait.kind != CallKind::Epolls
        && conversation.received_at == 0;
    let is_sending = matches!(wait.kind, CallKind::Sends(_));
    Some(match (wait.direction(), conversation.role) {
        (Direction::Neither, _) => return None,
        _ if socket.listening => Label::Idle(Idle::Listener),
        (Direction::Out, role::CLIENT) if !has_sent && !is_sending => Label::Stall(Cause::Connect),
        (Direction::Out, _) if wait.kind == CallKind::Connects => Label::Stall(Cause::Connect),
        (Direction::Out, _) => Label::Stall(Cause::SocketFull),
        (Direction::In, role::ACCEPTED) => Label::Idle(Idle::NextRequest),
        (Direction::In, role::CLIENT)
            if awaited.expects_reply() || is_in_exchange || is_unexplained =>
        {
            Label::Stall(Cause::Reply)
        }
        (Direction::In, _) => return None,
    })
}
