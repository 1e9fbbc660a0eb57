//! Each cause in the kernel is named where its evidence is, and not where that lacks.

use tracer_ebpf::causes::{DeepSleep, TcpDelay, lock};
use tracer_ebpf::item::{Header, Start, kind};
use tracer_ebpf::why::{Hot, Split, Tick, Wake, off_cpu};
use zerocopy::FromZeros;

use super::{OK, client, get, report_on, texts, upstream};
use crate::format::payload::{self, CpuLimit, DiskLoad, Limits, Note, Overflow};
use crate::trace::script::{End, MS, Script, Step, header, party, split};
use crate::why::diagnosis::KnownCause::{self, *};
use crate::why::{Cause, Report};

const LONG: (u64, u64) = (1000, 1200);

fn causes_of(report: &Report) -> Vec<Option<KnownCause>> {
    report.findings.iter().map(|finding| finding.diagnosis().map(|it| it.cause)).collect()
}

impl Script {
    fn slept_in(&mut self, functions: &str) -> &mut Self {
        let (header, sleeper_frames) =
            (header(kind::WAKE, 100, LONG.1), self.kernel_frames(functions));
        self.item(&Wake { header, since: LONG.0 * MS, sleeper_frames, ..Wake::new_zeroed() }, &[])
    }

    fn tick(&mut self, time: u64, functions: &str, stolen: u64) -> &mut Self {
        let (header, frames) = (header(kind::HOT, 100, time), self.kernel_frames(functions));
        self.item(
            &Tick { hot: Hot { header, since: LONG.0 * MS, frames }, stolen_ns: stolen * MS },
            &[],
        )
    }

    fn long_call(&mut self, name: &str, split: Split) -> &mut Self {
        self.call(Step::new(100, LONG, name, &[3], 0).with(|it| it.circumstances.split = split))
    }

    fn tcp_delay(&mut self, tid: u32, end: End, flags: u32, (from, to): (u64, u64)) -> &mut Self {
        let header = Header { flags, ..header(kind::TCP_DELAY, tid, to) };
        let (since, until, socket) = (from * MS, to * MS, end.inode());
        self.item(&TcpDelay { header, since, until, socket, ..TcpDelay::default() }, &[])
    }
}

fn asleep(kind: u32, functions: &str) -> Report {
    report_on(&[100], |script| _ = script.slept_in(functions).long_call("write", split(kind, 200)))
}

/// Each of twenty ticks is in the first stack if its number is under `count`, and else in the second.
fn running(count: u64, [first, second]: [&str; 2]) -> Report {
    report_on(&[100], |script| {
        for tick in 0..20 {
            script.tick(LONG.0 + 5 + 10 * tick, if tick < count { first } else { second }, 0);
        }
        script.long_call("write", Split::default());
    })
}

#[test]
fn a_sleep_has_the_cause_that_its_stack_shows_and_a_like_stack_has_none() {
    for (cause, stack, like) in [
        (Frozen, "percpu_rwsem_wait mnt_want_write", "percpu_rwsem_wait cgroup_can_fork"),
        (DescriptorTable, "synchronize_rcu expand_fdtable.isra.0", "alloc_fd"),
        (GracePeriod, "synchronize_rcu packet_release", "packet_release"),
        (
            CgroupReclaim,
            "reclaim_throttle try_to_free_mem_cgroup_pages filemap_fault",
            "charge_memcg",
        ),
        (CgroupThrottling, "__mem_cgroup_handle_over_high", "mem_cgroup_oom_synchronize"),
        (Compaction, "compact_zone", "migration_entry_wait"),
        (Reclaim, "reclaim_throttle try_to_free_pages", "reclaim_throttle"),
        (DirtyPages, "balance_dirty_pages", "balance_dirty_pages_ratelimited"),
        (Fuse, "request_wait_answer", "fuse_dev_do_read"),
        (
            AddressSpaceLock,
            "down_write_killable vm_mmap_pgoff",
            "msleep some_driver_mmap vm_mmap_pgoff",
        ),
        (InodeLock, "do_unlinkat", "rpc_wait_bit_killable do_unlinkat"),
        (
            InodeLock,
            "__rt_mutex_slowlock_locked iterate_dir",
            "__rt_mutex_slowlock_locked tty_write",
        ),
        (Journal, "jbd2_log_wait_commit", "ext4_sync_file"),
        (Swap, "folio_wait_bit_common do_swap_page", "do_anonymous_page"),
        (MajorFaults, "folio_wait_bit_common filemap_fault", "folio_wait_bit_common filemap_read"),
        (
            AcceptQueue,
            "unix_wait_for_peer unix_stream_connect",
            "unix_wait_for_peer unix_dgram_sendmsg",
        ),
    ] {
        assert_eq!(causes_of(&asleep(off_cpu::SLEEPING, stack)), [Some(cause)], "{stack}");
        assert_eq!(causes_of(&asleep(off_cpu::SLEEPING, like)), [None], "{like}");
    }
}

