//! One span, with all that a finding may quote of it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tracer_ebpf::why::role;

use super::exchanges::{ConnectionId, Direction, Request};
use super::{labels, runtimes};
use crate::base::human::printable;
use crate::base::top_k::TopK;
use crate::stack::Stack;
use crate::syscall::capture::{Abi, Endpoints, Invocation, Outcome, Phase};
use crate::syscall::decode::{self, Awaited};
use crate::syscall::{CallKind, call_kind};
use crate::trace::{Call, Gap, Hot, Thread, Timing, Why};

const MAX_TICKS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Example {
    pub thread: Thread,
    /// None for a gap.
    pub call: Option<(Abi, u32)>,
    /// The file or socket that the call was about.
    pub file: Option<Vec<u8>>,
    /// In its place, for calls that were on many.
    pub one_of_files: Option<Vec<u8>>,
    pub peer: Option<Peer>,
    /// The inode, if it waited on a socket.
    pub socket: Option<u32>,
    /// If that is one of TCP, its connection and which end it is.
    pub connection: Option<(ConnectionId, Direction)>,
    /// The name of the client's last request, for a wait for it; or of one sent just before a sleep.
    pub after: Option<Arc<str>>,
    /// The server that the one before a sleep was sent to.
    pub after_at: Option<String>,
    /// That request, if it failed.
    pub failed: Option<Arc<Request>>,
    /// The request of which it had sent only a part.
    pub amid: Option<Arc<Request>>,
    /// The name of the request with which it had asked the other end to wait, such as a `BLPOP`.
    pub asked_to_wait: Option<Arc<str>>,
    /// The start of what was sent, for a wait for its reply.
    pub request: Option<Vec<u8>>,
    /// The address of the lock's word.
    pub futex: Option<u64>,
    /// The id of a set of System V semaphores.
    pub semaphores: Option<u64>,
    pub lock_holder: Option<Thread>,
    pub stack: Option<Arc<Stack>>,
    /// Where some ticks, spread over a gap, found it.
    pub ticks: Vec<Arc<Stack>>,
    /// The part of all its ticks that fell in page faults.
    pub faulting_share: f64,
    pub why: Why,
    pub before_attach: bool,
    /// It was still going on when it was seen.
    pub unfinished: bool,
    /// It did not get what it waited for: it was unfinished, or a signal ended it.
    pub is_unserved: bool,
    pub is_pipe: bool,
    /// Its waker had waited at the same end of the pipe, and only passed the turn on.
    pub is_passed_on: bool,
    pub errno: Option<u16>,
    /// The bytes that it read or wrote, of a file or a pipe.
    pub moved: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub address: Option<SocketAddr>,
    pub process: Option<Thread>,
}

impl Peer {
    /// Its address, or else the name of its process.
    pub fn place(&self) -> Option<String> {
        let name = || self.process.map(|process| printable(process.comm.as_bytes()));
        let plain = |it: SocketAddr| SocketAddr::new(it.ip().to_canonical(), it.port());
        self.address.map(|address| plain(address).to_string()).or_else(name)
    }
}

/// What tells one lock from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lock {
    Word(u64),
    Semaphores(u64),
    File(Vec<u8>),
}

impl Example {
    pub fn lock(&self) -> Option<Lock> {
        let in_memory = self.futex.map(Lock::Word).or(self.semaphores.map(Lock::Semaphores));
        in_memory.or_else(|| self.file.clone().map(Lock::File))
    }

    /// What a loop of attempts is for. Each attempt to connect has a socket of its own.
    pub fn retried(&self) -> Option<Vec<u8>> {
        let peer = self.peer.as_ref().filter(|peer| peer.address.is_some());
        peer.and_then(Peer::place).map(String::into_bytes).or_else(|| self.file.clone())
    }

