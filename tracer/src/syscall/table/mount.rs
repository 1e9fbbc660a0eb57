//! Mounts, swap and quotas.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
