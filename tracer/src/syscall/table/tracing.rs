//! `ptrace`, `bpf` and `perf_event_open`.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {};
