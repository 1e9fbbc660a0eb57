//! A file's owner, mode, times and extended attributes.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
