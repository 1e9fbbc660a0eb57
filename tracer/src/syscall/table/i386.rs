//! The oldest calls of 32-bit x86, which no other ABI has.

use crate::syscall::vocabulary::*;

pub const ROWS: &[Syscall] = syscalls! {
    // These two are left only where the call that they stand for is not known.
    [DESC NETWORK I386] socketcall(call: INT, args: ADDRESS);
    [IPC I386] ipc(call: UINT, first: INT, second: HEX_LONG, third: HEX_LONG, ptr: ADDRESS, fifth: HEX_LONG);

    [FILE STAT I386] oldstat(pathname: PATH, statbuf: ADDRESS);
    [FILE LSTAT I386] oldlstat(pathname: PATH, statbuf: ADDRESS);
    [DESC FSTAT I386] oldfstat(fd: FD, statbuf: ADDRESS);
    [DESC I386] readdir(fd: FD, dirp: ADDRESS, count: UINT);
    [DESC I386] select(args: ADDRESS);
    [I386] olduname(buf: ADDRESS);
    [I386] oldolduname(buf: ADDRESS);
    [I386] nice(inc: INT);
    [CLOCK I386] stime(t: input(&LONG.time(None)));
    [SIGNAL I386] sgetmask() -> HEX_LONG;
    [SIGNAL I386] ssetmask(newmask: HEX_LONG) -> HEX_LONG;
};
