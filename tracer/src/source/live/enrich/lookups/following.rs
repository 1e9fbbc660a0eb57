//! Decides which other processes are traced for `--why`, because some work has waited for them.

use nix::errno::Errno;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::ids::Pid;
use crate::base::{privilege, procfs};
use crate::source::live::snapshot;
use crate::source::probe::PeerEnroller;

const MAX_PEERS: usize = 64;
const MAX_HOPS: u8 = 4;

pub struct Following {
    enroller: PeerEnroller,
    /// How far each peer is from the targets. Its children count as its own.
    hops: FxHashMap<Pid, u8>,
    /// The peers that have yet to use a socket. Each is in the request for which it was followed.
    midway: FxHashSet<Pid>,
    /// Processes that were left out because there were too many, or too far.
    pub refused: u64,
}

impl Following {
    pub fn new(enroller: PeerEnroller) -> Self {
        Self { enroller, hops: FxHashMap::default(), midway: FxHashSet::default(), refused: 0 }
    }

    /// `waiter` has waited for `other`, which is not traced.
    pub fn follow(&mut self, waiter: Pid, other: Pid) {
        // All that starts on the machine descends from the first process.
        if other.0 <= 1 || other.0 == std::process::id() || self.hops.contains_key(&other) {
            return;
        }
        // One that has ended would never give its place back.
        if has_ended(other) {
            return;
        }
        let hops = self.hops.get(&waiter).map_or(1, |hops| hops + 1);
        if hops > MAX_HOPS || self.hops.len() == MAX_PEERS {
            self.refused += 1;
        } else if may_trace(other) {
            self.hops.insert(other, hops);
            self.midway.insert(other);
            if self.enroller.enrol(other).is_err() || has_ended(other) {
                self.note_exit(other);
            }
        }
    }

    pub fn note_exit(&mut self, pid: Pid) {
        self.hops.remove(&pid);
        self.midway.remove(&pid);
    }

    pub fn note_turn(&mut self, pid: Pid) {
        self.midway.remove(&pid);
    }

    pub fn is_peer(&self, pid: Pid) -> bool {
        self.hops.contains_key(&pid)
    }

    pub fn is_midway(&self, pid: Pid) -> bool {
        self.midway.contains(&pid)
    }
}

fn has_ended(pid: Pid) -> bool {
    procfs::is_own() && !procfs::is_alive(pid)
}

/// With lent capabilities, the kernel is asked whether the user could `ptrace` the process.
fn may_trace(pid: Pid) -> bool {
    !privilege::is_lent()
        || matches!(snapshot::memory(pid.leader(), 0, &mut [0]), Ok(_) | Err(Errno::EFAULT))
}
