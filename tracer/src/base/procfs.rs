//! Reads what `/proc` says of a process, by its id in the tracer's pid namespace.

use std::io::Read;
use std::sync::LazyLock;

use crate::base::ids::{Pid, Tid};

const MAX_THREADS_TRIED: usize = 8;

/// Whether `/proc` was mounted for the tracer's pid namespace. If not, its ids are other processes'.
pub fn is_own() -> bool {
    static IS_OWN: LazyLock<bool> = LazyLock::new(|| {
        let status = std::fs::read("/proc/self/status").unwrap_or_default();
        // There is an id for each namespace from that of `/proc` down to the tracer's.
        !status.is_empty() && numbers(&status, "NSpid:").count() <= 1
    });
    *IS_OWN
}

pub const NOT_OWN: &str = "/proc is not that of the tracer's pid namespace: mount one, as \
                           `unshare --mount-proc` and `nsenter --mount` do";

/// A file in a process's directory. A process can end at any moment, and its files are then empty.
pub fn read(pid: Pid, name: &str) -> Vec<u8> {
    is_own()
        .then(|| std::fs::read(format!("/proc/{pid}/{name}")).ok())
        .flatten()
        .unwrap_or_default()
}

pub fn read_start(pid: Pid, name: &str, bytes: u64) -> Vec<u8> {
    let mut start = Vec::new();
    if is_own()
        && let Ok(file) = std::fs::File::open(format!("/proc/{pid}/{name}"))
    {
        _ = file.take(bytes).read_to_end(&mut start);
    }
    start
}

/// The process that a thread belongs to.
pub fn process_of(tid: Tid) -> Option<Pid> {
    numbers(&read(Pid(tid.0), "status"), "Tgid:").next().map(Pid)
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    numbers(&read(pid, "status"), "PPid:").next().map(Pid)
}

/// Whether a process has a thread left that is not a zombie.
pub fn is_alive(pid: Pid) -> bool {
    let status = read(pid, "status");
    let is_zombie = memchr::memmem::find(&status, b"\nState:\tZ").is_some();
    numbers(&status, "Threads:").next() > Some(is_zombie.into())
}

/// Whether a signal or a debugger has stopped a process's first thread.
pub fn is_stopped(pid: Pid) -> bool {
    let status = read(pid, "status");
    [b"\nState:\tT", b"\nState:\tt"].iter().any(|it| memchr::memmem::find(&status, *it).is_some())
}

/// Those that one thread has created.
pub fn children(pid: Pid, tid: Tid) -> Vec<Pid> {
    numbers(&read(pid, &format!("task/{tid}/children")), "").map(Pid).collect()
}

/// Whether a process's first thread has begun to exit, or is gone.
pub fn is_exiting(pid: Pid) -> bool {
    const FLAGS_FIELD: usize = 6;
    const PF_EXITING: u64 = 4;
    stat_field(pid, FLAGS_FIELD).is_none_or(|flags| flags & PF_EXITING != 0)
}

/// A thread through which a process's memory and files can be reached. Its first may have ended.
pub fn live_thread(pid: Pid) -> Tid {
    let has_memory = |id: &u32| std::fs::read_link(format!("/proc/{pid}/task/{id}/exe")).is_ok();
    let others = std::iter::once_with(|| std::fs::read_dir(format!("/proc/{pid}/task")));
    let others = others.flatten().flatten().flatten().take(MAX_THREADS_TRIED);
    let others = others.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Tid(std::iter::once(pid.0).chain(others).find(has_memory).unwrap_or(pid.0))
}

/// A number in a process's `stat`, counted from after the name.
pub fn stat_field(pid: Pid, index: usize) -> Option<u64> {
    let stat = read(pid, "stat");
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(index)?.parse().ok()
}

/// The numbers on a line of a `status` file.
pub fn numbers<'a>(status: &'a [u8], key: &str) -> impl Iterator<Item = u32> + use<'a> {
    let line = status.split(|&byte| byte == b'\n').find_map(|it| it.strip_prefix(key.as_bytes()));
    let words = str::from_utf8(line.unwrap_or_default()).unwrap_or_default().split_whitespace();
    words.map_while(|word| word.parse().ok())
}
