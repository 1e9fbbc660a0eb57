//! PostgreSQL's protocol, version 3: the SQL of a simple or an extended query.
//!
//! A message is a letter, a length that counts itself, and a body. Some letters are used in both
//! directions, and then the body tells which is meant.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::reading::{Kind, Message, Reading, is_one_of, push_ascii, split_once, split_while};
use super::sql;
use super::sql_lexer::Dialect;
use super::statements::Statements;

const ENCRYPTION_NAME: &str = "PostgreSQL encryption request";
const STARTUP_NAME: &str = "PostgreSQL startup";
const PASSWORD_NAME: &str = "PostgreSQL password";
pub const HANDSHAKE: [&str; 3] = [ENCRYPTION_NAME, STARTUP_NAME, PASSWORD_NAME];

#[derive(Default)]
pub struct Session {
    statements: Statements,
    /// Each query may replace the statement without a name, so it is trusted for one turn only.
    unnamed: Option<Reading>,
    /// The last message had no `Sync` or `Flush` at its end, so the server waits for more.
    pub is_mid_batch: bool,
}

#[derive(Clone, Copy)]
struct Packet<'a> {
    letter: u8,
    /// Of the whole body.
    len: usize,
    body: &'a [u8],
}

impl Session {
    pub fn note_missed_turns(&mut self) {
        self.unnamed = None;
    }

    pub fn read(&mut self, message: Message<'_>, is_known: bool) -> Option<Reading> {
        self.is_mid_batch = false;
        if let Some(reading) = read_startup(message) {
            return Some(reading);
        }
        // The answer to a request for encryption.
        if is_known && matches!(message.head, b"S" | b"N" | b"G") && !message.is_cut() {
            return Some(Reading::REPLY);
        }
        let mut rest = message.head;
        let first = take_packet(&mut rest)?;
        let packets = std::iter::once(first).chain(std::iter::from_fn(|| take_packet(&mut rest)));
        if is_from_server(first, is_known) {
            return Some(Reading::REPLY);
        }
        if !is_known && !proves_client(first, message.head) {
            return None;
        }
        let mut unnamed = self.unnamed.take();
        let mut best: Option<(Rank, Reading)> = None;
        let (mut parses, mut executes) = (false, message.is_cut());
        for packet in packets {
            parses |= packet.letter == b'P';
            executes |= b"BQ".contains(&packet.letter);
            self.is_mid_batch = b"PBDEC".contains(&packet.letter) && !message.is_cut();
            let Some((rank, reading)) = self.read_packet(packet, &mut unnamed) else { break };
            if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                best = Some((rank, reading));
            }
        }
        let (rank, reading) = best?;
        // Some drivers prepare in a round trip of its own, which would count the query twice.
        let only_prepares = parses && !executes && !self.is_mid_batch && rank != Rank::Chore;
        Some(match reading.name.as_deref().filter(|_| only_prepares) {
            Some(name) => Reading::request(format!("PREPARE {name}")),
            None => reading,
        })
    }

    fn read_packet(
        &mut self,
        packet: Packet<'_>,
        unnamed: &mut Option<Reading>,
    ) -> Option<(Rank, Reading)> {
        let chore = |name, kind| Some((Rank::Chore, Reading::new(name, kind)));
        let statement = match (packet.letter, packet.body) {
            (b'Q', text) => read_sql(text)?,
            (b'P', body) => {
                let (name, text) = split_once(body, 0)?;
                let statement = read_sql(text).unwrap_or(Reading::request(sql::UNSEEN));
                if name.is_empty() {
                    *unnamed = Some(statement.clone());
                    self.unnamed = Some(statement.clone());
                } else {
                    self.statements.insert(id(name), statement.clone());
                }
                statement
            }
            (b'B', body) => {
                let (_portal, rest) = split_once(body, 0)?;
                let (name, _) = split_once(rest, 0)?;
                self.unnamed = None;
                let known =
                    if name.is_empty() { unnamed.clone() } else { self.statements.get(id(name)) };
                known.unwrap_or_else(|| execute(name))
            }
            (b'C', [b'S', name @ .., 0]) => {
                self.statements.remove(id(name));
                return chore("PostgreSQL close", Kind::Request);
            }
            (b'C', [b'P', ..]) => return chore("PostgreSQL close", Kind::Request),
            (b'D', [b'S' | b'P', ..]) => return chore("PostgreSQL describe", Kind::Request),
            (b'E', _) => return chore("PostgreSQL fetch", Kind::Request),
            (b'S' | b'H', _) if packet.len == 0 => return chore("PostgreSQL sync", Kind::Request),
            (b'X', _) if packet.len == 0 => return chore("PostgreSQL terminate", Kind::OneWay),
            (b'p', _) => return chore(PASSWORD_NAME, Kind::Request),
            (b'F', _) => return chore("PostgreSQL function call", Kind::Request),
            // A standby's report of its progress.
            (b'd', [b'r', ..]) if packet.len == 34 => {
                return chore("PostgreSQL standby status", Kind::OneWay);
            }
            _ => return None,
        };
        let name = statement.name.as_deref().unwrap_or_default().as_bytes();
        let opens = is_one_of(split_while(name, |byte| byte != b' ').0, &["BEGIN", "SAVEPOINT"]);
        Some((if opens { Rank::Opening } else { Rank::Statement }, statement))
    }
}

