//! A finding tells all that the trace shows of its cause, and no more.

use tracer_ebpf::item::Start;
use tracer_ebpf::why::{Party, Split, off_cpu};

use super::{OK, causes, client, get, report_on, texts, upstream};
use crate::trace::script::{End, Script, Step, party, split};
use crate::why::Cause;

/// The client's end of a connection to a second upstream.
fn store(number: u32) -> End {
    End { is_client: true, client_port: 40_000 + number, server_port: 6000 }
}

impl Script {
    /// A blocking thread sends a request, and waits for the reply.
    fn ask(&mut self, tid: u32, (from, to): (u64, u64), end: End, request: &[u8]) -> &mut Self {
        self.write(tid, from, end, request).call(Step::new(tid, (from, to), "read", &[3], 9));
        self.read(tid, (to, to), end, OK)
    }

    /// Thread 101 serves a path with one request to the upstream.
    fn relay(&mut self, (from, to): (u64, u64), path: &str, request: &[u8]) -> &mut Self {
        self.read(101, (from, from), client(1), &get(path));
        self.ask(101, (from, to), upstream(1), request).write(101, to, client(1), OK)
    }

    /// The same, and the upstream's thread 200 is seen to serve that.
    fn relay_to_peer(
        &mut self,
        (from, to): (u64, u64),
        path: &str,
        serve: impl FnOnce(&mut Self, (u64, u64)) -> &mut Self,
    ) -> &mut Self {
        let far = upstream(1).across();
        serve(self.read(200, (from, from + 1), far, b"opaque request"), (from + 1, to - 1));
        self.write(200, to - 1, far, OK).relay((from, to), path, b"opaque request")
    }

    fn relay_to_nap(&mut self, span: (u64, u64), path: &str) -> &mut Self {
        self.relay_to_peer(span, path, |script, span| script.nap(200, span))
    }

    fn relay_to_gap(&mut self, span: (u64, u64), path: &str) -> &mut Self {
        self.relay_to_peer(span, path, |script, span| script.gap(200, span, Split::default()))
    }
}

fn with_peer(write: impl FnOnce(&mut Script)) -> Vec<String> {
    texts(&report_on(&[101], |script| write(script.start(200, 50, 0, Start::PEER))))
}

#[test]
fn the_requests_in_a_peers_queue_go_with_the_one_that_they_waited_behind() {
    let report = report_on(&[101, 102], |script| {
        let [slow, fast] = [1, 2].map(upstream);
        script.start(200, 50, 0, Start::PEER);
        script.read(101, (100, 100), client(1), &get("/login")).write(
            101,
            100,
            slow,
            &get("/login"),
        );
        script.read(200, (100, 101), slow.across(), &get("/login"));
        script.read(102, (150, 150), client(2), &get("/me")).write(102, 150, fast, &get("/me"));
        script.nap(200, (101, 399)).write(200, 399, slow.across(), OK);
        script.read(200, (150, 399), fast.across(), &get("/me")).write(200, 399, fast.across(), OK);
        for (tid, from, end, number) in [(101, 100, slow, 1), (102, 150, fast, 2)] {
            script.call(Step::new(tid, (from, 400), "read", &[3], 9));
            script.read(tid, (400, 400), end, OK).write(tid, 400, client(number), OK);
        }
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.starts_with("GET /login waited 300ms"), "{text}");
    assert!(text.ends_with("This also held up GET /me (once, 250ms)."), "{text}");
}

#[test]
fn one_chain_that_goes_on_tells_more_than_many_from_before_the_next_peer_was_found() {
    let texts = with_peer(|script| {
        for from in [100, 400, 700, 1000] {
            script.relay_to_peer((from, from + 250), "/order", |script, span| {
                script.call(Step::new(200, span, "poll", &[0x6000, 1], 1))
            });
        }
        script.start(300, 1200, 0, Start::PEER);
        script.relay_to_peer((1300, 1550), "/order", |script, (from, to)| {
            let far = store(1).across();
            script.read(300, (from, from + 1), far, &get("/row")).nap(300, (from + 1, to - 1));
            script.write(300, to - 1, far, OK).write(200, from, store(1), &get("/row"));
            script.call(Step::new(200, (from, to), "poll", &[0x6000, 1], 1));
            script.read(200, (to, to), store(1), OK)
        });
    });
    let [text] = &texts[..] else { panic!("{texts:?}") };
    assert!(
        text.ends_with(
            " waited for GET /row at 10.0.0.1:6000 meanwhile. t300 (pid 300) slept in \
             nanosleep meanwhile."
        ),
        "{text}"
    );
}

#[test]
fn requests_that_a_peer_delayed_a_little_are_not_counted_with_those_that_it_stalled() {
    let texts = with_peer(|script| {
        script.relay_to_nap((100, 500), "/item").relay_to_nap((600, 1000), "/item");
        for from in (1100..1500).step_by(50) {
            script.relay_to_gap((from, from + 15), "/item");
        }
    });
    let [text] = &texts[..] else { panic!("{texts:?}") };
    assert!(text.starts_with("GET /item waited 400ms each time (2 times, 100% of"), "{text}");
}

#[test]
fn the_largest_of_several_causes_in_a_peer_is_not_given_all_the_time() {
    let texts = with_peer(|script| {
        script.relay_to_peer((100, 402), "/item", |script, (from, to)| {
            script.nap(200, (from, from + 120)).gap(
                200,
                (from + 120, from + 210),
                Split::default(),
            );
            script.ask(200, (from + 210, to), store(1), &get("/row"))
        });
    });
    let [text] = &texts[..] else { panic!("{texts:?}") };
    assert!(text.contains(" For some of that time, t200 ") && text.contains("slept"), "{text}");
}

#[test]
fn the_round_trips_of_a_peer_are_counted() {
    let texts = with_peer(|script| {
        script.relay_to_peer((100, 342), "/list", |script, (from, to)| {
            (from..to)
                .step_by(20)
                .fold(script, |script, at| script.ask(200, (at, at + 20), store(1), &get("/row")))
        });
    });
    let [text] = &texts[..] else { panic!("{texts:?}") };
    assert!(text.contains("made at least 12 round trips of GET /row at 10.0.0.1:6000"), "{text}");
}

#[test]
fn an_event_loop_that_waits_for_its_child_has_not_set_the_request_aside() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/thumb"));
        script.start(500, 101, 100, 0).nap(500, (101, 399));
        script.wake(100, (101, 400), Some(500), "pipe_write");
        script.call(Step::new(100, (101, 400), "epoll_wait", &[4], 1)).exit(500, 401);
        script.short_wait(100, (400, 402), "epoll_wait", 0).write(100, 402, client(1), OK);
    });
    let texts = texts(&report);
    assert!(texts[0].contains("t500 (pid 500) slept in nanosleep"), "{texts:?}");
}

