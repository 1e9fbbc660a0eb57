//! What the tracer may do with capabilities that its user lacks.
//!
//! Capabilities are *lent* if they came from the executable's file. The tracer then gives up for good
//! those that would open files or processes, and has the rest in effect only inside [`exercise`].
//! Root, and a user who holds capabilities already, are not held back.

use std::io;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rustix::process::{self as ids, DumpableBehavior};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// `SYS_ADMIN` is for Debian's `perf_event_paranoid` of 3.
const NEEDED: CapabilitySet = CapabilitySet::BPF
    .union(CapabilitySet::PERFMON)
    .union(CapabilitySet::IPC_LOCK)
    .union(CapabilitySet::SYSLOG)
    .union(CapabilitySet::SYS_ADMIN);

/// Must come first of all, while there is one thread.
pub fn settle() -> Result<()> {
    ensure!(
        ids::getuid() == ids::geteuid() && ids::getgid() == ids::getegid(),
        "it is not safe to run setuid or setgid: clear that bit, and use sudo or setcap"
    );
    if is_lent() {
        ids::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        keep_only(NEEDED)?;
    }
    Ok(())
}

pub fn is_lent() -> bool {
    // A user's own capabilities survive an exec only as ambient ones, which a file's clear.
    static IS_LENT: LazyLock<bool> = LazyLock::new(|| {
        let is_ambient = |one| thread::capability_is_in_ambient_set(one) == Ok(true);
        let held = thread::capabilities(None).map(|sets| sets.permitted);
        !ids::getuid().is_root() && !held.is_ok_and(|held| held.iter().all(is_ambient))
    });
    *IS_LENT
}

/// Leaves the calling thread, and those that it starts, no other lent capability and none in effect.
/// It is safe after a fork.
pub fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    change(|sets| {
        (sets.effective, sets.permitted) = (CapabilitySet::empty(), sets.permitted & kept);
    })
}

/// Acts with the lent capabilities in effect, as do the threads that the action starts.
pub fn exercise<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    change(|sets| sets.effective = sets.permitted)?;
    let result = action();
    change(|sets| sets.effective = CapabilitySet::empty())?;
    result
}

fn change(edit: impl FnOnce(&mut CapabilitySets)) -> io::Result<()> {
    if !is_lent() {
        return Ok(());
    }
    let mut sets = thread::capabilities(None)?;
    edit(&mut sets);
    Ok(thread::set_capabilities(None, sets)?)
}

/// How far Yama restricts `ptrace`: 1 to descendants, and more to root or to no one.
pub fn ptrace_scope() -> u32 {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    scope.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}
