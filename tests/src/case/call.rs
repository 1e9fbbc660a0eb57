//! Raw calls behind a marker, and their results as strace prints them.

#![expect(unsafe_code, reason = "makes raw syscalls")]

use std::ffi::CStr;
use std::panic::Location;
use std::{fmt, io, ptr};

use super::statement::{Statement, next_marker};

/// The number of the call that precedes each call of a case. No kernel assigns it.
pub const MARKER: i64 = 0x7ace;

/// What fits a syscall's register. Signed integers are sign-extended.
pub trait Argument {
    fn word(self) -> u64;
}

macro_rules! integer_arguments {
    ($($integer:ty)*) => {$(
        impl Argument for $integer {
            fn word(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integer_arguments!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

impl<T: ?Sized> Argument for *const T {
    fn word(self) -> u64 {
        self.expose_provenance() as u64
    }
}

impl<T: ?Sized> Argument for *mut T {
    fn word(self) -> u64 {
        self.expose_provenance() as u64
    }
}

impl<T: ?Sized> Argument for &T {
    fn word(self) -> u64 {
        ptr::from_ref(self).word()
    }
}

impl<T: ?Sized> Argument for &mut T {
    fn word(self) -> u64 {
        ptr::from_mut(self).word()
    }
}

/// The result of a case's call.
#[derive(Clone, Copy, Debug)]
pub struct Returned {
    /// As the kernel gave it: -4095 to -1 are errors.
    pub value: i64,
    marker: u64,
}

impl Returned {
    pub fn errno(self) -> Option<i32> {
        (-4095..0).contains(&self.value).then(|| -self.value as i32)
    }

    pub fn is_ok(self) -> bool {
        self.errno().is_none()
    }

    /// The value of a call that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> i64 {
        assert!(self.is_ok(), "the call returned {self}");
        self.value
    }

    /// [`ok`](Self::ok), for a descriptor or an id.
    #[track_caller]
    pub fn fd(self) -> i32 {
        self.ok() as i32
    }

    /// How an output reads: as `filled` if the call succeeded, and otherwise as its address.
    pub fn output(self, pointer: impl Argument, filled: impl fmt::Display) -> String {
        if self.is_ok() { filled.to_string() } else { format!("{:#x}", pointer.word()) }
    }

    /// States the call's line.
    #[track_caller]
    pub fn expect(self, lines: &str) {
        state(self.marker, lines);
    }

    fn show(self, f: &mut fmt::Formatter<'_>, value: fmt::Arguments<'_>) -> fmt::Result {
        match self.errno() {
            Some(errno) => write!(f, "-1 {}", error_text(errno)),
            None => f.write_fmt(value),
        }
    }
}

impl fmt::Display for Returned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.show(f, format_args!("{}", self.value))
    }
}

impl fmt::LowerHex for Returned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            0 => f.write_str("0"),
            value => self.show(f, format_args!("{value:#x}")),
        }
    }
}

/// Such as `ENOENT (No such file or directory)`, in the C library's words.
pub fn error_text(errno: i32) -> String {
    let name = syscalls::Errno::new(errno).name().expect("a known errno");
    let mut message = [0u8; 128];
    // SAFETY: the length is that of the buffer.
    unsafe { libc::strerror_r(errno, message.as_mut_ptr().cast(), message.len()) };
    let message = CStr::from_bytes_until_nul(&message).expect("a terminated message");
    format!("{name} ({})", message.to_string_lossy())
}

/// What [`call!`](crate::call) expands to. `words` is the number, then the arguments.
///
/// The kernel may do anything to the process. That is not marked `unsafe`, since a case is a
/// throwaway process whose purpose is to make such calls.
pub fn marked_call(words: &[u64]) -> Returned {
    call_behind(next_marker(), words)
}

/// What [`last_row!`](crate::last_row) expands to.
#[track_caller]
pub fn stated_call(words: &[u64], lines: &str) -> Returned {
    let marker = next_marker();
    state(marker, lines);
    call_behind(marker, words)
}

#[track_caller]
fn state(marker: u64, lines: &str) {
    Statement::Lines { marker, place: Location::caller().to_string(), lines: lines.into() }
        .record();
}

fn call_behind(marker: u64, words: &[u64]) -> Returned {
    let mut all = [0; 7];
    all[..words.len()].copy_from_slice(words);
    let [number, a, b, c, d, e, f] = all;
    // SAFETY: the marker does nothing, and the case answers for its own call.
    let value = unsafe {
        libc::syscall(MARKER, marker, 0u64, 0u64, 0u64, 0u64, 0u64);
        libc::syscall(number as i64, a, b, c, d, e, f)
    };
    let errno = || io::Error::last_os_error().raw_os_error().expect("an errno");
    Returned { value: if value == -1 { -i64::from(errno()) } else { value }, marker }
}