#[test]
fn time_on_a_cpu_has_the_cause_that_its_ticks_show_and_a_like_stack_has_none() {
    for (cause, stack, like) in [
        (
            Interrupts,
            "ip_rcv handle_softirqs irq_exit_rcu",
            "ip_rcv handle_softirqs __local_bh_enable_ip",
        ),
        (Reclaim, "shrink_node try_to_free_pages", "get_page_from_freelist"),
        (Fork, "copy_page_range dup_mmap", "dup_fd copy_process"),
        (Swap, "zram_read_page do_swap_page", "filemap_fault"),
        (AddressSpaceLock, "rwsem_down_write_slowpath down_write __vm_munmap", "__vm_munmap"),
    ] {
        assert_eq!(causes_of(&running(20, [stack, like])), [Some(cause)], "{stack}");
        assert_eq!(causes_of(&running(1, [stack, like])), [None], "{like}");
    }
}

#[test]
fn a_cause_gets_its_share_of_the_ticks() {
    let report = running(8, ["try_to_free_pages", "copy_from_user"]);
    let parts = report.findings.iter().map(|it| (it.diagnosis().is_some(), it.total_ns / MS));
    assert_eq!(Vec::from_iter(parts), [(false, 120), (true, 80)]);
}

#[test]
fn stolen_time_is_named_if_it_is_much_of_a_span() {
    let with = |stolen| {
        causes_of(&report_on(&[100], |script| {
            script.tick(1190, "", stolen).gap(100, LONG, Split::default());
        }))
    };
    assert_eq!((with(180), with(10)), (vec![Some(Stolen)], vec![None]));
}

/// Release 0.1 recorded every sleep that nothing can interrupt as disk wait.
#[test]
fn a_wait_for_a_grace_period_in_an_old_recording_is_no_disk_wait() {
    let report = asleep(off_cpu::DISK, "synchronize_rcu expand_files");
    assert_eq!(report.findings[0].cause, Cause::Blocked);
    assert!(!texts(&report)[0].contains("disk"), "{:?}", texts(&report));
}

#[test]
fn a_call_that_sleeps_beyond_any_signal_is_neither_idle_nor_waiting_for_a_files_lock() {
    for call in ["epoll_wait", "fcntl"] {
        let report = report_on(&[100], |script| {
            let header = Header {
                flags: DeepSleep::UNINTERRUPTIBLE,
                ..header(kind::DEEP_SLEEP, 100, LONG.1)
            };
            script.item(&DeepSleep { header, since: LONG.0 * MS, ..DeepSleep::new_zeroed() }, &[]);
            script.slept_in("msleep").long_call(call, split(off_cpu::SLEEPING, 200));
        });
        assert_eq!(
            (super::causes(&report), causes_of(&report)),
            (vec![Cause::Blocked], vec![None])
        );
    }
}

