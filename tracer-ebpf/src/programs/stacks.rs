//! Gives the running thread's registers and stack to user space.
//!
//! Each stack stream is a perf event whose sample type asks for a stack of some size, so picking the
//! stream is all that it takes for an ordinary one.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerfEventByteArray;
use tracer_ebpf::item::Stack;
use tracer_ebpf::settings::STACK_SIZES;

use crate::bell::ring_bell;
use crate::frame_requests::request_frames;
use crate::maps::setting;
use crate::output::{Context, Single};
use crate::rings::takes_stacks;
use crate::stack_parts;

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
#[map]
static STACKS_5: PerfEventByteArray = PerfEventByteArray::new(0);
#[map]
static STACKS_6: PerfEventByteArray = PerfEventByteArray::new(0);

/// Sends an item that starts as a [`Stack`] does, with the running thread's stack. Returns whether the
/// ring took it.
#[inline(always)]
pub fn send_with_stack<T>(context: Context, stack_pointer: u64, payload: &Single<T>) -> bool {
    const { assert!(size_of::<T>() >= size_of::<Stack>()) };
    if !takes_stacks() {
        return false;
    }
    // SAFETY: items are plain integers, and this one is large enough.
    let owner = unsafe { &*core::ptr::from_ref(&payload.item).cast::<Stack>() };
    let depth = stack_parts::send(context, stack_pointer, owner);
    let streams = setting!(stack_streams) as usize;
    let suits = |index: usize| depth <= STACK_SIZES[index].into() || streams <= index + 1;
    let stream = if suits(0) {
        &STACKS_0
    } else if suits(1) {
        &STACKS_1
    } else if suits(2) {
        &STACKS_2
    } else if suits(3) {
        &STACKS_3
    } else if suits(4) {
        &STACKS_4
    } else if suits(5) {
        &STACKS_5
    } else {
        &STACKS_6
    };
    request_frames(owner.header.kind.into(), owner.header.time);
    let is_sent = payload.try_send(context, stream);
    if !is_sent {
        request_frames(owner.header.kind.into(), 0);
    }
    ring_bell();
    is_sent
}
