//! Percentiles of durations that were counted in the kernel's buckets.

use std::collections::BTreeMap;

use tracer_ebpf::why::bucket_start;

/// The end of the bucket that the call of this rank lies in, so at most 3% too high.
pub fn percentile(buckets: &BTreeMap<u16, u64>, thousandths: u64, max_ns: u64) -> Option<u64> {
    let count: u128 = buckets.values().copied().map(u128::from).sum();
    let mut rank = (count * u128::from(thousandths)).div_ceil(1000);
    let (&bucket, _) = buckets.iter().find(|&(_, &count)| {
        rank = rank.saturating_sub(count.into());
        rank == 0
    })?;
    Some(max_ns.min(bucket_start(bucket + 1).wrapping_sub(1)))
}
