//! Opening, naming and listing files.

use linux_raw_sys::general::*;

use crate::syscall::vocabulary::*;

/// arm64 has four of these at other bits than x86 does.
macro_rules! open_flags {
    ($direct:literal, $largefile:literal, $directory:literal, $nofollow:literal) => {
        UINT.flags(flags!("O_???":
            { Part::OneOf(O_ACCMODE, names!("": O_RDONLY, O_WRONLY, O_RDWR, O_ACCMODE)) },
            O_CREAT, O_EXCL, O_NOCTTY, O_TRUNC, O_APPEND, O_NONBLOCK, O_SYNC, O_DSYNC, __O_SYNC,
            O_DIRECT = $direct, O_LARGEFILE = $largefile, O_NOFOLLOW = $nofollow, O_NOATIME, O_CLOEXEC,
            O_PATH, O_TMPFILE = __O_TMPFILE | $directory, O_DIRECTORY = $directory, __O_TMPFILE, FASYNC,
        ))
    };
}

const X86_OPEN_FLAGS: Type = open_flags!(0x4000, 0x8000, 0x10000, 0x20000);
pub const OPEN_FLAGS: Type =
    per_abi(&X86_OPEN_FLAGS, &X86_OPEN_FLAGS, &open_flags!(0x10000, 0x20000, 0x4000, 0x8000));
const CREATION_MODE: Type = MODE.when(&of("flags").has(O_CREAT | __O_TMPFILE));

pub const AT_FLAGS: Type = UINT.flags(flags!("AT_???":
    AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_NO_AUTOMOUNT, AT_EMPTY_PATH, AT_RECURSIVE,
));

pub const ROWS: &[Syscall] = syscalls! {
    [DESC FILE] openat(dirfd: DIRFD, pathname: PATH, flags: OPEN_FLAGS, mode: CREATION_MODE) -> FD;
};
