//! Long spans alone, which are all that a narrow selection or a recording of release 0.1 has.

use tracer_ebpf::item::{Call, Start, kind};
use tracer_ebpf::why::{self, Retry, Split, off_cpu, role};
use zerocopy::IntoBytes;

use super::{OPTIONS, analyse};
use crate::format::payload::{Note, Other, call_flag};
use crate::trace::script::{MS, Script, Step, header, number, party, split};
use crate::trace::{Event, Options, Waker};
use crate::why::cause::Idle;
use crate::why::{Cause, Report};

const LONG: (u64, u64) = (1000, 1200);
const THREADS: [u32; 6] = [100, 101, 102, 103, 200, 300];
const MUTEX: [u64; 3] = [0x5000, 128, 2];
const CONDITION: [u64; 3] = [0x6000, 137, 0];

fn report(write: impl FnOnce(&mut Script) -> &mut Script) -> Report {
    let options = crate::why::Options { follows_work: false, ..OPTIONS };
    analyse(options, write(&mut Script::with_threads(&THREADS)).mark(2000))
}

fn first_text(write: impl FnOnce(&mut Script) -> &mut Script) -> String {
    report(write).findings.first().expect("a finding").text()
}

fn long(name: &str, args: &[u64], result: i64) -> Step {
    Step::new(101, LONG, name, args, result)
}

/// What the one long call of a script is judged to be.
fn only(write: impl FnOnce(&mut Script) -> &mut Script) -> Result<Idle, Cause> {
    let report = report(write);
    match (&report.findings[..], &report.idle[..]) {
        ([finding], []) => Err(finding.cause),
        ([], [waits]) => Ok(waits.reason),
        other => panic!("not one judgement: {other:?}"),
    }
}

fn judged(step: Step) -> Result<Idle, Cause> {
    only(|script| script.call(step))
}

#[test]
fn a_server_that_waits_for_its_clients_is_idle() {
    assert_eq!(judged(long("accept4", &[3], 4).on_socket(role::OTHER, 0, 0)), Ok(Idle::Listener));
    assert_eq!(
        judged(long("read", &[3], 9).on_socket(role::ACCEPTED, 999, 998)),
        Ok(Idle::NextRequest)
    );
}

#[test]
fn a_client_that_spoke_last_waits_for_a_reply_and_a_subscriber_is_idle() {
    let read = |sent, received| long("read", &[3], 9).on_socket(role::CLIENT, sent, received);
    assert_eq!(
        first_text(|script| script.call(read(999, 0))),
        "t101 (thread 101) waited 200ms for 10.0.0.1:80 to reply."
    );
    assert_eq!(judged(read(990, 999)), Err(Cause::Reply));
    assert_eq!(judged(read(1, 999)), Ok(Idle::Input));
}

#[test]
fn poll_and_epoll_are_judged_by_the_descriptor_that_became_ready() {
    let pollfds = [[9, 1], [3, 1 << 16 | 1u32]];
    let poll =
        |role| long("poll", &[64, 2], 1).memory(64, pollfds.as_bytes()).on_socket(role, 999, 998);
    let epoll = |role| {
        long("epoll_wait", &[5], 1).with(|it| it.circumstances.ready = 3).on_socket(role, 999, 998)
    };
    assert_eq!([poll(role::CLIENT), epoll(role::CLIENT)].map(judged), [Err(Cause::Reply); 2]);
    assert_eq!(
        [poll(role::ACCEPTED), epoll(role::ACCEPTED)].map(judged),
        [Ok(Idle::NextRequest); 2]
    );
    assert_eq!(judged(long("epoll_wait", &[5], 0)), Ok(Idle::Timeout));
}

#[test]
fn a_slow_connect_and_a_full_socket_are_stalls() {
    assert_eq!(judged(long("connect", &[3], 0).on_socket(role::CLIENT, 0, 0)), Err(Cause::Connect));
    assert_eq!(
        judged(long("write", &[3], 9).on_socket(role::ACCEPTED, 999, 1)),
        Err(Cause::SocketFull)
    );
}

