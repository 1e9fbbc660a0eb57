//! Times and filters each operation inside an io_uring, and sends those that the selection wants.
//!
//! Its inputs are read as it is submitted, since the program may then reuse all but its buffers. The rest is
//! read as its completion is posted, if that happens in its own process.
//!
//! Verifying is most of the tracer's start, so one program does all of that, in the smallest build that the
//! flags allow. It is on the submissions, and the programs on the other tracepoints go on in it.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{PerCpuArray, ProgramArray};
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::item::{Call, Stack, kind};
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece;
use tracer_ebpf::plan::BYTE_BUDGET;
use tracer_ebpf::settings::{Rule, Settings, status};
use tracer_ebpf::uring::{Operation, Submission, holds_its_file, returns_descriptor};
use tracer_ebpf::why::Circumstances;

use crate::batch::Batch;
use crate::copy::Writer;
use crate::descriptor::{describe_file, describe_fully};
use crate::frame_requests::{AFTER_CALL, pass_on};
use crate::inputs::rejects_most;
use crate::kernel::{Kernel, Task, load, now, offset};
use crate::maps::{is_marked, setting, switched_on, thread_of};
use crate::multishots::multishot_of;
use crate::operations::operation_of;
use crate::output::{Context, Single, count_loss, header};
use crate::pieces::Pieces;
use crate::selection::{
    has_stack_by_outcome, is_nth_for_stack, is_shown, is_wanted_error, status_of,
};
use crate::stacks::send_with_stack;
use crate::uring_requests::{
    adopt_request, end_request, find_file, note_attempt, note_reaped, note_submission,
    rule_of_operation, set_file,
};
use crate::uring_resources::provided_buffer;
use crate::{totals, turns};

/// Among the flags of a completion, whose upper half is the id of a provided buffer.
const HAS_BUFFER: u32 = 1 << 0;
const MORE_TO_COME: u32 = 1 << 1;
/// The second completion of a send without a copy, which only says that its buffer is free.
const NOTIFICATION: u32 = 1 << 3;
const BUFFER_GOES_ON: u32 = 1 << 4;

#[map]
static SUBMISSIONS: ProgramArray = ProgramArray::with_max_entries(1, 0);

/// The address of the arguments of each tracepoint that is going on in that program, or 0. The kernel lets
/// no program interrupt itself.
struct HandedOver {
    refusal: u64,
    completion: u64,
}

#[map]
static HANDED_OVER: PerCpuArray<HandedOver> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn handed_over() -> Option<&'static mut HandedOver> {
    // SAFETY: the value lives as long as the program, and these are plain integers.
    HANDED_OVER.get_ptr_mut(0).map(|it| unsafe { &mut *it })
}

#[inline(always)]
fn hand_over(context: &RawTracePointContext, place: impl Fn(&mut HandedOver) -> &mut u64) -> u32 {
    if let Some(handed_over) = handed_over() {
        *place(handed_over) = Task(context.as_ptr()).address().0;
        pass_on(Context(context.as_ptr()), &SUBMISSIONS);
    }
    0
}

#[raw_tracepoint]
fn io_uring_req_failed(context: RawTracePointContext) -> u32 {
    hand_over(&context, |it| &mut it.refusal)
}

#[raw_tracepoint]
fn io_uring_complete(context: RawTracePointContext) -> u32 {
    hand_over(&context, |it| &mut it.completion)
}

#[raw_tracepoint]
fn io_uring(context: RawTracePointContext) -> u32 {
    follow::<false, false, false>(Context(context.as_ptr()))
}

#[raw_tracepoint]
fn stack_io_uring(context: RawTracePointContext) -> u32 {
    follow::<true, false, false>(Context(context.as_ptr()))
}

#[raw_tracepoint]
fn full_io_uring(context: RawTracePointContext) -> u32 {
    follow::<true, true, false>(Context(context.as_ptr()))
}

#[raw_tracepoint]
fn why_io_uring(context: RawTracePointContext) -> u32 {
    follow::<false, true, true>(Context(context.as_ptr()))
}

/// A request that was waiting for its file is ready. For a multishot from before the attach, this is the
/// only sight of it.
#[raw_tracepoint]
fn io_uring_task_add(context: RawTracePointContext) -> u32 {
    let request = context.arg(0);
    if operation_of(request).is_none()
        && Kernel(request).get::<u8>(Field::RequestFlags) & Submission::CQE_SKIP_SUCCESS == 0
    {
        adopt_request(request, 1);
    }
    0
}

