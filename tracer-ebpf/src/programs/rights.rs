//! Keeps a tracer whose capabilities came from its file to the tasks that its user could `ptrace`.
//!
//! This is the check of ids and dumpability that `ptrace(2)` describes, for a user who has no
//! capabilities. Where it differs, it is the stricter.

use tracer_ebpf::layout::Field;
use tracer_ebpf::settings::Settings;

use crate::kernel::{Kernel, PF_KTHREAD, offset, present};
use crate::maps::{setting, switched_on, thread_of};

const DUMPABLE_BY_OWNER: u32 = 1;
/// Where older kernels keep that in `mm_struct.flags`.
const DUMPABLE_MASK: u32 = 3;
/// User namespaces that are nested more deeply count as someone else's.
const MAX_NESTING: u32 = 4;

/// Whether tracing may not begin, or go on after an exec.
#[inline(always)]
pub fn is_forbidden(task: Kernel) -> bool {
    switched_on(Settings::CONFINED) && !is_users(task)
}

/// Whether nothing may be told of a task. A traced one is, while it loads a forbidden program.
#[inline(always)]
pub fn is_hidden(task: Kernel) -> bool {
    switched_on(Settings::CONFINED) && !is_visible(task)
}

#[inline(never)]
fn is_visible(task: Kernel) -> bool {
    if task.get::<u32>(Field::TaskFlags) & PF_KTHREAD != 0 {
        return true;
    }
    let bit = offset(Field::TaskInExec);
    if thread_of(task).is_none() {
        if switched_on(Settings::ONLY_TARGETS) && !task.follow(Field::TaskMemory).is_null() {
            return false;
        }
    } else if task.plus(bit / 8).read::<u8>() >> (bit % 8) & 1 == 0 {
        return true;
    }
    is_users(task)
}

#[inline(never)]
fn is_users(task: Kernel) -> bool {
    let credentials = task.follow(Field::TaskCredentials);
    is_dumpable(task) && (has_users_ids(credentials) || is_in_users_namespace(credentials))
}

#[inline(always)]
fn is_dumpable(task: Kernel) -> bool {
    if present(Field::TaskExecState) && present(Field::ExecStateDumpable) {
        let state = task.follow(Field::TaskExecState);
        return state.get::<u32>(Field::ExecStateDumpable) == DUMPABLE_BY_OWNER;
    }
    // A task that is exiting has no memory left to protect.
    let memory = task.follow(Field::TaskMemory);
    memory.is_null() || memory.get::<u32>(Field::MemoryFlags) & DUMPABLE_MASK == DUMPABLE_BY_OWNER
}

#[inline(always)]
fn has_users_ids(credentials: Kernel) -> bool {
    let (user, group) = (setting!(user), setting!(group));
    let id = |field| credentials.get::<u32>(field);
    id(Field::RealUser) == user
        && id(Field::EffectiveUser) == user
        && id(Field::SavedUser) == user
        && id(Field::RealGroup) == group
        && id(Field::EffectiveGroup) == group
        && id(Field::SavedGroup) == group
        && credentials.get::<u64>(Field::PermittedCapabilities) == 0
}

/// A user has every capability in a user namespace that they made, and in those under it.
#[inline(always)]
fn is_in_users_namespace(credentials: Kernel) -> bool {
    let mut namespace = credentials.follow(Field::CredentialsNamespace);
    for _ in 0..MAX_NESTING {
        if namespace.get::<u32>(Field::UserNamespaceLevel) == 1 {
            return namespace.get::<u32>(Field::UserNamespaceOwner) == setting!(user);
        }
        namespace = namespace.follow(Field::UserNamespaceParent);
    }
    false
}
