//! The shape of a path or a key: its words, with `?` for each part that may be a value.
//!
//! Only what looks like a programmer's word is kept, so an unforeseen kind of value is hidden too.

use super::reading::{MAX_NAME, is_number, is_one_of, push_ascii, split_while};

const WORDS_WITH_DIGITS: &[&str] =
    &["2fa", "base64", "ec2", "i18n", "ipv4", "ipv6", "k8s", "oauth2", "s3", "saml2", "sha256"];

const SHORT_WORDS: &[&str] = &["by", "id", "in", "is", "me", "my", "of", "on", "to", "up"];

/// What follows one of these is a secret or a person, even if it looks like a word.
const BEFORE_VALUES: &[&str] = &[
    "apikey", "invite", "key", "keys", "passwd", "password", "reset", "secret", "secrets", "token",
    "tokens", "username", "users",
];

/// But for these.
const ACTIONS: &[&str] = &[
    "change", "confirm", "create", "forgot", "list", "login", "logout", "me", "new", "refresh",
    "register", "reset", "revoke", "search", "verify",
];

/// Appends the shape of a URL's path, which has no query.
pub fn push_path(name: &mut String, path: &[u8]) {
    let mut previous: &[u8] = b"";
    for (index, segment) in path.split(|&byte| byte == b'/').enumerate() {
        if name.len() > MAX_NAME {
            return;
        }
        if index > 0 {
            name.push('/');
        }
        push_segment(name, segment, !is_value(segment, previous));
        previous = segment;
    }
}

/// Appends the shape of a cache's key, such as `user:?:cart`.
///
/// Most keys hold a value. If no part looks like one, all but the first are taken for it.
pub fn push_key(name: &mut String, key: &[u8]) {
    let key = &key[..key.len().min(MAX_NAME)];
    let separator = b":/|".iter().copied().find(|separator| key.contains(separator));
    let Some(separator) = separator else { return push_plain_key(name, key) };
    let segments = || key.split(move |&byte| byte == separator);
    let shows_value = segments().map(is_phrase).skip_while(|is_it| !is_it).any(|is_it| !is_it);
    let mut previous: &[u8] = b"";
    let mut has_word = false;
    for (index, segment) in segments().enumerate() {
        if index > 0 {
            name.push(char::from(separator));
        }
        if has_word && !shows_value {
            return name.push('?');
        }
        let is_kept = !is_value(segment, previous);
        push_segment(name, segment, is_kept);
        has_word |= is_kept && !segment.is_empty();
        previous = segment;
    }
}

/// `visits`, or `session_?`.
fn push_plain_key(name: &mut String, key: &[u8]) {
    let (prefix, rest) = split_while(key, |byte| byte.is_ascii_alphabetic());
    if is_phrase(key) {
        return push_ascii(name, key);
    }
    let has_prefix = matches!(rest.first(), Some(b'_' | b'-' | b'.')) && !rest.contains(&b'@');
    if has_prefix && prefix.len() > 2 && is_word(prefix) {
        push_ascii(name, &key[..=prefix.len()]);
    }
    name.push('?');
}

fn push_segment(name: &mut String, segment: &[u8], is_kept: bool) {
    if is_kept || segment.is_empty() { push_ascii(name, segment) } else { name.push('?') }
}

fn is_value(segment: &[u8], previous: &[u8]) -> bool {
    !is_phrase(segment) || is_one_of(previous, BEFORE_VALUES) && !is_one_of(segment, ACTIONS)
}

/// A few words with `-`, `_` or `.` between them. More are an article's title.
fn is_phrase(segment: &[u8]) -> bool {
    if segment.len() <= 5 && segment.iter().all(u8::is_ascii_lowercase) {
        return true;
    }
    let words =
        segment.split(|byte| matches!(byte, b'-' | b'_' | b'.')).filter(|word| !word.is_empty());
    is_version(segment)
        || segment.len() <= 48 && words.enumerate().all(|(index, word)| index < 4 && is_name(word))
}

/// `v2`, `v1.43` or `v1beta1`.
fn is_version(segment: &[u8]) -> bool {
    let Some(version) = segment.strip_prefix(b"v") else { return false };
    let (major, rest) = split_while(version, |byte| byte.is_ascii_digit());
    let minor = [&b"."[..], b"alpha", b"beta"].iter().find_map(|mark| rest.strip_prefix(*mark));
    matches!(major.len(), 1 | 2)
        && (rest.is_empty() || minor.is_some_and(|minor| minor.len() <= 2 && is_number(minor)))
}

/// A word, or words in camel case.
fn is_name(name: &[u8]) -> bool {
    if !name.iter().all(u8::is_ascii_alphabetic) {
        return is_version(name) || is_one_of(name, WORDS_WITH_DIGITS);
    }
    if name.iter().all(u8::is_ascii_uppercase) {
        return name.len() <= 7 && is_word(name);
    }
    let is_hump = |hump: &[u8]| {
        let is_whole = hump.len() == name.len();
        (is_whole || hump.len() > 2) && is_word(hump) || is_one_of(hump, SHORT_WORDS)
    };
    name.chunk_by(|_, next| next.is_ascii_lowercase()).all(is_hump)
}

/// Whether letters can be spoken, as random ones seldom can. Short ones may be an abbreviation.
fn is_word(letters: &[u8]) -> bool {
    if letters.len() <= 5 {
        return true;
    }
    let odd_pairs = letters.windows(2).filter(|pair| !can_follow(pair[0], pair[1])).count();
    let is_hex = letters.len() >= 7 && letters.iter().all(u8::is_ascii_hexdigit);
    // One odd pair may be the joint of two words.
    letters.len() <= 28 && odd_pairs <= 1 + letters.len() / 20 && !is_hex
}

/// Whether English has the pair inside its common words.
fn can_follow(first: u8, second: u8) -> bool {
    let followers: &[u8] = match first.to_ascii_lowercase() {
        b'a' => b"bcdfgiklmnprstuvwxyz",
        b'b' => b"abeijlmorsuy",
        b'c' => b"acehiklorstuy",
        b'd' => b"adegilmorsuvy",
        b'e' => b"abcdefgilmnopqrstuvwxy",
        b'f' => b"aefilortuy",
        b'g' => b"aeghilmnorsuy",
        b'h' => b"aeimortuy",
        b'i' => b"abcdefgklmnopqrstvxz",
        b'j' => b"aeosu",
        b'k' => b"aeinsu",
        b'l' => b"adefilostuvy",
        b'm' => b"abeilmopsuy",
        b'n' => b"acdefgiklnostuvy",
        b'o' => b"abcdfgijklmnoprstuvwxy",
        b'p' => b"adehiloprstuy",
        b'q' => b"lu",
        b'r' => b"acdefgiklmnoprstuvy",
        b's' => b"acehiklmopqstuwy",
        b't' => b"acehilmoprstuwy",
        b'u' => b"abcdefgilmnoprst",
        b'v' => b"aeio",
        b'w' => b"aehinors",
        b'x' => b"aceipty",
        b'y' => b"eilmnopst",
        _ => b"aeio",
    };
    followers.contains(&second.to_ascii_lowercase())
}
