//! Safe wrappers around the kernel interfaces that no library covers. All `unsafe` code is here.

pub mod perf_event;
pub mod ring;
