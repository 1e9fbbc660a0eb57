//! Names a wait by the look of its call. Whether it matters is for the walk to find.

mod backoff;
mod futexes;
mod sockets;

pub use backoff::is_contended;
pub use futexes::{LockWords, lock_word, mutex_owner};

use super::cause::{Cause, Idle, Label};
use crate::syscall::capture::Outcome;
use crate::syscall::decode::{self, Awaited, Direction};
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, ShortWait, Thread, Why};

/// A message that has gone unanswered for longer than this is taken to need no answer.
const PATIENCE_NS: u64 = 1_000_000_000;

/// A call, as the rules see it.
struct Blocking<'a> {
    call: &'a Call<'a>,
    why: &'a Why,
    kind: CallKind,
    awaited: Option<Awaited<'a>>,
}

impl<'a> Blocking<'a> {
    fn of(call: &'a Call<'a>, why: &'a Why) -> Self {
        let (abi, number) = call.resumes.unwrap_or((call.invocation.abi, call.invocation.number));
        Self { call, why, kind: call_kind(abi, number), awaited: decode::awaited(&call.invocation) }
    }

    /// A `select` or `poll` of no descriptors. One that was restarted does not say how many it has.
    fn is_bare_timeout(&self) -> bool {
        let count = match self.kind {
            CallKind::Selects => self.call.invocation.args[0],
            CallKind::Polls => self.call.invocation.args[1],
            _ => return false,
        };
        count as u32 == 0 && self.call.resumes.is_none()
    }

    fn direction(&self) -> Direction {
        self.awaited.map_or(Direction::Neither, |awaited| awaited.direction)
    }
}

pub fn label(call: &Call<'_>, why: &Why, words: &mut LockWords) -> Label {
    let wait = Blocking::of(call, why);
    let is_file = |it: &Awaited<'_>| [libc::S_IFREG, libc::S_IFBLK].contains(&it.file.file_type());
    let is_pipe = wait.awaited.is_some_and(|awaited| awaited.file.file_type() == libc::S_IFIFO);
    let result = if let Outcome::Returned(result) = call.invocation.outcome { result } else { -1 };
    let special =
        backoff::label(&wait).or_else(|| of_splice(&wait)).or_else(|| sockets::label(&wait));
    special.unwrap_or_else(|| match wait.kind {
        CallKind::Futex => futexes::label(&wait, words),
        _ if is_pipe && wait.direction() == Direction::Out => Label::Stall(Cause::PipeFull),
        CallKind::Splices if wait.direction() == Direction::In => Label::Idle(Idle::Input),
        _ if wait.is_bare_timeout() => Label::Idle(Idle::Sleep),
        // A terminal, an eventfd or the like may have nothing to give yet. A file always has.
        CallKind::Receives(_) if wait.awaited.as_ref().is_some_and(is_file) => {
            Label::Stall(Cause::Blocked)
        }
        kind => by_kind(kind, result),
    })
}

/// Only the kernel's stack shows at which end a `splice` has waited.
fn of_splice(wait: &Blocking<'_>) -> Option<Label> {
    let stack = wait.why.slept_in.as_ref().filter(|_| wait.kind == CallKind::Splices)?;
    stack.frames.iter().find_map(|frame| match frame.function.as_deref()? {
        b"pipe_wait_writable" => Some(Label::Stall(Cause::PipeFull)),
        b"pipe_wait_readable" => Some(Label::Idle(Idle::Input)),
        _ => None,
    })
}

/// Whether the kernel runs the thread inside its process. It makes no calls, and sleeps until it has work.
pub fn is_kernel_worker(thread: Thread) -> bool {
    const NAMES: [&[u8]; 4] = [b"iou-wrk-", b"iou-sqp-", b"vhost-", b"kvm-nx-lpage"];
    NAMES.iter().any(|prefix| thread.comm.as_bytes().starts_with(prefix))
}

pub fn of_gap(thread: Thread) -> Label {
    if is_kernel_worker(thread) { Label::Idle(Idle::Events) } else { Label::Stall(Cause::Fault) }
}

pub fn of_short_wait(wait: &ShortWait) -> Label {
    let Some((abi, number)) = wait.call else { return of_gap(wait.thread) };
    match call_kind(abi, number) {
        CallKind::Selects if wait.first_argument as u32 == 0 => Label::Idle(Idle::Sleep),
        kind => by_kind(kind, wait.result),
    }
}

fn by_kind(kind: CallKind, result: i64) -> Label {
    Label::Idle(match kind {
        CallKind::Locks => return Label::Stall(Cause::FileLock),
        CallKind::Semaphore => return Label::Stall(Cause::Lock),
        CallKind::Connects => return Label::Stall(Cause::Connect),
        CallKind::Sleeps | CallKind::Restarts => Idle::Sleep,
        _ if kind.has_run_out(result) => Idle::Timeout,
        CallKind::Polls | CallKind::Selects | CallKind::Epolls | CallKind::Reaps => Idle::Events,
        CallKind::Futex => Idle::Condition,
        CallKind::Receives(_) | CallKind::Dequeues => Idle::Input,
        CallKind::Accepts => Idle::Listener,
        CallKind::AwaitsChild => Idle::Child,
        CallKind::AwaitsSignal => Idle::Signal,
        _ => return Label::Stall(Cause::Blocked),
    })
}

/// Whether the thread waits between reading a request and answering it, so that a client waits too.
pub fn is_in_request(call: &Call<'_>, why: &Why, label: Label) -> bool {
    let wait = Blocking::of(call, why);
    // An event loop has many conversations, and goes back to its wait whatever the state of each.
    let is_event_loop = matches!(
        wait.kind,
        CallKind::Polls | CallKind::Selects | CallKind::Epolls | CallKind::Reaps
    );
    why.request_at.is_some_and(|read| call.entered.since(read) < PATIENCE_NS)
        && !matches!(label, Label::Idle(Idle::Listener | Idle::NextRequest))
        && (!is_event_loop || wait.is_bare_timeout())
}
