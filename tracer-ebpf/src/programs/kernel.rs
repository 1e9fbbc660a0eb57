//! Safe forms of the kernel's helpers: reading its structures, atomic operations and loops.

use core::ffi::c_void;
use core::intrinsics::{self, AtomicOrdering};
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as helpers;
use tracer_ebpf::at_most;
use tracer_ebpf::layout::{ABSENT, Field, Offsets};
use tracer_ebpf::why::KernelFrames;
use zerocopy::FromBytes;

/// In `task_struct.flags`.
pub const PF_EXITING: u32 = 4;
/// A worker of an io_uring's, or the thread that polls its queue.
pub const PF_IO_WORKER: u32 = 0x10;
pub const PF_KTHREAD: u32 = 0x0020_0000;
/// In `signal_struct.flags`: the whole process is ending.
pub const SIGNAL_GROUP_EXIT: u32 = 4;

#[unsafe(no_mangle)]
static OFFSETS: MaybeUninit<Offsets> = MaybeUninit::zeroed();

/// Reads a part of a static that the loader overwrites, and that the compiler must not fold.
#[inline(always)]
pub fn constant<W, T: Copy>(whole: *const W, part: impl FnOnce(&W) -> &T) -> T {
    // SAFETY: the static is plain integers, and nothing writes to it once the program is loaded.
    unsafe { core::ptr::read_volatile(part(&*whole)) }
}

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
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper checks the source and writes every byte, if only with zeros.
        unsafe {
            let to = value.as_mut_ptr().cast();
            helpers::bpf_probe_read_kernel(to, size_of::<T>() as u32, self.0 as *const c_void);
            value.assume_init()
        }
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

    /// Like [`Self::get`], but zero if the kernel has no such field.
    #[inline(always)]
    pub fn get_optional<T: FromBytes>(self, field: Field) -> T {
        if present(field) { self.get(field) } else { T::new_zeroed() }
    }

    #[inline(always)]
    pub fn follow_optional(self, field: Field) -> Self {
        Self(self.get_optional(field))
    }

    /// The structure of which this is that field.
    #[inline(always)]
    pub fn container(self, field: Field) -> Self {
        self.plus(offset(field).wrapping_neg())
    }

    /// The rest of the byte in which a bit field starts.
    #[inline(always)]
    pub fn bits(self, field: Field) -> u8 {
        let bits = offset(field);
        self.plus(bits / 8).read::<u8>() >> (bits % 8)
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

    /// What a pointer field points to, whose type the verifier knows too.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Option<Self> {
        let address: u64 = self.get(field);
        (address != 0).then_some(Self(address as *mut c_void))
    }

    /// A bit field, whose offset is in bits.
    #[inline(always)]
    pub fn bit(self, field: Field) -> bool {
        self.address().bits(field) & 1 != 0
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

/// A load that the compiler leaves as it is. It would merge those of two branches into one at a variable
/// offset, which the verifier does not allow for the kernel's registers.
#[inline(always)]
pub fn load<T>(register: &T) -> T {
    // SAFETY: a reference is valid to read, and these are plain integers.
    unsafe { core::ptr::read_volatile(register) }
}

/// A number in the running thread's memory, or 0.
#[inline(always)]
pub fn load_user(address: u64, width: u8) -> u64 {
    let (mut word, width) = (0u64, at_most(width.into(), 8) as u32);
    // SAFETY: the word has room, and the helper checks the source. It zeroes what it fails at.
    unsafe {
        helpers::bpf_probe_read_user((&raw mut word).cast(), width, address as *const c_void)
    };
    word
}

/// The word at `index` in an array of the process's, whose words have `width` bytes.
#[inline(always)]
pub fn load_word(array: u64, index: u64, width: u8) -> u64 {
    load_user(array.wrapping_add(index * u64::from(width)), width)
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

/// The body of a loop that the verifier checks once, however often it runs.
pub trait Loop {
    /// Returns whether to go on.
    fn turn(&mut self) -> bool;
}

/// Returns whether the body ended the loop before the limit did.
#[inline(always)]
pub fn repeat(limit: u32, body: impl Loop) -> bool {
    count_turns(limit, body) < i64::from(limit)
}

/// Like [`repeat`], but returns how often the body ran.
#[inline(always)]
pub fn count_turns<L: Loop>(limit: u32, mut body: L) -> i64 {
    extern "C" fn callback<L: Loop>(_index: u64, body: &mut L) -> i64 {
        // The verifier must see that this is 0 or 1, which the compiler already knows.
        core::hint::black_box(i64::from(!body.turn())) & 1
    }
    let callback = callback::<L> as *mut c_void;
    // SAFETY: the kernel passes `body` to the callback, and only during this call.
    unsafe { helpers::bpf_loop(limit, callback, (&raw mut body).cast(), 0) }
}
