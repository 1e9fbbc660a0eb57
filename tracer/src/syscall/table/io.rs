//! Reading, writing, copying and flushing through descriptors.

use linux_raw_sys::general::*;

use super::fcntl::WHENCE;
use crate::syscall::vocabulary::*;

pub const IOVEC_IN: Type = structure! { iov_base: input(&data(of("iov_len"))), iov_len: ULONG };
/// Something around it must be `sharing` the number of bytes that were read.
const IOVEC_OUT: Type = structure! { iov_base: output(&data(share("iov_len"))), iov_len: ULONG };
/// One whose buffer is not followed.
pub const IOVEC: Type = structure! { iov_base: ADDRESS, iov_len: ULONG };

const SCATTER: Type = input(&array(&IOVEC_OUT, of("iovcnt"))).sharing(&RESULT).late();
const GATHER: Type = input(&array(&IOVEC_IN, of("iovcnt")));

/// An offset that is given as a low and a high word, of which a 64-bit ABI ignores the second.
const SPLIT_OFFSET: Type = group! { offset: I64, _high: per_abi(&LONG, &NOTHING, &LONG) };

pub const RW_FLAGS: Type = UINT.flags(flags!("RWF_???":
    RWF_HIPRI, RWF_DSYNC, RWF_SYNC, RWF_NOWAIT, RWF_APPEND, RWF_NOAPPEND = 0x20, RWF_ATOMIC = 0x40,
    RWF_DONTCACHE = 0x80, RWF_NOSIGNAL = 0x100,
));
const SPLICE_FLAGS: Type = UINT.flags(flags!("SPLICE_F_???":
    SPLICE_F_MOVE, SPLICE_F_NONBLOCK, SPLICE_F_MORE, SPLICE_F_GIFT,
));
const SYNC_FLAGS: Type = UINT.flags(flags!("SYNC_FILE_RANGE_???":
    SYNC_FILE_RANGE_WAIT_BEFORE, SYNC_FILE_RANGE_WRITE, SYNC_FILE_RANGE_WAIT_AFTER,
));
const ALLOCATION_MODE: Type = UINT.flags(flags!("FALLOC_FL_???":
    FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_NO_HIDE_STALE, FALLOC_FL_COLLAPSE_RANGE,
    FALLOC_FL_ZERO_RANGE, FALLOC_FL_INSERT_RANGE, FALLOC_FL_UNSHARE_RANGE, FALLOC_FL_WRITE_ZEROES,
));
const FILE_ADVICE: Type = INT.one_of(names!("POSIX_FADV_???":
    POSIX_FADV_NORMAL, POSIX_FADV_RANDOM, POSIX_FADV_SEQUENTIAL, POSIX_FADV_WILLNEED, POSIX_FADV_DONTNEED,
    POSIX_FADV_NOREUSE,
));

/// Shown as it was before the call advanced it.
const START: Type = overwritten(&I64);

const CACHE_RANGE: Type = structure! { off: U64.hex(), len: U64 };
const CACHE_STATE: Type = structure! {
    nr_cache: U64, nr_dirty: U64, nr_writeback: U64, nr_evicted: U64, nr_recently_evicted: U64
};

pub const ROWS: &[Syscall] = syscalls! {
    [DESC; Receives(Buffer)] read(fd: FD, buf: output(&data(RESULT)), count: ULONG);
    [DESC; Sends(Buffer)] write(fd: FD, buf: input(&data(of("count"))), count: ULONG);
    [DESC] pread64(fd: FD, buf: output(&data(RESULT)), count: ULONG, offset: I64);
    [DESC] pwrite64(fd: FD, buf: input(&data(of("count"))), count: ULONG, offset: I64);
    [DESC; Receives(Iovecs)] readv(fd: FD, iov: SCATTER, iovcnt: ULONG);
    [DESC; Sends(Iovecs)] writev(fd: FD, iov: GATHER, iovcnt: ULONG);
    [DESC] preadv(fd: FD, iov: SCATTER, iovcnt: ULONG, offset: I64);
    [DESC] pwritev(fd: FD, iov: GATHER, iovcnt: ULONG, offset: I64);
    [DESC] preadv2(fd: FD, iov: SCATTER, iovcnt: ULONG, position: SPLIT_OFFSET, flags: RW_FLAGS);
    [DESC] pwritev2(fd: FD, iov: GATHER, iovcnt: ULONG, position: SPLIT_OFFSET, flags: RW_FLAGS);
    [DESC] lseek(fd: FD, offset: LONG, whence: UINT.one_of(WHENCE));
    [DESC] _llseek(fd: FD, offset: custom(&I64, high_word_first), result: output(&U64), whence: UINT.one_of(WHENCE));

    [DESC NETWORK; Sends(File)] sendfile(out_fd: FD, in_fd: FD, offset: in_out(&ULONG), count: ULONG);
    [DESC NETWORK; Sends(File)] sendfile64(out_fd: FD, in_fd: FD, offset: in_out(&U64), count: ULONG);
    [DESC; Splices] splice(
        fd_in: FD, off_in: START, fd_out: FD, off_out: START, len: ULONG, flags: SPLICE_FLAGS);
    [DESC] tee(fd_in: FD, fd_out: FD, len: ULONG, flags: SPLICE_FLAGS);
    [DESC] vmsplice(fd: FD, iov: input(&array(&IOVEC_IN, of("nr_segs"))), nr_segs: ULONG, flags: SPLICE_FLAGS);
    [DESC] copy_file_range(fd_in: FD, off_in: START, fd_out: FD, off_out: START, len: ULONG, flags: UINT);

    [; Syncs] sync();
    [DESC; Syncs] syncfs(fd: FD);
    [DESC; Syncs] fsync(fd: FD);
    [DESC; Syncs] fdatasync(fd: FD);
    [DESC; Syncs] sync_file_range(fd: FD, offset: I64, nbytes: I64, flags: SYNC_FLAGS);

    [FILE] truncate(path: PATH, length: ULONG);
    [FILE] truncate64(path: PATH, length: U64);
    [DESC] ftruncate(fd: FD, length: ULONG);
    [DESC] ftruncate64(fd: FD, length: U64);
    [DESC] fallocate(fd: FD, mode: ALLOCATION_MODE, offset: I64, len: I64);
    [DESC] fadvise64(fd: FD, offset: I64, len: ULONG, advice: FILE_ADVICE);
    [DESC] fadvise64_64(fd: FD, offset: I64, len: I64, advice: FILE_ADVICE);
    [DESC] readahead(fd: FD, offset: I64, count: ULONG);
    [DESC] cachestat(fd: FD, cstat_range: input(&CACHE_RANGE), cstat: output(&CACHE_STATE), flags: UINT.hex());
};

fn high_word_first(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    decoder.show_number(&I64, read_integer(bytes, 8).unwrap_or(0).rotate_left(32));
}
