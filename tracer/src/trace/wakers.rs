//! Tells what ended a sleep. An interrupt is never blamed on the task that it happened to interrupt.

use super::why::{Waker, WakingTask};
use crate::stack::Stack;

/// Functions that the kernel runs a timer, a soft interrupt or a fault from. The innermost decides.
const TIMERS: [&[u8]; 5] = [
    b"hrtimer_wakeup",
    b"__hrtimer_run_queues",
    b"hrtimer_interrupt",
    b"call_timer_fn",
    b"process_timeout",
];
/// A VPN's daemon that writes a packet to its device does the same work, and is no more its sender.
const SOFT_INTERRUPTS: [&[u8]; 4] =
    [b"handle_softirqs", b"__do_softirq", b"net_rx_action", b"tun_get_user"];
const INTERRUPT_PREFIXES: [&[u8]; 4] =
    [b"__handle_irq_event", b"__sysvec_", b"__common_interrupt", b"asm_sysvec_"];
const SIGNALS: [&[u8]; 5] = [
    b"signal_wake_up_state",
    b"complete_signal",
    b"__send_signal_locked",
    b"send_signal_locked",
    b"zap_other_threads",
];
const FAULT: &[u8] = b"handle_mm_fault";

pub fn is_signal(kernel_stack: Option<&Stack>) -> bool {
    let names = kernel_stack
        .into_iter()
        .flat_map(|stack| &stack.frames)
        .filter_map(|frame| frame.function.as_deref());
    names.into_iter().any(|name| SIGNALS.contains(&name))
}

/// `task` is None if the kernel side saw that it was not in a task's call. On a real-time kernel, and
/// under load on any, a thread does the work of timers and soft interrupts: only the stack tells.
pub fn classify(task: Option<WakingTask>, kernel_stack: Option<&Stack>) -> Option<Waker> {
    let frames = kernel_stack.into_iter().flat_map(|stack| &stack.frames);
    let mut has_names = false;
    for name in frames.filter_map(|frame| frame.function.as_deref()) {
        has_names = true;
        if TIMERS.contains(&name) {
            return Some(Waker::Timer);
        } else if SOFT_INTERRUPTS.contains(&name) {
            return Some(Waker::Softirq);
        } else if INTERRUPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            return Some(Waker::Irq);
        } else if name == FAULT {
            return task.map(Waker::Task);
        }
    }
    task.map(Waker::Task).or(has_names.then_some(Waker::Irq))
}
