//! A command's critical path, and its budget.

use tracer_ebpf::item::{Exit, Start, kind};
use tracer_ebpf::why::{Hot, Running, Split, off_cpu, role};
use zerocopy::{FromZeros, IntoBytes};

use super::{OK, causes, get, report_on, texts, upstream, verdict};
use crate::format::payload::{Note, Other};
use crate::trace::script::{MS, Script, Step, header, number, split};
use crate::why::{Cause, Report};

/// Of a script that runs from 0 to `end`.
fn report_on_script(end: u64, write: impl FnOnce(&mut Script)) -> Report {
    report_on(&[], |script| {
        write(script.start(100, 0, 0, Start::COMMAND).execute(100, 0, "/bin/sh deploy"));
        script.exit(100, end);
    })
}

fn budget(report: &Report) -> Vec<(&str, &str, u64, u64)> {
    let rows = report.budget.iter();
    rows.map(|row| (&*row.what, row.command.as_deref().unwrap_or(""), row.count, row.total_ns / MS))
        .collect()
}

#[test]
fn the_budget_adds_up_to_the_wall_time_and_leaves_out_what_ran_beside_the_path() {
    let report = report_on_script(1000, |script| {
        script
            .start(200, 0, 100, 0)
            .execute(200, 0, "sleep 30")
            .nap(200, (0, 1500))
            .exit(200, 1500);
        script.start(300, 0, 100, 0).execute(300, 0, "sleep 0.7").nap(300, (0, 700));
        script.woken(100, (0, 700), "wait4", 300).exit(300, 700);
        script.gap(100, (700, 1000), Split::default());
    });
    assert_eq!(verdict(&report), "`sh deploy` took 1s, and 100% of that is explained.");
    assert_eq!(
        budget(&report),
        [("sleeping", "sleep 0.7", 1, 700), ("running", "sh deploy", 1, 300)]
    );
    assert_eq!(
        texts(&report)[0],
        "`sleep 0.7` (pid 300) slept for 700ms (70% of the time) in nanosleep."
    );
    assert_eq!(causes(&report), [Cause::Sleep, Cause::Computing]);
}

#[test]
fn a_wait_that_leads_nowhere_has_its_row_and_is_not_called_explained() {
    let report = report_on_script(1000, |script| {
        script.call(Step::new(100, (0, 700), "futex", &[0x6000, 137], 0));
        script.gap(100, (700, 1000), Split::default());
    });
    assert_eq!(verdict(&report), "`sh deploy` took 1s, and 30% of that is explained.");
    assert_eq!(budget(&report)[0], ("waiting in futex", "sh deploy", 1, 700));
}

#[test]
fn the_time_on_a_cpu_in_short_calls_of_several_kinds_is_one_finding() {
    let report = report_on_script(1000, |script| {
        for (time, name) in
            (5..1000).step_by(10).zip(["openat", "getdents64", "close"].iter().cycle())
        {
            let hot = Hot { header: header(kind::RUNNING, 100, time), ..Hot::new_zeroed() };
            let running =
                Running { hot, period_ns: 10 * MS, number: number(name), ..Running::new_zeroed() };
            script.item(&running, &[]);
        }
    });
    let text = "`sh deploy` (pid 100) spent 1s (100% of the time) on a CPU, in many short calls such as openat.";
    assert_eq!(texts(&report), [text]);
}

#[test]
fn a_parent_that_polls_for_its_children_waits_for_them() {
    let report = report_on_script(1000, |script| {
        for (pid, from) in [(200, 0), (300, 500)] {
            script.start(pid, from, 100, 0).execute(pid, from, "gzip");
            (from..from + 450).step_by(50).for_each(|time| _ = script.nap(100, (time, time + 50)));
            script.gap(pid, (from, from + 480), Split::default()).exit(pid, from + 480);
            script.nap(100, (from + 450, from + 500));
        }
    });
    assert_eq!(budget(&report), [("running", "gzip", 2, 960), ("sleeping", "sh deploy", 1, 40)]);
}

