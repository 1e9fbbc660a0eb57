//! Tells a wait for a pool's connection by its stack. Each library makes that of a lock, a queue or a channel.

use super::Patterns;
use super::pattern::is_among;
use crate::stack::Frame;

#[rustfmt::skip]
const FUNCTIONS: Patterns = &[
    // Go
    "database/sql.(*DB).conn", "*redis*/pool.(*ConnPool).waitTurn",
    // Python: SQLAlchemy, urllib3, psycopg and redis-py
    "QueuePool._do_get", "HTTPConnectionPool._get_conn", "ConnectionPool.getconn",
    "BlockingConnectionPool.get_connection",
    // Java: HikariCP, Commons Pool and Apache's HTTP client
    "*.HikariPool.getConnection", "*.GenericObjectPool.borrowObject",
    "*.PoolingHttpClientConnectionManager.leaseConnection",
];

/// These wait at the same place while another goroutine opens a connection for them.
const DIALLING: Patterns = &["net/http.(*Transport).getConn", "*/puddle*.(*Pool*).acquire"];

pub fn is_waiting_for_connection(frames: &[Frame]) -> bool {
    frames.iter().any(|it| is_among(&it.function, FUNCTIONS))
}

pub fn may_await_new_connection(frames: &[Frame]) -> bool {
    frames.iter().any(|it| is_among(&it.function, DIALLING))
}
