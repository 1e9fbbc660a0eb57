//! Gives names, and if they are wanted files and lines, to the places of a call chain.

mod interner;
mod kallsyms;
mod namer;
mod names;
mod source_lines;
mod table;

pub use kallsyms::Kallsyms;
pub use namer::Namer;
