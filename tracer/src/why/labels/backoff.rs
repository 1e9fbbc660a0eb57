//! A sleep between two attempts at a lock is not idle.

use super::Blocking;
use crate::syscall::capture::Abi;
use crate::syscall::{CallKind, call_kind};
use crate::trace::Retry;
use crate::why::cause::Label;

/// Whether the loop's call fails because someone else has something, or is not up yet. A read that
/// has nothing yet, or a directory that is there already, is how an idle program looks.
pub fn is_contended(abi: Abi, retry: &Retry) -> bool {
    let is_mkdir =
        crate::syscall::lookup(abi, retry.number).is_some_and(|row| row.name.starts_with("mkdir"));
    match (call_kind(abi, retry.number), i32::from(retry.errno)) {
        (CallKind::Locks | CallKind::Semaphore, libc::EAGAIN | libc::EACCES) => true,
        (CallKind::Creates, libc::EEXIST) => !is_mkdir || retry.sleeps >= 3,
        (CallKind::Sends(_) | CallKind::Connects, libc::EAGAIN | libc::ECONNREFUSED) => true,
        (_, errno) => errno == libc::EBUSY,
    }
}

pub fn label(wait: &Blocking<'_>) -> Option<Label> {
    let retry =
        wait.why.retry.filter(|_| wait.kind == CallKind::Sleeps || wait.is_bare_timeout())?;
    // Until the second attempt, it is a sleep like any other.
    (retry.sleeps > 1 && is_contended(wait.call.invocation.abi, &retry)).then_some(Label::Backoff)
}
