//! Each CPU's batch: the payload that calls are written into, until it is worth a sample.
//!
//! A program holds a batch from [`Batch::acquire`] to [`Batch::release`]. Whatever interrupts or
//! preempts it finds the batch busy, and takes the CPU's other one.

use core::cell::{Cell, UnsafeCell};

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::at_most;
use tracer_ebpf::item::PAYLOAD_PREFIX;
use tracer_ebpf::piece::Piece;
use tracer_ebpf::plan::{MAX_COPY, Machine};
use tracer_ebpf::state::{BATCHES_PER_CPU, flushed};

use crate::arch::publish;
use crate::kernel::{Kernel, atomic_swap, cpu};
use crate::maps::setting;
use crate::output::{self, Context, LEAN};

/// A call that has filled the batch this far is continued in the next sample. With the longest
/// piece after that, a sample stays under the 64 KiB that a perf record can have.
pub const SPILL_AT: usize = 24 << 10;
/// No write starts past this.
const LAST_START: usize = 30 << 10;
/// The verifier bounds a write's offset and its length separately, so this has room for both.
const CAPACITY: usize = LAST_START + size_of::<Piece>() + MAX_COPY as usize + 16;

/// How far the walk from a file towards the root has come.
pub struct Walk {
    pub dentry: Kernel,
    pub mount: Kernel,
    /// The bytes in the piece's body.
    pub len: u32,
    pub reached_root: u32,
}

/// Global functions change a batch behind their caller's back, hence the cells.
#[repr(C)]
pub struct Batch {
    busy: UnsafeCell<u64>,
    /// The time of the first call.
    since: Cell<u64>,
    calls: Cell<u32>,
    parts: Cell<u32>,
    pub index: Cell<u32>,
    /// The bytes in use.
    pub len: Cell<u32>,
    /// Where the call or the turn that is being written starts.
    pub item: Cell<u32>,
    /// For the plan that is running: the phase of its pieces, the bytes that it has and may copy, and
    /// whether a copy has failed.
    pub phase: Cell<u32>,
    pub copied: Cell<u32>,
    pub budget: Cell<u32>,
    pub faulted: Cell<u32>,
    /// How many of its input descriptors came before the next, but for negative ones.
    pub rank: Cell<u32>,
    /// Whose descriptors it describes.
    pub task: Cell<u64>,
    /// For the context that is being sent: the next of the calls that were kept.
    pub serial: Cell<u64>,
    pub machine: UnsafeCell<Machine>,
    pub walk: UnsafeCell<Walk>,
    padding: u32,
    prefix: Cell<[u8; 4]>,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: a batch is used only by the holder of its `busy` flag.
unsafe impl Sync for Batch {}

/// A per-CPU array cannot have values this large. The loader sets the number of entries.
#[map]
static BATCHES: Array<Batch> = Array::with_max_entries(1, 0);

impl Batch {
    #[inline(always)]
    pub fn get(index: u32) -> Option<&'static Self> {
        BATCHES.get(index)
    }

    #[inline(always)]
    fn try_acquire(index: u32) -> Option<&'static Self> {
        let batch = Self::get(index).filter(|batch| atomic_swap(batch.busy.get(), 1) == 0)?;
        batch.index.set(index);
        Some(batch)
    }

    #[inline(always)]
    pub fn acquire() -> Option<&'static Self> {
        let first = cpu() * BATCHES_PER_CPU;
        Self::try_acquire(first).or_else(|| Self::try_acquire(first + 1))
    }

    #[inline(always)]
    pub fn release(&self, context: Context) {
        if self.len.get() >= setting!(batch_bytes) {
            self.send(context);
        }
        self.unlock();
    }

    /// For a holder that has added nothing.
    #[inline(always)]
    pub fn unlock(&self) {
        publish(self.busy.get(), 0);
    }

    /// The place at `offset`, with room after it for a piece of any length.
    #[inline(always)]
    pub fn at<T>(&self, offset: u32) -> *mut T {
        self.bytes.get().cast::<u8>().wrapping_add(at_most(offset as usize, LAST_START)).cast()
    }

    /// Room for whoever holds the batch and adds nothing to it.
    #[inline(always)]
    pub fn spare<T>(&self) -> *mut T {
        const { assert!(SPILL_AT + size_of::<T>() <= CAPACITY) };
        self.bytes.get().cast::<u8>().wrapping_add(SPILL_AT).cast()
    }

    /// Counts the item that was just completed, in case the ring refuses the batch.
    #[inline(always)]
    pub fn count(&self, is_call: bool, time: u64) {
        if self.since.get() == 0 {
            self.since.set(time);
        }
        self.calls.set(self.calls.get() + u32::from(is_call));
        self.parts.set(self.parts.get() + u32::from(!is_call));
    }

    #[inline(never)]
    pub fn send(&self, context: Context) {
        self.prefix.set(PAYLOAD_PREFIX);
        let len = PAYLOAD_PREFIX.len() + at_most(self.len.get() as usize, CAPACITY);
        if output::write(context, &LEAN, self.prefix.as_ptr().cast(), len) {
            output::report_loss(context);
        } else {
            output::count_loss(self.calls.get().into(), self.parts.get().into(), self.since.get());
        }
        self.len.set(0);
        self.calls.set(0);
        self.parts.set(0);
        self.since.set(0);
    }

    /// Returns whether the batch was free.
    #[inline(always)]
    fn flush(index: u32, context: Context) -> bool {
        let Some(batch) = Self::try_acquire(index) else { return false };
        if batch.len.get() != 0 {
            batch.send(context);
        }
        batch.unlock();
        true
    }
}

/// Attached to nothing. Sends what waits on the CPU in its argument, to the ring of the CPU that it
/// runs on. That is the same one, unless it has gone offline or has no ring.
/// aya's attribute for such programs would discard the result.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn flush(context: *mut core::ffi::c_void) -> u32 {
    let owner = RawTracePointContext::new(context).arg::<u64>(0) as u32;
    let (context, first) = (Context(context), owner * BATCHES_PER_CPU);
    if !(Batch::flush(first, context) && Batch::flush(first + 1, context)) {
        return flushed::BUSY;
    }
    if owner != cpu() {
        output::take_over_loss(owner);
    }
    if output::report_loss(context) { flushed::DONE } else { flushed::RING_FULL }
}

/// Attached to nothing. Writes a payload without items, and returns whether the ring took it.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn nudge(context: *mut core::ffi::c_void) -> u32 {
    let payload = PAYLOAD_PREFIX;
    output::write(Context(context), &LEAN, payload.as_ptr(), payload.len()).into()
}

/// Attached to nothing. Returns a bit for each CPU from its argument on that has something to flush,
/// so that the others are not interrupted.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn survey(context: *mut core::ffi::c_void) -> u32 {
    let first = RawTracePointContext::new(context).arg::<u64>(0) as u32;
    (0..u32::BITS).fold(0, |bits, bit| bits | (needs_flush(first + bit) as u32 & 1) << bit)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn needs_flush(cpu: u32) -> i32 {
    let is_in_use = |index| {
        // SAFETY: these are plain integers, and an answer that is out of date only delays a flush.
        Batch::get(index).is_some_and(|batch| unsafe {
            batch.busy.get().read_volatile() != 0 || batch.len.as_ptr().read_volatile() != 0
        })
    };
    // In this order, since a batch that its ring refuses becomes a loss.
    let first = cpu * BATCHES_PER_CPU;
    i32::from(is_in_use(first) || is_in_use(first + 1) || output::has_loss(cpu))
}
