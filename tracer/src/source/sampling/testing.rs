//! A fabricated sysfs, with the PMUs of several machines.

use std::fs;

use tempfile::TempDir;

pub use super::pmu::Pmu;
use super::spec::Source;
use super::{Request, Spec};
use crate::format::perf::Attr;

const SYSFS: &[(&str, &str)] = &[
    ("cpu/type", "4"),
    ("cpu/cpus", "0-1,4"),
    ("cpu/format/event", "config:0-7,32-35"),
    ("cpu/format/umask", "config:8-15"),
    ("cpu/format/inv", "config:23"),
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu/events/mem-loads.per-pkg", "1"),
    ("cpu/events/by-core", "event=1,umask=?"),
    ("arm_spe_0/type", "8"),
    ("arm_spe_0/format/ts_enable", "config:0"),
    ("arm_spe_0/format/load_filter", "config:33"),
    ("arm_spe_0/caps/min_interval", "1024"),
    ("intel_pt/type", "9"),
    ("intel_pt/format/pt", "config:0"),
    ("intel_pt/format/tsc", "config:10"),
    ("intel_pt/format/noretcomp", "config:11"),
    ("intel_pt/format/branch", "config:13"),
    ("intel_pt/tsc_art_ratio", "176:2"),
    ("cs_etm/type", "10"),
    ("cs_etm/format/timestamp", "config:28"),
    ("cs_etm/cpu3/trcidr/trcidr0", "0x28000ea1"),
];

pub fn machine() -> (TempDir, Vec<Pmu>) {
    let devices = TempDir::new().unwrap();
    for (file, text) in SYSFS {
        let path = devices.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    let pmus = Pmu::all(devices.path());
    (devices, pmus)
}

/// Resolving such a spec looks into this machine's tracefs.
pub fn is_tracepoint(spec: &Spec) -> bool {
    matches!(spec.source, Source::Tracepoint { .. })
}

/// All that would be tried with the kernel.
pub fn attrs(request: &Request) -> impl Iterator<Item = Attr> {
    request.attempts().into_iter().map(|(attr, _)| attr)
}

pub fn resolve(text: &str, pmus: &[Pmu]) -> Result<Request, String> {
    Request::resolve(&text.parse()?, pmus).map_err(|error| format!("{error:#}"))
}
