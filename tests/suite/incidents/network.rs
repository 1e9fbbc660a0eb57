//! Causes in TCP and DNS, each beside a delay that looks like it and has another reason.

use std::process::Command;

use tracer_tests::scene::{Scene, also_diagnosed, assert_no_cause_but, diagnosed};
use tracer_tests::{Process, tracer, wait_until};

use super::port_of;

#[test]
fn nagle_is_found_from_the_end_that_reads() {
    let trace = Scene::start("network server-in-parts").trace("client", "--no-peers");
    diagnosed(&trace, "nagle", &["POST /order", "The writer is the server."]);
    let trace = Scene::start("network client-in-parts").trace("server", "");
    diagnosed(&trace, "nagle", &["POST /order", "The writer is the client."]);
}

#[test]
fn a_pause_of_the_same_length_is_not_nagle() {
    assert_no_cause_but(&Scene::start("network server-pauses").trace("client", "--no-peers"), &[]);
    assert_no_cause_but(&Scene::start("network client-pauses").trace("server", ""), &[]);
}

#[test]
fn a_lost_reply_is_found_from_both_ends() {
    let scene = Scene::start("network lost-reply");
    assert_eq!(diagnosed(&scene.trace("server", ""), "retransmission", &[])["kind"], "network");
    diagnosed(&scene.trace("client", ""), "retransmission", &["POST /order"]);
}

#[test]
fn a_server_that_is_late_has_lost_nothing() {
    assert_no_cause_but(&Scene::start("network late-server").trace("client", "--no-peers"), &[]);
}

#[test]
fn a_lost_syn_is_not_a_full_accept_queue() {
    let trace = Scene::start("network lost-syn").trace("client", "");
    assert_eq!(diagnosed(&trace, "syn_lost", &["127.0.0.1:8000"])["kind"], "connect");
    assert_no_cause_but(&trace, &["syn_lost"]);
}

#[test]
fn a_full_accept_queue_is_found_from_both_ends() {
    let scene = Scene::start("network crowd");
    for role in ["client", "server"] {
        let trace = scene.trace(role, "");
        diagnosed(&trace, "accept_queue_full", &["127.0.0.1:8000", "backlog of 1"]);
        assert_no_cause_but(&trace, &["accept_queue_full"]);
    }
}

#[test]
fn an_event_loop_that_was_stalled_before_the_attach_is_not_idle() {
    for (scene, cause) in [("deaf-reader", "zero_window"), ("deaf-listener", "accept_queue_full")] {
        let scene = Scene::start(&format!("network {scene}"));
        let wchan = format!("/proc/{}/wchan", scene.pid("client"));
        let is_asleep = || std::fs::read_to_string(&wchan).unwrap().contains("poll");
        wait_until("the client to stall", || is_asleep().then_some(()));
        diagnosed(&scene.trace("client", ""), cause, &["127.0.0.1:8000"]);
    }
}

#[test]
fn the_network_and_a_remote_server_are_told_apart() {
    let trace = Scene::start("network far").trace("client", "");
    diagnosed(&trace, "network_round_trip", &["10.9.0.2:8000", "One round trip takes 8"]);
    let trace = Scene::start("network far-and-late").trace("client", "");
    diagnosed(&trace, "remote_server", &["One round trip takes 1", "the reply began after 3"]);
}

#[test]
fn a_flood_of_packets_on_its_cpu_is_found_as_interrupts() {
    let trace = Scene::start("network flood").trace("victim", "");
    also_diagnosed(&trace, "interrupts", &[]);
}

#[test]
fn a_lost_query_of_dns_has_its_name_and_server() {
    for scene in ["lookups lost", "lookups half-lost"] {
        let trace = Scene::start(scene).trace("client", "");
        diagnosed(&trace, "dns_timeout", &["billing.example.test", "127.0.0.1:53"]);
    }
    let trace = Scene::start("lookups lost-on-a-loop").trace("front", "");
    diagnosed(&trace, "dns_timeout", &["GET /bill", "billing.example.test"]);
    let trace = Scene::start("lookups lost").trace("server", "");
    diagnosed(&trace, "dns_timeout", &["went unanswered"]);
}

#[test]
fn a_search_list_is_one_finding_and_lookups_of_like_names_are_none() {
    let trace = Scene::start("lookups search").trace("client", "");
    let tried = "billing.example.test.a.test, billing.example.test.b.test";
    diagnosed(&trace, "dns_search_list", &[tried, "before billing.example.test."]);
    let trace = Scene::start("lookups slow").trace("client", "--no-peers");
    diagnosed(&trace, "dns_slow", &["127.0.0.1:53"]);
    assert_no_cause_but(&trace, &["dns_slow"]);
}

#[test]
fn a_full_accept_queue_is_found_though_the_client_ends_as_soon_as_it_is_through() {
    let listen = "import select, socket, time\n\
                  listener = socket.create_server(('127.0.0.1', 0), backlog=0)\n\
                  print('port', listener.getsockname()[1], flush=True)\n\
                  select.select([listener], [], [])\n\
                  time.sleep(0.5)\n\
                  while True: listener.accept()";
    let server = Process::start(Command::new("python3").args(["-c", listen]));
    let address = format!("/dev/tcp/127.0.0.1/{}", port_of(&server));
    let connect = format!("exec 3<>{address}; exec 4<>{address}");
    let trace = tracer("--why --json").command(["bash", "-c", &connect]).run();
    diagnosed(&trace, "accept_queue_full", &["backlog of 0"]);
}
