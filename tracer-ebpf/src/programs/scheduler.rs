//! Splits a span's time by what the scheduler did, and reports who ends a long sleep.
//!
//! At a call's exit the kernel stack shows only the tracepoint. As the thread is woken, its stack
//! still shows where it slept, and the running task is the one that it waited for.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_map_lookup_percpu_elem;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::causes::DeepSleep;
use tracer_ebpf::item::kind;
use tracer_ebpf::layout::Field;
use tracer_ebpf::settings::{Rule, Settings};
use tracer_ebpf::state::{Thread, Watch, phase};
use tracer_ebpf::why::{Party, Wake, off_cpu, shortest_wait};

use crate::arch::{entered_by_call, stack_pointer};
use crate::deep_sleeps::describe_sleep;
use crate::disks::awaits_own_request;
use crate::files::file_of;
use crate::kernel::{PF_EXITING, PF_IO_WORKER, PF_KTHREAD, Task, now, present, task_frames};
use crate::maps::{rule_of, setting, shared, switched_on, thread_of, traced};
use crate::output::{Context, Single, header};
use crate::preemptors::{LONG_SLICE_NS, Preemptors};
use crate::rights::is_hidden;
use crate::stacks::send_with_stack;
use crate::tasks::{identify, is_in_deep_sleep, pid_of, tid_of, waiting_for};
use crate::totals::THRESHOLDS_PER_SAMPLE;
use crate::{lifecycle, spans};

struct Cpu {
    preemptors: Preemptors,
    wake: Single<Wake>,
    sleep: Single<DeepSleep>,
}

#[map]
static CPUS: PerCpuArray<Cpu> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn this_cpu() -> Option<&'static mut Cpu> {
    // SAFETY: the programs that use it run with interrupts off, so one at a time.
    CPUS.get_ptr_mut(0).map(|cpu| unsafe { &mut *cpu })
}

/// A task may keep its CPU for good, and then only a clock's tick finds it there.
#[inline(always)]
pub fn note_tick(time: u64) {
    if let Some(cpu) = this_cpu() {
        cpu.preemptors.note_slice(Task::current(), time);
    }
}

/// Who has had the CPU that a thread is still waiting for.
#[inline(always)]
pub fn preemptor_of(task: Task, thread: &Thread) -> Option<Party> {
    let (map, key) = (core::ptr::from_ref(&CPUS).cast_mut().cast(), 0u32);
    // SAFETY: the helper gives null or that CPU's value, of which plain integers are read.
    let cpu = unsafe {
        let cpu =
            bpf_map_lookup_percpu_elem(map, (&raw const key).cast(), task.get(Field::TaskCpu));
        cpu.cast::<Cpu>().as_ref()?
    };
    let watch = &thread.watch;
    let is_waiting =
        watch.off_since != 0 && (watch.woken != 0 || watch.off_kind == off_cpu::RUNQUEUE);
    cpu.preemptors.of(thread.tid, watch.woken.max(watch.off_since)).filter(|_| is_waiting).copied()
}

#[inline(always)]
fn note_throttling(task: Task, watch: &mut Watch) {
    if present(Field::TaskRunQueue)
        && present(Field::RunQueueThrottles)
        && task.address().follow(Field::TaskRunQueue).get::<i32>(Field::RunQueueThrottles) > 0
    {
        watch.flags |= Watch::THROTTLED;
    }
}

