//! [`perf_event_open`](https://man7.org/linux/man-pages/man2/perf_event_open.2.html) and its ioctls.

#![expect(unsafe_code, reason = "no library opens an event from an attribute's bytes")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings, ioctls};

/// Opens an event, close-on-exec, for all tasks on one CPU. `attr` is a `perf_event_attr`.
pub fn open_on_cpu(attr: &[u8], cpu: u32) -> io::Result<OwnedFd> {
    let mut whole = bindings::perf_event_attr::default();
    let size = attr.len().min(size_of_val(&whole));
    // SAFETY: both sides have `size` bytes, and any bytes are a valid `perf_event_attr`.
    unsafe { attr.as_ptr().copy_to_nonoverlapping((&raw mut whole).cast(), size) };
    whole.size = size as u32;
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the kernel touches only the first `whole.size` bytes of `whole`.
    let fd = unsafe {
        perf_event_open_sys::perf_event_open(&mut whole, -1, cpu.cast_signed(), -1, flags)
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

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
