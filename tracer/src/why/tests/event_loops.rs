//! An event loop works for many requests, and its time is said to be one's only where that shows.

use tracer_ebpf::item::{Start, kind};
use tracer_ebpf::why::Split;

use super::{OK, causes, client, get, report_on, texts, upstream};
use crate::trace::script::{Script, Step, header};
use crate::why::Cause;

/// The four threads of a pool have a job of 200 ms each for `/login`, and then one more. `/file` waits.
fn with_full_pool(report_back: impl FnOnce(&mut Script)) -> String {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 50)).read(100, (50, 50), client(2), &get("/login"));
        for tid in 101..105 {
            let header = header(kind::START, tid, 0);
            script
                .item(&Start { header, comm: *b"libuv-worker\0\0\0\0", ..Default::default() }, &[]);
            script.stack(tid, 1, "wait").woken(tid, (1, 50), "futex", 100);
        }
        script.write(100, 50, client(2), OK).stay_busy(100, (50, 100));
        script.read(100, (100, 100), client(1), &get("/file")).stay_busy(100, (100, 245));
        (101..105).for_each(|tid| _ = script.gap(tid, (50, 250), Split::default()));
        report_back(script);
        script.write(100, 251, client(1), OK).stay_busy(100, (251, 300));
    });
    texts(&report).remove(0)
}

#[test]
fn a_job_of_a_full_pool_is_not_said_to_be_for_the_request_that_woke_its_thread() {
    let text = with_full_pool(|script| _ = script.short_wait(100, (245, 250), "epoll_wait", 101));
    assert!(text.contains("for libuv's thread pool, which was full"), "{text}");
    assert!(text.contains("(thread 101) was computing") && !text.contains("serving"), "{text}");
}

#[test]
fn a_full_pool_is_named_though_the_loop_was_awake_as_the_job_ended() {
    let text = with_full_pool(|script| _ = script.short_wait(100, (245, 249), "epoll_wait", 0));
    assert!(text.contains(", while its process waited for libuv's thread pool"), "{text}");
}

#[test]
fn a_wait_for_events_is_not_said_to_be_for_the_request_that_was_read_last() {
    let report = report_on(&[100, 101], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/hash"));
        script.short_wait(100, (100, 105), "epoll_wait", 0);
        script.read(100, (105, 105), client(2), &get("/other")).gap(
            101,
            (100, 400),
            Split::default(),
        );
        script.woken(100, (105, 400), "epoll_wait", 101).write(100, 400, client(1), OK);
    });
    assert!(texts(&report).iter().all(|it| !it.contains("serving")), "{:?}", texts(&report));
}

/// The loop reads `/item` at 100, and computes from 105 to 300.
fn after_a_wait(before: impl FnOnce(&mut Script)) -> Vec<String> {
    texts(&report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/item"));
        before(script);
        script.gap(100, (105, 300), Split::default()).write(100, 300, client(1), OK);
    }))
}

#[test]
fn what_a_loop_does_after_a_wait_is_not_said_of_the_requests_that_it_had_put_by() {
    assert_eq!(
        after_a_wait(|script| _ = script.short_wait(100, (100, 105), "epoll_wait", 0)),
        [
            "GET /item was held up for 195ms (once, 97% of its time), while t100 (pid 100) was computing."
        ]
    );
}

#[test]
fn what_a_loop_does_with_a_reply_is_for_the_request_that_had_waited_for_that() {
    let texts = after_a_wait(|script| {
        script.write(100, 100, upstream(1), &get("/row")).short_wait(
            100,
            (100, 105),
            "epoll_wait",
            0,
        );
        script.read(100, (105, 105), upstream(1), OK);
    });
    assert!(texts[0].starts_with("GET /item computed for 195ms"), "{texts:?}");
}

#[test]
fn of_requests_that_were_read_together_the_last_is_not_blamed_if_another_is_answered_first() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/report"));
        script.read(100, (101, 101), client(2), &get("/ping")).nap(100, (101, 300));
        script.write(100, 300, client(1), OK).write(100, 300, client(2), OK);
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.contains(", while t100 (pid 100) slept in nanosleep."), "{text}");
}

