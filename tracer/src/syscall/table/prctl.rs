//! `prctl` and `arch_prctl`.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