#[inline(always)]
fn follow<const STACKS: bool, const DESCRIBES: bool, const EXPLAINS: bool>(
    context: Context,
) -> u32 {
    let mut request = 0;
    observe(Task(context.0).address().0, &raw mut request);
    let Some(operation) = operation_of(request) else { return 0 };
    let Some(rule) = rule_of_operation(operation.thread.call.number) else { return 0 };
    if DESCRIBES && has(operation, Operation::HAS_RESULT) {
        set_file(&mut operation.thread, Kernel(request).follow(Field::RequestFile));
    } else if DESCRIBES {
        find_file(request);
    }
    if EXPLAINS && has(operation, Operation::HAS_RESULT) {
        note_attempt(request);
        note_reaped(request);
    }
    if rule.flags & Rule::SELECTED != 0 {
        if STACKS && setting!(stack_streams) != 0 && !has(operation, Operation::HAS_RESULT) {
            take_stack(context, operation, rule);
        }
        if is_to_be_written(request) != 0 {
            write::<DESCRIBES, EXPLAINS>(context, operation, rule);
        }
    }
    if EXPLAINS {
        turns::of_operation(context, operation, rule);
    }
    let has_taken_stack = STACKS && operation.stack != 0 && !has(operation, Operation::HAS_RESULT);
    operation.began = operation.seen;
    operation.thread.call.flags &=
        !(Call::NO_ENTRY | Call::RETRY | Call::SAMPLED | Call::UNSELECTED);
    if has(operation, Operation::IS_OVER) {
        end_request(request);
    }
    if has_taken_stack {
        pass_on(context, &AFTER_CALL);
    }
    0
}

/// It is read anew each time, or the verifier would check all between for both answers.
#[inline(always)]
fn has(operation: &Operation, flags: u32) -> bool {
    load(&operation.flags) & flags != 0
}

/// Takes the address of a tracepoint's arguments, brings the operation up to date, and gives its request.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn observe(arguments: u64, found: *mut u64) -> i32 {
    // SAFETY: the verifier checks that the pointer is null or has a word behind it.
    let (Some(found), Some(from)) = (unsafe { found.as_mut() }, handed_over()) else { return 0 };
    let [first, second]: [u64; 2] = Kernel(arguments).read();
    if from.completion != arguments {
        let is_refused = from.refusal == arguments;
        from.refusal = if is_refused { 0 } else { from.refusal };
        let (request, entry) = if is_refused { (second, first) } else { (first, 0) };
        if is_marked(Task::current()) && note_submission(request, entry) != 0 {
            *found = request;
        }
        return 0;
    }
    from.completion = 0;
    // Before Linux 6.13 the fields of the completion were arguments of their own.
    let (user_data, result, flags) = if offset(Field::CompletionParameters) > 4 {
        let [user_data, result, flags]: [u64; 3] = Kernel(arguments).plus(16).read();
        (user_data, result as i32, flags as u32)
    } else {
        let [user_data, rest]: [u64; 2] = Kernel(Kernel(arguments).plus(16).read()).read();
        (user_data, rest as i32, (rest >> 32) as u32)
    };
    *found = find_request(first, second, user_data, flags);
    if let Some(operation) = operation_of(*found) {
        (operation.result, operation.seen) = (result.into(), now());
        operation.flags |= Operation::HAS_RESULT | (u32::from(second != 0) * Operation::IS_OVER);
        note_completion(*found, flags);
    }
    0
}

/// 0 for a completion that is of no operation, such as a message from another ring.
#[inline(always)]
fn find_request(ring: u64, request: u64, user_data: u64, flags: u32) -> u64 {
    if request == 0 {
        return if flags & MORE_TO_COME != 0 { multishot_of(ring, user_data) } else { 0 };
    }
    if flags & NOTIFICATION != 0 {
        0
    } else {
        claim_request(request, ring, user_data) as u64 * request
    }
}

/// Returns 1 if the table has the request now. What it had may have been left by an earlier one there.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn claim_request(request: u64, ring: u64, user_data: u64) -> i32 {
    match operation_of(request) {
        Some(operation) if operation.ring == ring && operation.thread.call.args[5] == user_data => {
            1
        }
        Some(operation)
            if operation.ring == ring && operation.flags & Operation::MULTISHOT != 0 =>
        {
            1
        }
        _ => adopt_request(request, 0),
    }
}

