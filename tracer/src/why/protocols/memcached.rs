//! Memcached's text protocol: the command and the shape of its first key.

use super::reading::{Kind, Message, Reading, is_number, push_ascii, split_while};
use super::shape;

/// Enough for the longest command but `get`, whose further keys do not matter.
const MAX_WORDS: usize = 7;

pub fn read(message: Message<'_>, is_known: bool) -> Option<Reading> {
    let (line, rest) = split_while(message.head, |byte| byte == b' ' || byte.is_ascii_graphic());
    if !(rest.starts_with(b"\r\n") || rest.is_empty() && message.is_cut()) {
        return None;
    }
    let words: Vec<_> = line.split(|&byte| byte == b' ').take(MAX_WORDS).collect();
    let (words, kind) = match &words[..] {
        [words @ .., b"noreply"] => (words, Kind::OneWay),
        words => (words, Kind::Request),
    };
    let are_numbers = |words: &[&[u8]]| words.iter().all(|word| is_number(word));
    // "get well" is no command.
    let is_key = |word: &&[u8]| is_known || word.iter().any(|byte| b":_0123456789".contains(byte));
    let key = match words {
        [b"VALUE", _, numbers @ ..] if numbers.len() >= 2 && are_numbers(numbers) => {
            return Some(Reading::REPLY);
        }
        [b"STORED" | b"NOT_STORED" | b"NOT_FOUND"] => return Some(Reading::REPLY),
        [b"END" | b"DELETED" | b"TOUCHED" | b"EXISTS" | b"OK" | b"ERROR"]
        | [b"STAT" | b"VERSION" | b"CLIENT_ERROR" | b"SERVER_ERROR", ..]
        | [b"VA" | b"HD" | b"EN" | b"NS" | b"EX" | b"NF" | b"MN", ..] => {
            return is_known.then_some(Reading::REPLY);
        }
        [number] if is_known && is_number(number) => return Some(Reading::REPLY),
        [b"quit"] if is_known => return Some(Reading::new("quit", Kind::OneWay)),
        [b"stats" | b"version" | b"flush_all", ..] if is_known => None,
        [b"get" | b"gets", keys @ ..] if keys.iter().all(is_key) => Some(keys.first()?),
        [b"delete", key] | [b"mg" | b"ms" | b"md" | b"ma", key, ..] if is_key(key) => Some(key),
        [b"incr" | b"decr" | b"touch", key, number] | [b"gat" | b"gats", number, key, ..]
            if is_number(number) && is_key(key) =>
        {
            Some(key)
        }
        [b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas", key, numbers @ ..]
            if numbers.len() >= 3 && are_numbers(numbers) =>
        {
            Some(key)
        }
        _ => return None,
    };
    let mut name = String::new();
    push_ascii(&mut name, words[0]);
    if let Some(key) = key {
        name.push(' ');
        shape::push_key(&mut name, key);
    }
    Some(Reading::new(name, kind))
}
