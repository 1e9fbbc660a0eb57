//! The rule for a frame of Go, from the runtime's own table.

use super::rule::{Base, Guess, Recipe, Rule, Value};
use crate::stack::code::Machine;
use crate::stack::files::GoTable;
use crate::stack::frame::Cut;

pub fn rule(table: &GoTable, address: u64, machine: Machine) -> Option<Rule> {
    let frame = table.frame_layout(address)?;
    let has_record = frame.size > 0;
    match frame.function {
        // These leave a goroutine's stack for good, and are at the bottom of the scheduler's.
        b"runtime.mcall" | b"runtime.morestack" => return Some(Rule::Outermost),
        // Their flags hold for the runtime's own tracebacks and for the child.
        b"runtime.sigtramp" | b"runtime.clone" => {}
        _ if frame.is_top => return Some(Rule::Outermost),
        // It may have moved to another stack.
        _ if frame.writes_sp => {
            let has_record = Some(has_record);
            return Some(Rule::Guess(Guess { has_record, doubt: Cut::CopyEnded, ..Guess::BLIND }));
        }
        _ => {}
    }
    Some(Rule::Exact(match (machine, frame.size) {
        (Machine::Arm64, 0) => Recipe::leaf(),
        (Machine::Arm64, size) => Recipe {
            return_address: Value::Load(Base::Sp, 0, 0),
            fp: Value::Load(Base::Sp, -8, 0),
            has_record,
            ..Recipe::plain(machine, size)
        },
        (_, 0) => Recipe::plain(machine, 8),
        (_, size) => Recipe {
            fp: Value::Load(Base::Cfa, -16, 0),
            has_record,
            ..Recipe::plain(machine, size.checked_add(8)?)
        },
    }))
}
