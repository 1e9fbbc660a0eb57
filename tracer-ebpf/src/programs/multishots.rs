//! Finds the multishot that a completion belongs to.
//!
//! Only its last completion names its request. The others are found by their ring and `user_data`, as the
//! program itself finds them. Several may have the same: such *twins* are in a list, the newest first, and
//! nothing tells which of them a completion is of.

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::item::Call;
use tracer_ebpf::uring::Operation;

use crate::kernel::now;
use crate::operations::{add_operation, operation_of};
use crate::output::count_loss;

/// The newest, by ring and `user_data`. The loader sets the number of entries.
#[map]
static MULTISHOTS: HashMap<[u64; 2], u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// A request's address without it is none of the kernel's, and reads as zeros.
const KERNEL_BIT: u64 = 1 << 55;

#[inline(always)]
fn key(operation: &Operation) -> [u64; 2] {
    [operation.ring, operation.thread.call.args[5]]
}

#[inline(always)]
fn newest(key: [u64; 2]) -> u64 {
    // SAFETY: a removed value is freed only after this program has returned.
    MULTISHOTS.get_ptr(key).map_or(0, |request| unsafe { *request })
}

/// The request to give a completion to, or 0. For twins that are alike it stands in for all, with only what
/// they have in common, and ends with this completion.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn multishot_of(ring: u64, user_data: u64) -> u64 {
    let request = newest([ring, user_data]);
    let Some(twin) = operation_of(request).filter(|it| it.older_twin != 0) else { return request };
    let (key, time) = (request & !KERNEL_BIT, now());
    let are_alike = twin.flags & Operation::UNLIKE_TWINS == 0;
    let Some(stand_in) = (if are_alike { add_operation(key) } else { None }) else {
        count_loss(1, 0, time);
        return 0;
    };
    (stand_in.thread.pid, stand_in.thread.tid) = (twin.thread.pid, twin.thread.tid);
    (stand_in.flags, stand_in.began) = (Operation::IS_OVER | Operation::OPAQUE, time);
    let call = &mut stand_in.thread.call;
    (call.number, call.abi) = (twin.thread.call.number, twin.thread.call.abi);
    (call.entered, call.instruction, call.args[0]) = (time, key, u32::MAX.into());
    call.flags = Call::NO_ENTRY | Call::NO_ARGS;
    key
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn follow_multishot(request: u64) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    let older = newest(key(operation));
    if MULTISHOTS.insert(key(operation), request, BPF_ANY.into()).is_err() {
        count_loss(0, 1, operation.began);
    } else if let Some(twin) = operation_of(older).filter(|_| older != request) {
        (operation.older_twin, twin.newer_twin) = (older, request);
        let is_alike = twin.thread.call.number == operation.thread.call.number
            && twin.thread.tid == operation.thread.tid
            && (twin.older_twin == 0 || twin.flags & Operation::UNLIKE_TWINS == 0);
        operation.flags |= u32::from(!is_alike) * Operation::UNLIKE_TWINS;
    }
    0
}

#[inline(always)]
pub fn forget_multishot(request: u64, operation: &Operation) {
    let Operation { older_twin, newer_twin, .. } = *operation;
    if let Some(older) = operation_of(older_twin) {
        older.newer_twin = newer_twin;
    }
    if let Some(newer) = operation_of(newer_twin) {
        newer.older_twin = older_twin;
    } else if newest(key(operation)) == request {
        let _ = match older_twin {
            0 => MULTISHOTS.remove(key(operation)),
            _ => MULTISHOTS.insert(key(operation), older_twin, BPF_ANY.into()),
        };
    }
}
