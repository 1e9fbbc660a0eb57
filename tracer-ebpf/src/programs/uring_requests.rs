//! Remembers each operation of an io_uring from its submission to its last completion.

use tracer_ebpf::at_most;
use tracer_ebpf::item::Call;
use tracer_ebpf::layout::Field;
use tracer_ebpf::plan::Machine;
use tracer_ebpf::settings::{Rule, Settings};
use tracer_ebpf::state::{OpenFile, Thread};
use tracer_ebpf::uring::{
    OPCODES, Operation, Submission, is_on_path, number_of, opcode, opcode_of,
};

use crate::arch::{ABI_32, ABI_64};
use crate::files::{S_IFBLK, S_IFMT, S_IFREG, file_of};
use crate::kernel::{Kernel, PF_IO_WORKER, now, present};
use crate::maps::{shared, switched_on, tables, thread_of};
use crate::multishots::{follow_multishot, forget_multishot};
use crate::operations::{add_operation, operation_of, remove_operation};
use crate::output::count_loss;
use crate::uring_resources::{registered_file, submission_at_head};
use crate::{retries, totals};

/// In `io_sr_msg.flags`.
const RECV_MULTISHOT: u16 = 1 << 1;
/// The result of a timeout that has run out.
const ETIME: i64 = -62;

#[inline(always)]
pub fn rule_of_operation(number: u32) -> Option<Rule> {
    tables()?.operations.get(at_most(opcode_of(number)?.into(), OPCODES - 1)).copied()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn forget_request(request: u64) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    if operation.flags & Operation::MULTISHOT != 0 {
        forget_multishot(request, operation);
    }
    remove_operation(request).into()
}

/// The traced thread that a task submits for. The kernel does not know which thread has written to a queue
/// that it polls, so that is taken to be the first.
#[inline(always)]
fn submitter(task: Kernel) -> Option<&'static mut Thread> {
    let is_polling = task.get::<u32>(Field::TaskFlags) & PF_IO_WORKER != 0;
    let leader = if is_polling { thread_of(task.follow(Field::TaskLeader)) } else { None };
    leader.or_else(|| thread_of(task))
}

#[inline(always)]
fn task_of(request: Kernel) -> Kernel {
    if present(Field::RequestTask) {
        request.follow(Field::RequestTask)
    } else {
        request.follow(Field::RequestTaskContext).follow(Field::TaskContextTask)
    }
}

/// An operation that is too short to be sent may still be what its submitter is waiting for. Those on
/// sockets are told of by their turns.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_reaped(request: u64) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    let kind = Kernel(operation.thread.files[0].inode).get::<u16>(Field::InodeMode) & S_IFMT;
    let number = operation.thread.call.number;
    if kind == S_IFREG || kind == S_IFBLK || is_on_path(number) {
        let is_sample = totals::add_operation(
            &operation.thread,
            operation.seen.saturating_sub(operation.began),
        );
        operation.thread.call.flags |= u32::from(is_sample) * Call::SAMPLED;
    } else if number != number_of(opcode::TIMEOUT) || operation.result != ETIME {
        return 0;
    }
    let Some(Thread { watch, .. }) = submitter(task_of(Kernel(request))) else { return 0 };
    let length = operation.seen.saturating_sub(operation.began.max(watch.since));
    // A server's timers tick whatever it is waiting for.
    if number == number_of(opcode::TIMEOUT) && watch.request != 0 {
        return 0;
    }
    if watch.reaped_span != watch.since || length > watch.reaped_ns.into() {
        watch.reaped_ns = length.min(u32::MAX.into()) as u32;
        watch.reaped_inode = operation.thread.files[0].inode;
        (watch.reaped, watch.reaped_span) = (number, watch.since);
    }
    0
}

/// An operation that has ended is a step in its submitter's loop of attempts, as a call is. It is marked if
/// it is an attempt that should be sent.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_attempt(request: u64) -> i32 {
    let Some(Operation { thread: own, result, began, seen, .. }) = operation_of(request) else {
        return 0;
    };
    let (Some(Thread { watch, .. }), Some(rule)) =
        (submitter(task_of(Kernel(request))), rule_of_operation(own.call.number))
    else {
        return 0;
    };
    // A timer is no sleep if it was cancelled, or if its thread may have served others meanwhile.
    let has_served = watch.request != 0 && watch.since > *began + (*seen - *began) / 2;
    if rule.flags & Rule::SLEEPS != 0 && (*result != ETIME || has_served) {
        return 0;
    }
    if retries::follow(watch, &own.call, rule, *result, *seen) {
        (own.watch.retry, own.call.flags) = (watch.retry, own.call.flags | Call::RETRY);
    }
    0
}

