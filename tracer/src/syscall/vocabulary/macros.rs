//! The macros that let a name be written once, as both a Rust item and its text.

/// Rows: `[MARKS; Kind] name(argument: TYPE, …) -> RESULT;`. Unless given, the kind is `Other` and
/// the result a `LONG`.
macro_rules! syscalls {
    ($(
        [$($mark:ident)* $(; $kind:ident $(($data:ident))?)?]
        $name:ident($($args:tt)*) $(-> $result:expr)?;
    )*) => {
        &[$($crate::syscall::Syscall {
            name: stringify!($name),
            marks: $crate::syscall::Marks::empty()$(.union($crate::syscall::Marks::$mark))*,
            kind: $crate::syscall::vocabulary::first!(
                $($crate::syscall::CallKind::$kind $(($crate::syscall::Data::$data))?,)?
                $crate::syscall::CallKind::Other
            ),
            args: &$crate::syscall::vocabulary::group!($($args)*),
            result: &$crate::syscall::vocabulary::first!($($result,)? $crate::syscall::vocabulary::LONG),
        }),*]
    };
}

/// A C structure: `name: TYPE, …` in the order of memory, then `; shown name, …` if they are shown
/// in another order. A field whose name starts with `_` is not shown.
macro_rules! structure {
    ($($name:ident: $ty:expr),* $(,)? $(; shown $($shown:ident),* $(,)?)?) => {
        $crate::syscall::vocabulary::Type::structure(&$crate::syscall::vocabulary::lay_out(
            [$($crate::syscall::vocabulary::Field::new(stringify!($name), $ty)),*],
            &[$($(stringify!($shown)),*)?],
        ))
    };
}

/// As [`structure`], but the fields join those around them. As an argument, it takes as many
/// registers as it has fields.
macro_rules! group {
    ($($fields:tt)*) => { $crate::syscall::vocabulary::structure!($($fields)*).flattened() };
}

/// An enumeration: `"FOO_???": FOO_A, FOO_B = 2, …`. A name without a value is a constant in scope.
/// With `""`, a value without a name is shown as a plain number.
macro_rules! names {
    ($unknown:literal: $($name:ident $(= $value:expr)?),* $(,)?) => {
        &$crate::syscall::vocabulary::Names {
            unknown: $unknown,
            list: &[$(($crate::syscall::vocabulary::first!($($value,)? $name) as u64, stringify!($name))),*],
        }
    };
}

/// An enumeration that counts up: `"FOO_???" from 1: FOO_A, FOO_B, …`.
macro_rules! numbered {
    ($unknown:literal from $first:literal: $($name:ident),* $(,)?) => {
        &$crate::syscall::vocabulary::Names {
            unknown: $unknown,
            list: &$crate::syscall::vocabulary::count_from($first, [$(stringify!($name)),*]),
        }
    };
}

/// A flag set, written as [`names`] and in the order shown. `{ part }` is any other `Part`.
macro_rules! flags {
    (@part { $part:expr }) => { $part };
    (@part $name:ident $($value:expr)?) => {
        $crate::syscall::vocabulary::Part::Bits(
            $crate::syscall::vocabulary::first!($($value,)? $name) as u64,
            stringify!($name),
        )
    };
    ($unknown:literal: $($part:tt $(= $value:expr)?),* $(,)?) => {
        &$crate::syscall::vocabulary::Flags {
            unknown: $unknown,
            parts: &[$($crate::syscall::vocabulary::flags!(@part $part $($value)?)),*],
        }
    };
}

/// The cases of a `switch`: `KEY | KEY => TYPE, …`, where a key is a constant in scope or a literal.
macro_rules! cases {
    ($($($key:tt)|+ => $ty:expr),* $(,)?) => {
        &[$($($crate::syscall::vocabulary::Case { key: $key as u32, name: stringify!($key), ty: &$ty },)+)*]
    };
}

macro_rules! first {
    ($first:expr $(, $rest:expr)*) => {
        $first
    };
}

pub(crate) use {cases, first, flags, group, names, numbered, structure, syscalls};
