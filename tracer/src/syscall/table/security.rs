//! seccomp, Landlock, keys and security modules.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