#[test]
fn a_sleep_is_idle_unless_a_request_waits_for_its_answer() {
    let in_request =
        |name, at: u64| long(name, &[5], 0).with(|it| it.circumstances.request_at = at * MS);
    assert_eq!(judged(in_request("nanosleep", 0)), Ok(Idle::Sleep));
    assert_eq!(judged(in_request("nanosleep", 999)), Err(Cause::InRequest));
    assert_eq!(judged(in_request("epoll_wait", 999)), Ok(Idle::Timeout));
}

#[test]
fn a_futex_is_told_by_its_caller_and_without_names_by_its_word() {
    let from = |function, args: [u64; 3]| {
        only(|script| script.stack(101, LONG.0, function).call(long("futex", &args, 0)))
    };
    assert_eq!(from("pthread_rwlock_wrlock", CONDITION), Err(Cause::Lock));
    assert_eq!(from("std::sync::Condvar::wait", MUTEX), Ok(Idle::Condition));
    assert_eq!(from("pthread_join", CONDITION), Ok(Idle::Join));
    assert_eq!(judged(long("futex", &MUTEX, 0)), Err(Cause::Lock));
    assert_eq!(judged(long("futex", &CONDITION, 0)), Ok(Idle::Condition));
    assert_eq!(judged(long("futex", &CONDITION, -110)), Ok(Idle::Timeout));
}

#[test]
fn the_newer_futex_calls_have_no_command_among_their_arguments() {
    for like_lock_pi in [6, 13] {
        for name in ["futex_wait", "futex_waitv"] {
            assert_eq!(judged(long(name, &[0x5000, like_lock_pi], 0)), Ok(Idle::Condition));
        }
    }
    assert_eq!(judged(long("futex_wait", &[0x5000, 2, u32::MAX.into(), 2], 0)), Err(Cause::Lock));
}

#[test]
fn a_poll_is_a_sleep_only_if_it_is_known_to_have_no_descriptors() {
    assert_eq!([0, 64].map(|array| judged(long("poll", &[array, 0], 0))), [Ok(Idle::Sleep); 2]);
    let restarted = report(|script| {
        script.call(Step::new(101, (900, 999), "poll", &[64, 2], -516));
        script.call(long("restart_syscall", &[], 1))
    });
    let idle = restarted.idle.iter().map(|waits| (waits.reason, waits.count));
    assert_eq!(Vec::from_iter(idle), [(Idle::Events, 2)]);
}

#[test]
fn a_function_is_known_by_whole_words_of_its_name() {
    let from = |function| {
        only(|script| script.stack(101, LONG.0, function).call(long("futex", &MUTEX, 0)))
    };
    assert_eq!(
        [from("spark::execute"), from("Thread::park")],
        [Err(Cause::Lock), Ok(Idle::Condition)]
    );
}

#[test]
fn the_mutex_of_musl_is_known_by_its_word() {
    assert_eq!(judged(long("futex", &[0x5000, 128, 0x8000_0010], 0)), Err(Cause::Lock));
}

#[test]
fn the_owner_of_a_mutex_is_found_by_its_id_in_its_own_namespace() {
    let text = first_text(|script| {
        let start = Start {
            header: header(kind::START, 102, 1),
            comm: party(102).comm,
            ..Start::default()
        };
        let wait = long("futex", &MUTEX, 0).memory(MUTEX[0], [2, 0, 7u32].as_bytes());
        script
            .item(&start, [7, 0u32].as_bytes())
            .call(wait.pending().flags(Call::STUCK | call_flag::AT_END))
    });
    assert!(text.ends_with("t102 (thread 102) holds it."), "{text}");
}

#[test]
fn a_chain_of_waiters_leads_to_the_thread_that_was_busy_and_is_one_finding() {
    let report = report(|script| {
        script.gap(100, (500, 1199), Split::default());
        for (waiter, waker, end) in [(101, 100, 1200), (102, 101, 1201), (103, 102, 1202)] {
            script.wake(waiter, (1000, end), Some(waker), "futex_wake");
            script.call(Step::new(waiter, (1000, end), "futex", &MUTEX, 0));
        }
        script
    });
    let [lock] = &report.findings[..] else { panic!("{:?}", report.findings) };
    assert_eq!(
        lock.text(),
        "t101 (thread 101) and 2 other threads waited 597ms (3 times, the longest 199ms) for a lock. \
         t100 (pid 100) held it, and was computing meanwhile."
    );
}

