//! Between reading a request and answering it, no wait is idle: a client is waiting too.

use super::Wait;
use crate::syscall::CallKind;
use crate::why::cause::{Cause, Idle, Judgement};

/// A message that has gone unanswered for longer than this is taken to need no answer.
const PATIENCE_NS: u64 = 1_000_000_000;

pub fn reconsider(wait: &Wait<'_>, judgement: Judgement) -> Judgement {
    let is_in_request =
        wait.why.request_at.is_some_and(|read| wait.call.entered.since(read) < PATIENCE_NS);
    // An event loop has many conversations, and goes back to its wait whatever the state of each.
    let is_event_loop = matches!(
        wait.call_kind,
        CallKind::Polls | CallKind::Selects | CallKind::Epolls | CallKind::Reaps
    );
    match judgement {
        Judgement::Idle(Idle::Listener | Idle::NextRequest) => judgement,
        Judgement::Idle(_) if is_in_request && (!is_event_loop || wait.is_bare_timeout()) => {
            Judgement::Stall(Cause::InRequest)
        }
        _ => judgement,
    }
}
