//! Runs commands as root, through sudo unless xtask is root already.

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// `env` as root, with the caller's `PATH`. Add `NAME=VALUE` settings, then a program.
pub fn env(sh: &Shell) -> Result<Cmd<'_>> {
    let env = if is_root() { cmd!(sh, "env") } else { cmd!(sh, "sudo env") };
    // `cargo run` sets a library path, in which every traced program would be seen searching.
    Ok(env.env_remove("LD_LIBRARY_PATH").arg(format!("PATH={}", sh.var("PATH")?)).quiet())
}

/// As [`env`], but like a login of root's: a tracer below it does not run its command as the user
/// who invoked sudo.
pub fn login_env(sh: &Shell) -> Result<Cmd<'_>> {
    Ok(env(sh)?.args(["env", "-uSUDO_UID", "-uSUDO_GID", "-uSUDO_USER", "-uSUDO_COMMAND"]))
}
