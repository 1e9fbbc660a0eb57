//! The messages of `NETLINK_ROUTE` about links, addresses, routes and neighbours.

use linux_raw_sys::netlink::{rt_class_t::*, rt_scope_t::*, rtattr_type_t::*, *};

use super::netlink::{FAMILY_ADDRESS, OPAQUE, Table, nested};
use super::netlink_families::BY_FAMILY;
use super::protocols::{FAMILIES, HARDWARE, INTERFACE_FLAGS};
use super::sockaddr::hardware_address;
use crate::syscall::vocabulary::*;

pub const TYPES: &Names = names!("RTM_???":
    RTM_NEWLINK, RTM_DELLINK, RTM_GETLINK, RTM_SETLINK, RTM_NEWADDR, RTM_DELADDR, RTM_GETADDR,
    RTM_NEWROUTE, RTM_DELROUTE, RTM_GETROUTE, RTM_NEWNEIGH, RTM_DELNEIGH, RTM_GETNEIGH, RTM_NEWRULE,
    RTM_DELRULE, RTM_GETRULE, RTM_NEWQDISC, RTM_DELQDISC, RTM_GETQDISC, RTM_NEWTCLASS,
    RTM_DELTCLASS, RTM_GETTCLASS, RTM_NEWTFILTER, RTM_DELTFILTER, RTM_GETTFILTER, RTM_NEWACTION,
    RTM_DELACTION, RTM_GETACTION, RTM_NEWPREFIX, RTM_NEWMULTICAST, RTM_DELMULTICAST,
    RTM_GETMULTICAST, RTM_NEWANYCAST, RTM_DELANYCAST, RTM_GETANYCAST, RTM_NEWNEIGHTBL,
    RTM_GETNEIGHTBL, RTM_SETNEIGHTBL, RTM_NEWNDUSEROPT, RTM_NEWADDRLABEL, RTM_DELADDRLABEL,
    RTM_GETADDRLABEL, RTM_GETDCB, RTM_SETDCB, RTM_NEWNETCONF, RTM_DELNETCONF, RTM_GETNETCONF,
    RTM_NEWMDB, RTM_DELMDB, RTM_GETMDB, RTM_NEWNSID, RTM_DELNSID, RTM_GETNSID, RTM_NEWSTATS,
    RTM_GETSTATS, RTM_SETSTATS, RTM_NEWCACHEREPORT, RTM_NEWCHAIN, RTM_DELCHAIN, RTM_GETCHAIN,
    RTM_NEWNEXTHOP, RTM_DELNEXTHOP, RTM_GETNEXTHOP, RTM_NEWLINKPROP, RTM_DELLINKPROP,
    RTM_GETLINKPROP, RTM_NEWVLAN, RTM_DELVLAN, RTM_GETVLAN, RTM_NEWNEXTHOPBUCKET,
    RTM_DELNEXTHOPBUCKET, RTM_GETNEXTHOPBUCKET, RTM_NEWTUNNEL, RTM_DELTUNNEL, RTM_GETTUNNEL,
);

/// The header and the attributes of a type of message. The types come in fours: new, delete, get, set.
pub fn body(kind: u32) -> Option<(&'static Type, Table)> {
    const LINK: u32 = RTM_NEWLINK as u32;
    const ADDRESS: u32 = RTM_NEWADDR as u32;
    const ROUTE: u32 = RTM_NEWROUTE as u32;
    const NEIGHBOUR: u32 = RTM_NEWNEIGH as u32;
    Some(match kind & !3 {
        LINK => (&IFINFOMSG, (LINK_ATTRIBUTES, "IFLA_???")),
        ADDRESS => (&IFADDRMSG, (ADDRESS_ATTRIBUTES, "IFA_???")),
        ROUTE => (&RTMSG, (ROUTE_ATTRIBUTES, "RTA_???")),
        NEIGHBOUR => (&NDMSG, (NEIGHBOUR_ATTRIBUTES, "NDA_???")),
        _ => return None,
    })
}

const FAMILY: Type = U8.one_of(FAMILIES);
const NAME: Type = text(REST);
const LINK_ADDRESS: Type = custom(&blob(REST), hardware_address);

const IFINFOMSG: Type = structure! {
    ifi_family: FAMILY, ifi_type: HARDWARE, ifi_index: INTERFACE, ifi_flags: UINT.flags(INTERFACE_FLAGS), ifi_change: UINT.hex(),
};

