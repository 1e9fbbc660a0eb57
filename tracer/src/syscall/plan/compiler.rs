//! Turns one row into the code for one phase, by walking its types as the decoder will.
//!
//! Registers are taken as on a stack: code may change `Site::free` and those after it.

mod values;

use linux_raw_sys::errno::EAGAIN;
use tracer_ebpf::plan::{MAX_COPY, Machine, Register, op};

use super::code::{Code, Operand, jump, load, skip, step};
use super::{CaptureOptions, DescriptorCapture};
use crate::syscall::vocabulary::{
    Abi, Condition, Content, Count, Direction, EXTENSIBLE_LIMIT, Field, Integer, Meaning,
    PATH_LIMIT, Phase, Pointer, SUCCEEDED, Shape, Syscall, Traits, Type, Value, blob, fails_with,
    not,
};

/// What is left of the total that buffers share.
const SHARED: Register = Register::FIRST_FREE;
/// How far a null pointer is looked for, which leaves steps for the rest of a plan.
const MAX_COUNTED: u64 = 5000;
/// A busy server's calls fail with `EAGAIN` all the time.
const MAY_BE_REFUSED: Condition = not(&SUCCEEDED.or(&fails_with(EAGAIN)));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Entry,
    /// An entry that copies all inputs.
    OverlappingEntry,
    /// Likewise, but for the late ones, which are shown as the call leaves them.
    InputEntry,
    Exit,
}

pub fn compile(
    call: &Syscall,
    abi: Abi,
    stage: Stage,
    verbose: bool,
    options: &CaptureOptions,
) -> Code {
    let string_limit = options.string_limit.min(CaptureOptions::MAX_STRING) as u64;
    let most = CaptureOptions::MAX_ELEMENTS as u64;
    let element_limit = if verbose { most } else { string_limit.min(most) };
    let phase = if stage == Stage::Exit { Phase::Exit } else { Phase::Entry };
    let compiler = Compiler { abi, phase, stage, verbose, options, string_limit, element_limit };
    let Shape::Structure(args) = call.args.shape else { return Code::default() };
    let place = Place::Register(0);
    let scope = Scope { fields: args.fields, place, outer: None };
    let site =
        Site { place, scope: &scope, free: next(SHARED), end: None, copy: false, is_output: false };
    let code = compiler.walk(call.args, site);
    match phase {
        Phase::Entry => code,
        Phase::Exit if call.is_exec() => compiler.only_if(&const { not(&SUCCEEDED) }, site, code),
        Phase::Exit => {
            let result =
                Site { place: Place::Register(Register::RESULT.0), is_output: true, ..site };
            code + compiler.only_if(&SUCCEEDED, site, compiler.walk(call.result, result))
        }
    }
}

struct Compiler<'a> {
    abi: Abi,
    phase: Phase,
    stage: Stage,
    verbose: bool,
    options: &'a CaptureOptions,
    string_limit: u64,
    element_limit: u64,
}

#[derive(Clone, Copy)]
enum Place {
    Register(u8),
    Memory(Operand),
}

struct Scope<'a> {
    fields: &'static [Field],
    place: Place,
    outer: Option<&'a Scope<'a>>,
}

/// Where a value is, and what surrounds it.
#[derive(Clone, Copy)]
struct Site<'a> {
    place: Place,
    scope: &'a Scope<'a>,
    free: Register,
    /// Holds the address that `REST` reaches to.
    end: Option<Register>,
    /// The value is a pointer's target that is to be copied, and not part of one that has been.
    copy: bool,
    is_output: bool,
}

impl Site<'_> {
    /// The same, with `free` kept from change.
    fn keeping(self) -> Self {
        Self { free: next(self.free), ..self }
    }

    fn address(&self) -> Operand {
        match self.place {
            Place::Memory(address) => address,
            Place::Register(register) => Register(register).into(),
        }
    }

    fn copy(&self, len: impl Into<Operand>) -> Code {
        if self.copy { step(op::COPY, self.address().0, len) } else { Code::default() }
    }
}

fn next(register: Register) -> Register {
    debug_assert!(usize::from(register.0) + 1 < Register::COUNT, "a row nests too deeply");
    Register(register.0 + 1)
}

