//! What a call does with its thread's time: the little that `--why` needs to know of it.

use super::lookup;
use crate::syscall::capture::Abi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// From here to `Locks`, the first argument is the descriptor.
    Receives,
    Sends(Data),
    Accepts,
    Connects,
    Closes,
    /// `flock` and `fcntl`.
    Locks,
    /// These three wait for one of several descriptors.
    Polls,
    Selects,
    Epolls,
    /// It waits for the completion of I/O that was submitted before.
    Reaps,
    Sleeps,
    Futex,
    /// It waits on a System V semaphore, or for a message of a queue.
    Semaphore,
    Dequeues,
    AwaitsChild,
    AwaitsSignal,
    /// It goes on with a sleep or a wait that a signal interrupted.
    Restarts,
    /// It makes a name, which may serve as a lock.
    Creates,
    Other,
}

/// Where the second argument of a call that sends leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    Buffer,
    Iovecs,
    Message,
}

pub fn call_kind(abi: Abi, number: u32) -> CallKind {
    let name = lookup(abi, number).filter(|_| abi != Abi::Arm).map_or("", |row| row.name);
    match name.strip_suffix("_time64").unwrap_or(name) {
        // Its arguments are in memory.
        "select" if abi == Abi::I386 => CallKind::Other,
        "read" | "readv" | "recv" | "recvfrom" | "recvmsg" | "recvmmsg" => CallKind::Receives,
        "write" | "send" | "sendto" => CallKind::Sends(Data::Buffer),
        "writev" => CallKind::Sends(Data::Iovecs),
        "sendmsg" | "sendmmsg" => CallKind::Sends(Data::Message),
        "accept" | "accept4" => CallKind::Accepts,
        "connect" => CallKind::Connects,
        "close" => CallKind::Closes,
        "flock" | "fcntl" | "fcntl64" => CallKind::Locks,
        "poll" | "ppoll" => CallKind::Polls,
        "select" | "_newselect" | "pselect6" => CallKind::Selects,
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => CallKind::Epolls,
        "io_uring_enter" | "io_getevents" | "io_pgetevents" => CallKind::Reaps,
        "nanosleep" | "clock_nanosleep" | "sched_yield" => CallKind::Sleeps,
        "futex" | "futex_wait" | "futex_waitv" => CallKind::Futex,
        "semop" | "semtimedop" => CallKind::Semaphore,
        "msgrcv" | "mq_timedreceive" => CallKind::Dequeues,
        "wait4" | "waitid" | "waitpid" => CallKind::AwaitsChild,
        "pause" | "sigsuspend" | "rt_sigsuspend" | "rt_sigtimedwait" => CallKind::AwaitsSignal,
        "restart_syscall" => CallKind::Restarts,
        "open" | "openat" | "mkdir" | "mkdirat" | "link" | "linkat" | "symlink" | "symlinkat" => {
            CallKind::Creates
        }
        _ => CallKind::Other,
    }
}

/// The address of the word that a call waits on. `futex_waitv` has an array of them in its place.
pub fn futex_word(abi: Abi, number: u32, args: &[u64; 6]) -> Option<u64> {
    let has_one =
        call_kind(abi, number) == CallKind::Futex && lookup(abi, number)?.name != "futex_waitv";
    has_one.then_some(args[0])
}
