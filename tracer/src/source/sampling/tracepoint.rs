//! Finds a tracepoint's number in tracefs.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::pmu::listing;
use super::{Misspelt, suggestion};

const MOUNTED: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

pub fn id(system: &str, name: &str) -> Result<u64> {
    if let Some(events) = MOUNTED.iter().map(Path::new).find(|events| events.is_dir()) {
        return id_in(events, system, name);
    }
    let mount = private_mount().context(
        "tracepoints are listed in tracefs, which is not mounted or not readable: run \
         `mount -t tracefs nodev /sys/kernel/tracing`, and the tracer as root",
    )?;
    id_in(&PathBuf::from(format!("/proc/self/fd/{}/events", mount.as_raw_fd())), system, name)
}

/// A mount that is in no directory, and goes with its descriptor.
fn private_mount() -> rustix::io::Result<OwnedFd> {
    let tracefs = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&tracefs)?;
    fsmount(&tracefs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)
}

fn id_in(events: &Path, system: &str, name: &str) -> Result<u64> {
    match std::fs::read_to_string(events.join(system).join(name).join("id")) {
        Ok(id) => Ok(id.trim().parse()?),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            bail!("the tracepoint's number is not readable: run the tracer as root")
        }
        Err(_) => {
            let siblings = listing(&events.join(system));
            let hint = suggestion(name, siblings).or_else(|| {
                suggestion(system, listing(events).iter().filter(|known| *known != system))
            });
            let hint = hint.unwrap_or("they are in available_events of tracefs".into());
            bail!(Misspelt(format!("this kernel has no tracepoint {system}:{name}: {hint}")))
        }
    }
}