#[btf_tracepoint]
fn sched_switch(context: BtfTracePointContext) -> i32 {
    let (previous, next) = (Task(context.arg(1)), Task(context.arg(2)));
    let (Some(cpu), time) = (this_cpu(), now()) else { return 0 };
    cpu.preemptors.note_slice(previous, time);
    cpu.preemptors.slice_start = time;
    if is_ring_worker(previous) && is_in_deep_sleep(previous) {
        adopt_worker(Context(context.as_ptr()), previous);
    }
    if let Some(Thread { watch, .. }) = traced(previous) {
        let is_preempted = context.arg::<u8>(0) != 0;
        watch.off_kind = if is_preempted { off_cpu::RUNQUEUE } else { waiting_for(previous) };
        if watch.off_since != 0 {
            watch.flags |= Watch::UNSURE;
        }
        (watch.off_since, watch.woken, watch.switches) = (time, 0, watch.switches + 1);
        watch.flags = watch.flags & !Watch::THROTTLED | Watch::SWITCHED;
        if watch.off_kind == off_cpu::RUNQUEUE {
            note_throttling(previous, watch);
        }
    }
    if let Some(thread) = traced(next)
        && thread.watch.off_since != 0
    {
        // With no wake-up since it left, it was preempted, or woken as it was going to sleep.
        let (away, watch) = (time - thread.watch.off_since, &mut thread.watch);
        if watch.woken == 0 && watch.off_kind != off_cpu::RUNQUEUE && away >= LONG_SLICE_NS {
            watch.flags |= Watch::UNSURE;
            if away >= setting!(slow_ns) && away > 2 * watch.longest_sleep {
                watch.longest_sleep = away;
                report_missed_wake(Context(context.as_ptr()), next, thread, time);
            }
        }
        let Thread { watch, tid, .. } = thread;
        let runnable = watch.woken.max(watch.off_since).min(time);
        let (asleep, waited) = (runnable - watch.off_since.min(runnable), time - runnable);
        watch.split.off_cpu[watch.off_kind as usize % off_cpu::COUNT] += asleep;
        watch.split.off_cpu[off_cpu::RUNQUEUE as usize] += waited;
        watch.off_since = 0;
        if watch.flags & Watch::THROTTLED != 0 {
            watch.split.throttled += waited;
        } else if waited > watch.longest_wait
            && let Some(preemptor) = cpu.preemptors.of(*tid, runnable)
        {
            (watch.longest_wait, watch.split.preemptor) = (waited, *preemptor);
        }
    }
    0
}

#[inline(always)]
fn is_ring_worker(task: Task) -> bool {
    task.get::<u32>(Field::TaskFlags) & PF_IO_WORKER != 0
}

/// No fork announces a worker, so it is traced from its first sleep inside an operation on.
#[inline(always)]
fn adopt_worker(context: Context, worker: Task) {
    if switched_on(Settings::FOLLOW)
        && worker.get::<u32>(Field::TaskFlags) & PF_EXITING == 0
        && traced(worker).is_none()
        && let Some(leader) = thread_of(worker.address().follow(Field::TaskLeader))
    {
        let (creator, flags) = ((leader.pid, leader.tid), leader.flags & Thread::PEER);
        lifecycle::start(context, worker.address(), creator, flags);
    }
}

#[btf_tracepoint]
fn sched_waking(context: BtfTracePointContext) -> i32 {
    let sleeper = Task(context.arg(0));
    let Some(thread) = traced(sleeper) else { return 0 };
    let (watch, time, threshold) = (&mut thread.watch, now(), setting!(slow_ns));
    if watch.off_since == 0 || watch.off_kind == off_cpu::RUNQUEUE {
        return 0;
    }
    watch.woken = time;
    // A worker of an io_uring makes no calls, so its gaps end with its sleeps: with one for work, and with
    // one inside an operation once that is long. Only the latter is reported.
    if is_ring_worker(sleeper) && !is_in_deep_sleep(sleeper) {
        spans::begin_woken(watch, sleeper, time);
        return 0;
    }
    let slept = time.saturating_sub(watch.off_since);
    if time.saturating_sub(watch.since) < threshold {
        if switched_on(Settings::WORK) && slept >= shortest_wait(threshold) / 2 {
            watch.waker = waker(Context(context.as_ptr()));
        }
        watch.unsampled_sleep += slept;
        let period = THRESHOLDS_PER_SAMPLE * threshold;
        // A deep sleep has a cause in the kernel, and a few of them can be all of a short command.
        if slept >= shortest_wait(threshold)
            && time.wrapping_sub(watch.deep_sleep_sampled) >= period
            && (is_in_deep_sleep(sleeper) || awaits_own_request(watch))
        {
            watch.deep_sleep_sampled = time;
        } else if watch.unsampled_sleep < period {
            return 0;
        }
        watch.unsampled_sleep = 0;
        watch.flags |= Watch::SAMPLED;
    } else if slept <= 2 * watch.longest_sleep {
        // A span of many sleeps is explained by its longest, within a factor of two.
        return 0;
    }
    watch.longest_sleep = slept;
    note_throttling(sleeper, watch);
    note_ready_descriptor(sleeper, thread);
    report_wake(Context(context.as_ptr()), sleeper, thread, time);
    if is_ring_worker(sleeper) && time.saturating_sub(thread.watch.since) >= threshold {
        spans::end_gap_at_wake(Context(context.as_ptr()), thread, sleeper, time);
    }
    0
}

