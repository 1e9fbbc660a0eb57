//! Causes in files and disks. The slow disk is a loop device on a FUSE file that takes its time.

use tracer_tests::scene::{Scene, assert_no_cause_but, diagnosed};

#[test]
fn a_slow_disk_is_named_with_its_time_and_its_other_writer() {
    let scene = Scene::start("storage busy-disk");
    let trace = scene.trace("reader", "");
    let writer = format!("(pid {}) was writing to it too", scene.pid("neighbour"));
    let finding = diagnosed(&trace, "disk_io", &["The device is loop", "ms on average", &writer]);
    assert_eq!(finding["kind"], "disk");
    assert_no_cause_but(&trace, &["disk_io"]);
}

#[test]
fn a_sync_that_waits_for_the_journal_says_so() {
    let trace = Scene::start("storage journal").trace("writer", "");
    let finding = diagnosed(&trace, "journal_commit", &["fsync", "The device is loop"]);
    assert!(!finding["text"].as_str().unwrap().contains("writing to it too"), "{finding}");
    assert_eq!(finding["kind"], "disk");
}

#[test]
fn major_faults_that_are_each_short_have_their_file() {
    let trace = Scene::start("storage quick-cold-pages").trace("reader", "");
    diagnosed(&trace, "major_faults", &["/disk/data."]);
    assert_no_cause_but(&trace, &["major_faults"]);
}

#[test]
fn a_writer_that_outruns_its_device_is_found_throttled() {
    let trace = Scene::start("storage dirty-pages").trace("writer", "");
    diagnosed(&trace, "dirty_throttling", &["/fuse/file"]);
}

#[test]
fn the_lock_of_a_directory_is_followed_to_its_holder_and_what_that_waits_for() {
    let scene = Scene::start("storage shared-directory");
    let held = format!("(pid {}) held it", scene.pid("holder"));
    diagnosed(&scene.trace("lister", "--no-peers"), "inode_lock", &["directory is spool.", &held]);
    diagnosed(&scene.trace("lister", ""), "journal_commit", &["directory is spool."]);
}
