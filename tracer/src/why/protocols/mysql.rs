//! The protocol of MySQL and MariaDB: the SQL of a query or of a prepared statement.
//!
//! A packet is a length of three bytes, a sequence number, and a body. Each command begins at 0.

use super::reading::{Kind, Message, Reading};
use super::sql;
use super::sql_lexer::Dialect;
use super::statements::Statements;

const LOGIN_NAME: &str = "MySQL login";
const PASSWORD_NAME: &str = "MySQL password";
pub const HANDSHAKE: [&str; 2] = [LOGIN_NAME, PASSWORD_NAME];

const COM_QUIT: u8 = 0x01;
const COM_INIT_DB: u8 = 0x02;
const COM_QUERY: u8 = 0x03;
const COM_FIELD_LIST: u8 = 0x04;
const COM_STATISTICS: u8 = 0x09;
const COM_PING: u8 = 0x0e;
const COM_CHANGE_USER: u8 = 0x11;
const COM_BINLOG_DUMP: u8 = 0x12;
const COM_STMT_PREPARE: u8 = 0x16;
const COM_STMT_EXECUTE: u8 = 0x17;
const COM_STMT_SEND_LONG_DATA: u8 = 0x18;
const COM_STMT_CLOSE: u8 = 0x19;
const COM_STMT_RESET: u8 = 0x1a;
const COM_SET_OPTION: u8 = 0x1b;
const COM_STMT_FETCH: u8 = 0x1c;
const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
const COM_RESET_CONNECTION: u8 = 0x1f;
const COM_STMT_BULK_EXECUTE: u8 = 0xfa;

/// MariaDB's id for the statement that was prepared last.
const LATEST: u32 = u32::MAX;

#[derive(Default)]
pub struct Session {
    statements: Statements,
    unnumbered: Unnumbered,
    highest_id: u32,
    is_logging_in: bool,
}

/// Statements whose ids are not known: the server gives them in replies, which may not be seen.
#[derive(Default)]
enum Unnumbered {
    #[default]
    None,
    One(Reading),
    Several,
}

#[derive(Clone, Copy)]
struct Packet<'a> {
    sequence: u8,
    /// Of the whole body.
    len: usize,
    body: &'a [u8],
}

impl Session {
    pub fn note_missed_turns(&mut self) {
        self.unnumbered = Unnumbered::None;
    }

    pub fn read(&mut self, message: Message<'_>, is_known: bool) -> Option<Reading> {
        let mut rest = message.head;
        let first = take_packet(&mut rest)?;
        let is_alone = first.len as u64 + 4 == message.len;
        if is_alone && is_greeting(first) {
            return Some(Reading::REPLY);
        }
        if is_alone && is_login(first) {
            self.is_logging_in = true;
            return Some(Reading::request(LOGIN_NAME));
        }
        if first.sequence > 0 {
            return self.read_sequel(first, rest, is_alone, is_known);
        }
        if !is_known && !proves_client(first, is_alone) {
            return None;
        }
        let mut reading = self.read_command(first)?;
        while reading.kind == Kind::OneWay
            && let Some(next) = take_packet(&mut rest).filter(|next| next.sequence == 0)
            && let Some(next) = self.read_command(next)
        {
            reading = next;
        }
        Some(reading)
    }

    fn read_sequel(
        &mut self,
        packet: Packet<'_>,
        rest: &[u8],
        is_alone: bool,
        is_known: bool,
    ) -> Option<Reading> {
        if self.is_logging_in && packet.sequence % 2 == 1 {
            return Some(Reading::request(PASSWORD_NAME));
        }
        if let (1, 12, &[0, a, b, c, d, ..]) = (packet.sequence, packet.len, packet.body)
            && let Unnumbered::One(statement) = std::mem::take(&mut self.unnumbered)
        {
            self.remember(u32::from_le_bytes([a, b, c, d]), statement);
        }
        let is_reply = match packet.body {
            _ if is_known && (packet.sequence == 1 || self.is_logging_in) => true,
            // An event of the binary log.
            [0, ..] if is_known => true,
            [0, ..] => is_alone && packet.sequence <= 2 && packet.len == 7,
            [0xff, _, _, b'#', ..] => is_alone,
            _ => packet.sequence == 1 && matches!(rest, [_, _, 0, 2, 3, b'd', b'e', b'f', ..]),
        };
        is_reply.then_some(Reading::REPLY)
    }

    fn read_command(&mut self, packet: Packet<'_>) -> Option<Reading> {
        let (&command, body) = packet.body.split_first()?;
        let id = body.first_chunk().copied().map(u32::from_le_bytes);
        self.is_logging_in = command == COM_CHANGE_USER;
        let (name, kind) = match command {
            COM_QUERY => return read_sql(packet),
            COM_STMT_PREPARE => return Some(self.prepare(packet)),
            COM_STMT_EXECUTE | COM_STMT_BULK_EXECUTE | COM_STMT_FETCH => {
                return Some(self.execute(id?));
            }
            COM_STMT_CLOSE => {
                self.statements.remove(id?.into());
                ("MySQL close statement", Kind::OneWay)
            }
            COM_QUIT => ("MySQL quit", Kind::OneWay),
            COM_STMT_SEND_LONG_DATA => ("MySQL long data", Kind::OneWay),
            COM_BINLOG_DUMP | COM_BINLOG_DUMP_GTID => ("MySQL binlog dump", Kind::Waits),
            COM_INIT_DB => ("USE ?", Kind::Request),
            COM_FIELD_LIST => ("MySQL field list", Kind::Request),
            COM_STATISTICS => ("MySQL statistics", Kind::Request),
            COM_PING => ("MySQL ping", Kind::Request),
            COM_STMT_RESET => ("MySQL reset statement", Kind::Request),
            COM_SET_OPTION => ("MySQL set option", Kind::Request),
            COM_CHANGE_USER | COM_RESET_CONNECTION => {
                self.statements = Statements::default();
                self.unnumbered = Unnumbered::None;
                ("MySQL reset connection", Kind::Request)
            }
            _ => return None,
        };
        Some(Reading::new(name, kind))
    }

