//! The names of the events that the kernel defines for every machine, as perf spells them.

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE};

use super::Attr;

/// Each list is in the order of the kernel's numbers. The first spelling is the one that is shown.
const HARDWARE: &[&[&str]] = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend"],
    &["stalled-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: &[&[&str]] = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// The accesses, then the misses.
const OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Every name, with its type and config.
pub fn all() -> impl Iterator<Item = (String, u32, u64)> {
    let listed = |kind, list: &'static [&[&str]]| {
        list.iter().zip(0..).flat_map(move |(names, config)| {
            names.iter().map(move |name| (name.to_string(), kind, config))
        })
    };
    let caches = CACHES.into_iter().zip(0..).flat_map(|(cache, id)| {
        OPERATIONS.into_iter().zip(0..).flat_map(move |(results, operation)| {
            results.into_iter().zip(0..).map(move |(name, result)| {
                (format!("{cache}-{name}"), PERF_TYPE_HW_CACHE, id | operation << 8 | result << 16)
            })
        })
    });
    listed(PERF_TYPE_SOFTWARE, SOFTWARE).chain(listed(PERF_TYPE_HARDWARE, HARDWARE)).chain(caches)
}

pub fn find(name: &str) -> Option<(u32, u64)> {
    all().find(|(known, ..)| known == name).map(|(_, kind, config)| (kind, config))
}

/// For an event that its file does not name.
pub fn name_of(attr: &Attr) -> String {
    let known = all().find(|&(_, kind, config)| (kind, config) == (attr.kind, attr.config));
    known.map_or_else(|| format!("type{}/config={:#x}/", attr.kind, attr.config), |(name, ..)| name)
}
