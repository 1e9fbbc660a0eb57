//! Clocks, sleeps and timers.

use linux_raw_sys::general::*;

use crate::syscall::vocabulary::*;

pub const TIMESPEC: Type = structure! { tv_sec: LONG, tv_nsec: ULONG };
pub const TIMEVAL: Type = structure! { tv_sec: LONG, tv_usec: ULONG };

pub const CLOCK: Type = INT.one_of(names!("CLOCK_???":
    CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC_RAW,
    CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME, CLOCK_REALTIME_ALARM,
    CLOCK_BOOTTIME_ALARM, CLOCK_SGI_CYCLE, CLOCK_TAI,
));

pub const ROWS: &[Syscall] = syscalls! {
    [] clock_nanosleep(
        clockid: CLOCK,
        flags: UINT.flags(flags!("TIMER_???": TIMER_ABSTIME)),
        request: early(&TIMESPEC),
        remain: output(&TIMESPEC).filled_if(&INTERRUPTED.and(&not(&of("flags").has(TIMER_ABSTIME)))),
    );
};
