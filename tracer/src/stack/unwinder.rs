//! Follows the address spaces of the traced processes, and makes stacks in them.

use std::sync::Arc;

use perf_event_open_sys::bindings::{PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use rustc_hash::FxHashMap;

use super::catalog::{Catalog, VDSO};
use super::instructions::Instructions;
use super::interner::{CodeId, Interner, Key, Place};
use super::rule::{Base, Machine, Recipe, Rule, Value};
use super::space::{Code, Region, Space};
use super::walk::{Caller, Pc, Walk};
use super::{Cut, Debuginfod, Frame, Identity, Mapping, Name, Options, Snapshot, Stack, jit};
use crate::base::ids::Pid;

const MAX_DEPTH: usize = 1024;
const KERNEL: &[u8] = b"[kernel]";

pub struct Unwinder {
    catalog: Catalog,
    processes: FxHashMap<Pid, Space>,
    /// That of a process of which nothing is known.
    empty: Space,
    kernel: Space,
    stacks: Interner,
    instructions: Instructions,
    /// The stack being made, kept for its allocations.
    key: Key,
    pcs: Vec<Pc>,
}

impl Unwinder {
    pub fn new(options: Options) -> Self {
        Self {
            catalog: Catalog::new(options),
            processes: FxHashMap::default(),
            empty: Space::default(),
            kernel: Space::default(),
            stacks: Interner::default(),
            instructions: Instructions::default(),
            key: Key::default(),
            pcs: Vec::new(),
        }
    }

    /// Lets debug files that are not on this machine be downloaded. [`unwind`](Self::unwind) then
    /// waits for the network when it first meets a file.
    pub fn use_debuginfod(&mut self, client: Option<Debuginfod>) {
        self.catalog.locator.debuginfod = client;
    }

    /// What the user should hear of since the last call: downloads that failed.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.catalog.locator.debuginfod.as_mut().map(Debuginfod::take_notices).unwrap_or_default()
    }

    /// Notes an executable mapping, which replaces what it overlaps.
    pub fn map(&mut self, pid: Pid, mapping: Mapping<'_>) {
        let Mapping { start, len, file_offset, path, identity } = mapping;
        let region = if path == VDSO && u32::try_from(start).is_ok() {
            Region::CompatVdso { base: start }
        } else if path == VDSO {
            Region::File { module: self.catalog.module(path, Identity::Unknown, pid), base: start }
        } else if jit::is_generated(path) {
            Region::Generated
        } else {
            let base = start.wrapping_sub(file_offset);
            Region::File { module: self.catalog.module(path, identity, pid), base }
        };
        self.processes.entry(pid).or_default().map(start, len, region);
    }

    pub fn fork(&mut self, parent: Pid, child: Pid) {
        let space = self.processes.get(&parent).unwrap_or(&self.empty).clone();
        self.processes.insert(child, space);
        if let Some(lineage) = &mut self.catalog.locator.lineage {
            lineage.fork(parent, child);
        }
    }

    pub fn exec(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    /// Forgets a process. Call it when the last thread has gone, which need not be the leader.
    pub fn exit(&mut self, pid: Pid) {
        if let Some(lineage) = &mut self.catalog.locator.lineage {
            lineage.exit(pid);
        }
        self.processes.remove(&pid);
    }

    /// Gives the 64-bit vDSO's ELF image. Call it before the first stack.
    pub fn set_vdso(&mut self, image: &[u8]) {
        self.catalog.set_vdso(image);
    }

    /// Takes further whole lines of a process's `perf-PID.map`.
    pub fn add_jit_names(&mut self, pid: Pid, text: &[u8]) {
        let space = self.processes.entry(pid).or_default();
        let module = Name::new(jit::MODULE);
        for (start, len, name) in jit::parse(text) {
            space.add_routine(start, len, name, &module);
        }
    }

    /// `module` is empty for the kernel itself.
    pub fn add_kernel_symbol(&mut self, start: u64, len: u64, name: &[u8], module: &[u8]) {
        let module = match module {
            [] => Name::new(KERNEL),
            _ => Name::new([b"[", module, b"]"].concat()),
        };
        self.kernel.add_routine(start, len, name, &module);
    }

    pub fn unwind(&mut self, pid: Pid, snapshot: &Snapshot<'_>) -> Arc<Stack> {
        self.key.cut = self.walk(pid, snapshot).err();
        self.intern(pid)
    }

    /// Names the user part of a call chain that the kernel walked, innermost first.
    pub fn user_stack(&mut self, pid: Pid, addresses: &[u64]) -> Arc<Stack> {
        self.key.cut = self.follow(pid, addresses).err();
        self.intern(pid)
    }

    /// Names the kernel part of a call chain, innermost first.
    pub fn kernel_stack(&mut self, addresses: &[u64]) -> Arc<Stack> {
        let kernel_part = addresses.split(|&address| address == PERF_CONTEXT_USER).next();
        let pcs = || chain(kernel_part.unwrap_or_default());
        let id = |pc| self.kernel.routine(pc).map_or(CodeId::KERNEL, |routine| routine.id);
        self.key.places.clear();
        self.key.places.extend(pcs().map(|pc| Place { code: id(pc), pc }));
        self.key.cut = None;
        let frame = |pc: Pc| match self.kernel.routine(pc) {
            Some(routine) => routine.frame(pc.address),
            None => Frame::unnamed(Name::new(KERNEL), pc.address),
        };
        self.stacks.intern(&self.key, || pcs().map(frame).collect())
    }

    /// The bytes from an address of code on, as its file has them: at least a whole instruction.
    pub fn code_at(&mut self, pid: Pid, address: u64) -> Option<(Machine, &[u8])> {
        match self.processes.get(&pid)?.code(Pc { address, is_return: false }) {
            Code::File { module, offset } => {
                self.instructions.at(module.id, offset.address, || self.catalog.open(module, pid))
            }
            _ => None,
        }
    }

    fn walk(&mut self, pid: Pid, snapshot: &Snapshot<'_>) -> Result<(), Cut> {
        let space = self.processes.get(&pid).unwrap_or(&self.empty);
        self.key.places.clear();
        self.pcs.clear();
        let mut walk = Walk::new(snapshot, space.address_mask());
        let mut machine = snapshot.registers.machine;
        let mut pc = Pc { address: snapshot.registers.ip, is_return: false };
        let mut code = space.code(pc);
        let mut whole = Ok(());
        while self.pcs.len() < MAX_DEPTH {
            self.key.places.push(code.place(pc));
            self.pcs.push(pc);
            let mut rule = rule(&mut self.catalog, &code, (pid, pc), &mut machine)?;
            // A call that the function had made would have left the register pointing into it.
            if machine == Machine::Arm64
                && matches!(rule, Rule::Missing | Rule::Frameless | Rule::NoFile)
                && walk.link().is_some_and(|link| space.code(link).is_apart_from(&code))
            {
                rule = Rule::Linked;
            }
            if rule == Rule::Frameless {
                whole = Err(Cut::Gap);
            }
            let Some(Caller { pc: caller, doubt }) = walk.step(rule, machine)? else {
                return whole;
            };
            (pc, code) = (caller, space.code(caller));
            if matches!(code, Code::Unmapped) {
                return Err(doubt);
            }
        }
        Err(Cut::TooDeep)
    }

    fn follow(&mut self, pid: Pid, addresses: &[u64]) -> Result<(), Cut> {
        let space = self.processes.get(&pid).unwrap_or(&self.empty);
        self.key.places.clear();
        self.pcs.clear();
        let user_part = addresses.rsplit(|&address| address == PERF_CONTEXT_USER).next();
        for pc in chain(user_part.unwrap_or_default()) {
            let code = space.code(pc);
            if pc.is_return && matches!(code, Code::Unmapped) {
                return Err(Cut::UnknownCode);
            }
            self.key.places.push(code.place(pc));
            self.pcs.push(pc);
            if rule(&mut self.catalog, &code, (pid, pc), &mut Machine::default())?
                == Rule::Outermost
            {
                return Ok(());
            }
        }
        Err(Cut::NotRecorded)
    }

    fn intern(&mut self, pid: Pid) -> Arc<Stack> {
        self.stacks.intern(&self.key, || {
            let space = self.processes.get(&pid).unwrap_or(&self.empty);
            let mut frames = Vec::with_capacity(self.pcs.len());
            for &pc in &self.pcs {
                match space.code(pc) {
                    Code::File { module, offset } => {
                        frames.extend_from_slice(self.catalog.frames(module, offset, pid));
                    }
                    Code::Generated(Some(routine)) => frames.push(routine.frame(pc.address)),
                    Code::Generated(None) => {
                        frames.push(Frame::unnamed(Name::new(jit::MODULE), pc.address));
                    }
                    Code::CompatVdso { offset } => {
                        frames.push(Frame::unnamed(Name::new(VDSO), offset.address));
                    }
                    Code::Unmapped => {
                        frames.push(Frame { address: pc.address, ..Frame::default() })
                    }
                }
            }
            frames
        })
    }
}

/// The rule for a frame. Code without a file is taken to be for the `machine` of its callee.
fn rule(
    catalog: &mut Catalog,
    code: &Code<'_>,
    (pid, pc): (Pid, Pc),
    machine: &mut Machine,
) -> Result<Rule, Cut> {
    match *code {
        Code::File { module, offset } => {
            let (rule, known) = catalog.rule(module, offset, pid);
            *machine = known.unwrap_or(*machine);
            Ok(rule)
        }
        Code::Generated(routine) => Ok(jit::rule(routine, pc.address, *machine)),
        Code::CompatVdso { .. } if pc.is_return || *machine == Machine::Arm64 => Err(Cut::NoRule),
        Code::CompatVdso { .. } => {
            // `__kernel_vsyscall` enters the kernel with `ecx`, `edx` and `ebp` pushed.
            *machine = Machine::X86;
            let fp = Value::Load(Base::Sp, 0, 0);
            Ok(Rule::Exact(Recipe { fp, ..Recipe::plain(Machine::X86, 16) }))
        }
        Code::Unmapped => Err(Cut::UnknownCode),
    }
}

/// The frames of a perf call chain, without its context markers.
fn chain(addresses: &[u64]) -> impl Iterator<Item = Pc> {
    let frames = addresses.iter().filter(|address| (1..PERF_CONTEXT_MAX).contains(address));
    frames.take(MAX_DEPTH).enumerate().map(|(depth, &address)| Pc { address, is_return: depth > 0 })
}
