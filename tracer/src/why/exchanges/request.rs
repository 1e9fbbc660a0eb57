//! A request, as one end of its socket saw it.

use std::net::SocketAddr;
use std::sync::Arc;

use super::trace_parent::TraceParent;
use crate::base::human::printable;
use crate::base::ids::Time;
use crate::syscall::capture::Endpoints;
use crate::trace::{Thread, Turn};
use crate::why::interval::Interval;
use crate::why::protocols::Protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    Served,
    Sent,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: u64,
    pub direction: Direction,
    /// Safe to show: it has no literal, password or header.
    pub name: Arc<str>,
    /// The name says what was asked, and not only where.
    pub is_named: bool,
    pub protocol: Protocol,
    pub route: Arc<Route>,
    /// From the arrival or the sending of its first byte to the last byte of its reply so far.
    pub span: Interval,
    /// Who read or sent it, and when.
    pub opened_by: Thread,
    pub opened: Time,
    /// For one that was sent: when its sender went on with it after its last long pause, or else `opened`.
    pub resumed: Time,
    /// It is a step in opening the connection, such as a login.
    pub is_handshake: bool,
    /// It was sent as soon as its connection was free, after that had long been in use.
    pub next_after: Option<LongUse>,
    /// The command that had asked to wait on the same connection, and had no answer yet.
    pub behind: Option<Arc<str>>,
    /// Who wrote or read the reply. None if it never got one.
    pub answered_by: Option<Thread>,
    /// It had no reply yet when the trace ended.
    pub is_cut: bool,
    /// For one that was sent: when the last of its reply was there to be read.
    pub arrived: Time,
    /// For one that was sent over TCP, once its reply has begun.
    pub transit: Option<Transit>,
    pub query: Query,
    /// For one that was sent: the status of HTTP with which it failed.
    pub failure: Option<u16>,
    /// If that is asked for.
    pub trace_parent: Option<Arc<TraceParent>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongUse {
    /// The connection has hardly rested since this time.
    LikeRequests(Time),
    /// Its client paused in it. Other requests may have had the connection since, with no pause between them.
    Transaction,
}

#[derive(Clone, Copy, Debug)]
pub struct Transit {
    /// The connection's round trip, as it was last known.
    pub least_rtt_us: u32,
    pub smoothed_rtt_us: u32,
    /// From the last write of the request to the first byte of the reply.
    pub turnaround_ns: u64,
    pub request_bytes: u32,
}

/// What became of a query of DNS.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query {
    /// How often it was sent again, and when last.
    pub resent: Option<(u32, Time)>,
    pub is_not_found: bool,
}

/// A message of a client's connection on which replies cannot be paired with their requests.
#[derive(Clone, Debug)]
pub struct Passage {
    pub thread: Thread,
    pub time: Time,
    pub is_sent: bool,
    pub protocol: Protocol,
    pub is_pipelined: bool,
    pub behind: Option<Arc<str>>,
    pub route: Arc<Route>,
}

/// The two ends of a socket.
#[derive(Debug, Default)]
pub struct Route {
    /// The inode of this end.
    pub socket: u32,
    pub remote: Option<SocketAddr>,
    /// The address or path that the server listens on.
    pub server: Option<String>,
    pub connection: Option<ConnectionId>,
}

/// The same at both ends of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConnectionId {
    /// The client's port and the server's address. A client of UDP may be bound to no address.
    Internet { client_port: u16, server_port: u16, client: Option<std::net::IpAddr> },
    /// The inode of the client's end.
    Unix(u64),
}

impl ConnectionId {
    pub fn between(client: SocketAddr, server: SocketAddr, is_datagram: bool) -> Self {
        let (client_port, server_port) = (client.port(), server.port());
        let client = (!is_datagram).then(|| client.ip().to_canonical());
        Self::Internet { client_port, server_port, client }
    }
}

