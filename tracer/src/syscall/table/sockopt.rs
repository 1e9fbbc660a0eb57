//! Socket options.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
