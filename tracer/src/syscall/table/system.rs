//! The machine as a whole: its name, modules, log and randomness.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
