//! `fcntl` and file locks.

use linux_raw_sys::general::*;

use super::files::OPEN_FLAGS;
use crate::syscall::vocabulary::*;

const FD_FLAGS: Type = UINT.flags(flags!("FD_???": FD_CLOEXEC));
const LOCK_TYPES: &Names = names!("F_???": F_RDLCK, F_WRLCK, F_UNLCK);
pub const WHENCE: &Names = names!("SEEK_???": SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE);
const SEALS: Type = UINT.flags(flags!("F_SEAL_???":
    F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_GROW, F_SEAL_WRITE, F_SEAL_FUTURE_WRITE, F_SEAL_EXEC,
));
const NOTIFICATIONS: Type = UINT.flags(flags!("DN_???":
    DN_ACCESS, DN_MODIFY, DN_CREATE, DN_DELETE, DN_RENAME, DN_ATTRIB, DN_MULTISHOT,
));
const OWNER: Type = structure! {
    type: INT.one_of(names!("F_OWNER_???": F_OWNER_TID, F_OWNER_PID, F_OWNER_PGRP)), pid: PID
};

macro_rules! lock {
    ($offset:expr $(, $pid:ident)?) => {
        structure! {
            l_type: I16.one_of(LOCK_TYPES), l_whence: I16.one_of(WHENCE), l_start: $offset, l_len: $offset,
            $($pid: PID)?
        }
    };
}

const COMMANDS: &[Case] = cases! {
    F_GETFD | F_GETFL | F_GETOWN | F_GETSIG | F_GETLEASE | F_GETPIPE_SZ | F_GET_SEALS | F_CREATED_QUERY => NOTHING,
    F_DUPFD | F_DUPFD_CLOEXEC | F_SETOWN | F_SETPIPE_SZ => INT,
    F_DUPFD_QUERY => FD,
    F_SETFD => FD_FLAGS,
    F_SETFL => OPEN_FLAGS,
    F_SETLK | F_SETLKW => input(&lock!(LONG)),
    F_GETLK => output(&lock!(LONG, l_pid)),
    F_OFD_SETLK | F_OFD_SETLKW => input(&lock!(I64)),
    F_OFD_GETLK => output(&lock!(I64, l_pid)),
    F_SETOWN_EX => input(&OWNER),
    F_GETOWN_EX => output(&OWNER),
    F_SETSIG => SIGNAL,
    F_SETLEASE => INT.one_of(LOCK_TYPES),
    F_NOTIFY => NOTIFICATIONS,
    F_ADD_SEALS => SEALS,
};

const RESULTS: &[Case] = cases! {
    F_DUPFD | F_DUPFD_CLOEXEC => FD,
    F_GETFD => noted(&HEX_LONG, "flags", &FD_FLAGS.when(&POSITIVE)),
    F_GETFL => noted(&HEX_LONG, "flags", &OPEN_FLAGS),
    F_GETLEASE => noted(&HEX_LONG, "", &INT.one_of(LOCK_TYPES)),
    F_GET_SEALS => noted(&HEX_LONG, "seals", &SEALS.when(&POSITIVE)),
    F_GETSIG => noted(&LONG, "", &SIGNAL.when(&POSITIVE)),
};

pub const ROWS: &[Syscall] = syscalls! {
    [DESC] fcntl(fd: FD, cmd: UINT.key_of(COMMANDS, "F_???"), arg: switch(of("cmd"), COMMANDS, &HEX_LONG))
        -> switch(of("cmd"), RESULTS, &LONG);
};
