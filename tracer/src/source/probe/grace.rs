//! Waits out the grace period that the last user of a tracepoint has left behind.
//!
//! After any tracepoint has lost its last probe, the next one to get a first probe waits for a grace period
//! of RCU, which can take 50 ms (`tp_rcu_cond_sync` in kernel/tracepoint.c). An empty program takes that
//! wait on itself, while ours are being verified.

use std::os::fd::{AsFd, OwnedFd};

use crate::base::sys::bpf;

/// Every kernel has it, and it is hardly ever reached.
const TRACEPOINT: &std::ffi::CStr = c"sched_kthread_stop";

/// The link must outlast all attaching, or it would leave a grace period of its own. If the kernel refuses
/// the program it will refuse the others too, which say why.
pub fn wait() -> Option<OwnedFd> {
    bpf::attach_raw(bpf::load_empty().ok()?.as_fd(), TRACEPOINT).ok()
}
