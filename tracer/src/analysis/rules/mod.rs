//! Tells an idle wait from a stall. The first rule that knows a call decides.

mod backoff;
mod futexes;
mod pipes;
mod requests;
mod sockets;

pub use backoff::is_contended;
pub use futexes::{lock_word, mutex_owner};

use super::cause::{Cause, Idle, Judgement};
use crate::capture::Outcome;
use crate::decode::{self, Awaited, Direction};
use crate::syscall::{Conduct, conduct};
use crate::trace::{Call, Why};

/// A call, as the rules see it.
struct Wait<'a> {
    call: &'a Call<'a>,
    why: &'a Why,
    conduct: Conduct,
    awaited: Option<Awaited<'a>>,
}

pub fn judge(call: &Call<'_>, why: &Why) -> Judgement {
    let (abi, number) = call.resumes.unwrap_or((call.invocation.abi, call.invocation.number));
    let wait = Wait {
        call,
        why,
        conduct: conduct(abi, number),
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
    Judgement::Idle(match wait.conduct {
        Conduct::Locks => return Judgement::Stall(Cause::FileLock),
        Conduct::Semaphore => return Judgement::Stall(Cause::Lock),
        Conduct::Connects => return Judgement::Stall(Cause::Connect),
        Conduct::Sleeps | Conduct::Restarts => Idle::Sleep,
        _ if wait.is_bare_timeout() => Idle::Sleep,
        Conduct::Polls | Conduct::Selects | Conduct::Epolls if has_timed_out => Idle::Timeout,
        Conduct::Polls | Conduct::Selects | Conduct::Epolls | Conduct::Reaps => Idle::Events,
        Conduct::Receives if wait.awaited.as_ref().is_none_or(is_stream) => Idle::Input,
        Conduct::Dequeues => Idle::Input,
        Conduct::Accepts => Idle::Listener,
        Conduct::AwaitsChild => Idle::Child,
        Conduct::AwaitsSignal => Idle::Signal,
        _ => return Judgement::Stall(Cause::Blocked),
    })
}

impl Wait<'_> {
    /// A `select` or `poll` of no descriptors. One that was restarted does not say how many it has.
    fn is_bare_timeout(&self) -> bool {
        let count = match self.conduct {
            Conduct::Selects => self.call.invocation.args[0],
            Conduct::Polls => self.call.invocation.args[1],
            _ => return false,
        };
        count as u32 == 0 && self.call.resumes.is_none()
    }

    fn direction(&self) -> Direction {
        self.awaited.map_or(Direction::Neither, |awaited| awaited.direction)
    }
}
