//! `fcntl` and file locks.

use libc::*;
use linux_raw_sys::general::{
    DN_CREATE, DN_MULTISHOT, F_GET_RW_HINT, F_GETOWN_EX, F_GETSIG, F_SET_RW_HINT, F_SETOWN_EX,
    F_SETSIG,
};
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![flags, locks, owner, leases, pipes_and_seals, hints, flock];

fn flags() {
    let fd = file("data", b"");
    expect!(call!(SYS_fcntl, fd, F_GETFD), "fcntl({fd}, F_GETFD) = 0x1 (flags FD_CLOEXEC)");
    row!(SYS_fcntl, fd, F_SETFD, 0 => "fcntl({fd}, F_SETFD, 0)").ok();
    row!(SYS_fcntl, fd, F_GETFD => "fcntl({fd}, F_GETFD)").ok();
    row!(SYS_fcntl, fd, F_SETFL, O_NONBLOCK => "fcntl({fd}, F_SETFL, O_RDONLY|O_NONBLOCK)").ok();
    expect!(
        call!(SYS_fcntl, fd, F_GETFL),
        "fcntl({fd}, F_GETFL) = {} (flags O_RDWR|O_NONBLOCK|O_LARGEFILE)",
        if IS_ARM64 { "0x20802" } else { "0x8802" }
    );
    row!(SYS_fcntl, -1, F_GETFL => "fcntl(-1, F_GETFL)");
    row!(SYS_fcntl, fd, F_DUPFD, 10 => "fcntl({fd}, F_DUPFD, 10)").ok();
    row!(SYS_fcntl, fd, F_DUPFD_CLOEXEC, -1 => "fcntl({fd}, F_DUPFD_CLOEXEC, -1)");
    row!(SYS_fcntl, fd, 1027, 10 => "fcntl({fd}, F_DUPFD_QUERY, 10)");
    row!(SYS_fcntl, fd, 99, 16 => "fcntl({fd}, 0x63 /* F_??? */, 0x10)");
}

fn locks() {
    let (fd, other) = (file("data", b""), file("data", b""));
    let lock =
        || place(flock { l_type: F_WRLCK as i16, l_whence: 0, l_start: 1, l_len: 2, l_pid: 0 });
    let (range, pid) =
        ("l_type=F_WRLCK, l_whence=SEEK_SET, l_start=1, l_len=2", std::process::id());
    row!(SYS_fcntl, fd, F_SETLK, lock() => "fcntl({fd}, F_SETLK, {{{range}}})").ok();
    row!(SYS_fcntl, fd, F_SETLKW, lock() => "fcntl({fd}, F_SETLKW, {{{range}}})").ok();
    row!(SYS_fcntl, other, F_OFD_SETLK, lock() => "fcntl({other}, F_OFD_SETLK, {{{range}}})");
    row!(SYS_fcntl, other, F_OFD_GETLK, lock() => "fcntl({other}, F_OFD_GETLK, {{{range}, l_pid={pid}}})").ok();
    row!(SYS_fcntl, fd, F_GETLK, lock()
        => "fcntl({fd}, F_GETLK, {{l_type=F_UNLCK, l_whence=SEEK_SET, l_start=1, l_len=2, l_pid=0}})")
    .ok();
}

fn owner() {
    let (fd, pid, owner) = (file("data", b""), std::process::id(), zeroed::<[i32; 2]>());
    row!(SYS_fcntl, fd, F_SETOWN, pid => "fcntl({fd}, F_SETOWN, {pid})").ok();
    row!(SYS_fcntl, fd, F_GETOWN => "fcntl({fd}, F_GETOWN)").ok();
    row!(SYS_fcntl, fd, F_GETOWN_EX, owner => "fcntl({fd}, F_GETOWN_EX, {{type=F_OWNER_PID, pid={pid}}})").ok();
    row!(SYS_fcntl, fd, F_SETOWN_EX, place([0, pid]) => "fcntl({fd}, F_SETOWN_EX, {{type=F_OWNER_TID, pid={pid}}})")
        .ok();
    row!(SYS_fcntl, fd, F_SETSIG, SIGUSR1 => "fcntl({fd}, F_SETSIG, SIGUSR1)").ok();
    expect!(call!(SYS_fcntl, fd, F_GETSIG), "fcntl({fd}, F_GETSIG) = 10 (SIGUSR1)");
}

fn leases() {
    let fd = file("data", b"");
    expect!(call!(SYS_fcntl, fd, F_GETLEASE), "fcntl({fd}, F_GETLEASE) = 0x2 (F_UNLCK)");
    row!(SYS_fcntl, fd, F_SETLEASE, F_WRLCK => "fcntl({fd}, F_SETLEASE, F_WRLCK)");
    row!(SYS_fcntl, fd, F_NOTIFY, DN_CREATE | DN_MULTISHOT => "fcntl({fd}, F_NOTIFY, DN_CREATE|DN_MULTISHOT)");
    row!(SYS_fcntl, -1, 1040, place([0_u16, 0, 1, 0]) => "fcntl(-1, F_SETDELEG, {{d_flags=0, d_type=F_WRLCK, __pad=0}})");
}

fn pipes_and_seals() {
    let (pipe, _) = new_pipe();
    row!(SYS_fcntl, pipe, F_SETPIPE_SZ, 8192 => "fcntl({pipe}, F_SETPIPE_SZ, 8192)").ok();
    row!(SYS_fcntl, pipe, F_GETPIPE_SZ => "fcntl({pipe}, F_GETPIPE_SZ)").ok();
    let fd = row!(SYS_memfd_create, c"m", MFD_ALLOW_SEALING => r#"memfd_create("m", MFD_ALLOW_SEALING)"#).fd();
    row!(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW
        => "fcntl({fd}, F_ADD_SEALS, F_SEAL_SHRINK|F_SEAL_GROW)")
    .ok();
    expect!(
        call!(SYS_fcntl, fd, F_GET_SEALS),
        "fcntl({fd}, F_GET_SEALS) = 0x6 (seals F_SEAL_SHRINK|F_SEAL_GROW)"
    );
}

fn hints() {
    let fd = file("data", b"");
    row!(SYS_fcntl, fd, F_SET_RW_HINT, place(2_u64) => "fcntl({fd}, F_SET_RW_HINT, [RWH_WRITE_LIFE_SHORT])").ok();
    row!(SYS_fcntl, fd, F_GET_RW_HINT, place(0_u64) => "fcntl({fd}, F_GET_RW_HINT, [RWH_WRITE_LIFE_SHORT])").ok();
}

fn flock() {
    let (fd, other) = (file("data", b""), file("data", b""));
    row!(SYS_flock, fd, LOCK_EX => "flock({fd}, LOCK_EX)").ok();
    row!(SYS_flock, other, LOCK_SH | LOCK_NB => "flock({other}, LOCK_SH|LOCK_NB)");
}
