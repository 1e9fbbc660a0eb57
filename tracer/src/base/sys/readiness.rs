//! Has tokio watch a descriptor.

#![expect(unsafe_code, reason = "tokio cannot know that a descriptor stays open")]

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Watches a duplicate, for being readable.
pub fn watch(descriptor: BorrowedFd<'_>) -> io::Result<AsyncFd<OwnedFd>> {
    let own = descriptor.try_clone_to_owned()?;
    // SAFETY: the result owns the descriptor, which so stays open and the same for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(own, Interest::READABLE) }?)
}
