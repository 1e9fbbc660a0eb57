//! Remembers who spoke last on each socket, and which end of it this is.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracer_ebpf::exchange::SocketState;
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece::kind;
use tracer_ebpf::state::Thread;
use tracer_ebpf::why::{Conversation, role};

use crate::files::{AF_INET, AF_INET6, AF_UNIX, IPPROTO_TCP, S_IFMT};
use crate::kernel::{Kernel, now, offset, present};
use crate::pieces::Pieces;
use crate::tcp::age;

const SOCK_DGRAM: u16 = 2;
const IPPROTO_UDP: u16 = 17;
/// The place of `SOCK_BINDPORT_LOCK` in `sk_userlocks`: the program chose the port.
const BOUND_PORT_BIT: u64 = 3;
const S_IFSOCK: u16 = 0o140_000;

/// By inode. The loader sets the number of entries.
#[map]
static SOCKETS: LruHashMap<u32, SocketState> = LruHashMap::with_max_entries(1, 0);

static BLANK: MaybeUninit<SocketState> = MaybeUninit::zeroed();

#[inline(always)]
fn blank() -> &'static SocketState {
    // SAFETY: any bytes are such a state.
    unsafe { BLANK.assume_init_ref() }
}

/// The number of an inode if it is a socket's, and else 0.
#[inline(always)]
pub fn socket_number(inode: Kernel) -> u32 {
    let is_socket = inode.get::<u16>(Field::InodeMode) & S_IFMT == S_IFSOCK;
    if is_socket { inode.get(Field::InodeNumber) } else { 0 }
}

#[inline(always)]
pub fn find(socket: u32) -> Option<&'static mut SocketState> {
    // SAFETY: the map's memory is never freed. Threads that share a socket may race on these plain
    // integers, as they do on the socket itself.
    SOCKETS.get_ptr_mut(socket).map(|found| unsafe { &mut *found })
}

#[inline(always)]
pub fn forget(socket: u32) {
    let _ = SOCKETS.remove(socket);
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn meet_socket(socket: u32, file: u64) -> i32 {
    let _ = SOCKETS.insert(socket, blank(), BPF_NOEXIST.into());
    let Some(state) = find(socket) else { return 0 };
    let sock = Kernel(file).follow(Field::FilePrivate).follow(Field::SocketSock);
    state.sock = sock.0;
    state.conversation.role = role_of(sock.0) as u32;
    let is_datagram = sock.get::<u16>(Field::SockType) == SOCK_DGRAM;
    let is_connected = sock.get::<u16>(Field::SockRemotePort) != 0;
    state.flags = match (sock.get(Field::SockFamily), sock.get(Field::SockProtocol)) {
        (AF_UNIX, _) if is_datagram => SocketState::UNIX | SocketState::DATAGRAM,
        (AF_UNIX, _) => SocketState::UNIX,
        (AF_INET | AF_INET6, IPPROTO_TCP) => SocketState::TCP,
        (AF_INET | AF_INET6, IPPROTO_UDP) if is_connected => SocketState::DATAGRAM,
        (AF_INET | AF_INET6, IPPROTO_UDP) => SocketState::DATAGRAM | SocketState::UNCONNECTED,
        (AF_INET | AF_INET6, _) if !is_datagram && is_connected => 0,
        _ => SocketState::IGNORED,
    };
    0
}

/// An accepted socket inherits its listener's backlog, and a unix one shares its listener's address.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn role_of(sock: u64) -> i32 {
    let sock = Kernel(sock);
    let is_datagram = sock.get::<u16>(Field::SockType) == SOCK_DGRAM;
    let users = |sock: Kernel| sock.follow(Field::UnixAddress).get::<u32>(Field::UnixAddressUsers);
    (match sock.get(Field::SockFamily) {
        AF_INET | AF_INET6 if is_datagram => {
            let bit = offset(Field::SockUserLocks) + BOUND_PORT_BIT;
            let has_chosen_port = sock.plus(bit / 8).read::<u8>() >> (bit % 8) & 1 != 0;
            let is_connected = sock.get::<u16>(Field::SockRemotePort) != 0;
            if has_chosen_port && !is_connected { role::ACCEPTED } else { role::CLIENT }
        }
        AF_INET | AF_INET6 if sock.get::<u16>(Field::SockRemotePort) == 0 => role::OTHER,
        AF_INET | AF_INET6 if sock.get::<u32>(Field::SockBacklog) != 0 => role::ACCEPTED,
        AF_INET | AF_INET6 => role::CLIENT,
        AF_UNIX if present(Field::UnixPeer) => {
            let (own, peers) = (users(sock), users(sock.follow(Field::UnixPeer)));
            if own > peers && (own > 1 || !is_datagram) {
                role::ACCEPTED
            } else if peers > own {
                role::CLIENT
            } else {
                role::OTHER
            }
        }
        _ => role::OTHER,
    }) as i32
}

/// When the thread read a request that no thread has answered since, or 0.
#[inline(always)]
pub fn unanswered_request(thread: &Thread) -> u64 {
    match find(thread.watch.request).map(|state| &state.conversation) {
        Some(last) if last.received_at > last.sent_at => last.received_at,
        _ => 0,
    }
}

/// Appends the conversation on a socket. Of one that has been silent since the attach, TCP itself knows
/// who spoke last, unless both did within one tick.
#[inline(always)]
pub fn append(pieces: Pieces, descriptor: i32, socket: u32, sock: Kernel) {
    let known = find(socket);
    // SAFETY: the body has room, and any bytes are a conversation.
    let conversation = unsafe { &mut *pieces.body::<Conversation>(0) };
    *conversation = known.as_deref().unwrap_or(blank()).conversation;
    conversation.role = role_of(sock.0) as u32;
    if conversation.sent_at | conversation.received_at == 0
        && sock.get::<u16>(Field::SockProtocol) == IPPROTO_TCP
    {
        let (sent, received) = (age(sock, Field::TcpLastSent), age(sock, Field::TcpLastReceived));
        if sent != received {
            let time = now();
            conversation.sent_at = time.saturating_sub(sent).max(1);
            conversation.received_at = time.saturating_sub(received).max(1);
        }
    }
    let key = i64::from(descriptor) as u64;
    pieces.commit(kind::CONVERSATION, key, size_of::<Conversation>() as u32);
}
