//! Scheduling, priorities and resource limits.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
