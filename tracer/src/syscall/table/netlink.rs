//! Netlink messages: their headers, and the attributes that follow a protocol's own header.

use linux_raw_sys::net::{AF_BRIDGE, AF_INET, AF_INET6, AF_UNSPEC};
use linux_raw_sys::netlink::*;

use super::netlink_route;
use super::sockaddr::{ipv4, ipv6};
use crate::syscall::vocabulary::*;

/// The types of some attributes by their numbers, and the comment on any other number.
pub type Table = (&'static [Case], &'static str);

pub const OPAQUE: Type = hex_bytes(REST);
/// In a [`Table`]: an address of the family that the message is about.
pub const FAMILY_ADDRESS: Type = NOTHING;

/// An attribute that holds attributes.
macro_rules! nested {
    ($cases:expr, $unknown:literal) => {
        custom(&blob(REST), |decoder, bytes| {
            $crate::syscall::table::netlink::attributes(decoder, ($cases, $unknown), 0, bytes);
        })
    };
}
pub(super) use nested;

const HEADER_BYTES: usize = size_of::<nlmsghdr>();
const ATTRIBUTE_BYTES: usize = size_of::<nlattr>();

const CONTROL_TYPES: &Names =
    names!("NLMSG_???": NLMSG_NOOP, NLMSG_ERROR, NLMSG_DONE, NLMSG_OVERRUN);
const DIAGNOSTIC_TYPES: &Names = numbered!("SOCK_DIAG_???" from 18:
    TCPDIAG_GETSOCK, DCCPDIAG_GETSOCK, SOCK_DIAG_BY_FAMILY, SOCK_DESTROY,
);

/// The upper flags depend on the type of message.
macro_rules! message_flags {
    ($($name:ident),*) => {
        U16.flags(flags!("NLM_F_???":
            NLM_F_REQUEST, NLM_F_MULTI, NLM_F_ACK, NLM_F_ECHO, NLM_F_DUMP_INTR, NLM_F_DUMP_FILTERED, $($name),*
        ))
    };
}
const COMMON_FLAGS: Type = message_flags!();
const NEW_FLAGS: Type = message_flags!(NLM_F_REPLACE, NLM_F_EXCL, NLM_F_CREATE, NLM_F_APPEND);
const DELETE_FLAGS: Type = message_flags!(NLM_F_NONREC, NLM_F_BULK);
const GET_FLAGS: Type = message_flags!(NLM_F_DUMP, NLM_F_ROOT, NLM_F_MATCH, NLM_F_ATOMIC);
const ACK_FLAGS: Type = message_flags!(NLM_F_CAPPED, NLM_F_ACK_TLVS);

const ERROR_ATTRIBUTES: Table = {
    use nlmsgerr_attrs::*;
    let cases: &[Case] = cases! {
        NLMSGERR_ATTR_MSG => text(REST),
        NLMSGERR_ATTR_OFFS | NLMSGERR_ATTR_MISS_TYPE | NLMSGERR_ATTR_MISS_NEST => UINT,
        NLMSGERR_ATTR_UNUSED | NLMSGERR_ATTR_COOKIE | NLMSGERR_ATTR_POLICY => OPAQUE,
    };
    (cases, "NLMSGERR_ATTR_???")
};

/// `is_cut` says that the buffer goes on after `bytes`.
pub fn netlink_messages(decoder: &mut dyn Decoder<'_>, protocol: u32, bytes: &[u8], is_cut: bool) {
    sequence(decoder, bytes, (HEADER_BYTES, 4), is_cut, |decoder, bytes| {
        message(decoder, protocol, bytes, true);
    });
}

/// `family` is that of the addresses among them.
pub fn attributes(decoder: &mut dyn Decoder<'_>, table: Table, family: u32, bytes: &[u8]) {
    sequence(decoder, bytes, (ATTRIBUTE_BYTES, 2), false, |decoder, bytes| {
        attribute(decoder, table, family, bytes);
    });
}