    pub fn of_gap(gap: &Gap) -> Self {
        let kept = gap.why.clues.as_ref().map_or(&[][..], |clues| &clues.ticks.kept);
        let ticks = kept.iter().filter_map(|[_, user]| user.clone());
        let faults = kept.iter().filter(|[kernel, _]| kernel.as_deref().is_some_and(is_in_fault));
        let hot = hottest_in_user_code(&gap.why).or_else(|| gap.why.hot.clone());
        Self {
            thread: gap.thread,
            stack: hot.as_ref().and_then(|hot| hot.user.clone()),
            ticks: ticks.step_by(kept.len().div_ceil(MAX_TICKS).max(1)).collect(),
            faulting_share: faults.count() as f64 / kept.len().max(1) as f64,
            lock_holder: gap.why.lock_holder,
            why: Why { clues: None, hot, ..gap.why.clone() },
            unfinished: gap.unfinished,
            ..Self::default()
        }
    }

    pub fn of_call(call: &Call<'_>, why: &Why) -> Self {
        let is_deep = why.clues.as_ref().is_some_and(|clues| clues.deep_sleep.is_some());
        let woken_from = why.clues.as_ref().and_then(|clues| clues.woken_from.as_deref());
        let (invocation, mut why) = (&call.invocation, Why { clues: None, ..why.clone() });
        let (awaited, call_kind) =
            (decode::awaited(invocation), call_kind(invocation.abi, invocation.number));
        let is_interrupted = is_interrupted(invocation);
        // A signal is what a sleep or an event loop may be waiting for. To any other call its sender is
        // a stranger, as is whoever kills a thread.
        let awaits_signals = matches!(
            call_kind,
            CallKind::Polls
                | CallKind::Selects
                | CallKind::Epolls
                | CallKind::AwaitsSignal
                | CallKind::AwaitsChild
        );
        let is_killed = invocation.outcome == Outcome::Never;
        // What such a thread has done is a part of the operation that was waited for.
        let is_by_worker = why.waking_task().is_some_and(|it| labels::is_kernel_worker(it.thread));
        if is_killed || is_by_worker || ((why.is_signalled || is_interrupted) && !awaits_signals) {
            why.waker = None;
        }
        // A deep sleep is for something of the kernel's, and not for the call's pipe or lock.
        let waking_thread = why.waking_task().map(|task| task.thread).filter(|_| !is_deep);
        let is_passed_on = awaited.zip(woken_from).is_some_and(|(it, from)| is_same_end(&it, from));
        // Whoever woke the thread was at the other end at the time, which beats a later search.
        let process = waking_thread
            .filter(|_| !is_passed_on)
            .filter(|_| !why.is_signalled && awaited.is_some_and(|it| has_other_end(&it)))
            .or(why.peer);
        let address = awaited.and_then(|awaited| match awaited.file.socket()?.endpoints {
            Endpoints::Internet { remote, .. } => remote,
            _ => None,
        });
        let address = address.or_else(|| destination(invocation, call_kind));
        let has_locked = call_kind == CallKind::Locks && invocation.outcome == Outcome::Returned(0);
        Self {
            thread: call.thread,
            call: Some((invocation.abi, invocation.number)),
            file: decode::main_file(invocation),
            one_of_files: None,
            peer: (process.is_some() || address.is_some()).then_some(Peer { address, process }),
            socket: awaited
                .filter(|it| it.file.socket().is_some())
                .map(|it| it.file.inode() as u32),
            connection: awaited.as_ref().and_then(connection),
            after: None,
            after_at: None,
            failed: None,
            amid: None,
            asked_to_wait: None,
            request: awaited.and_then(|awaited| request(&awaited)),
            futex: (call_kind == CallKind::Futex).then(|| labels::lock_word(invocation)).flatten(),
            semaphores: (call_kind == CallKind::Semaphore).then_some(invocation.args[0]),
            lock_holder: waking_thread.filter(|_| has_locked).or(why.lock_holder),
            stack: call.stack.clone(),
            ticks: Vec::new(),
            faulting_share: 0.0,
            is_unserved: (is_interrupted && why.waker.is_none())
                || invocation.outcome == Outcome::Pending,
            is_pipe: awaited.is_some_and(|awaited| awaited.file.file_type() == libc::S_IFIFO),
            is_passed_on,
            errno: invocation.outcome.errno(),
            moved: match (call_kind, invocation.outcome) {
                (CallKind::Receives(_) | CallKind::Sends(_), Outcome::Returned(bytes @ 0..)) => {
                    awaited
                        .filter(|it| [libc::S_IFREG, libc::S_IFIFO].contains(&it.file.file_type()))
                        .map(|_| bytes.unsigned_abs())
                }
                _ => None,
            },
            why,
            before_attach: call.timing == Timing::BeforeAttach,
            unfinished: matches!(invocation.outcome, Outcome::Pending),
        }
    }
}

