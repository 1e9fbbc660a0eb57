//! The walk from a slow request to its cause.

use tracer_ebpf::item::{Call, Header, Start, kind};
use tracer_ebpf::why::{Gap, Split, off_cpu, role};

use super::{OK, OPTIONS, analyse, causes, client, get, report_on, texts, upstream, verdict};
use crate::format::payload::{Note, call_flag};
use crate::trace::script::{End, MS, Script, Step, header, party, split};
use crate::why::{Cause, Options};

/// A thread of a blocking server asks the upstream, and then answers its client.
fn pass_on(script: &mut Script, (from, to): (u64, u64)) {
    script.read(101, (from, from), client(1), &get("/order/7?key=secret"));
    script.write(101, from, upstream(1), &get("/slow"));
    script.call(Step::new(101, (from, to), "read", &[3], 9));
    script.read(101, (to, to), upstream(1), OK).write(101, to, client(1), OK);
}

#[test]
fn a_slow_request_is_traced_to_the_request_that_it_sent() {
    let report = report_on(&[101], |script| {
        pass_on(script, (100, 350));
        pass_on(script, (500, 750));
    });
    assert_eq!(
        verdict(&report),
        "2 of 2 requests were slow, in 2s: all were GET /order/? (250ms on average). 100% of their time \
         is explained."
    );
    assert_eq!(
        texts(&report),
        [
            "GET /order/? waited 250ms each time (2 times, 100% of its time) for GET /slow at 10.0.0.1:9000."
        ]
    );
    assert!(report.idle.is_empty(), "{:?}", report.idle);
}

#[test]
fn requests_that_overlap_in_a_busy_event_loop_each_get_their_own_upstream() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/long"));
        script.write(100, 100, upstream(1), &get("/far")).stay_busy(100, (100, 150));
        script.read(100, (150, 150), client(2), &get("/short"));
        script.write(100, 150, upstream(2), &get("/near")).stay_busy(100, (150, 300));
        script.read(100, (300, 300), upstream(2), OK).write(100, 300, client(2), OK);
        script.stay_busy(100, (300, 500));
        script.read(100, (500, 500), upstream(1), OK).write(100, 500, client(1), OK);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /long waited 400ms (once, 100% of its time) for GET /far at 10.0.0.1:9000.",
            "GET /short waited 150ms (once, 100% of its time) for GET /near at 10.0.0.1:9000."
        ]
    );
}

#[test]
fn a_request_that_only_lies_inside_another_is_said_to_have_been_meanwhile() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/page"));
        script.stay_busy(100, (100, 200)).write(100, 200, upstream(1), &get("/other"));
        script.stay_busy(100, (200, 600)).read(100, (600, 600), upstream(1), OK);
        script.stay_busy(100, (600, 700)).write(100, 700, client(1), OK);
    });
    assert!(
        texts(&report)[0].contains(", while its process waited for GET /other"),
        "{:?}",
        texts(&report)
    );
}

#[test]
fn a_request_that_is_read_byte_by_byte_has_its_name() {
    let report = report_on(&[100], |script| {
        for byte in &get("/cgi-bin/label.py?order=1234567")[..32] {
            script.read(100, (100, 100), client(1), &[*byte]);
        }
        script.write(100, 101, client(1), OK);
    });
    assert_eq!(&*report.requests[0].name, "GET /cgi-bin/label.py");
}

#[test]
fn requests_that_a_timer_sends_on_in_one_batch_have_all_waited_for_that() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100));
        (1..5).for_each(|it| _ = script.read(100, (100, 100), client(it), &get("/track")));
        script.call(Step::new(100, (100, 300), "epoll_wait", &[3], 0));
        script.write(100, 300, upstream(1), b"RPUSH events 1\r\n").short_wait(
            100,
            (300, 301),
            "epoll_wait",
            0,
        );
        script.read(100, (301, 301), upstream(1), b":1\r\n");
        (1..5).for_each(|it| _ = script.write(100, 301, client(it), OK));
    });
    assert!(texts(&report)[0].contains("200ms each time (4 times"), "{:?}", texts(&report));
}

#[test]
fn a_request_that_its_loop_put_by_is_a_finding_and_is_not_called_explained() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/later"));
        script.stay_busy(100, (100, 400)).write(100, 400, client(1), OK);
    });
    assert_eq!(causes(&report), [Cause::SetAside]);
    assert!(report.conclusion.unwrap().unexplained_ns >= 290 * MS);
}

