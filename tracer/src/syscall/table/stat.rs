//! The status of files and file systems.

use linux_raw_sys::general::*;

use super::files::AT_FLAGS;
use crate::syscall::vocabulary::*;

/// A file's type and permissions.
pub const FILE_MODE: &Flags = flags!("":
    { Part::OneOf(S_IFMT, names!("": S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK)) },
    S_ISUID, S_ISGID, S_ISVTX, { Part::Octal(0o777) },
);

const IS_DEVICE: Condition =
    of("st_mode").masked(S_IFMT).is(S_IFCHR).or(&of("st_mode").masked(S_IFMT).is(S_IFBLK));
const ST_MODE: Type = UINT.octal().flags(FILE_MODE);
const ST_RDEV: Type = U64.device().when(&IS_DEVICE);
const ST_SIZE: Type = U64.when(&not(&IS_DEVICE));

/// The ABIs agree on the times, and on the order in which the fields are shown.
macro_rules! stat {
    ($($name:ident: $ty:expr),*; $($last:ident: $last_ty:expr),*) => {
        structure! {
            $($name: $ty,)*
            st_atime: LONG.time(Some("st_atime_nsec")).verbose(), st_atime_nsec: ULONG.verbose(),
            st_mtime: LONG.time(Some("st_mtime_nsec")).verbose(), st_mtime_nsec: ULONG.verbose(),
            st_ctime: LONG.time(Some("st_ctime_nsec")).verbose(), st_ctime_nsec: ULONG.verbose(),
            $($last: $last_ty,)*;
            shown st_dev, st_ino, st_mode, st_nlink, st_uid, st_gid, st_blksize, st_blocks, st_size, st_rdev,
                st_atime, st_atime_nsec, st_mtime, st_mtime_nsec, st_ctime, st_ctime_nsec
        }
    };
}

/// For i386 this is `struct stat64`.
const STAT: Type = per_abi(
    &stat! {
        st_dev: U64.device().verbose(), st_ino: U64.verbose(), st_nlink: U64.verbose(), st_mode: ST_MODE,
        st_uid: UID.verbose(), st_gid: UID.verbose(), st_rdev: ST_RDEV, st_size: ST_SIZE,
        st_blksize: U64.verbose(), st_blocks: U64.verbose();
    },
    &stat! {
        st_dev: U64.device().verbose(), _pad: UINT, _short_ino: UINT, st_mode: ST_MODE,
        st_nlink: UINT.verbose(), st_uid: UID.verbose(), st_gid: UID.verbose(), st_rdev: ST_RDEV,
        _pad: UINT, st_size: ST_SIZE, st_blksize: UINT.verbose(), st_blocks: U64.verbose();
        st_ino: U64.verbose()
    },
    &stat! {
        st_dev: U64.device().verbose(), st_ino: U64.verbose(), st_mode: ST_MODE, st_nlink: UINT.verbose(),
        st_uid: UID.verbose(), st_gid: UID.verbose(), st_rdev: ST_RDEV, _pad: U64, st_size: ST_SIZE,
        st_blksize: UINT.verbose(), st_blocks: U64.verbose();
    },
);

pub const ROWS: &[Syscall] = syscalls! {
    [DESC FILE FSTAT] newfstatat(dirfd: DIRFD, pathname: PATH, statbuf: output(&STAT), flags: AT_FLAGS);
};
