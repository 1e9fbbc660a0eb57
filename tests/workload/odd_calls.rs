//! Calls that the kernel does not run, and a question about eBPF programs.

use libc::*;
use tracer_tests::case::{place, place_slice, place_str};

use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("denied", denied),
    ("loaded-programs", loaded_programs),
    ("unknown-call", |_| _ = syscall!(0xbad, 1, 2, 3, 4, 5, 6)),
];

/// `denied`: has seccomp deny `access` with `EPERM`, then calls it.
fn denied(_: &[String]) {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let filter = place_slice(&[
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, SYS_access as u32, 1),
        step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM as u32, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0),
    ]);
    let program = place(sock_fprog { len: 4, filter: filter.ptr() });
    assert_eq!(syscall!(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1), 0);
    assert_eq!(syscall!(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, program), 0);
    syscall!(SYS_access, place_str("/denied"), F_OK);
}

/// `loaded-programs ID…`: prints those of the ids that still name an eBPF program.
fn loaded_programs(arguments: &[String]) {
    const BPF_PROG_GET_NEXT_ID: i32 = 11;
    for index in 0..arguments.len() {
        let id: u32 = argument(arguments, index);
        let attribute = place_slice(&[id - 1, 0]);
        if syscall!(SYS_bpf, BPF_PROG_GET_NEXT_ID, attribute, 8) == 0 && attribute.at(1) == id {
            println!("{id}");
        }
    }
}
