//! Says what one frame in the code cache is, and how to get to its caller.

use std::sync::Arc;

use super::blob::{Blob, Kind, Nmethod, Stub};
use super::code_cache::CodeCache;
use super::jvm::Jvm;
use super::methods::Methods;
use super::stack_copy::{FIXED_SIZE, Frame, SENDER_SP, StackCopy};
use super::x86::{self, Around, NO_FRAME, Return};
use crate::stack::runtimes::annotation::Step;
use crate::stack::runtimes::location::Location;

/// A stub's frame pointer is no further than this above its stack pointer.
const MAX_STUB_FRAME: u64 = 16 << 10;
/// The frame that enters a virtual thread has a `ContinuationEntry` and the caller's frame pointer.
const MIN_ENTRY_SIZE: u64 = 72;
/// The interpreter calls the JVM from a subroutine of its own, which is shorter than this.
const MAX_SUBROUTINE_LEN: u64 = 256;
const R13: usize = 13;

pub struct Frames<'a> {
    pub jvm: Jvm<'a>,
    pub stack: StackCopy<'a>,
    pub code: &'a mut CodeCache,
    pub methods: &'a mut Methods,
}

pub enum Role {
    Interpreted {
        method: u64,
        bci: Option<u32>,
    },
    /// Only a call or a safepoint has a scope.
    Compiled {
        blob: Arc<Blob>,
        scope: Option<u32>,
    },
    Stub(Arc<Blob>),
    /// Where a virtual thread's frames end, and the rest of them are still in the heap.
    Barrier(Arc<Blob>),
    /// Where native code has called Java.
    Entry(Arc<Blob>),
}

