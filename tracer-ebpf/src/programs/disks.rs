//! Notes which disk a traced thread uses, and who on the machine writes to each.

use core::mem::MaybeUninit;

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::causes::{DiskWriter, WRITER_PAUSE_NS};
use tracer_ebpf::layout::Field;
use tracer_ebpf::state::{Thread, Watch, phase};
use tracer_ebpf::uring::IO_URING_ENTER;
use tracer_ebpf::why::off_cpu;

use crate::files::{S_IFMT, S_IFREG};
use crate::kernel::{Kernel, PF_KTHREAD, Task, now};
use crate::maps::traced;
use crate::tasks::identify;

/// The low byte of `bio.bi_opf`.
const REQ_OP_READ: u8 = 0;
const REQ_OP_WRITE: u8 = 1;
const JUST_BEFORE_NS: u64 = 1_000_000;

/// The loader sets the number of entries.
#[map]
static WRITERS: LruHashMap<u32, DiskWriter> = LruHashMap::with_max_entries(1, 0);

static BLANK: MaybeUninit<DiskWriter> = MaybeUninit::zeroed();

/// The number of the whole disk that a `struct block_device` is a part of.
#[inline(always)]
fn whole_disk(device: Kernel) -> u32 {
    let whole = device.follow_optional(Field::BlockDeviceDisk).follow_optional(Field::DiskWhole);
    whole.get_optional(Field::BlockDeviceNumber)
}

#[inline(always)]
fn disk_under(inode: Kernel) -> u32 {
    whole_disk(inode.follow(Field::InodeSuper).follow_optional(Field::SuperBlockDevice))
}

/// Whether the thread sent a request to a disk in its span, or just before.
#[inline(always)]
pub fn has_just_asked(watch: &Watch) -> bool {
    watch.since.wrapping_sub(watch.disk_span) < JUST_BEFORE_NS
}

/// A wait on an io_uring is no deep sleep, also where it is for a disk.
#[inline(always)]
pub fn awaits_own_request(watch: &Watch) -> bool {
    watch.off_kind == off_cpu::DISK && has_just_asked(watch)
}

/// The disk that a sleeping thread is likely to be waiting for, or 0.
#[inline(always)]
pub fn disk_of(thread: &Thread) -> u32 {
    let (watch, file) = (&thread.watch, &thread.files[0]);
    let is_on_file = thread.phase == phase::IN_CALL && file.is_set != 0 && file.inode != 0;
    if watch.disk_span == watch.since
        || (thread.call.number == IO_URING_ENTER && has_just_asked(watch))
    {
        watch.disk
    } else if is_on_file {
        disk_under(Kernel(file.inode))
    } else if thread.phase == phase::IN_CALL {
        0
    } else {
        // The page of a fault may have been asked for by the read-ahead of an earlier one.
        watch.disk
    }
}

/// A request for a disk, in the task that makes it. Of stacked devices, the topmost comes first.
#[raw_tracepoint]
fn block_bio_queue(context: RawTracePointContext) -> u32 {
    let (bio, task) = (Kernel(context.arg(0)), Task::current());
    if task.get::<u32>(Field::TaskFlags) & PF_KTHREAD != 0 {
        return 0;
    }
    let disk = whole_disk(bio.follow_optional(Field::BioDevice));
    let operation: u8 = bio.get_optional(Field::BioOperation);
    if let Some(Thread { watch, .. }) = traced(task) {
        if watch.disk_span != watch.since {
            (watch.disk, watch.disk_span) = (disk, watch.since);
        }
        let page = bio.follow_optional(Field::BioVectors).follow_optional(Field::VectorPage);
        let inode = page.follow_optional(Field::PageMapping).follow_optional(Field::MappingHost);
        if operation == REQ_OP_READ && inode.get::<u16>(Field::InodeMode) & S_IFMT == S_IFREG {
            watch.last_read = inode.0;
        }
    }
    if operation == REQ_OP_WRITE {
        note_writer(disk);
    }
    0
}

/// A clean page of a file is written to. The kernel thread that later writes it out is not to blame.
#[raw_tracepoint]
fn writeback_dirty_folio(context: RawTracePointContext) -> u32 {
    if Task::current().get::<u32>(Field::TaskFlags) & PF_KTHREAD == 0 {
        note_writer(disk_under(Kernel(context.arg(1)).follow_optional(Field::MappingHost)));
    }
    0
}

#[inline(never)]
fn note_writer(disk: u32) {
    let (task, time) = (Kernel::current_task(), now());
    let id: u32 = task.get(Field::TaskGlobalId);
    let known = WRITERS.get_ptr_mut(id).or_else(|| {
        // SAFETY: any bytes are such a writer.
        WRITERS.insert(id, unsafe { BLANK.assume_init_ref() }, 0).ok()?;
        WRITERS.get_ptr_mut(id)
    });
    // SAFETY: the map's memory is never freed, and these are plain integers.
    let Some(writer) = known.map(|writer| unsafe { &mut *writer }) else { return };
    writer.bytes = task.get_optional(Field::TaskWrittenBytes);
    // One write passes through each of several stacked devices, and only the first counts.
    let is_elsewhere = writer.disk != u64::from(disk);
    let patience = if is_elsewhere { WRITER_PAUSE_NS / 50 } else { WRITER_PAUSE_NS };
    if time.wrapping_sub(writer.until) >= patience {
        identify(task, &mut writer.party);
        (writer.disk, writer.since, writer.bytes_before) = (disk.into(), time, writer.bytes);
    } else if is_elsewhere {
        return;
    }
    writer.until = time;
}
