//! Puts spans that are alike together.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use super::finding::culprit;
use super::{Cause, Example, Finding};
use crate::base::ids::{Pid, Tid};
use crate::base::top_k::TopK;
use crate::stack::StackId;
use crate::syscall::capture::Abi;
use crate::trace::{Comm, Hot};

const MAX_GROUPS: usize = 4096;
/// The threads that are told apart in one group.
const MAX_THREADS: usize = 1024;

/// What the spans of a group have in common, besides their cause.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Lock(Pid, u64),
    Stack(Pid, Option<StackId>),
    File(Option<Vec<u8>>),
    Address(SocketAddr),
    Call(Comm, Option<(Abi, u32)>),
    Program(Comm),
}

#[derive(Default)]
struct Group {
    total_ns: u64,
    count: u64,
    longest_ns: Option<u64>,
    threads: BTreeSet<Tid>,
    /// By the culprit, or else by the code that was running.
    examples: TopK<u64, Example>,
    files: Variety<Vec<u8>>,
    addresses: Variety<SocketAddr>,
    processes: Variety<Pid>,
}

/// Whether the values that are known are all the same.
#[derive(Default)]
enum Variety<T> {
    #[default]
    None,
    One(T),
    Several,
}

impl<T: Clone + PartialEq> Variety<T> {
    fn add(&mut self, value: Option<&T>) {
        match (&*self, value) {
            (Self::None, Some(value)) => *self = Self::One(value.clone()),
            (Self::One(first), Some(value)) if first != value => *self = Self::Several,
            _ => {}
        }
    }

    fn is_several(&self) -> bool {
        matches!(self, Self::Several)
    }
}

impl Group {
    fn into_finding(self, cause: Cause) -> Option<Finding> {
        let (example, share) = self.examples.heaviest()?;
        let has_address = example.peer.as_ref().is_some_and(|peer| peer.address.is_some());
        Some(Finding {
            cause,
            total_ns: self.total_ns,
            count: self.count,
            longest_ns: self.longest_ns,
            threads: self.threads.into_iter().collect(),
            example: example.clone(),
            share,
            has_other_files: self.files.is_several(),
            has_other_peers: self.addresses.is_several()
                || (!has_address && self.processes.is_several()),
            cycle: Vec::new(),
        })
    }
}

#[derive(Default)]
pub struct Groups {
    groups: BTreeMap<(Cause, Likeness), Group>,
    ungrouped_ns: u64,
}

fn likeness(cause: Cause, example: &Example) -> Likeness {
    let (thread, peer) = (example.thread, example.peer.clone().unwrap_or_default());
    match cause {
        Cause::Lock if let Some(word) = example.futex => Likeness::Lock(thread.pid, word),
        Cause::Lock => Likeness::Stack(thread.pid, example.stack.as_ref().map(|stack| stack.id)),
        Cause::Reply | Cause::Connect if let Some(address) = peer.address => {
            Likeness::Address(address)
        }
        Cause::Reply if let Some(process) = peer.process => Likeness::Program(process.comm),
        Cause::FileLock | Cause::RetryLoop | Cause::PipeFull | Cause::PipeEmpty => {
            Likeness::File(example.file.clone())
        }
        Cause::Computing | Cause::CpuWait | Cause::Throttled | Cause::Stopped => {
            Likeness::Program(thread.comm)
        }
        _ => Likeness::Call(thread.comm, example.call),
    }
}

impl Groups {
    /// Adds `count` spans. Returns whether they are the first of their group.
    pub fn add(&mut self, cause: Cause, nanoseconds: u64, count: u64, example: &Example) -> bool {
        let key = (cause, likeness(cause, example));
        let is_first = !self.groups.contains_key(&key);
        if is_first && self.groups.len() == MAX_GROUPS {
            self.add_ungrouped(nanoseconds);
            return true;
        }
        let group = self.groups.entry(key).or_default();
        group.total_ns = group.total_ns.saturating_add(nanoseconds);
        group.count = group.count.saturating_add(count);
        group.longest_ns = group.longest_ns.max((count == 1).then_some(nanoseconds));
        if group.threads.len() < MAX_THREADS {
            group.threads.insert(example.thread.tid);
        }
        group.files.add(example.file.as_ref());
        if let Some(peer) = &example.peer {
            group.addresses.add(peer.address.as_ref());
            group.processes.add(peer.process.as_ref().map(|process| &process.pid));
        }
        let key = match culprit(cause, example) {
            Some(task) => task.thread.tid.0.into(),
            None => example.why.hot.as_ref().map_or(0, Hot::shape),
        };
        // An example without evidence stands for the group only if there is no other.
        group.examples.add(
            key,
            if key == 0 { nanoseconds / 1000 } else { nanoseconds },
            example.clone(),
        );
        is_first
    }

    /// Time that would be a finding, had a table had room for it.
    pub fn add_ungrouped(&mut self, nanoseconds: u64) {
        self.ungrouped_ns = self.ungrouped_ns.saturating_add(nanoseconds);
    }

    pub fn into_findings(self) -> (Vec<Finding>, u64) {
        let findings =
            self.groups.into_iter().filter_map(|((cause, _), it)| it.into_finding(cause));
        (findings.collect(), self.ungrouped_ns)
    }
}