#[test]
fn time_in_the_queue_is_put_down_to_the_request_that_had_the_thread() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(1), &get("/report")).nap(100, (100, 400));
        script.write(100, 400, client(1), OK);
        script.read(100, (150, 400), client(2), &get("/fast")).write(100, 400, client(2), OK);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /report slept for 300ms (once, 100% of its time) in nanosleep. This also held up GET /fast \
          (once, 250ms), which no thread was free to read."
        ]
    );
}

#[test]
fn work_that_is_handed_to_a_worker_is_followed_there_and_the_idle_worker_is_not_blamed() {
    let report = report_on(&[100, 101, 102], |script| {
        script.read(100, (100, 100), client(1), &get("/job")).woken(101, (0, 100), "futex", 100);
        script.gap(101, (100, 400), Split::default()).woken(100, (100, 400), "futex", 101);
        script.write(100, 400, client(1), OK).woken(102, (0, 1900), "futex", 100);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /job waited 300ms (once, 100% of its time) for another thread. t101 (thread 101) was \
          computing meanwhile."
        ]
    );
}

#[test]
fn the_work_between_round_trips_is_its_own_if_it_takes_far_longer_than_they_do() {
    let report = report_on(&[101], |script| {
        script.read(101, (100, 100), client(1), &get("/list"));
        for from in (100..370).step_by(9) {
            script.write(101, from, upstream(1), b"GET row\r\n");
            script.short_wait(101, (from, from + 1), "read", 0);
            script.read(101, (from + 1, from + 1), upstream(1), b"$-1\r\n");
        }
        script.write(101, 370, client(1), OK);
    });
    let parts = Vec::from_iter(report.findings.iter().map(|it| (it.cause, it.total_ns / MS)));
    assert_eq!(parts, [(Cause::Computing, 240), (Cause::ManyRequests, 30)]);
}

#[test]
fn like_round_trips_in_a_row_are_one_finding_with_their_number() {
    let report = report_on(&[101], |script| {
        script.read(101, (100, 100), client(1), &get("/list"));
        for row in 0..120 {
            let (from, to) = (100 + row, 101 + row);
            script.write(101, from, upstream(1), format!("GET row:{row}\r\n").as_bytes());
            script.short_wait(101, (from, to), "read", 0).read(
                101,
                (to, to),
                upstream(1),
                b"$-1\r\n",
            );
        }
        script.write(101, 220, client(1), OK);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /list spent 120ms (once, 100% of its time) on 120 round trips in a row, 1ms each, of \
          GET row:? at 10.0.0.1:9000."
        ]
    );
}

/// The upstream is enrolled during the first request, and is seen to read only the second.
fn with_peer(requests: u64) -> Script {
    let (mut script, far) = (Script::with_threads(&[101]), upstream(1).across());
    script.start(200, 150, 0, Start::PEER).nap(200, (150, 349)).write(200, 349, far, OK);
    pass_on(&mut script, (100, 350));
    if requests == 2 {
        script
            .read(200, (500, 501), far, &get("/slow"))
            .nap(200, (501, 749))
            .write(200, 749, far, OK);
        pass_on(&mut script, (500, 750));
    }
    script.mark(2000);
    script
}

#[test]
fn a_peer_is_followed_from_its_first_slow_request_on_and_its_requests_are_not_counted() {
    for requests in [1, 2] {
        let report = analyse(OPTIONS, &with_peer(requests));
        let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
        assert!(text.ends_with("t200 (pid 200) slept in nanosleep meanwhile."), "{text}");
        assert_eq!((report.peers.len(), report.conclusion.unwrap().requests), (1, requests));
    }
    let alone = analyse(Options { follows_peers: false, ..OPTIONS }, &with_peer(2));
    assert_eq!((alone.findings[0].chain.len(), alone.peers.len()), (1, 0));
}