#[test]
fn a_loop_that_looks_before_it_sleeps_has_a_pause_after_the_last_look() {
    let report = report_on_script(550, |script| {
        script.start(200, 0, 100, 0).execute(200, 0, "gzip");
        (0..450).step_by(50).for_each(|time| _ = script.nap(100, (time, time + 50)));
        script.gap(200, (0, 480), Split::default()).exit(200, 480);
        script.nap(100, (450, 500)).nap(100, (500, 550));
    });
    assert_eq!(budget(&report), [("running", "gzip", 1, 480), ("sleeping", "sh deploy", 1, 70)]);
}

#[test]
fn a_shell_polls_with_children_that_sleep() {
    let report = report_on_script(1000, |script| {
        script.start(200, 0, 100, 0).execute(200, 0, "gzip");
        for (pid, from) in (3..).map(|it| 100 * it).zip([0, 250, 500, 750]) {
            script.start(pid, from, 100, 0).execute(pid, from, "sleep 0.25");
            if from == 750 {
                script.gap(200, (0, 900), Split::default()).exit(200, 900);
            }
            let span = (from, from + 250);
            script.nap(pid, span).exit(pid, span.1).woken(100, span, "wait4", pid);
        }
    });
    assert_eq!(budget(&report), [("running", "gzip", 1, 900), ("sleeping", "sleep 0.25", 1, 100)]);
}

#[test]
fn a_child_is_not_polled_for_by_one_sleep_nor_by_sleeps_that_go_on() {
    for (length, child_ends) in [(1000, 980), (50, 480)] {
        let report = report_on_script(1000, |script| {
            script.start(200, 0, 100, 0).execute(200, 0, "gzip");
            for from in (0..1000).step_by(length as usize) {
                if (from..from + length).contains(&child_ends) {
                    script.gap(200, (0, child_ends), Split::default()).exit(200, child_ends);
                }
                script.nap(100, (from, from + length));
            }
        });
        assert_eq!(budget(&report), [("sleeping", "sh deploy", 1, 1000)]);
    }
}

#[test]
fn a_background_job_that_keeps_a_pipe_open_is_said_to() {
    let report = report_on_script(1000, |script| {
        script.start(200, 0, 100, 0).start(300, 0, 200, 0).execute(300, 0, "warm").exit(200, 1);
        script.nap(300, (0, 1000)).wake(100, (0, 1000), Some(300), "pipe_release");
        script.call(Step::new(100, (0, 1000), "read", &[3], 0).on_pipe(1, 0)).exit(300, 1000);
    });
    let text = &texts(&report)[0];
    let end = "kept a pipe open that `sh deploy` (pid 100) was reading to its end.";
    assert!(text.starts_with("`warm` (pid 300) slept") && text.ends_with(end), "{text}");
}

#[test]
fn a_pipe_that_is_polled_is_kept_open_all_the_same() {
    let report = report_on_script(1000, |script| {
        script.start(200, 0, 100, 0).start(300, 0, 200, 0).execute(300, 0, "warm").exit(200, 1);
        script.nap(300, (0, 1000)).wake(100, (0, 1000), Some(300), "pipe_release");
        let poll = Step::new(100, (0, 1000), "poll", &[64, 1], 1);
        script.call(poll.memory(64, [3, 16 << 16 | 1u32].as_bytes()).on_pipe(1, 0)).exit(300, 1000);
    });
    let text = &texts(&report)[0];
    assert!(text.contains("ran in the background, but kept a pipe open"), "{text}");
}

#[test]
fn waits_that_are_too_brief_to_be_reported_do_not_pass_for_running() {
    let report = report_on_script(1000, |script| {
        script.nap(100, (100, 300)).brief_waits(100, (0, 600), "pread64", 300);
        script.brief_waits(100, (600, 1000), "pread64", 200);
    });
    let times = Vec::from_iter(budget(&report).into_iter().map(|(what, .., time)| (what, time)));
    assert_eq!(times, [("in disk wait", 500), ("running", 300), ("sleeping", 200)]);
    assert_eq!(
        texts(&report)[0],
        "`sh deploy` (pid 100) spent 500ms (50% of the time) in disk wait in pread64. That was mostly in \
         many very brief waits."
    );
}

