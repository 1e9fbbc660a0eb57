//! Recognises HTTP/2 (RFC 9113). Its requests have no names here: their headers are compressed
//! against all earlier ones, and many are in flight at once.

use super::reading::{Kind, Message, Reading};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";
const HEADER_LEN: usize = 9;

const DATA: u8 = 0;
const HEADERS: u8 = 1;

/// Acknowledgements, pings and window updates are no requests.
pub fn read(message: Message<'_>) -> Option<Reading> {
    let asks = message.head.starts_with(PREFACE) || has_request(message)?;
    Some(Reading::unnamed(if asks { Kind::Request } else { Kind::OneWay }))
}

/// None unless every header in sight is sound, and the frames end where the message does.
fn has_request(message: Message<'_>) -> Option<bool> {
    let (mut end, mut asks) = (0, message.is_cut());
    while let Some(header) = message.head.get(end..).and_then(<[u8]>::first_chunk) {
        end += HEADER_LEN + payload_len(header)?;
        asks |= matches!(header[3], DATA | HEADERS);
    }
    let is_whole = end as u64 == message.len || message.is_cut() && (end as u64) < message.len;
    (end > 0 && is_whole).then_some(asks)
}

fn payload_len(header: &[u8; HEADER_LEN]) -> Option<usize> {
    let [0, high, low, kind, flags, stream @ ..] = *header else { return None };
    let len = usize::from(u16::from_be_bytes([high, low]));
    let stream = u32::from_be_bytes(stream);
    let is_clients = stream % 2 == 1 && stream < 1 << 31;
    let is_sound = match kind {
        // DATA, HEADERS, RST_STREAM, SETTINGS, PING and WINDOW_UPDATE.
        0 => is_clients && flags & !0x09 == 0,
        1 => is_clients && flags & !0x29 == 0x04 && len > 0,
        3 => is_clients && flags == 0 && len == 4,
        4 => stream == 0 && flags <= 1 && len % 6 == 0,
        6 => stream == 0 && flags <= 1 && len == 8,
        8 => (stream == 0 || is_clients) && flags == 0 && len == 4,
        _ => false,
    };
    is_sound.then_some(len)
}
