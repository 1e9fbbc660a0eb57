//! What a call does with its thread's time: the little that `--why` needs to know of it.

use super::lookup;
use crate::capture::Abi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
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

pub fn conduct(abi: Abi, number: u32) -> Conduct {
    let name = lookup(abi, number).filter(|_| abi != Abi::Arm).map_or("", |row| row.name);
    match name.strip_suffix("_time64").unwrap_or(name) {
        // Its arguments are in memory.
        "select" if abi == Abi::I386 => Conduct::Other,
        "read" | "readv" | "recv" | "recvfrom" | "recvmsg" | "recvmmsg" => Conduct::Receives,
        "write" | "send" | "sendto" => Conduct::Sends(Data::Buffer),
        "writev" => Conduct::Sends(Data::Iovecs),
        "sendmsg" | "sendmmsg" => Conduct::Sends(Data::Message),
        "accept" | "accept4" => Conduct::Accepts,
        "connect" => Conduct::Connects,
        "close" => Conduct::Closes,
        "flock" | "fcntl" | "fcntl64" => Conduct::Locks,
        "poll" | "ppoll" => Conduct::Polls,
        "select" | "_newselect" | "pselect6" => Conduct::Selects,
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => Conduct::Epolls,
        "io_uring_enter" | "io_getevents" | "io_pgetevents" => Conduct::Reaps,
        "nanosleep" | "clock_nanosleep" | "sched_yield" => Conduct::Sleeps,
        "futex" | "futex_wait" | "futex_waitv" => Conduct::Futex,
        "semop" | "semtimedop" => Conduct::Semaphore,
        "msgrcv" | "mq_timedreceive" => Conduct::Dequeues,
        "wait4" | "waitid" | "waitpid" => Conduct::AwaitsChild,
        "pause" | "sigsuspend" | "rt_sigsuspend" | "rt_sigtimedwait" => Conduct::AwaitsSignal,
        "restart_syscall" => Conduct::Restarts,
        "open" | "openat" | "mkdir" | "mkdirat" | "link" | "linkat" | "symlink" | "symlinkat" => {
            Conduct::Creates
        }
        _ => Conduct::Other,
    }
}
