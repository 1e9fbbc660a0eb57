//! The eBPF programs.

#![no_std]
#![no_main]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[aya_ebpf::macros::raw_tracepoint]
fn flush(_: aya_ebpf::programs::RawTracePointContext) -> i32 {
    0
}