impl Direction {
    pub fn opposite(self) -> Self {
        match self {
            Self::Served => Self::Sent,
            Self::Sent => Self::Served,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Served => "served",
            Self::Sent => "sent",
        }
    }
}

impl Route {
    /// For a request whose own name is not known.
    pub fn name(&self, direction: Direction, protocol: Protocol, is_pipelined: bool) -> String {
        let what = match protocol {
            _ if is_pipelined => "pipelined requests",
            Protocol::Tls => "TLS",
            Protocol::Http2 => "HTTP/2",
            _ => "request",
        };
        match (direction, &self.server) {
            (Direction::Sent, Some(server)) => format!("{what} to {server}"),
            (Direction::Served, Some(server)) => format!("{what} on {server}"),
            (_, None) => format!("{what} on a socket pair"),
        }
    }
}

impl Request {
    /// The id of one that stands for two messages, which are not known to be a request and its reply.
    pub const UNPAIRED: u64 = 0;

    pub fn between(sent: &Passage, received: &Passage) -> Self {
        Self {
            id: Self::UNPAIRED,
            direction: Direction::Sent,
            name: sent.route.name(Direction::Sent, sent.protocol, received.is_pipelined).into(),
            is_named: false,
            protocol: sent.protocol,
            route: sent.route.clone(),
            span: Interval::new(sent.time, received.time),
            opened_by: sent.thread,
            opened: sent.time,
            resumed: sent.time,
            is_handshake: false,
            next_after: None,
            behind: sent.behind.clone(),
            answered_by: Some(received.thread),
            is_cut: false,
            arrived: received.time,
            transit: None,
            query: Query::default(),
            failure: None,
            trace_parent: None,
        }
    }

    pub fn duration(&self) -> u64 {
        self.span.nanoseconds()
    }

    /// Where the other end is: for a request that was served, the client.
    pub fn peer(&self) -> Option<String> {
        match self.direction {
            Direction::Sent => self.route.server.clone(),
            Direction::Served => self.route.remote.map(|address| address.to_string()),
        }
    }

    /// Whether the two ask the same of the same server.
    pub fn is_like(&self, other: &Self) -> bool {
        self.name == other.name && self.route.server == other.route.server
    }
}

/// What a turn says of its socket, in a form that outlasts it.
#[derive(Clone, Debug, Default)]
pub struct Ends {
    local: Option<SocketAddr>,
    remote: Option<SocketAddr>,
    is_datagram: bool,
    path: Option<String>,
    peer_inode: Option<u64>,
}

impl Ends {
    pub fn update(&mut self, turn: &Turn<'_>) {
        let plain =
            |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        self.is_datagram = turn.is_datagram;
        let mut path = turn.peer_path;
        match turn.endpoints {
            Some(Endpoints::Internet { local, remote }) => {
                self.local = local.map(plain);
                self.remote = remote.map(plain);
            }
            Some(Endpoints::Unix { name, peer_inode }) => {
                self.peer_inode = peer_inode;
                path = path.or(Some(name));
            }
            _ => {}
        }
        self.remote = turn.address.map(plain).or(self.remote);
        self.path = match path {
            None => self.path.take(),
            Some([]) => None,
            Some([0, name @ ..]) => Some(format!("@{}", printable(name))),
            Some(name) => Some(printable(name)),
        };
    }

    pub fn route(&self, socket: u32, direction: Direction) -> Route {
        let (client, server, client_inode) = match direction {
            Direction::Sent => (self.local, self.remote, Some(socket.into())),
            Direction::Served => (self.remote, self.local, self.peer_inode),
        };
        let connection = match client.zip(server) {
            Some((client, server)) => Some(ConnectionId::between(client, server, self.is_datagram)),
            None => client_inode.map(ConnectionId::Unix),
        };
        let server = server.map(|address| address.to_string()).or_else(|| self.path.clone());
        Route { socket, remote: self.remote, server, connection }
    }
}
