//! Handlers, and signals that arrive while a case is blocked.

#![expect(unsafe_code, reason = "installs handlers and sends signals")]

use std::time::Duration;
use std::{fs, mem, process, ptr, thread};

use super::start_child;

/// Installs a handler that does nothing, and after which calls are not restarted.
pub fn catch(signal: i32) {
    extern "C" fn handler(_: i32) {}
    // SAFETY: zeroes are a valid action, and the handler is async-signal-safe.
    let result = unsafe {
        let action =
            libc::sigaction { sa_sigaction: handler as *const () as usize, ..mem::zeroed() };
        libc::sigaction(signal, &action, ptr::null_mut())
    };
    assert_eq!(result, 0);
}

/// Starts a child that waits until this process is in the call `number`, and then sends it
/// `signal`. Gives the child's pid.
pub fn signal_in(number: i64, signal: i32) -> i32 {
    let parent = process::id();
    start_child(|| {
        let (path, prefix) = (format!("/proc/{parent}/syscall"), format!("{number} "));
        while !fs::read_to_string(&path).expect("the parent's call").starts_with(&prefix) {
            thread::sleep(Duration::from_millis(1));
        }
        // SAFETY: the call takes no pointer.
        unsafe { libc::kill(parent as i32, signal) };
    })
}