#[test]
fn names_from_the_machine_stay_text() {
    let hostile = "a\x1b[2Jb";
    let lock = report_on(&[100, 200], |script| {
        let mut sleep = DeepSleep::new_zeroed();
        sleep.header = header(kind::DEEP_SLEEP, 100, LONG.1);
        sleep.since = LONG.0 * MS;
        sleep.lock = lock::DIRECTORY;
        sleep.holder = party(200);
        sleep.name[..hostile.len()].copy_from_slice(hostile.as_bytes());
        script.item(&sleep, &[]).slept_in("").long_call("mkdir", split(off_cpu::SLEEPING, 200));
    });
    let quota = report_on(&[100], |script| {
        let cpu = Some(CpuLimit { cgroup: hostile.into(), quota_us: 50_000, period_us: 100_000 });
        script.note(100, 1, &Note::Limits(Limits { cpu, memory: None }));
        script.gap(100, LONG, Split { throttled: 200 * MS, ..split(off_cpu::RUNQUEUE, 200) });
    });
    let disk = report_on(&[100], |script| {
        let load = DiskLoad { since: LONG.0 * MS, name: hostile.into(), ..DiskLoad::default() };
        script.note(100, 1199, &Note::Disk(load)).long_call("read", split(off_cpu::DISK, 200));
    });
    for (report, part) in [
        (lock, r"directory is a\x1b[2Jb. t200 (pid 200) held it."),
        (quota, r"cgroup a\x1b[2Jb may run for 50ms in every 100ms"),
        (disk, r"device is a\x1b[2Jb, which completed no request"),
    ] {
        assert!(texts(&report)[0].contains(part), "{:?}", texts(&report));
    }
}

#[test]
fn a_wait_for_a_cpu_that_a_program_has_is_neither_a_quota_nor_interrupts() {
    let waited = Split { preemptor: party(200), ..split(off_cpu::RUNQUEUE, 200) };
    assert_eq!(causes_of(&report_on(&[100], |script| _ = script.gap(100, LONG, waited))), [None]);
}

/// A request that thread 100 sends at this time, and whose reply it reads 210 ms later.
fn ask(script: &mut Script, time: u64) -> &mut Script {
    let done = time + 210;
    script.write(100, time, upstream(0), &get("/order")).read(100, (done, done), upstream(0), OK)
}

#[test]
fn a_retransmission_takes_only_its_own_part_of_a_request() {
    let report = report_on(&[100], |script| {
        ask(script.tcp_delay(100, upstream(0), TcpDelay::DATA_LOST, (100, 250)), 100);
    });
    let parts =
        report.findings.iter().map(|it| (it.diagnosis().map(|it| it.cause), it.total_ns / MS));
    assert_eq!(Vec::from_iter(parts)[0], (Some(Retransmission), 150));
}

#[test]
fn an_overflow_explains_a_lost_syn_also_if_it_has_dropped_the_first_data_since() {
    let report = report_on(&[100], |script| {
        let (address, client) = (([10, 0, 0, 1], 9000).into(), Some(upstream(0).inode()));
        let overflow =
            Note::Overflow(Overflow { address, backlog: 5, dropped: 9, process: None, client });
        script.write(100, 100, upstream(0), &get("/order"));
        for (flags, span) in
            [(TcpDelay::SYN_LOST, (100, 1100)), (TcpDelay::FIRST_DATA_LOST, (1101, 1300))]
        {
            script.note(100, span.1 - 1, &overflow).tcp_delay(100, upstream(0), flags, span);
        }
        script.read(100, (1300, 1300), upstream(0), OK);
    });
    assert_eq!(causes_of(&report), [Some(AcceptQueue)]);
}

#[test]
fn a_retransmission_by_the_server_holds_up_the_clients_request() {
    let report = report_on(&[100], |script| {
        let far = upstream(0).across();
        script.start(200, 0, 0, Start::PEER);
        script.read(200, (100, 100), far, &get("/order")).write(200, 101, far, OK);
        ask(script.tcp_delay(200, far, TcpDelay::DATA_LOST, (101, 309)), 100);
    });
    let evidence = &report.findings[0].diagnosis().unwrap().evidence;
    assert_eq!(evidence, "the server had no ACK for 208ms, and retransmitted once");
}

