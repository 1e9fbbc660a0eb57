//! What makes two stretches of time one finding: the same thing was really busy.

use std::sync::Arc;

use crate::base::ids::Tid;
use crate::stack::StackId;
use crate::syscall::capture::Abi;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::KnownCause;
use crate::why::example::{Example, Lock};
use crate::why::runtimes::code_of;
use crate::why::walk::Hop;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub cause: Cause,
    /// None where it is the same cause whoever meets it.
    program: Option<Arc<str>>,
    site: Site,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Site {
    Anywhere,
    /// The request that the thread was working for.
    Serving(Arc<str>),
    /// A thread's name without its digits, which is the same for all of a pool.
    Pool(Vec<u8>),
    Call(Option<(Abi, u32)>),
    Stack(StackId),
    Command(String),
    File(Option<Vec<u8>>),
    Lock(Lock),
    Upstream(Option<Arc<str>>, Option<String>),
    Cycle(Vec<Tid>),
    Known(KnownCause, Option<String>),
}

/// The hop at which the cause is told apart. A peer is followed only from its first slow request on, so
/// what lies inside one would split a finding into before and after.
pub fn root(chain: &[Hop]) -> usize {
    let last = chain.len() - 1;
    let end = &chain[last];
    // A peer that keeps itself from the CPUs is slow by its own work.
    let rival = end.example.as_ref().and_then(|example| example.why.ran_instead);
    let is_own_load = end.is_peer
        && end.cause() == Cause::CpuWait
        && rival.is_some_and(|it| it.pid == end.thread.pid || it.comm == end.thread.comm);
    if matches!(end.cause(), Cause::CpuWait | Cause::Throttled | Cause::Deadlock) && !is_own_load {
        return last;
    }
    chain.iter().rposition(|hop| !hop.is_peer).unwrap_or(0)
}

/// The hops of the cycle that a chain ends in.
pub fn cycle(chain: &[Hop]) -> &[Hop] {
    let holder = chain.last().and_then(|last| last.example.as_ref()?.lock_holder);
    let first = chain.iter().position(|hop| Some(hop.thread.tid) == holder.map(|it| it.tid));
    &chain[first.unwrap_or(0)..]
}

impl Key {
    pub const CPU_WAIT: Self = Self { cause: Cause::CpuWait, program: None, site: Site::Anywhere };

    /// Whether the two differ only in that the other knows which request was being worked for.
    pub fn is_vaguer_than(&self, other: &Self) -> bool {
        self.is_like(other) && !matches!(self.site, Site::Serving(_))
    }

    /// Whether they differ only in their site, and the other's is a request.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.cause, &self.program) == (other.cause, &other.program)
            && matches!(other.site, Site::Serving(_))
    }

    /// Whether it is the time between the calls that the other is the time inside of.
    pub fn is_around(&self, other: &Self) -> bool {
        (self.cause, other.cause) == (Cause::Computing, Cause::InKernel)
            && self.program == other.program
    }

    /// The name of the request that the thread was working for.
    pub fn served(&self) -> Option<&str> {
        if let Site::Serving(name) = &self.site { Some(name) } else { None }
    }

    pub fn is_unexplained(&self) -> bool {
        self.cause == Cause::SetAside && !matches!(self.site, Site::Known(..))
    }

    /// The server whose reply it waits for, and whether the request is known.
    pub fn upstream(&self) -> Option<(&str, bool)> {
        match &self.site {
            Site::Upstream(name, Some(server)) if self.cause == Cause::Reply => {
                Some((server, name.is_some()))
            }
            _ => None,
        }
    }

    pub fn of(chain: &[Hop]) -> Self {
        let hop = &chain[root(chain)];
        let (cause, example) = (hop.cause(), hop.example.as_deref());
        let shared = |site| Self { cause, program: None, site };
        let serving = hop.serving.clone().map(Site::Serving);
        let stack = example.and_then(|it| it.stack.as_ref()).map(|stack| Site::Stack(stack.id));
        let site = match cause {
            Cause::Deadlock => {
                let mut threads = Vec::from_iter(cycle(chain).iter().map(|hop| hop.thread.tid));
                threads.sort();
                return shared(Site::Cycle(threads));
            }
            Cause::CpuWait | Cause::Throttled => return shared(Site::Anywhere),
            _ if let Some(diagnosis) = &hop.diagnosis
                && let Some(cause) = diagnosis.cause.row().gathers_as =>
            {
                let site = Site::Known(diagnosis.cause, diagnosis.subject.clone());
                return Self { cause, program: None, site };
            }
            Cause::Reply | Cause::Connect => {
                let name = hop.request.as_ref().map(|request| request.name.clone());
                let server = match &hop.request {
                    Some(request) => request.route.server.clone(),
                    None if example.is_none() => hop.remote.map(|address| address.to_string()),
                    None => example.and_then(|example| example.peer.as_ref()?.place()),
                };
                return shared(Site::Upstream(name, server));
            }
            _ if hop.is_brief => {
                let program = Some(hop.program());
                return Self { cause: Cause::ManyCommands, program, site: Site::Anywhere };
            }
            Cause::FileLock => return shared(Site::File(example.and_then(|it| it.file.clone()))),
            Cause::RetryLoop => return shared(Site::File(example.and_then(Example::retried))),
            Cause::Stopped => Site::Anywhere,
            Cause::Lock => {
                example.and_then(Example::lock).map(Site::Lock).or(stack).unwrap_or(Site::Anywhere)
            }
            Cause::Computing => serving.unwrap_or_else(|| {
                let name = hop.thread.comm.as_bytes().iter().filter(|byte| !byte.is_ascii_digit());
                Site::Pool(name.copied().collect())
            }),
            Cause::Sleep => {
                // How long a program is to sleep is often among its arguments.
                let command =
                    hop.command.as_ref().filter(|_| hop.label == Label::Idle(Idle::Sleep));
                let command = command.map(|it| Site::Command(it.text.clone()));
                serving.or(command).unwrap_or(Site::Anywhere)
            }
            Cause::Blocked | Cause::SetAside => serving.unwrap_or(Site::Call(hop.call)),
            _ => Site::Call(hop.call),
        };
        Self { cause, program: Some(hop.program()), site }
    }
}

/// The same for chains whose causes are in the same code.
pub fn place(chain: &[Hop]) -> (Option<(Abi, u32)>, u64) {
    let Some(hop) = chain.get(root(chain)) else { return (None, 0) };
    (hop.call, hop.hot().filter(|_| hop.call.is_none()).map_or(0, code_of))
}