#[test]
fn a_request_that_the_end_cuts_short_is_a_finding_only_if_no_other_was_like_it() {
    let found = |has_precedent: bool, since: u64| {
        let report = report_on(&[101], |script| {
            if has_precedent {
                pass_on(script, (100, 350));
            }
            script.read(101, (since, since), client(1), &get("/order/8"));
            script.write(101, since, upstream(1), &get("/slow"));
            let wait = Step::new(101, (since, 1999), "read", &[3], 0);
            script.call(wait.pending().flags(Call::STUCK | call_flag::AT_END));
        });
        assert!(verdict(&report).contains("1 had no reply"), "{}", verdict(&report));
        Vec::from_iter(report.findings.iter().map(|finding| (finding.cause, finding.total_ns / MS)))
    };
    assert_eq!(found(false, 1900), [(Cause::Reply, 100)]);
    assert_eq!(found(true, 1900), [(Cause::Reply, 250)]);
    assert_eq!(found(true, 1000), [(Cause::Reply, 1250)]);
}

#[test]
fn what_is_reported_while_the_programs_are_detached_is_no_span() {
    let report = report_on(&[101], |script| {
        script.note(0, 1000, &Note::Detaching).gap(101, (990, 1500), split(off_cpu::SLEEPING, 500));
    });
    assert_eq!(
        verdict(&report),
        "No work was seen in 1s: no request, no stall and hardly any time on a CPU."
    );
}

#[test]
fn light_work_is_not_said_to_be_none() {
    let report = report_on(&[101], |script| _ = script.gap(101, (100, 128), Default::default()));
    assert_eq!(
        verdict(&report),
        "Nothing was slow in 2s: there was no request and no stall; it ran for about 1% of the time."
    );
}

#[test]
fn a_wait_for_a_cpu_leads_only_if_the_work_would_be_fast_without_it() {
    let first = |waited| {
        let report = report_on(&[101], |script| {
            script.read(101, (100, 100), client(1), &get("/sum"));
            script.gap(101, (100, 400), split(off_cpu::RUNQUEUE, waited));
            script.write(101, 400, client(1), OK);
        });
        report.findings[0].cause
    };
    assert_eq!([first(170), first(295)], [Cause::Computing, Cause::CpuWait]);
}

#[test]
fn a_server_whose_threads_park_and_whose_requests_are_fast_has_no_finding() {
    let report = report_on(&[100, 101, 102], |script| {
        script.stay_busy(100, (0, 1000)).woken(101, (0, 900), "futex", 100).nap(102, (0, 1000));
    });
    assert_eq!(causes(&report), []);
    assert!(verdict(&report).starts_with("Nothing was slow in 2s: 200 requests were served"));
}

#[test]
fn nothing_was_slow_only_of_what_was_selected() {
    let options = Options { follows_work: false, is_narrowed: true, ..OPTIONS };
    let report = analyse(options, Script::with_threads(&[100]).mark(2000));
    assert!(verdict(&report).starts_with("Nothing that was selected was slow"));
}

#[test]
fn a_process_with_one_client_is_followed_through_each_of_its_waits_for_events() {
    let report = report_on(&[100, 200], |script| {
        script.read(100, (100, 100), client(1), &get("/row")).nap(200, (100, 400));
        script.woken(100, (100, 400), "epoll_wait", 200).short_wait(
            100,
            (400, 401),
            "epoll_wait",
            0,
        );
        script.write(100, 401, client(1), OK);
    });
    assert!(
        texts(&report)[0].ends_with("t200 (pid 200) slept in nanosleep meanwhile."),
        "{:?}",
        texts(&report)
    );
}

#[test]
fn a_thread_that_asks_for_an_interpreter_s_lock_by_a_timeout_waited_for_the_one_that_computed() {
    let report = report_on(&[101, 102], |script| {
        script.read(101, (100, 100), client(1), &get("/fast")).gap(
            102,
            (50, 200),
            Split::default(),
        );
        let timed_out = -i64::from(libc::ETIMEDOUT);
        script.call(Step::new(101, (100, 200), "futex", &[0x6000, 137], timed_out));
        script.short_wait(102, (200, 201), "futex", 101).write(101, 201, client(1), OK);
    });
    assert!(
        texts(&report)[0].ends_with("t102 (thread 102) was computing meanwhile."),
        "{:?}",
        texts(&report)
    );
}