    fn prepare(&mut self, packet: Packet<'_>) -> Reading {
        let statement = read_sql(packet).unwrap_or(Reading::request(sql::UNSEEN));
        let name = format!("PREPARE {}", statement.name.as_deref().unwrap_or_default());
        self.unnumbered = match self.unnumbered {
            Unnumbered::None => Unnumbered::One(statement),
            _ => Unnumbered::Several,
        };
        Reading::request(name)
    }

    /// Ids count up, so a new one right after a single `PREPARE` is that statement's.
    fn execute(&mut self, id: u32) -> Reading {
        if let Unnumbered::One(statement) = std::mem::take(&mut self.unnumbered) {
            if id == LATEST {
                return statement;
            }
            if id > self.highest_id {
                self.remember(id, statement);
            }
        }
        if id != LATEST {
            self.highest_id = self.highest_id.max(id);
        }
        self.statements.get(id.into()).unwrap_or(Reading::request("EXECUTE ?"))
    }

    fn remember(&mut self, id: u32, statement: Reading) {
        self.highest_id = self.highest_id.max(id);
        self.statements.insert(id.into(), statement);
    }
}

fn take_packet<'a>(rest: &mut &'a [u8]) -> Option<Packet<'a>> {
    let (&[low, middle, high, sequence], after) = rest.split_first_chunk()?;
    let len = u32::from_le_bytes([low, middle, high, 0]) as usize;
    let (body, after) = after.split_at(len.min(after.len()));
    *rest = after;
    Some(Packet { sequence, len, body })
}

/// The protocol's version, and the server's.
fn is_greeting(packet: Packet<'_>) -> bool {
    let has_version = matches!(packet.body, [10, b'1'..=b'9', b'.' | b'0'..=b'9', ..]);
    packet.sequence == 0 && packet.len > 32 && has_version
}

/// Capabilities that include the protocol of 4.1, a size, a character set and a filler.
fn is_login(packet: Packet<'_>) -> bool {
    packet.sequence == 1
        && packet.len >= 32
        && packet.body.get(9..28).is_some_and(|filler| filler == [0; 19])
        && packet.body[1] & 0x02 != 0
}

fn proves_client(packet: Packet<'_>, is_alone: bool) -> bool {
    match packet.body {
        [COM_QUERY | COM_STMT_PREPARE, text @ ..] => read_sql(packet).is_some_and(|reading| {
            reading.name.as_deref() != Some(sql::UNSEEN) || is_alone && text.len() > 4
        }),
        // An id, flags, and a count of iterations that is always 1.
        [COM_STMT_EXECUTE, _, _, _, _, 0..16, 1, 0, 0, 0, ..] => is_alone,
        [COM_STMT_CLOSE, _, _, _, _] => packet.len == 5,
        [COM_PING | COM_QUIT] => is_alone,
        _ => false,
    }
}

fn read_sql(packet: Packet<'_>) -> Option<Reading> {
    let is_cut = packet.body.len() < packet.len;
    match packet.body {
        // A number of attributes, and of their sets. SQL has no byte 1.
        [COM_QUERY, count @ 0..=250, 1, rest @ ..] => {
            match after_attributes(usize::from(*count), rest) {
                Some(text) => sql::read(text, Dialect::Mysql, is_cut),
                None => is_cut.then(|| Reading::request(sql::UNSEEN)),
            }
        }
        body => sql::read(body.get(1..)?, Dialect::Mysql, is_cut),
    }
}

/// Passes a bitmap of nulls, a flag, the type and name of each attribute, and their values.
fn after_attributes(count: usize, mut rest: &[u8]) -> Option<&[u8]> {
    if count == 0 {
        return Some(rest);
    }
    let nulls = rest.split_off(..count.div_ceil(8) + 1)?;
    let mut types = Vec::new();
    for index in 0..count {
        let field_type = rest.split_off(..2)?[0];
        skip_string(&mut rest)?;
        if nulls[index / 8] & 1 << (index % 8) == 0 {
            types.push(field_type);
        }
    }
    for field_type in types {
        // Numbers have a fixed width. All else, dates too, begins with its length.
        match field_type {
            1 => rest = rest.get(1..)?,
            2 | 13 => rest = rest.get(2..)?,
            3 | 4 | 9 => rest = rest.get(4..)?,
            5 | 8 => rest = rest.get(8..)?,
            _ => skip_string(&mut rest)?,
        }
    }
    Some(rest)
}

fn skip_string(rest: &mut &[u8]) -> Option<()> {
    *rest = match **rest {
        [len @ 0..=250, ref after @ ..] => after.get(usize::from(len)..)?,
        [0xfc, low, high, ref after @ ..] => after.get(u16::from_le_bytes([low, high]).into()..)?,
        _ => return None,
    };
    Some(())
}
