//! The class of a branch, from its instruction, for the CPUs that do not report it.

use iced_x86::{FlowControl, Mnemonic};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode};

use crate::format::perf::BranchClass;
use crate::stack::Machine;

/// Of the instruction that `code` starts with. `None` if that is no branch: then either the code was
/// interrupted there, or it is not what ran.
pub fn classify(machine: Machine, code: &[u8]) -> Option<BranchClass> {
    match machine {
        Machine::X86_64 => x86(64, code),
        Machine::X86 => x86(32, code),
        Machine::Arm64 => arm64(code),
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
            assert_eq!(classify(Machine::X86_64, code), *class, "{code:x?}");
        }
        // What is a prefix in 64-bit code is an instruction in 32-bit code.
        assert_eq!(classify(Machine::X86, &[0x41, 0xff, 0xd4]), None);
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
            let found = classify(Machine::Arm64, &word.to_le_bytes());
            assert_eq!(found, class, "{word:#x}");
        }
    }

    proptest! {
        #[test]
        fn any_bytes_decode_without_a_panic(code in prop::collection::vec(any::<u8>(), 0..16)) {
            for machine in [Machine::X86_64, Machine::X86, Machine::Arm64] {
                let class = classify(machine, &code);
                assert!(!code.is_empty() || class.is_none());
            }
        }
    }
}