/// The id of the running thread, unless it was only interrupted by the wake-up.
#[inline(always)]
fn waker(context: Context) -> u32 {
    let current = Task::current();
    match shared() {
        Some(shared) if !is_in_interrupt(context, current) && !is_hidden(current.address()) => {
            // The last thread of a process has lost its own id by the time that it wakes the parent.
            match tid_of(current.address(), shared) {
                0 => pid_of(current.address(), shared),
                tid => tid,
            }
        }
        _ => 0,
    }
}

/// The event that ends a wait on an epoll set is on the set's list before the waiter is woken. The
/// program gets only the event's data, which is often a pointer.
#[inline(always)]
fn note_ready_descriptor(sleeper: Task, thread: &mut Thread) {
    let is_epoll = rule_of(&thread.call).is_some_and(|rule| rule.flags & Rule::EPOLLS != 0);
    if is_epoll && thread.phase == phase::IN_CALL && present(Field::EpollItemDescriptor) {
        let set = file_of(sleeper.address(), thread.call.args[0] as i32).follow(Field::FilePrivate);
        let first = set.follow(Field::EpollReady);
        if first != set.at(Field::EpollReady) && !first.is_null() {
            let item = first.container(Field::EpollItemLink);
            thread.watch.ready = item.get::<u32>(Field::EpollItemDescriptor) + 1;
        }
    }
}

/// An interrupt runs on a stack of its own, unless it came from user space: and then the task did
/// not enter the kernel by a call. The tracepoint's arguments lie on the stack that is in use.
#[inline(always)]
fn is_in_interrupt(context: Context, current: Task) -> bool {
    let (here, saved) = (Task(context.0).address().0, current.registers());
    let is_on_own_stack = (current.address().get(Field::TaskStack)..saved.0).contains(&here);
    let has_no_user_space = current.get::<u32>(Field::TaskFlags) & (PF_KTHREAD | PF_EXITING) != 0;
    current.get::<u32>(Field::TaskGlobalId) == 0
        || !is_on_own_stack
        || !(has_no_user_space || entered_by_call(saved))
}

#[inline(always)]
fn report_wake(context: Context, sleeper: Task, thread: &Thread, time: u64) {
    let Some(Cpu { wake: payload, sleep, .. }) = this_cpu() else { return };
    if is_in_deep_sleep(sleeper) || awaits_own_request(&thread.watch) {
        describe_sleep(sleeper, thread, time, sleep.reuse());
        sleep.send(context, time);
    }
    let current = Task::current();
    let wake = describe_wake(payload, sleeper, thread, time);
    context.frames(&mut wake.waker_frames);
    // Under an interrupt's frames are those of the call that it interrupted.
    if is_hidden(current.address()) && entered_by_call(current.registers()) {
        wake.waker_frames = [0; _];
    }
    if !is_in_interrupt(context, current) {
        wake.header.flags = 0;
        identify(current.address(), &mut wake.waker);
        // A task that is exiting has lost its memory, and one from outside the namespace its name.
        if wake.waker.pid != 0 && !current.address().follow(Field::TaskMemory).is_null() {
            if send_with_stack(context, stack_pointer(current.registers()), payload) {
                return;
            }
            payload.item.header.flags = Wake::STACK_LOST;
        }
    }
    payload.send(context, time);
}

/// A kernel may run no program for a wake-up. Until the thread runs, its stack still shows where it slept.
#[inline(always)]
fn report_missed_wake(context: Context, sleeper: Task, thread: &Thread, time: u64) {
    let Some(Cpu { wake: payload, .. }) = this_cpu() else { return };
    let wake = describe_wake(payload, sleeper, thread, time);
    wake.waker_frames = [0; _];
    payload.send(context, time);
}

/// All of the item but the waker's part.
#[inline(always)]
fn describe_wake<'a>(
    payload: &'a mut Single<Wake>,
    sleeper: Task,
    thread: &Thread,
    time: u64,
) -> &'a mut Wake {
    let wake = payload.reuse();
    wake.header = header::<Wake>(kind::WAKE, Wake::IN_INTERRUPT, thread, time);
    (wake.since, wake.asleep_since) = (thread.watch.since, thread.watch.off_since);
    task_frames(sleeper, &mut wake.sleeper_frames);
    wake.waker = Party::default();
    wake
}
