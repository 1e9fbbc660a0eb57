//! Remembers who spoke last on each descriptor. That is what tells a wait for a reply from a wait
//! for the next request, long after the calls that would show it were rejected.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::generated::bpf_probe_read_user;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece::kind;
use tracer_ebpf::settings::Rule;
use tracer_ebpf::state::{CallState, Thread};
use tracer_ebpf::why::{Conversation, role};

use crate::arch::ABI_32;
use crate::files::{AF_INET, AF_INET6, AF_UNIX, SOCKFS_MAGIC, file_of};
use crate::kernel::{Kernel, at_most, atomic_add, load_user, present};
use crate::maps::{shared, thread_of};
use crate::pieces::Pieces;

const SOCK_STREAM: u16 = 1;

/// By process and descriptor. The loader sets the number of entries.
#[map]
static CONVERSATIONS: LruHashMap<[u32; 2], Conversation> = LruHashMap::with_max_entries(1, 0);

static BLANK: MaybeUninit<Conversation> = MaybeUninit::zeroed();

#[inline(always)]
fn blank() -> &'static Conversation {
    // SAFETY: any bytes are a conversation.
    unsafe { BLANK.assume_init_ref() }
}

#[inline(always)]
fn find(pid: u32, descriptor: u32) -> Option<&'static mut Conversation> {
    // SAFETY: the map's memory is never freed. Threads that share a descriptor may race on these
    // plain integers, as they do on the descriptor itself.
    CONVERSATIONS.get_ptr_mut([pid, descriptor]).map(|found| unsafe { &mut *found })
}

#[inline(always)]
fn count(change: i64) {
    shared().map(|shared| atomic_add(&raw mut shared.conversations, change as u64));
}

/// An accepted socket inherits its listener's backlog, and a unix one its name too.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn role_of(task: u64, descriptor: i32) -> i32 {
    let file = file_of(Kernel(task), descriptor);
    if file.follow(Field::FileInode).follow(Field::InodeSuper).get::<u32>(Field::SuperMagic)
        != SOCKFS_MAGIC
    {
        return role::OTHER as i32;
    }
    let sock = file.follow(Field::FilePrivate).follow(Field::SocketSock);
    let is_stream = sock.get::<u16>(Field::SockType) == SOCK_STREAM;
    let is_named = |sock: Kernel| !sock.follow(Field::UnixAddress).is_null();
    (match sock.get(Field::SockFamily) {
        AF_INET | AF_INET6 if sock.get::<u16>(Field::SockRemotePort) == 0 => role::OTHER,
        AF_INET | AF_INET6 if sock.get::<u32>(Field::SockBacklog) != 0 => role::ACCEPTED,
        AF_INET | AF_INET6 => role::CLIENT,
        AF_UNIX if !present(Field::UnixPeer) || !is_stream => role::OTHER,
        AF_UNIX if is_named(sock.follow(Field::UnixPeer)) => role::CLIENT,
        AF_UNIX if is_named(sock) => role::ACCEPTED,
        _ => role::OTHER,
    }) as i32
}

/// Follows a call that has just ended.
#[inline(always)]
pub fn follow(thread: &mut Thread, rule: Rule, result: i64, time: u64) {
    if rule.flags & Rule::CLOSES != 0 {
        if CONVERSATIONS.remove([thread.pid, thread.call.args[0] as u32]).is_ok() {
            count(-1);
        }
    } else if rule.flags & (Rule::SENDS | Rule::RECEIVES) != 0 && result > 0 {
        note_turn(thread, rule.flags, result as u64, time);
    }
}

#[inline(never)]
fn note_turn(thread: &mut Thread, rule: u16, bytes: u64, time: u64) {
    let (pid, descriptor) = (thread.pid, thread.call.args[0] as u32);
    let Some(conversation) = find(pid, descriptor).or_else(|| {
        if CONVERSATIONS.insert([pid, descriptor], blank(), BPF_NOEXIST.into()).is_ok() {
            count(1);
        }
        let new = find(pid, descriptor)?;
        new.role = role_of(Kernel::current_task().0, descriptor as i32) as u32;
        Some(new)
    }) else {
        return;
    };
    if rule & Rule::RECEIVES != 0 {
        conversation.received_at = time;
        if conversation.role == role::ACCEPTED {
            thread.watch.request = descriptor + 1;
        }
        return;
    }
    if conversation.role == role::CLIENT && conversation.received_at >= conversation.sent_at {
        keep_request(conversation, rule, &thread.call, bytes);
    }
    conversation.sent_at = time;
}

#[inline(always)]
fn keep_request(conversation: &mut Conversation, rule: u16, call: &CallState, mut len: u64) {
    /// In words: of `msg_iov` in `struct msghdr`, and of `iov_len` in `struct iovec`.
    const IOVECS_AT: u64 = 2;
    const LEN_AT: u64 = 1;
    let (mut address, word) = (call.args[1], if call.abi == ABI_32.into() { 4 } else { 8 });
    let word_at = |start: u64, at| load_user(start.wrapping_add(at * u64::from(word)), word);
    if rule & Rule::MESSAGE != 0 {
        address = word_at(address, IOVECS_AT);
    }
    if rule & (Rule::MESSAGE | Rule::IOVECS) != 0 {
        len = len.min(word_at(address, LEN_AT));
        address = word_at(address, 0);
    }
    let request = &mut conversation.request;
    let kept = at_most(len as usize, request.len()) as u32;
    // SAFETY: the request has room, and the helper checks the source.
    let error = unsafe { bpf_probe_read_user(request.as_mut_ptr().cast(), kept, address as _) };
    conversation.request_len = if error == 0 { len as u32 } else { 0 };
}

/// When the thread read a request that no thread has answered since, or 0.
#[inline(always)]
pub fn unanswered_request(thread: &Thread) -> u64 {
    let conversation = find(thread.pid, thread.watch.request.wrapping_sub(1));
    let open = conversation
        .filter(|found| found.role == role::ACCEPTED && found.received_at > found.sent_at);
    open.map_or(0, |open| open.received_at)
}

/// Appends the conversation on a descriptor of the batch's task.
#[inline(always)]
pub fn append(pieces: Pieces, descriptor: i32) {
    let task = Kernel(pieces.0.task.get());
    let known = thread_of(task).and_then(|thread| find(thread.pid, descriptor as u32));
    let role = role_of(task.0, descriptor) as u32;
    let (body, key) = (pieces.body::<Conversation>(0), i64::from(descriptor) as u64);
    // SAFETY: the body has room.
    unsafe {
        body.write(*known.as_deref().unwrap_or(blank()));
        (*body).role = role;
    }
    pieces.commit(kind::CONVERSATION, key, size_of::<Conversation>() as u32);
}
