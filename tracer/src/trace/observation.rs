//! What only `--why` has a use for: the sockets' turns, the short waits, and where threads come from.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tracer_ebpf::causes::{self, TcpState};
use tracer_ebpf::exchange;
use tracer_ebpf::piece::{image, kind};
use tracer_ebpf::uring::opcode_of;
use tracer_ebpf::why::{self, Split, TotalKey, off_cpu, role};

use super::event::Thread;
use super::evidence::Evidence;
use super::why::{Hot, Times, Why, party};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{Item, Limits, Overflow, Placement, Reading};
use crate::stack::Stack;
use crate::syscall::capture::{Abi, Endpoints, Memory, Phase};

#[derive(Debug)]
pub enum Observation<'a> {
    /// It comes before the thread is given as started.
    Birth(Birth),
    /// The id that a thread has in its own pid namespace.
    InnerId {
        tid: Tid,
        inner_tid: u32,
    },
    /// The start of a process's arguments, each of which ends in a NUL.
    Arguments {
        pid: Pid,
        time: Time,
        bytes: &'a [u8],
    },
    Turn(Turn<'a>),
    Closed {
        socket: u32,
        time: Time,
    },
    /// The process at the other end of a socket on which a request took long.
    Server {
        socket: u32,
        process: Thread,
        is_stopped: bool,
    },
    /// The goroutine that had last read a socket, with its stack if it was waiting.
    Goroutine {
        socket: u32,
        seen: Time,
        stack: Option<Arc<Stack>>,
    },
    ShortWait(ShortWait),
    Running(Running),
    TcpDelay(TcpDelay),
    /// What a process's cgroups allow it, from now on.
    Limits(Pid, &'a Limits),
    Overflow(Time, &'a Overflow),
    Reading(Pid, &'a Reading),
    Placement(Tid, &'a Placement),
}

/// A stretch in which TCP kept a socket's data from going on.
#[derive(Clone, Copy, Debug)]
pub struct TcpDelay {
    pub pid: Pid,
    pub socket: u32,
    /// But for Nagle's two kinds.
    pub remote: Option<SocketAddr>,
    /// The socket's retransmissions so far, if it was found stalled. None if this is one of them.
    pub count: Option<u16>,
    pub kind: TcpDelayKind,
    pub since: Time,
    pub until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TcpDelayKind {
    /// Nagle's algorithm held a write of this end's.
    Held,
    /// The other end went on only when this one's delayed ACK had left.
    AwaitedAck,
    /// These two end in a retransmission by this end.
    SynLost,
    DataLost,
    WindowClosed,
}

#[derive(Clone, Copy, Debug)]
pub struct Birth {
    pub thread: Thread,
    pub time: Time,
    /// None if it was there before.
    pub creator: Option<Tid>,
}

/// Which end of a socket a thread has, by how the socket was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Client,
    Server,
    Unknown,
}

/// A thread has begun to write to a socket, or has read from it.
#[derive(Clone, Copy, Debug)]
pub struct Turn<'a> {
    pub thread: Thread,
    pub time: Time,
    /// When what was read had arrived, or when the `connect` began that a write waited for.
    pub since: Time,
    /// The inode.
    pub socket: u32,
    pub serial: u32,
    pub role: Role,
    pub is_sent: bool,
    pub is_datagram: bool,
    /// The thread has waited on an epoll set.
    pub has_polled: bool,
    /// Its head cannot be known.
    pub is_spliced: bool,
    pub len: u32,
    /// The start of the message, if it may be a request.
    pub head: &'a [u8],
    /// These two come with a socket's first turn.
    pub endpoints: Option<Endpoints<'a>>,
    pub peer_path: Option<&'a [u8]>,
    /// The other end, for a socket that is not connected.
    pub address: Option<SocketAddr>,
    /// With the first turn, and with a reply that was slow.
    pub tcp: Option<TcpState>,
}

/// A span under the threshold in which the thread was off its CPU.
#[derive(Clone, Debug)]
pub struct ShortWait {
    pub thread: Thread,
    pub since: Time,
    pub until: Time,
    pub times: Times,
    /// None for a gap.
    pub call: Option<(Abi, u32)>,
    /// The name of an operation's file, without its directory.
    pub file: Option<Arc<[u8]>>,
    pub first_argument: u64,
    /// An error, 0, or 1 for any other result.
    pub result: i64,
    pub waker: Option<Tid>,
    /// Its times are those of many briefer waits between its ends, and the rest is of the last of them.
    pub is_summed: bool,
    /// If it was sampled, or had major faults.
    pub why: Option<Box<Why>>,
}

/// Where a tick found a thread running, in a span that was not long yet.
#[derive(Clone, Debug)]
pub struct Running {
    pub thread: Thread,
    pub time: Time,
    /// The time on a CPU that it stands for.
    pub period_ns: u64,
    pub call: Option<(Abi, u32)>,
    pub hot: Hot,
}

pub(super) fn call_of(abi: u32, number: u32) -> Option<(Abi, u32)> {
    Abi::from_wire(abi as u8).zip((number != TotalKey::GAPS).then_some(number))
}

impl<'a> Observation<'a> {
    pub(super) fn of_turn(item: &Item<'a>, thread: Thread) -> Option<Self> {
        let (turn, pieces) = item.parse::<exchange::Turn>()?;
        let (time, socket, memory) = (item.time(), turn.socket, Memory::new(pieces));
        if item.has(exchange::Turn::CLOSED) {
            return Some(Self::Closed { socket, time });
        }
        let is_first = turn.serial == 1;
        let file = is_first.then(|| memory.descriptor(Phase::Exit, turn.descriptor)).flatten();
        let peer_path = is_first.then(|| memory.piece(kind::PEER_PATH)).flatten();
        let is_datagram = item.has(exchange::Turn::DATAGRAM);
        Some(Self::Turn(Turn {
            thread,
            time,
            since: if turn.since == 0 { time } else { Time(turn.since).min(time) },
            socket,
            serial: turn.serial,
            role: match item.header.flags & exchange::Turn::ROLE {
                role::CLIENT => Role::Client,
                role::ACCEPTED => Role::Server,
                _ => Role::Unknown,
            },
            is_sent: item.has(exchange::Turn::SENT),
            is_datagram,
            has_polled: item.has(exchange::Turn::HAS_POLLED),
            is_spliced: item.has(exchange::Turn::SPLICED),
            len: turn.len,
            head: memory.piece(kind::MESSAGE).unwrap_or_default(),
            endpoints: file.and_then(|file| file.socket()).map(|socket| socket.endpoints),
            peer_path: peer_path.map(|path| match path {
                [0, ..] => path,
                _ => path.split(|&byte| byte == 0).next().unwrap_or_default(),
            }),
            address: is_datagram.then(|| socket_address(memory.piece(kind::ADDRESS)?)).flatten(),
            tcp: memory.tcp_state(turn.descriptor),
        }))
    }

    pub(super) fn of_short_wait(
        item: &Item<'_>,
        thread: Thread,
        evidence: &mut Evidence,
    ) -> Option<Self> {
        let (mut wait, name) = item.parse::<why::ShortWait>()?;
        let name = name.split(|&byte| byte == 0).next().filter(|name| !name.is_empty());
        let is_summed = item.has(why::ShortWait::SUMMED);
        if is_summed {
            let own = wait.off_cpu.iter().map(|&part| part as f64).sum::<f64>().max(1.0);
            wait.off_cpu =
                wait.off_cpu.map(|part| (part as f64 / own * f64::from(wait.sum_ns)) as u64);
        }
        let (since, until) = (Time(wait.since), item.time());
        let is_throttled = item.has(why::ShortWait::THROTTLED);
        let throttled = if is_throttled { wait.off_cpu[off_cpu::RUNQUEUE as usize] } else { 0 };
        let call = call_of(wait.abi.into(), wait.number);
        let times = Times::new(until.since(since), wait.off_cpu, throttled);
        // The kernel calls any wait on an io_uring one for I/O. That or its operation tells if it was.
        let is_for_disk =
            item.has(why::ShortWait::AFTER_DISK_REQUEST) && times.disk > times.sleeping;
        let times = match call {
            _ if is_for_disk => times,
            Some(operation) if opcode_of(operation.1).is_some() => {
                times.in_operation(operation, true)
            }
            _ => times.in_call(call),
        };
        let why = (!is_summed && evidence.knows_sleep(thread.tid, since)).then(|| {
            Box::new(Why { times, ..evidence.explain(thread.tid, since, until, &Split::default()) })
        });
        Some(Self::ShortWait(ShortWait {
            thread,
            since: since.min(until),
            until,
            times,
            call,
            why,
            is_summed,
            file: name.map(Arc::from),
            first_argument: wait.first_argument,
            result: wait.result.into(),
            waker: (wait.waker != 0).then_some(Tid(wait.waker)),
        }))
    }

    pub(super) fn of_tcp_delay(item: &Item<'_>) -> Option<Self> {
        use causes::TcpDelay as Wire;
        let (Wire { since, until, socket, count, port, address, .. }, _) = item.parse()?;
        let kind = match item.header.flags {
            Wire::HELD => TcpDelayKind::Held,
            Wire::AWAITED_ACK => TcpDelayKind::AwaitedAck,
            Wire::SYN_LOST | Wire::ABANDONED => TcpDelayKind::SynLost,
            Wire::FIRST_DATA_LOST | Wire::DATA_LOST => TcpDelayKind::DataLost,
            Wire::WINDOW_CLOSED => TcpDelayKind::WindowClosed,
            _ => return None,
        };
        let until = Time(until).min(item.time());
        Some(Self::TcpDelay(TcpDelay {
            pid: item.pid(),
            socket,
            remote: (port != 0)
                .then(|| SocketAddr::new(IpAddr::from(address).to_canonical(), port)),
            count: (count != 0 || item.header.flags == Wire::ABANDONED).then_some(count),
            kind,
            since: Time(since).min(until),
            until,
        }))
    }

    pub(super) fn of_server(item: &Item<'_>) -> Option<Self> {
        let (server, _) = item.parse::<exchange::Server>()?;
        let is_stopped = item.has(exchange::Server::STOPPED);
        Some(Self::Server { socket: server.socket, process: party(&server.process)?, is_stopped })
    }

    pub(super) fn of_arguments(item: &Item<'a>) -> Option<Self> {
        let bytes = Memory::new(item.tail()).image(image::ARGUMENTS)?;
        Some(Self::Arguments { pid: item.pid(), time: item.time(), bytes })
    }
}

/// A `struct sockaddr_in` or `sockaddr_in6`.
fn socket_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (&[family, _, high, low], rest) = bytes.split_first_chunk()?;
    let ip = match i32::from(family) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes([high, low])))
}
