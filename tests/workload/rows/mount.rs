//! Mounts, in a namespace of the case's own; and swap and quotas, on files that do not exist.

use std::{env, fs};

use libc::*;
use linux_raw_sys::general::{__NR_listmount, __NR_open_tree_attr, __NR_statmount};
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    mount,
    roots,
    contexts,
    trees,
    listmount,
    statmount,
    swap,
    quotactl,
    quotas_of_tmpfs: "-v",
];

/// Moves the process into an empty file system that no other sees, and that is alike everywhere.
pub fn enter_tmpfs() {
    new_namespaces(CLONE_NEWNS);
    fs::create_dir("m").unwrap();
    row!(SYS_mount, c"none", c"m", c"tmpfs", MS_NOSUID, c"size=1m,nr_inodes=2000"
        => r#"mount("none", "m", "tmpfs", MS_NOSUID, "size=1m,nr_inodes=2000")"#)
    .ok();
    env::set_current_dir("m").unwrap();
}

fn mount() {
    enter_tmpfs();
    fs::create_dir("a").unwrap();
    let ignored = place_str("x");
    row!(SYS_mount, c"a", c"a", ignored, MS_BIND | MS_REC, ignored
        => r#"mount("a", "a", {ignored}, MS_BIND|MS_REC, {ignored})"#)
    .ok();
    row!(SYS_mount, 0, c"a", ignored, MS_SLAVE, 0 => r#"mount(NULL, "a", {ignored}, MS_SLAVE, NULL)"#).ok();
    row!(SYS_mount, 0, c"a", ignored, MS_REMOUNT, c"size=2m"
        => r#"mount(NULL, "a", {ignored}, MS_REMOUNT, "size=2m")"#)
    .ok();
    row!(SYS_mount, c"no", c"no", c"ext4", MS_MGC_VAL | MS_RDONLY, c"a"
        => r#"mount("no", "no", "ext4", MS_MGC_VAL|MS_RDONLY, "a")"#);
    row!(SYS_umount2, c"a", MNT_DETACH | UMOUNT_NOFOLLOW => r#"umount2("a", MNT_DETACH|UMOUNT_NOFOLLOW)"#).ok();
    row!(SYS_umount2, c"a", 0 => r#"umount2("a", 0)"#);
}

fn roots() {
    enter_tmpfs();
    row!(SYS_pivot_root, c".", c"no" => r#"pivot_root(".", "no")"#);
    row!(SYS_chroot, c"." => r#"chroot(".")"#).ok();
}

fn contexts() {
    enter_tmpfs();
    let fd = row!(SYS_fsopen, c"tmpfs", 1 => r#"fsopen("tmpfs", FSOPEN_CLOEXEC)"#).fd();
    row!(SYS_fsconfig, fd, 0, c"ro", 0, 0 => r#"fsconfig({fd}, FSCONFIG_SET_FLAG, "ro", NULL, 0)"#)
        .ok();
    row!(SYS_fsconfig, fd, 1, c"size", c"1m", 0 => r#"fsconfig({fd}, FSCONFIG_SET_STRING, "size", "1m", 0)"#).ok();
    row!(SYS_fsconfig, fd, 2, c"k", place_slice(b"ab"), 2 => r#"fsconfig({fd}, FSCONFIG_SET_BINARY, "k", "\x61\x62", 2)"#);
    row!(SYS_fsconfig, fd, 3, c"k", c"no", AT_FDCWD => r#"fsconfig({fd}, FSCONFIG_SET_PATH, "k", "no", AT_FDCWD)"#);
    row!(SYS_fsconfig, fd, 5, c"k", 0, 1 => r#"fsconfig({fd}, FSCONFIG_SET_FD, "k", NULL, 1)"#);
    row!(SYS_fsconfig, fd, 99, 1, 2, 3 => "fsconfig({fd}, 0x63 /* FSCONFIG_??? */, 0x1, 0x2, 3)");
    row!(SYS_fsconfig, fd, 6 => "fsconfig({fd}, FSCONFIG_CMD_CREATE, NULL, NULL, 0)").ok();
    row!(SYS_fsmount, fd, 1, 0x14 => "fsmount({fd}, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV|MOUNT_ATTR_NOATIME)").ok();
    row!(SYS_fspick, AT_FDCWD, c".", 5 => r#"fspick(AT_FDCWD, ".", FSPICK_CLOEXEC|FSPICK_NO_AUTOMOUNT)"#).ok();
}

fn trees() {
    enter_tmpfs();
    fs::create_dir("a").unwrap();
    let fd = row!(SYS_open_tree, AT_FDCWD, c".", 1 | AT_RECURSIVE
        => r#"open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE|AT_RECURSIVE)"#)
    .fd();
    let attributes = place([1, 2, MS_PRIVATE, 0]);
    let shown = "{attr_set=MOUNT_ATTR_RDONLY, attr_clr=MOUNT_ATTR_NOSUID, propagation=MS_PRIVATE, userns_fd=0}";
    row!(SYS_mount_setattr, fd, c"", AT_EMPTY_PATH, attributes, 32
        => r#"mount_setattr({fd}, "", AT_EMPTY_PATH, {shown}, 32)"#)
    .ok();
    row!(SYS_mount_setattr, fd, c"", 0, attributes, 8 => r#"mount_setattr({fd}, "", 0, {attributes}, 8)"#);
    row!(__NR_open_tree_attr, AT_FDCWD, c".", 1, attributes, 32
        => r#"open_tree_attr(AT_FDCWD, ".", OPEN_TREE_CLONE, {shown}, 32)"#);
    row!(SYS_move_mount, fd, c"", AT_FDCWD, c"a", 4
        => r#"move_mount({fd}, "", AT_FDCWD, "a", MOVE_MOUNT_F_EMPTY_PATH)"#)
    .ok();
}

fn listmount() {
    let ids = zeroed::<u64>();
    let listed = call!(__NR_listmount, place([24, u64::MAX, 0]), ids, 1, 0);
    let shown = listed.output(ids, format!("[{:#x}]", ids.get()));
    expect!(
        listed,
        "listmount({{size=24, mnt_ns_fd=0, mnt_id=LSMT_ROOT, param=0}}, {shown}, 1, 0) = {listed}"
    );
    row!(__NR_listmount, place([32_u64, 5, 6, 7]), ids, 1, 1
        => "listmount({{size=32, mnt_ns_fd=0, mnt_id=0x5, param=0x6, mnt_ns_id=0x7}}, {ids}, 1, LISTMOUNT_REVERSE)");
}

fn statmount() {
    enter_tmpfs();
    let unique = rustix::fs::StatxFlags::from_bits_retain(0x4000);
    let id = rustix::fs::statx(rustix::fs::CWD, ".", rustix::fs::AtFlags::empty(), unique)
        .unwrap()
        .stx_mnt_id;
    let status = zeroed::<[u32; 256]>();
    let ask = |mask: u64, names: &str, fields: &dyn Fn([u32; 256]) -> String| {
        let result = call!(__NR_statmount, place([24, id, mask]), status, 1024, 0);
        let shown = result.output(
            status,
            format!("{{size={}, mask={names}{}}}", status.get()[0], fields(status.get())),
        );
        let request = format!("{{size=24, mnt_ns_fd=0, mnt_id={id:#x}, param={names}}}");
        expect!(result, "statmount({request}, {shown}, 1024, 0) = {result}");
    };
    ask(
        0x39,
        "STATMOUNT_SB_BASIC|STATMOUNT_MNT_ROOT|STATMOUNT_MNT_POINT|STATMOUNT_FS_TYPE",
        &|words| {
            format!(
                ", sb_dev_major=0, sb_dev_minor={}, sb_magic=TMPFS_MAGIC, sb_flags=0, fs_type=\"tmpfs\", \
             mnt_root=\"/\", mnt_point=\"{}\"",
                words[5],
                env::current_dir().unwrap().display()
            )
        },
    );
    ask(2, "STATMOUNT_MNT_BASIC", &|words| {
        format!(
            ", mnt_id={id:#x}, mnt_parent_id={:#x}, mnt_id_old={:#x}, mnt_parent_id_old={:#x}, \
             mnt_attr=MOUNT_ATTR_NOSUID, mnt_propagation=MS_PRIVATE, mnt_peer_group=0, mnt_master=0",
            u64::from(words[12]) | u64::from(words[13]) << 32,
            words[14],
            words[15]
        )
    });
    // A kernel from before this field answers with an empty mask.
    let result = call!(__NR_statmount, place([24, id, 0x400]), status, 1024, 0);
    let (size, mask, count) = (status.get()[0], status.get()[2], status.get()[32]);
    let more = if count == 3 { r#", "inode64""# } else { "" };
    let shown = result.output(status, match mask {
        0 => format!("{{size={size}, mask=0}}"),
        _ => format!(
            r#"{{size={size}, mask=STATMOUNT_OPT_ARRAY, opt_num={count}, opt_array=["size=1024k", "nr_inodes=2000"{more}]}}"#
        ),
    });
    let request = format!("{{size=24, mnt_ns_fd=0, mnt_id={id:#x}, param=STATMOUNT_OPT_ARRAY}}");
    expect!(result, "statmount({request}, {shown}, 1024, 0) = {result}");
}

fn swap() {
    row!(SYS_swapon, c"no", 0 => r#"swapon("no", 0)"#);
    row!(SYS_swapon, c"no", 0x1_8005 => r#"swapon("no", SWAP_FLAG_PREFER|SWAP_FLAG_DISCARD|5)"#);
    row!(SYS_swapoff, c"no" => r#"swapoff("no")"#);
}

fn quotactl() {
    let data = place(std::array::from_fn::<u64, 14, _>(|index| index as u64 + 1));
    for (command, name, rest) in [
        (0x80_0003_u32, "Q_QUOTAOFF", ""),
        (0x80_0002, "Q_QUOTAON", r#", QFMT_VFS_V0, "\1""#),
        (0x80_0004, "Q_GETFMT", &format!(", {data}")),
        (
            0x80_0006,
            "Q_SETINFO",
            ", {dqi_bgrace=1, dqi_igrace=2, dqi_flags=DQF_ROOT_SQUASH|0x2, dqi_valid=0}",
        ),
        (0x80_0007, "Q_GETQUOTA", &format!(", 2, {data}")),
        (
            0x80_0008,
            "Q_SETQUOTA",
            ", 2, {dqb_bhardlimit=1, dqb_bsoftlimit=2, dqb_curspace=3, dqb_ihardlimit=4, dqb_isoftlimit=5, \
             dqb_curinodes=6, ...}",
        ),
        (0x5801, "Q_XQUOTAON", ", [FS_QUOTA_UDQ_ACCT]"),
        (0x5806, "Q_XQUOTARM", ", [FS_USER_QUOTA]"),
        (
            0x5804,
            "Q_XSETQLIM",
            ", 2, {d_version=1, d_flags=0, d_fieldmask=0, d_id=0, d_blk_hardlimit=2, d_blk_softlimit=3, \
             d_ino_hardlimit=4, d_ino_softlimit=5, d_bcount=6, d_icount=7, ...}",
        ),
        (0x99, "0x99 /* Q_??? */", &format!(", 2, {data}")),
    ] {
        row!(SYS_quotactl, command << 8 | 1, c"no", 2, data => r#"quotactl(QCMD({name}, GRPQUOTA), "no"{rest})"#);
    }
}

/// Where the kernel has no quotas for tmpfs, each call fails.
fn quotas_of_tmpfs() {
    new_namespaces(CLONE_NEWNS);
    fs::create_dir("m").unwrap();
    row!(SYS_mount, c"none", c"m", c"tmpfs", 0, c"usrquota" => r#"mount("none", "m", "tmpfs", 0, "usrquota")"#);
    let fd =
        row!(SYS_openat, AT_FDCWD, c"m", O_RDONLY => r#"openat(AT_FDCWD, "m", O_RDONLY)"#).fd();
    let (format, limits) = (zeroed::<u32>(), zeroed::<[u64; 9]>());
    let result = call!(SYS_quotactl_fd, fd, 0x8000_0400_u32, 0, format);
    expect!(
        result,
        "quotactl_fd({fd}, QCMD(Q_GETFMT, USRQUOTA), {}) = {result}",
        result.output(format, "[QFMT_SHMEM]")
    );
    let result = call!(SYS_quotactl_fd, fd, 0x8000_0700_u32, 7, limits);
    let shown = result.output(
        limits,
        "{dqb_bhardlimit=0, dqb_bsoftlimit=0, dqb_curspace=0, dqb_ihardlimit=0, dqb_isoftlimit=0, dqb_curinodes=0, \
         dqb_btime=0, dqb_itime=0, dqb_valid=QIF_BLIMITS|QIF_SPACE|QIF_ILIMITS|QIF_INODES|QIF_BTIME|QIF_ITIME}",
    );
    expect!(result, "quotactl_fd({fd}, QCMD(Q_GETQUOTA, USRQUOTA), 7, {shown}) = {result}");
}
