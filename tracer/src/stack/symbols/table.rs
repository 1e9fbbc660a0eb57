//! A file's symbol tables: an address in, the function that contains it out, demangled.

use std::fmt;

use crate::stack::files::{Functions, Symbol};
use crate::stack::frame::Name;

/// How many symbols at or before an address are tried: its aliases, and those that enclose it.
const CANDIDATES: usize = 32;

#[derive(Default)]
pub struct Symbols {
    /// In order of preference, each sorted by address.
    tables: Vec<Functions>,
}

impl Symbols {
    /// Adds a table, for the addresses that the earlier ones do not name.
    pub fn add(&mut self, table: Option<Functions>) {
        if let Some(mut table) = table {
            table.symbols.sort_unstable_by_key(|symbol| symbol.start);
            table.symbols.shrink_to_fit();
            self.tables.push(table);
        }
    }

    pub fn weight(&self) -> usize {
        self.tables.iter().map(|table| size_of_val(&*table.symbols) + table.strings.len()).sum()
    }

    /// The function's name and start.
    pub fn lookup(&self, address: u64) -> Option<(Name, u64)> {
        self.tables.iter().find_map(|table| {
            let after = table.symbols.partition_point(|symbol| symbol.start <= address);
            let (symbol, name) = (table.symbols[..after].iter().rev().take(CANDIDATES))
                .filter(|symbol| address - symbol.start < symbol.size.into())
                .filter_map(|symbol| Some((symbol, name(table, symbol)?)))
                .min_by_key(|&(symbol, name)| (address - symbol.start, obscurity(name), name))?;
            Some((demangle(name), symbol.start))
        })
    }
}

/// A symbol's name without its version.
fn name<'a>(table: &'a Functions, symbol: &Symbol) -> Option<&'a [u8]> {
    let rest = table.strings.get(symbol.name as usize..)?;
    let name = &rest[..memchr::memchr(0, rest)?];
    let version = name.iter().position(|&byte| byte == b'@').filter(|&at| {
        name[at..].iter().all(|byte| byte.is_ascii_alphanumeric() || b"@_.".contains(byte))
    });
    Some(&name[..version.unwrap_or(name.len())]).filter(|name| !name.is_empty())
}

/// Ranks aliases: `open` before `open64` before `__open`.
fn obscurity(name: &[u8]) -> (usize, usize) {
    (name.iter().take_while(|&&byte| byte == b'_').count(), name.len())
}

/// A Rust or C++ name as in the source, without hash or parameters. Any other, as it is.
pub fn demangle(name: &[u8]) -> Name {
    let mut text = Bounded(String::new());
    let rust = str::from_utf8(name).ok().and_then(|name| rustc_demangle::try_demangle(name).ok());
    let written = match rust {
        Some(rust) => fmt::write(&mut text, format_args!("{rust:#}")).is_ok(),
        None if name.starts_with(b"_Z") && name.len() <= Name::MAX_LEN => {
            let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
            cpp_demangle::Symbol::new(name)
                .is_ok_and(|symbol| symbol.structured_demangle(&mut text, &options).is_ok())
        }
        None => false,
    };
    Name::new(if written { text.0.as_bytes() } else { name })
}

/// Back references let a short name expand without limit.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > Name::MAX_LEN {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbols(entries: &[(u64, u32, &str)]) -> Symbols {
        let mut table = Functions { symbols: Vec::new(), strings: Vec::new() };
        for &(start, size, name) in entries {
            table.symbols.push(Symbol { start, size, name: table.strings.len() as u32 });
            table.strings.extend(name.bytes().chain([0]));
        }
        let mut symbols = Symbols::default();
        symbols.add(Some(table));
        symbols
    }

    #[test]
    fn only_an_address_inside_a_symbol_is_named() {
        let symbols = symbols(&[(0x100, 0x40, "outer"), (0x110, 8, "inner")]);
        let names = [0xff, 0x100, 0x110, 0x118, 0x13f, 0x140].map(|address| {
            symbols.lookup(address).map_or("-".into(), |(name, _)| name.to_string())
        });
        assert_eq!(names, ["-", "outer", "inner", "outer", "outer", "-"]);
    }

    #[test]
    fn the_public_name_is_chosen_among_aliases() {
        let aliases = ["__open", "open64", "open@@GLIBC_2.2.5", "__libc_open"];
        let symbols = symbols(&aliases.map(|name| (0x100, 8, name)));
        assert_eq!(symbols.lookup(0x104), Some((Name::new("open"), 0x100)));
    }

    #[test]
    fn rust_and_cpp_names_are_demangled() {
        assert_eq!(&*demangle(b"_ZN3std2io5stdin17h0123456789abcdefE"), b"std::io::stdin");
        assert_eq!(&*demangle(b"_ZN4node5StartEiPPc"), b"node::Start");
        assert_eq!(&*demangle(b"_Zbroken"), b"_Zbroken");
    }

    #[test]
    fn a_name_that_expands_exponentially_stays_mangled() {
        let doublings: String =
            ('0'..='9').chain('A'..='Z').map(|n| format!("S_IS{n}_S{n}_E")).collect();
        let name = format!("_ZN1aIS_IiiE{doublings}E1fEv");
        assert!(cpp_demangle::Symbol::new(name.as_bytes()).is_ok());
        assert_eq!(&*demangle(name.as_bytes()), name.as_bytes());
    }
}
