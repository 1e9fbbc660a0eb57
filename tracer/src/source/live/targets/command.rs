//! Starts the command to trace, as the user who asked for it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::base::sys::process::Inheritance;
use crate::base::user::User;

#[derive(Clone, Debug)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Variables to set, or with no value to remove.
    pub environment: Vec<(OsString, Option<OsString>)>,
    pub user: Option<User>,
}

impl Launch {
    pub fn prepare(&self, inheritance: Inheritance) -> Result<Command> {
        let mut command = Command::new(find(&self.program)?);
        command.arg0(&self.program).args(&self.args);
        if let Some(user) = &self.user {
            user.set_environment(&mut command);
        }
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        inheritance.pass_on(&mut command, self.user.as_ref().map(|user| user.credentials.clone()));
        Ok(command)
    }
}

/// Searches `PATH` beforehand, so that the trace starts with one `execve` and not a row of misses.
fn find(program: &OsStr) -> Result<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        std::fs::metadata(program)
            .with_context(|| format!("cannot run {program:?}: check the path"))?;
        return Ok(program.into());
    }
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let search = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&search)
        .map(|directory| Path::new(".").join(directory).join(program))
        .find(is_executable)
        .with_context(|| {
            format!(
                "there is no command {program:?} in PATH (sudo has its own): give its full path"
            )
        })
}
