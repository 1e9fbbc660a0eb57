//! The kinds of branch that can be asked for, and the class of a branch that was taken.

use std::fmt;

use clap::ValueEnum;
use iced_x86::{FlowControl, Mnemonic};
use perf_event_open_sys::bindings as abi;
use serde::{Deserialize, Serialize};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode};

use crate::stack::Machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum BranchKind {
    Any,
    Call,
    Ret,
    IndCall,
    Cond,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchClass {
    Cond,
    Jump,
    IndJump,
    Call,
    IndCall,
    Ret,
    /// Into the kernel or out of it: a syscall, an interrupt, a fault.
    Other,
}

impl BranchKind {
    /// Its bit in `branch_sample_type`.
    pub fn filter(self) -> u64 {
        u64::from(match self {
            Self::Any => abi::PERF_SAMPLE_BRANCH_ANY,
            Self::Call => abi::PERF_SAMPLE_BRANCH_ANY_CALL,
            Self::Ret => abi::PERF_SAMPLE_BRANCH_ANY_RETURN,
            Self::IndCall => abi::PERF_SAMPLE_BRANCH_IND_CALL,
            Self::Cond => abi::PERF_SAMPLE_BRANCH_COND,
        })
    }

    /// The one kind that an event's hardware filter lets through, or else `Any`.
    pub fn sampled_by(branch_sample_type: u64) -> Self {
        const NOT_FILTERS: u32 = abi::PERF_SAMPLE_BRANCH_USER
            | abi::PERF_SAMPLE_BRANCH_KERNEL
            | abi::PERF_SAMPLE_BRANCH_HV
            | abi::PERF_SAMPLE_BRANCH_NO_FLAGS
            | abi::PERF_SAMPLE_BRANCH_NO_CYCLES
            | abi::PERF_SAMPLE_BRANCH_TYPE_SAVE
            | abi::PERF_SAMPLE_BRANCH_HW_INDEX
            | abi::PERF_SAMPLE_BRANCH_PRIV_SAVE
            | abi::PERF_SAMPLE_BRANCH_COUNTERS;
        let filter = branch_sample_type & !u64::from(NOT_FILTERS);
        let mut kinds = Self::value_variants().iter().copied();
        kinds.find(|kind| kind.filter() == filter).unwrap_or(Self::Any)
    }

    /// Whether a branch that passed the filter `sampled` is of this kind; `None` if it cannot be known.
    pub fn has(self, class: Option<BranchClass>, sampled: Self) -> Option<bool> {
        match (self, sampled) {
            (Self::Any, _) | (Self::Call, Self::IndCall) => Some(true),
            _ if self == sampled => Some(true),
            (_, Self::Any) | (Self::IndCall, Self::Call) => class.map(|class| match class {
                BranchClass::Cond => self == Self::Cond,
                BranchClass::Call => self == Self::Call,
                BranchClass::IndCall => matches!(self, Self::Call | Self::IndCall),
                BranchClass::Ret => self == Self::Ret,
                BranchClass::Jump | BranchClass::IndJump | BranchClass::Other => false,
            }),
            _ => Some(false),
        }
    }
}

impl fmt::Display for BranchKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for BranchClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl BranchClass {
    /// From the `PERF_BR_*` type of a branch stack's entry.
    pub fn of_type(kind: u8) -> Option<Self> {
        Some(match u32::from(kind) {
            abi::PERF_BR_UNKNOWN => return None,
            abi::PERF_BR_COND => Self::Cond,
            abi::PERF_BR_UNCOND => Self::Jump,
            abi::PERF_BR_IND => Self::IndJump,
            abi::PERF_BR_CALL | abi::PERF_BR_COND_CALL => Self::Call,
            abi::PERF_BR_IND_CALL => Self::IndCall,
            abi::PERF_BR_RET | abi::PERF_BR_COND_RET => Self::Ret,
            _ => Self::Other,
        })
    }

    /// From the instruction that `code` starts with. `None` if that is no branch: then either the
    /// code was interrupted there, or it is not what ran.
    pub fn of_instruction(machine: Machine, code: &[u8]) -> Option<Self> {
        match machine {
            Machine::X86_64 => x86(64, code),
            Machine::X86 => x86(32, code),
            Machine::Arm64 => arm64(code),
        }
    }
}

fn x86(bitness: u32, code: &[u8]) -> Option<BranchClass> {
    use Mnemonic::{Iret, Iretd, Iretq, Syscall, Sysenter, Sysexit, Sysret, Sysretq};
    let instruction = iced_x86::Decoder::new(bitness, code, 0).decode();
    if let Syscall | Sysenter | Sysret | Sysretq | Sysexit | Iret | Iretd | Iretq =
        instruction.mnemonic()
    {
        return Some(BranchClass::Other);
    }
    Some(match instruction.flow_control() {
        FlowControl::ConditionalBranch => BranchClass::Cond,
        FlowControl::UnconditionalBranch => BranchClass::Jump,
        FlowControl::IndirectBranch => BranchClass::IndJump,
        FlowControl::Call => BranchClass::Call,
        FlowControl::IndirectCall => BranchClass::IndCall,
        FlowControl::Return => BranchClass::Ret,
        FlowControl::Interrupt => BranchClass::Other,
        _ => return None,
    })
}

fn arm64(code: &[u8]) -> Option<BranchClass> {
    use Opcode::*;
    Some(match InstDecoder::default().decode(&mut U8Reader::new(code)).ok()?.opcode {
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => BranchClass::Cond,
        B => BranchClass::Jump,
        BR | BRAA | BRAAZ | BRAB | BRABZ => BranchClass::IndJump,
        BL => BranchClass::Call,
        BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => BranchClass::IndCall,
        RET | RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => BranchClass::Ret,
        SVC | BRK | ERET | ERETAA | ERETAB => BranchClass::Other,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use BranchClass::*;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn x86_instructions_give_their_class() {
        let cases: &[(&[u8], _)] = &[
            (&[0x74, 0x05], Some(Cond)),
            (&[0x0f, 0x85, 0, 1, 0, 0], Some(Cond)),
            (&[0xe2, 0xfe], Some(Cond)),
            (&[0xeb, 0x05], Some(Jump)),
            (&[0x3e, 0xff, 0xe0], Some(IndJump)),
            (&[0xe8, 0, 0, 0, 0], Some(Call)),
            (&[0x41, 0xff, 0xd4], Some(IndCall)),
            (&[0xf3, 0xc3], Some(Ret)),
            (&[0x0f, 0x05], Some(Other)),
            (&[0x48, 0x89, 0xe5], None),
            (&[0x0f, 0x85, 0], None),
        ];
        for (code, class) in cases {
            assert_eq!(BranchClass::of_instruction(Machine::X86_64, code), *class, "{code:x?}");
        }
        // What is a prefix in 64-bit code is an instruction in 32-bit code.
        assert_eq!(BranchClass::of_instruction(Machine::X86, &[0x41, 0xff, 0xd4]), None);
    }

    #[test]
    fn arm64_instructions_give_their_class() {
        for (word, class) in [
            (0x5400_0041_u32, Some(Cond)),
            (0xb400_0040, Some(Cond)),
            (0x3700_0040, Some(Cond)),
            (0x1400_0002, Some(Jump)),
            (0xd61f_0200, Some(IndJump)),
            (0x9400_0002, Some(Call)),
            (0xd63f_0020, Some(IndCall)),
            (0xd65f_03c0, Some(Ret)),
            (0xd65f_0bff, Some(Ret)),
            (0xd400_0001, Some(Other)),
            (0xd503_201f, None),
        ] {
            let found = BranchClass::of_instruction(Machine::Arm64, &word.to_le_bytes());
            assert_eq!(found, class, "{word:#x}");
        }
    }

    #[test]
    fn hardware_filter_vouches_for_entries_of_no_class() {
        let sampled = BranchKind::sampled_by(1 << 10 | 1 << 16 | 1);
        assert_eq!(sampled, BranchKind::Cond);
        assert_eq!(BranchKind::Cond.has(None, sampled), Some(true));
        assert_eq!(BranchKind::Ret.has(None, sampled), Some(false));
        let mixed = BranchKind::sampled_by(1 << 10 | 1 << 4);
        assert_eq!(BranchKind::Cond.has(None, mixed), None);
        assert_eq!(BranchKind::Call.has(Some(IndCall), mixed), Some(true));
        assert_eq!(BranchKind::IndCall.has(None, BranchKind::Call), None);
    }

    proptest! {
        #[test]
        fn any_bytes_decode_without_a_panic(code in prop::collection::vec(any::<u8>(), 0..16)) {
            for machine in [Machine::X86_64, Machine::X86, Machine::Arm64] {
                let class = BranchClass::of_instruction(machine, &code);
                assert!(!code.is_empty() || class.is_none());
            }
        }
    }
}
