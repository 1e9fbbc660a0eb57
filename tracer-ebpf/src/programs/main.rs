//! The eBPF programs. They follow the targets, time and filter each call, copy its memory by plan,
//! and send it to the CPU's perf ring.
//!
//! Linux 6.1's verifier sets the style. Whatever loops is a global function (`no_mangle`, never
//! inlined), which is verified once; it takes scalars, returns `i32` and looks its state up itself.
//! A global function cannot be given the program's context, so only inlined code sends samples.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "the BPF target has no other atomic operations")]
#![expect(unsafe_code, reason = "every helper of the kernel is an unsafe function")]

mod arch;
mod arrivals;
mod batch;
mod bell;
mod calls;
mod command;
mod context;
mod conversations;
mod copy;
mod deep_sleeps;
mod descriptor;
mod disks;
mod faults;
mod files;
mod frame_requests;
mod held;
mod holes;
mod identity;
mod inputs;
mod interpreters;
mod iovecs;
mod kernel;
mod lifecycle;
mod mapped_inputs;
mod maps;
mod membership;
mod messages;
mod multishots;
mod network;
mod objects;
mod operations;
mod output;
mod overlaps;
mod pieces;
mod preemptors;
mod retries;
mod reuse;
mod rights;
mod rings;
mod samples;
mod scheduler;
mod selection;
mod short_waits;
mod signals;
mod spans;
mod stack_parts;
mod stacks;
mod tasks;
mod tcp;
mod tcp_delays;
mod thread_stacks;
mod totals;
mod turn_pieces;
mod turns;
mod uring;
mod uring_requests;
mod uring_resources;
mod words;
mod xarray;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
