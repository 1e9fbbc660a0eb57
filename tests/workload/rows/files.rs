//! Opening, closing and naming files, making descriptors, and file handles.

use std::fs;

use libc::*;
use linux_raw_sys::general::__NR_renameat;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    open,
    openat2,
    close,
    dup,
    pipe,
    new_descriptors_are_named: "-y",
    memfd_create,
    access,
    mknod,
    link,
    symlink,
    rename,
    handles,
    numbers_alone: "-X raw",
    numbers_and_names: "-X verbose",
];

fn open() {
    on_x86! {
        row!(SYS_creat, c"new", 0o640 => r#"creat("new", 0640)"#).ok();
        row!(SYS_open, place_str("new"), O_RDWR | O_APPEND | O_CLOEXEC, 0o777
            => r#"open("new", O_RDWR|O_APPEND|O_CLOEXEC)"#)
        .ok();
        row!(SYS_open, c"new", O_WRONLY | O_CREAT | O_EXCL, 0 => r#"open("new", O_WRONLY|O_CREAT|O_EXCL, 000)"#);
    }
    for (flag, name) in
        [(O_DIRECT, "O_DIRECT"), (O_DIRECTORY, "O_DIRECTORY"), (O_NOFOLLOW, "O_NOFOLLOW")]
    {
        row!(SYS_openat, AT_FDCWD, c"no", flag => r#"openat(AT_FDCWD, "no", O_RDONLY|{name})"#);
    }
    row!(SYS_openat, AT_FDCWD, c".", O_RDWR | O_TMPFILE, 0o600 => r#"openat(AT_FDCWD, ".", O_RDWR|O_TMPFILE, 0600)"#);
    row!(SYS_openat, -1, c"no", -1, -1 => "openat(-1, \"no\", O_ACCMODE|O_CREAT|O_EXCL|O_NOCTTY|O_TRUNC|O_APPEND|\
        O_NONBLOCK|O_SYNC|O_DIRECT|O_LARGEFILE|O_NOFOLLOW|O_NOATIME|O_CLOEXEC|O_PATH|O_TMPFILE|O_EMPTYPATH|FASYNC|\
        0xfb80003c, 0177777)");
}

fn openat2() {
    let how = place([(O_RDWR | O_CREAT) as u64, 0o600, RESOLVE_BENEATH | RESOLVE_NO_XDEV]);
    row!(SYS_openat2, AT_FDCWD, c"new", how, 24 => "openat2(AT_FDCWD, \"new\", \
        {{flags=O_RDWR|O_CREAT, mode=0600, resolve=RESOLVE_NO_XDEV|RESOLVE_BENEATH}}, 24)")
    .ok();
    row!(SYS_openat2, AT_FDCWD, c"new", place([0_u64; 3]), 24
        => r#"openat2(AT_FDCWD, "new", {{flags=O_RDONLY, resolve=0}}, 24)"#)
    .ok();
    row!(SYS_openat2, AT_FDCWD, c"new", place([0_u64, 1, 0]), 24
        => r#"openat2(AT_FDCWD, "new", {{flags=O_RDONLY, mode=001, resolve=0}}, 24)"#);
    row!(SYS_openat2, AT_FDCWD, c"new", how, 8 => r#"openat2(AT_FDCWD, "new", {how}, 8)"#);
}

fn close() {
    let fd = file("data", b"");
    row!(SYS_close, fd => "close({fd})").ok();
    row!(SYS_close, fd => "close({fd})");
    row!(SYS_close_range, 3, -1, CLOSE_RANGE_CLOEXEC => "close_range(3, 4294967295, CLOSE_RANGE_CLOEXEC)").ok();
    row!(SYS_close_range, 9, 3, 1 => "close_range(9, 3, 0x1 /* CLOSE_RANGE_??? */)");
}

fn dup() {
    row!(SYS_dup, 0 => "dup(0)").ok();
    on_x86! {
        row!(SYS_dup2, 0, 9 => "dup2(0, 9)").ok();
    }
    row!(SYS_dup3, 0, 9, O_CLOEXEC => "dup3(0, 9, O_CLOEXEC)").ok();
    row!(SYS_dup3, 9, 9, 0 => "dup3(9, 9, 0)");
}

fn pipe() {
    let ends = zeroed::<[i32; 2]>();
    row!(SYS_pipe2, ends, O_NONBLOCK | O_CLOEXEC => "pipe2([3, 4], O_NONBLOCK|O_CLOEXEC)").ok();
    on_x86! {
        row!(SYS_pipe, ends => "pipe([5, 6])").ok();
    }
    row!(SYS_pipe2, ends, 1 => "pipe2({ends}, 0x1 /* O_??? */)");
}

fn new_descriptors_are_named() {
    let made = call!(SYS_pipe2, zeroed::<[i32; 2]>(), 0);
    let name = fs::read_link("/proc/self/fd/3").unwrap().display().to_string();
    expect!(made, "pipe2([3<{name}>, 4<{name}>], 0) = 0");
    expect!(call!(SYS_dup, 4), "dup(4<{name}>) = 5<{name}>");
    expect!(call!(SYS_memfd_create, c"m", 0), r#"memfd_create("m", 0) = 6</memfd:m>(deleted)"#);
}

fn memfd_create() {
    row!(SYS_memfd_create, place_str("name"), MFD_CLOEXEC | MFD_ALLOW_SEALING
        => r#"memfd_create("name", MFD_CLOEXEC|MFD_ALLOW_SEALING)"#)
    .ok();
    row!(SYS_memfd_create, 0, MFD_HUGETLB | MFD_HUGE_2MB => "memfd_create(NULL, MFD_HUGETLB|21<<MFD_HUGE_SHIFT)");
}

fn access() {
    file("data", b"");
    on_x86! {
        row!(SYS_access, c"data", F_OK => r#"access("data", F_OK)"#).ok();
        row!(SYS_access, c"data", 8 => r#"access("data", 0x8 /* ?_OK */)"#);
    }
    row!(SYS_faccessat, AT_FDCWD, c"data", X_OK => r#"faccessat(AT_FDCWD, "data", X_OK)"#);
    row!(SYS_faccessat2, AT_FDCWD, c"data", R_OK | W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW
        => r#"faccessat2(AT_FDCWD, "data", R_OK|W_OK, AT_SYMLINK_NOFOLLOW|AT_EACCESS)"#)
    .ok();
}

fn mknod() {
    on_x86! {
        row!(SYS_mknod, c"fifo", S_IFIFO | 0o600, 7 => r#"mknod("fifo", S_IFIFO|0600)"#).ok();
        row!(SYS_mknod, c"no/file", S_ISUID | 0o644 => r#"mknod("no/file", S_ISUID|0644)"#);
    }
    row!(SYS_mknodat, AT_FDCWD, c"null", S_IFCHR | 0o600, 0x103
        => r#"mknodat(AT_FDCWD, "null", S_IFCHR|0600, makedev(0x1, 0x3))"#);
}

fn link() {
    file("a", b"");
    on_x86! {
        row!(SYS_link, c"a", c"b" => r#"link("a", "b")"#).ok();
    }
    row!(SYS_linkat, AT_FDCWD, c"a", AT_FDCWD, c"c", AT_SYMLINK_FOLLOW
        => r#"linkat(AT_FDCWD, "a", AT_FDCWD, "c", AT_SYMLINK_FOLLOW)"#)
    .ok();
    on_x86! {
        row!(SYS_unlink, c"b" => r#"unlink("b")"#).ok();
    }
    row!(SYS_unlinkat, AT_FDCWD, c"c", AT_REMOVEDIR => r#"unlinkat(AT_FDCWD, "c", AT_REMOVEDIR)"#);
    row!(SYS_unlinkat, AT_FDCWD, c"c", 0 => r#"unlinkat(AT_FDCWD, "c", 0)"#).ok();
}

fn symlink() {
    let (long, room) = ("x".repeat(40), buffer(64));
    on_x86! {
        row!(SYS_symlink, c"target", c"a" => r#"symlink("target", "a")"#).ok();
    }
    row!(SYS_symlinkat, place_str(&long), AT_FDCWD, c"b" => r#"symlinkat("{long}", AT_FDCWD, "b")"#).ok();
    on_x86! {
        row!(SYS_readlink, c"a", room, 64 => r#"readlink("a", "target", 64)"#).ok();
        row!(SYS_readlink, c".", room, 64 => r#"readlink(".", {room}, 64)"#);
    }
    row!(SYS_readlinkat, AT_FDCWD, c"b", room, 64 => r#"readlinkat(AT_FDCWD, "b", "{}"..., 64)"#, &long[..32]).ok();
    let both = place_slice(b"b\0");
    row!(SYS_readlinkat, AT_FDCWD, both, both, 1 => r#"readlinkat(AT_FDCWD, "b", "x", 1)"#).ok();
}

fn rename() {
    file("a", b"");
    row!(__NR_renameat, AT_FDCWD, c"a", AT_FDCWD, c"b" => r#"renameat(AT_FDCWD, "a", AT_FDCWD, "b")"#).ok();
    on_x86! {
        row!(SYS_rename, c"b", c"c" => r#"rename("b", "c")"#).ok();
    }
    row!(SYS_renameat2, AT_FDCWD, c"c", AT_FDCWD, c"c", RENAME_NOREPLACE
        => r#"renameat2(AT_FDCWD, "c", AT_FDCWD, "c", RENAME_NOREPLACE)"#);
}

fn handles() {
    super::mount::enter_tmpfs();
    let (fd, mount, probe) = (file("data", b""), zeroed::<i32>(), zeroed::<[u32; 2]>());
    row!(SYS_name_to_handle_at, AT_FDCWD, c"no", probe, mount, AT_SYMLINK_FOLLOW
        => r#"name_to_handle_at(AT_FDCWD, "no", {{handle_bytes=0}}, {mount}, AT_SYMLINK_FOLLOW)"#);
    row!(SYS_name_to_handle_at, AT_FDCWD, c"data", probe, mount, 0
        => r#"name_to_handle_at(AT_FDCWD, "data", {{handle_bytes=0 => 12}}, {mount}, 0)"#);

    let handle = place([16_u32, 0, 0, 0, 0, 0]);
    let named = call!(SYS_name_to_handle_at, AT_FDCWD, c"data", handle, mount, 0);
    let bytes = handle.get().into_iter().skip(2).take(3).flat_map(u32::to_ne_bytes);
    let hex: String = bytes.map(|byte| format!(r"\x{byte:02x}")).collect();
    let (rest, mount) = (format!(r#"handle_type=1, f_handle="{hex}""#), mount.get());
    expect!(
        named,
        r#"name_to_handle_at(AT_FDCWD, "data", {{handle_bytes=16 => 12, {rest}}}, [{mount}], 0) = 0"#
    );
    row!(SYS_open_by_handle_at, fd, handle, O_RDWR => "open_by_handle_at({fd}, {{handle_bytes=12, {rest}}}, O_RDWR)")
        .ok();
}

fn numbers_alone() {
    row!(SYS_mknodat, AT_FDCWD, c"no/null", S_IFCHR | 0o600, 0x103 => r#"mknodat(-100, "no/null", 020600, 0x103)"#);
    row!(SYS_openat, 0, c"no", O_RDWR | O_CLOEXEC => r#"openat(0, "no", 0x80002)"#);
}

fn numbers_and_names() {
    row!(SYS_faccessat, 0, c"no", F_OK => r#"faccessat(0, "no", 0 /* F_OK */)"#);
    row!(SYS_mknodat, 0, c"no/null", S_IFCHR | 0o600, 0x103
        => r#"mknodat(0, "no/null", 020600 /* S_IFCHR|0600 */, 0x103 /* makedev(0x1, 0x3) */)"#);
}
