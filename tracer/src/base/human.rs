//! Durations, sizes and names as people read and write them.

use std::fmt;

/// Nanoseconds, to three figures, in a form that the flags take too.
#[derive(Clone, Copy, Debug)]
pub struct Nanos(pub u64);

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us"), (1.0, "ns")];
        let nanoseconds = self.0 as f64;
        let (size, unit) =
            units.into_iter().find(|(size, _)| nanoseconds >= size * 0.9995).unwrap_or(units[3]);
        let value = nanoseconds / size;
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        let digits = format!("{value:.decimals$}");
        let digits = if decimals == 0 {
            &digits
        } else {
            digits.trim_end_matches('0').trim_end_matches('.')
        };
        f.pad(&format!("{digits}{unit}"))
    }
}

/// Bytes, in the units that [`size`] takes.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes >= 10 << 30 => write!(f, "{} GiB", bytes >> 30),
            bytes if bytes >= 1 << 20 => write!(f, "{} MiB", bytes >> 20),
            bytes => write!(f, "{} KiB", bytes >> 10),
        }
    }
}

/// A number of bytes such as `64K` or `1.5MiB`.
pub fn size(text: &str) -> Option<u64> {
    // The library overflows when it rounds a number of more digits than a `u64` holds.
    let fits = text.bytes().filter(u8::is_ascii_digit).count() <= u64::MAX.ilog10() as usize;
    fits.then(|| parse_size::Config::new().with_binary().parse_size(text).ok())?
}

/// Respells the number that `text` starts with: `.5`, `5.` and `0,5` get digits on both sides of a
/// point. A comma that may as well set off thousands is refused.
pub fn with_plain_number(text: &str) -> Result<String, String> {
    let text = text.trim();
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let (whole, rest) = text.split_at(digits(text));
    let Some(after) = rest.strip_prefix(['.', ',']) else { return Ok(text.into()) };
    let decimals = digits(after);
    if rest.starts_with(',') && decimals == 3 && whole.bytes().any(|digit| digit != b'0') {
        return Err(format!("the comma is unclear: type {whole}{after} or {whole}.{after}"));
    }
    Ok(match (whole, decimals) {
        ("", 0) => text.into(),
        ("", _) => format!("0.{after}"),
        (_, 0) => format!("{whole}{after}"),
        _ => format!("{whole}.{after}"),
    })
}

/// The one of `known` that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let scored = known.into_iter().map(|name| (strsim::osa_distance(typed, name.as_ref()), name));
    let (distance, name) = scored.min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))?;
    (distance <= typed.len().div_ceil(3)).then_some(name)
}

/// Bytes from a traced process, with all that is not printable escaped.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            // `escape_debug` knows what is printable, and so catches bidirectional controls.
            if matches!(c, ' '..='[' | ']'..='~') || c.escape_debug().len() == 1 {
                text.push(c);
            } else {
                text.extend(c.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii().map(char::from));
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// At most `chars` characters, and `...` if there were more.
pub fn shortened(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// A command in at most `chars` characters and `...`. Its options give way first, from the last on, as its operands tell
/// one run from another.
pub fn abridged(command: &str, chars: usize) -> String {
    let mut words = Vec::from_iter(command.split(' '));
    let is_option = |word: &&str| word.starts_with('-') && word.len() > "...".len();
    while words.join(" ").chars().count() > chars
        && let Some(last) = words.iter().rposition(is_option)
    {
        words[last] = "...";
        words.dedup_by(|one, other| (*one, *other) == ("...", "..."));
    }
    match shortened(&words.join(" "), chars) {
        cut if cut.ends_with("....") => format!("{} ...", cut.trim_end_matches(['.', ' '])),
        text => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_loses_its_options_before_its_operands() {
        let command = "cc1 -quiet -Wall -DNDEBUG -c router.c -o router.s";
        assert_eq!(abridged(command, 50), command);
        assert_eq!(abridged(command, 40), "cc1 -quiet ... -c router.c -o router.s");
        assert_eq!(abridged(command, 20), "cc1 ... -c router.c ...");
    }

    #[test]
    fn the_nearest_name_is_close_and_does_not_depend_on_the_order() {
        assert_eq!(nearest("raed", ["readv", "read"]), Some("read"));
        assert_eq!(nearest("dup4", ["dup3", "dup2"]), Some("dup2"));
        assert_eq!(nearest("write", ["read", "close"]), None);
    }

    #[test]
    fn durations_have_three_figures() {
        let shown = [
            0,
            7,
            1_000,
            1_234,
            10_000_000,
            200_400_000,
            999_700_000,
            61_500_000_000,
            7_200_000_000_000,
        ]
        .map(|nanoseconds| Nanos(nanoseconds).to_string());
        assert_eq!(shown, ["0ns", "7ns", "1us", "1.23us", "10ms", "200ms", "1s", "61.5s", "7200s"]);
    }
}
