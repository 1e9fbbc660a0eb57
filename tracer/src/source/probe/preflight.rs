//! Says in plain words why this machine cannot be traced, before the kernel says it in an errno.

use anyhow::{Context, Result, ensure};

use crate::base::sys::kernel_file::{self, BTF_PATH};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

/// The first with a task iterator that takes a pid, and the oldest that is tested.
const OLDEST_KERNEL: (u32, u32) = (6, 1);

pub fn check() -> Result<()> {
    check_release(&rustix::system::uname().release().to_string_lossy())?;
    let held = rustix::thread::capabilities(None)?.effective;
    ensure!(
        held.contains(CapabilitySet::SYS_ADMIN)
            || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON),
        "tracing needs root, or CAP_BPF and CAP_PERFMON: run the tracer with sudo"
    );
    // Each stream has a descriptor on each CPU, and the rings are locked memory.
    for resource in [Resource::Nofile, Resource::Memlock] {
        let Rlimit { maximum, .. } = getrlimit(resource);
        setrlimit(resource, Rlimit { current: maximum, maximum })?;
    }
    Ok(())
}

fn check_release(release: &str) -> Result<()> {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    let (major, minor) = OLDEST_KERNEL;
    ensure!(
        (numbers.next(), numbers.next()) >= (Some(major), Some(minor)),
        "Linux {release} is too old: the tracer needs {major}.{minor} or later. Use strace on this \
         machine, or boot a newer kernel"
    );
    Ok(())
}

pub fn read_btf() -> Result<Box<dyn AsRef<[u8]>>> {
    kernel_file::btf().ok().filter(|btf| !(**btf).as_ref().is_empty()).with_context(|| {
        format!(
            "the kernel's BTF is not at {BTF_PATH}: boot a kernel built with \
             CONFIG_DEBUG_INFO_BTF=y or, in a container, mount /sys/kernel/btf"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_before_the_oldest_tested_are_refused_by_name() {
        for release in ["5.15.0-91-generic", "6.0.19", "4.19.0"] {
            let error = check_release(release).unwrap_err().to_string();
            assert!(error.contains(release) && error.contains("6.1 or later"), "{error}");
        }
        for release in ["6.1.0-18-amd64", "6.12-rc1", "7.0.0", "10.0"] {
            check_release(release).unwrap();
        }
    }
}
