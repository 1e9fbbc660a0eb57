//! Bytes on the wire and on disk: perf's records and files, and our items inside its samples.

pub mod payload;
pub mod perf;
