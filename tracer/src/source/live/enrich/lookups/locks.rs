//! Finds who holds a lock on a file, in the kernel's table of locks.

use linux_raw_sys::general::{F_OFD_SETLK, F_OFD_SETLKW, F_SETLK, F_SETLKW};

use crate::base::ids::Pid;
use crate::base::procfs;
use crate::source::live::snapshot::numbered;
use crate::syscall;
use crate::syscall::capture::{Descriptor, Invocation};

/// `F_SETLK64` and `F_SETLKW64`, which only 32-bit programs have.
const WIDE_COMMANDS: [u32; 2] = [13, 14];

/// A file has two kinds of lock, and one of either never stands in the way of the other.
#[derive(Clone, Copy)]
pub enum Kind {
    Flock,
    /// Of `fcntl`, for a process or for an open file description.
    Record,
}

impl Kind {
    /// None if the call asks for no lock, as with most commands of `fcntl`.
    pub fn wanted_by(call: &Invocation<'_>) -> Option<Self> {
        match (syscall::lookup(call.abi, call.number)?.name, call.args[1] as u32) {
            ("flock", _) => Some(Self::Flock),
            ("fcntl" | "fcntl64", F_SETLK | F_SETLKW | F_OFD_SETLK | F_OFD_SETLKW) => {
                Some(Self::Record)
            }
            ("fcntl64", command) if WIDE_COMMANDS.contains(&command) => Some(Self::Record),
            _ => None,
        }
    }

    /// Whether a line of the kernel's is about a lock of this kind. Leases are listed too.
    fn is_in(self, line: &str) -> bool {
        match self {
            Self::Flock => line.contains(" FLOCK "),
            Self::Record => line.contains(" POSIX ") || line.contains(" OFDLCK "),
        }
    }
}

pub fn holder(waiter: Pid, kind: Kind, file: &Descriptor<'_>) -> Option<Pid> {
    let table = std::fs::read_to_string("/proc/locks").ok()?;
    let (major, minor) = file.file_system_device();
    let file = format!("{major:02x}:{minor:02x}:{}", file.inode());
    let taker = taker_in(&table, waiter, kind, &file)?;
    if procfs::read(taker, "stat").is_empty() {
        heir(taker, waiter, kind, &file)
    } else {
        Some(taker)
    }
}

/// The lock of `flock` stays with its descriptor, and the table goes on naming a taker that has ended,
/// as after `flock 9` in a script. Of those who have the descriptor, this has the lowest id.
fn heir(taker: Pid, waiter: Pid, kind: Kind, file: &str) -> Option<Pid> {
    let lock = format!(" {taker} {file} ");
    numbered("/proc").map(Pid).filter(|&pid| pid != waiter).find(|&pid| {
        numbered(format!("/proc/{pid}/fdinfo")).any(|descriptor| {
            let info = procfs::read(pid, &format!("fdinfo/{descriptor}"));
            let is_it =
                |line: &str| line.starts_with("lock:") && kind.is_in(line) && line.contains(&lock);
            String::from_utf8_lossy(&info).lines().any(is_it)
        })
    })
}

/// A lock's line is followed by those of its waiters, under the same number. One that only polls is
/// not listed, and then the file's holder is named only if there is just one.
fn taker_in(table: &str, waiter: Pid, kind: Kind, file: &str) -> Option<Pid> {
    let (mut holders, mut current) = (Vec::new(), None);
    for line in table.lines().filter(|line| kind.is_in(line)) {
        let words: Vec<_> = line.split_whitespace().collect();
        let Some(at) = words.iter().position(|word| *word == file) else { continue };
        // The lock of an open file description has no process.
        let pid =
            words[..at].last().and_then(|pid| pid.parse().ok()).filter(|&pid| pid != 0).map(Pid);
        if !words.contains(&"->") {
            current = pid;
            if pid != Some(waiter) && !holders.contains(&pid) {
                holders.push(pid);
            }
        } else if pid == Some(waiter) {
            return current;
        }
    }
    if let [only] = holders[..] { only } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscall::capture::{Abi, Memory, Outcome};

    const TABLE: &str = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 9\n\
                         2: POSIX  ADVISORY  WRITE 11 fe:00:77 10 19\n\
                         2: -> POSIX  ADVISORY  WRITE 12 fe:00:77 10 19\n\
                         3: FLOCK  ADVISORY  WRITE 13 fe:00:78 0 EOF\n\
                         4: OFDLCK ADVISORY  WRITE -1 fe:00:79 0 EOF\n\
                         5: OFDLCK ADVISORY  WRITE -1 fe:00:80 0 9\n\
                         6: POSIX  ADVISORY  WRITE 14 fe:00:80 10 19\n\
                         7: FLOCK  ADVISORY  WRITE 15 fe:00:81 0 EOF\n\
                         8: POSIX  ADVISORY  WRITE 16 fe:00:81 0 EOF\n\
                         9: LEASE  ACTIVE    READ 17 fe:00:81 0 EOF\n";

    #[test]
    fn a_waiter_is_told_the_holder_of_the_range_that_it_waits_for() {
        assert_eq!(taker_in(TABLE, Pid(12), Kind::Record, "fe:00:77"), Some(Pid(11)));
    }

    #[test]
    fn a_poller_is_told_a_holder_only_if_there_is_no_doubt() {
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Flock, "fe:00:78"), Some(Pid(13)));
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Record, "fe:00:77"), None);
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Record, "fe:00:79"), None);
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Record, "fe:00:80"), None);
    }

    #[test]
    fn a_lock_of_another_kind_is_neither_blamed_nor_a_doubt() {
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Record, "fe:00:78"), None);
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Flock, "fe:00:81"), Some(Pid(15)));
        assert_eq!(taker_in(TABLE, Pid(20), Kind::Record, "fe:00:81"), Some(Pid(16)));
    }

    #[test]
    fn only_the_commands_of_fcntl_that_set_a_lock_have_a_holder() {
        let wants_lock = |command: i32| {
            let (abi, number, args) = (
                Abi::X86_64,
                syscalls::x86_64::Sysno::fcntl as u32,
                [3, command as u64, 0, 0, 0, 0],
            );
            let (outcome, memory) = (Outcome::Pending, Memory::new(&[]));
            Kind::wanted_by(&Invocation { abi, number, args, outcome, memory }).is_some()
        };
        assert_eq!([libc::F_SETLK, libc::F_OFD_SETLKW].map(wants_lock), [true; 2]);
        assert_eq!([libc::F_GETLK, libc::F_SETLEASE].map(wants_lock), [false; 2]);
    }
}
