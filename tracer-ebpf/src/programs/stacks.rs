//! Gives the running thread's registers and stack to user space.
//!
//! The programs copy nothing themselves. Each stack stream is a perf event whose sample type asks
//! for a stack of some size, so picking the stream is all that it takes.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerfEventByteArray;
use tracer_ebpf::layout::Field;
use tracer_ebpf::settings::STACK_SIZES;

use crate::kernel::Kernel;
use crate::maps::setting;
use crate::output::{Context, Single};

#[map]
static STACKS_0: PerfEventByteArray = PerfEventByteArray::new(0);
#[map]
static STACKS_1: PerfEventByteArray = PerfEventByteArray::new(0);
#[map]
static STACKS_2: PerfEventByteArray = PerfEventByteArray::new(0);
#[map]
static STACKS_3: PerfEventByteArray = PerfEventByteArray::new(0);
#[map]
static STACKS_4: PerfEventByteArray = PerfEventByteArray::new(0);

/// A stack that seems deeper than this is not the one whose top was found.
const PLAUSIBLE_DEPTH: u64 = 64 << 20;
/// For a coroutine's stack, or a signal handler's.
const UNKNOWN_DEPTH: u64 = 32 << 10;
/// The outermost frame's rule may read a word at the very top.
const HEADROOM: u64 = 64;

/// The main thread's stack ends where the kernel began it, and a C library puts the control block
/// of any other thread right above its stack.
#[inline(always)]
pub fn depth(task: Kernel, stack_pointer: u64) -> u64 {
    let main_top: u64 = task.follow(Field::TaskMemory).get(Field::MemoryStackStart);
    let thread_top: u64 = task.get(Field::TaskThreadPointer);
    let depth = main_top.wrapping_sub(stack_pointer).min(thread_top.wrapping_sub(stack_pointer));
    if depth < PLAUSIBLE_DEPTH { depth + HEADROOM } else { UNKNOWN_DEPTH }
}

/// Sends an item with the running thread's stack. Returns whether the ring took it.
#[inline(always)]
pub fn send_with_stack<T>(context: Context, stack_pointer: u64, payload: &Single<T>) -> bool {
    let (depth, streams) =
        (depth(Kernel::current_task(), stack_pointer), setting!(stack_streams) as usize);
    let suits = |index: usize| depth <= STACK_SIZES[index].into() || streams <= index + 1;
    let stream = if suits(0) {
        &STACKS_0
    } else if suits(1) {
        &STACKS_1
    } else if suits(2) {
        &STACKS_2
    } else if suits(3) {
        &STACKS_3
    } else {
        &STACKS_4
    };
    payload.try_send(context, stream)
}
