//! Notices a thread that polls: a call fails for now, the thread sleeps, and it tries again.
//!
//! No call in such a loop is slow. So its attempts are sent, a few for each threshold's time, each
//! with the start of the episode.

use tracer_ebpf::settings::{Rule, polling};
use tracer_ebpf::state::{CallState, Thread, Watch};
use tracer_ebpf::why::Retry;

use crate::maps::setting;

const EAGAIN: i64 = -11;
const EACCES: i64 = -13;
const EBUSY: i64 = -16;
const EEXIST: i64 = -17;
const ECONNREFUSED: i64 = -111;

/// So many checks after a sleep are sent, once in this long.
const CHECKS: u64 = 4;
const CHECK_PERIOD_NS: u64 = 250_000_000;

/// The values of `Watch::retry_step`: what the thread did last.
const NOTHING: u64 = 0;
const FAILED: u64 = 1;
const SLEPT: u64 = 2;
/// The attempt after the sleep succeeded. It may be a first step, after which another fails.
const PASSED: u64 = 3;

/// Follows a call or an operation of the watched thread's that has just ended. Returns whether it is an
/// attempt that should be sent.
#[inline(always)]
pub fn follow(watch: &mut Watch, call: &CallState, rule: Rule, result: i64, time: u64) -> bool {
    let fails_for_now = matches!(result, EAGAIN | EACCES | EBUSY | EEXIST | ECONNREFUSED);
    let errno = if fails_for_now && rule.flags & Rule::RETRIED != 0 { -result as u32 } else { 0 };
    (errno != 0 || watch.retry_step != NOTHING) && step(watch, call, rule.flags, errno, time)
}

#[inline(always)]
fn is_sleep(call: &CallState, rule: u16) -> bool {
    rule & Rule::SLEEPS != 0
        || (rule & Rule::SELECTS != 0 && call.args[0] as u32 == 0)
        || (rule & Rule::POLLS != 0 && call.args[1] as u32 == 0)
}

/// Whether a call that has just ended may show what a loop of sleeps is waiting for, and should be sent.
#[inline(always)]
pub fn is_check(thread: &mut Thread, rule: Rule, time: u64) -> bool {
    (rule.flags & (Rule::SLEEPS | Rule::SELECTS | Rule::POLLS) != 0
        || rule.polling != polling::NONE)
        && follow_sleeps(thread, rule.flags, rule.polling, time)
}

#[inline(never)]
fn follow_sleeps(Thread { call, watch, .. }: &mut Thread, rule: u16, part: u8, time: u64) -> bool {
    if part == polling::CHECK {
        let is_due = watch.checks_due != 0;
        watch.checks_due -= u64::from(is_due);
        return is_due;
    }
    let is_pause =
        part == polling::AWAITS_CHILD && time.wrapping_sub(call.entered) >= setting!(slow_ns);
    if !is_pause && !is_sleep(call, rule) {
        return false;
    }
    let is_in_loop = call.entered.wrapping_sub(watch.woke) < setting!(slow_ns);
    (watch.woke, watch.checks_due) = (time, 0);
    if is_in_loop && time.wrapping_sub(watch.checks_sent) >= CHECK_PERIOD_NS {
        (watch.checks_sent, watch.checks_due) = (time, CHECKS);
    }
    false
}

/// `errno` is 0 unless the call has failed for now.
#[inline(never)]
fn step(watch: &mut Watch, call: &CallState, rule: u16, errno: u32, time: u64) -> bool {
    let (is_sleep, fails_for_now, patience) = (is_sleep(call, rule), errno != 0, setting!(slow_ns));
    // The loop does nothing else for long.
    let is_prompt = call.entered.saturating_sub(watch.retry_woke) < patience;
    let is_attempt = is_prompt && watch.retry.sleeps != 0 && call.number == watch.retry.number;
    if is_sleep && is_prompt && watch.retry_step == FAILED {
        (watch.retry_step, watch.retry_woke) = (SLEPT, time);
        watch.retry.sleeps += 1;
    } else if fails_for_now && is_attempt {
        (watch.retry_step, watch.retry_woke) = (FAILED, time);
        let is_due = time - watch.retry_sent >= patience / 4;
        if is_due {
            watch.retry_sent = time;
        }
        return is_due;
    } else if fails_for_now && (!is_prompt || watch.retry.sleeps == 0) {
        watch.retry = Retry { since: call.entered, number: call.number, errno, sleeps: 0 };
        (watch.retry_step, watch.retry_woke) = (FAILED, time);
    } else if is_attempt && watch.retry_step == SLEPT {
        watch.retry_step = PASSED;
        return time - watch.retry.since >= patience;
    } else if is_sleep || !is_prompt {
        (watch.retry, watch.retry_step) = (Retry::default(), NOTHING);
    }
    false
}
