//! Resource limits and usage.

use libc::*;
use linux_raw_sys::general::{__NR_getrlimit, __NR_setrlimit};
use tracer_tests::case::*;

pub const CASES: &[Case] =
    cases![limits, limit_and_number: "-X verbose", usage, usage_in_full: "-v", times];

fn limits() {
    let (room, bad) = (zeroed::<[u64; 2]>(), unreadable());
    row!(__NR_setrlimit, RLIMIT_RSS, place([8_u64 << 20, u64::MAX])
        => "setrlimit(RLIMIT_RSS, {{rlim_cur=8192*1024, rlim_max=RLIM64_INFINITY}})")
    .ok();
    row!(__NR_getrlimit, RLIMIT_RSS, room => "getrlimit(RLIMIT_RSS, {{rlim_cur=8192*1024, rlim_max=RLIM64_INFINITY}})").ok();
    row!(__NR_getrlimit, 99, room => "getrlimit(0x63 /* RLIMIT_??? */, {room})");
    row!(SYS_prlimit64, 0, RLIMIT_RSS, untouched(&[1024, 4097]), 0
        => "prlimit64(0, RLIMIT_RSS, {{rlim_cur=1024, rlim_max=4097}}, NULL)")
    .ok();
    let both = place([0_u64, 2048]);
    row!(SYS_prlimit64, 0, RLIMIT_RSS, both, both
        => "prlimit64(0, RLIMIT_RSS, {{rlim_cur=0, rlim_max=2*1024}}, {{rlim_cur=1024, rlim_max=4097}})")
    .ok();
    row!(SYS_prlimit64, 0, RLIMIT_NOFILE, place([2_u64, 1]), room
        => "prlimit64(0, RLIMIT_NOFILE, {{rlim_cur=2, rlim_max=1}}, {room})");
    row!(__NR_setrlimit, RLIMIT_CORE, bad => "setrlimit(RLIMIT_CORE, {bad})");
}

fn limit_and_number() {
    row!(__NR_setrlimit, RLIMIT_RSS, place([2048, u64::MAX])
        => "setrlimit(0x5 /* RLIMIT_RSS */, {{rlim_cur=2048 /* 2*1024 */, rlim_max={} /* RLIM64_INFINITY */}})", u64::MAX);
}

pub fn cpu_times(usage: rusage) -> String {
    let time = |time: timeval| format!("{{tv_sec={}, tv_usec={}}}", time.tv_sec, time.tv_usec);
    format!("ru_utime={}, ru_stime={}", time(usage.ru_utime), time(usage.ru_stime))
}

fn usage() {
    let usage = zeroed::<rusage>();
    row!(SYS_getrusage, RUSAGE_SELF, usage => "getrusage(RUSAGE_SELF, {{{}, ...}})", cpu_times(usage.get())).ok();
    row!(SYS_getrusage, RUSAGE_CHILDREN, usage => "getrusage(RUSAGE_CHILDREN, {{{}, ...}})", cpu_times(usage.get())).ok();
    row!(SYS_getrusage, 9, usage => "getrusage(0x9 /* RUSAGE_??? */, {usage})");
}

fn usage_in_full() {
    let usage = zeroed::<rusage>();
    let result = call!(SYS_getrusage, RUSAGE_THREAD, usage);
    let rusage {
        ru_maxrss, ru_minflt, ru_majflt, ru_inblock, ru_oublock, ru_nvcsw, ru_nivcsw, ..
    } = usage.get();
    expect!(
        result,
        "getrusage(RUSAGE_THREAD, {{{}, ru_maxrss={ru_maxrss}, ru_ixrss=0, ru_idrss=0, ru_isrss=0, \
         ru_minflt={ru_minflt}, ru_majflt={ru_majflt}, ru_nswap=0, ru_inblock={ru_inblock}, \
         ru_oublock={ru_oublock}, ru_msgsnd=0, ru_msgrcv=0, ru_nsignals=0, ru_nvcsw={ru_nvcsw}, \
         ru_nivcsw={ru_nivcsw}}}) = 0",
        cpu_times(usage.get())
    );
}

/// `150 /* 1.50 s */`
pub fn ticks(count: i64) -> String {
    match count {
        0 => "0".into(),
        _ => format!("{count} /* {}.{:02} s */", count / 100, count % 100),
    }
}

fn times() {
    let room = zeroed::<[i64; 4]>();
    while rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).tv_nsec < 30_000_000 {}
    let result = call!(SYS_times, room);
    let [user, system, ..] = room.get().map(ticks);
    expect!(
        result,
        "times({{tms_utime={user}, tms_stime={system}, tms_cutime=0, tms_cstime=0}}) = {result}"
    );
    row!(SYS_times, 0 => "times(NULL)");
}