#[test]
fn of_children_that_run_together_the_last_to_end_has_all_the_time() {
    let report = report_on_script(900, |script| {
        for (pid, end) in [(200, 800), (300, 900)] {
            script.start(pid, 0, 100, 0).execute(pid, 0, &format!("cc {pid}.c"));
            script.gap(pid, (0, end), Split::default()).exit(pid, end);
        }
        script.woken(100, (0, 800), "wait4", 200).woken(100, (800, 900), "wait4", 300);
    });
    assert_eq!(budget(&report), [("running", "cc 300.c", 1, 900)]);
}

#[test]
fn the_time_of_several_commands_is_not_given_to_the_runs_of_one() {
    let report = report_on_script(900, |script| {
        for (pid, from, command) in [(200, 0, "cc a"), (300, 300, "cc a"), (400, 600, "ld")] {
            let (span, waiting) = ((from, from + 300), split(off_cpu::RUNQUEUE, 260));
            script.start(pid, from, 100, 0).execute(pid, from, command);
            script.gap(pid, span, waiting).exit(pid, span.1).woken(100, span, "wait4", pid);
        }
    });
    let text = &texts(&report)[0];
    assert!(text.contains(") and others were runnable but not running for 780ms"), "{text}");
}

#[test]
fn the_time_of_several_runs_is_not_given_to_one_process() {
    let report = report_on_script(900, |script| {
        for (pid, span) in [(200, (0, 400)), (300, (400, 900))] {
            script.start(pid, span.0, 100, 0).execute(pid, span.0, "jq .id");
            script
                .gap(pid, span, Split::default())
                .exit(pid, span.1)
                .woken(100, span, "wait4", pid);
        }
        script.start(400, 0, 100, 0).execute(400, 0, "jq .id").exit(400, 200);
        // A fork is no run.
        script.start(500, 100, 200, 0).exit(500, 200);
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with("), run 3 times, computed for 900ms (100% of the time)."), "{text}");
}

#[test]
fn many_short_children_are_one_row_and_one_finding() {
    let report = report_on_script(1000, |script| {
        for run in 0..500 {
            let (pid, from) = (200 + 100 * run as u32, 2 * run);
            script.start(pid, from, 100, 0).execute(pid, from, &format!("grep {run} list"));
            script.exit(pid, from + 2).short_wait(100, (from, from + 2), "wait4", pid);
        }
    });
    assert_eq!(budget(&report), [("short runs", "grep ...", 500, 1000)]);
    assert_eq!(
        texts(&report),
        ["It spent 1s (100% of the time) in 500 short runs of grep, such as `grep 499 list`."]
    );
}

#[test]
fn idle_workers_that_end_one_after_another_are_not_blamed_for_their_idle_time() {
    let report = report_on_script(1004, |script| {
        script.start(101, 2, 100, 0).start(102, 2, 100, 0).nap(100, (3, 1000));
        script.woken(101, (3, 1001), "futex", 100).woken(102, (3, 1002), "futex", 101);
        script.short_wait(100, (1001, 1003), "futex", 102);
    });
    assert_eq!(causes(&report), [Cause::Sleep]);
}

#[test]
fn the_slow_stage_of_a_pipeline_is_told_by_itself_if_the_one_before_hardly_waited() {
    let report = report_on_script(1000, |script| {
        script.start(200, 0, 100, 0).execute(200, 0, "tar c").start(300, 0, 100, 0);
        script.execute(300, 0, "xz").gap(300, (0, 300), Split::default());
        script.wake(200, (0, 300), Some(300), "pipe_read");
        script.call(Step::new(200, (0, 300), "write", &[3], 1).on_pipe(1, 0)).exit(200, 301);
        script.gap(300, (300, 1000), Split::default()).exit(300, 1000);
        script.woken(100, (0, 1000), "wait4", 300);
    });
    assert_eq!(texts(&report), ["`xz` (pid 300) computed for 1s (100% of the time)."]);
}

#[test]
fn a_script_between_the_command_and_the_cause_goes_by_its_own_name() {
    let report = report_on_script(900, |script| {
        script.start(200, 0, 100, 0).execute(200, 0, "/bin/sh hooks/t200");
        script.start(300, 0, 200, 0).execute(300, 0, "sleep 0.9").nap(300, (0, 900)).exit(300, 900);
        script.woken(200, (0, 900), "wait4", 300).exit(200, 900).woken(100, (0, 900), "wait4", 200);
    });
    let text = &texts(&report)[0];
    assert!(text.ends_with("It was waited for by sh > hooks/t200."), "{text}");
}

#[test]
fn a_pause_after_a_command_that_failed_names_that() {
    for (status, is_named) in [(7, true), (0, false)] {
        let report = report_on_script(1000, |script| {
            script.start(200, 0, 100, 0).execute(200, 0, "curl -f health");
            let header = header(kind::EXIT, 200, 5);
            script.item(&Exit { header, status: status << 8, superseded_by: 0 }, &[]);
            script.start(300, 6, 100, 0).execute(300, 6, "sleep 1").nap(300, (7, 1000));
            script.exit(300, 1000).woken(100, (6, 1000), "wait4", 300);
        });
        let text = &texts(&report)[0];
        assert_eq!(
            text.ends_with("Just before, `curl -f health` had exited with 7."),
            is_named,
            "{text}"
        );
    }
}

#[test]
fn requests_to_one_server_that_are_each_too_small_for_a_finding_are_one() {
    let report = report_on_script(1000, |script| {
        for (place, from) in (0..1000).step_by(25).enumerate() {
            let name = String::from_iter(
                [place / 26, place % 26].map(|it| (b'g' + it as u8 % 20) as char),
            );
            let span = (from, from + 25);
            script.write(
                100,
                from,
                upstream(1),
                &get(&format!("/simple/{name}x{}", "y".repeat(place / 20))),
            );
            script
                .call(Step::new(100, span, "read", &[3], 9).on_connected(upstream(1), from.max(1)));
            script.read(100, (span.1, span.1), upstream(1), OK);
        }
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.contains("spent 1s (100% of the time) on 40 round trips in a row"), "{text}");
    assert!(text.ends_with("at 10.0.0.1:9000 among others."), "{text}");
    assert_eq!(budget(&report), [("waiting for 10.0.0.1:9000", "sh deploy", 1, 1000)]);
}

#[test]
fn a_wait_that_runs_out_in_the_midst_of_a_request_is_its_senders_own() {
    let report = report_on_script(1000, |script| {
        script.write(100, 1, upstream(1), b"PUT /app HTTP/1.1\r\nExpect: 100-continue\r\n\r\n");
        script.wake(100, (1, 990), None, "hrtimer_wakeup");
        script.call(Step::new(100, (1, 990), "read", &[3], -11).on_connected(upstream(1), 1));
        script.write(100, 990, upstream(1), b"the body").read(100, (995, 995), upstream(1), OK);
    });
    let text = &texts(&report)[0];
    assert!(
        text.ends_with(
            "for a timer, in read, before it sent the rest of PUT /app to 10.0.0.1:9000."
        ),
        "{text}"
    );
}

#[test]
fn a_wait_for_a_connection_that_runs_out_is_one_for_its_timer() {
    let report = report_on_script(500, |script| {
        script.wake(100, (0, 500), None, "hrtimer_wakeup");
        script.call(Step::new(100, (0, 500), "accept", &[3], -11).on_socket(role::OTHER, 0, 0));
    });
    assert_eq!(causes(&report), [Cause::Sleep]);
}

#[test]
fn short_waits_for_a_stream_are_known_by_its_server() {
    let report = report_on_script(1000, |script| {
        script.read(100, (0, 0), upstream(1), b"hello");
        for from in (0..1000).step_by(5) {
            script.short_wait(100, (from, from + 5), "read", 0);
            script.read(100, (from + 5, from + 5), upstream(1), b"more");
        }
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.contains("100% of the time) for data from 10.0.0.1:9000"), "{text}");
}

#[test]
fn timed_waits_on_a_pipe_are_for_its_writer_only_while_that_is_held_up() {
    let text = |child: fn(&mut Script) -> &mut Script| {
        let report = report_on_script(1000, |script| {
            child(script.start(200, 0, 100, 0).execute(200, 0, "fetch"));
            for from in [0, 500] {
                let peer = Other { since: from * MS, pid: 200, comm: b"fetch".into() };
                script.note(100, from + 500, &Note::Peer(peer));
                let step = Step::new(100, (from, from + 500), "poll", &[64, 1, 500], 0);
                script.call(step.memory(64, [3, 1u32].as_bytes()).on_pipe(7, 0));
            }
        });
        texts(&report).remove(0)
    };
    let held = text(|script| script.gap(200, (0, 1000), Split::default()));
    assert!(held.starts_with("`fetch` (pid 200) computed for 1s"), "{held}");
    let idle = text(|script| script.call(Step::new(200, (0, 1000), "pause", &[], 0)));
    assert!(idle.starts_with("`sh deploy` (pid 100) waited 1s"), "{idle}");
}

#[test]
fn requests_that_are_in_flight_together_are_no_round_trips_in_a_row() {
    let report = report_on_script(620, |script| {
        script.write(100, 0, upstream(0), &get("/tile"));
        for (number, time) in (1..=30).zip((0..).step_by(20)) {
            script.write(100, time, upstream(number % 2), &get("/tile"));
            script.call(Step::new(100, (time, time + 20), "epoll_wait", &[3], 1));
            script.read(100, (time + 20, time + 20), upstream((number + 1) % 2), OK);
        }
    });
    let text = &texts(&report)[0];
    assert!(text.contains("waited 600ms (30 times, 96% of the time) for GET /tile"), "{text}");
}

#[test]
fn lost_queries_for_several_names_are_not_all_put_down_to_one() {
    let report = report_on_script(900, |script| {
        for (number, letter) in (0..).zip(b"abc") {
            let query = [
                &b"\0\x18\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01"[..],
                &[*letter],
                b"\x04test\0\0\x01\0\x01",
            ];
            let (end, from) = (upstream(number), 300 * u64::from(number));
            script.write(100, from, end, &query.concat());
            script.call(
                Step::new(100, (from, from + 300), "read", &[3], -11)
                    .on_connected(end, from.max(1)),
            );
            script.close(100, from + 300, end);
        }
    });
    let text = &texts(&report)[0];
    assert!(text.contains("(3 times") && text.contains(":9000 among others"), "{text}");
}

#[test]
fn short_and_long_waits_for_one_peer_are_one_finding() {
    let report = report_on_script(1000, |script| {
        script.start(200, 0, 0, Start::PEER).gap(200, (0, 1000), Split::default());
        for time in (0..500).step_by(5) {
            script.short_wait(100, (time, time + 5), "read", 200);
        }
        for time in (500..1000).step_by(20) {
            script.wake(100, (time, time + 20), Some(200), "pipe_write");
            script.call(Step::new(100, (time, time + 20), "read", &[3], 9).on_pipe(1, 0));
        }
    });
    let [text] = &texts(&report)[..] else { panic!("{:?}", texts(&report)) };
    assert!(text.contains("waited 1s") && text.contains("a pipe that was empty"), "{text}");
}

#[test]
fn a_pipeline_that_is_backed_up_is_told_by_the_stage_before_the_slow_one() {
    let report = report_on_script(1000, |script| {
        for (pid, command) in [(200, "cat"), (300, "tr"), (400, "slow")] {
            script.start(pid, 0, 100, 0).execute(pid, 0, command);
        }
        for span in [(0, 500), (500, 1000)] {
            script.nap(400, span);
            for writer in [300, 200] {
                script.wake(writer, span, Some(writer + 100), "pipe_read");
                script.call(Step::new(writer, span, "write", &[3], 9).on_pipe(writer.into(), 0));
            }
        }
        script.woken(100, (0, 1000), "wait4", 400).exit(400, 1000);
    });
    let text = &texts(&report)[0];
    assert!(
        text.starts_with("t300 (pid 300) waited 1s (2 times, the longest 500ms) to write"),
        "{text}"
    );
}
