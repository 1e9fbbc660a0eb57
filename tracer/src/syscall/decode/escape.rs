//! Numbers and bytes as text, without `core::fmt`.

use super::Hex;
use crate::syscall::vocabulary::Notation;

const DIGITS: &[u8; 16] = b"0123456789abcdef";

pub fn number(value: u64, notation: Notation, out: &mut Vec<u8>) {
    match (notation, value) {
        (Notation::Signed, _) => out.extend(itoa::Buffer::new().format(value as i64).as_bytes()),
        (Notation::Unsigned, _) | (Notation::Hex, 0) => {
            out.extend(itoa::Buffer::new().format(value).as_bytes());
        }
        (Notation::Address, 0) => out.extend(b"NULL"),
        (Notation::Hex | Notation::Address, _) => {
            out.extend(b"0x");
            digits(value, 4, 1, out);
        }
        (Notation::Octal, _) => {
            out.push(b'0');
            digits(value, 3, 2, out);
        }
    }
}

/// At least `least` digits, of `bits` bits each.
pub fn digits(value: u64, bits: u32, least: u32, out: &mut Vec<u8>) {
    let count = (u64::BITS - value.leading_zeros()).div_ceil(bits).max(least);
    let digit = |index| DIGITS[(value >> (index * bits)) as usize & ((1 << bits) - 1)];
    out.extend((0..count).rev().map(digit));
}

/// Writes `bytes` as the inside of a C string. The bytes in `also` are escaped though printable.
pub fn string(bytes: &[u8], hex: Hex, also: &[u8], out: &mut Vec<u8>) {
    let is_text = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t'..=b'\r');
    if hex == Hex::Always || hex == Hex::NonAscii && !bytes.iter().all(is_text) {
        for &byte in bytes {
            out.extend(b"\\x");
            digits(byte.into(), 4, 2, out);
        }
        return;
    }
    out.reserve(bytes.len());
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\t'..=b'\r' => out.extend([b'\\', b"tnvfr"[usize::from(byte - b'\t')]]),
            b' '..=b'~' if !also.contains(&byte) => out.push(byte),
            _ => {
                let digit_follows = matches!(bytes.get(index + 1), Some(b'0'..=b'7'));
                out.push(b'\\');
                digits(byte.into(), 3, if digit_follows { 3 } else { 1 }, out);
            }
        }
    }
}
