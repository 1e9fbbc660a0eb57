//! The kinds of branch that can be asked for, and the class of a branch that was taken.

use std::fmt;

use clap::ValueEnum;
use perf_event_open_sys::bindings as abi;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum BranchKind {
    Any,
    Call,
    Ret,
    IndCall,
    Cond,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchClass {
    Cond,
    Jump,
    IndJump,
    Call,
    IndCall,
    Ret,
    /// Into the kernel or out of it: a syscall, an interrupt, a fault.
    Other,
}

impl BranchKind {
    /// Its bit in `branch_sample_type`.
    pub fn filter(self) -> u64 {
        u64::from(match self {
            Self::Any => abi::PERF_SAMPLE_BRANCH_ANY,
            Self::Call => abi::PERF_SAMPLE_BRANCH_ANY_CALL,
            Self::Ret => abi::PERF_SAMPLE_BRANCH_ANY_RETURN,
            Self::IndCall => abi::PERF_SAMPLE_BRANCH_IND_CALL,
            Self::Cond => abi::PERF_SAMPLE_BRANCH_COND,
        })
    }

    /// The one kind that an event's hardware filter lets through, or else `Any`.
    pub fn sampled_by(branch_sample_type: u64) -> Self {
        const NOT_FILTERS: u32 = abi::PERF_SAMPLE_BRANCH_USER
            | abi::PERF_SAMPLE_BRANCH_KERNEL
            | abi::PERF_SAMPLE_BRANCH_HV
            | abi::PERF_SAMPLE_BRANCH_NO_FLAGS
            | abi::PERF_SAMPLE_BRANCH_NO_CYCLES
            | abi::PERF_SAMPLE_BRANCH_TYPE_SAVE
            | abi::PERF_SAMPLE_BRANCH_HW_INDEX
            | abi::PERF_SAMPLE_BRANCH_PRIV_SAVE
            | abi::PERF_SAMPLE_BRANCH_COUNTERS;
        let filter = branch_sample_type & !u64::from(NOT_FILTERS);
        let mut kinds = Self::value_variants().iter().copied();
        kinds.find(|kind| kind.filter() == filter).unwrap_or(Self::Any)
    }

    /// Whether a branch that passed the filter `sampled` is of this kind; `None` if it cannot be known.
    pub fn has(self, class: Option<BranchClass>, sampled: Self) -> Option<bool> {
        match (self, sampled) {
            (Self::Any, _) | (Self::Call, Self::IndCall) => Some(true),
            _ if self == sampled => Some(true),
            (_, Self::Any) | (Self::IndCall, Self::Call) => class.map(|class| match class {
                BranchClass::Cond => self == Self::Cond,
                BranchClass::Call => self == Self::Call,
                BranchClass::IndCall => matches!(self, Self::Call | Self::IndCall),
                BranchClass::Ret => self == Self::Ret,
                BranchClass::Jump | BranchClass::IndJump | BranchClass::Other => false,
            }),
            _ => Some(false),
        }
    }
}

impl fmt::Display for BranchKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for BranchClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl BranchClass {
    /// From the `PERF_BR_*` type of a branch stack's entry.
    pub fn of_type(kind: u8) -> Option<Self> {
        Some(match u32::from(kind) {
            abi::PERF_BR_UNKNOWN => return None,
            abi::PERF_BR_COND => Self::Cond,
            abi::PERF_BR_UNCOND => Self::Jump,
            abi::PERF_BR_IND => Self::IndJump,
            abi::PERF_BR_CALL | abi::PERF_BR_COND_CALL => Self::Call,
            abi::PERF_BR_IND_CALL => Self::IndCall,
            abi::PERF_BR_RET | abi::PERF_BR_COND_RET => Self::Ret,
            _ => Self::Other,
        })
    }
}

#[cfg(test)]
mod tests {
    use BranchClass::*;

    use super::*;

    #[test]
    fn hardware_filter_vouches_for_entries_of_no_class() {
        let sampled = BranchKind::sampled_by(1 << 10 | 1 << 16 | 1);
        assert_eq!(sampled, BranchKind::Cond);
        assert_eq!(BranchKind::Cond.has(None, sampled), Some(true));
        assert_eq!(BranchKind::Ret.has(None, sampled), Some(false));
        let mixed = BranchKind::sampled_by(1 << 10 | 1 << 4);
        assert_eq!(BranchKind::Cond.has(None, mixed), None);
        assert_eq!(BranchKind::Call.has(Some(IndCall), mixed), Some(true));
        assert_eq!(BranchKind::IndCall.has(None, BranchKind::Call), None);
    }
}