#[test]
fn a_request_counts_once_though_its_delay_was_gathered_in_two_parts() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/sum"));
        script.gap(100, (100, 300), Split::default()).short_wait(100, (300, 302), "epoll_wait", 0);
        script.gap(100, (302, 400), Split::default()).write(100, 400, client(1), OK);
    });
    assert_eq!(texts(&report), ["GET /sum computed for 298ms (once, 99% of its time)."]);
}

#[test]
fn a_job_of_the_loops_own_is_not_said_of_a_request_that_was_once_read_just_before_it() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/fast"));
        script.gap(100, (100, 300), Split::default()).write(100, 300, client(1), OK);
        script.stay_busy(100, (300, 400)).read(100, (400, 400), client(1), &get("/fast"));
        script.short_wait(100, (400, 402), "epoll_wait", 0).gap(100, (402, 600), Split::default());
        script.write(100, 600, client(1), OK);
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.starts_with("GET /fast was held up for 199ms each time (2 times,"), "{text}");
}

/// The loop has `/quota` from 100 to 300, and a pause of a millisecond in every ten.
fn in_brief_steps(has_other_requests: bool) -> Vec<Cause> {
    causes(&report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/quota"));
        for time in 100..300 {
            if time % 10 == 0 {
                script.short_wait(100, (time, time + 1), "epoll_wait", 0);
            } else if has_other_requests {
                script.read(100, (time, time), client(2), &get("/fast")).write(
                    100,
                    time,
                    client(2),
                    OK,
                );
            }
        }
        script.write(100, 300, client(1), OK).stay_busy(100, (300, 400));
    }))
}

#[test]
fn a_loop_that_hardly_rests_is_at_work_on_its_request_unless_it_has_many_others() {
    assert_eq!(in_brief_steps(false), [Cause::Computing]);
    assert_eq!(in_brief_steps(true), [Cause::SetAside]);
}

#[test]
fn a_request_that_is_set_aside_after_a_refusal_gives_its_status() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/cart"));
        script.write(100, 100, upstream(1), &get("/stock"));
        script.read(100, (101, 101), upstream(1), b"HTTP/1.1 503").stay_busy(100, (101, 401));
        script.write(100, 401, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(
        text.ends_with("Just before, GET /stock at 10.0.0.1:9000 had failed with 503."),
        "{text}"
    );
}

#[test]
fn a_wait_for_a_batch_of_completions_is_not_put_down_to_the_reply_that_lay_ready() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/cart"));
        script.write(100, 100, upstream(1), &get("/stock"));
        script.wake(100, (100, 300), None, "hrtimer_wakeup");
        script.call(Step::new(100, (100, 300), "io_uring_enter", &[3, 1, 32], 1));
        script.read(100, (101, 300), upstream(1), OK).write(100, 300, client(1), OK);
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.ends_with("It had asked for 32 at once.") && !text.contains("/stock"), "{text}");
}