macro_rules! statistics {
    ($counter:ident $(, $more:ident)?) => {
        structure! {
            rx_packets: $counter, tx_packets: $counter, rx_bytes: $counter, tx_bytes: $counter,
            rx_errors: $counter, tx_errors: $counter, rx_dropped: $counter, tx_dropped: $counter,
            multicast: $counter, collisions: $counter, rx_length_errors: $counter, rx_over_errors: $counter,
            rx_crc_errors: $counter, rx_frame_errors: $counter, rx_fifo_errors: $counter,
            rx_missed_errors: $counter, tx_aborted_errors: $counter, tx_carrier_errors: $counter,
            tx_fifo_errors: $counter, tx_heartbeat_errors: $counter, tx_window_errors: $counter,
            rx_compressed: $counter, tx_compressed: $counter, rx_nohandler: $counter, $($more: $counter)?
        }
    };
}

const STATS: Type = statistics!(UINT);
const STATS64: Type = statistics!(U64, rx_otherhost_dropped);
const MAP: Type = structure! {
    mem_start: U64.hex(), mem_end: U64.hex(), base_addr: U64.hex(), irq: U16, dma: U8, port: U8,
};
const DUMP_FILTER: Type = UINT.flags(flags!("RTEXT_FILTER_???":
    RTEXT_FILTER_VF, RTEXT_FILTER_BRVLAN, RTEXT_FILTER_BRVLAN_COMPRESSED, RTEXT_FILTER_SKIP_STATS,
    RTEXT_FILTER_MRP, RTEXT_FILTER_CFM_CONFIG, RTEXT_FILTER_CFM_STATUS, RTEXT_FILTER_MST,
));
const XDP_MODE: Type = U8.one_of(names!("XDP_ATTACHED_???":
    XDP_ATTACHED_NONE, XDP_ATTACHED_DRV, XDP_ATTACHED_SKB, XDP_ATTACHED_HW, XDP_ATTACHED_MULTI,
));

const XDP_ATTRIBUTES: &[Case] = cases! {
    IFLA_XDP_FD | IFLA_XDP_EXPECTED_FD => INT,
    IFLA_XDP_ATTACHED => XDP_MODE,
    IFLA_XDP_PROG_ID | IFLA_XDP_DRV_PROG_ID | IFLA_XDP_SKB_PROG_ID | IFLA_XDP_HW_PROG_ID => UINT,
    IFLA_XDP_UNSPEC | IFLA_XDP_FLAGS => OPAQUE,
};

const KIND_ATTRIBUTES: &[Case] = cases! {
    IFLA_INFO_KIND | IFLA_INFO_SLAVE_KIND => NAME,
    IFLA_INFO_UNSPEC | IFLA_INFO_DATA | IFLA_INFO_XSTATS | IFLA_INFO_SLAVE_DATA => OPAQUE,
};