#[test]
fn a_waiter_that_joined_the_queue_later_is_not_blamed_for_what_it_did_before() {
    let report = report_on(&[101, 102, 103], |script| {
        script.read(101, (100, 100), client(1), &get("/page")).nap(102, (50, 350));
        script.gap(103, (90, 400), Split::default());
        for (tid, span, waker) in [(102, (350, 400), 103), (101, (100, 401), 102)] {
            script.stack(tid, span.0, "mutex_lock").woken(tid, span, "futex", waker);
        }
        script.write(101, 401, client(1), OK);
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.ends_with("t103 (thread 103) held it, and was computing meanwhile."), "{text}");
}

#[test]
fn a_holder_that_waits_for_its_client_is_named_with_that_client_s_last_request() {
    let report = report_on(&[101, 102], |script| {
        script.read(102, (50, 50), client(2), &get("/begin")).write(102, 50, client(2), OK);
        script.read(101, (100, 100), client(1), &get("/page"));
        script.call(Step::new(102, (50, 400), "read", &[3], 9).on_accepted(client(2)));
        script.woken(101, (100, 400), "futex", 102).write(101, 400, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(
        text.contains("t102 (thread 102) sat idle after GET /begin, waiting for its own"),
        "{text}"
    );
}

#[test]
fn requests_that_take_turns_on_an_upstream_are_held_up_by_the_first() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/archive"));
        script.write(100, 100, upstream(1), &get("/archive")).stay_busy(100, (100, 150));
        (2..5).for_each(|number| _ = script.read(100, (150, 150), client(number), &get("/ping")));
        script.stay_busy(100, (150, 395));
        for (number, time) in (1..5).zip(400..) {
            script.short_wait(100, (time - 1, time), "epoll_wait", 0);
            script.read(100, (time, time), upstream(1), OK).write(100, time, client(number), OK);
            if number < 4 {
                script.write(100, time, upstream(1), &get("/ping"));
            }
        }
    });
    let held_up = report.findings[0].held_up.iter().map(|held| (&*held.name, held.count));
    assert!(held_up.eq([("GET /ping", 3), ("GET /archive", 1)]), "{:?}", texts(&report));
}

/// Of a thread of the kernel's that is in one gap all through the trace.
#[track_caller]
fn assert_is_idle(comm: [u8; 16], slept: u64) {
    let report = report_on(&[100], |script| {
        script
            .item(&Start { header: header(kind::START, 101, 0), comm, ..Default::default() }, &[]);
        let header = Header { flags: Gap::UNFINISHED, ..header(kind::GAP, 101, 1900) };
        script.item(&Gap { header, since: MS, split: split(off_cpu::SLEEPING, slept) }, &[]);
    });
    assert_eq!((causes(&report), report.idle.len()), (vec![], 1));
}

#[test]
fn a_worker_of_io_uring_that_sleeps_is_idle() {
    assert_is_idle(*b"iou-wrk-100\0\0\0\0\0", 1899);
}

#[test]
fn the_kernels_thread_that_polls_a_ring_is_no_stall() {
    assert_is_idle(*b"iou-sqp-100\0\0\0\0\0", 400);
}

#[test]
fn a_worker_that_has_asked_to_wait_for_a_job_is_idle() {
    let report = report_on(&[100], |script| {
        script.write(100, 100, upstream(1), b"BRPOP jobs 0\r\n");
        script.call(Step::new(100, (100, 400), "read", &[3], 9).on_connected(upstream(1), 100));
        script.read(100, (400, 400), upstream(1), b"$-1\r\n");
    });
    assert_eq!((causes(&report), report.idle.len()), (vec![], 1));
}

#[test]
fn a_client_that_is_slow_to_send_holds_up_the_queue_behind_it() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/upload"));
        script.call(Step::new(100, (100, 400), "read", &[3], 9).on_accepted(client(1)));
        script.write(100, 400, client(1), OK);
        script.read(100, (150, 400), client(2), &get("/ping")).write(100, 400, client(2), OK);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /upload waited 300ms (once, 100% of its time) for its client to send the rest, from \
          10.0.0.1:10001. This also held up GET /ping (once, 250ms), which no thread was free to read."
        ]
    );
}

#[test]
fn a_request_that_is_answered_as_another_client_speaks_is_a_long_poll() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/updates"));
        script.call(Step::new(100, (100, 400), "read", &[3], 9).on_accepted(client(2)));
        script.read(100, (400, 400), client(2), &get("/publish")).write(100, 400, client(2), OK);
        script.write(100, 400, client(1), OK);
    });
    assert_eq!(causes(&report), []);
}

