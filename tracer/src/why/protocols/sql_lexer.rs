//! Splits SQL into tokens, without its comments and without the text of its literals.
//!
//! It stops where it cannot be sure what is inside a literal and what is outside.

use memchr::memmem;

use super::reading::{is_one_of, split_once, split_while};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword or an identifier, with its quotes. Printable ASCII.
    Word(&'a [u8]),
    /// A literal or a parameter.
    Value,
    /// An operator or a punctuation mark. Printable ASCII.
    Sign(&'a [u8]),
}

#[derive(Clone)]
pub struct Lexer<'a> {
    rest: &'a [u8],
    dialect: Dialect,
    is_cut: bool,
    /// Whether white space or a comment came before the latest token.
    pub is_after_space: bool,
    /// Whether it stopped at a byte that SQL does not have.
    pub has_failed: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect, is_cut: bool) -> Self {
        Self { rest: text, dialect, is_cut, is_after_space: false, has_failed: false }
    }

    fn skip_space(&mut self) {
        let is_mysql = self.dialect == Dialect::Mysql;
        let before = self.rest.len();
        loop {
            self.rest = self.rest.trim_ascii_start();
            self.rest = match self.rest {
                [b'-', b'-', next, ..] if is_mysql && *next > b' ' => break,
                [b'-', b'-', rest @ ..] => after_line(rest),
                [b'#', rest @ ..] if is_mysql => after_line(rest),
                [b'/', b'*', rest @ ..] => after_comment(rest, !is_mysql),
                _ => break,
            };
        }
        self.is_after_space = self.rest.len() < before;
    }

    /// `self.rest` begins with the opening quote.
    fn string(&mut self, has_escapes: bool) -> Token<'a> {
        let quote = self.rest[0];
        let mut rest = &self.rest[1..];
        self.rest = loop {
            let Some(at) = memchr::memchr2(quote, b'\\', rest) else { break &[] };
            rest = match &rest[at..] {
                [b'\\', next, after @ ..] if *next == quote => {
                    // A setting of the server says whether this ends the string.
                    let could_end = after.first().is_none_or(|byte| !byte.is_ascii_alphanumeric());
                    if !has_escapes && (self.dialect == Dialect::Postgres || could_end) {
                        break &[];
                    }
                    after
                }
                [b'\\', _, after @ ..] => after,
                [_, next, after @ ..] if *next == quote => after,
                other => break &other[1..],
            };
        };
        Token::Value
    }

    fn quoted_identifier(&mut self) -> Option<Token<'a>> {
        let whole = self.rest;
        let (name, rest) = split_once(&whole[1..], whole[0])?;
        self.rest = rest;
        let is_plain = name.iter().all(|&byte| byte.is_ascii() && is_in_word(byte) || byte == b'-');
        Some(if is_plain { Token::Word(&whole[..name.len() + 2]) } else { Token::Value })
    }

    /// `$1`, or a string between two `$tag$`.
    fn dollar(&mut self) -> Token<'a> {
        let (tag, rest) = split_while(&self.rest[1..], |byte| byte != b'$' && is_in_word(byte));
        let delimiter = self.rest.get(..tag.len() + 2).filter(|_| rest.starts_with(b"$"));
        self.rest = match delimiter {
            Some(delimiter) => {
                let end = memmem::find(&rest[1..], delimiter);
                end.map_or(&[], |end| &rest[1 + end + delimiter.len()..])
            }
            None => rest,
        };
        Token::Value
    }

    fn number(&mut self) -> Token<'a> {
        loop {
            let (digits, rest) = split_while(self.rest, |byte| byte == b'.' || is_in_word(byte));
            self.rest = rest;
            match (digits.last(), rest) {
                (Some(b'e' | b'E'), [b'+' | b'-', rest @ ..]) => self.rest = rest,
                _ => return Token::Value,
            }
        }
    }

    fn word(&mut self) -> Option<Token<'a>> {
        let (word, rest) = split_while(self.rest, is_in_word);
        self.rest = rest;
        match rest {
            [] if self.is_cut => None,
            [b'\'', ..] if is_one_of(word, &["E", "B", "X", "N"]) || word[0] == b'_' => {
                Some(self.string(self.dialect == Dialect::Postgres && is_one_of(word, &["E"])))
            }
            [b'&', b'\'', ..] if is_one_of(word, &["U"]) => {
                self.rest = &rest[1..];
                Some(self.string(false))
            }
            _ if word.is_ascii() => Some(Token::Word(word)),
            _ => Some(Token::Value),
        }
    }

    fn sign(&mut self, len: usize) -> Token<'a> {
        let (sign, rest) = self.rest.split_at(len);
        self.rest = rest;
        Token::Sign(sign)
    }

    /// An operator ends before a comment, and before the sign of a number.
    fn operator(&mut self) -> Token<'a> {
        let is_mysql = self.dialect == Dialect::Mysql;
        let goes_on = |&at: &usize| match self.rest[at..] {
            [b'/', b'*', ..] => false,
            [b'#', ..] => !is_mysql,
            [byte, ..] => b"<>=~!&|*/%^@".contains(&byte),
            [] => false,
        };
        let len = 1 + (1..).take_while(goes_on).count();
        self.sign(len)
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_space();
        let is_mysql = self.dialect == Dialect::Mysql;
        match *self.rest {
            [] => None,
            [b'\'', ..] => Some(self.string(false)),
            [b'"', ..] if is_mysql => Some(self.string(false)),
            [b'"' | b'`', ..] => self.quoted_identifier(),
            [b'$', ..] => Some(self.dollar()),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Some(self.number()),
            [b'?', ..] => {
                self.rest = &self.rest[1..];
                Some(Token::Value)
            }
            [b':', b':' | b'=', ..] => Some(self.sign(2)),
            [b'(' | b')' | b'[' | b']' | b',' | b';' | b'.' | b':', ..] => Some(self.sign(1)),
            [b'@', ..] if is_mysql => {
                let (marks, rest) = split_while(self.rest, |byte| byte == b'@');
                let (name, _) = split_while(rest, |byte| byte.is_ascii() && is_in_word(byte));
                let (variable, rest) = self.rest.split_at(marks.len() + name.len());
                self.rest = rest;
                Some(Token::Word(variable))
            }
            [byte, ..] if is_in_word(byte) => self.word(),
            [byte, ..] if byte.is_ascii_graphic() => Some(self.operator()),
            _ => {
                self.has_failed = true;
                None
            }
        }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn after_line(text: &[u8]) -> &[u8] {
    split_once(text, b'\n').map_or(&[], |(_, rest)| rest)
}

fn after_comment(mut text: &[u8], nests: bool) -> &[u8] {
    let mut depth = 1;
    while depth > 0 {
        text = match text {
            [b'*', b'/', rest @ ..] => {
                depth -= 1;
                rest
            }
            [b'/', b'*', rest @ ..] if nests => {
                depth += 1;
                rest
            }
            [_, rest @ ..] => rest,
            [] => break,
        };
    }
    text
}
