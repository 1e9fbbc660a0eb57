//! Where the architecture keeps a call's number, arguments and result. Each has the same items.

/// A field of the registers that a task saved on entering the kernel.
macro_rules! saved {
    ($registers:expr, $field:ident) => {
        $registers.plus(core::mem::offset_of!(Registers, $field) as u64).read::<u64>()
    };
}

#[cfg_attr(feature = "aarch64", path = "aarch64.rs")]
#[cfg_attr(feature = "x86_64", path = "x86_64.rs")]
mod target;

pub use target::*;

/// The verifier allows a load from the kernel's registers only at a constant offset, and the
/// compiler would merge the loads of two branches into one at a variable offset.
#[inline(always)]
fn load<T>(register: &T) -> T {
    // SAFETY: a reference is valid to read, and registers are plain integers.
    unsafe { core::ptr::read_volatile(register) }
}
