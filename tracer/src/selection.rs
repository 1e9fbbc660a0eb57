//! Which calls are shown, and which of those get a stack.

use std::num::NonZeroU64;
use std::time::Duration;

use tracer_ebpf::settings::status;

use crate::syscall::Set;

#[derive(Clone, Debug)]
pub struct Selection {
    pub calls: Set,
    pub statuses: Statuses,
    /// Only calls that took at least this long.
    pub slow: Option<Duration>,
    /// Only calls that name one of these paths, or use a descriptor of one. Empty for all calls.
    pub paths: Vec<Vec<u8>>,
    /// Bit `n - 1` shows signal `n`.
    pub signals: u64,
    /// New threads and processes are traced too.
    pub follow: bool,
    pub stacks: StackConditions,
}

bitflags::bitflags! {
    /// How a call may end.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Statuses: u32 {
        const SUCCESSFUL = status::SUCCESSFUL;
        const FAILED = status::FAILED;
        const UNFINISHED = status::UNFINISHED;
    }
}

/// Any one of these earns a call that is shown its stack.
#[derive(Clone, Debug, Default)]
pub struct StackConditions {
    pub calls: Option<Set>,
    pub slow: Option<Duration>,
    pub failed: bool,
    pub every: Option<NonZeroU64>,
}

impl Selection {
    /// Whether a call is known to be shown as soon as it begins.
    pub fn is_decided_at_entry(&self) -> bool {
        self.statuses.is_all() && self.slow.is_none()
    }
}

impl StackConditions {
    pub fn any(&self) -> bool {
        self.calls.is_some() || self.slow.is_some() || self.failed || self.every.is_some()
    }
}
