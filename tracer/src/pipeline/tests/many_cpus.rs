//! What a call costs does not depend on the number of CPUs.

use crate::base::ids::Time;
use crate::format::perf::tests::count_work;
use crate::source::live::fabricated::{self, CALLS};
use crate::trace::{self, Event, Observer, Trace};

/// Checks that the calls come in the order of their times, which are their serial numbers.
struct InOrder(u64);

impl Observer for InOrder {
    fn observe(&mut self, event: &Event<'_>) -> anyhow::Result<()> {
        if let Event::Call(call) = event {
            self.0 += 1;
            assert_eq!(call.exited, Time(self.0));
        }
        Ok(())
    }
}

/// The rings looked at and the steps of sorting, for each call on its way to the views.
fn work_per_call(cpus: u64) -> f64 {
    let before = count_work(0);
    let feed = fabricated::feed(cpus);
    let streams = feed.streams().clone();
    let mut trace = Trace::new(&streams, trace::Options::default());
    let mut calls = InOrder(0);
    feed.for_each(|record| trace.push(record, &mut calls)).unwrap();
    assert_eq!(calls.0, CALLS);
    (count_work(0) - before) as f64 / CALLS as f64
}

#[test]
fn a_call_takes_as_little_draining_and_sorting_on_256_cpus_as_on_2() {
    let [few, some, many] = [2, 16, 256].map(work_per_call);
    println!("steps for each call: {few:.3} on 2 rings, {some:.3} on 16, {many:.3} on 256");
    assert!(some.max(many) <= 1.05 * few && many < 3.5);
}