#[test]
fn a_wait_that_ran_out_was_ended_by_its_timer_though_the_wake_up_was_missed() {
    let is_by_timer = |step| {
        let (mut script, mut found) = (Script::default(), false);
        script.call(step).play(Options { explains: true, ..Options::default() }, |event| {
            if let Event::Call(call) = event {
                found = matches!(call.why.as_ref().unwrap().waker, Some(Waker::Timer));
            }
        });
        found
    };
    assert!(is_by_timer(long("nanosleep", &[], 0)) && is_by_timer(long("epoll_wait", &[], 0)));
    assert!(is_by_timer(long("futex", &CONDITION, -110)));
    assert!(!is_by_timer(long("nanosleep", &[], -4)) && !is_by_timer(long("epoll_wait", &[], 1)));
    assert!(!is_by_timer(long("futex", &CONDITION, 0)));
}

#[test]
fn an_interrupt_has_no_task_even_when_a_thread_does_its_work() {
    let waker = |thread, function| {
        let (mut script, mut found) = (Script::default(), String::new());
        script.wake(101, LONG, thread, function).call(long("nanosleep", &[], 0));
        script.play(Options { explains: true, ..Options::default() }, |event| {
            if let Event::Call(call) = event {
                found = match call.why.as_ref().unwrap().waker.as_ref().unwrap() {
                    Waker::Task(task) => task.thread.tid.to_string(),
                    other => format!("{other:?}"),
                };
            }
        });
        found
    };
    assert_eq!([waker(None, "hrtimer_wakeup"), waker(Some(200), "hrtimer_wakeup")], ["Timer"; 2]);
    assert_eq!([waker(Some(200), "net_rx_action"), waker(None, "nvme_irq")], ["Softirq", "Irq"]);
    assert_eq!(waker(Some(200), "pipe_write"), "200");
}

#[test]
fn of_two_full_pipes_the_one_nearest_to_the_slow_reader_leads() {
    let text = first_text(|script| {
        script
            .wake(200, LONG, Some(300), "pipe_read")
            .call(Step::new(200, LONG, "write", &[3], 1).on_pipe(2, 0));
        script
            .wake(100, (900, 1201), Some(200), "pipe_read")
            .call(Step::new(100, (900, 1201), "write", &[3], 1).on_pipe(1, 0))
    });
    assert_eq!(
        text,
        "t200 (pid 200) waited 200ms to write to a pipe that was full. t300 (pid 300) has the other end."
    );
}

#[test]
fn an_empty_pipe_that_no_work_waits_on_is_idle() {
    assert_eq!(judged(long("read", &[3], 1).on_pipe(1, 999)), Ok(Idle::Input));
}

#[test]
fn each_part_of_a_span_goes_to_its_own_cause() {
    let spent =
        |split| long("fsync", &[3], 0).on_file("log").with(|it| it.circumstances.split = split);
    let throttled = Split { throttled: 200 * MS, ..split(off_cpu::RUNQUEUE, 200) };
    let splits =
        [Split::default(), split(off_cpu::DISK, 199), split(off_cpu::STOPPED, 200), throttled];
    assert_eq!(
        splits.map(spent).map(judged),
        [Cause::InKernel, Cause::Disk, Cause::Stopped, Cause::Throttled].map(Err)
    );
    assert_eq!(
        only(|script| script.gap(101, LONG, split(off_cpu::SLEEPING, 195))),
        Err(Cause::Fault)
    );
    assert_eq!(judged(spent(split(off_cpu::SLEEPING, 200))), Err(Cause::Disk));
    assert_eq!(judged(long("ioctl", &[3], 0)), Err(Cause::Blocked));
}

#[test]
fn the_time_of_several_files_is_not_put_down_to_one() {
    let text = |second| {
        first_text(|script| {
            script.call(long("fsync", &[3], 0).on_file("log"));
            script.call(Step::new(101, (1300, 1400), "fsync", &[3], 0).on_file(second))
        })
    };
    assert!(text("log").contains("in fsync on /log."));
    assert!(text("table").contains("in fsync on /log among others."));
}

