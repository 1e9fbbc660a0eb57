//! Carries what the cases state from their processes to the suite, as JSON lines.
//!
//! The lines are gathered in memory that all the processes share. Stating one takes no descriptor
//! and no privilege, so it works whatever a case has done to its process.

#![expect(unsafe_code, reason = "maps shared memory")]

use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use rustix::mm::{self, MapFlags, ProtFlags};
use serde_json::{Value, json};

pub(crate) enum Statement {
    /// The lines that must follow a marker, and the place in the source that says so.
    Lines { marker: u64, place: String, lines: String },
    /// A case did not run to its end.
    Failure(String),
}

struct Shared {
    markers: AtomicU64,
    length: AtomicUsize,
    bytes: [AtomicU8; 4 << 20],
}

static SHARED: LazyLock<&Shared> = LazyLock::new(|| {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new and never unmapped, and zeroes are valid atomics.
    unsafe {
        let map =
            mm::mmap_anonymous(ptr::null_mut(), size_of::<Shared>(), access, MapFlags::SHARED);
        &*map.expect("mmap").cast()
    }
});

/// Everything that `cases` and the processes that it forks have stated.
pub(super) fn gather(cases: impl FnOnce()) -> Vec<u8> {
    let shared = *SHARED;
    cases();
    shared.bytes[..shared.length.load(SeqCst)].iter().map(|byte| byte.load(SeqCst)).collect()
}

pub(super) fn next_marker() -> u64 {
    SHARED.markers.fetch_add(1, SeqCst) + 1
}

impl Statement {
    pub(super) fn record(self) {
        let value = match self {
            Self::Lines { marker, place, lines } => json!([marker, place, lines]),
            Self::Failure(failure) => json!(failure),
        };
        let line = format!("{value}\n");
        let start = SHARED.length.fetch_add(line.len(), SeqCst);
        for (slot, byte) in SHARED.bytes[start..start + line.len()].iter().zip(line.bytes()) {
            slot.store(byte, SeqCst);
        }
    }

    pub(crate) fn parse_all(text: &str) -> Vec<Self> {
        let parse = |line| match serde_json::from_str(line)? {
            Value::String(failure) => Ok(Self::Failure(failure)),
            value => serde_json::from_value(value).map(|(marker, place, lines)| Self::Lines {
                marker,
                place,
                lines,
            }),
        };
        text.lines().map(|line| parse(line).expect("a statement")).collect()
    }
}
