//! A recording, and the runs that write and read it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, Run, tracer};

/// A place for a recording, within every user's reach.
pub struct Tape {
    pub path: PathBuf,
    pub folder: TempDir,
}

impl Tape {
    #[expect(clippy::new_without_default, reason = "it makes a directory")]
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        Self { path: folder.path().join("run.data"), folder }
    }

    pub fn record(&self, flags: &str) -> Run {
        tracer(flags).arg("--record").arg(&self.path)
    }

    pub fn replay(&self, flags: &str) -> Run {
        tracer(flags).arg("--replay").arg(&self.path)
    }

    pub fn perf_script(&self, flags: &str) -> String {
        let mut perf = Command::new("perf");
        Process::output(perf.arg("script").args(flags.split_whitespace()).arg("-i").arg(&self.path))
    }
}
