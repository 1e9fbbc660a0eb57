//! Takes the terminal for a full screen, and gives it back however the tracer ends.

#![expect(unsafe_code, reason = "a signal handler")]

use std::fs::File;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

/// The alternate screen, without a cursor.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l";
const LEAVE: &[u8] = b"\x1b[m\x1b[?25h\x1b[?1049l";

static ORIGINAL: OnceLock<(File, Termios)> = OnceLock::new();
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// From here on a read gives the keys that were pressed, and does not wait for one. Ctrl-C still
/// signals the foreground group. Ctrl-Z and Ctrl-S, which would stall the trace, do nothing.
pub fn take(mut terminal: &File) -> io::Result<()> {
    use Signal::*;

    let mut modes = tcgetattr(terminal)?;
    if ORIGINAL.set((terminal.try_clone()?, modes.clone())).is_err() {
        return Err(io::Error::other("it has been taken before"));
    }
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        report_panic(panic);
    }));
    let flags = SaFlags::SA_RESETHAND | SaFlags::SA_NODEFER;
    let action = SigAction::new(SigHandler::Handler(give_back_and_die), flags, SigSet::empty());
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGBUS, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM] {
        // SAFETY: the handler makes only calls that are safe in one. The old action is put back
        // only if it has no handler.
        unsafe {
            let before = sigaction(signal, &action)?;
            if matches!(before.handler(), SigHandler::SigIgn) {
                sigaction(signal, &before)?;
            }
        }
    }
    modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::IEXTEN;
    modes.input_modes -= InputModes::IXON;
    for code in [SpecialCodeIndex::VMIN, SpecialCodeIndex::VTIME, SpecialCodeIndex::VSUSP] {
        modes.special_codes[code] = 0;
    }
    IS_TAKEN.store(true, Ordering::SeqCst);
    tcsetattr(terminal, OptionalActions::Now, &modes)?;
    terminal.write_all(ENTER)
}

pub fn is_taken() -> bool {
    IS_TAKEN.load(Ordering::SeqCst)
}

/// Safe in a signal handler, and at any time.
pub fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst)
        && let Some((terminal, modes)) = ORIGINAL.get()
    {
        // These fail on a terminal that has hung up, where nothing is left to restore.
        let _ = tcsetattr(terminal, OptionalActions::Now, modes);
        let _ = rustix::io::write(terminal, LEAVE);
    }
}

extern "C" fn give_back_and_die(signal: i32) {
    give_back();
    // SAFETY: `raise` is safe in a handler, and the signal's action is the default again.
    unsafe { libc::raise(signal) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_any_thread_gives_the_terminal_back() {
        let terminal = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
        let echoes = || tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ECHO);
        take(&terminal).unwrap();
        assert!(!echoes());
        std::thread::spawn(|| panic!("on purpose")).join().unwrap_err();
        assert!(echoes() && !is_taken());
    }
}