#[test]
fn the_mean_of_unequal_delays_is_not_said_of_each() {
    let report = report_on(&[101], |script| {
        for span in [(100, 120), (200, 220), (300, 800)] {
            script.relay(span, "/item", &get("/far"));
        }
    });
    assert_eq!(
        texts(&report),
        [
            "GET /item waited 180ms on average (3 times, up to 500ms, 100% of its time) for GET /far at \
          10.0.0.1:9000."
        ]
    );
}

#[test]
fn another_request_to_the_same_peer_was_also_held_up_only_by_the_same_cause_and_for_long() {
    let also = |view: fn(&mut Script) -> &mut Script| {
        let texts = with_peer(|script| {
            view(script.relay_to_nap((100, 600), "/order").relay_to_nap((700, 1200), "/order"));
            for time in 1700..1720 {
                script.read(101, (time, time), client(1), &get("/view"));
                script.write(101, time, client(1), OK);
            }
        });
        texts[0].contains("This also held up GET /view")
    };
    assert!(also(|script| script.relay_to_nap((1300, 1500), "/view")));
    assert!(!also(|script| script.relay_to_gap((1300, 1500), "/view")));
    assert!(!also(|script| script.relay_to_nap((1300, 1315), "/view")));
}

#[test]
fn the_shares_of_one_name_are_of_the_same_time() {
    let report = report_on(&[101], |script| {
        script.relay((100, 500), "/item", &get("/far"));
        script.read(101, (600, 600), client(1), &get("/item")).nap(101, (600, 800));
        script.ask(101, (800, 1200), upstream(1), &get("/far")).write(101, 1200, client(1), OK);
    });
    assert_eq!(
        texts(&report),
        [
            "GET /item waited 400ms each time (2 times, 80% of its time) for GET /far at 10.0.0.1:9000.",
            "GET /item slept for 200ms (once, 20% of its time) in nanosleep."
        ]
    );
}

