//! What a thread registers with the kernel.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    ids,
    restartable_sequences,
    #[cfg(target_arch = "x86_64")]
    segments,
    #[cfg(target_arch = "x86_64")]
    probes
];

fn ids() {
    let word = zeroed::<i32>();
    row!(SYS_gettid => "gettid()");
    row!(SYS_set_tid_address, word => "set_tid_address({word})");
}

/// The C library has registered an area already, so the kernel refuses these.
fn restartable_sequences() {
    const RSEQ_SLICE_YIELD: i64 = 471;
    let slice = "node_id=0, mm_cid=0, slice_ctrl={request=0, granted=0, __reserved=0}";
    row!(SYS_rseq, place([0xffff_ffff_u64 << 32, 0, 0, 0]), 32, 0, 0x5305_3053
        => "rseq({{cpu_id_start=0, cpu_id=RSEQ_CPU_ID_UNINITIALIZED, rseq_cs=NULL, flags=0, {slice}, __reserved=0}}, \
            32, 0, 0x53053053)");
    let section = place([1_u64 << 32, 0x1000, 0x10, 0x2000]);
    row!(SYS_rseq, place([1 | 2 << 32, section.address(), 0, 0, 9, 0, 0, 0]), 33, 1, 0
        => "rseq({{cpu_id_start=1, cpu_id=2, rseq_cs={{version=0, flags=RSEQ_CS_FLAG_NO_RESTART_ON_PREEMPT, \
            start_ip=0x1000, post_commit_offset=0x10, abort_ip=0x2000}} /* {section} */, flags=0, {slice}, \
            __reserved=0x9}}, 33, RSEQ_FLAG_UNREGISTER, 0)");
    row!(SYS_rseq, section, 20, 0, 0 => "rseq({section}, 20, 0, 0)");
    row!(RSEQ_SLICE_YIELD => "rseq_slice_yield()");
}

/// Only 32-bit programs have thread areas.
#[cfg(target_arch = "x86_64")]
fn segments() {
    let segment = place([1_u32, 0x1000, 0xfffff, 0x51]);
    let shown = "{entry_number=1, base_addr=0x001000, limit=0x0fffff, seg_32bit=1, contents=0, read_exec_only=0, \
                 limit_in_pages=1, seg_not_present=0, useable=1, lm=0}";
    row!(SYS_set_thread_area, segment => "set_thread_area({shown})");
    row!(SYS_get_thread_area, segment => "get_thread_area({{entry_number=1, ...}})");
    row!(SYS_modify_ldt, 1, segment, 16 => "modify_ldt(1, {shown}, 16)");
    row!(SYS_modify_ldt, 0, segment, 8 => "modify_ldt(0, {segment}, 8)");
}

/// Outside the kernel's trampolines these calls fail, the first with a signal.
#[cfg(target_arch = "x86_64")]
fn probes() {
    const URETPROBE: i64 = 335;
    const UPROBE: i64 = 336;
    catch(SIGILL);
    row!(URETPROBE => "uretprobe()");
    // strace 7.2 has no name for this one.
    row!(UPROBE => "{}", if is_oracle() { "syscall_0x150(0, 0, 0, 0, 0, 0)" } else { "uprobe()" });
}
