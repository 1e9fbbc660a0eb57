//! Names a request by its first bytes.
//!
//! The bytes are often cut, and a connection may be met in mid-life, so each protocol is read here
//! only as far as a name needs: the parsers of the usual libraries give nothing for half a message.
//! A name is printable ASCII of at most 200 bytes. It holds no literal, password or header,
//! and nothing from bytes that were not understood.

mod dns;
mod fastcgi;
mod http;
mod http2;
mod memcached;
mod messaging;
mod mongodb;
mod mysql;
mod postgres;
mod reading;
mod redis;
mod redis_commands;
mod shape;
mod sql;
mod sql_lexer;
mod statements;
#[cfg(test)]
mod tests;
mod tls;

pub use dns::is_not_found;
pub use http::failure;
use reading::Reading;
pub use reading::{Kind, Message};
pub use redis::is_by_first_key;
pub use sql::ends_transaction;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http,
    Postgres,
    Mysql,
    Redis,
    Memcached,
    MongoDb,
    FastCgi,
    Dns,
    Tls,
    Http2,
    /// A broker's, or WebSocket.
    Messaging,
    #[default]
    Unknown,
}

impl Protocol {
    /// Nothing of its messages can be read.
    pub fn is_opaque(self) -> bool {
        matches!(self, Self::Tls | Self::Http2)
    }

    /// Whether a request is a step in opening a connection.
    pub fn is_handshake(self, name: &str, head: &[u8]) -> bool {
        match self {
            Self::Postgres => postgres::HANDSHAKE.contains(&name),
            Self::Mysql => mysql::HANDSHAKE.contains(&name),
            Self::Redis => ["AUTH", "HELLO"].contains(&name),
            Self::Tls => head.first() == Some(&tls::HANDSHAKE),
            _ => false,
        }
    }

    /// Whether a server that has been silent for long after a part of its reply goes on with that, by
    /// the size of that part and the start of what comes now.
    pub fn may_resume(self, last_len: u64, head: &[u8]) -> bool {
        /// A server that flushes this much may have had its buffer full.
        const BUFFER_BYTES: u64 = 4096;
        const POSTGRES_NOTIFICATION: u8 = b'A';
        match self {
            Self::Postgres => head.first() != Some(&POSTGRES_NOTIFICATION),
            // A resolver asks for both kinds of address in one call.
            Self::Http | Self::FastCgi | Self::Mysql | Self::Dns => true,
            _ => last_len >= BUFFER_BYTES,
        }
    }
}

/// Those with the most to check come first: a MySQL packet can begin like a TLS record.
const ON_STREAMS: [Protocol; 11] = [
    Protocol::Http,
    Protocol::Redis,
    Protocol::Postgres,
    Protocol::MongoDb,
    Protocol::Mysql,
    Protocol::Dns,
    Protocol::FastCgi,
    Protocol::Memcached,
    Protocol::Tls,
    Protocol::Http2,
    Protocol::Messaging,
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub protocol: Protocol,
    /// None for a reply, for TLS and HTTP/2, and for bytes that were not understood.
    pub name: Option<String>,
    pub kind: Kind,
}

/// What is remembered of one connection: its protocol, and its latest prepared statements.
#[derive(Default)]
pub struct Connection {
    protocol: Protocol,
    postgres: postgres::Session,
    mysql: mysql::Session,
}

/// Whether a name is that of a step in a database's protocol, and not of a statement.
pub fn is_chore(name: &str) -> bool {
    ["PostgreSQL ", "MySQL "].iter().any(|protocol| name.starts_with(protocol))
}

impl Connection {
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Whether the last message was only a part of a request, however whole it looked.
    pub fn expects_more(&self) -> bool {
        self.protocol == Protocol::Postgres && self.postgres.is_mid_batch
    }

    /// Takes the turns of both directions, or of one, in their order.
    pub fn name(&mut self, message: Message<'_>) -> Named {
        let reading = if message.is_datagram {
            dns::read_datagram(message.head).inspect(|_| self.protocol = Protocol::Dns)
        } else {
            self.read_stream(message)
        };
        let Reading { name, kind } = reading.unwrap_or(Reading::unnamed(Kind::Request));
        Named { protocol: self.protocol, name, kind }
    }

    /// Says that requests went by unseen, so that the next is not taken for the sequel of the last.
    pub fn note_missed_turns(&mut self) {
        self.postgres.note_missed_turns();
        self.mysql.note_missed_turns();
    }

    fn read_stream(&mut self, message: Message<'_>) -> Option<Reading> {
        let known = self.protocol;
        let reading = self.read_as(known, message);
        // Nothing follows these two, and their payload may look like anything.
        if reading.is_some() || matches!(known, Protocol::Tls | Protocol::Http2) {
            return reading;
        }
        for protocol in ON_STREAMS {
            if protocol != known
                && let Some(reading) = self.read_as(protocol, message)
            {
                self.protocol = protocol;
                return Some(reading);
            }
        }
        None
    }

    /// A message that is too plain to prove its protocol is read only if that is known already.
    fn read_as(&mut self, protocol: Protocol, message: Message<'_>) -> Option<Reading> {
        let is_known = protocol == self.protocol;
        match protocol {
            Protocol::Http => http::read(message, is_known),
            Protocol::Postgres => self.postgres.read(message, is_known),
            Protocol::Mysql => self.mysql.read(message, is_known),
            Protocol::Redis => redis::read(message, is_known),
            Protocol::Memcached => memcached::read(message, is_known),
            Protocol::FastCgi => fastcgi::read(message.head),
            Protocol::Dns => dns::read_stream(message),
            Protocol::Tls => tls::read(message.head),
            Protocol::Http2 => http2::read(message),
            Protocol::MongoDb => mongodb::read(message),
            Protocol::Messaging => messaging::read(message),
            Protocol::Unknown => None,
        }
    }
}
