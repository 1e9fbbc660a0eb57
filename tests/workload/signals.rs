//! Workloads that take signals.

#![expect(unsafe_code, reason = "installs handlers, and faults on purpose")]

use std::{mem, process, ptr};

use libc::*;

use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] =
    &[("fault", fault), ("handle", handle), ("libc-sleep", libc_sleep), ("raise", raise)];

/// `handle SIGNAL [restart]`: installs a handler that prints `handled`.
fn handle(arguments: &[String]) {
    extern "C" fn handler(_: c_int) {
        syscall!(SYS_write, 1, b"handled\n", 8);
    }
    let flags = if arguments.len() > 1 { SA_RESTART } else { 0 };
    set_action(argument(arguments, 0), handler as *const () as usize, flags);
}

/// `raise SIGNAL`: sends the signal to its own process with `kill`.
fn raise(arguments: &[String]) {
    syscall!(SYS_kill, process::id(), argument::<i32>(arguments, 0));
}

/// `fault`: dies of a write to address 8, without a core dump.
fn fault(_: &[String]) {
    syscall!(SYS_prctl, PR_SET_DUMPABLE, 0);
    set_action(SIGSEGV, SIG_DFL, 0);
    // SAFETY: the page is never mapped, so the process ends here.
    unsafe { ptr::without_provenance_mut::<u8>(8).write_volatile(1) };
}

/// `libc-sleep SECONDS`: the C library's `sleep`, which passes one pointer for both the request and
/// the remainder. Prints the seconds that were left.
fn libc_sleep(arguments: &[String]) {
    // SAFETY: the call takes no pointer.
    let left = unsafe { sleep(argument(arguments, 0)) };
    println!("left {left}");
}

fn set_action(signal: c_int, handler: usize, flags: c_int) {
    // SAFETY: zeroes are a valid action, and the handlers here are async-signal-safe.
    let result = unsafe {
        let action = sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        sigaction(signal, &action, ptr::null_mut())
    };
    assert_eq!(result, 0);
}
