//! The text of `/proc/kallsyms` in, the function around an address out.
//!
//! The list has no sizes, so a function is taken to reach to the next symbol.

use std::ops::Range;

/// A gap larger than this lies between two regions of code, and is not a function.
const MAX_FUNCTION_SIZE: u64 = 256 << 10;

pub struct Kallsyms {
    text: Vec<u8>,
    /// Each symbol's address and the rest of its line, in order.
    symbols: Vec<(u64, Range<u32>)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct KernelSymbol<'a> {
    pub start: u64,
    pub len: u64,
    pub name: &'a [u8],
    /// Without brackets; empty for the kernel itself.
    pub module: &'a [u8],
}

impl Kallsyms {
    pub fn parse(text: impl Into<Vec<u8>>) -> Self {
        let text = text.into();
        let mut symbols = Vec::new();
        let mut end = 0;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let start = end;
            end += line.len();
            let Some(space) = memchr::memchr(b' ', line) else { continue };
            let address = str::from_utf8(&line[..space]).map(|hex| u64::from_str_radix(hex, 16));
            // Without the privilege to see them, all addresses read as zero.
            if let (Ok(Ok(address @ 1..)), Ok(end)) = (address, u32::try_from(end)) {
                symbols.push((address, (start + space) as u32..end));
            }
        }
        symbols.sort_by_key(|&(address, _)| address);
        Self { text, symbols }
    }

    pub fn lookup(&self, address: u64) -> Option<KernelSymbol<'_>> {
        let after = self.symbols.partition_point(|&(start, _)| start <= address);
        let (start, line) = &self.symbols[after.checked_sub(1)?];
        let len = self.symbols.get(after)?.0 - start;
        let line = &self.text[line.start as usize..line.end as usize];
        let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        let (kind, name) = (fields.next()?, fields.next()?);
        let module = fields.next().and_then(|field| field.strip_prefix(b"[")?.strip_suffix(b"]"));
        let symbol = KernelSymbol { start: *start, len, name, module: module.unwrap_or_default() };
        (matches!(kind, b"t" | b"T" | b"w" | b"W") && len <= MAX_FUNCTION_SIZE).then_some(symbol)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_reaches_to_the_next_symbol() {
        let kallsyms = Kallsyms::parse(
            "ffffffffc0000000 t ext4_sync\t[ext4]\nffffffffc0000080 d table\t[ext4]\n\
             ffffffffc0000100 d more\t[ext4]\nffffffff81000000 T schedule\n\
             ffffffff81000040 T _etext\n",
        );
        let schedule =
            KernelSymbol { start: 0xffffffff81000000, len: 0x40, name: b"schedule", module: b"" };
        assert_eq!(kallsyms.lookup(0xffffffff8100003f), Some(schedule));
        assert_eq!(kallsyms.lookup(0xffffffffc0000001).unwrap().module, b"ext4");
        for outside in [0x1000, 0xffffffff90000000, 0xffffffffc0000081, u64::MAX] {
            assert_eq!(kallsyms.lookup(outside), None);
        }
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let kallsyms = Kallsyms::parse("0000000000000000 T a\n0000000000000100 T b\n");
        assert_eq!(kallsyms.lookup(1), None);
    }
}