/// Returns 0 if the operation is of no interest, or if the table has no room.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn begin_request(request: u64, task: u64, opcode: u32) -> i32 {
    let number = number_of(opcode as u8);
    let (Some(owner), Some(rule)) = (submitter(Kernel(task)), rule_of_operation(number)) else {
        return 0;
    };
    if rule.flags & Rule::SELECTED == 0 && !switched_on(Settings::WHY) {
        return 0;
    }
    // What an earlier request at this address has left must not stay among its twins.
    forget_request(request);
    let Some(operation) = add_operation(request) else { return 0 };
    if let Some(shared) = shared().filter(|shared| shared.has_operations == 0) {
        shared.has_operations = 1;
    }
    let thread = &mut operation.thread;
    (thread.pid, thread.tid, thread.flags) = (owner.pid, owner.tid, Thread::HAS_POLLED);
    (thread.call.number, thread.call.abi) = (number, ABI_64.into());
    (thread.call.entered, thread.call.instruction) = (now(), request);
    (operation.began, operation.seen) = (thread.call.entered, thread.call.entered);
    operation.result = Machine::NO_RESULT;
    operation.ring = Kernel(request).get(Field::RequestRing);
    operation.process = Kernel(task).get(Field::TaskGlobalProcess);
    if owner.call.abi == ABI_32.into() && rule.flags & (Rule::IOVECS | Rule::MESSAGE) != 0 {
        operation.flags = Operation::OPAQUE;
    }
    1
}

/// For a request that the running task is submitting. `entry` is its place in the queue, or 0 if that is the
/// last to have been taken. Returns whether it is followed.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_submission(request: u64, entry: u64) -> i32 {
    // The last request at this address has found the ring's queue of completions full.
    if entry == 0 && forget_request(request) != 0 {
        count_loss(1, 0, now());
    }
    let (task, ring) = (Kernel::current_task(), Kernel(request).follow(Field::RequestRing));
    let place = if entry == 0 { submission_at_head(ring) } else { Kernel(entry) };
    let submission: Submission = place.read();
    let is_own = submission.user_data == Kernel(request).get::<u64>(Field::RequestUserData)
        && submission.opcode == Kernel(request).get::<u8>(Field::RequestOpcode);
    if (entry == 0 && !is_own) || begin_request(request, task.0, submission.opcode.into()) == 0 {
        return 0;
    }
    let Some(operation) = operation_of(request) else { return 0 };
    operation.thread.call.args = submission.registers();
    let is_multishot = submission.is_multishot();
    let is_skipped = submission.flags & Submission::CQE_SKIP_SUCCESS != 0 && !is_multishot;
    let selects = submission.flags & Submission::BUFFER_SELECT != 0;
    operation.flags |= (u32::from(is_multishot) * Operation::MULTISHOT)
        | (u32::from(is_skipped && entry == 0) * Operation::IS_OVER)
        | (u32::from(selects) * Operation::SELECTS_BUFFER);
    operation.flags |= u32::from(!ring.follow(Field::RingLinkHead).is_null()) * Operation::LINKED;
    if is_multishot {
        follow_multishot(request);
    }
    1
}

/// Notes the file of an operation that the running task is submitting.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn find_file(request: u64) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    let (ring, args) = (Kernel(operation.ring), operation.thread.call.args);
    let (descriptor, slot) = (args[0] as u32, (args[3] >> 32) as u32);
    let file = if operation.thread.call.number == number_of(opcode::CLOSE) && slot != 0 {
        registered_file(ring, slot - 1)
    } else if (args[0] >> 32) as u8 & Submission::FIXED_FILE != 0 {
        registered_file(ring, descriptor)
    } else {
        file_of(Kernel::current_task(), descriptor as i32)
    };
    set_file(&mut operation.thread, file);
    0
}

#[inline(always)]
pub fn set_file(thread: &mut Thread, file: Kernel) {
    let (inode, descriptor) = (file.get(Field::FileInode), thread.call.args[0] as i32);
    thread.files[0] = OpenFile { file: file.0, inode, descriptor, is_set: 1 };
}

/// Takes up a request whose submission was not seen. Of its arguments the kernel has kept too few to
/// show, but enough for the turns of a socket. Returns whether it is followed.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn adopt_request(request: u64, may_go_on: u32) -> i32 {
    let from = Kernel(request);
    let task = task_of(from);
    let opcode: u8 = from.get(Field::RequestOpcode);
    if begin_request(request, task.0, opcode.into()) == 0 {
        return 0;
    }
    let Some(operation) = operation_of(request) else { return 0 };
    let call = &mut operation.thread.call;
    call.flags = Call::NO_ENTRY | Call::NO_ARGS;
    (call.args[0], call.args[5]) = (u32::MAX.into(), from.get(Field::RequestUserData));
    if opcode == opcode::RECV {
        if from.get::<u8>(Field::RequestFlags) & Submission::BUFFER_SELECT == 0 {
            call.args[1] = from.get_optional(Field::ReceiveBuffer);
        } else if from.get_optional::<u16>(Field::ReceiveFlags) & RECV_MULTISHOT != 0 {
            call.args[2] = u64::from(from.get_optional::<u16>(Field::ReceiveGroup)) << 32;
            operation.flags |= Operation::SELECTS_BUFFER;
        }
    }
    if may_go_on != 0 {
        operation.flags |= Operation::MULTISHOT;
        follow_multishot(request);
    }
    1
}

/// The operation that was linked behind a request begins as that ends. A timeout may stand between.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn end_request(request: u64) -> i32 {
    let Some(ended) = operation_of(request) else { return 0 };
    let mut next = Kernel(request).follow(Field::RequestLink);
    if !next.is_null() && ended.flags & Operation::HAS_RESULT != 0 {
        if next.get::<u8>(Field::RequestOpcode) == opcode::LINK_TIMEOUT {
            next = next.follow(Field::RequestLink);
        }
        operation_of(next.0).into_iter().for_each(|next| next.began = ended.seen);
    }
    forget_request(request)
}