#[test]
fn a_sleep_that_ends_late_for_want_of_a_cpu_is_not_idle() {
    let mut late = Split { preemptor: party(300), ..split(off_cpu::RUNQUEUE, 150) };
    late.off_cpu[off_cpu::SLEEPING as usize] = 50 * MS;
    let report = report(|script| {
        script.call(long("nanosleep", &[], 0).with(|it| it.circumstances.split = late))
    });
    let text = "t101 (thread 101) was runnable but not running for 150ms, waiting for a CPU. t300 (pid 300) ran instead.";
    assert_eq!((report.findings[0].text().as_str(), report.idle.len()), (text, 0));
}

#[test]
fn a_cycle_of_lock_owners_is_a_deadlock_and_a_wait_on_it_is_held_up_but_not_in_it() {
    let stuck = |tid, mutex: u64, owner: u32| {
        let step = Step::new(tid, LONG, "futex", &[mutex, 128, 2], 0)
            .memory(mutex, [2, 0, owner].as_bytes());
        step.pending().flags(Call::STUCK | call_flag::AT_END)
    };
    let cycle = report(|script| {
        script.call(stuck(101, 64, 102)).call(stuck(102, 128, 103)).call(stuck(103, 64, 102))
    });
    let causes: Vec<_> =
        cycle.findings.iter().map(|it| (it.cause, it.count, it.cycle.len())).collect();
    assert_eq!(causes, [(Cause::Deadlock, 3, 2)]);
    // A word that names another process's thread is not a mutex's.
    let foreign = first_text(|script| script.call(stuck(101, 64, 200)));
    assert_eq!(foreign, "t101 (thread 101) waited 200ms for a lock, until the trace ended.");
}

#[test]
fn the_attempts_at_a_lock_are_one_episode_and_its_sleeps_are_not_idle() {
    let retry = |sleeps| Retry { since: 1000 * MS, number: number("flock"), errno: 11, sleeps };
    let attempt = |at, sleeps, result| {
        let step = Step::new(101, (at, at), "flock", &[3], result).on_file("lock");
        step.flags(Call::UNSELECTED | Call::RETRY).with(|it| it.circumstances.retry = retry(sleeps))
    };
    let report = report(|script| {
        script.nap(101, (1001, 1048)).note(
            101,
            1049,
            &Note::LockHolder(Other { since: 1050 * MS, pid: 200, comm: b"t200".into() }),
        );
        let sleep = Step::new(101, (1051, 1099), "nanosleep", &[], 0)
            .with(|it| it.circumstances.retry = retry(2));
        script.call(attempt(1050, 1, -11)).call(sleep).call(attempt(1100, 2, 0))
    });
    let text = "t101 (thread 101) spent 100ms retrying flock on /lock: it got EAGAIN and slept, 2 times. \
                t200 (pid 200) held the lock.";
    assert_eq!(
        (report.findings[0].text().as_str(), report.findings.len(), report.idle.len()),
        (text, 1, 0)
    );
}

#[test]
fn a_long_sleep_whose_wake_up_was_not_seen_is_counted() {
    let sleep = |span| Step::new(101, span, "futex", &[0x6000, 137], 0);
    let seen = report(|script| script.woken(101, (1000, 1100), "futex", 102));
    let unseen =
        report(|script| script.call(sleep((1000, 1100))).call(sleep((1200, 1300)).pending()));
    assert_eq!((seen.lost_wakes, unseen.lost_wakes), (0, 1));
}

#[test]
fn attempts_to_connect_name_their_destination() {
    let attempt = |at, sleeps| {
        let retry = Retry { since: 1000 * MS, number: number("connect"), errno: 111, sleeps };
        let step = Step::new(101, (at, at), "connect", &[3, 0x6000, 16], -111);
        let step = step.memory(0x6000, &[2, 0, 0x1f, 0x90, 10, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0]);
        step.flags(Call::UNSELECTED | Call::RETRY).with(|it| it.circumstances.retry = retry)
    };
    let text =
        report(|script| script.call(attempt(1050, 1)).call(attempt(1100, 2))).findings[0].text();
    assert!(text.contains("retrying connect to 10.0.0.7:8080"), "{text}");
}

