//! Takes the slow operations inside an io_uring for waits.
//!
//! A thread that has waited on its ring for one has waited as in the like syscall. An event loop goes on
//! meanwhile, so the operation is also kept for the walk of a request that it may have held up.

use std::sync::Arc;

use super::Analysis;
use crate::syscall::capture::{Invocation, Memory, Outcome};
use crate::syscall::decode::{self, Awaited};
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, Times, Why};
use crate::why::cause::{Idle, Label};
use crate::why::example::Example;
use crate::why::graph::Wait;
use crate::why::interval::Interval;
use crate::why::labels;
use crate::why::report::Verdict;

/// A thread's last slow operation.
pub struct Reaped {
    span: Interval,
    label: Label,
    is_on_pipe: bool,
    /// Without its memory.
    invocation: Invocation<'static>,
    pieces: Vec<u8>,
}

/// An operation that syncs a file waits for its disk, and so does a slow one that reads it.
fn on_disk(times: Times, operation: &Invocation<'_>) -> Times {
    let kind = call_kind(operation.abi, operation.number);
    let is_file = |it: Awaited<'_>| [libc::S_IFREG, libc::S_IFBLK].contains(&it.file.file_type());
    match kind {
        CallKind::Receives(_) if decode::awaited(operation).is_some_and(is_file) => {
            Times { disk: times.disk.saturating_add(times.sleeping), sleeping: 0, ..times }
        }
        CallKind::Syncs => times.in_call(Some((operation.abi, operation.number))),
        _ => times,
    }
}

impl Analysis {
    pub(super) fn operation(&mut self, call: &Call<'_>) -> Verdict {
        let span = Interval::new(call.entered, call.exited);
        let times = Times { sleeping: span.nanoseconds(), ..Times::default() };
        let times = on_disk(times, &call.invocation);
        let why = Why { times, peer: call.peer, ..Why::default() };
        let label = labels::label(call, &why, &mut self.lock_words);
        let Invocation { abi, number, args, outcome, ref memory } = call.invocation;
        // A wait for a client is the same to a thread as one for any event.
        let is_for_a_client = matches!(label, Label::Idle(Idle::Listener | Idle::NextRequest));
        let has_ended = matches!(outcome, Outcome::Returned(_))
            && outcome.errno() != Some(libc::ECANCELED as u16);
        if has_ended && !is_for_a_client && self.graph.find(call.thread.tid).is_some() {
            let example = Example::of_call(call, &why);
            let is_on_pipe = example.is_pipe;
            // The turns of a socket tell of what it waits for.
            if example.socket.is_none() {
                let wait = Wait {
                    ended_by: self.only_thread_across(&example),
                    call: example.call,
                    example: Some(Arc::new(example)),
                    ..Wait::new(span, &times, None, label)
                };
                self.graph.operations.add(call.thread.pid, wait);
            }
            let invocation = Invocation { abi, number, args, outcome, memory: Memory::default() };
            let reaped =
                Reaped { span, label, is_on_pipe, invocation, pieces: memory.as_bytes().to_vec() };
            self.reaped.insert(call.thread.tid, reaped);
        }
        let idle = match label {
            Label::Idle(reason) => Some(reason),
            _ => (!has_ended && outcome != Outcome::Pending).then_some(Idle::Events),
        };
        Verdict { idle, idle_ns: idle.map_or(0, |_| span.nanoseconds()), ..Verdict::default() }
    }

    /// Takes a wait on a ring as the operation that ended it, if that was in progress for most of it. A
    /// server's timers tick whatever it is waiting for.
    pub(super) fn call_or_reaped(&mut self, call: &Call<'_>, is_peer: bool) -> Option<Verdict> {
        let Invocation { abi, number, .. } = call.invocation;
        let waited = Interval::new(call.entered, call.exited);
        let graph = &self.graph;
        let serves = || graph.find(call.thread.tid).is_some_and(|line| line.serves);
        let reaped = (call_kind(abi, number) == CallKind::Reaps)
            .then(|| self.reaped.remove(&call.thread.tid))
            .flatten()
            .filter(|it| it.span.within(waited).nanoseconds() >= waited.nanoseconds() / 2)
            .filter(|it| it.label.is_stall() || it.is_on_pipe || !serves());
        let Some(Reaped { invocation, pieces, .. }) = reaped else {
            return self.call(call, true, is_peer);
        };
        let invocation = Invocation { memory: Memory::new(&pieces), ..invocation };
        let (stack, mut why) = (call.stack.clone(), call.why.clone());
        why.iter_mut().for_each(|why| why.times = on_disk(why.times, &invocation));
        self.call(&Call { invocation, stack, why, context: Vec::new(), ..*call }, true, is_peer)
    }
}
