//! `siginfo_t`, whose fields depend on the signal and on who sent it.

use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::{AUDIT_ARCH_AARCH64, AUDIT_ARCH_I386, AUDIT_ARCH_X86_64};

use crate::syscall::vocabulary::*;

/// The code is one that the kernel gives to this signal alone.
const IS_SPECIFIC: Condition =
    of("si_code").at_least(1).and(&not(&of("si_code").at_least(SI_KERNEL)));

const ANY_CODE: Type = INT.one_of(names!("SI_???":
    SI_USER, SI_KERNEL, SI_QUEUE, SI_TIMER, SI_MESGQ, SI_ASYNCIO, SI_SIGIO, SI_TKILL, SI_DETHREAD, SI_ASYNCNL,
));

const SPECIFIC_CODE: Type = switch(
    of("si_signo"),
    cases! {
        SIGCHLD => INT.one_of(names!("CLD_???": CLD_EXITED, CLD_KILLED, CLD_DUMPED, CLD_TRAPPED, CLD_STOPPED, CLD_CONTINUED)),
        SIGSEGV => INT.one_of(names!("SEGV_???":
            SEGV_MAPERR, SEGV_ACCERR, SEGV_BNDERR, SEGV_PKUERR, SEGV_ACCADI, SEGV_ADIDERR, SEGV_ADIPERR,
            SEGV_MTEAERR, SEGV_MTESERR, SEGV_CPERR,
        )),
        SIGBUS => INT.one_of(names!("BUS_???": BUS_ADRALN, BUS_ADRERR, BUS_OBJERR, BUS_MCEERR_AR, BUS_MCEERR_AO)),
        SIGILL => INT.one_of(names!("ILL_???":
            ILL_ILLOPC, ILL_ILLOPN, ILL_ILLADR, ILL_ILLTRP, ILL_PRVOPC, ILL_PRVREG, ILL_COPROC, ILL_BADSTK, ILL_BADIADDR,
        )),
        SIGFPE => INT.one_of(names!("FPE_???":
            FPE_INTDIV, FPE_INTOVF, FPE_FLTDIV, FPE_FLTOVF, FPE_FLTUND, FPE_FLTRES, FPE_FLTINV, FPE_FLTSUB,
            FPE_FLTUNK, FPE_CONDTRAP,
        )),
        SIGTRAP => INT.one_of(names!("TRAP_???": TRAP_BRKPT, TRAP_TRACE, TRAP_BRANCH, TRAP_HWBKPT, TRAP_UNK, TRAP_PERF)),
        SIGIO => INT.one_of(names!("POLL_???": POLL_IN, POLL_OUT, POLL_MSG, POLL_ERR, POLL_PRI, POLL_HUP)),
        SIGSYS => INT.one_of(names!("SYS_???": SYS_SECCOMP, SYS_USER_DISPATCH)),
    },
    &INT.hex(),
);

const SENDER: Type = group! { si_pid: PID, si_uid: UID };
const SIGVAL: Type = group! { si_int: INT, si_ptr: ADDRESS.overlaid() };
const FAULT: Type = group! { si_addr: ADDRESS };
const POLLED: Type = group! { si_band: LONG, si_fd: INT };

const SPECIFIC_FIELDS: Type = switch(
    of("si_signo"),
    cases! {
        SIGCHLD => group! {
            si_pid: PID, si_uid: UID, si_status: switch(of("si_code"), cases! { CLD_EXITED => INT }, &SIGNAL),
            si_utime: custom(&ULONG, clock_ticks), si_stime: custom(&ULONG, clock_ticks),
        },
        SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP => FAULT,
        SIGIO => POLLED,
        SIGSYS => group! {
            si_call_addr: ADDRESS, si_syscall: custom(&UINT, syscall_constant),
            si_arch: UINT.one_of(names!("AUDIT_ARCH_???": AUDIT_ARCH_X86_64, AUDIT_ARCH_I386, AUDIT_ARCH_AARCH64)),
        },
    },
    &NOTHING,
);

const OTHER_FIELDS: Type = switch(
    of("si_code"),
    cases! {
        SI_USER | SI_TKILL => SENDER,
        SI_KERNEL => switch(of("si_signo"), cases! { SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP => FAULT }, &NOTHING),
        SI_TIMER => group! { si_timerid: INT.hex(), si_overrun: INT, value: SIGVAL },
        SI_SIGIO => POLLED,
    },
    &group! { sender: SENDER, set: ULONG, value: SIGVAL.overlaid().when(&of("set").at_least(1)); shown sender, value },
);

pub const SIGINFO: Type = structure! {
    si_signo: SIGNAL,
    si_errno: ERRNO.when(&of("si_errno").at_least(1)),
    si_code: custom(&INT, code),
    specific: SPECIFIC_FIELDS.when(&IS_SPECIFIC),
    other: OTHER_FIELDS.overlaid().when(&not(&IS_SPECIFIC));
    shown si_signo, si_code, si_errno, specific, other
};

fn code(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let is_specific =
        read_integer(bytes, 4).is_some_and(|code| (1..SI_KERNEL.into()).contains(&code));
    decoder.show(if is_specific { &SPECIFIC_CODE } else { &ANY_CODE }, bytes);
}

/// `150 /* 1.50 s */`
pub fn clock_ticks(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let ticks = read_integer(bytes, bytes.len()).unwrap_or(0);
    let out = decoder.out();
    out.number(ticks, Notation::Unsigned);
    if ticks != 0 {
        out.open(Group::Comment);
        out.number(ticks / 100, Notation::Unsigned);
        out.symbol(if ticks % 100 < 10 { ".0" } else { "." });
        out.number(ticks % 100, Notation::Unsigned);
        out.symbol(" s");
        out.close();
    }
}

/// `__NR_getpid`
fn syscall_constant(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let number = read_integer(bytes, 4).unwrap_or(0);
    let abi = match decoder.value(of("si_arch")).map(|arch| arch as u32) {
        Some(AUDIT_ARCH_X86_64) => Some(Abi::X86_64),
        Some(AUDIT_ARCH_I386) => Some(Abi::I386),
        Some(AUDIT_ARCH_AARCH64) => Some(Abi::Aarch64),
        _ => None,
    };
    let out = decoder.out();
    let Some(call) = abi.and_then(|abi| crate::syscall::lookup(abi, number as u32)) else {
        return out.number(number, Notation::Unsigned);
    };
    out.open(Group::Symbolic(number, Notation::Unsigned));
    out.open(Group::Phrase);
    out.symbol("__NR_");
    out.symbol(call.name);
    out.close();
    out.close();
}
