//! What a span showed of a cause in the kernel, beside the place where it slept.

use std::sync::Arc;

use tracer_ebpf::causes::{self as wire, lock};

use crate::format::payload::{DiskLoad, Item};
use crate::stack::Stack;
use crate::syscall::capture::{Memory, Phase};

/// The ticks of a span that are kept.
const MAX_TICKS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Clues {
    pub ticks: Ticks,
    /// What a hypervisor took from the CPU while the thread had that.
    pub stolen_ns: u64,
    /// The kernel stack of whatever ended the sleep.
    pub woken_from: Option<Arc<Stack>>,
    pub deep_sleep: Option<DeepSleep>,
    pub disk: Option<DiskLoad>,
    pub faults: Option<Faults>,
}

/// The kernel's and the program's stack at ticks that are spread evenly over the span.
#[derive(Clone, Debug, Default)]
pub struct Ticks {
    pub kept: Vec<[Option<Arc<Stack>>; 2]>,
    seen: u64,
    halvings: u32,
}

/// A sleep that only a fatal signal could end, or not even that.
#[derive(Clone, Debug)]
pub struct DeepSleep {
    pub is_uninterruptible: bool,
    pub lock: Option<KernelLock>,
    /// The name of the file that the thread last asked a disk for, if it is between calls.
    pub last_read: Option<Vec<u8>>,
}

/// A file or a directory has the last name in its path.
#[derive(Clone, Debug)]
pub enum KernelLock {
    AddressSpace,
    File(Vec<u8>),
    Directory(Vec<u8>),
}

/// The major faults of a span.
#[derive(Clone, Debug)]
pub struct Faults {
    pub count: u64,
    /// Of most of them.
    pub source: PageSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PageSource {
    File(Vec<u8>),
    Swap,
    Unknown,
}

impl Ticks {
    pub(super) fn add(&mut self, kernel: Option<Arc<Stack>>, user: Option<Arc<Stack>>) {
        if self.kept.len() == MAX_TICKS {
            self.kept = std::mem::take(&mut self.kept).into_iter().step_by(2).collect();
            self.halvings += 1;
        }
        if self.seen.trailing_zeros() >= self.halvings {
            self.kept.push([kernel, user]);
        }
        self.seen += 1;
    }
}

impl DeepSleep {
    pub(super) fn new(sleep: &wire::DeepSleep) -> Self {
        let name = || sleep.name.iter().copied().take_while(|&byte| byte != 0).collect();
        Self {
            is_uninterruptible: sleep.header.flags & wire::DeepSleep::UNINTERRUPTIBLE != 0,
            last_read: (sleep.lock == lock::NONE && sleep.name[0] != 0).then(name),
            lock: match sleep.lock {
                lock::ADDRESS_SPACE => Some(KernelLock::AddressSpace),
                lock::FILE => Some(KernelLock::File(name())),
                lock::DIRECTORY => Some(KernelLock::Directory(name())),
                _ => None,
            },
        }
    }
}

impl PageSource {
    pub(super) fn of_fault(item: &Item<'_>, pieces: &[u8]) -> Self {
        match Memory::new(pieces).descriptor(Phase::Exit, 0) {
            Some(file) => {
                let mut name = Vec::new();
                file.write_name(&mut name);
                Self::File(name)
            }
            None if item.has(wire::MajorFault::ANONYMOUS) => Self::Swap,
            None => Self::Unknown,
        }
    }
}
