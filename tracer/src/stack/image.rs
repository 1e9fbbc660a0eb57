//! What one ELF file knows about its code, by file offset: unwind rules, names and lines.
//!
//! It is a copy. The file is closed, so that the tracer keeps no file system busy.

use super::arm64::Stubs;
use super::cfi::Cfi;
use super::elf::{Elf, Segment};
use super::go::GoTable;
use super::locate::{Locator, MappedFile};
use super::rule::{Machine, Rule};
use super::source_lines::SourceLines;
use super::symbols::Symbols;
use super::walk::Pc;
use super::{Frame, Name};
use crate::base::ids::Pid;

/// How far a program's entry code reaches, where it has no unwind rule to say so.
const ENTRY_CODE_SIZE: u64 = 128;
const X86_SYSCALL_SIZE: u64 = 2;

pub struct Image {
    pub machine: Machine,
    entry: u64,
    segments: Vec<Segment>,
    cfi: Option<Cfi>,
    stubs: Stubs,
    symbols: Symbols,
    go: Option<GoTable>,
    /// Whether lines are wanted.
    source_lines: bool,
    lines: Option<SourceLines>,
}

impl Image {
    pub fn load(
        mut elf: Elf,
        (mapped, pid): (&MappedFile, Pid),
        locator: &mut Locator,
        source_lines: bool,
    ) -> Self {
        let is_enough =
            elf.has_section(".symtab") && (!source_lines || elf.has_section(".debug_info"));
        let mut debug = if is_enough { None } else { locator.debug_file(mapped, &mut elf, pid) };

        let mut symbols = Symbols::default();
        // First, because an exported name is the one that a programmer knows.
        symbols.add(elf.read_functions(".dynsym"));
        let full = elf.read_functions(".symtab");
        let full = full.or_else(|| debug.as_mut()?.read_functions(".symtab"));
        symbols.add(full.or_else(|| elf.mini_debug_info()?.read_functions(".symtab")));

        let lines = source_lines.then(|| {
            let dwarf = debug.as_mut().unwrap_or(&mut elf);
            let supplement = locator.supplement(dwarf, pid);
            SourceLines::load(dwarf, supplement)
        });
        Self {
            machine: elf.machine,
            entry: elf.entry,
            cfi: Cfi::load(&mut elf),
            stubs: Stubs::load(&mut elf),
            go: GoTable::load(&mut elf, source_lines),
            segments: elf.segments,
            source_lines,
            symbols,
            lines: lines.flatten(),
        }
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        self.symbols.weight()
            + self.cfi.as_ref().map_or(0, Cfi::weight)
            + self.go.as_ref().map_or(0, GoTable::weight)
            + self.lines.as_ref().map_or(0, SourceLines::weight)
    }

    pub fn rule(&self, offset: Pc) -> Rule {
        if let Some(rule) = self.stubs.rule(offset) {
            return rule;
        }
        let Some(address) = self.address(offset.within()) else { return Rule::Missing };
        if address == self.entry && !offset.is_return {
            return Rule::Outermost;
        }
        let exact = |address| self.cfi.as_ref()?.rule(address);
        // glibc ends the rules of `clone` just before its `syscall`, for the sake of the child.
        let before_syscall = || {
            let applies = !offset.is_return && self.machine != Machine::Arm64;
            let end = address.checked_sub(X86_SYSCALL_SIZE).filter(|_| applies)?;
            exact(end.checked_sub(1)?).filter(|_| exact(end).is_none())
        };
        let is_near_entry = self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_CODE_SIZE;
        let otherwise = if is_near_entry { Rule::NearEntry } else { Rule::Missing };
        let go = || self.go.as_ref()?.rule(address);
        exact(address).or_else(go).or_else(before_syscall).unwrap_or(otherwise)
    }

    /// The offset of the function that a place lies in.
    pub fn function_start(&self, offset: u64) -> Option<u64> {
        let address = self.address(offset)?;
        offset.checked_sub(address - self.symbols.lookup(address)?.1)
    }

    /// The frame at `offset`, after those that are inlined into it.
    pub fn frames(&self, module: &Name, mut offset: Pc) -> Vec<Frame> {
        // A signal handler returns to the first instruction of a function that never called it.
        offset.is_return &= !matches!(self.rule(offset), Rule::Exact(recipe) if recipe.signal);
        let mut frame = Frame::unnamed(module.clone(), offset.address);
        let Some(address) = self.address(offset.within()) else { return vec![frame] };
        let go = self.go.as_ref();
        let function =
            go.and_then(|go| go.lookup(address)).or_else(|| self.symbols.lookup(address));
        if let Some((name, start)) = function {
            frame.function = Some(name);
            frame.function_offset = Some(address - start + u64::from(offset.is_return));
        }
        let expanded = go.filter(|_| self.source_lines).and_then(|go| go.expand(address, &frame));
        let expanded = expanded.or_else(|| self.lines.as_ref()?.expand(address, &frame));
        expanded.unwrap_or_else(|| vec![frame])
    }

    fn address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.code_address(offset))
    }
}
