//! The registers of the running code, for tests that unwind their own stack.

#![expect(unsafe_code, reason = "only assembly can read a register")]

use std::arch::asm;

/// The instruction, stack and frame pointers at this point of the calling function.
#[inline(always)]
pub fn own_registers() -> [u64; 3] {
    let (ip, sp, fp);
    // SAFETY: it copies registers into its outputs and touches nothing else.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") ip, out("rcx") sp, out("rdx") fp, options(nomem, nostack));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("adr x0, .", "mov x1, sp", "mov x2, x29",
            out("x0") ip, out("x1") sp, out("x2") fp, options(nomem, nostack));
    }
    [ip, sp, fp]
}
