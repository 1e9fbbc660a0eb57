//! What the reader of each protocol takes, and what it gives.

pub const MAX_NAME: usize = 200;

/// Stands for the part of a name that was not captured, or is too long to show.
pub const ELLIPSIS: &str = "...";

#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// The first bytes of a turn. A server that reads a header by itself, as MySQL and php-fpm do,
    /// shows its requests only if the bytes of its next reads are appended.
    pub head: &'a [u8],
    /// Of all that was read or written, of which `head` is the start.
    pub len: u64,
    pub is_datagram: bool,
}

impl Message<'_> {
    pub(super) fn is_cut(&self) -> bool {
        self.len > self.head.len() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Also whatever is not known to be something else.
    Request,
    /// A request that asks to wait, so that a late answer is no fault.
    Waits,
    /// A reply or a greeting: whoever wrote it is the server.
    Reply,
    /// Gets no answer.
    OneWay,
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub name: Option<String>,
    pub kind: Kind,
}

impl Reading {
    pub const REPLY: Self = Self::unnamed(Kind::Reply);

    pub const fn unnamed(kind: Kind) -> Self {
        Self { name: None, kind }
    }

    /// `name` is ASCII.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        let mut name = name.into();
        if name.len() > MAX_NAME {
            name.truncate(MAX_NAME - ELLIPSIS.len());
            name.push_str(ELLIPSIS);
        }
        Self { name: Some(name), kind }
    }

    pub fn request(name: impl Into<String>) -> Self {
        Self::new(name, Kind::Request)
    }
}

/// What is before the first `separator` and what is after it.
pub fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(separator, bytes)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

/// The longest start of `bytes` that is `wanted`, and the rest.
pub fn split_while(bytes: &[u8], wanted: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().position(|&byte| !wanted(byte)).unwrap_or(bytes.len()))
}

pub fn is_one_of(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other.as_bytes()))
}

pub fn is_number(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(u8::is_ascii_digit)
}

/// For bytes that were checked to be printable ASCII.
pub fn push_ascii(name: &mut String, bytes: &[u8]) {
    name.extend(bytes.iter().copied().map(char::from));
}
