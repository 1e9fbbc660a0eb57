//! One span, with all that a finding may quote of it.

use std::net::SocketAddr;
use std::sync::Arc;

use super::rules;
use crate::stack::Stack;
use crate::syscall::capture::{Abi, Endpoints, Invocation, Outcome};
use crate::syscall::decode::{self, Awaited};
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, Gap, Thread, Timing, Why};

#[derive(Clone, Debug, Default)]
pub struct Example {
    pub thread: Thread,
    /// None for a gap.
    pub call: Option<(Abi, u32)>,
    /// The file or socket that the call was about.
    pub file: Option<Vec<u8>>,
    pub peer: Option<Peer>,
    /// The start of what was sent, for a wait for its reply.
    pub request: Option<Request>,
    /// The address of the lock's word.
    pub futex: Option<u64>,
    pub lock_holder: Option<Thread>,
    pub stack: Option<Arc<Stack>>,
    pub why: Why,
    pub before_attach: bool,
    /// It was still going on when it was seen.
    pub unfinished: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub address: Option<SocketAddr>,
    pub process: Option<Thread>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

impl Example {
    pub fn of_gap(gap: &Gap) -> Self {
        let stack = gap.why.hot_user_stack().cloned();
        Self {
            thread: gap.thread,
            stack,
            why: gap.why.clone(),
            unfinished: gap.unfinished,
            ..Self::default()
        }
    }

    pub fn of_call(call: &Call<'_>, why: &Why, mutex_owner: Option<Thread>) -> Self {
        let (invocation, mut why) = (&call.invocation, why.clone());
        if why.is_signalled || is_interrupted(invocation) {
            (why.waker, why.first_waker, why.releaser) = (None, None, None);
        }
        let (awaited, call_kind) =
            (decode::awaited(invocation), call_kind(invocation.abi, invocation.number));
        let waking_thread = why.waking_task().map(|task| task.thread);
        // Whoever woke the thread was at the other end at the time, which beats a later search.
        let process = waking_thread
            .filter(|_| awaited.is_some_and(|awaited| has_other_end(&awaited)))
            .or(why.peer);
        let address = awaited.and_then(|awaited| match awaited.file.socket()?.endpoints {
            Endpoints::Internet { remote, .. } => remote,
            _ => None,
        });
        let has_locked = call_kind == CallKind::Locks && invocation.outcome == Outcome::Returned(0);
        Self {
            thread: call.thread,
            call: Some((invocation.abi, invocation.number)),
            file: decode::main_file(invocation),
            peer: (process.is_some() || address.is_some()).then_some(Peer { address, process }),
            request: awaited.and_then(|awaited| request(&awaited)),
            futex: (call_kind == CallKind::Futex).then(|| rules::lock_word(invocation)).flatten(),
            lock_holder: mutex_owner.or(waking_thread.filter(|_| has_locked)).or(why.lock_holder),
            stack: call.stack.clone(),
            why,
            before_attach: call.timing == Timing::BeforeAttach,
            unfinished: matches!(invocation.outcome, Outcome::Pending),
        }
    }
}

/// Whether a signal ended the call: with `EINTR`, with one of the kernel's codes for a restart, or for good.
pub fn is_interrupted(call: &Invocation<'_>) -> bool {
    call.outcome == Outcome::Never || matches!(call.outcome.errno(), Some(4 | 512..=516))
}

fn has_other_end(awaited: &Awaited<'_>) -> bool {
    let is_unix = |socket: crate::syscall::capture::Socket<'_>| {
        matches!(socket.endpoints, Endpoints::Unix { .. })
    };
    awaited.file.file_type() == libc::S_IFIFO || awaited.file.socket().is_some_and(is_unix)
}

fn request(awaited: &Awaited<'_>) -> Option<Request> {
    let conversation =
        awaited.conversation.filter(|c| c.request_len != 0 && awaited.expects_reply())?;
    let len = conversation.request_len as usize;
    let bytes = conversation.request[..len.min(conversation.request.len())].to_vec();
    Some(Request { is_cut: bytes.len() < len, bytes })
}
