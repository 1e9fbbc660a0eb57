//! The rule for each place in a file, from its tables or else from its code. Each is found once.

use rustc_hash::FxHashMap;

use super::calls::{self, Call};
use super::epilogue::{self, Exit};
use super::prologue;
use super::rule::{Guess, Rule};
use super::tables::Tables;
use crate::base::ids::Pid;
use crate::stack::code::{Machine, Pc, Place};
use crate::stack::files::{Cache, Files, Instructions, Module};
use crate::stack::frame::Cut;

const BUDGET: usize = 32 << 20;
const MAX_PLACES: usize = 50_000;

pub struct Rules {
    files: Files,
    tables: Cache<Tables>,
    instructions: Instructions,
    rules: FxHashMap<Place, (Rule, Option<Machine>)>,
    calls: FxHashMap<Place, Option<Call>>,
}

impl Rules {
    pub fn new(files: Files) -> Self {
        Self {
            files,
            tables: Cache::new(BUDGET, Tables::weight),
            instructions: Instructions::default(),
            rules: FxHashMap::default(),
            calls: FxHashMap::default(),
        }
    }

    pub fn preload(&mut self, module: &Module, pid: Pid) {
        self.tables.preload(module.id, || Tables::load(&self.files, module, pid));
    }

    pub fn get(&mut self, module: &Module, offset: Pc, pid: Pid) -> (Rule, Option<Machine>) {
        let place = Place { code: module.id, pc: offset };
        if let Some(&known) = self.rules.get(&place) {
            return known;
        }
        let found = match self.tables(module, pid).map(|it| (it.rule(offset), it.machine)) {
            Some((Rule::Guess(guess @ Guess { has_record: None, .. }), machine)) => {
                (Rule::Guess(self.inform(guess, module, offset, pid, machine)), Some(machine))
            }
            Some((rule, machine)) => (rule, Some(machine)),
            None => (Rule::Guess(Guess { doubt: Cut::NoFile, ..Guess::BLIND }), None),
        };
        if self.rules.len() >= MAX_PLACES {
            self.rules.clear();
        }
        self.rules.insert(place, found);
        found
    }

    /// The call that would return to `offset`, if there is or may be one.
    pub fn call_before(&mut self, module: &Module, offset: Pc, pid: Pid) -> Option<Call> {
        let place = Place { code: module.id, pc: offset };
        if let Some(&known) = self.calls.get(&place) {
            return known;
        }
        let start = offset.address.checked_sub(calls::LONGEST as u64)?;
        let found = match self.code_at(module, start, pid) {
            Some((machine, code)) => calls::ending_with(code.first_chunk()?, machine),
            None => Some(Call::Indirect),
        };
        if self.calls.len() >= MAX_PLACES {
            self.calls.clear();
        }
        self.calls.insert(place, found);
        found
    }

    pub fn code_at(&mut self, module: &Module, offset: u64, pid: Pid) -> Option<(Machine, &[u8])> {
        self.instructions.at(module.id, offset, || self.files.open(module, pid))
    }

    fn tables(&mut self, module: &Module, pid: Pid) -> Option<&mut Tables> {
        self.tables.get(module.id, || Tables::load(&self.files, module, pid))
    }

    /// Adds what the function's code shows.
    fn inform(
        &mut self,
        guess: Guess,
        module: &Module,
        offset: Pc,
        pid: Pid,
        machine: Machine,
    ) -> Guess {
        let read = |offset| {
            let (_, code) = self.code_at(module, offset, pid)?;
            let len = code.len().min(epilogue::LONGEST_INSTRUCTION);
            let mut instruction = [0; _];
            instruction[..len].copy_from_slice(&code[..len]);
            Some(instruction)
        };
        let return_slot = match epilogue::find(offset.address, machine, read) {
            Some(Exit::ByFramePointer) => return Guess { has_record: Some(true), ..guess },
            Some(Exit::WithoutRecord) => return Guess { has_record: Some(false), ..guess },
            Some(Exit::ByStackPointer(slot)) => Some(slot),
            None => None,
        };
        // An interrupted function may be past its epilogue, too.
        let has_record =
            self.has_prologue(module, offset, pid).filter(|has| offset.is_return || !has);
        Guess { has_record, return_slot, ..guess }
    }

    /// Whether the function has set the frame pointer on its way to `offset`, if its start is known.
    fn has_prologue(&mut self, module: &Module, offset: Pc, pid: Pid) -> Option<bool> {
        let mut elf = self.files.open(module, pid)?;
        let start = self.tables(module, pid)?.function_start(offset.within(), &mut elf)?;
        let code = elf.read_at(start, (offset.address - start).min(prologue::MAX_SEARCHED))?;
        Some(prologue::sets_frame_pointer(&code, elf.machine))
    }
}
