//! Reading and writing through descriptors.

use crate::syscall::vocabulary::*;

pub const IOVEC_IN: Type = structure! { iov_base: input(&data(of("iov_len"))), iov_len: ULONG };
/// Something around it must be `sharing` the number of bytes that were read.
pub const IOVEC_OUT: Type =
    structure! { iov_base: output(&data(share("iov_len"))), iov_len: ULONG };

pub const ROWS: &[Syscall] = syscalls! {
    [DESC] read(fd: FD, buf: output(&data(RESULT)), count: ULONG);
    [DESC] write(fd: FD, buf: input(&data(of("count"))), count: ULONG);
    [DESC] readv(fd: FD, iov: output(&array(&IOVEC_OUT, of("iovcnt"))).sharing(&RESULT), iovcnt: ULONG);
    [DESC] writev(fd: FD, iov: input(&array(&IOVEC_IN, of("iovcnt"))), iovcnt: ULONG);
    [DESC] close(fd: FD);
};