/// Finds the file that the request has used, and the buffer that the kernel has chosen for it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_completion(request: u64, flags: u32) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    let Some(rule) = rule_of_operation(operation.thread.call.number) else { return 0 };
    let args = &mut operation.thread.call.args;
    if operation.flags & Operation::SELECTS_BUFFER != 0 {
        let kind = rule.flags & (Rule::RECEIVES | Rule::IOVECS | Rule::MESSAGE);
        let (ring, group, id) =
            (Kernel(operation.ring), (args[2] >> 32) as u16, (flags >> 16) as u16);
        let is_whole =
            kind == Rule::RECEIVES && flags & (HAS_BUFFER | BUFFER_GOES_ON) == HAS_BUFFER;
        args[1] =
            if is_whole { provided_buffer(ring, group, id, operation.result as u32) } else { 0 };
    }
    if Kernel::current_task().get::<u32>(Field::TaskGlobalProcess) != operation.process {
        operation.flags |= Operation::OPAQUE;
    }
    0
}

/// Whether the operation will deserve it may show only as it ends, when its submitter has gone on. So each
/// call that submits has a stack taken, which its operations share.
#[inline(always)]
fn take_stack(context: Context, operation: &mut Operation, rule: Rule) {
    let is_deserved = is_nth_for_stack() || rule.flags & Rule::STACK != 0;
    let may_deserve = setting!(stack_slow_ns) != 0 || switched_on(Settings::STACK_ON_FAILURE);
    // The thread that polls a queue has no stack of the program's.
    let Some(thread) = thread_of(Kernel::current_task())
        .filter(|thread| (is_deserved || may_deserve) && thread.tid == operation.thread.tid)
    else {
        return;
    };
    operation.flags |= u32::from(is_deserved) * Operation::DESERVES_STACK;
    if thread.call.flags & Call::SUBMITTED == 0 {
        let time = operation.began;
        let header = header::<Stack>(kind::SUBMITTER, 0, thread, time);
        let stack_pointer = Task::current().own_registers().stack_pointer();
        // A stack that the ring refuses is missed where it is looked for.
        send_with_stack(context, stack_pointer, &Single::new(Stack { header, entered: time }));
        (thread.call.flags, thread.submitted) = (thread.call.flags | Call::SUBMITTED, time);
    }
    operation.stack = thread.submitted;
}

/// A completion is if it is shown and not just counted, or is an attempt or a sample. So is the submission of an operation
/// that has a completion only if it fails. Of any other submission the inputs are kept.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_to_be_written(request: u64) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    let has_result = operation.flags & Operation::HAS_RESULT != 0;
    if operation.flags & Operation::IS_OVER == 0 && !has_result {
        return (!switched_on(Settings::COUNT)).into();
    }
    let status = if has_result { status_of(operation.result) } else { status::UNFINISHED };
    let (duration, has_failed) = (operation.seen - operation.began, status == status::FAILED);
    let call = &mut operation.thread.call;
    call.flags |= u32::from(!has_result) * (Call::NO_ENTRY | Call::NO_RETURN);
    operation.flags &= !Operation::EARNS_STACK;
    operation.flags |= u32::from(has_stack_by_outcome(status, duration)) * Operation::EARNS_STACK;
    let is_wanted =
        is_shown(status, duration) && (!has_failed || is_wanted_error(operation.result));
    if !is_wanted {
        call.flags |= Call::UNSELECTED;
        return (call.flags & (Call::RETRY | Call::SAMPLED) != 0).into();
    }
    (!(switched_on(Settings::COUNT) && totals::count(call, has_failed, duration))).into()
}

#[inline(always)]
fn is_selected(operation: &Operation) -> bool {
    load(&operation.thread.call.flags) & Call::UNSELECTED == 0
}

