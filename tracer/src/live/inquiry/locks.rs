//! Finds who holds a lock on a file, in the kernel's table of locks.

use crate::capture::Descriptor;
use crate::ids::Pid;

pub fn holder(waiter: Pid, file: &Descriptor<'_>) -> Option<Pid> {
    let table = std::fs::read_to_string("/proc/locks").ok()?;
    holder_in(&table, waiter, file.file_system_device(), file.inode())
}

/// A lock's line is followed by those of its waiters, under the same number. One that only polls is
/// not listed, and then the file's holder is named only if there is just one.
fn holder_in(table: &str, waiter: Pid, (major, minor): (u32, u32), inode: u64) -> Option<Pid> {
    let file = format!("{major:02x}:{minor:02x}:{inode}");
    let (mut holders, mut current) = (Vec::new(), None);
    for line in table.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let Some(at) = words.iter().position(|word| *word == file) else { continue };
        // The lock of an open file description has no process.
        let pid =
            words[..at].last().and_then(|pid| pid.parse().ok()).filter(|&pid| pid != 0).map(Pid);
        if !words.contains(&"->") {
            current = pid;
            holders.extend(pid.filter(|pid| *pid != waiter && !holders.contains(pid)));
        } else if pid == Some(waiter) {
            return current;
        }
    }
    (holders.len() == 1).then(|| holders[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 9\n\
                         2: POSIX  ADVISORY  WRITE 11 fe:00:77 10 19\n\
                         2: -> POSIX  ADVISORY  WRITE 12 fe:00:77 10 19\n\
                         3: FLOCK  ADVISORY  WRITE 13 fe:00:78 0 EOF\n\
                         4: OFDLCK ADVISORY  WRITE -1 fe:00:79 0 EOF\n";

    #[test]
    fn a_waiter_is_told_the_holder_of_the_range_that_it_waits_for() {
        assert_eq!(holder_in(TABLE, Pid(12), (0xfe, 0), 77), Some(Pid(11)));
    }

    #[test]
    fn a_poller_is_told_a_holder_only_if_there_is_no_doubt() {
        assert_eq!(holder_in(TABLE, Pid(20), (0xfe, 0), 78), Some(Pid(13)));
        assert_eq!(holder_in(TABLE, Pid(20), (0xfe, 0), 77), None);
        assert_eq!(holder_in(TABLE, Pid(20), (0xfe, 0), 79), None);
    }
}
