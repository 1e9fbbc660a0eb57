//! Resource limits and usage.

use linux_raw_sys::general::*;

use super::notation::integer_in;
use super::siginfo::CLOCK_TICKS;
use super::time::TIMEVAL;
use crate::syscall::vocabulary::*;

const RESOURCE: Type = UINT.one_of(names!("RLIMIT_???":
    RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_RSS, RLIMIT_NPROC, RLIMIT_NOFILE,
    RLIMIT_MEMLOCK, RLIMIT_AS, RLIMIT_LOCKS, RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_RTPRIO,
    RLIMIT_RTTIME,
));

const RLIMIT: Type =
    structure! { rlim_cur: custom(&ULONG, limit), rlim_max: custom(&ULONG, limit) };
const RLIMIT64: Type = structure! { rlim_cur: custom(&U64, limit), rlim_max: custom(&U64, limit) };

/// `8192*1024`
fn limit(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let (out, limit) = (decoder.out(), integer_in(bytes));
    if bytes.iter().all(|&byte| byte == 0xff) {
        let name = if bytes.len() == 8 { "RLIM64_INFINITY" } else { "RLIM_INFINITY" };
        return out.constant(limit, Notation::Unsigned, name);
    }
    if limit <= 1024 || limit % 1024 != 0 || out.is_structured() {
        return out.number(limit, Notation::Unsigned);
    }
    out.open(Group::Symbolic(limit, Notation::Unsigned));
    out.number(limit / 1024, Notation::Unsigned);
    out.symbol("*1024");
    out.close();
}

pub const RUSAGE: Type = structure! {
    ru_utime: TIMEVAL, ru_stime: TIMEVAL, ru_maxrss: ULONG.verbose(), ru_ixrss: ULONG.verbose(),
    ru_idrss: ULONG.verbose(), ru_isrss: ULONG.verbose(), ru_minflt: ULONG.verbose(),
    ru_majflt: ULONG.verbose(), ru_nswap: ULONG.verbose(), ru_inblock: ULONG.verbose(),
    ru_oublock: ULONG.verbose(), ru_msgsnd: ULONG.verbose(), ru_msgrcv: ULONG.verbose(),
    ru_nsignals: ULONG.verbose(), ru_nvcsw: ULONG.verbose(), ru_nivcsw: ULONG.verbose(),
};

const TMS: Type = structure! {
    tms_utime: CLOCK_TICKS, tms_stime: CLOCK_TICKS, tms_cutime: CLOCK_TICKS, tms_cstime: CLOCK_TICKS,
};

pub const ROWS: &[Syscall] = syscalls! {
    [] getrlimit(resource: RESOURCE, rlim: output(&RLIMIT));
    [I386] ugetrlimit(resource: RESOURCE, rlim: output(&RLIMIT));
    [] setrlimit(resource: RESOURCE, rlim: input(&RLIMIT));
    [] prlimit64(pid: PID, resource: RESOURCE, new_limit: early(&RLIMIT64), old_limit: output(&RLIMIT64));
    [] getrusage(
        who: INT.one_of(names!("RUSAGE_???": RUSAGE_SELF, RUSAGE_CHILDREN, RUSAGE_BOTH, RUSAGE_THREAD)),
        usage: output(&RUSAGE),
    );
    [] times(buf: output(&TMS)) -> ULONG;
};
