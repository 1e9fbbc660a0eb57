//! What any tool in eBPF costs at the least: the kernel's way to programs that do nothing.

#![expect(unsafe_code, reason = "bpf(2) takes pointers")]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use anyhow::{Context, Result};

pub const FLOOR: &str = "two empty programs";
pub const ON_CALLS: &[&CStr] = &[c"sys_enter", c"sys_exit"];

const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const RAW_TRACEPOINT: u64 = 17;
/// `r0 = 0`, `exit`.
const RETURN_AT_ONCE: [u64; 2] = [0xb7, 0x95];

/// They stay attached for as long as the links live.
pub fn attach(tracepoints: &[&CStr]) -> Result<Vec<OwnedFd>> {
    tracepoints.iter().map(|tracepoint| attach_empty(tracepoint)).collect()
}

fn attach_empty(tracepoint: &CStr) -> Result<OwnedFd> {
    let (code, licence) = (RETURN_AT_ONCE, c"Dual MIT/GPL");
    let kind_and_count = RAW_TRACEPOINT | (code.len() as u64) << 32;
    // SAFETY: the fields are prog_type, insn_cnt, insns and license.
    let program = unsafe {
        bpf(PROG_LOAD, &[kind_and_count, code.as_ptr() as u64, licence.as_ptr() as u64])
    }?;
    // SAFETY: the fields are name and prog_fd.
    unsafe { bpf(RAW_TRACEPOINT_OPEN, &[tracepoint.as_ptr() as u64, program.as_raw_fd() as u64]) }
}

/// # Safety
/// The command must give a new descriptor, and only read what the pointers in `attr` point to.
unsafe fn bpf(command: i32, attr: &[u64]) -> Result<OwnedFd> {
    // SAFETY: the caller's promise.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attr.as_ptr(), size_of_val(attr)) } {
        -1 => Err(io::Error::last_os_error()).context("cannot attach an empty program"),
        // SAFETY: likewise.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
    }
}
