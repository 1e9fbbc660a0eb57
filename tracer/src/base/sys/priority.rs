//! Puts a thread ahead of others. That takes a right which the tracer can do without.

#![expect(unsafe_code, reason = "no library at hand sets a scheduling policy")]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Resource, getrlimit, setpriority_process};
use rustix::thread::gettid;

const NICENESS: i32 = -10;

/// Lets one thread give others the lowest real-time priority for a while. They keep their niceness.
#[derive(Clone, Default)]
pub struct Boost(Arc<Mutex<Boosted>>);

#[derive(Default)]
struct Boosted {
    threads: Vec<Pid>,
    is_on: bool,
}

struct Member<'a>(&'a Boost);

/// A larger share of a CPU, also for the threads that it starts.
pub fn raise() {
    let _ = setpriority_process(Some(gettid()), NICENESS);
}

/// Just above a [`Boost`], and nothing inherits it. Niceness shortens no wait for a time slice to
/// end, and does not count against other cgroups and sessions.
pub fn make_real_time() {
    set_policy(gettid(), libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, 2);
}

fn set_policy(thread: Pid, policy: i32, sched_priority: i32) {
    // Past that limit the kernel would kill the process.
    if getrlimit(Resource::Rttime).current.is_none() {
        let parameter = libc::sched_param { sched_priority };
        // SAFETY: the call only reads its parameter.
        unsafe { libc::sched_setscheduler(thread.as_raw_pid(), policy, &parameter) };
    }
}

impl Boosted {
    fn apply_to(&self, thread: Pid) {
        let policy = if self.is_on { libc::SCHED_FIFO } else { libc::SCHED_OTHER };
        set_policy(thread, policy, self.is_on.into());
    }
}

impl Boost {
    fn lock(&self) -> MutexGuard<'_, Boosted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` with the calling thread among those that are boosted. A thread's id may be a
    /// stranger's once it has ended, so it is kept no longer.
    pub fn include<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut boosted = self.lock();
        boosted.threads.push(gettid());
        // It may have inherited a boost that has ended since.
        boosted.apply_to(gettid());
        drop(boosted);
        let _member = Member(self);
        work()
    }

    pub fn set(&self, is_on: bool) {
        let mut boosted = self.lock();
        if std::mem::replace(&mut boosted.is_on, is_on) != is_on {
            boosted.threads.iter().for_each(|&thread| boosted.apply_to(thread));
        }
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0.lock().threads.retain(|&thread| thread != gettid());
    }
}
