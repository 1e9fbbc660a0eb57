//! Walks a stack: registers and a copy of it in, a chain of places in code out. It gives no names,
//! and never waits for the network.

mod arm64;
mod calls;
mod cfi;
mod cursor;
mod epilogue;
mod gaps;
mod go;
mod hotspot;
mod prologue;
mod registers;
mod rule;
mod rules;
mod tables;
mod walker;

pub use registers::{Registers, Snapshot};
pub use walker::Walker;
