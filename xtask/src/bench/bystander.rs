//! What a process pays while another one is traced.

#![expect(unsafe_code, reason = "bpf(2) takes pointers")]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use anyhow::{Context, Result};

use super::{
    calls::{UNIT, untraced},
    redis::has_settled,
    scenario::{Goal, Outcome, Scenario, TRACER, UNTRACED},
    tools::{self, Target},
    trial::Trial,
};

pub const EMPTY: &str = "two empty programs";
const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const RAW_TRACEPOINT: u64 = 17;
/// `r0 = 0`, `exit`.
const RETURN_AT_ONCE: [u64; 2] = [0xb7, 0x95];

pub const COST: Scenario = Scenario {
    name: "bystander",
    description: "A loop of 1,000,000 `getppid` that is not traced, while a sleeping process is.",
    figure: UNIT,
    contenders: &[(UNTRACED, untraced), (TRACER, beside_tracer), (EMPTY, beside_empty_programs)],
    goals: &[Goal::AtMost(1.2, EMPTY)],
};

fn beside_tracer(trial: &Trial) -> Result<Outcome> {
    let sleeper = trial.start(&["sleep", "600"])?;
    let mut tracer = trial.start(&tools::tracer("", Target::Process(sleeper.id())))?;
    let id = tracer.id();
    tracer.wait_until(|| has_settled(id))?;
    let outcome = untraced(trial);
    tracer.interrupt().and(outcome)
}

pub fn beside_empty_programs(trial: &Trial) -> Result<Outcome> {
    let _links = (attach_empty(c"sys_enter")?, attach_empty(c"sys_exit")?);
    untraced(trial)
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
