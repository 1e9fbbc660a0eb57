//! Making, entering and listing directories.

use std::fs::{self, File};
use std::os::fd::IntoRawFd;

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![mkdir, chdir, getdents, full_buffer, getdents_in_full: "-v"];

const GETDENTS: &[(c_long, &str)] = &[
    #[cfg(target_arch = "x86_64")]
    (SYS_getdents, "getdents"),
    (SYS_getdents64, "getdents64"),
];

fn current_directory() -> i32 {
    File::open(".").unwrap().into_raw_fd()
}

fn mkdir() {
    row!(SYS_mkdirat, AT_FDCWD, c"a", 0o700 => r#"mkdirat(AT_FDCWD, "a", 0700)"#).ok();
    on_x86! {
        row!(SYS_mkdir, c"a/b", 0o1777 => r#"mkdir("a/b", 01777)"#).ok();
        row!(SYS_rmdir, c"a" => r#"rmdir("a")"#);
        row!(SYS_rmdir, c"a/b" => r#"rmdir("a/b")"#).ok();
    }
}

fn chdir() {
    let (name, fd, room) = ("longer than the limit of a string", current_directory(), buffer(200));
    fs::create_dir(name).unwrap();
    let path = absolute(name);
    row!(SYS_chdir, place_str(name) => r#"chdir("{name}")"#).ok();
    row!(SYS_getcwd, room, 200 => r#"getcwd("{path}", 200)"#).ok();
    row!(SYS_getcwd, room, 2 => "getcwd({room}, 2)");
    row!(SYS_fchdir, fd => "fchdir({fd})").ok();
    row!(SYS_fchdir, 0 => "fchdir(0)");
}

fn getdents() {
    file("data", b"");
    for &(number, name) in GETDENTS {
        let (fd, room) = (current_directory(), buffer(512));
        row!(number, fd, room, 8 => "{name}({fd}, {room}, 8)");
        row!(number, fd, room, 512 => "{name}({fd}, {room} /* 3 entries */, 512)").ok();
        row!(number, fd, room, 512 => "{name}({fd}, {room} /* 0 entries */, 512)").ok();
    }
}

/// The C library reads this much at a time.
fn full_buffer() {
    super::mount::enter_tmpfs();
    (0..1500).for_each(|name| fs::write(name.to_string(), "").unwrap());
    let (fd, room) = (current_directory(), buffer(32768));
    row!(SYS_getdents64, fd, room, 32768 => "getdents64({fd}, {room} /* 1365 entries */, 32768)")
        .ok();
}

fn getdents_in_full() {
    file("a\n", b"");
    for &(number, call) in GETDENTS {
        let (fd, room) = (current_directory(), place_slice(&[[0_u64; 3]; 3]));
        let result = call!(number, fd, room, 72);
        let entries = room.to_vec().into_iter().map(|[inode, offset, rest]| {
            let rest = rest.to_ne_bytes();
            let name = &rest[if call == "getdents" { 2 } else { 3 }..];
            let name = name.split(|&byte| byte == 0).next().unwrap();
            let kind = if name[0] == b'.' { "d_type=DT_DIR" } else { "d_type=DT_REG" };
            let (head, name) =
                (format!("d_ino={inode}, d_off={offset}, d_reclen=24"), quoted(name));
            match call {
                "getdents" => format!("{{{head}, d_name={name}, {kind}}}"),
                _ => format!("{{{head}, {kind}, d_name={name}}}"),
            }
        });
        expect!(result, "{call}({fd}, [{}], 72) = 72", entries.collect::<Vec<_>>().join(", "));
        row!(number, fd, room, 72 => "{call}({fd}, [], 72)").ok();
    }
}
