//! File handles, which name a file without a path.

use linux_raw_sys::errno::EOVERFLOW;
use linux_raw_sys::general::*;

use super::files::OPEN_FLAGS;
use crate::syscall::vocabulary::*;

const HANDLE_BYTES: Type = hex_bytes(REST.at_most(128));
const SIZE: Value = of("handle").plus(8);

const HANDLE: Type = structure! { handle_bytes: UINT, handle_type: INT, f_handle: HANDLE_BYTES };
const NEW_HANDLE: Type = structure! {
    handle_bytes: UINT.changes(), handle_type: INT.when(&SUCCEEDED), f_handle: HANDLE_BYTES.when(&SUCCEEDED),
};

const HANDLE_FLAGS: Type = UINT.flags(flags!("AT_???":
    AT_HANDLE_MNT_ID_UNIQUE, AT_HANDLE_CONNECTABLE, AT_HANDLE_FID, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH,
));
const MOUNT_ID: Type =
    switch(of("flags").masked(AT_HANDLE_MNT_ID_UNIQUE), cases! { 0 => INT }, &U64);

pub const ROWS: &[Syscall] = syscalls! {
    [DESC FILE] name_to_handle_at(
        dirfd: DIRFD,
        pathname: PATH,
        handle: in_out(&sized(&NEW_HANDLE, SIZE)).filled_if(&SUCCEEDED.or(&fails_with(EOVERFLOW))),
        mount_id: output(&MOUNT_ID),
        flags: HANDLE_FLAGS,
    );
    [DESC] open_by_handle_at(mount_fd: DIRFD, handle: input(&sized(&HANDLE, SIZE)), flags: OPEN_FLAGS) -> FD;
};
