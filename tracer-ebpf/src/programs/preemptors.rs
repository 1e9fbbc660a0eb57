//! Remembers who has lately had a CPU, to name the one that ran instead of a waiting thread.
//!
//! The last to run is often a kernel thread that came between for a moment. So a CPU keeps two tasks,
//! each with how much it has run of late, and a third takes the place of the lesser.

use tracer_ebpf::layout::Field;
use tracer_ebpf::why::Party;

use crate::kernel::Task;
use crate::tasks::identify;

/// A task that keeps a CPU for this long is worth naming to those who wait for it.
pub const LONG_SLICE_NS: u64 = 400_000;
/// A task that has left the CPU holds its place for at most this long.
const MEMORY_NS: u64 = 100_000_000;

pub struct Preemptors {
    pub slice_start: u64,
    recent: [Preemptor; 2],
}

struct Preemptor {
    party: Party,
    /// The kernel's own, which every task has.
    id: u32,
    /// When it was last seen on the CPU, and its weight then.
    until: u64,
    ran: u64,
}

impl Preemptor {
    /// Grows while the task runs, and shrinks as fast while it does not.
    #[inline(always)]
    fn weight(&self, time: u64) -> u64 {
        self.ran.saturating_sub(time.saturating_sub(self.until))
    }

    #[inline(always)]
    fn share_of_wait(&self, waiter: u32, since: u64) -> u64 {
        if self.party.tid == waiter { 0 } else { self.ran.min(self.until.saturating_sub(since)) }
    }
}

impl Preemptors {
    /// The slice may go on, and be noted again.
    #[inline(always)]
    pub fn note_slice(&mut self, running: Task, time: u64) {
        let (start, id) = (self.slice_start, running.get::<u32>(Field::TaskGlobalId));
        if time - start < LONG_SLICE_NS || id == 0 {
            return;
        }
        let [first, second] = &mut self.recent;
        let is_first =
            first.id == id || (second.id != id && first.weight(start) <= second.weight(start));
        let preemptor = if is_first { first } else { second };
        if preemptor.id != id {
            (preemptor.id, preemptor.until, preemptor.ran) = (id, start, 0);
        }
        let since = start.max(preemptor.until);
        preemptor.ran = (preemptor.weight(since) + time.saturating_sub(since)).min(MEMORY_NS);
        preemptor.until = time;
        identify(running.address(), &mut preemptor.party);
    }

    /// Who has had most of the CPU that the thread `waiter` has wanted since then.
    #[inline(always)]
    pub fn of(&self, waiter: u32, since: u64) -> Option<&Party> {
        let [first, second] = &self.recent;
        match (first.share_of_wait(waiter, since), second.share_of_wait(waiter, since)) {
            (0, 0) => None,
            (a, b) => Some(if a >= b { &first.party } else { &second.party }),
        }
    }
}
