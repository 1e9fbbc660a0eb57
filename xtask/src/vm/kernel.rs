//! The guest's kernels: Debian 12's packages, cut down to the image and a few modules.

use std::path::PathBuf;

use anyhow::{Context, Result};
use walkdir::WalkDir;
use xshell::{Shell, cmd};

use super::machine::Machine::{self, Arm64, X86_64};
use crate::cache;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: &'static str,
    pub machine: Machine,
    /// Its packages are named `linux-image-{series}{a number}{flavour}`. The cloud flavours, which
    /// are smaller, lack 9p.
    series: &'static str,
    flavour: &'static str,
}

/// The first is the default: the oldest kernel supported has the strictest verifier.
pub const KERNELS: &[Kernel] = &[
    Kernel { name: "6.1", machine: X86_64, series: "6.1.0-", flavour: "-amd64" },
    Kernel { name: "6.12", machine: X86_64, series: "6.12.", flavour: "+deb12-amd64" },
    Kernel { name: "6.12-rt", machine: X86_64, series: "6.12.", flavour: "+deb12-rt-amd64" },
    Kernel { name: "6.12-arm64", machine: Arm64, series: "6.12.", flavour: "+deb12-arm64" },
    Kernel { name: "6.12-arm64-16k", machine: Arm64, series: "6.12.", flavour: "+deb12-arm64-16k" },
];

/// The guest loads those that are not built in, and can load no other.
const MODULES: &[&str] = &[
    "virtio",
    "virtio_ring",
    "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev",
    "virtio_pci",
    "virtio_console",
    "netfs",
    "fscache",
    "9pnet",
    "9pnet_virtio",
    "9p",
    "overlay",
    "inet_diag",
    "tcp_diag",
    "udp_diag",
    "unix_diag",
    "brd",
    "loop",
    "fuse",
    "crc16",
    "crc32c_generic",
    "mbcache",
    "jbd2",
    "ext4",
];

impl Kernel {
    /// A directory with `vmlinuz` and `modules`.
    pub fn get(self, sh: &Shell) -> Result<PathBuf> {
        let package = self.newest_package(sh)?;
        cache::entry(&cache::name(&package, MODULES), |directory| {
            let unpacked = sh.create_temp_dir()?;
            let busybox = X86_64.busybox(sh)?;
            self.machine.archive().unpack(sh, std::slice::from_ref(&package), unpacked.path())?;
            sh.create_dir(directory.join("modules"))?;
            for file in WalkDir::new(unpacked.path()) {
                let file = file?;
                let (path, name) = (file.path(), file.file_name().to_string_lossy());
                if name.starts_with("vmlinuz-") {
                    sh.copy_file(path, directory.join("vmlinuz"))?;
                } else if let Some((module, compression)) = name.split_once(".ko")
                    && MODULES.contains(&module)
                {
                    let read = if compression.is_empty() { "cat" } else { "xzcat" };
                    let bytes = cmd!(sh, "{busybox} {read} {path}").output()?.stdout;
                    sh.write_file(directory.join(format!("modules/{module}.ko")), bytes)?;
                }
            }
            Ok(())
        })
    }

    fn newest_package(self, sh: &Shell) -> Result<String> {
        let prefix = format!("linux-image-{}", self.series);
        let number =
            |name: &String| name.strip_prefix(&prefix)?.strip_suffix(self.flavour)?.parse().ok();
        let newest = self
            .machine
            .archive()
            .names(sh, &prefix)?
            .into_iter()
            .filter_map(|name| Some((number(&name)?, name)))
            .max_by_key(|(number, _): &(u32, _)| *number);
        let (_, name) = newest.with_context(|| {
            format!("apt has no {prefix}*{}: it needs Debian 12's package lists", self.flavour)
        })?;
        Ok(name)
    }
}
