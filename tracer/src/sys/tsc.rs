//! The time stamp counter, which is the clock of Intel PT.

#![cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "it is read by an intrinsic"))]

#[cfg(target_arch = "x86_64")]
pub fn read() -> Option<u64> {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    Some(unsafe { std::arch::x86_64::_rdtsc() })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn read() -> Option<u64> {
    None
}
