//! One case of each kind, to copy from.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![openat, read, read_with_path: "-y", brk, exit_group, sethostname];

fn openat() {
    let (path, bad) = (place_str("new"), unreadable());
    row!(SYS_openat, AT_FDCWD, path, O_RDONLY => r#"openat(AT_FDCWD, "new", O_RDONLY)"#);
    row!(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT, 0o640
        => r#"openat(AT_FDCWD, "new", O_WRONLY|O_CREAT, 0640)"#)
    .ok();
    row!(SYS_openat, AT_FDCWD, bad, O_RDONLY => "openat(AT_FDCWD, {bad}, O_RDONLY)");
}

/// The line is formatted after the call, so it can show what the kernel wrote.
fn read() {
    let (fd, buffer) = (file("data", b"a\x001\n\xff"), buffer(5));
    row!(SYS_read, fd, buffer, 5 => "read({fd}, {}, 5)", quoted(buffer.to_vec())).ok();
    row!(SYS_read, -1, buffer, 5 => "read(-1, {buffer}, 5)");
}

fn read_with_path() {
    let (fd, path) = (file("data", b"hello"), absolute("data"));
    row!(SYS_read, fd, buffer(8), 8 => r#"read({fd}<{path}>, "hello", 8)"#).ok();
}

/// A result that is not a plain number.
fn brk() {
    let end = call!(SYS_brk, 0);
    expect!(end, "brk(NULL) = {end:#x}");
}

/// A call that does not return, and the line after it.
fn exit_group() {
    in_child(|| {
        last_row!(SYS_exit_group, 3 => "exit_group(3) = ?\n+++ exited with 3 +++");
    });
}

/// A call that would change the machine, but for the namespace.
fn sethostname() {
    new_namespaces(CLONE_NEWUTS);
    row!(SYS_sethostname, place_slice(b"box"), 3 => r#"sethostname("box", 3)"#).ok();
}
