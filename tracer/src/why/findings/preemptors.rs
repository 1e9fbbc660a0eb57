//! Adds up who ran while some work waited for a CPU: by thread, and by name for jobs that come in numbers.

use crate::base::ids::Tid;
use crate::base::top_k::TopK;
use crate::trace::{Comm, Thread};
use crate::why::cause::Cause;
use crate::why::report::Preempted;
use crate::why::walk::Hop;

#[derive(Default)]
pub struct Preemptors {
    threads: TopK<Tid, ()>,
    names: TopK<Comm, ()>,
}

/// Who ran while the hop waited for a CPU.
pub fn preemptor(hop: &Hop) -> Option<Thread> {
    hop.example.as_ref().filter(|_| hop.cause() == Cause::CpuWait)?.why.ran_instead
}

impl Preemptors {
    pub fn add_hop(&mut self, hop: &Hop) {
        if let Some(task) = preemptor(hop) {
            self.threads.add(task.tid, hop.total_ns, ());
            self.names.add(task.comm, hop.total_ns, ());
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (thread, nanoseconds, ()) in other.threads.ranked() {
            self.threads.add(*thread, nanoseconds, ());
        }
        for (name, nanoseconds, ()) in other.names.ranked() {
            self.names.add(*name, nanoseconds, ());
        }
    }

    /// What is known of the task that ran instead of this hop's thread, in waits of `total_ns`. None where
    /// they were only sampled.
    pub fn part_of(&self, hop: &Hop, total_ns: u64) -> Option<Preempted> {
        let task = preemptor(hop)?;
        let (own_ns, all_ns) = (self.threads.weight(&task.tid), self.names.weight(&task.comm));
        (all_ns != 0).then(|| Preempted {
            share: all_ns as f64 / total_ns.max(1) as f64,
            has_namesakes: super::shares::is_shared(own_ns, all_ns),
        })
    }
}
