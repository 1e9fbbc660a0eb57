//! How to get from a frame to its caller, reduced to the few registers that this takes.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machine {
    #[default]
    X86_64,
    X86,
    Arm64,
}

impl Machine {
    pub fn word_size(self) -> u8 {
        if self == Self::X86 { 4 } else { 8 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The frame has no caller.
    Outermost,
    Exact(Recipe),
    /// There is no rule, but this is just past the program's entry point.
    NearEntry,
    /// There is no rule, so the frame pointer is all that there is to go by.
    Missing,
    /// As `Missing`, but arm64's link register is known to hold the return address.
    Linked,
    /// As `Missing`, but the frame pointer is that of some caller, which following it leaves out.
    Frameless,
    /// As `Missing`, for want of the file.
    NoFile,
    /// As `Missing`, because the function may have moved to another stack.
    MaySwitchStacks,
}

/// Where the caller's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    /// DWARF's canonical frame address, which is the caller's stack pointer.
    pub cfa: Value,
    pub return_address: Value,
    pub fp: Value,
    /// Known only across a signal, since a call overwrites it.
    pub lr: Value,
    pub bx: Value,
    /// The "caller" was interrupted by a signal, perhaps on another stack.
    pub signal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// `base + offset`
    Sum(Base, i32),
    /// `*(base + offset) + addend`
    Load(Base, i32, i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Cfa,
    Sp,
    Fp,
    Lr,
    /// The dynamic linker's lazy binding keeps its frame in `rbx`.
    Bx,
}

impl Recipe {
    /// An x86 frame of `size` bytes, with the return address, that saved no register.
    pub fn plain(machine: Machine, size: i32) -> Self {
        Self {
            cfa: Value::Sum(Base::Sp, size),
            return_address: Value::Load(Base::Cfa, -i32::from(machine.word_size()), 0),
            fp: Value::Sum(Base::Fp, 0),
            lr: Value::Unknown,
            bx: Value::Unknown,
            signal: false,
        }
    }

    /// An arm64 function that has not touched the stack.
    pub fn leaf() -> Self {
        Self { return_address: Value::Sum(Base::Lr, 0), ..Self::plain(Machine::Arm64, 0) }
    }

    /// A frame whose frame pointer points at the caller's, with the return address above that.
    pub fn frame_pointer(machine: Machine) -> Self {
        let record = 2 * i32::from(machine.word_size());
        Self {
            cfa: Value::Sum(Base::Fp, record),
            fp: Value::Load(Base::Cfa, -record, 0),
            ..Self::plain(machine, 0)
        }
    }
}
