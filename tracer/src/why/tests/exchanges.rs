//! Which messages are requests, and how long those took.

use tracer_ebpf::item::{Lost, kind};

use super::{OK, causes, client, get, report_on, totals, upstream, verdict};
use crate::trace::script::{Script, header};

#[test]
fn a_request_lasts_from_its_arrival_to_the_last_part_of_its_reply() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 130), client(1), &get("/page")).write(100, 131, client(1), OK);
        script.write(100, 300, client(1), b"the body");
    });
    assert_eq!(totals(&report), [("GET /page", 1, 200)]);
}

#[test]
fn a_reply_that_trickles_is_a_stream_unless_it_comes_to_an_end() {
    let trickle = |script: &mut Script| {
        script.read(100, (100, 100), client(1), &get("/feed")).write(100, 101, client(1), OK);
        [500, 900, 1300].iter().for_each(|&time| _ = script.write(100, time, client(1), b"news"));
    };
    assert_eq!(totals(&report_on(&[100], trickle)), [("GET /feed", 1, 1)]);
    let download = report_on(&[100], |script| {
        trickle(script);
        script.write(100, 1400, client(1), &[b'x'; 4096]);
    });
    assert_eq!(totals(&download), [("GET /feed", 1, 1300)]);
    let finite = report_on(&[100], |script| {
        trickle(script);
        script.read(100, (1400, 1400), client(1), &get("/next")).write(100, 1400, client(1), OK);
    });
    assert_eq!(totals(&finite)[0], ("GET /feed", 1, 1200));
}

#[test]
fn a_request_whose_client_gives_up_counts_as_unanswered() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(1), &get("/lost")).close(100, 600, client(1));
    });
    assert_eq!((totals(&report), report.requests[0].unanswered), (vec![("GET /lost", 1, 500)], 1));
}

#[test]
fn lines_for_a_log_and_messages_of_a_subscription_are_no_requests() {
    let report = report_on(&[100], |script| {
        script.write(100, 1, upstream(2), b"*2\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n");
        for time in [100, 600, 1100] {
            script.write(100, time, upstream(1), b"<13>a line that nobody will ever answer\n");
            script.read(100, (time, time), upstream(2), b"*3\r\n$7\r\nmessage\r\n");
        }
    });
    assert_eq!((totals(&report), causes(&report)), (vec![], vec![]));
}

#[test]
fn requests_in_flight_together_on_one_connection_are_not_paired_by_name() {
    let report = report_on(&[100], |script| {
        script.write(100, 100, upstream(1), &get("/first")).write(
            100,
            200,
            upstream(1),
            &get("/second"),
        );
        script.read(100, (400, 400), upstream(1), OK);
    });
    assert_eq!(totals(&report), [("pipelined requests to 10.0.0.1:9000", 1, 200)]);
}

#[test]
fn ciphertext_is_named_by_its_peer() {
    let record = [&[0x17, 3, 3, 0, 100][..], &[b'G'; 100]].concat();
    let report = report_on(&[100], |script| {
        script.write(100, 100, upstream(1), &record).read(100, (400, 400), upstream(1), &record);
    });
    assert_eq!(totals(&report), [("TLS to 10.0.0.1:9000", 1, 300)]);
}

#[test]
fn a_request_whose_reply_may_have_been_lost_is_not_called_unanswered() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(1), &get("/page"));
        script.item(&Lost { header: header(kind::LOST, 0, 101), calls: 0, others: 1 }, &[]);
    });
    assert_eq!(totals(&report), []);
    assert!(verdict(&report).ends_with("Events were lost, so this may not be all."));
}

#[test]
fn a_body_that_is_read_after_the_reply_is_no_request() {
    let report = report_on(&[100], |script| {
        script.read(100, (100, 100), client(1), &get("/page")).write(100, 101, client(1), OK);
        script.read(100, (101, 102), client(1), br#"{"amount": 10, "currency": "EUR", "to": 7}"#);
    });
    assert_eq!((totals(&report), causes(&report)), (vec![("GET /page", 1, 1)], vec![]));
}

#[test]
fn a_lookup_lasts_until_its_second_answer_and_tls_until_the_reply_after_the_tickets() {
    let record = [&[0x17, 3, 3, 0, 100][..], &[b'G'; 100]].concat();
    let query = b"\0\x18\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
    for (request, name) in [(&record[..], "TLS to 10.0.0.1:9000"), (query, "DNS A a.test")] {
        let report = report_on(&[100], |script| {
            script.write(100, 100, upstream(1), request);
            for time in [101, 103, 400] {
                script.read(100, (time, time), upstream(1), b"...");
            }
        });
        assert_eq!(totals(&report), [(name, 1, 300)]);
    }
}

#[test]
fn a_batch_that_is_written_in_parts_is_one_request() {
    let report = report_on(&[100], |script| {
        script.write(100, 100, upstream(1), b"P\0\0\0\x10\0select 1\0\0\0");
        script.write(100, 100, upstream(1), b"S\0\0\0\x04").read(
            100,
            (400, 400),
            upstream(1),
            b"1",
        );
    });
    assert_eq!(totals(&report), [("select ?", 1, 300)]);
}

#[test]
fn requests_have_their_names_again_once_a_pipeline_has_drained() {
    let report = report_on(&[100], |script| {
        script.write(100, 1, upstream(1), &get("/page"));
        for time in 1..=20 {
            script.write(100, time, upstream(1), &get("/page")).read(
                100,
                (time, time),
                upstream(1),
                OK,
            );
        }
    });
    assert_eq!(
        totals(&report),
        [("GET /page", 4, 0), ("pipelined requests to 10.0.0.1:9000", 16, 0)]
    );
}
