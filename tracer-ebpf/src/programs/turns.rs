//! Reports each turn that a traced thread takes on a socket.
//!
//! A write counts as it begins. By its end the other side may have answered, and another thread may have
//! read that. If its bytes are not resident yet, they follow in another turn as it ends.

use tracer_ebpf::exchange::{SHORT_HEAD, SocketState, Turn};
use tracer_ebpf::item::kind;
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece;
use tracer_ebpf::settings::{Rule, Settings};
use tracer_ebpf::state::Thread;
use tracer_ebpf::uring::Operation;
use tracer_ebpf::why::{off_cpu, role, shortest_wait};

use crate::arrivals::arrival;
use crate::batch::Batch;
use crate::conversations::{find, forget, meet_socket, socket_number};
use crate::kernel::{Kernel, load};
use crate::maps::{setting, switched_on, thread_of};
use crate::messages::{keep_request, message_of};
use crate::output::{Context, count_loss, header};
use crate::pieces::Pieces;
use crate::tcp::age;
use crate::turn_pieces::{
    add_gathered_head, add_goroutine, add_operation_head, add_status, add_tcp_state, describe_turn,
    put_off_head, rule_for, set_size,
};
use crate::{context, tcp_delays};

const EINPROGRESS: i64 = -115;
/// Of `struct sockaddr_in6`.
const ADDRESS_BYTES: u64 = 28;
/// A message that follows one in the same direction is reported after this many shortest waits.
const PAUSE: u64 = 10;
/// The id and the flags of a DNS message.
const REPLY_HEAD_BYTES: u32 = 4;

/// What [`take_turn`] is told of.
const WRITE: u32 = 0;
const READ: u32 = 1;
/// A write is over that had to wait for room, or whose bytes could not be read.
const WRITTEN: u32 = 2;
const CLOSE: u32 = 3;
const CONNECTING: u32 = 4;
const CONNECT: u32 = 5;
/// Beside [`WRITE`] or [`READ`].
const SPLICE: u32 = 8;

#[inline(always)]
pub fn at_entry(context: Context, thread: &mut Thread, rule: Rule, time: u64) {
    begin::<false>(context, thread, rule, time);
}

#[inline(always)]
pub fn at_exit(context: Context, thread: &mut Thread, rule: Rule, result: i64, time: u64) {
    end::<false>(context, thread, rule, result, time);
}

/// An operation of an io_uring takes its turns as a call does. One that is linked behind another writes as
/// it ends, since it is not known when it will begin.
#[inline(always)]
pub fn of_operation(context: Context, operation: &mut Operation, rule: Rule) {
    let Operation { ref mut thread, flags, result, seen, .. } = *operation;
    let [_, address, len, ..] = thread.call.args;
    let (has_result, is_linked) =
        (flags & Operation::HAS_RESULT != 0, flags & Operation::LINKED != 0);
    thread.call.args[1] = if flags & Operation::OPAQUE != 0 { 0 } else { address };
    // One that lets the kernel choose a buffer need not have a length.
    thread.call.args[2] = if len as u32 == 0 { result.max(0) as u64 } else { len };
    if has_result == is_linked && (result >= 0 || !has_result) {
        thread.call.entered = seen;
        begin::<true>(context, thread, rule, seen);
    }
    if load(&operation.flags) & Operation::HAS_RESULT != 0 {
        end::<true>(context, thread, rule, result, seen);
    }
    (thread.call.args[1], thread.call.args[2]) = (address, len);
    if thread.watch.request != 0
        && let Some(own) = thread_of(Kernel::current_task()).filter(|own| own.tid == thread.tid)
    {
        own.watch.request = thread.watch.request;
    }
}

#[inline(always)]
fn begin<const OPERATION: bool>(context: Context, thread: &mut Thread, rule: Rule, time: u64) {
    if rule.flags & (Rule::SENDS | Rule::CLOSES | Rule::CONNECTS) != 0 {
        let other = if rule.flags & Rule::CLOSES != 0 { CLOSE } else { CONNECTING };
        let what = if rule.flags & Rule::SENDS != 0 { WRITE } else { other };
        // As it also receives, no result must limit its length yet.
        let (what, result) =
            if rule.flags & Rule::RECEIVES != 0 { (what | SPLICE, u64::MAX) } else { (what, 0) };
        note::<OPERATION>(context, thread, what, result, time);
    }
}

