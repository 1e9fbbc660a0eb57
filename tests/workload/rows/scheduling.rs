//! Scheduling, priorities and the CPUs that a thread runs on.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![policies, attributes, affinity, priorities, io_priorities];

fn policies() {
    let (zero, interval) = (place(0), zeroed::<[i64; 2]>());
    row!(SYS_sched_yield => "sched_yield()");
    row!(SYS_sched_get_priority_max, SCHED_FIFO => "sched_get_priority_max(SCHED_FIFO)").ok();
    row!(SYS_sched_get_priority_min, 99 => "sched_get_priority_min(0x63 /* SCHED_??? */)");
    row!(SYS_sched_setscheduler, 0, SCHED_OTHER, zero => "sched_setscheduler(0, SCHED_OTHER, {{sched_priority=0}})").ok();
    expect!(call!(SYS_sched_getscheduler, 0), "sched_getscheduler(0) = 0 (SCHED_OTHER)");
    row!(SYS_sched_setscheduler, 0, SCHED_BATCH | SCHED_RESET_ON_FORK, zero
        => "sched_setscheduler(0, SCHED_RESET_ON_FORK|SCHED_BATCH, {{sched_priority=0}})")
    .ok();
    expect!(
        call!(SYS_sched_getscheduler, 0),
        "sched_getscheduler(0) = 0x40000003 (SCHED_RESET_ON_FORK|SCHED_BATCH)"
    );
    row!(SYS_sched_getscheduler, -1 => "sched_getscheduler(-1)");
    row!(SYS_sched_setparam, 0, place(7) => "sched_setparam(0, {{sched_priority=7}})");
    row!(SYS_sched_getparam, 0, place(7) => "sched_getparam(0, {{sched_priority=0}})").ok();
    row!(SYS_sched_getparam, -1, zero => "sched_getparam(-1, {zero})");
    row!(SYS_sched_rr_get_interval, 0, interval
        => "sched_rr_get_interval(0, {{tv_sec={}, tv_nsec={}}})", interval.get()[0], interval.get()[1])
    .ok();
}

fn attributes() {
    let policy = "sched_policy=SCHED_BATCH, sched_flags=SCHED_FLAG_RESET_ON_FORK, sched_nice=5, sched_priority=0";
    let times = "sched_runtime=0, sched_deadline=0, sched_period=0";
    for size in [0, 48] {
        row!(SYS_sched_setattr, 0, place([size | 3 << 32, 1_u64, 5, 0, 0, 0]), 0
            => "sched_setattr(0, {{size={size}, {policy}, {times}}}, 0)")
        .ok();
    }
    row!(SYS_sched_setattr, 0, untouched(&[48 | 3 << 32, 1, 5, 0, 0, 0]), 0
        => "sched_setattr(0, {{size=48, {policy}, {times}}}, 0)")
    .ok();
    let room = zeroed::<[u64; 7]>();
    row!(SYS_sched_getattr, 0, room, 56, 0
        => "sched_getattr(0, {{size=56, {policy}, sched_runtime={}, sched_deadline=0, sched_period=0, \
            sched_util_min=0, sched_util_max={}}}, 56, 0)", room.get()[3], room.get()[6] >> 32)
    .ok();
    row!(SYS_sched_getattr, 0, room, 8, 0 => "sched_getattr(0, {room}, 8, 0)");
    row!(SYS_sched_setattr, 0, place([56_u64, 0x38, 0, 0, 0, 0, 100 | 200 << 32]), 0
        => "sched_setattr(0, {{size=56, \
            sched_flags=SCHED_FLAG_KEEP_POLICY|SCHED_FLAG_KEEP_PARAMS|SCHED_FLAG_UTIL_CLAMP_MIN, \
            sched_util_min=100, sched_util_max=200}}, 0)");
    let short = place(4_u32);
    row!(SYS_sched_setattr, 0, short, 0 => "sched_setattr(0, {{size=4}} => {{size={}}}, 0)", short.get());
}

fn affinity() {
    let (cpu, node, mask) = (zeroed::<u32>(), zeroed::<u32>(), zeroed::<[u8; 128]>());
    row!(SYS_getcpu, cpu, node, 0 => "getcpu([{}], [{}], NULL)", cpu.get(), node.get()).ok();
    let cpu = cpu.get() as usize;
    mask.with(|mask| mask[cpu / 8] = 1 << (cpu % 8));
    row!(SYS_sched_setaffinity, 0, 128, mask => "sched_setaffinity(0, 128, [{cpu}])").ok();
    row!(SYS_sched_getaffinity, 0, 1024, buffer(1024) => "sched_getaffinity(0, 1024, [{cpu}])")
        .ok();
    row!(SYS_sched_getaffinity, 0, 1, mask => "sched_getaffinity(0, 1, {mask})");
    row!(SYS_sched_setaffinity, -1, 16, place([0b1011_u64, 1]) => "sched_setaffinity(-1, 16, [0 1 3 64])");
}

fn priorities() {
    row!(SYS_setpriority, PRIO_PROCESS, 0, 19 => "setpriority(PRIO_PROCESS, 0, 19)").ok();
    row!(SYS_setpriority, 9, 0, -5 => "setpriority(0x9 /* PRIO_??? */, 0, -5)");
    row!(SYS_getpriority, PRIO_PGRP, 0 => "getpriority(PRIO_PGRP, 0)").ok();
}

fn io_priorities() {
    let value = "IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 7)";
    row!(SYS_ioprio_set, 1, 0, 2 << 13 | 7 => "ioprio_set(IOPRIO_WHO_PROCESS, 0, {value})").ok();
    expect!(call!(SYS_ioprio_get, 1, 0), "ioprio_get(IOPRIO_WHO_PROCESS, 0) = 16391 ({value})");
    row!(SYS_ioprio_set, 1, 0, 5 << 13
        => "ioprio_set(IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(0x5 /* IOPRIO_CLASS_??? */, 0))");
    row!(SYS_ioprio_get, 9, 0 => "ioprio_get(0x9 /* IOPRIO_WHO_??? */, 0)");
}
