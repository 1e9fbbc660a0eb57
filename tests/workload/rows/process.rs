//! Creating, replacing, ending, identifying and waiting for processes.

#![expect(unsafe_code, reason = "traces a child, and a child of `vfork` must not touch the stack")]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::{env, process, thread};

use libc::*;
use tracer_tests::case::*;

use super::limits::{cpu_times, ticks};

pub const CASES: &[Case] = cases![
    exec,
    exec_in_full: "-v",
    exits,
    #[cfg(target_arch = "x86_64")]
    forks,
    clone,
    with_numbers: "-X verbose",
    clone3,
    wait4,
    traced_child,
    waitid,
    identity,
    personality,
    pidfds,
    kcmp,
    namespaces,
    list_namespaces,
    fchroot,
];

fn strings(strings: &[&str]) -> Placed<u64> {
    let pointers: Vec<_> =
        strings.iter().map(|text| place_str(text).address()).chain([0]).collect();
    place_slice(&pointers)
}

fn exec() {
    let program = env::current_exe().unwrap();
    let (path, shown) =
        (place_str(program.as_os_str().as_bytes()), quoted(program.as_os_str().as_bytes()));
    let (argv, envp) = (strings(&["x", "row-families"]), strings(&["A=1", "B=2"]));
    let rest = format!(r#"["x", "row-families"], {envp} /* 2 vars */"#);
    row!(SYS_execve, c"missing", argv, envp => r#"execve("missing", {rest})"#);
    row!(SYS_execveat, AT_FDCWD, c"missing", 0, 0, AT_SYMLINK_NOFOLLOW
        => r#"execveat(AT_FDCWD, "missing", NULL, NULL, AT_SYMLINK_NOFOLLOW)"#);
    in_child(|| {
        last_row!(SYS_execve, path, argv, envp => "execve({shown}, {rest}) = 0");
    });
    in_child(|| {
        let file = File::open(&program).unwrap();
        let fd = file.as_raw_fd();
        last_row!(SYS_execveat, fd, place_str(""), argv, envp, AT_EMPTY_PATH => r#"execveat({fd}, "", {rest}, AT_EMPTY_PATH) = 0"#);
    });
}

fn exec_in_full() {
    row!(SYS_execve, c"missing", strings(&[]), strings(&["A=1", "B=2"]) => r#"execve("missing", [], ["A=1", "B=2"])"#);
}

fn exits() {
    in_child(|| {
        last_row!(SYS_exit, 7 => "exit(7) = ?\n+++ exited with 7 +++");
    });
    in_child(|| {
        last_row!(SYS_exit_group, -1 => "exit_group(-1) = ?\n+++ exited with 255 +++");
    });
}

/// Ends the child of a call that forks, and lets the parent go on once it has.
fn in_parent(result: Returned) -> Returned {
    if result.value == 0 {
        process::exit(0);
    }
    wait_for(result.fd());
    result
}

#[cfg(target_arch = "x86_64")]
fn forks() {
    let child = in_parent(call!(SYS_fork));
    expect!(child, "fork() = {child}");

    let (pid, mut child) = (call!(SYS_getpid), SYS_vfork);
    // SAFETY: the child exits at once, and writes to no memory.
    unsafe {
        std::arch::asm!(
            "syscall", "test rax, rax", "jnz 2f", "mov eax, {exit}", "syscall", "2:",
            exit = const SYS_exit, inout("rax") child, in("rdi") 0, out("rcx") _, out("r11") _,
        );
    }
    expect!(pid, "getpid() = {pid}\nvfork() = {child}");
}

fn clone() {
    let (parent_tid, child_tid) = (zeroed::<i32>(), zeroed::<i32>());
    let in_order = |child_tid: u64, tls| if IS_ARM64 { (tls, child_tid) } else { (child_tid, tls) };
    let (flags, (fourth, fifth)) =
        (CLONE_PARENT_SETTID | CLONE_CHILD_SETTID, in_order(child_tid.address(), 0));
    let child = in_parent(call!(SYS_clone, flags | SIGCHLD, 0, parent_tid, fourth, fifth));
    expect!(
        child,
        "clone(child_stack=NULL, flags=CLONE_PARENT_SETTID|CLONE_CHILD_SETTID|SIGCHLD, parent_tid=[{child}], \
         child_tidptr={child_tid}) = {child}"
    );
    let child = in_parent(call!(SYS_clone, CLONE_PIDFD, 0, parent_tid));
    expect!(
        child,
        "clone(child_stack=NULL, flags=CLONE_PIDFD, parent_tid=[{}]) = {child}",
        parent_tid.get()
    );
    let (fourth, fifth) = in_order(0, 0x2000);
    row!(SYS_clone, CLONE_THREAD | CLONE_SETTLS, 0x1000, 0, fourth, fifth
        => "clone(child_stack=0x1000, flags=CLONE_THREAD|CLONE_SETTLS, tls=0x2000)");
}

fn with_numbers() {
    let child = sleeper();
    row!(SYS_kill, child, SIGKILL => "kill({child}, 9 /* SIGKILL */)").ok();
    row!(SYS_wait4, child, zeroed::<i32>(), 0, 0 => "wait4({child}, [{{WIFSIGNALED(s) && WTERMSIG(s) == SIGKILL}}], 0, NULL)").ok();
    row!(SYS_clone, CLONE_THREAD | SIGCHLD => "clone(child_stack=NULL, flags=0x10000 /* CLONE_THREAD */|17 /* SIGCHLD */)");
}

fn clone3() {
    let (pidfd, tid) = (zeroed::<i32>(), zeroed::<i32>());
    let flags = (CLONE_PIDFD | CLONE_PARENT_SETTID) as u64;
    let child = in_parent(call!(
        SYS_clone3,
        place([flags, pidfd.address(), 0, tid.address(), 17, 0, 0, 0]),
        64
    ));
    expect!(
        child,
        "clone3({{flags=CLONE_PIDFD|CLONE_PARENT_SETTID, pidfd={pidfd}, parent_tid={tid}, exit_signal=SIGCHLD, \
         stack=NULL, stack_size=0}} => {{pidfd=[{}], parent_tid=[{child}]}}, 64) = {child}",
        pidfd.get()
    );
    let refused =
        place([0x2_0001_0000, 0, 0, 0, 0, 0x1000, 0x2000, 0, place([7, 8]).address(), 2, 0]);
    row!(SYS_clone3, refused, 88
        => "clone3({{flags=CLONE_THREAD|CLONE_INTO_CGROUP, exit_signal=0, stack=0x1000, stack_size=0x2000, \
            set_tid=[7, 8], set_tid_size=2, cgroup=0}}, 88)");
    row!(SYS_clone3, refused, 56 => "clone3({refused}, 56)");
}

fn sleeper() -> i32 {
    start_child(|| {
        loop {
            thread::park()
        }
    })
}

fn wait4() {
    let (status, usage) = (zeroed::<i32>(), zeroed::<rusage>());
    let child = start_child(|| process::exit(3));
    row!(SYS_wait4, -1, status, 0, usage
        => "wait4(-1, [{{WIFEXITED(s) && WEXITSTATUS(s) == 3}}], 0, {{{}, ...}})", cpu_times(usage.get()))
    .ok();
    row!(SYS_wait4, child, status, __WALL, usage => "wait4({child}, {status}, __WALL, {usage})");

    let child = sleeper();
    row!(SYS_wait4, child, status, WNOHANG, 0 => "wait4({child}, {status}, WNOHANG, NULL)").ok();
    for (signal, name, option, option_name, test) in [
        (SIGSTOP, "SIGSTOP", WUNTRACED, "WSTOPPED", "WIFSTOPPED(s) && WSTOPSIG(s) == SIGSTOP"),
        (SIGCONT, "SIGCONT", WCONTINUED, "WCONTINUED", "WIFCONTINUED(s)"),
        (SIGKILL, "SIGKILL", 0, "0", "WIFSIGNALED(s) && WTERMSIG(s) == SIGKILL"),
    ] {
        row!(SYS_kill, child, signal => "kill({child}, {name})").ok();
        row!(SYS_wait4, child, status, option, 0 => "wait4({child}, [{{{test}}}], {option_name}, NULL)").ok();
    }
}

/// The child is kept from strace, so that this process can be its tracer.
fn traced_child() {
    let (status, child) = (zeroed::<i32>(), call!(SYS_clone, CLONE_UNTRACED | SIGCHLD));
    if child.value == 0 {
        loop {
            thread::yield_now();
        }
    }
    expect!(child, "clone(child_stack=NULL, flags=CLONE_UNTRACED|SIGCHLD) = {child}");
    let request = |request: c_uint, data: c_int| {
        // SAFETY: these requests take no pointer.
        assert_eq!(unsafe { ptrace(request, child.fd(), 0_usize, data as usize) }, 0);
    };
    let stopped = "WIFSTOPPED(s) && WSTOPSIG(s) == SIGTRAP";
    request(PTRACE_SEIZE, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
    request(PTRACE_INTERRUPT, 0);
    row!(SYS_wait4, child.fd(), status, 0, 0 => "wait4({child}, [{{{stopped}}}|PTRACE_EVENT_STOP<<16], 0, NULL)").ok();
    request(PTRACE_SYSCALL, 0);
    row!(SYS_wait4, child.fd(), status, 0, 0 => "wait4({child}, [{{{stopped} | 0x80}}], 0, NULL)")
        .ok();
}

fn waitid() {
    let (info, usage, child) = (zeroed::<[i64; 16]>(), zeroed::<rusage>(), sleeper());
    row!(SYS_waitid, P_PID, child, info, WEXITED | WNOHANG, 0 => "waitid(P_PID, {child}, {{}}, WNOHANG|WEXITED, NULL)").ok();
    row!(SYS_kill, child, SIGKILL => "kill({child}, SIGKILL)").ok();
    row!(SYS_waitid, P_ALL, 0, info, WEXITED, usage
        => "waitid(P_ALL, 0, {{si_signo=SIGCHLD, si_code=CLD_KILLED, si_pid={child}, si_uid=0, si_status=SIGKILL, \
            si_utime={}, si_stime={}}}, WEXITED, {{{}, ...}})",
            ticks(info.get()[4]), ticks(info.get()[5]), cpu_times(usage.get()))
    .ok();
    row!(SYS_waitid, P_PIDFD, 0, info, WEXITED, usage => "waitid(P_PIDFD, 0, {info}, WEXITED, {usage})");
}

fn identity() {
    row!(SYS_getpid => "getpid()");
    row!(SYS_getppid => "getppid()");
    on_x86! {
        row!(SYS_getpgrp => "getpgrp()");
    }
    row!(SYS_getpgid, 0 => "getpgid(0)").ok();
    row!(SYS_getsid, -1 => "getsid(-1)");
    row!(SYS_setsid => "setsid()").ok();
    row!(SYS_setpgid, 0, -1 => "setpgid(0, -1)");
}

fn personality() {
    let changed = "PER_LINUX32|ADDR_NO_RANDOMIZE";
    expect!(call!(SYS_personality, 0x4_0008), "personality({changed}) = 0 (PER_LINUX)");
    expect!(call!(SYS_personality, u32::MAX), "personality(0xffffffff) = 0x40008 ({changed})");
}

fn pidfds() {
    let pid = process::id();
    let pidfd = row!(SYS_pidfd_open, pid, O_NONBLOCK => "pidfd_open({pid}, PIDFD_NONBLOCK)").fd();
    row!(SYS_pidfd_open, pid, 2 => "pidfd_open({pid}, 0x2 /* PIDFD_??? */)");
    row!(SYS_pidfd_getfd, pidfd, 1, 0 => "pidfd_getfd({pidfd}, 1, 0)").ok();
    row!(SYS_pidfd_getfd, pidfd, 1, 2 => "pidfd_getfd({pidfd}, 1, 0x2)");
}

fn kcmp() {
    let pid = process::id();
    row!(SYS_kcmp, pid, pid, 0, 0, 1 => "kcmp({pid}, {pid}, KCMP_FILE, 0, 1)");
    row!(SYS_kcmp, pid, pid, 1, 0, 1 => "kcmp({pid}, {pid}, KCMP_VM)");
    row!(SYS_kcmp, pid, pid, 7, 0, place([1, 2, 3]) => "kcmp({pid}, {pid}, KCMP_EPOLL_TFD, 0, {{efd=1, tfd=2, toff=3}})");
    row!(SYS_kcmp, pid, pid, 99, 0, 1 => "kcmp({pid}, {pid}, 0x63 /* KCMP_??? */, 0, 0x1)");
}

fn namespaces() {
    row!(SYS_unshare, CLONE_FILES | CLONE_NEWUTS => "unshare(CLONE_FILES|CLONE_NEWUTS)").ok();
    row!(SYS_unshare, 1 => "unshare(0x1 /* CLONE_??? */)");
    let namespace = File::open("/proc/self/ns/uts").unwrap();
    let fd = namespace.as_raw_fd();
    row!(SYS_setns, fd, CLONE_NEWUTS => "setns({fd}, CLONE_NEWUTS)").ok();
    row!(SYS_setns, fd, CLONE_NEWNS | CLONE_NEWNET => "setns({fd}, CLONE_NEWNS|CLONE_NEWNET)");
}

fn fchroot() {
    const FCHROOT: i64 = 472;
    let directory = File::open(".").unwrap();
    let fd = directory.as_raw_fd();
    for (flags, shown) in [(1, "0x1"), (0, "0")] {
        // The call is newer than strace 7.2.
        if is_oracle() {
            row!(FCHROOT, fd, flags => "syscall_0x1d8({fd:#x}, {shown}, 0, 0, 0, 0)");
        } else {
            row!(FCHROOT, fd, flags => "fchroot({fd}, {shown})");
        }
    }
}

fn list_namespaces() {
    const LISTNS: i64 = 470;
    // It owns nothing but the new namespace.
    new_namespaces(CLONE_NEWUSER | CLONE_NEWUTS);
    let (request, ids) = (place([32, 0, CLONE_NEWUTS as u64, u64::MAX]), zeroed::<u64>());
    let result = call!(LISTNS, request, ids, 1, 0);
    let shown = if result.is_ok() { format!("[{:#x}]", ids.get()) } else { ids.to_string() };
    expect!(
        result,
        "listns({{size=32, ns_id=0, ns_type=UTS_NS, user_ns_id=LISTNS_CURRENT_USER}}, {shown}, 1, 0) = {result}"
    );
}
