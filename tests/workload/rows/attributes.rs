//! A file's owner, mode, times and extended attributes.

use libc::*;
use linux_raw_sys::general::{
    __NR_fchmodat2, __NR_file_getattr, __NR_file_setattr, __NR_getxattrat, __NR_listxattrat,
    __NR_removexattrat, __NR_setxattrat,
};
use tracer_tests::case::*;

use super::mount::enter_tmpfs;
use super::stat::date;

pub const CASES: &[Case] = cases![umask, chmod, chown, times, xattr, xattrat, file_attr];

fn umask() {
    expect!(call!(SYS_umask, 0), "umask(000) = 022");
    expect!(call!(SYS_umask, 0o77), "umask(077) = 000");
}

fn chmod() {
    let fd = file("data", b"");
    on_x86! {
        row!(SYS_chmod, c"data", 0o4750 => r#"chmod("data", 04750)"#).ok();
    }
    row!(SYS_fchmod, fd, 0 => "fchmod({fd}, 000)").ok();
    row!(SYS_fchmodat, AT_FDCWD, c"no", 0o644 => r#"fchmodat(AT_FDCWD, "no", 0644)"#);
    row!(__NR_fchmodat2, fd, c"", 0o600, AT_EMPTY_PATH => r#"fchmodat2({fd}, "", 0600, AT_EMPTY_PATH)"#);
}

fn chown() {
    let fd = file("data", b"");
    on_x86! {
        row!(SYS_chown, c"data", 1000, -1 => r#"chown("data", 1000, -1)"#).ok();
        row!(SYS_lchown, c"no", -1, -2 => r#"lchown("no", -1, 4294967294)"#);
    }
    row!(SYS_fchown, fd, 0, 70000 => "fchown({fd}, 0, 70000)").ok();
    row!(SYS_fchownat, AT_FDCWD, c"data", 1, 2, AT_SYMLINK_NOFOLLOW
        => r#"fchownat(AT_FDCWD, "data", 1, 2, AT_SYMLINK_NOFOLLOW)"#)
    .ok();
}

fn times() {
    const T: i64 = 1_700_000_000;
    let fd = file("data", b"");
    on_x86! {
        let whole = date(T, 0, 0);
        row!(SYS_utime, c"data", place([0, T]) => r#"utime("data", {{actime=0, modtime={T} {whole}}})"#).ok();

        let times = place([T, 2, T, 0]);
        let shown =
            format!("[{{tv_sec={T}, tv_usec=2}} {}, {{tv_sec={T}, tv_usec=0}} {whole}]", date(T, 2, 6));
        row!(SYS_utimes, c"data", times => r#"utimes("data", {shown})"#).ok();
        row!(SYS_futimesat, AT_FDCWD, c"no", times => r#"futimesat(AT_FDCWD, "no", {shown})"#);
    }

    row!(SYS_utimensat, fd, 0, 0, 0 => "utimensat({fd}, NULL, NULL, 0)").ok();
    row!(SYS_utimensat, fd, 0, place([T, 2, T, UTIME_OMIT]), 0
        => "utimensat({fd}, NULL, [{{tv_sec={T}, tv_nsec=2}} {}, UTIME_OMIT], 0)", date(T, 2, 9))
    .ok();
    row!(SYS_utimensat, AT_FDCWD, c"data", place([0, UTIME_NOW, -1, 1_000_000_000]), AT_SYMLINK_NOFOLLOW
        => r#"utimensat(AT_FDCWD, "data", [UTIME_NOW, {{tv_sec=-1, tv_nsec=1000000000}}], AT_SYMLINK_NOFOLLOW)"#);
}

/// A security module may add attributes of its own to a list.
fn names(listed: Returned, room: Placed<u8>) -> String {
    let names = &room.to_vec()[..listed.value.max(0) as usize];
    listed.output(
        room,
        quoted(&names[..names.len().min(32)]) + if names.len() > 32 { "..." } else { "" },
    )
}

fn xattr() {
    enter_tmpfs();
    let (fd, path, name, room) = (file("data", b""), place_str("data"), c"trusted.a", buffer(99));
    let (by_path, by_fd) = ((path.address(), r#""data""#), (fd as u64, &*fd.to_string()));
    for (x, (file, shown), [set, get, list, remove]) in [
        ("", by_path, [SYS_setxattr, SYS_getxattr, SYS_listxattr, SYS_removexattr]),
        ("l", by_path, [SYS_lsetxattr, SYS_lgetxattr, SYS_llistxattr, SYS_lremovexattr]),
        ("f", by_fd, [SYS_fsetxattr, SYS_fgetxattr, SYS_flistxattr, SYS_fremovexattr]),
    ] {
        let both = format!(r#"{shown}, "trusted.a""#);
        row!(get, file, name, room, 99 => "{x}getxattr({both}, {room}, 99)");
        row!(set, file, name, place_str("a\0"), 3, XATTR_CREATE => r#"{x}setxattr({both}, "a\0", 3, XATTR_CREATE)"#)
            .ok();
        row!(get, file, name, room, 0 => "{x}getxattr({both}, {room}, 0)").ok();
        row!(get, file, name, room, 99 => r#"{x}getxattr({both}, "a\0", 99)"#).ok();
        row!(list, file, 0, 0 => "{x}listxattr({shown}, NULL, 0)").ok();
        let listed = call!(list, file, room, 99);
        expect!(listed, "{x}listxattr({shown}, {}, 99) = {}", names(listed, room), listed.ok());
        row!(remove, file, name => "{x}removexattr({both})").ok();
    }
}

fn xattrat() {
    enter_tmpfs();
    let (fd, name, room) = (file("data", b""), c"trusted.a", buffer(99));
    let at = format!(r#"{fd}, "", AT_EMPTY_PATH"#);
    row!(__NR_setxattrat, fd, c"", AT_EMPTY_PATH, name, place([place_slice(b"abc").address(), 3 | 1 << 32]), 16
        => r#"setxattrat({at}, "trusted.a", {{value="abc", size=3, flags=XATTR_CREATE}}, 16)"#);
    let got = call!(__NR_getxattrat, fd, c"", AT_EMPTY_PATH, name, place([room.address(), 99]), 16);
    let value = got.output(room, r#""abc""#);
    expect!(
        got,
        r#"getxattrat({at}, "trusted.a", {{value={value}, size=99, flags=0}}, 16) = {got}"#
    );
    let listed = call!(__NR_listxattrat, fd, c"", AT_EMPTY_PATH, room, 99);
    expect!(listed, "listxattrat({at}, {}, 99) = {listed}", names(listed, room));
    row!(__NR_removexattrat, fd, c"", AT_EMPTY_PATH, name => r#"removexattrat({at}, "trusted.a")"#);
    row!(__NR_getxattrat, fd, c"", AT_EMPTY_PATH, name, room, 8 => r#"getxattrat({at}, "trusted.a", {room}, 8)"#);
}

fn file_attr() {
    enter_tmpfs();
    file("data", b"");
    let attributes = place([0x80_u32, 0, 0, 7, 0, 0]);
    row!(__NR_file_setattr, AT_FDCWD, c"no", attributes, 24, 0 => "file_setattr(AT_FDCWD, \"no\", \
        {{fa_xflags=FS_XFLAG_NODUMP, fa_extsize=0, fa_projid=0, fa_cowextsize=0}}, 24, 0)");
    let got = call!(__NR_file_getattr, AT_FDCWD, c"data", attributes, 24, AT_SYMLINK_NOFOLLOW);
    let shown = got.output(
        attributes,
        "{fa_xflags=0, fa_extsize=0, fa_nextents=0, fa_projid=0, fa_cowextsize=0}",
    );
    expect!(got, r#"file_getattr(AT_FDCWD, "data", {shown}, 24, AT_SYMLINK_NOFOLLOW) = {got}"#);
}
