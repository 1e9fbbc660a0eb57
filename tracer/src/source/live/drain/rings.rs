//! Empties the rings into the queue, and keeps track of what has come from them.

use crate::format::perf::Rings;
use crate::source::live::queue::Sender;

/// A long task of the draining thread empties the rings after this many of its steps.
const STEPS_PER_DRAIN: usize = 64;

pub struct RingReader {
    pub rings: Rings,
    /// Since the last mark.
    pub bytes: usize,
    /// A record about a thread or a mapping may have been lost.
    pub needs_census: bool,
}

impl RingReader {
    pub fn new(rings: Rings) -> Self {
        Self { rings, bytes: 0, needs_census: false }
    }

    pub fn drain(&mut self, cpu: u32, queue: &Sender) {
        let drained = self.rings.drain(cpu);
        self.needs_census |= drained.nearly_full;
        self.bytes += drained.bytes.len();
        queue.send(drained.bytes);
    }

    pub fn drain_all(&mut self, queue: &Sender) {
        Vec::from_iter(self.rings.cpus()).into_iter().for_each(|cpu| self.drain(cpu, queue));
    }

    /// For a task that takes a step for each of many threads, and must not let the rings fill.
    pub fn keep_up(&mut self, step: usize, queue: &Sender) {
        if (step + 1).is_multiple_of(STEPS_PER_DRAIN) && !queue.is_full() {
            self.drain_all(queue);
        }
    }
}

#[cfg(test)]
mod tests {
    use tracer_ebpf::item::{Call, PAYLOAD_PREFIX, kind};

    use super::*;
    use crate::base::ids::{Pid, Tid, Time};
    use crate::base::sys::ring::Kernel;
    use crate::format::payload;
    use crate::format::perf::tests::count_work;
    use crate::format::perf::{Attr, Streams, encode};
    use crate::source::live::drain::pace::Pace;
    use crate::source::live::enrich::merge::Feed;
    use crate::source::live::queue;
    use crate::trace::{self, Event, Observer, Trace};

    const RING_BYTES: usize = 256 << 10;
    const CALLS_PER_BATCH: u64 = 16;
    /// Enough for two rounds on 256 CPUs.
    const CALLS: u64 = 1 << 16;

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

    /// The CPUs make a call each in turn. This is the sample with the next few of one of them.
    fn batch(first: u64, cpu: u64, cpus: u64) -> bytes::Bytes {
        let (pid, tid) = (Pid(1), Tid(1 + cpu as u32));
        let mut payload = PAYLOAD_PREFIX.to_vec();
        for time in (0..CALLS_PER_BATCH).map(|index| first + index * cpus + cpu) {
            let header = payload::header(kind::CALL, pid, tid, Time(time));
            let call = Call { header, entered: time, ..Call::default() };
            payload.extend(&payload::single(&call, &[0; 464])[PAYLOAD_PREFIX.len()..]);
        }
        let sent = Time(first + (CALLS_PER_BATCH - 1) * cpus + cpu);
        encode::raw_sample(encode::SYNTHETIC_ID, pid, tid, sent, &payload)
    }

    /// The rings looked at and the steps of sorting, for each call on its way to the views.
    fn work_per_call(cpus: u64) -> f64 {
        let (kernels, rings): (Vec<_>, Vec<_>) =
            (0..cpus).map(|_| Kernel::fabricate(RING_BYTES, 0)).unzip();
        let (mut reader, (queue, messages)) =
            (RingReader::new(Rings::fabricated(rings)), queue::channel(usize::MAX));
        let (pace, before) = (Pace { rings: kernels.len(), threads: 0 }, count_work(0));
        let mut written = 0;
        for first in (1..=CALLS).step_by((cpus * CALLS_PER_BATCH) as usize) {
            let eighths = written / (RING_BYTES / 8);
            for (cpu, kernel) in (0..).zip(&kernels) {
                assert!(kernel.write(&batch(first, cpu, cpus)));
            }
            written += batch(first, 0, cpus).len();
            if written / (RING_BYTES / 8) != eighths {
                (0..cpus as u32).for_each(|cpu| reader.drain(cpu, &queue));
            }
            let last = Time(first + cpus * CALLS_PER_BATCH - 1);
            if reader.bytes >= pace.bytes() || last == Time(CALLS) {
                // Before the flush, and after it.
                (0..2).for_each(|_| reader.drain_all(&queue));
                reader.bytes = 0;
                queue.mark(last, last);
            }
        }
        drop(queue);

        let mut streams = Streams::default();
        streams.add(Attr::synthetic(), [encode::SYNTHETIC_ID]);
        let feed = Feed { messages, streams, follow: true, explains: false };
        let (mut trace, mut calls) =
            (Trace::new(feed.streams(), trace::Options::default()), InOrder(0));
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
}
