//! What a call does with its thread's time: the little that `--why` needs to know of it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// From here to `Locks`, the first argument is the descriptor.
    Receives(Data),
    Sends(Data),
    Accepts,
    Connects,
    Closes,
    /// `flock` and `fcntl`.
    Locks,
    /// It moves data from its first argument to its third. One of them is a pipe.
    Splices,
    /// These three wait for one of several descriptors.
    Polls,
    Selects,
    Epolls,
    /// It waits for the completion of I/O that was submitted before.
    Reaps,
    /// It waits until data is on its disk.
    Syncs,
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

impl CallKind {
    /// Whether a call that gave this result was ended by its timeout.
    pub fn has_run_out(self, result: i64) -> bool {
        match self {
            Self::Sleeps | Self::Polls | Self::Selects | Self::Epolls => result == 0,
            Self::Futex => result == -i64::from(libc::ETIMEDOUT),
            _ => false,
        }
    }
}

/// Where the second argument of a call that sends or receives leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    Buffer,
    Iovecs,
    Message,
    /// An array of messages, each with the length that was received.
    Messages,
    /// Another descriptor. The length is the fourth argument.
    File,
}