#[inline(always)]
fn end<const OPERATION: bool>(
    context: Context,
    thread: &mut Thread,
    rule: Rule,
    result: i64,
    time: u64,
) {
    if thread.watch.may_be_held != 0 {
        tcp_delays::note_hold(core::mem::take(&mut thread.watch.may_be_held), time);
    }
    let has_slept = thread.watch.split.off_cpu[off_cpu::SLEEPING as usize] != 0;
    let has_faulted = thread.flags & Thread::HEAD_FAULTED != 0;
    thread.flags &= !Thread::HEAD_FAULTED;
    let what = if rule.flags & Rule::RECEIVES != 0 && result > 0 {
        READ | (u32::from(rule.flags & Rule::SENDS != 0) * SPLICE)
    } else if rule.flags & Rule::SENDS != 0 && result > 0 && (has_slept || has_faulted) {
        WRITTEN
    } else if rule.flags & Rule::CONNECTS != 0 && (result == 0 || result == EINPROGRESS) {
        CONNECT
    } else {
        if rule.flags & Rule::EPOLLS != 0 {
            thread.flags |= Thread::HAS_POLLED;
        }
        return;
    };
    note::<OPERATION>(context, thread, what, result as u64, time);
}

/// A server's reads, writes and polls that keep the CPU are no finding, and are not worth adding up.
#[inline(always)]
pub fn is_routine(thread: &Thread, rule: Rule) -> bool {
    switched_on(Settings::WORK)
        && rule.flags & (Rule::RECEIVES | Rule::SENDS | Rule::EPOLLS) != 0
        && thread.watch.request != 0
        && thread.watch.flags == 0
}

#[inline(never)]
fn note<const OPERATION: bool>(
    context: Context,
    thread: &mut Thread,
    what: u32,
    result: u64,
    time: u64,
) {
    if !OPERATION && what & SPLICE != 0 {
        swap_arguments(thread, what);
    }
    note_plainly::<OPERATION>(context, thread, what & !SPLICE, result, time);
    if !OPERATION && load(&what) & SPLICE != 0 {
        swap_arguments(thread, what);
    }
}

/// Gives a `splice` its socket and its length where `sendfile` has them, or puts them back.
#[inline(always)]
fn swap_arguments(Thread { files: [from, to], call, .. }: &mut Thread, what: u32) {
    call.args.swap(3, 4);
    if what == WRITE | SPLICE {
        core::mem::swap(from, to);
        call.args.swap(0, 2);
    }
}

#[inline(always)]
fn note_plainly<const OPERATION: bool>(
    context: Context,
    thread: &mut Thread,
    what: u32,
    result: u64,
    time: u64,
) {
    let socket = socket_number(Kernel(thread.files[0].inode));
    if socket == 0 || thread.flags & Thread::LAUNCHING != 0 {
        return;
    }
    let Some(batch) = Batch::acquire() else { return count_loss(0, 1, time) };
    let index = batch.index.get();
    let event = u64::from(socket) << 32 | u64::from(what);
    let written = if OPERATION {
        take_operation_turn(index, thread, event, result, time)
    } else {
        take_turn(index, thread, event, result, time)
    };
    // From here, since the frames of one chain of calls must fit in 512 bytes.
    if written & WITH_GATHERED_HEAD != 0 && OPERATION {
        add_operation_head(index, thread, socket, result);
    } else if written & WITH_GATHERED_HEAD != 0 {
        add_gathered_head(index, thread, socket, result);
    } else if written & WITH_STATUS != 0 {
        add_status(index, thread, result);
    }
    if written & FIRST != 0 {
        describe_turn(
            index,
            thread.call.args[0] as i32,
            socket,
            if OPERATION { thread.files[0].file } else { 0 },
        );
    } else if written & WITH_TCP_STATE != 0 {
        add_tcp_state(index, thread.call.args[0] as i32, socket);
    }
    if !OPERATION && written & WITH_GOROUTINE != 0 {
        add_goroutine(index, socket);
    }
    if written != 0 {
        batch.count(false, time);
    }
    if !OPERATION && context::is_wanted() && written & WITH_CONTEXT != 0 {
        context::send(batch, context, thread);
    }
    batch.release(context);
}

