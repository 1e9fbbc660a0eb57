//! The calls about processes that only 32-bit programs have, made with `int 0x80`.

#![expect(unsafe_code, reason = "makes 32-bit calls, on memory that they can address")]

use std::arch::asm;
use std::{process, ptr};

use libc::*;
use syscalls::x86::Sysno;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![users, groups, limit, mapping, times, thread_area, waitpid];

/// Makes a call behind a marked `getpid`, and states its line from its result.
#[track_caller]
fn row32(call: Sysno, given: &[u32], line: impl FnOnce(i32) -> String) {
    let mut args = [0; 6];
    args[..given.len()].copy_from_slice(given);
    let (pid, mut result) = (call!(SYS_getpid), call.id());
    // SAFETY: the case answers for its own call, and the two reserved registers are restored.
    unsafe {
        asm!(
            "push rbx", "push rbp", "mov ebx, r8d", "mov ebp, r9d", "int 0x80", "pop rbp", "pop rbx",
            inout("eax") result, inout("r8") args[0] => _, in("ecx") args[1], in("edx") args[2], in("esi") args[3],
            in("edi") args[4], inout("r9") args[5] => _, out("r10") _, out("r11") _,
        );
    }
    pid.expect(&format!("getpid() = {pid}\n{}", line(result)));
}

/// The address of a copy of `words` in the first 4 GiB.
fn low(words: &[u32]) -> u32 {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT;
    // SAFETY: the mapping is new, and larger than the words.
    unsafe {
        let page = mmap(ptr::null_mut(), 4096, PROT_READ | PROT_WRITE, flags, -1, 0);
        assert_ne!(page, MAP_FAILED);
        ptr::copy_nonoverlapping(words.as_ptr(), page.cast(), words.len());
        page.expose_provenance() as u32
    }
}

fn word(address: u32, index: usize) -> u32 {
    // SAFETY: the address is from `low`.
    unsafe { ptr::with_exposed_provenance::<u32>(address as usize).add(index).read_volatile() }
}

const UNCHANGED: u32 = u32::MAX;

fn users() {
    let ids = low(&[0; 3]);
    row32(Sysno::setuid32, &[0], |_| "setuid32(0) = 0".into());
    row32(Sysno::setfsuid32, &[0], |_| "setfsuid32(0) = 0".into());
    row32(Sysno::setreuid32, &[70_000, UNCHANGED], |_| "setreuid32(70000, -1) = 0".into());
    row32(Sysno::setresuid32, &[UNCHANGED, 0, 3], |_| "setresuid32(-1, 0, 3) = 0".into());
    row32(Sysno::getresuid32, &[ids, ids + 4, ids + 8], |_| {
        "getresuid32([70000], [0], [3]) = 0".into()
    });
    row32(Sysno::getuid32, &[], |_| "getuid32() = 70000".into());
    row32(Sysno::geteuid32, &[], |_| "geteuid32() = 0".into());
}

fn groups() {
    let ids = low(&[5, 70_000]);
    row32(Sysno::setgroups32, &[2, ids], |_| "setgroups32(2, [5, 70000]) = 0".into());
    row32(Sysno::getgroups32, &[2, ids], |_| "getgroups32(2, [5, 70000]) = 2".into());
    row32(Sysno::setgroups, &[2, low(&[7 | 8 << 16])], |_| "setgroups(2, [7, 8]) = 0".into());
    row32(Sysno::setgid32, &[1], |_| "setgid32(1) = 0".into());
    row32(Sysno::setfsgid32, &[2], |_| "setfsgid32(2) = 1".into());
    row32(Sysno::setregid32, &[70_000, UNCHANGED], |_| "setregid32(70000, -1) = 0".into());
    row32(Sysno::setresgid32, &[UNCHANGED, 2, 3], |_| "setresgid32(-1, 2, 3) = 0".into());
    row32(Sysno::getresgid32, &[ids, ids + 4, ids + 8], |_| {
        "getresgid32([70000], [2], [3]) = 0".into()
    });
    row32(Sysno::getgid32, &[], |_| "getgid32() = 70000".into());
    row32(Sysno::getegid32, &[], |_| "getegid32() = 2".into());
}

fn limit() {
    let (limit, shown) =
        (low(&[2048, u32::MAX]), "RLIMIT_RSS, {rlim_cur=2*1024, rlim_max=RLIM_INFINITY}");
    row32(Sysno::setrlimit, &[RLIMIT_RSS, limit], |_| format!("setrlimit({shown}) = 0"));
    row32(Sysno::ugetrlimit, &[RLIMIT_RSS, limit], |_| format!("ugetrlimit({shown}) = 0"));
}

fn mapping() {
    let fd = file("data", b"") as u32;
    row32(Sysno::mmap2, &[0, 4096, 1, 2, fd, 3], |at| {
        format!("mmap2(NULL, 4096, PROT_READ, MAP_PRIVATE, {fd}, 0x3000) = {at:#x}")
    });
}

fn times() {
    let (time, futex) = (low(&[0, 0, 1000, 0]), low(&[0]));
    let shown = || format!("{{tv_sec={}, tv_nsec={}}}", word(time, 0), word(time, 2));
    row32(Sysno::clock_nanosleep_time64, &[1, 0, time, 0], |_| {
        format!("clock_nanosleep_time64(CLOCK_MONOTONIC, 0, {}, NULL) = 0", shown())
    });
    row32(Sysno::futex_time64, &[futex, 0, 0, time], |_| {
        format!(
            "futex_time64({futex:#x}, FUTEX_WAIT, 0, {}) = -1 {}",
            shown(),
            error_text(ETIMEDOUT)
        )
    });
    row32(Sysno::clock_gettime64, &[0, time], |_| {
        format!("clock_gettime64(CLOCK_REALTIME, {}) = 0", shown())
    });
    row32(Sysno::clock_getres_time64, &[0, time], |_| {
        format!("clock_getres_time64(CLOCK_REALTIME, {}) = 0", shown())
    });
}

fn thread_area() {
    let segment = low(&[UNCHANGED, 0x1000, 0xfffff, 0x51]);
    let rest = "base_addr=0x001000, limit=0x0fffff, seg_32bit=1, contents=0, read_exec_only=0, limit_in_pages=1, \
                seg_not_present=0, useable=1";
    row32(Sysno::set_thread_area, &[segment], |_| {
        format!("set_thread_area({{entry_number=-1, {rest}}}) = 0 (entry_number=12)")
    });
    row32(Sysno::get_thread_area, &[segment], |_| {
        format!("get_thread_area({{entry_number=12, {rest}}}) = 0")
    });
}

fn waitpid() {
    let child = start_child(|| process::exit(3));
    row32(Sysno::waitpid, &[UNCHANGED, low(&[0]), 0], |_| {
        format!("waitpid(-1, [{{WIFEXITED(s) && WEXITSTATUS(s) == 3}}], 0) = {child}")
    });
}
