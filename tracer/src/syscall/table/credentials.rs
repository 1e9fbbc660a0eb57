//! Users, groups and capabilities.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
