//! Signals: actions, masks, waits, and the information that comes with one.

use std::process;

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    actions,
    masks,
    as_numbers: "-X raw",
    return_from_handler,
    alternate_stack,
    suspensions,
    sending,
    awaiting,
    information,
    restart,
];

fn set(signals: &[i32]) -> u64 {
    signals.iter().map(|signal| 1 << (signal - 1)).sum()
}

#[track_caller]
fn block(signals: &[i32], names: &str) {
    let result = call!(SYS_rt_sigprocmask, SIG_SETMASK, place(set(signals)), 0, 8);
    result.expect(&format!("rt_sigprocmask(SIG_SETMASK, [{names}], NULL, 8) = 0"));
}

fn actions() {
    let ignore = "{sa_handler=SIG_IGN, sa_mask=[], sa_flags=0}";
    let handle = "{sa_handler=0x1234, sa_mask=[INT RT_2], sa_flags=SA_RESTORER|SA_RESTART|SA_SIGINFO, sa_restorer=0x5678}";
    // strace reads past the structure.
    let both = place([0x1234, 0x1400_0004, 0x5678, set(&[SIGINT, 34]), 0, 0, 0, 0, 0, 0, 0]);
    row!(SYS_rt_sigaction, SIGUSR1, untouched(&[1, 0, 0, 0]), 0, 8 => "rt_sigaction(SIGUSR1, {ignore}, NULL, 8)").ok();
    row!(SYS_rt_sigaction, SIGUSR1, both, both, 8 => "rt_sigaction(SIGUSR1, {handle}, {ignore}, 8)").ok();
    row!(SYS_rt_sigaction, SIGUSR1, 0, both, 8 => "rt_sigaction(SIGUSR1, NULL, {handle}, 8)").ok();
    row!(SYS_rt_sigaction, 99, both, both, 8 => "rt_sigaction(99, {handle}, {both}, 8)");
}

fn masks() {
    block(&[SIGHUP, 64], "HUP RT_32");
    let both = place(u64::MAX);
    row!(SYS_rt_sigprocmask, SIG_BLOCK, both, both, 8 => "rt_sigprocmask(SIG_BLOCK, ~[], [HUP RT_32], 8)").ok();
    row!(SYS_rt_sigprocmask, SIG_UNBLOCK, untouched(&[set(&[SIGTERM])]), both, 8
        => "rt_sigprocmask(SIG_UNBLOCK, [TERM], ~[KILL STOP], 8)")
    .ok();
    row!(SYS_rt_sigprocmask, 9, both, both, 4 => "rt_sigprocmask(0x9 /* SIG_??? */, {both}, {both}, 4)");
}

fn as_numbers() {
    let pid = process::id();
    row!(SYS_rt_sigqueueinfo, pid, 0, info(SIGCHLD, CLD_KILLED, [7, 9, 105, 0])
        => "rt_sigqueueinfo({pid}, 0, {{si_signo=17, si_code=0x2, si_pid=7, si_uid=0, si_status=9, si_utime=105, si_stime=0}})");
    row!(SYS_rt_sigprocmask, SIG_SETMASK, place(set(&[SIGHUP, SIGQUIT])), 0, 8 => "rt_sigprocmask(0x2, [1 3], NULL, 8)").ok();
}

fn return_from_handler() {
    let pid = process::id();
    catch(SIGUSR1);
    block(&[SIGHUP, SIGTERM], "HUP TERM");
    expect!(
        call!(SYS_kill, pid, SIGUSR1),
        "kill({pid}, SIGUSR1) = 0\n\
         --- SIGUSR1 {{si_signo=SIGUSR1, si_code=SI_USER, si_pid={pid}, si_uid=0}} ---\n\
         rt_sigreturn({{mask=[HUP TERM]}}) = 0"
    );
}

fn alternate_stack() {
    let stack = buffer(1 << 16);
    let shown = format!("{{ss_sp={stack}, ss_flags=SS_AUTODISARM, ss_size=65536}}");
    row!(SYS_sigaltstack, untouched(&[stack.address(), 1 << 31, 1 << 16]), 0 => "sigaltstack({shown}, NULL)").ok();
    let both = place([0_u64, 2, 0]);
    row!(SYS_sigaltstack, both, both => "sigaltstack({{ss_sp=NULL, ss_flags=SS_DISABLE, ss_size=0}}, {shown})").ok();
    row!(SYS_sigaltstack, place([0_u64, 0, 1]), both => "sigaltstack({{ss_sp=NULL, ss_flags=0, ss_size=1}}, {both})");
}

fn suspensions() {
    let interrupted = "? ERESTARTNOHAND (To be restarted if no handler)";
    let pid = process::id();
    catch(SIGUSR1);
    block(&[SIGUSR1], "USR1");
    row!(SYS_tkill, pid, SIGUSR1 => "tkill({pid}, SIGUSR1)").ok();
    expect!(
        call!(SYS_rt_sigsuspend, place(set(&[SIGINT])), 8),
        "rt_sigsuspend([INT], 8) = {interrupted}\nrt_sigreturn({{mask=[USR1]}}) = -1 {}",
        error_text(EINTR)
    );
    on_x86! {
        block(&[], "");
        let child = signal_in(SYS_pause, SIGUSR1);
        expect!(call!(SYS_pause), "pause() = {interrupted}");
        wait_for(child);
    }
}

