//! Numbers that depend on the call, for lengths and selections, and conditions on them.

/// Arithmetic is unsigned and wraps.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Fixed(u32),
    Of(&'static str),
    Result,
    Rest,
    Share(&'static str),
    Min(&'static Value, &'static Value),
    Apply(&'static Value, Operation, u64),
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Add,
    Multiply,
    And,
    ShiftRight,
    Min,
}

/// The call's result, which is `-ENOSYS` while it has none.
pub const RESULT: Value = Value::Result;
/// The bytes from here to the end of the enclosing [`sized`](super::sized) value or record.
pub const REST: Value = Value::Rest;

pub const fn fixed(number: u32) -> Value {
    Value::Fixed(number)
}

/// The nearest field or argument of this name, looking outwards. For a pointer it is the integer
/// that comes first behind it. For a value that the call changes, it is the smaller of the two.
pub const fn of(name: &'static str) -> Value {
    Value::Of(name)
}

/// As much of the field `name` as is left of the total given to [`sharing`](super::Type::sharing).
pub const fn share(name: &'static str) -> Value {
    Value::Share(name)
}

impl Value {
    pub const fn min(&'static self, other: &'static Self) -> Self {
        Self::Min(self, other)
    }

    pub const fn at_most(&'static self, limit: u32) -> Self {
        Self::Apply(self, Operation::Min, limit as u64)
    }

    pub const fn plus(&'static self, term: i32) -> Self {
        Self::Apply(self, Operation::Add, term as u64)
    }

    pub const fn times(&'static self, factor: u32) -> Self {
        Self::Apply(self, Operation::Multiply, factor as u64)
    }

    pub const fn masked(&'static self, mask: u32) -> Self {
        Self::Apply(self, Operation::And, mask as u64)
    }

    pub const fn shifted_right(&'static self, bits: u32) -> Self {
        Self::Apply(self, Operation::ShiftRight, bits as u64)
    }

    /// The value that this one is computed from.
    pub fn source(&self) -> &Self {
        if let Self::Apply(inner, ..) = self { inner.source() } else { self }
    }

    /// Any of `bits` is set.
    pub const fn has(self, bits: u32) -> Condition {
        Condition::Within { value: self, mask: bits as u64, low: 1, high: u64::MAX }
    }

    pub const fn is(self, number: u32) -> Condition {
        self.within(number as u64, number as u64)
    }

    pub const fn at_least(self, number: u32) -> Condition {
        self.within(number as u64, u64::MAX)
    }

    const fn within(self, low: u64, high: u64) -> Condition {
        Condition::Within { value: self, mask: u64::MAX, low, high }
    }

    /// The room that a length takes in a layout: none, unless it has a constant bound.
    pub(super) const fn room(&self) -> usize {
        match *self {
            Self::Fixed(number) => number as usize,
            Self::Apply(_, Operation::Min, limit) => limit as usize,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Within { value: Value, mask: u64, low: u64, high: u64 },
    Not(&'static Condition),
    Either(&'static Condition, &'static Condition),
    Both(&'static Condition, &'static Condition),
}

pub const SUCCEEDED: Condition = RESULT.within(0, -4096_i64 as u64);
/// The call succeeded, with a result other than 0.
pub const POSITIVE: Condition = RESULT.within(1, -4096_i64 as u64);
/// The call failed with `EINTR` or one of the kernel's restart codes.
pub const INTERRUPTED: Condition =
    fails_with(linux_raw_sys::errno::EINTR).or(&RESULT.within(-516_i64 as u64, -512_i64 as u64));

pub const fn fails_with(errno: u32) -> Condition {
    let result = -(errno as i64) as u64;
    RESULT.within(result, result)
}

pub const fn not(condition: &'static Condition) -> Condition {
    Condition::Not(condition)
}

impl Condition {
    pub const fn or(&'static self, other: &'static Self) -> Self {
        Self::Either(self, other)
    }

    pub const fn and(&'static self, other: &'static Self) -> Self {
        Self::Both(self, other)
    }
}
