//! Redis's RESP and inline commands: the first command, and the shape of its key.
//!
//! A reply can be an array of strings just as a request is, so only a known command is named.

use super::reading::{Kind, Message, Reading, is_number, is_one_of, split_while};
use super::redis_commands::{Arguments, arguments_of};
use super::shape;

/// As far as the key of `XREADGROUP` with all its options.
const MAX_WORDS: usize = 12;

const ERRORS: &[&str] =
    &["ERR", "WRONGTYPE", "MOVED", "ASK", "NOAUTH", "NOSCRIPT", "LOADING", "BUSY", "OOM"];

pub fn read(message: Message<'_>, is_known: bool) -> Option<Reading> {
    let (&mark, rest) = message.head.split_first()?;
    if mark.is_ascii_alphabetic() {
        return read_inline(message.head, is_known);
    }
    let (line, rest) = split_while(rest, |byte| matches!(byte, b' '..=b'~'));
    let Some(rest) = rest.strip_prefix(b"\r\n") else {
        return (is_known && mark == b'-' && rest.is_empty()).then_some(Reading::REPLY);
    };
    let is_reply = match mark {
        b'*' if is_number(line) && rest.starts_with(b"$") => {
            return read_array(number(line)?, rest, is_known);
        }
        b'*' | b'>' | b'%' | b'~' | b'|' | b'$' | b'=' | b'!' | b':' => {
            is_number(line.strip_prefix(b"-").unwrap_or(line))
        }
        b'+' => is_known || matches!(line, b"OK" | b"PONG" | b"QUEUED"),
        b'-' => is_known || is_one_of(split_while(line, |byte| byte != b' ').0, ERRORS),
        b'_' | b'#' | b',' | b'(' => is_known,
        _ => false,
    };
    is_reply.then_some(Reading::REPLY)
}

fn read_array(count: usize, mut rest: &[u8], is_known: bool) -> Option<Reading> {
    let mut words: [&[u8]; MAX_WORDS] = Default::default();
    let mut found = 0;
    while found < count.min(MAX_WORDS) && !rest.is_empty() {
        // A request holds nothing but strings.
        if !rest.starts_with(b"$") || rest.starts_with(b"$-") {
            return Some(Reading::REPLY);
        }
        let (len, after) = split_while(&rest[1..], |byte| byte.is_ascii_digit());
        let Some(after) = after.strip_prefix(b"\r\n") else { break };
        let Some((word, after)) = after.split_at_checked(number(len)?) else { break };
        words[found] = word;
        found += 1;
        rest = after.get(2..).unwrap_or_default();
    }
    if found == 0 {
        return is_known.then_some(Reading::unnamed(Kind::Request));
    }
    // The reply to `HGETALL` often begins with a field of this name.
    let words = if words[0] == b"type" { &words[..1] } else { &words[..found] };
    name(words).or_else(|| {
        let may_be_command = words[0].iter().all(u8::is_ascii_uppercase);
        Some(Reading::unnamed(if may_be_command { Kind::Request } else { Kind::Reply }))
    })
}

/// Any line of text could be one, so only the commonest and the slowest prove the protocol.
fn read_inline(head: &[u8], is_known: bool) -> Option<Reading> {
    let (line, rest) = split_while(head, |byte| matches!(byte, b' '..=b'~'));
    if !rest.starts_with(b"\r\n") && !rest.starts_with(b"\n") {
        return None;
    }
    let words = line.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
    let words: Vec<_> = words.take(MAX_WORDS).collect();
    let is_proof = match words[..] {
        [b"GET", key] => !key.starts_with(b"/"),
        [b"PING" | b"DBSIZE" | b"FLUSHALL" | b"FLUSHDB" | b"BGSAVE"]
        | [b"KEYS" | b"SMEMBERS" | b"HKEYS" | b"HVALS", _]
        | [b"MGET" | b"LRANGE" | b"ZRANGE" | b"SINTER" | b"SUNION" | b"EVALSHA", _, _, ..]
        | [b"INCR" | b"DECR" | b"DEL" | b"TTL" | b"LPOP" | b"RPOP" | b"LLEN" | b"HGETALL", _]
        | [b"SET" | b"HGET" | b"EXPIRE", _, _]
        | [b"HSET" | b"LPUSH" | b"RPUSH" | b"SADD" | b"ZADD" | b"BLPOP" | b"BRPOP", _, _, ..]
        | [b"DEBUG", b"SLEEP", _] => true,
        _ => false,
    };
    if !(is_known || is_proof) {
        return None;
    }
    // Words in quotes have spaces, so those after one cannot be counted.
    let unquoted = words.iter().take_while(|word| !word.iter().any(|byte| b"\"'".contains(byte)));
    name(&words[..unquoted.count()])
}

fn name(words: &[&[u8]]) -> Option<Reading> {
    let (command, words) = words.split_first()?;
    let mut name = String::with_capacity(48);
    push_command(&mut name, command)?;
    let arguments = arguments_of(&name)?;
    let mut waits = matches!(arguments, Arguments::Waits | Arguments::WaitsOnKey);
    let key = match arguments {
        Arguments::Hidden | Arguments::Waits => None,
        Arguments::Key | Arguments::WaitsOnKey => Some(words.first()),
        Arguments::SecondKey => Some(words.get(1)),
        Arguments::Script => words.get(1).filter(|count| **count != b"0").map(|_| words.get(2)),
        Arguments::Streams => {
            let options = words.iter().take_while(|word| !is_one_of(word, &["STREAMS"])).count();
            waits = words[..options].iter().any(|word| is_one_of(word, &["BLOCK"]));
            Some(words.get(options + 1))
        }
        Arguments::Subcommand => {
            if let Some(subcommand) = words.first() {
                name.push(' ');
                push_command(&mut name, subcommand)?;
            }
            None
        }
    };
    if let Some(key) = key {
        name.push(' ');
        shape::push_key(&mut name, key.unwrap_or(&&b"?"[..]));
    }
    let kind = match name.as_str() {
        "REPLCONF" if words.first().is_some_and(|word| is_one_of(word, &["ACK"])) => Kind::OneWay,
        _ if waits => Kind::Waits,
        _ => Kind::Request,
    };
    Some(Reading::new(name, kind))
}

/// Whether this name is of a plain request, and comes from the command and the word after it alone.
pub fn is_by_first_key(name: &str) -> bool {
    matches!(name.split(' ').next().and_then(arguments_of), Some(Arguments::Key))
}

fn push_command(name: &mut String, word: &[u8]) -> Option<()> {
    let is_plain = word.iter().all(|byte| byte.is_ascii_alphabetic() || b"._-".contains(byte));
    (is_plain && word.len() <= 24)
        .then(|| name.extend(word.iter().map(|byte| char::from(byte.to_ascii_uppercase()))))
}

fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}
