//! A call as it was captured: its registers, its result and what was copied of its process.
//!
//! This is all that the decoder sees of a call.

mod descriptor;
mod identity;
mod memory;
mod runner;

pub use descriptor::{Descriptor, Endpoints, Object, Socket};
pub use identity::Identity;
pub use memory::{Memory, Phase, push_piece};
pub use runner::{AddressSpace, run_plan};
use tracer_ebpf::item;
use tracer_ebpf::settings::FAILURES;

use crate::format::payload::Item;

/// The convention that a call was made in: it decides the numbers and the layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Abi {
    X86_64,
    I386,
    Aarch64,
    /// 32-bit Arm, whose calls are named but not decoded.
    Arm,
}

impl Abi {
    pub const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// That of the 32-bit calls which this machine takes.
    pub const COMPAT: Self = if cfg!(target_arch = "aarch64") { Self::Arm } else { Self::I386 };

    /// The name that marks the calls of a 32-bit convention.
    pub fn compat_name(self) -> Option<&'static str> {
        match self {
            Self::I386 => Some("i386"),
            Self::Arm => Some("arm"),
            Self::X86_64 | Self::Aarch64 => None,
        }
    }

    pub fn to_wire(self) -> u8 {
        match self {
            Self::X86_64 => item::abi::X86_64,
            Self::I386 => item::abi::I386,
            Self::Aarch64 => item::abi::AARCH64,
            Self::Arm => item::abi::ARM,
        }
    }

    pub fn from_wire(abi: u8) -> Option<Self> {
        match abi {
            item::abi::X86_64 => Some(Self::X86_64),
            item::abi::I386 => Some(Self::I386),
            item::abi::AARCH64 => Some(Self::Aarch64),
            item::abi::ARM => Some(Self::Arm),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The call is in progress: only its inputs are known.
    Pending,
    /// The raw result. The kernel's restart codes are among the [`FAILURES`].
    Returned(i64),
    /// The call never returns to the program: it is an exit, or the thread was killed in it.
    Never,
}

impl Outcome {
    pub fn errno(self) -> Option<u16> {
        match self {
            Self::Returned(result) if FAILURES.contains(&result) => Some(-result as u16),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Invocation<'a> {
    pub abi: Abi,
    pub number: u32,
    /// Those past the call's own are 0.
    pub args: [u64; 6],
    pub outcome: Outcome,
    pub memory: Memory<'a>,
}

impl<'a> Invocation<'a> {
    /// With the memory that its own item has.
    #[inline]
    pub fn of_item(item: &Item<'a>) -> Option<Self> {
        let (raw, args, pieces) = item.call()?;
        let outcome = match item.header.kind {
            item::kind::CALL_PENDING => Outcome::Pending,
            _ if item.has(item::Call::NO_RETURN) => Outcome::Never,
            _ => Outcome::Returned(raw.result),
        };
        let abi = Abi::from_wire(raw.abi)?;
        Some(Self { abi, number: raw.number, args, outcome, memory: Memory::new(pieces) })
    }
}
