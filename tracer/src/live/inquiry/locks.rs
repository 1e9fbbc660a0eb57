//! Finds who holds a lock on a file, in the kernel's table of locks.

use crate::capture::Descriptor;
use crate::ids::Pid;
use crate::live::snapshot::numbered;
use crate::procfs;

pub fn holder(waiter: Pid, file: &Descriptor<'_>) -> Option<Pid> {
    let table = std::fs::read_to_string("/proc/locks").ok()?;
    let (major, minor) = file.file_system_device();
    let file = format!("{major:02x}:{minor:02x}:{}", file.inode());
    let taker = taker_in(&table, waiter, &file)?;
    if procfs::read(taker, "stat").is_empty() { heir(taker, waiter, &file) } else { Some(taker) }
}

/// The lock of `flock` stays with its descriptor, and the table goes on naming a taker that has ended,
/// as after `flock 9` in a script. Of those who have the descriptor, this is the oldest.
fn heir(taker: Pid, waiter: Pid, file: &str) -> Option<Pid> {
    let lock = format!(" {taker} {file} ");
    numbered("/proc").map(Pid).filter(|&pid| pid != waiter).find(|&pid| {
        numbered(format!("/proc/{pid}/fdinfo")).any(|descriptor| {
            let info = procfs::read(pid, &format!("fdinfo/{descriptor}"));
            let is_it = |line: &str| line.starts_with("lock:") && line.contains(&lock);
            String::from_utf8_lossy(&info).lines().any(is_it)
        })
    })
}

/// A lock's line is followed by those of its waiters, under the same number. One that only polls is
/// not listed, and then the file's holder is named only if there is just one.
fn taker_in(table: &str, waiter: Pid, file: &str) -> Option<Pid> {
    let (mut holders, mut current) = (Vec::new(), None);
    for line in table.lines() {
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

    const TABLE: &str = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 9\n\
                         2: POSIX  ADVISORY  WRITE 11 fe:00:77 10 19\n\
                         2: -> POSIX  ADVISORY  WRITE 12 fe:00:77 10 19\n\
                         3: FLOCK  ADVISORY  WRITE 13 fe:00:78 0 EOF\n\
                         4: OFDLCK ADVISORY  WRITE -1 fe:00:79 0 EOF\n\
                         5: OFDLCK ADVISORY  WRITE -1 fe:00:80 0 9\n\
                         6: POSIX  ADVISORY  WRITE 14 fe:00:80 10 19\n";

    #[test]
    fn a_waiter_is_told_the_holder_of_the_range_that_it_waits_for() {
        assert_eq!(taker_in(TABLE, Pid(12), "fe:00:77"), Some(Pid(11)));
    }

    #[test]
    fn a_poller_is_told_a_holder_only_if_there_is_no_doubt() {
        assert_eq!(taker_in(TABLE, Pid(20), "fe:00:78"), Some(Pid(13)));
        assert_eq!(taker_in(TABLE, Pid(20), "fe:00:77"), None);
        assert_eq!(taker_in(TABLE, Pid(20), "fe:00:79"), None);
        assert_eq!(taker_in(TABLE, Pid(20), "fe:00:80"), None);
    }
}