#[test]
fn a_wait_for_data_that_nobody_asked_for_is_not_lost_among_the_requests_to_that_server() {
    let server = End { server_port: 80, ..upstream(1) };
    let report = report_on(&[100], |script| {
        script.write(100, 50, server, &get("/other")).read(100, (400, 400), server, OK);
        script.read(100, (500, 500), client(1), &get("/page"));
        script.call(Step::new(100, (500, 800), "read", &[3], 9).on_socket(role::CLIENT, 500, 0));
        script.write(100, 800, client(1), OK);
    });
    assert!(texts(&report)[0].starts_with("GET /page waited 300ms"), "{:?}", texts(&report));
}

#[test]
fn workers_that_queue_for_their_turn_to_accept_are_not_held_up() {
    let report = report_on(&[101, 102], |script| {
        script.start(100, 0, 0, 0).execute(100, 0, "server");
        script.call(Step::new(102, (100, 900), "accept", &[3], 4));
        script.stack(101, 100, "mutex_lock").woken(101, (100, 900), "futex", 102);
    });
    assert_eq!(causes(&report), []);
}

#[test]
fn a_sleep_between_tries_names_what_was_tried() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(1), &get("/book"));
        for time in [100, 200, 300] {
            script.write(100, time, upstream(1), &get("/lock")).read(
                100,
                (time, time),
                upstream(1),
                OK,
            );
            script.nap(100, (time, time + 100));
        }
        script.write(100, 400, client(1), OK);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /book slept for 300ms (once, 100% of its time) in nanosleep after GET /lock at 10.0.0.1:9000."
        ]
    );
}

#[test]
fn a_row_of_timed_waits_is_one_wait_though_the_thread_lost_its_cpu_in_between() {
    let report = report_on(&[101, 102], |script| {
        script.read(101, (100, 100), client(1), &get("/ping")).gap(
            102,
            (90, 400),
            Split::default(),
        );
        let timed_out = -i64::from(libc::ETIMEDOUT);
        script.call(Step::new(101, (100, 300), "futex", &[0x6000, 137], timed_out));
        script.gap(101, (300, 310), split(off_cpu::RUNQUEUE, 10));
        script.woken(101, (310, 400), "futex", 102).write(101, 400, client(1), OK);
    });
    assert_eq!(causes(&report), [Cause::Computing]);
}

#[test]
fn a_scheduler_s_thread_computes_for_the_request_that_it_then_answers() {
    let report = report_on(&[101, 102], |script| {
        script.stay_busy(101, (0, 50)).stay_busy(102, (50, 90));
        script.read(101, (91, 91), client(3), &get("/moved")).write(102, 91, client(3), OK);
        script.read(101, (99, 99), client(1), &get("/match"));
        script.read(101, (100, 100), client(2), &get("/position"));
        script.gap(101, (100, 400), Split::default()).write(101, 400, client(1), OK);
        script.write(101, 400, client(2), OK);
    });
    assert!(texts(&report)[0].starts_with("GET /match computed for 301ms"), "{:?}", texts(&report));
}

#[test]
fn requests_that_take_turns_on_a_thread_are_not_each_said_to_have_computed_all_the_time() {
    let report = report_on(&[101, 102], |script| {
        script.stay_busy(101, (0, 50)).stay_busy(102, (50, 90));
        script.read(101, (91, 91), client(9), &get("/moved")).write(102, 91, client(9), OK);
        (1..4).for_each(|it| _ = script.read(102, (100, 100), client(it), &get("/zip")));
        script.gap(101, (100, 400), Split::default());
        (1..4).for_each(|it| _ = script.write(101, 400, client(it), OK));
    });
    assert!(texts(&report)[0].contains("computing, or waiting its turn"), "{:?}", texts(&report));
}

#[test]
fn one_request_in_hundreds_that_is_a_little_slow_does_not_stand_out() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 1000)).read(100, (1000, 1000), client(1), &get("/page"));
        script.nap(100, (1000, 1020)).write(100, 1020, client(1), OK);
    });
    assert!(verdict(&report).starts_with("Nothing stood out. 1 of 201 "), "{}", verdict(&report));
}

