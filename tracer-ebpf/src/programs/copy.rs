//! Writes a call into a batch: its item, then the pieces that its plan asks for.
//!
//! A call that outgrows a sample is sent in parts, and its last item completes it.

use aya_ebpf::helpers::generated as helpers;
use tracer_ebpf::at_most;
use tracer_ebpf::item::{Call, kind};
use tracer_ebpf::layout::Field;
use tracer_ebpf::piece::{self, image};
use tracer_ebpf::plan::{MAX_STEPS, Register, STEP_BUDGET, Target};
use tracer_ebpf::settings::{Rule, Settings};
use tracer_ebpf::state::{STASH_BYTES, Thread};

use crate::batch::{Batch, SPILL_AT};
use crate::descriptor::{describe_file, describe_input};
use crate::files::netlink_protocol;
use crate::holes::is_hole;
use crate::identity::append_identity;
use crate::kernel::{Kernel, Loop, count_turns, load_user, repeat};
use crate::maps::{switched_on, tables, thread_of};
use crate::output::{Context, header};
use crate::pieces::Pieces;
use crate::words;

/// The smallest page size: memory is readable or not in such units.
const PAGE: u64 = 4096;

/// The call that is being written, as the last item of a batch.
#[derive(Clone, Copy)]
pub struct Writer {
    pub batch: &'static Batch,
    context: Context,
}

impl Writer {
    #[inline(always)]
    pub fn begin(batch: &'static Batch, context: Context, thread: &Thread, rule: Rule) -> Self {
        let (start, state) = (batch.len.get(), &thread.call);
        let call = Call {
            header: header::<Call>(kind::CALL_PART, 0, thread, state.entered),
            entered: state.entered,
            result: 0,
            number: state.number,
            abi: state.abi as u8,
            arg_count: rule.arg_count,
            reserved: 0,
        };
        let place = batch.at::<Call>(start);
        // SAFETY: there is room for a piece of any length.
        unsafe { place.write(call) };
        // Arguments past the call's own are overwritten by what follows.
        words::copy(place.wrapping_add(1).cast(), &state.args);
        batch.item.set(start);
        batch.len.set(start + size_of::<Call>() as u32 + 8 * u32::from(rule.arg_count));
        Self { batch, context }
    }

    #[inline(always)]
    fn call(&mut self) -> &mut Call {
        // SAFETY: `begin` wrote it, and the batch is ours.
        unsafe { &mut *self.batch.at(self.batch.item.get()) }
    }

    #[inline(always)]
    pub fn set_stack_pointer(self, address: u64) {
        // SAFETY: the batch is ours, and no step is running.
        let machine = unsafe { &mut *self.batch.machine.get() };
        machine.registers[usize::from(Register::STACK.0)] = address;
    }

    /// Runs a plan for the current thread, until it has copied `budget` bytes. Returns whether it
    /// ran to its end. Only a `FULL` program has the code that describes descriptors.
    #[inline(always)]
    pub fn run<const FULL: bool>(
        self,
        (plan, phase): (u16, u8),
        budget: u32,
        thread: &Thread,
        result: i64,
    ) -> bool {
        // SAFETY: the batch is ours, and no step is running.
        let machine = unsafe { &mut *self.batch.machine.get() };
        machine.registers[..6].copy_from_slice(&thread.call.args);
        machine.registers[usize::from(Register::RESULT.0)] = result as u64;
        machine.next = plan.into();
        self.batch.phase.set(phase.into());
        self.batch.task.set(Kernel::current_task().0);
        self.batch.budget.set(budget);
        self.batch.copied.set(0);
        self.batch.faulted.set(0);
        self.batch.rank.set(0);
        repeat(STEP_BUDGET, Steps::<FULL>(self)) && self.batch.copied.get() < budget
    }

    /// Sends the call so far as a part if the batch is full, and goes on in a copy of its item.
    #[inline(always)]
    fn make_room(&mut self) {
        if self.batch.len.get() as usize >= SPILL_AT {
            self.spill();
        }
    }

    #[inline(never)]
    fn spill(mut self) {
        self.end_part();
        let whole = self.batch.at::<Call>(self.batch.item.get());
        let kept = size_of::<Call>() as u32 + 8 * u32::from(self.call().arg_count);
        self.batch.send(self.context);
        // SAFETY: sending leaves the bytes as they were, and both places have room.
        unsafe {
            let size = (size_of::<Call>() + size_of::<[u64; 6]>()) as u32;
            helpers::bpf_probe_read_kernel(self.batch.at(0), size, whole.cast());
        }
        self.batch.item.set(0);
        self.batch.len.set(kept);
    }

