//! Puts the calling thread ahead of others. That takes a right which the tracer can do without.

#![expect(unsafe_code, reason = "no library at hand sets a scheduling policy")]

use rustix::process::{Resource, getrlimit, setpriority_process};
use rustix::thread::gettid;

const NICENESS: i32 = -10;

/// A larger share of a CPU, also for the threads that it starts.
pub fn raise() {
    let _ = setpriority_process(Some(gettid()), NICENESS);
}

/// The lowest real-time priority, which nothing inherits. Niceness shortens no wait for a time slice
/// to end, and does not count against other cgroups and sessions.
pub fn make_real_time() {
    // Past that limit the kernel would kill the process.
    if getrlimit(Resource::Rttime).current.is_none() {
        let lowest = libc::sched_param { sched_priority: 1 };
        // SAFETY: the call only reads its parameter.
        unsafe {
            libc::sched_setscheduler(0, libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, &lowest)
        };
    }
}