#[test]
fn a_reply_that_a_ring_read_inside_the_wait_for_it_is_what_that_waited_for() {
    let report = report_on(&[101], |script| {
        script.read(101, (100, 100), client(1), &get("/cart"));
        script.write(101, 100, upstream(1), &get("/stock"));
        script.read(101, (299, 299), upstream(1), OK);
        script.call(Step::new(101, (100, 300), "io_uring_enter", &[3, 1, 1], 1));
        script.write(101, 300, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with("for GET /stock at 10.0.0.1:9000."), "{text}");
}

#[test]
fn the_sleep_of_a_schedulers_monitor_is_not_why_a_request_lay_unread() {
    let report = report_on(&[100, 101, 102], |script| {
        script.short_wait(100, (5, 10), "epoll_wait", 0).read(100, (10, 10), client(1), &get("/a"));
        script.short_wait(101, (5, 10), "epoll_wait", 0).write(101, 11, client(1), OK);
        script.nap(102, (100, 300)).woken(100, (100, 300), "futex", 102);
        script.read(100, (100, 300), client(2), &get("/rank")).write(100, 300, client(2), OK);
    });
    assert!(texts(&report).iter().all(|text| !text.contains("slept")), "{:?}", texts(&report));
}

#[test]
fn a_request_behind_a_blocking_command_of_redis_says_so() {
    let report = report_on(&[100], |script| {
        let pop = b"*3\r\n$5\r\nBLPOP\r\n$4\r\njobs\r\n$1\r\n1\r\n";
        script.stay_busy(100, (0, 100)).write(100, 100, upstream(1), pop);
        script.read(100, (102, 102), client(1), &get("/profile"));
        script
            .write(100, 102, upstream(1), b"*2\r\n$3\r\nGET\r\n$4\r\nuser\r\n")
            .stay_busy(100, (102, 402));
        script.read(100, (402, 402), upstream(1), b"").write(100, 402, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with("It was sent after BLPOP jobs."), "{text}");
}

#[test]
fn a_loop_that_computes_is_not_waiting_for_the_request_that_it_has_in_flight() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/feed"));
        script.gap(100, (100, 140), Split::default()).write(
            100,
            140,
            upstream(1),
            &get("/profile"),
        );
        script.gap(100, (140, 300), Split::default()).read(100, (300, 300), upstream(1), OK);
        script.gap(100, (300, 340), Split::default()).write(100, 340, client(1), OK);
    });
    assert_eq!(texts(&report)[0], "GET /feed computed for 240ms (once, 100% of its time).");
}

#[test]
fn a_request_that_goes_on_as_a_message_comes_has_waited_for_that() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/preview"));
        script.write(100, 100, upstream(1), b"*3\r\n$5\r\nRPUSH\r\n$4\r\njobs\r\n$1\r\n1\r\n");
        script.read(100, (101, 101), upstream(1), b"").stay_busy(100, (101, 401));
        script.read(100, (401, 401), upstream(2), b"").write(100, 401, client(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(text.contains("waited for a message after RPUSH jobs at 10.0.0.1:9000"), "{text}");
}

#[test]
fn requests_that_take_turns_on_one_connection_have_waited_for_it() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100));
        (0..10).for_each(|it| _ = script.read(100, (100, 100), client(it), &get("/quote")));
        for (number, from) in (0..10).zip((100..).step_by(15)) {
            script.write(100, from, upstream(1), &get("/rate")).stay_busy(100, (from, from + 15));
            script.read(100, (from + 15, from + 15), upstream(1), OK);
            script.write(100, from + 15, client(number), OK);
        }
    });
    let text = &texts(&report)[0];
    assert!(
        text.contains("(9 times, up to 135ms") && text.contains("a connection from a pool"),
        "{text}"
    );
}

/// `/preview` asks for two jobs, and the peer 200 passes their results on just after these have spoken.
fn through_broker(speakers: &[u32]) -> String {
    let report = report_on(&[100], |script| {
        [200, 300, 400].into_iter().for_each(|it| _ = script.start(it, 0, 0, Start::PEER));
        script.stay_busy(100, (0, 50)).write(200, 50, upstream(2).across(), b"message");
        for from in [100, 500] {
            script.read(100, (from, from), client(1), &get("/preview"));
            script.stay_busy(100, (from, from + 300)).gap(
                300,
                (from, from + 300),
                Split::default(),
            );
            for &speaker in speakers {
                let publish = b"*3\r\n$7\r\nPUBLISH\r\n$4\r\ndone\r\n$1\r\n1\r\n";
                script.write(speaker, from + 300, upstream(speaker), publish);
                script.read(200, (from + 300, from + 300), upstream(speaker).across(), publish);
            }
            script.write(200, from + 300, upstream(2).across(), b"message");
            script.read(100, (from + 300, from + 300), upstream(2), b"");
            script.write(100, from + 300, client(1), OK);
        }
    });
    texts(&report).remove(0)
}

