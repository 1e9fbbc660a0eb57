//! Tells a chain that stops because no more was known at the time from one that has reached its cause.
//!
//! Peers are found one hop at a time, so the first chains of a trace end at a wait that later ones go through.

use super::key::root;
use crate::why::cause::Cause;
use crate::why::walk::Hop;

/// A wait that is this many times shorter than another does not explain it.
const LIKE_FACTOR: u64 = 4;

/// Whether `longer` passes through the wait at which `chain` ends, and goes on from there.
pub fn is_continued_by(chain: &[Hop], longer: &[Hop]) -> bool {
    let (Some(end), Some((_, passed))) = (chain.last(), longer.split_last()) else { return false };
    let is_like = |hop: &Hop| {
        hop.total_ns >= end.total_ns / LIKE_FACTOR
            && hop.program() == end.program()
            && is_same_wait(end, hop)
    };
    is_loose(end) && passed.iter().skip(chain.len() - 1).any(is_like)
}

/// Whether `chain` is only another view of the cause that `other` tells: a wait at the same place in a
/// runtime whose holder was not found, or a wait in a peer's queue behind the request that `other` is of.
pub fn is_told_by(chain: &[Hop], other: &[Hop]) -> bool {
    let (Some(end), Some(theirs)) = (chain.last(), other.last()) else { return false };
    let stack = |hop: &Hop| Some(hop.example.as_ref()?.stack.as_ref()?.id);
    if let ([only], [first, _, ..]) = (chain, other) {
        return only.waits_through_runtime()
            && stack(only).is_some()
            && (only.known_cause(), stack(only)) == (first.known_cause(), stack(first));
    }
    let work = |hop: &Hop| (hop.program(), hop.cause(), hop.call, hop.serving.clone());
    let server = |chain: &[Hop]| chain[root(chain)].request.as_ref()?.route.server.clone();
    end.is_peer
        && end.serving.is_some()
        && end.is_queue
        && !theirs.is_queue
        && work(end) == work(theirs)
        && server(chain).is_some_and(|own| Some(own) == server(other))
}

/// Whether the two chains have come to the same kind of cause, in the same program.
pub fn end_alike(one: &[Hop], other: &[Hop]) -> bool {
    let end = |chain: &[Hop]| {
        let last = chain.last()?;
        Some((last.cause(), last.program(), last.request.as_ref().map(|it| it.name.clone())))
    };
    end(one) == end(other)
}

/// It waited for somebody, and who that was or what they did is not known.
fn is_loose(hop: &Hop) -> bool {
    hop.diagnosis.is_none() && (hop.cause().waits_for_another() || hop.cause() == Cause::Blocked)
}

/// The request of a wait that began before its process was traced is not known.
fn is_same_wait(end: &Hop, hop: &Hop) -> bool {
    let address = |hop: &Hop| hop.to_example().peer.and_then(|peer| peer.address);
    match (&end.request, &hop.request) {
        (Some(own), Some(theirs)) => own.is_like(theirs),
        (Some(_), None) => false,
        (None, Some(_)) if address(end).is_some() => address(end) == address(hop),
        (None, _) => end.call == hop.call || hop.call.is_none(),
    }
}
