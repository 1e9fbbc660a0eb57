//! What a database's session waits for, by its stack. To the kernel each such wait is like an idle one.

use super::Patterns;
use super::pattern::is_among;
use crate::stack::Frame;

/// Of PostgreSQL, MySQL and MariaDB. The first that fits counts.
#[rustfmt::skip]
const WAITS: [(Patterns, &str); 6] = [
    (
        &["SyncRepWaitForLSN", "Repl_semi_sync_master::commit_trx*", "ReplSemiSyncMaster::commitTrx*"],
        "a synchronous standby to confirm its commit",
    ),
    (
        &["XactLockTableWait", "lock_wait(*", "lock_wait_suspend_thread*"],
        "a row that another transaction had locked",
    ),
    (&["RequestCheckpoint"], "a checkpoint"),
    (&["MDL_wait::timed_wait*"], "a metadata lock"),
    (&["pg_advisory_*lock*"], "an advisory lock"),
    (&["LockAcquireExtended", "ProcSleep", "LWLockAcquire*"], "a lock of the database's"),
];

/// Whether the session's client is a standby.
pub fn is_replicating(frames: &[Frame]) -> bool {
    frames
        .iter()
        .any(|it| is_among(&it.function, &["exec_replication_command", "mysql_binlog_send*"]))
}

pub fn awaited(frames: &[Frame]) -> Option<&'static str> {
    let has = |functions| frames.iter().any(|it| !it.inlined && is_among(&it.function, functions));
    WAITS.into_iter().find(|(functions, _)| has(functions)).map(|(_, what)| what)
}
