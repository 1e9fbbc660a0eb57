//! Calls whose memory is hard to copy, or hard to print.

use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, iter};

use libc::*;
use tracer_tests::case::{place_slice, place_str, unreadable};

use crate::basic::access;
use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("big-execve", big_execve),
    ("big-writev", big_writev),
    ("hostile", hostile),
    ("page-edges", page_edges),
    ("untouched-path", untouched_path),
];

/// `untouched-path FILE FLAGS`: opens the path that the file holds, straight from a new mapping of
/// the file. Prints the path's address.
fn untouched_path(arguments: &[String]) {
    let file = fs::File::open(&arguments[0]).expect("the file with the path");
    let path = syscall!(SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE, file.as_raw_fd(), 0);
    syscall!(SYS_openat, AT_FDCWD, path, argument::<i32>(arguments, 1));
    println!("{path:#x}");
}

/// `page-edges`: `access` on a path that ends at an unreadable page, on one that runs into such a
/// page, and on one that starts there. Prints the addresses of the last two.
fn page_edges(_: &[String]) {
    let (unterminated, bad) = (place_slice(b"/no/terminator"), unreadable());
    for path in [place_str("/ends/at/the/edge"), unterminated, bad] {
        access(path, F_OK);
    }
    println!("{unterminated} {bad}");
}

/// `COUNT` strings of `LENGTH` bytes: the first all `A`, the second all `B`, and so on.
fn big_strings(arguments: &[String]) -> impl Iterator<Item = Vec<u8>> {
    let length = argument(arguments, 1);
    (b'A'..).take(argument(arguments, 0)).map(move |letter| vec![letter; length])
}

/// `big-writev COUNT LENGTH`: writes [`big_strings`] to `/dev/null`.
fn big_writev(arguments: &[String]) {
    let vector: Vec<_> = big_strings(arguments)
        .map(|bytes| iovec { iov_base: place_slice(&bytes).ptr(), iov_len: bytes.len() })
        .collect();
    let null = syscall!(SYS_openat, AT_FDCWD, c"/dev/null", O_WRONLY);
    syscall!(SYS_writev, null, place_slice(&vector), vector.len());
}

/// `big-execve COUNT LENGTH`: becomes `workload say STRING… then close 700`, with [`big_strings`].
fn big_execve(arguments: &[String]) {
    let program = env::current_exe().expect("our own path");
    let words = [place_str("workload"), place_str("say")]
        .into_iter()
        .chain(big_strings(arguments).map(place_str))
        .chain(["then", "close", "700"].map(place_str));
    let argv: Vec<_> = words.map(|word| word.address()).chain(iter::once(0)).collect();
    let path = place_str(program.as_os_str().as_bytes());
    syscall!(SYS_execve, path, place_slice(&argv), place_slice(&[0u64]));
    panic!("execve failed");
}

/// `hostile HEX`: takes the bytes as its thread's name, as a path and as a buffer.
fn hostile(arguments: &[String]) {
    let digits = &arguments[0];
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).expect("hexadecimal digits");
    let bytes: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect();
    syscall!(SYS_prctl, PR_SET_NAME, place_str(&bytes));
    access(place_str(&bytes), F_OK);
    syscall!(SYS_write, 700, place_slice(&bytes), bytes.len());
}