/// Drivers send several messages at once. The first of the highest rank names them.
#[derive(PartialEq, PartialOrd)]
enum Rank {
    Chore,
    Opening,
    Statement,
}

fn id(name: &[u8]) -> u64 {
    FxBuildHasher.hash_one(name)
}

fn read_sql(text: &[u8]) -> Option<Reading> {
    let whole = split_once(text, 0).map(|(text, _)| text);
    sql::read(whole.unwrap_or(text), Dialect::Postgres, whole.is_none())
}

fn execute(statement: &[u8]) -> Reading {
    let mut name = String::from("EXECUTE");
    if !statement.is_empty() && is_identifier(statement) {
        name.push(' ');
        push_ascii(&mut name, statement);
    }
    Reading::request(name)
}

fn is_identifier(name: &[u8]) -> bool {
    name.len() < 80
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:".contains(byte))
}

/// The first message has no letter.
fn read_startup(message: Message<'_>) -> Option<Reading> {
    let [0, 0, high, low, ref rest @ ..] = *message.head else { return None };
    if u64::from(u16::from_be_bytes([high, low])) != message.len {
        return None;
    }
    match rest {
        [0, 3, 0, 0..=2, b'_' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
            Some(Reading::request(STARTUP_NAME))
        }
        [0x04, 0xd2, 0x16, 0x2f | 0x30] => Some(Reading::request(ENCRYPTION_NAME)),
        [0x04, 0xd2, 0x16, 0x2e, ..] => Some(Reading::new("PostgreSQL cancel", Kind::OneWay)),
        _ => None,
    }
}

fn take_packet<'a>(rest: &mut &'a [u8]) -> Option<Packet<'a>> {
    let (&[letter, len @ ..], after) = rest.split_first_chunk::<5>()?;
    // Text has no byte as low as the first of such a length.
    let len = (u32::from_be_bytes(len) as usize).checked_sub(4).filter(|&len| len < 1 << 27)?;
    let (body, after) = after.split_at(len.min(after.len()));
    *rest = after;
    Some(Packet { letter, len, body })
}

fn proves_client(first: Packet<'_>, head: &[u8]) -> bool {
    let ends_with_nul = first.body.len() < first.len || first.body.ends_with(&[0]);
    let has_sql = |text| read_sql(text).is_some() && text.len() > 1;
    match first.letter {
        b'Q' => ends_with_nul && has_sql(first.body),
        b'P' => split_once(first.body, 0).is_some_and(|(_, text)| has_sql(text)),
        b'B' => {
            let mut fields = first.body.splitn(3, |&byte| byte == 0);
            let has_names = fields.by_ref().take(2).all(is_identifier);
            let counts_formats = matches!(fields.next(), Some([0, ..]));
            let next = head.get(5 + first.len);
            let is_followed = next.map_or(head.len() >= 32, |letter| b"DEHS".contains(letter));
            has_names && counts_formats && is_followed && (8..1 << 20).contains(&first.len)
        }
        b'C' | b'D' => matches!(first.body, [b'S' | b'P', name @ .., 0] if is_identifier(name)),
        b'p' => first.body.starts_with(b"SCRAM-SHA-256"),
        b'X' => first.len == 0 && head.len() == 5,
        _ => false,
    }
}

fn is_from_server(packet: Packet<'_>, is_known: bool) -> bool {
    let starts_with_text = |body: &[u8]| body.first().is_some_and(u8::is_ascii_graphic);
    match (packet.letter, packet.body) {
        (b'1' | b'2' | b'3' | b'I' | b'n' | b's', _) => packet.len == 0,
        (b'Z', [b'I' | b'T' | b'E']) => packet.len == 1,
        (b'R', [0, 0, 0, 0..=12, ..]) => packet.len < 1 << 12,
        (b'T', [0, 1..=255, name @ ..]) if starts_with_text(name) => packet.len < 1 << 16,
        (b'E' | b'N', [b'S', rest @ ..]) => {
            let (severity, rest) = split_while(rest, |byte| byte != 0);
            !severity.is_empty() && matches!(rest, [0, b'V' | b'C', b'0'..=b'Z', ..])
        }
        // A tag such as `SELECT 1`. The client's `Close` has `S` or `P` and then a name.
        (b'C', [tag @ .., 0]) => {
            let (verb, rest) = split_while(tag, |byte| byte.is_ascii_uppercase());
            verb.len() >= 2 && matches!(rest, [] | [b' ', ..]) && (verb.len() > 2 || verb == b"DO")
        }
        // A notification: a process id, a channel and a payload.
        (b'A', [0, _, _, _, channel @ .., 0]) => starts_with_text(channel),
        (b'S', [_, ..]) | (b'D', [0..=6, ..]) | (b'H', [_, ..]) => is_known,
        // The log and the keep-alives of replication.
        (b'd', [b'w' | b'k', 0, ..]) => is_known,
        (b'T' | b'A' | b'K' | b't' | b'G' | b'W' | b'V' | b'v', _) => is_known,
        _ => false,
    }
}