#[test]
fn like_requests_that_a_server_computes_for_at_once_are_counted() {
    let report = report_on(&[101, 102, 103, 104], |script| {
        for (number, own, peer) in (1..5).map(|it| (it, 100 + it, 100 * (it + 1))) {
            let (near, far) = (upstream(number), upstream(number).across());
            script.start(peer, 0, 0, Start::PEER).execute(peer, 0, "database");
            script.read(own, (100, 100), client(number), &get("/top")).write(
                own,
                100,
                near,
                &get("/sum"),
            );
            script.read(peer, (100, 100), far, &get("/sum")).gap(
                peer,
                (100, 400),
                Split::default(),
            );
            script.write(peer, 400, far, OK).call(Step::new(own, (100, 400), "read", &[3], 9));
            script.read(own, (400, 400), near, OK).write(own, 400, client(number), OK);
        }
    });
    assert!(
        texts(&report)[0].ends_with("About 4 such requests were in flight there at once."),
        "{:?}",
        texts(&report)
    );
}

#[test]
fn the_few_that_hold_up_a_queue_of_their_own_name_are_not_averaged_with_it() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(0), &get("/page")).nap(100, (100, 400));
        script.write(100, 400, client(0), OK);
        for number in 1..10 {
            script.read(100, (200, 400), client(number), &get("/page"));
            script.write(100, 400, client(number), OK);
        }
    });
    let text = &texts(&report)[0];
    assert!(
        text.contains("slept for 300ms (once,") && text.contains(" 9 more of that name"),
        "{text}"
    );
}

#[test]
fn a_wait_in_a_futex_is_never_for_the_reply_that_is_read_after_it() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(0), &get("/page"));
        script.write(100, 100, upstream(1), b"GET row\r\n");
        script.call(Step::new(100, (100, 111), "futex", &[0x6000, 137], -110));
        script.read(100, (100, 111), upstream(1), b"$-1\r\n").nap(100, (111, 140));
        script.write(100, 140, client(0), OK);
    });
    assert_eq!(report.findings[0].total_ns / MS, 40, "{:?}", texts(&report));
}

#[test]
fn time_in_the_queue_behind_like_requests_is_not_told_as_a_requests_own() {
    let report = report_on(&[100], |script| {
        for (number, time) in [(0, 100), (1, 200), (2, 300)] {
            script
                .read(100, (100, time), client(number), &get("/page"))
                .nap(100, (time, time + 100));
            script.write(100, time + 100, client(number), OK);
        }
    });
    let text = &texts(&report)[0];
    assert!(
        text.contains("slept for 100ms each time") && text.contains("queued for 100ms"),
        "{text}"
    );
}

#[test]
fn a_queue_before_a_new_process_says_that_it_was_starting() {
    let report = report_on(&[100], |script| {
        script.nap(100, (0, 300)).start(200, 300, 100, 0).gap(200, (300, 700), Split::default());
        script.read(200, (100, 700), client(1), &get("/page")).write(200, 700, client(1), OK);
    });
    let [starting, unborn] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(
        starting.contains("(pid 200), which had only just been started, was computing"),
        "{starting}"
    );
    assert!(unborn.contains("until a process was started for it, while t100"), "{unborn}");
}

