//! A command starts as it would have in the tracer's place.
//!
//! Three kinds of state need care: what the tracer changes about itself, what Rust's runtime changes
//! before `main`, and what an `exec` passes on while a `fork` does not. All else is inherited anyway.

#![expect(unsafe_code, reason = "code that runs before main, and after fork")]

use std::fs::File;
use std::io::{self, IsTerminal};
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::FileType;
use rustix::io::FdFlags;
use rustix::thread::CapabilitySet;

use super::process::{Credentials, change_mask, is_ignored, set_ignored};
use crate::base::privilege;

const SIGNALS: std::ops::RangeInclusive<i32> = 1..=64;
const RESOURCES: usize = 16;
const TIMERS: [i32; 3] = [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF];

/// The process as its parent left it.
#[derive(Clone, Copy)]
pub struct Inheritance {
    /// Bit `n - 1` is for signal `n`.
    ignored_signals: u64,
    blocked_signals: u64,
    limits: [[u64; 2]; RESOURCES],
    /// Of standard input, output and error. The runtime opens `/dev/null` in place of each.
    is_closed: [bool; 3],
    parent_death_signal: i32,
    is_subreaper: bool,
}

static AT_START: OnceLock<Inheritance> = OnceLock::new();

// SAFETY: the C library calls this before `main`, and it only asks the kernel about the process.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_RUNTIME: extern "C" fn() = {
    extern "C" fn save() {
        Inheritance::at_start();
    }
    save
};

impl Inheritance {
    pub fn at_start() -> Self {
        *AT_START.get_or_init(|| Self {
            ignored_signals: SIGNALS.filter(|&it| is_ignored(it)).map(|it| 1 << (it - 1)).sum(),
            blocked_signals: change_mask(libc::SIG_BLOCK, 0),
            limits: std::array::from_fn(limit),
            // SAFETY: the call takes any number, and changes nothing.
            is_closed: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0),
            parent_death_signal: setting(libc::PR_GET_PDEATHSIG),
            is_subreaper: setting(libc::PR_GET_CHILD_SUBREAPER) != 0,
        })
    }

    /// Has the command start as if the tracer's parent had run it, or else that user.
    pub fn pass_on(self, command: &mut Command, credentials: Option<Credentials>) {
        let restore = move || {
            for signal in SIGNALS {
                set_ignored(signal, self.ignored_signals >> (signal - 1) & 1 != 0);
            }
            for (resource, saved) in self.limits.into_iter().enumerate() {
                if limit(resource) != saved {
                    set_limit(resource, saved)?;
                }
            }
            privilege::keep_only(CapabilitySet::empty())?;
            if let Some(Credentials { uid, gid, groups }) = &credentials {
                nix::unistd::setgroups(groups)?;
                nix::unistd::setgid(*gid)?;
                nix::unistd::setuid(*uid)?;
            }
            change_mask(libc::SIG_SETMASK, self.blocked_signals);
            Ok(())
        };
        // SAFETY: the closure makes only calls that are safe after a fork, and allocates nothing.
        unsafe { command.pre_exec(restore) };
    }

    /// Adds what only the traced command gets, since it stands in the tracer's place. The tracer's
    /// timers stop here, and run on in the command. It comes after [`Self::pass_on`], because a change
    /// of user clears the signal for the parent's death.
    pub fn hand_over(self, command: &mut Command) {
        // SAFETY: zeros are a timer that is off.
        let timers = TIMERS.map(|timer| (timer, swap_timer(timer, unsafe { zeroed() })));
        let restore = move || {
            for (timer, value) in timers {
                swap_timer(timer, value);
            }
            // SAFETY: these take only numbers, and no code runs that would use the descriptors.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, self.parent_death_signal as libc::c_ulong);
                libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(self.is_subreaper));
                for fd in (0..3).filter(|&fd| self.is_closed[fd]) {
                    libc::close(fd as RawFd);
                }
            }
            Ok(())
        };
        // SAFETY: the closure makes only calls that are safe after a fork, and allocates nothing.
        unsafe { command.pre_exec(restore) };
    }
}

/// The tracer's copies of the descriptors that it inherited, but for standard error. While it has
/// them, a command that closes a pipe or a locked file closes nothing.
pub struct InheritedDescriptors(Vec<RawFd>);

impl InheritedDescriptors {
    /// Must come before the tracer opens anything.
    pub fn list() -> Self {
        let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_needless = |&number: &RawFd| {
            // SAFETY: it is open, as just listed, and there is no other thread to close it.
            let fd = unsafe { BorrowedFd::borrow_raw(number) };
            let is_inherited = rustix::io::fcntl_getfd(fd) == Ok(FdFlags::empty());
            // A path such as /dev/fd/3/name may lead through a directory.
            let is_directory =
                rustix::fs::fstat(fd).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir());
            is_inherited && number != libc::STDERR_FILENO && !is_directory && !fd.is_terminal()
        };
        Self(numbers.filter(is_needless).collect())
    }

    /// Puts `/dev/null` in their place, once the command has them.
    pub fn release(self) {
        let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
        for number in self.0 {
            // SAFETY: the number stays open, and nothing owns it but the standard streams.
            unsafe { libc::dup2(null.as_raw_fd(), number) };
        }
    }
}

fn limit(resource: usize) -> [u64; 2] {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes one limit.
    unsafe { libc::getrlimit(resource as _, &raw mut limit) };
    [limit.rlim_cur, limit.rlim_max]
}

fn set_limit(resource: usize, [rlim_cur, rlim_max]: [u64; 2]) -> io::Result<()> {
    // SAFETY: the call reads one limit.
    match unsafe { libc::setrlimit(resource as _, &libc::rlimit { rlim_cur, rlim_max }) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn setting(option: i32) -> i32 {
    let mut value = 0i32;
    // SAFETY: both options that this is given write one integer.
    unsafe { libc::prctl(option, &raw mut value) };
    value
}

fn swap_timer(timer: i32, new: libc::itimerval) -> libc::itimerval {
    let mut old = new;
    // SAFETY: the call reads one value and writes one.
    unsafe { libc::syscall(libc::SYS_setitimer, timer, &raw const new, &raw mut old) };
    old
}
