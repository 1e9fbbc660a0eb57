//! Where records come from: the running kernel, or a file.

pub mod live;
pub mod probe;
pub mod replay;
pub mod sampling;
