//! What the names in a stack mean for each runtime: whose code a frame is, and which stall it shows.
//!
//! All names are in the runtimes' tables. A `*` in one stands for any text.

mod code;
pub mod databases;
pub mod go;
pub mod java;
pub mod node;
mod pattern;
mod php;
pub mod pools;
pub mod python;
mod ruby;
mod signs;
#[cfg(test)]
mod tests;

pub use code::{code_of, folded, is_of_runtime, place, user_code};
pub use signs::{Sign, sign_of_sleep, sign_of_work};

use crate::stack::FrameKind;

const ALL: [&Runtime; 6] =
    [&python::TABLE, &java::TABLE, &node::TABLE, &go::TABLE, &ruby::TABLE, &php::TABLE];

type Patterns = &'static [&'static str];

struct Runtime {
    /// None if its code is compiled ahead, and so known by its source files.
    kind: Option<FrameKind>,
    sources: Patterns,
    /// The paths of the files that it is itself made of.
    modules: Patterns,
    /// The native functions that only take one of the program's to the next.
    plumbing: Patterns,
    /// The same, of those that it makes in its own language.
    glue: Patterns,
    library_files: Patterns,
    library_functions: Patterns,
    /// The methods that a library makes from a text, which then stands for their file.
    generated: Patterns,
    /// Functions that serve for ever, so that their callers have no part in what they call.
    loops: Patterns,
    signs: &'static [Sign],
}

const PLAIN: Runtime = Runtime {
    kind: None,
    sources: &[],
    modules: &[],
    plumbing: &[],
    glue: &[],
    library_files: &[],
    library_functions: &[],
    generated: &[],
    loops: &[],
    signs: &[],
};
