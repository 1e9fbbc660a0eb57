//! Hands the unwinder what perf records say of mappings and stacks.

use std::sync::Arc;

use perf_event_open_sys::bindings::PERF_CONTEXT_USER;

use crate::base::ids::Pid;
use crate::format::perf::{FileId, Mmap, RegsAbi, Sample};
use crate::stack::{Identity, Machine, Mapping, Registers, Snapshot, Stack, Unwinder};

pub fn map(unwinder: &mut Unwinder, mmap: &Mmap<'_>) {
    let identity = match mmap.file {
        FileId::BuildId(id) => Identity::BuildId(id),
        FileId::Inode { major, minor, inode, .. } => {
            Identity::Inode { device: rustix::fs::makedev(major, minor), inode }
        }
        FileId::Unknown => Identity::Unknown,
    };
    if mmap.is_executable() {
        let Mmap { start, len, offset: file_offset, path, .. } = *mmap;
        unwinder.map(mmap.pid, Mapping { start, len, file_offset, path, identity });
    }
}

/// None if the sample is of a thread that has no user space.
pub fn unwind(unwinder: &mut Unwinder, pid: Pid, sample: &Sample<'_>) -> Option<Arc<Stack>> {
    let saved = sample.regs_user.as_ref()?;
    let mut registers = Registers::from_perf(saved.mask, saved.values.iter())?;
    if registers.machine == Machine::Arm64 && saved.abi == RegsAbi::Bits32 {
        // 32-bit Arm has other conventions, so its stack ends at the first frame.
        (registers.fp, registers.lr) = (0, 0);
    }
    Some(
        unwinder.unwind(pid, &Snapshot { registers, stack: sample.stack_user.unwrap_or_default() }),
    )
}

/// The user part of a chain that the kernel walked by frame pointers, if it has one.
pub fn name_chain(unwinder: &mut Unwinder, pid: Pid, sample: &Sample<'_>) -> Option<Arc<Stack>> {
    let chain = sample.callchain?.iter().skip_while(|&address| address != PERF_CONTEXT_USER);
    let chain = Vec::from_iter(chain);
    (chain.len() > 1).then(|| unwinder.user_stack(pid, &chain))
}
