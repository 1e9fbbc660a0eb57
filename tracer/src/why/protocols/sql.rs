//! A statement's name: its SQL with `?` for each value, and one `?` for a list of them.

use super::reading::{ELLIPSIS, Kind, MAX_NAME, Reading, is_one_of, push_ascii};
use super::sql_lexer::{Dialect, Lexer, Token};

#[rustfmt::skip]
const VERBS: &[&str] = &[
    "SELECT", "INSERT", "UPDATE", "DELETE", "BEGIN", "COMMIT", "ROLLBACK", "WITH", "SET", "SHOW",
    "ABORT", "ALTER", "ANALYZE", "BASE_BACKUP", "CALL", "CHANGE", "CHECK", "CHECKPOINT", "CHECKSUM",
    "CLOSE", "CLUSTER", "COMMENT", "COPY", "CREATE", "CREATE_REPLICATION_SLOT", "DEALLOCATE",
    "DECLARE", "DESC", "DESCRIBE", "DISCARD", "DO", "DROP", "END", "EXECUTE", "EXPLAIN", "FETCH",
    "FLUSH", "GRANT", "HANDLER", "IDENTIFY_SYSTEM", "IMPORT", "INSTALL", "KILL", "LISTEN", "LOAD",
    "LOCK", "MERGE", "MOVE", "NOTIFY", "OPTIMIZE", "PREPARE", "PURGE", "REASSIGN", "REFRESH",
    "REINDEX", "RELEASE", "RENAME", "REPAIR", "REPLACE", "RESET", "REVOKE", "SAVEPOINT", "START",
    "START_REPLICATION", "STOP", "TABLE", "TRUNCATE", "UNLISTEN", "UNLOCK", "UPSERT", "USE",
    "VACUUM", "VALUES", "XA",
];

/// Drivers number the savepoints, cursors and statements that these name.
const WITH_NUMBERED_NAMES: &[&str] =
    &["SAVEPOINT", "RELEASE", "ROLLBACK", "DEALLOCATE", "DECLARE", "FETCH", "MOVE", "CLOSE"];

/// After these, a minus belongs to the number.
const BEFORE_OPERANDS: &[&str] =
    &["SELECT", "WHERE", "AND", "OR", "BETWEEN", "WHEN", "THEN", "ELSE", "LIMIT", "OFFSET", "TO"];

/// The name of a statement of which nothing but comments was seen.
pub const UNSEEN: &str = "SQL";

pub fn ends_transaction(name: &str) -> bool {
    ["COMMIT", "ROLLBACK", "END"]
        .iter()
        .any(|it| name.trim_end_matches(';').eq_ignore_ascii_case(it))
}

/// None unless `text` begins as SQL does.
pub fn read(text: &[u8], dialect: Dialect, is_cut: bool) -> Option<Reading> {
    let lexer = Lexer::new(text, dialect, is_cut);
    let mut ahead = lexer.clone();
    let verb = match ahead.find(|token| !matches!(token, Token::Sign(b"(" | b";"))) {
        Some(Token::Word(verb)) if is_one_of(verb, VERBS) => verb,
        None if !ahead.has_failed => return Some(Reading::request(UNSEEN)),
        _ => return None,
    };
    let waits = is_one_of(verb, &["LISTEN", "START_REPLICATION"]);
    let writer = Writer {
        lexer,
        name: String::with_capacity(text.len().min(MAX_NAME)),
        previous: Token::Sign(b"("),
        depth: 0,
        from: None,
        condition: None,
        is_setting: is_one_of(verb, &["SET"]),
        hides_digits: is_one_of(verb, WITH_NUMBERED_NAMES),
    };
    Some(Reading::new(writer.write(is_cut), if waits { Kind::Waits } else { Kind::Request }))
}

struct Writer<'a> {
    lexer: Lexer<'a>,
    name: String,
    previous: Token<'a>,
    depth: usize,
    /// Where in the name the outermost `FROM` and `WHERE` are.
    from: Option<usize>,
    condition: Option<usize>,
    /// The value of a setting needs no quotes.
    is_setting: bool,
    hides_digits: bool,
}

impl<'a> Writer<'a> {
    fn write(mut self, is_cut: bool) -> String {
        let mut ends_in_value = false;
        while let Some(token) = self.lexer.next() {
            ends_in_value = self.take(token);
        }
        self.name.truncate(self.name.trim_end_matches(';').len());
        // The length of a value must not change the name.
        if is_cut && !ends_in_value || self.lexer.has_failed {
            self.name.push(' ');
            self.name.push_str(ELLIPSIS);
        }
        self.shorten();
        self.name
    }

    /// Returns whether it was a value, or a list of them.
    fn take(&mut self, token: Token<'a>) -> bool {
        match token {
            Token::Sign(b"(") if self.is_after(&["VALUES", "VALUE"]) => self.fold_rows(),
            Token::Sign(b"(") if self.is_after(&["IN"]) && !self.is_before_query() => {
                self.fold(b"(", b")");
            }
            Token::Sign(b"[") if self.is_after(&["ARRAY"]) => self.fold(b"[", b"]"),
            Token::Sign(b"-" | b"+") if self.is_sign_of_number() => {}
            Token::Word(word) if !self.is_value(word) => {
                self.push(token);
                return false;
            }
            Token::Sign(_) => {
                self.push(token);
                return false;
            }
            // Adjacent strings are one.
            _ if self.previous == Token::Value => {}
            _ => self.push(Token::Value),
        }
        true
    }

