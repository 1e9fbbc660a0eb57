//! The other end of a unix socket, from [sock_diag(7)](https://man7.org/linux/man-pages/man7/sock_diag.7.html).

use std::fs::File;
use std::io::{Read, Write};

use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use zerocopy::IntoBytes;

const SOCK_DIAG_BY_FAMILY: u32 = 20;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_PEER: u32 = 2;
/// The netlink header and `struct unix_diag_msg`, in words.
const ANSWER_HEAD: usize = 8;

/// The inode of the peer of the socket with this inode, if it is in our network namespace.
pub fn find(inode: u64) -> Option<u64> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let protocol = SockProtocol::NetlinkSockDiag;
    let mut socket =
        File::from(socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol).ok()?);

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

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn each_socket_of_a_pair_is_the_peer_of_the_other() {
        let (left, right) = UnixStream::pair().unwrap();
        let [left, right] = [&left, &right].map(|it| rustix::fs::fstat(it).unwrap().st_ino);
        assert_eq!([find(left), find(right)], [Some(right), Some(left)]);
    }
}
