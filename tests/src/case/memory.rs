//! Data whose last byte is the last one before an unreadable page. It is never freed.

#![expect(unsafe_code, reason = "maps pages, and reads what the kernel wrote to them")]

use std::io::Write;
use std::{fmt, ptr};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::Argument;

/// A pointer to one or more `T` against an unreadable page. It displays as its address.
#[derive(Clone, Copy, Debug)]
pub struct Placed<T> {
    start: *mut T,
    count: usize,
}

impl<T: Copy> Placed<T> {
    /// The first element, as it is now.
    pub fn get(self) -> T {
        self.at(0)
    }

    pub fn at(self, index: usize) -> T {
        assert!(index < self.count);
        // SAFETY: the element is mapped, aligned and initialised.
        unsafe { self.start.add(index).read_volatile() }
    }

    pub fn to_vec(self) -> Vec<T> {
        (0..self.count).map(|index| self.at(index)).collect()
    }

    /// Changes the first element, and gives the pointer back.
    pub fn with(self, change: impl FnOnce(&mut T)) -> Self {
        let mut value = self.get();
        change(&mut value);
        // SAFETY: `get` has checked that there is a first element.
        unsafe { self.start.write_volatile(value) };
        self
    }

    /// For a field of a C structure.
    pub fn ptr<U>(self) -> *mut U {
        self.start.cast()
    }

    pub fn address(self) -> u64 {
        self.start.word()
    }
}

impl<T> Argument for Placed<T> {
    fn word(self) -> u64 {
        self.start.word()
    }
}

impl<T> fmt::Display for Placed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.start.addr())
    }
}

pub fn place<T: Copy>(value: T) -> Placed<T> {
    place_slice(&[value])
}

pub fn place_slice<T: Copy>(values: &[T]) -> Placed<T> {
    let placed = allocate(values.len());
    // SAFETY: the new mapping has room for as many elements.
    unsafe { ptr::copy_nonoverlapping(values.as_ptr(), placed.start, values.len()) };
    placed
}

/// The bytes and a NUL.
pub fn place_str(text: impl AsRef<[u8]>) -> Placed<u8> {
    place_slice(&[text.as_ref(), b"\0"].concat())
}

/// A C structure of all zeroes.
pub fn zeroed<T: Copy>() -> Placed<T> {
    allocate(1)
}

/// Room for an output, filled with `?` so that no NUL ends it by chance.
pub fn buffer(length: usize) -> Placed<u8> {
    place_slice(&vec![b'?'; length])
}

/// A pointer at which not one byte can be read.
pub fn unreadable() -> Placed<u8> {
    allocate(0)
}

/// The address of `words` on a page that is not resident, like a constant that nothing has read yet.
pub fn untouched(words: &[u64]) -> u64 {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(&bytes).expect("writing a file");
    // SAFETY: the mapping is new.
    let map = unsafe {
        mm::mmap(ptr::null_mut(), bytes.len(), ProtFlags::READ, MapFlags::PRIVATE, file, 0)
    };
    map.expect("mmap").word()
}

/// `bytes` as strace quotes them by default, uncut.
pub fn quoted(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    let mut text = String::from('"');
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b'\t'..=b'\r' => text.extend(['\\', b"tnvfr"[usize::from(byte - b'\t')].into()]),
            b' '..=b'~' => text.push(byte.into()),
            _ if matches!(bytes.get(index + 1), Some(b'0'..=b'7')) => {
                text += &format!("\\{byte:03o}");
            }
            _ => text += &format!("\\{byte:o}"),
        }
    }
    text + "\""
}

fn allocate<T>(count: usize) -> Placed<T> {
    let page = rustix::param::page_size();
    let size = size_of::<T>() * count;
    let readable = size.next_multiple_of(page);
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, and the offsets are inside it.
    unsafe {
        let base = mm::mmap_anonymous(ptr::null_mut(), readable + page, access, MapFlags::PRIVATE);
        let guard = base.expect("mmap").byte_add(readable);
        // The guard stays mapped, or the next mapping would take its place.
        mm::mprotect(guard, page, MprotectFlags::empty()).expect("mprotect");
        // A tracer cannot read a page that was never touched.
        let start = guard.byte_sub(size).cast::<T>();
        start.write_bytes(0, count);
        Placed { start, count }
    }
}
