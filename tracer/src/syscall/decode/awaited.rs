//! The descriptor that a call waits on. Of several, that is the one which ended the wait.

use tracer_ebpf::causes::TcpState;
use tracer_ebpf::why::{Conversation, role};

use super::first_descriptor;
use crate::syscall::capture::{Descriptor, Invocation, Outcome, Phase};
use crate::syscall::{CallKind, call_kind};

const POLLFD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    In,
    Out,
    /// The call does something else to the file.
    Neither,
}

#[derive(Clone, Copy, Debug)]
pub struct Awaited<'a> {
    pub file: Descriptor<'a>,
    pub direction: Direction,
    pub conversation: Option<Conversation>,
    pub tcp: Option<TcpState>,
}

impl Awaited<'_> {
    pub fn role(&self) -> u32 {
        self.conversation.map_or(role::OTHER, |conversation| conversation.role)
    }

    /// Whether this end connected the socket, and spoke last.
    pub fn expects_reply(&self) -> bool {
        self.role() == role::CLIENT && self.conversation.is_some_and(|c| c.sent_at > c.received_at)
    }
}

pub fn awaited<'a>(call: &Invocation<'a>) -> Option<Awaited<'a>> {
    let describe = |(descriptor, direction)| {
        let phases = [Phase::Entry, Phase::Exit].into_iter();
        let file = phases.filter_map(|phase| call.memory.descriptor(phase, descriptor)).next()?;
        let conversation = call.memory.conversation(descriptor);
        Some(Awaited { file, direction, conversation, tcp: call.memory.tcp_state(descriptor) })
    };
    let has_events = matches!(call.outcome, Outcome::Returned(1..));
    let watched = match call_kind(call.abi, call.number) {
        CallKind::Polls => polled(call, has_events),
        CallKind::Selects => selected(call, if has_events { Phase::Exit } else { Phase::Entry }),
        CallKind::Epolls => {
            let ready = call.memory.circumstances()?.ready;
            let events = call
                .memory
                .read(Phase::Exit, call.args[1], 4)
                .and_then(|bytes| bytes.first_chunk());
            return describe((
                ready,
                direction(events.map_or(0, |bytes| i16::from_le_bytes(*bytes))),
            ));
        }
        CallKind::Receives(_) | CallKind::Accepts => {
            return describe((call.args[0] as i32, Direction::In));
        }
        CallKind::Sends(_) | CallKind::Connects => {
            return describe((call.args[0] as i32, Direction::Out));
        }
        CallKind::Splices => {
            let ends = [(0, Direction::In), (2, Direction::Out)];
            let ends = ends.map(|(place, way)| describe((call.args[place] as i32, way)));
            let of_type =
                |wanted| ends.into_iter().flatten().filter(move |it| it.file.file_type() == wanted);
            // The pipe beside a socket is mostly the caller's own. Of two pipes, it may be either.
            let only_pipe =
                of_type(libc::S_IFIFO).next().filter(|_| of_type(libc::S_IFIFO).count() == 1);
            return of_type(libc::S_IFSOCK).next().or(only_pipe);
        }
        _ => return describe((first_descriptor(call)?, Direction::Neither)),
    };
    let is_plain = has_events || watched.len() == 1;
    let described: Vec<_> = watched.into_iter().filter_map(describe).collect();
    described
        .iter()
        .find(|one| !has_events && one.direction == Direction::Out && one.file.socket().is_some())
        .or_else(|| described.iter().find(|one| one.expects_reply()))
        .or(described.first().filter(|_| is_plain))
        .copied()
}

/// The bits are the same for poll and epoll.
fn direction(events: i16) -> Direction {
    if events & (libc::POLLOUT | libc::POLLIN) == libc::POLLOUT {
        Direction::Out
    } else {
        Direction::In
    }
}

fn polled(call: &Invocation<'_>, only_ready: bool) -> Vec<(i32, Direction)> {
    let count = call.args[1] as u32 as usize;
    let [before, after] = [Phase::Entry, Phase::Exit].map(|phase| {
        let bytes = call.memory.read(phase, call.args[0], count * POLLFD_BYTES);
        bytes.unwrap_or_default().as_chunks::<POLLFD_BYTES>().0
    });
    let entries = after.iter().take(count).enumerate();
    let watched = entries.filter_map(|(index, after)| {
        let [a, b, c, d, e, f, ..] = *before.get(index).unwrap_or(after);
        let [.., g, h] = *after;
        let events = i16::from_le_bytes(if only_ready { [g, h] } else { [e, f] });
        // With no event, a descriptor that was watched for room had none.
        let wanted = if only_ready || events & libc::POLLOUT == 0 { events } else { libc::POLLOUT };
        (events != 0).then(|| (i32::from_le_bytes([a, b, c, d]), direction(wanted)))
    });
    watched.collect()
}

fn selected(call: &Invocation<'_>, phase: Phase) -> Vec<(i32, Direction)> {
    let count = call.args[0] as u32 as usize;
    let sets = [(call.args[1], Direction::In), (call.args[2], Direction::Out)];
    let members = sets.into_iter().flat_map(|(address, direction)| {
        let bytes = call.memory.read(phase, address, count.div_ceil(8)).unwrap_or_default();
        let set =
            (0..count.min(8 * bytes.len())).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 != 0);
        set.map(move |bit| (bit as i32, direction))
    });
    members.collect()
}
