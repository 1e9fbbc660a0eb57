//! [`perf_event_open`](https://man7.org/linux/man-pages/man2/perf_event_open.2.html) and its ioctls.

#![expect(unsafe_code, reason = "no library opens an event from an attribute's bytes")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings, ioctls};
use zerocopy::IntoBytes;

use crate::base::ids::Tid;

/// Opens an event, close-on-exec, on one CPU: for one thread, which if 0 is the caller, or else for
/// all. `attr` is a `perf_event_attr`.
pub fn open(attr: &[u8], thread: Option<Tid>, cpu: u32) -> io::Result<OwnedFd> {
    let mut whole = bindings::perf_event_attr::default();
    let size = attr.len().min(size_of_val(&whole));
    // SAFETY: both sides have `size` bytes, and any bytes are a valid `perf_event_attr`.
    unsafe { attr.as_ptr().copy_to_nonoverlapping((&raw mut whole).cast(), size) };
    whole.size = size as u32;
    let thread = thread.map_or(-1, |tid| tid.0.cast_signed());
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the kernel reads no more than `whole` has, and writes at most its `size`.
    let fd = unsafe {
        perf_event_open_sys::perf_event_open(&mut whole, thread, cpu.cast_signed(), -1, flags)
    };
    let fd = check(fd)?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// The id that the event's records carry.
pub fn id(event: BorrowedFd<'_>) -> io::Result<u64> {
    let mut id = 0;
    // SAFETY: the request writes one `u64`.
    check(unsafe { ioctls::ID(event.as_raw_fd(), &mut id) })?;
    Ok(id)
}

/// Sends the event's records to the ring of `owner`, which is mapped and has the same CPU and clock.
pub fn redirect(event: BorrowedFd<'_>, owner: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the request takes a descriptor by value, and touches no memory.
    check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

/// Lets an eBPF program decide which of the event's samples are written.
pub fn set_program(event: BorrowedFd<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
    let program = program.as_raw_fd().cast_unsigned();
    // SAFETY: the request takes a descriptor by value, and touches no memory.
    check(unsafe { ioctls::SET_BPF(event.as_raw_fd(), program) }).map(drop)
}

/// Starts the event, and those that were inherited from it.
pub fn enable(event: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the request touches no memory.
    check(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) }).map(drop)
}

pub fn disable(event: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the request touches no memory.
    check(unsafe { ioctls::DISABLE(event.as_raw_fd(), 0) }).map(drop)
}

/// How many records found no room, of an event whose read format is `PERF_FORMAT_LOST` alone.
pub fn lost(event: BorrowedFd<'_>) -> io::Result<u64> {
    let mut value_and_lost = [0u64; 2];
    rustix::io::read(event, value_and_lost.as_mut_bytes())?;
    Ok(value_and_lost[1])
}

/// Whether an event that is never disabled, and whose read format is `PERF_FORMAT_TOTAL_TIME_ENABLED`
/// alone, is still on its CPU. Its clock stops for good when that goes offline.
pub fn is_running(event: BorrowedFd<'_>) -> bool {
    let time_enabled = || {
        let mut value_and_time = [0u64; 2];
        rustix::io::read(event, value_and_time.as_mut_bytes()).map_or(0, |_| value_and_time[1])
    };
    time_enabled() < time_enabled()
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
