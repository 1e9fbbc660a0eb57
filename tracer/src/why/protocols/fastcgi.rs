//! FastCGI: the HTTP request that its parameters describe.

use super::http;
use super::reading::{Kind, Reading};

const HEADER_BYTES: usize = 8;
const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;

pub fn read(head: &[u8]) -> Option<Reading> {
    match *head {
        [1, BEGIN_REQUEST, _, _, 0, 8, 0, 0, 0, 1..=3, 0 | 1, 0, 0, 0, 0, 0, ref rest @ ..] => {
            // PHP reads each record's header by itself.
            Some(match rest.len() {
                ..=HEADER_BYTES => Reading::unnamed(Kind::Request),
                _ => Reading::request(name(rest).unwrap_or_else(|| "FastCGI".into())),
            })
        }
        [1, END_REQUEST, 0, 1, 0, 8, 0, 0, ..] => Some(Reading::REPLY),
        [1, STDOUT | STDERR, 0, 1, _, _, 0..8, 0, first, ..] if first.is_ascii_alphabetic() => {
            Some(Reading::REPLY)
        }
        _ => None,
    }
}

fn name(record: &[u8]) -> Option<String> {
    let [1, PARAMS, _, _, high, low, _, _, ref body @ ..] = *record else { return None };
    let mut rest = &body[..body.len().min(usize::from(u16::from_be_bytes([high, low])))];
    let mut method = None;
    let mut target = None;
    while let Some(key_len) = take_len(&mut rest)
        && let Some(value_len) = take_len(&mut rest)
        && let Some(key) = rest.split_off(..key_len)
    {
        let value = rest.split_off(..value_len.min(rest.len()))?;
        match key {
            b"REQUEST_METHOD" if http::is_method(value) => method = Some(value),
            b"REQUEST_URI" => target = Some((value, value.len() < value_len)),
            _ => {}
        }
    }
    let (target, is_cut) = target?;
    http::name(method?, target, is_cut)
}

/// One byte, or four with the top bit set.
fn take_len(rest: &mut &[u8]) -> Option<usize> {
    let width = if *rest.first()? < 0x80 { 1 } else { 4 };
    let bytes = rest.split_off(..width)?;
    Some(bytes.iter().fold(0, |len, &byte| len << 8 | usize::from(byte)) & 0x7fff_ffff)
}
