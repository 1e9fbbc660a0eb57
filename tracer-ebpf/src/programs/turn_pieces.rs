//! Appends pieces to the turn that is the last item of a batch.

use tracer_ebpf::exchange::{Goroutine, SHORT_HEAD, SocketState, Turn};
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece;
use tracer_ebpf::settings::Rule;
use tracer_ebpf::state::{CallState, Thread};
use tracer_ebpf::why::role;

use crate::arch::goroutine_register;
use crate::batch::Batch;
use crate::conversations::find;
use crate::descriptor::{describe_fully, write_unix_name};
use crate::files::file_of;
use crate::iovecs;
use crate::kernel::{Kernel, Task, load_user, load_word};
use crate::maps::{rule_of, setting};
use crate::messages::{COUNT_AT, IOVECS_AT, message_of, moved, word_size};
use crate::pieces::Pieces;
use crate::tcp::append_state;
use crate::uring_requests::rule_of_operation;

#[inline(always)]
pub fn rule_for<const OPERATION: bool>(call: &CallState) -> Option<Rule> {
    if OPERATION { rule_of_operation(call.number) } else { rule_of(call) }
}

#[inline(always)]
pub fn put_off_head(thread: &mut Thread, state: &mut SocketState) {
    thread.flags |= Thread::HEAD_FAULTED;
    state.spoken = 0;
}

#[inline(always)]
pub fn set_size(batch: &Batch) {
    let start = batch.item.get();
    // SAFETY: a turn was written there.
    unsafe { (*batch.at::<Turn>(start)).header.size = (batch.len.get() - start) as u16 };
}

/// The start of a request that lies in iovecs. The turn's length becomes that of those that were looked at.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn add_gathered_head(
    index: u32,
    thread: *mut Thread,
    socket: u32,
    result: u64,
) -> i32 {
    gather_head::<false>(index, thread, socket, result)
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn add_operation_head(
    index: u32,
    thread: *mut Thread,
    socket: u32,
    result: u64,
) -> i32 {
    gather_head::<true>(index, thread, socket, result)
}

#[inline(always)]
fn gather_head<const OPERATION: bool>(
    index: u32,
    thread: *mut Thread,
    socket: u32,
    result: u64,
) -> i32 {
    // SAFETY: the verifier checks that the pointer is null or has a thread behind it.
    let (Some(batch), Some(thread)) = (Batch::get(index), unsafe { thread.as_mut() }) else {
        return 0;
    };
    let Some(rule) = rule_for::<OPERATION>(&thread.call) else { return 0 };
    let ([_, mut array, count, ..], word) = (thread.call.args, word_size(&thread.call));
    let mut count = count & u64::from(u32::MAX);
    if rule.flags & Rule::MESSAGE != 0 {
        count = load_word(array, COUNT_AT, word);
        array = load_word(array, IOVECS_AT, word);
    }
    let pieces = Pieces(batch);
    let gathered = iovecs::gather(pieces, (array, count), word, moved(&thread.call, rule, result));
    let is_put_off = result == 0 && gathered.copied < gathered.len.min(setting!(head_bytes));
    pieces.commit(piece::kind::MESSAGE, 0, if is_put_off { 0 } else { gathered.copied });
    // SAFETY: a turn was written there.
    unsafe { (*batch.at::<Turn>(batch.item.get())).len = gathered.len };
    set_size(batch);
    if let Some(state) = find(socket) {
        state.spoken = state.spoken.max(gathered.len.min(SHORT_HEAD));
        if is_put_off {
            put_off_head(thread, state);
        }
    }
    0
}

/// The start of a reply, if that is one of HTTP/1. Any other may begin with its data.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn add_status(index: u32, thread: *mut Thread, result: u64) -> i32 {
    // SAFETY: the verifier checks that the pointer is null or has a thread behind it.
    let (Some(batch), Some(Thread { call, .. })) = (Batch::get(index), unsafe { thread.as_ref() })
    else {
        return 0;
    };
    let Some(rule) = rule_of_operation(call.number).or_else(|| rule_of(call)) else { return 0 };
    let (message, pieces) = (message_of(call, rule, result), Pieces(batch));
    let len = b"HTTP/1.1 200".len() as u64;
    if message.len >= len && load_user(message.bytes, 8) << 8 == u64::from_le_bytes(*b"\0HTTP/1.") {
        pieces.commit(piece::kind::MESSAGE, 0, pieces.read(message.bytes, len));
        set_size(batch);
    }
    0
}

/// `file` is 0 for that of the descriptor.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn describe_turn(index: u32, descriptor: i32, socket: u32, file: u64) -> i32 {
    let (Some(batch), Some(state)) = (Batch::get(index), find(socket)) else { return 0 };
    let file = if file != 0 { file } else { file_of(Kernel::current_task(), descriptor).0 };
    describe_fully(index, descriptor, file);
    if state.flags & SocketState::UNIX != 0 && state.conversation.role == role::CLIENT {
        let address = Kernel(state.sock).follow(Field::UnixPeer).follow(Field::UnixAddress);
        let pieces = Pieces(batch);
        pieces.commit(piece::kind::PEER_PATH, 0, write_unix_name(pieces, 0, address));
    }
    set_size(batch);
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn add_tcp_state(index: u32, descriptor: i32, socket: u32) -> i32 {
    let (Some(batch), Some(state)) = (Batch::get(index), find(socket)) else { return 0 };
    append_state(index, descriptor, state.sock);
    set_size(batch);
    0
}

/// Any other program pays for this once for each socket.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn add_goroutine(index: u32, socket: u32) -> i32 {
    let (Some(batch), Some(state)) = (Batch::get(index), find(socket)) else { return 0 };
    let address = goroutine_register(Task::current().registers());
    if address != 0 && load_user(address.wrapping_add(Goroutine::ITSELF_AT), 8) == address {
        Pieces(batch).append(piece::kind::GOROUTINE, 0, address);
        set_size(batch);
    } else {
        state.flags |= SocketState::NOT_GO;
    }
    0
}
