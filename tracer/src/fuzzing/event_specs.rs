//! The input is the value of `--event`, and is resolved against a fabricated sysfs.

use tempfile::TempDir;

use super::assert_is_text;
use crate::format::perf::{Attr, ByteOrder};
use crate::source::sampling::Spec;
use crate::source::sampling::testing::{self, Pmu};

thread_local! {
    static MACHINE: (TempDir, Vec<Pmu>) = testing::machine();
}

pub fn run(input: &[u8]) {
    if let Err(message) = resolve(&String::from_utf8_lossy(input)) {
        assert_is_text(message.as_bytes());
    }
}

pub(super) fn resolve(text: &str) -> Result<(), String> {
    let spec: Spec = text.parse()?;
    assert_eq!(spec.text.parse().as_ref(), Ok(&spec));
    if testing::is_tracepoint(&spec) {
        return Ok(());
    }
    for attr in testing::attrs(&MACHINE.with(|(_, pmus)| testing::resolve(text, pmus))?) {
        assert!(attr.sample_stack_user % 8 == 0 && attr.sample_stack_user < 1 << 16);
        assert!(attr.sample_period < 1 << 63);
        assert_eq!(Attr::parse(&attr.to_bytes(), ByteOrder::Little), Ok(attr));
    }
    Ok(())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let specs = [
        "cpu-clock/freq=999,stack=dwarf,stack-size=8K,regs,name=n/u",
        "page-faults/period=1,stack=fp/",
        "cycles/branch=cond/:kppp",
        "L1-dcache-load-misses:u",
        "r0x1c4",
        "sched:sched_switch:k",
        "mem:0x601040/8:w",
        "mem:4096:x/len=1/",
        "cpu/event=0xc4,umask=1,inv,config2=3,mem-loads/",
        "mem-loads",
        "intel_pt/branch=0,tsc/u",
        "arm_spe/load_filter,period=4096/",
        "cs_etm//",
    ];
    specs.map(Vec::from).into()
}