/// Updates a socket's state, and returns whether it has written an item into the batch. A function has at
/// most five arguments, so `event` has the socket in its upper half and what has happened in the lower.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn take_turn(
    index: u32,
    thread: *mut Thread,
    event: u64,
    result: u64,
    time: u64,
) -> i32 {
    take_turn_of::<false>(index, thread, event, result, time)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn take_operation_turn(
    index: u32,
    thread: *mut Thread,
    event: u64,
    result: u64,
    time: u64,
) -> i32 {
    take_turn_of::<true>(index, thread, event, result, time)
}

#[inline(always)]
fn take_turn_of<const OPERATION: bool>(
    index: u32,
    thread: *mut Thread,
    event: u64,
    result: u64,
    time: u64,
) -> i32 {
    // SAFETY: the verifier checks that the pointer is null or has a thread behind it.
    let Some(thread) = (unsafe { thread.as_mut() }) else { return 0 };
    let (socket, what) = ((event >> 32) as u32, event as u32);
    if what == CONNECT {
        forget(socket);
    }
    let Some(state) = find(socket).or_else(|| {
        if what != CLOSE {
            meet_socket(socket, thread.files[0].file);
        }
        find(socket)
    }) else {
        return 0;
    };
    if what >= CONNECTING {
        // A second call may only ask how the first has gone.
        if state.began == 0 && state.serial == 0 {
            state.began = thread.call.entered;
        }
        state.pid = thread.pid;
        return 0;
    }
    // A child closes what it has inherited, which says nothing of the conversation.
    if what == CLOSE && state.pid != thread.pid {
        return 0;
    }
    if tcp_delays::may_have_ended(state, time) {
        tcp_delays::report_ended(index, socket, time);
    } else if what == CLOSE && state.began != 0 && state.serial == 0 {
        tcp_delays::report_abandoned(index, socket, time);
    }
    let flags = match what {
        CLOSE => (state.serial != 0).then_some(Turn::CLOSED),
        _ => follow_conversation(thread, state, (socket, what), time),
    };
    let written = flags
        .map_or(0, |it| write_turn::<OPERATION>(index, thread, (socket, state), it, result, time));
    if what == CLOSE {
        forget(socket);
    }
    written
}

/// The flags of the turn, if it is one to report.
#[inline(always)]
fn follow_conversation(
    thread: &mut Thread,
    state: &mut SocketState,
    (socket, what): (u32, u32),
    time: u64,
) -> Option<u32> {
    if state.flags & SocketState::IGNORED != 0 {
        return None;
    }
    let (last, is_sent) = (&mut state.conversation, what != READ);
    let is_new_turn =
        if is_sent { last.sent_at <= last.received_at } else { last.received_at <= last.sent_at };
    let is_asking = last.role == role::OTHER || (last.role == role::CLIENT) == is_sent;
    let asked = last.sent_at.max(last.received_at);
    let is_late = asked != 0 && time - asked >= setting!(slow_ns);
    let ends_slow = is_new_turn && !is_asking && is_late;
    if is_sent {
        last.sent_at = time;
    } else {
        last.received_at = time;
        if last.role == role::ACCEPTED {
            thread.watch.request = socket;
        }
    }
    if is_new_turn {
        state.spoken = 0;
    } else if what == WRITE && state.flags & SocketState::TCP != 0 {
        thread.watch.may_be_held = state.sock;
    }
    state.pid = thread.pid;
    let has_paused =
        time.wrapping_sub(state.reported_at) >= PAUSE * shortest_wait(setting!(slow_ns));
    let is_due = is_new_turn
        || has_paused
        || (is_asking && state.spoken < SHORT_HEAD)
        || state.flags & SocketState::UNCONNECTED != 0;
    if !is_due {
        return None;
    }
    state.reported_at = time;
    let mut flags = if is_sent { Turn::SENT } else { 0 };
    flags |= if ends_slow && context::is_wanted() { Turn::HAS_CONTEXT } else { 0 };
    flags |= if ends_slow && !is_sent { WANTS_TCP_STATE } else { 0 };
    let wants_head = match what {
        WRITTEN if is_asking && !is_new_turn && state.spoken == 0 => WANTS_HEAD,
        WRITTEN => 0,
        _ if is_asking => WANTS_HEAD,
        _ if is_late && !is_new_turn => WANTS_REPLY_HEAD,
        READ if state.flags & SocketState::DATAGRAM != 0 => WANTS_REPLY_HEAD,
        READ if is_new_turn => WANTS_STATUS,
        _ => 0,
    };
    Some(flags | wants_head)
}

/// Beside 1, in the result of [`take_turn`].
const WITH_CONTEXT: i32 = 2;
const FIRST: i32 = 4;
const WITH_TCP_STATE: i32 = 8;
const WITH_GOROUTINE: i32 = 16;
const WITH_GATHERED_HEAD: i32 = 32;
const WITH_STATUS: i32 = 64;
/// Beside the flags of a [`Turn`].
const WANTS_HEAD: u32 = 1 << 31;
/// It tells the rest of a reply from a message that nobody asked for, and whether DNS found a name.
const WANTS_REPLY_HEAD: u32 = 1 << 30;
const WANTS_TCP_STATE: u32 = 1 << 29;
const WANTS_STATUS: u32 = 1 << 28;

#[inline(always)]
fn write_turn<const OPERATION: bool>(
    index: u32,
    thread: &mut Thread,
    (socket, state): (u32, &mut SocketState),
    flags: u32,
    result: u64,
    time: u64,
) -> i32 {
    let (Some(batch), Some(rule)) = (Batch::get(index), rule_for::<OPERATION>(&thread.call)) else {
        return 0;
    };
    let (message, role) = (message_of(&thread.call, rule, result), state.conversation.role);
    // Before any other test of the length: after one, Linux 6.1 follows a branch that cannot be taken.
    let wanted = if flags & WANTS_HEAD != 0 { setting!(head_bytes) } else { REPLY_HEAD_BYTES };
    let head_len = core::hint::black_box(message.len.min(wanted.into()));
    if role == role::CLIENT && flags & WANTS_HEAD != 0 && state.spoken == 0 {
        keep_request(&mut state.conversation, &message);
    }
    state.spoken = (u64::from(state.spoken) + message.len.min(SHORT_HEAD.into()))
        .min(SHORT_HEAD.into()) as u32;
    if !switched_on(Settings::WORK) {
        return 0;
    }
    state.serial += 1;
    let mut own = flags & !(WANTS_HEAD | WANTS_REPLY_HEAD | WANTS_TCP_STATE | WANTS_STATUS) | role;
    own |= if state.flags & SocketState::DATAGRAM != 0 { Turn::DATAGRAM } else { 0 };
    own |= if thread.flags & Thread::HAS_POLLED != 0 { Turn::HAS_POLLED } else { 0 };
    let (start, descriptor) = (batch.len.get(), thread.call.args[0] as i32);
    let turn = Turn {
        header: header::<Turn>(kind::TURN, own, thread, time),
        since: since(state, flags, (thread.call.entered, time)),
        socket,
        descriptor,
        len: message.len as u32,
        serial: state.serial,
    };
    // SAFETY: there is room for a piece of any length.
    unsafe { batch.at::<Turn>(start).write(turn) };
    batch.len.set(start + size_of::<Turn>() as u32);
    batch.phase.set(piece::phase::EXIT.into());
    let pieces = Pieces(batch);
    let is_gathered = flags & WANTS_HEAD != 0 && rule.flags & (Rule::MESSAGE | Rule::IOVECS) != 0;
    if flags & (WANTS_HEAD | WANTS_REPLY_HEAD) != 0 && !is_gathered {
        let copied = pieces.read(message.bytes, head_len);
        pieces.commit(piece::kind::MESSAGE, 0, copied);
        if copied == 0 && message.len != 0 && flags & WANTS_HEAD != 0 {
            if message.bytes == 0 {
                // SAFETY: the turn has just been written there.
                unsafe { (*batch.at::<Turn>(start)).header.flags |= Turn::SPLICED };
            } else {
                put_off_head(thread, state);
            }
        }
    }
    if state.flags & SocketState::UNCONNECTED != 0 && flags & Turn::CLOSED == 0 {
        pieces.commit(piece::kind::ADDRESS, 0, pieces.read(message.address, ADDRESS_BYTES));
    }
    batch.item.set(start);
    set_size(batch);
    let tcp_state = if flags & WANTS_TCP_STATE != 0 { WITH_TCP_STATE } else { 0 };
    let context = if flags & Turn::HAS_CONTEXT != 0 { WITH_CONTEXT } else { 0 };
    let is_request = flags & (Turn::SENT | WANTS_HEAD) == WANTS_HEAD;
    let may_be_go = is_request && state.flags & SocketState::NOT_GO == 0;
    let goroutine = if may_be_go { WITH_GOROUTINE } else { 0 };
    let head = if is_gathered { WITH_GATHERED_HEAD } else { 0 };
    let status = if flags & WANTS_STATUS != 0 { WITH_STATUS } else { 0 };
    1 | context | tcp_state | goroutine | head | status | if state.serial == 1 { FIRST } else { 0 }
}

#[inline(always)]
fn since(state: &mut SocketState, flags: u32, (entered, time): (u64, u64)) -> u64 {
    let is_tcp = state.flags & SocketState::TCP != 0;
    let began = core::mem::take(&mut state.began);
    if flags & (Turn::SENT | Turn::CLOSED) == 0 {
        let has_come_in_parts = began != 0 && state.conversation.role == role::ACCEPTED;
        return if has_come_in_parts { began } else { arrival(state.sock, is_tcp, time) };
    }
    // A pool connects long before it has anything to ask. TCP notes the handshake's end as an arrival.
    let has_waited = began != 0
        && is_tcp
        && age(Kernel(state.sock), Field::TcpLastReceived) <= setting!(tick_ns);
    let is_put_off = flags & WANTS_HEAD != 0 && time != entered;
    if has_waited {
        began
    } else if is_put_off {
        entered
    } else {
        0
    }
}