#[test]
fn the_steps_of_a_login_for_each_request_are_one_finding() {
    let report = report_on(&[100], |script| {
        for (number, from) in (0..20).zip((0..).step_by(50)) {
            script.read(100, (from, from), client(1), &get("/note"));
            let login: [&[u8]; 2] = [b"\0\0\0\x11\0\x03\0\0user\0me\0\0", b"p\0\0\0\x08abc\0"];
            for (message, from) in login.into_iter().zip([from, from + 8]) {
                script.write(100, from, upstream(number), message);
                script.short_wait(100, (from, from + 8), "poll", 0);
                script.read(100, (from + 8, from + 8), upstream(number), b"");
            }
            script.write(100, from + 16, client(1), OK);
        }
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.starts_with("GET /note waited 16ms each time"), "{text}");
    assert!(text.ends_with("That was a part of opening a new connection."), "{text}");
}

/// Thread 101 waits for 102, which waits for its client after this request.
fn behind_a_session(last_request: &[u8]) -> String {
    let report = report_on(&[101, 102, 200], |script| {
        script.write(200, 50, client(2).across(), last_request);
        script.read(102, (50, 50), client(2), last_request).write(102, 50, client(2), OK);
        script.read(200, (50, 50), client(2).across(), OK);
        script.read(101, (100, 100), client(1), &get("/page")).nap(200, (60, 399));
        script.write(200, 399, client(2).across(), last_request);
        script.wake(102, (50, 400), None, "net_rx_action handle_softirqs");
        script.call(Step::new(102, (50, 400), "read", &[3], 9).on_accepted(client(2)));
        script.woken(101, (100, 400), "futex", 102).write(101, 400, client(1), OK);
    });
    texts(&report).remove(0)
}

#[test]
fn a_holder_that_waits_for_its_client_is_followed_there_unless_its_transaction_is_over() {
    let text = behind_a_session(b"Q\0\0\0\x0aBEGIN\0");
    assert!(text.ends_with("t200 (pid 200) slept in nanosleep meanwhile."), "{text}");
    let text = behind_a_session(b"Q\0\0\0\x0bCOMMIT\0");
    assert!(!text.contains("idle") && !text.contains("t200"), "{text}");
}

#[test]
fn a_holder_is_idle_after_its_last_statement_and_not_after_a_step_of_the_protocol() {
    let report = report_on(&[101, 102], |script| {
        for message in [&b"Q\0\0\0\x0aBEGIN\0"[..], b"C\0\0\0\x07Sa\0"] {
            script.read(102, (50, 50), client(2), message).write(
                102,
                50,
                client(2),
                b"Z\0\0\0\x05T",
            );
        }
        script.read(101, (100, 100), client(1), &get("/page"));
        script.call(Step::new(102, (50, 400), "read", &[3], 9).on_accepted(client(2)));
        script.woken(101, (100, 400), "futex", 102).write(101, 400, client(1), OK);
    });
    assert!(report.requests.iter().any(|row| &*row.name == "PostgreSQL close"));
    assert!(texts(&report)[0].contains("sat idle after BEGIN,"), "{:?}", texts(&report));
}

#[test]
fn a_request_that_polls_for_a_child_waits_for_it() {
    let report = report_on(&[100], |script| {
        script.read(100, (10, 10), client(1), &get("/zip")).start(200, 10, 100, 0);
        (10..460).step_by(50).for_each(|time| _ = script.nap(100, (time, time + 50)));
        script.gap(200, (10, 490), Split::default()).exit(200, 490).nap(100, (460, 510));
        script.write(100, 510, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with("t200 (pid 200) was computing meanwhile."), "{text}");
}

#[test]
fn requests_that_queue_for_a_lock_around_a_call_are_told_by_the_lock() {
    let report = report_on(&[101, 102, 103, 104], |script| {
        (1..5).for_each(|it| _ = script.read(100 + it, (100, 100), client(it), &get("/buy")));
        for (number, from) in (1..5).zip((100..).step_by(50)) {
            let (tid, span) = (100 + number, (from, from + 50));
            if number > 1 {
                script.stack(tid, 100, "mutex_lock").woken(tid, (100, from), "futex", tid - 1);
            }
            script.write(tid, from, upstream(number), &get("/charge"));
            script.call(Step::new(tid, span, "read", &[3], 9).on_connected(upstream(number), from));
            script.read(tid, (span.1, span.1), upstream(number), OK);
            script.write(tid, span.1, client(number), OK);
        }
    });
    assert_eq!(causes(&report), [Cause::Lock]);
}

#[test]
fn a_peer_that_competes_with_itself_for_the_cpus_is_slow_by_its_own_work() {
    for (rival, first) in [(201, Cause::Reply), (900, Cause::CpuWait)] {
        let report = report_on(&[101], |script| {
            script.start(200, 0, 0, Start::PEER).read(101, (100, 100), client(1), &get("/order"));
            script.write(101, 100, upstream(1), &get("/slow"));
            script.read(200, (100, 100), upstream(1).across(), &get("/slow"));
            let waited = Split { preemptor: party(rival), ..split(off_cpu::RUNQUEUE, 280) };
            script.gap(200, (100, 400), waited).write(200, 400, upstream(1).across(), OK);
            script.call(Step::new(101, (100, 400), "read", &[3], 9).on_connected(upstream(1), 100));
            script.read(101, (400, 400), upstream(1), OK).write(101, 400, client(1), OK);
        });
        assert_eq!(causes(&report)[0], first, "{:?}", texts(&report));
    }
}