/// Records with a header of `header` bytes, whose first `width` give the record's length. Text has
/// brackets only around several. `show` gets at least a header.
fn sequence<'a>(
    decoder: &mut dyn Decoder<'a>,
    mut bytes: &[u8],
    (header, width): (usize, usize),
    is_cut: bool,
    show: impl Fn(&mut dyn Decoder<'a>, &[u8]),
) {
    let split = |bytes: &[u8]| match read_integer(bytes, width).unwrap_or(0) as usize {
        len if len < header => (header, bytes.len()),
        len => (len.min(bytes.len()), len.next_multiple_of(4).min(bytes.len())),
    };
    let is_list = is_cut || split(bytes).1 < bytes.len() || decoder.out().is_structured();
    if is_list {
        decoder.out().open(Group::List);
    }
    for _ in 0..decoder.element_limit().max(usize::from(!is_list)) {
        let (len, stride) = split(bytes);
        match bytes.get(..len).filter(|_| bytes.len() >= header) {
            Some(record) => show(decoder, record),
            None => decoder.show(&OPAQUE, bytes),
        }
        bytes = &bytes[stride..];
        if bytes.is_empty() {
            break;
        }
    }
    if is_cut || !bytes.is_empty() {
        decoder.out().elided();
    }
    if is_list {
        decoder.out().close();
    }
}

/// An error quotes the request. That one is not `outermost`, which bounds the nesting.
fn message(decoder: &mut dyn Decoder<'_>, protocol: u32, bytes: &[u8], outermost: bool) {
    let Some((header, payload)) = bytes.split_at_checked(HEADER_BYTES) else {
        return decoder.show(&OPAQUE, bytes);
    };
    let field = |offset: usize, width| read_integer(&header[offset..], width).unwrap_or(0);
    let (kind, flags) = (field(4, 2) as u32, field(6, 2));
    let (types, flag_names) = match (protocol, kind, kind % 4) {
        (_, NLMSG_ERROR, _) => (CONTROL_TYPES, &ACK_FLAGS),
        (_, ..NLMSG_MIN_TYPE, _) => (CONTROL_TYPES, &COMMON_FLAGS),
        (NETLINK_ROUTE, _, 0) => (netlink_route::TYPES, &NEW_FLAGS),
        (NETLINK_ROUTE, _, 1) => (netlink_route::TYPES, &DELETE_FLAGS),
        (NETLINK_ROUTE, _, 2) => (netlink_route::TYPES, &GET_FLAGS),
        (NETLINK_ROUTE, ..) => (netlink_route::TYPES, &COMMON_FLAGS),
        (NETLINK_SOCK_DIAG, ..) => (DIAGNOSTIC_TYPES, &GET_FLAGS),
        _ => (CONTROL_TYPES, &COMMON_FLAGS),
    };
    with_payload(decoder, payload, |decoder| {
        decoder.out().open(Group::Structure);
        decoder.show_field("nlmsg_len", &UINT, field(0, 4));
        decoder.show_field("nlmsg_type", &U16.one_of(types), kind.into());
        decoder.show_field("nlmsg_flags", flag_names, flags);
        decoder.show_field("nlmsg_seq", &UINT, field(8, 4));
        decoder.show_field("nlmsg_pid", &INT, field(12, 4));
        decoder.out().close();
        match (kind, netlink_route::body(kind)) {
            _ if payload.is_empty() => {}
            (NLMSG_ERROR, _) if outermost => error(decoder, protocol, flags as u32, payload),
            (NLMSG_DONE, _) if payload.len() == 4 => decoder.show(&INT, payload),
            (_, Some((head, table))) if protocol == NETLINK_ROUTE => {
                route(decoder, head, table, payload);
            }
            _ => decoder.show(&OPAQUE, payload),
        }
    });
}

/// `[HEADER, PAYLOAD]`, or in text a header alone.
fn with_payload<'a>(
    decoder: &mut dyn Decoder<'a>,
    payload: &[u8],
    show: impl FnOnce(&mut dyn Decoder<'a>),
) {
    if payload.is_empty() && !decoder.out().is_structured() {
        return show(decoder);
    }
    decoder.out().open(Group::List);
    show(decoder);
    decoder.out().close();
}

