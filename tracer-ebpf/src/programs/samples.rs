//! Keeps only the targets' samples of an event that covers whole CPUs.

use core::ffi::c_void;

use tracer_ebpf::state::Thread;

use crate::kernel::Kernel;
use crate::maps::thread_of;
use crate::rights::is_hidden;

/// The kernel writes the sample if the result is not 0, which aya's `#[perf_event]` always makes it.
/// The verdict is on this one event alone.
#[unsafe(no_mangle)]
#[unsafe(link_section = "perf_event")]
extern "C" fn keep_targets(_context: *mut c_void) -> i32 {
    let task = Kernel::current_task();
    let is_target = thread_of(task)
        .is_some_and(|thread| thread.flags & (Thread::LAUNCHING | Thread::PEER) == 0);
    (is_target && !is_hidden(task)).into()
}
