//! Finds in a row the pointers to its inputs, and those through which the call could overwrite them.

use std::sync::OnceLock;

use tracer_ebpf::overlap::{Extent, Pointers, intersects};

use super::ABIS;
use super::capture::Abi;
use super::numbers::all;
use super::vocabulary::{Count, Direction, Operation, Shape, Type, Value};

/// For memory whose length the registers do not tell.
const UNBOUNDED: Extent = Extent { pointer: 0, count: 0, bytes: u16::MAX };

/// None unless the call has an input and an output.
pub fn overlappable(abi: Abi, number: u32) -> Option<&'static Pointers> {
    static TABLES: [OnceLock<Vec<Option<Pointers>>>; ABIS.len()] = [const { OnceLock::new() }; _];
    let table = TABLES[abi as usize].get_or_init(|| {
        let mut table = Vec::new();
        for (number, row) in all(abi) {
            table.resize(number as usize, None);
            table.push(pointers_of(row.args, abi));
        }
        table
    });
    table.get(number as usize)?.as_ref()
}

/// As the kernel side decides it, but for taking each string to be as long as can be.
pub fn may_overlap(pointers: &Pointers, args: &[u64; 6]) -> bool {
    let lies_under = |input: &Extent| {
        pointers.outputs.iter().any(|&output| input.may_lie_under(output, args, |_, _| true))
    };
    pointers.inputs.iter().any(lies_under)
}

/// Whether the call may have written to these bytes.
pub fn may_write(pointers: &Pointers, args: &[u64; 6], range: (u64, u64)) -> bool {
    let mut outputs = pointers.outputs.iter().filter_map(|output| output.range(args));
    outputs.any(|written| intersects(written, range))
}

/// A bit for each register that may point to something that the call reads.
pub fn input_registers(args: &'static Type, abi: Abi) -> u8 {
    let mut arguments = Vec::new();
    flatten(Argument { name: "", position: 1, ty: args }, abi, &mut arguments);
    let may_be_input = |argument: &&Argument| match argument.ty.shape {
        Shape::Pointer(pointer) => pointer.direction != Direction::Output,
        Shape::Integer(_) | Shape::Nothing | Shape::Word(_) => false,
        _ => true,
    };
    arguments.iter().filter(may_be_input).fold(0, |bits, it| bits | 1 << (it.position - 1))
}

/// One of the types that an argument can have.
struct Argument {
    name: &'static str,
    /// One more than the index of its register.
    position: u8,
    ty: &'static Type,
}

fn pointers_of(args: &'static Type, abi: Abi) -> Option<Pointers> {
    let mut arguments = Vec::new();
    flatten(Argument { name: "", position: 1, ty: args }, abi, &mut arguments);
    let mut pointers = Pointers::default();
    for argument in &arguments {
        let Shape::Pointer(pointer) = argument.ty.shape else { continue };
        let measure = Measure { arguments: &arguments, position: argument.position, abi };
        let extent = Extent { pointer: argument.position, ..measure.of(pointer.target) };
        match pointer.direction {
            Direction::Input if is_scatter(pointer.target, abi) => pointers.scatter = extent,
            Direction::Input => add(&mut pointers.inputs, extent),
            Direction::Early => {}
            _ if extent.bytes == Extent::STRING => {
                add(&mut pointers.outputs, Extent { pointer: extent.pointer, ..UNBOUNDED })
            }
            _ => add(&mut pointers.outputs, extent),
        }
    }
    let is_paired = |input: &Extent| {
        let is_other = |output: &Extent| output.pointer != 0 && output.pointer != input.pointer;
        input.pointer != 0 && pointers.outputs.iter().any(is_other)
    };
    (pointers.scatter.pointer != 0 || pointers.inputs.iter().any(is_paired)).then_some(pointers)
}

fn flatten(argument: Argument, abi: Abi, all: &mut Vec<Argument>) {
    match argument.ty.shape {
        Shape::Structure(group) => {
            for field in group.fields {
                let position = argument.position + field.register(abi) as u8;
                flatten(Argument { name: field.name, position, ty: &field.ty }, abi, all);
            }
        }
        Shape::Switch(_, cases, otherwise) => {
            for ty in cases.iter().map(|case| case.ty).chain([otherwise]) {
                flatten(Argument { ty, ..argument }, abi, all);
            }
        }
        Shape::PerAbi(types) => flatten(Argument { ty: types[abi.column()], ..argument }, abi, all),
        Shape::Custom(ty, _) => flatten(Argument { ty, ..argument }, abi, all),
        _ => all.push(argument),
    }
}

fn is_scatter(target: &Type, abi: Abi) -> bool {
    let Shape::Array(element, _) = target.shape else { return false };
    element.field(abi, "iov_base").is_some_and(
        |base| matches!(base.ty.shape, Shape::Pointer(it) if it.direction == Direction::Output),
    )
}

/// An argument that has several types gets the one extent that covers them all.
fn add(extents: &mut [Extent], new: Extent) {
    let place = extents.iter_mut().find(|old| old.pointer == new.pointer || old.pointer == 0);
    debug_assert!(place.is_some(), "a row has too many pointers");
    let Some(old) = place else { return };
    *old = if old.pointer == 0 { new } else { Extent { pointer: new.pointer, ..cover(*old, new) } };
}

