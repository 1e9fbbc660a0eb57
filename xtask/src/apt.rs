//! Packages of Debian and Ubuntu: installed on the machine, or only unpacked in a directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::sudo;

/// Whether this system is the distribution `id` of os-release(5), or derives from it.
pub fn is_like(sh: &Shell, id: &str) -> bool {
    let release = sh.read_file("/etc/os-release").unwrap_or_default();
    release
        .lines()
        .filter_map(|line| line.strip_prefix("ID=").or_else(|| line.strip_prefix("ID_LIKE=")))
        .any(|ids| ids.trim_matches('"').split(' ').any(|candidate| candidate == id))
}

pub fn update(sh: &Shell) -> Result<()> {
    eprintln!("xtask: updating apt's package lists");
    Ok(sudo::env(sh)?.args(["apt-get", "update", "-qq"]).run()?)
}

/// Installs `packages`, and fails rather than remove any other.
pub fn install(sh: &Shell, packages: &[String]) -> Result<()> {
    eprintln!("xtask: installing with apt: {}", packages.join(" "));
    update(sh)?;
    sudo::env(sh)?
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qqy"])
        .args(["--no-install-recommends", "--no-remove"])
        .args(packages)
        .run()
        .context("apt could not install them")
}

/// Undoes what installing a server does: stops it, and keeps it from starting at boot.
pub fn disable_service(sh: &Shell, service: &str) -> Result<()> {
    eprintln!("xtask: disabling the {service} service that its package enabled");
    sudo::env(sh)?.args(["invoke-rc.d", service, "stop"]).run()?;
    Ok(sudo::env(sh)?.args(["update-rc.d", service, "disable"]).run()?)
}

/// The packages whose names start with `prefix`.
pub fn names(sh: &Shell, prefix: &str) -> Result<Vec<String>> {
    Ok(cmd!(sh, "apt-cache pkgnames {prefix}").read()?.lines().map(String::from).collect())
}

/// `package`, and those of its dependencies that are not installed.
pub fn with_missing_dependencies(sh: &Shell, package: &str) -> Result<Vec<String>> {
    let plan = cmd!(sh, "apt-get install --simulate --no-install-recommends {package}").read()?;
    let installs = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    Ok(installs.map(String::from).collect())
}

/// Puts the files of `packages` under `directory`. Needs no privilege and runs no script.
pub fn unpack(sh: &Shell, packages: &[String], directory: &Path) -> Result<()> {
    ensure!(is_like(sh, "debian"), "{} can only be had from apt", packages.join(" "));
    let downloads = sh.create_temp_dir()?;
    let _inside = sh.push_dir(downloads.path());
    cmd!(sh, "apt-get download -qq -oAPT::Sandbox::User=root {packages...}").quiet().run()?;
    for archive in sh.read_dir(".")? {
        cmd!(sh, "dpkg-deb --extract {archive} {directory}").quiet().run()?;
    }
    Ok(())
}
