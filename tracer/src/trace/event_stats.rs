//! Counts what the kernel reports of an event's throttling and its AUX area, and says what it means.

use crate::format::perf::{Attr, AttrFlags, AuxFlags};
use crate::stack::Name;

/// The shortest period worth advising: SPE collides often below it.
const MIN_ADVISED_PERIOD: u64 = 4096;

const AUX_MEANINGS: [(AuxFlags, &str, &str); 4] = [
    (
        AuxFlags::TRUNCATED,
        "TRUNCATED",
        "the AUX area was full, so the trace has a gap each time; give a larger --buffer, or trace \
         less, such as user space alone (the modifier u)",
    ),
    (
        AuxFlags::OVERWRITE,
        "OVERWRITE",
        "the area was a snapshot that the hardware writes round and round, so only the newest part \
         of the trace is there",
    ),
    (
        AuxFlags::PARTIAL,
        "PARTIAL",
        "the hardware left gaps or an incomplete last packet, as it does while a virtual machine runs",
    ),
    (
        AuxFlags::COLLISION,
        "COLLISION",
        "an operation was due to be sampled while the one before was still in flight, and was \
         dropped, which skews the profile; sample less often",
    ),
];

pub struct EventStats {
    /// The event's frequency, if `is_frequency`, or else its period.
    rate: u64,
    is_frequency: bool,
    throttles: u64,
    /// Samples whose user frames come in a later record.
    pub deferred: u64,
    aux_records: u64,
    aux_bytes: u64,
    /// In the order of [`AUX_MEANINGS`].
    aux_flags: [u64; 4],
}

impl EventStats {
    pub fn new(attr: &Attr) -> Self {
        let (rate, is_frequency) = (attr.sample_period, attr.flags.contains(AttrFlags::FREQ));
        Self {
            rate,
            is_frequency,
            throttles: 0,
            deferred: 0,
            aux_records: 0,
            aux_bytes: 0,
            aux_flags: [0; 4],
        }
    }

    pub fn count_throttle(&mut self) {
        self.throttles += 1;
    }

    pub fn count_aux(&mut self, size: u64, flags: AuxFlags) {
        self.aux_records += 1;
        self.aux_bytes = self.aux_bytes.saturating_add(size);
        for (count, (flag, ..)) in self.aux_flags.iter_mut().zip(AUX_MEANINGS) {
            *count += u64::from(flags.contains(flag));
        }
    }

    pub fn warnings(&self, event: &Name) -> Vec<String> {
        let Self { throttles, aux_records, aux_bytes, .. } = *self;
        let mut warnings = Vec::from_iter((throttles != 0).then(|| {
            format!(
                "{event}: the kernel throttled it, and took no samples until the next tick \
                 (THROTTLE records: {throttles}); sample less often: try {}",
                self.slower(1)
            )
        }));
        warnings.extend((self.deferred != 0).then(|| {
            format!(
                "{event}: {} samples lack their user frames, which the kernel wrote apart from them: \
                 record without deferred call chains",
                self.deferred
            )
        }));
        for (count, (flag, name, meaning)) in self.aux_flags.into_iter().zip(AUX_MEANINGS) {
            let advice = match flag {
                _ if count == 0 => continue,
                AuxFlags::COLLISION => format!(": try {}", self.slower(MIN_ADVISED_PERIOD)),
                _ => String::new(),
            };
            warnings.push(format!(
                "{event}: {name} in {count} of {aux_records} AUX records ({aux_bytes} bytes of \
                 trace): {meaning}{advice}"
            ));
        }
        warnings
    }

    /// The term for a quarter of the rate.
    fn slower(&self, min_period: u64) -> String {
        match self.is_frequency {
            true => format!("freq={}", (self.rate / 4).max(1)),
            false => format!("period={}", self.rate.saturating_mul(4).max(min_period)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_aux_flag_is_counted_and_collisions_get_a_period_to_try() {
        let mut stats = EventStats::new(&Attr { sample_period: 2048, ..Attr::default() });
        stats.count_aux(100, AuxFlags::empty());
        assert!(stats.warnings(&Name::new("spe")).is_empty());
        stats.count_aux(10, AuxFlags::COLLISION | AuxFlags::TRUNCATED);
        stats.count_aux(1, AuxFlags::COLLISION | AuxFlags::PARTIAL | AuxFlags::OVERWRITE);
        let warnings = stats.warnings(&Name::new("spe"));
        let counts = ["TRUNCATED in 1", "OVERWRITE in 1", "PARTIAL in 1", "COLLISION in 2"];
        assert_eq!(warnings.len(), counts.len());
        for (warning, count) in warnings.iter().zip(counts) {
            assert!(warning.starts_with(&format!("spe: {count} of 3 AUX records (111 bytes")));
        }
        assert!(warnings[3].ends_with("sample less often: try period=8192"));
    }

    #[test]
    fn throttled_frequency_is_advised_a_lower_one() {
        let attr = Attr { sample_period: 40_000, flags: AttrFlags::FREQ, ..Attr::default() };
        let mut stats = EventStats::new(&attr);
        stats.count_throttle();
        stats.count_throttle();
        let [warning] = &stats.warnings(&Name::new("cycles"))[..] else { panic!("not one") };
        assert!(warning.contains("THROTTLE records: 2)") && warning.ends_with("try freq=10000"));
    }
}
