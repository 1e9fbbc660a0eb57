//! One ring for each CPU, shared by CPU-wide events of any sample types.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::{Attr, AttrFlags};
use crate::sys::perf_event;
use crate::sys::ring::{Drained, Ring};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "not allowed to open perf events: run as root, or with CAP_BPF and CAP_PERFMON \
         (CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2)"
    )]
    NoPrivilege,
    #[error(
        "rings of {} KB on each of {cpus} CPUs are over the locked-memory limit: \
         use a smaller --buffer, raise `ulimit -l`, or run with CAP_IPC_LOCK",
        bytes_per_cpu >> 10
    )]
    LockedMemory { bytes_per_cpu: usize, cpus: usize },
    #[error("the kernel has no memory for a ring of {} KB: use a smaller --buffer", bytes_per_cpu >> 10)]
    NoMemory { bytes_per_cpu: usize },
    #[error("too many open files: the perf events alone need {needed}; raise `ulimit -n`")]
    TooManyDescriptors { needed: usize },
    #[error("cannot open perf event {attr_index} on CPU {cpu}")]
    Event { attr_index: usize, cpu: u32, source: io::Error },
    #[error("cannot map the perf ring of CPU {cpu}")]
    Map { cpu: u32, source: io::Error },
}

#[derive(Debug)]
struct Cpu {
    ring: Ring,
    /// One for each attribute. The first owns the ring.
    events: Vec<Event>,
}

#[derive(Debug)]
struct Event {
    fd: OwnedFd,
    id: u64,
}

/// Events and CPUs are named by their places in the arguments of [`Rings::open`].
#[derive(Debug)]
pub struct Rings {
    cpus: Vec<Cpu>,
}

impl Rings {
    /// `attrs` must not be empty. `bytes_per_cpu` is rounded up to a power of two of pages.
    pub fn open(cpus: &[u32], bytes_per_cpu: usize, attrs: &[Attr]) -> Result<Self, OpenError> {
        let size = bytes_per_cpu.max(rustix::param::page_size()).checked_next_power_of_two();
        let size = size.ok_or(OpenError::NoMemory { bytes_per_cpu })?;

        let open = |attr_index: usize, cpu: u32, owner: Option<&Event>| {
            Event::open(&attrs[attr_index], cpu, size, owner).map_err(|source| {
                match source.raw_os_error() {
                    Some(libc::EACCES | libc::EPERM) => OpenError::NoPrivilege,
                    Some(libc::EMFILE | libc::ENFILE) => {
                        OpenError::TooManyDescriptors { needed: cpus.len() * attrs.len() }
                    }
                    _ => OpenError::Event { attr_index, cpu, source },
                }
            })
        };
        let open_cpu = |&cpu: &u32| {
            let owner = open(0, cpu, None)?;
            let ring = Ring::map(owner.fd.as_fd(), size).map_err(|source| {
                match source.raw_os_error() {
                    Some(libc::EPERM) => {
                        OpenError::LockedMemory { bytes_per_cpu: size, cpus: cpus.len() }
                    }
                    Some(libc::ENOMEM) => OpenError::NoMemory { bytes_per_cpu: size },
                    _ => OpenError::Map { cpu, source },
                }
            })?;
            let mut events = vec![owner];
            for attr_index in 1..attrs.len() {
                events.push(open(attr_index, cpu, events.first())?);
            }
            Ok(Cpu { ring, events })
        };
        Ok(Self { cpus: cpus.iter().map(open_cpu).collect::<Result<_, _>>()? })
    }

    /// The ids that an attribute's records carry, one for each CPU.
    pub fn ids(&self, attr_index: usize) -> impl Iterator<Item = u64> {
        self.cpus.iter().map(move |cpu| cpu.events[attr_index].id)
    }

    pub fn fd(&self, attr_index: usize, cpu_index: usize) -> BorrowedFd<'_> {
        self.cpus[cpu_index].events[attr_index].fd.as_fd()
    }

    /// Becomes readable each time that another eighth of the ring has been written.
    pub fn ring_fd(&self, cpu_index: usize) -> BorrowedFd<'_> {
        self.fd(0, cpu_index)
    }

    pub fn drain(&mut self, cpu_index: usize) -> Drained {
        self.cpus[cpu_index].ring.drain()
    }
}

impl Event {
    fn open(attr: &Attr, cpu: u32, ring_size: usize, owner: Option<&Self>) -> io::Result<Self> {
        let attr = Attr {
            flags: attr.flags | AttrFlags::WATERMARK,
            wakeup: u32::try_from(ring_size / 8).unwrap_or(u32::MAX),
            ..attr.clone()
        };
        let fd = perf_event::open(&attr.to_bytes(), None, cpu)?;
        if let Some(owner) = owner {
            perf_event::redirect(fd.as_fd(), owner.fd.as_fd())?;
        }
        Ok(Self { id: perf_event::id(fd.as_fd())?, fd })
    }
}
