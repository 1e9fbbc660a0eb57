//! The table of the operations of io_uring that are in progress, by the address of their request.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::uring::Operation;

/// The loader sets the number of entries.
#[map]
static OPERATIONS: HashMap<u64, Operation> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

static BLANK: MaybeUninit<Operation> = MaybeUninit::zeroed();

#[inline(always)]
pub fn operation_of(request: u64) -> Option<&'static mut Operation> {
    // SAFETY: a removed value is freed only after this program has returned, and the kernel gives a
    // request to one task at a time.
    OPERATIONS.get_ptr_mut(request).map(|operation| unsafe { &mut *operation })
}

/// All zeros, or None if the table has no room.
#[inline(always)]
pub fn add_operation(request: u64) -> Option<&'static mut Operation> {
    // SAFETY: any bytes are an operation.
    let _ = OPERATIONS.insert(request, unsafe { BLANK.assume_init_ref() }, BPF_ANY.into());
    operation_of(request)
}

#[inline(always)]
pub fn remove_operation(request: u64) -> bool {
    OPERATIONS.remove(request).is_ok()
}
