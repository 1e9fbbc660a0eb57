//! A sample's branch stack: the last branches that the CPU took, newest first.

use perf_event_open_sys::bindings as abi;

use super::Error;
use super::wire::{Cursor, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branches<'a> {
    pub hw_index: Option<u64>,
    entries: Words<'a>,
    counters: Words<'a>,
}

/// `struct perf_branch_entry`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub mispredicted: bool,
    pub predicted: bool,
    pub in_transaction: bool,
    pub abort: bool,
    pub cycles: u16,
    /// `PERF_BR_*`; 0 is unknown.
    pub kind: u8,
    /// `PERF_BR_SPEC_*`.
    pub speculation: u8,
    /// `PERF_BR_NEW_*`, where `kind` is `PERF_BR_EXTEND_ABI`.
    pub new_kind: u8,
    /// `PERF_BR_PRIV_*`.
    pub privilege: u8,
    pub counters: Option<u64>,
}

impl<'a> Branches<'a> {
    pub(super) fn parse(input: &mut Cursor<'a>, branch_sample_type: u64) -> Result<Self, Error> {
        let has = |bit: u32| branch_sample_type & u64::from(bit) != 0;
        let count = input.u64()?;
        Ok(Self {
            hw_index: input.u64_if(has(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?,
            entries: input.words(count.saturating_mul(3))?,
            counters: input.words(if has(abi::PERF_SAMPLE_BRANCH_COUNTERS) { count } else { 0 })?,
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Branch> + 'a {
        (0..).map_while(move |index| self.get(index))
    }

    fn get(self, index: usize) -> Option<Branch> {
        let flags = self.entries.get(3 * index + 2)?;
        let field = |offset, width| self.entries.order.bit_field(flags, offset, width);
        Some(Branch {
            from: self.entries.get(3 * index)?,
            to: self.entries.get(3 * index + 1)?,
            mispredicted: field(0, 1) != 0,
            predicted: field(1, 1) != 0,
            in_transaction: field(2, 1) != 0,
            abort: field(3, 1) != 0,
            cycles: field(4, 16) as u16,
            kind: field(20, 4) as u8,
            speculation: field(24, 2) as u8,
            new_kind: field(26, 4) as u8,
            privilege: field(30, 3) as u8,
            counters: self.counters.get(index),
        })
    }
}