#[inline(always)]
fn write<const DESCRIBES: bool, const EXPLAINS: bool>(
    context: Context,
    operation: &mut Operation,
    rule: Rule,
) {
    const ENDS_ITEM: u32 = Operation::HAS_RESULT | Operation::IS_OVER;
    let Some(batch) = Batch::acquire() else {
        let is_call = has(operation, ENDS_ITEM) && is_selected(operation);
        return count_loss(is_call.into(), (!is_call).into(), operation.seen);
    };
    let writer = Writer::begin(batch, context, &operation.thread, rule);
    writer.append_stash(&operation.thread);
    let request = operation.thread.call.instruction;
    // The first phase is 0.
    let plan = (plan_of(request) as u16, (operation.flags / Operation::HAS_RESULT % 2) as u8);
    if !writer.run::<false>(plan, BYTE_BUDGET, &operation.thread, operation.result) {
        operation.thread.call.flags |= Call::CUT;
    }
    if DESCRIBES && switched_on(Settings::DESCRIPTORS) {
        describe_files(batch, operation, rule);
    }
    if has(operation, ENDS_ITEM) {
        append_times(batch.index.get(), request);
        if EXPLAINS {
            append_retry(batch.index.get(), request);
        }
        writer.end_call(
            kind::OPERATION,
            operation.thread.call.flags,
            operation.result,
            operation.seen,
        );
        batch.count(is_selected(operation), operation.seen);
    } else {
        writer.end_entry(&mut operation.thread);
    }
    batch.release(context);
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn plan_of(request: u64) -> i32 {
    let Some(operation) = operation_of(request) else { return 0 };
    let Some(rule) = rule_of_operation(operation.thread.call.number) else { return 0 };
    let has_plain_buffer = rule.flags & (Rule::IOVECS | Rule::MESSAGE) == 0
        && rule.flags & (Rule::SENDS | Rule::RECEIVES) != 0;
    i32::from(match operation.flags {
        flags if flags & Operation::OPAQUE != 0 => 0,
        _ if operation.thread.call.flags & Call::NO_ARGS != 0 => 0,
        flags if flags & Operation::HAS_RESULT != 0 => rule.exit_plan,
        _ if has_plain_buffer && rejects_most() => 0,
        _ if rule.input_plan != 0 => rule.input_plan,
        _ => rule.entry_plan,
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn append_times(index: u32, request: u64) -> i32 {
    let (Some(batch), Some(operation)) = (Batch::get(index), operation_of(request)) else {
        return 0;
    };
    if operation.began != operation.thread.call.entered {
        Pieces(batch).commit(piece::kind::BEGAN, operation.began, 0);
    }
    if operation.stack != 0
        && operation.flags & (Operation::DESERVES_STACK | Operation::EARNS_STACK) != 0
    {
        Pieces(batch).commit(piece::kind::SUBMITTER, operation.stack, 0);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn append_retry(index: u32, request: u64) -> i32 {
    if let (Some(batch), Some(Operation { thread, .. })) =
        (Batch::get(index), operation_of(request))
        && thread.call.flags & Call::RETRY != 0
    {
        batch.phase.set(piece::phase::EXIT.into());
        let body = Circumstances { retry: thread.watch.retry, ready: -1, ..Default::default() };
        Pieces(batch).append(piece::kind::CIRCUMSTANCES, 0, body);
    }
    0
}

/// Where most operations are rejected, a file is described only as its request ends, which holds it until
/// then. The file of a linked operation may be one that those before it have yet to open.
#[inline(always)]
fn describe_files(batch: &Batch, operation: &mut Operation, rule: Rule) {
    let (index, flags, call) = (batch.index.get(), load(&operation.flags), &operation.thread.call);
    let is_own_result =
        flags & (Operation::HAS_RESULT | Operation::OPAQUE) == Operation::HAS_RESULT;
    if is_own_result && returns_descriptor(call.number, &call.args) {
        describe_file(index, operation.result.max(-1) as i32);
    }
    let is_put_off = flags & (Operation::HAS_RESULT | Operation::IS_OVER) == 0
        && holds_its_file(call.number)
        && (rejects_most() || flags & Operation::LINKED != 0);
    if has(operation, Operation::DESCRIBED) || is_put_off || rule.descriptors[0] != 1 {
        return;
    }
    let file = operation.thread.files[0];
    let is_last_chance = file.file != 0 || !holds_its_file(call.number);
    let is_kept = is_last_chance && !has(operation, Operation::HAS_RESULT);
    operation.flags |= u32::from(is_kept) * Operation::DESCRIBED;
    batch.phase.set(piece::phase::ENTRY.into());
    describe_fully(index, file.descriptor, file.file);
}
