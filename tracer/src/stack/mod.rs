//! Turns registers and a copy of a stack into named frames.
//!
//! In: each process's executable mappings, in time order, and snapshots. Out: shared [`Stack`]s.
//! Only ELF files are read, and only once a frame lies in them. A frame always lies in code that
//! was mapped, a name is given only to an address inside its symbol, and a stack whose outermost
//! frame was not reached says why.

mod arm64;
mod catalog;
mod cfi;
mod debuginfod;
mod elf;
mod frame;
mod go;
mod image;
mod instructions;
mod interner;
mod jit;
mod kallsyms;
mod locate;
mod prologue;
mod ranges;
mod reach;
mod registers;
mod rule;
mod source_lines;
mod space;
mod symbols;
#[cfg(test)]
mod tests;
mod unwinder;
mod walk;

use std::path::PathBuf;

pub use debuginfod::Debuginfod;
pub use elf::Layout;
pub use frame::{Cut, Frame, Name, Stack, StackId};
pub use jit::{JIT_HINT, is_generated, is_jit_name};
pub use kallsyms::Kallsyms;
pub use reach::{Handle, Lineage, undeleted};
pub use registers::{Registers, Snapshot};
pub use rule::Machine;
pub use unwinder::Unwinder;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Add files, lines and inlined frames.
    pub source_lines: bool,
    /// Where the ELF files are, in place of `/`.
    pub symfs: Option<PathBuf>,
    /// The processes are running on this machine, and their files can be reached through them.
    pub is_live: bool,
}

/// An executable mapping.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'a> {
    pub start: u64,
    pub len: u64,
    pub file_offset: u64,
    /// As the kernel gives it: a file's path, `//anon`, `[vdso]`.
    pub path: &'a [u8],
    pub identity: Identity<'a>,
}

/// What tells the file that was mapped from another at the same path.
#[derive(Clone, Copy, Debug)]
pub enum Identity<'a> {
    BuildId(&'a [u8]),
    Inode { device: u64, inode: u64 },
    Unknown,
}
