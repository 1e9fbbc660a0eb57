//! Safe forms of the kernel's helpers: reading its structures, atomic operations and loops.

use core::ffi::c_void;
use core::intrinsics::{self, AtomicOrdering};
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as helpers;
use tracer_ebpf::layout::{ABSENT, Field, Offsets};
use tracer_ebpf::why::KernelFrames;
use zerocopy::FromBytes;

use crate::arch::Registers;
use crate::maps::constant;

#[unsafe(no_mangle)]
static OFFSETS: MaybeUninit<Offsets> = MaybeUninit::zeroed();

#[inline(always)]
pub fn offset(field: Field) -> u64 {
    constant(OFFSETS.as_ptr(), |offsets| &offsets[field as usize]).into()
}

#[inline(always)]
pub fn present(field: Field) -> bool {
    offset(field) != u64::from(ABSENT)
}

/// An address in the kernel. Reading a bad one gives zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kernel(pub u64);

impl Kernel {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { helpers::bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// The address of a field.
    #[inline(always)]
    pub fn at(self, field: Field) -> Self {
        self.plus(offset(field))
    }

    #[inline(always)]
    pub fn read_into<T: FromBytes>(self, value: &mut T) {
        // SAFETY: the helper checks the source, and any bytes are a `T`.
        unsafe {
            let to = core::ptr::from_mut(value).cast();
            helpers::bpf_probe_read_kernel(to, size_of::<T>() as u32, self.0 as *const c_void);
        }
    }

    #[inline(always)]
    pub fn read<T: FromBytes>(self) -> T {
        let mut value = T::new_zeroed();
        self.read_into(&mut value);
        value
    }

    #[inline(always)]
    pub fn get<T: FromBytes>(self, field: Field) -> T {
        self.at(field).read()
    }

    /// What a pointer field points to.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        Self(self.get(field))
    }
}

/// A task whose type the verifier knows, so that a field is read by one load and not by a helper.
#[derive(Clone, Copy)]
pub struct Task(pub *mut c_void);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { helpers::bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn get<T: FromBytes>(self, field: Field) -> T {
        // SAFETY: the verifier checks the load against the kernel's BTF.
        unsafe { self.0.byte_add(offset(field) as usize).cast::<T>().read_volatile() }
    }

    /// A bit field, whose offset is in bits.
    #[inline(always)]
    pub fn bit(self, field: Field) -> bool {
        let bits = offset(field);
        self.address().plus(bits / 8).read::<u8>() >> (bits % 8) & 1 != 0
    }

    /// The address as a map's key. To the verifier it is still a pointer.
    #[inline(always)]
    pub fn key(self) -> Kernel {
        Kernel(self.0 as u64)
    }

    /// The address as a number, which is what a global function takes.
    #[inline(always)]
    pub fn address(self) -> Kernel {
        Kernel(Kernel(&raw const self.0 as u64).read())
    }

    /// Those of the current task, with a type that the verifier knows. The tracepoints' own argument
    /// has one only for a loader that has parsed all the kernel's types.
    #[inline(always)]
    pub fn own_registers<'a>(self) -> &'a Registers {
        // SAFETY: the verifier checks that this is a task, whose registers last while it runs.
        unsafe { &*(helpers::bpf_task_pt_regs(self.0.cast()) as *const Registers) }
    }

    /// The registers that the task had in user space.
    #[inline(always)]
    pub fn registers(self) -> Kernel {
        // SAFETY: the verifier checks that this is a task.
        Task(unsafe { helpers::bpf_task_pt_regs(self.0.cast()) } as *mut c_void).address()
    }
}

/// The kernel stack of a task that is not running. What it does not fill is zero.
#[inline(always)]
pub fn task_frames(task: Task, frames: &mut KernelFrames) {
    let size = size_of::<KernelFrames>() as u32;
    // SAFETY: the verifier checks that this is a task, and that the frames have that size.
    let filled =
        unsafe { helpers::bpf_get_task_stack(task.0.cast(), frames.as_mut_ptr().cast(), size, 0) };
    // For a task that has just died, the helper leaves the old frames.
    if filled < 0 {
        *frames = [0; _];
    }
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { helpers::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper takes no arguments.
    unsafe { helpers::bpf_get_smp_processor_id() }
}

/// A bound that the verifier gets to see, even if the compiler can prove it needless.
#[inline(always)]
pub fn at_most(value: usize, limit: usize) -> usize {
    core::hint::black_box(value).min(limit)
}

/// Returns the value before the addition.
#[inline(always)]
pub fn atomic_add(place: *mut u64, value: u64) -> u64 {
    // SAFETY: the verifier checks the place.
    unsafe { intrinsics::atomic_xadd::<_, _, { AtomicOrdering::SeqCst }>(place, value) }
}

#[inline(always)]
pub fn atomic_swap(place: *mut u64, value: u64) -> u64 {
    // SAFETY: the verifier checks the place.
    unsafe { intrinsics::atomic_xchg::<_, { AtomicOrdering::SeqCst }>(place, value) }
}

/// A store that comes after all earlier ones, for a reader on another CPU.
#[inline(always)]
pub fn publish<T>(place: *mut T, value: T) {
    crate::arch::order_stores();
    // SAFETY: the verifier checks the place.
    unsafe { place.write_volatile(value) }
}

/// The body of a loop that the verifier checks once, however often it runs.
pub trait Loop {
    /// Returns whether to go on.
    fn turn(&mut self) -> bool;
}

/// Returns whether the body ended the loop before the limit did.
#[inline(always)]
pub fn repeat<L: Loop>(limit: u32, mut body: L) -> bool {
    extern "C" fn callback<L: Loop>(_index: u64, body: &mut L) -> i64 {
        // The verifier must see that this is 0 or 1, which the compiler already knows.
        core::hint::black_box(i64::from(!body.turn())) & 1
    }
    let callback = callback::<L> as *mut c_void;
    // SAFETY: the kernel passes `body` to the callback, and only during this call.
    let turns = unsafe { helpers::bpf_loop(limit, callback, (&raw mut body).cast(), 0) };
    turns < i64::from(limit)
}
