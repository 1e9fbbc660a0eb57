//! The settings, tables and state that more than one program uses.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use tracer_ebpf::at_most;
use tracer_ebpf::layout::Field;
use tracer_ebpf::settings::{RULES_PER_ABI, Rule, Settings, Tables};
use tracer_ebpf::state::{CallState, MAX_THREADS, Shared, Thread};

use crate::arch::ABI_32;
use crate::kernel::{Kernel, Task, atomic_add};

#[unsafe(no_mangle)]
pub static SETTINGS: MaybeUninit<Settings> = MaybeUninit::zeroed();

/// A field of the [`Settings`].
macro_rules! setting {
    ($field:ident) => {
        $crate::kernel::constant($crate::maps::SETTINGS.as_ptr(), |settings| &settings.$field)
    };
}
pub(crate) use setting;

#[inline(always)]
pub fn switched_on(switch: u32) -> bool {
    setting!(switches) & switch != 0
}

#[map]
static TABLES: Array<Tables> = Array::with_max_entries(1, 0);

#[map]
static SHARED: Array<Shared> = Array::with_max_entries(1, 0);

#[map]
static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

/// A thread's state is larger than the BPF stack, so a new one starts as a copy of this.
pub static BLANK: MaybeUninit<Thread> = MaybeUninit::zeroed();

const MARKS: usize = 1 << 14;

/// By process id, which a task keeps for life: not 0 if [`THREADS`] may have a thread of it. Processes
/// share marks, so none is ever cleared. A stale one costs only the lookup that it would have saved.
#[map]
static MARKED: Array<[u8; MARKS]> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn tables() -> Option<&'static Tables> {
    TABLES.get(0)
}

#[inline(always)]
pub fn rule_of(call: &CallState) -> Option<Rule> {
    let rules = tables()?.rules.get(usize::from(call.abi == u32::from(ABI_32)))?;
    rules.get(at_most(call.number as usize, RULES_PER_ABI - 1)).copied()
}

#[inline(always)]
pub fn shared() -> Option<&'static mut Shared> {
    // SAFETY: the value lives as long as the program. Its counters change only by atomic operations,
    // and the rest by stores of single words.
    SHARED.get_ptr_mut(0).map(|shared| unsafe { &mut *shared })
}

/// The state of a task, if it is traced.
#[inline(always)]
pub fn thread_of(task: Kernel) -> Option<&'static mut Thread> {
    // SAFETY: a removed value is freed only after this program has returned, and only the thread
    // changes the state of its call.
    THREADS.get_ptr_mut(task.0).map(|thread| unsafe { &mut *thread })
}

/// Like [`thread_of`], but cheaper for a task that is not traced.
#[inline(always)]
pub fn traced(task: Task) -> Option<&'static mut Thread> {
    if is_marked(task) { thread_of(task.key()) } else { None }
}

/// Whether a thread of the task's process may be traced.
#[inline(always)]
pub fn is_marked(task: Task) -> bool {
    let process = task.get::<u32>(Field::TaskGlobalProcess) as usize;
    MARKED.get(0).is_some_and(|marks| marks[process % MARKS] != 0)
}

/// The only way into [`THREADS`].
#[inline(always)]
pub fn add_thread(task: Kernel, thread: &Thread, flags: u32) -> Result<(), i32> {
    let process = task.get::<u32>(Field::TaskGlobalProcess) as usize;
    if let Some(marks) = MARKED.get_ptr_mut(0) {
        // SAFETY: the value lives as long as the program, and every writer stores the same byte.
        unsafe { (*marks)[process % MARKS] = 1 };
    }
    count_threads(1);
    THREADS.insert(task.0, thread, flags.into()).inspect_err(|_| count_threads(-1))
}

#[inline(always)]
pub fn remove_thread(task: Kernel) {
    if THREADS.remove(task.0).is_ok() {
        count_threads(-1);
    }
}

#[inline(always)]
fn count_threads(change: i64) {
    shared().map(|shared| atomic_add(&raw mut shared.threads, change as u64));
}
