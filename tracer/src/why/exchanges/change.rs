//! What the sockets tell the graph.

use std::sync::Arc;

use super::request::{ConnectionId, Direction, Passage, Request, Route};
use crate::base::ids::{Pid, Time};
use crate::trace::Thread;

/// What a turn did to a request.
pub enum Change {
    /// A thread has read a request.
    Began {
        thread: Thread,
        time: Time,
        id: u64,
        socket: u32,
        name: Arc<str>,
    },
    /// A thread has sent the first request of a connection.
    Connected(Pid, ConnectionId),
    /// The reply has begun, or has gone on.
    Answered(Arc<Request>),
    /// A thread has answered a request that it read before it was traced.
    Replied(ConnectionId, Thread, Time),
    Spoke(Passage),
    /// A thread has written at this end of a connection, for the first time or after a long silence.
    BrokeSilence((ConnectionId, Direction), Thread, Time),
    /// A thread has long done nothing but read at this end of a connection.
    ReadOn((ConnectionId, Direction), Thread),
    /// A client has read a message that answers no request.
    Heard(Thread, Time, Arc<Route>),
    /// A server has written a message that answers nothing, or a request to wait.
    Relayed(ConnectionId, Thread, Time),
    /// A query of DNS has been sent.
    Queried(Arc<Request>),
    /// The connection has turned out to carry no requests, but for those that have a name.
    Subscribed(ConnectionId),
    /// The request is as it will stay.
    Ended(Arc<Request>),
}
