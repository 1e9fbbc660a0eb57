//! What happened, as the views get it.

use std::fmt;
use std::sync::Arc;

use tracer_ebpf::piece::{Identity, Piece};
use tracer_ebpf::why::Party;

use super::{Gap, LostSamples, Observation, Sample, Total, Why};
use crate::base::human::printable;
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::Process;
use crate::stack::Stack;
use crate::syscall::Run;
use crate::syscall::capture::{Abi, Invocation};

#[derive(Debug)]
pub enum Event<'a> {
    /// The first event.
    Begin(Time, &'a Run),
    Started(Thread, Origin),
    Renamed {
        thread: Thread,
        former: Comm,
        time: Time,
    },
    /// The threads that were attached to have all been announced.
    Attached,
    /// A call has begun, and something else happens before it ends. Its outcome may be known.
    Entered(&'a Call<'a>),
    Call(&'a Call<'a>),
    /// An operation inside an io_uring has ended, or is still in progress as the trace ends. Its thread
    /// may be in a call meanwhile, or gone.
    Operation(&'a Call<'a>),
    /// A call is still in progress as the trace ends. It has been given as entered.
    Unfinished(&'a Call<'a>),
    /// A call has been in progress for long. It is given once more if it still is at the end.
    Stuck {
        call: &'a Call<'a>,
        is_first: bool,
        is_last: bool,
    },
    /// A thread's calls before the gap that comes next, or before its part in the answer to a slow
    /// request on that socket. There is at least one.
    Context {
        calls: &'a [Call<'a>],
        socket: Option<u32>,
    },
    Gap(&'a Gap),
    /// A call under the threshold, which is a sample of many or an attempt in a loop of retries.
    ShortCall(&'a Call<'a>),
    ShortGap(&'a Gap),
    /// All of a process's spans of one kind that were under the threshold.
    ShortTotal(Total),
    /// Likewise for the operations of an io_uring on files, of any duration.
    OperationTotal(Total),
    /// One of those, in proportion to their time.
    OperationSample(&'a Call<'a>),
    /// The process has ended, and all its [`Event::ShortTotal`]s have been given.
    Settled(Pid),
    /// Selected calls that were added up in the kernel, in place of being given one by one.
    Total(Total),
    /// A thread that is not the leader has taken over the process by an exec.
    Renumbered {
        old: Tid,
        thread: Thread,
    },
    Observed(&'a Observation<'a>),
    /// An event of a process that nobody asked for, and that is traced for `--why` alone.
    Peer(&'a Event<'a>),
    /// An event from before the part of the trace that is shown. It too is for `--why` alone.
    Earlier(&'a Event<'a>),
    Signal(&'a Signal),
    Sample(&'a Sample<'a>),
    LostSamples(LostSamples<'a>),
    Exit(Exit),
    /// A thread has left the traced cgroup, or it has ended and the record of its exit was lost.
    Vanished(Thread),
    Lost(Lost),
    Warning(&'a str),
    /// All events up to this time have been given.
    Tick(Time),
    /// The thread lives on, and the trace is over. Or only its own is, and it vanishes next.
    Detached(Thread),
    /// The time for summaries.
    Closing(Time),
    /// The last event.
    End(Totals),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
    pub comm: Comm,
}

/// A thread's name. It is empty if its announcement was lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Comm([u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Command,
    Attached,
    Created,
}

#[derive(Debug)]
pub struct Call<'a> {
    pub thread: Thread,
    pub entered: Time,
    /// For a call that is in progress, when it was last seen to be.
    pub exited: Time,
    pub timing: Timing,
    pub invocation: Invocation<'a>,
    /// For `restart_syscall`, the call that it resumes, if that was seen.
    pub resumes: Option<(Abi, u32)>,
    pub stack: Option<Arc<Stack>>,
    /// The call deserved a stack, which did not fit in the ring.
    pub stack_lost: bool,
    /// Another tool's file may have only the exit of a call.
    pub has_args: bool,
    /// The call refers to more memory than is copied for one.
    pub cut: bool,
    pub why: Option<Why>,
    /// The process at the other end of a slow operation's pipe. A call has that in its `why`.
    pub peer: Option<Thread>,
    /// It stands for many calls under the threshold.
    pub is_sampled: bool,
    /// It was made just after a sleep in a loop.
    pub is_check: bool,
    /// The thread's calls just before this one, oldest first.
    pub context: Vec<Call<'a>>,
}

/// What a call's two times say of its duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Exact,
    /// It began before the trace, and took at least that long.
    BeforeAttach,
    /// Only one end of it was seen.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub thread: Thread,
    pub time: Time,
    pub info: [u8; 48],
    /// The piece with its sender's identity, or zeros.
    pub sender: [u8; size_of::<Piece>() + size_of::<Identity>()],
    /// It took effect as it was sent, perhaps in the middle of a call.
    pub on_sending: bool,
    /// It stops the process.
    pub stops: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub thread: Thread,
    pub time: Time,
    /// As `wait` reports it.
    pub status: std::process::ExitStatus,
    pub superseded_by: Option<Tid>,
}

#[derive(Clone, Copy, Debug)]
pub struct Lost {
    pub time: Time,
    pub calls: u64,
    /// Signals, exits, and parts of large calls.
    pub others: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub calls: u64,
    pub lost_calls: u64,
    pub lost_others: u64,
    pub lost_stacks: u64,
    pub samples: u64,
    pub lost_samples: u64,
}

impl Thread {
    /// Stands for its process.
    pub fn leader(self) -> Self {
        Self { tid: self.pid.leader(), ..self }
    }

    /// Its name as it is, and its id.
    pub fn label(&self) -> Vec<u8> {
        let id = match *self {
            Self { pid: Pid(0), comm, .. } if comm == Comm::new(&Party::HIDDEN.comm) => {
                return b"a process that you may not trace".into();
            }
            Self { pid: Pid(0), .. } => " (outside this pid namespace)".into(),
            Self { pid, tid, .. } if tid == pid.leader() => format!(" (pid {pid})"),
            Self { tid, .. } => format!(" (thread {tid})"),
        };
        let name = Some(self.comm.as_bytes()).filter(|name| !name.is_empty());
        [name.unwrap_or(b"a process"), id.as_bytes()].concat()
    }
}

impl From<&Process> for Thread {
    fn from(process: &Process) -> Self {
        let pid = Pid(process.pid);
        Self { pid, tid: pid.leader(), comm: Comm::new(&process.comm) }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.label()))
    }
}

impl Comm {
    pub fn new(name: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes
            .iter_mut()
            .zip(name.iter().take_while(|&&b| b != 0))
            .for_each(|(to, from)| *to = *from);
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len())]
    }
}

impl<'a> Call<'a> {
    /// A call of no thread, that took no time, and of which nothing else is known.
    pub fn of(invocation: Invocation<'a>) -> Self {
        Self {
            thread: Thread::default(),
            entered: Time(0),
            exited: Time(0),
            timing: Timing::Exact,
            invocation,
            resumes: None,
            stack: None,
            stack_lost: false,
            has_args: true,
            cut: false,
            why: None,
            peer: None,
            is_sampled: false,
            is_check: false,
            context: Vec::new(),
        }
    }

    /// In nanoseconds, where both ends were seen.
    pub fn duration(&self) -> Option<u64> {
        (self.timing == Timing::Exact).then(|| self.exited.since(self.entered))
    }
}

impl Signal {
    pub fn number(&self) -> u32 {
        self.info.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes))
    }
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<Event<'_>>();
};