    #[inline(always)]
    fn set_size(&mut self) {
        self.call().header.size = (self.batch.len.get() - self.batch.item.get()) as u16;
    }

    #[inline(always)]
    fn end_part(&mut self) {
        self.set_size();
        self.batch.count(false, self.call().entered);
    }

    /// The caller counts the item, or takes it out of the batch again.
    #[inline(always)]
    pub fn end_call(mut self, kind: u8, flags: u32, result: i64, time: u64) {
        let call = self.call();
        (call.header.kind, call.header.flags, call.header.time) = (kind, flags, time);
        call.result = result;
        self.set_size();
    }

    /// Ends the entry's item: its pieces move to the thread if they fit, and else are sent.
    #[inline(always)]
    pub fn end_entry(mut self, thread: &mut Thread) {
        let len = self.batch.copied.get();
        if len as usize > STASH_BYTES {
            return self.end_part();
        }
        let pieces = self.batch.at::<u8>(self.batch.len.get() - len);
        copy_stash(thread.stash.as_mut_ptr(), pieces, len);
        thread.call.stash_len = len;
        self.batch.len.set(self.batch.item.get());
    }

    #[inline(always)]
    pub fn append_stash(self, thread: &Thread) {
        let (start, len) = (self.batch.len.get(), thread.call.stash_len);
        if len != 0 {
            copy_stash(self.batch.at(start), thread.stash.as_ptr(), len);
            self.batch.len.set(start + len);
        }
    }

    #[inline(always)]
    pub fn append_instruction(self, address: u64) {
        Pieces(self.batch).commit(piece::kind::INSTRUCTION, address, 0);
    }

    /// Appends the strings that the kernel has put on the stack of a new image.
    #[inline(always)]
    pub fn append_image(mut self, with_arguments: bool) {
        let index = self.batch.index.get();
        self.make_room();
        copy_image(index, image::PATH);
        if with_arguments {
            self.make_room();
            copy_image(index, image::ARGUMENTS);
        }
        self.make_room();
        copy_image(index, image::ENVIRONMENT);
    }
}

struct Steps<const FULL: bool>(Writer);

impl<const FULL: bool> Loop for Steps<FULL> {
    #[inline(always)]
    fn turn(&mut self) -> bool {
        let batch = self.0.batch;
        if batch.copied.get() >= batch.budget.get() {
            return false;
        }
        self.0.make_room();
        (if FULL { take_full_step(batch.index.get()) } else { take_step(batch.index.get()) }) != 0
    }
}

/// Turns a multiplexed call of the running thread into the one that it stands for.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn unpack() -> i32 {
    let Some(thread) = thread_of(Kernel::current_task()) else { return 0 };
    thread.call.unpack(|address, words, count| {
        let (len, from) = (4 * at_most(count, words.len()) as u32, address as usize as _);
        // SAFETY: the words have room, and the helper checks the source.
        unsafe { helpers::bpf_probe_read_user(words.as_mut_ptr().cast(), len, from) == 0 }
    });
    0
}

