//! Follows a function's code from some place in it to a return, to see where its return address is.
//!
//! It needs no symbols, and holds in prologues and epilogues too. After a call that never returns it
//! runs into the next function, so the paths with the fewest calls are tried first.

use std::collections::VecDeque;

use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use rustc_hash::FxHashSet;

use super::calls;
use crate::stack::code::Machine;

pub const LONGEST_INSTRUCTION: usize = 15;
const MAX_INSTRUCTIONS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The frame pointer is the function's own.
    ByFramePointer,
    /// It returns with the frame pointer as it is, which therefore is a caller's.
    WithoutRecord,
    /// The return address is so many bytes above the stack pointer.
    ByStackPointer(u32),
}

/// A register's value, in terms of the two at the start of the search.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    Sp(i64),
    Fp(i64),
    Unknown,
}

#[derive(Clone, Copy)]
struct Path {
    offset: u64,
    sp: Held,
    fp: Held,
}

enum Flow {
    Next,
    Call,
    Jump(u64),
    Branch(u64),
    Exit(Exit),
    Lost,
}

pub fn find(
    offset: u64,
    machine: Machine,
    mut read: impl FnMut(u64) -> Option<[u8; LONGEST_INSTRUCTION]>,
) -> Option<Exit> {
    let mut paths = VecDeque::from([Path { offset, sp: Held::Sp(0), fp: Held::Fp(0) }]);
    let mut seen = FxHashSet::default();
    let mut factory = InstructionInfoFactory::new();
    while let Some(mut path) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
        let Some(code) = seen.insert(path.offset).then(|| read(path.offset)).flatten() else {
            continue;
        };
        let flow = match machine {
            Machine::Arm64 => path.run_arm64(u32::from_le_bytes(*code.first_chunk()?)),
            _ => path.run_x86(&code, machine, &mut factory),
        };
        match flow {
            Flow::Next => paths.push_front(path),
            Flow::Call => paths.push_back(path),
            Flow::Jump(offset) => paths.push_front(Path { offset, ..path }),
            Flow::Branch(offset) => {
                paths.push_front(Path { offset, ..path });
                paths.push_front(path);
            }
            Flow::Exit(exit) => return Some(exit),
            Flow::Lost => {}
        }
    }
    None
}

impl Held {
    fn plus(self, change: i64) -> Self {
        match self {
            Self::Sp(offset) => Self::Sp(offset.wrapping_add(change)),
            Self::Fp(offset) => Self::Fp(offset.wrapping_add(change)),
            Self::Unknown => Self::Unknown,
        }
    }
}

