//! Programs that the kernel holds up, each in a way of its own.

#![expect(unsafe_code, reason = "maps memory, and forks")]

use std::thread::{self, sleep};
use std::time::Duration;

use libc::*;

use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("close-all", close_all),
    ("fork-large", fork_large),
    ("fragment-and-compact", fragment_and_compact),
    ("grace-periods", grace_periods),
    ("grow-descriptors", grow_descriptors),
    ("map-beside-large-mappings", map_beside_large_mappings),
    ("stat-files", stat_files),
    ("swap-in", swap_in),
];

const MIB: usize = 1 << 20;

fn map(len: usize) -> &'static mut [u8] {
    let (rights, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and stays until `unmap` takes it.
    let pages = unsafe {
        let start = mmap(std::ptr::null_mut(), len, rights, flags, -1, 0);
        assert_ne!(start, MAP_FAILED);
        std::slice::from_raw_parts_mut(start.cast(), len)
    };
    advise(pages, MADV_NOHUGEPAGE);
    pages
}

fn unmap(pages: &'static mut [u8]) {
    // SAFETY: this was the only reference to them.
    assert_eq!(unsafe { munmap(pages.as_mut_ptr().cast(), pages.len()) }, 0);
}

fn advise(pages: &mut [u8], advice: i32) {
    // SAFETY: any bytes may be in them afterwards.
    unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), advice) };
}

fn touch(pages: &mut [u8]) {
    pages.iter_mut().step_by(4096).for_each(|byte| *std::hint::black_box(byte) = 1);
}

fn close_all(arguments: &[String]) {
    (1000..argument::<u64>(arguments, 0))
        .for_each(|descriptor| _ = syscall!(SYS_close, descriptor));
}

/// `COUNT PATH…`: takes the paths in turn.
fn stat_files(arguments: &[String]) {
    for path in arguments[1..].iter().cycle().take(argument(arguments, 0)) {
        std::fs::metadata(path).unwrap();
    }
}

/// The table grows at once in a process without threads.
fn grow_descriptors(arguments: &[String]) {
    // One grace period may be too short to matter, and a table never shrinks. But a copy of one is
    // only as large as its open descriptors need.
    for _ in 0..20 {
        assert_eq!(syscall!(SYS_unshare, CLONE_FILES), 0);
        if argument(arguments, 0) {
            thread::spawn(|| sleep(Duration::MAX));
        }
        for least in [64, 128, 256, 512] {
            syscall!(SYS_close, syscall!(SYS_fcntl, 0, F_DUPFD, least));
        }
    }
}

fn grace_periods(_: &[String]) {
    const MEMBARRIER_CMD_GLOBAL: i32 = 1;
    (0..20).for_each(|_| assert_eq!(syscall!(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0), 0));
}

/// `MEBIBYTES`: it is ready once it has them, and forks on cue.
fn fork_large(arguments: &[String]) {
    touch(map(argument::<usize>(arguments, 0) * MIB));
    tracer_tests::cue::ready();
    tracer_tests::cue::wait();
    for _ in 0..5 {
        // SAFETY: the child only waits to be killed.
        unsafe {
            if fork() == 0 {
                pause();
            }
        }
    }
}

fn map_beside_large_mappings(_: &[String]) {
    let mapper = thread::Builder::new().name("mapper".into());
    let large = || loop {
        let pages = map(512 * MIB);
        touch(pages);
        for rights in [PROT_READ, PROT_READ | PROT_WRITE].repeat(100) {
            // SAFETY: nothing uses the pages meanwhile.
            unsafe { mprotect(pages.as_mut_ptr().cast(), pages.len(), rights) };
        }
        unmap(pages);
    };
    mapper.spawn(large).unwrap();
    loop {
        unmap(map(4096));
        sleep(Duration::from_millis(1));
    }
}

fn swap_in(_: &[String]) {
    let pages = map(32 * MIB);
    touch(pages);
    advise(pages, MADV_PAGEOUT);
    tracer_tests::cue::ready();
    tracer_tests::cue::wait();
    touch(pages);
}

fn fragment_and_compact(_: &[String]) {
    let pages = map(128 * MIB);
    touch(pages);
    pages.chunks_mut(32 << 10).step_by(2).for_each(|part| advise(part, MADV_DONTNEED));
    tracer_tests::cue::ready();
    tracer_tests::cue::wait();
    std::fs::write("/proc/sys/vm/compact_memory", "1").unwrap();
}
