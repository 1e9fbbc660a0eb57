//! Finds the message that a call sends or has received.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use tracer_ebpf::at_most;
use tracer_ebpf::settings::Rule;
use tracer_ebpf::state::CallState;
use tracer_ebpf::why::Conversation;

use crate::arch::ABI_32;
use crate::iovecs;
use crate::kernel::load_word;

/// Where the bytes and the address of a call's first message lie.
pub struct Message {
    pub bytes: u64,
    pub len: u64,
    pub address: u64,
}

/// In words: of `msg_iov` and `msg_iovlen` in `struct msghdr`, and of what follows that.
pub const IOVECS_AT: u64 = 2;
pub const COUNT_AT: u64 = 3;
const RECEIVED_AT: u64 = 7;

#[inline(always)]
pub fn word_size(call: &CallState) -> u8 {
    if call.abi == ABI_32.into() { 4 } else { 8 }
}

/// The most that the first message can have. A write is looked at as it begins.
#[inline(always)]
pub fn moved(call: &CallState, rule: Rule, result: u64) -> u64 {
    if rule.flags & Rule::MESSAGES == Rule::MESSAGES {
        load_word(call.args[1], RECEIVED_AT, word_size(call)) & u64::from(u32::MAX)
    } else if rule.flags & Rule::RECEIVES != 0 {
        result
    } else {
        u64::MAX
    }
}

/// Of iovecs, it gives the first.
#[inline(always)]
pub fn message_of(call: &CallState, rule: Rule, result: u64) -> Message {
    let word_at = |start: u64, at: u64| load_word(start, at, word_size(call));
    let [_, mut bytes, mut len, _, mut address, _] = call.args;
    let moved = moved(call, rule, result);
    if rule.flags & Rule::MESSAGE != 0 {
        address = word_at(bytes, 0);
        bytes = word_at(bytes, IOVECS_AT);
    } else if rule.flags & Rule::FILE != 0 {
        (bytes, len, address) = (0, call.args[3], 0);
    } else if rule.arg_count < 6 {
        address = 0;
    }
    if rule.flags & (Rule::MESSAGE | Rule::IOVECS) != 0 {
        len = word_at(bytes, iovecs::LEN_AT);
        bytes = word_at(bytes, 0);
    }
    // No call moves 4 GiB.
    Message { bytes, len: len.min(moved) & u64::from(u32::MAX), address }
}

#[inline(always)]
pub fn keep_request(conversation: &mut Conversation, message: &Message) {
    let request = &mut conversation.request;
    let kept = at_most(message.len as usize, request.len()) as u32;
    // SAFETY: the request has room, and the helper checks the source.
    let error =
        unsafe { bpf_probe_read_user(request.as_mut_ptr().cast(), kept, message.bytes as _) };
    conversation.request_len = if error == 0 { message.len as u32 } else { 0 };
}