#[test]
fn a_message_from_a_broker_leads_to_its_author_unless_two_had_just_spoken() {
    let [one, two] = [through_broker(&[300]), through_broker(&[300, 400])];
    assert!(one.ends_with("10.0.0.1:9000. t300 (pid 300) was computing meanwhile."), "{one}");
    assert!(two.ends_with("waited for data from 10.0.0.1:9000."), "{two}");
}

fn postgres(query: &str) -> Vec<u8> {
    [b"Q", &(query.len() as u32 + 5).to_be_bytes()[..], query.as_bytes(), b"\0"].concat()
}

/// Six requests wait, and are sent one after another on a connection that had long been silent.
fn after_silence(statement: &str) -> Vec<String> {
    texts(&report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(9), &get("/checkout"));
        script.write(100, 100, upstream(1), &postgres("begin"));
        script.read(100, (100, 100), upstream(1), b"");
        (0..6).for_each(|it| _ = script.read(100, (100, 100), client(it), &get("/product")));
        script.stay_busy(100, (100, 300)).write(100, 300, upstream(1), &postgres(statement));
        script.read(100, (301, 301), upstream(1), b"").write(100, 301, client(9), OK);
        for (number, time) in (0..6).zip(301..) {
            script.write(100, time, upstream(1), &postgres("select 1"));
            script.read(100, (time + 1, time + 1), upstream(1), b"");
            script.write(100, time + 1, client(number), OK);
        }
    }))
}

#[test]
fn requests_that_get_a_connection_as_a_long_transaction_ends_have_waited_for_it() {
    let text = &after_silence("commit")[0];
    assert!(text.contains("(6 times") && text.contains("kept in open transactions"), "{text}");
    assert!(after_silence("select 2").iter().all(|text| !text.contains("pool")));
}

#[test]
fn a_query_of_dns_that_stays_open_holds_up_only_the_request_that_it_was_sent_for() {
    let query = b"\0\x18\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100)).read(100, (100, 100), client(1), &get("/stock"));
        script.write(100, 100, upstream(1), query).stay_busy(100, (100, 600));
        script.write(100, 600, client(1), OK).read(100, (600, 600), client(1), &get("/timer"));
        script.stay_busy(100, (600, 900)).write(100, 900, client(1), OK);
    });
    let texts = texts(&report);
    let of = |name| texts.iter().find(|text| text.starts_with(name)).unwrap();
    assert!(of("GET /stock").contains("A DNS query was lost"), "{texts:?}");
    assert!(of("GET /timer").contains("was set aside"), "{texts:?}");
}

#[test]
fn a_call_that_blocks_a_loop_is_not_put_down_to_the_requests_that_were_read_with_its_own() {
    let report = report_on(&[100], |script| {
        script.stay_busy(100, (0, 100));
        for (number, path) in (1..).zip(["/item", "/quote", "/item"]) {
            script.read(100, (100, 100), client(number), &get(path));
        }
        script.write(100, 101, upstream(1), &get("/rate"));
        script.call(Step::new(100, (101, 300), "read", &[3], 9).on_connected(upstream(1), 101));
        script.read(100, (300, 300), upstream(1), OK);
        [2, 1, 3].into_iter().for_each(|number| _ = script.write(100, 300, client(number), OK));
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.starts_with("GET /item was held up for 199ms each time (2 times"), "{text}");
    assert!(text.contains("while t100 (pid 100) waited for GET /rate"), "{text}");
}

#[test]
fn a_query_that_the_trace_cuts_short_is_lost_only_if_the_servers_answers_are_prompt() {
    let is_lost = |first_answer: u64| {
        let query = b"\0\x18\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
        let report = report_on(&[100], |script| {
            script.write(100, 1, upstream(1), query).read(
                100,
                (first_answer, first_answer),
                upstream(1),
                b"",
            );
            script.write(100, 900, upstream(2), query).write(100, 1900, upstream(3), query);
            script.read(100, (1901, 1901), upstream(3), b"");
        });
        texts(&report).iter().any(|text| text.contains("A DNS query was lost"))
    };
    assert!(is_lost(2) && !is_lost(800));
}
