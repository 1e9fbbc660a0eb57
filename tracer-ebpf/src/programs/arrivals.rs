//! When the data in a socket arrived: a request may wait there long before any thread reads it.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::layout::Field;

use crate::kernel::{Kernel, now};
use crate::maps::setting;
use crate::tcp::{DELAYED_ACK_NS, age, follows_own_ack};

const PLACE_BITS: u32 = 14;

struct Arrival {
    sock: u64,
    time: u64,
    /// The time of the arrival before, if the sender then waited for our delayed ACK. Else 0.
    stalled_since: u64,
}

/// The last arrival at any socket of the machine, since one that has yet to be accepted has no owner.
/// Sockets share places, and the later one wins.
#[map]
static ARRIVALS: Array<Arrival> = Array::with_max_entries(1 << PLACE_BITS, 0);

#[inline(always)]
fn place_of(sock: u64) -> Option<*mut Arrival> {
    ARRIVALS.get_ptr_mut((sock.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACE_BITS)) as u32)
}

/// The kernel has this tracepoint from Linux 6.3 on.
#[raw_tracepoint]
fn sk_data_ready(context: RawTracePointContext) -> u32 {
    let sock = context.arg(0);
    // SAFETY: the value lives as long as the program, and these are plain integers.
    let Some(last) = place_of(sock).map(|place| unsafe { &mut *place }) else { return 0 };
    let time = now();
    let has_stalled = last.sock == sock
        && DELAYED_ACK_NS.contains(&time.wrapping_sub(last.time))
        && follows_own_ack(Kernel(sock), last.time);
    *last = Arrival { sock, time, stalled_since: if has_stalled { last.time } else { 0 } };
    0
}

/// From when to when the sender of what has just been read was waiting for our delayed ACK.
#[inline(always)]
pub fn take_stall(sock: u64) -> Option<(u64, u64)> {
    // SAFETY: as above.
    let last = place_of(sock).map(|place| unsafe { &mut *place })?;
    (last.sock == sock && last.stalled_since != 0)
        .then(|| (core::mem::take(&mut last.stalled_since), last.time))
}

/// When the data that has just been read had arrived, or 0 if that is not known.
#[inline(always)]
pub fn arrival(sock: u64, is_tcp: bool, time: u64) -> u64 {
    // SAFETY: as above.
    match place_of(sock).map(|place| unsafe { &*place }) {
        Some(arrival) if arrival.sock == sock => arrival.time,
        _ if is_tcp => {
            // One tick may be no time at all.
            let age = age(Kernel(sock), Field::TcpLastReceived);
            if age > setting!(tick_ns) { time.saturating_sub(age) } else { 0 }
        }
        _ => 0,
    }
}
