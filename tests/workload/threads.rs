//! Workloads of several threads, processes or CPUs.

use std::thread;

use libc::SYS_close;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tracer_tests::{case, cue};

use crate::{Workload, argument, run, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("hop", hop),
    ("in-child", in_child),
    ("in-threads", in_threads),
    ("move-to", |arguments| move_to(argument(arguments, 0))),
    ("on-cue-in-thread", on_cue_in_thread),
];

/// `in-child WORKLOAD…`: runs the workload in a forked child, and waits for it.
fn in_child(arguments: &[String]) {
    case::wait_for(case::start_child(|| run(arguments)));
}

/// `in-threads COUNT WORKLOAD…`: runs the workload in so many new threads, and waits for them.
fn in_threads(arguments: &[String]) {
    thread::scope(|scope| {
        for _ in 0..argument::<u32>(arguments, 0) {
            scope.spawn(|| run(&arguments[1..]));
        }
    });
}

/// `on-cue-in-thread WORKLOAD…`: as `on-cue`, but all in a second thread.
fn on_cue_in_thread(arguments: &[String]) {
    thread::scope(|scope| {
        scope.spawn(|| {
            cue::ready();
            cue::wait();
            run(arguments);
        });
    });
}

/// `move-to CPU`: runs there alone from now on.
fn move_to(cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).expect("sched_setaffinity");
}

/// `hop COUNT`: closes descriptors 1000, 1001 and so on, moving to the next CPU after every fifth.
fn hop(arguments: &[String]) {
    let allowed = sched_getaffinity(None).expect("sched_getaffinity");
    let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    assert!(cpus.len() > 1, "this workload needs two CPUs");
    for index in 0..argument(arguments, 0) {
        if index % 5 == 0 {
            move_to(cpus[index / 5 % cpus.len()]);
        }
        syscall!(SYS_close, 1000 + index);
    }
}
