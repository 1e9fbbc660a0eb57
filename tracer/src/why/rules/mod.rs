//! Tells an idle wait from a stall. The first rule that knows a call decides.

mod backoff;
mod futexes;
mod pipes;
mod requests;
mod sockets;

pub use backoff::is_contended;
pub use futexes::{lock_word, mutex_owner};

use super::cause::{Cause, Idle, Judgement};
use crate::syscall::capture::Outcome;
use crate::syscall::decode::{self, Awaited, Direction};
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, Why};

/// A call, as the rules see it.
struct Wait<'a> {
    call: &'a Call<'a>,
    why: &'a Why,
    call_kind: CallKind,
    awaited: Option<Awaited<'a>>,
}

pub fn judge(call: &Call<'_>, why: &Why) -> Judgement {
    let (abi, number) = call.resumes.unwrap_or((call.invocation.abi, call.invocation.number));
    let wait = Wait {
        call,
        why,
        call_kind: call_kind(abi, number),
        awaited: decode::awaited(&call.invocation),
    };
    let rules = [backoff::judge, sockets::judge, pipes::judge, futexes::judge];
    let judgement =
        rules.into_iter().find_map(|rule| rule(&wait)).unwrap_or_else(|| by_conduct(&wait));
    requests::reconsider(&wait, judgement)
}

fn by_conduct(wait: &Wait<'_>) -> Judgement {
    let has_timed_out = wait.call.invocation.outcome == Outcome::Returned(0);
    // A terminal, an eventfd or the like has nothing to give yet. A file always has.
    let is_stream =
        |awaited: &Awaited<'_>| ![libc::S_IFREG, libc::S_IFBLK].contains(&awaited.file.file_type());
    Judgement::Idle(match wait.call_kind {
        CallKind::Locks => return Judgement::Stall(Cause::FileLock),
        CallKind::Semaphore => return Judgement::Stall(Cause::Lock),
        CallKind::Connects => return Judgement::Stall(Cause::Connect),
        CallKind::Sleeps | CallKind::Restarts => Idle::Sleep,
        _ if wait.is_bare_timeout() => Idle::Sleep,
        CallKind::Polls | CallKind::Selects | CallKind::Epolls if has_timed_out => Idle::Timeout,
        CallKind::Polls | CallKind::Selects | CallKind::Epolls | CallKind::Reaps => Idle::Events,
        CallKind::Receives if wait.awaited.as_ref().is_none_or(is_stream) => Idle::Input,
        CallKind::Dequeues => Idle::Input,
        CallKind::Accepts => Idle::Listener,
        CallKind::AwaitsChild => Idle::Child,
        CallKind::AwaitsSignal => Idle::Signal,
        _ => return Judgement::Stall(Cause::Blocked),
    })
}

impl Wait<'_> {
    /// A `select` or `poll` of no descriptors. One that was restarted does not say how many it has.
    fn is_bare_timeout(&self) -> bool {
        let count = match self.call_kind {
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
