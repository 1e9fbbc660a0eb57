//! Asynchronous I/O: io_uring and the older AIO.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
