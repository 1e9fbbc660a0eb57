//! The other end of a unix socket, from [sock_diag(7)](https://man7.org/linux/man-pages/man7/sock_diag.7.html).

#![expect(unsafe_code, reason = "the standard library has no netlink sockets")]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;

use zerocopy::IntoBytes;

const SOCK_DIAG_BY_FAMILY: u32 = 20;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_PEER: u32 = 2;
/// The netlink header and `struct unix_diag_msg`, in words.
const ANSWER_HEAD: usize = 8;

/// The inode of the peer of the socket with this inode, if it is in our network namespace.
pub fn find(inode: u64) -> Option<u64> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes no pointers.
    let socket = unsafe { libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_SOCK_DIAG) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut socket = (socket >= 0).then(|| unsafe { File::from_raw_fd(socket) })?;

    let header = [40, SOCK_DIAG_BY_FAMILY | (libc::NLM_F_REQUEST as u32) << 16, 0, 0];
    let (any, inode) = (u32::MAX, u32::try_from(inode).ok()?);
    let request = [libc::AF_UNIX as u32, any, inode, UDIAG_SHOW_PEER, any, any];
    socket.write_all([&header[..], &request].concat().as_bytes()).ok()?;
    let mut answer = [0u32; 32];
    socket.read(answer.as_mut_bytes()).ok().filter(|&len| len >= 4 * (ANSWER_HEAD + 2))?;
    let is_peer =
        answer[1] & 0xffff == SOCK_DIAG_BY_FAMILY && answer[ANSWER_HEAD] >> 16 == UNIX_DIAG_PEER;
    is_peer.then_some(answer[ANSWER_HEAD + 1].into())
}
