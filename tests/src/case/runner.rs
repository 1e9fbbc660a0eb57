//! Runs cases, each in a process and a directory of its own, and prints what they state.

#![expect(unsafe_code, reason = "closes the descriptors that a case would inherit")]

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use super::statement::{self, Statement};
use super::surroundings::{start_child, wait_for};

pub struct Case {
    pub name: &'static str,
    /// For the tracer, separated by spaces.
    pub flags: &'static str,
    pub run: fn(),
}

pub fn run<'a>(cases: impl Iterator<Item = &'a Case>) {
    let root = TempDir::new().expect("a temporary directory");
    let statements = statement::gather(|| {
        for case in cases {
            let status = wait_for(start_child(|| {
                isolate(&root.path().join(case.name)).expect("preparing the case's process");
                (case.run)();
            }));
            if status != 0 {
                Statement::Failure(format!("{} ended with status {status:#x}", case.name)).record();
            }
        }
    });
    io::stdout().write_all(&statements).expect("writing the statements");
}

fn isolate(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    // A case may give up root.
    fs::set_permissions(directory, Permissions::from_mode(0o777))?;
    std::env::set_current_dir(directory)?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));

    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    drop(null);
    // SAFETY: nothing in this process owns a descriptor above 2.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    Ok(())
}
