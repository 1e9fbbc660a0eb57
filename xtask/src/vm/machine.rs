//! The machines that QEMU emulates.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::{apt::Archive, cache, needs};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    /// As the host is, so that the guest can run the host's programs.
    X86_64,
    Arm64,
}

impl Machine {
    pub fn check_host(self, architecture: &str) -> Result<()> {
        ensure!(
            self != Self::X86_64 || architecture == "x86_64",
            "an x86-64 guest runs the host's programs, and this host is {architecture}: use an \
             x86-64 host, or another --kernel"
        );
        Ok(())
    }

    pub fn archive(self) -> Archive {
        match self {
            Self::X86_64 => Archive::Native,
            Self::Arm64 => Archive::Foreign("arm64"),
        }
    }

    pub fn kernel_arguments(self) -> &'static str {
        match self {
            Self::X86_64 => "console=ttyS0 tsc=reliable",
            Self::Arm64 => "console=ttyAMA0",
        }
    }

    pub fn busybox(self, sh: &Shell) -> Result<PathBuf> {
        let (package, archive) = ("busybox-static", self.archive());
        let root = cache::entry(&archive.qualified(package), |directory| {
            archive.unpack(sh, &[package.into()], directory)
        })?;
        let paths = ["bin/busybox", "usr/bin/busybox"].map(|path| root.join(path));
        paths.into_iter().find(|path| path.exists()).context("busybox-static has no busybox")
    }

    /// The words that start QEMU as this machine.
    pub fn qemu(self, sh: &Shell) -> Result<Vec<String>> {
        let (program, package, model) = match self {
            Self::X86_64 => ("qemu-system-x86_64", "qemu-system-x86", &["-cpu", "Nehalem"][..]),
            // Only `max` has pointer authentication, whose standard cipher is slow to emulate.
            // The clock counts instructions, so that a busy host does not slow the guest's programs
            // by its ticks, or stretch their times.
            Self::Arm64 => (
                "qemu-system-aarch64",
                "qemu-system-arm",
                &[
                    "-machine",
                    "virt",
                    "-icount",
                    "shift=2",
                    "-cpu",
                    "max,pauth-impdef=on,sve=off,sme=off,lpa2=off",
                ][..],
            ),
        };
        let mut words = emulator(sh, program, package)?;
        words.extend(model.iter().map(|&word| word.into()));
        Ok(words)
    }
}

/// If the host has no QEMU it is unpacked, not installed: installing it removes a `qemu-utils` of
/// any other version.
fn emulator(sh: &Shell, program: &str, package: &str) -> Result<Vec<String>> {
    if needs::on_path(sh, program) {
        return Ok(vec![program.into()]);
    }
    let root = cache::entry(package, |directory| {
        let packages = Archive::Native.with_missing_dependencies(sh, &[package])?;
        Archive::Native.unpack(sh, &packages, directory)
    })?;
    let root = root.display();
    let libraries = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    Ok(vec![
        "env".into(),
        format!("LD_LIBRARY_PATH={root}/usr/{libraries}:{root}/{libraries}"),
        format!("QEMU_MODULE_DIR={root}/usr/{libraries}/qemu"),
        format!("{root}/usr/bin/{program}"),
        "-L".into(),
        format!("{root}/usr/share/qemu"),
        "-L".into(),
        format!("{root}/usr/share/seabios"),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_guest_that_runs_the_hosts_programs_needs_a_host_of_its_kind() {
        assert!(Machine::X86_64.check_host("aarch64").is_err());
        assert!(Machine::X86_64.check_host("x86_64").is_ok());
        assert!(Machine::Arm64.check_host("x86_64").is_ok());
    }
}
