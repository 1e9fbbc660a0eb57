//! The machine as a whole, and the numbers that no longer do anything.
//!
//! A call that could change the machine is made without privileges, and with arguments that would
//! fail even with them.

use libc::*;
use linux_raw_sys::general as uapi;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![uname, uname_in_full: "-v", names, sysinfo, getrandom, log, modules, power, devices, obsolete];

/// The fields of a `utsname`, quoted.
fn fields(names: Placed<[[u8; 65]; 6]>) -> [String; 6] {
    names.get().map(|name| quoted(name.split(|&byte| byte == 0).next().unwrap()))
}

fn uname() {
    let (names, bad) = (zeroed(), unreadable());
    row!(SYS_uname, names => r#"uname({{sysname="Linux", nodename={}, ...}})"#, fields(names)[1])
        .ok();
    row!(SYS_uname, bad => "uname({bad})");
}

fn uname_in_full() {
    let names = zeroed();
    let result = call!(SYS_uname, names);
    let [_, node, release, version, machine, domain] = fields(names);
    expect!(
        result,
        "uname({{sysname=\"Linux\", nodename={node}, release={release}, version={version}, machine={machine}, \
         domainname={domain}}}) = 0"
    );
}

/// One name runs into unreadable memory, and the other is too long.
fn names() {
    become_nobody();
    let (name, shown) = (buffer(40), "?".repeat(32));
    row!(SYS_sethostname, name, 50 => r#"sethostname("{shown}"..., 50)"#);
    row!(SYS_setdomainname, name, 50 => r#"setdomainname("{shown}"..., 50)"#);
    row!(SYS_setdomainname, name, 65 => "setdomainname({name}, 65)");
}

fn sysinfo() {
    let info = zeroed::<sysinfo>();
    let result = call!(SYS_sysinfo, info);
    let sysinfo {
        uptime,
        loads,
        totalram,
        freeram,
        sharedram,
        bufferram,
        totalswap,
        freeswap,
        procs,
        ..
    } = info.get();
    expect!(
        result,
        "sysinfo({{uptime={uptime}, loads={loads:?}, totalram={totalram}, freeram={freeram}, sharedram={sharedram}, \
         bufferram={bufferram}, totalswap={totalswap}, freeswap={freeswap}, procs={procs}, totalhigh=0, freehigh=0, \
         mem_unit=1}}) = 0"
    );
    row!(SYS_sysinfo, 0 => "sysinfo(NULL)");
}

fn getrandom() {
    let room = buffer(40);
    let hex =
        |len| room.to_vec()[..len].iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    row!(SYS_getrandom, room, 4, 0 => r#"getrandom("{}", 4, 0)"#, hex(4)).ok();
    row!(SYS_getrandom, room, 40, GRND_NONBLOCK => r#"getrandom("{}"..., 40, GRND_NONBLOCK)"#, hex(32)).ok();
    row!(SYS_getrandom, room, 4, 8 => "getrandom({room}, 4, 0x8 /* GRND_??? */)");
}

fn log() {
    let room = buffer(8);
    row!(SYS_syslog, 10 => "syslog(10 /* SYSLOG_ACTION_SIZE_BUFFER */)").ok();
    row!(SYS_syslog, 3, room, 0 => r#"syslog(3 /* SYSLOG_ACTION_READ_ALL */, "", 0)"#).ok();
    become_nobody();
    row!(SYS_syslog, 3, room, -1 => "syslog(3 /* SYSLOG_ACTION_READ_ALL */, {room}, -1)");
    row!(SYS_syslog, 8, 0, 0 => "syslog(8 /* SYSLOG_ACTION_CONSOLE_LEVEL */, NULL, 0 /* LOGLEVEL_EMERG */)");
    row!(SYS_syslog, 99, room, 8 => "syslog(99 /* SYSLOG_ACTION_??? */, {room}, 8)");
}

fn modules() {
    become_nobody();
    let image = buffer(4);
    row!(SYS_init_module, image, 4, place_str("a=1") => r#"init_module({image}, 4, "a=1")"#);
    row!(SYS_finit_module, -1, place_str("a=1"), 4 => r#"finit_module(-1, "a=1", MODULE_INIT_COMPRESSED_FILE)"#);
    row!(SYS_delete_module, place_str("no such module"), O_NONBLOCK => r#"delete_module("no such module", O_NONBLOCK)"#);
}

/// Each call has a wrong magic number or an unknown flag.
fn power() {
    become_nobody();
    row!(SYS_reboot, 0xfee1_dead_u32, 0, 0x89ab_cdef_u32
        => "reboot(LINUX_REBOOT_MAGIC1, 0 /* LINUX_REBOOT_MAGIC2??? */, LINUX_REBOOT_CMD_CAD_ON)");
    row!(SYS_reboot, 0, 0x2812_1969, 0xa1b2_c3d4_u32, place_str("why")
        => r#"reboot(0 /* LINUX_REBOOT_MAGIC1??? */, LINUX_REBOOT_MAGIC2, LINUX_REBOOT_CMD_RESTART2, "why")"#);
    row!(SYS_kexec_load, 0x1000, 1, place([0_u64, 2, 3, 4]), 62 << 16 | 0x8001
        => "kexec_load(0x1000, 1, [{{buf=NULL, bufsz=2, mem=0x3, memsz=4}}], KEXEC_ARCH_X86_64|KEXEC_ON_CRASH|0x8000)");
    row!(SYS_kexec_file_load, -1, -1, 6, place_str("quiet"), 0x8004
        => r#"kexec_file_load(-1, -1, 6, "quiet\0", KEXEC_FILE_NO_INITRAMFS|0x8000)"#);
}

fn devices() {
    // A new session has no terminal to hang up.
    row!(SYS_setsid => "setsid()").ok();
    become_nobody();
    row!(SYS_vhangup => "vhangup()");
    on_x86! {
        row!(SYS_iopl, 4 => "iopl(4)");
        row!(SYS_ioperm, 0x1_0000, 16, 1 => "ioperm(0x10000, 0x10, 1)");
    }
    row!(SYS_acct, place_str("missing/file") => r#"acct("missing/file")"#);
}

fn obsolete() {
    become_nobody();
    row!(uapi::__NR_nfsservctl, 1, 2, 3, 4 => "nfsservctl(0x1, 0x2, 0x3)");
    #[cfg(target_arch = "x86_64")]
    for (number, name, count) in [
        (uapi::__NR_create_module, "create_module", 2),
        (uapi::__NR_get_kernel_syms, "get_kernel_syms", 1),
        (uapi::__NR_query_module, "query_module", 5),
        (uapi::__NR_getpmsg, "getpmsg", 5),
        (uapi::__NR_putpmsg, "putpmsg", 5),
        (uapi::__NR_afs_syscall, "afs_syscall", 5),
        (uapi::__NR_tuxcall, "tuxcall", 3),
        (uapi::__NR_security, "security", 3),
        (uapi::__NR_vserver, "vserver", 5),
        (uapi::__NR_epoll_ctl_old, "epoll_ctl_old", 4),
        (uapi::__NR_epoll_wait_old, "epoll_wait_old", 4),
    ] {
        row!(number, 1, 2, 3, 4, 5, 6 => "{name}({})", ["0x1", "0x2", "0x3", "0x4", "0x5"][..count].join(", "));
    }
    let room = buffer(8);
    on_x86! {
        row!(SYS_uselib, place_str("missing") => r#"uselib("missing")"#);
    }
    row!(SYS_lookup_dcookie, 7, room, 8 => "lookup_dcookie(7, {room}, 8)");
    on_x86! {
        row!(SYS__sysctl, place([0x1000_u64, 2, 0, 0, 0x2000, 4, 0, 0, 0, 0])
            => "_sysctl({{name=0x1000, nlen=2, oldval=NULL, oldlenp=NULL, newval=0x2000, newlen=4}})");
    }
}
