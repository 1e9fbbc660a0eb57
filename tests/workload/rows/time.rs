//! Clocks, sleeps and timers.

use std::process;

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    clocks,
    #[cfg(target_arch = "x86_64")]
    seconds,
    adjustments,
    refused_changes,
    sleeps,
    interrupted_sleeps,
    interval_timers,
    timers
];

fn timespec([seconds, nanoseconds]: [i64; 2]) -> String {
    format!("{{tv_sec={seconds}, tv_nsec={nanoseconds}}}")
}

fn timeval([seconds, microseconds]: [i64; 2]) -> String {
    format!("{{tv_sec={seconds}, tv_usec={microseconds}}}")
}

fn clocks() {
    let (time, zone) = (zeroed::<[i64; 2]>(), zeroed::<[i32; 2]>());
    row!(SYS_clock_gettime, CLOCK_BOOTTIME, time => "clock_gettime(CLOCK_BOOTTIME, {})", timespec(time.get())).ok();
    row!(SYS_clock_gettime, -6, time => "clock_gettime(0xfffffffa /* CLOCK_??? */, {})", timespec(time.get())).ok();
    row!(SYS_clock_gettime, 99, time => "clock_gettime(0x63 /* CLOCK_??? */, {time})");
    row!(SYS_clock_getres, CLOCK_REALTIME_COARSE, time => "clock_getres(CLOCK_REALTIME_COARSE, {})", timespec(time.get())).ok();
    row!(SYS_gettimeofday, time, zone
        => "gettimeofday({}, {{tz_minuteswest={}, tz_dsttime={}}})", timeval(time.get()), zone.get()[0], zone.get()[1])
    .ok();
}

#[cfg(target_arch = "x86_64")]
fn seconds() {
    let (room, bad) = (zeroed::<i64>(), unreadable());
    let now = call!(SYS_time, room);
    let date = process::Command::new("date")
        .args(["-d", &format!("@{now}"), "+%Y-%m-%dT%H:%M:%S%z"])
        .output();
    let date = String::from_utf8(date.expect("running date").stdout).unwrap();
    expect!(now, "time([{now} /* {date} */]) = {now} ({date})", date = date.trim());
    row!(SYS_time, bad => "time({bad})");
}

/// With no mode set, these calls only read.
fn adjustments() {
    const STATES: [&str; 6] = ["OK", "INS", "DEL", "OOP", "WAIT", "ERROR"];
    const STATUS: [&str; 16] = [
        "PLL",
        "PPSFREQ",
        "PPSTIME",
        "FLL",
        "INS",
        "DEL",
        "UNSYNC",
        "FREQHOLD",
        "PPSSIGNAL",
        "PPSJITTER",
        "PPSWANDER",
        "PPSERROR",
        "CLOCKERR",
        "NANO",
        "MODE",
        "CLK",
    ];
    let line_end = |state: timex, result: Returned| {
        let timex {
            offset, freq, maxerror, esterror, constant, precision, tolerance, tick, ..
        } = state;
        let timex { ppsfreq, jitter, shift, stabil, jitcnt, calcnt, errcnt, stbcnt, tai, .. } =
            state;
        let set = (0..).zip(STATUS).filter(|(bit, _)| state.status >> bit & 1 != 0);
        let names: Vec<_> = set.map(|(_, name)| format!("STA_{name}")).collect();
        let status = if names.is_empty() { "0".into() } else { names.join("|") };
        format!(
            "{{modes=0, offset={offset}, freq={freq}, maxerror={maxerror}, esterror={esterror}, status={status}, \
             constant={constant}, precision={precision}, tolerance={tolerance}, time={}, tick={tick}, \
             ppsfreq={ppsfreq}, jitter={jitter}, shift={shift}, stabil={stabil}, jitcnt={jitcnt}, calcnt={calcnt}, \
             errcnt={errcnt}, stbcnt={stbcnt}, tai={tai}}}) = {result} (TIME_{})",
            timeval([state.time.tv_sec, state.time.tv_usec]),
            STATES[result.ok() as usize],
        )
    };
    become_nobody();
    let state = zeroed::<timex>();
    let result = call!(SYS_adjtimex, state);
    expect!(result, "adjtimex({}", line_end(state.get(), result));
    let result = call!(SYS_clock_adjtime, CLOCK_REALTIME, state);
    expect!(result, "clock_adjtime(CLOCK_REALTIME, {}", line_end(state.get(), result));
    row!(SYS_clock_adjtime, CLOCK_MONOTONIC, state => "clock_adjtime(CLOCK_MONOTONIC, {state})");
}

fn refused_changes() {
    become_nobody();
    row!(SYS_clock_settime, CLOCK_MONOTONIC, place([1_i64, 2]) => "clock_settime(CLOCK_MONOTONIC, {{tv_sec=1, tv_nsec=2}})");
    row!(SYS_settimeofday, place([-1_i64, 2_000_000]), place([-9999, 1])
        => "settimeofday({{tv_sec=-1, tv_usec=2000000}}, {{tz_minuteswest=-9999, tz_dsttime=1}})");
}

