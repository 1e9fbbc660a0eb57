//! Says why the kernel refused an event, and what to try.

use std::io;

use perf_event_open_sys::bindings as abi;

use super::Request;
use crate::format::perf::{AttrFlags, OpenError};

const MAX_RATE: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

pub fn explain(request: &Request, error: &io::Error) -> anyhow::Error {
    let reason = reason(request, error.raw_os_error().unwrap_or(0));
    let reason = reason.unwrap_or_else(|| {
        format!("the kernel refused it ({error}): try it with fewer terms, or try cpu-clock")
    });
    anyhow::anyhow!("--event {}: {reason}", request.text)
}

fn reason(request: &Request, errno: i32) -> Option<String> {
    let attr = &request.attr;
    let is_hardware =
        matches!(attr.kind, abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE | abi::PERF_TYPE_RAW);
    let is_breakpoint = attr.kind == abi::PERF_TYPE_BREAKPOINT;
    let is_precise = attr.flags.intersects(AttrFlags::PRECISE_IP_1 | AttrFlags::PRECISE_IP_2);
    let max_rate = std::fs::read_to_string(MAX_RATE).ok().and_then(|it| it.trim().parse().ok());
    let text = match errno {
        libc::EACCES | libc::EPERM => return Some(OpenError::NoPrivilege.to_string()),
        libc::EMFILE | libc::ENFILE => {
            "too many open files: it needs one for each CPU, and a tracepoint, a breakpoint or a \
             hardware trace one for each thread on each CPU; raise `ulimit -n`"
        }
        libc::EINVAL
            if attr.flags.contains(AttrFlags::FREQ)
                && let Some(max) = max_rate.filter(|&max: &u64| attr.sample_period > max) =>
        {
            return Some(format!(
                "the kernel allows at most freq={max}: ask for less, or raise \
                 kernel.perf_event_max_sample_rate"
            ));
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO if is_hardware => {
            "this machine has no hardware counter for it. Most virtual machines are given no PMU at \
             all: try cpu-clock, which needs none (and has no branch stacks)"
        }
        libc::EOPNOTSUPP | libc::EINVAL if request.branches.is_some() && !is_hardware => {
            "only an event of the CPU's own PMU has branch stacks: try cycles/branch=any/, or leave \
             out branch="
        }
        libc::EOPNOTSUPP | libc::EINVAL if request.branches.is_some() => {
            "this CPU records no branch stacks for it (they need LBR, BRS or BRBE, which virtual \
             machines rarely have): leave out branch="
        }
        libc::EOPNOTSUPP | libc::EINVAL if is_precise => {
            "this PMU cannot be that precise: give fewer p modifiers"
        }
        libc::ENOSPC if is_breakpoint => {
            "the CPU's debug registers, often four, are all in use: give fewer breakpoints"
        }
        libc::EINVAL | libc::EOPNOTSUPP if is_breakpoint => {
            "the CPU has no such breakpoint: len is 1, 2, 4 or 8, the address is a multiple of it, \
             and x86 watches w, rw or x but not r alone"
        }
        libc::EBUSY => "another session has this PMU to itself: try again when that has ended",
        libc::EINVAL | libc::EOPNOTSUPP if request.pmu.is_some() || is_hardware => {
            "its PMU refuses these terms, or can count but not take samples: check the terms with \
             `perf stat -e`, or try cpu-clock"
        }
        _ => return None,
    };
    Some(text.to_owned())
}