pub fn is_in_fault(kernel_stack: &Stack) -> bool {
    let mut names = kernel_stack.frames.iter().filter_map(|frame| frame.function.as_deref());
    names.any(|name| name.ends_with(b"page_fault"))
}

/// A socket whose `connect` has failed no longer says where to.
fn destination(call: &Invocation<'_>, kind: CallKind) -> Option<SocketAddr> {
    let read = |phase| call.memory.read(phase, call.args[1], size_of::<libc::sockaddr_in6>());
    let bytes = [Phase::Entry, Phase::Exit]
        .into_iter()
        .filter(|_| kind == CallKind::Connects)
        .find_map(read)?;
    let (&[family @ .., high, low], rest) = bytes.split_first_chunk::<4>()?;
    let ip = match i32::from(u16::from_ne_bytes(family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes([high, low])))
}

/// One function of the user's can have a different stack at each tick, and would then lose to any other
/// that has but one.
fn hottest_in_user_code(why: &Why) -> Option<Hot> {
    let mut functions = TopK::default();
    for tick @ [_, user] in &why.clues.as_ref()?.ticks.kept {
        let frame = user.as_ref().and_then(|stack| runtimes::user_code(&stack.frames));
        functions.add(frame.map(|it| (&it.function, &it.file)), 1, frame.map(|it| (it, tick)));
    }
    let (frame, [kernel, user]) = (*functions.heaviest()?.0)?;
    let usual = why.hot_user_stack().and_then(|stack| runtimes::user_code(&stack.frames));
    let is_usual =
        usual.is_some_and(|it| (&it.function, &it.file) == (&frame.function, &frame.file));
    (!is_usual).then(|| Hot { kernel: kernel.clone(), user: user.clone() })
}

/// Whether a signal ended the call: with `EINTR`, with one of the kernel's codes for a restart, or for good.
fn is_interrupted(call: &Invocation<'_>) -> bool {
    call.outcome == Outcome::Never || matches!(call.outcome.errno(), Some(4 | 512..=516))
}

/// A pipe wakes one of those that wait at an end, which wakes the next if it leaves room or data.
fn is_same_end(awaited: &Awaited<'_>, woken_from: &Stack) -> bool {
    let own: &[u8] =
        if awaited.direction == decode::Direction::Out { b"pipe_write" } else { b"pipe_read" };
    let mut functions = woken_from.frames.iter().filter_map(|frame| frame.function.as_deref());
    awaited.file.file_type() == libc::S_IFIFO && functions.any(|name| name.ends_with(own))
}

fn connection(awaited: &Awaited<'_>) -> Option<(ConnectionId, Direction)> {
    let socket = awaited.file.socket().filter(|it| it.protocol == libc::IPPROTO_TCP as u16)?;
    let Endpoints::Internet { local: Some(local), remote: Some(remote) } = socket.endpoints else {
        return None;
    };
    Some(match awaited.role() {
        role::ACCEPTED => (ConnectionId::between(remote, local, false), Direction::Served),
        _ => (ConnectionId::between(local, remote, false), Direction::Sent),
    })
}

fn has_other_end(awaited: &Awaited<'_>) -> bool {
    let is_unix = |socket: crate::syscall::capture::Socket<'_>| {
        matches!(socket.endpoints, Endpoints::Unix { .. })
    };
    awaited.file.file_type() == libc::S_IFIFO || awaited.file.socket().is_some_and(is_unix)
}

fn request(awaited: &Awaited<'_>) -> Option<Vec<u8>> {
    let conversation =
        awaited.conversation.filter(|c| c.request_len != 0 && awaited.expects_reply())?;
    let len = conversation.request_len as usize;
    Some(conversation.request[..len.min(conversation.request.len())].to_vec())
}