#[test]
fn many_short_calls_are_a_finding_unless_they_are_idle_or_add_up_to_little() {
    let many = |name: &str, kind: u32, total: u64| {
        let sample = Step::new(101, (1000, 1002), name, &[3], 0)
            .on_file("log")
            .flags(Call::UNSELECTED | Call::SAMPLED);
        let key = why::TotalKey { pid: 100, number: number(name), ..Default::default() };
        let sums = why::Total {
            calls: 500,
            total_ns: total * MS,
            off_cpu: split(kind, total).off_cpu,
            ..Default::default()
        };
        let header = tracer_ebpf::item::Header {
            flags: why::Totals::SHORT,
            ..header(kind::TOTALS, 0, 2000)
        };
        let sample = sample.with(|it| it.circumstances.split = split(kind, 2));
        let report = report(|script| {
            script.call(sample).item(&why::Totals { header, key, total: sums }, &[])
        });
        report.findings.first().map(|finding| finding.text())
    };
    let text = "t101 (thread 101) spent 1s in 500 short calls of fdatasync (2ms on average), mostly on /log, \
                largely waiting for the disk.";
    assert_eq!(many("fdatasync", off_cpu::DISK, 1000).as_deref(), Some(text));
    assert_eq!(
        [many("fdatasync", off_cpu::DISK, 60), many("nanosleep", off_cpu::SLEEPING, 1000)],
        [None, None]
    );
    assert!(
        many("nanosleep", off_cpu::RUNQUEUE, 1000)
            .unwrap()
            .contains("runnable but not running for 1s")
    );
}

#[test]
fn a_deadlock_is_still_found_after_a_signal_has_ended_its_threads() {
    let report = report(|script| {
        for (tid, mutex, owner) in [(101, 64, 102u32), (102, 128, 101)] {
            let wait = |until| Step::new(tid, (1000, until), "futex", &[mutex, 128, 2], -512);
            script.call(
                wait(1100).memory(mutex, [2, 0, owner].as_bytes()).pending().flags(Call::STUCK),
            );
            script.wake(tid, LONG, Some(300), "complete_signal").call(wait(1200));
        }
        script
    });
    let [deadlock] = &report.findings[..] else { panic!("{:?}", report.findings) };
    assert!(deadlock.text().starts_with("Deadlock") && !deadlock.text().contains("t300"));
}

#[test]
fn waits_that_were_given_up_at_different_times_are_no_deadlock() {
    let causes = |second: u64| {
        let report = report(|script| {
            for (tid, holder, from) in [(200, 300, 1000), (300, 200, second)] {
                let holder = Other { since: from * MS, pid: holder, comm: Vec::new() };
                script.note(tid, from + 1, &Note::LockHolder(holder));
                script.call(Step::new(tid, (from, from + 200), "flock", &[3], -512));
            }
            script
        });
        report.findings[0].cause
    };
    assert_eq!([causes(1100), causes(1500)], [Cause::Deadlock, Cause::FileLock]);
}

#[test]
fn a_deadlock_of_two_files_has_another_file_than_its_example() {
    let report = report(|script| {
        for (tid, holder, file) in [(200, 300, "a"), (300, 200, "b")] {
            let holder = Other { since: LONG.0 * MS, pid: holder, comm: Vec::new() };
            script.note(tid, 1199, &Note::LockHolder(holder));
            script.call(Step::new(tid, LONG, "flock", &[3], -512).on_file(file));
        }
        script
    });
    let finding = &report.findings[0];
    assert_eq!((finding.cause, finding.has_other_files), (Cause::Deadlock, true));
}

#[test]
fn the_sender_of_a_signal_is_not_the_other_end() {
    let text = first_text(|script| {
        script
            .wake(101, LONG, Some(300), "complete_signal")
            .call(long("write", &[3], 9).on_pipe(1, 0))
    });
    assert_eq!(text, "t101 (thread 101) waited 200ms to write to a pipe that was full.");
}

