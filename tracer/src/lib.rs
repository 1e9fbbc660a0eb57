//! A Linux syscall tracer. The product is the `tracer` binary; this library has no other API.

mod analysis;
mod app;
mod capture;
mod cli;
mod decode;
mod event;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod human;
mod ids;
mod live;
mod output;
mod payload;
mod perf;
mod privilege;
mod probe;
mod procfs;
mod replay;
mod selection;
mod stack;
mod sys;
mod syscall;
mod tally;
mod trace;
mod user;

pub use app::main;
