//! The reader's side of a perf ring: a control page, then a power of two of bytes.
//!
//! The kernel moves the head past whole records only, and never writes between the tail and the head.

#![expect(unsafe_code, reason = "the kernel shares this memory")]

use std::mem::offset_of;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, slice};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::param::page_size;

const HEAD: usize = offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail);

/// More than the largest side-band record, which is a mapping with a path of `PATH_MAX`.
const SIDE_BAND_ROOM: u64 = 8 << 10;

#[derive(Debug, Default)]
pub struct Drained {
    /// Whole records, oldest first.
    pub bytes: Vec<u8>,
    /// So little was free that a side-band record may have been lost.
    pub nearly_full: bool,
}

#[derive(Debug)]
pub struct Ring {
    memory: MmapRaw,
    size: usize,
}

impl Ring {
    /// `size` is a power of two of pages.
    pub fn map(event: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
        let memory = MmapOptions::new().len(page_size() + size).map_raw(event.as_raw_fd())?;
        Ok(Self { memory, size })
    }

    /// Copies out all that is there, and gives the room back to the kernel.
    pub fn drain(&mut self) -> Drained {
        let tail = self.position(TAIL).load(Ordering::Relaxed);
        let head = self.position(HEAD).load(Ordering::Acquire);
        if head == tail {
            return Drained::default();
        }
        let len = head.wrapping_sub(tail).min(self.size as u64) as usize;
        let start = (tail % self.size as u64) as usize;
        let before_wrap = len.min(self.size - start);
        // SAFETY: both parts lie in the data area, between the tail and the head, where the kernel
        // does not write until the tail moves. They are not used after that.
        let parts = unsafe {
            let data = self.memory.as_ptr().add(self.memory.len() - self.size);
            [
                slice::from_raw_parts(data.add(start), before_wrap),
                slice::from_raw_parts(data, len - before_wrap),
            ]
        };
        let bytes = parts.concat();
        self.position(TAIL).store(head, Ordering::SeqCst);
        // The ring went on filling during the copy, so it was fullest just now.
        let fullest = self.position(HEAD).load(Ordering::SeqCst).wrapping_sub(tail);
        Drained { bytes, nearly_full: (self.size as u64).saturating_sub(fullest) < SIDE_BAND_ROOM }
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: `HEAD` and `TAIL` are aligned words of the control page, which lives as long as
        // `self`, and both sides access them atomically.
        unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }
}
