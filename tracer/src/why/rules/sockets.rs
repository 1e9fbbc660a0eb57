//! A server that waits for its clients is idle. A client that waits for its server is not.

use tracer_ebpf::why::role;

use super::Wait;
use crate::base::ids::Time;
use crate::syscall::CallKind;
use crate::syscall::decode::Direction;
use crate::trace::Timing;
use crate::why::cause::{Cause, Idle, Judgement};

/// A wait that begins this soon after a request is for the rest of its reply.
const SAME_EXCHANGE_NS: u64 = 100_000_000;

pub fn judge(wait: &Wait<'_>) -> Option<Judgement> {
    let awaited = wait.awaited?;
    let (socket, conversation) = (awaited.file.socket()?, awaited.conversation?);
    let has_sent = conversation.sent_at != 0;
    let is_in_exchange =
        has_sent && wait.call.entered.since(Time(conversation.sent_at)) < SAME_EXCHANGE_NS;
    // What was sent before the trace is unknown. A thread that does nothing but wait for one server
    // is worth a finding, and an event loop that hears from one is not.
    let is_unexplained =
        wait.call.timing == Timing::BeforeAttach && wait.call_kind != CallKind::Epolls;
    let is_sending = matches!(wait.call_kind, CallKind::Sends(_));
    Some(match (wait.direction(), conversation.role) {
        (Direction::Neither, _) => return None,
        _ if socket.listening => Judgement::Idle(Idle::Listener),
        (Direction::Out, role::CLIENT) if !has_sent && !is_sending => {
            Judgement::Stall(Cause::Connect)
        }
        (Direction::Out, _) if wait.call_kind == CallKind::Connects => {
            Judgement::Stall(Cause::Connect)
        }
        (Direction::Out, _) => Judgement::Stall(Cause::SocketFull),
        (Direction::In, role::ACCEPTED) => Judgement::Idle(Idle::NextRequest),
        (Direction::In, role::CLIENT)
            if awaited.expects_reply() || is_in_exchange || is_unexplained =>
        {
            Judgement::Stall(Cause::Reply)
        }
        (Direction::In, _) => return None,
    })
}
