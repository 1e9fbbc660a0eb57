//! Signals' dispositions, what can be set between `fork` and `exec`, and how the tracer dies.

#![expect(unsafe_code, reason = "code that runs after fork, and signal dispositions")]

use std::ffi::CString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null;

use nix::sys::signal::SigSet;
use nix::unistd::{Gid, Uid};

#[derive(Clone, Debug)]
pub struct Credentials {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

/// Has the command start with exactly these `NAME=VALUE`s. `Command::env` would sort them.
pub fn set_environment(command: &mut Command, variables: Vec<CString>) {
    unsafe extern "C" {
        static mut environ: *const usize;
    }
    let mut addresses = Vec::from_iter(variables.iter().map(|it| it.as_ptr().expose_provenance()));
    addresses.push(0);
    let replace = move || {
        let _kept = &variables;
        // SAFETY: the child has one thread, and the closure owns the strings and their list, which
        // ends with a null pointer, until the exec.
        unsafe { environ = addresses.as_ptr() };
        Ok(())
    };
    // SAFETY: the closure makes no call at all.
    unsafe { command.pre_exec(replace) };
}

/// Keeps the signals that a terminal or a shell sends to the tracer's whole job from the command.
/// In the foreground it must stay in that job, or it could not use the terminal as a pager does.
pub fn shield(command: &mut Command) {
    let foreground = File::open("/dev/tty").ok().and_then(|it| rustix::termios::tcgetpgrp(it).ok());
    if foreground != Some(rustix::process::getpgrp()) {
        command.process_group(0);
        return;
    }
    let ignore = || {
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
            set_ignored(signal, true);
        }
        Ok(())
    };
    // SAFETY: the closure makes only a call that is safe after a fork.
    unsafe { command.pre_exec(ignore) };
}

/// The kernel's `struct sigaction`, whose first word is the handler. The C library's functions would
/// hide the two signals that it uses itself.
type Action = [usize; 4];
const SIGSET_BYTES: usize = 8;

pub fn is_ignored(signal: i32) -> bool {
    let mut action = Action::default();
    // SAFETY: the call writes at most one action.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal,
            null::<Action>(),
            &raw mut action,
            SIGSET_BYTES,
        )
    };
    action[0] == libc::SIG_IGN
}

/// Or else gives the signal its default action. It is safe after a fork.
pub fn set_ignored(signal: i32, is_ignored: bool) {
    let action: Action = [if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
    // SAFETY: the call reads one action, which runs no code.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal,
            &raw const action,
            null::<Action>(),
            SIGSET_BYTES,
        )
    };
}

/// Adds to the thread's mask with `SIG_BLOCK`, or replaces it with `SIG_SETMASK`. Returns the old one.
pub(super) fn change_mask(how: i32, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: the call reads one set and writes one.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const mask, &raw mut old, SIGSET_BYTES)
    };
    old
}

/// Ends the tracer with a signal, without a core dump. Returns if that signal is not fatal.
pub fn die_of(signal: i32) {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let _ = SigSet::empty().thread_set_mask();
    // SAFETY: the action is the default one, so the signal runs no code of ours.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
