//! The commands of [bpf(2)](https://man7.org/linux/man-pages/man2/bpf.2.html) that aya lacks.

#![expect(unsafe_code, reason = "bpf(2) takes pointers, and aya's Pod is an unsafe trait")]

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::base::ids::{Pid, Tid};

const MAP_UPDATE_ELEM: i32 = 2;
const PROG_LOAD: i32 = 5;
const PROG_TEST_RUN: i32 = 10;
const OBJ_GET_INFO_BY_FD: i32 = 15;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const MAP_LOOKUP_BATCH: i32 = 24;
const LINK_CREATE: i32 = 28;
const ITER_CREATE: i32 = 33;
const TRACE_ITER: u32 = 28;
const RAW_TRACEPOINT: u32 = 17;

/// Lets aya move a zerocopy type in and out of maps.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the bounds say that `T` has no padding, and that any bytes are a `T`.
unsafe impl<T: FromBytes + IntoBytes + Copy + 'static> aya::Pod for Plain<T> {}

/// # Safety
/// `attr` must have the layout that the command expects, and its pointers must be valid for it.
unsafe fn bpf<T>(command: i32, attr: &mut T) -> io::Result<i32> {
    // SAFETY: the caller's promise.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_mut(attr), size_of::<T>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// Two 32-bit fields of an attribute, which are otherwise all of 64 bits.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

fn number(fd: BorrowedFd<'_>) -> u32 {
    fd.as_raw_fd() as u32
}

/// Puts an event of our own into a `PERF_EVENT_ARRAY`.
pub fn set_perf_event(array: BorrowedFd<'_>, cpu: u32, event: BorrowedFd<'_>) -> io::Result<()> {
    let event = number(event);
    let mut attr = [number(array).into(), &raw const cpu as u64, &raw const event as u64, 0];
    // SAFETY: the fields are map_fd, key, value and flags. The kernel only reads through the two
    // pointers, four bytes each for such an array.
    unsafe { bpf(MAP_UPDATE_ELEM, &mut attr) }.map(drop)
}

/// Visits all entries of a hash map, which may change meanwhile: an entry that stays is seen once.
pub fn for_each_entry<K, V>(
    map: &aya::maps::HashMap<aya::maps::MapData, Plain<K>, Plain<V>>,
    mut visit: impl FnMut(&K, &V),
) -> io::Result<()>
where
    K: FromBytes + IntoBytes + Immutable + Copy + 'static,
    V: FromBytes + IntoBytes + Immutable + Copy + 'static,
{
    use std::os::fd::AsFd;

    use aya::maps::IterableMap;

    const BATCH: usize = 64;
    let (mut keys, mut values) = ([K::new_zeroed(); BATCH], [V::new_zeroed(); BATCH]);
    let (map, mut position) = (number(map.map().fd().as_fd()), 0u64);
    let (position, mut from) = (&raw mut position as u64, 0);
    loop {
        let (keys_at, values_at) = (keys.as_mut_ptr() as u64, values.as_mut_ptr() as u64);
        let mut attr = [from, position, keys_at, values_at, pair(BATCH as u32, map), 0, 0];
        // SAFETY: the fields are in_batch, out_batch, keys, values, count, map_fd and two flags. aya
        // has checked that the map's keys and values have the sizes of `K` and `V`.
        let is_last = match unsafe { bpf(MAP_LOOKUP_BATCH, &mut attr) } {
            Ok(_) => false,
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            Err(error) => return Err(error),
        };
        let count = attr[4] as u32 as usize;
        keys.iter().zip(&values).take(count).for_each(|(key, value)| visit(key, value));
        if is_last {
            return Ok(());
        }
        from = position;
    }
}

/// The threads that a task iterator visits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tasks {
    Thread(Tid),
    Process(Pid),
    All,
}

/// Starts a task iterator. Reading the file runs its program.
pub fn iterate_tasks(program: BorrowedFd<'_>, tasks: Tasks) -> io::Result<File> {
    let info: [u32; 4] = match tasks {
        Tasks::Thread(tid) => [tid.0, 0, 0, 0],
        Tasks::Process(pid) => [0, pid.0, 0, 0],
        Tasks::All => [0; 4],
    };
    let (info_at, info_len) = (info.as_ptr() as u64, size_of_val(&info) as u64);
    let mut attr = [number(program).into(), TRACE_ITER.into(), info_at, info_len];
    // SAFETY: the fields are prog_fd, attach_type, iter_info and its length. The result is a new
    // descriptor.
    let link = unsafe { OwnedFd::from_raw_fd(bpf(LINK_CREATE, &mut attr)?) };
    // SAFETY: the fields are link_fd and flags. The result is a new descriptor.
    unsafe { Ok(File::from_raw_fd(bpf(ITER_CREATE, &mut [link.as_raw_fd(), 0])?)) }
}

/// How often the kernel skipped a program because it was already running on that CPU.
pub fn recursion_misses(program: BorrowedFd<'_>) -> io::Result<u64> {
    /// The place of the field in `struct bpf_prog_info`, in words.
    const RECURSION_MISSES: usize = 26;
    let mut info = [0u64; RECURSION_MISSES + 1];
    let mut attr = [pair(number(program), size_of_val(&info) as u32), info.as_mut_ptr() as u64];
    // SAFETY: the fields are bpf_fd, info_len and info. All pointers and counts in `info` are zero.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut attr) }?;
    Ok(info[RECURSION_MISSES])
}

/// One for a raw tracepoint, which does nothing.
pub fn load_empty() -> io::Result<OwnedFd> {
    /// `r0 = 0`, `exit`.
    const CODE: [u64; 2] = [0xb7, 0x95];
    let (code, licence) = (CODE, c"Dual MIT/GPL");
    let kind = pair(RAW_TRACEPOINT, code.len() as u32);
    let mut attr = [kind, code.as_ptr() as u64, licence.as_ptr() as u64];
    // SAFETY: the fields are prog_type, insn_cnt, insns and license. The result is a new descriptor.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(PROG_LOAD, &mut attr)?)) }
}

/// The program stays attached for as long as any process has the descriptor, which aya does not show.
pub fn attach_raw(program: BorrowedFd<'_>, tracepoint: &CStr) -> io::Result<OwnedFd> {
    let mut attr = [tracepoint.as_ptr() as u64, number(program).into()];
    // SAFETY: the fields are name and prog_fd. The result is a new descriptor.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(RAW_TRACEPOINT_OPEN, &mut attr)?)) }
}

/// Runs a raw tracepoint's program of which there is only the descriptor, and returns its result.
pub fn run_raw(program: BorrowedFd<'_>, args: &[u64]) -> io::Result<u32> {
    let (len, at) = (size_of_val(args) as u64, args.as_ptr() as u64);
    let mut attr = [number(program).into(), 0, 0, 0, 0, len, at, 0, 0];
    // SAFETY: the fields are prog_fd with retval, then none until ctx_size_in and ctx_in, which the
    // kernel only reads.
    unsafe { bpf(PROG_TEST_RUN, &mut attr) }?;
    Ok((attr[0] >> 32) as u32)
}
