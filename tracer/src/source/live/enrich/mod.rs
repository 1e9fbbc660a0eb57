//! Puts the records in order, and adds what only this machine knows.

pub mod build_ids;
pub mod jit_names;
pub mod kernel_names;
pub mod lookups;
mod map_file;
pub mod merge;
pub mod traced;
