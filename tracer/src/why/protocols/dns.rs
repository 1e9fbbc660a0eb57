//! DNS (RFC 1035): the type and the name of a query's question.

use super::reading::{ELLIPSIS, Kind, Message, Reading, push_ascii};

const HEADER_LEN: usize = 12;
const IS_RESPONSE: u16 = 0x8000;
/// The opcode, which is 0 for a query, and the reserved bit.
const NEVER_SET: u16 = 0x7840;
/// Authoritative, truncated, recursion available, and the response code.
const ONLY_IN_RESPONSES: u16 = 0x068f;

/// Over TCP a length comes first.
pub fn read_stream(message: Message<'_>) -> Option<Reading> {
    let (len, rest) = message.head.split_first_chunk()?;
    let len = usize::from(u16::from_be_bytes(*len));
    read_datagram(&rest[..len.min(rest.len())])
}

pub fn read_datagram(head: &[u8]) -> Option<Reading> {
    let (header, mut rest) = head.split_first_chunk::<HEADER_LEN>()?;
    let field = |index: usize| u16::from_be_bytes([header[2 * index], header[2 * index + 1]]);
    let [_, flags, questions, answers, authorities, additions] = std::array::from_fn(field);
    let is_response = flags & IS_RESPONSE != 0;
    let is_query = flags & ONLY_IN_RESPONSES == 0 && answers == 0 && authorities <= 1;
    if flags & NEVER_SET != 0 || questions != 1 || !(is_response || is_query && additions <= 2) {
        return None;
    }
    let mut domain = String::new();
    loop {
        let (&len, after) = rest.split_first()?;
        if len == 0 {
            rest = after;
            break;
        }
        match after.split_at_checked(usize::from(len)).filter(|_| len < 64) {
            Some((label, after)) if !after.is_empty() => {
                push_label(&mut domain, label)?;
                rest = after;
            }
            // So much of a name is proof enough.
            _ if head.len() > 128 && len < 64 && !is_response => {
                return Some(Reading::request(format!("DNS {domain}{ELLIPSIS}")));
            }
            _ => return None,
        }
    }
    // The class is Internet or Chaos.
    let [high, low, 0 | 0x80, 1 | 3, ..] = *rest else { return None };
    if is_response {
        return Some(Reading::REPLY);
    }
    let name = match u16::from_be_bytes([high, low]) {
        number if let Some(name) = type_name(number) => format!("DNS {name} {}", shape(&domain)),
        number => format!("DNS TYPE{number} {}", shape(&domain)),
    };
    Some(Reading::new(name, Kind::Request))
}

/// Whether a reply says that there is no such name. Its first four bytes are enough.
pub fn is_not_found(reply: Message<'_>) -> bool {
    const NXDOMAIN: u8 = 3;
    reply.is_datagram && reply.head.get(3).is_some_and(|flags| flags & 0x0f == NXDOMAIN)
}

fn push_label(domain: &mut String, label: &[u8]) -> Option<()> {
    if !label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_*".contains(byte)) {
        return None;
    }
    if !domain.is_empty() {
        domain.push('.');
    }
    let is_token = |part: &[u8]| {
        part.len() >= 12 && part.iter().filter(|byte| byte.is_ascii_digit()).count() > 3
    };
    if label.split(|&byte| byte == b'-').any(is_token) {
        domain.push('?');
    } else {
        push_ascii(domain, label);
        // Resolvers vary the case against forged answers.
        domain.make_ascii_lowercase();
    }
    Some(())
}

/// The address in a reverse lookup is a value.
fn shape(domain: &str) -> &str {
    match domain {
        "" => ".",
        _ if domain.ends_with(".in-addr.arpa") => "?.in-addr.arpa",
        _ if domain.ends_with(".ip6.arpa") => "?.ip6.arpa",
        _ => domain,
    }
}

fn type_name(number: u16) -> Option<&'static str> {
    Some(match number {
        1 => "A",
        2 => "NS",
        5 => "CNAME",
        6 => "SOA",
        12 => "PTR",
        15 => "MX",
        16 => "TXT",
        28 => "AAAA",
        33 => "SRV",
        35 => "NAPTR",
        43 => "DS",
        48 => "DNSKEY",
        64 => "SVCB",
        65 => "HTTPS",
        251 => "IXFR",
        252 => "AXFR",
        255 => "ANY",
        257 => "CAA",
        _ => return None,
    })
}
