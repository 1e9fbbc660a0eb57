//! A workload's half of the conversation with its test, over standard input and output.
//!
//! The other half is [`Process`](crate::Process).

use std::io;

pub(crate) const READY: &str = "ready";

/// Lets [`Process::ready`](crate::Process::ready) return.
pub fn ready() {
    println!("{READY}");
}

/// Blocks in a `read` of one byte until the test calls [`Process::release`](crate::Process::release).
pub fn wait() {
    let read = rustix::io::read(io::stdin(), &mut [0u8]).expect("reading the test's cue");
    assert_eq!(read, 1, "the test went away");
}
