//! The causes in the kernel whose evidence may differ between its versions, and those that take a guest.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::process::Command;

use tracer_tests::environment::in_vm;
use tracer_tests::scene::{Scene, also_diagnosed, assert_no_cause_but, diagnosed};
use tracer_tests::{Cgroup, Process, Trace, tracer};

/// It reads the last table of the page, which is made from the product's own.
#[test]
fn every_cause_can_match_something_in_this_kernel() {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let names =
        symbols.lines().filter_map(|line| line.split_whitespace().nth(2)?.split('.').next());
    let names = HashSet::<&str>::from_iter(names);
    let page = include_str!("../../docs/causes.md");
    let (_, table) = page.split_once("| Cause | As | Names |").unwrap();
    let mut can_match = BTreeMap::<&str, bool>::new();
    for line in table.lines().filter(|line| line.starts_with("| `")) {
        let [_, cause, kind, groups, _] = Vec::from_iter(line.split('|').map(str::trim))[..] else {
            panic!("{line}")
        };
        let prefix = if kind == "tracepoint" { "__traceiter_" } else { "" };
        let is_there = |name: &str| names.contains(&*format!("{prefix}{}", name.trim_matches('`')));
        *can_match.entry(cause).or_default() |=
            groups.split(" + ").all(|group| group.split(", ").any(is_there));
    }
    assert!(can_match.len() > 15, "{can_match:?}");
    can_match.retain(|_, it| !*it);
    assert_eq!(can_match, BTreeMap::new());
}

#[test]
fn nagle_is_found_at_the_end_that_writes() {
    for role in ["client", "server"] {
        let trace = Scene::start(&format!("network {role}-in-parts")).trace(role, "--no-peers");
        let finding = diagnosed(&trace, "nagle", &[&format!("The writer is the {role}.")]);
        assert!(finding["advice"].as_str().unwrap().contains("TCP_NODELAY"), "{finding}");
    }
}

#[test]
fn a_request_that_is_lost_waits_for_its_retransmission() {
    let trace = Scene::start("network lost-request").trace("client", "--no-peers");
    diagnosed(&trace, "retransmission", &["POST /order"]);
}

#[test]
fn a_reader_that_is_slow_closes_its_window() {
    let trace = Scene::start("network slow-reader").trace("client", "--no-peers");
    assert_eq!(diagnosed(&trace, "zero_window", &["127.0.0.1:8000"])["kind"], "socket_full");
}

#[test]
fn a_unix_sockets_accept_queue_is_found_full() {
    diagnosed(&Scene::start("network unix-crowd").trace("client", ""), "accept_queue_full", &[]);
}

#[test]
fn a_fuse_daemon_is_followed() {
    let scene = Scene::start("storage fuse");
    let daemon = format!("(pid {})", scene.pid("daemon"));
    let finding = diagnosed(&scene.trace("reader", ""), "fuse", &[&daemon, "slept"]);
    assert_eq!(finding["kind"], "blocked");
}

#[test]
fn major_faults_have_their_file_and_its_device() {
    let trace = Scene::start("storage cold-pages").trace("reader", "");
    let is_realtime = fs::read_to_string("/proc/version").unwrap().contains("PREEMPT_RT");
    let file = if is_realtime { "last read is data." } else { "/disk/data." };
    diagnosed(&trace, "major_faults", &[file, "The device is loop"]);
}

#[test]
fn a_frozen_file_system_is_no_disk_wait() {
    let finding =
        diagnosed(&Scene::start("storage frozen").trace("writer", ""), "frozen_file_system", &[]);
    assert_eq!(finding["kind"], "blocked");
}

#[test]
fn the_lock_of_a_file_has_its_name_and_its_holder() {
    let scene = Scene::start("storage shared-file");
    let held = format!("(pid {}) held it", scene.pid("holder"));
    diagnosed(&scene.trace("writer", "--no-peers"), "inode_lock", &["file is shared.log.", &held]);
}

#[test]
fn a_descriptor_table_waits_to_grow_only_in_a_process_with_threads() {
    let run = |workload| tracer("--why --json --slow 2ms").workload(workload).run();
    let growth = also_diagnosed(&run("grow-descriptors true"), "descriptor_table", &["fcntl"]);
    assert_eq!((&growth["kind"], growth.get("peer")), (&"blocked".into(), None));
    // A program that is not in memory is read as it starts.
    let others = ["major_faults", "disk_io"];
    assert_no_cause_but(&run("grow-descriptors false then sleep 100"), &others);
}

#[test]
fn other_grace_periods_are_named_as_such() {
    diagnosed(
        &tracer("--why --json").workload("grace-periods").run(),
        "rcu_grace_period",
        &["membarrier"],
    );
}

#[test]
fn a_quota_is_named_with_its_cgroup_and_its_limit() {
    let group = Cgroup::new("cpu");
    if group.is_v1 {
        group.set("cpu.cfs_quota_us", "10000");
    } else {
        group.set("cpu.max", "10000 100000");
    }
    let trace = tracer("--why --json").command(group.launcher()).workload("compute 1500").run();
    let limit = format!("{} may run for 10ms in every 100ms", group.name);
    assert_eq!(diagnosed(&trace, "cpu_quota", &[&limit])["kind"], "throttled");
}

fn on_cue(workload: &str) -> Trace {
    assert!(in_vm(), "this test belongs in a guest");
    let mut target = Process::ready(workload);
    let tracing = tracer("--why --json").attach(&target);
    target.release();
    tracing.finish()
}

#[test]
#[ignore = "it needs cgroup v2's memory controller: `cargo xtask vm` runs it"]
fn a_cgroup_over_its_high_mark_is_found_throttled() {
    let group = Cgroup::new("memory");
    group.set("memory.high", "8M");
    group.set("memory.swap.max", "0");
    let [program, words @ ..] = group.launcher();
    let mut command = Command::new(program);
    command.args(words).arg(tracer_tests::environment::workload_path());
    let mut target = Process::start(command.args("on-cue touch 16000".split(' ')));
    target.wait_for_stdout("ready");
    let tracing = tracer("--why --json --for 6s").attach(&target);
    target.release();
    let limit = format!("{} has a limit of 8 MiB (memory.high)", group.name);
    diagnosed(&tracing.finish(), "memory_high", &[&limit]);
}

#[test]
#[ignore = "it turns swap on: `cargo xtask vm` runs it"]
fn pages_that_were_swapped_out_are_found_coming_back() {
    assert!(in_vm(), "this test belongs in a guest");
    Process::output(Command::new("sh").args(["-c", "mkswap -q /dev/ram0 && swapon /dev/ram0"]));
    let trace = on_cue("swap-in");
    Process::output(Command::new("swapoff").arg("/dev/ram0"));
    diagnosed(&trace, "swap", &[]);
}

#[test]
#[ignore = "it compacts the machine's memory: `cargo xtask vm` runs it"]
fn compaction_is_named() {
    diagnosed(&on_cue("fragment-and-compact"), "compaction", &[]);
}
