//! The rings of all CPUs, and the streams that share each ring, come out in the order of time.

use std::collections::{BTreeMap, BTreeSet};

use tracer_tests::tracer;

#[test]
fn a_thread_that_hops_between_cpus_stays_in_order() {
    let trace = tracer("--json").workload("hop 500").run();
    assert_eq!(trace.markers(), Vec::from_iter(1000..1500));
}

#[test]
fn calls_with_and_without_stacks_stay_in_order() {
    let trace = tracer("--json -e trace=close --stack-on every=7").workload("hop 300").run();
    assert_eq!(trace.markers(), Vec::from_iter(1000..1300));
    let stacks = trace.calls("close").iter().filter(|call| call["stack"].is_array()).count();
    assert!((30..100).contains(&stacks), "{stacks} stacks");
}

#[test]
fn the_lines_of_many_threads_are_in_the_order_of_their_times() {
    let trace = tracer("-f -ttt").workload("in-threads 4 hop 100").run();
    let times: Vec<_> = trace.text.lines().map(|line| line.split_whitespace().nth(1)).collect();
    assert!(times.len() > 400 && times.is_sorted(), "{trace}");
}

#[test]
fn streams_of_different_sample_types_share_a_ring_in_time_order() {
    let trace = tracer("--dump -e trace=close --stack-on every=7").workload("hop 300").run();
    let records = trace.json();
    assert!(records.iter().all(|it| it["record"].is_string()), "{trace}");
    assert!(records.iter().any(|it| it["record"] == "MMAP2"), "{trace}");

    let samples: Vec<_> = records.iter().filter(|it| it["record"] == "SAMPLE").collect();
    assert!(samples.is_sorted_by_key(|sample| sample["time"].as_u64().unwrap()), "{trace}");
    let mut events = BTreeMap::<_, BTreeSet<_>>::new();
    for sample in samples {
        events
            .entry(sample.get("regs_abi").is_some())
            .or_default()
            .insert(sample["event"].as_u64());
    }
    assert!(events.len() == 2 && events[&true].is_disjoint(&events[&false]), "{events:?}");
}

#[test]
fn each_cpu_has_one_ring_for_all_its_streams() {
    let target = tracer_tests::Process::ready("ready then wait");
    let tracing = tracer("-k").attach(&target);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", tracing.pid())).unwrap();
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let cpus = cpus.lines().filter(|line| line.starts_with("processor")).count();
    assert_eq!(maps.matches("[perf_event]").count(), cpus, "{maps}");
}
