//! The smallest workloads, which tests chain with `then`.

#![expect(unsafe_code, reason = "makes raw syscalls")]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, process, thread};

use libc::*;
use rustix::time::{ClockId, clock_gettime};
use tracer_tests::arch::{IS_ARM64, number};
use tracer_tests::case::Argument;
use tracer_tests::cue;

use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("close", close),
    ("exec", exec),
    ("exit", |arguments| process::exit(argument(arguments, 0))),
    ("getppid", getppid),
    ("named", named),
    ("noise", noise),
    ("on-cue", on_cue),
    ("pid", |_| println!("{}", process::id())),
    ("ready", |_| cue::ready()),
    ("say", |words| println!("{}", words.join(" "))),
    ("sleep", sleep),
    ("toil", toil),
    ("wait", |_| cue::wait()),
];

/// What [`syscall!`] expands to. `words` is the number, then the arguments.
pub fn raw_call(words: &[u64]) -> i64 {
    let mut all = [0; 7];
    all[..words.len()].copy_from_slice(words);
    let [number, a, b, c, d, e, f] = all;
    // SAFETY: a workload is a throwaway process, and answers for its own calls.
    unsafe { syscall(number as i64, a, b, c, d, e, f) }
}

/// Calls [`ACCESS`](tracer_tests::arch::ACCESS).
pub fn access(path: impl Argument, mode: c_int) {
    if IS_ARM64 {
        syscall!(number::ACCESS, AT_FDCWD, path, mode);
    } else {
        syscall!(number::ACCESS, path, mode);
    }
}

/// `close FD…`: closes descriptors that are not open, which makes lines that are easy to find.
fn close(arguments: &[String]) {
    for index in 0..arguments.len() {
        syscall!(SYS_close, argument::<i32>(arguments, index));
    }
}

/// `exec WORKLOAD…`: becomes a new image that runs the workload. `and` there stands for `then`.
fn exec(arguments: &[String]) {
    let words = arguments.iter().map(|word| if word == "and" { "then" } else { word });
    let error = Command::new(env::current_exe().expect("our own path")).args(words).exec();
    panic!("execve: {error}");
}

/// `getppid COUNT`
fn getppid(arguments: &[String]) {
    for _ in 0..argument::<u64>(arguments, 0) {
        syscall!(SYS_getppid);
    }
}

/// `named NAME`: gives the thread that name, and tries to open a file of that name.
fn named(arguments: &[String]) {
    let name = std::ffi::CString::new(&*arguments[0]).expect("an argument has no NUL");
    rustix::thread::set_name(&name).expect("prctl");
    let _ = std::fs::File::open(&arguments[0]);
}

/// `noise`: gets ready, then calls `close(666)` until it is killed.
fn noise(_: &[String]) {
    cue::ready();
    loop {
        syscall!(SYS_close, 666);
        thread::sleep(Duration::from_micros(200));
    }
}

/// `toil MS`: asks for ever more random bytes until one call has computed that long, and prints how
/// many that was.
fn toil(arguments: &[String]) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("not negative");
    for size in (16..30).map(|power| 1_usize << power) {
        let (mut buffer, before) = (vec![0_u8; size], used());
        syscall!(SYS_getrandom, buffer.as_mut_ptr() as u64, size as u64, 0);
        if used() - before >= Duration::from_millis(argument(arguments, 0)) {
            return println!("{size}");
        }
    }
    panic!("no call took that long");
}

/// `on-cue WORKLOAD…`: gets ready, and runs the workload when the test releases it.
fn on_cue(arguments: &[String]) {
    cue::ready();
    cue::wait();
    crate::run(arguments);
}

/// `sleep MILLISECONDS`: one `nanosleep`.
fn sleep(arguments: &[String]) {
    let milliseconds: i64 = argument(arguments, 0);
    let time = timespec { tv_sec: milliseconds / 1000, tv_nsec: milliseconds % 1000 * 1_000_000 };
    syscall!(SYS_nanosleep, &time, 0);
}
