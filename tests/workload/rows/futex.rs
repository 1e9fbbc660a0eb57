//! Futexes and robust lists.

use libc::*;
use linux_raw_sys::general::{__NR_futex_requeue, __NR_futex_wait, __NR_futex_wake};
use tracer_tests::case::*;

pub const CASES: &[Case] =
    cases![waits, wakes, priority_inheritance, second_interface, robust_list];

const PRIVATE: i32 = FUTEX_PRIVATE_FLAG;

fn waits() {
    let (word, soon) = (place(5_u32), place([0_i64, 1000]));
    row!(SYS_futex, word, FUTEX_WAIT | PRIVATE, 5, soon => "futex({word}, FUTEX_WAIT_PRIVATE, 5, {{tv_sec=0, tv_nsec=1000}})");
    row!(SYS_futex, word, FUTEX_WAIT, -1, 0 => "futex({word}, FUTEX_WAIT, 4294967295, NULL)");
    row!(SYS_futex, word, FUTEX_WAIT_BITSET | PRIVATE | FUTEX_CLOCK_REALTIME, 5, soon, 0, -1
        => "futex({word}, FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME, 5, {{tv_sec=0, tv_nsec=1000}}, FUTEX_BITSET_MATCH_ANY)");
    row!(SYS_futex, word, 99, 1, 2, 3, 4 => "futex({word}, 0x63 /* FUTEX_??? */, 1, 0x2, 0x3, 0x4)");
}

fn wakes() {
    let (word, other) = (place(5_u32), place(0_u32));
    row!(SYS_futex, word, FUTEX_WAKE | PRIVATE, i32::MAX => "futex({word}, FUTEX_WAKE_PRIVATE, 2147483647)").ok();
    row!(SYS_futex, word, FUTEX_WAKE_BITSET, 1, 0, 0, 6 => "futex({word}, FUTEX_WAKE_BITSET, 1, 0x6)").ok();
    row!(SYS_futex, word, FUTEX_REQUEUE, 1, 2, other => "futex({word}, FUTEX_REQUEUE, 1, 2, {other})").ok();
    row!(SYS_futex, word, FUTEX_CMP_REQUEUE, 1, 2, other, 5 => "futex({word}, FUTEX_CMP_REQUEUE, 1, 2, {other}, 5)").ok();
    row!(SYS_futex, word, FUTEX_WAKE_OP | PRIVATE, 1, 2, other, 0x0400_0001
        => "futex({word}, FUTEX_WAKE_OP_PRIVATE, 1, 2, {other}, FUTEX_OP_SET<<28|0<<12|FUTEX_OP_CMP_GT<<24|0x1)")
    .ok();
    row!(SYS_futex, word, FUTEX_WAKE_OP, 1, 2, other, 0xa000_3000_u32
        => "futex({word}, FUTEX_WAKE_OP, 1, 2, {other}, FUTEX_OP_OPARG_SHIFT<<28|FUTEX_OP_OR<<28|0x3<<12|FUTEX_OP_CMP_EQ<<24|0)")
    .ok();
}

fn priority_inheritance() {
    let (word, other) = (place(0_u32), place(0_u32));
    row!(SYS_futex, word, FUTEX_LOCK_PI, 9, place([1_i64, 2]) => "futex({word}, FUTEX_LOCK_PI, {{tv_sec=1, tv_nsec=2}})").ok();
    row!(SYS_futex, word, FUTEX_TRYLOCK_PI => "futex({word}, FUTEX_TRYLOCK_PI)");
    row!(SYS_futex, word, FUTEX_UNLOCK_PI => "futex({word}, FUTEX_UNLOCK_PI)").ok();
    row!(SYS_futex, word, FUTEX_WAIT_REQUEUE_PI, 1, 0, other => "futex({word}, FUTEX_WAIT_REQUEUE_PI, 1, NULL, {other})");
    row!(SYS_futex, word, FUTEX_CMP_REQUEUE_PI, 1, 2, other, 0 => "futex({word}, FUTEX_CMP_REQUEUE_PI, 1, 2, {other}, 0)").ok();
}

fn second_interface() {
    let (word, other, past) = (place(5_u32), place(0_u32), place([0_i64, 1]));
    let deadline = "{tv_sec=0, tv_nsec=1}, CLOCK_MONOTONIC";
    row!(__NR_futex_wait, word, 5, u32::MAX, 0x82, past, CLOCK_MONOTONIC
        => "futex_wait({word}, 5, FUTEX_BITSET_MATCH_ANY, FUTEX2_SIZE_U32|FUTEX2_PRIVATE, {deadline})");
    row!(__NR_futex_wake, word, 6, 1, 2 => "futex_wake({word}, 0x6, 1, FUTEX2_SIZE_U32)");
    let waiters = place([5, word.address(), 2, 0, other.address(), 0x82]);
    let shown = format!(
        "[{{val=0x5, uaddr={word}, flags=FUTEX2_SIZE_U32}}, {{val=0, uaddr={other}, flags=FUTEX2_SIZE_U32|FUTEX2_PRIVATE}}]"
    );
    row!(SYS_futex_waitv, waiters, 2, 0, past, CLOCK_MONOTONIC => "futex_waitv({shown}, 2, 0, {deadline})");
    row!(__NR_futex_requeue, waiters, 0, 1, 2 => "futex_requeue({shown}, 0, 1, 2)");
    row!(SYS_futex_waitv, place([0_u64, 0, 7 << 32]), 1, 0, 0, 0
        => "futex_waitv([{{val=0, uaddr=NULL, flags=FUTEX2_SIZE_U8, __reserved=0x7}}], 1, 0, NULL, CLOCK_REALTIME)");
}

fn robust_list() {
    let (head, address, size) = (zeroed::<[u64; 3]>(), zeroed::<u64>(), zeroed::<u64>());
    row!(SYS_set_robust_list, head, 24 => "set_robust_list({head}, 24)").ok();
    row!(SYS_get_robust_list, 0, address, size => "get_robust_list(0, [{head}], [24])").ok();
    row!(SYS_get_robust_list, -1, address, size => "get_robust_list(-1, {address}, {size})");
}