fn cover(first: Extent, second: Extent) -> Extent {
    let is_string = |extent: Extent| extent.bytes == Extent::STRING;
    if first.count == second.count && is_string(first) == is_string(second) {
        Extent { bytes: first.bytes.max(second.bytes), ..first }
    } else {
        UNBOUNDED
    }
}

/// Bounds what the pointer at `position` leads to.
struct Measure<'a> {
    arguments: &'a [Argument],
    position: u8,
    abi: Abi,
}

impl Measure<'_> {
    fn of(&self, target: &Type) -> Extent {
        let extent = self.described(target);
        Extent { bytes: extent.bytes.saturating_add(target.spare.into()), ..extent }
    }

    fn described(&self, target: &Type) -> Extent {
        let fixed = |ty: &Type| self.times(&Value::Fixed(1), ty.size(self.abi).max(1));
        match target.shape {
            Shape::String { .. } => Extent::default(),
            Shape::Bytes(len, _) | Shape::Array(_, Count::Bytes(len)) => self.times(&len, 1),
            Shape::Array(_, Count::Records { bytes, .. }) => self.times(bytes, 1),
            Shape::Array(element, Count::Elements(count)) => {
                self.times(&count, element.size(self.abi))
            }
            Shape::Array(_, Count::Terminated(_)) => UNBOUNDED,
            Shape::PerAbi(types) => self.of(types[self.abi.column()]),
            Shape::Custom(layout, _) => self.of(layout),
            Shape::Switch(_, cases, otherwise) => {
                cases.iter().fold(self.of(otherwise), |all, case| cover(all, self.of(case.ty)))
            }
            Shape::Structure(it) if it.fields.iter().any(|field| is_open(&field.ty, self.abi)) => {
                UNBOUNDED
            }
            _ => fixed(target),
        }
    }

    fn times(&self, count: &Value, size: usize) -> Extent {
        let extent = |count, bytes: usize| match u16::try_from(bytes.max(1)) {
            Ok(bytes) => Extent { pointer: 0, count, bytes },
            Err(_) => UNBOUNDED,
        };
        let by_argument = |is_it: &dyn Fn(&Argument) -> bool| {
            let is_count = |it: &&Argument| matches!(it.ty.shape, Shape::Integer(_)) && is_it(it);
            self.arguments.iter().find(is_count).map_or(UNBOUNDED, |it| extent(it.position, size))
        };
        match *count {
            Value::Fixed(count) => extent(0, count as usize * size),
            Value::Of(name) => by_argument(&|it| it.name == name),
            // A buffer that is filled as far as the result says is followed by its size.
            Value::Result => by_argument(&|it| it.position == self.position + 1),
            Value::Min(&Value::Result, bound) | Value::Min(bound, _) => self.times(bound, size),
            Value::Apply(_, Operation::Min, most) => extent(0, most as usize * size),
            Value::Apply(inner, Operation::Multiply, factor) => {
                self.times(inner, size * factor as usize)
            }
            // Bits that are rounded up to bytes.
            Value::Apply(&Value::Apply(bits, Operation::Add, _), Operation::ShiftRight, _) => {
                self.times(bits, size)
            }
            _ => UNBOUNDED,
        }
    }
}

/// Whether a field is an array that goes on past its structure.
fn is_open(ty: &Type, abi: Abi) -> bool {
    matches!(ty.layout(abi).shape, Shape::Bytes(..) | Shape::Array(..)) && ty.size(abi) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlaps(name: &str, args: [u64; 6]) -> bool {
        let (number, _) = all(Abi::X86_64).find(|(_, row)| row.name == name).unwrap();
        overlappable(Abi::X86_64, number).is_some_and(|pointers| may_overlap(pointers, &args))
    }

    #[test]
    fn inputs_are_found_in_every_variant_of_a_call() {
        for (name, bits) in [("write", 0b10), ("sendto", 0b1_0010), ("futex", 0b1000), ("read", 0)]
        {
            let (_, row) = all(Abi::X86_64).find(|(_, row)| row.name == name).unwrap();
            assert_eq!(input_registers(row.args, Abi::X86_64), bits, "{name}");
        }
    }

    #[test]
    fn an_output_reaches_as_far_as_its_type_or_its_count_says() {
        const AT: u64 = 1 << 20;
        assert!(overlaps("stat", [AT + 143, AT, 0, 0, 0, 0]));
        assert!(!overlaps("stat", [AT + 144, AT, 0, 0, 0, 0]));
        assert!(overlaps("statx", [0, AT + 255, 0, 0, AT, 0]));
        assert!(overlaps("statfs", [AT + 119, AT, 0, 0, 0, 0]));
        assert!(overlaps("rt_sigtimedwait", [AT + 127, AT, 0, 8, 0, 0]));
        assert!(overlaps("epoll_pwait", [3, AT, 10, 0, AT + 119, 8]));
        assert!(!overlaps("epoll_pwait", [3, AT, 10, 0, AT + 120, 8]));
        assert!(!overlaps("epoll_pwait", [3, AT, 10, 0, 0, 8]));
        assert!(!overlaps("openat", [AT; 6]) && !overlaps("ioctl", [AT; 6]));
    }
}
