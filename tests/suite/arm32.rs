//! 32-bit Arm programs on arm64: their calls have their own names, and undecoded arguments.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;
use tracer_tests::{Status, Trace, tracer};

/// On arm64 these numbers are `lsetxattr`, `epoll_create1` and no call at all.
const CODE: [u32; 8] = [
    0xe3a0_0faf, // mov r0, #700
    0xe3a0_7006, // mov r7, #6: close
    0xef00_0000, // svc #0
    0xe3a0_7014, // mov r7, #20: getpid
    0xef00_0000, // svc #0
    0xe3a0_0003, // mov r0, #3
    0xe3a0_70f8, // mov r7, #248: exit_group
    0xef00_0000, // svc #0
];

fn trace(flags: &str) -> Trace {
    const BASE: u32 = 0x1_0000;
    const HEADERS: u32 = 52 + 32;
    let size = HEADERS + size_of_val(&CODE) as u32;
    let identity = [u32::from_le_bytes(*b"\x7fELF"), 0x01_0101, 0, 0];
    // An executable for Arm's EABI 5, with one segment that can be read and run.
    let header = [2 | 40 << 16, 1, BASE + HEADERS, 52, 0, 5 << 24, 52 | 32 << 16, 1, 0];
    let segment = [1, 0, BASE, BASE, size, size, 5, BASE];
    let words = [&identity[..], &header, &segment, &CODE].concat();

    let directory = TempDir::new().unwrap();
    let program = directory.path().join("arm32");
    fs::write(&program, Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes))).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    let trace = tracer(flags).command([program]).outcome();
    assert_eq!(trace.status, Status::Exited(3), "{trace}");
    trace
}

#[test]
#[ignore = "many arm64 CPUs run no 32-bit code: `cargo xtask vm` runs it"]
fn calls_are_named_and_selected_by_their_own_numbers() {
    trace("").assert_match(
        r"^close\(0x2bc, .*\) += -1 EBADF .*\ngetpid\(.*\) += 0x[0-9a-f]+\nexit_group\(0x3, .*\) += \?\n\+\+\+ exited with 3",
    );
    let calls = trace("--json -e trace=getpid,lsetxattr").of_type("call");
    let [call] = &calls[..] else { panic!("{calls:?}") };
    assert!(
        call["name"] == "getpid" && call["abi"] == "arm" && call["ret"] == call["pid"],
        "{call}"
    );
}

#[test]
#[ignore = "many arm64 CPUs run no 32-bit code: `cargo xtask vm` runs it"]
fn a_stack_is_cut_after_its_first_frame() {
    let call = trace("--json -k -e trace=close").calls("close").remove(0);
    assert_eq!(call["stack"].as_array().map(Vec::len), Some(1), "{call}");
    assert_eq!(call["stack_complete"], false);
}