impl Compiler<'_> {
    fn walk(&self, ty: &Type, site: Site<'_>) -> Code {
        let mut code = self.shape(ty, site);
        if let Some(total) = ty.sharing {
            code = code.after(|_| self.value(total, site) + step(op::SET, SHARED, site.free));
        }
        match ty.when {
            Some(condition) => self.only_if(condition, site, code),
            None => code,
        }
    }

    fn shape(&self, ty: &Type, site: Site<'_>) -> Code {
        let (free, inside) = (site.free, Site { copy: false, ..site });
        let spare = if site.is_output { 0 } else { u64::from(ty.spare) };
        let whole = || {
            if site.copy { site.copy(ty.size(self.abi) as u64 + spare) } else { Code::default() }
        };
        match ty.shape {
            Shape::Nothing | Shape::Word(_) => Code::default(),
            Shape::Integer(integer) => whole() + self.describe(integer, site),
            Shape::Pointer(pointer) => whole() + self.follow(pointer, ty.is(Traits::LATE), inside),
            Shape::String { .. } | Shape::Bytes(..) if !site.copy => Code::default(),
            Shape::Bytes(len, Content::DescriptorBits) => {
                self.shape(&blob(len), site) + self.describe_bits(&len, site)
            }
            Shape::String { is_path } => {
                let limit = if is_path { PATH_LIMIT as u64 } else { self.string_limit + 1 };
                step(op::COPY_STRING, site.address().0, limit)
            }
            Shape::Bytes(len, content) => {
                let options = self.options;
                let dumped =
                    if site.is_output { options.whole_reads } else { options.whole_writes };
                let limit = match content {
                    Content::Chars | Content::Blob => MAX_COPY.into(),
                    Content::Data | Content::Message if dumped => MAX_COPY.into(),
                    _ => self.string_limit,
                };
                let mut cut = step(op::MIN, free, limit);
                if content == Content::Message {
                    cut = self.unless_netlink(site.keeping(), cut);
                }
                self.value(&len, site) + cut + site.copy(free)
            }
            Shape::Array(element, count) => self.array(element, count, site),
            Shape::Structure(structure) => {
                let scope =
                    Scope { fields: structure.fields, place: site.place, outer: Some(site.scope) };
                structure.fields.iter().fold(whole(), |code, field| {
                    let place = self.place_of(field, site.place);
                    code + self.walk(&field.ty, Site { place, scope: &scope, ..inside })
                })
            }
            Shape::Sized(inner, size) => {
                let within = self.walk(inner, Site { end: Some(free), ..inside.keeping() });
                let is_extensible = ty.is(Traits::EXTENSIBLE);
                let most = if is_extensible { EXTENSIBLE_LIMIT } else { inner.size(self.abi) };
                let size_alone = match u64::from(ty.least) {
                    0 => Code::default(),
                    least => step(op::SET, free, 4).unless(op::JUMP_IF_NOT_BELOW, free, least),
                };
                (site.copy(free) + within.after(|_| step(op::ADD, free, site.address()))).after(
                    |_| self.value(&size, site) + step(op::MIN, free, most as u64) + size_alone,
                )
            }
            Shape::Switch(selector, cases, otherwise) => {
                let cases = cases.iter().map(|case| (case.key, self.walk(case.ty, site))).collect();
                Code::switch(free, cases, self.walk(otherwise, site)).after(|_| {
                    self.value(&selector, site) + step(op::AND, free, u64::from(u32::MAX))
                })
            }
            Shape::PerAbi(types) => self.walk(types[self.abi.column()], site),
            Shape::Again(name, ty) => {
                self.walk(ty, Site { place: self.find(name, site).1, ..inside })
            }
            Shape::AboveStackPointer(..) if self.phase == Phase::Exit => Code::default(),
            Shape::AboveStackPointer(offset, pointer) => {
                let place = Place::Register(free.0);
                let code = step(op::SET, free, Operand(Register::STACK, offset.into()))
                    + step(op::NOTE, Register::ZERO, free)
                    + self.walk(pointer, Site { place, ..inside.keeping() });
                code.unless(op::JUMP_IF_EQUAL, Register::STACK, 0)
            }
            Shape::Noted { value, note, .. } => self.walk(value, site) + self.walk(note, inside),
            Shape::Custom(layout, _) => self.walk(layout, site),
        }
    }

    /// Notes the protocol of a netlink message, and runs `otherwise` for any other data. Only data
    /// that starts with a plausible length costs a look at the socket.
    fn unless_netlink(&self, site: Site<'_>, otherwise: Code) -> Code {
        const LENGTHS: std::ops::Range<u64> = 16..1 << 20;
        let (address, word) = (site.address(), site.free);
        let note = step(op::NOTE, address.0, word) + skip(otherwise.len());
        let look = self.value(&Value::Of("sockfd"), site)
            + step(op::NETLINK, word, 0)
            + note.unless(op::JUMP_IF_EQUAL, word, 0);
        load(word, address, 4)
            + step(op::ADD, word, LENGTHS.start.wrapping_neg())
            + look.unless(op::JUMP_IF_NOT_BELOW, word, LENGTHS.end - LENGTHS.start)
            + otherwise
    }

    fn describe(&self, integer: Integer, site: Site<'_>) -> Code {
        let (op, capture) = match integer.meaning {
            Meaning::Descriptor | Meaning::Directory => (op::DESCRIBE, self.options.descriptors),
            Meaning::Pid(_) if self.options.identities => (op::IDENTIFY, DescriptorCapture::AtCall),
            _ => return Code::default(),
        };
        let is_output = u64::from(site.is_output);
        let describe = || match site.place {
            Place::Register(register) => step(op, Register(register), is_output),
            Place::Memory(address) => load(site.free, address, 4) + step(op, site.free, is_output),
        };
        let is_argument =
            matches!(site.place, Place::Register(index) if index != Register::RESULT.0);
        match (capture, self.phase, is_argument) {
            (DescriptorCapture::AtCall, _, true) => self.at_call(describe()),
            (DescriptorCapture::AtCall | DescriptorCapture::AtExit, Phase::Exit, _) => describe(),
            _ => Code::default(),
        }
    }

    /// Runs at the entry, and again for a call that is still blocked, whose entry may not have been seen.
    fn at_call(&self, code: Code) -> Code {
        match self.phase {
            Phase::Entry => code,
            Phase::Exit => {
                code.unless(op::JUMP_IF_NOT_EQUAL, Register::RESULT, Machine::NO_RESULT as u64)
            }
        }
    }

    fn describe_bits(&self, len: &Value, site: Site<'_>) -> Code {
        const MOST_BYTES: u64 = libc::FD_SETSIZE as u64 / 8;
        let [end, index, bits, number, lowest] = [0, 1, 2, 3, 4].map(|n| Register(site.free.0 + n));
        let each_bit = step(op::SET, lowest, bits)
            + step(op::AND, lowest, 1)
            + step(op::DESCRIBE, number, 0).unless(op::JUMP_IF_EQUAL, lowest, 0)
            + step(op::SHIFT_RIGHT, bits, 1)
            + step(op::ADD, number, 1);
        let each_byte = step(op::SET, bits, site.address())
            + step(op::ADD, bits, index)
            + load(bits, bits.into(), 1)
            + step(op::SET, number, index)
            + step(op::MULTIPLY, number, 8)
            + each_bit.until(op::JUMP_IF_EQUAL, bits, 0)
            + step(op::ADD, index, 1);
        let start =
            self.value(len, site) + step(op::MIN, end, MOST_BYTES) + step(op::SET, index, 0);
        let describe = start + each_byte.until(op::JUMP_IF_NOT_BELOW, index, end);
        match (self.options.descriptors, self.phase) {
            (DescriptorCapture::AtCall, _) => self.at_call(describe),
            // The set then has those that ended the wait, or all while that goes on. After a timeout it is
            // empty, and only the count tells of one that it had: the highest.
            (DescriptorCapture::AtExit, Phase::Exit) => {
                let highest = self.value(len.source(), site)
                    + step(op::ADD, end, u64::MAX)
                    + step(op::DESCRIBE, end, 0);
                describe + highest.unless(op::JUMP_IF_NOT_EQUAL, Register::RESULT, 0)
            }
            _ => Code::default(),
        }
    }

    fn follow(&self, pointer: Pointer, is_late: bool, site: Site<'_>) -> Code {
        // An argument of full width is used where it is.
        let (address, setup, inner) = match site.place {
            Place::Register(index) if self.abi != Abi::I386 => (Register(index), false, site),
            _ => (site.free, true, site.keeping()),
        };
        let target = |ty, copy, is_output| {
            self.walk(
                ty,
                Site { place: Place::Memory(address.into()), end: None, copy, is_output, ..inner },
            )
        };
        let filled = |ty| self.only_if(pointer.filled, inner, target(ty, true, true));
        let code = match (self.phase, pointer.direction) {
            (Phase::Entry, Direction::Output) => Code::default(),
            (Phase::Entry, direction) => {
                let is_copied = direction != Direction::Input
                    || self.stage == Stage::OverlappingEntry
                    || (self.stage == Stage::InputEntry && !is_late);
                target(pointer.target, is_copied, false)
            }
            (Phase::Exit, Direction::Output) => filled(pointer.target),
            (Phase::Exit, Direction::InOut) => {
                // This stands in for the entry of a call that seccomp refuses.
                let size = pointer.target.size(self.abi) as u64;
                let given = self.only_if(&MAY_BE_REFUSED, inner, step(op::COPY, address, size));
                filled(pointer.target) + given
            }
            (Phase::Exit, _) => {
                target(pointer.target, true, false) + pointer.then.map(filled).unwrap_or_default()
            }
        };
        // A lone copy does nothing with a null pointer anyway.
        let code = if code.len() > 1 { code.unless(op::JUMP_IF_EQUAL, address, 0) } else { code };
        if setup { code.after(|_| self.read(site.place, pointer.width, address)) } else { code }
    }

    fn array(&self, element: &Type, count: Count, site: Site<'_>) -> Code {
        let size = element.size(self.abi).max(1) as u64;
        // `end` holds the array's length in bytes at first, and then the address of its end.
        let (end, cursor) = (site.free, next(site.free));
        let at_cursor = Place::Memory(cursor.into());
        let each = Site { place: at_cursor, copy: false, ..site.keeping().keeping() };
        let is_whole = self.options.whole_descriptor_arrays && self.has_descriptors(element, each);
        let limit = if is_whole { CaptureOptions::MAX_ELEMENTS as u64 } else { self.element_limit };
        let most = (limit * size).min(MAX_COPY.into());
        let repeat = |round: Code| {
            step(op::SET, cursor, site.address())
                + step(op::ADD, end, cursor)
                + round.until(op::JUMP_IF_NOT_BELOW, cursor, end)
        };
        let elements = || {
            let body = self.walk(element, each);
            if body.is_empty() { body } else { repeat(body + step(op::ADD, cursor, size)) }
        };
        match count {
            // One element more tells whether the array goes on, or runs into unreadable memory.
            Count::Elements(count) => (site.copy(end)
                + elements().after(|_| step(op::MIN, end, most / size * size)))
            .after(|_| {
                self.value(&count, site)
                    + step(op::MIN, end, most / size + 1)
                    + step(op::MULTIPLY, end, size)
            }),
            Count::Bytes(bytes) => (site.copy(end) + elements())
                .after(|_| self.value(&bytes, site) + step(op::MIN, end, most)),
            Count::Terminated(_) if !site.copy => Code::default(),
            Count::Terminated(Some(_)) if !self.verbose => {
                // The null pointer is copied to show that it is one, and not unreadable memory.
                self.measure(site, size, MAX_COUNTED * size)
                    + step(op::NOTE, site.address().0, end)
                    + step(op::COPY, cursor, size)
            }
            Count::Terminated(_) => {
                self.measure(site, size, most) + site.copy(Operand(end, size)) + elements()
            }
            Count::Records { bytes, length, align } => {
                let (record_end, align) = (each.free, align.bytes(self.abi) as u64);
                let mut body = self.walk(element, Site { end: Some(record_end), ..each.keeping() });
                if let Some(length) = element.field(self.abi, length).filter(|_| !body.is_empty()) {
                    let advance = step(op::SET, cursor, Operand(record_end, align - 1))
                        + step(op::AND, cursor, !(align - 1));
                    let round = step(op::ADD, record_end, cursor)
                        + step(op::MIN, record_end, end)
                        + body
                        + advance;
                    let stop = step(op::SET, cursor, end) + skip(round.len());
                    body = repeat(
                        self.field_value(length, self.place_of(length, at_cursor), record_end)
                            + step(op::MIN, record_end, u64::from(MAX_COPY))
                            + stop.unless(op::JUMP_IF_NOT_EQUAL, record_end, 0)
                            + round,
                    );
                }
                (site.copy(end) + body)
                    .after(|_| self.value(bytes, site) + step(op::MIN, end, u64::from(MAX_COPY)))
            }
        }
    }

    /// Whether a value in memory holds a descriptor, or leads to one. Only the exit describes those.
    fn has_descriptors(&self, ty: &Type, site: Site<'_>) -> bool {
        let code = Self { phase: Phase::Exit, ..*self }.walk(ty, site);
        code.steps().iter().any(|step| step.op == op::DESCRIBE)
    }

    /// Leaves the bytes before a null pointer, or `most`, in `free`, and their end in the next.
    fn measure(&self, site: Site<'_>, size: u64, most: u64) -> Code {
        let (len, cursor, word) = (site.free, next(site.free), next(next(site.free)));
        let round = load(word, cursor.into(), size as usize)
            + jump(op::JUMP_IF_EQUAL, word, 0, 3)
            + step(op::ADD, cursor, size)
            + step(op::ADD, len, size);
        step(op::SET, len, 0)
            + step(op::SET, cursor, site.address())
            + round.until(op::JUMP_IF_NOT_BELOW, len, most)
    }
}
