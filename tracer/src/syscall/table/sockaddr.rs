//! Socket addresses.

use std::io::{Cursor, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use linux_raw_sys::net::*;

use crate::syscall::vocabulary::*;

pub const FAMILIES: &Names = names!("AF_???":
    AF_UNSPEC, AF_UNIX, AF_INET, AF_AX25, AF_IPX, AF_APPLETALK, AF_NETROM, AF_BRIDGE, AF_ATMPVC, AF_X25,
    AF_INET6, AF_ROSE, AF_DECnet, AF_NETBEUI, AF_SECURITY, AF_KEY, AF_NETLINK, AF_PACKET, AF_ASH, AF_ECONET,
    AF_ATMSVC, AF_RDS, AF_SNA, AF_IRDA, AF_PPPOX, AF_WANPIPE, AF_LLC, AF_CAN, AF_TIPC, AF_BLUETOOTH, AF_IUCV,
    AF_RXRPC, AF_ISDN, AF_PHONET, AF_IEEE802154, AF_CAIF, AF_ALG, AF_NFC, AF_VSOCK, AF_KCM, AF_QIPCRTR,
    AF_SMC, AF_XDP, AF_MCTP,
);

/// To be used within `sized`. The family's fields are packed, since they follow a 16-bit one.
pub const SOCKADDR: Type = structure! {
    sa_family: U16.one_of(FAMILIES),
    address: switch(of("sa_family"), cases! {
        AF_UNIX => group! { sun_path: custom(&blob(REST.at_most(108)), unix_path) },
        AF_INET => group! { sin_port: U16.big_endian(), sin_addr: custom(&blob(fixed(4)), ipv4) },
        AF_INET6 => group! {
            sin6_port: U16.big_endian(), sin6_flowinfo: UINT.big_endian().packed(),
            sin6_addr: custom(&blob(fixed(16)), ipv6).unnamed(), sin6_scope_id: UINT.packed(),
        },
        AF_NETLINK => group! { _pad: U16, nl_pid: UINT.packed(), nl_groups: UINT.hex().packed() },
    }, &group! { sa_data: bytes(REST.at_most(126)) }).packed(),
};

fn unix_path(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    match bytes {
        [0, name @ ..] => decoder.out().string(name, Quoting::Abstract, false),
        _ => decoder.out().string(
            bytes.split(|&b| b == 0).next().unwrap_or_default(),
            Quoting::Text,
            false,
        ),
    }
}

/// `inet_addr("127.0.0.1")`
pub fn ipv4(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let out = decoder.out();
    let Some(&octets) = bytes.first_chunk::<4>() else { return out.elided() };
    out.open(Group::Conversion("inet_addr"));
    ip_address(out, Ipv4Addr::from(octets).into());
    out.close();
}

/// `inet_pton(AF_INET6, "::1", &sin6_addr)`
fn ipv6(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let out = decoder.out();
    let Some(&octets) = bytes.first_chunk::<16>() else { return out.elided() };
    let address = Ipv6Addr::from(octets).into();
    if out.is_structured() {
        return ip_address(out, address);
    }
    out.open(Group::Call("inet_pton"));
    out.symbol("AF_INET6");
    ip_address(out, address);
    out.symbol("&sin6_addr");
    out.close();
}

fn ip_address(out: &mut dyn Visitor, address: IpAddr) {
    let mut text = Cursor::new([0; 48]);
    // The longest address fits, so writing cannot fail.
    let _ = write!(text, "{address}");
    out.string(&text.get_ref()[..text.position() as usize], Quoting::Text, false);
}
