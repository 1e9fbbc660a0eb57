//! A Linux syscall tracer. The product is the `tracer` binary; this library has no other API.

mod capture;
mod decode;
mod ids;
mod output;
mod perf;
mod stack;
mod sys;
mod syscall;