#[test]
fn data_that_follows_an_ack_once_is_chance_and_twice_is_nagle() {
    let with = |times: &[u64]| {
        causes_of(&report_on(&[100], |script| {
            for &time in times {
                let awaited = (time + 1, time + 209);
                ask(script.tcp_delay(100, upstream(0), TcpDelay::AWAITED_ACK, awaited), time);
            }
        }))
    };
    assert_eq!((with(&[100]), with(&[100, 400])), (vec![None], vec![Some(Nagle)]));
}

#[test]
fn data_that_follows_an_ack_in_few_of_the_like_waits_is_chance() {
    let report = report_on(&[100], |script| {
        for time in (100..1900).step_by(250) {
            if [600, 1100].contains(&time) {
                script.tcp_delay(100, upstream(0), TcpDelay::AWAITED_ACK, (time + 1, time + 209));
            }
            ask(script, time);
        }
    });
    assert_eq!(causes_of(&report), [None]);
}

#[test]
fn the_time_that_nagle_holds_a_reply_is_its_requests() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(0), &get("/page")).write(100, 101, client(0), OK);
        script.tcp_delay(100, client(0), TcpDelay::HELD, (101, 143));
    });
    assert_eq!(super::totals(&report), [("GET /page", 1, 43)]);
    assert_eq!(
        (super::causes(&report), causes_of(&report)),
        (vec![Cause::Network], vec![Some(Nagle)])
    );
}

#[test]
fn a_full_socket_is_no_zero_window_unless_its_state_says_so() {
    let report = report_on(&[100], |script| {
        script.call(Step::new(100, LONG, "write", &[3], 9).on_socket(
            tracer_ebpf::why::role::CLIENT,
            9,
            0,
        ));
    });
    assert_eq!((super::causes(&report), causes_of(&report)), (vec![Cause::SocketFull], vec![None]));
}

#[test]
fn an_overflow_goes_with_what_holds_the_server_up() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(0), &get("/page")).nap(100, (100, 400));
        script.write(100, 400, client(0), OK);
        let process = Some(payload::Process { pid: 100, comm: b"t100".into() });
        let address = ([10, 0, 0, 1], 80).into();
        let overflow = Overflow { address, backlog: 5, dropped: 9, process, client: None };
        script.note(100, 500, &Note::Overflow(overflow));
    });
    assert_eq!(
        (super::causes(&report), causes_of(&report)),
        (vec![Cause::InRequest], vec![Some(AcceptQueue)])
    );
}

#[test]
fn the_timer_that_ends_a_commands_wait_is_a_connects_timeout_if_its_syn_is_lost_meanwhile() {
    let with = |lost_until| {
        let mut script = Script::default();
        script.start(100, 0, 0, Start::COMMAND).execute(100, 1, "curl");
        script.tcp_delay(100, upstream(0), TcpDelay::SYN_LOST, (2, lost_until));
        script.call(Step::new(100, (2, 1502), "epoll_wait", &[5], 0)).exit(100, 1503);
        causes_of(&super::analyse(super::OPTIONS, script.mark(2000)))
    };
    assert_eq!((with(1002), with(102)), (vec![Some(SynLost)], vec![None]));
}

#[test]
fn page_faults_are_named_only_if_they_have_many_of_the_ticks() {
    let text = |faults: u64| {
        let report = report_on(&[100], |script| {
            for number in 0..10 {
                let functions = if number < faults {
                    "exc_page_fault".into()
                } else {
                    format!("other{number}")
                };
                script.tick(LONG.0 + 10 + number, &functions, 0);
            }
            script.gap(100, LONG, Split::default());
        });
        texts(&report).remove(0)
    };
    assert!(text(6).contains("in page faults and computing"), "{}", text(6));
    assert!(text(2).contains("computed for"), "{}", text(2));
}
