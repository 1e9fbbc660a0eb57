//! Finds whom a call or an operation has waited for, names that process, and says if it is to be traced.

use tracer_ebpf::item;
use tracer_ebpf::why::role;

use super::peers::End;
use super::{Lookups, just_before, locks};
use crate::base::ids::{Pid, Time};
use crate::base::procfs;
use crate::format::payload::{Item, Note, Other};
use crate::source::live::snapshot;
use crate::syscall::capture::{Invocation, Outcome};
use crate::syscall::decode::{self, Awaited, Direction};
use crate::syscall::{CallKind, call_kind};

/// A peer that waits with more children than this is a server's master.
const MAX_AWAITED_CHILDREN: usize = 4;

impl Lookups {
    /// Nothing wakes a thread for an operation of an io_uring, so only a search finds whom it waited for.
    pub(super) fn find_end_of_operation(
        &mut self,
        item: &Item<'_>,
        is_traced: impl Fn(Pid) -> bool,
    ) -> Option<()> {
        let (entered, call) = (item.call()?.0.entered, Invocation::of_item(item)?);
        let kind = call_kind(call.abi, call.number);
        let awaited = decode::awaited(&call)
            .filter(|it| it.file.file_type() == libc::S_IFIFO || is_upload(it, kind))?;
        let end = End::awaited(&awaited)?;
        let pid = self.peers.find(item.pid(), end, is_traced, &mut self.budget).holder?;
        let is_in_request = self.following.as_ref().is_some_and(|it| it.is_midway(item.pid()));
        if awaited.direction == Direction::Out || is_in_request || self.has_command {
            self.awaited.push((item.pid(), pid));
        }
        self.name(item, Note::OperationPeer, entered, pid);
        Some(())
    }

    pub(super) fn find_other_end(
        &mut self,
        item: &Item<'_>,
        is_traced: impl Fn(Pid) -> bool,
    ) -> Option<()> {
        let (entered, call) = (item.call()?.0.entered, Invocation::of_item(item)?);
        let is_pending = call.outcome == Outcome::Pending;
        let (awaited, kind) = (decode::awaited(&call), call_kind(call.abi, call.number));
        let is_long = !item.has(item::Call::UNSELECTED) || item.has(item::Call::RETRY);
        let is_socket = awaited.is_some_and(|it| it.file.socket().is_some());
        let is_stall = matches!(kind, CallKind::Locks | CallKind::Semaphore)
            || awaited.is_some_and(|it| it.direction == Direction::Out && !is_socket)
            || awaited.is_some_and(|it| is_upload(&it, kind));
        let is_midway = self.following.as_ref().is_some_and(|it| it.is_midway(item.pid()));
        let is_in_request =
            is_midway || call.memory.circumstances().is_some_and(|it| it.request_at != 0);
        if kind == CallKind::AwaitsChild && is_pending && is_midway {
            let children = procfs::children(item.pid(), item.tid());
            let few = children.iter().filter(|_| children.len() <= MAX_AWAITED_CHILDREN);
            self.awaited.extend(few.map(|&child| (item.pid(), child)));
        }
        let span = (Time(entered), item.time());
        // Whoever wakes a server by a socket is a client of it, or a server that its turns tell of.
        if let Some((since, waker, waking_thread)) = self.woken.remove(&item.tid())
            && since == entered
            && is_long
            && (is_stall || (is_in_request && !is_socket))
        {
            self.awaited.push((item.pid(), waker));
            self.idle_holders.note_waker(waking_thread, span);
        }
        let awaited = awaited?;
        if is_long
            && (awaited.role(), awaited.direction) == (role::ACCEPTED, Direction::In)
            && let Some(end) = End::across(&awaited.file)
        {
            let (thread, socket) = ((item.pid(), item.tid()), awaited.file.inode() as u32);
            self.idle_holders.note_idle(thread, socket, end, span);
        }
        let is_for_input = awaited.direction == Direction::In && (is_midway || self.has_command);
        let pid = if kind == CallKind::Locks {
            // A lock that the call got has changed hands.
            if matches!(call.outcome, Outcome::Returned(0..)) {
                return None;
            }
            let kind = locks::Kind::wanted_by(&call)?;
            self.budget.spend(|| locks::holder(item.pid(), kind, &awaited.file)).flatten()?
        } else {
            let found =
                self.peers.find(item.pid(), End::awaited(&awaited)?, is_traced, &mut self.budget);
            let writers = found.ancestors.into_iter().filter(|_| is_long && is_for_input);
            self.awaited.extend(writers.map(|writer| (item.pid(), writer)));
            found.holder?
        };
        if is_long && (is_stall || is_for_input) {
            self.awaited.push((item.pid(), pid));
        }
        let role = if kind == CallKind::Locks { Note::LockHolder } else { Note::Peer };
        self.name(item, role, entered, pid);
        Some(())
    }

    fn name(&mut self, item: &Item<'_>, role: fn(Other) -> Note, since: u64, pid: Pid) {
        let other = Other { since, pid: pid.0, comm: snapshot::comm(pid, pid.leader()) };
        self.note(item.pid(), item.tid(), just_before(item), &role(other));
    }
}

/// Whether a client waits for its server to take what it sends.
fn is_upload(awaited: &Awaited<'_>, kind: CallKind) -> bool {
    let has_sent = awaited.conversation.is_some_and(|it| it.sent_at != 0);
    (awaited.role(), awaited.direction) == (role::CLIENT, Direction::Out)
        && (has_sent || matches!(kind, CallKind::Sends(_)))
}