    fn is_after(&self, words: &[&str]) -> bool {
        matches!(self.previous, Token::Word(word) if is_one_of(word, words))
    }

    fn is_before_query(&self) -> bool {
        let next = self.lexer.clone().find(|token| *token != Token::Sign(b"("));
        matches!(next, Some(Token::Word(word)) if is_one_of(word, &["SELECT", "WITH"]))
    }

    fn is_sign_of_number(&self) -> bool {
        let is_unary = match self.previous {
            Token::Sign(sign) => !matches!(sign, b")" | b"]"),
            _ => self.is_after(BEFORE_OPERANDS),
        };
        is_unary && self.lexer.clone().next() == Some(Token::Value)
    }

    fn is_value(&self, word: &[u8]) -> bool {
        let is_assigned = self.previous == Token::Sign(b"=") || self.is_after(&["TO"]);
        is_one_of(word, &["TRUE", "FALSE", "NULL"]) && !self.is_after(&["IS", "NOT"])
            || self.is_setting && is_assigned
            || self.is_after(&["PASSWORD"]) && word.starts_with(b"\"")
    }

    fn fold(&mut self, open: &'a [u8], close: &'a [u8]) {
        self.push(Token::Sign(open));
        self.push(Token::Value);
        self.push(Token::Sign(close));
        self.skip_group();
    }

    fn fold_rows(&mut self) {
        self.fold(b"(", b")");
        loop {
            let mut ahead = self.lexer.clone();
            if ahead.next() != Some(Token::Sign(b","))
                || ahead.next().is_some_and(|token| token != Token::Sign(b"("))
            {
                return;
            }
            self.lexer = ahead;
            self.skip_group();
        }
    }

    /// Passes the bracket that closes the one just read.
    fn skip_group(&mut self) {
        let mut depth = 1;
        while depth > 0 {
            match self.lexer.next() {
                Some(Token::Sign(b"(" | b"[")) => depth += 1,
                Some(Token::Sign(b")" | b"]")) => depth -= 1,
                Some(_) => {}
                None => return,
            }
        }
    }

    fn push(&mut self, token: Token<'a>) {
        let has_space = match (self.previous, token) {
            (Token::Sign(b"(" | b"[" | b"." | b"::"), _) => false,
            (_, Token::Sign(b")" | b"[" | b"]" | b"." | b"::" | b"," | b";")) => false,
            (Token::Word(_), Token::Sign(b"(")) => self.lexer.is_after_space,
            _ => true,
        };
        if has_space {
            self.name.push(' ');
        }
        match token {
            Token::Value => self.name.push('?'),
            Token::Word(word) => self.push_word(word),
            Token::Sign(sign) => {
                match sign {
                    b"(" => self.depth += 1,
                    b")" => self.depth = self.depth.saturating_sub(1),
                    _ => {}
                }
                push_ascii(&mut self.name, sign);
            }
        }
        self.previous = token;
    }

    fn push_word(&mut self, word: &[u8]) {
        if self.depth == 0 && self.condition.is_none() {
            if is_one_of(word, &["FROM"]) {
                self.from.get_or_insert(self.name.len());
            } else if is_one_of(word, &["WHERE"]) {
                self.condition = Some(self.name.len());
            }
        }
        match word.iter().position(u8::is_ascii_digit).filter(|_| self.hides_digits) {
            Some(digit) => {
                push_ascii(&mut self.name, &word[..digit]);
                self.name.push('?');
                if let quote @ (b'"' | b'`') = word[0] {
                    self.name.push(char::from(quote));
                }
            }
            None => push_ascii(&mut self.name, word),
        }
    }

    /// An ORM lists every column. The tables and the condition say more, so they stay.
    fn shorten(&mut self) {
        let gap = format_args!(" {ELLIPSIS} ");
        let verb = self.name.find(' ').unwrap_or(0);
        if self.name.len() > MAX_NAME
            && let Some(from) = self.from.filter(|&from| from > verb + 16)
            && is_one_of(&self.name.as_bytes()[..verb], &["SELECT"])
        {
            let rest_of_condition = self.condition.map(|at| self.name.len() - at);
            self.name.replace_range(verb..from, &gap.to_string());
            self.condition = rest_of_condition.map(|len| self.name.len() - len);
        }
        if self.name.len() > MAX_NAME
            && let Some(condition) = self.condition
        {
            let room = MAX_NAME.saturating_sub(self.name.len() - condition + ELLIPSIS.len() + 2);
            let kept = room.max(MAX_NAME / 3);
            if kept < condition {
                let end = self.name[..kept].rfind(' ').unwrap_or(kept);
                self.name.replace_range(end..condition, &gap.to_string());
            }
        }
    }
}
