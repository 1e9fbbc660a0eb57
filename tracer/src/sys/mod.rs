//! Safe wrappers around the kernel interfaces that no library covers. All `unsafe` code is here.

#[cfg(test)]
pub mod own_registers;
pub mod perf_event;
pub mod ring;
