//! Recognises TLS (RFC 8446) by a record's header, which is all that OpenSSL reads at first.

use super::reading::{Kind, Reading};

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const SERVER_HELLO: u8 = 2;
const MAX_RECORD: u16 = (1 << 14) + 2048;

pub fn read(head: &[u8]) -> Option<Reading> {
    let [content, 3, 1..=3, high, low, ref body @ ..] = *head else { return None };
    let kind = match (content, u16::from_be_bytes([high, low]), body) {
        (CHANGE_CIPHER_SPEC, 1, _) => Kind::Request,
        (ALERT, 2..=128, _) => Kind::OneWay,
        (HANDSHAKE, 4..=MAX_RECORD, [SERVER_HELLO, 0, _, _, 3, ..]) => Kind::Reply,
        (HANDSHAKE, 4..=MAX_RECORD, _) | (APPLICATION_DATA, 16..=MAX_RECORD, _) => Kind::Request,
        _ => return None,
    };
    Some(Reading::unnamed(kind))
}