#[inline(always)]
fn copy_stash(to: *mut u8, from: *const u8, len: u32) {
    let len = at_most(len as usize, STASH_BYTES) as u32;
    // SAFETY: the verifier checks that `to` has room, and the helper checks `from`.
    unsafe { helpers::bpf_probe_read_kernel(to.cast(), len, from.cast()) };
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn take_step(index: u32) -> i32 {
    step::<false>(index)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn take_full_step(index: u32) -> i32 {
    step::<true>(index)
}

/// Takes the next step of the batch's plan. Returns 0 once the plan is over.
#[inline(always)]
fn step<const FULL: bool>(index: u32) -> i32 {
    let (Some(batch), Some(tables)) = (Batch::get(index), tables()) else { return 0 };
    // SAFETY: the caller holds the batch, and nothing that a step calls touches the machine.
    let machine = unsafe { &mut *batch.machine.get() };
    let step = &tables.steps[machine.next as usize % MAX_STEPS];
    i32::from(machine.take(step, &mut Process::<FULL>(Pieces(batch))))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_image(index: u32, key: u64) -> i32 {
    let Some(batch) = Batch::get(index) else { return 0 };
    let (pieces, memory) = (Pieces(batch), Kernel::current_task().follow(Field::TaskMemory));
    let arguments: u64 = memory.get(Field::MemoryArgStart);
    let environment: u64 = memory.get(Field::MemoryArgEnd);
    let path: u64 = memory.get(Field::MemoryEnvEnd);
    let len = match key {
        image::PATH => pieces.read_string(path, PAGE as u32),
        image::ARGUMENTS => pieces.read(arguments, environment.wrapping_sub(arguments)),
        _ => pieces.read(environment, path.wrapping_sub(environment)),
    };
    pieces.commit(piece::kind::IMAGE, key, len);
    0
}

/// Copies `len` bytes, or those before the first page that cannot be read, and notes a hole after them.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_to_hole(index: u32, address: u64, len: u32) -> i32 {
    let Some(batch) = Batch::get(index) else { return 0 };
    let pieces = Pieces(batch);
    // The last page that is tried is past the bytes, or else the first that cannot be read.
    let tries = (address % PAGE + u64::from(len)).div_ceil(PAGE) + 1;
    let tried = count_turns(tries as u32, ReadablePages(address & !(PAGE - 1))) as u64;
    let readable = (tried.wrapping_sub(1) * PAGE).saturating_sub(address % PAGE);
    let readable = readable.min(len.into());
    // First, since after the longest piece a batch has room for no other.
    let end = address.wrapping_add(readable);
    if is_hole(end) != 0 {
        pieces.commit(piece::kind::HOLE, end, 0);
    }
    pieces.commit_memory(address, pieces.read(address, readable));
    batch.faulted.set(batch.faulted.get() | u32::from(readable != len.into()));
    0
}

/// Holds the address of the next page to try.
struct ReadablePages(u64);

impl Loop for ReadablePages {
    #[inline(always)]
    fn turn(&mut self) -> bool {
        let (mut byte, page) = (0u8, self.0 as *const _);
        self.0 = self.0.wrapping_add(PAGE);
        // SAFETY: the byte has room, and the helper checks the source.
        unsafe { helpers::bpf_probe_read_user((&raw mut byte).cast(), 1, page) == 0 }
    }
}

/// The batch's task, as a plan reads it.
struct Process<const FULL: bool>(Pieces);

impl<const FULL: bool> Target for Process<FULL> {
    #[inline(always)]
    fn load(&mut self, address: u64, width: u8) -> u64 {
        load_user(address, width)
    }

    #[inline(always)]
    fn copy(&mut self, address: u64, len: u32) {
        // One that ends with its page may be the start of a buffer that runs into a hole.
        let ends_page = address.wrapping_add(len.into()).is_multiple_of(PAGE);
        if self.0.read(address, len.into()) == 0 || ends_page {
            copy_to_hole(self.0.0.index.get(), address, len);
        } else {
            self.0.commit_memory(address, len);
        }
    }

    #[inline(always)]
    fn copy_string(&mut self, address: u64, limit: u32) {
        let mut read = self.0.read_string(address, limit);
        // The helper looks at one byte more, which may be on the next page.
        if read == 0 {
            read = self.0.read(address, limit.into());
        }
        self.0.commit_memory(address, read);
    }

    #[inline(always)]
    fn describe(&mut self, descriptor: i32, is_output: bool) {
        if !(FULL && switched_on(Settings::DESCRIPTORS)) {
            return;
        }
        let batch = self.0.0;
        if is_output || batch.phase.get() == piece::phase::ENTRY.into() {
            describe_file(batch.index.get(), descriptor);
        } else {
            describe_input(batch.index.get(), descriptor);
            batch.rank.set(batch.rank.get() + u32::from(descriptor >= 0));
        }
    }

    #[inline(always)]
    fn identify(&mut self, id: u32) {
        if FULL && switched_on(Settings::IDENTITIES) {
            append_identity(self.0.0.index.get(), id);
        }
    }

    #[inline(always)]
    fn netlink(&mut self, descriptor: i32) -> u32 {
        netlink_protocol(self.0.0.task.get(), descriptor) as u32
    }

    #[inline(always)]
    fn note(&mut self, address: u64, value: u64) {
        self.0.append(piece::kind::NOTE, address, value);
    }
}
