//! User space's part in keeping a tracer with [lent](privilege) capabilities to what its user could
//! `ptrace`. The eBPF side checks ids, without a race. Here the kernel itself is asked, so that its
//! security modules have their say too.

use anyhow::{Result, ensure};
use nix::errno::Errno;
use rustix::thread::CapabilitySet;

use super::events;
use crate::base::ids::{Pid, Tid};
use crate::base::privilege;
use crate::format::perf::Body;
use crate::source::live::snapshot;
use crate::source::probe::Tasks;
use crate::source::sampling::Request;

const CONFINED: &str = "with file capabilities, the tracer sees only what you could ptrace";

/// Refuses what would show more than the user's own processes.
pub fn check(is_wide: bool, requests: &[Request], attach: &[Tasks], named: &[Tid]) -> Result<()> {
    if !privilege::is_lent() {
        return Ok(());
    }
    ensure!(!is_wide, "{CONFINED}: run it with sudo for --cgroup and --all");
    ensure!(
        privilege::ptrace_scope() < 2,
        "{CONFINED}, and kernel.yama.ptrace_scope allows nothing: run it with sudo"
    );
    ensure!(
        requests.iter().all(|event| event.is_plain_counter()),
        "{CONFINED}: run it with sudo for tracepoints, breakpoints, branch stacks, hardware traces \
         and the events of other PMUs"
    );
    for (&tasks, tid) in attach.iter().zip(named) {
        let answers = ask_as_user(tasks);
        ensure!(
            answers.contains(&Some(true)) && !answers.contains(&Some(false)),
            "you may not trace process {tid}: {CONFINED}. Run it with sudo"
        );
    }
    Ok(())
}

/// Whether a process that the user did not name must be left out.
pub fn forbids_process(pid: Pid) -> bool {
    privilege::is_lent() && ask_as_user(Tasks::Process(pid)).contains(&Some(false))
}

/// What [`may_trace`] says of each thread, when it is asked without capabilities.
fn ask_as_user(tasks: Tasks) -> Vec<Option<bool>> {
    let ask = || match privilege::keep_only(CapabilitySet::empty()) {
        Ok(()) => events::threads_of(&[tasks]).into_iter().map(may_trace).collect(),
        Err(_) => vec![Some(false)],
    };
    std::thread::scope(|scope| crate::base::threads::join(scope.spawn(ask)))
}

/// None if the thread has no memory: it has ended, or is the kernel's.
fn may_trace(tid: Tid) -> Option<bool> {
    match snapshot::memory(tid, 0, &mut [0]) {
        Ok(_) | Err(Errno::EFAULT) => Some(true),
        Err(Errno::ESRCH) => None,
        Err(_) => Some(false),
    }
}

/// A setuid program is mapped before the eBPF side sees its exec. Its addresses are a secret for as
/// long as it runs.
pub fn forbids(body: &Body<'_>) -> bool {
    matches!(body, Body::Mmap(mmap) if may_trace(mmap.tid) == Some(false))
}