impl Path {
    fn run_x86(
        &mut self,
        code: &[u8],
        machine: Machine,
        factory: &mut InstructionInfoFactory,
    ) -> Flow {
        let word = i64::from(machine.word_size());
        let instruction = Decoder::with_ip(8 * word as u32, code, self.offset, 0).decode();
        self.offset = instruction.next_ip();
        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Hlt => Flow::Lost,
            FlowControl::Next => {
                self.compute_x86(&instruction, word, factory);
                Flow::Next
            }
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int => Flow::Call,
            FlowControl::UnconditionalBranch => Flow::Jump(instruction.near_branch_target()),
            FlowControl::ConditionalBranch => Flow::Branch(instruction.near_branch_target()),
            FlowControl::Return => self.returning(word),
            // A tail call through the linkage table.
            FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => {
                self.returning(word)
            }
            _ => Flow::Lost,
        }
    }

    fn returning(&self, word: i64) -> Flow {
        match self.sp {
            Held::Fp(offset) if offset == word => Flow::Exit(Exit::ByFramePointer),
            Held::Sp(offset) if let Ok(slot) = offset.try_into() => {
                Flow::Exit(Exit::ByStackPointer(slot))
            }
            _ => Flow::Lost,
        }
    }

    fn compute_x86(&mut self, it: &Instruction, word: i64, factory: &mut InstructionInfoFactory) {
        let before = *self;
        let held = |register: Register| match register.full_register() {
            _ if register.size() as i64 != word => Held::Unknown,
            Register::RSP => before.sp,
            Register::RBP => before.fp,
            _ => Held::Unknown,
        };
        // In 32-bit code these are not sign-extended.
        let immediate = || it.try_immediate(1).ok().map(|value| i64::from(value as i32));
        let displacement = i64::from(it.memory_displacement32() as i32);
        let result = match it.mnemonic() {
            Mnemonic::Add if let Some(value) = immediate() => held(it.op0_register()).plus(value),
            Mnemonic::Sub if let Some(value) = immediate() => held(it.op0_register()).plus(-value),
            Mnemonic::Mov if it.op1_kind() == OpKind::Register => held(it.op1_register()),
            Mnemonic::Lea if it.memory_index() == Register::None => {
                held(it.memory_base()).plus(displacement)
            }
            _ => Held::Unknown,
        };
        for used in factory.info(it).used_registers() {
            match used.register().full_register() {
                _ if matches!(used.access(), OpAccess::Read | OpAccess::CondRead) => {}
                Register::RSP => self.sp = result,
                Register::RBP => self.fp = result,
                _ => {}
            }
        }
        if it.mnemonic() == Mnemonic::Leave {
            self.sp = before.fp.plus(word);
        } else if it.stack_pointer_increment() != 0 {
            self.sp = before.sp.plus(it.stack_pointer_increment().into());
        }
    }

    /// Only the loads and stores of `x29` matter here.
    fn run_arm64(&mut self, word: u32) -> Flow {
        let here = self.offset;
        self.offset = here.wrapping_add(4);
        let target = |shift: u32, bits: u32| {
            let distance = (word << (32 - shift - bits)).cast_signed() >> (32 - bits);
            here.wrapping_add_signed(4 * i64::from(distance))
        };
        let is_on_sp = word >> 5 & 31 == 31;
        let is_pair = word & 0xfe00_0000 == 0xa800_0000 && is_on_sp;
        let has_fp = word & 31 == 29 || is_pair && word >> 10 & 31 == 29;
        let is_single = word & 0xfe80_0000 == 0xf800_0000 && is_on_sp;
        match word {
            // `ldp x29, x30, [sp…]`
            _ if is_pair && word & 0x0040_7c1f == 0x0040_781d => Flow::Exit(Exit::ByFramePointer),
            // A prologue, or `x29` as a register like any other.
            _ if (is_pair || is_single) && has_fp => Flow::Lost,
            // `add x29, sp, #N`
            _ if word & 0xffc0_03ff == 0x9100_03fd => Flow::Lost,
            // `ret`, `retaa` and `retab`
            0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Flow::Exit(Exit::WithoutRecord),
            _ if calls::of_arm64(word).is_some() => Flow::Call,
            // `b`; `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`
            _ if word >> 26 == 0b00_0101 => Flow::Jump(target(0, 26)),
            _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0x1a => Flow::Branch(target(5, 19)),
            _ if word >> 25 & 0x3f == 0x1b => Flow::Branch(target(5, 14)),
            // `br`, `brk` and `udf`
            _ if word >> 25 == 0x6b || word >> 21 == 0x6a1 || word >> 16 == 0 => Flow::Lost,
            _ => Flow::Next,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exit(machine: Machine, code: &[u8]) -> Option<Exit> {
        let padded = [code, &[0; LONGEST_INSTRUCTION]].concat();
        find(0, machine, |at| padded.get(at as usize..)?.first_chunk().copied())
    }

    #[test]
    fn x86_code_shows_where_its_return_address_is() {
        use Exit::*;
        for (code, expected) in [
            // ret
            ("c3", Some(ByStackPointer(0))),
            // add rsp, 24; pop rbx; ret
            ("4883c4185bc3", Some(ByStackPointer(32))),
            // push rbp; mov rbp, rsp; sub rsp, 16; leave; ret
            ("554889e54883ec10c9c3", Some(ByStackPointer(0))),
            // leave; ret
            ("c9c3", Some(ByFramePointer)),
            // lea rsp, [rbp - 8]; pop rbx; pop rbp; ret
            ("488d65f85b5dc3", Some(ByFramePointer)),
            // je +6; call abort; ret (of the next function); leave; ret
            ("7406e800000000c3c9c3", Some(ByFramePointer)),
            // jmp to itself
            ("ebfe", None),
            // and rsp, -16; ret
            ("4883e4f0c3", None),
        ] {
            assert_eq!(exit(Machine::X86_64, &hex::decode(code).unwrap()), expected, "{code}");
        }
        // add esp, 12; pop ebx; ret
        assert_eq!(exit(Machine::X86, &[0x83, 0xc4, 12, 0x5b, 0xc3]), Some(ByStackPointer(16)));
    }

    #[test]
    fn arm64_code_shows_whether_it_has_a_frame_record() {
        let [stp, ldp, ret, cbz_2, bl, ldr_x30]: [u32; 6] =
            [0xa9bf_7bfd, 0xa8c1_7bfd, 0xd65f_03c0, 0xb400_0060, 0x9400_0000, 0xf841_07fe];
        for (words, expected) in [
            (&[ldp, ret][..], Some(Exit::ByFramePointer)),
            (&[cbz_2, bl, ret, ldp, ret], Some(Exit::ByFramePointer)),
            (&[ldr_x30, ret], Some(Exit::WithoutRecord)),
            (&[stp, ldp, ret], None),
        ] {
            let code: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            assert_eq!(exit(Machine::Arm64, &code), expected, "{words:x?}");
        }
    }
}
