//! Whatever the load and however the tracer is held up, the target goes on, memory stays bounded and
//! every call is shown or counted as lost.

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;
use tracer_tests::environment::in_vm;
use tracer_tests::{Process, Status, tracer};

use crate::loss::{assert_accounted, unread};

/// Emulation takes a twentieth of the work.
fn scaled(count: u64) -> u64 {
    if in_vm() { count / 20 } else { count }
}

/// One test has all uses of the crowd, since several crowds could use up the machine's ids.
#[test]
fn each_of_ten_thousand_threads_is_found_stuck_and_then_traced() {
    let threads = scaled(10_000);
    let mut target = Process::ready(&format!("crowd {threads} getppid 5"));

    let trace = tracer("--json --stuck 1ms --for 1ms").pid(&target).run();
    let stuck = trace.of_type("stuck");
    let with_stacks = stuck.iter().filter(|call| call["stack_complete"] == true);
    let found = BTreeSet::from_iter(with_stacks.map(|call| call["tid"].as_u64()));
    assert_eq!(found.len() as u64, threads + 1, "{trace}");

    let [running, stopped] = ["", "--buffer 4K"]
        .map(|flags| tracer("-f --json -e trace=getppid").flags(flags).attach(&target));
    stopped.stop();
    target.release();
    assert_eq!(target.wait(), Status::Exited(0));
    stopped.signal(libc::SIGCONT);
    assert!(assert_accounted(&stopped.finish(), 5 * threads) > 0);
    let trace = running.finish();
    assert_eq!(assert_accounted(&trace, 5 * threads), 0, "{trace}");
    assert_eq!(trace.of_type("exit").len() as u64, threads + 1, "{trace}");
}

#[test]
fn a_fork_storm_is_traced_whole_or_its_loss_is_counted_exactly() {
    let children = scaled(2000);
    let (flags, storm) = ("-f --json -e trace=getppid", format!("storm {children} getppid 3"));
    let trace = tracer(flags).workload(&storm).run();
    assert_eq!(assert_accounted(&trace, 3 * children), 0, "{trace}");
    assert_eq!(trace.of_type("exit").len() as u64, children + 1, "{trace}");

    let trace = unread(&format!("{flags} -k --buffer 16K"), &storm);
    assert!(assert_accounted(&trace, 3 * children) > 0, "{trace}");
}

#[test]
fn the_totals_of_processes_that_have_ended_leave_the_kernels_table() {
    /// Of a burst, which has 100 children. The table holds 65,536.
    const ROWS: u64 = 20_000;
    const RECORD_BYTES: u64 = 144;
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("recording");
    let mut target = Process::ready("at-each-cue storm 100 unknown-calls 200");
    let tracing = tracer("--why --slow 100s --no-compression --record").arg(&file).attach(&target);
    for burst in 1..=4 {
        target.release();
        target.wait_for_stdout(&format!("done {burst}"));
        let has_totals = |size| size > burst * ROWS * RECORD_BYTES * 9 / 10;
        tracing
            .wait_for("the totals", || fs::metadata(&file).ok().filter(|it| has_totals(it.len())));
    }
    target.close_stdin();
    let trace = tracing.finish();
    // A real-time kernel now and then has no memory at hand for a row.
    let warning = trace.stderr.lines().find(|line| line.contains("in no total"));
    let missed = warning.map_or(0, |line| line.split(' ').nth(1).unwrap().parse().unwrap());
    assert!(missed < ROWS / 10, "{trace}");
}

#[test]
fn two_tracers_on_one_target_both_see_everything() {
    let mut target = Process::ready("on-cue in-threads 4 getppid 50 then storm 10 exec getppid 5");
    let tracers = [(); 2].map(|()| tracer("-f -k --json -e trace=getppid").attach(&target));
    target.release();
    let [first, second] = tracers.map(|tracing| {
        let trace = tracing.finish();
        assert_eq!(assert_accounted(&trace, 250), 0, "{trace}");
        let calls = trace.calls("getppid");
        assert!(calls.iter().all(|call| call["stack_complete"] == true), "{trace}");
        let seen = calls.iter().map(|it| format!("{} {} {}", it["tid"], it["ret"], it["stack"]));
        BTreeSet::from_iter(seen)
    });
    assert_eq!((first.len(), &first), (14, &second));
}
