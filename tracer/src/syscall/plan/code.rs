//! Fragments of a plan, and the control flow that joins them.
//!
//! A fragment's jumps are relative until it is linked, so fragments join with `+`. Control flow
//! around an empty fragment is empty too, which is how a plan sheds all that copies nothing.

use std::ops::Add;

use tracer_ebpf::plan::{Register, Step, op};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Code(Vec<Step>);

/// A register plus a constant.
#[derive(Clone, Copy, Debug)]
pub struct Operand(pub Register, pub u64);

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self(register, 0)
    }
}

impl From<u64> for Operand {
    fn from(constant: u64) -> Self {
        Self(Register::ZERO, constant)
    }
}

pub fn step(op: u8, register: Register, operand: impl Into<Operand>) -> Code {
    let Operand(base, offset) = operand.into();
    Code(vec![Step { op, register, base, width: 0, target: 0, offset }])
}

pub fn load(register: Register, address: Operand, width: usize) -> Code {
    let mut code = step(op::LOAD, register, address);
    code.0[0].width = width as u8;
    code
}

/// Jumps over the next `skip` steps.
pub fn jump(op: u8, register: Register, operand: impl Into<Operand>, skip: usize) -> Code {
    let mut code = step(op, register, operand);
    code.0[0].target = skip as u32;
    code
}

pub fn skip(steps: usize) -> Code {
    jump(op::JUMP_IF_EQUAL, Register::ZERO, 0, steps)
}

impl Code {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts `setup` first, if there is anything to set up for.
    pub fn after(self, setup: impl FnOnce(&Self) -> Self) -> Self {
        if self.is_empty() { self } else { setup(&self) + self }
    }

    /// Is skipped if the jump is taken.
    pub fn unless(self, op: u8, register: Register, operand: impl Into<Operand>) -> Self {
        self.after(|body| jump(op, register, operand, body.len()))
    }

    /// Runs again and again, until the jump is taken before a round.
    pub fn until(self, op: u8, register: Register, operand: impl Into<Operand>) -> Self {
        let back = (self.len() + 2).wrapping_neg();
        (self + skip(back)).unless(op, register, operand)
    }

    /// Runs the case whose key is in `register`, found by binary search.
    pub fn switch(register: Register, mut cases: Vec<(u32, Self)>, otherwise: Self) -> Self {
        cases.sort_by_key(|case| case.0);
        cases.dedup_by_key(|case| case.0);
        cases.retain(|case| case.1 != otherwise);
        if cases.is_empty() {
            return otherwise;
        }
        // The code grows from its end, so each body is known by its distance from there.
        let mut code = Backwards::default();
        let mut placed = vec![(Self::default(), 0)];
        let mut place = |body: Self| {
            if let Some(known) = placed.iter().find(|known| known.0 == body) {
                return known.1;
            }
            if code.len() != 0 {
                code.prepend(&skip(code.len()));
            }
            code.prepend(&body);
            placed.push((body, code.len()));
            code.len()
        };
        let otherwise = place(otherwise);
        let keys: Vec<_> = cases.into_iter().map(|(key, body)| (key.into(), place(body))).collect();
        code.prepend_search(register, &keys, otherwise);
        code.0.reverse();
        Self(code.0)
    }

    /// Appends the fragment to `steps` as a whole plan, and returns where it starts.
    pub fn link(self, steps: &mut Vec<Step>) -> u16 {
        let start = steps.len();
        for mut step in (self + step(op::END, Register::ZERO, 0)).0 {
            if step.op >= op::JUMP_IF_EQUAL {
                step.target = step.target.wrapping_add(steps.len() as u32 + 1);
            }
            steps.push(step);
        }
        start as u16
    }
}

/// Steps from the last to the first.
#[derive(Default)]
struct Backwards(Vec<Step>);

impl Backwards {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn prepend(&mut self, code: &Code) {
        self.0.extend(code.0.iter().rev());
    }

    /// Each key comes with the distance of its body from the end.
    fn prepend_search(&mut self, register: Register, keys: &[(u64, usize)], otherwise: usize) {
        if keys.len() <= 4 {
            self.prepend(&skip(self.len() - otherwise));
            for &(key, body) in keys {
                self.prepend(&jump(op::JUMP_IF_EQUAL, register, key, self.len() - body));
            }
            return;
        }
        let (low, high) = keys.split_at(keys.len() / 2);
        self.prepend_search(register, high, otherwise);
        let high_start = self.len();
        self.prepend_search(register, low, otherwise);
        self.prepend(&jump(op::JUMP_IF_NOT_BELOW, register, high[0].0, self.len() - high_start));
    }
}

impl Add for Code {
    type Output = Self;

    fn add(mut self, next: Self) -> Self {
        if self.is_empty() {
            return next;
        }
        self.0.extend(next.0);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscall::capture::{AddressSpace, Memory, Outcome, Phase, run_plan};

    struct Unreadable;

    impl AddressSpace for Unreadable {
        fn read(&self, _: u64, _: &mut [u8]) -> usize {
            0
        }

        fn describe(&self, _: i32) -> Option<Vec<u8>> {
            None
        }
    }

    #[test]
    fn a_switch_takes_the_case_of_each_key_and_the_default_between_them() {
        let note = |number: u64| {
            if number == 0 { Code::default() } else { step(op::NOTE, Register::ZERO, number) }
        };
        for otherwise in [0, 9] {
            let cases = (0..50).map(|index| (index * 2, note(u64::from(index % 5)))).collect();
            let mut steps = Vec::new();
            let start = Code::switch(Register(0), cases, note(otherwise)).link(&mut steps);
            for key in 0..=100 {
                let mut pieces = Vec::new();
                run_plan(
                    (&steps, start),
                    Phase::Exit,
                    ([key; 6], Outcome::Pending),
                    &Unreadable,
                    &mut pieces,
                );
                let expected = if key % 2 == 0 && key < 100 { key / 2 % 5 } else { otherwise };
                assert_eq!(
                    Memory::new(&pieces).note(Phase::Exit, 0).unwrap_or(0),
                    expected,
                    "{key}"
                );
            }
        }
    }
}
