//! Reads what a TCP socket's own fields say of its connection.

use core::ops::Range;

use aya_ebpf::helpers::generated::bpf_jiffies64;
use tracer_ebpf::causes::TcpState;
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece::kind;

use crate::batch::Batch;
use crate::files::{AF_INET, AF_INET6, IPPROTO_TCP};
use crate::kernel::{Kernel, present};
use crate::maps::setting;
use crate::pieces::Pieces;

/// The kernel delays an ACK by 40 to 200 ms, counted in its ticks.
pub const DELAYED_ACK_NS: Range<u64> = 30_000_000..260_000_000;
/// What the other end's kernel may take to answer an ACK with the data that it held.
const REACTION_NS: u64 = 150_000;
/// In `tcp_sock.nonagle`.
const NO_DELAY_OR_CORK: u8 = 3;
/// Of `enum tcp_chrono`, which counts from 1.
const WINDOW_LIMITED: u8 = 2;

/// The nanoseconds since a time that TCP keeps in ticks, to within a tick.
#[inline(always)]
pub fn age(sock: Kernel, field: Field) -> u64 {
    // SAFETY: the helper takes no arguments.
    let ticks = (unsafe { bpf_jiffies64() } as u32).wrapping_sub(sock.get_optional(field));
    u64::from(ticks) * setting!(tick_ns)
}

#[inline(always)]
fn is_tcp(sock: Kernel) -> bool {
    const SOCK_STREAM: u16 = 1;
    sock.get::<u16>(Field::SockProtocol) == IPPROTO_TCP
        && sock.get::<u16>(Field::SockType) == SOCK_STREAM
        && matches!(sock.get(Field::SockFamily), AF_INET | AF_INET6)
}

/// The value of the first sample of a `struct minmax`. All ones stand for none.
#[inline(always)]
fn least_rtt_us(sock: Kernel) -> u32 {
    let [_, least]: [u32; 2] = sock.get_optional(Field::TcpLeastRtts);
    if least == u32::MAX { 0 } else { least }
}

/// The bytes that have been written and not sent.
#[inline(always)]
pub fn unsent(sock: Kernel) -> u32 {
    sock.get_optional::<u32>(Field::TcpWritten).wrapping_sub(sock.get_optional(Field::TcpSent))
}

/// Whether less than a segment is left to send, and only an unacknowledged small segment is in its
/// way. This is the test of `tcp_nagle_check` in the kernel's `net/ipv4/tcp_output.c`.
#[inline(always)]
pub fn is_held_by_nagle(sock: Kernel) -> bool {
    let get = |field| sock.get_optional::<u32>(field);
    let unsent = unsent(sock);
    if unsent == 0 || unsent >= get(Field::TcpSegment) || !present(Field::TcpNoNagle) {
        return false;
    }
    let acknowledged = get(Field::TcpAcknowledged);
    sock.bits(Field::TcpNoNagle) & NO_DELAY_OR_CORK == 0
        && get(Field::TcpLastSmall).wrapping_sub(acknowledged) as i32 > 0
        && get(Field::TcpWritten).wrapping_sub(acknowledged) <= get(Field::TcpWindow)
        && get(Field::TcpInFlight) < get(Field::TcpCongestionWindow)
}

/// Whether the segment that is being received comes one round trip after a bare ACK of ours, and we
/// have sent no data since the arrival at `before`.
#[inline(always)]
pub fn follows_own_ack(sock: Kernel, before: u64) -> bool {
    if !is_tcp(sock) {
        return false;
    }
    // The clock was set as this segment came in. An ACK that was sent for it has that very time.
    let (sent, came): (u64, u64) =
        (sock.get_optional(Field::TcpLastPacket), sock.get_optional(Field::TcpClock));
    sent < came
        && sent >= before + DELAYED_ACK_NS.start
        && came - sent <= u64::from(least_rtt_us(sock)) * 1500 + REACTION_NS
        && age(sock, Field::TcpLastSent) + setting!(tick_ns) >= came - before
}

/// Appends the state of a socket, if it is one of TCP.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn append_state(index: u32, descriptor: i32, sock: u64) -> i32 {
    let sock = Kernel(sock);
    let Some(batch) = Batch::get(index).filter(|_| is_tcp(sock)) else { return 0 };
    let pieces = Pieces(batch);
    // SAFETY: the body has room, and each field is written.
    let state = unsafe { &mut *pieces.body::<TcpState>(0) };
    let [busy, window, buffer]: [u32; 3] = sock.get_optional(Field::TcpLimitTotals);
    state.sending_ns =
        (u64::from(busy) + u64::from(window) + u64::from(buffer)) * setting!(tick_ns);
    state.window_limited_ns = u64::from(window) * setting!(tick_ns);
    let limit = if present(Field::TcpLimit) { sock.bits(Field::TcpLimit) & 3 } else { 0 };
    if limit != 0 {
        let so_far = age(sock, Field::TcpLimitSince);
        state.sending_ns += so_far;
        state.window_limited_ns += if limit == WINDOW_LIMITED { so_far } else { 0 };
    }
    state.least_rtt_us = least_rtt_us(sock);
    // The kernel keeps it in eighths.
    state.smoothed_rtt_us = sock.get_optional::<u32>(Field::TcpSmoothedRtt) >> 3;
    state.window = sock.get_optional(Field::TcpWindow);
    state.segment = sock.get_optional(Field::TcpSegment);
    pieces.commit(kind::TCP_STATE, i64::from(descriptor) as u64, size_of::<TcpState>() as u32);
    0
}
