//! What must happen between `fork` and `exec`, and how the tracer dies of a signal.

#![expect(unsafe_code, reason = "code that runs after fork, and signal dispositions")]

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::SigSet;
use nix::unistd::{Gid, Uid};
use rustix::process::{Resource, Rlimit};

#[derive(Clone, Debug)]
pub struct Credentials {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

/// What the tracer changes about itself, and a child must not inherit.
#[derive(Clone, Copy)]
pub struct Inheritance {
    blocked_signals: SigSet,
    open_files: Rlimit,
    locked_memory: Rlimit,
}

impl Inheritance {
    pub fn save() -> nix::Result<Self> {
        Ok(Self {
            blocked_signals: SigSet::thread_get_mask()?,
            open_files: rustix::process::getrlimit(Resource::Nofile),
            locked_memory: rustix::process::getrlimit(Resource::Memlock),
        })
    }

    /// Has the command start as if the tracer's parent had run it, or else that user.
    pub fn pass_on(self, command: &mut Command, credentials: Option<Credentials>) {
        let prepare = move || {
            self.blocked_signals.thread_set_mask()?;
            rustix::process::setrlimit(Resource::Nofile, self.open_files)?;
            rustix::process::setrlimit(Resource::Memlock, self.locked_memory)?;
            crate::base::privilege::keep_only(rustix::thread::CapabilitySet::empty())?;
            if let Some(Credentials { uid, gid, groups }) = &credentials {
                nix::unistd::setgroups(groups)?;
                nix::unistd::setgid(*gid)?;
                nix::unistd::setuid(*uid)?;
            }
            Ok(())
        };
        // SAFETY: the closure makes only calls that are safe after a fork, and allocates nothing.
        unsafe { command.pre_exec(prepare) };
    }
}

pub fn is_ignored(signal: i32) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the call writes one action or, if it fails, leaves the zeros, which are a valid one.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Ends the tracer with a signal, without a core dump. Returns if that signal is not fatal.
pub fn die_of(signal: i32) {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let _ = SigSet::empty().thread_set_mask();
    // SAFETY: the action is the default one, so the signal runs no code of ours.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
