//! Says in plain words why this machine cannot be traced.
//!
//! A kernel is judged by what it accepts. Its release only explains a refusal, since vendors put new
//! features under old numbers.

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

use crate::base::sys::kernel_file::{self, BTF_PATH};

/// The first release with all that the programs use, and the oldest that is tested.
const OLDEST_KERNEL: (u32, u32) = (6, 1);
/// For maps, programs and links, and then for outputs, `/proc` and the targets' files.
const FIXED_DESCRIPTORS: u64 = 96;
/// For streams, the side-band and a clock, and their successors when a CPU comes online again.
const DESCRIPTORS_PER_CPU: u64 = 14;
/// The usual limit, which leaves room for the files of a large program.
const SPARE_DESCRIPTORS: u64 = 1024;

/// The kernel refused something that one which is new enough accepts.
#[derive(Debug, thiserror::Error)]
#[error("the kernel refused {what} ({reason})")]
pub struct Refused {
    pub what: String,
    pub reason: String,
}

pub fn check() -> Result<()> {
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
    ensure_descriptors()?;
    // Once there is a second thread, each growth of the table of descriptors waits for RCU.
    _ = rustix::io::fcntl_dupfd_cloexec(std::io::stdin(), FIXED_DESCRIPTORS as i32 * 2);
    Ok(())
}

/// Without enough of them a trace could start, and then lack names for no reason that it can give.
fn ensure_descriptors() -> Result<()> {
    let Some(limit) = getrlimit(Resource::Nofile).maximum else { return Ok(()) };
    let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len() as u64);
    let inherited = std::fs::read_dir("/proc/self/fd").map_or(0, |all| all.count() as u64);
    let needed = inherited + FIXED_DESCRIPTORS + DESCRIPTORS_PER_CPU * cpus;
    let wanted = needed + SPARE_DESCRIPTORS;
    if limit >= wanted {
        return Ok(());
    }
    let raised =
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum: Some(wanted) });
    ensure!(
        raised.is_ok() || limit >= needed,
        "the tracer needs {needed} open files, and may have {limit}: raise `ulimit -n` to {wanted}"
    );
    Ok(())
}

/// Adds the remedy to an error that the kernel's age may explain.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    explain_on(&rustix::system::uname().release().to_string_lossy(), error)
}

fn explain_on(release: &str, error: anyhow::Error) -> anyhow::Error {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    let (major, minor) = OLDEST_KERNEL;
    if !error.is::<Refused>() {
        error
    } else if (numbers.next(), numbers.next()) < (Some(major), Some(minor)) {
        anyhow!(
            "{error}: Linux {release} lacks what the tracer needs, which came with {major}.{minor}. \
             Use strace on this machine, or boot a newer kernel"
        )
    } else {
        anyhow!(
            "{error}: run again with --debug for the details, and report them with the release, \
             {release}"
        )
    }
}

/// Says why the kernel refused `what`. The verifier's log is in the error, and runs to thousands of
/// lines.
pub fn refusal(what: &str, error: anyhow::Error) -> anyhow::Error {
    let log = format!("{error:#}");
    log::debug!("{log}");
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
    match cause.and_then(std::io::Error::raw_os_error) {
        Some(libc::EPERM) => anyhow!(
            "the kernel does not permit eBPF here ({what}): run the tracer as the host's root, in a \
             container with --privileged, and without kernel lockdown"
        ),
        Some(libc::EINVAL) if withholds_kernel_reads(&log) => anyhow!(
            "the kernel is locked down (lockdown=confidentiality), and lets no eBPF program read \
             it: boot with lockdown=integrity, or use strace on this machine"
        ),
        Some(libc::EMFILE) => anyhow!("too many open files for {what}: raise `ulimit -n`"),
        Some(libc::ENFILE) => anyhow!("the machine has too many open files: raise fs.file-max"),
        Some(libc::ENOMEM) => {
            anyhow!("no memory for {what}: free some, or raise the limit of the tracer's cgroup")
        }
        _ => {
            let reason = cause.map_or("no reason given".to_owned(), ToString::to_string);
            Refused { what: what.to_owned(), reason }.into()
        }
    }
}

/// Lockdown makes the verifier deny that it has these helpers, also under the older names that aya
/// then falls back on. The file that tells of lockdown is on securityfs, which containers lack.
fn withholds_kernel_reads(log: &str) -> bool {
    ["unknown func", "cannot use helper"]
        .iter()
        .any(|denial| log.contains(&format!("{denial} bpf_probe_read")))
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
    use std::io::Error;

    use super::*;

    fn message(release: &str, errno: i32, log: &'static str) -> String {
        let error = anyhow::Error::from(Error::from_raw_os_error(errno)).context(log);
        explain_on(release, refusal("sys_exit", error)).to_string()
    }

    #[test]
    fn only_an_old_release_is_blamed_for_a_refusal() {
        for release in ["5.15.0-91-generic", "6.0.19", "4.19.0"] {
            let text = message(release, libc::EINVAL, "invalid func unknown#181");
            assert!(text.contains(release) && text.contains("came with 6.1"), "{text}");
            assert!(!text.contains("report"), "{text}");
        }
        for release in ["6.1.0-18-amd64", "6.12-rc1", "7.0.0", "10.0"] {
            let text = message(release, libc::EACCES, "R1 invalid mem access");
            assert!(text.contains("report") && !text.contains("newer kernel"), "{text}");
        }
    }

    #[test]
    fn a_cause_that_is_known_is_blamed_neither_on_the_release_nor_on_a_bug() {
        let cases = [
            (libc::EINVAL, "unknown func bpf_probe_read_str#45", "lockdown=integrity"),
            (
                libc::EINVAL,
                "this type cannot use helper bpf_probe_read_kernel#113",
                "lockdown=integrity",
            ),
            (libc::EMFILE, "", "ulimit -n"),
            (libc::ENOMEM, "", "cgroup"),
        ];
        for (errno, log, remedy) in cases {
            for release in ["5.14.0-427.el9", "6.12.1"] {
                let text = message(release, errno, log);
                assert!(text.contains(remedy), "{text}");
                assert!(!text.contains("report") && !text.contains(release), "{text}");
            }
        }
    }
}
