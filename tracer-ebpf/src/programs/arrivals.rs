//! When the data in a socket arrived: a request may wait there long before any thread reads it.

use aya_ebpf::helpers::generated::bpf_jiffies64;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::layout::Field;

use crate::kernel::{Kernel, now};
use crate::maps::setting;

const PLACE_BITS: u32 = 14;

struct Arrival {
    sock: u64,
    time: u64,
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
    if let Some(place) = place_of(sock) {
        // SAFETY: the value lives as long as the program, and these are plain integers.
        unsafe { place.write(Arrival { sock, time: now() }) };
    }
    0
}

/// The nanoseconds since a time that TCP keeps in ticks, to within a tick.
#[inline(always)]
pub fn age(sock: Kernel, field: Field) -> u64 {
    // SAFETY: the helper takes no arguments.
    let ticks = (unsafe { bpf_jiffies64() } as u32).wrapping_sub(sock.get(field));
    u64::from(ticks) * setting!(tick_ns)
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
