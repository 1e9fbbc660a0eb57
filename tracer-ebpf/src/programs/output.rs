//! Sends samples to the CPU's ring, and keeps the exact count of what the ring refused.
//!
//! The kernel's own count is of records, and is written only in front of a later record that fits.
//! So the count is kept here, from the helper's result, and sent as soon as there is room.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_F_CURRENT_CPU;
use aya_ebpf::helpers::generated::{
    bpf_get_stack, bpf_map_lookup_percpu_elem, bpf_perf_event_output,
};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{PerCpuArray, PerfEventByteArray};
use tracer_ebpf::item::{Header, Lost, PAYLOAD_PREFIX, kind};
use tracer_ebpf::state::Thread;
use tracer_ebpf::why::KernelFrames;

use crate::kernel::{atomic_add, atomic_swap};

/// The stream without stacks.
#[map]
pub static LEAN: PerfEventByteArray = PerfEventByteArray::new(0);

struct Loss {
    calls: u64,
    others: u64,
    /// The time of the first item lost, or 0 if there is nothing to report.
    since: u64,
}

#[map]
static LOSSES: PerCpuArray<Loss> = PerCpuArray::with_max_entries(1, 0);

/// The context of the running program.
#[derive(Clone, Copy)]
pub struct Context(pub *mut c_void);

impl Context {
    /// The kernel stack of the code that the program runs in.
    #[inline(always)]
    pub fn frames(self, frames: &mut KernelFrames) {
        // SAFETY: the verifier checks the context, and that the frames have that size.
        unsafe {
            bpf_get_stack(self.0, frames.as_mut_ptr().cast(), size_of::<KernelFrames>() as u32, 0)
        };
    }
}

/// A payload of one item.
#[repr(C)]
pub struct Single<T> {
    padding: u32,
    prefix: [u8; 4],
    pub item: T,
}

impl<T> Single<T> {
    #[inline(always)]
    pub fn new(item: T) -> Self {
        Self { padding: 0, prefix: PAYLOAD_PREFIX, item }
    }

    /// The item of a payload that lives in a map, because it is too large for the stack.
    #[inline(always)]
    pub fn reuse(&mut self) -> &mut T {
        self.prefix = PAYLOAD_PREFIX;
        &mut self.item
    }

    /// Returns whether the ring took it.
    #[inline(always)]
    pub fn try_send(&self, context: Context, stream: &PerfEventByteArray) -> bool {
        let payload = core::ptr::from_ref(self).cast::<u8>().wrapping_add(size_of::<u32>());
        write(context, stream, payload, PAYLOAD_PREFIX.len() + size_of::<T>())
    }

    /// Sends an item that is not a call, or counts it as lost at `time`.
    #[inline(always)]
    pub fn send(&self, context: Context, time: u64) {
        if !self.try_send(context, &LEAN) {
            count_loss(0, 1, time);
        }
    }
}

/// The header of an item of type `T` about a thread.
#[inline(always)]
pub fn header<T>(kind: u8, flags: u32, thread: &Thread, time: u64) -> Header {
    let Thread { pid, tid, .. } = *thread;
    Header { kind, reserved: 0, size: size_of::<T>() as u16, flags, pid, tid, time }
}

/// Returns whether the ring took the payload.
#[inline(always)]
pub fn write(
    context: Context,
    stream: &PerfEventByteArray,
    payload: *const u8,
    len: usize,
) -> bool {
    let (stream, payload) = (core::ptr::from_ref(stream).cast_mut(), payload.cast_mut());
    // SAFETY: the verifier checks the context, the map and the payload's bounds.
    unsafe {
        bpf_perf_event_output(
            context.0,
            stream.cast(),
            BPF_F_CURRENT_CPU,
            payload.cast(),
            len as u64,
        ) == 0
    }
}

#[inline(always)]
fn loss() -> Option<&'static mut Loss> {
    // SAFETY: the value lives as long as the program, and its counts change only atomically.
    LOSSES.get_ptr_mut(0).map(|loss| unsafe { &mut *loss })
}

/// What any CPU has yet to report.
#[inline(always)]
fn loss_on(cpu: u32) -> Option<&'static mut Loss> {
    let (losses, key) = (core::ptr::from_ref(&LOSSES).cast_mut(), 0u32);
    // SAFETY: as above. The helper checks the CPU.
    let loss = unsafe {
        bpf_map_lookup_percpu_elem(losses.cast(), (&raw const key).cast(), cpu)
            .cast::<Loss>()
            .as_mut()
    };
    loss.filter(|loss| loss.since != 0)
}

#[inline(always)]
pub fn has_loss(cpu: u32) -> bool {
    loss_on(cpu).is_some()
}

/// Makes another CPU's loss this one's to report.
#[inline(always)]
pub fn take_over_loss(cpu: u32) {
    let Some(loss) = loss_on(cpu) else { return };
    let time = atomic_swap(&raw mut loss.since, 0);
    count_loss(atomic_swap(&raw mut loss.calls, 0), atomic_swap(&raw mut loss.others, 0), time);
}

#[inline(always)]
pub fn count_loss(calls: u64, others: u64, time: u64) {
    let Some(loss) = loss() else { return };
    atomic_add(&raw mut loss.calls, calls);
    atomic_add(&raw mut loss.others, others);
    if loss.since == 0 || time < loss.since {
        loss.since = time;
    }
}

/// Returns whether nothing is left to report.
#[inline(always)]
pub fn report_loss(context: Context) -> bool {
    let Some(loss) = loss().filter(|loss| loss.since != 0) else { return true };
    let time = atomic_swap(&raw mut loss.since, 0);
    let calls = atomic_swap(&raw mut loss.calls, 0);
    let others = atomic_swap(&raw mut loss.others, 0);
    let size = size_of::<Lost>() as u16;
    let header = Header { kind: kind::LOST, size, time, ..Header::default() };
    let sent = Single::new(Lost { header, calls, others }).try_send(context, &LEAN);
    if !sent {
        count_loss(calls, others, time);
    }
    sent
}
