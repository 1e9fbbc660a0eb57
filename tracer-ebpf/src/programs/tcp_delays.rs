//! Reports the stretches in which TCP held a traced socket's data back, or had lost it.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::causes::TcpDelay;
use tracer_ebpf::exchange::SocketState;
use tracer_ebpf::item::{Header, kind};
use tracer_ebpf::layout::Field;
use tracer_ebpf::why::role;

use crate::arrivals::take_stall;
use crate::batch::Batch;
use crate::conversations::{find, socket_number};
use crate::files::AF_INET6;
use crate::kernel::{Kernel, now};
use crate::maps::setting;
use crate::output::{Context, Single};
use crate::tcp::{DELAYED_ACK_NS, age, is_held_by_nagle, unsent};

const TCP_SYN_SENT: u8 = 2;
/// An earlier retransmission may be a probe for an ACK that is only delayed.
const LEAST_SILENCE_NS: u64 = 60_000_000;

/// A socket has no thread, so its process's leader stands in.
#[inline(always)]
fn header(kind: u32, state: &SocketState, time: u64) -> Header {
    let (size, pid) = (size_of::<TcpDelay>() as u16, state.pid);
    Header { kind: kind::TCP_DELAY, reserved: 0, size, flags: kind, pid, tid: pid, time }
}

#[inline(always)]
fn socket_of(sock: Kernel) -> u32 {
    socket_number(sock.follow(Field::SockSocket).follow(Field::SocketFile).follow(Field::FileInode))
}

/// A write has ended that followed another, with no read between them.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_hold(sock: u64, time: u64) -> i32 {
    if is_held_by_nagle(Kernel(sock))
        && let Some(state) = find(socket_of(Kernel(sock))).filter(|state| state.held_since == 0)
    {
        state.held_since = time;
    }
    0
}

/// Whether a socket's next turn may have a delay to report ahead of it.
#[inline(always)]
pub fn may_have_ended(state: &SocketState, time: u64) -> bool {
    (state.held_since != 0 || time.wrapping_sub(state.reported_at) >= DELAYED_ACK_NS.start)
        && state.flags & SocketState::TCP != 0
        && state.serial != 0
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn report_ended(index: u32, socket: u32, time: u64) -> i32 {
    let (Some(batch), Some(state)) = (Batch::get(index), find(socket)) else { return 0 };
    let sock = Kernel(state.sock);
    if state.held_since != 0 && unsent(sock) == 0 {
        let since = core::mem::take(&mut state.held_since);
        let until = time.saturating_sub(age(sock, Field::TcpLastSent));
        if until >= since + (setting!(slow_ns) / 2).max(2 * setting!(tick_ns)) {
            append(batch, header(TcpDelay::HELD, state, time), socket, (since, until));
        }
    }
    if let Some(stall) = take_stall(state.sock) {
        append(batch, header(TcpDelay::AWAITED_ACK, state, time), socket, stall);
        if state.conversation.role == role::ACCEPTED {
            state.began = stall.0;
        }
    }
    0
}

/// A timeout for connecting is often shorter than the second after which a SYN is sent again.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn report_abandoned(index: u32, socket: u32, time: u64) -> i32 {
    let (Some(batch), Some(state)) = (Batch::get(index), find(socket)) else { return 0 };
    let (sock, start) = (Kernel(state.sock), batch.len.get());
    if state.flags & SocketState::TCP != 0
        && time.saturating_sub(state.began) >= setting!(slow_ns)
        && sock.get::<u8>(Field::SockState) == TCP_SYN_SENT
    {
        append(batch, header(TcpDelay::ABANDONED, state, time), socket, (state.began, time));
        // SAFETY: the item has just been written.
        write_remote(sock, unsafe { &mut *batch.at::<TcpDelay>(start) });
    }
    0
}

#[inline(always)]
fn write_remote(sock: Kernel, delay: &mut TcpDelay) {
    delay.port = u16::from_be(sock.get(Field::SockRemotePort));
    if sock.get::<u16>(Field::SockFamily) == AF_INET6 {
        sock.at(Field::SockRemote6).read_into(&mut delay.address);
    } else {
        delay.address[10..12].copy_from_slice(&[0xff; 2]);
        delay.address[12..].copy_from_slice(&sock.get::<[u8; 4]>(Field::SockRemote4));
    }
}

#[inline(always)]
fn append(batch: &Batch, header: Header, socket: u32, (since, until): (u64, u64)) {
    let start = batch.len.get();
    // SAFETY: there is room for a piece of any length, and each field is written.
    let delay = unsafe { &mut *batch.at::<TcpDelay>(start) };
    delay.header = header;
    delay.since = since;
    delay.until = until;
    delay.socket = socket;
    // SAFETY: the address is aligned within the item. A plain store would become a call of `memset`,
    // whose frame the stack has no room for.
    unsafe {
        (&raw mut delay.count).write_volatile(0);
        (&raw mut delay.port).write_volatile(0);
        let address = (&raw mut delay.address).cast::<u64>();
        address.write_volatile(0);
        address.add(1).write_volatile(0);
    }
    batch.len.set(start + size_of::<TcpDelay>() as u32);
    batch.count(false, header.time);
}

/// The delay is the silence that this ends: since data was last acknowledged, or sent with none in
/// flight, or retransmitted.
#[raw_tracepoint]
fn tcp_retransmit_skb(context: RawTracePointContext) -> u32 {
    let (sock, time) = (Kernel(context.arg(0)), now());
    let socket = socket_of(sock);
    let Some(state) = find(socket).filter(|state| state.sock == sock.0) else { return 0 };
    let retransmitted = core::mem::replace(&mut state.retransmitted_at, time);
    // A write that waits behind a lost one is not held by Nagle's algorithm.
    state.held_since = 0;
    let mut kind = TcpDelay::SYN_LOST;
    let mut since = state.began;
    if sock.get::<u8>(Field::SockState) != TCP_SYN_SENT {
        // A receiver that has no room may drop what it had allowed.
        if sock.get_optional::<u32>(Field::TcpWindow) < sock.get_optional(Field::TcpSegment) {
            return 0;
        }
        since = sock.get_optional::<u64>(Field::TcpLastProgress) * 1000;
        // The SYN counts as one byte.
        let is_first = sock.get_optional::<u64>(Field::TcpBytesAcknowledged) == 1
            && state.conversation.role == role::CLIENT;
        kind = if is_first { TcpDelay::FIRST_DATA_LOST } else { TcpDelay::DATA_LOST };
    }
    let since = since.max(retransmitted);
    if since == 0 || time.saturating_sub(since) < LEAST_SILENCE_NS {
        return 0;
    }
    let header = header(kind, state, time);
    let delay = TcpDelay { header, since, until: time, socket, count: 0, port: 0, address: [0; _] };
    let mut payload = Single::new(delay);
    write_remote(sock, &mut payload.item);
    payload.send(Context(context.as_ptr()), time);
    0
}