#[test]
fn a_lock_is_held_by_its_holder_and_not_by_what_that_waits_for() {
    let text = first_text(|script| {
        script
            .wake(102, LONG, Some(300), "pipe_write")
            .call(Step::new(102, LONG, "read", &[3], 1).on_pipe(1, 0));
        script.wake(101, (1000, 1201), Some(102), "futex_wake").call(Step::new(
            101,
            (1000, 1201),
            "futex",
            &MUTEX,
            0,
        ))
    });
    assert!(
        text.ends_with(
            "t102 (thread 102) held it, and waited to read from an empty pipe meanwhile. t300 (pid 300) \
             writes to that pipe."
        ),
        "{text}"
    );
}

/// Who is said to have held 100's lock. 400 wakes it, just after 300 has ended its own wait.
fn holder_in_chain(first: (&str, u64, &str), second: (&str, u64, &str)) -> u32 {
    let report = report(|script| {
        script.start(400, 0, 0, Start::PEER);
        for (tid, waker, span, (name, argument, file)) in
            [(400, 300, LONG, second), (100, 400, (1000, 1201), first)]
        {
            script.stack(tid, span.0, "mutex_lock").wake(tid, span, Some(waker), "wake_up");
            script.call(Step::new(tid, span, name, &[argument], 0).on_file(file));
        }
        script
    });
    report.findings[0].culprit.as_ref().unwrap().thread.tid.0
}

#[test]
fn a_chain_of_holders_is_followed_only_through_waits_for_the_same_lock() {
    let pairs = [
        (("futex", 64, ""), ("futex", 128, "")),
        (("flock", 3, "a"), ("flock", 3, "b")),
        (("semop", 1, ""), ("semop", 2, "")),
    ];
    let holders = pairs.map(|(one, other)| [one, other].map(|next| holder_in_chain(one, next)));
    assert_eq!(holders, [[300, 400]; 3]);
}

#[test]
fn the_array_of_futex_waitv_is_not_a_lock() {
    let wait = ("futex_waitv", 64, "");
    assert_eq!(holder_in_chain(wait, wait), 400);
    let like_a_mutex = long("futex_waitv", &[64, 1], 0).memory(64, [2, 0, 102u32].as_bytes());
    let stuck = like_a_mutex.pending().flags(Call::STUCK | call_flag::AT_END);
    assert_eq!(
        first_text(|script| script.stack(101, LONG.0, "mutex_lock").call(stuck)),
        "t101 (thread 101) waited 200ms for a lock, until the trace ended."
    );
}

#[test]
fn file_locks_make_a_deadlock_only_of_processes_that_have_no_other_thread() {
    let first = |a: u32, b: u32| {
        let report = report(|script| {
            for (tid, holder) in [(a, b), (b, a)] {
                script.note(
                    tid,
                    1199,
                    &Note::LockHolder(Other { since: 1000 * MS, pid: holder, comm: Vec::new() }),
                );
                script.call(
                    Step::new(tid, LONG, "flock", &[3], 0)
                        .pending()
                        .flags(Call::STUCK | call_flag::AT_END),
                );
            }
            script
        });
        report.findings[0].cause
    };
    assert_eq!([first(200, 300), first(100, 300)], [Cause::Deadlock, Cause::FileLock]);
}

#[test]
fn processes_that_ended_with_little_leave_room_for_one_whose_short_calls_matter() {
    let report = report(|script| {
        for index in 1..=5000 {
            let (pid, total) = (100 * index, if index == 5000 { 1000 } else { 2 });
            let at = 1000 + 2 * u64::from(index);
            let sample = Step::new(pid, (at, at + 1), "fdatasync", &[3], 0)
                .flags(Call::UNSELECTED | Call::SAMPLED);
            let key = why::TotalKey { pid, number: number("fdatasync"), ..Default::default() };
            let total = why::Total { calls: 500, total_ns: total * MS, ..Default::default() };
            let flags = why::Totals::SHORT | crate::format::payload::LAST_TOTAL;
            let header = tracer_ebpf::item::Header { flags, ..header(kind::TOTALS, 0, at + 1) };
            script.call(sample).item(&why::Totals { header, key, total }, &[]);
        }
        script
    });
    let found = report.findings.iter().map(|it| (it.example.thread.pid.0, it.total_ns));
    assert_eq!((Vec::from_iter(found), report.ungrouped_ns), (vec![(500_000, 1000 * MS)], 0));
}
