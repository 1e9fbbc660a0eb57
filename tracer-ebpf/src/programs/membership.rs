//! Keeps the traced threads equal to those of a cgroup, or of the machine.
//!
//! Threads are moved between cgroups, and some are created by the kernel, so descent is not enough.
//! Each thread is judged anew as it enters a call.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{CgroupArray, HashMap};
use tracer_ebpf::item::{Exit, InnerIds, Start, kind};
use tracer_ebpf::layout::Field;
use tracer_ebpf::settings::Settings;
use tracer_ebpf::state::{MAX_EXCLUDED, Thread};

use crate::kernel::{Kernel, Task, atomic_add, now};
use crate::maps::{BLANK, add_thread, remove_thread, shared, switched_on, thread_of};
use crate::output::{Context, Single, header};
use crate::spans;
use crate::tasks::{pid_of, tid_of, upid};

#[map]
static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);

/// The tracer's own process, and those that carry its output.
#[map]
static EXCLUDED: HashMap<u32, u8> = HashMap::with_max_entries(MAX_EXCLUDED, BPF_F_NO_PREALLOC);

/// A process outside the tracer's pid namespace has the id 0.
#[inline(always)]
pub fn is_excluded(pid: u32) -> bool {
    pid == 0 || EXCLUDED.get_ptr(pid).is_some()
}

#[inline(always)]
pub fn announce(context: Context, task: Kernel, thread: &Thread, parent: (u32, u32), time: u64) {
    #[repr(C)]
    struct Item(Start, InnerIds);

    let mut flags = if thread.flags & Thread::LAUNCHING != 0 { Start::COMMAND } else { 0 };
    flags |= if thread.flags & Thread::PEER != 0 { Start::PEER } else { 0 };
    let (header, (parent_pid, parent_tid)) =
        (header::<Item>(kind::START, flags, thread, time), parent);
    let level: u32 = task.follow(Field::TaskPid).get(Field::PidLevel);
    let inner = InnerIds { tid: upid(task, level.into()).get(Field::UpidNumber), reserved: 0 };
    let mut start =
        Single::new(Item(Start { header, parent_pid, parent_tid, comm: [0; 16] }, inner));
    task.at(Field::TaskComm).read_into(&mut start.item.0.comm);
    start.send(context, time);
}

/// Begins or ends the tracing of the current thread, if it has come or gone since its last call.
#[inline(always)]
pub fn review(context: Context, task: Task) {
    let is_inside =
        !switched_on(Settings::CGROUP) || CGROUP.current_task_under_cgroup(0) == Ok(true);
    match thread_of(task.key()) {
        Some(thread) if thread.flags & Thread::PEER != 0 => {}
        Some(thread) if !is_inside || is_excluded(thread.pid) => leave(context, task, thread, 0),
        None if is_inside => join(context, task),
        _ => {}
    }
}

#[inline(never)]
fn join(context: Context, task: Task) {
    let Some(shared) = shared().filter(|shared| shared.admits != 0) else { return };
    let (address, time) = (task.address(), now());
    let pid = pid_of(address, shared);
    if is_excluded(pid) {
        return;
    }
    // SAFETY: any bytes are a thread.
    let blank = unsafe { BLANK.assume_init_ref() };
    let is_new = add_thread(address, blank, BPF_NOEXIST).is_ok();
    match thread_of(address) {
        Some(thread) if is_new => {
            (thread.pid, thread.tid, thread.flags) = (pid, tid_of(address, shared), Thread::JOINED);
            spans::begin(&mut thread.watch, task, time);
            atomic_add(&raw mut shared.joined, 1);
            announce(context, address, thread, (0, 0), time);
        }
        // The attach has just enrolled it.
        Some(_) => {}
        None => drop(atomic_add(&raw mut shared.calls_missed, 1)),
    }
}

/// Stops tracing the current thread. `reason` has further flags of the [`Exit`].
#[inline(never)]
pub fn leave(context: Context, task: Task, thread: &Thread, reason: u32) {
    let time = now();
    crate::context::forget();
    let header = header::<Exit>(kind::EXIT, Exit::LIVES_ON | reason, thread, time);
    Single::new(Exit { header, status: 0, superseded_by: 0 }).send(context, time);
    remove_thread(task.address());
}
