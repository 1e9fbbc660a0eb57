//! io_uring, seccomp, keys, Landlock, security modules, BPF, perf events and ptrace.

use libc::*;
use linux_raw_sys::general::{
    __NR_lsm_get_self_attr, __NR_lsm_list_modules, __NR_lsm_set_self_attr,
};
use tracer_tests::case::*;

pub const CASES: &[Case] =
    cases![io_uring, seccomp: "-v", keys, landlock, modules, bpf, perf_event_open, ptrace];

fn io_uring() {
    let parameters = zeroed::<[u32; 30]>().with(|words| words[2] = 0x18);
    row!(SYS_io_uring_setup, 0, parameters
        => "io_uring_setup(0, {{flags=IORING_SETUP_CQSIZE|IORING_SETUP_CLAMP, sq_thread_cpu=0, sq_thread_idle=0}})");
    let wait = place([place(2_u64).address(), 8, place([1_i64, 2]).address()]);
    row!(SYS_io_uring_enter, -1, 1, 2, 9, wait, 24
        => "io_uring_enter(-1, 1, 2, IORING_ENTER_GETEVENTS|IORING_ENTER_EXT_ARG, {{sigmask=[INT], \
            sigmask_sz=8, min_wait_usec=0, ts={{tv_sec=1, tv_nsec=2}}}}, 24)");
    row!(SYS_io_uring_register, -1, 2, place([0, 1]), 2
        => "io_uring_register(-1, IORING_REGISTER_FILES, [0, 1], 2)");
}

fn seccomp() {
    let code = place([0x20_u32, 0, 0x0100_0015, 999, 6, 0x5_0001, 6, 0x7fff_0000]);
    row!(SYS_seccomp, 1, 2, place([4, code.address()])
        => "seccomp(SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_LOG, {{len=4, filter=[\
            BPF_STMT(BPF_LD|BPF_W|BPF_ABS, 0), BPF_JUMP(BPF_JMP|BPF_K|BPF_JEQ, 0x3e7, 0, 0x1), \
            BPF_STMT(BPF_RET|BPF_K, SECCOMP_RET_ERRNO|0x1), BPF_STMT(BPF_RET|BPF_K, SECCOMP_RET_ALLOW)]}})")
    .ok();
    row!(SYS_seccomp, 2, 0, place(0x3_0000) => "seccomp(SECCOMP_GET_ACTION_AVAIL, 0, [SECCOMP_RET_TRAP])").ok();
}

/// The process's keyring ends with it.
fn keys() {
    let (kind, name) = (place_str("user"), place_str("x"));
    let key = row!(SYS_add_key, kind, name, place_slice(b"abc"), 3, -2
        => r#"add_key("user", "x", "abc", 3, KEY_SPEC_PROCESS_KEYRING)"#)
    .fd();
    row!(SYS_request_key, kind, name => r#"request_key("user", "x", NULL, 0)"#).ok();
    row!(SYS_keyctl, 11, key, buffer(8), 8 => r#"keyctl(KEYCTL_READ, {key}, "abc", 8)"#).ok();
    row!(SYS_keyctl, 5, -99, 0x0100_0002 => "keyctl(KEYCTL_SETPERM, -99, KEY_POS_VIEW|KEY_OTH_READ)");
}

fn landlock() {
    row!(SYS_landlock_create_ruleset, place(1_u64), 8
        => "landlock_create_ruleset({{handled_access_fs=LANDLOCK_ACCESS_FS_EXECUTE}}, 8, 0)");
    row!(SYS_landlock_add_rule, -1, 1, place([2, 0, 1])
        => "landlock_add_rule(-1, LANDLOCK_RULE_PATH_BENEATH, \
            {{allowed_access=LANDLOCK_ACCESS_FS_WRITE_FILE, parent_fd=1}}, 0)");
    row!(SYS_landlock_restrict_self, -1 => "landlock_restrict_self(-1, 0)");
}

fn modules() {
    let room = buffer(8);
    row!(__NR_lsm_list_modules, room, place(8), 1 => "lsm_list_modules({room}, [8], 0x1)");
    row!(__NR_lsm_get_self_attr, 99, room, 0 => "lsm_get_self_attr(0x63 /* LSM_ATTR_??? */, {room}, NULL, 0)");
    row!(__NR_lsm_set_self_attr, 101, place([101_u64, 0, 34, 2, 0x6261]), 40, 1
        => r#"lsm_set_self_attr(LSM_ATTR_EXEC, {{id=LSM_ID_SELINUX, flags=0, len=34, ctx_len=2, ctx="\x61\x62"}}, 40, 0x1)"#);
}

fn bpf() {
    let map = row!(SYS_bpf, 0, place([1, 4, 8, 2, 1]), 20
        => "bpf(BPF_MAP_CREATE, {{map_type=BPF_MAP_TYPE_HASH, key_size=4, value_size=8, max_entries=2, \
            map_flags=BPF_F_NO_PREALLOC}}, 20)")
    .fd();
    let (key, value) = (place(1), place(2_u64));
    row!(SYS_bpf, 2, place([map as u64, key.address(), value.address(), 2]), 32
        => "bpf(BPF_MAP_UPDATE_ELEM, {{map_fd={map}, key={key}, value={value}, flags=BPF_EXIST}}, 32)");
}

fn perf_event_open() {
    let attributes = place([64 << 32 | 1_u64, 1, 1000, 3, 0, 0x21, 0, 0]);
    row!(SYS_perf_event_open, attributes, 0, -1, -1, 8
        => "perf_event_open({{type=PERF_TYPE_SOFTWARE, size=PERF_ATTR_SIZE_VER0, config=PERF_COUNT_SW_TASK_CLOCK, \
            sample_period=1000, sample_type=PERF_SAMPLE_IP|PERF_SAMPLE_TID, read_format=0, disabled=1, \
            exclude_kernel=1, precise_ip=0 /* arbitrary skid */, ...}}, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)")
    .ok();
}

/// A process cannot trace itself, so each request fails.
fn ptrace() {
    let pid = std::process::id();
    row!(SYS_ptrace, PTRACE_SEIZE, pid, 0, 0x11
        => "ptrace(PTRACE_SEIZE, {pid}, NULL, PTRACE_O_TRACESYSGOOD|PTRACE_O_TRACEEXEC)");
    row!(SYS_ptrace, PTRACE_CONT, pid, 0, SIGUSR1 => "ptrace(PTRACE_CONT, {pid}, NULL, SIGUSR1)");
}
