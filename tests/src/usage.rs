//! What a process holds, as `/proc` tells it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::Process;
use crate::environment::workload_path;

/// A size in `/proc/PID/status`, such as `VmRSS`, in MiB.
pub fn mebibytes(process: &Process, field: &str) -> u64 {
    size(process, field).unwrap_or_else(|| panic!("no {field}\n{}", process.report()))
}

/// Waits for the process to end, and gives the most memory that it was seen to have had.
pub fn peak_mebibytes(process: &Process) -> u64 {
    let mut peak = 0;
    crate::wait_until("the process to end", || {
        peak = size(process, "VmHWM").unwrap_or(peak);
        process.status().map(|_| peak)
    })
}

fn size(process: &Process, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Some(value?.parse::<u64>().ok()? >> 10)
}

/// The eBPF programs and maps of some tracers. Others may be running, with theirs.
#[derive(Debug, Default)]
pub struct BpfObjects {
    programs: BTreeSet<String>,
    maps: BTreeSet<String>,
}

impl BpfObjects {
    pub fn add_those_of(&mut self, process: &Process) {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", process.pid())).expect("fdinfo");
        let info: String = descriptors.flat_map(|it| fs::read_to_string(it?.path())).collect();
        let ids =
            |key| info.lines().filter_map(move |it| Some(it.strip_prefix(key)?.trim().into()));
        self.programs.extend(ids("prog_id:"));
        self.maps.extend(ids("map_id:"));
    }

    /// How many of the programs, and of the maps, the kernel still has.
    pub fn loaded(&self) -> [usize; 2] {
        [("loaded-programs", &self.programs), ("loaded-maps", &self.maps)].map(|(workload, ids)| {
            Process::output(Command::new(workload_path()).arg(workload).args(ids)).lines().count()
        })
    }
}
