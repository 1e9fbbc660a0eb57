//! Keeps what is seen only in part from making a second finding, and a vaguer one, of a cause that other
//! work has shown whole.
//!
//! The chain of a wait that the trace's end cuts short stops at that wait, since nobody has ended it yet.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::key::Key;
use super::shares::Share;
use crate::why::cause::Cause;
use crate::why::report::{Finding, HeldUp};
use crate::why::walk::Hop;

const MAX_PRECEDENTS: usize = 1 << 14;
/// Beside a cause this many times its size, a delay is not worth a fix. It is often a stray link, too.
const CRUMB_PART: u64 = 20;
const REST_PART: u64 = 6;

/// For each kind of hop, the longest that it has held up a piece of work that then ended.
#[derive(Default)]
pub struct Precedents(FxHashMap<u64, u64>);

fn kind_of(hop: &Hop) -> u64 {
    let stack = hop.example.as_ref().and_then(|it| it.stack.as_ref()).map(|stack| &stack.frames);
    match (&hop.request, hop.call) {
        (Some(request), _) => FxBuildHasher.hash_one((&request.name, &request.route.server)),
        (_, Some(call)) => FxBuildHasher.hash_one((call, stack, hop.program())),
        _ => FxBuildHasher.hash_one(Key::of(std::slice::from_ref(hop))),
    }
}

impl Finding {
    /// Whether it says only that a request was set aside, lost a crumb of its time, or waited behind
    /// something that began before the trace, and `other` says what it really waited for.
    pub(super) fn is_echo_of(&self, other: &Self) -> bool {
        let is_held = |name| other.held_up.iter().any(|held| held.name == name);
        let Some(last) = self.chain.last() else { return false };
        if self.is_undiagnosed_part_of(other) || self.is_inside(other) {
            return true;
        }
        let is_unexplained = |it: &Self| it.cause == Cause::SetAside && it.diagnosis().is_none();
        if is_unexplained(self) {
            return !is_unexplained(other)
                && self.total_ns / 4 <= other.total_ns
                && last.serving.clone().is_some_and(is_held);
        }
        // The rest of one wait would seem to be all of it.
        let requests = self.chain[0].request.as_ref().zip(other.chain[0].request.as_ref());
        let is_same_wait = requests.is_some_and(|(own, theirs)| own.is_like(theirs));
        let part = if is_same_wait { REST_PART } else { CRUMB_PART };
        let is_crumb = |held: &HeldUp| {
            let same = other.held_up.iter().find(|it| it.name == held.name);
            same.is_some_and(|it| it.total_ns / part >= held.total_ns)
        };
        if !self.held_up.is_empty()
            && self.held_up.iter().all(is_crumb)
            && self.cause != Cause::Deadlock
        {
            return true;
        }
        let is_same_wait = |hop: &Hop| (hop.call, hop.program()) == (last.call, last.program());
        last.example.as_ref().is_some_and(|example| example.before_attach)
            && self.total_ns < other.total_ns
            && other.chain.iter().any(is_same_wait)
            && self.held_up.first().is_some_and(|held| is_held(held.name.clone()))
    }
}

impl Finding {
    /// The time of many short calls has that in which they ran.
    fn is_inside(&self, other: &Self) -> bool {
        let call = |it: &Self| it.chain.last().map(|hop| (hop.thread.pid, hop.call));
        (self.cause, other.cause) == (Cause::InKernel, Cause::ManyCalls)
            && call(self) == call(other)
            && self.total_ns < other.total_ns
            && self.chain.last().is_some_and(|hop| hop.example.is_none())
    }

    /// Evidence may lack for the first wait of a trace, as its peer is not followed yet or it began
    /// before the attach, and for the last, which is cut short.
    fn is_undiagnosed_part_of(&self, other: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.chain.last(), other.chain.last()) else {
            return false;
        };
        let place = |hop: &Hop| hop.to_example().peer.and_then(|peer| peer.place());
        let is_first = self.count <= 2
            && self.diagnosis().is_none_or(|it| it.cause.row().is_general)
            && self.total_ns <= other.total_ns;
        (is_first || (self.is_partial && !other.is_partial))
            && theirs.known_cause().is_some_and(|cause| cause.row().gathers_as.is_some())
            && self.longest_ns() <= other.longest_ns().map(|it| it.saturating_mul(2))
            && own.cause().waits_for_another()
            && (own.cause(), place(own)) == (theirs.cause(), place(theirs))
            && own.request.as_ref().zip(theirs.request.as_ref()).is_none_or(|(a, b)| a.is_like(b))
    }
}

impl Precedents {
    pub fn add(&mut self, share: &Share) {
        for kind in share.chain().iter().map(kind_of) {
            if self.0.len() < MAX_PRECEDENTS || self.0.contains_key(&kind) {
                let longest = self.0.entry(kind).or_default();
                *longest = share.total_ns.max(*longest);
            }
        }
    }

    /// Whether work has been held up in the same place before, for about as long.
    pub fn cover(&self, share: &Share) -> bool {
        let last = share.chain().iter().rfind(|hop| !hop.is_peer);
        let longest = last.and_then(|hop| self.0.get(&kind_of(hop)));
        longest.is_some_and(|longest| share.total_ns / 2 <= *longest)
    }
}
