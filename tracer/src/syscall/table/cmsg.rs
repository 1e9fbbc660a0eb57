//! The control messages that come with a socket's data.

use linux_raw_sys::net::*;

use crate::syscall::vocabulary::*;

const SOCKET_MESSAGES: &[Case] = cases! {
    SCM_RIGHTS => filling(&FD, REST),
    SCM_CREDENTIALS => structure! { pid: PID, uid: UID, gid: UID },
    SCM_SECURITY => bytes(REST),
};

const CMSGHDR: Type = structure! {
    cmsg_len: ULONG,
    cmsg_level: INT.one_of(names!("SOL_???": SOL_IP, SOL_SOCKET, SOL_TCP, SOL_UDP, SOL_IPV6, SOL_NETLINK)),
    message: switch(of("cmsg_level"), cases! {
        SOL_SOCKET => group! {
            cmsg_type: INT.key_of(SOCKET_MESSAGES, "SCM_???"),
            cmsg_data: switch(of("cmsg_type"), SOCKET_MESSAGES, &NOTHING),
        },
    }, &group! { cmsg_type: INT.hex() }),
};

/// The target of `msg_control`.
pub const CONTROL: Type = records(&CMSGHDR, &of("msg_controllen"), "cmsg_len", Width::Word);
