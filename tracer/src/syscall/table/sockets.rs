//! Sockets and their messages.

use linux_raw_sys::net::*;

use super::cmsg::CONTROL;
use super::io::IOVEC_OUT;
use super::sockaddr::SOCKADDR;
use crate::syscall::vocabulary::*;

const MESSAGE_FLAGS: Type = UINT.flags(flags!("MSG_???":
    MSG_OOB, MSG_PEEK, MSG_DONTROUTE, MSG_CTRUNC, MSG_PROBE, MSG_TRUNC, MSG_DONTWAIT, MSG_EOR, MSG_WAITALL,
    MSG_FIN, MSG_SYN, MSG_CONFIRM, MSG_RST, MSG_ERRQUEUE, MSG_NOSIGNAL, MSG_MORE, MSG_WAITFORONE = 0x10000,
    MSG_BATCH = 0x40000, MSG_ZEROCOPY = 0x400_0000, MSG_FASTOPEN = 0x2000_0000, MSG_CMSG_CLOEXEC,
));

const MSGHDR_OUT: Type = structure! {
    msg_name: output(&sized(&SOCKADDR, of("msg_namelen"))),
    msg_namelen: INT.changes(),
    msg_iov: output(&array(&IOVEC_OUT, of("msg_iovlen"))),
    msg_iovlen: ULONG,
    msg_control: output(&CONTROL).when(&of("msg_controllen").at_least(1)),
    msg_controllen: ULONG,
    msg_flags: MESSAGE_FLAGS,
};

pub const ROWS: &[Syscall] = syscalls! {
    [NETWORK] accept(sockfd: FD, addr: output(&sized(&SOCKADDR, of("addrlen"))), addrlen: in_out(&INT)) -> FD;
    [NETWORK] recvmsg(sockfd: FD, msg: in_out(&MSGHDR_OUT).sharing(&RESULT), flags: MESSAGE_FLAGS);
};
