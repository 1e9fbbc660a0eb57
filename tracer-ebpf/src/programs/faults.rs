//! Reports each major page fault of a traced thread, with the file that the page is of.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_find_vma;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use tracer_ebpf::causes::MajorFault;
use tracer_ebpf::item::kind;
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece::phase;
use tracer_ebpf::state::Thread;

use crate::arch::USER_REGISTER_BYTES;
use crate::batch::Batch;
use crate::descriptor::describe_open_file;
use crate::kernel::{Task, load, now, present};
use crate::maps::traced;
use crate::output::{Context, count_loss, header};
use crate::rights::is_hidden;

/// `struct bpf_perf_event_data`.
#[repr(C)]
struct EventData {
    registers: [u8; USER_REGISTER_BYTES],
    period: u64,
    address: u64,
}

/// The `struct file` that is mapped at an address, or 0 for none. None if that cannot be told now,
/// as on a real-time kernel, which will not look while interrupts are off.
#[inline(always)]
fn mapped_file(task: Task, address: u64) -> Option<u64> {
    extern "C" fn callback(_task: *mut c_void, area: *mut c_void, file: &mut u64) -> i64 {
        *file = Task(area).address().get(Field::AreaFile);
        0
    }
    let (mut file, callback) = (0u64, callback as *mut c_void);
    // SAFETY: the kernel passes `file` to the callback, and only during this call.
    let error =
        unsafe { bpf_find_vma(task.0.cast(), address, callback, (&raw mut file).cast(), 0) };
    (error == 0 && present(Field::AreaFile)).then_some(file)
}

/// Runs on the software event `major-faults`, which never samples by itself.
#[perf_event]
fn major_fault(context: PerfEventContext) -> u32 {
    let (task, time) = (Task::current(), now());
    let Some(thread) = traced(task) else { return 0 };
    if thread.flags & Thread::LAUNCHING != 0 || is_hidden(task.address()) {
        return 0;
    }
    // SAFETY: the kernel passes this context to the program of a perf event.
    let file = mapped_file(task, load(unsafe { &(*context.as_ptr().cast::<EventData>()).address }));
    let Some(batch) = Batch::acquire() else {
        count_loss(0, 1, time);
        return 0;
    };
    let (start, flags) = (batch.len.get(), if file == Some(0) { MajorFault::ANONYMOUS } else { 0 });
    let header = header::<MajorFault>(kind::MAJOR_FAULT, flags, thread, time);
    // SAFETY: there is room for a piece of any length.
    unsafe {
        batch.at::<MajorFault>(start).write(MajorFault { header, since: thread.watch.since })
    };
    batch.len.set(start + size_of::<MajorFault>() as u32);
    batch.phase.set(phase::EXIT.into());
    describe_open_file(batch.index.get(), 0, file.unwrap_or(0));
    // SAFETY: the item was written there.
    unsafe { (*batch.at::<MajorFault>(start)).header.size = (batch.len.get() - start) as u16 };
    batch.count(false, time);
    batch.release(Context(context.as_ptr()));
    0
}