fn sleeps() {
    let (short, left) = (place([0_i64, 1000]), zeroed::<[i64; 2]>());
    row!(SYS_nanosleep, short, left => "nanosleep({{tv_sec=0, tv_nsec=1000}}, {left})").ok();
    row!(SYS_nanosleep, untouched(&[0, 7]), 0 => "nanosleep({{tv_sec=0, tv_nsec=7}}, NULL)").ok();
    row!(SYS_nanosleep, place([-1_i64, -1]), 0 => "nanosleep({{tv_sec=-1, tv_nsec={}}}, NULL)", u64::MAX);
    row!(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, short, left
        => "clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, {{tv_sec=0, tv_nsec=1000}}, {left})")
    .ok();
    row!(SYS_clock_nanosleep, CLOCK_REALTIME, 0, untouched(&[0, 7]), left
        => "clock_nanosleep(CLOCK_REALTIME, 0, {{tv_sec=0, tv_nsec=7}}, {left})")
    .ok();
}

/// The remainder is written over the request, as in the C library's `sleep`.
fn interrupted_sleeps() {
    let (request, interrupted) = ([9000, 0], "? ERESTART_RESTARTBLOCK (Interrupted by signal)");
    let shown = timespec(request);
    catch(SIGUSR1);

    let (time, child) = (place(request), signal_in(SYS_nanosleep, SIGUSR1));
    let result = call!(SYS_nanosleep, time, time);
    expect!(result, "nanosleep({shown}, {}) = {interrupted}", timespec(time.get()));
    wait_for(child);

    let (time, child) = (place(request), signal_in(SYS_clock_nanosleep, SIGUSR1));
    let result = call!(SYS_clock_nanosleep, CLOCK_REALTIME, 0, time, time);
    expect!(
        result,
        "clock_nanosleep(CLOCK_REALTIME, 0, {shown}, {}) = {interrupted}",
        timespec(time.get())
    );
    wait_for(child);
}

fn interval_timers() {
    let shown = |[interval, value]: [[i64; 2]; 2]| {
        format!("{{it_interval={}, it_value={}}}", timeval(interval), timeval(value))
    };
    let setting = [[7, 8], [9000, 0]];
    let both = place(setting);
    row!(SYS_setitimer, ITIMER_REAL, both, both => "setitimer(ITIMER_REAL, {}, {})", shown(setting), shown([[0; 2]; 2])).ok();
    row!(SYS_getitimer, ITIMER_REAL, both => "getitimer(ITIMER_REAL, {})", shown(both.get())).ok();
    row!(SYS_getitimer, 9, both => "getitimer(0x9 /* ITIMER_??? */, {both})");
    on_x86! {
        row!(SYS_alarm, 8000 => "alarm(8000)");
    }
}

fn timers() {
    let event = |value: u64, notify: i32, first: u64, second: u64| {
        place([value, SIGUSR1 as u64 | (notify as u64) << 32, first, second, 0, 0, 0, 0])
    };
    let (id, tid) = (zeroed::<i32>(), process::id());
    row!(SYS_timer_create, CLOCK_REALTIME, 0, id => "timer_create(CLOCK_REALTIME, NULL, [{}])", id.get()).ok();
    row!(SYS_timer_create, CLOCK_REALTIME, event(0, SIGEV_NONE, 0, 0), id
        => "timer_create(CLOCK_REALTIME, {{sigev_signo=10, sigev_notify=SIGEV_NONE}}, [{}])", id.get())
    .ok();
    row!(SYS_timer_create, 99, event(0, SIGEV_THREAD, 0x10, 0), id
        => "timer_create(0x63 /* CLOCK_??? */, {{sigev_signo=SIGUSR1, sigev_notify=SIGEV_THREAD, \
            sigev_notify_function=0x10, sigev_notify_attributes=NULL}}, {id})");
    row!(SYS_timer_create, CLOCK_MONOTONIC, event(1 << 32 | 5, SIGEV_THREAD_ID, tid.into(), 0), id
        => "timer_create(CLOCK_MONOTONIC, {{sigev_value={{sival_int=5, sival_ptr=0x100000005}}, \
            sigev_signo=SIGUSR1, sigev_notify=SIGEV_THREAD_ID, sigev_notify_thread_id={tid}}}, [{}])", id.get())
    .ok();

    let shown = |[interval, value]: [[i64; 2]; 2]| {
        format!("{{it_interval={}, it_value={}}}", timespec(interval), timespec(value))
    };
    let (id, setting) = (id.get(), [[7, 8], [1 << 32, 0]]);
    let both = place(setting);
    row!(SYS_timer_settime, id, TIMER_ABSTIME, both, both
        => "timer_settime({id}, TIMER_ABSTIME, {}, {})", shown(setting), shown([[0; 2]; 2]))
    .ok();
    row!(SYS_timer_gettime, id, both => "timer_gettime({id}, {})", shown(both.get())).ok();
    row!(SYS_timer_getoverrun, id => "timer_getoverrun({id})").ok();
    row!(SYS_timer_delete, id => "timer_delete({id})").ok();
    row!(SYS_timer_gettime, id, both => "timer_gettime({id}, {both})");
}
