//! The smallest workloads, and those that wrap another.

#![expect(unsafe_code, reason = "makes raw syscalls")]

use tracer_tests::cue;

use crate::{Workload, argument};

pub const WORKLOADS: &[Workload] = &[("close", close), ("on-cue", on_cue)];

/// `close FD…`: closes descriptors that are not open, which makes lines that are easy to find.
fn close(arguments: &[String]) {
    for index in 0..arguments.len() {
        // SAFETY: nothing owns the descriptor.
        unsafe { libc::close(argument(arguments, index)) };
    }
}

/// `on-cue WORKLOAD…`: gets ready, and runs the workload when the test releases it.
fn on_cue(arguments: &[String]) {
    cue::ready();
    cue::wait();
    crate::run(arguments);
}
