//! A PMU as sysfs describes it: its number, its CPUs, its named events and the bits of its terms.
//!
//! See `Documentation/ABI/testing/sysfs-bus-event_source-devices-format` in the kernel.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::spec::number;
use super::{Misspelt, suggestion};
use crate::format::perf::Attr;

pub const DEVICES: &str = "/sys/bus/event_source/devices";

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// The `type` of its events.
    pub kind: u32,
    directory: PathBuf,
}

/// The names in a directory, in order. One that cannot be read has none.
pub fn listing(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
    names.sort();
    names
}

impl Pmu {
    pub fn all(devices: &Path) -> Vec<Self> {
        let open = |name: String| {
            let mut pmu = Self { directory: devices.join(&name), name, kind: 0 };
            pmu.kind = pmu.number("type")?.try_into().ok()?;
            Some(pmu)
        };
        listing(devices).into_iter().filter_map(open).collect()
    }

    pub fn read(&self, file: &str) -> Option<String> {
        Some(fs::read_to_string(self.directory.join(file)).ok()?.trim().to_owned())
    }

    pub fn number(&self, file: &str) -> Option<u64> {
        number(&self.read(file)?)
    }

    pub fn events(&self) -> Vec<String> {
        const PROPERTIES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];
        let mut names = listing(&self.directory.join("events"));
        names.retain(|name| !PROPERTIES.iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    pub fn covers(&self, cpu: u32) -> bool {
        let list = self.read("cpus").or_else(|| self.read("cpumask"));
        let ranges = list.as_deref().and_then(ranges);
        ranges.is_none_or(|ranges| ranges.iter().any(|range| range.contains(&cpu)))
    }

    /// Applies a term of its format, or all those of one of its events.
    pub fn apply(&self, term: &str, value: Option<u64>, attr: &mut Attr) -> Result<()> {
        if value.is_none()
            && let Some(terms) = self.read(&format!("events/{term}"))
        {
            for term in terms.split(',') {
                let (key, text) = term.split_once('=').unwrap_or((term, "1"));
                // `?` stands for a value that the user gives, and the rate is ours to set.
                if let Some(value) = number(text).filter(|_| key != "period") {
                    self.set(key, value, attr)?;
                }
            }
            return Ok(());
        }
        self.set(term, value.unwrap_or(1), attr)
    }

    /// The terms whose values one of its events leaves to the user.
    pub fn parameters(&self, event: &str) -> Vec<String> {
        let terms = self.read(&format!("events/{event}")).unwrap_or_default();
        terms.split(',').filter_map(|term| Some(term.strip_suffix("=?")?.to_owned())).collect()
    }

    /// The bits of `config` that a term has, or 0 if there is no such term.
    pub fn mask(&self, term: &str) -> u64 {
        let bits = self.bits(term).into_iter().flat_map(|(_, bits)| bits);
        bits.fold(0, |mask, bit| mask | 1 << bit)
    }

    /// The field that a term is in, and its bits there from the lowest up.
    fn bits(&self, term: &str) -> Option<(String, Vec<u32>)> {
        let whole = || term.starts_with("config").then(|| format!("{term}:0-63"));
        let format = self.read(&format!("format/{term}")).or_else(whole)?;
        let (field, list) = format.split_once(':')?;
        let ranges = ranges(list).filter(|ranges| ranges.iter().all(|range| *range.end() < 64))?;
        Some((field.to_owned(), ranges.into_iter().flatten().collect()))
    }

    fn set(&self, term: &str, value: u64, attr: &mut Attr) -> Result<()> {
        let (field, bits) = self.bits(term).with_context(|| self.no_such(term))?;
        let word = match field.as_str() {
            "config" => &mut attr.config,
            "config1" => &mut attr.config1,
            "config2" => &mut attr.config2,
            "config3" => &mut attr.config3,
            "config4" => &mut attr.config4,
            _ => bail!(self.no_such(term)),
        };
        let width = bits.len() as u32;
        ensure!(
            value.checked_shr(width).unwrap_or(0) == 0,
            Misspelt(format!("{term}={value:#x} does not fit the term's {width} bits"))
        );
        for (bit, index) in bits.into_iter().zip(0..u64::BITS) {
            *word = *word & !(1 << bit) | (value >> index & 1) << bit;
        }
        Ok(())
    }

    fn no_such(&self, term: &str) -> Misspelt {
        let terms = listing(&self.directory.join("format"));
        let hint = suggestion(term, terms.iter().chain(&self.events()))
            .unwrap_or_else(|| format!("see format/ and events/ in {}", self.directory.display()));
        Misspelt(format!("the PMU {} has no term or event {term}: {hint}", self.name))
    }
}

/// A list like `0-7,32`.
fn ranges(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').map(range).collect()
}
