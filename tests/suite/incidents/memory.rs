//! Causes in memory, and loops of calls.

use std::process::Command;

use tempfile::TempDir;
use tracer_tests::environment::workload_path;
use tracer_tests::scene::{also_diagnosed, assert_no_cause_but, diagnosed};
use tracer_tests::{Cgroup, Process, tracer};

#[test]
fn reclaim_is_found_at_a_cgroups_limit_and_not_without_one() {
    // Pages of tmpfs cannot be reclaimed without swap.
    let directory = TempDir::new_in("/var/tmp").unwrap();
    let file = format!("of={}/file", directory.path().display());
    let write = ["dd", "if=/dev/zero", &file, "bs=64k", "count=10000", "status=none"];
    let group = Cgroup::with_memory(16);
    let trace = tracer("--why --json").command(group.launcher()).command(write).run();
    also_diagnosed(&trace, "cgroup_reclaim", &[&format!("{} has a limit of 16 MiB", group.name)]);
    let on_the_disk = ["disk_io", "dirty_throttling", "journal_commit"];
    assert_no_cause_but(&tracer("--why --json").command(write).run(), &on_the_disk);
}

#[test]
fn a_wait_for_the_address_spaces_lock_has_its_holder() {
    let target = Process::start(Command::new(workload_path()).arg("map-beside-large-mappings"));
    let trace = tracer("--why --json --slow 1ms --for 2s").pid(&target).run();
    let finding = also_diagnosed(&trace, "address_space_lock", &["mapper (thread"]);
    assert_eq!(finding["chain"][0]["kind"], "blocked");
}

#[test]
fn a_fork_of_a_large_process_is_found_copying_page_tables() {
    let mut target = Process::ready("fork-large 2000 then on-cue close 700");
    let tracing = tracer("--why --json --slow 3ms").attach(&target);
    target.release();
    target.wait_for("its forks", || (target.stdout().matches("ready").count() >= 2).then_some(()));
    diagnosed(&tracing.interrupt(), "fork_page_tables", &["clone"]);
}

#[test]
fn closing_a_million_descriptors_is_a_loop_of_failing_calls() {
    let trace = tracer("--why --json").workload("close-all 1001000").run();
    let finding = diagnosed(&trace, "failing_calls", &["1000000 of its", "close", "EBADF"]);
    assert_eq!(finding["kind"], "many_calls");
}

#[test]
fn looking_one_file_up_again_and_again_is_a_loop_and_looking_several_up_is_not() {
    let trace = tracer("--why --json").workload("stat-files 400000 /etc/passwd").run();
    diagnosed(&trace, "repeated_calls", &["/etc/passwd"]);
    let several = "stat-files 400000 /etc/passwd /etc/group /etc /usr /usr/bin /usr/lib /var";
    assert_no_cause_but(&tracer("--why --json").workload(several).run(), &[]);
}
