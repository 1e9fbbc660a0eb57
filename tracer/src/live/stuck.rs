//! What a sweep adds to a call that is stuck: its stacks, its time so far and the lock that it wants.

use tracer_ebpf::piece::kind;
use tracer_ebpf::state::{Thread, Watch};
use tracer_ebpf::why::{Circumstances, Split, off_cpu};
use zerocopy::IntoBytes;

use crate::capture::{Abi, AddressSpace, Phase, push_piece};
use crate::ids::{Tid, Time};
use crate::payload;
use crate::probe::Probe;
use crate::syscall::{Conduct, conduct};

/// A mutex of glibc's: the word that is waited on, a count and the owner's id.
const MUTEX_BYTES: usize = 12;

/// The span's time, with the wait that the thread is still in.
pub fn split_until(watch: &Watch, now: Time) -> Split {
    let mut split = watch.split;
    if watch.off_since != 0 {
        let runnable = if watch.woken == 0 { now } else { Time(watch.woken) };
        split.off_cpu[watch.off_kind as usize % off_cpu::COUNT] +=
            runnable.since(Time(watch.off_since));
        split.off_cpu[off_cpu::RUNQUEUE as usize] += now.since(runnable);
    }
    split
}

pub fn add_pieces(
    thread: &Thread,
    abi: Abi,
    space: &impl AddressSpace,
    now: Time,
    pieces: &mut Vec<u8>,
) {
    let (split, retry) = (split_until(&thread.watch, now), thread.watch.retry);
    let circumstances = Circumstances { split, retry, ready: -1, ..Circumstances::default() };
    push_piece(pieces, kind::CIRCUMSTANCES, Phase::Exit, 0, circumstances.as_bytes());
    let (address, mut mutex) = (thread.call.args[0], [0; MUTEX_BYTES]);
    if conduct(abi, thread.call.number) == Conduct::Futex
        && space.read(address, &mut mutex) == MUTEX_BYTES
    {
        push_piece(pieces, kind::MEMORY, Phase::Exit, address, &mutex);
    }
}

/// The payload with a blocked thread's kernel stack, registers and user stack.
pub fn stacks(probe: &Probe, tid: Tid, space: &impl AddressSpace, now: Time) -> Option<Vec<u8>> {
    let mut blocked = probe.inspect(tid)?;
    blocked.header.time = now.0;
    let mut stack = vec![0; payload::MAX_TAIL.min(blocked.stack_len as usize)];
    let len = space.read(blocked.stack_pointer, &mut stack);
    Some(payload::single(&blocked, &stack[..len - len % 8]))
}
