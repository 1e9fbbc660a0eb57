//! Remembers how short calls were written, so that one which is made again is not decoded again.
//!
//! A program that makes calls faster than they can be decoded is in a tight loop, and such a loop
//! repeats a few calls. A call is recalled only if all that the decoder would see of it is the same.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::syscall::capture::{Abi, Outcome};
use crate::trace::Call;

/// A call has one place, and displaces whichever was there.
const PLACES: usize = 1024;
/// More memory than this seldom comes twice, and would take long to compare.
const MAX_PIECE_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Registers {
    abi: Abi,
    number: u32,
    args: [u64; 6],
    outcome: Outcome,
}

#[derive(Default)]
struct Entry<T> {
    registers: Option<Registers>,
    pieces: Vec<u8>,
    written: T,
}

pub struct LineCache<T> {
    entries: Vec<Entry<T>>,
    /// For a call that is not remembered.
    spare: T,
}

impl<T: Default> LineCache<T> {
    pub fn new() -> Self {
        let entries = std::iter::repeat_with(Entry::default).take(PLACES).collect();
        Self { entries, spare: T::default() }
    }

    /// `write` replaces all that its argument holds. Of the call it may use the invocation,
    /// `has_args` and `resumes`, and besides that nothing which changes.
    #[inline]
    pub fn recall(&mut self, call: &Call<'_>, write: impl FnOnce(&mut T)) -> &T {
        let invocation = &call.invocation;
        let pieces = invocation.memory.as_bytes();
        if pieces.len() > MAX_PIECE_BYTES || !call.has_args || call.resumes.is_some() {
            write(&mut self.spare);
            return &self.spare;
        }
        let registers = Registers {
            abi: invocation.abi,
            number: invocation.number,
            args: invocation.args,
            outcome: invocation.outcome,
        };
        let entry =
            &mut self.entries[FxBuildHasher.hash_one((&registers, pieces)) as usize % PLACES];
        if entry.registers != Some(registers) || entry.pieces != pieces {
            entry.registers = Some(registers);
            pieces.clone_into(&mut entry.pieces);
            write(&mut entry.written);
        }
        &entry.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscall::capture::{Invocation, Memory};

    fn call(pieces: &[u8]) -> Call<'_> {
        let (outcome, memory) = (Outcome::Returned(1), Memory::new(pieces));
        Call::of(Invocation { abi: Abi::X86_64, number: 0, args: [0; 6], outcome, memory })
    }

    /// Whether the call had to be written.
    fn is_written(cache: &mut LineCache<()>, call: &Call<'_>) -> bool {
        let mut is_written = false;
        cache.recall(call, |()| is_written = true);
        is_written
    }

    #[test]
    fn a_call_is_written_again_if_anything_that_is_decoded_differs() {
        let changes: [fn(&mut Call<'_>); 7] = [
            |call| call.invocation.abi = Abi::I386,
            |call| call.invocation.number = 1,
            |call| call.invocation.args[5] = 1,
            |call| call.invocation.outcome = Outcome::Returned(2),
            |call| call.invocation.memory = Memory::new(b"b"),
            |call| call.has_args = false,
            |call| call.resumes = Some((Abi::X86_64, 7)),
        ];
        for change in changes {
            let (mut cache, mut other) = (LineCache::new(), call(b"a"));
            assert!(is_written(&mut cache, &other));
            (other.entered.0, other.thread.tid.0) = (5, 6);
            assert!(!is_written(&mut cache, &other));
            change(&mut other);
            assert!(is_written(&mut cache, &other));
        }
    }

    #[test]
    fn calls_that_share_a_place_get_their_own_text() {
        let mut cache = LineCache::new();
        for serial in (0..2).flat_map(|_| 0..4 * PLACES as u64) {
            let pieces = (serial / 2).to_le_bytes();
            let mut call = call(&pieces);
            call.invocation.args[0] = serial % 2;
            assert_eq!(*cache.recall(&call, |written| *written = serial), serial);
        }
    }
}
