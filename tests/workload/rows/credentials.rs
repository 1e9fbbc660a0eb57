//! Users, groups and capabilities.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] =
    cases![users, groups, supplementary_groups, capabilities, raw_capabilities: "-X raw"];

const VERSION_1: u32 = 0x1998_0330;
const VERSION_3: u32 = 0x2008_0522;

fn users() {
    let ids = [zeroed::<u32>(), zeroed(), zeroed()];
    let bad = unreadable();
    row!(SYS_setfsuid, 4_000_000_000_u32 => "setfsuid(4000000000)");
    row!(SYS_setfsuid, 0 => "setfsuid(0)");
    row!(SYS_setreuid, 1, -1 => "setreuid(1, -1)").ok();
    row!(SYS_setresuid, -1, 2, 3 => "setresuid(-1, 2, 3)").ok();
    row!(SYS_getresuid, ids[0], ids[1], ids[2] => "getresuid([1], [2], [3])").ok();
    row!(SYS_getresuid, bad, 0, 0 => "getresuid({bad}, NULL, NULL)");
    row!(SYS_getuid => "getuid()");
    row!(SYS_geteuid => "geteuid()");
    row!(SYS_setuid, 3 => "setuid(3)").ok();
    row!(SYS_setuid, 0 => "setuid(0)");
}

fn groups() {
    let ids = [zeroed::<u32>(), zeroed(), zeroed()];
    row!(SYS_setgid, 7 => "setgid(7)").ok();
    row!(SYS_setgid, -1 => "setgid(-1)");
    row!(SYS_setfsgid, 8 => "setfsgid(8)");
    row!(SYS_setregid, 1, -1 => "setregid(1, -1)").ok();
    row!(SYS_setresgid, -1, 2, 3 => "setresgid(-1, 2, 3)").ok();
    row!(SYS_getresgid, ids[0], ids[1], ids[2] => "getresgid([1], [2], [3])").ok();
    row!(SYS_getgid => "getgid()");
    row!(SYS_getegid => "getegid()");
}

fn supplementary_groups() {
    let list = place([0_u32; 2]);
    row!(SYS_setgroups, 2, place([5_u32, 70_000]) => "setgroups(2, [5, 70000])").ok();
    row!(SYS_getgroups, 0, 0 => "getgroups(0, NULL)").ok();
    // strace shows the list, though the call has not written it.
    let unwritten = if is_oracle() { "[0, 0]".into() } else { list.to_string() };
    row!(SYS_getgroups, 0, list => "getgroups(0, {unwritten})").ok();
    row!(SYS_getgroups, 1, list => "getgroups(1, {list})");
    row!(SYS_getgroups, 100, list => "getgroups(100, [5, 70000])").ok();
    row!(SYS_setgroups, 33, place([1_u32; 33]) => "setgroups(33, [{}...])", "1, ".repeat(32)).ok();
    row!(SYS_setgroups, 0, list => "setgroups(0, [])").ok();
    row!(SYS_getgroups, 2, list => "getgroups(2, [])").ok();
}

fn capabilities() {
    let (header, shown) = (place([VERSION_3, 0]), "{version=_LINUX_CAPABILITY_VERSION_3, pid=0}");
    let sets =
        "{effective=1<<CAP_KILL, permitted=1<<CAP_CHOWN|1<<CAP_KILL|1<<CAP_SYSLOG, inheritable=0}";
    let room = zeroed::<[u32; 6]>();
    row!(SYS_capset, header, place([0x20_u32, 0x21, 0, 0, 4, 0]) => "capset({shown}, {sets})").ok();
    row!(SYS_capget, header, room => "capget({shown}, {sets})").ok();
    row!(SYS_capget, untouched(&[VERSION_3.into()]), room => "capget({shown}, {sets})").ok();
    row!(SYS_capget, place([VERSION_1, 0]), zeroed::<[u32; 3]>()
        => "capget({{version=_LINUX_CAPABILITY_VERSION_1, pid=0}}, \
            {{effective=1<<CAP_KILL, permitted=1<<CAP_CHOWN|1<<CAP_KILL, inheritable=0}})")
    .ok();
    row!(SYS_capset, header, place([2_u32, 0, 0, 0, 0, 1 << 31])
        => "capset({shown}, {{effective=1<<CAP_DAC_OVERRIDE, permitted=0, inheritable=0x80000000 /* CAP_??? */}})");
    row!(SYS_capget, place([0_u32, 0]), 0
        => "capget({{version=0 /* _LINUX_CAPABILITY_VERSION_??? */, pid=0}}, NULL)");
    row!(SYS_capget, 0, room => "capget(NULL, {room})");
}

fn raw_capabilities() {
    row!(SYS_capset, place([VERSION_3, 0]), place([0_u32, 0x21, 0, 0, 4, 0])
        => "capset({{version=0x20080522, pid=0}}, {{effective=0, permitted=0x21|0x4, inheritable=0}})")
    .ok();
}
