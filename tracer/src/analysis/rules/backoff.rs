//! A sleep between two attempts at a lock is not idle.

use super::Wait;
use crate::analysis::cause::Judgement;
use crate::capture::Abi;
use crate::syscall::{Conduct, conduct};
use crate::trace::Retry;

/// Whether the loop's call fails because someone else has something, or is not up yet. A read that
/// has nothing yet, or a directory that is there already, is how an idle program looks.
pub fn is_contended(abi: Abi, retry: &Retry) -> bool {
    let is_mkdir =
        crate::syscall::lookup(abi, retry.number).is_some_and(|row| row.name.starts_with("mkdir"));
    match (conduct(abi, retry.number), i32::from(retry.errno)) {
        (Conduct::Locks | Conduct::Semaphore, libc::EAGAIN | libc::EACCES) => true,
        (Conduct::Creates, libc::EEXIST) => !is_mkdir || retry.sleeps >= 3,
        (Conduct::Sends(_) | Conduct::Connects, libc::EAGAIN | libc::ECONNREFUSED) => true,
        (_, errno) => errno == libc::EBUSY,
    }
}

pub fn judge(wait: &Wait<'_>) -> Option<Judgement> {
    let retry =
        wait.why.retry.filter(|_| wait.conduct == Conduct::Sleeps || wait.is_bare_timeout())?;
    // Until the second attempt, it is a sleep like any other.
    (retry.sleeps > 1 && is_contended(wait.call.invocation.abi, &retry))
        .then_some(Judgement::Backoff)
}