fn sending() {
    let (pid, pending) = (process::id(), zeroed::<u64>());
    block(&[SIGUSR1, SIGUSR2], "USR1 USR2");
    row!(SYS_kill, pid, 0 => "kill({pid}, 0)").ok();
    row!(SYS_kill, pid, 99 => "kill({pid}, 99)");
    row!(SYS_tgkill, pid, pid, SIGUSR1 => "tgkill({pid}, {pid}, SIGUSR1)").ok();
    let pidfd = row!(SYS_pidfd_open, pid, 0 => "pidfd_open({pid}, 0)").fd();
    row!(SYS_pidfd_send_signal, pidfd, SIGUSR2, 0, 0 => "pidfd_send_signal({pidfd}, SIGUSR2, NULL, 0)").ok();
    row!(SYS_pidfd_send_signal, pidfd, SIGUSR2, info(SIGUSR2, SI_QUEUE, [1, 0, 0, 0]), 1
        => "pidfd_send_signal({pidfd}, SIGUSR2, {{si_signo=SIGUSR2, si_code=SI_QUEUE, si_pid=1, si_uid=0}}, PIDFD_SIGNAL_THREAD)");
    row!(SYS_rt_sigpending, pending, 8 => "rt_sigpending([USR1 USR2], 8)").ok();
    row!(SYS_rt_sigpending, pending, 16 => "rt_sigpending({pending}, 16)");
}

fn info(signal: i32, code: i32, fields: [u64; 4]) -> Placed<[u64; 16]> {
    zeroed::<[u64; 16]>().with(|words| {
        (words[0], words[1]) = (signal as u64, u64::from(code as u32));
        words[2..6].copy_from_slice(&fields);
    })
}

fn awaiting() {
    let (pid, wanted, now) = (process::id(), place(set(&[34])), place([0_i64, 0]));
    let (sent, room) = (info(34, SI_QUEUE, [7 | 8 << 32, 9, 0, 0]), zeroed::<siginfo_t>());
    let shown = "{si_signo=SIGRT_2, si_code=SI_QUEUE, si_pid=7, si_uid=8, si_int=9, si_ptr=0x9}";
    block(&[34], "RT_2");
    row!(SYS_rt_sigqueueinfo, pid, 34, sent => "rt_sigqueueinfo({pid}, SIGRT_2, {shown})").ok();
    row!(SYS_rt_tgsigqueueinfo, pid, pid, 34, sent => "rt_tgsigqueueinfo({pid}, {pid}, SIGRT_2, {shown})").ok();
    expect!(
        call!(SYS_rt_sigtimedwait, wanted, room, 0, 8),
        "rt_sigtimedwait([RT_2], {shown}, NULL, 8) = 34 (SIGRT_2)"
    );
    expect!(
        call!(SYS_rt_sigtimedwait, wanted, 0, now, 8),
        "rt_sigtimedwait([RT_2], NULL, {{tv_sec=0, tv_nsec=0}}, 8) = 34 (SIGRT_2)"
    );
    row!(SYS_rt_sigtimedwait, wanted, room, now, 8 => "rt_sigtimedwait([RT_2], {room}, {{tv_sec=0, tv_nsec=0}}, 8)");
}

/// Signal 0 is never delivered, whatever the information says.
fn information() {
    let pid = process::id();
    let sender = 7 | 8 << 32;
    for (signal, code, fields, shown) in [
        (SIGUSR1, SI_TKILL, [sender, 9, 0, 0], "SIGUSR1, si_code=SI_TKILL, si_pid=7, si_uid=8"),
        (
            SIGALRM,
            SI_TIMER,
            [sender, 0, 0, 0],
            "SIGALRM, si_code=SI_TIMER, si_timerid=0x7, si_overrun=8, si_int=0, si_ptr=NULL",
        ),
        (SIGHUP, SI_KERNEL, [0; 4], "SIGHUP, si_code=SI_KERNEL"),
        (SIGHUP, 3, [sender, 0, 0, 0], "SIGHUP, si_code=0x3, si_pid=7, si_uid=8"),
        (SIGSEGV, 2, [0x1000, 0, 0, 0], "SIGSEGV, si_code=SEGV_ACCERR, si_addr=0x1000"),
        (SIGSEGV, SI_KERNEL, [0; 4], "SIGSEGV, si_code=SI_KERNEL, si_addr=NULL"),
        (SIGFPE, 1, [0x1000, 0, 0, 0], "SIGFPE, si_code=FPE_INTDIV, si_addr=0x1000"),
        (SIGIO, 1, [65, 4, 0, 0], "SIGIO, si_code=POLL_IN, si_band=65, si_fd=4"),
        (SIGIO, SI_KERNEL, [65, 4, 0, 0], "SIGIO, si_code=SI_KERNEL"),
        (
            SIGCHLD,
            CLD_KILLED,
            [sender, 9, 105, 0],
            "SIGCHLD, si_code=CLD_KILLED, si_pid=7, si_uid=8, si_status=SIGKILL, si_utime=105 /* 1.05 s */, si_stime=0",
        ),
        (
            SIGSYS,
            1,
            [0x1000, 39 | 0xc000_003e << 32, 0, 0],
            "SIGSYS, si_code=SYS_SECCOMP, si_call_addr=0x1000, si_syscall=__NR_getpid, si_arch=AUDIT_ARCH_X86_64",
        ),
    ] {
        row!(SYS_rt_sigqueueinfo, pid, 0, info(signal, code, fields) => "rt_sigqueueinfo({pid}, 0, {{si_signo={shown}}})");
    }
}

/// A return from a handler leaves nothing to resume.
fn restart() {
    let pid = process::id();
    catch(SIGUSR1);
    row!(SYS_kill, pid, SIGUSR1 => "kill({pid}, SIGUSR1)").ok();
    row!(SYS_restart_syscall => "restart_syscall(<... resuming interrupted system call ...>)");
}