impl Frames<'_> {
    /// None unless there can be such a frame.
    pub fn role(&mut self, frame: Frame) -> Option<Role> {
        let blob = self.code.blob(self.jvm, frame.pc)?;
        match &blob.kind {
            _ if frame.pc == self.jvm.layout.call_stub_return => Some(Role::Entry(blob)),
            Kind::Interpreter(_) if frame.is_return => self.interpreted(frame),
            Kind::Interpreter(_) => {
                self.interrupted_interpreter(frame, &blob).or(Some(Role::Stub(blob)))
            }
            Kind::Compiled(_) if !frame.is_return => Some(Role::Compiled { blob, scope: None }),
            Kind::Compiled(nmethod) => {
                let pc = self.original_pc(frame, nmethod).filter(|pc| blob.code.contains(pc))?;
                let scope = blob.scope_at(pc);
                let is_site =
                    scope.is_some() || self.code.return_at(self.jvm, pc) == Some(Return::FromCall);
                is_site.then_some(Role::Compiled { blob, scope })
            }
            Kind::Stub(..) if !frame.is_return => Some(Role::Stub(blob)),
            Kind::Stub(..) => match self.code.return_at(self.jvm, frame.pc)? {
                Return::FromCall => Some(Role::Stub(blob)),
                Return::Barrier => Some(Role::Barrier(blob)),
            },
        }
    }

    /// None if the frame has a caller that cannot be found.
    pub fn step(&mut self, frame: Frame, role: &Role) -> Option<Step> {
        match role {
            Role::Interpreted { .. } => Some(Step::SavedStackPointer(SENDER_SP)),
            Role::Entry(_) => Some(Step::FramePointer),
            Role::Compiled { blob, .. } if frame.is_return => Some(Step::Size(blob.frame_size)),
            Role::Compiled { blob, .. } => match blob.nmethod()? {
                nmethod if frame.pc <= nmethod.verified_entry => Some(NO_FRAME),
                nmethod if frame.pc >= nmethod.stubs && blob.frame_size > 0 => {
                    let caller = self.stack.caller(frame, NO_FRAME)?;
                    blob.scope_at(caller.pc).map(|_| NO_FRAME)
                }
                _ => Some(self.step_at_edge(frame, blob).unwrap_or(Step::Size(blob.frame_size))),
            },
            Role::Stub(blob) => Some(self.step_from_stub(frame, blob).unwrap_or(Step::Native)),
            Role::Barrier(_) => {
                // The arguments of the last frame lie between, and their size is not known.
                let slots = self.stack.words_from(frame.sp.checked_add(MIN_ENTRY_SIZE)?).take(256);
                let mut steps = slots.map(|(slot, _)| Step::Resumed((slot + 8 - frame.sp) as i32));
                steps.find(|&step| self.leads_to_frame(frame, step))
            }
        }
    }

    pub fn location(&mut self, role: &Role) -> Option<Arc<Location>> {
        match role {
            &Role::Interpreted { method, bci } => self.methods.location(self.jvm, method, bci),
            Role::Compiled { blob, scope } => {
                self.code.location(self.jvm, self.methods, blob, *scope)
            }
            Role::Stub(blob) | Role::Barrier(blob) | Role::Entry(blob) => match &blob.kind {
                Kind::Interpreter(name) | Kind::Stub(name, _) => Some(name.clone()),
                Kind::Compiled(_) => None,
            },
        }
    }

    pub fn is_in_interpreter(&mut self, pc: u64) -> bool {
        self.code.blob(self.jvm, pc).is_some_and(|blob| matches!(blob.kind, Kind::Interpreter(_)))
    }

    fn original_pc(&self, frame: Frame, nmethod: &Nmethod) -> Option<u64> {
        match nmethod.deopt_handlers.contains(&frame.pc) {
            true => self.stack.word(frame.sp.checked_add(nmethod.original_pc)?),
            false => Some(frame.pc),
        }
    }

    fn interpreted(&mut self, frame: Frame) -> Option<Role> {
        frame.fp.checked_sub(frame.sp).filter(|&size| size >= FIXED_SIZE)?;
        let slots = self.stack.interpreted(frame.fp)?;
        // Deoptimisation pushes frames that call nothing, whose slots still hold an earlier frame's method.
        if frame.is_return && !slots.is_calling_java {
            self.code.return_at(self.jvm, frame.pc).filter(|&it| it == Return::FromCall)?;
        }
        let method = self.methods.get(self.jvm, slots.method)?;
        let fits = method.bytecodes.is_empty() || method.bytecodes.contains(&slots.bytecode);
        if !fits || method.pool_cache() != slots.pool_cache {
            return None;
        }
        // At other times the bytecode is in a register, and the frame has an earlier one.
        let is_saved = frame.is_return && (slots.is_calling_java || self.is_calling_jvm(frame));
        let top = self.stack.0.registers;
        let in_register = top.general.filter(|_| frame.sp == top.sp).map(|all| all[R13]);
        let bytecode = if is_saved { Some(slots.bytecode) } else { in_register };
        let bytecode = bytecode.filter(|address| method.bytecodes.contains(address));
        let bci = bytecode.map(|address| (address - method.bytecodes.start) as u32);
        Some(Role::Interpreted { method: slots.method, bci })
    }

    /// Then the subroutine's own return address is on top of the frame, or under a word of padding.
    fn is_calling_jvm(&self, frame: Frame) -> bool {
        let mut top = self.stack.words_from(frame.sp).take(2);
        top.any(|(_, word)| (1..MAX_SUBROUTINE_LEN).contains(&frame.pc.wrapping_sub(word)))
    }

    /// As a method is entered or left, the frame pointer may be that of a frame far up the stack. Then
    /// that frame's callee has saved it on the way, beside an address in the interpreter.
    fn interrupted_interpreter(&mut self, frame: Frame, interpreter: &Blob) -> Option<Role> {
        let stack = self.stack;
        let mut below = stack.words_from(frame.sp).take_while(|&(slot, _)| slot < frame.fp);
        let has_callee = below.any(|(slot, word)| {
            word == frame.fp
                && stack.word(slot + 8).is_some_and(|it| interpreter.code.contains(&it))
        });
        if has_callee { None } else { self.interpreted(frame) }
    }

    fn step_at_edge(&self, frame: Frame, blob: &Blob) -> Option<Step> {
        x86::step_at_edge(&Around::read(self.jvm.memory, frame.pc)?, blob.frame_size)
    }

    fn step_from_stub(&mut self, frame: Frame, blob: &Blob) -> Option<Step> {
        let Kind::Stub(_, stub) = blob.kind else { return None };
        let by_size = (blob.frame_size > 0).then_some(Step::Size(blob.frame_size));
        let is_near = frame.fp.checked_sub(frame.sp).is_some_and(|size| size < MAX_STUB_FRAME);
        let is_own = is_near && self.interpreted(frame).is_none();
        let by_pointer = is_own.then_some(Step::FramePointer);
        let steps = match stub {
            _ if frame.is_return => [by_size, by_pointer],
            Stub::Dispatch => [Some(NO_FRAME), None],
            // It may have moved the stack pointer, which matters to all but the interpreter.
            Stub::Adapter => {
                [self.is_in_interpreter(self.stack.word(frame.sp)?).then_some(NO_FRAME), None]
            }
            Stub::Other => match self.step_at_edge(frame, blob) {
                Some(step) => [Some(step), None],
                None => [by_pointer, by_size],
            },
        };
        steps.into_iter().flatten().find(|&step| self.leads_to_frame(frame, step))
    }

    fn leads_to_frame(&mut self, frame: Frame, step: Step) -> bool {
        self.stack.caller(frame, step).is_some_and(|caller| self.role(caller).is_some())
    }
}
