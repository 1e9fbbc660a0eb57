//! System V IPC and POSIX message queues.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
