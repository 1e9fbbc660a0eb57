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

use aya_ebpf::helpers::generated as helpers;
pub use target::*;

use crate::kernel::Task;

impl Task {
    /// Those of the current task, with a type that the verifier knows. The tracepoints' own argument
    /// has one only for a loader that has parsed all the kernel's types.
    #[inline(always)]
    pub fn own_registers<'a>(self) -> &'a Registers {
        // SAFETY: the verifier checks that this is a task, whose registers last while it runs.
        unsafe { &*(helpers::bpf_task_pt_regs(self.0.cast()) as *const Registers) }
    }
}

/// A store that comes after all earlier ones, for a reader on another CPU.
#[inline(always)]
pub fn publish<T>(place: *mut T, value: T) {
    order_stores();
    // SAFETY: the verifier checks the place.
    unsafe { place.write_volatile(value) }
}
