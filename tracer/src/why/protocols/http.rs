//! HTTP/1 (RFC 9112): a request's method and the shape of its path.

use super::reading::{
    ELLIPSIS, Kind, Message, Reading, is_number, is_one_of, push_ascii, split_once, split_while,
};
use super::shape;

const METHODS: &[&str] = &[
    "GET",
    "POST",
    "PUT",
    "DELETE",
    "HEAD",
    "PATCH",
    "OPTIONS",
    "CONNECT",
    "TRACE",
    "QUERY",
    "PURGE",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "SEARCH",
];

/// How Kubernetes, etcd, Docker, CouchDB and Socket.IO are asked for a long poll or a stream.
const WAITING_PARAMETERS: &[&str] = &[
    "watch=true",
    "watch=1",
    "wait=true",
    "follow=true",
    "follow=1",
    "feed=longpoll",
    "feed=continuous",
    "transport=polling",
    "transport=websocket",
];

pub fn read(message: Message<'_>, is_known: bool) -> Option<Reading> {
    if let Some([b'0' | b'1', b' ', status @ ..]) = message.head.strip_prefix(b"HTTP/1.") {
        return is_number(status.get(..3)?).then_some(Reading::REPLY);
    }
    let (method, rest) = split_while(message.head, |byte| byte.is_ascii_uppercase());
    let rest = rest.strip_prefix(b" ").filter(|_| is_method(method))?;
    let (target, rest) = split_while(rest, |byte| byte > b' ');
    let version = b" HTTP/1.";
    let may_be_cut = is_known || message.is_cut();
    if !(rest.starts_with(version) || may_be_cut && version.starts_with(rest)) {
        return None;
    }
    if method == b"CONNECT" {
        return Some(Reading::new("CONNECT", Kind::Waits));
    }
    let name = name(method, target, rest.is_empty())?;
    let waits = method == b"GET" && has_waiting_parameter(target) || has_waiting_header(rest);
    Some(Reading::new(name, if waits { Kind::Waits } else { Kind::Request }))
}

pub fn is_method(word: &[u8]) -> bool {
    METHODS.iter().any(|method| method.as_bytes() == word)
}

/// `method` is one of HTTP's.
pub fn name(method: &[u8], target: &[u8], is_cut: bool) -> Option<String> {
    let mut name = String::with_capacity(48);
    push_ascii(&mut name, method);
    if target == b"*" {
        return Some(name + " *");
    }
    name.push(' ');
    let (path, query) = split_while(without_origin(target)?, |byte| !b"?#;".contains(&byte));
    if is_cut && query.is_empty() {
        // Half a value can look like a word.
        let whole = memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1);
        shape::push_path(&mut name, &path[..whole]);
        name.push_str(ELLIPSIS);
    } else {
        shape::push_path(&mut name, if path.is_empty() { b"/" } else { path });
    }
    Some(name)
}

/// A proxy is sent the whole URL, perhaps with a password.
fn without_origin(target: &[u8]) -> Option<&[u8]> {
    if target.starts_with(b"/") {
        return Some(target);
    }
    let rest = target.strip_prefix(b"http://").or_else(|| target.strip_prefix(b"https://"))?;
    Some(split_while(rest, |byte| !b"/?#".contains(&byte)).1)
}

fn has_waiting_parameter(target: &[u8]) -> bool {
    let Some((_, query)) = split_once(target, b'?') else { return false };
    let parameters = || query.split(|&byte| byte == b'&');
    let has = |key: &[u8]| parameters().any(|parameter| parameter.starts_with(key));
    // The second is a blocking query of Consul or Nomad.
    parameters().any(|parameter| is_one_of(parameter, WAITING_PARAMETERS))
        || has(b"index=") && has(b"wait=")
}

fn has_waiting_header(mut rest: &[u8]) -> bool {
    while let Some((line, next)) = split_once(rest, b'\n') {
        let Some((key, value)) = split_once(line, b':') else {
            if line.trim_ascii().is_empty() {
                break;
            }
            rest = next;
            continue;
        };
        let value = value.trim_ascii();
        // A client that offers HTTP/2 or TLS still wants its answer now.
        if is_one_of(key, &["upgrade"]) && is_one_of(value, &["websocket", "spdy/3.1", "tcp"])
            || is_one_of(key, &["accept"]) && is_one_of(value, &["text/event-stream"])
            || is_one_of(key, &["sec-websocket-key", "sec-websocket-version"])
        {
            return true;
        }
        rest = next;
    }
    false
}

/// The status of a reply that refuses or fails.
pub fn failure(head: &[u8]) -> Option<u16> {
    let [_, b' ', status @ ..] = head.strip_prefix(b"HTTP/1.")? else { return None };
    str::from_utf8(status.get(..3)?).ok()?.parse().ok().filter(|it| (400..600).contains(it))
}
