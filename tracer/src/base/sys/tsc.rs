//! The CPU's own clock, in which hardware traces give their times: the TSC, or arm64's virtual counter.

#![expect(unsafe_code, reason = "it is read by an instruction")]

#[cfg(target_arch = "x86_64")]
pub fn read() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
pub fn read() -> u64 {
    let ticks;
    // SAFETY: Linux lets user space read the register, and the instruction touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}
