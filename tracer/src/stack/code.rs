//! How a place in code is referred to.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machine {
    #[default]
    X86_64,
    X86,
    Arm64,
}

impl Machine {
    pub fn word_size(self) -> u8 {
        if self == Self::X86 { 4 } else { 8 }
    }
}

/// Where a frame is executing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pc {
    pub address: u64,
    /// It follows a call, and so may lie past the end of the function that made the call.
    pub is_return: bool,
}

impl Pc {
    /// An address within the instruction in progress.
    pub fn within(self) -> u64 {
        self.address.wrapping_sub(self.is_return.into())
    }
}

/// Stands for a file, or for a symbol of generated or kernel code. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(u64);

impl CodeId {
    pub const UNMAPPED: Self = Self(0);
    pub const GENERATED: Self = Self(1);
    pub const KERNEL: Self = Self(2);
    pub const COMPAT_VDSO: Self = Self(3);

    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(4);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// All that decides how a frame reads. For a file, it is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub code: CodeId,
    pub pc: Pc,
}
