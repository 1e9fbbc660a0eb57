//! inotify and fanotify.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![inotify, fanotify];

fn inotify() {
    on_x86! {
        row!(SYS_inotify_init => "inotify_init()").ok();
    }
    let fd = row!(SYS_inotify_init1, IN_CLOEXEC | IN_NONBLOCK => "inotify_init1(IN_NONBLOCK|IN_CLOEXEC)").fd();
    row!(SYS_inotify_add_watch, fd, c".", IN_CLOSE | IN_ONLYDIR
        => r#"inotify_add_watch({fd}, ".", IN_CLOSE_WRITE|IN_CLOSE_NOWRITE|IN_ONLYDIR)"#)
    .ok();
    row!(SYS_inotify_rm_watch, fd, 1 => "inotify_rm_watch({fd}, 1)").ok();
    row!(SYS_inotify_rm_watch, fd, -1 => "inotify_rm_watch({fd}, -1)");
}

/// A kernel may be built without it.
fn fanotify() {
    let fd = row!(SYS_fanotify_init, FAN_CLOEXEC, O_RDWR => "fanotify_init(FAN_CLASS_NOTIF|FAN_CLOEXEC, O_RDWR)");
    let fd = fd.value.max(-1);
    row!(SYS_fanotify_mark, fd, FAN_MARK_ADD | FAN_MARK_ONLYDIR, FAN_OPEN | FAN_ONDIR, AT_FDCWD, c"."
        => r#"fanotify_mark({fd}, FAN_MARK_ADD|FAN_MARK_ONLYDIR, FAN_OPEN|FAN_ONDIR, AT_FDCWD, ".")"#);
    row!(SYS_fanotify_mark, -1, FAN_MARK_REMOVE | FAN_MARK_MOUNT, 1_u64 << 40, -1, 0
        => "fanotify_mark(-1, FAN_MARK_REMOVE|FAN_MARK_MOUNT, 0x10000000000 /* FAN_??? */, FAN_NOFD, NULL)");
}
