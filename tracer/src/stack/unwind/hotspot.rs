//! Gaps in the stacks of the HotSpot JVM, whose frames are full of old return addresses.
//!
//! Its interpreter and its stubs always keep a frame pointer. Compiled methods do only under
//! `-XX:+PreserveFramePointer`, but they always save their caller's beside the return address.

use super::cursor::Cursor;
use crate::stack::code::{Machine, Pc};
use crate::stack::space::{Code, Routine, Space};

/// An interpreted frame begins with its caller's stack pointer, which is no further than this.
const MAX_LOCALS_SIZE: u64 = 64 << 10;

/// `record` is how far above the stack pointer the frame pointer points.
pub fn may_pass_over_callers(
    cursor: &Cursor<'_>,
    space: &Space,
    pc: Pc,
    record: u64,
    machine: Machine,
) -> bool {
    let word = u64::from(machine.word_size());
    let Some(fp) = cursor.frame_pointer() else { return false };
    let value_at = |slot| cursor.return_address_at(slot, machine).map(|pc| pc.address);
    let code_at = |slot| cursor.return_address_at(slot, machine).map(|pc| space.code(pc));
    let is_in_generated = |slot| slot < record && matches!(code_at(slot), Some(Code::Generated(_)));
    if !pc.is_return && (is_in_generated(0) || value_at(0) == Some(fp) && is_in_generated(word)) {
        return true;
    }
    if matches!(space.code(pc), Code::Generated(Some(routine)) if always_has_record(routine)) {
        return false;
    }
    let first_word = record.checked_sub(word).and_then(value_at);
    let is_interpreted = first_word.is_some_and(|sp| sp.wrapping_sub(fp) < MAX_LOCALS_SIZE);
    let is_entry_stub = matches!(code_at(record + word), Some(Code::File { .. }));
    let returns_to_owner = |slot| match code_at(slot) {
        Some(Code::Generated(routine)) => routine.is_none_or(|routine| always_has_record(routine)),
        _ => false,
    };
    let mut slots = (word..record).step_by(word as usize);
    (is_interpreted || is_entry_stub)
        && slots.any(|slot| value_at(slot - word) == Some(fp) && returns_to_owner(slot))
}

fn always_has_record(routine: &Routine) -> bool {
    *routine.name == *b"Interpreter" || routine.name.starts_with(b"StubRoutines")
}
