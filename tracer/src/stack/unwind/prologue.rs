//! Tells from a function's machine code whether it has a frame pointer of its own.

use crate::stack::code::Machine;

/// A prologue is not looked for beyond this many bytes.
pub const MAX_SEARCHED: u64 = 4096;

/// `code` starts at the function's entry. On x86, whose instructions are not taken apart, other bytes
/// may pass for a prologue.
pub fn sets_frame_pointer(code: &[u8], machine: Machine) -> bool {
    match machine {
        // `add x29, sp, #N`, of which `mov x29, sp` is a case.
        Machine::Arm64 => (code.as_chunks().0.iter())
            .any(|&word| u32::from_le_bytes(word) & 0xffc0_03ff == 0x9100_03fd),
        // The two encodings of `mov ebp, esp`, and `lea ebp, [esp + N]`; a prefix makes them 64-bit.
        Machine::X86 | Machine::X86_64 => {
            code.windows(2).any(|bytes| matches!(bytes, [0x89, 0xe5] | [0x8b, 0xec]))
                || code.windows(3).any(|bytes| matches!(bytes, [0x8d, 0x6c | 0xac, 0x24]))
        }
    }
}
