//! The status of files and of file systems.

use std::os::unix::fs::symlink;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use libc::*;
use linux_raw_sys::general as uapi;
use rustix::param::page_size;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    stat,
    stat_in_full: "-v",
    statx,
    statx_in_full: "-v",
    statfs,
    #[cfg(target_arch = "x86_64")]
    ustat,
    #[cfg(target_arch = "x86_64")]
    sysfs,
];

/// The comment after a time whose fraction has this many digits.
pub fn date(seconds: i64, fraction: i64, digits: usize) -> String {
    let time = Timestamp::from_second(seconds).unwrap().to_zoned(TimeZone::system());
    let fraction = if fraction == 0 { String::new() } else { format!(".{fraction:0digits$}") };
    format!("/* {}{fraction}{} */", time.strftime("%FT%T"), time.strftime("%z"))
}

fn device(number: u64) -> String {
    format!("makedev({:#x}, {:#x})", major(number), minor(number)).replace("0x0", "0")
}

fn stat() {
    let (fd, status) = (file("data", b"hello"), zeroed::<stat>());
    symlink("data", "link").unwrap();
    let regular = "{st_mode=S_IFREG|0644, st_size=5, ...}";
    on_x86! {
        row!(SYS_stat, c"link", status => r#"stat("link", {regular})"#).ok();
        row!(SYS_stat, c"no", status => r#"stat("no", {status})"#);
        row!(SYS_lstat, c"link", status => r#"lstat("link", {{st_mode=S_IFLNK|0777, st_size=4, ...}})"#).ok();
    }
    row!(SYS_fstat, 0, status => "fstat(0, {{st_mode=S_IFCHR|0666, st_rdev=makedev(0x1, 0x3), ...}})").ok();
    row!(SYS_newfstatat, fd, c"", status, AT_EMPTY_PATH => r#"newfstatat({fd}, "", {regular}, AT_EMPTY_PATH)"#).ok();
}

fn stat_in_full() {
    let (fd, status) = (file("data", b"hello"), zeroed::<stat>());
    let (result, s) = (call!(SYS_fstat, fd, status), status.get());
    let times = [
        ("a", s.st_atime, s.st_atime_nsec),
        ("m", s.st_mtime, s.st_mtime_nsec),
        ("c", s.st_ctime, s.st_ctime_nsec),
    ]
    .map(|(x, seconds, nanos)| {
        format!("st_{x}time={seconds} {}, st_{x}time_nsec={nanos}", date(seconds, nanos, 9))
    });
    expect!(
        result,
        "fstat({fd}, {{st_dev={}, st_ino={}, st_mode=S_IFREG|0644, st_nlink=1, st_uid=0, st_gid=0, \
         st_blksize={}, st_blocks={}, st_size=5, {}}}) = 0",
        device(s.st_dev),
        s.st_ino,
        s.st_blksize,
        s.st_blocks,
        times.join(", ")
    );
}

/// A pipe has the same fields in every kernel.
fn statx() {
    let ((fd, _), status) = (new_pipe(), zeroed::<uapi::statx>());
    row!(SYS_statx, fd, c"", AT_EMPTY_PATH, STATX_BASIC_STATS, status
        => "statx({fd}, \"\", AT_STATX_SYNC_AS_STAT|AT_EMPTY_PATH, STATX_BASIC_STATS, \
            {{stx_mask=STATX_BASIC_STATS|STATX_MNT_ID, stx_attributes=0, stx_mode=S_IFIFO|0600, stx_size=0, ...}})")
    .ok();
    row!(SYS_statx, AT_FDCWD, c"no", AT_STATX_DONT_SYNC, STATX_MODE | STATX_BTIME, status
        => r#"statx(AT_FDCWD, "no", AT_STATX_DONT_SYNC, STATX_MODE|STATX_BTIME, {status})"#);
}

fn statx_in_full() {
    let ((fd, _), status) = (new_pipe(), zeroed::<uapi::statx>());
    let (result, s) = (call!(SYS_statx, fd, c"", AT_EMPTY_PATH, 0xfff, status), status.get());
    let has_verity = s.stx_attributes_mask & u64::from(uapi::STATX_ATTR_VERITY) != 0;
    let verity = if has_verity { "|STATX_ATTR_VERITY" } else { "" };
    let times = [("a", s.stx_atime), ("c", s.stx_ctime), ("m", s.stx_mtime)].map(|(x, time)| {
        let (seconds, nanos) = (time.tv_sec, time.tv_nsec);
        format!(
            "stx_{x}time={{tv_sec={seconds}, tv_nsec={nanos}}} {}",
            date(seconds, nanos.into(), 9)
        )
    });
    expect!(
        result,
        "statx({fd}, \"\", AT_STATX_SYNC_AS_STAT|AT_EMPTY_PATH, STATX_ALL, \
         {{stx_mask=STATX_BASIC_STATS|STATX_MNT_ID, stx_blksize={}, stx_attributes=0, stx_nlink=1, stx_uid=0, \
         stx_gid=0, stx_mode=S_IFIFO|0600, stx_ino={}, stx_size=0, stx_blocks=0, \
         stx_attributes_mask=STATX_ATTR_AUTOMOUNT|STATX_ATTR_MOUNT_ROOT{verity}|STATX_ATTR_DAX, {}, stx_rdev_major=0, \
         stx_rdev_minor=0, stx_dev_major=0, stx_dev_minor={}, stx_mnt_id={:#x}}}) = 0",
        page_size(),
        s.stx_ino,
        times.join(", "),
        s.stx_dev_minor,
        s.stx_mnt_id
    );
}

fn statfs() {
    super::mount::enter_tmpfs();
    let (fd, status) = (file("data", b"hello"), zeroed::<uapi::statfs>());
    let (page, all) = (page_size(), (1 << 20) / page_size());
    let free = all - 1;
    let shown = || {
        let [first, second] =
            status.get().f_fsid.val.map(|half| format!("{half:#x}").replace("0x0", "0"));
        format!(
            "{{f_type=TMPFS_MAGIC, f_bsize={page}, f_blocks={all}, f_bfree={free}, f_bavail={free}, f_files=2000, \
             f_ffree=1998, f_fsid={{val=[{first}, {second}]}}, f_namelen=255, f_frsize={page}, \
             f_flags=ST_VALID|ST_NOSUID|ST_RELATIME}}"
        )
    };
    row!(SYS_statfs, c".", status => r#"statfs(".", {})"#, shown()).ok();
    row!(SYS_fstatfs, fd, status => "fstatfs({fd}, {})", shown()).ok();
    row!(SYS_statfs, c"no", status => r#"statfs("no", {status})"#);
}

#[cfg(target_arch = "x86_64")]
fn ustat() {
    super::mount::enter_tmpfs();
    let (number, status) = (rustix::fs::stat(".").unwrap().st_dev, zeroed::<[u64; 4]>());
    row!(SYS_ustat, number, status => "ustat({}, {{f_tfree=256, f_tinode=1999}})", device(number))
        .ok();
    row!(SYS_ustat, 0, status => "ustat(makedev(0, 0), {status})");
}

#[cfg(target_arch = "x86_64")]
fn sysfs() {
    row!(SYS_sysfs, 3 => "sysfs(0x3, 0, 0)");
}