fn route(decoder: &mut dyn Decoder<'_>, head: &Type, table: Table, payload: &[u8]) {
    let Some((fixed, rest)) = payload.split_at_checked(head.size(decoder.abi())) else {
        // A request for a dump need have no more than the family.
        decoder.out().open(Group::Structure);
        if let Shape::Structure(Structure { fields: [family, ..], .. }) = head.shape {
            decoder.out().key(family.name, true);
            decoder.show(&family.ty, payload);
        }
        decoder.out().elided();
        return decoder.out().close();
    };
    decoder.show(head, fixed);
    if !rest.is_empty() {
        attributes(decoder, table, fixed.first().map_or(AF_UNSPEC, |&family| family.into()), rest);
    }
}

fn error(decoder: &mut dyn Decoder<'_>, protocol: u32, flags: u32, payload: &[u8]) {
    let Some((code, rest)) = payload.split_first_chunk() else {
        return decoder.show(&OPAQUE, payload);
    };
    let (code, out) = (i32::from_le_bytes(*code), decoder.out());
    out.open(Group::Structure);
    out.key("error", true);
    if (-4095..0).contains(&code) && !out.shows_encodings() {
        out.open(Group::Phrase);
        out.symbol("-");
        decoder.show_number(&ERRNO, code.unsigned_abs().into());
        decoder.out().close();
    } else {
        out.number(code as u64, Notation::Signed);
    }
    let stated = read_integer(rest, 4).filter(|_| flags & NLM_F_CAPPED == 0).unwrap_or(0) as usize;
    let len = stated.max(HEADER_BYTES).min(rest.len());
    if len > 0 {
        decoder.out().key("msg", true);
        message(decoder, protocol, &rest[..len], false);
    }
    decoder.out().close();
    if let Some(rest @ [_, ..]) = rest.get(len.next_multiple_of(4)..) {
        attributes(decoder, ERROR_ATTRIBUTES, AF_UNSPEC, rest);
    }
}

fn attribute(decoder: &mut dyn Decoder<'_>, (cases, unknown): Table, family: u32, bytes: &[u8]) {
    let [len_0, len_1, kind_0, kind_1, ref payload @ ..] = *bytes else {
        return decoder.show(&OPAQUE, bytes);
    };
    let kind = u32::from(u16::from_le_bytes([kind_0, kind_1]));
    let marks = [(NLA_F_NESTED, "NLA_F_NESTED"), (NLA_F_NET_BYTEORDER, "NLA_F_NET_BYTEORDER")];
    let number = kind & !(NLA_F_NESTED | NLA_F_NET_BYTEORDER);
    let ty = cases.iter().find(|case| case.key == number).map_or(&OPAQUE, |case| case.ty);
    with_payload(decoder, payload, |decoder| {
        decoder.out().open(Group::Structure);
        decoder.show_field("nla_len", &U16, u16::from_le_bytes([len_0, len_1]).into());
        decoder.out().key("nla_type", true);
        decoder.out().open(Group::Flags);
        for (mark, name) in marks.into_iter().filter(|(mark, _)| kind & mark != 0) {
            decoder.out().constant(mark.into(), Notation::Hex, name);
        }
        decoder.show_number(&U16.key_of(cases, unknown), number.into());
        decoder.out().close();
        decoder.out().close();
        match (ty.shape, family, payload.len()) {
            (.., 0) => {}
            (Shape::Nothing, AF_INET, 4) => ipv4(decoder, payload),
            (Shape::Nothing, AF_INET6, 16) => ipv6(decoder, payload),
            (Shape::Nothing, ..) => decoder.show(&OPAQUE, payload),
            // A bridge's message has attributes of its own in this one.
            (Shape::Custom(..), AF_BRIDGE, _) if number == IFLA_AF_SPEC as u32 => {
                decoder.show(&OPAQUE, payload);
            }
            (Shape::Integer(_), _, len) if len < ty.size(decoder.abi()) => {
                decoder.show(&OPAQUE, payload);
            }
            _ => decoder.show(ty, payload),
        }
    });
}
