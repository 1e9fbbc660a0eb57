//! A software event of perf on each CPU, whose only purpose is to run a program.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;

use super::programs::Programs;
use crate::base::sys::perf_event;
use crate::format::perf::{Attr, AttrFlags};

/// The events count until they are dropped. They have no ring: the program sends what it keeps.
pub struct SoftwareEvents {
    program: &'static str,
    attr: Attr,
    by_cpu: BTreeMap<u32, OwnedFd>,
}

impl SoftwareEvents {
    pub fn new(program: &'static str, event: u32, period: u64) -> Self {
        let attr = Attr {
            kind: abi::PERF_TYPE_SOFTWARE,
            config: event.into(),
            sample_period: period,
            flags: AttrFlags::DISABLED | AttrFlags::EXCLUDE_IDLE,
            ..Attr::default()
        };
        Self { program, attr, by_cpu: BTreeMap::new() }
    }

    pub fn major_faults() -> Self {
        Self::new("major_fault", abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1)
    }

    /// Replaces the CPU's event, if it had one. One that has just gone offline gets none.
    pub fn start(&mut self, cpu: u32, programs: &Programs) -> Result<()> {
        let program = programs.fd(self.program)?;
        let started = perf_event::open(&self.attr.to_bytes(), None, cpu).and_then(|event| {
            perf_event::set_program(event.as_fd(), program)?;
            perf_event::enable(event.as_fd()).map(|()| event)
        });
        match started {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
            _ => _ = self.by_cpu.insert(cpu, started.context("cannot start a software event")?),
        }
        Ok(())
    }
}