const LINK_ATTRIBUTES: &[Case] = cases! {
    IFLA_ADDRESS | IFLA_BROADCAST | IFLA_PERM_ADDRESS => LINK_ADDRESS,
    IFLA_IFNAME | IFLA_QDISC | IFLA_IFALIAS | IFLA_PHYS_PORT_NAME | IFLA_ALT_IFNAME
    | IFLA_PARENT_DEV_NAME | IFLA_PARENT_DEV_BUS_NAME => NAME,
    IFLA_MTU | IFLA_LINK | IFLA_MASTER | IFLA_TXQLEN | IFLA_WEIGHT | IFLA_NET_NS_PID | IFLA_NUM_VF
    | IFLA_GROUP | IFLA_PROMISCUITY | IFLA_NUM_TX_QUEUES | IFLA_NUM_RX_QUEUES | IFLA_CARRIER_CHANGES
    | IFLA_GSO_MAX_SEGS | IFLA_GSO_MAX_SIZE | IFLA_CARRIER_UP_COUNT | IFLA_CARRIER_DOWN_COUNT
    | IFLA_MIN_MTU | IFLA_MAX_MTU | IFLA_GRO_MAX_SIZE | IFLA_TSO_MAX_SIZE | IFLA_TSO_MAX_SEGS
    | IFLA_ALLMULTI | IFLA_GSO_IPV4_MAX_SIZE | IFLA_GRO_IPV4_MAX_SIZE => UINT,
    IFLA_NET_NS_FD | IFLA_LINK_NETNSID | IFLA_NEW_NETNSID | IFLA_IF_NETNSID => INT,
    IFLA_OPERSTATE | IFLA_LINKMODE | IFLA_CARRIER | IFLA_PROTO_DOWN | IFLA_NETNS_IMMUTABLE => U8,
    IFLA_NEW_IFINDEX => INTERFACE,
    IFLA_STATS => STATS,
    IFLA_STATS64 => STATS64,
    IFLA_MAP => MAP,
    IFLA_EXT_MASK => DUMP_FILTER,
    IFLA_AF_SPEC => BY_FAMILY,
    IFLA_XDP => nested!(XDP_ATTRIBUTES, "IFLA_XDP_???"),
    IFLA_LINKINFO => nested!(KIND_ATTRIBUTES, "IFLA_INFO_???"),
    IFLA_UNSPEC | IFLA_COST | IFLA_PRIORITY | IFLA_WIRELESS | IFLA_PROTINFO | IFLA_VFINFO_LIST
    | IFLA_VF_PORTS | IFLA_PORT_SELF | IFLA_PHYS_PORT_ID | IFLA_PHYS_SWITCH_ID
    | IFLA_PAD | IFLA_EVENT | IFLA_PROP_LIST | IFLA_PROTO_DOWN_REASON
    | IFLA_DEVLINK_PORT | IFLA_DPLL_PIN | IFLA_MAX_PACING_OFFLOAD_HORIZON => OPAQUE,
    IFLA_HEADROOM | IFLA_TAILROOM => U16,
};
const IFLA_HEADROOM: u32 = 68;
const IFLA_TAILROOM: u32 = 69;

const ADDRESS_FLAGS: &Flags = flags!("IFA_F_???":
    IFA_F_SECONDARY, IFA_F_NODAD, IFA_F_OPTIMISTIC, IFA_F_DADFAILED, IFA_F_HOMEADDRESS,
    IFA_F_DEPRECATED, IFA_F_TENTATIVE, IFA_F_PERMANENT, IFA_F_MANAGETEMPADDR, IFA_F_NOPREFIXROUTE,
    IFA_F_MCAUTOJOIN, IFA_F_STABLE_PRIVACY,
);
const SCOPE: Type = U8.hex().one_of(names!("":
    RT_SCOPE_UNIVERSE, RT_SCOPE_SITE, RT_SCOPE_LINK, RT_SCOPE_HOST, RT_SCOPE_NOWHERE,
));

const IFADDRMSG: Type = structure! {
    ifa_family: FAMILY, ifa_prefixlen: U8, ifa_flags: U8.flags(ADDRESS_FLAGS), ifa_scope: SCOPE,
    ifa_index: INTERFACE,
};
const LIFETIMES: Type =
    structure! { ifa_prefered: UINT, ifa_valid: UINT, cstamp: UINT, tstamp: UINT };

const ADDRESS_ATTRIBUTES: &[Case] = cases! {
    IFA_ADDRESS | IFA_LOCAL | IFA_BROADCAST | IFA_ANYCAST | IFA_MULTICAST => FAMILY_ADDRESS,
    IFA_LABEL => NAME,
    IFA_CACHEINFO => LIFETIMES,
    IFA_FLAGS => UINT.flags(ADDRESS_FLAGS),
    IFA_RT_PRIORITY => UINT,
    IFA_TARGET_NETNSID => INT,
    IFA_UNSPEC | IFA_PROTO => OPAQUE,
};

const TABLES: &Names =
    names!("": RT_TABLE_UNSPEC, RT_TABLE_COMPAT, RT_TABLE_DEFAULT, RT_TABLE_MAIN, RT_TABLE_LOCAL);
const ROUTE_KIND: Type = U8.one_of(names!("RTN_???":
    RTN_UNSPEC, RTN_UNICAST, RTN_LOCAL, RTN_BROADCAST, RTN_ANYCAST, RTN_MULTICAST, RTN_BLACKHOLE,
    RTN_UNREACHABLE, RTN_PROHIBIT, RTN_THROW, RTN_NAT, RTN_XRESOLVE,
));