#[test]
fn the_round_trips_of_a_request_ahead_in_the_queue_are_not_counted_as_its_own() {
    let report = report_on(&[101], |script| {
        for (number, from) in [(1, 100), (2, 200)] {
            script.read(101, (100, from), client(number), &get("/list"));
            for time in from..from + 100 {
                script.write(101, time, upstream(1), b"GET row:1\r\n");
                script.short_wait(101, (time, time + 1), "read", 0);
                script.read(101, (time + 1, time + 1), upstream(1), b"$-1\r\n");
            }
            script.write(101, from + 100, client(number), OK);
        }
    });
    assert_eq!(report.findings[0].round_trips(), Some(100), "{:?}", texts(&report));
}

#[test]
fn a_task_that_ran_instead_in_a_few_waits_is_not_blamed_for_all() {
    let report = report_on(&[101], |script| {
        for (from, task) in [(100, 300), (400, 400), (700, 500)] {
            let lost = Split { preemptor: party(task), ..split(off_cpu::RUNQUEUE, 200) };
            script.gap(101, (from, from + 200), lost);
        }
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with("For some of that time, t300 (pid 300) ran instead."), "{text}");
}

#[test]
fn jobs_of_one_name_that_ran_instead_are_blamed_together() {
    let report = report_on(&[101], |script| {
        for (from, task) in [(100, 300), (400, 400), (700, 500)] {
            let preemptor = Party { comm: party(300).comm, ..party(task) };
            script.gap(
                101,
                (from, from + 200),
                Split { preemptor, ..split(off_cpu::RUNQUEUE, 200) },
            );
        }
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with(". t300 (pid 300) and others of that name ran instead."), "{text}");
}

#[test]
fn a_request_that_lacked_a_cpu_before_it_was_read_was_behind_no_other() {
    let report = report_on(&[101], |script| {
        script.gap(101, (100, 200), split(off_cpu::RUNQUEUE, 100));
        script.read(101, (100, 200), client(1), &get("/rank"));
        script.gap(101, (200, 350), split(off_cpu::RUNQUEUE, 150)).write(101, 350, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(text.starts_with("GET /rank was runnable but not running for 250ms"), "{text}");
}

#[test]
fn a_peers_round_trips_for_two_requests_are_not_one_row() {
    let texts = with_peer(|script| {
        script.read(101, (100, 100), client(1), &get("/both"));
        for from in [100, 342] {
            let far = upstream(1).across();
            script.read(200, (from, from + 1), far, &get("/list"));
            for at in (from + 1..from + 241).step_by(20) {
                script.ask(200, (at, at + 20), store(1), &get("/row"));
            }
            script.write(200, from + 241, far, OK);
            script.ask(101, (from, from + 242), upstream(1), &get("/list"));
        }
        script.write(101, 584, client(1), OK);
    });
    assert!(texts[0].contains("made at least 12 round trips of GET /row"), "{texts:?}");
}

#[test]
fn a_peers_round_trips_are_those_of_the_usual_request_and_not_of_the_longest() {
    let texts = with_peer(|script| {
        for (from, trips) in [(100, 12), (400, 13), (700, 12)] {
            script.relay_to_peer((from, from + 20 * trips + 2), "/list", |script, (from, to)| {
                let starts = (from..to).step_by(20);
                starts.fold(script, |it, at| it.ask(200, (at, at + 20), store(1), &get("/row")))
            });
        }
    });
    assert!(texts[0].contains("made at least 12 round trips of GET /row"), "{texts:?}");
}

#[test]
fn one_child_is_not_given_the_time_of_several() {
    let text = |children: &[(u32, (u64, u64))]| {
        let report = report_on(&[100], |script| {
            script.read(100, (100, 100), client(1), &get("/pack"));
            for &(pid, span) in children {
                script.start(pid, span.0, 100, 0).execute(pid, span.0, "gzip");
                script.gap(pid, span, Split::default()).exit(pid, span.1);
                script.woken(100, span, "wait4", pid);
            }
            script.write(100, 700, client(1), OK);
        });
        texts(&report).remove(0)
    };
    let several = text(&[(200, (100, 500)), (300, (500, 700))]);
    assert!(
        several.ends_with("`gzip` (pid 200) and others were computing meanwhile."),
        "{several}"
    );
    let one = text(&[(200, (100, 700))]);
    assert!(one.ends_with("`gzip` (pid 200) was computing meanwhile."), "{one}");
}

#[test]
fn a_title_that_a_server_had_once_is_not_told_as_its_command() {
    let texts = with_peer(|script| {
        script.execute(200, 50, "postgres: shop idle").nap(200, (50, 349));
        script.write(200, 349, upstream(1).across(), OK).relay((10, 350), "/item", &get("/far"));
    });
    assert!(texts[0].ends_with(" t200 (pid 200) slept in nanosleep meanwhile."), "{texts:?}");
}

#[test]
fn time_in_a_peers_queue_is_not_told_as_the_requests_own_work() {
    let texts = with_peer(|script| {
        let (far, other) = (upstream(1).across(), upstream(2).across());
        script.read(200, (90, 90), other, &get("/report")).nap(200, (90, 399));
        script.write(200, 399, other, OK).read(200, (100, 399), far, &get("/far"));
        script.write(200, 399, far, OK).relay((100, 400), "/item", &get("/far"));
    });
    let hop = "It was queued there while t200 (pid 200), serving GET /report, slept in nanosleep.";
    assert!(texts[0].ends_with(hop), "{texts:?}");
}

#[test]
fn a_request_that_was_given_up_on_is_said_to_have_had_no_reply() {
    let report = report_on(&[101], |script| {
        script.read(101, (100, 100), client(1), &get("/price"));
        script.write(101, 100, store(1), &get("/rate"));
        let read = Step::new(101, (100, 400), "read", &[3], -i64::from(libc::EAGAIN));
        script.call(read.on_connected(store(1), 100)).close(101, 400, store(1));
        script.write(101, 400, client(1), OK);
    });
    let texts = texts(&report);
    assert!(texts[0].contains("GET /rate at 10.0.0.1:6000, which got no reply"), "{texts:?}");
}

#[test]
fn a_wait_at_a_broker_is_named_by_the_command_that_asked_for_it() {
    let report = report_on(&[101], |script| {
        script.read(101, (100, 100), client(1), &get("/render"));
        script.write(101, 100, store(1), b"BLPOP result:7 5\r\n");
        script.call(Step::new(101, (100, 400), "read", &[3], 9).on_connected(store(1), 100));
        script.read(101, (400, 400), store(1), b"$-1\r\n").write(101, 400, client(1), OK);
    });
    let texts = texts(&report);
    assert!(texts[0].contains(" for a message after BLPOP result:? at "), "{texts:?}");
}

#[test]
fn timed_waits_for_a_reply_that_was_due_before_the_trace_are_one_stall() {
    let found = |is_request_seen: bool| {
        texts(&report_on(&[101], |script| {
            if is_request_seen {
                script.write(101, 1, store(1), b"BLPOP jobs 0\r\n");
            }
            for from in (50..1950).step_by(50) {
                let poll = Step::new(101, (from, from + 50), "poll", &[0x6000, 1, 50], 0);
                let watched = [3, 0, 0, 0, libc::POLLIN as u8, 0, 0, 0];
                script.call(poll.memory(0x6000, &watched).on_connected(store(1), 1));
            }
        }))
    };
    let [text] = &found(false)[..] else { panic!("{:?}", found(false)) };
    assert!(
        text.contains("waited 1.9s for 10.0.0.1:80 to reply, from before the trace to"),
        "{text}"
    );
    assert_eq!(found(true), [""; 0]);
}

/// Thread 101 serves 100 requests, and the first few lose their CPU before they ask the upstream.
fn on_busy_cpus(starved: u64, (waited, asked): (u64, u64)) -> Vec<Cause> {
    causes(&report_on(&[101], |script| {
        let mut time = 10;
        for number in 0..100 {
            script.read(101, (time, time), client(1), &get("/item"));
            if number < starved {
                script.gap(101, (time, time + waited), split(off_cpu::RUNQUEUE, waited));
                time += waited;
                script.ask(101, (time, time + asked), upstream(1), &get("/far"));
                time += asked;
            }
            script.write(101, time, client(1), OK);
            time += 1;
        }
    }))
}

#[test]
fn a_wait_for_a_cpu_is_a_finding_only_if_it_is_long_or_usual_and_explains_slow_requests() {
    assert_eq!(on_busy_cpus(2, (40, 1)), []);
    assert_eq!(on_busy_cpus(1, (200, 1)), [Cause::CpuWait]);
    assert_eq!(on_busy_cpus(60, (20, 1)), [Cause::CpuWait]);
    assert_eq!(on_busy_cpus(4, (35, 300)), [Cause::Reply]);
}

#[test]
fn the_waits_for_a_starved_peer_are_not_all_put_down_to_one_request() {
    let texts = with_peer(|script| {
        script.read(101, (100, 100), client(1), &get("/item"));
        for (from, path) in [(100, "/first"), (400, "/second")] {
            let (far, to) = (upstream(1).across(), from + 300);
            script.write(101, from, upstream(1), &get(path)).read(
                200,
                (from, from),
                far,
                &get(path),
            );
            script.gap(200, (from, to), split(off_cpu::RUNQUEUE, 300)).write(200, to, far, OK);
            script.call(Step::new(101, (from, to), "read", &[3], 9));
            script.read(101, (to, to), upstream(1), OK);
        }
        script.write(101, 700, client(1), OK);
    });
    assert!(texts[0].contains("600ms") && texts[0].contains(":9000 among others"), "{texts:?}");
}

#[test]
fn on_busy_cpus_a_slightly_late_reply_is_no_finding_of_its_own() {
    assert_eq!(on_busy_cpus(50, (20, 12)), [Cause::CpuWait]);
}

#[test]
fn a_wait_that_an_alarm_interrupts_is_for_whoever_ends_it_in_the_end() {
    let texts = with_peer(|script| {
        let far = upstream(1).across();
        script.read(101, (100, 100), client(1), &get("/item")).write(
            101,
            100,
            upstream(1),
            &get("/far"),
        );
        script.read(200, (100, 100), far, &get("/far"));
        script.wake(200, (100, 1100), None, "hrtimer_interrupt");
        script.call(Step::new(200, (100, 1100), "epoll_wait", &[0x6000], -i64::from(libc::EINTR)));
        script.woken(200, (1100, 1300), "epoll_wait", 300).write(200, 1300, far, OK);
        for from in (100..1300).step_by(100) {
            script.call(Step::new(
                101,
                (from, from + 100),
                "poll",
                &[0x6000, 1],
                (from == 1200).into(),
            ));
        }
        script.read(101, (1300, 1300), upstream(1), OK).write(101, 1300, client(1), OK);
    });
    assert!(texts[0].ends_with("meanwhile. t300 (pid 300) ended the wait."), "{texts:?}");
}

#[test]
fn uneven_numbers_of_round_trips_are_not_given_as_exact() {
    let report = report_on(&[101], |script| {
        for (from, trips) in [(100, 12), (500, 13), (900, 14)] {
            script.read(101, (from, from), client(1), &get("/list"));
            for at in (from..).step_by(20).take(trips as usize) {
                script.ask(101, (at, at + 20), store(1), &get("/row"));
            }
            script.write(101, from + 20 * trips, client(1), OK);
        }
    });
    assert!(texts(&report)[0].contains(" on about 13 round trips "), "{:?}", texts(&report));
}

#[test]
fn a_writer_that_wakes_the_next_from_inside_its_call_neither_computes_nor_reads_the_pipe() {
    let report = report_on(&[101, 102], |script| {
        script.read(101, (100, 100), client(1), &get("/item"));
        script.wake(101, (100, 300), Some(102), "anon_pipe_write");
        script.call(Step::new(101, (100, 300), "write", &[3], 1).on_pipe(1, 0));
        script.write(101, 300, client(1), OK);
    });
    assert_eq!(
        texts(&report),
        ["GET /item waited 200ms (once, 100% of its time) to write to a pipe that was full."]
    );
}

#[test]
fn a_waker_that_is_still_in_its_call_is_not_taken_to_have_computed() {
    let report = report_on(&[101, 102], |script| {
        script.read(101, (100, 100), client(1), &get("/item")).woken(101, (100, 300), "futex", 102);
        script.write(101, 300, client(1), OK);
    });
    assert!(
        texts(&report)[0].ends_with(" t102 (thread 102) ended the wait."),
        "{:?}",
        texts(&report)
    );
}

#[test]
fn a_brief_stall_tells_of_the_rare_request_that_it_held_up_about_as_long() {
    let report = report_on(&[100], |script| {
        for time in 10..30 {
            let asked = (time, time);
            script.read(100, asked, client(2), &get("/fast")).write(100, time, client(2), OK);
        }
        script.read(100, (100, 100), client(1), &get("/report")).nap(100, (100, 140));
        script.write(100, 140, client(1), OK);
        script.read(100, (115, 140), client(2), &get("/fast")).write(100, 140, client(2), OK);
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.contains("This also held up GET /fast (once, 25ms)"), "{text}");
}

#[test]
fn a_request_of_a_peers_that_it_gave_up_is_said_to_have_had_no_reply() {
    let texts = with_peer(|script| {
        script.relay_to_peer((100, 602), "/ship", |script, (from, to)| {
            script.write(200, from, store(1), &get("/rates"));
            let wait = Step::new(200, (from, to), "read", &[3], -11).on_connected(store(1), from);
            script.call(wait).close(200, to, store(1))
        });
    });
    assert!(
        texts[0].ends_with("GET /rates at 10.0.0.1:6000 meanwhile, which got no reply."),
        "{texts:?}"
    );
}
