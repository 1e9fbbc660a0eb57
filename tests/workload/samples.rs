//! Workloads that give perf events something to sample.

#![expect(unsafe_code, reason = "writes to memory that it mapped")]

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::*;
use rustix::time::{ClockId, clock_gettime};

use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("burn", burn),
    ("poke", poke),
    ("poked-address", |_| println!("{:p}", &POKED)),
    ("touch", touch),
];

static POKED: AtomicU64 = AtomicU64::new(0);

/// `burn MILLISECONDS`: computes for that much of its own CPU time.
#[inline(never)]
fn burn(arguments: &[String]) {
    let used = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec * 1000 + time.tv_nsec / 1_000_000
    };
    let end = used() + argument::<i64>(arguments, 0);
    while used() < end {
        (0..100_000u64).for_each(|round| _ = black_box(round));
    }
}

/// `poke COUNT`: writes so many times to the word that `poked-address` prints.
fn poke(arguments: &[String]) {
    (0..argument(arguments, 0)).for_each(|value| POKED.store(value, Ordering::Relaxed));
}

/// `touch PAGES`: faults in so many new pages, in order, and prints the first one's address.
fn touch(arguments: &[String]) {
    let page = rustix::param::page_size();
    let len = argument::<usize>(arguments, 0) * page;
    let rights = PROT_READ | PROT_WRITE;
    let start = syscall!(SYS_mmap, 0, len, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    syscall!(SYS_madvise, start, len, MADV_NOHUGEPAGE);
    for offset in (0..len).step_by(page) {
        // SAFETY: the byte is in the new mapping, which nothing else uses.
        unsafe { (start as *mut u8).add(offset).write_volatile(1) };
    }
    println!("{start:#x}");
}