const RTMSG: Type = structure! {
    rtm_family: FAMILY,
    rtm_dst_len: U8,
    rtm_src_len: U8,
    rtm_tos: U8.hex(),
    rtm_table: U8.hex().one_of(TABLES),
    rtm_protocol: U8.one_of(names!("RTPROT_???":
        RTPROT_UNSPEC, RTPROT_REDIRECT, RTPROT_KERNEL, RTPROT_BOOT, RTPROT_STATIC, RTPROT_GATED,
        RTPROT_RA, RTPROT_MRT, RTPROT_ZEBRA, RTPROT_BIRD, RTPROT_DNROUTED, RTPROT_XORP, RTPROT_NTK,
        RTPROT_DHCP, RTPROT_MROUTED, RTPROT_KEEPALIVED, RTPROT_BABEL, RTPROT_OVN, RTPROT_OPENR,
        RTPROT_BGP, RTPROT_ISIS, RTPROT_OSPF, RTPROT_RIP, RTPROT_EIGRP,
    )),
    rtm_scope: SCOPE,
    rtm_type: ROUTE_KIND,
    rtm_flags: UINT.flags(flags!("RTM_F_???":
        RTM_F_NOTIFY, RTM_F_CLONED, RTM_F_EQUALIZE, RTM_F_PREFIX, RTM_F_LOOKUP_TABLE, RTM_F_FIB_MATCH,
        RTM_F_OFFLOAD, RTM_F_TRAP, RTM_F_OFFLOAD_FAILED,
    )),
};
const ROUTE_CACHE: Type = structure! {
    rta_clntref: UINT, rta_lastuse: UINT, rta_expires: UINT, rta_error: UINT, rta_used: UINT,
    rta_id: UINT.hex(), rta_ts: UINT, rta_tsage: UINT,
};

const ROUTE_ATTRIBUTES: &[Case] = cases! {
    RTA_DST | RTA_SRC | RTA_GATEWAY | RTA_PREFSRC | RTA_NEWDST => FAMILY_ADDRESS,
    RTA_IIF | RTA_OIF => INTERFACE,
    RTA_PRIORITY | RTA_PROTOINFO | RTA_FLOW | RTA_MARK | RTA_UID | RTA_NH_ID => UINT,
    RTA_TABLE => UINT.hex().one_of(TABLES),
    RTA_CACHEINFO => ROUTE_CACHE,
    RTA_PREF | RTA_TTL_PROPAGATE | RTA_IP_PROTO => U8,
    RTA_SPORT | RTA_DPORT => U16.big_endian(),
    RTA_UNSPEC | RTA_METRICS | RTA_MULTIPATH | RTA_SESSION | RTA_MP_ALGO | RTA_MFC_STATS | RTA_VIA
    | RTA_ENCAP_TYPE | RTA_ENCAP | RTA_EXPIRES | RTA_PAD | RTA_FLOWLABEL => OPAQUE,
};

const NDMSG: Type = structure! {
    ndm_family: FAMILY,
    ndm_ifindex: INTERFACE,
    ndm_state: U16.flags(flags!("NUD_???":
        NUD_NONE, NUD_INCOMPLETE, NUD_REACHABLE, NUD_STALE, NUD_DELAY, NUD_PROBE, NUD_FAILED, NUD_NOARP,
        NUD_PERMANENT,
    )),
    ndm_flags: U8.flags(flags!("NTF_???":
        NTF_USE, NTF_SELF, NTF_MASTER, NTF_PROXY, NTF_EXT_LEARNED, NTF_OFFLOADED, NTF_STICKY, NTF_ROUTER,
    )),
    ndm_type: ROUTE_KIND,
};
const NEIGHBOUR_CACHE: Type =
    structure! { ndm_confirmed: UINT, ndm_used: UINT, ndm_updated: UINT, ndm_refcnt: UINT };

const NEIGHBOUR_ATTRIBUTES: &[Case] = cases! {
    NDA_DST => FAMILY_ADDRESS,
    NDA_LLADDR => LINK_ADDRESS,
    NDA_CACHEINFO => NEIGHBOUR_CACHE,
    NDA_PROBES | NDA_VNI | NDA_LINK_NETNSID | NDA_SRC_VNI | NDA_NH_ID => UINT,
    NDA_VLAN => U16,
    NDA_IFINDEX | NDA_MASTER => INTERFACE,
    NDA_UNSPEC | NDA_PORT | NDA_PROTOCOL | NDA_FDB_EXT_ATTRS | NDA_FLAGS_EXT | NDA_NDM_STATE_MASK
    | NDA_NDM_FLAGS_MASK => OPAQUE,
};
