//! Says which of the kernel's locks, or which disk, a thread in a deep sleep is waiting for.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::causes::{DeepSleep, lock};
use tracer_ebpf::item::kind;
use tracer_ebpf::layout::Field;
use tracer_ebpf::state::{Thread, phase};
use tracer_ebpf::why::Party;

use crate::disks::disk_of;
use crate::files::S_IFMT;
use crate::kernel::{Kernel, Task, present};
use crate::maps::traced;
use crate::output::header;
use crate::tasks::{identify, is_uninterruptible};

/// The flags of the tracepoint `contention_begin`.
const LCB_F_SPIN: u32 = 1 << 0;
const LCB_F_READ_OR_WRITE: u32 = 1 << 1 | 1 << 2;
const LCB_F_RT: u32 = 1 << 3;
const LCB_F_PERCPU: u32 = 1 << 4;
/// The low bits of `rw_semaphore.owner`. With the first, the rest is only some past reader.
const OWNED_BY_READERS: u64 = 1;
const OWNER_FLAGS: u64 = 7;
const S_IFDIR: u16 = 0o040_000;

/// A real-time kernel reports a wait behind a semaphore's writer as one for the mutex within it.
#[inline(always)]
fn semaphore_around(mutex: u64) -> Option<u64> {
    present(Field::LockRealtimeMutex).then(|| Kernel(mutex).container(Field::LockRealtimeMutex).0)
}

#[raw_tracepoint]
fn contention_begin(context: RawTracePointContext) -> u32 {
    let (address, flags): (u64, u32) = (context.arg(0), context.arg(1));
    let semaphore = match flags {
        LCB_F_RT => semaphore_around(address),
        _ => (flags & LCB_F_READ_OR_WRITE != 0).then_some(address),
    };
    if let Some(semaphore) = semaphore
        && flags & (LCB_F_SPIN | LCB_F_PERCPU) == 0
        && let Some(Thread { watch, .. }) = traced(Task::current())
    {
        watch.lock = semaphore;
        watch.lock_holder = Party::default();
        let owner: u64 = Kernel(watch.lock).get_optional(Field::LockOwner);
        if owner & OWNED_BY_READERS == 0 && owner & !OWNER_FLAGS != 0 {
            identify(Kernel(owner & !OWNER_FLAGS), &mut watch.lock_holder);
        }
    }
    0
}

#[raw_tracepoint]
fn contention_end(context: RawTracePointContext) -> u32 {
    let address = context.arg(0);
    if let Some(Thread { watch, .. }) = traced(Task::current())
        && (watch.lock == address || semaphore_around(address) == Some(watch.lock))
    {
        watch.lock = 0;
    }
    0
}

#[inline(always)]
pub fn describe_sleep(task: Task, thread: &Thread, time: u64, sleep: &mut DeepSleep) {
    let flags = if is_uninterruptible(task) { DeepSleep::UNINTERRUPTIBLE } else { 0 };
    sleep.header = header::<DeepSleep>(kind::DEEP_SLEEP, flags, thread, time);
    sleep.since = thread.watch.since;
    sleep.disk = disk_of(thread);
    sleep.name = [0; _];
    sleep.lock = name_lock(task.address(), Kernel(thread.watch.lock), &mut sleep.name);
    if thread.watch.lock == 0 && thread.phase != phase::IN_CALL {
        name_inode(Kernel(thread.watch.last_read), &mut sleep.name);
    }
    sleep.holder =
        if sleep.lock == lock::NONE { Party::default() } else { thread.watch.lock_holder };
}

#[inline(always)]
fn name_lock(task: Kernel, address: Kernel, name: &mut [u8; 64]) -> u32 {
    if address.is_null() {
        return lock::NONE;
    }
    if address == task.follow(Field::TaskMemory).at(Field::MemoryLock) {
        return lock::ADDRESS_SPACE;
    }
    let inode = address.container(Field::InodeLock);
    if !name_inode(inode, name) {
        return lock::NONE;
    }
    let is_directory = inode.get::<u16>(Field::InodeMode) & S_IFMT == S_IFDIR;
    if is_directory { lock::DIRECTORY } else { lock::FILE }
}

/// Returns whether there is an inode at that address: an inode's own mapping points back to it.
#[inline(always)]
pub fn name_inode(inode: Kernel, name: &mut [u8; 64]) -> bool {
    if inode.is_null() || inode.follow_optional(Field::InodeOwnHost) != inode {
        return false;
    }
    let alias = inode.follow_optional(Field::InodeAliases);
    if !alias.is_null() && present(Field::DentryAlias) {
        let from = alias.container(Field::DentryAlias).follow(Field::DentryName).0 as *const c_void;
        // SAFETY: the name has that size, and the helper checks the source.
        unsafe { bpf_probe_read_kernel_str(name.as_mut_ptr().cast(), name.len() as u32, from) };
    }
    true
}
