//! Files, children and namespaces for a case. Descriptors are raw, and stay open.

#![expect(unsafe_code, reason = "forks and unshares")]

use std::fs::{self, File};
use std::os::fd::IntoRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::{env, io, ptr};

use super::Statement;

/// The exit status of a child whose code panicked.
const PANICKED: i32 = 101;

/// Creates a file in the current directory, and opens it for reading and writing at its start.
pub fn file(name: &str, contents: &[u8]) -> i32 {
    fs::write(name, contents).expect("creating a file");
    File::options().read(true).write(true).open(name).expect("opening a file").into_raw_fd()
}

/// The full path of a name in the current directory.
pub fn absolute(name: &str) -> String {
    env::current_dir().expect("the current directory").join(name).display().to_string()
}

/// The end to read from, and the end to write to.
pub fn new_pipe() -> (i32, i32) {
    let (reader, writer) = rustix::pipe::pipe().expect("pipe");
    (reader.into_raw_fd(), writer.into_raw_fd())
}

/// Runs `child` in a new process, which then exits with 0. Gives its pid.
pub fn start_child(child: impl FnOnce()) -> i32 {
    // SAFETY: workloads fork only while no other thread of theirs holds a lock.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork: {}", io::Error::last_os_error());
    if pid == 0 {
        let panicked = panic::catch_unwind(AssertUnwindSafe(child)).is_err();
        // SAFETY: the parent's destructors must not run here too.
        unsafe { libc::_exit(if panicked { PANICKED } else { 0 }) }
    }
    pid
}

/// Reaps a child, and gives its status as `wait` reports it.
pub fn wait_for(pid: i32) -> i32 {
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    while unsafe { libc::waitpid(pid, &mut status, libc::__WALL) } != pid {
        let error = io::Error::last_os_error();
        assert_eq!(error.kind(), io::ErrorKind::Interrupted, "waitpid: {error}");
    }
    status
}

/// Runs `child` in a new process to its end, and gives its status. A panic there fails the case.
#[track_caller]
pub fn in_child(child: impl FnOnce()) -> i32 {
    let status = wait_for(start_child(child));
    if status == PANICKED << 8 {
        Statement::Failure(format!("{}: the child panicked", panic::Location::caller())).record();
    }
    status
}

/// The user and the group of [`become_nobody`].
pub const NOBODY: u32 = 65534;

/// Gives up root and every capability for good.
pub fn become_nobody() {
    // SAFETY: the calls take no pointer.
    let results = unsafe {
        [libc::setresgid(NOBODY, NOBODY, NOBODY), libc::setresuid(NOBODY, NOBODY, NOBODY)]
    };
    assert_eq!(results, [0, 0], "giving up root: {}", io::Error::last_os_error());
}

/// Moves the process into new namespaces, such as `CLONE_NEWNS | CLONE_NEWUTS`. After
/// `CLONE_NEWNS`, no mount or unmount reaches the rest of the machine.
pub fn new_namespaces(namespaces: i32) {
    // SAFETY: the call takes no pointer.
    let result = unsafe { libc::unshare(namespaces) };
    assert_eq!(result, 0, "unshare: {}", io::Error::last_os_error());
    if namespaces & libc::CLONE_NEWNS != 0 {
        let (none, flags) = (ptr::null(), libc::MS_REC | libc::MS_PRIVATE);
        // SAFETY: the path is a C string, and the other pointers may be null.
        let result = unsafe { libc::mount(none, c"/".as_ptr(), none, flags, ptr::null()) };
        assert_eq!(result, 0, "making mounts private: {}", io::Error::last_os_error());
    }
}
