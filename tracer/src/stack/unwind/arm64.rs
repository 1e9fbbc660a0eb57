//! The rules for arm64 code that toolchains and the kernel leave without any.

use std::ops::Range;

use super::rule::{Base, Recipe, Rule, Value};
use crate::stack::code::{Machine, Pc};
use crate::stack::files::Elf;

/// `mov x8, #139; svc #0`: the call of `rt_sigreturn` to which a signal's handler returns.
const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// It is in the vDSO or in musl, so larger files are not searched.
const MAX_SEARCHED: u64 = 1 << 20;
/// Where the interrupted code's `x0` is in the signal's frame. `x1` to `x30`, `sp` and `pc` follow.
const SAVED_REGISTERS: i32 = 312;

/// The places are offsets in the file.
#[derive(Default)]
pub struct Stubs {
    sigreturn: Option<u64>,
    linkage_table: Range<u64>,
}

impl Stubs {
    pub fn load(elf: &mut Elf) -> Self {
        if elf.machine != Machine::Arm64 {
            return Self::default();
        }
        let code = elf.segments.iter().find_map(|segment| segment.code_offsets());
        let sigreturn =
            code.filter(|code| code.end - code.start <= MAX_SEARCHED).and_then(|code| {
                let bytes = elf.read_at(code.start, code.end - code.start)?;
                Some(code.start + memchr::memmem::find(&bytes, &SIGRETURN)? as u64)
            });
        Self { sigreturn, linkage_table: elf.section_offsets(".plt").unwrap_or_default() }
    }

    pub fn rule(&self, offset: Pc) -> Option<Rule> {
        // The table's first entry, for lazy binding, has this size and moves the stack pointer.
        const HEADER: u64 = 32;
        let Range { start, end } = self.linkage_table;
        if (start.saturating_add(HEADER)..end).contains(&offset.address) && !offset.is_return {
            return Some(Rule::Exact(Recipe::leaf()));
        }
        let saved = |number: i32| Value::Load(Base::Sp, SAVED_REGISTERS + 8 * number, 0);
        let within = offset.address.checked_sub(self.sigreturn?)?;
        (within <= SIGRETURN.len() as u64).then_some(Rule::Exact(Recipe {
            cfa: saved(31),
            return_address: saved(32),
            fp: saved(29),
            lr: saved(30),
            bx: Value::Unknown,
            signal: true,
            has_record: false,
        }))
    }
}
